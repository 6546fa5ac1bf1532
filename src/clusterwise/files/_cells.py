"""From a file to a frame of its cells, with the header found and nothing yet converted."""

import csv
import gzip
import io
import math
import zlib
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import python_calamine

from clusterwise._core.words import count, listing
from clusterwise._data import spelling
from clusterwise.exceptions import InputError
from clusterwise.files._parquet import frames, is_parquet, row_groups

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_DELIMITERS = [",", ";", "\t", "|"]
_HEAD_LINES = 100
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_cells(path: Path, sheet: str | None) -> tuple[pd.DataFrame, str | None, list[str]]:
    """The cells, the delimiter of a text file, and notes on what was passed over."""
    suffix = path.suffix.lower()
    if sheet is not None and suffix not in SPREADSHEETS:
        raise InputError("Only a spreadsheet has sheets; leave that option out.")
    if is_parquet(path):
        groups, schema = row_groups(path)
        return next(frames([group for group, _ in groups], schema)), None, []
    content = path.read_bytes()
    if suffix in SPREADSHEETS:
        cells, notes = _spreadsheet(content, sheet)
        return cells, None, notes
    return _delimited(_text(content, compressed=suffix == ".gz"))


def _spreadsheet(content: bytes, sheet: str | None) -> tuple[pd.DataFrame, list[str]]:
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"There is no sheet {sheet!r}; the sheets are {listing(book.sheet_names, 12)}.")
        sheets = {name: book.get_sheet_by_name(name) for name in ([sheet] if sheet else book.sheet_names)}
    except python_calamine.CalamineError:
        raise InputError("It is not a spreadsheet, or it is damaged or protected; save it again.") from None
    tables = [name for name, cells in sheets.items() if cells.height > 1 and cells.width > 1] or list(sheets)
    grid = [[_spreadsheet_cell(cell) for cell in row] for row in sheets[tables[0]].to_python()]
    header = _header_position([[str(cell) for cell in row] for row in grid[:_HEAD_LINES]])
    cells, notes = _labelled(pd.DataFrame(grid[header + 1 :], dtype=object), grid[header], header)
    if len(tables) > 1:
        notes.append(f"Read the sheet {tables[0]!r}, and not {listing(tables[1:])}.")
    return cells, notes


def _spreadsheet_cell(cell: Any) -> Any:
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell


def decoding(content: bytes) -> charset_normalizer.CharsetMatch | None:
    """The first encoding that can read it. Ranked by how much they look like prose, tables of symbols go wrong."""
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    return min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)


def _text(content: bytes, compressed: bool) -> str:
    try:
        content = gzip.decompress(content) if compressed else content
    except (OSError, EOFError, zlib.error):
        raise InputError("It is not a gzip file, or it is cut short; save it again.") from None
    decoded = decoding(content)
    if decoded is None or "\0" in str(decoded):
        raise InputError(
            "It is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV in UTF-8, or give it the "
            "extension of its format."
        )
    return str(decoded).lstrip("\ufeff")


def _delimited(text: str) -> tuple[pd.DataFrame, str, list[str]]:
    layout, body = Layout.find(text)
    cells, notes = layout.cells(body)
    return cells, layout.delimiter, notes


@dataclass(frozen=True)
class Layout:
    """Of a text file: its header is its record number `header`, and ends on line `n_lines`."""

    delimiter: str
    names: list[str]
    header: int
    n_lines: int

    @classmethod
    def find(cls, text: str) -> tuple["Layout", str]:
        """Also gives the text below the header."""
        stream = io.StringIO(text[:4_000_000], newline="")
        head = list(islice(stream, _HEAD_LINES))
        sample = "".join(line[:2000].rstrip("\r\n") + "\n" for line in head if line.strip())
        dialect = clevercsv.Sniffer().sniff(sample, delimiters=_DELIMITERS) if sample else None
        delimiter = (dialect and dialect.delimiter) or ","
        reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        try:
            records = [(record, reader.line_num) for record in reader]
        except csv.Error:
            raise InputError("A cell near the top is enormous; look for a quote that is never closed.") from None
        header = _header_position([record for record, _ in records])
        names, n_lines = records[header]
        below = [record for record, _ in records[header + 1 : -1] if record]
        if len(below) > 1 and all(len(record) == len(names) + 1 for record in below):
            # Rows may end in a delimiter, and R gives its column of row labels no name.
            names = ["", *names] if any(record[-1].strip() for record in below) else [*names, ""]
        return cls(delimiter, names, header, n_lines), text[sum(map(len, head[:n_lines])) :]

    def cells(self, body: str, lines_before: int = 0) -> tuple[pd.DataFrame, list[str]]:
        return _labelled(
            _parse_body(body, self.delimiter, len(self.names), self.n_lines + lines_before), self.names, self.header
        )


def _parse_body(body: str, delimiter: str, width: int, lines_above: int) -> pd.DataFrame:
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if row.text.replace(delimiter, "").strip():
            ragged.append(row)
            return "error"
        return "skip"

    if not body.strip():
        return pd.DataFrame()
    positions = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body.encode()),
            pyarrow.csv.ReadOptions(column_names=positions, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise InputError("Its rows cannot be told apart; look for a quote that is never closed.") from None
        row = ragged[0]
        raise InputError(
            f"Line {lines_above + row.number} ({row.text[:40]!r}) has {count(row.actual_columns, 'cell')} "
            f"where the header has {width}; mend or remove that line."
        ) from None
    cells = table.to_pandas(types_mapper={pa.string(): spelling.TEXT}.get)
    if '"' in body:
        _refuse_swallowed_rows(cells.iloc[:, -1], delimiter, width, closed=body.rstrip().endswith('"'))
        cells = cells.apply(lambda column: column.str.replace(r'^ +"(.*)" *$', r"\1", regex=True))
    return cells


def _refuse_swallowed_rows(last_column: pd.Series, delimiter: str, width: int, closed: bool) -> None:
    """A stray quote in the last column turns the lines after it into one cell, and leaves no row ragged."""
    for row, cell in last_column[last_column.str.contains("[\r\n]")].items():
        lines = cell.strip().splitlines()[1:]
        like_rows = len(lines) > 1 and all(line.count(delimiter) == width - 1 for line in lines)
        if like_rows or (lines and row == len(last_column) - 1 and not closed):
            raise InputError(f"Row {row + 1} has a quote that is never closed ({cell[:30]!r}); close or remove it.")


def _header_position(rows: list[list[str]]) -> int:
    """The first row that is about as full as the table below it. Titles above it are narrower."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise InputError("It is empty.")
    widths = Counter(len(row) for row, n in zip(rows, filled, strict=True) if n)
    width = max(widths, key=lambda each: (widths[each], each))
    fullest = max(n for row, n in zip(rows, filled, strict=True) if len(row) == width)
    # A header may lack a name for a column of row labels, and a title has one or two cells.
    least = fullest - 1 if fullest <= 4 else max(3, 0.6 * fullest)
    return next(
        position
        for position, (row, n) in enumerate(zip(rows, filled, strict=True))
        if n >= max(least, min(fullest, 2)) and (len(row) >= width - 1 or n > 2)
    )


def _labelled(body: pd.DataFrame, header: list[Any], rows_above: int) -> tuple[pd.DataFrame, list[str]]:
    """Name the columns, and drop the rows and unnamed columns that hold nothing."""
    names = [" ".join(str(name).split()) for name in header]
    if body.empty:
        body = pd.DataFrame(columns=range(len(names)))
    filled = body.apply(lambda column: spelling.tidy(column) != "").astype(bool)
    kept = [position for position, name in enumerate(names) if name or filled.iloc[:, position].any()]
    cells = body.iloc[filled.any(axis=1).to_numpy(dtype=bool), kept].reset_index(drop=True)
    cells.columns = pd.Index([names[position] or f"(column {position + 1})" for position in kept])
    if cells.columns.has_duplicates:
        raise InputError(f"Two columns are named {cells.columns[cells.columns.duplicated()][0]!r}; rename one.")
    notes = [f"Passed over {count(rows_above, 'line')} above the header."] if rows_above else []
    return cells, notes
