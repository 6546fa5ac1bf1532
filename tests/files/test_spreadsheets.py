"""Workbooks."""

import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from numpy.testing import assert_allclose
from saved_tables import CLEAN, ROWS, assert_clean, assert_rows, read

from clusterwise.files import read_table, write_table


def workbook(tmp_path, rows, merged=(), **options):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(tmp_path / "book.xlsx")
    return read_table(tmp_path / "book.xlsx", **options)


def test_a_spreadsheet_with_a_title_and_a_cover_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx", engine="openpyxl") as writer:
        writer.book.create_sheet("Cover")["A1"] = "Read me"
        read(tmp_path, CLEAN).frame().to_excel(writer, sheet_name="Data", startrow=2, startcol=1, index=False)
        writer.sheets["Data"]["A1"] = "Costs"
    assert_clean(read_table(tmp_path / "book.xlsx"))


@pytest.mark.parametrize(
    ("odd", "value"), [(None, np.nan), ("n/a", np.nan), ("#DIV/0!", np.nan), ("<2", 1), ("7,5", 7.5)]
)
@pytest.mark.parametrize("decimal", [None, ","])
def test_one_odd_cell_changes_no_typed_number(tmp_path, odd, value, decimal):
    rows = [("text", "x"), ("0,5", 1.125), ("1,5", odd), ("2,5", -0.125), ("3,5", 4.125)]
    table = workbook(tmp_path, rows, decimal=decimal)
    assert_allclose(table.numbers("x"), [1.125, value, -0.125, 4.125])
    assert_allclose(table.frame()["x"], [1.125, value, -0.125, 4.125])


@pytest.mark.parametrize("gap", [None, "n/a"])
def test_a_gap_changes_no_other_type(tmp_path, gap):
    day = datetime.datetime(2024, 2, 1, 6)
    rows = [("n", "span", "when", "flag"), (1, datetime.timedelta(hours=36), day, True), (2, gap, gap, gap)]
    frame = workbook(tmp_path, [*rows, (4, datetime.timedelta(hours=6), day.date(), False)]).frame()
    assert_allclose(frame[["span", "flag"]].T, [[1.5, np.nan, 0.25], [1, np.nan, 0]])
    assert frame["when"].dropna().to_dict() == {0: day, 2: pd.Timestamp("2024-02-01")}


@pytest.mark.parametrize("hours", [[6, 23.75, 24, 27.25], [25.5, 100]])
def test_times_go_on_past_midnight(tmp_path, hours):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["ends", "born"])
        sheet.write_column(1, 0, np.divide(hours, 24), book.add_format({"num_format": "h:mm"}))
        sheet.write_column(1, 1, [1, 36526], book.add_format({"num_format": "yyyy-mm-dd"}))
    table = read_table(tmp_path / "book.xlsx")
    assert_allclose(table.numbers("ends"), hours)
    assert list(table.frame()["born"].dt.year[:2]) == [1900, 2000]


def test_durations_are_written_as_durations(tmp_path):
    took = pd.to_timedelta([170, None, 3000], "min")
    write_table(pd.DataFrame({"took": took, "n": 1}), tmp_path / "book.xlsx")
    cells = [cell.value for cell in openpyxl.load_workbook(tmp_path / "book.xlsx").active["A"]]
    assert cells == ["took", took[0], None, took[2]]


def test_merged_cells_hold_their_value_but_titles_stay_titles(tmp_path):
    rows = [
        (),
        (None, "Sales by region"),
        (None, "region", "Sales", None, "Cost"),
        (None, None, "Q1", "Q2", "Q1", "Q2"),
        (None, "N", 1, 2, 3, 4),
        (None, None, 5, None, 7, 8),
        (None, "S", 9, 10, 11, 13),
        (None, "Source: the yearly survey"),
    ]
    table = workbook(tmp_path, rows, ["B2:F2", "B3:B4", "C3:D3", "E3:F3", "B5:B6", "C6:D6", "B8:F9"])
    assert table.frame().to_dict("list") == {
        "region": ["N", "N", "S"],
        "Sales Q1": [1, 5, 9],
        "Sales Q2": [2, 5, 10],
        "Cost Q1": [3, 7, 11],
        "Cost Q2": [4, 8, 13],
    }


def test_units_and_a_repeated_header_leave_the_numbers_typed(tmp_path):
    rows = [[float(cell) for cell in row.split(",")] for row in ROWS]
    assert_rows(workbook(tmp_path, [list("xwy"), ["m", "s", "kg"], *rows[:5], list("xwy"), *rows[5:]], decimal=","))


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(tmp_path, state):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        pd.DataFrame({"old": [1, 2], "y": [3, 4]}).to_excel(writer, sheet_name="Lookup", index=False)
        read(tmp_path, CLEAN).frame().to_excel(writer, sheet_name="Data", index=False)
        writer.book.active = 1
        writer.sheets["Lookup"].sheet_state = state
    assert_clean(read_table(path))
    assert read_table(path).notes == ["Skipped the hidden sheet 'Lookup'."]
    assert read_table(path, sheet="Lookup").names == ["old", "y"]


def test_an_opendocument_sheet_is_read(tmp_path):
    cell = '<table:table-cell office:value-type="{}" office:value="{}"><text:p>{}</text:p></table:table-cell>'
    head = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = [head.format("x") + head.format("y")]
    rows += [cell.format("float", x, x) + cell.format("float", 2 * x, 2 * x) for x in (1, 2)]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="One">{body}</table:table>')
    assert read_table(tmp_path / "book.ods").frame().to_dict("list") == {"x": [1, 2], "y": [2, 4]}
