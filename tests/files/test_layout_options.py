"""Unclear layouts are refused, and the user can say where the table is."""

import openpyxl
import pandas as pd
import pytest
from saved_tables import ROWS, assert_rows, read

from clusterwise import InputError
from clusterwise.files import _pieces, read_parts, read_table

HEADER = "x,w,y"
MONTHS = [f"{2001 + i // 12}{i % 12 + 1:02},{i}.5,{i % 7}" for i in range(36)]
YEARS = ["2001,72,31", "2002,216,35", "2003,360,39"]


def as_text(tmp_path, lines, **options):
    return read(tmp_path, "\ufeff" + "\r\n".join(lines), **options)


def as_sheet(tmp_path, lines, **options):
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append([cell or None for cell in line.split(",")])
    book.save(tmp_path / "book.xlsx")
    return read_table(tmp_path / "book.xlsx", **options)


@pytest.mark.parametrize("save", [as_text, as_sheet])
@pytest.mark.parametrize(
    ("above", "below", "options"),
    [
        (["", "", "Title", ",North,North", HEADER, "m,m,kg", "0,1 mg,2"], ["1,2,3"], {"header": 5, "rows": (8, 31)}),
        ([HEADER, "m,m,kg", "<2,<3,<1"], ["", "Source: ours"], {"rows": (4, None)}),
        (["a,b,c", *["1,2,3"] * 150, "", HEADER], [], {"header": 153}),
        ([HEADER, *["1,2,3"] * 150], ["oops"], {"rows": (152, 175)}),
        ([HEADER], [], {"header": 1, "rows": (2, 999)}),
    ],
)
def test_the_user_says_where_the_table_is(tmp_path, save, above, below, options):
    assert_rows(save(tmp_path, [*above, *ROWS, *below], **options))


def test_stated_rows_are_all_data(tmp_path):
    assert len(as_text(tmp_path, ["a,b", "p,1", "q,2", "r,3", "Total,6"], rows=(2, 5)).cells) == 4
    assert as_text(tmp_path, ["1,2,3", "4,5,7"], rows=(1, None)).cells.shape == (2, 3)
    assert as_text(tmp_path, ["7,2,3", "4,5,7"], header=1).names == ["7", "2", "3"]


def test_lines_are_counted_as_an_editor_does(tmp_path):
    table = as_text(tmp_path, ['"two', 'lines",y', '"a', 'b",1', "c,2", "d,3"], header=1, rows=(5, 6))
    assert table.cells.to_dict("list") == {"two lines": ["c", "d"], "y": ["2", "3"]}


@pytest.mark.parametrize("delimiter", ",; ")
def test_pieces_follow_the_options(tmp_path, monkeypatch, delimiter):
    monkeypatch.setattr(_pieces, "_PIECE_BYTES", 100)
    lines = [line.replace(",", delimiter) for line in ["Plots", "1,2", HEADER, "0,0,0", *ROWS, *["1,2,3"] * 50]]
    whole = as_text(tmp_path, lines, header=3, rows=(5, 28))
    assert_rows(whole)
    pieces = [table.cells for part in read_parts(tmp_path / "table.csv", header=3, rows=(5, 28)) for table in part()]
    pd.testing.assert_frame_equal(pd.concat(pieces, ignore_index=True), whole.cells)


@pytest.mark.parametrize(
    "lines",
    [
        ["m,m,kg", "0-20,0-3,0-100"],
        ["m,m,kg", "<2,<3,<1"],
        ["length,class,mass", "m,-,kg"],
        ["Detection limit,0.1,1"],
    ],
)
def test_a_long_header_is_a_question(tmp_path, lines):
    with pytest.raises(InputError, match=f"Line {1 + len(lines)} .* --header LINE and --rows"):
        as_text(tmp_path, [HEADER, *lines, *ROWS])


@pytest.mark.parametrize("save", [as_text, as_sheet])
@pytest.mark.parametrize("title", [[], ["Returns"]])
@pytest.mark.parametrize(
    "between",
    [[""], ["", "Yearly"], ["", "Yearly", "t,a,b"], ["t,a,b"], ["year,a,b"], ["", "year,c,d"], ["", "", "Sums", "t,c"]],
)
def test_a_second_table_is_a_question(tmp_path, save, title, between):
    lines = [*title, "t,a,b", *MONTHS, *between, *YEARS]
    with pytest.raises(InputError, match="--rows"):
        save(tmp_path, lines)
    assert len(save(tmp_path, lines, rows=(len(title) + 2, len(title) + 37)).cells) == 36


def test_a_new_description_starts_a_second_table(tmp_path):
    with pytest.raises(InputError, match="second table seems to start at line 28"):
        as_text(tmp_path, ["Weighted by value", HEADER, *ROWS, "", "Weighted all alike", HEADER, *ROWS])


@pytest.mark.parametrize("between", ["", "t,a,b"])
@pytest.mark.parametrize(
    ("first", "second"), [(range(12_000), range(30)), (range(9), range(9, 40)), (["Ulm"] * 9, ["Rio de Janeiro"] * 9)]
)
def test_parts_of_one_table_are_joined(tmp_path, between, first, second):
    lines = ["t,a,b", *(f"{each},1,2" for each in first), between, *(f"{each},3,4" for each in second)]
    assert len(as_text(tmp_path, lines).cells) == len(first) + len(second)


@pytest.mark.parametrize(
    "options",
    [
        *({"header": line} for line in (0, 1.5, 99)),
        *({"rows": rows} for rows in (5, (5, 4), (0, 3), (99, 100), "2-5")),
        {"header": 3, "rows": (3, 9)},
        {"sheet": "a"},
        *({"encoding": name} for name in ("klingon", "hex", "utf-16")),
    ],
)
def test_impossible_options_are_refused(tmp_path, options):
    with pytest.raises(InputError):
        as_text(tmp_path, [HEADER, *ROWS], **options)


def test_the_commands_take_the_options(cli, tmp_path):
    (tmp_path / "a.csv").write_bytes("\n".join(["Łódź", "x,w,koszt zł", "0,0,9", *ROWS]).encode("cp1250"))
    options = ["--encoding", "cp1250", "--header", "2", "--rows"]
    fit = ["fit", "a.csv", "--target", "koszt zł", "--method", "cplr", "--clusters", "1", "--out", "m.cw", *options]
    assert cli(*fit, "4-")[0] == 0
    assert len(cli("predict", "m.cw", "a.csv", *options, "4-6")[1].splitlines()) == 4
    assert "such as 6-65" in cli(*fit, "4:")[2]


@pytest.mark.parametrize(("first", "second"), [("control", "drug 10mg"), (5, 100), ("Leeds", "Plant 12")])
def test_an_empty_line_may_part_two_groups(tmp_path, first, second):
    lines = ["arm,x,y", *(f"{first},{i},1.5" for i in range(9)), "", *(f"{second},{i},2.5" for i in range(9))]
    assert len(as_text(tmp_path, lines).cells) == 18


def test_new_names_start_a_second_table_but_a_repeated_word_does_not(tmp_path):
    top = ["town,x,y", *(f"Ulm,{i},1.5" for i in range(30))]
    with pytest.raises(InputError, match="second table seems to start at line 32"):
        as_text(tmp_path, [*top, "year,sum,total", "2020,100,200", "2021,110,210"])
    assert len(as_text(tmp_path, [*top, "Ulm,pending,pending", "Ulm,1,2"]).cells) == 32
