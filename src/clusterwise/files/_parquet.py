"""A Parquet file, or a folder of them, as frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from clusterwise._core.words import listing
from clusterwise.exceptions import InputError

PARQUET = (".parquet", ".pq")
# Or a gap would turn whole numbers into floats.
_NULLABLE = {pa.bool_(): pd.BooleanDtype()} | {
    pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
    for name in (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
}


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET or path.is_dir()


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError):
        raise InputError("It is not a Parquet file or a folder of them, or it is damaged; save it again.") from None


def row_groups(path: Path) -> tuple[list[tuple[Any, int]], pa.Schema]:
    """Each row group with its number of rows, and a schema that holds them all."""
    path.stat()
    # Or a whole row group, which may be the whole file, is read at once.
    options = pyarrow.dataset.ParquetFragmentScanOptions(pre_buffer=False, use_buffered_stream=True, buffer_size=2**20)
    with _reading():
        parquet = pyarrow.dataset.ParquetFileFormat(default_fragment_scan_options=options)
        dataset = pyarrow.dataset.dataset(path.resolve(), format=parquet, partitioning="hive")
        files = sorted(dataset.get_fragments(), key=lambda file: file.path)
        groups = [(group, group.count_rows()) for file in files for group in file.split_by_row_group()]
        if not any(n_rows for _, n_rows in groups):
            raise InputError("It has no rows.")
        return groups, _common_schema(dataset.schema, files)


def _common_schema(first: pa.Schema, files: list[Any]) -> pa.Schema:
    """Left to itself, Arrow reads every file as if it had the first one's columns and types."""
    schema = first
    for file in files[1:]:
        pair = f"Its files {Path(files[0].path).name} and {Path(file.path).name}"
        odd = {*file.physical_schema.names} ^ {*files[0].physical_schema.names}
        if named := sorted(name for name in odd if not name.startswith("__index_level_")):
            raise InputError(f"{pair} do not both have {listing(named)}; give all files the same columns.")
        try:
            schema = pa.unify_schemas([schema, file.physical_schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"{pair} differ in a column's type ({error}); save them with the same types.") from None
    return schema if schema == first else schema.remove_metadata()


def frames(groups: list[Any], schema: pa.Schema, most_rows: int | None = None) -> Iterator[pd.DataFrame]:
    """One frame of all the groups' rows, or frames of at most so many."""
    with _reading():
        if most_rows is None:
            pieces = iter([pa.concat_tables(group.to_table(schema=schema) for group in groups)])
        else:
            options = {"batch_size": most_rows, "batch_readahead": 0, "use_threads": False}
            pieces = (batch for group in groups for batch in group.to_batches(schema=schema, **options))
        for piece in filter(len, pieces):
            frame = piece.to_pandas(types_mapper=_NULLABLE.get)
            frame = frame.reset_index(drop=not any(frame.index.names)).rename(columns=str)
            yield frame.drop(columns=[name for name in frame if name.startswith("__index_level_")])
