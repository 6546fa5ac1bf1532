"""What real databases make of the SQL: column types, spellings and names."""

import numpy as np
import pandas as pd
import pytest
import sqlglot
from exported import in_python
from numpy.testing import assert_allclose
from support import awkward_table, mixed_table

from clusterwise import AutoClusterwiseRegressor, ClusterwiseRegressor, InputError, LatentClassRegressor, export
from clusterwise._export.sql.engines import ENGINES

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")

NUMBERS = [
    "1",
    " -2.5 ",
    "+.5",
    "3.",
    "1e3",
    "1.5E-7",
    "\u00a04",
    "TRUE",
    "false",
    "",
    None,
    "N/A",
    "-",
    "007",
    "1e-120",
]
NOT_NUMBERS = ["1-2", "1e", "e5", ".e1", "1.2.3", "--1", "1e2e3", "1e1.5", "+", "$1,200", "1 2", "0x10", "1_0", "1e999"]
NOT_NUMBERS += ["inf", "5 kg", "1e+", "٣"]
DATES = ["2020-03", "2020-02-29", "2000-02-29", "1900-03-01", "2020-01-05 10:07", "2020-01-05T10:00:09", "", None]
DATES += [f"2020-01-05T10:00{rest}" for rest in ("Z", "+02:00", ":00+0530", ":00-05:30", ":00.750", ":01.5-0100")]
DATES += ["2020-01-05 10:00:00 UTC", "2020-01-05 10:00:00 +0200", "1969-12-31 23:59:59.999999"]
NOT_DATES = ["2020-01-05 03:00 PM", "2020-01-05 03:00:00 am", "15.06.2020", "2021-02-29", "1900-02-29", "2020-13-01"]
NOT_DATES += ["2020-04-31", "2020-01-05 25:00", "2020-1-5", "20200105", "2020-01-05 10:00+ab:cd", "2020-01-05 10", "x"]
LEVELS = [
    "007",
    "7",
    "7.00",
    " 12 ",
    "1.2e1",
    "é",
    "e\u0301",
    "É",
    "e",
    "a b",
    "a\u00a0b",
    "A B",
    "na",
    None,
    "99",
    "b\\",
]
DOUBTFUL_LEVELS = ["$7", "12,0", "é\t", "\né"]


@pytest.fixture(scope="module")
def by_column():
    """A model of each kind of column alone, in which any misreading shows."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 200, 120)
    levels = np.array(["007", "12", "é", "a b", "b\\", None])[np.arange(120) % 6]
    tables = {
        "number": (x, x),
        "date": (pd.Timestamp("2020-01-01") + pd.to_timedelta(x.round(), "h"), 3600 * x.round()),
        "level": (pd.Categorical(levels), (np.arange(120) % 6) ** 2.0),
    }
    return {
        kind: ClusterwiseRegressor(1, validate=False).fit(pd.DataFrame({"x": x}), y) for kind, (x, y) in tables.items()
    }


SPELLINGS = {"number": (NUMBERS, NOT_NUMBERS), "date": (DATES, NOT_DATES), "level": (LEVELS, DOUBTFUL_LEVELS)}


@pytest.mark.parametrize("kind", SPELLINGS)
def test_text_is_read_as_the_model_reads_it_or_gives_null(kind, by_column, run_sql):
    readable, others = SPELLINGS[kind]
    new = pd.DataFrame({"x": readable + others})
    predictions = run_sql(by_column[kind], new)["prediction"].astype(float)
    assert_allclose(predictions[: len(readable)], by_column[kind].predict(new[: len(readable)]), atol=1e-4)
    assert new["x"][predictions.isna()].tolist() == others


@pytest.mark.parametrize("kind", SPELLINGS)
def test_python_reads_the_same_text_or_raises(kind, by_column):
    readable, others = SPELLINGS[kind]
    new = pd.DataFrame({"x": readable})
    assert_allclose(in_python(by_column[kind], new)["prediction"], by_column[kind].predict(new), atol=1e-4)
    for cell in others[:2] if kind == "level" else others:
        with pytest.raises(ValueError):
            in_python(by_column[kind], pd.DataFrame({"x": [cell]}))


@pytest.mark.parametrize(
    ("kind", "sql_type", "cells"),
    [
        ("number", "BOOLEAN", [True, False]),
        ("number", "DECIMAL(9, 3)", [1.125, -7.0]),
        ("number", "INTEGER", [3, -7]),
        ("number", "DOUBLE PRECISION", [0.1 + 0.2, 1e22, -1e-30]),
        ("level", "DECIMAL(9, 2)", [7.0, 12.0, 5.0]),
        ("level", "DOUBLE PRECISION", [7.0, 12.0, np.nan]),
        ("level", "CHAR(8)", ["é", "a b"]),
        ("date", "DATE", ["2020-01-03", "1999-12-31"]),
    ],
)
def test_column_types(kind, sql_type, cells, by_column, run_sql):
    new = pd.DataFrame({"x": cells})
    result = run_sql(by_column[kind], new, {"x": sql_type})
    assert_allclose(result["prediction"].astype(float), by_column[kind].predict(new), rtol=1e-9, atol=1e-5)


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_a_time_with_a_zone_does_not_depend_on_the_session(dialect, by_column, databases):
    new = pd.DataFrame({"x": ["2020-01-05 10:00:00.25+02:00"]})
    database = databases(dialect)
    database.store(new, {"x": "TIMESTAMPTZ"})
    for zone in ("Asia/Kolkata", "America/Lima", "UTC"):
        database.connection.execute(
            f"SET GLOBAL TimeZone = '{zone}'" if dialect == "duckdb" else f"SET TIME ZONE '{zone}'"
        )
        result = database.query(export(by_column["date"], dialect=dialect))
        assert_allclose(result["prediction"], by_column["date"].predict(new), atol=1e-4)


def test_sure_memberships_and_tiny_means_do_not_underflow(run_sql):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200)})
    counts = rng.poisson(np.exp(np.where(X["x"] + rng.normal(size=200) > 0, 3 + X["x"], 1 - X["x"])))
    model = LatentClassRegressor(2, family="poisson", concomitant=["x"], n_init=2, validate=False).fit(X, counts)
    new = pd.DataFrame({"x": [-1e6, -300.0, -90.0, 90.0, 300.0, 1e6]})
    assert_allclose(run_sql(model, new)["prediction"].astype(float), model.predict(new), rtol=1e-7, atol=1e-30)


def test_long_and_taken_names_stay_apart(databases):
    X, y = mixed_table(60)
    X = X.set_axis(["é" * 40, "cluster", "cw_score", "site"], axis=1)
    Y = pd.DataFrame({"t" * 60 + "1": y, "t" * 60 + "2": -y})
    model = ClusterwiseRegressor(1, validate=False).fit(X, Y)
    database = databases("postgres")
    database.store(X)
    result = database.query(f"SELECT * FROM ({export(model, dialect='postgres')}) AS everything")
    assert result.columns.is_unique
    assert "cluster_given" in result
    assert_allclose(result.filter(like="prediction"), model.predict(X), atol=1e-9)
    model.fit(X.rename(columns={"cluster": "é" * 41}), y)
    with pytest.raises(InputError, match="cannot tell"):
        export(model, dialect="postgres")


def test_the_rules_are_a_case_in_the_users_names():
    X, y = mixed_table(200)
    segments = {"a": "size < 4.5 and site in ('north', 'east')"}
    sql = export(
        AutoClusterwiseRegressor(segments=segments, correction=None, validate=False).fit(X, y), dialect="postgres"
    )
    model = sql.partition("-- The model.")[2]
    assert '"size" < 4.5' in model
    assert """"site" IN ('east', 'north')""" in model
    assert len(model.splitlines()) < 60


@pytest.fixture(scope="module")
def awkward():
    X, y = awkward_table()
    X.columns = ["a]`b", *X.columns[1:]]
    return AutoClusterwiseRegressor(effort="quick", correction=None, validate=False).fit(X, y)


@pytest.mark.parametrize("dialect", ENGINES)
def test_each_dialect_parses_as_one_select_with_the_users_text_intact(dialect, awkward):
    (query,) = sqlglot.parse(export(awkward, dialect=dialect), dialect)
    assert query.named_selects[:6] == [*awkward.feature_names_in_, "prediction"]
    texts = {node.name for node in query.find_all(sqlglot.exp.Literal, sqlglot.exp.National)}
    assert {"it's <b>$5$</b>", 'a "b", c -- 🙂'} <= texts
