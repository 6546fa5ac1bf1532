"""A segment is made where an effect differs beyond chance, and nowhere else."""

import numpy as np
import pandas as pd
import pytest

from clusterwise import AutoClusterwiseClassifier, AutoClusterwiseRegressor

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
N = 600


def fitted(X, y, arguments=None, **further):
    return AutoClusterwiseRegressor(correction=None, validate=False, **arguments or {}).fit(X, y, **further)


def table(rng, n=N):
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    return X.assign(kind=rng.choice(["p", "q"], n), site=rng.choice(list("vwxyz"), n))


def ruled_columns(model):
    paths = [path for cluster in model.summary()["clusters"] for path in cluster["rule"]["any_of"]]
    return [condition["column"] for path in paths for condition in path]


WITHOUT_GROUPS = {
    "a shift in level": lambda X, noise: X["a"] + 3 * (X["kind"] == "p") + noise,
    "curves": lambda X, noise: X["a"] ** 2 + np.abs(X["b"]) + noise,
    "unequal noise": lambda X, noise: X["a"] + noise * np.exp(X["a"]) * np.where(X["kind"] == "p", 3, 1),
    "heavy tails": lambda X, noise: X["a"] + noise**3,
    "a smooth product": lambda X, noise: X["a"] * X["b"] + noise,
}


@pytest.mark.parametrize("kind", WITHOUT_GROUPS)
def test_no_groups_are_invented(kind):
    n_split = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = table(rng)
        n_split += fitted(X, WITHOUT_GROUPS[kind](X, rng.normal(size=N))).n_clusters_ > 1
    assert n_split <= 1


def test_the_own_slopes_of_named_groups_are_not_taken_for_segments():
    n_split = {"named": 0, "unnamed": 0}
    for seed in range(10):
        rng = np.random.default_rng(seed)
        shop = np.arange(2000) % 40
        X = pd.DataFrame({"price": rng.normal(size=2000), "region": np.where(shop < 20, "north", "south")})
        y = rng.normal(size=40)[shop] * X["price"] + rng.normal(size=2000)
        n_split["named"] += fitted(X, y, groups=shop).n_clusters_ > 1
        n_split["unnamed"] += fitted(X, y).n_clusters_ > 1
    assert n_split["named"] <= 1 < n_split["unnamed"]


def test_a_small_difference_of_slopes_is_named_by_its_label():
    rng = np.random.default_rng(0)
    X = table(rng)
    model = fitted(X, 5 * X["b"] + X["a"] * np.where(X["kind"] == "p", 1.3, 0.8) + rng.normal(size=N))
    assert ruled_columns(model) == ["kind", "kind"]


def test_a_threshold_is_found_where_a_slope_jumps():
    rng = np.random.default_rng(0)
    X = table(rng)
    model = fitted(X, X["a"] * np.where(X["b"] > 0.5, 2, -1) + rng.normal(size=N))
    labels = model.predict_membership(X).argmax(axis=1)
    assert model.n_clusters_ == 2
    assert abs(np.corrcoef(labels, X["b"] > 0.5)[0, 1]) > 0.95


def test_groups_are_found_in_the_odds():
    rng = np.random.default_rng(0)
    X = table(rng, 1200)
    y = X["a"] * np.where(X["kind"] == "p", 1.5, 0) + rng.logistic(size=1200) > 0
    assert ruled_columns(AutoClusterwiseClassifier(correction=None, validate=False).fit(X, y)) == ["kind", "kind"]


def test_a_number_of_segments_that_is_asked_for_is_given():
    rng = np.random.default_rng(0)
    X = table(rng)
    assert fitted(X, X["a"] + rng.normal(size=N), {"n_clusters": 3}).n_clusters_ == 3
