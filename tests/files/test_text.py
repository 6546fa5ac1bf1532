"""Encodings, delimiters and quotes."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved_tables import CLEAN, ROWS, assert_clean, assert_rows, read

from clusterwise import InputError

EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean.csv": CLEAN.encode(),
    "semicolons.csv": EUROPEAN.encode(),
    "thousands.csv": EUROPEAN.replace("1200", "1.200").encode(),
    "quoted_thousands.csv": CLEAN.replace("1200.25", '"$1,200.25"').encode(),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252.csv": CLEAN.encode("cp1252"),
    "crlf.csv": CLEAN.replace("\n", "\r\n").encode(),
    "cr.csv": CLEAN.replace("\n", "\r").encode(),
    "title.csv": f"Costs by town\n\n{CLEAN}".encode(),
    "padded_title.csv": f"Costs by town,,\n,,\n{CLEAN}".encode(),
    "separator_line.csv": f"sep=;\n{EUROPEAN}".encode(),
    "empty_rows.csv": CLEAN.replace("3\n", "3\n\n,,\n  \n").encode(),
    "trailing_commas.csv": CLEAN.replace("\n", ",\n").encode(),
    "na.csv": CLEAN.replace("\n,", "\nNA,").encode(),
    "question.csv": CLEAN.replace("\n,", "\n?,").encode(),
    "padded.csv": CLEAN.replace(",", " , ").encode(),
    "minus.csv": CLEAN.replace("-", "−").encode(),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_text_variants_give_the_clean_table(tmp_path, name):
    assert_clean(read(tmp_path, VARIANTS[name], name))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_symbols_are_not_taken_for_another_encoding(tmp_path, encoding):
    table = read(tmp_path, "size,unit,cost\n1.5,−2.25,12\n3,µm,4\n".encode(encoding))
    assert list(table.cells["unit"]) == ["−2.25", "µm"]


@pytest.mark.parametrize(
    ("encoding", "cells"),
    [
        ("cp1251", ["Москва", "Санкт-Петербург", "Уфа"]),
        ("cp932", ["東京都", "大阪府", "さいたま市"]),
        ("cp949", ["서울", "부산", "대구"]),
        ("gb18030", ["北京市", "上海市", "广州市"]),
        ("cp1252", ["Ísafjörður", "Jyväskylä", "São Paulo"]),
        ("cp1252", ["£5", "£6", "£7"]),
        ("cp1252", ["5 €", "6 €", "it’s"]),
        ("cp1252", ["µm", "°C", "m²"]),
        ("cp1252", ["±2", "½", "×"]),
    ],
)
@pytest.mark.parametrize("n_plain", [0, 3000])
def test_an_encoding_is_found_and_named(tmp_path, encoding, cells, n_plain):
    cells = ["plain"] * n_plain + cells * 9 + ["plain"] * n_plain
    table = read(tmp_path, pd.DataFrame({"t": cells, "x": 1}).to_csv(index=False).encode(encoding))
    assert list(table.cells["t"]) == cells
    assert encoding in table.notes[0]


def test_unicode_and_a_given_encoding_need_no_note(tmp_path):
    assert read(tmp_path, CLEAN).notes == read(tmp_path, CLEAN.encode("cp850"), encoding="cp850").notes == []
    assert_clean(read(tmp_path, CLEAN.encode("cp850"), encoding="cp850"))


def test_a_no_break_space_makes_no_second_level(tmp_path):
    assert set(read(tmp_path, "town,cost\nSan José,1\nSan\u00a0José,2\n").frame()["town"]) == {"San José"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b,a\n1,2,3\n", "Two columns are named 'a'"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3"),
        (bytes(range(256)) * 9, "not text"),
    ],
)
def test_a_broken_file_gets_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content).frame()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN + "6.25,Total,1207.875\n",
        CLEAN + "6.25,,1207.875\n",
        CLEAN.replace("\n", ",\n").replace("cost,", "cost"),
        CLEAN.replace(",Zürich", ', "Zürich"'),
        CLEAN.replace("-2.25", "2.25-"),
    ],
)
def test_totals_and_other_habits_give_the_clean_table(tmp_path, content):
    assert_clean(read(tmp_path, content))


@pytest.mark.parametrize("tail", ["5,z\n", '5,z\n6,"w\n7,v\n'])
def test_a_stray_quote_does_not_swallow_rows(tmp_path, tail):
    with pytest.raises(InputError, match="Line 3 has a quote"):
        read(tmp_path, f'a,b\n1,x\n2,"y\n{tail}')


def test_a_nul_byte_is_not_text(tmp_path):
    with pytest.raises(InputError, match="not text"):
        read(tmp_path, CLEAN * 9 + "1,\0,2\n")


SPACED = [row.replace(",", " ") for row in ["x,w,y", *ROWS]]
ALIGNED = ["".join(cell.rjust(9) for cell in row.split()) for row in SPACED]


@pytest.mark.parametrize(
    "lines",
    [
        SPACED,
        ALIGNED,
        ["".join(cell.ljust(9) for cell in row.split()) for row in SPACED],
        ['"x" "w" "y"', *(f'"{i}" {row}' for i, row in enumerate(SPACED[1:]))],
        ["x w y", *(f"{i} {row}" for i, row in enumerate(SPACED[1:]))],
        ['"x" "w" "y"', *(f'"{i}" {row.replace(".", ",")}' for i, row in enumerate(SPACED[1:]))],
        ["Yields of plots", "", *SPACED],
        ["# Measured in May", *SPACED],
        ["# x w y", *SPACED[1:]],
        ["# Measured in May, 2020", "# x w y", *SPACED[1:]],
        ["Yields of the plots, first trial", "", *ALIGNED, "", "Source: the survey"],
        [row.replace(" ", "\t", 1) for row in SPACED[:1]] + SPACED[1:],
    ],
)
def test_spaces_between_cells(tmp_path, lines):
    assert_rows(read(tmp_path, "\r\n".join(lines), "table.dat"))


def test_text_in_a_table_from_r(tmp_path):
    table = read(tmp_path, '"town name" "x"\n"1" "San José" 1.5\n"2" "a \\"b\\" c" NA\n"3" "" 2\n', "r.txt")
    assert list(table.cells["town name"]) == ["San José", 'a "b" c', ""]
    assert_allclose(table.numbers("x"), [1.5, np.nan, 2])


@pytest.mark.parametrize(
    "lines",
    [
        ["full name", "Ann Lee", "Bob Ray", "Cy Moe"],
        ["net weight", "3 kg", "4 kg", "7 kg"],
        ["when", "2024-01-05 10:00", "2024-01-06 11:00", "2024-01-07 12:00"],
        ["x", "1,5", "2,25", "3"],
    ],
)
def test_one_column_is_not_cut_up(tmp_path, lines):
    assert read(tmp_path, "\n".join(lines)).cells.to_dict("list") == {lines[0]: lines[1:]}


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " "])
@pytest.mark.parametrize("row", [0, 2, 149])
def test_a_quoted_cell_of_several_lines(tmp_path, delimiter, row):
    frame = pd.DataFrame({"x": np.arange(150) / 2, "address": ["Bern", "Oslo"] * 75})
    frame.loc[row, "address"] = 'The "Shop"\nUnit 2, Main St\n\nTown, UK'
    table = read(tmp_path, frame.to_csv(index=False, sep=delimiter))
    assert table.frame().to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize(
    ("cell", "text"), [("'a, b'", "a, b"), ('"a \\"b\\", c"', 'a "b", c'), ('5" disk', '5" disk'), ("it's", "it's")]
)
def test_other_ways_to_quote(tmp_path, cell, text):
    assert list(read(tmp_path, "x,t,y\n" + f"1,{cell},3\n2,c,4\n" * 5).cells["t"]) == [text, "c"] * 5


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize("n_lines", [1, 30, 150])
def test_long_quoted_prose_hides_no_row(tmp_path, delimiter, n_lines):
    prose = "\n".join(["We're hiring, and you'll like it, we'd say", "'Tis a job, a desk, a 'view'"] * n_lines)
    table = pd.DataFrame({"n": range(8), "advert": [f"{prose} {n}" for n in range(8)], "stars": 3})
    found = read(tmp_path, table.to_csv(sep=delimiter, index=False))
    assert found.frame().to_dict("list") == table.to_dict("list")


def test_single_quotes_may_still_enclose_cells(tmp_path):
    assert list(read(tmp_path, "town,x\n'Bern, BE',1\n'Chur, GR',2\n").cells["town"]) == ["Bern, BE", "Chur, GR"]
