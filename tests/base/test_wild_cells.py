"""Slips and codes for a gap are set aside, and true heavy tails are not."""

import copy
import sqlite3

import numpy as np
import pandas as pd
import pytest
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
from clusterwise._data.wild import suspects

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


@pytest.mark.parametrize(("value", "n_cells"), [(-999, 1), (-99, 40), (999, 3), (9999.9, 200), (5e4, 2), (1e6, 60)])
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
    assert sum(bool(suspects(column, may_be_a_class=True)) for column in columns) <= 2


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
    monkeypatch.setattr("clusterwise._base.estimator._DESCRIBED_ROWS", 500)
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
    monkeypatch.setattr("clusterwise._base.estimator._DESCRIBED_ROWS", 500)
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


@pytest.mark.parametrize(("value", "n_cells"), [(-999, 60), (-999, 200), (1e9, 30), (-1, 10)])
def test_a_code_in_many_targets_is_left_out_though_one_of_its_rows_has_a_far_input(value, n_cells):
    X, y = plane()
    X.loc[0, "b"] = 120
    dirty = clone(LINE).fit(X, y.mask(y.index < n_cells, value))
    assert_allclose(dirty.coef_, clone(LINE).fit(X[n_cells:], y[n_cells:]).coef_)


@pytest.mark.parametrize(
    ("values", "code", "is_code"),
    [
        (range(18, 80), -1, True),
        (range(4), -9, True),
        (range(2), 9, True),
        (range(1, 6), 9, True),
        (range(4), -1, False),
        (range(8), 9, False),
        ([1, 3], 9, False),
        ([1], -1, False),
    ],
)
def test_codes_of_one_digit(values, code, is_code):
    column = np.append(np.resize(list(values), 300), [code] * 10).astype(float)
    assert suspects(column).codes.tolist() == ([code] if is_code else [])


def test_a_price_of_999_that_tells_about_the_target_is_kept():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.choice([10, 19, 29, 49, 79, 199, 999], 500)})
    assert not notes(clone(LINE).fit(X, 100 - 10 * np.log(X["price"]) + rng.normal(0, 8, 500)))


def test_several_large_claims_stay_and_several_slips_of_unit_go():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=1000)})
    claims = pd.Series(rng.gamma(2, 500, 1000))
    assert not notes(clone(LINE).fit(X, claims.mask(X.index < 5, 1e5 + 2e4 * X.index)))
    assert "rows 1, 2, 3, 4 and 5." in notes(clone(LINE).fit(X, claims.mask(X.index < 5, 1000 * claims)))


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
        assert "in row 8." in notes(model.fit(X, np.where(X.index == 7, 1000 * usual, usual) * is_paid))


def test_a_slip_beyond_a_class_of_large_claims_goes_alone():
    X, usual, claims = claims_with_a_large_class(0, 3000)
    claims = np.where(claims == usual, usual, 20 * np.sqrt(10 * claims))
    claims[7] *= 1000
    assert "in row 8." in notes(clone(LINE).fit(X, claims))


def test_several_targets_in_cents_go_where_their_rows_predict_them():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.uniform(1, 10, 1000)})
    y = X["a"] % 5.5 * rng.uniform(0.8, 1.2, 1000) + 1
    assert "rows 1, 2, 3, 4 and 5." in notes(clone(LINE).fit(X, y.mask(X.index < 5, 100 * y)))


def test_a_top_code_is_a_value_where_the_tail_runs_up_to_it():
    incomes = (3000 / np.linspace(0.08, 1, 100)).round()
    assert not suspects(np.append(incomes, [99999] * 3))
    assert suspects(np.append(incomes, [99999] * 30)).codes.tolist() == [99999]
    assert suspects(np.append(np.linspace(3000, incomes[0], 100), [99999] * 3)).codes.tolist() == [99999]


@pytest.mark.parametrize("share", [0.002, 0.02])
def test_a_class_of_large_claims_outside_the_sample_stays(share, monkeypatch):
    monkeypatch.setattr("clusterwise._base.estimator._DESCRIBED_ROWS", 500)
    X, usual, _ = claims_with_a_large_class(0, 10_000)
    rng = np.random.default_rng(1)
    claims = np.where(X.index >= (1 - share) * len(X), rng.lognormal(np.log(2e5), 0.5, len(X)), usual)
    assert clone(LINE).fit(X[:300], claims[:300]).refine(X, claims).summary()["n_rows"] == len(X)
