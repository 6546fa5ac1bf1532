"""Rows that repeat an entity or follow in time get their own errors and intervals, and other rows cost no more."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import clusterwise
from clusterwise import ClusterwiseRegressor, LatentClassRegressor, PartialLinearRegressor
from clusterwise._base.dependence import Residuals, find_dates, find_entities, with_copies_grouped
from clusterwise._data.rows import Rows
from clusterwise._data.training import training_rows

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")


def visits(n, seed=0, own_spread=5.0, each=8):
    rng = np.random.default_rng(seed)
    customers = pd.DataFrame(
        {
            "name": [f"c{seed}-{number}" for number in range(n)],
            "number": np.arange(n),
            "wealth": rng.normal(size=n),
            "age": rng.integers(20, 70, n),
            "height": rng.integers(150, 190, n),
            "weight": rng.integers(50, 100, n),
            "own": rng.normal(0, own_spread, n),
        }
    )
    table = customers.loc[customers.index.repeat(each)].reset_index(drop=True)
    table = table.assign(x=rng.normal(size=len(table)), weekday=rng.integers(7, size=len(table)))
    return table, table.pop("own") + table["x"] + rng.normal(size=len(table))


def series(y):
    return pd.DataFrame({"date": pd.date_range("2021-01-01", periods=len(y))}), y


def found(search, X, y, learnt=None):
    """For a model whose held-out predictions are `learnt`, beside one without inputs."""
    schema, rows = training_rows(X, np.asarray(y), None, "a test")
    left = rows.y - (0 if learnt is None else np.asarray(learnt))
    residuals = Residuals(rows.y - rows.y.mean(), np.arange(len(rows)), left - left.mean(), 1.0)
    return search(rows.X, schema.used, residuals, np.random.default_rng(0))


def memorised(X, y):
    """What a model predicts that knows the mean of each customer's other rows."""
    by_name = y.groupby(X["name"])
    return (by_name.transform("sum") - y) / (by_name.transform("size") - 1)


def covered(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize("traits", [["name"], ["number"], ["wealth", "age"], ["age", "height", "weight"]])
def test_entities_are_found_only_where_they_have_effects(traits):
    X, y = visits(200)
    entities = found(find_entities, X[[*traits, "x", "weekday"]], y, memorised(X, y))
    assert entities.columns == tuple(range(len(traits)))
    # A model that has not learnt their effects errs no more on new ones.
    assert found(find_entities, X[[*traits, "x", "weekday"]], y, X["x"]) is None
    X, y = visits(200, own_spread=0)
    assert found(find_entities, X[[*traits, "x", "weekday"]], y, memorised(X, y)) is None


def test_two_rows_of_each_entity_are_enough():
    X, y = visits(600, each=2)
    assert found(find_entities, X[["wealth", "age", "x"]], y, memorised(X, y)).columns == (0, 1)


def test_a_few_large_entities_are_known_by_measurements_of_their_own():
    X, y = visits(20, each=40)
    assert found(find_entities, X[["wealth", "height", "x"]], y, memorised(X, y)).columns == (0, 1)
    assert found(find_entities, X[["name", "x"]], y, memorised(X, y)) is None


@pytest.mark.parametrize("seed", range(5))
def test_rounded_columns_with_curved_effects_are_no_entities(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(60, size=(3000, 3)), columns=["a", "b", "c"])
    X = X.assign(d=X["a"] + rng.integers(3, size=3000), decade=X["b"] // 10)
    truth = 10 * np.sin(X["a"] / 8) + (X["b"] - 30) * (X["c"] - 30) / 100
    assert found(find_entities, X, truth + rng.normal(size=3000), truth) is None


@pytest.mark.parametrize(
    ("model", "traits"),
    [
        (PartialLinearRegressor(), ["wealth", "age", "height"]),
        (ClusterwiseRegressor(1, local_model="ols"), ["name"]),
        (LatentClassRegressor(1), ["name"]),
    ],
)
def test_a_new_entity_gets_the_wider_interval(model, traits, tmp_path):
    X, y = visits(70)
    new, new_y = visits(400, seed=1)
    model.fit(X[[*traits, "x"]], y)
    validation = model.summary()["validation"]
    assert validation["new_entities"]["mse"] == pytest.approx(np.mean((model.predict(new) - new_y) ** 2), rel=0.4)
    assert validation["mse"] < validation["new_entities"]["mse"] / 2
    assert 0.83 < covered(model, new, new_y) < 0.97
    assert np.ptp(model.predict_interval(X), axis=1).mean() < 0.7 * np.ptp(model.predict_interval(new), axis=1).mean()
    assert "Error on new entities" in model.summary().to_text()
    assert "Error on new entities" in model.summary().to_html()
    model.save(tmp_path / "m.cw")
    assert_array_equal(clusterwise.load(tmp_path / "m.cw").predict_interval(new), model.predict_interval(new))


def test_entities_that_the_model_cannot_learn_cost_no_further_fit(caplog):
    X, y = visits(70)
    with caplog.at_level("INFO", "clusterwise"):
        model = ClusterwiseRegressor(1, local_model="ols").fit(X[["wealth", "age", "x"]], y)
    assert "new_entities" not in model.summary()["validation"]
    assert sum("held-out rows (1 of" in message for message in caplog.messages) == 1


def test_given_groups_need_no_second_validation():
    X, y = visits(70)
    model = PartialLinearRegressor().fit(X[["wealth", "age", "x"]], y, groups=X["name"])
    assert "new_entities" not in model.summary()["validation"]


def test_records_that_differ_only_in_their_batch_are_grouped():
    def grouped(X, y):
        return with_copies_grouped(Rows(X, y, np.ones(len(y)), np.zeros(X.shape[1], int))).group

    rng = np.random.default_rng(0)
    X = np.column_stack([np.tile(rng.normal(size=(100, 4)), (5, 1)), np.arange(500) // 100])
    assert (grouped(X, np.tile(rng.normal(size=100), 5)).reshape(5, 100).std(axis=0) == 0).all()
    assert grouped(X, rng.integers(2, size=500).astype(float)) is None
    settings = rng.integers(5, size=(2000, 4)).astype(float)
    assert grouped(settings, settings[:, :3] @ [1.0, 5, 25]) is None


def test_dates_count_only_where_the_target_moves_with_them():
    noise = np.random.default_rng(0).normal(size=500)
    assert found(find_dates, *series(noise)) is None
    assert found(find_dates, *series(noise.cumsum())) == 0
    assert found(find_dates, *series(noise + np.arange(500) / 100)) == 0


def test_intervals_follow_a_random_walk_into_the_future():
    shares = []
    for seed in range(12):
        X, y = series(np.random.default_rng(seed).normal(size=360).cumsum())
        model = PartialLinearRegressor(n_neighbors=5, kernel="gaussian", metric="standard").fit(X[:300], y[:300])
        shares.append(covered(model, X[300:], y[300:]))
        # Even a walk that stayed near its forecasts by luck has gone 60 unit steps by then.
        assert np.ptp(model.predict_interval(X[-1:])) > 0.75 * 2 * 1.645 * np.sqrt(60)
    assert np.mean(shares) > 0.8


def test_intervals_stay_narrow_along_a_stable_trend():
    X, y = series(np.arange(460) / 50 + np.random.default_rng(0).normal(size=460))
    model = ClusterwiseRegressor(1).fit(X[:400], y[:400])
    assert "later_dates" not in model.summary()["validation"]
    assert np.ptp(model.predict_interval(X[-1:])) < 1.4 * 2 * 1.645


def test_only_later_dates_widen_and_more_with_the_distance(tmp_path):
    X, y = series(np.random.default_rng(0).normal(size=900).cumsum())
    PartialLinearRegressor().fit(X[:300], y[:300]).save(tmp_path / "m.cw")
    model = clusterwise.load(tmp_path / "m.cw")
    widths = np.ptp(model.predict_interval(X), axis=1)
    assert 2 * widths[:300].max() < widths[400] < widths[600] < widths[899]
    validation = model.summary()["validation"]
    assert validation["later_dates"]["mse"] > 5 * validation["mse"]
    assert "Error on later dates" in model.summary().to_text()
