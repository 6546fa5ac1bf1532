"""What real databases make of the SQL: column types, spellings and names."""

from dataclasses import replace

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
    statements = sqlglot.parse(export(awkward, dialect=dialect), dialect)
    assert len(statements) == 1 or dialect == "tsql"
    (query,) = (each for each in statements if isinstance(each, sqlglot.exp.Select) and not each.args.get("into"))
    assert query.named_selects[:6] == [*awkward.feature_names_in_, "prediction"]
    texts = {node.name for each in statements for node in each.find_all(sqlglot.exp.Literal, sqlglot.exp.National)}
    assert {"it's <b>$5$</b>", 'a "b", c -- 🙂'} <= texts


@pytest.fixture(scope="module")
def two_dates():
    X, y = mixed_table(200)
    X["start"] = pd.date_range("2020-01-01", periods=200, freq="31h")
    X["end"] = X["start"].to_numpy()[np.random.default_rng(0).permutation(200)]
    model = LatentClassRegressor(2, concomitant=["start", "end"], n_init=2, validate=False)
    return model.fit(X, y), X


def pasted_sizes(statement):
    """The names and constants of each expression, with every earlier step of the statement written out in it."""
    sizes = {}
    for select in [*(cte.this for cte in statement.ctes), statement]:
        sizes = {
            column.alias_or_name: sum(
                1 if leaf.args.get("table") else sizes.get(leaf.name, 1)
                for leaf in column.find_all(sqlglot.exp.Column, sqlglot.exp.Literal)
            )
            for column in select.expressions
        }
        yield from sizes.values()


def test_no_expression_passes_the_limit_of_sql_server(two_dates, monkeypatch):
    def largest():
        statements = sqlglot.parse(export(two_dates[0], dialect="tsql"), "tsql")
        return max(size for each in statements if isinstance(each, sqlglot.exp.Select) for size in pasted_sizes(each))

    assert largest() <= 65_535
    monkeypatch.setitem(ENGINES, "tsql", replace(ENGINES["tsql"], most_terms=10**30))
    assert largest() > 1_000_000
    monkeypatch.setitem(ENGINES, "tsql", replace(ENGINES["tsql"], most_terms=20))
    with pytest.raises(InputError, match="longer expressions"):
        largest()


@pytest.mark.parametrize("most_terms", [700, 65_535])
def test_steps_through_temporary_tables_give_the_same_predictions(most_terms, two_dates, databases, monkeypatch):
    """PostgreSQL stands in for SQL Server, as it also has SELECT INTO."""
    model, X = two_dates
    monkeypatch.setitem(ENGINES, "postgres", replace(ENGINES["postgres"], most_terms=most_terms))
    database = databases("postgres")
    database.store(X)
    _, *statements = export(model, dialect="postgres", keep=["row"]).replace("#", "pg_temp.").split(";\n")
    for statement in filter(None, statements):
        if 'AS "prediction"' in statement:
            result = database.query(statement)
        else:
            database.connection.execute(statement)
    assert len(statements) > 3
    assert_allclose(result["prediction"].astype(float), model.predict(X), atol=1e-6)


def test_snowflake_casts_no_cell_straight_to_a_number(awkward):
    query = sqlglot.parse_one(export(awkward, dialect="snowflake"), "snowflake")
    casts = [cast.this.sql("snowflake") for cast in query.find_all(sqlglot.exp.Cast) if cast.is_type("double")]
    of_cells = [each for each in casts if "__cell" in each]
    assert of_cells
    assert all(each.startswith("TO_VARIANT(") for each in of_cells)
