"""Codes and lone slips are set aside, alike wherever the model is used, and no real value is."""

import copy
import sqlite3

import numpy as np
import pandas as pd
import pytest
from exported import in_onnx, in_python
from hypothesis import given, settings, strategies
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import clusterwise
from clusterwise import (
    AutoClusterwiseRegressor,
    BayesianClustering,
    ClusterwiseRegressor,
    ClusterwiseWarning,
    FunctionalClusterwiseRegressor,
    LatentClassRegressor,
    PreclusteredRegressor,
)
from clusterwise._data.outliers import find_codes, find_outliers

pytestmark = pytest.mark.filterwarnings("ignore:Left out with their rows")

LINE = ClusterwiseRegressor(1, local_model="ols", validate=False)
REGRESSORS = [
    AutoClusterwiseRegressor(1, correction=None, effort="quick", validate=False),
    PreclusteredRegressor(BayesianClustering(1), validate=False),
    LatentClassRegressor(1, validate=False),
    LINE,
]


def plane(n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(0, 10, n), "b": rng.normal(50, 10, n)})
    return X, (20 + 2 * X["a"] + 0.5 * X["b"] + rng.normal(size=n)).rename("y")


def notes(model):
    return " ".join(note for note in model.summary()["notes"] if "keep_wild" in note)


@pytest.mark.parametrize("estimator", REGRESSORS, ids=lambda estimator: type(estimator).__name__)
def test_the_fit_is_that_of_the_mended_table(estimator):
    X, y = plane()
    dirty = clone(estimator).fit(X.assign(b=X["b"].mask(X.index < 5, 99999)), y.mask(y.index == 7, 1000 * y))
    mended = clone(estimator).fit(X.assign(b=X["b"].mask(X.index < 5)).drop(7), y.drop(7))
    assert_allclose(dirty.predict(X), mended.predict(X))
    assert dirty.summary()["columns"] == mended.summary()["columns"]
    assert "'b' has 99999 in rows 1, 2, 3, 4 and 5" in notes(dirty)
    assert f"'y' has {1000 * y[7]:.10g} in row 8" in notes(dirty)
    assert len(dirty.labels_) == len(X)


@pytest.mark.parametrize(("value", "n_cells"), [(-999, 1), (-99, 40), (999, 3), (9999.9, 200), (5e4, 2), (1e6, 12)])
def test_wild_inputs_leave_the_slope(value, n_cells):
    X, y = plane()
    model = clone(LINE).fit(X.assign(b=X["b"].mask(X.index < n_cells, value)), y)
    assert model.coef_[0, 1] == pytest.approx(0.5, abs=0.05)


def test_a_row_of_codes_throughout_is_left_out():
    X, y = plane()
    X.iloc[:4] = -999
    y.iloc[:4] = -999
    assert_allclose(clone(LINE).fit(X, y).coef_, clone(LINE).fit(X[4:], y[4:]).coef_)


def test_wild_cells_can_be_kept():
    X, y = plane()
    y[7] *= 1000
    model = clone(LINE).set_params(keep_wild=True).fit(X, y)
    assert_allclose(model.coef_[0], np.linalg.lstsq(X.assign(one=1), y, rcond=None)[0][:2])


def test_a_code_is_a_gap_in_new_rows_in_the_saved_model_and_in_exports(tmp_path):
    X, y = plane()
    clone(LINE).fit(X.assign(b=X["b"].mask(X.index < 5, -999)), y).save(tmp_path / "m.cw")
    model = clusterwise.load(tmp_path / "m.cw")
    new = pd.DataFrame({"a": [3.0], "b": [-999.0]})
    expected = model.predict(new.assign(b=np.nan))
    assert_array_equal(model.predict(new), expected)
    assert model.outside_range(new).all()
    module = {}
    exec(clusterwise.export(model, "python"), module)
    assert module["predict"](new.iloc[0]) == pytest.approx(expected[0])
    database = sqlite3.connect(":memory:")
    new.to_sql("data", database)
    assert_allclose(pd.read_sql(clusterwise.export(model, "sql"), database)["prediction"], expected)


def test_heavy_tails_are_seldom_suspected():
    rng = np.random.default_rng(0)
    columns = [
        *rng.lognormal(7, 2, (100, 500)),
        *rng.pareto(1.2, (100, 500)),
        *rng.standard_t(2, (100, 500)),
        *(rng.lognormal(7, 1.5, (100, 500)) * (rng.random((100, 500)) < 0.07)),
    ]
    assert sum(bool(find_outliers(column, np.ones(500))) for column in columns) <= 2


@pytest.mark.parametrize("size", [5000, 9999])
@pytest.mark.parametrize("curve", [lambda b: 0.5 * b, lambda b: 25 * np.log(b / 20)])
def test_a_rare_large_input_that_the_target_follows_is_kept(size, curve):
    X, y = plane()
    X.loc[7, "b"] = size
    y[7] = 20 + 2 * X["a"][7] + curve(size)
    model = clone(LINE).fit(X, y)
    assert_array_equal(model.coef_, clone(LINE).set_params(keep_wild=True).fit(X, y).coef_)


def test_a_small_class_and_a_rare_level_keep_their_large_targets():
    X, y = plane()
    assert not notes(clone(LINE).fit(X, y.mask(y.index < 9, 10 * y)))
    kind = np.where(X.index < 2, "palace", "house")
    assert not notes(clone(LINE).fit(X.assign(kind=kind), y.mask(y.index < 2, 1000 * y)))


def test_a_weight_of_two_is_the_row_twice():
    X, y = plane()
    X.loc[:1, "b"] = 200
    X.loc[2, "a"] = 999
    weight = np.where(X.index % 2, 1, 2)
    twice = X.index.repeat(weight)
    assert_allclose(clone(LINE).fit(X, y, weight).coef_, clone(LINE).fit(X.loc[twice], y[twice]).coef_)


def test_clusterings_and_curves_are_screened_too():
    X, y = plane()
    dirty = X.assign(b=X["b"].mask(X.index < 5, 99999))
    assert BayesianClustering(1).fit(dirty).summary()["columns"][1]["range"][1] < 100
    curves = np.outer(y, np.linspace(1, 2, 6))
    spoilt = curves.copy()
    spoilt[:5, 3] = -999
    model = FunctionalClusterwiseRegressor(n_clusters=1, n_components=1, validate=False)
    assert_allclose(model.fit(spoilt, y).predict(curves), y)


@pytest.mark.parametrize("estimator", REGRESSORS, ids=lambda estimator: type(estimator).__name__)
def test_wild_cells_outside_the_sample(estimator, monkeypatch):
    monkeypatch.setattr("clusterwise._base.refining.LARGE_SAMPLE", 500)
    monkeypatch.setattr("clusterwise._data.chunks.CHUNK_ROWS", 700)
    X, y = plane(3000)
    start = clone(estimator).fit(X[:300], y[:300])
    clean = copy.deepcopy(start).refine(X, y)
    start.refine(X.assign(b=X["b"].mask(X.index.isin([900, 2900]), 99999)), y.mask(y.index == 2000, 1000 * y))
    assert_allclose(start.predict(X), clean.predict(X), atol=0.7)
    assert "'b' has 99999 in 2 rows" in notes(start)
    assert start.summary()["n_rows"] == 2999
    assert start.outside_range(X[:1].assign(b=5000)).all()


def test_a_followed_input_outside_the_sample_is_kept(monkeypatch):
    monkeypatch.setattr("clusterwise._base.refining.LARGE_SAMPLE", 500)
    X, y = plane(3000)
    X.loc[2000, "b"] += 5000
    y[2000] += 2500
    model = clone(LINE).fit(X[:300], y[:300]).refine(X, y)
    assert_allclose(model.coef_[0], np.linalg.lstsq(X.assign(one=1), y, rcond=None)[0][:2], rtol=1e-6)


def test_a_comparison_leaves_wild_rows_out():
    X, y = plane()
    with pytest.warns(ClusterwiseWarning, match="row 8"):
        result = clusterwise.compare(X, y.mask(y.index == 7, 1000 * y), ["linear"], n_repeats=1)
    assert result.table["mse"].item() < 1.3


@pytest.mark.parametrize(("value", "n_cells"), [(-999, 60), (-999, 200), (99999, 30)])
def test_a_code_in_many_targets_is_left_out_though_one_of_its_rows_has_a_far_input(value, n_cells):
    X, y = plane()
    X.loc[0, "b"] = 120
    dirty = clone(LINE).fit(X, y.mask(y.index < n_cells, value))
    assert_allclose(dirty.coef_, clone(LINE).fit(X[n_cells:], y[n_cells:]).coef_)


@pytest.mark.parametrize(
    ("values", "code", "is_code"),
    [
        (range(18, 80), -1, False),
        (range(1, 6), 9, False),
        (range(18, 80), 99, False),
        (range(100, 300), 999, False),
        ([0], 999, False),
        (range(1, 6), 99, True),
        (range(18, 80), 999, True),
        (range(-15, 35), -99, True),
        (range(0, 90_000, 500), -999, True),
    ],
)
def test_only_unmistakable_codes_are_guessed(values, code, is_code):
    column = np.append(np.resize(list(values), 300), [code] * 10).astype(float)
    assert find_codes(column, np.ones(310)) == ((code,) if is_code else ())


def test_a_price_of_999_that_tells_about_the_target_is_kept():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.choice([10, 19, 29, 49, 79, 199, 999], 500)})
    assert not notes(clone(LINE).fit(X, 100 - 10 * np.log(X["price"]) + rng.normal(0, 8, 500)))


def claims_with_a_large_class(seed, n=1000):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(-1, 1, n)})
    usual = rng.gamma(12, np.exp(7 + 0.15 * X["a"]) / 12)
    return X, usual, np.where(X.index >= 0.99 * n, rng.lognormal(np.log(1e5), 0.6, n), usual)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "tweedie"])
def test_a_class_of_large_claims_stays_above_claims_that_are_hardly_skewed(family):
    model = clone(REGRESSORS[0]).set_params(family=family)
    for seed in range(3):
        X, usual, claims = claims_with_a_large_class(seed)
        is_paid = (X.index % 3 > 0) | (family != "tweedie")
        assert not notes(model.fit(X, claims * is_paid))
        assert "in row 8 " in notes(model.fit(X, np.where(X.index == 7, 1000 * usual, usual) * is_paid))


@pytest.mark.parametrize("share", [0.002, 0.02])
def test_a_class_of_large_claims_outside_the_sample_stays(share, monkeypatch):
    monkeypatch.setattr("clusterwise._base.refining.LARGE_SAMPLE", 500)
    X, usual, _ = claims_with_a_large_class(0, 10_000)
    rng = np.random.default_rng(1)
    claims = np.where(X.index >= (1 - share) * len(X), rng.lognormal(np.log(2e5), 0.5, len(X)), usual)
    assert clone(LINE).fit(X[:300], claims[:300]).refine(X, claims).summary()["n_rows"] == len(X)


def test_a_lone_slip_is_left_out_aloud_with_the_mean_either_way():
    X, y = plane()
    slipped = y.mask(y.index == 7, 1000 * y)
    means = f"{slipped.mean():.6g} with them, and {y.drop(7).mean():.6g} without"
    with pytest.warns(ClusterwiseWarning, match=f"in row 8 .its mean is {means}"):
        clone(LINE).fit(X, slipped)
    # Three copies of a row of measurements are still one observation, but three such losses recur.
    assert not notes(clone(LINE).fit(X, y.mask(y.index.isin([7, 8, 9]), 1000 * y.abs())))


@pytest.mark.parametrize("months", [[0, 1, 2, 3, 9], [0, 1, 2, 3, 120]])
def test_a_late_visit_is_a_setting(months):
    month = np.tile(months, 60)
    assert not notes(clone(LINE).fit(month[:, None], np.random.default_rng(0).normal(size=300)))


def test_a_far_input_stays_where_only_the_spread_of_the_targets_follows_it():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 3, 490), [60] * 10)
    assert not notes(clone(LINE).fit(x[:, None], np.resize([0.3, -0.3], 500) * x + rng.normal(size=500)))


def test_a_wild_input_is_a_gap_in_held_rows_new_rows_and_exports():
    def draw(n, seed):
        X, y = plane(n, seed)
        return X.assign(b=X["b"].mask(X.index % 100 == 7, 1000 * X["b"])), y

    model = clone(LINE).set_params(validate=True).fit(*draw(1000, 0))
    new, target = draw(5000, 1)
    with pytest.warns(ClusterwiseWarning, match="treated as missing: 50 rows"):
        predictions = model.predict(new)
    assert model.summary()["validation"]["mse"] == pytest.approx(np.mean((predictions - target) ** 2), rel=0.3)
    assert predictions[7] == model.predict(new[7:8].assign(b=np.nan))[0]
    for run in (in_python, in_onnx):
        assert_allclose(run(model, new[:10])["prediction"], predictions[:10])
    database = sqlite3.connect(":memory:")
    new[:10].to_sql("data", database)
    assert_allclose(pd.read_sql(clusterwise.export(model, "sql"), database)["prediction"], predictions[:10])


@pytest.mark.parametrize("is_followed", [False, True])
def test_a_lone_far_input_widens_no_reported_error(is_followed):
    X, y = plane()
    X.loc[7, "b"] = 600 if is_followed else 50_000
    y[7] += 275 * is_followed
    assert clone(LINE).set_params(validate=True).fit(X, y).summary()["validation"]["mse"] < 2


@pytest.mark.parametrize("estimator", REGRESSORS, ids=lambda estimator: type(estimator).__name__)
def test_named_values_are_gaps(estimator):
    X, y = plane()
    X["kind"] = np.resize(["flat", "house", None], 300)
    coded = X.assign(a=X["a"].mask(X.index < 20, -1), kind=X["kind"].fillna("not asked"))
    X["a"] = X["a"].mask(X.index < 20)
    named = clone(estimator).set_params(missing=[-1, "not asked"]).fit(coded, y.mask(y.index >= 290, -1))
    assert_allclose(named.predict(coded), clone(estimator).fit(X[:290], y[:290]).predict(X))
    assert copy.deepcopy(named).refine(coded, y.mask(y.index >= 290, -1)).summary()["n_rows"] == 290


def test_named_values_belong_to_their_column(cli):
    X, y = plane()
    X = X.assign(a=X["a"].round(), b=X["b"].mask(X.index < 20, 9))
    X.assign(y=y).to_csv("t.csv", index=False)
    assert cli("fit", "t.csv", "--target", "y", "--missing", "b=9", "--missing", "-1", "--out", "m.cw")[0] == 0
    model = clusterwise.load("m.cw")
    assert [column["n_missing"] for column in model.summary()["columns"]] == [0, 20]
    assert_allclose(in_python(model, X[:30])["prediction"], model.predict(X[:30]))
    with pytest.raises(clusterwise.InputError, match="did you mean 'b'"):
        clone(LINE).set_params(missing={"bb": [9]}).fit(X, y)


def test_the_bootstrap_cleans_as_the_fit_did():
    X, y = plane()
    y[7] = 99999
    model = LatentClassRegressor(1, validate=False).fit(X, y)
    assert_allclose(model.bootstrap(X, y, 40)["std_error"], model.coefficient_table()["std_error"], rtol=0.4)


def test_large_losses_stay_in_the_mean_and_leave_the_slope():
    X, y = plane(3000)
    y = y.mask(X.index % 100 == 0, -np.random.default_rng(1).lognormal(9, 0.5, 3000))
    for model in clone(REGRESSORS[0]).fit(X, y), clone(REGRESSORS[0]).fit(X[:1000], y[:1000]).refine(X, y):
        assert model.predict(X).mean() == pytest.approx(y.mean(), abs=0.01)
        assert np.mean(model.predict(X.assign(a=X["a"] + 1)) - model.predict(X)) == pytest.approx(2, abs=0.1)


def test_large_losses_that_an_input_foretells_are_the_structure():
    X, y = plane(3000)
    y += 5000 * ((X["a"] > 9.5) & (X.index % 2 == 0))
    assert clone(REGRESSORS[0]).fit(X, y).predict(X[X["a"] > 9.5]).mean() > 2000


TARGETS = {
    "heavy tail": lambda mean, rng, n: mean * rng.lognormal(0, 0.9, n),
    "cap": lambda mean, rng, n: np.where(rng.random(n) < 0.03, 5000, mean * rng.gamma(4, 0.25, n)),
    "losses": lambda mean, rng, n: mean - (rng.random(n) < 0.03) * rng.uniform(2000, 4000, n),
    "stakes": lambda mean, rng, n: np.where(rng.random(n) < 0.4, mean / 30, -1.0),
    "zeros": lambda mean, rng, n: (rng.random(n) < 0.1) * mean * rng.gamma(3, 1, n),
    "mixture": lambda mean, rng, n: np.where(rng.random(n) < 0.04, 40, 1) * mean + rng.normal(size=n),
}


@pytest.mark.parametrize("kind", TARGETS)
@settings(max_examples=4)
@given(seed=strategies.integers(0, 10**6), position=strategies.sampled_from([0, 2, 3]))
def test_the_mean_and_the_reported_error_are_those_of_the_source(kind, seed, position):
    def draw(n, seed):
        X, mean = plane(n, seed)
        return X, TARGETS[kind](mean, np.random.default_rng([seed, 1]), n)

    X, y = draw(1000, seed)
    model = clone(REGRESSORS[position]).set_params(validate=True, cv=3).fit(X, y)
    assert abs(model.predict(X).mean() - y.mean()) < 0.02 * y.std()
    new, target = draw(20_000, seed + 1)
    squares = (target - model.predict(new)) ** 2
    assert abs(model.summary()["validation"]["mse"] - squares.mean()) < 4 * squares.std() / np.sqrt(len(X))


def test_a_price_that_the_inputs_decide_is_no_code():
    X, y = plane(600)
    priced = y.mask(X["a"] > X["a"].quantile(0.9), 999)
    assert clone(LINE).fit(X, priced).predict(X).mean() == pytest.approx(priced.mean(), rel=0.05)
    at_random = y.mask(y.index % 10 == 0, -99)
    assert clone(LINE).fit(X, at_random).predict(X).mean() == pytest.approx(y.mean(), rel=0.05)


def test_a_common_loss_of_99_is_no_code():
    X, y = plane(600)
    lost = y.abs().mask(y.index % 2 == 0, -99)
    assert clone(LINE).fit(X, lost).summary()["n_rows"] == 600


@pytest.mark.parametrize("is_followed", [True, False])
def test_an_input_of_99_99_stays_if_the_target_follows_it(is_followed):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.choice([4.99, 7.99, 9.99], 500)})
    marked = X.mask(X.index.to_series() % 5 == 0, 99.99, axis=0)
    y = 2 * (marked if is_followed else X)["price"] + rng.normal(size=500)
    assert ("99.99" in notes(clone(LINE).fit(marked, y))) != is_followed


@pytest.mark.parametrize("missing", [None, [-999.9]])
def test_a_code_in_float32(missing):
    X, y = plane(500)
    coded = y.mask(y.index % 50 == 0, -999.9).astype("float32")
    assert clone(LINE).set_params(missing=missing).fit(X, coded).summary()["n_rows"] == 490


def test_a_code_among_the_inputs_excuses_no_slip():
    X, y = plane(500)
    dirty = clone(LINE).fit(X.assign(b=X["b"].mask(X.index == 5, -999)), y.mask(y.index == 5, 1000 * y))
    assert dirty.summary()["n_rows"] == 499


def test_named_gaps_are_not_scored():
    X, y = plane(500)
    coded = y.mask(y.index % 10 == 0, -1)
    model = clone(LINE).set_params(missing=[-1]).fit(X, coded)
    assert model.score(X, coded) == pytest.approx(model.score(X[coded != -1], y[coded != -1]))


def test_a_lone_loss_of_the_sample_recurs_in_all_the_rows():
    X, y = plane(3000)
    y = y + 30_000 * (y.index % 450 == 100)
    model = AutoClusterwiseRegressor(1, correction=None, effort="quick", random_state=0)
    direct = clone(model).fit(X, y)
    refined = model.fit(X[:500], y[:500]).refine(X, y)
    assert_allclose(refined.coef_, direct.coef_, rtol=0.05)
    assert refined.summary()["validation"]["mse"] > y.var() / 2


def test_a_code_outlasts_rows_that_lack_it():
    X, y = plane(600)
    model = clone(LINE).fit(X.assign(b=X["b"].mask(X.index < 5, -999)), y).refine(X, y)
    assert_allclose(*(model.predict(X[:3].assign(b=[value, 50, 50])) for value in (-999, np.nan)))
