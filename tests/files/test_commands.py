"""Reading and writing from the command line."""

import io
from datetime import time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved_tables import X

FIT = ("fit", "a.csv", "--target", "y", "--method", "cplr", "--clusters", "1", "--out", "m.cw")


def save(name, delimiter=",", decimal=".", **columns):
    pd.DataFrame(columns).to_csv(name, sep=delimiter, decimal=decimal, index=False)


@pytest.mark.parametrize(("delimiter", "decimal"), [(";", ","), (";", "."), ("\t", ","), ("|", "."), (",", ".")])
def test_predict_writes_the_marks_that_it_was_given(cli, tmp_path, delimiter, decimal):
    save("a.csv", delimiter, decimal, x=X, y=2 * np.array(X))
    cli(*FIT)
    output = cli("predict", "m.cw", "a.csv")[1]
    written = pd.read_csv(io.StringIO(output), sep=delimiter, decimal=decimal)
    assert_allclose(written["prediction"], 2 * np.array(X))
    cli("predict", "m.cw", "a.csv", "--out", "p.csv")
    assert (tmp_path / "p.csv").read_text() == output


def test_one_message_names_every_column_at_fault(cli):
    faulty = {"b": ["$5", "€6"] * 12, "when": ["01/02/2024", "03/04/2024"] * 12}
    save("a.csv", **faulty, w=["lots"] * 24, y=["high", "low"] * 12)
    status, _, errors = cli(*FIT, "--weight", "w")
    assert (status, len(errors.splitlines())) == (2, 1)
    assert all(f"olumn {name!r}" in errors for name in [*faulty, "w", "y"])


@pytest.mark.parametrize("stream", [(), ("--stream", "--sample-rows", "100")])
def test_a_model_remembers_the_order_of_dates(cli, stream):
    days = pd.DatetimeIndex([f"2024-{month}-{day}" for month in range(1, 13) for day in range(1, 13)])
    save("a.csv", when=days.strftime("%m/%d/%Y"), y=days.day_of_year)
    assert "--date-order" in cli(*FIT)[2]
    assert cli(*(word.replace("cplr", "latent") for word in FIT), "--date-order", "mdy", *stream)[0] == 0
    save("b.csv", when=["01/02/2024", "01/03/2025"])
    assert_allclose(pd.read_csv(io.StringIO(cli("predict", "m.cw", "b.csv")[1]))["prediction"], [2, 369], atol=0.01)


def test_conventions_are_told_once_and_another_unit_is_refused(cli):
    save("a.csv", x=[f"{x} kg" for x in X], y=["<2", *X[1:]])
    notes = cli(*FIT)[2]
    assert notes.count("in kg") == notes.count("half the limit") == 1
    save("b.csv", x=["3 lb"], other=[1])
    assert "is in lb here, but was in kg" in cli("predict", "m.cw", "b.csv")[2]


def test_a_level_is_known_however_its_accent_is_saved(cli):
    save("a.csv", town=["Zürich", "Bern"] * 12, x=X, y=np.tile([5, 0], 12) + np.array(X))
    cli(*FIT)
    save("b.csv", town=["Zu\u0308rich"], x=[2])
    assert_allclose(pd.read_csv(io.StringIO(cli("predict", "m.cw", "b.csv")[1]))["prediction"], 7, atol=0.05)


def predictions(output):
    return pd.read_csv(io.StringIO(output))["prediction"]


def test_words_leave_out_a_targets_rows_and_are_gaps_in_new_ones(cli):
    save("a.csv", x=[f"{x} kg" for x in X], y=["Ask", "Ask", *(2 * x for x in X[2:])])
    notes = cli(*FIT, "--json")[2]
    assert "2 cells with no number ('Ask')" in notes
    assert "Left out 2 of 24 rows" in notes
    save("b.csv", x=["3 lb", "3 lb", "2 kg", "new"], other=1)
    _, output, notes = cli("predict", "m.cw", "b.csv")
    assert_allclose(predictions(output), 2 * np.array([np.mean(X[2:])] * 2 + [2, np.mean(X[2:])]))
    assert "3 cells with no number in kg ('3 lb' and 'new')" in notes


@pytest.mark.parametrize(("spell", "name"), [(time, "a.xlsx"), (timedelta, "a.xlsx"), ("{}:{:02}".format, "a.csv")])
def test_times_from_any_file_serve_for_any_other(cli, spell, name):
    def saved(name, spell, minutes):
        cells = [timedelta(minutes=each) if spell is timedelta else spell(*divmod(each, 60)) for each in minutes]
        book = openpyxl.Workbook()
        for row in [("t", "y"), *zip(cells, minutes, strict=True)]:
            book.active.append(row)
        book.save(name) if name.endswith("xlsx") else save(name, t=cells, y=minutes)
        return name

    assert cli("fit", saved(name, spell, range(20, 900, 35)), *FIT[2:])[0] == 0
    for other in [("b.xlsx", time), ("b.xlsx", timedelta), ("b.csv", "{}h {}m".format), ("b.csv", "{1}m".format)]:
        assert_allclose(predictions(cli("predict", "m.cw", saved(*other, [45, 50]))[1]), [45, 50])
