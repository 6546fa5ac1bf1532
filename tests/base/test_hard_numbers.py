"""Numbers that break similar packages."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support import output, two_regimes

from clusterwise import BayesianClustering, ClusterwiseWarning, InputError, PreclusteredRegressor


@pytest.mark.parametrize("odd_value", [4.0, 100.0])
def test_a_constant_target(regressor, odd_value):
    X, _, _ = two_regimes(80)
    y = np.append(np.full(79, 4.0), odd_value)
    regressor.fit(X, y)
    assert regressor.n_clusters_ == 1
    assert_array_equal(regressor.predict(X), 4.0)
    assert "constant" in str(regressor.summary())


def test_a_flag_that_is_constant_in_one_cluster():
    X, y, regime = two_regimes()
    flag = np.where(regime == 0, np.arange(len(y)) % 2, 0)
    model = PreclusteredRegressor(BayesianClustering(2)).fit(np.column_stack([X, flag]), y + 3 * flag)
    assert model.coef_[0, 3] == pytest.approx(3, abs=0.1)
    assert model.coef_[1, 3] == 0


def test_a_query_far_away(estimator):
    X, y, _ = two_regimes()
    estimator.fit(X, y)
    queries = np.vstack([X[0], X.mean(axis=0) + 1000 * X.std(axis=0), X.mean(axis=0) - 1e90])
    with pytest.warns(ClusterwiseWarning, match=r"2 rows \(row 2 and 3\)"):
        membership, result = estimator.predict_membership(queries), output(estimator, queries)
    assert_allclose(membership.sum(axis=1), 1)
    assert np.isfinite(result).all()
    assert estimator.outside_range(queries).tolist() == [False, True, True]


def test_extreme_scales(estimator):
    X, y, _ = two_regimes(400)
    scaled = X * [1e9, 1e-6, 1]
    expected = output(clone(estimator).fit(X[:300], y[:300]), X[300:])
    assert_allclose(output(estimator.fit(scaled[:300], y[:300]), scaled[300:]), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("jitter", [0, 1e-9, 1e-4])
def test_collinear_columns(regressor, jitter):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2))
    X = np.column_stack([x, x[:, 0], x.sum(axis=1)]) + jitter * rng.normal(size=(200, 4))
    y = 2 * x[:, 0] - x[:, 1] + 0.3 * rng.normal(size=200)
    assert np.abs(regressor.fit(X, y).coef_).max() < 4
    assert regressor.score(X, y) > 0.95


def test_more_columns_than_rows(regressor):
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(130, 1))
    X = factor + 0.5 * rng.normal(size=(130, 60))
    regressor.fit(X[:30], 3 * factor[:30, 0])
    assert np.abs(regressor.coef_).max() < 3
    with warnings.catch_warnings(action="ignore", category=ClusterwiseWarning):
        assert regressor.score(X[30:], 3 * factor[30:, 0]) > 0.8


def test_layouts_and_types_give_the_float64_result(estimator):
    X, y, _ = two_regimes(100)
    X = np.round(X * 50)
    expected = output(clone(estimator).fit(X, y), X)
    for variant in (X.astype(np.float32), X.astype(int), np.asfortranarray(X)):
        variant.setflags(write=False)
        assert_array_equal(output(clone(estimator).fit(variant, y), variant), expected)


def test_weights_count_rows(estimator):
    X, y, _ = two_regimes(150)
    weight = np.arange(150) % 3
    repeated = clone(estimator).fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert_allclose(output(estimator.fit(X, y, sample_weight=weight), X), output(repeated, X))
    assert np.isfinite(output(estimator.fit(X, y, sample_weight=weight / 7.3), X)).all()


def test_too_many_clusters_names_the_largest_number():
    X, _, _ = two_regimes(20)
    with pytest.raises(InputError, match="largest number that works is 6"):
        BayesianClustering(15).fit(X)
    assert BayesianClustering(6).fit(X).n_clusters_ == 6


def test_a_plane_extrapolates(regressor):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(300, 2))
    regressor.fit(X, 3 * X[:, 0] - X[:, 1] + 0.05 * rng.normal(size=300))
    with pytest.warns(ClusterwiseWarning):
        assert_allclose(regressor.predict([[3, 0.5], [-2, 0.5]]), [8.5, -6.5], atol=0.3)


@pytest.mark.filterwarnings("ignore:The inputs take so few")
def test_many_rows_with_few_distinct_values(regressor):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(1500, 2))
    regressor.fit(X, rng.random(1500) < 0.2 + 0.3 * X.sum(axis=1))
    assert_allclose(regressor.predict([[0, 0], [1, 1]]), [0.2, 0.8], atol=0.08)
    assert regressor.summary()["validation"]["mse"] == pytest.approx(0.205, abs=0.02)
