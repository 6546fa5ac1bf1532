"""The correction's parts, against slow and obvious twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from clusterwise._auto.correction.network import Network, forward, gradients
from clusterwise._parts.boosting import Boosting, Grower
from clusterwise._parts.links import LOG, LOGIT
from clusterwise._parts.loss import SQUARED_ERROR, Loss
from clusterwise._parts.smoothing import Points
from clusterwise._parts.splits import Split


def walked(trees, row):
    total = 0.0
    for feature, threshold, child, value in zip(trees.feature, trees.threshold, trees.child, trees.value, strict=True):
        node = 0
        while child[node]:
            bin_of_row = (trees.edges[feature[node]] < row[feature[node]]).sum()
            node = child[node] + (bin_of_row > threshold[node])
        total += float(value[node])
    return total


@pytest.mark.parametrize("loss", [SQUARED_ERROR, Loss("poisson", LOG, 1.0), Loss("binomial", LOGIT)])
@pytest.mark.parametrize("n_leaves", [3, 40])
def test_stored_trees_give_what_lightgbm_gave_and_what_a_walk_gives(loss, n_leaves):
    rng = np.random.default_rng(0)
    F = rng.normal(size=(900, 4))
    y = 1.0 * (F[:, 0] * F[:, 1] + F[:, 2] > 0)
    start = np.zeros(900)
    fold = Split(np.arange(800), np.arange(800, 900))
    grower = Grower(Boosting(0.2, 40, n_leaves, 3), Points(F, y, np.ones(900), start, loss), rng)
    trial = grower.trial([fold], [start])
    trees = grower.grow(fold.train, start, trial.n_trees)
    assert trial.n_trees > 0
    for each in (trees, *grower.trees_of(trial)):
        assert_allclose(each.predict(F[fold.test]), trial.scores[0], atol=1e-5)
    assert_allclose(trees.predict(3 * F[:30]), [walked(trees, row) for row in 3 * F[:30]], atol=1e-12)


def test_backpropagation_equals_finite_differences():
    rng = np.random.default_rng(0)
    F = rng.normal(size=(20, 3))
    weights = tuple(rng.normal(size=shape) for shape in [(4, 5), (5, 6), (6, 1)])
    units, slopes = forward(weights, np.column_stack([F, np.ones(20)]), with_slopes=True)
    for matrix, gradient in zip(weights, gradients(weights, units, slopes, np.ones((20, 1))), strict=True):
        direction = rng.normal(size=matrix.shape)
        heights = []
        for step in (1e-6, -2e-6):
            matrix += step * direction
            heights.append(Network(weights).predict(F).sum())
        assert (heights[0] - heights[1]) / 2e-6 == pytest.approx((gradient * direction).sum(), rel=1e-3)
