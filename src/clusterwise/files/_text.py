"""A text file as cells. CleverCSV finds the delimiter and the quotes, and Arrow splits the rows."""

import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import IO, Any, cast

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from clusterwise._data import spelling
from clusterwise.exceptions import InputError
from clusterwise.files._rows import HEAD_ROWS, Header, Row, data_rows, find_header

_DELIMITERS = [",", ";", "\t", "|"]
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of strictness; given all, the detector guesses wrong
_HEAD_CHARACTERS = 4_000_000  # room for the first rows of a table with thousands of columns
_SNIFFED_CHARACTERS = 600  # of each line; the sniffer's time grows with the cells that it is shown
_LONG_QUOTED_CELL = re.compile(r'(^|[,;\t|])"(?:[^"\\]|""|\\[^"]){60,}+"(?=[,;\t|\r\n]|$)', re.MULTILINE)
_MOST_HEAD_LINES = 10_000  # where the first rows' cells run over many lines
_BLOCK_BYTES = 2**24  # Arrow cannot read a row that is longer than its block
_MOST_RAGGED = 10_000  # more are not remarks, and keeping them all would fill the memory


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield cast(IO[bytes], stream)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("It is not a gzip file, or it is cut short; save it again.") from None


def decoding(content: bytes) -> charset_normalizer.CharsetMatch | None:
    """The first encoding that can read it. Ranked by how much they look like prose, tables of symbols go wrong."""
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    return min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)


def read_text(path: Path) -> str:
    with opened(path) as stream:
        decoded = decoding(stream.read())
    if decoded is None or "\0" in str(decoded):
        raise InputError(
            "It is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV in UTF-8, or give it the "
            "extension of its format."
        )
    return str(decoded)


@dataclass(frozen=True)
class Dialect:
    """A space as the delimiter stands for any run of spaces and tabs."""

    delimiter: str
    quote: str = '"'
    escape: str | None = None

    @classmethod
    def sniff(cls, lines: list[str], delimiters: list[str]) -> "Dialect":
        # Prose in quotes has commas, apostrophes and line ends that would outvote the table's own marks.
        lines = _LONG_QUOTED_CELL.sub(r'\1"text"', "".join(lines)).splitlines()
        sample = "".join([line[:_SNIFFED_CHARACTERS] + "\n" for line in lines if line.strip()][:HEAD_ROWS])
        if plain := _only_delimiter(sample, delimiters):
            return cls(plain)
        import clevercsv  # which takes a tenth of a short run to import

        found = clevercsv.Sniffer().sniff(sample, delimiters=delimiters) if sample else None
        if found is None:
            return cls(",")
        # The first quote may come after the sample. Of the sniffer's many escapes, programs write only the backslash.
        escape = "\\" if found.escapechar == "\\" else None
        has_double_quotes = re.search(r'(?m)(?:^|[,;\t|])"', sample)  # beside which single ones are apostrophes
        return cls(found.delimiter or ",", '"' if has_double_quotes else found.quotechar or '"', escape)

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        if self.delimiter == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
            strict=strict,
        )


def _only_delimiter(sample: str, delimiters: list[str]) -> str | None:
    """Where there is nothing to guess: no quote, no escape, and one mark that parts all lines alike."""
    present = [mark for mark in delimiters if mark in sample]
    if len(present) != 1 or present == [" "] or re.search(r"""["'~\\]""", sample):
        return None
    return present[0] if len({line.count(present[0]) for line in sample.splitlines()}) == 1 else None


@dataclass(frozen=True)
class Layout:
    """Of a text file, whose data start below line `n_lines`."""

    dialect: Dialect
    header: Header
    n_lines: int

    @classmethod
    def find(cls, text: str) -> tuple["Layout", str]:
        """Also gives the text below the header."""
        text = text.removeprefix("\ufeff")
        head = _head(text[:_HEAD_CHARACTERS])
        layout = cls._under(Dialect.sniff(head, _DELIMITERS), head)
        # Spaces also stand inside cells, so they are offered only where no other delimiter splits the first line.
        if layout.header.width == 1 or layout.header.notes:
            layout = cls._spaced(head, layout) or cls._one_column(head, layout) or layout
        return layout, text[sum(map(len, head[: layout.n_lines])) :]

    @classmethod
    def _under(cls, dialect: Dialect, head: list[str]) -> "Layout":
        reader = dialect.reader(head)
        rows = []
        line_ends = [0]
        try:
            for row in islice(reader, HEAD_ROWS):
                rows.append(row)
                line_ends.append(reader.line_num)
        except csv.Error:
            raise InputError("A cell near the top is enormous; look for a quote that is never closed.") from None
        header = find_header(_uncommented(rows) if dialect.delimiter == " " else rows)
        return cls(dialect, header, line_ends[header.n_rows])

    @classmethod
    def _spaced(cls, head: list[str], other: "Layout") -> "Layout | None":
        """The layout with spaces between the cells, if it gives a better table than the `other`."""
        dialect = Dialect.sniff([" ".join(line.split()) + "\n" for line in head], [*_DELIMITERS, " "])
        if dialect.delimiter != " ":
            return None
        layout = cls._under(dialect, head)
        if other.header.width > 1:
            return layout if 0 < layout.n_lines < other.n_lines else None
        if not layout.header.numeric:
            return None
        rows = [row for row in dialect.reader(head) if row]
        # One column of cells such as 5 Jan 2024 has a name of one word, and one such as 3 kg repeats its unit.
        has_one_name = len(rows[0]) == 1 and any(map(str.isdigit, "".join(rows[1]))) and bool(other.header.numeric)
        words = [{row[at] for row in rows[1:] if len(row) == 2} for at in {0, 1} - {*layout.header.numeric}]
        has_unit = layout.header.width == 2 and any(len(each) == 1 for each in words)
        return None if has_one_name or has_unit else layout

    @classmethod
    def _one_column(cls, head: list[str], other: "Layout") -> "Layout | None":
        """A single column with decimal commas has no semicolon to show for its delimiter."""
        are_numbers = all(re.fullmatch(r"(?:-?[\d.]+(?:,\d+)?)?\s*", line) for line in head[1:])
        if len(other.header.names) == 2 and "," not in head[0] and are_numbers:
            return cls._under(Dialect(";"), head)
        return None

    def cells(self, body: str, lines_before: int = 0, is_last: bool = True) -> tuple[pd.DataFrame, list[str]]:
        """The data in a stretch of the text below the header, and notes on its other rows."""
        first_line = self.n_lines + lines_before + 1
        rows, ragged, n_rows = _split(body, self.dialect, len(self.header.names), first_line)
        if self.dialect.quote in body and n_rows < _n_lines(body):
            _check_quotes(body, self.dialect, lines_before)
        return data_rows(rows, self.header, ragged, is_last)


def _head(text: str) -> list[str]:
    """The lines of the first rows. A line that ends within quotes ends no row."""
    lines = []
    n_rows = 0
    n_quotes = 0
    for line in islice(io.StringIO(text, newline=""), _MOST_HEAD_LINES):
        lines.append(line)
        n_quotes += line.count('"')
        n_rows += n_quotes % 2 == 0
        if n_rows == HEAD_ROWS:
            break
    return lines


def _uncommented(rows: list[list[str]]) -> list[list[str]]:
    """NumPy and gnuplot put the names in the last line of an opening comment. Its other lines are one cell each."""
    comment = list(takewhile(lambda row: row[:1] == ["#"], rows))
    lines = [[" ".join(row)] for row in comment]
    below = rows[len(comment) :]
    if comment and below and any(re.match(r"[-.]?\d", cell) for cell in below[0]):
        lines[-1] = comment[-1][1:]
    return lines + below


def _split(body: str, dialect: Dialect, width: int, first_line: int) -> tuple[pd.DataFrame, dict[int, Row], int]:
    """By line number, the rows with `width` cells and those with another number; and how many rows there were."""
    if dialect.delimiter == " " or (dialect.quote in body and f"{dialect.delimiter} {dialect.quote}" in body):
        body = _without_padding(body, dialect)
        dialect = Dialect(dialect.delimiter)
    ragged: dict[int, Row] = {}
    skipped = []

    def keep_apart(row: Any) -> str:
        skipped.append(row.number - 1)
        if row.text.replace(dialect.delimiter, "").strip():
            # With its padding, which tells a sentence with commas from a row of cells.
            cells = csv.reader([row.text], delimiter=dialect.delimiter, quotechar=dialect.quote)
            ragged[first_line + row.number - 1] = next(cells)
        return "skip" if len(ragged) <= _MOST_RAGGED else "error"

    positions = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body.encode() or b"\n"),
            pyarrow.csv.ReadOptions(column_names=positions, use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote,
                escape_char=dialect.escape or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=keep_apart,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )
    except pa.ArrowInvalid:
        if len(ragged) <= _MOST_RAGGED:
            raise InputError("Its rows cannot be told apart; look for a quote that is never closed.") from None
        return pd.DataFrame(columns=positions), ragged, len(skipped)
    n_rows = len(table) + len(skipped)
    rows = table.to_pandas(types_mapper={pa.string(): spelling.TEXT}.get)
    return rows.set_axis(first_line + np.delete(np.arange(n_rows), skipped)), ragged, n_rows


def _n_lines(text: str) -> int:
    return (text.count("\n") or text.count("\r")) + (not text.endswith(("\n", "\r")))


def _without_padding(body: str, dialect: Dialect) -> str:
    """Arrow takes spaces before a cell for a part of it, so the slower csv module writes the rows again."""
    plain = io.StringIO()
    try:
        csv.writer(plain, delimiter=dialect.delimiter).writerows(dialect.reader(io.StringIO(body, newline="")))
    except csv.Error:
        raise InputError("A cell is enormous; look for a quote that is never closed.") from None
    return plain.getvalue()


def _check_quotes(body: str, dialect: Dialect, rows_before: int) -> None:
    """Arrow lets a stray quote turn the lines after it into one cell. The csv module can be strict."""
    reader = dialect.reader(io.StringIO(body, newline=""), strict=True)
    n_rows = rows_before
    while True:
        start = reader.line_num
        try:
            n_rows += any(next(reader))
        except StopIteration:
            return
        except csv.Error:
            n_rows += 1
            # Within one line, text after a closing quote does no harm.
            if reader.line_num > start + 1:
                raise InputError(f"Row {n_rows} has a quote that is never closed; close or remove it.") from None
