"""What an estimator makes of times, stray words and letter case, in training and in new rows."""

import datetime
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import clusterwise
from clusterwise import ClusterwiseWarning, InputError, PartialLinearRegressor
from clusterwise._data.frames import Frame
from clusterwise._data.schema import Schema

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
MINUTES = np.arange(5, 1440, 37)


def table(cells):
    return pd.DataFrame({"x": cells})


def schema_of(cells):
    return Schema.infer(Frame(table(cells)), np.ones(len(cells), dtype=bool))


def encoded(cells, training=None):
    return schema_of(cells if training is None else training).encode(Frame(table(cells)), "")[:, 0]


def spelled(spell):
    return [spell(*divmod(int(minutes), 60)) for minutes in MINUTES]


@pytest.mark.parametrize(
    "spell",
    [
        *(style.format for style in ("{:02}:{:02}", "{}:{:02}:00", "{}h {}m", "{} hr {} min", "{}h{:02}", "PT{}H{}M")),
        datetime.time,
        lambda *parts: datetime.time(*parts).strftime("%I:%M %p"),
        lambda hours, minutes: str(pd.Timedelta(hours=hours, minutes=minutes)),
    ],
)
def test_times_are_hours(spell):
    assert_allclose(encoded([*spelled(spell), None]), [*MINUTES / 60, np.nan])


def test_polars_times_are_hours():
    frame = Frame(pl.DataFrame({"x": spelled(datetime.time)}))
    assert_allclose(Schema.infer(frame, np.ones(len(MINUTES), dtype=bool)).encode(frame, "")[:, 0], MINUTES / 60)


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["59:30", "48:05", "1:02:10"], [3570, 2885, 3730]),
        (["6:32", "0:45", "12:00", "1:01:00", "7:00:00", "1:30:00"], [392, 45, 720, 3660, 25200, 5400]),
        (["9:30", "14:10", "11:20:30"], [34200, 51000, 40830]),
        (["1:23.5", "1:30"], [83.5, 90]),
        (["22:20", "01:10:30", "23:00:01"], [80400, 4230, 82801]),
        (["19h", "5m", "0", "1d 30s"], [68400, 300, 0, 86430]),
        (["12:30 am", "12 pm", "-0:30", "-1 day, 23:00:00"], [1800, 43200, -1800, -3600]),
    ],
)
def test_a_time_means_the_same_alone_as_in_its_column(cells, seconds):
    assert_allclose(3600 * encoded(cells), seconds)
    assert_allclose([3600 * encoded([cell], cells)[0] for cell in cells], seconds)


def test_times_that_may_be_hours_or_minutes_are_questioned():
    with pytest.raises(InputError, match="three parts"):
        schema_of(["1:15", "0:50", "1:20:30"])
    with pytest.warns(ClusterwiseWarning, match="'1:00:30'.*three parts"):
        encoded(["1:00:30"], ["6:32", "59:10"])


@pytest.mark.parametrize(
    "cells", [["$12.50", "$3.25 CR"], ["$1.5k", "$3.25 Cr"], ["₹12.50 Dr", "₹3.25 Cr", "₹1 Cr", "₹2 Cr"]]
)
def test_a_credit_is_not_taken_for_crores(cells):
    with pytest.raises(InputError, match=r"row 2 has .*numbers with a sign"):
        schema_of(cells)


def test_crores_are_read_beside_rupees_or_lakhs_and_by_older_models():
    assert_allclose([encoded(["₹1.5 Cr", "₹900"]), encoded(["1.5 Cr", "2 Lakh"])], [[1.5e7, 900], [1.5e7, 2e5]])
    schema, new = schema_of(["$1.50", "$2"]), Frame(table(["$3 CR"]))
    with pytest.raises(InputError, match="numbers with a sign"):
        schema.encode(new, "")
    older = replace(schema, columns=(replace(schema.columns[0], refuses_credits=False),))
    assert older.encode(new, "")[0, 0] == 3e7


def test_case_keeps_genotypes_and_common_odd_spellings_apart():
    cells = np.repeat(["AABB", "aabb", "Ford", "FORD", "Mbps", "MBps", "iPad", "ipad"], [40, 4, 50, 30, 30, 30, 30, 3])
    assert set(schema_of(cells).columns[0].levels) == {"AABB", "aabb", "Ford", "Mbps", "MBps", "iPad"}


@pytest.mark.parametrize(("cell", "hours"), [("06:41:30", 20.5), ("01:41:30", 20.5), ("1:01:30", 20.5 / 60)])
def test_one_time_with_seconds_leaves_a_clock_a_clock(cell, hours):
    assert_allclose(encoded(["20:30", "16:49", "14:41", "09:15", cell])[0], hours)


def test_durations_and_times_are_read_on_the_scale_of_training():
    text, typed = spelled("{}:{:02}".format), pd.to_timedelta(MINUTES, "min")
    assert_allclose(encoded(typed, text), MINUTES / 60)
    assert_allclose(encoded(MINUTES / 60, text), MINUTES / 60)
    assert_allclose(encoded(text, typed), MINUTES / 1440)
    with pytest.raises(InputError, match="should hold numbers, but row 1 has '0:05'"):
        encoded(text, MINUTES)


def test_one_unit_throughout_is_kept():
    assert_array_equal(encoded([f"{minutes} min" for minutes in MINUTES]), MINUTES)


def test_words_are_gaps_and_the_unit_is_that_of_training(tmp_path):
    cells = [f"{minutes} kmpl" for minutes in MINUTES] + ["9 km/kg"] * 5 + ["ask Kim"]
    with pytest.warns(ClusterwiseWarning, match=r"6 cells with no number in kmpl \('9 km/kg' and 'ask Kim'\)"):
        model = PartialLinearRegressor(validate=False).fit(table(cells), [*MINUTES, *[MINUTES.mean()] * 6])
    model.save(tmp_path / "m.cw")
    model = clusterwise.load(tmp_path / "m.cw")
    notes = " ".join(model.summary()["notes"])
    assert "6 cells with no number in kmpl ('9 km/kg')" in notes
    assert "Kim" not in notes
    with pytest.warns(ClusterwiseWarning, match="1 cell with no number in kmpl"):
        assert model.predict(table(["33 km/kg"])) == pytest.approx(MINUTES.mean())
    assert model.predict(table(["33 kmpl"])) == pytest.approx(33)


def test_a_scale_with_a_worded_step_is_nominal_and_says_so():
    column = schema_of(["0", "1", "2", "3+"] * 20).columns[0]
    assert column.levels == ("0", "1", "2", "3+")
    assert "'3+'" in column.note


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["Kia", "Kia", "KIA", "Škoda", "Škoda", "ŠKODA", "škoda"], ("Kia", "Škoda")),
        (["yes", "yes", "Yes", "no", "no", "NO"], ("no", "yes")),
        (["McLaren", "McLaren", "MCLAREN", "Mclaren", "Mini"], ("McLaren", "Mini")),
        *((cells, tuple(sorted(cells))) for cells in (["a", "A"], ["mW", "MW", "none"], ["Aaa", "AAA"])),
        (["AaBb", "AaBB", "AABB"], ("AABB", "AaBB", "AaBb")),
    ],
)
def test_letter_case_parts_only_codes(cells, levels):
    assert schema_of(cells * 3).columns[0].levels == levels
    assert not np.isnan(encoded(cells * 3)).any()


def test_a_new_row_may_have_a_word_in_any_case_but_not_a_code():
    assert_array_equal(encoded(["oSLO", "İZMİR", "a"], ["A", "Oslo", "İzmir"] * 3), [1, 2, np.nan])
