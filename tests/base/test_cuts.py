"""The binned scan of cuts, against trying every condition on the rows."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from clusterwise._data.schema import Column
from clusterwise._parts.conditions import Condition
from clusterwise._parts.cuts import Grid, best_threshold
from clusterwise._summary.rules import approximate_rules

N_LEVELS = np.array([0, 0, 0, 5])


def explained(met, whole):
    """The fall in the squared error, for sums of (weight × y, weight)."""
    rest = whole - met
    with np.errstate(divide="ignore", invalid="ignore"):
        gain = met[:, 0] ** 2 / met[:, 1] + rest[:, 0] ** 2 / rest[:, 1] - whole[0] ** 2 / whole[1]
    return np.where(np.minimum(met[:, 1], rest[:, 1]) > 1e-9, gain, -np.inf)


def mean(by_level, whole):
    return by_level[:, 0] / by_level[:, 1]


def every_condition(grid, j):
    if N_LEVELS[j]:
        return [Condition(j, "in", levels=levels) for n in range(1, 5) for levels in combinations(range(5), n)]
    thresholds = [Condition(j, "<=", edge, takes_gaps=side) for edge in grid.edges[j] for side in (False, True)]
    return [*thresholds, Condition(j, "missing", takes_gaps=True)]


@pytest.mark.parametrize("seed", range(20))
def test_the_scan_finds_the_best_of_all_conditions(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(200, 2)), rng.poisson(2, 200), rng.integers(5, size=200)])
    X[rng.random(200) < 0.2, 1] = np.nan
    y = rng.normal(size=200) + seed % 3 * np.isnan(X[:, 1])
    members = rng.choice(200, 120, replace=False)
    values = (rng.uniform(0.5, 2, 200) * [y, np.ones(200)]).T[members]
    grid = Grid.fit(X, N_LEVELS, range(4), 12)

    cuts = grid.best_cuts(values, members, range(4), explained, mean)

    assert [cut.condition.column for cut in cuts] == [0, 1, 2, 3]
    for j, cut in enumerate(cuts):
        met = np.array([each.holds(X[members]) @ values for each in every_condition(grid, j)])
        assert_allclose(cut.merit, explained(met, values.sum(axis=0)).max())
        assert_allclose(cut.met, cut.condition.holds(X[members]) @ values)
        assert_allclose(cut.by_bin[-1], np.isnan(X[members, j]) @ values)


@pytest.mark.parametrize("n_zeros", [10, 90])
def test_missing_values_join_the_larger_side_where_training_had_none(n_zeros):
    X = (np.arange(100.0)[:, None] >= n_zeros).astype(float)
    grid = Grid.fit(X, np.array([0]), [0], 12)
    (cut,) = grid.best_cuts(np.column_stack([X, np.ones(100)]), np.arange(100), [0], explained, mean)
    assert cut.condition.takes_gaps == (n_zeros > 50)


def test_a_constant_column_has_no_cut():
    X = np.ones((30, 4))
    assert not Grid.fit(X, N_LEVELS, range(4), 12).best_cuts(X[:, :2], np.arange(30), range(4), explained, mean)


@pytest.mark.parametrize("slack", [0.0, 2.0])
def test_a_threshold_costs_at_most_the_slack_more_than_the_best(slack):
    rng = np.random.default_rng(0)
    values = rng.normal(size=300)
    excess = values - 0.4 + rng.normal(size=300)
    found = best_threshold(Condition(0, "<="), values, excess, 1, slack)
    least = min(excess @ (values <= each) for each in np.sort(values)[:-1])
    assert excess @ (values <= found.threshold) <= least + slack + 1e-9


def test_a_cluster_that_is_a_box_gets_its_exact_rule():
    X = np.random.default_rng(0).uniform(size=(2000, 3))
    labels = ((X[:, 0] > 0.31) & (X[:, 2] <= 0.77)).astype(np.int64)
    rules = approximate_rules(X, labels, np.ones(2000), 2, [Column(name, "number") for name in "abc"])
    assert [(each.column, each.operator) for each in rules[1].paths[0]] == [(0, ">"), (2, "<=")]
    assert rules[1].agreement == 1
