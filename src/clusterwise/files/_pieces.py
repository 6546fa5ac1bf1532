"""A file that may be larger than memory, as a run of tables."""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from clusterwise.exceptions import InputError
from clusterwise.files._cells import SPREADSHEETS, Layout, decoding
from clusterwise.files._parquet import frames, is_parquet, row_groups
from clusterwise.files._table import Table, read_table, without_totals

Part = Callable[[], Iterator[Table]]
_PIECE_BYTES = 12_000_000
_PIECE_CELLS = 1_200_000
_GZIP_RATIO = 5
_BYTES_PER_CELL = 100  # at the peak of a fit in memory
_BYTES_PER_CHARACTER = 15


def _text_size(path: Path) -> int:
    return path.stat().st_size * (_GZIP_RATIO if path.suffix.lower() == ".gz" else 1)


def fits_in_memory(path: str | os.PathLike[str]) -> bool:
    """A rough guess whether a fit to the whole table would stay within half of this machine's memory."""
    path, limit = Path(path), Path("/sys/fs/cgroup/memory.max")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 8e9
    if limit.exists() and limit.read_text().strip().isdigit():
        memory = min(memory, int(limit.read_text()))
    if is_parquet(path):
        groups, schema = row_groups(path)
        return sum(n_rows for _, n_rows in groups) * len(schema) * _BYTES_PER_CELL < memory / 2
    return path.suffix.lower() in SPREADSHEETS or _text_size(path) * _BYTES_PER_CHARACTER < memory / 2


def read_parts(path: str | os.PathLike[str], *, sheet: str | None = None, decimal: str | None = None) -> list[Part]:
    """Functions that each yield some of the file's rows as tables. Parquet has one for each row group."""
    path = Path(path)
    parts: list[Part]
    if is_parquet(path) and sheet is None:
        groups, schema = row_groups(path)
        firsts = accumulate((n_rows for _, n_rows in groups), initial=0)
        parts = [
            partial(_parquet_tables, group, schema, first, decimal)
            for (group, n_rows), first in zip(groups, firsts, strict=False)
            if n_rows
        ]
    elif sheet is not None or path.suffix.lower() in SPREADSHEETS or _text_size(path) <= _PIECE_BYTES:
        return [lambda: iter([read_table(path, sheet=sheet, decimal=decimal)])]
    else:
        parts = [partial(_text_tables, path, decimal)]
    return [*parts[:-1], partial(_last_part, parts)]


def _last_part(parts: list[Part]) -> Iterator[Table]:
    """Its last row may hold the totals of all the parts."""
    tables = parts[-1]()
    last = next(tables)
    for table in tables:
        yield last
        last = table
    earlier = (table for table, _ in pairwise(table for part in parts for table in part()))
    yield without_totals(last, earlier)


def _parquet_tables(group: Any, schema: Any, first: int, decimal: str | None) -> Iterator[Table]:
    for cells in frames([group], schema, max(_PIECE_CELLS // len(schema), 100)):
        yield Table(cells, [], None, decimal, places=range(first, first := first + len(cells)))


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
            # The first accent may come late, and only an accent tells the encodings apart.
            runs = iter(lambda: raw.read(2**20) + raw.readline(), b"")
            telling = next((run for run in runs if not run.isascii() or b"\0" in run), b"")
            decoded = decoding(telling[: len(telling) // 2 * 2] if b"\0" in telling else telling)  # UTF-16 is in pairs
            raw.seek(0)
            blocks = _blocks(io.TextIOWrapper(raw, decoded.encoding if decoded else "utf_8", newline=""))
            layout, body = Layout.find(next(blocks).lstrip("\ufeff"))
            (cells, notes), n_lines = layout.cells(body), body.count("\n")
            table, first = Table(cells, notes, layout.delimiter, decimal), len(cells)
            yield table
            for body in blocks:
                cells, n_lines = layout.cells(body, n_lines)[0], n_lines + body.count("\n")
                if not cells.empty:
                    table = replace(
                        table,
                        cells=cells.reindex(columns=table.names, fill_value=""),
                        notes=[],
                        usual_decimal=table.known_decimal or table.usual_decimal,
                        places=range(first, first := first + len(cells)),
                    )
                    yield table
    except UnicodeError:
        raise InputError("Its later rows are not in the encoding of its first ones; save it as CSV in UTF-8.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("It is not a gzip file, or it is cut short; save it again.") from None


def sample_table(tables: Iterable[Table], most: int, seed: int = 0) -> tuple[Table, int]:
    """At most that many rows, drawn evenly from all the tables and in their order; and how many rows there were."""
    rng, n_rows, keys = np.random.default_rng(seed), 0, np.empty(0)
    for table in tables:
        if not n_rows:
            sample, places = replace(table, cells=table.cells.iloc[:0], notes=[]), np.empty(0, np.int64)
        drawn, n_rows = rng.random(len(table.cells)), n_rows + len(table.cells)
        contenders = drawn < (keys.max() if len(keys) == most else 1)
        keys = np.append(keys, drawn[contenders])
        kept = np.sort(np.argsort(keys)[:most])
        cells = pd.concat([sample.cells, table.cells[contenders]], ignore_index=True).iloc[kept].reset_index(drop=True)
        places = np.append(places, n_rows - len(drawn) + np.flatnonzero(contenders))[kept]
        sample, keys = replace(sample, cells=cells, notes=sample.notes + table.notes, places=places), keys[kept]
    return sample, n_rows
