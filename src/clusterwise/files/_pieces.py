"""A file that may be larger than memory, as a run of tables."""

import io
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, islice, pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from clusterwise._data.sampling import Draw, sampling_generator
from clusterwise.exceptions import InputError
from clusterwise.files._parquet import counted_index, frames, is_parquet, row_groups
from clusterwise.files._reading import check_options, read_table
from clusterwise.files._spreadsheet import is_spreadsheet
from clusterwise.files._table import Table
from clusterwise.files._text import Layout, decoding, opened
from clusterwise.files._totals import without_subtotals, without_total

Part = Callable[[], Iterator[Table]]
# Either makes a piece that needs some 100 to 200 MB while it is worked on, by the two rates below.
_PIECE_BYTES = 12_000_000
_PIECE_CELLS = 1_200_000  # about 10 MB of numbers
_BYTES_PER_CELL = 100  # at the peak of a fit in memory
_BYTES_PER_CHARACTER = 15  # the same, at some seven characters a cell
_LEAST_PIECE_ROWS = 100  # or the work for each column would outweigh that for the cells
_GZIP_RATIO = 5  # on the high side for tables, so that a doubtful file is streamed
_USUAL_MEMORY = 8e9  # a laptop's, where the system does not tell
_MOST_CELL_LINES = 1000  # beyond them, an odd quote is an inch mark and opens no cell


def _text_size(path: Path) -> int:
    return path.stat().st_size * (_GZIP_RATIO if path.suffix.lower() == ".gz" else 1)


def _memory() -> float:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else _USUAL_MEMORY
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and container_limit.read_text().strip().isdigit():
        return min(memory, int(container_limit.read_text()))
    return memory


def fits_in_memory(path: str | os.PathLike[str]) -> bool:
    """Guess whether a fit to the whole table would stay within half of the memory.

    Parameters
    ----------
    path : str or path
        A file, or a folder of Parquet files.

    Returns
    -------
    bool
        Always True for a spreadsheet, which cannot be read in pieces.
    """
    path = Path(path)
    if is_parquet(path):
        groups, schema = row_groups(path)
        return sum(n_rows for _, n_rows in groups) * len(schema) * _BYTES_PER_CELL < _memory() / 2
    return is_spreadsheet(path) or _text_size(path) * _BYTES_PER_CHARACTER < _memory() / 2


def read_parts(
    path: str | os.PathLike[str], *, sheet: str | None = None, decimal: str | None = None, date_order: str | None = None
) -> list[Part]:
    """Read a table a piece at a time.

    Parameters
    ----------
    path, sheet, decimal, date_order
        As for `read_table`.

    Returns
    -------
    list of callable
        Functions that each yield some of the file's rows as tables. Parquet has one for each row group.
    """
    path = Path(path)
    check_options(path, sheet, decimal, date_order)
    blank = Table(pd.DataFrame(), [], decimal=decimal, date_order=date_order)
    parts: list[Part]
    if is_parquet(path):
        groups, schema = row_groups(path)
        index = counted_index(path, schema)
        firsts = accumulate((n_rows for _, n_rows in groups), initial=0)
        parts = [
            partial(_parquet_tables, group, schema, None if index is None else index[first:], first, blank)
            for (group, n_rows), first in zip(groups, firsts, strict=False)
            if n_rows
        ]
    elif is_spreadsheet(path) or _text_size(path) <= _PIECE_BYTES:
        return [lambda: iter([read_table(path, sheet=sheet, decimal=decimal, date_order=date_order)])]
    else:
        parts = [partial(_text_tables, path, blank)]
    parts = [*parts[:-1], partial(_last_part, parts)]
    return [partial(_first_part, parts), *parts[1:]]


def _first_part(parts: list[Part]) -> Iterator[Table]:
    """Its first row may hold the totals of all the parts."""
    tables = parts[0]()
    for first in islice(tables, 1):
        later = islice((table for part in parts for table in part()), 1, None)
        rest = without_total(first, 0, later)
        yield rest if rest.cells is first.cells else replace(rest, places=range(1, len(first.cells)))
        del first, rest  # or they would stay in memory beside each later piece
    yield from tables


def _last_part(parts: list[Part]) -> Iterator[Table]:
    """Its last row may hold the totals of all the parts."""
    tables = parts[-1]()
    last = next(tables, None)
    if last is None:
        raise InputError("It has a header but no rows.")
    for table in tables:
        yield last
        last = table
    earlier = (table for table, _ in pairwise(table for part in parts for table in part()))
    yield without_total(last, -1, earlier)


def _parquet_tables(group: Any, schema: Any, index: pd.RangeIndex | None, first: int, blank: Table) -> Iterator[Table]:
    for cells in frames(group, schema, index, max(_PIECE_CELLS // len(schema), _LEAST_PIECE_ROWS)):
        yield replace(blank, cells=cells, notes=[], formats={}, places=range(first, first + len(cells)))
        first += len(cells)


def _blocks(stream: IO[str]) -> Iterator[tuple[str, bool]]:
    """Runs of whole rows, each with whether it is the last. The last is long enough to hold all of a footer."""
    ahead = stream.read(_PIECE_BYTES // 10)
    while ahead:
        lines = [ahead + stream.read(_PIECE_BYTES - len(ahead)) + stream.readline()]
        n_quotes = lines[0].count('"')
        while n_quotes % 2 and len(lines) < _MOST_CELL_LINES:
            lines.append(stream.readline())
            n_quotes += lines[-1].count('"')
        ahead = stream.read(_PIECE_BYTES // 10)
        if len(ahead) < _PIECE_BYTES // 10:
            lines.append(ahead)
            ahead = ""
        yield "".join(lines), not ahead


def _encoding(stream: IO[bytes]) -> str:
    """The first accent may come late, and only an accent tells the encodings apart."""
    runs = iter(lambda: stream.read(2**20) + stream.readline(), b"")
    telling = next((run for run in runs if not run.isascii() or b"\0" in run), b"")
    decoded = decoding(telling[: len(telling) // 2 * 2] if b"\0" in telling else telling)  # UTF-16 is in pairs
    stream.seek(0)
    return decoded.encoding if decoded else "utf_8"


def _text_tables(path: Path, blank: Table) -> Iterator[Table]:
    try:
        with opened(path) as stream:
            yield from _block_tables(_blocks(io.TextIOWrapper(stream, _encoding(stream), newline="")), blank)
    except UnicodeError:
        raise InputError("Its later rows are not in the encoding of its first ones; save it as CSV in UTF-8.") from None


def _block_tables(blocks: Iterator[tuple[str, bool]], blank: Table) -> Iterator[Table]:
    text, is_only = next(blocks, ("", True))
    layout, top = Layout.find(text)
    del text  # or the first block would stay in memory twice
    table = replace(blank, delimiter=layout.dialect.delimiter)
    notes = list(layout.header.notes)
    n_lines = 0
    n_rows = 0
    for body, is_last in chain([(top, is_only)], blocks):
        cells, row_notes = layout.cells(body, n_lines, is_last)
        notes += row_notes
        n_lines += body.count("\n")
        if cells.empty:
            continue
        table = replace(
            table,
            cells=cells.reindex(columns=table.names, fill_value="") if n_rows else cells,
            notes=notes,
            usual_decimal=table.known_decimal or table.usual_decimal,
            places=range(n_rows, n_rows + len(cells)),
        )
        table = without_subtotals(table)
        yield replace(table, places=range(n_rows, n_rows + len(table.cells)))
        notes = []
        n_rows += len(table.cells)


def sample_table(
    tables: Iterable[Table],
    most: int,
    seed: int = 0,
    *,
    usable: Callable[[Table], Any] | None = None,
    nominal: Callable[[Table], Collection[str]] | None = None,
) -> tuple[Table, int]:
    """Draw rows evenly from a run of tables, holding only one of them at a time.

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
