"""A text file as cells. CleverCSV finds the delimiter and the quotes, and Arrow splits the rows."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from clusterwise._data import spelling
from clusterwise.exceptions import InputError
from clusterwise.files._header import Header, Row, find_header
from clusterwise.files._options import HEAD_ROWS, Options
from clusterwise.files._rows import data_rows
from clusterwise.files._source import TableSource
from clusterwise.files._table import Table

_DELIMITERS = [",", ";", "\t", "|"]
_HEAD_CHARACTERS = 4_000_000  # room for the first rows of a table with thousands of columns
_SNIFFED_CHARACTERS = 600  # of each line; the sniffer's time grows with the cells that it is shown
_LONG_QUOTED_CELL = re.compile(r'(^|[,;\t|])"(?:[^"\\]|""|\\[^"]){60,}+"(?=[,;\t|\r\n]|$)', re.MULTILINE)
_MOST_LINES = 10_000  # over which a quoted cell may run; beyond them, an odd quote is an inch mark
_BLOCK_BYTES = 2**24  # Arrow cannot read a row that is longer than its block
_MOST_RAGGED = 10_000  # more are not remarks, and keeping them all would fill the memory


def text_tables(source: TableSource, options: Options, piece_size: int | None = None) -> Iterator[Table]:
    """The file in pieces of about so many characters, or whole."""
    with source.decoded(options.encoding) as (stream, notes):
        top = options.top(stream)
        blocks = _blocks(stream, piece_size, options.n_data_lines)
        text, is_last = next(blocks)
        head = _head(("".join(top) + text[:_HEAD_CHARACTERS]).removeprefix("\ufeff"))
        if "".join(head).lstrip().lower().startswith(("<html", "<!doctype", "<?xml", "<table")):
            raise InputError("It is a web page or XML; open it in a spreadsheet, and save it as CSV or .xlsx.")
        layout = _layout(head, options, len(top))
        notes += layout.header.notes
        n_lines = options.rows[0] - 1 if options.rows else options.n_skipped + layout.n_lines
        text = text.removeprefix("\ufeff")[sum(map(len, head[len(top) : layout.n_lines])) :]
        for body, is_final in chain([(text, is_last)], blocks):
            text = ""  # or the first block would stay in memory
            rows, ragged, n_rows = _split(body, layout.dialect, len(layout.header.names), n_lines + 1)
            if layout.dialect.quote in body and n_rows < _n_lines(body):
                _check_quotes(body, layout.dialect, n_lines)
            cells, row_notes = data_rows(rows, layout.header, ragged, options.n_data_lines is not None, is_final)
            n_lines += _n_lines(body)
            notes += row_notes
            if not cells.empty:
                yield Table(cells, notes, layout.dialect.delimiter, encoding=stream.encoding)
                notes = []


def _blocks(stream: IO[str], size: int | None, n_lines: int | None) -> Iterator[tuple[str, bool]]:
    """Runs of whole rows, each with whether it is the last. The last is long enough to hold all of a footer."""
    ahead = ""
    while True:
        parts = [ahead + stream.read(size - len(ahead) if size else -1) + stream.readline()]
        n_quotes = parts[0].count('"')
        while n_quotes % 2 and len(parts) < _MOST_LINES:
            parts.append(stream.readline())
            n_quotes += parts[-1].count('"')
        ahead = stream.read(size // 10) if size else ""
        is_last = not size or len(ahead) < size // 10
        text = "".join([*parts, ahead] if is_last else parts)
        if n_lines is not None:
            text = "".join(islice(io.StringIO(text, newline=""), n_lines))
            n_lines -= _n_lines(text)
            is_last = is_last or n_lines <= 0
        if "\0" in text:
            raise InputError("It is not text; give it the extension of its format, or give its --encoding.")
        del parts
        yield text, is_last
        if is_last:
            return


@dataclass(frozen=True)
class Dialect:
    """A space as the delimiter stands for any run of spaces and tabs."""

    delimiter: str
    quote: str = '"'
    escape: str | None = None

    @classmethod
    def sniff(cls, lines: list[str], delimiters: list[str]) -> "Dialect":
        # Prose in quotes has commas, apostrophes and line ends that would mislead the sniffer.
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
    """Where there is nothing to guess: no quote, no escape, and one delimiter that is equally frequent in all lines."""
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


def _layout(head: list[str], options: Options, n_top: int) -> Layout:
    """From the first lines, of which `n_top` come from `options.top`."""

    def under(dialect: Dialect) -> Layout:
        reader = dialect.reader(head)
        rows = []
        line_ends = [0]
        try:
            for row in islice(reader, HEAD_ROWS):
                rows.append(row)
                line_ends.append(reader.line_num)
        except csv.Error:
            raise InputError("A cell near the top is enormous; look for a quote that is never closed.") from None
        n_top_rows = sum(0 < end <= n_top for end in line_ends)
        header = find_header(_uncommented(rows) if dialect.delimiter == " " else rows, options, n_top_rows)
        return Layout(dialect, header, line_ends[header.n_rows])

    sample = head[n_top:] or head
    layout = under(Dialect.sniff(sample, _DELIMITERS))
    if layout.header.width > 1 and not layout.header.notes and not options.rows:
        return layout
    # Spaces also stand inside cells, so they are tried only where no other delimiter splits the first line.
    dialect = Dialect.sniff([" ".join(line.split()) + "\n" for line in sample], [*_DELIMITERS, " "])
    if dialect.delimiter == " " and _is_better(spaced := under(dialect), layout, head):
        return spaced
    # A single column with decimal commas has no semicolon to show for its delimiter.
    are_numbers = all(re.fullmatch(r"(?:-?[\d.]+(?:,\d+)?)?\s*", line) for line in head[1:])
    return under(Dialect(";")) if len(layout.header.names) == 2 and "," not in head[0] and are_numbers else layout


def _is_better(spaced: Layout, other: Layout, head: list[str]) -> bool:
    if other.header.width > 1:
        return 0 < spaced.n_lines < other.n_lines
    if not spaced.header.numeric:
        return False
    rows = [row for row in spaced.dialect.reader(head) if row]
    # One column of cells such as 5 Jan 2024 has a name of one word, and one such as 3 kg repeats its unit.
    has_one_name = len(rows[0]) == 1 and any(map(str.isdigit, "".join(rows[1]))) and bool(other.header.numeric)
    words = [{row[at] for row in rows[1:] if len(row) == 2} for at in {0, 1} - {*spaced.header.numeric}]
    has_unit = spaced.header.width == 2 and any(len(each) == 1 for each in words)
    return not (has_one_name or has_unit)


def _head(text: str) -> list[str]:
    """The lines of the first rows. A line that ends within quotes ends no row."""
    lines = []
    n_rows = 0
    n_quotes = 0
    for line in islice(io.StringIO(text, newline=""), _MOST_LINES):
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


def _check_quotes(body: str, dialect: Dialect, lines_before: int) -> None:
    """Arrow lets a stray quote turn the lines after it into one cell. The csv module can be strict."""
    reader = dialect.reader(io.StringIO(body, newline=""), strict=True)
    while True:
        line = reader.line_num + 1
        try:
            if next(reader, None) is None:
                return
        except csv.Error:
            if reader.line_num > line:  # within one line, text after a closing quote does no harm
                raise InputError(f"Line {lines_before + line} has a quote that is never closed; remove it.") from None
