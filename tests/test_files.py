import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from clusterwise import InputError
from clusterwise.files import read_table, write_table

CLEAN = "size,town,cost\n1.5,Zürich,1200.25\n,Orléans,3\n-2.25,Zürich,4.5\n7,Málaga,0.125\n"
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


def read(tmp_path, content, name="table.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name, **options)


def assert_clean(table):
    frame = table.frame()
    assert list(frame) == ["size", "town", "cost"]
    assert_allclose(frame[["size", "cost"]].astype(float).T, [[1.5, np.nan, -2.25, 7], [1200.25, 3, 4.5, 0.125]])
    assert list(frame["town"]) == ["Zürich", "Orléans", "Zürich", "Málaga"]


@pytest.mark.parametrize("name", VARIANTS)
def test_text_variants_give_the_clean_table(tmp_path, name):
    assert_clean(read(tmp_path, VARIANTS[name], name))


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.xlsx", "out.parquet"])
def test_every_format_survives_writing_and_reading(tmp_path, name):
    write_table(read(tmp_path, CLEAN).cells, tmp_path / name)
    assert_clean(read_table(tmp_path / name))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_symbols_are_not_taken_for_another_encoding(tmp_path, encoding):
    table = read(tmp_path, "size,unit,cost\n1.5,−2.25,12\n3,µm,4\n".encode(encoding))
    assert list(table.cells["unit"]) == ["−2.25", "µm"]


def test_a_no_break_space_makes_no_second_level(tmp_path):
    assert set(read(tmp_path, "town,cost\nSan José,1\nSan\u00a0José,2\n").frame()["town"]) == {"San José"}


def test_a_spreadsheet_with_a_title_and_a_cover_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx", engine="openpyxl") as writer:
        writer.book.create_sheet("Cover")["A1"] = "Read me"
        read(tmp_path, CLEAN).frame().to_excel(writer, sheet_name="Data", startrow=2, startcol=1, index=False)
        writer.sheets["Data"]["A1"] = "Costs"
    assert_clean(read_table(tmp_path / "book.xlsx"))


def test_an_ambiguous_number_needs_the_decimal_mark(tmp_path):
    content = "a;b\n1.234;1\n2.500;2\n"
    with pytest.raises(InputError, match=r"'a'.*'1.234'.*--decimal"):
        read(tmp_path, content).frame()
    assert list(read(tmp_path, content, decimal=",").frame()["a"]) == [1234, 2500]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b,a\n1,2,3\n", "Two columns are named 'a'"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3"),
        ("a,b\n1,2\nx,3\n4,5\n", "'a'.*row 2.*'x'"),
        (bytes(range(256)) * 9, "not text"),
    ],
)
def test_a_broken_file_gets_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content).frame()


def test_formulas_and_codes_stay_text(tmp_path):
    cells = pd.DataFrame({"=name": ["=1+1", "{=A1}", "@home"], "code": ["007", "010", "3"], "x": ["-1.5", "2", "3"]})
    write_table(cells, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[:2] == ["'=name,code,x", "'=1+1,007,-1.5"]
    write_table(cells, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [cell.value for cell in sheet[2]] == ["=1+1", "007", -1.5]
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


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
    with pytest.raises(InputError, match="Row 2 has a quote"):
        read(tmp_path, f'a,b\n1,x\n2,"y\n{tail}')


def test_a_nul_byte_is_not_text(tmp_path):
    with pytest.raises(InputError, match="not text"):
        read(tmp_path, CLEAN * 9 + "1,\0,2\n")


def test_the_files_of_a_parquet_folder_may_differ_in_types_but_not_in_columns(tmp_path):
    pd.DataFrame({"size": [1, 2], "town": None}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"size": [2.5, 3], "town": "Bern"}, index=[7, 3]).to_parquet(tmp_path / "b.parquet")
    frame = read_table(tmp_path).frame()
    assert frame.to_dict("list") == {"size": [1, 2, 2.5, 3], "town": ["", "", "Bern", "Bern"]}
    pd.DataFrame({"Size": [4], "town": "Bern"}).to_parquet(tmp_path / "c.parquet")
    with pytest.raises(InputError, match=r"c\.parquet do not both have 'Size' and 'size'"):
        read_table(tmp_path)
