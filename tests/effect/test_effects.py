"""The estimates, their errors and the segments, against known truths and statsmodels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from clusterwise._data.rows import Rows
from clusterwise._effect.controls import assign_parts, centred
from clusterwise._effect.evidence import EffectScore, Study
from clusterwise._effect.persistence import inflation
from clusterwise._effect.question import Question, Treatment
from clusterwise._effect.segments import effects_of_groups, effects_of_rows
from clusterwise._effect.tree import TreeSearch
from clusterwise._parts.conditions import segment_of


def evidence(driver, target, cluster=None):
    ones = np.ones(len(driver))
    return EffectScore(driver, driver, target, 0 * ones, ones, ones, cluster)


def study(rows, driver, target):
    arms = [evidence(driver, target, rows.group)]
    return Study(rows, np.arange(len(rows)) % 6, arms, arms, [])


def search(X, driver, target, n_levels=None, cluster=None):
    n_levels = np.zeros(X.shape[1], int) if n_levels is None else np.array(n_levels)
    return TreeSearch.of(X, n_levels, [evidence(driver, target, cluster)], tuple(range(X.shape[1])), least=30)


def test_an_estimate_is_least_squares_with_hc2_errors():
    rng = np.random.default_rng(0)
    driver = rng.normal(size=80)
    target = driver + (1 + driver**2 / 8) * rng.uniform(-1, 1, 80)
    found = evidence(driver, target).estimate([np.arange(80)])
    oracle = sm.OLS(target, driver).fit(cov_type="HC2")
    assert_allclose([found.value, found.error], [oracle.params[0], oracle.bse[0]])


def test_a_clustered_contrast_is_that_of_a_regression_with_an_interaction():
    rng = np.random.default_rng(0)
    cluster, side = np.repeat(np.arange(200), 10), np.repeat(np.arange(200) % 2, 10)
    driver, noise = rng.normal(size=(2, 200))[:, cluster] + rng.normal(size=(2, 2000))
    found = evidence(driver, noise, cluster).estimate([np.flatnonzero(side), np.flatnonzero(1 - side)], (1, -1))
    oracle = sm.OLS(noise, np.column_stack([driver * side, driver])).fit(
        cov_type="cluster", cov_kwds={"groups": cluster}
    )
    assert found.value == pytest.approx(oracle.params[0])
    assert found.error == pytest.approx(oracle.bse[0], rel=0.03)


def test_clusters_that_share_their_noise_give_no_cuts():
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(40), 20)
    p_values = []
    for _ in range(60):
        X = np.column_stack([rng.uniform(size=40)[cluster], cluster % 8, cluster])
        driver, noise = rng.normal(size=(2, 40))[:, cluster] + rng.normal(size=(2, 800))
        p_values.append(search(X, driver, noise, [0, 8, 40], cluster).run(1, 1).p_value)
    assert np.mean(np.array(p_values) < 0.05) <= 0.1


def test_the_p_value_allows_for_the_search_and_for_uneven_noise():
    rng = np.random.default_rng(0)
    p_values = []
    for _ in range(300):
        X = np.column_stack([rng.uniform(size=(400, 3)), rng.integers(4, size=400)])
        driver = rng.normal(size=400)
        p_values.append(search(X, driver, driver + 3 * X[:, 0] * rng.normal(size=400), [0, 0, 0, 4]).run(1, 1).p_value)
    assert np.mean(np.array(p_values) < 0.05) < 0.07
    assert 0.1 < np.mean(np.array(p_values) < 0.25) < 0.3


def test_leaves_that_are_alike_join_under_a_short_rule_and_gaps_go_by_their_effect():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(10, size=3000), rng.integers(4, size=3000)]).astype(float)
    X[:300, 0] = np.nan
    responds = ~(X[:, 0] > 3) & (X[:, 1] == 2)
    driver = rng.normal(size=3000)
    rules = search(X, driver, 3 * responds * driver + rng.normal(size=3000), [0, 4]).run(1, 8).rules
    labels = segment_of(rules, X)
    assert np.array_equal(labels == labels[responds][0], responds)
    assert sorted([len(path) for path in paths] for paths in rules) == [[1, 1], [2]]


def test_errors_widen_where_a_cut_is_chance_and_not_where_it_is_sure():
    rng = np.random.default_rng(0)
    X, driver, noise = rng.integers(20, size=(1000, 4)).astype(float), *rng.normal(size=(2, 1000))
    sure, chance = (search(X, driver, step * (X[:, 0] > 9) * driver + noise) for step in (3, 0))
    assert_allclose(sure.widening(sure.run(2, 2), rng), 1, atol=0.01)
    found = chance.run(2, 2)
    smaller = np.bincount(segment_of(found.rules, X)).argmin()
    estimate = chance.arms[0].estimate([np.flatnonzero(segment_of(found.rules, X) == smaller)])
    assert 1.96 < abs(estimate.value) / estimate.error < 1.96 * chance.widening(found, rng)[0, smaller]


def test_rules_on_many_levels_are_found_and_their_effects_are_not_set_apart_by_noise():
    rng = np.random.default_rng(0)
    question = Question(Treatment(1, "d"), False, False, (0,), (), None, (), (0,), range(1, 9), None)
    z = []
    for _ in range(20):
        level, driver = rng.integers(400, size=4000), rng.normal(size=4000)
        truth, ones = level % 2, np.ones(4000)
        rows = Rows(level[:, None].astype(float), ones, ones, np.array([400]))
        found = effects_of_rows(
            study(rows, driver, truth * driver + rng.normal(size=4000)), question, rng, with_errors=True
        )
        labels = segment_of(found.rules, rows.X)
        z += [(each.value - truth[labels == k].mean()) / each.error for k, each in enumerate(found.estimates[0][:-1])]
    assert len(z) >= 36
    assert np.mean(np.abs(z) < 1.96) >= 0.85


def test_copies_count_only_where_rows_coincide_by_chance():
    X = np.array([[0.0], [0], [1], [1]])
    weight = np.array([500.0, 40, 300, 70])
    labels, measurements = (Rows(X, np.array(y), weight, np.zeros(1, int)) for y in ([0.0, 1, 0, 1], [1.2, 3.4, 5, 6]))
    assert assign_parts(measurements.merged()[0], X[:, 0], np.random.default_rng(0))[0].counts.tolist() == [1, 1, 1, 1]
    pieces, fold = assign_parts(labels.merged()[0], X[:, 0], np.random.default_rng(0))
    count = pieces.counts
    assert_allclose(pieces.weight, count)
    assert count.sum() == weight.sum()
    assert np.bincount(fold).tolist() == [4] * 6


def lasting(rng, shape, correlation):
    noise = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=(shape[0], shape[1] + 50)))
    return noise[:, 50:]


@pytest.mark.parametrize(("n_groups", "n_times"), [(600, 20), (150, 100)])
def test_the_inflation_by_persistence_is_that_of_the_true_covariance(n_groups, n_times):
    rng = np.random.default_rng(0)
    driver, noise = (lasting(rng, (n_groups, n_times), 0.8) for _ in range(2))
    driver, noise = (each - each.mean(axis=1, keepdims=True) for each in (driver, noise))
    noise -= driver * ((driver * noise).sum(axis=1) / (driver**2).sum(axis=1))[:, None]
    exact = ((driver @ toeplitz(0.8 ** np.arange(n_times))) * driver).sum(axis=1) / (driver**2).sum(axis=1)
    group = np.repeat(np.arange(n_groups), n_times)
    found = inflation(group, driver.ravel(), np.ones(group.size), noise.ravel(), n_groups)
    assert found.mean() == pytest.approx(exact.mean(), rel=0.08)
    assert np.corrcoef(found, exact)[0, 1] > 0.95


def of_groups(truth, rng, n_times=20, correlation=0.0, trait=None, sizes=range(1, 9)):
    """From exact residuals. X holds the group, the time and a trait."""
    shape = len(truth), n_times
    group, time = np.indices(shape).reshape(2, -1)
    X = np.column_stack([group, time, (np.zeros(len(truth)) if trait is None else trait)[group]]).astype(float)
    rows = Rows(X, np.zeros(len(X)), np.ones(len(X)), np.array([len(truth), 0, 0]), group)
    driver, noise = (centred(lasting(rng, shape, correlation).ravel(), rows) for _ in range(2))
    rows = replace(rows, X=np.column_stack([X, driver]), n_levels=np.append(rows.n_levels, 0))
    traits = () if trait is None else (2,)
    question = Question(Treatment(3, "d"), False, False, (1, 2), (), 0, traits, traits, sizes, None)
    return effects_of_groups(study(rows, driver, truth[group] * driver + noise), question, rng, with_errors=True)


def test_noise_that_persists_is_no_difference_between_groups():
    rng = np.random.default_rng(0)
    found = [of_groups(np.ones(40), rng, 30, correlation=0.8) for _ in range(25)]
    assert sum(each.structure == "one effect" for each in found) >= 22
    assert sum(low < 1 < high for low, high in (each.estimates[0][-1].limits(0.95) for each in found)) >= 22
    assert {each.groups.time for each in found} == {1}


def test_independent_noise_is_not_said_to_persist():
    rng = np.random.default_rng(0)
    assert {of_groups(np.ones(200), rng, n_times).groups.time for n_times in (2, 3, 10)} == {None}


def test_pairs_of_rows_have_the_error_of_their_differences():
    found = of_groups(np.ones(1000), np.random.default_rng(0), n_times=2)
    assert found.estimates[0][-1].error == pytest.approx(1000**-0.5, rel=0.15)


@pytest.mark.parametrize("draw", ["normal", "lognormal"])
def test_a_continuum_is_not_cut_and_its_intervals_hold(draw):
    rng = np.random.default_rng(0)
    truth = getattr(rng, draw)(0, 0.4, 300)
    found = of_groups(truth, rng)
    assert found.structure == "continuum"
    assert found.groups.spread == pytest.approx(truth.std(), rel=0.15)
    assert 0.91 < np.mean(np.abs(found.groups.values - truth) < 1.96 * found.groups.errors) < 0.99


def test_traits_are_the_rules_where_they_decide_and_a_hint_where_they_only_help():
    rng = np.random.default_rng(0)
    trait = np.arange(120) % 2.0
    assert of_groups(2 * trait, rng, trait=trait).structure == "rules"
    kind = np.where(np.arange(120) % 5, trait, 1 - trait)
    found = of_groups(2 * kind, rng, trait=trait)
    assert found.structure == "kinds"
    assert pd.crosstab(found.groups.probabilities.argmax(axis=1), kind).max().sum() >= 118  # a slope may be midway
    assert_allclose(found(np.array([[np.nan, 0, 0], [np.nan, 0, 1]]))[:, 0], [0.4, 1.6], atol=0.1)


def test_a_number_of_segments_is_obeyed_where_groups_are_alike():
    found = of_groups(np.ones(30), np.random.default_rng(0), sizes=[3])
    assert set(found.groups.probabilities.argmax(axis=1)) == {0, 1, 2}
    assert found.p_value > 0.05
