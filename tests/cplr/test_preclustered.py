import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor
from support import two_regimes

from clusterwise import BayesianClustering, PreclusteredRegressor, load


@pytest.mark.parametrize("clusterer", [None, KMeans(2, n_init=5), GaussianMixture(2), AgglomerativeClustering(2)])
def test_any_clusterer_recovers_the_planes(clusterer, tmp_path):
    X, y, regime = two_regimes()
    X[:, 0] += 40 * regime
    model = PreclusteredRegressor(clusterer, validate=False).fit(X, y)
    assert_allclose(model.coef_, [[0, 2, 0], [0, -3, 1]], atol=0.06)
    model.save(tmp_path / "model.cw")
    assert_array_equal(load(tmp_path / "model.cw").predict(X), model.predict(X))


def test_rows_that_barely_belong_do_not_bend_an_equation():
    X, y, _ = two_regimes()
    assert_allclose(PreclusteredRegressor(validate=False).fit(X, y).coef_, [[0, 2, 0], [0, -3, 1]], atol=0.06)


def test_overlapping_samples_and_weighted_prediction_follow_the_paper():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2)) + 3 * (rng.random((400, 1)) < 0.4)
    y = np.abs(X[:, 0] - 1.5) + X[:, 1] + 0.3 * rng.normal(size=400)
    model = PreclusteredRegressor(BayesianClustering(2), LinearRegression()).fit(X, y)
    membership = model.predict_membership(X)
    assert (membership > 0).sum() > len(X)
    lines = np.column_stack([LinearRegression().fit(X[share > 0], y[share > 0]).predict(X) for share in membership.T])
    assert_allclose(X @ model.coef_.T + model.intercept_, lines)
    assert_allclose(model.predict(X), (membership * lines).sum(axis=1))


def test_each_cluster_picks_from_a_list():
    X, y, regime = two_regimes(600)
    y = np.where(regime == 0, y, 10.0 + 5 * (X[:, 1] > 0))
    model = PreclusteredRegressor(local_model=[DecisionTreeRegressor(max_depth=2), LinearRegression()]).fit(X, y)
    assert [each["model"] for each in model.summary()["clusters"]] == ["LinearRegression", "DecisionTreeRegressor"]
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("local", [DecisionTreeRegressor(), RandomForestRegressor(5), KNeighborsRegressor()])
def test_other_regressors_are_seeded_and_saved(local, tmp_path):
    X, y, _ = two_regimes()
    weight = 1 + np.arange(len(y)) % 2
    model = PreclusteredRegressor(local_model=local, validate=False).fit(X[:200], y[:200], weight[:200])
    model.save(tmp_path / "model.cw")
    again = load(tmp_path / "model.cw")
    assert_array_equal(again.predict(X), model.predict(X))
    assert_array_equal(again.fit(X[:200], y[:200], weight[:200]).predict(X), model.predict(X))


def test_a_log_link_is_not_printed_as_a_line():
    X, y, _ = two_regimes()
    model = PreclusteredRegressor(local_model=PoissonRegressor(), validate=False).fit(X, np.abs(y))
    assert model.summary()["clusters"][0]["equation"] is None


def test_a_capped_target_bounds_the_predictions():
    x = np.random.default_rng(0).uniform(0, 2, size=(400, 1))
    model = PreclusteredRegressor(BayesianClustering(1), LinearRegression()).fit(x, np.minimum(x[:, 0], 1.2))
    assert model.predict([[2.5]]) == 1.2
    assert "at or below 1.2" in str(model.summary())
