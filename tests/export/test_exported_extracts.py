"""Exports follow the words of a name, a place, and rules on the weekday or the hour."""

import numpy as np
import pandas as pd
import pytest
from exported import in_json, in_onnx, in_python, in_sql
from numpy.testing import assert_allclose

from clusterwise import AutoClusterwiseRegressor, ClusterwiseWarning

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
WORDS = np.array(["Arno", "Škoda", "100%_o'k", "a.c", "İzmir"])


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    n = 300
    word = rng.integers(len(WORDS), size=n)
    X = pd.DataFrame({"name": [f"{WORDS[own]} m{row}" for row, own in enumerate(word)]})
    X["lat"], X["lon"] = rng.uniform(-1, 1, (2, n)).round(3)
    X["start"] = pd.Timestamp("2025-03-01") + pd.to_timedelta(rng.integers(0, 900, n), "h")
    is_late = (X["start"].dt.hour > 11) & (X["start"].dt.day_of_week < 4)
    y = word**2 + 3 * X["lat"] * X["lon"] + is_late + rng.normal(0, 0.1, n)
    late = {"late": "hour(start) > 11 and weekday(start) not in ('Friday', 'Saturday', 'Sunday')"}
    model = AutoClusterwiseRegressor(segments=late, correction=None, validate=False).fit(X, y)
    new = X[:40].copy()
    new.loc[:7, "name"] = ["ŠKODA", "x škoda arno", "Arnold", "100%_o'k", "100ab_o'k", "abc", "a.c  Arno", None]
    assert {"table(lon, lat)"} <= {table["name"] for table in model.summary()["tables"]}
    return model, new


def test_sql_follows(fitted, run_sql):
    model, new = fitted
    assert_allclose(run_sql(model, new)["prediction"].astype(float), model.predict(new), atol=1e-9)


@pytest.mark.parametrize("run", [in_python, in_json, in_onnx])
def test_the_others_follow(fitted, run):
    model, new = fitted
    assert_allclose(run(model, new)["prediction"], model.predict(new), atol=1e-9)


def test_an_accent_may_be_a_character_of_its_own(fitted, run):
    model, new = fitted
    new = new.assign(name=new["name"].str.normalize("NFD"))
    assert_allclose(model.predict(new), model.predict(fitted[1]))
    assert_allclose(run(model, new)["prediction"].astype(float), model.predict(new), atol=1e-9)


def test_sql_gives_no_prediction_beside_a_tab_or_a_carriage_return(fitted, run_sql):
    model, new = fitted
    new = new[:3].assign(name=["x Arno\r", "\tArno x", "Arno x"])
    assert run_sql(model, new)["prediction"].isna().tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("dialect", "collation"), [("duckdb", "NOCASE"), ("postgres", "turkish"), ("postgres", "caseless")]
)
def test_a_columns_collation_plays_no_part(databases, dialect, collation):
    database = databases(dialect)
    if dialect == "postgres":
        options = "locale = 'tr'" if collation == "turkish" else "locale = 'und-u-ks-level2', deterministic = false"
        database.connection.execute(f"CREATE COLLATION {collation} (provider = icu, {options})")
    X = pd.DataFrame({"rating": ["Aaa", "AAA"] * 30, "make": ["Fiat", "Mini", "Audi"] * 20})
    y = 5 * (X["rating"] == "AAA") + 2 * (X["make"] == "Mini") + np.linspace(0, 0.1, 60)
    model = AutoClusterwiseRegressor(1, correction=None, validate=False).fit(X, y)
    X["make"] = X["make"].str.upper()
    scored = in_sql(database, model, X, dict.fromkeys(X, f"TEXT COLLATE {collation}"))
    assert_allclose(scored["prediction"].astype(float), model.predict(X), atol=1e-9)


def test_durations_are_stored_as_days(databases):
    X = pd.DataFrame({"took": pd.to_timedelta(np.arange(60), "h")})
    model = AutoClusterwiseRegressor(1, correction=None, validate=False).fit(X, np.arange(60) + np.sin(np.arange(60)))
    with pytest.warns(ClusterwiseWarning, match="'took' as a number of days"):
        scored = in_sql(databases("sqlite"), model, X / pd.Timedelta(days=1))
    assert_allclose(scored["prediction"], model.predict(X))
