"""Dates with a zone, and dates written as YYYYMMDD, give the model that plain dates give."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import clusterwise
from clusterwise import AutoClusterwiseRegressor, ClusterwiseRegressor, InputError, LatentClassRegressor
from clusterwise._data.frames import Frame
from clusterwise._data.schema import Schema
from clusterwise.files import read_table

DAYS = pd.Series(pd.date_range("2021-01-01", periods=300))
HOURS = pd.Series(pd.date_range("2014-11-03", periods=500, freq="h"))


def table(dates):
    return pd.DataFrame({"when": dates})


def as_numbers(dates):
    return dates.dt.strftime("%Y%m%d").astype(int)


def schema_of(X):
    return Schema.infer(Frame(X), np.ones(len(X), dtype=bool))


def encoded(X, training=None):
    return schema_of(X if training is None else training).encode(Frame(X), "")


def fitted(dates):
    y = 5.0 * (DAYS.dt.day_of_week == 5) + np.random.default_rng(0).normal(0, 0.3, len(DAYS)).cumsum()
    return AutoClusterwiseRegressor(effort="quick", correction=None, random_state=0).fit(table(dates), y)


@pytest.fixture(scope="module")
def plain():
    return fitted(DAYS)


FORMS = {
    "pandas": table,
    "objects": lambda times: table(times.astype(object)),
    "arrow": lambda times: table(times).convert_dtypes(dtype_backend="pyarrow"),
    "polars": lambda times: pl.from_pandas(table(times)),
    "iso": lambda times: table(times.map(pd.Timestamp.isoformat)),
    "day first": lambda times: table(times.dt.strftime("%d/%m/%Y %I:%M %p %z")),
    "compact": lambda times: table(times.dt.strftime("%Y%m%dT%H%M%S%z")),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(
    ("local", "zone"),
    [(DAYS, "Asia/Tokyo"), (DAYS, "Europe/London"), (HOURS, "America/Los_Angeles"), (HOURS, "Asia/Kathmandu")],
)
def test_times_count_on_their_own_clock(local, zone, form):
    times = local.dt.tz_localize(zone)
    assert_array_equal(encoded(form(times)), encoded(table(local)))
    for same in (form(times.dt.tz_convert("Pacific/Auckland")), table(local)):
        assert_array_equal(encoded(same, form(times)), encoded(table(local)))


def test_a_winter_of_days_serves_for_the_summer():
    times = table(DAYS.dt.tz_localize("Europe/Berlin"))
    assert_array_equal(encoded(times, times[:60]), encoded(table(DAYS)))


def test_a_few_times_from_far_zones_do_not_set_the_clock():
    text = HOURS.dt.strftime("%Y-%m-%d %H:%M") + (["-08:00", "-07:00"] * 249 + ["+09:00", "Z"])
    assert schema_of(table(text)).columns[0].utc_offset == -7 * 3600


@pytest.mark.parametrize("dates", [DAYS.dt.tz_localize("Australia/Sydney"), as_numbers(DAYS)], ids=["zone", "numbers"])
def test_the_model_is_that_of_plain_dates(dates, plain, tmp_path):
    fitted(dates).save(tmp_path / "m.cw")
    model = clusterwise.load(tmp_path / "m.cw")
    assert model.summary()["validation"]["later_dates"] == plain.summary()["validation"]["later_dates"]
    assert model.summary()["clusters"] == plain.summary()["clusters"]
    assert_array_equal(model.predict_interval(table(dates)), plain.predict_interval(table(DAYS)))


@pytest.mark.parametrize(
    ("name", "cells", "local"),
    [
        ("a.parquet", HOURS.dt.tz_localize("Asia/Tokyo"), HOURS),
        ("a.csv", HOURS.dt.tz_localize("Asia/Tokyo"), HOURS),
        ("a.csv", HOURS.dt.strftime("%d/%m/%Y %H:%M +0900"), HOURS),
        ("a.csv", as_numbers(DAYS), DAYS),
    ],
)
def test_the_commands_agree(name, cells, local, cli):
    data = table(cells).assign(y=local.dt.hour + local.dt.day_of_week)
    data.to_parquet(name) if name.endswith("parquet") else data.to_csv(name, index=False)
    cli("fit", name, "--target", "y", "--method", "cplr", "--clusters", "1", "--out", "m.cw")
    model = clusterwise.load("m.cw")
    assert model.summary()["columns"][0]["range"] == encoded(table(local))[[0, -1], 0].tolist()
    written = pd.read_csv(io.StringIO(cli("predict", "m.cw", name, "--date-order", "dmy")[1]))
    assert_allclose(written["prediction"], model.predict(table(local)), atol=1e-9)


def test_a_stated_order_keeps_the_zone(tmp_path):
    (tmp_path / "a.csv").write_text("when,x\n01/02/2021 00:30 -0330,1\n,2\n03/02/2021 10:00 -0330,3\n")
    X = read_table(tmp_path / "a.csv", date_order="dmy").frame(["when"])
    assert_array_equal(encoded(X), encoded(table(["2021-02-01 00:30", None, "2021-02-03 10:00"])))


@pytest.mark.parametrize(
    ("name", "dates"),
    [
        ("x0", DAYS),
        ("x0", DAYS[::7]),
        ("x0", pd.Series(pd.date_range("2019-01-01", periods=20, freq="MS"))),
        ("OrderDateKey", DAYS[:10]),
    ],
)
def test_numbers_that_are_dates(name, dates):
    numbers = as_numbers(dates)
    for cells in (numbers, numbers.astype(float), numbers.astype(str)):
        assert_array_equal(encoded(cells.to_frame(name)), encoded(table(dates)))


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("x", np.arange(20210101, 20210132)),
        ("date", np.arange(20210101, 20210401)),
        ("x", [20210000 + 100 * group + seat for group in range(1, 9) for seat in range(1, 26)]),
        ("x", np.random.default_rng(0).integers(19_500_000, 20_500_000, 50)),
        ("x", as_numbers(DAYS) + 0.5),
        ("x", as_numbers(DAYS) + 10_000_000),
        ("customerID", as_numbers(DAYS)),
        ("amount", as_numbers(DAYS)),
        ("order", [20210100 + 100 * month + k + 1 for month, n in enumerate([22, 19, 25, 30, 21]) for k in range(n)]),
    ],
)
def test_identifiers_and_amounts_stay_numbers(name, numbers):
    assert_array_equal(encoded(pd.DataFrame({name: numbers}))[:, 0], numbers)


def test_a_warehouses_gaps_are_gaps_and_other_numbers_are_refused():
    X = table([*as_numbers(DAYS), 0, -1, 99999999, np.nan])
    assert_array_equal(encoded(X), encoded(table(DAYS.reindex(range(len(X))))))
    model = ClusterwiseRegressor(1, validate=False).fit(X, np.arange(len(X)))
    with pytest.raises(InputError, match="YYYYMMDD, but has 20210229 in row"):
        model.predict(table([20210229]))


def test_one_slip_does_not_turn_a_column_of_dates_into_numbers():
    with pytest.raises(InputError, match="YYYYMMDD, but has 20210230 in row"):
        encoded(pd.DataFrame({"end_date": [*as_numbers(DAYS), 20210230]}))
    assert np.isnan(encoded(pd.DataFrame({"end_date": [*as_numbers(DAYS), 99991231]}))[-1, 0])


def test_a_formula_computes_with_the_numbers_as_written():
    X = table(as_numbers(DAYS))
    y = 3.0 * (X["when"] > 20210601) + np.random.default_rng(0).normal(0, 0.1, len(X))
    model = LatentClassRegressor(1, formula="y ~ I(when > 20210601)", validate=False).fit(X.assign(y=y))
    assert_allclose(model.predict(X), y, atol=0.5)


@pytest.mark.parametrize("form", [FORMS[name] for name in ("pandas", "arrow", "polars", "iso")])
@pytest.mark.parametrize("zone", ["Europe/London", "America/New_York", "Australia/Sydney"])
def test_local_hours_are_right_all_year(zone, form):
    times = pd.Series(pd.date_range("2021-01-01", "2022-12-31", freq="7h", tz=zone))
    training = form(times[:500])
    local = encoded(table(times.dt.tz_localize(None)))
    assert_array_equal(encoded(table(times.dt.tz_convert("UTC")), training), local)
