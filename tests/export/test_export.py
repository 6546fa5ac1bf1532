"""Exported code, run in real SQLite, DuckDB and Python beside the model itself."""

import json
import sqlite3
import warnings

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import mixed_table, two_regimes

from clusterwise import AutoClusterwiseRegressor, ClusterwiseRegressor, ClusterwiseWarning, InputError, export


def in_sqlite(model, X):
    with sqlite3.connect(":memory:") as database:
        X.to_sql("my table", database, index=False)
        return pd.read_sql(export(model, "sql", table="my table"), database)


def in_duckdb(model, X):
    with duckdb.connect() as database:
        database.register("data", X)
        return database.sql(export(model)).df()


def in_python(model, X):
    namespace = {}
    exec(export(model, "python"), namespace)
    return pd.DataFrame([namespace["score"](row) for row in X.to_dict("records")])


@pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
@pytest.mark.parametrize("run", [in_sqlite, in_duckdb, in_python])
def test_exports_agree_with_the_model(example, run):
    model, X = example
    X = X.head(60).copy()
    X.iloc[:2, :2] *= np.array([[1e4], [1e-4]])
    if "site" in X:
        X.loc[2, "site"], X.iloc[3, :2], X.loc[4, "when"] = "never seen", np.nan, pd.NaT
        X.loc[5, "site"] = "it's\u00a0<b>$5$</b>"
    result = run(model, X)
    assert_allclose(result.filter(like="membership_"), model.predict_membership(X), atol=1e-7)
    assert_allclose(result["cluster"], model.predict_membership(X).argmax(axis=1))
    if hasattr(model, "coef_"):
        assert_allclose(result.filter(like="prediction").squeeze(), model.predict(X), rtol=1e-7, atol=1e-7)


def test_json_holds_the_equations_and_the_steps(example):
    model, _ = example
    with warnings.catch_warnings(action="ignore", category=ClusterwiseWarning):
        content = json.loads(export(model, "json"))
    assert len(content["clusters"]) == model.n_clusters_
    assert content["steps"]
    assert "cluster" in content["outputs"]


def test_a_correction_is_said_to_be_left_out_with_its_cost():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(700, 2))
    model = AutoClusterwiseRegressor(2, effort="quick").fit(X, np.sin(9 * X[:, 0]) * X[:, 1])
    with pytest.warns(ClusterwiseWarning, match="correction is left out.*RMSE"):
        sql = export(model)
    assert f"{model.summary()['validation']['equations_mse'] ** 0.5:.4g}" in sql
    assert sum(repr(value) in sql for value in X.ravel().tolist()) == 0


def test_training_rows_are_not_exported():
    X, y, _ = two_regimes(60)
    with pytest.raises(InputError, match="never exported"):
        export(ClusterwiseRegressor(2, allocation="neighbours", search="batch", validate=False).fit(X, y))


def test_the_command_and_a_table_imported_as_text(cli):
    X, y = mixed_table(100)
    table = X.assign(key=[f"k{n}" for n in range(100)], cost=y)
    table.to_csv("t.csv", index=False)
    cli("fit", "t.csv", "--target", "cost", "--correction", "none", "--effort", "quick", "--out", "m.cw")
    cli("predict", "m.cw", "t.csv", "--out", "p.csv")
    with sqlite3.connect(":memory:") as database:
        pd.read_csv("t.csv", dtype=str, keep_default_na=False).to_sql("data", database)
        result = pd.read_sql(cli("export", "m.cw", "--to", "sql", "--keep", "key")[1], database)
    assert list(result)[:3] == ["key", "prediction", "cluster"]
    assert_allclose(result["prediction"], pd.read_csv("p.csv")["prediction"], atol=1e-8)


@pytest.mark.parametrize("run", [in_sqlite, in_duckdb])
def test_other_spellings_are_read_or_give_null(run):
    days = pd.Series(pd.date_range("2020-01-01", periods=40, freq="MS"))
    X = pd.DataFrame({"when": days, "x": np.arange(40) % 7 * 1000.0})
    model = ClusterwiseRegressor(1, validate=False).fit(X, np.arange(40) + X["x"] / 1000)
    new = pd.DataFrame(
        {"when": ["2020-03", "2020-03-01T10:00:00-05:30", "15.06.2020", "2020-03-01"], "x": ["1", "2", "3", "$1,200"]}
    )
    predictions = run(model, new)["prediction"].astype(float)
    assert_allclose(predictions[:2], model.predict(new[:2]), atol=1e-9)
    assert predictions[2:].isna().all()
