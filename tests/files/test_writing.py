"""Writing tables."""

import datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from saved_tables import CLEAN, X, assert_clean, read

from clusterwise.files import read_table, write_table


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.xlsx", "out.parquet"])
def test_every_format_survives_writing_and_reading(tmp_path, name):
    write_table(read(tmp_path, CLEAN).cells, tmp_path / name)
    assert_clean(read_table(tmp_path / name))


def test_formulas_and_codes_stay_text(tmp_path):
    cells = pd.DataFrame({"=name": ["=1+1", "{=A1}", "@home"], "code": ["007", "010", "3"], "x": ["-1.5", "2", "3"]})
    write_table(cells, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[:2] == ["'=name,code,x", "'=1+1,007,-1.5"]
    write_table(cells, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [cell.value for cell in sheet[2]] == ["=1+1", "007", -1.5]
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_any_text_reads_back(tmp_path, name):
    frame = pd.DataFrame({"note": ["a\rb", "c\r\nd", 'e "f", g', "h\ti"], "x": X[:4]})
    write_table(frame, tmp_path / name)
    assert read_table(tmp_path / name).frame().to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize("dtype", ["int64", "UInt64", object, "category"])
@pytest.mark.parametrize("typed", [True, False])
def test_long_whole_numbers_keep_their_digits_in_excel(tmp_path, dtype, typed):
    frame = pd.DataFrame({"id": pd.Series([1234567890123456789, 7], dtype=dtype), "n": [999999999999999, 1]})
    write_table(frame.assign(amount=[Decimal("12345678901234567"), None]), tmp_path / "out.xlsx", typed=typed)
    row = [cell.value for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]]
    assert row == ["1234567890123456789", 999999999999999, "12345678901234567"]


@pytest.mark.parametrize(
    ("column", "written"),
    [
        (pd.Series([12345678901.0, None]), '12345678901.0\n""'),
        (pd.Series([0.1], dtype="float32"), "0.1"),
        (pd.Series([0.5, 1.5], dtype=pd.SparseDtype(float, 0.5)), "0.5\n1.5"),
    ],
)
def test_floats_are_written_with_their_own_digits(tmp_path, column, written):
    write_table(column.to_frame("x"), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == f"x\n{written}\n"


def test_a_thousands_point_is_not_written_as_a_decimal_one(tmp_path):
    write_table(pd.DataFrame({"a": ["1.234"], "b": ["1,5"]}), tmp_path / "out.parquet", decimal=",")
    assert pd.read_parquet(tmp_path / "out.parquet").to_dict("list") == {"a": ["1.234"], "b": [1.5]}


def test_excel_gets_as_text_the_dates_that_it_cannot_hold(tmp_path):
    early = pd.to_datetime(["1850-06-01", "1999-12-31", None])
    zoned = [datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=h))) for h in (1, 2, 3)]
    frame = pd.DataFrame({"born": early, "day": early.date, "zoned": zoned, "late": early + pd.Timedelta(days=40_000)})
    write_table(frame, tmp_path / "out.xlsx", typed=True)
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    expected = ["1850-06-01 00:00:00", "1850-06-01", "2020-01-01 00:00:00+01:00", frame["late"][0]]
    assert [cell.value for cell in sheet[2]] == expected
    assert sheet["A4"].value is None


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_an_error_of_the_system_in_excel_too(tmp_path):
    (tmp_path / "out.xlsx").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"):
        write_table(pd.DataFrame({"x": range(5000)}), tmp_path / "out.xlsx")
