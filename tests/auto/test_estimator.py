"""The default predictor, its explanations and the conformal intervals."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import crossing_lines, mixed_table, two_regimes, without_validation

from clusterwise import AutoClusterwiseRegressor, ClusterwiseWarning, InputError, PreclusteredRegressor


def quick(**arguments):
    return AutoClusterwiseRegressor(**{"effort": "quick", "validate": False, **arguments})


def wavy(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, size=(n, 3))
    return X, np.sin(7 * X[:, 0]) * np.cos(4 * X[:, 1]) + 2 * X[:, 2] + 0.1 * rng.normal(size=n)


@pytest.mark.parametrize("slope", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_a_plane_or_noise_gets_one_cluster(slope, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 4))
    assert quick(correction=None).fit(X, slope * X.sum(axis=1) + rng.normal(size=600)).n_clusters_ == 1


def test_planted_regimes_are_recovered_in_raw_units():
    X, y, regime = two_regimes(1000)
    model = quick().fit(X, y)
    assert (model.labels_ == regime).mean() > 0.99
    assert_allclose(model.coef_, [[0, 2, 0], [0, -3, 1]], atol=0.05)


def test_without_a_correction_or_curves_the_equations_are_the_model():
    X, y = wavy(1000, 0)
    model, (new, _) = quick(correction=None, curves=False).fit(X, y), wavy(1000, 1)
    by_hand = (model.predict_membership(new) * (new @ model.coef_.T + model.intercept_)).sum(axis=1)
    assert np.isclose(model.predict(new), by_hand, rtol=1e-9).mean() > 0.98


def test_the_correction_finds_what_equations_cannot_and_keeps_the_trend():
    model = AutoClusterwiseRegressor().fit(*wavy(2000, 0))
    errors = model.summary()["validation"]
    assert errors["mse"] < 0.5 * errors["equations_mse"] < 0.5 * errors["baseline_mse"]
    assert model.score(*wavy(500, 1)) > 0.98


def test_hundreds_of_levels_give_a_short_equation():
    rng = np.random.default_rng(0)
    shop, effect = rng.integers(300, size=4000), rng.normal(size=300)
    X = pd.DataFrame({"x": rng.normal(size=4000), "shop": [f"s{k}" for k in shop]})
    y = X["x"] + effect[shop] + 0.3 * rng.normal(size=4000)
    model = quick().fit(X[:3500], y[:3500])
    assert np.mean((model.predict(X[3500:]) - y[3500:]) ** 2) < 0.12
    assert "effect of shop" in str(model.summary())
    assert len(str(model.summary())) < 2000


def test_thirty_rows():
    X, y, _ = two_regimes(530)
    model = AutoClusterwiseRegressor().fit(X[:30], y[:30])
    assert model.summary()["validation"]["n_rows"] == 30
    with warnings.catch_warnings(action="ignore", category=ClusterwiseWarning):
        assert model.score(X[30:], y[30:]) > 0.85


def test_explanations_leave_little_to_the_remainder(regressor):
    X, y = mixed_table()
    regressor = without_validation(regressor).fit(X, y)
    parts = regressor.explain(X)
    assert list(parts.contributions) == list(X)
    explained = parts.baseline + parts.contributions.sum(axis=1)
    assert_allclose(parts.prediction, regressor.predict(X))
    assert np.abs(explained - regressor.predict(X)).mean() < 0.6 * y.std()


def test_a_contribution_is_the_slope_times_the_distance_from_the_mean():
    X = np.random.default_rng(0).normal(size=(200, 2))
    parts = quick().fit(X, 3 * X[:, 0] - X[:, 1]).explain(X)
    assert_allclose(parts.contributions, (X - X.mean(axis=0)) * [3, -1], atol=1e-6)
    assert_allclose(parts.correction, 0, atol=1e-6)


@pytest.mark.parametrize("model", [quick(validate=True), PreclusteredRegressor()], ids=["auto", "cplr"])
def test_intervals_cover_and_follow_the_noise(model):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(7000, 3))
    noisy = X[:, 1] > 0.5
    y = 5 * X[:, 0] + np.where(noisy, 1, 0.2) * rng.normal(size=7000)
    lower, upper = model.fit(X[:2000], y[:2000]).predict_interval(X[2000:], 0.9).T
    inside, noisy = (lower <= y[2000:]) & (y[2000:] <= upper), noisy[2000:]
    assert 0.87 < inside.mean() < 0.93
    assert min(inside[noisy].mean(), inside[~noisy].mean()) > 0.83
    assert (upper - lower)[noisy].mean() > 3 * (upper - lower)[~noisy].mean()


def test_intervals_say_what_they_need():
    X, y, _ = two_regimes(40)
    with pytest.raises(InputError, match="validate=True"):
        quick().fit(X, y).predict_interval(X)
    model = quick(validate=True).fit(X, y)
    with pytest.raises(InputError, match="between 0 and 1"):
        model.predict_interval(X, 90)
    with pytest.warns(ClusterwiseWarning, match="too few"):
        model.predict_interval(X, 0.999)


def test_a_wild_cell_is_named_and_spoils_nothing():
    X, y, _ = two_regimes(600)
    X[4, 1] = 9999
    model = quick(correction=None).fit(X[:500], y[:500])
    assert "'x1' has 9999 in row 5" in model.summary()["notes"][0]
    assert model.score(X[500:], y[500:]) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_a_trend_with_a_ripple_extrapolates(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 500)
    model = quick().fit(x[:, None], 2 * x + 2 * np.sin(3 * x) + 0.3 * rng.normal(size=500))
    assert model.n_clusters_ == 1
    assert model.predict([[14]]) == pytest.approx(28, abs=5)


def test_crossing_lines_are_mentioned_and_heavy_tails_are_not():
    x, y, _ = crossing_lines(400)
    assert "latent classes" in " ".join(quick(validate=True).fit(x, y).summary()["notes"][:2])
    heavy = x[:, 0] + np.random.default_rng(0).lognormal(size=400)
    assert "latent" not in str(quick(validate=True).fit(x, heavy).summary())
