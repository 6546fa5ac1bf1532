"""A file that may be larger than memory, as a run of tables."""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from clusterwise.exceptions import InputError
from clusterwise.files._cells import ENCODINGS, NOT_PARQUET, SPREADSHEETS, Layout, is_parquet, with_named_index
from clusterwise.files._table import Table, read_table, without_totals

Part = Callable[[], Iterator[Table]]
_PIECE_BYTES = 12_000_000
_PIECE_CELLS = 1_200_000
_GZIP_RATIO = 5
_BYTES_PER_CELL = 100  # at the peak of a fit in memory
_BYTES_PER_CHARACTER = 15


def _dataset(path: Path) -> Any:
    path.stat()
    try:
        # Or a whole row group, which may be the whole file, is read at once.
        options = pyarrow.dataset.ParquetFragmentScanOptions(
            pre_buffer=False, use_buffered_stream=True, buffer_size=2**20
        )
        parquet = pyarrow.dataset.ParquetFileFormat(default_fragment_scan_options=options)
        return pyarrow.dataset.dataset(path.resolve(), format=parquet, partitioning="hive")
    except (pa.ArrowException, OSError):
        raise InputError(NOT_PARQUET) from None


def _text_size(path: Path) -> int:
    return path.stat().st_size * (_GZIP_RATIO if path.suffix.lower() == ".gz" else 1)


def fits_in_memory(path: str | os.PathLike[str]) -> bool:
    """A rough guess whether a fit to the whole table would stay within half of this machine's memory."""
    path, limit = Path(path), Path("/sys/fs/cgroup/memory.max")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 8e9
    if limit.exists() and limit.read_text().strip().isdigit():
        memory = min(memory, int(limit.read_text()))
    if is_parquet(path):
        return bool((dataset := _dataset(path)).count_rows() * len(dataset.schema) * _BYTES_PER_CELL < memory / 2)
    return path.suffix.lower() in SPREADSHEETS or _text_size(path) * _BYTES_PER_CHARACTER < memory / 2


def read_parts(path: str | os.PathLike[str], *, sheet: str | None = None, decimal: str | None = None) -> list[Part]:
    """Functions that each yield some of the file's rows as tables. Parquet has one for each row group."""
    path = Path(path)
    if is_parquet(path) and sheet is None:
        dataset = _dataset(path)
        try:
            groups = [
                group
                for file in sorted(dataset.get_fragments(), key=lambda file: file.path)
                for group in file.split_by_row_group()
            ]
        except (pa.ArrowException, OSError):
            raise InputError(NOT_PARQUET) from None
        if not sum(group.count_rows() for group in groups):
            raise InputError("It has no rows.")
        return [partial(_parquet_tables, group, dataset.schema, decimal) for group in groups]
    if sheet is not None or path.suffix.lower() in SPREADSHEETS or _text_size(path) <= _PIECE_BYTES:
        return [lambda: iter([read_table(path, sheet=sheet, decimal=decimal)])]
    return [partial(_text_tables, path, decimal)]


def _parquet_tables(group: Any, schema: Any, decimal: str | None) -> Iterator[Table]:
    size = max(_PIECE_CELLS // len(schema), 100)
    nullable = {pa.int64(): pd.Int64Dtype(), pa.int32(): pd.Int32Dtype(), pa.bool_(): pd.BooleanDtype()}
    try:
        for batch in group.to_batches(schema=schema, batch_size=size, batch_readahead=0, use_threads=False):
            if len(batch):
                yield Table(with_named_index(batch.to_pandas(types_mapper=nullable.get)), [], None, decimal)
    except (pa.ArrowException, OSError):
        raise InputError(NOT_PARQUET) from None


def _blocks(stream: IO[str]) -> Iterator[str]:
    """Whole lines, and a few more while a quoted cell is open."""
    while block := stream.read(_PIECE_BYTES) + stream.readline():
        more, n_quotes = list[str](), block.count('"')
        while n_quotes % 2 and len(more) < 1000:
            more.append(stream.readline())
            n_quotes += more[-1].count('"')
        yield block + "".join(more)


def _text_tables(path: Path, decimal: str | None) -> Iterator[Table]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as raw:
            start = charset_normalizer.from_bytes(raw.read(2**20) + raw.readline()[:-1], cp_isolation=ENCODINGS).best()
            raw.seek(0)
            blocks = _blocks(io.TextIOWrapper(raw, start.encoding if start else "utf_8", newline=""))
            layout, body = Layout.find(next(blocks).lstrip("\ufeff"))
            (cells, notes), n_lines = layout.cells(body), body.count("\n")
            table = Table(cells, notes, layout.delimiter, decimal)
            for body in blocks:
                cells, n_lines = layout.cells(body, n_lines)[0], n_lines + body.count("\n")
                if not cells.empty:
                    yield table
                    usual = table.known_decimal or table.usual_decimal
                    table = Table(
                        cells.reindex(columns=table.names, fill_value=""), [], layout.delimiter, decimal, usual
                    )
            yield without_totals(table)
    except UnicodeError:
        raise InputError("Its later rows are not in the encoding of its first ones; save it as CSV in UTF-8.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("It is not a gzip file, or it is cut short; save it again.") from None


def sample_table(tables: Iterable[Table], most: int, seed: int = 0) -> tuple[Table, int]:
    """At most that many rows, drawn evenly from all the tables and in their order; and how many rows there were."""
    rng, n_rows, keys = np.random.default_rng(seed), 0, np.empty(0)
    for table in tables:
        if not n_rows:
            sample = replace(table, cells=table.cells.iloc[:0], notes=[])
        drawn, n_rows = rng.random(len(table.cells)), n_rows + len(table.cells)
        contenders = drawn < (keys.max() if len(keys) == most else 1)
        keys = np.append(keys, drawn[contenders])
        kept = np.sort(np.argsort(keys)[:most])
        cells = pd.concat([sample.cells, table.cells[contenders]], ignore_index=True).iloc[kept].reset_index(drop=True)
        sample, keys = replace(sample, cells=cells, notes=sample.notes + table.notes), keys[kept]
    return sample, n_rows
