"""The correction's parts, against slow and obvious twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from clusterwise._auto.correction.model import Network
from clusterwise._auto.correction.training import Layer, descend
from clusterwise._parts.boosting import Boosting, Grower
from clusterwise._parts.links import LOG, LOGIT
from clusterwise._parts.loss import SQUARED_ERROR, Loss
from clusterwise._parts.smoothing import Points, best_of
from clusterwise._parts.splits import Split
from clusterwise._parts.trees import Trees, binned, walk_down

LOSSES = [SQUARED_ERROR, Loss("poisson", LOG, 1.0), Loss("tweedie", LOG, 1.5), Loss("binomial", LOGIT)]


def walked(trees, row):
    total = 0.0
    for feature, threshold, child, value in zip(trees.feature, trees.threshold, trees.child, trees.value, strict=True):
        node = 0
        while child[node]:
            bin_of_row = (trees.edges[feature[node]] < row[feature[node]]).sum()
            node = child[node] + (bin_of_row > threshold[node])
        total += float(value[node])
    return total


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("n_leaves", [3, 40])
def test_stored_trees_give_what_lightgbm_gave_and_what_a_walk_gives(loss, n_leaves):
    rng = np.random.default_rng(0)
    F = rng.normal(size=(900, 4))
    y = 1.0 * (F[:, 0] * F[:, 1] + F[:, 2] > 0)
    start = np.zeros(900)
    fold = Split(np.arange(800), np.arange(800, 900))
    grower = Grower(Boosting(0.2, 40, n_leaves, 3), Points(F, y, np.ones(900), start, loss), rng)
    trees, scores = grower.stopped_early(fold, start)
    assert len(trees.value) > 0
    assert_allclose(trees.predict(F[fold.test]), scores, atol=1e-5)
    far = 3 * rng.normal(size=(1001, 4))
    for each in (trees, grower.grow(start, 12)):
        expected = [walked(each, row) for row in far[-40:]]
        assert_allclose(each.predict(far)[-40:], expected, atol=1e-12)
        arrays = each.feature, each.threshold, each.child, each.value
        assert_allclose(walk_down(binned(far[-40:], each.edges), *arrays), expected, atol=1e-12)


@pytest.mark.parametrize(("feature", "child"), [(1, [1, 0, 0]), (0, [2, 0, 0]), (0, [1, 1, 0]), (0, [-1, 0, 0])])
def test_trees_that_would_be_walked_out_of_bounds_or_forever_are_refused(feature, child):
    with pytest.raises(ValueError, match="outside their arrays"):
        Trees((np.zeros(1),), np.full((1, 3), feature), np.zeros((1, 3)), np.array([child]), np.zeros((1, 3)))


def test_early_stopping_keeps_the_best_stage_and_asks_for_no_more():
    stages = iter([9.0, 5.0, 4.0, 4.5, 3.999, 4.2, 1.0])
    assert best_of(stages, float) == 3.999
    assert list(stages) == [1.0]


def small_problem(loss, rng):
    F = rng.normal(size=(20, 3))
    points = Points(F, rng.integers(2, size=20).astype(float), rng.uniform(0.5, 2, 20), rng.normal(size=20) / 3, loss)
    return points, [(rng.normal(size=shape) / 2).astype(np.float32) for shape in [(4, 5), (5, 5), (5, 1)]]


def descended(layers, points, rates, decay):
    """The gradients of steps on all the rows."""
    gradients = tuple(np.empty((len(rates), *layer.weights.shape), np.float32) for layer in layers)
    inputs = np.column_stack([points.F, np.ones(20)]).astype(np.float32)
    labels = np.column_stack([points.y, points.weight, points.start]).astype(np.float32)
    family = points.loss.is_binomial, points.loss.link == LOG, points.loss.power
    descend(layers, gradients, inputs, labels, family, np.tile(np.arange(20), (len(rates), 1)), rates, decay, 0)
    return gradients


@pytest.mark.parametrize("loss", LOSSES)
def test_backpropagation_equals_finite_differences(loss):
    rng = np.random.default_rng(0)
    points, weights = small_problem(loss, rng)
    gradients = descended(tuple(map(Layer.of, weights)), points, np.full(1, 0.1), 0.1)
    for depth, (gradient,) in enumerate(gradients):
        direction = rng.normal(size=gradient.shape)
        heights = []
        for step in (1e-6, -1e-6):
            moved = [*weights[:depth], weights[depth] + step * direction, *weights[depth + 1 :]]
            heights.append(points.deviances(Network(tuple(moved)).predict(points.F)).sum() / 2)
        assert (heights[0] - heights[1]) / 2e-6 == pytest.approx((gradient * direction).sum(), rel=1e-3)


def test_the_steps_are_adams_in_the_rotated_basis():
    rng = np.random.default_rng(0)
    points, weights = small_problem(SQUARED_ERROR, rng)
    layers = tuple(map(Layer.of, weights))
    for layer in layers:
        layer.renew_bases(rng.normal(size=(8, *layer.weights.shape)).astype(np.float32))
    rates = np.array([0.05, 0.03, 0.02])
    for layer, expected, own in zip(layers, weights, descended(layers, points, rates, 0.4), strict=True):
        average, momentum, power = expected.copy(), 0, 0
        for step, (rate, gradient) in enumerate(zip(rates, own, strict=True), 1):
            rotated = layer.row_basis.T @ gradient @ layer.column_basis
            momentum = 0.9 * momentum + 0.1 * rotated
            power = 0.98 * power + 0.02 * rotated**2
            direction = momentum / np.sqrt((power + 1e-6 * power.mean()) / (1 - 0.98**step))
            expected[:-1] *= 1 - 0.4 * rate
            expected -= rate * layer.row_basis @ direction @ layer.column_basis.T
            average += (expected - average) / (1 + step / 10)
        assert_allclose(layer.weights, expected, atol=1e-5)
        assert_allclose(layer.average, average, atol=1e-5)
