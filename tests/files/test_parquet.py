"""Parquet as pandas, polars and Spark write it."""

import datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from saved_tables import X

from clusterwise import InputError
from clusterwise.files import read_parts, read_table


def whole_and_in_parts(path):
    """The table, which must be the same when it is read in parts."""
    whole = read_table(path)
    pieces = pd.concat([table.cells for part in read_parts(path) for table in part()], ignore_index=True)
    pd.testing.assert_frame_equal(pieces, whole.cells, check_dtype=False)
    return whole


def test_the_files_of_a_parquet_folder_may_differ_in_types_but_not_in_columns(tmp_path):
    pd.DataFrame({"size": [1, 2], "town": None}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"size": [2.5, 3], "town": "Bern"}, index=[7, 3]).to_parquet(tmp_path / "b.parquet")
    frame = read_table(tmp_path).frame()
    assert frame.to_dict("list") == {"size": [1, 2, 2.5, 3], "town": ["", "", "Bern", "Bern"]}
    pd.DataFrame({"Size": [4], "town": "Bern"}).to_parquet(tmp_path / "c.parquet")
    with pytest.raises(InputError, match=r"c\.parquet do not both have 'Size' and 'size'"):
        read_table(tmp_path)


@pytest.mark.parametrize("writer", ["pandas", "polars"])
def test_partitions_keep_their_spelling(tmp_path, writer):
    columns = {"k": ["007", "012", "a/b c"], "year": [2020, 2021, 2022], "x": [1.5, 2.5, 3.5]}
    folder = tmp_path / "run=3" / "parts"
    if writer == "pandas":
        pd.DataFrame(columns).to_parquet(folder, partition_cols=["k", "year"])
    else:
        pl.DataFrame(columns).write_parquet(folder, partition_by=["k", "year"], mkdir=True)
    assert whole_and_in_parts(folder).cells.to_dict("list") == columns
    one_file = min(folder.rglob("*.parquet"))
    assert whole_and_in_parts(one_file).names == (["x"] if writer == "pandas" else list(columns))


def test_far_dates_from_spark(tmp_path):
    days = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1), datetime.datetime(2024, 1, 1)]
    path = tmp_path / "spark.parquet"
    pyarrow.parquet.write_table(pa.table({"end": days}), path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert list(whole_and_in_parts(path).frame()["end"]) == days


@pytest.mark.parametrize("keys", [["a", "b", "c", "d"], [2020, 2021, 2022, 2023]])
@pytest.mark.parametrize("drop", [True, False])
def test_a_named_index_is_one_column(tmp_path, keys, drop):
    frame = pd.DataFrame({"key": keys, "x": X[:4]})
    frame.set_index("key", drop=drop).to_parquet(tmp_path / "t.parquet", row_group_size=3)
    assert whole_and_in_parts(tmp_path / "t.parquet").cells.to_dict("list") == frame.to_dict("list")


def test_two_levels_of_names_are_joined(tmp_path):
    frame = pd.DataFrame({"site": ["a", "a", "b"], "x": [1.0, 3, 5]})
    frame.groupby("site").agg(["mean", "max"]).to_parquet(tmp_path / "t.parquet")
    cells = whole_and_in_parts(tmp_path / "t.parquet").cells
    assert cells.to_dict("list") == {"site": ["a", "b"], "x mean": [2, 5], "x max": [3, 5]}
