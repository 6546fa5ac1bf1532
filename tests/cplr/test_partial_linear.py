import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, Ridge
from support import reference_data

from clusterwise import InputError, PartialLinearRegressor
from clusterwise._cplr.partial_linear import KERNELS, _stretch
from clusterwise._parts.linear import fit_linear


def wavy(n=400, seed=0, n_columns=2):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-3, 3, size=(n, n_columns))
    return X, X[:, 1] + 2 * np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=n)


def test_the_equation_is_weighted_least_squares():
    X, y = wavy()
    weight = np.random.default_rng(1).random(len(y))
    model, oracle = PartialLinearRegressor().fit(X, y, weight), LinearRegression().fit(X, y, weight)
    assert_allclose(model.coef_[0], oracle.coef_)
    assert_allclose(model.intercept_[0], oracle.intercept_)


def test_ridge_and_its_left_out_residuals_match_refitting():
    X, y = wavy(30)
    equation, left_out = fit_linear(X, y, np.ones(30), penalty=5.0)
    assert_allclose(equation.coef, Ridge(5.0).fit(X, y).coef_)
    refits = [Ridge(5.0).fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[[i]])[0] for i in range(30)]
    assert_allclose(left_out, y - refits)


@pytest.mark.parametrize("kernel", KERNELS)
def test_predictions_follow_equation_4_of_the_paper(kernel):
    (X, y), (queries, _) = wavy(), wavy(20, seed=1)
    model = PartialLinearRegressor(kernel=kernel, n_neighbors=10, metric="standard").fit(X, y)
    line = LinearRegression().fit(X, y)
    distances = np.linalg.norm((queries[:, None] - X) / X.std(axis=0), axis=2)
    weights = KERNELS[kernel](np.minimum(distances / np.sort(distances, axis=1)[:, [10]], 1))
    smooth = weights @ (y - line.predict(X)) / weights.sum(axis=1)
    strength = model.summary()["clusters"][0]["smoother"]["strength"]
    assert_allclose(model.predict(queries), line.predict(queries) + strength * smooth, atol=1e-4)


def test_the_metric_learns_to_ignore_noise_columns():
    (X, y), (queries, truth) = wavy(n_columns=10), wavy(seed=1, n_columns=10)
    model = PartialLinearRegressor().fit(X, y)
    assert model.summary()["clusters"][0]["smoother"]["metric"] == "relevance"
    assert model.score(queries, truth) > 0.9 > PartialLinearRegressor(metric="standard").fit(X, y).score(queries, truth)


def test_repeated_inputs_are_smoothed_together():
    rng = np.random.default_rng(0)
    x = rng.integers(8, size=(2000, 1))
    model = PartialLinearRegressor().fit(x, x[:, 0] % 2 + 0.3 * rng.normal(size=2000))
    assert_allclose(model.predict(np.arange(8)[:, None]), np.arange(8) % 2, atol=0.2)


def test_elimination_gives_the_papers_abalone_equation():
    abalone = reference_data("abalone").drop(columns="Sex")
    model = PartialLinearRegressor(eliminate=True, validate=False).fit(abalone.iloc[:, :-1], abalone["Rings"])
    assert_allclose(model.coef_[0], [0, 11.63, 11.79, 9.26, -20.27, -9.93, 8.61], atol=0.01)


def test_elimination_keeps_only_the_real_terms():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 12))
    model = PartialLinearRegressor(eliminate=True).fit(X, X[:, 2] - X[:, 7] + rng.normal(size=500))
    assert np.flatnonzero(model.coef_[0]).tolist() == [2, 7]


@pytest.mark.parametrize("wrong", [{"kernel": "box"}, {"n_neighbors": 0}, {"metric": 3}, {"alpha": -1}])
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        PartialLinearRegressor(**wrong).fit(*wavy(30))


@pytest.mark.parametrize("metric", ["standard", "range", "relevance"])
def test_a_column_that_is_constant_in_a_cluster_counts_for_nothing_in_its_distances(metric):
    X, y = wavy(99)
    Z = np.column_stack([X, np.full(99, 0.1)])
    assert Z.std(axis=0)[-1] > 0
    assert _stretch(metric, Z, y, np.ones(99), np.random.default_rng(0))[-1] == 0
