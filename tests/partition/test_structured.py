"""Curves, intervals and blocks of columns."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import savgol_filter
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from support import reference_data

from clusterwise import (
    FunctionalClusterwiseRegressor,
    InputError,
    IntervalClusterwiseRegressor,
    MultiblockClusterwiseRegressor,
    curves_on_grid,
    load,
)

QUICK = {"validate": False, "effort": 0.01}


def waves(grid, n=150, seed=0):
    """Smooth curves of two kinds, and the integrals of the first kind with sin(2 pi t) and the second with -t."""
    rng = np.random.default_rng(seed)
    kind, fine = np.arange(n) % 3 == 0, np.linspace(0, 1, 2001)
    scores = rng.normal(size=(n, 5)) + 6 * kind[:, None] * [0, 0, 0, 0, 1]

    def basis(t):
        return np.array([1 + 0 * t, t, np.sin(2 * np.pi * t), np.cos(2 * np.pi * t), np.cos(6 * np.pi * t)])

    y = np.trapezoid(scores @ basis(fine) * np.where(kind[:, None], -fine, np.sin(2 * np.pi * fine)), fine)
    return scores @ basis(grid), y + 0.01 * rng.normal(size=n), kind


def test_each_kind_of_curve_gets_its_coefficient_function_on_any_grid():
    for grid in (np.linspace(0, 1, 120), np.linspace(0, 1, 200) ** 2):
        X, y, kind = waves(grid)
        model = FunctionalClusterwiseRegressor(grid, range(1, 3), 5, **QUICK).fit(X, y)
        assert adjusted_rand_score(model.labels_, kind) > 0.85
        assert_allclose(model.beta_, [np.sin(2 * np.pi * grid), -grid], atol=0.08)
        assert model.score(*waves(grid, seed=1)[:2]) > 0.97


@pytest.mark.parametrize(("window", "derivative"), [(None, 0), (7, 0), (9, 2)])
def test_one_cluster_is_pls_of_the_filtered_curves(window, derivative):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 60)).cumsum(axis=1), rng.normal(size=40)
    model = FunctionalClusterwiseRegressor(None, 1, 3, smoothing=window, derivative=derivative, **QUICK).fit(X, y)
    filtered = savgol_filter(X, window, 2, derivative) if window else X
    assert_allclose(model.predict(X), PLSRegression(3, scale=False).fit(filtered, y).predict(filtered), atol=1e-8)


def test_gaps_and_own_times():
    grid = np.linspace(0, 1, 80)
    X, y, _ = waves(grid)
    seen = np.random.default_rng(0).random(X.shape) > 0.2
    rows, points = np.nonzero(seen)
    gridded = curves_on_grid(rows, grid[points], X[seen], grid)
    model = FunctionalClusterwiseRegressor(grid, 1, 4, **QUICK).fit(np.where(seen, X, np.nan), y)
    assert_allclose(model.predict(np.where(seen, X, np.nan)), clone(model).fit(gridded, y).predict(gridded), atol=1e-9)
    assert np.abs(gridded - X).mean().mean() < 0.02
    assert "interpolated linearly" in " ".join(model.summary()["notes"])


def test_the_rest_of_the_curve():
    X = waves(np.linspace(0, 1, 50))[0]
    model = FunctionalClusterwiseRegressor(n_clusters=1, horizon=5, **QUICK).fit(X)
    assert_allclose(model.predict(X[:, :45]), X[:, 45:], atol=1e-6)
    assert_array_equal(model.predict(np.where(np.arange(50) < 45, X, 99)), model.predict(X[:, :45]))


def boxes(n=120, seed=0):
    rng = np.random.default_rng(seed)
    kind = np.arange(n) % 3 == 0
    centres, halves = rng.normal(size=(n, 2)) + 6 * kind[:, None], rng.uniform(0.1, 1, size=(n, 2))
    centre = np.where(kind, -2 * centres[:, 0], centres[:, 1]) + 0.05 * rng.normal(size=n)
    half = np.where(kind, 3 * halves[:, 0], 2 - 2 * halves[:, 1])
    X = (centres[:, :, None] + halves[:, :, None] * [-1, 1]).reshape(n, 4)
    return pd.DataFrame(X, columns=["a_lower", "a_upper", "b_lower", "b_upper"]), centre[:, None] + half[:, None] * [
        -1,
        1,
    ]


def test_intervals_recover_both_models_and_never_cross(tmp_path):
    X, y = boxes()
    IntervalClusterwiseRegressor(range(1, 4), effort=0.01).fit(X, y).save(tmp_path / "m.cw")
    model = load(tmp_path / "m.cw")
    assert_allclose(model.centre_coef_, [[0, 1], [-2, 0]], atol=0.05)
    assert_allclose(model.range_coef_, [[0, -2], [3, 0]], atol=0.02)
    assert model.r2_.min() > 0.99
    assert model.rmse_.max() < 0.1 * y.std()
    assert "half_range(y) = 2 " in str(model.summary())
    lower, upper = model.predict(X.assign(b_upper=X["b_upper"] + 2)).T
    assert (lower <= upper).all()
    assert (lower == upper).any()


def test_a_reversed_interval_is_named():
    X, y = boxes()
    model = IntervalClusterwiseRegressor(1, **QUICK).fit(X, y)
    X.loc[6, "b_lower"] = X.loc[6, "b_upper"] + 0.1
    for call in (lambda: model.predict(X), lambda: model.fit(X, y)):
        with pytest.raises(InputError, match=r"row 7.*'b_lower'"):
            call()


def test_intervals_in_a_grid_search_and_with_a_flat_target():
    X, y = boxes()
    assert GridSearchCV(IntervalClusterwiseRegressor(**QUICK), {"n_clusters": [1, 2]}, cv=2).fit(X, y).best_params_ == {
        "n_clusters": 2
    }
    assert_allclose(IntervalClusterwiseRegressor(**QUICK).fit(X, 0 * y + [1, 3]).predict(X[:1]), [[1, 3]])


def test_the_cars():
    table = reference_data("cars_interval")
    X, y = table.filter(like="engine_cc"), table.filter(like="price")
    model = IntervalClusterwiseRegressor(1).fit(X, y)
    assert_allclose(
        [*model.intercept_[0], model.centre_coef_.item(), model.range_coef_.item()],
        [-98840.9, -341.47, 79.25, 60.95],
        rtol=1e-4,
    )
    assert_allclose(model.r2_, [[0.938, 0.532]], atol=1e-3)


def blocked(n=80, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 7)) @ (np.eye(7) + 0.3 * rng.normal(size=(7, 7)))
    return X, X[:, :2] @ rng.normal(size=(2, 3)) + 0.3 * rng.normal(size=(n, 3))


BLOCKS = {"first": [0, 1], "second": range(2, 7)}


def test_unweighted_mbpls_is_pls2():
    X, Y = blocked()
    model = MultiblockClusterwiseRegressor(BLOCKS, "mbpls", 1, 3, block_scaling=False, **QUICK).fit(X, Y)
    assert_allclose(model.predict(X), PLSRegression(3, tol=1e-20, max_iter=5000).fit(X, Y).predict(X), atol=1e-7)


def test_mbpcaiv_of_one_block_is_reduced_rank_regression():
    X, Y = blocked()
    fitted = LinearRegression().fit(X, (Y - Y.mean(axis=0)) / Y.std(axis=0)).predict(X)
    axes = np.linalg.svd(fitted, full_matrices=False)[2][:2]
    model = MultiblockClusterwiseRegressor(None, "mbpcaiv", 1, 2, **QUICK).fit(X, Y)
    assert_allclose(model.predict(X), fitted @ axes.T @ axes * Y.std(axis=0) + Y.mean(axis=0), atol=1e-8)


@pytest.mark.parametrize(("gamma", "method"), [(0, "mbpcaiv"), (1 - 1e-9, "mbpls")])
@pytest.mark.parametrize("n", [80, 4])
def test_mbregular_spans_the_two(gamma, method, n):
    X, Y = blocked(n)
    between, end = (
        MultiblockClusterwiseRegressor(BLOCKS, each, 1, 2, gamma=gamma, **QUICK).fit(X, Y)
        for each in ("mbregular", method)
    )
    assert_allclose(between.coef_, end.coef_, atol=1e-6)


def test_each_cluster_has_its_own_important_block_and_sparse_weights():
    rng = np.random.default_rng(0)
    X, second = rng.normal(size=(200, 7)), np.arange(200) % 3 == 0
    Y = np.where(second, X[:, 4] + 8, X[:, 0])[:, None] * [1, 2] + 0.05 * rng.normal(size=(200, 2))
    model = MultiblockClusterwiseRegressor(BLOCKS, n_clusters=2, n_components=1, n_nonzero=1, **QUICK).fit(X, Y)
    assert_allclose(model.block_importance_, np.eye(2), atol=1e-9)
    assert_allclose(model.variable_importance_, np.eye(7)[[0, 4]], atol=1e-9)
    with pytest.raises(InputError, match="'x1' is in two blocks"):
        model.set_params(blocks={"a": [0, 1], "b": [1]}).fit(X, Y)


def test_every_seed_finds_the_two_groups_of_simdata():
    """Each block measures one latent variable. A second component fits noise, and its optimum is another partition."""
    table = reference_data("simdata_red")
    model = MultiblockClusterwiseRegressor({"a": range(5), "b": range(5, 10)}, "mbpls", 2, 1, validate=False)
    X, Y = table.iloc[:, :10], table.iloc[:, 10:]
    found = [model.set_params(random_state=seed).fit(X, Y).labels_ for seed in range(4)]
    assert all(adjusted_rand_score(labels, found[0]) == 1 for labels in found)
    assert adjusted_rand_score(found[0], np.arange(40) < 20) > 0.8


def test_the_commands(cli):
    X, y, _ = waves(np.linspace(0, 1, 30), 60)
    pd.DataFrame(X, columns=[f"nm{900 + 2 * j}" for j in range(30)]).assign(note="x", fat=y).to_csv(
        "c.csv", index=False
    )
    fit = ("fit", "--clusters", "2", "--search", "batch", "--out", "m.cw", "--json", "--method")
    summary = json.loads(cli(*fit, "functional", "c.csv", "--target", "fat", "--curve", "nm*", "--derivative", "1")[1])
    assert summary["grid"][:2] == [900, 902]
    assert "∫ β(t)" in cli("show", "m.cw")[1]
    blocks = ("--block", "low=nm900..nm904", "--block", "high=nm95*")
    summary = json.loads(cli(*fit, "multiblock", "c.csv", "--target", "fat,nm930", *blocks, "--components", "2")[1])
    assert [len(columns) for columns in summary["blocks"].values()] == [3, 5]
    X, y = boxes(60)
    X.iloc[:, ::-1].assign(p_lower=y[:, 0], p_upper=y[:, 1]).to_csv("i.csv", index=False)
    assert json.loads(cli(*fit, "interval", "i.csv", "--target", "p")[1])["targets"] == ["p_lower", "p_upper"]
    assert "prediction_p_lower,prediction_p_upper,cluster" in cli("predict", "m.cw", "i.csv")[1]
