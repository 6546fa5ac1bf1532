"""Each kind of term is found where it is true, and one model predicts, explains, refines and is saved."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reader import by_hand, doses, flights, two_curves

from clusterwise import AutoClusterwiseClassifier, AutoClusterwiseRegressor, load

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")


def readable(**arguments):
    return AutoClusterwiseRegressor(**{"correction": None, "validate": False, **arguments})


def mse(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


@pytest.mark.parametrize("weight", [None, 0.3, 40])
def test_few_distinct_rows_are_still_many_observations(weight):
    rng = np.random.default_rng(1)
    X = rng.integers(2, size=(30_000, 4))
    y = X[:, 1] + rng.logistic(size=len(X)) > 0
    model = AutoClusterwiseClassifier(correction=None, validate=False)
    model.fit(X, y, sample_weight=weight and np.full(len(X), weight))
    assert model.coef_[0, 1] == pytest.approx(1, abs=0.07)


def test_a_power_law_is_one_term_that_holds_beyond_the_data():
    X, y = flights(2000)
    model = readable(family="poisson").fit(X, y)
    new = pd.DataFrame({"flights": [3, 2 * X["flights"].max()], "hub": "no"})
    assert_allclose(model.predict(new), 0.5 * new["flights"] ** 0.7, rtol=0.1)
    assert not model.summary()["curves"]
    assert_allclose(by_hand(model.summary(), X), model.predict(X))


def test_a_skewed_input_that_acts_in_a_straight_line_gets_no_logarithm():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.lognormal(0, 0.8, 2000)})
    model = readable(family="poisson").fit(X, rng.poisson(np.exp(1 + 0.15 * X["size"])))
    assert model.coef_[0, 0] == pytest.approx(0.15, abs=0.02)


def test_far_values_and_codes_get_what_their_targets_say():
    X, truth = doses(3000)
    model = readable().fit(X, truth + np.random.default_rng(1).normal(0, 0.5, 3000))
    for kind in X["dose"] < 20, X["dose"].between(400, 900), X["dose"] == 9998, X["dose"] == 9999:
        assert mse(model, X[kind], truth[kind]) < 0.02
    assert model.n_clusters_ == 1


def test_large_targets_that_only_two_columns_together_explain_stay():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.choice(list("abcdefghijklmnopqrst"), (6000, 2)), columns=["from", "to"])
    y = 200 * (X["from"] == X["to"]) + rng.normal(size=6000)
    assert AutoClusterwiseRegressor(validate=False).fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > 0.9


def test_one_huge_target_makes_no_table_of_a_column_of_years():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"years": rng.binomial(64, 0.3, 8000), "x": rng.normal(size=8000)})
    X.loc[0, "years"] = 60
    truth = 400 + 10 * X["years"] + 50 * X["x"]
    y = (truth * rng.gamma(4, 1 / 4, 8000)).mask(X.index == 0, 18_000)
    assert "tables" not in readable().fit(X, y).summary()


def test_a_step_is_a_step_of_the_curve_and_no_segment():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 10, (2000, 2)), columns=["a", "b"])
    truth = 5 * (X["a"] > 6.3) + X["b"]
    model = readable().fit(X, truth + rng.normal(0, 0.5, 2000))
    assert model.n_clusters_ == 1
    assert mse(model, X, truth) < 0.02


@pytest.fixture(scope="module")
def curved():
    X, truth = two_curves(3000)
    y = truth + np.random.default_rng(1).normal(0, 0.5, 3000)
    return readable().fit(X, y), X, y, truth


def test_each_segment_may_have_its_own_curve(curved):
    model, X, _, truth = curved
    assert model.n_clusters_ == 2
    assert mse(model, X, truth) < 0.02
    assert_allclose(by_hand(model.summary(), X), model.predict(X))


def test_own_curves_are_explained_saved_and_refined(curved, tmp_path):
    model, X, y, truth = curved
    parts = model.explain(X)
    assert_allclose(parts.baseline + parts.contributions.sum(axis=1), model.predict(X))
    model.save(tmp_path / "model.cw")
    loaded = load(tmp_path / "model.cw")
    assert_allclose(loaded.predict(X), model.predict(X))
    assert mse(loaded.refine(X, 2 * y), X, 2 * truth) < 0.08


def test_the_printed_intercept_is_the_one_that_predicts(curved):
    model, X, *_ = curved
    before = model._model.readable
    after = before.shifted(1.0)
    rows = np.column_stack([X["x"], X["kind"] == "q"])
    assert_allclose(after.score(rows), before.score(rows) + 1)
    for segment in before.segments:
        printed = [each.equation(segment.conditions).intercept for each in (before, after)]
        assert printed[1] == pytest.approx(printed[0] + 1)


def test_an_exact_table_of_fees_is_one_plain_equation():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"plan": rng.choice(["basic", "plus", "pro"], 500), "units": rng.integers(1, 100, 500)})
    y = X["plan"].map({"basic": 10, "plus": 25, "pro": 60}) + 0.2 * X["units"]
    summary = AutoClusterwiseRegressor().fit(X, y).summary()
    assert not summary["interactions"] and not any("latent" in note for note in summary["notes"])


def test_a_far_minoritys_slope_stops_at_its_own_values():
    rng = np.random.default_rng(0)
    is_far = rng.random(1200) < 0.04
    X = pd.DataFrame({"dose": np.where(is_far, rng.normal(1000, 50, 1200), rng.normal(10, 2, 1200))})
    y = np.where(is_far, 0.1 * X["dose"] - 50, 2 * X["dose"]) + rng.normal(size=1200)
    model = AutoClusterwiseRegressor(correction=None, validate=False).fit(X, y)
    between, *far = model.predict(pd.DataFrame({"dose": [200, 950, 1050]}))
    assert between > 30 and far == pytest.approx([45, 55], abs=1)
