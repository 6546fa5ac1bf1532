"""Slopes, segments and errors are right at any number of levels, and on both sides of each change of method."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from clusterwise import AutoClusterwiseRegressor, ClusterwiseRegressor, PreclusteredRegressor
from clusterwise._auto.correction import fit as correction_fit
from clusterwise._auto.search import candidates, fit, search
from clusterwise._parts import cells

pytestmark = pytest.mark.filterwarnings("ignore:Levels", "ignore:Far outside")


def readable(**arguments):
    return AutoClusterwiseRegressor(correction=None, validate=False, **arguments)


def products(n_products, n_each, seed=0, slopes=(-2, -2)):
    """Prices differ far more between products than within one, and dear products do not sell less."""
    rng = np.random.default_rng(seed)
    product = np.repeat(np.arange(n_products), n_each)
    change = rng.normal(0, 0.15, len(product))
    X = pd.DataFrame({"product": [f"p{k}" for k in product], "price": rng.normal(0, 0.6, n_products)[product] + change})
    y = rng.normal(0, 0.7, n_products)[product] + np.take(slopes, product % 2) * change
    return X, y + rng.normal(0, 0.15, len(product))


def mean_slope(model, X):
    return np.mean(model.predict(X.assign(price=X["price"] + 0.01)) - model.predict(X)) / 0.01


@pytest.mark.parametrize(("n_products", "n_each"), [(32, 30), (33, 30), (200, 6), (2100, 5)])
def test_the_slope_and_its_error_are_those_within_levels(n_products, n_each):
    X, y = products(n_products, n_each)
    within = pd.DataFrame({"x": X["price"], "y": y}).groupby(X["product"]).transform(lambda own: own - own.mean())
    slope = within["x"] @ within["y"] / (within["x"] @ within["x"])
    error = 0.15 / np.sqrt(within["x"] @ within["x"])
    model = readable(curves=False).fit(X, y)
    at = model.term_names_.index("price")
    assert model.coef_[0, at] == pytest.approx(slope, abs=error)
    assert model.coef_se_[0, at] == pytest.approx(error, rel=0.2)


@pytest.mark.parametrize("estimator", [ClusterwiseRegressor(1), PreclusteredRegressor()], ids=["partition", "cplr"])
def test_so_is_that_of_the_other_methods(estimator):
    X, y = products(80, 12)
    assert mean_slope(estimator.set_params(validate=False).fit(X, y), X) == pytest.approx(-2, abs=0.15)


@pytest.mark.parametrize("n_products", [64, 65])
def test_any_number_of_levels_can_pick_the_segments(n_products):
    X, y = products(n_products, 40, slopes=(-1, -3))
    model = readable().fit(X, y)
    assert model.n_clusters_ == 2
    assert abs(np.corrcoef(model.labels_, X["product"].str[1:].astype(int) % 2)[0, 1]) > 0.95
    rule = model.summary()["clusters"][0]["rule"]
    assert rule["text"].endswith(" more}")
    assert rule["full_text"].count(",") == len(rule["any_of"][0][0]["value"]) - 1


@pytest.fixture(scope="module")
def sales():
    X, y = products(30, 50)
    rng = np.random.default_rng(1)
    store = rng.integers(45, size=len(X))
    week = rng.integers(40, size=len(X))
    X = X.assign(store=[f"s{k}" for k in store], week=[f"w{k}" for k in week], heat=rng.normal(size=len(X)))
    return X, y + rng.normal(0, 0.3, 45)[store] + rng.normal(0, 0.3, 40)[week] + X["heat"].abs()


@pytest.mark.parametrize(
    ("module", "threshold", "value", "tolerance"),
    [
        (candidates, "MOST_LEVELS_AS_TERMS", 10, 0.01),
        (cells, "_MOST_FACTORED_CELLS", 0, 0.01),
        (fit, "_SEARCHED_ROWS", 1400, 0.03),
        (search, "_LEAST_ROWS_FOR_PAIRS", 1000, 1e-9),
    ],
)
def test_the_other_side_of_a_threshold_agrees(sales, monkeypatch, module, threshold, value, tolerance):
    X, y = sales
    usual = readable().fit(X, y)
    monkeypatch.setattr(module, threshold, value)
    other = readable().fit(X, y)
    assert other.n_clusters_ == usual.n_clusters_
    assert np.std(other.predict(X) - usual.predict(X)) < tolerance
    assert mean_slope(other, X) == pytest.approx(mean_slope(usual, X), abs=0.03)


def test_so_does_the_correction_with_tenths_for_fifths(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 3))
    y = np.sin(4 * X[:, 0] * X[:, 1]) + X[:, 2] + rng.normal(0, 0.3, 3000)
    errors = []
    for most in (1001, 999):
        monkeypatch.setattr(correction_fit, "_MOST_ROWS_IN_FIFTHS", most)
        model = AutoClusterwiseRegressor(validate=False).fit(X[:1000], y[:1000])
        errors.append(np.mean((model.predict(X[1000:]) - y[1000:]) ** 2))
    assert_allclose(*errors, rtol=0.06)


@pytest.mark.parametrize("n_days", [200, 345, 350, 729, 730, 732, 1500])
def test_a_trend_carries_on_at_any_span(n_days):
    X = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=n_days + 180)})
    y = 100 * np.exp(0.3 * np.arange(len(X)) / 365) * np.random.default_rng(0).lognormal(0, 0.03, len(X))
    forecast = readable().fit(X[:n_days], y[:n_days]).predict(X[n_days:])
    assert 1.09 < forecast[-1] / forecast[0] < 1.23


def test_the_correction_does_not_memorise_copies():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2200, 3)), columns=["a", "b", "c"])
    y = (2 * X["a"] + rng.normal(size=2200)).to_numpy()
    copies = pd.concat([X[:200]] * 5).assign(load=np.repeat(np.arange(5), 200))
    model = AutoClusterwiseRegressor().fit(copies, np.tile(y[:200], 5))
    assert np.mean((model.predict(X[200:].assign(load=2)) - y[200:]) ** 2) < 1.15
    assert model.summary()["validation"]["mse"] > 0.75
