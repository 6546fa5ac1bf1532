"""The order of day and month."""

import numpy as np
import pandas as pd
import pytest
from saved_tables import read, read_column

from clusterwise import InputError, PartialLinearRegressor
from clusterwise.files import read_table

OPEN = ["01/02/2024", "03/04/2024", "05/06/2024"]


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%Y 00:00", "%b-%y"])
@pytest.mark.parametrize(("n", "step"), [(30, "MS"), (12, "MS"), (12, "QS")])
def test_the_first_of_each_month(tmp_path, spelling, n, step):
    months = pd.date_range("2021-01-01", periods=n, freq=step)
    days = (months - months[0]).days.to_numpy(dtype=float)
    cells = pd.DataFrame({"x": months.strftime(spelling)})
    model = PartialLinearRegressor().fit(cells, days)
    assert model.coef_[0, 0] == pytest.approx(1)
    assert model.predict(cells[2:3]) == pytest.approx(days[2])
    from_file = read_column(tmp_path, cells["x"]).frame(["x"])
    assert PartialLinearRegressor().fit(from_file, days).coef_[0, 0] == pytest.approx(1)


@pytest.mark.parametrize("cells", [OPEN, ["01/02/2024", "01/03/2024", "01/04/2024"], ["01/07/2022", "01/07/2023"]])
def test_an_open_order_is_asked_for(tmp_path, cells):
    with pytest.raises(InputError, match=r"'x'.*row 1.*--date-order"):
        read_column(tmp_path, cells).frame()


@pytest.mark.parametrize(("order", "first"), [("dmy", "2024-02-01"), ("mdy", "2024-01-02")])
def test_the_option_settles_the_order(tmp_path, order, first):
    column = read_column(tmp_path, [*OPEN, "NA"], date_order=order).frame()["x"]
    assert column[0] == pd.Timestamp(first)
    assert column.isna().tolist() == [False, False, False, True]


def test_another_column_settles_the_order(tmp_path):
    table = read(tmp_path, "start,end\n01/02/2024,25/02/2024\n03/04/2024,05/04/2024\n")
    assert table.frame()["start"][0] == pd.Timestamp("2024-02-01")
    assert "day first" in " ".join(table.notes)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*["25/12/2024"] * 9, "soon"], "row 10 has 'soon'"),
        (["25/12/2024", "26/12/2024", "12/27/2024"], "row 3.*other way round"),
        ([f"23-03-{day:02}" for day in range(1, 31)], "its first number or its last"),
        ([f"Jan-{day:02}" for day in range(1, 20)], "a day or a year"),
    ],
)
def test_faulty_dates_are_refused_and_not_left_out(cells, message):
    frame = pd.DataFrame({"when": cells, "x": np.arange(len(cells))})
    with pytest.raises(InputError, match=message):
        PartialLinearRegressor().fit(frame, frame["x"])


@pytest.mark.parametrize(
    "cell", ["2024 Q2", "Q2 2024", "Q2/2024", "2024M04", "01APR2024", "1/Apr/2024", "April 1st, 2024", "1st April 2024"]
)
def test_other_spellings_of_one_day(tmp_path, cell):
    cells = [cell.replace("2024", str(year)) for year in range(2000, 2025)]
    days = [(pd.Timestamp(year, 4, 1) - pd.Timestamp(1970, 1, 1)).days for year in range(2000, 2025)]
    model = PartialLinearRegressor(validate=False).fit(read_column(tmp_path, cells).frame(["x"]), days)
    assert model.summary()["columns"][0]["range"] == [days[0], days[-1]]


@pytest.mark.parametrize(
    ("spelling", "step"),
    [
        *[(f"%Y-%m-%d %H:%M:%S{ending}", "223h") for ending in ("+00", " GMT", " CEST", ",000")],
        *[(each, "223h") for each in ("%d%b%Y:%H:%M:%S", "%a %b %d %H:%M:%S %Y", "%Y%m%dT%H%M%S", "%d/%m/%Y %H.%M")],
        *[(each, "9D") for each in ("%d. %m. %Y", "%Y. %m. %d.", "%Y年%m月%d日", "%Y-%b-%d", "%b-%d-%Y")],
        *[(each, "MS") for each in ("%Y %b", "%Y/%m", "%m-%Y", "%Y年%m月")],
        ("%G-W%V", "3W-MON"),
        ("%a %b %d %H:%M:%S PST %Y", "223h"),
    ],
)
def test_dates_as_other_programs_and_countries_write_them(tmp_path, spelling, step):
    moments = pd.date_range("2021-01-01", periods=30, freq=step)
    days = (moments - pd.Timestamp(1970, 1, 1)) / pd.Timedelta(days=1)
    cells = read_column(tmp_path, moments.strftime(spelling)).frame(["x"])
    model = PartialLinearRegressor(validate=False).fit(cells, days)
    assert [model.coef_[0, 0], model.intercept_[0]] == pytest.approx([1, 0], abs=1e-5)


def test_dates_that_a_spreadsheet_half_converted_are_refused(tmp_path):
    days = pd.date_range("2024-01-01", periods=40, freq="5D")
    swapped = [day.strftime("%d/%m/%Y") if day.day > 12 else day.replace(day=day.month, month=day.day) for day in days]
    sound = [day if at % 3 else day.strftime("%d/%m/%Y") for at, day in enumerate(days)]
    pd.DataFrame({"swapped": swapped, "sound": sound}).to_excel(tmp_path / "t.xlsx", index=False)
    table = read_table(tmp_path / "t.xlsx", date_order="dmy")
    assert list(table.dates("sound")) == list(days)
    for read_dates in (table.frame, lambda: table.dates("swapped")):
        with pytest.raises(InputError, match=r"'swapped'.*row 4.*swapped day and month"):
            read_dates()
