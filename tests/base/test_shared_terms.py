"""Clusters share one shrunken effect for each of many levels, and the cycles of a date."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import clusterwise
from clusterwise import BayesianClustering, ClusterwiseRegressor, LatentClassRegressor, PreclusteredRegressor
from clusterwise._data import calendar_terms
from clusterwise._data.derived import Derived

PARTITION = ClusterwiseRegressor(2, effort=0.02, allocation="logistic", validate=False)
CPLR = PreclusteredRegressor(BayesianClustering(2, n_init=1), validate=False)
LATENT = LatentClassRegressor(2, n_init=4, validate=False)
EFFECTS = np.random.default_rng(0).normal(0, 2, 100)
by_method = pytest.mark.parametrize("estimator", [PARTITION, CPLR, LATENT], ids=["partition", "cplr", "latent"])


def sales(n, seed=0, cycles=True):
    """Two segments that `size` tells apart. The noise has a variance of 1."""
    rng = np.random.default_rng(seed)
    is_large = rng.random(n) < 0.4
    shop = rng.integers(100, size=n)
    when = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(3 * 365 * 24, size=n), "h")
    X = pd.DataFrame({"size": 8 * is_large + rng.normal(size=n), "price": rng.normal(size=n), "when": when})
    y = np.where(is_large, 20 - 6 * X["price"], 4 * X["price"]) + EFFECTS[shop] + rng.normal(size=n)
    if cycles:
        y += 3 * np.sin(2 * np.pi * when.day_of_year / 365.25) + 3 * (when.day_of_week == 5) + 2 * (when.hour >= 17)
    return X.assign(shop=[f"s{each}" for each in shop]), y


@pytest.fixture(scope="module", params=[PARTITION, CPLR, LATENT], ids=["partition", "cplr", "latent"])
def model(request):
    return clone(request.param).fit(*sales(1500))


def test_a_flag_is_told_by_its_structure_and_not_by_its_name():
    flags = [*calendar_terms.weekday_flags("t", 0), *calendar_terms.hour_flags("t", 0)]
    assert all(calendar_terms.is_flag(Derived("renamed", flag.tree)) for flag in flags)
    others = [wave.tree for wave in calendar_terms.yearly_waves("t", 0, 1)] + [("<", ("number", 2.0), ("name", 0))]
    assert not any(calendar_terms.is_flag(Derived(flags[0].name, tree)) for tree in others)


def test_the_flags_are_the_calendar_s():
    when = pd.date_range("1969-12-20", "2060-01-01", freq="997h")
    days = ((when - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()[:, None]
    assert_array_equal([flag(days) for flag in calendar_terms.weekday_flags("t", 0)], np.eye(7)[when.day_of_week].T)
    assert_array_equal([flag(days) for flag in calendar_terms.hour_flags("t", 0)], np.eye(24)[when.hour].T)


def test_the_error_is_near_the_noise_and_the_terms_are_the_same_in_each_cluster(model):
    X, y = sales(2000, 1)
    assert np.mean((model.predict(X) - y) ** 2) < 1.35
    coef = pd.DataFrame(model.coef_, columns=model.term_names_)
    shared = coef.filter(regex="shop|weekday|hour|pi")
    assert_allclose(shared.loc[0], shared.loc[1])
    assert coef.loc[0, "[weekday(when) = Saturday]"] == pytest.approx(3, abs=0.4)


@pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
def test_the_equations_the_file_and_the_export_agree(model, tmp_path):
    X = sales(200, 1)[0]
    X.loc[:3, "when"] = pd.NaT
    model.save(tmp_path / "m.cw")
    assert_array_equal(clusterwise.load(tmp_path / "m.cw").predict(X), model.predict(X))
    explanation = model.explain(X)
    readable = explanation.baseline + explanation.contributions.sum(axis=1)
    assert np.abs(readable - model.predict(X)).mean() < (0.3 if isinstance(model, PreclusteredRegressor) else 1e-9)
    database = sqlite3.connect(":memory:")
    X.to_sql("data", database)
    exported = pd.read_sql(clusterwise.export(model, "sql"), database)["prediction"]
    is_within_bounds = readable.between(*readable.quantile([0.1, 0.9]))
    assert_allclose(exported[is_within_bounds], readable[is_within_bounds], atol=1e-6)


@by_method
def test_cycles_that_earn_no_place_get_none(estimator):
    names = clone(estimator).fit(*sales(600, cycles=False)).term_names_
    assert [name for name in names if "when" in name] == ["days(when)"]


def test_the_effects_are_those_of_a_mixed_model():
    rng = np.random.default_rng(0)
    level = np.arange(400) % 100
    y = EFFECTS[level] / 2 + rng.normal(size=400)
    X = pd.DataFrame({"level": [f"l{each}" for each in level]})
    means = y.reshape(4, 100).mean(axis=0)
    shrinkage = 1 - y.reshape(4, 100).var(axis=0, ddof=1).mean() / 4 / means.var()
    for estimator in (ClusterwiseRegressor(1), PreclusteredRegressor()):
        assert_allclose(estimator.fit(X, y).predict(X[:100]), y.mean() + shrinkage * (means - y.mean()), atol=0.2)


def test_plain_least_squares_and_named_features_keep_a_term_in_each_cluster():
    X, y = sales(1000)
    for estimator in (clone(PARTITION).set_params(local_model="ols"), clone(LATENT).set_params(features=list(X))):
        model = estimator.fit(X, y)
        coef = pd.DataFrame(model.coef_, columns=model.term_names_)
        assert coef.filter(like="weekday").empty
        assert not np.allclose(*coef.filter(like="shop").to_numpy())


def test_many_levels_can_still_tell_a_row_s_cluster():
    rng = np.random.default_rng(0)
    shop = rng.integers(60, size=2400)
    X = pd.DataFrame({"price": rng.normal(size=2400), "shop": [f"s{each}" for each in shop]})
    y = np.where(shop % 3, 4, -4) * X["price"] + rng.normal(size=2400)
    model = ClusterwiseRegressor(range(1, 3), effort=0.02, validate=False).fit(X[:1800], y[:1800])
    assert np.mean((model.predict(X[1800:]) - y[1800:]) ** 2) < 2.5
    module = {}
    exec(clusterwise.export(model, "python"), module)
    assert_allclose([module["predict"](row) for _, row in X[:20].iterrows()], model.predict(X[:20]))


@by_method
def test_a_refined_model_keeps_them(estimator):
    X, y = sales(4000)
    new, truth = sales(1000, 1)
    model = clone(estimator).fit(X[:1500], y[:1500]).refine(X, y)
    assert np.mean((model.predict(new) - truth) ** 2) < 1.35


def test_counts_get_their_weekdays_on_the_scale_of_the_link():
    X = sales(1500)[0][["when", "price"]]
    y = np.random.default_rng(0).poisson(np.exp(1 + 0.7 * (X["when"].dt.day_of_week == 5)))
    model = LatentClassRegressor(1, family="poisson", validate=False).fit(X, y)
    assert model.coef_[0, model.term_names_.index("[weekday(when) = Saturday]")] == pytest.approx(0.7, abs=0.12)
