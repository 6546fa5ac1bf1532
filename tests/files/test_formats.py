"""The files of statistical programs, archives and JSON."""

import datetime
import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from saved_tables import CLEAN, X, assert_clean, read

import clusterwise
from clusterwise import InputError
from clusterwise.files import _pieces, _source, read_parts, read_table

FRAME = pd.read_csv(io.StringIO(CLEAN))
RECORDS = json.loads(FRAME.to_json(orient="records"))
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
WRITERS = {
    "t.sav": pyreadstat.write_sav,
    "t.zsav": lambda frame, path, **options: pyreadstat.write_sav(frame, path, compress=True, **options),
    "t.DTA": pyreadstat.write_dta,
    "t.xpt": pyreadstat.write_xport,
}


def saved(tmp_path, name, columns, **options):
    WRITERS[name](pd.DataFrame(columns), str(tmp_path / name), **options)
    return read_table(tmp_path / name)


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in files.items():
            archive.writestr(name, member)
    return content.getvalue()


@pytest.mark.parametrize("name", WRITERS)
def test_statistical_files_give_the_clean_table_also_when_packed(tmp_path, name):
    assert_clean(saved(tmp_path, name, FRAME))
    content = (tmp_path / name).read_bytes()
    assert_clean(read(tmp_path, zipped({name: content}), "t.zip"))
    assert_clean(read(tmp_path, gzip.compress(content), f"{name}.gz"))


@pytest.mark.parametrize("name", [*WRITERS, "t.sas7bdat", "t.zip", "t.json"])
@pytest.mark.parametrize("content", ["", CLEAN])
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, name, content):
    with pytest.raises(InputError):
        read(tmp_path, content, name)


def test_labels_are_levels_only_if_every_value_has_one(tmp_path):
    table = saved(
        tmp_path,
        "t.sav",
        {"fuel": [2, 1, 9, 3], "age": [20, 99, 31, 45], "trust": [1, 4, 7, 4], "twins": [1, 2, 1, 2]},
        missing_ranges={"age": [{"lo": 98, "hi": 99}], "fuel": [9]},
        variable_value_labels={
            "fuel": {1: "wood", 2: "gas", 3: "oil", 9: "refused"},
            "age": {99: "refused"},
            "trust": {1: "none", 7: "full"},
            "twins": {1: "other", 2: "other"},
        },
    )
    frame = table.frame()
    assert list(frame["fuel"].cat.categories) == ["wood", "gas", "oil"]
    assert list(frame["twins"].cat.categories) == ["other (1)", "other (2)"]
    assert_allclose(frame[["age", "trust"]].T, [[20, np.nan, 31, 45], [1, 4, 7, 4]])
    assert ["'trust' stays numeric" in note for note in table.notes] == [True]
    assert_allclose(table.numbers("fuel"), [2, 1, np.nan, 3])
    assert list(table.frame(["trust"], ["trust"])["trust"]) == ["none", "4", "full", "4"]


@pytest.mark.parametrize("period", ["tc", "td", "tw", "tm", "tq", "th"])
def test_statas_dates_agree_with_pandas(tmp_path, period):
    days = pd.to_datetime(["1955-07-01", None, "2021-11-17"])
    pd.DataFrame({"day": days}).to_stata(tmp_path / "t.dta", convert_dates={"day": period}, write_index=False)
    expected = pd.read_stata(tmp_path / "t.dta")["day"]
    assert list(read_table(tmp_path / "t.dta").frame()["day"]) == list(expected)


@pytest.mark.parametrize("name", WRITERS)
def test_dates_are_dates(tmp_path, name):
    moment = datetime.datetime(2021, 3, 4, 5, 6, 7)
    frame = saved(tmp_path, name, {"day": [moment.date(), None], "moment": [moment, moment]}).frame()
    assert list(frame.iloc[0]) == [pd.Timestamp("2021-03-04"), moment]
    assert pd.isna(frame["day"][1])


@pytest.mark.parametrize("name", ["t.sav", "t.xpt"])
def test_a_duration_keeps_its_days(tmp_path, name):
    table = saved(tmp_path, name, {"took": [90, np.nan, 90_000]}, variable_format={"took": "TIME8"})
    assert_allclose(table.numbers("took"), [0.025, np.nan, 25])


def test_new_rows_are_read_as_in_training_whichever_labels_they_have(cli, tmp_path):
    labels = {"variable_value_labels": {"trust": {1: "none", 4: "full"}, "fuel": {1: "gas", 2: "oil"}}}
    trust, fuel = np.tile([1, 2, 3, 4], 6), np.repeat([1, 2], 12)
    saved(tmp_path, "t.sav", {"trust": trust, "fuel": fuel, "x": X, "y": trust + 10 * fuel}, **labels)
    assert cli("fit", "t.sav", "--target", "y", "--method", "cplr", "--clusters", "1", "--out", "m.cw")[0] == 0
    assert cli("evaluate", "m.cw", "t.sav", "--target", "y")[0] == 0
    saved(tmp_path, "t.DTA", {"trust": [4, 1, 1], "fuel": [2, 1, 3], "x": 1.0}, **labels)
    predictions = pd.read_csv(io.StringIO(cli("predict", "m.cw", "t.DTA")[1]))["prediction"]
    assert_allclose(predictions, [24, 11, 16], atol=0.1)


VARIANTS = {
    "one.zip": zipped({"d/t.csv": CLEAN, "__MACOSX/d/._t.csv": "\0", "README.txt": "Hello", "codes.pdf": "%PDF"}),
    "parquet.zip": zipped({"t.parquet": FRAME.to_parquet()}),
    "lines.jsonl": LINES,
    "lines.json": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "lines.ndjson.gz": gzip.compress(LINES.encode()),
    "array.json": json.dumps(RECORDS, indent=2),
    "text.xls": CLEAN.replace(",", "\t"),
    "utf16.xls": CLEAN.replace(",", "\t").encode("utf-16"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_other_formats_give_the_clean_table(tmp_path, name):
    assert_clean(read(tmp_path, VARIANTS[name], name))


def test_json_keeps_its_types_and_flattens_records(tmp_path):
    records = [{"id": 2**60 + 1, "code": "007", "at": {"x": 1.125}, "tags": ["a"]}, {"code": "012", "at": {"x": "2,5"}}]
    table = read(tmp_path, json.dumps(records), "t.json")
    assert table.cells[["id", "tags"]].to_dict("list") == {"id": [2**60 + 1, None], "tags": ['["a"]', None]}
    assert table.frame(["code", "at.x"]).to_dict("list") == {"code": ["007", "012"], "at.x": [1.125, 2.5]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.zip", zipped({"a.csv": CLEAN, "b.xlsx": ""}), "'a.csv' and 'b.xlsx'"),
        ("t.zip", zipped({}), "no table"),
        ("t.zip", zipped({"a.csv": CLEAN * 20}), "over the limit of 1,000"),
        ("t.jsonl", LINES + "{oops}\n", "Line 5"),
        ("t.json", "[[1, 2], [3, 4]]", "array of records"),
        ("t.json", FRAME.to_json(), "array of records"),
        ("t.xls", "<html><table><tr><td>1</td></tr></table></html>", "web page"),
    ],
    ids=range(7),
)
def test_a_refusal_names_its_cause(tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(_source, "_MOST_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, name)


def test_zipped_text_streams_and_other_formats_say_why_not(tmp_path, monkeypatch):
    monkeypatch.setattr(_pieces, "_PIECE_BYTES", 200)
    read(tmp_path, zipped({"t.csv": CLEAN * 20}), "t.zip")
    sizes = [len(table.cells) for part in read_parts(tmp_path / "t.zip") for table in part()]
    assert len(sizes) > 1
    assert sum(sizes) == 80
    saved(tmp_path, "t.sav", FRAME)
    [table] = [table for part in read_parts(tmp_path / "t.sav") for table in part()]
    assert "whole SPSS file into memory" in table.notes[0]


@pytest.mark.parametrize("words", [["créé", "annulé"], ["Växjö", "Umeå"], ["pää", "työ"]])
def test_accents_side_by_side_are_western(tmp_path, words):
    pd.DataFrame({"word": words * 9, "x": 1}).to_csv(tmp_path / "t.csv", index=False, encoding="cp1252")
    assert set(read_table(tmp_path / "t.csv").frame()["word"]) == set(words)


def test_a_table_in_a_zip_may_be_about_licences(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("licensed_drivers.csv", "a,b\n1,2\n3,4\n")
        archive.writestr("LICENSE.txt", "Free to use.")
    assert read_table(tmp_path / "t.zip").names == ["a", "b"]


QUICKLY = ("--target", "y", "--method", "cplr", "--clusters", "1", "--out", "m.cw")


@pytest.mark.parametrize("encoding", ["cp1250", "utf-8"])
def test_a_model_remembers_the_encoding(cli, encoding):
    rows = pd.DataFrame({"town": ["Łódź", "Gdańsk"] * 20, "y": np.tile([0, 10], 20) + np.linspace(0, 0.1, 40)})
    rows.to_csv("old.csv", index=False, encoding="cp1250")
    rows.to_csv("new.csv", index=False, encoding=encoding)
    cli("fit", "old.csv", "--encoding", "cp1250", *QUICKLY)
    assert_allclose(pd.read_csv(io.StringIO(cli("predict", "m.cw", "new.csv")[1]))["prediction"], rows["y"], atol=0.5)


def test_the_codes_of_labels_serve_in_options_and_new_rows(cli):
    rows = pd.DataFrame({"fuel": [1, 2, 9] * 20, "y": np.tile([0, 10, 5], 20) + np.linspace(0, 0.1, 60)})
    pyreadstat.write_sav(rows, "t.sav", variable_value_labels={"fuel": {1: "gas", 2: "oil", 9: "refused"}})
    rows.to_csv("t.csv", index=False)
    cli("fit", "t.sav", "--missing", "fuel=9", *QUICKLY)
    assert clusterwise.load("m.cw").summary()["columns"][0]["levels"] == ["gas", "oil", ""]
    assert_allclose(pd.read_csv(io.StringIO(cli("predict", "m.cw", "t.csv")[1]))["prediction"], rows["y"], atol=0.5)
