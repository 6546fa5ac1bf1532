"""A Parquet file, or a folder of them, as frames."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from clusterwise._core.words import listing
from clusterwise.exceptions import InputError

PARQUET = (".parquet", ".pq")
# Nullable types keep integers from becoming floats where a value is missing.
_NULLABLE = {pa.bool_(): pd.BooleanDtype()} | {
    pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
    for name in (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
}
_UNNAMED_INDEX = "__index_level_"  # how pandas starts the name of an index that has none
# What an int64 holds and writes back the same, unlike 007; or the folder for missing values.
_WHOLE_PARTITION = re.compile("0|-?[1-9][0-9]{0,17}|__HIVE_DEFAULT_PARTITION__")
_TABLE_LOGS = {"Delta Lake": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}
_BUFFER_BYTES = 2**20  # without a buffer a whole row group, which may be the whole file, is read at once


def is_parquet(path: Path) -> bool:
    """Tell whether a path is read as Parquet: a folder is, and so is a name that ends in .parquet or .pq."""
    return path.suffix.lower() in PARQUET or path.is_dir()


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError):
        raise InputError("It is not a Parquet file or a folder of them, or it is damaged; save it again.") from None


def row_groups(path: Path) -> tuple[list[tuple[Any, int]], pa.Schema]:
    """Each row group with its number of rows, and a schema that holds them all."""
    path.stat()  # so that a missing file is reported as missing, and not as damaged
    _refuse_managed_table(path.resolve())
    with _reading():
        dataset = _dataset(path.resolve())
        files = sorted(dataset.get_fragments(), key=lambda file: file.path)
        groups = [(group, group.row_groups[0].num_rows) for file in files for group in file.split_by_row_group()]
        if not any(n_rows for _, n_rows in groups):
            raise InputError("It has no rows.")
        return groups, _common_schema(dataset.schema, files)


def _refuse_managed_table(path: Path) -> None:
    """Such a table keeps the files of deleted and replaced rows, and only its log tells which ones still count."""
    if not path.is_dir():
        return
    # A partition's folder, or Iceberg's folder of data, lies below the log.
    root = next(folder for folder in [path, *path.parents] if "=" not in folder.name)
    for kind, pattern in _TABLE_LOGS.items():
        is_below = kind == "Iceberg" and root.name == "data" and any(root.parent.glob(pattern))
        if is_below or any(root.glob(pattern)) or any(path.glob(f"**/{pattern}")):
            raise InputError(
                f"It holds files of a table in the {kind} format, which keeps its deleted rows; read that with its own "
                "library, and save the rows as plain Parquet."
            )


def _dataset(path: Path) -> pyarrow.dataset.Dataset:
    parquet = pyarrow.dataset.ParquetFileFormat(
        # In nanoseconds, the default, Spark's dates wrap round after the year 2262.
        read_options=pyarrow.dataset.ParquetReadOptions(coerce_int96_timestamp_unit="us"),
        default_fragment_scan_options=pyarrow.dataset.ParquetFragmentScanOptions(
            pre_buffer=False, use_buffered_stream=True, buffer_size=_BUFFER_BYTES
        ),
    )
    dataset = pyarrow.dataset.dataset(path, format=parquet)
    if keys := _partition_keys(path, dataset):
        partitioning = pyarrow.dataset.partitioning(pa.schema(keys), flavor="hive")
        return pyarrow.dataset.dataset(path, format=parquet, partitioning=partitioning)
    return dataset


def _partition_keys(root: Path, dataset: pyarrow.dataset.Dataset) -> dict[str, pa.DataType]:
    """The columns that only the key=value folders below `root` hold. Polars also keeps them in the files."""
    values = defaultdict(set)
    for file in dataset.files:
        for folder in Path(file).relative_to(root).parent.parts:
            key, equals, value = folder.partition("=")
            if equals and unquote(key) not in dataset.schema.names:
                values[unquote(key)].add(value)
    return {
        key: pa.int64() if all(map(_WHOLE_PARTITION.fullmatch, each)) else pa.string() for key, each in values.items()
    }


def _common_schema(first: pa.Schema, files: list[Any]) -> pa.Schema:
    """By default, Arrow reads every file as if it had the first one's columns and types."""
    schema = first
    for file in files[1:]:
        pair = f"Its files {Path(files[0].path).name} and {Path(file.path).name}"
        odd = {*file.physical_schema.names} ^ {*files[0].physical_schema.names}
        if named := sorted(name for name in odd if not name.startswith(_UNNAMED_INDEX)):
            raise InputError(f"{pair} do not both have {listing(named)}; give all files the same columns.")
        try:
            schema = pa.unify_schemas([schema, file.physical_schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"{pair} differ in a column's type ({error}); save them with the same types.") from None
    return schema if schema == first else schema.remove_metadata()


def read_parquet(path: Path) -> pd.DataFrame:
    groups, schema = row_groups(path)
    with _reading():
        rows = pa.concat_tables(group.to_table(schema=schema) for group, _ in groups)
        return _frame(rows, range_index(path, schema))


def read_compressed_parquet(content: bytes) -> pd.DataFrame:
    with _reading():
        return _frame(pyarrow.parquet.read_table(pa.BufferReader(content)), None)


def range_index(path: Path, schema: pa.Schema) -> pd.RangeIndex | None:
    """An index such as the years 1990 to 2020, of which pandas stores only the ends. A folder reorders the rows."""
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and path.is_file():
            return pd.RangeIndex(index["start"], index["stop"], index["step"], name=index["name"])
    return None


def frames(group: Any, schema: pa.Schema, index: pd.RangeIndex | None, most_rows: int) -> Iterator[pd.DataFrame]:
    """The rows of one row group, so many at a time. `index` is its share of the `range_index`."""
    first = 0
    with _reading():
        for batch in group.to_batches(schema=schema, batch_size=most_rows, batch_readahead=0, use_threads=False):
            if len(batch):
                yield _frame(batch, None if index is None else index[first : first + len(batch)])
            first += len(batch)


def _exact_type(kind: pa.DataType) -> Any:
    """Lists and records stay in Arrow's form, where their whole numbers keep every digit beside a null."""
    return pd.ArrowDtype(kind) if pa.types.is_nested(kind) else _NULLABLE.get(kind)


def _frame(rows: pa.Table | pa.RecordBatch, counted: pd.RangeIndex | None) -> pd.DataFrame:
    """With one level of names, and the named levels of pandas' index as columns."""
    frame = rows.to_pandas(types_mapper=_exact_type)
    stored = (rows.schema.pandas_metadata or {}).get("index_columns", ())
    if any(isinstance(level, dict) for level in stored):
        frame.index = counted if counted is not None and len(counted) == len(frame) else pd.RangeIndex(len(frame))
    frame.columns = pd.Index([_flat_name(label) for label in frame.columns])
    index = frame.index
    frame = frame.reset_index(drop=True)
    for level, label in reversed(list(enumerate(index.names))):
        name = _flat_name(label)
        values = pd.Series(index.get_level_values(level))
        if label is not None and not (name in frame and frame[name].astype(object).equals(values.astype(object))):
            frame.insert(0, f"{name} (index)" if name in frame else name, values)
    return frame.drop(columns=[name for name in frame if name.startswith(_UNNAMED_INDEX)])


def _flat_name(label: Any) -> str:
    return " ".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)
