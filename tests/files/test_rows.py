"""Which rows are data."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved_tables import ROWS, X, assert_rows, read

from clusterwise import InputError
from clusterwise.files import _pieces, read_parts

HEADER = "x,w,y"


@pytest.mark.parametrize(
    ("lines", "note"),
    [
        ([HEADER, *ROWS, "Source: the yearly survey"], "1 line below"),
        ([HEADER, *ROWS, ",,", "Source: ONS,,", "2020 figures are provisional,,"], "2 lines below"),
        ([HEADER, *ROWS, "Data from the survey, 2020, table 3"], "1 line below"),
        ([HEADER, *ROWS, "Source:,ONS"], "1 line below"),
        ([HEADER, *ROWS, "", "Notes", "1. Rounded to the nearest cent", "* estimated"], "3 lines below"),
        ([HEADER, *ROWS, "(24 rows affected)"], "1 line below"),
        ([HEADER, *ROWS, "Total,36,828", "© The office"], "totals"),
        *(([HEADER, *ROWS, end], "1 line below") for end in ("24 rows selected.", "n = 24", "1) rounded", "\x1a")),
        ([HEADER, "---,-----,---", *ROWS], "rule"),
        (["x | w | y", "--+---+--", *(row.replace(",", " | ") for row in ROWS), "(24 rows)"], "rule"),
        ([HEADER, "mg/L,m2,kg", *ROWS], "units"),
        ([HEADER, "[1000 t],,(%)", *ROWS], "units"),
        ([HEADER, "°C,-,1/s", *ROWS], "units"),
        ([HEADER, "kg,kg,kg", *ROWS], "units"),
        (["East,,", HEADER, *ROWS[:9], ",,", "West,,", HEADER, *ROWS[9:]], "titles such as 'West'"),
        (["East", "2020", HEADER, *ROWS[:9], "", "Far west", "again", HEADER, *ROWS[9:]], "'Far west'"),
        ([HEADER, *ROWS[:9], HEADER, *ROWS[9:], HEADER], "repeated"),
        ([HEADER, *ROWS[:9], f"\ufeff{HEADER}", *ROWS[9:]], "repeated"),
        (["Plots", HEADER, "m,m,kg", *ROWS[:9], "Plots", HEADER, "m,m,kg", *ROWS[9:]], "repeated"),
        ([HEADER, *ROWS[:9], "# the second day", *ROWS[9:]], "comments"),
        (["Exported,2024-05-01", "Rows,24", "", HEADER, *ROWS], "3 lines above"),
        (["# made, as ever, by hand", HEADER, *ROWS], "1 line above"),
        (["Inputs,,Output", HEADER, *ROWS], "1 line above"),
    ],
)
def test_what_is_not_data_is_skipped_with_a_note(tmp_path, lines, note):
    table = read(tmp_path, "\n".join(lines))
    assert_rows(table)
    assert note in " ".join(table.notes)


@pytest.mark.parametrize(
    "row", ["United Arab Emirates,,", "Bern,NA,NA", "Bern,***,***", "#7 by the lake,1,2", "Note: moved,1,2", ",<2,<3"]
)
@pytest.mark.parametrize("position", [0, 6])
def test_an_odd_row_of_data_is_kept(tmp_path, row, position):
    rows = [f"{town},{i},{i}.5" for i, town in enumerate(["Bern", "Switzerland", "Oslo"] * 2)]
    rows.insert(position, row)
    table = read(tmp_path, "\n".join(["town,x,y", *rows]))
    assert (len(table.cells), table.notes) == (7, [])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([HEADER, *ROWS, "4.5,2"], "Line 26"),
        ([HEADER, *ROWS, "", "Another table", "a,b", "1,2"], "Line 27"),
    ],
)
def test_a_faulty_row_is_not_taken_for_a_remark(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "\n".join(lines)).frame()


@pytest.mark.parametrize(
    ("lines", "n_rows"),
    [
        ([HEADER, *ROWS, "not yet measured,1,2"], 25),
        ([HEADER, "twelve,1,2", *ROWS], 25),
        (["town,x", "Bern,abc", *["Bern,1.5", "Oslo,2"] * 3], 7),
        (["town,x", "Oslo,2", "Rome,", "town,x", "Bern,1", "Oslo,3"], 4),
    ],
)
def test_a_row_with_a_word_or_a_gap_stays(tmp_path, lines, n_rows):
    assert len(read(tmp_path, "\n".join(lines)).cells) == n_rows


@pytest.mark.parametrize("end", ["The figures are provisional,,", "Source: ONS, 2020, table 3"])
def test_a_remark_below_a_column_of_labels(tmp_path, end):
    assert len(read(tmp_path, "town,x,y\n" + "Bern,1,2\nOslo,3,5\n" * 3 + end).cells) == 6


def test_a_survey_keeps_its_short_names(tmp_path):
    codes = ",".join(f'"{{""ImportId"":""QID{i}""}}"' for i in range(5))
    table = read(
        tmp_path, "\n".join([f"{HEADER},Q4,Q4", "Age?,Pets?,Pay?,Tea?,Milk?", codes, *(f"{row},1,2" for row in ROWS)])
    )
    assert table.names == ["x", "w", "y", "Q4", "Q4 (2)"]
    assert_rows(table)


def test_names_on_two_rows_are_joined_where_they_repeat(tmp_path):
    table = read(tmp_path, "site,Sales,,Cost,\n,Q1,Q2,Q1,Q2\na,1,2,3,4\nb,5,6,7,9\n")
    assert table.names == ["site", "Sales Q1", "Sales Q2", "Cost Q1", "Cost Q2"]


def test_a_file_without_names_loses_no_row(tmp_path):
    table = read(tmp_path, "\n".join(ROWS).replace(",", "  "))
    assert_allclose(table.numbers("V1"), X)
    assert read(tmp_path, "850,852,854,856\n1,5,2,4\n").names == ["850", "852", "854", "856"]


@pytest.mark.parametrize("delimiter", [",", " "])
@pytest.mark.parametrize("piece_bytes", [700, 1100, 1500])
def test_pieces_skip_the_same_rows(tmp_path, monkeypatch, delimiter, piece_bytes):
    monkeypatch.setattr(_pieces, "_PIECE_BYTES", piece_bytes)
    lines = [*[HEADER, "m,m,kg", *ROWS] * 8, "", "Source: the yearly survey"]
    whole = read(tmp_path, "\n".join(lines).replace(",", delimiter))
    pieces = [table for part in read_parts(tmp_path / "table.csv") for table in part()]
    assert len(pieces) > 1
    assert len(whole.cells) == 8 * len(ROWS)
    pd.testing.assert_frame_equal(pd.concat([table.cells for table in pieces], ignore_index=True), whole.cells)


@pytest.mark.parametrize("label", ["Subtotal", "{} Total", "Total {}", "{} Ergebnis"])
def test_subtotals_are_skipped(tmp_path, label):
    groups = [f"{name},1,2\n{name},3,4\n{label.format(name)},4,6\n" for name in ("North", "South")]
    table = read(tmp_path, "region,x,y\n" + "".join(groups) + "Grand Total,8,12\n")
    assert list(table.numbers("x")) == [1, 3, 1, 3]
    assert "subtotals" in " ".join(table.notes)


@pytest.mark.parametrize(
    "labels",
    [
        ["Total", "Shell", "Total Energies", "", "Total", "Esso"],
        ["Aim", "Colgate", "Colgate", "Colgate Total", "Crest", "Elmex"],
        ["nitrogen", "Total nitrogen"] * 4,
        [*["nitrogen"] * 6, *["Total nitrogen"] * 2],
    ],
)
def test_labels_with_the_word_total_are_data(tmp_path, labels):
    assert len(read(tmp_path, "brand,x\n" + "".join(f"{label},1\n" for label in labels)).cells) == len(labels)


def below(first):
    return f"town,{HEADER}\n{first}\n" + "".join(f"town {i},{row}\n" for i, row in enumerate(ROWS))


@pytest.mark.parametrize("piece_bytes", [10**6, 150])
@pytest.mark.parametrize("first", [f"All,{sum(X):.2f},36,828", "Total,5.7,,830", f",{sum(X):.2f},36,828"])
def test_a_first_row_of_totals_is_skipped(tmp_path, monkeypatch, first, piece_bytes):
    monkeypatch.setattr(_pieces, "_PIECE_BYTES", piece_bytes)
    assert_rows(read(tmp_path, below(first)))
    pieces = [table for part in read_parts(tmp_path / "table.csv") for table in part()]
    assert_allclose(pd.concat(table.frame(["x"]) for table in pieces)["x"], X)
    assert pieces[0].notes == ["Skipped the first row, which holds totals."]


@pytest.mark.parametrize("first", ["Total,12,3,90", "Paris,12,3,828"])
def test_a_first_row_that_does_not_add_up_is_data(tmp_path, first):
    assert len(read(tmp_path, below(first)).cells) == len(ROWS) + 1


def test_labels_of_subtotals_are_data_unless_the_rows_add_up(tmp_path):
    resections = "".join(f"{40 + i},{['Total', 'Subtotal', 'Partial'][i * i % 7 % 3]},{5 + i % 9}\n" for i in range(60))
    assert len(read(tmp_path, "age,resection,days\n" + resections).cells) == 60
    tests = "".join(f"{i},Albumin,4.{i}\n{i},PSA,0.{i}\n{i},PSA Total,2.{i}\n" for i in range(1, 21))
    assert len(read(tmp_path, "patient,test,value\n" + tests).cells) == 60


@pytest.mark.parametrize("piece_bytes", [10**6, 2500])
def test_nested_subtotals_with_decimal_commas_and_across_pieces(tmp_path, monkeypatch, piece_bytes):
    monkeypatch.setattr(_pieces, "_PIECE_BYTES", piece_bytes)
    shops = "".join(f"{{0}};{shop};1,5\n" * 60 + "{0};Subtotal;90,0\n" for shop in "ab")
    regions = "".join(shops.format(region) + "Subtotal;;180,0\n" for region in ("North", "South"))
    assert set(read(tmp_path, "region;shop;x\n" + regions).numbers("x")) == {1.5}
    pieces = [table for part in read_parts(tmp_path / "table.csv") for table in part()]
    assert sum(len(table.cells) for table in pieces) == 240


def test_a_firm_called_total_is_not_lost_to_one_column_that_adds_up(tmp_path):
    firms = "Total,200,100,6\nShell,150,90,1\nBP,120,80,2\nEni,100,30,1\nRepsol,90,20,2\n"
    assert len(read(tmp_path, "company,revenue,staff,margin\n" + firms).cells) == 5


def test_totals_both_above_and_below(tmp_path):
    totals = f"Total,{sum(X):.2f},36,828"
    assert_rows(read(tmp_path, below(totals) + totals + "\n"))


@pytest.mark.parametrize("label", ["Total", "Average"])
def test_a_last_row_that_only_has_the_label_stays_with_a_note(tmp_path, label):
    table = read(tmp_path, f"firm,sales,staff\nEni,31,7\nBP,12,4\nOMV,58,9\nMol,20,5\n{label},44,11\n")
    assert list(table.numbers("sales")) == [31, 12, 58, 20, 44]
    assert f"Kept the last row, {label!r}" in table.notes[0]


def test_a_row_of_averages_is_skipped(tmp_path):
    assert (
        len(read(tmp_path, "firm,sales,staff\nEni,31,7\nBP,12,4\nOMV,58,9\nMol,20,5\nAverage,30.25,6.25\n").cells) == 4
    )
