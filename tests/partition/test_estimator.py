"""ClusterwiseRegressor's local models, allocations and selection, and typological PCA."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from support import crossing_lines, two_regimes

from clusterwise import ClusterwiseRegressor, InputError, TypologicalPCA, load


def quick(n_clusters=2, **arguments):
    return ClusterwiseRegressor(n_clusters, **{"effort": 0.01, "validate": False, **arguments})


def correlated(n, d, q, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) @ rng.normal(size=(d, d)) * rng.uniform(1, 9, d)
    return X, (X @ rng.normal(size=(d, q)) + rng.normal(size=(n, q))).squeeze()


@pytest.mark.parametrize(("n", "d", "q"), [(80, 6, 1), (80, 6, 3), (20, 40, 2)])
@pytest.mark.parametrize(
    ("arguments", "oracle"),
    [
        ({"local_model": "pls", "n_components": 3}, PLSRegression(3, tol=1e-20, max_iter=5000)),
        ({"local_model": "pls", "n_components": 3, "components": "global"}, PLSRegression(3, tol=1e-20, max_iter=5000)),
        ({"local_model": "pcr", "n_components": 3}, make_pipeline(StandardScaler(), PCA(3), LinearRegression())),
        ({"local_model": "ridge", "alpha": 2.0}, make_pipeline(StandardScaler(), Ridge(2.0))),
        ({"local_model": Ridge(2.0)}, make_pipeline(StandardScaler(), Ridge(2.0))),
    ],
)
def test_one_cluster_is_the_global_model(arguments, oracle, n, d, q):
    X, y = correlated(n, d, q)
    model = quick(1, **arguments).fit(X, y)
    assert_allclose(model.predict(X), oracle.fit(X, y).predict(X), rtol=1e-6, atol=1e-6)
    assert_allclose(X @ model.coef_[0].T + model.intercept_[0], model.predict(X), atol=1e-8)


def test_components_stop_at_the_rank():
    X, y = correlated(60, 2, 1)
    model = quick(local_model="pls", n_components=5).fit(np.column_stack([X, X.sum(axis=1), X[:, 0]]), y)
    assert model.n_components_ == [2, 2]
    assert "PLS with 2 components" in str(model.summary())


def test_sparse_pls_keeps_the_columns_that_matter():
    X = np.random.default_rng(0).normal(size=(200, 30))
    model = quick(1, local_model="sparse_pls", n_components=1, n_nonzero=3).fit(X, X[:, [4, 9, 20]].sum(axis=1))
    assert np.flatnonzero(model.coef_[0]).tolist() == [4, 9, 20]


@pytest.mark.parametrize(
    "local_model", ["ridge", "pcr", "pls", "sparse_pls", DecisionTreeRegressor(max_depth=4)], ids=str
)
def test_every_local_model_fits_two_regimes(local_model):
    X, y, _ = two_regimes(400)
    assert quick(local_model=local_model, locality=0.5).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.9


@pytest.mark.parametrize("allocation", ["logistic", "centre", "plsda", "density", "components", "neighbours"])
@pytest.mark.parametrize("rule", ["soft", "hard", "random"])
def test_every_allocation_and_rule(allocation, rule, tmp_path):
    X, y, regime = two_regimes(400)
    quick(allocation=allocation, rule=rule).fit(X[:300], y[:300]).save(tmp_path / "m.cw")
    model = load(tmp_path / "m.cw")
    membership, answers, predictions = (
        call(X[300:]) for call in (model.predict_membership, model.predict_per_cluster, model.predict)
    )
    assert (membership.argmax(axis=1) == regime[300:]).mean() > 0.93
    if rule == "random":
        assert np.isclose(answers, predictions[:, None]).any(axis=1).all()
    else:
        blend = membership if rule == "soft" else np.eye(2)[membership.argmax(axis=1)]
        assert_allclose(predictions, (blend * answers).sum(axis=1))


def test_the_random_rule_draws_by_membership_and_stacking_by_error():
    x, y, line = crossing_lines(600)
    drawn = quick(allocation="prior", rule="random").fit(x, y).predict(np.full((4000, 1), 2.0))
    assert (drawn > 0).mean() == pytest.approx(1 - line.mean(), abs=0.04)
    assert_allclose(quick(allocation="stacking").fit(x, y).predict_membership(x[:1])[0], [0.55, 0.45], atol=0.07)


def test_crossing_lines_are_found_and_said_to_be_unrecognisable():
    x, y, _ = crossing_lines()
    model = quick(validate=True).fit(x, y)
    summary = model.summary()
    assert summary["training"]["mse"] < 0.02 * summary["validation"]["mse"]
    assert "cannot be recognised from X" in " ".join(summary["notes"][:2])
    assert "Training fit" in str(summary)
    assert model.stability_ > 0.9
    ((lower, upper),) = model.predict_interval([[2.0]])
    assert lower < -3.8 < 3.8 < upper


def test_selection_goes_by_prediction_and_keeps_the_curve():
    X, y, _ = two_regimes()
    model = quick(range(1, 5)).fit(X, y)
    assert (model.n_clusters_, model.cv_results_["n_clusters"]) == (2, [1, 2, 3, 4])
    assert model.summary()["recognition"]["recognisable"]
    assert quick(range(1, 5)).fit(X, np.random.default_rng(0).normal(size=len(X))).n_clusters_ == 1
    passes = quick(search="batch", max_passes=[1, 4]).fit(X, y).cv_results_
    assert passes["max_passes"] == [1, 4]


@pytest.mark.parametrize("search", ["vns", "exchange", "annealing"])
def test_groups_move_together(search):
    rng = np.random.default_rng(0)
    subject, x = np.repeat(np.arange(30), 5), rng.normal(size=(150, 1))
    model = quick(search=search).fit(
        x, np.where(subject % 3, 1, -1) * x[:, 0] + 0.3 * rng.normal(size=150), groups=subject
    )
    assert adjusted_rand_score(model.labels_, subject % 3 == 0) == 1


def test_several_targets():
    X, y, _ = two_regimes()
    Y = pd.DataFrame({"a": y, "b": 1000 * X[:, 2]})
    model = quick(validate=True).fit(X, Y)
    assert (model.coef_.shape, model.predict_per_cluster(X).shape) == ((2, 2, 3), (300, 2, 2))
    assert model.predict_interval(X).shape == (300, 2, 2)
    assert model.score(X, Y) > 0.99
    assert "b = " in str(model.summary())


def test_a_small_cluster_is_kept_and_too_many_are_refused():
    rng = np.random.default_rng(0)
    x, odd = rng.uniform(size=(1000, 1)), np.arange(1000) < 30
    y = np.where(odd, 5 - 2 * x[:, 0], x[:, 0]) + 0.1 * rng.normal(size=1000)
    assert_array_equal(quick().fit(x, y).labels_, odd)
    with pytest.raises(InputError, match="largest number that works is 5"):
        quick(6, local_model="ols").fit(x[:10], y[:10])


def planted_planes(n=300):
    """Three lines through one point, which no centres can tell apart."""
    rng = np.random.default_rng(0)
    line = np.arange(n) % 3
    return rng.normal(size=(3, 5))[line] * rng.uniform(-3, 3, size=(n, 1)) + 0.03 * rng.normal(size=(n, 5)), line


@pytest.mark.parametrize("search", ["vns", "batch", "exchange"])
def test_subspaces_are_recovered_where_k_means_fails(search):
    X, line = planted_planes()
    assert adjusted_rand_score(TypologicalPCA(3, 1, search=search).fit(X).labels_, line) > 0.9
    assert adjusted_rand_score(KMeans(3, random_state=0).fit(X).labels_, line) < 0.3


def test_typological_pca_chooses_its_sizes():
    assert TypologicalPCA(range(1, 5), range(3)).fit(planted_planes()[0]).n_components_ == [1, 1, 1]


@pytest.mark.parametrize("scale", [True, False])
def test_one_subspace_is_pca(scale):
    X = correlated(100, 5, 1)[0]
    model, Z = TypologicalPCA(1, 2, scale=scale).fit(X), StandardScaler(with_std=scale).fit_transform(X)
    pca = PCA(2).fit(Z)
    assert_allclose(model.components_[0], pca.components_, atol=1e-9)
    assert_allclose(model.transform(X), pca.transform(Z), atol=1e-8)
    assert model.inertia_ == pytest.approx(((Z - pca.inverse_transform(pca.transform(Z))) ** 2).sum())
    assert_allclose(model.cluster_centers_[0], X.mean(axis=0))


def test_the_commands(cli):
    X, y, _ = two_regimes(120)
    pd.DataFrame(X, columns=list("abc")).assign(y=y).to_csv("t.csv", index=False)
    options = "--method clusterwise --clusters 2 --local-model pls --components 2 --search batch --rule hard --out m.cw"
    summary = json.loads(cli("fit", "t.csv", "--target", "y,c", "--json", *options.split())[1])
    assert (summary["method"], summary["targets"], summary["rule"]) == ("clusterwise", ["y", "c"], "hard")
    assert "prediction_y,prediction_c,cluster,prediction_0_y" in cli("predict", "m.cw", "t.csv", "--per-cluster")[1]
    assert (
        "axis 0"
        in cli("cluster", "t.csv", "--method", "typological", "--clusters", "2", "--components", "1", "--out", "c.cw")[
            1
        ]
    )
    assert cli("predict", "c.cw", "t.csv")[1].startswith("a,b,c,y,cluster\n")
    assert "divergence" in cli("cluster", "t.csv", "--drop", "y")[1]


def test_a_gap_can_tell_the_cluster():
    rng = np.random.default_rng(0)
    X, gap = rng.normal(size=(400, 2)), rng.random(400) < 0.3
    X[gap, 1] = np.nan
    y = X[:, 0] + 5 * gap + 0.1 * rng.normal(size=400)
    assert quick().fit(X, y).score(X, y) > 0.99


def test_a_random_draw_belongs_to_its_row():
    x, y, _ = crossing_lines(60)
    model = quick(rule="random", allocation="prior").fit(x, y)
    assert_allclose([model.predict([row])[0] for row in x], model.predict(x))
    assert 0.25 < (model.predict(x) * x[:, 0] > 0).mean() < 0.75


def test_groups_that_cannot_fill_the_clusters_are_refused():
    x, y, _ = crossing_lines(100)
    with pytest.raises(InputError, match="cannot make 2 clusters of 40 rows"):
        quick(min_cluster_size=40).fit(x, y, groups=np.maximum(np.arange(100) // 5, 15))


def test_stability_is_that_of_the_data_and_not_of_a_hurried_search():
    rng = np.random.default_rng(3)
    X = rng.uniform(-3, 3, (100, 10))
    is_high = rng.random(100) < 0.5
    line = X[:, 0] + 0.5 * rng.normal(size=100)
    assert ClusterwiseRegressor(2, validate=False).fit(X, line + 8 * is_high).stability_ == 1
    assert ClusterwiseRegressor(2, validate=False).fit(X, line).stability_ < 0.6
