"""The compiled parts of the default predictor, each beside a slow and obvious twin."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.tree import DecisionTreeRegressor

from clusterwise._auto.covariance import covariance_parts, left_out_gradient, squared_distances
from clusterwise._auto.gradient import gated_gradients
from clusterwise._auto.network import Network, network_gradients
from clusterwise._auto.optimiser import Layer, descend, take_rows
from clusterwise._core.compiled import exp_nonpositive_single
from clusterwise._parts import trees as boosting


def singles(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def numerical_gradient(loss, at):
    return approx_fprime(at.astype(float).ravel(), lambda flat: loss(flat.reshape(at.shape)), 1e-7).reshape(at.shape)


def test_exp_and_row_helpers():
    x = np.linspace(-25, 0, 500, dtype=np.float32)
    assert_allclose([exp_nonpositive_single(value) for value in x], np.exp(x), rtol=5e-6)
    A, metric = singles(9, 3), singles(3, seed=1)
    assert_allclose(take_rows(A, np.array([4, 0, 4])), A[[4, 0, 4]])
    assert_allclose(squared_distances(A, A[2], metric), (((A - A[2]) * metric) ** 2).sum(axis=1), rtol=1e-5)


def test_gated_gradients():
    G, Z, gate, experts = singles(40, 4), singles(40, 3, seed=1), singles(4, 5, seed=2), singles(3, 5, seed=3)
    labels = np.abs(singles(40, 2, seed=4))

    def loss(gate, experts):
        shares, errors = softmax(G @ gate.astype(float), axis=1), Z @ experts.astype(float) - labels[:, :1]
        return np.mean(labels[:, 1] * (0.7 * (shares * errors).sum(1) ** 2 + 0.3 * (shares * errors**2).sum(1))) / 2

    to_gate, to_experts = gated_gradients(gate, experts, G, Z, labels, 0.3)
    assert_allclose(to_gate, numerical_gradient(lambda each: loss(each, experts), gate), atol=1e-4)
    assert_allclose(to_experts, numerical_gradient(lambda each: loss(gate, each), experts), atol=1e-4)


def test_network_gradients():
    F, labels = singles(30, 3), np.abs(singles(30, 2, seed=1))
    weights = [singles(4, 5, seed=2), singles(5, 5, seed=3), singles(5, 1, seed=4)]
    inputs = np.column_stack([F, np.ones(30, np.float32)])
    gradients = network_gradients(tuple(map(Layer.start, weights)), inputs, labels)[::-1]
    for depth in range(3):

        def loss(changed, depth=depth):
            network = Network((*weights[:depth], changed, *weights[depth + 1 :]))
            return np.mean(labels[:, 1] * (network.predict(F) - labels[:, 0]) ** 2) / 2

        assert_allclose(gradients[depth], numerical_gradient(loss, weights[depth]), atol=1e-3, rtol=1e-4)


def test_a_step_is_adam_in_the_rotated_basis():
    layer, expected = Layer.start(singles(4, 3)), singles(4, 3).astype(float)
    layer.row_basis[:], layer.column_basis[:] = np.linalg.qr(singles(4, 4))[0], np.linalg.qr(singles(3, 3))[0]
    momentum = power = 0
    for step in range(1, 6):
        gradient = singles(4, 3, seed=step)
        rotated = layer.row_basis.T @ gradient @ layer.column_basis
        momentum, power = 0.9 * momentum + 0.1 * rotated, 0.98 * power + 0.02 * rotated**2
        direction = momentum / (1 - 0.9**step) / np.sqrt(power / (1 - 0.98**step))
        expected[:-1] *= 1 - 0.1 * 0.5
        expected -= 0.1 * layer.row_basis @ direction @ layer.column_basis.T
        descend(layer, gradient, 0.1, 0.5, step - 1)
    assert_allclose(layer.weights, expected, atol=2e-3)


def test_the_covariance_and_its_leave_one_out_gradient():
    P, y, weight, logs = singles(25, 2), singles(25, seed=1), np.abs(singles(25, seed=2)) + 1, singles(7, seed=3) / 3

    def matrix(logs):
        a, b, (rough, smooth, _) = np.split(np.exp(logs), [2, 4])
        r = cdist(P * b, P * b)
        return rough * np.exp(-cdist(P * a, P * a, "cityblock")) + smooth * (1 + r) * np.exp(-r) + 0.3

    def left_out_error(logs):
        K, error = matrix(logs) + np.diag(np.exp(logs[-1]) / weight.astype(float)), 0
        for i, rest in enumerate(~np.eye(25, dtype=bool)):
            error += weight[i] * (y[i] - K[i, rest] @ np.linalg.solve(K[rest][:, rest], y[rest])) ** 2
        return error

    assert_allclose(covariance_parts(P, P.T.copy(), np.exp(logs), False)[0], matrix(logs), rtol=1e-4)
    assert_allclose(left_out_gradient(P, y, weight, np.exp(logs)), numerical_gradient(left_out_error, logs), atol=5e-3)


def test_a_tree_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    bins = rng.integers(40, size=(600, 3), dtype=np.uint8)
    y = np.sin(bins[:, 0] / 5.0) + (bins[:, 1] > 9) * bins[:, 2] / 20 + 0.1 * rng.normal(size=600)
    cells = np.tile(np.minimum(np.arange(256), 48).astype(np.uint8), (3, 1))
    tree, by_column, predictions = boosting.Nodes.empty(1, 12), bins.T.copy(), np.zeros(600)
    # Huge weights make the leaves' penalty vanish, which scikit-learn's trees lack.
    pairs = (y + 1j) * 1e9
    boosting.grow_tree(bins, by_column, np.arange(3), cells, np.arange(600, dtype=np.uint32), pairs, 1.0, 1.0, tree)
    boosting.add_trees(by_column, tree, 1.0, predictions)
    assert predictions == pytest.approx(DecisionTreeRegressor(max_leaf_nodes=12).fit(bins, y).predict(bins), abs=1e-5)
