"""A file that may be larger than memory, as a sequence of tables."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clusterwise._data.sampling import Draw, sampling_generator
from clusterwise.exceptions import InputError
from clusterwise.files._options import Options
from clusterwise.files._parquet import frames, is_parquet, range_index, row_groups
from clusterwise.files._reading import checked_format, read_table
from clusterwise.files._source import TableSource
from clusterwise.files._table import Table
from clusterwise.files._text import text_tables
from clusterwise.files._totals import without_subtotals, without_total

Part = Callable[[], Iterator[Table]]
# Either makes a piece that needs some 100 to 200 MB while it is worked on, by the two rates below.
_PIECE_BYTES = 12_000_000
_PIECE_CELLS = 1_200_000  # about 10 MB of numbers
_BYTES_PER_CELL = 100  # at the peak of a fit in memory
_BYTES_PER_CHARACTER = 15  # the same, at some seven characters a cell
_LEAST_PIECE_ROWS = 100  # or the work for each column would outweigh that for the cells
_USUAL_MEMORY = 8e9  # a laptop's, where the system does not tell


def _memory() -> float:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else _USUAL_MEMORY
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and container_limit.read_text().strip().isdigit():
        return min(memory, int(container_limit.read_text()))
    return memory


def fits_in_memory(path: str | os.PathLike[str]) -> bool:
    """Estimate whether a fit to the whole file would need under half of the memory.

    It is always True for the formats that cannot be read in pieces, which are all but text and Parquet.
    """
    path = Path(path)
    if is_parquet(path):
        groups, schema = row_groups(path)
        return sum(n_rows for _, n_rows in groups) * len(schema) * _BYTES_PER_CELL < _memory() / 2
    source = TableSource.of(path)
    return source.format != "text" or source.size * _BYTES_PER_CHARACTER < _memory() / 2


def read_parts(path: str | os.PathLike[str], **options: Any) -> list[Part]:
    """Read a table a piece at a time.

    Parameters
    ----------
    path, **options
        As for `read_table`.

    Returns
    -------
    list of callable
        Functions that each yield some of the file's rows as tables. Parquet has one for each row group.
    """
    path = Path(path)
    stated = Options(**options)
    kind = checked_format(path, stated)
    blank = Table(pd.DataFrame(), [], decimal=stated.decimal, date_order=stated.date_order)
    parts: list[Part]
    if is_parquet(path):
        groups, schema = row_groups(path)
        index = range_index(path, schema)
        firsts = accumulate((n_rows for _, n_rows in groups), initial=0)
        parts = [
            partial(_parquet_tables, group, schema, None if index is None else index[first:], first, blank)
            for (group, n_rows), first in zip(groups, firsts, strict=False)
            if n_rows
        ]
    elif (source := TableSource.of(path)).size <= _PIECE_BYTES:
        return [partial(_whole, path, options, [])]
    elif kind != "text":
        note = f"Read the whole {kind} file into memory, as only text and unpacked Parquet can be read in pieces."
        return [partial(_whole, path, options, [note])]
    else:
        parts = [partial(_text_pieces, source, stated, blank)]
    if stated.n_data_lines:
        return parts
    parts = [*parts[:-1], partial(_last_part, parts)]
    return [partial(_first_part, parts), *parts[1:]]


def _whole(path: Path, options: dict[str, Any], notes: list[str]) -> Iterator[Table]:
    table = read_table(path, **options)
    yield replace(table, notes=[*notes, *table.notes])


def _first_part(parts: list[Part]) -> Iterator[Table]:
    """Skip the file's first row if it holds the totals of all the parts."""
    tables = parts[0]()
    for first in islice(tables, 1):
        later = islice((table for part in parts for table in part()), 1, None)
        rest = without_total(first, 0, later)
        yield rest if rest.cells is first.cells else replace(rest, places=range(1, len(first.cells)))
        del first, rest  # or they would stay in memory beside each later piece
    yield from tables


def _last_part(parts: list[Part]) -> Iterator[Table]:
    """Skip the file's last row if it holds the totals of all the parts."""
    tables = parts[-1]()
    last = next(tables, None)
    if last is None:
        raise InputError("It has no rows.")
    for table in tables:
        yield last
        last = table
    earlier = (table for table, _ in pairwise(table for part in parts for table in part()))
    yield without_total(last, -1, earlier)


def _parquet_tables(group: Any, schema: Any, index: pd.RangeIndex | None, first: int, blank: Table) -> Iterator[Table]:
    for cells in frames(group, schema, index, max(_PIECE_CELLS // len(schema), _LEAST_PIECE_ROWS)):
        yield replace(blank, cells=cells, notes=[], formats={}, places=range(first, first + len(cells)))
        first += len(cells)


def _text_pieces(source: TableSource, options: Options, table: Table) -> Iterator[Table]:
    """Each piece has the columns of the first, and inherits what the earlier ones showed of the conventions."""
    n_rows = 0
    for piece in text_tables(source, options, _PIECE_BYTES):
        table = replace(
            table,
            cells=piece.cells.reindex(columns=table.names, fill_value="") if n_rows else piece.cells,
            notes=piece.notes,
            delimiter=piece.delimiter,
            encoding=piece.encoding,
            usual_decimal=table.known_decimal or table.usual_decimal,
            places=range(n_rows, n_rows + len(piece.cells)),
        )
        table = without_subtotals(table)
        yield replace(table, places=range(n_rows, n_rows + len(table.cells)))
        n_rows += len(table.cells)


def sample_table(
    tables: Iterable[Table],
    most: int,
    seed: int = 0,
    *,
    usable: Callable[[Table], Any] | None = None,
    nominal: Callable[[Table], Collection[str]] | None = None,
) -> tuple[Table, int]:
    """Draw a uniform sample from a sequence of tables, holding only one of them at a time.

    A few rows are added for each level that the draw lacks, and for each column that it leaves constant.

    Parameters
    ----------
    tables : iterable of Table
        The pieces of one table.
    most : int
        The number of rows to draw.
    seed : int
        Fixes the draw.
    usable : callable, optional
        Gives a flag for each row of a piece. The other rows are not drawn, unless the whole table is.
    nominal : callable, optional
        Gives the names of the table's columns that hold levels, whatever they look like.

    Returns
    -------
    sample : Table
        The rows that were drawn, in their order.
    n_rows : int
        How many rows there were.
    """
    rng = sampling_generator(seed)
    draw = None
    notes: list[str] = []
    for table in tables:
        n_rows = len(table.cells)
        is_usable = np.ones(n_rows, dtype=bool) if usable is None else np.asarray(usable(table))
        if draw is None:
            first = replace(table, cells=table.cells.iloc[:0].copy())
            draw = Draw.of({"X": table.cells}, rng.random(n_rows), is_usable, most)
        else:
            draw += Draw.of({"X": table.cells}, rng.random(n_rows), is_usable, most, draw.crowded)
        notes += [note for note in table.notes if note not in notes]
    if draw is None:
        raise InputError("It has no rows.")
    sample, places = draw.finished(nominal(first) if nominal else ())
    return replace(first, cells=sample["X"].reset_index(drop=True), notes=notes, places=places), draw.n_rows
