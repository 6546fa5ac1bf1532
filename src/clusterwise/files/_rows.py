"""Which of the rows below the header are data."""

import re
from collections.abc import Iterable, Mapping
from itertools import zip_longest

import numpy as np
import pandas as pd

from clusterwise._core.types import Mask
from clusterwise._core.words import count
from clusterwise._data import spelling
from clusterwise.exceptions import InputError
from clusterwise.files._header import SAMPLE_ROWS, SAY_WHERE, Header, Row, filled, has_value, quoted, words_over_numbers
from clusterwise.files._options import HEAD_ROWS

_FOOTER_OPENING = re.compile(
    r"(?:data )?(?:sources?|(?:foot)?notes?|quellen?|anmerkung(?:en)?|fuente|fonte|notas?|bron)\s*:|"
    r"[#*†]+\s*[^\W\d]{2}.* |©|copyright |\(?\d+ (?:rows?|records?) (?:selected|affected|in set)|\(\d+ rows?\b|```|"
    r"\d\) [^\W\d]{2}|n ?= ?\d+$|eof$|\x1a",
    re.IGNORECASE,
)


def data_rows(
    body: pd.DataFrame, header: Header, ragged: Mapping[int, Row], is_stated: bool, is_last: bool = True
) -> tuple[pd.DataFrame, list[str]]:
    """The named cells of the data, and notes on the other rows.

    `body` is indexed by line number, and `ragged` has by line number the rows of another length than the header.
    `is_stated` means that the user gave the table's last line, so there is no footer or second table to look for.
    """
    is_repeat = np.zeros(len(body), dtype=bool)
    for top in header.rows if header.numeric else ():  # in a table of text, data may spell the same as the header
        is_repeat |= _rows_with(body, top)
    repeats = body.index[is_repeat]
    notes = ["Skipped the header where it is repeated among the rows."] if len(repeats) else []
    lines = _Lines(body[~(is_repeat | _rows_with(body, []))], {at: row for at, row in ragged.items() if filled(row)})
    if titles := _titles_above(repeats, lines, header):
        for line, row in titles.items():
            # A short title, such as North, names a group of rows. A new sentence describes other data.
            is_new = not header.titles or (_is_sentence(row) and filled(row) not in map(filled, header.titles))
            if is_new and not is_stated:
                raise _second_table(line, row)
        notes.append(f"Joined the rows below titles such as {quoted(titles[min(titles)])}; --rows reads just some.")
        lines.drop(list(titles))
    if is_last and not is_stated and (footer := _footer(lines, header)):
        notes.append(f"Skipped {count(len(footer), 'line')} below the table ({quoted(lines[footer[0]])}).")
        lines.drop(footer)
    for line, row in lines.ragged.items():
        if filled(row) not in map(filled, header.titles) and not re.match(r"#+ +[^\W\d]", " ".join(filled(row))):
            raise InputError(
                f"Line {line} ({quoted(row)}) has {count(len(row), 'cell')} where the header has "
                f"{len(header.names)}; correct that line, or {SAY_WHERE}."
            )
    if lines.ragged:
        notes.append("Skipped comments or repeated titles among the rows.")
    if not is_stated:
        _check_one_table(lines, header)
    return _named(lines.body.reset_index(drop=True), header.names), notes


class _Lines:
    """The rows that are left, by line number."""

    def __init__(self, body: pd.DataFrame, ragged: dict[int, Row]) -> None:
        self.body = body
        self.ragged = ragged

    def __contains__(self, line: int) -> bool:
        return line in self.ragged or line in self.body.index

    def __getitem__(self, line: int) -> Row:
        return self.ragged.get(line) or ["" if pd.isna(cell) else str(cell) for cell in self.body.loc[line]]

    def above(self, line: float, most: int) -> list[int]:
        """The numbers of the nearest lines, upwards."""
        end = self.body.index.searchsorted(line)
        numbers = [*self.body.index[max(end - most, 0) : end], *(at for at in self.ragged if at < line)]
        return sorted(numbers, reverse=True)[:most]

    def drop(self, lines: list[int]) -> None:
        self.body = self.body.drop(index=lines, errors="ignore")
        for line in lines:
            self.ragged.pop(line, None)


def _rows_with(body: pd.DataFrame, cells: Row) -> Mask:
    """The rows with just these cells. The first column rules out nearly all, so this costs about one column's pass."""
    rows = np.arange(len(body))
    for position, cell in zip_longest(range(body.shape[1]), cells[: body.shape[1]], fillvalue=""):
        if not len(rows):
            break
        column = body.iloc[:, position] if len(rows) == len(body) else body.iloc[rows, position]
        rows = rows[(spelling.tidy(column).str.lstrip("\ufeff") == cell).to_numpy(dtype=bool)]
    return np.isin(np.arange(len(body)), rows)


def _is_sentence(row: Row) -> bool:
    """Labels such as New York have fewer than three words."""
    return len(re.findall(r"[^\W\d]{2,}", " ".join(row))) >= 3


def _titles_above(repeats: pd.Index, lines: _Lines, header: Header) -> dict[int, Row]:
    """The lone cells above a repeated header: as many as the first header has, or else one below an empty line."""
    titles = {}
    for repeat in repeats:
        for line in lines.above(repeat, len(header.titles) or 1):
            row = lines[line]
            if len(filled(row)) > 1 or has_value(row, header.numeric) or (not header.titles and line - 1 in lines):
                break
            titles[line] = row
    return titles


def _footer(lines: _Lines, header: Header) -> list[int]:
    """The lines from the first remark that no data follow. A label whose row has no values is still data."""
    if lines.body.empty:
        return []
    is_padded = any(str(cell).startswith(" ") for cell in lines.body.iloc[0, 1:])
    longest_label = spelling.tidy(lines.body.iloc[: min(HEAD_ROWS, len(lines.body) // 2 + 1), 0]).str.len().max()
    last = lines.above(np.inf, HEAD_ROWS)
    n_lines = 0
    for position, line in enumerate(last[:-1], 1):
        row = lines[line]
        if not is_padded and filled(row[1:]) and all(cell.startswith(" ") for cell in row[1:] if cell):
            row = [",".join(row)]  # a sentence that was split at its commas
        text = " ".join(filled(row))
        is_ragged = line in lines.ragged
        is_data = has_value(row, header.numeric)
        is_lone = len(filled(row)) == 1 and len(header.names) > 1
        is_misplaced = is_ragged or bool(words_over_numbers(row, header.numeric)) or len(text) > 2 * longest_label
        if _FOOTER_OPENING.match(text) and (is_ragged or not is_data):
            n_lines = position
        elif is_data or not (is_lone or is_ragged):
            break
        elif sum([is_misplaced, line - 1 not in lines, _is_sentence(row)]) >= 2:
            n_lines = position
    return sorted(last[:n_lines])


def _check_one_table(lines: _Lines, header: Header) -> None:
    """Refuse a second table. Its signs are words in the numeric columns, or new periods after an empty line."""
    body = lines.body
    if header.numeric and max(header.numeric) < body.shape[1]:
        cells = spelling.tidy(body.iloc[:, header.numeric[-1]])
        words = cells[spelling.matches(cells, r"\pL.*")].drop_duplicates(keep=False)
        for line in words.index[:SAMPLE_ROWS]:
            names = words_over_numbers(lines[line], header.numeric)
            is_announced = line - 1 not in lines or names <= set(header.names)
            n_needed = min(2, len(header.numeric)) if is_announced else max(2, len(header.numeric))
            if len(names) >= n_needed and body.index[0] < line < body.index[-1]:
                raise _second_table(line, lines[line])
    for start in (np.flatnonzero(np.diff(body.index) > 1) + 1)[-SAMPLE_ROWS:]:
        above = _period_digits([*header.first_cells[:2], *body.iloc[max(start - SAMPLE_ROWS, 0) : start, 0]])
        below = _period_digits(body.iloc[start : start + SAMPLE_ROWS, 0])
        if above and below and above != below:
            raise _second_table(body.index[start], lines[body.index[start]])


def _period_digits(column: Iterable[object]) -> int | None:
    """The digits in each label, if they are several periods of one form: 4 for years, and 6 for months."""
    labels = {re.sub(r"\W", "", str(cell)) for cell in column if re.search(r"\d", str(cell))}
    lengths = {len(label) if re.fullmatch(r"(?:19|20)\d\d(?:Q\d|\d\d|\d{4})?", label) else None for label in labels}
    return lengths.pop() if len(labels) > 1 and len(lengths) == 1 else None


def _second_table(line: int, row: Row) -> InputError:
    return InputError(f"A second table seems to start at line {line} ({quoted(row)}); {SAY_WHERE}.")


def _named(body: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Without the columns that have neither a name nor a value."""
    kept = [at for at, name in enumerate(names) if name or (spelling.tidy(body.iloc[:, at]) != "").any()]
    cells = body.iloc[:, kept].set_axis([names[at] or f"(column {at + 1})" for at in kept], axis=1)
    if cells.columns.has_duplicates:
        name = cells.columns[cells.columns.duplicated()][0]
        raise InputError(f"Two columns are named {name!r}; rename one, or give the line of the names with --header.")
    return cells
