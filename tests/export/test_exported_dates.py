"""Exports of models whose dates had a zone, or were numbers."""

from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from clusterwise import AutoClusterwiseRegressor, ClusterwiseRegressor

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")

HOURS = pd.Series(pd.date_range("2014-11-03", periods=400, freq="h"))
DAYS = pd.Series(pd.date_range("2020-01-01", periods=200))
TIMES = {"hours": (HOURS, "America/Los_Angeles"), "days": (DAYS, "Europe/Berlin")}


def as_numbers(dates):
    return pd.DataFrame({"date": dates.dt.strftime("%Y%m%d").astype(float)})


@cache
def zoned(kind):
    local, zone = TIMES[kind]
    X = pd.DataFrame({"t": local.dt.tz_localize(zone)})
    X.loc[5, "t"] = pd.Timestamp("1900-01-01", tz=zone)
    y = 5.0 * (local.dt.day_of_week == 5) + 3 * (local.dt.hour == 9) + np.linspace(0, 4, len(X))
    y += np.random.default_rng(0).normal(0, 0.1, len(X))
    return AutoClusterwiseRegressor(correction=None, validate=False).fit(X, y), X[6:]


@cache
def counting_days():
    return ClusterwiseRegressor(1, validate=False).fit(as_numbers(DAYS), np.arange(len(DAYS)))


@pytest.mark.parametrize("kind", TIMES)
def test_an_instant_gives_the_prediction_in_any_zone(kind, run):
    model, X = zoned(kind)
    new = pd.DataFrame({"t": X["t"].dt.tz_convert("Asia/Kolkata")})
    new.iloc[0] = pd.NaT
    X = X.where(new.notna())
    options = {"types": {"t": "TEXT"}} if hasattr(run, "func") else {}
    assert_allclose(run(model, new, **options)["prediction"].astype(float), model.predict(X), atol=1e-8)


@pytest.mark.parametrize("kind", TIMES)
def test_a_time_without_a_zone_is_on_the_models_clock(kind, run_sql):
    model, X = zoned(kind)
    local = pd.DataFrame({"t": X["t"].dt.tz_localize(None)})
    assert_allclose(run_sql(model, local)["prediction"].astype(float), model.predict(X), atol=1e-8)


def test_numbers_are_read_as_dates_or_give_nothing(run):
    dates = [20200229, 20000229, 19000301, 20191231, 20210101, 20210228, 20210430, 99991231, 0, -1, 99999999, np.nan]
    others = [20210229, 19000229, 20210431, 20211232, 20211301, 20210001, 20210100, 20210101.5, 210101, -5, 1e30]
    new = pd.DataFrame({"date": dates + others})
    predictions = run(counting_days(), new)["prediction"].astype(float)
    assert_allclose(predictions[: len(dates)], counting_days().predict(new[: len(dates)]), atol=1e-6)
    assert np.diff(predictions[4:7]) == pytest.approx([58, 61], rel=1e-3)
    assert predictions[len(dates) :].isna().all()


def test_the_clock_changes_where_the_models_does(run):
    model, _ = zoned("hours")
    instants = pd.Series(pd.DatetimeIndex([], tz="UTC"))
    for change in ("2014-03-09 10:00", "2014-11-02 09:00", "2041-03-10 10:00"):
        around = pd.Timestamp(change, tz="UTC") + pd.to_timedelta([-1, 0, 6 * 3600, 7 * 3600, 8 * 3600], "s")
        instants = pd.concat([instants, pd.Series(around)], ignore_index=True)
    zone = ZoneInfo("America/Los_Angeles")  # by its name, older pandas knows no daylight saving after 2037
    local = pd.DataFrame({"t": instants.dt.tz_convert(zone).dt.tz_localize(None)})
    options = {"types": {"t": "TEXT"}} if hasattr(run, "func") else {}
    found = run(model, pd.DataFrame({"t": instants}), **options)["prediction"].astype(float)
    assert_allclose(found, model.predict(local), atol=1e-8)
