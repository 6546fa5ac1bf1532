"""Which rows of a text file or a sheet are its header, which are data, and which are passed over."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, zip_longest

import numpy as np
import pandas as pd

from clusterwise._core.types import Mask
from clusterwise._core.words import count
from clusterwise._data import spelling
from clusterwise.exceptions import InputError

Row = Sequence[str]
HEAD_ROWS = 100  # in which the header is looked for; exports put some dozens of lines of details above it
_DETAIL_ROWS = 20  # of those, how many may be as wide as a narrow table
_SAMPLE_ROWS = 20  # enough to see which columns hold numbers
_FOOT_ROWS = 60  # in which a footer is looked for; the footnotes of official tables run to a page
_LEAST_WORDS = 3  # of a sentence; labels such as New York have fewer
# A number or a date, with perhaps a currency before it and a unit after it. 1/s and 10^3 are units themselves.
_VALUE = re.compile(r"(?!1/\D|10\^|[(\[].*[^\W\d])\W*(?:[^\W\d]{1,3}[\s$.-]+)?\d[\d\W]*(?:\S+(?: [\d:]+)?)?")
_RULE = re.compile(r"[-=+: ]*(?:---|===)[-=+: ]*")
_RANGE = re.compile(r"-?[\d.,]+ ?(?:[-–]|to|\.\.) ?-?[\d.,]+")
_LIMITS_LABEL = re.compile(r"(?:\w+ ){0,2}limits?(?: of \w+)?:?|l\.?o\.?[dqr]\.?|[mr]dl|[ul]sl", re.IGNORECASE)
_FOOTER_OPENING = re.compile(
    r"(?:data )?(?:sources?|(?:foot)?notes?|quellen?|anmerkung(?:en)?|fuente|fonte|notas?|bron)\s*:|"
    r"[#*†]+\s*[^\W\d]{2}.* |©|copyright |\(?\d+ (?:rows?|records?) (?:selected|affected|in set)|\(\d+ rows?\b|```|"
    r"\d\) [^\W\d]{2}|n ?= ?\d+$|eof$|\x1a",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Header:
    """The top of a table. `names` has "" for a column with no name, and the data start `n_rows` rows down.

    Most rows have `width` cells. `numeric` lists the columns of numbers or dates, and `rows` what stood above the data.
    The first `n_titles` of those stood above the names.
    """

    names: list[str]
    n_rows: int
    width: int
    numeric: list[int]
    rows: list[list[str]]
    notes: list[str]
    n_titles: int = 0


def find_header(head: Sequence[Row]) -> Header:
    """From the first rows of a file, which may differ in length."""
    rows = [[_tidy(cell) for cell in row] for row in head]
    if not any(map(any, rows)):
        raise InputError("It is empty.")
    lengths = Counter(len(row) for row in rows if any(row))
    width = max(lengths, key=lambda length: (lengths[length], length))
    first = _first_full_row(rows, width)
    numeric = _numeric_columns([row for row in rows[first + 1 :] if len(row) == width and any(row)][:_SAMPLE_ROWS])
    is_survey = any(_holds_import_codes(row) for row in rows[first + 2 : first + 3])
    position = first if is_survey else _row_of_names(rows, first, width, numeric)
    notes = [f"Passed over {count(position, 'line')} above the header."] if position else []
    if _is_data(rows[position]):
        names = [f"V{number}" for number in range(1, len(rows[position]) + 1)]
        notes.append(f"The first row holds numbers and no names, so the columns are called V1 to {names[-1]}.")
        return Header(names, position, width, numeric, [row for row in rows[:position] if any(row)], notes)

    names = _names(rows[position], rows[position - 1] if position else [], is_lower_level=position > first)
    end = position + 1
    if end + 1 < len(rows) and _RULE.fullmatch("".join(rows[end])):
        notes.append("Passed over the rule below the header.")
        end += 1
    if is_survey:
        notes.append("Passed over the survey's questions and codes below the header.")
        names = [
            f"{name} ({n + 1})" if name and (n := names[:at].count(name)) else name for at, name in enumerate(names)
        ]
        end += 2
    top = end
    while end + 1 < len(rows) and (what := _details(rows[end], rows[end + 1 :], numeric, follows_details=end > top)):
        notes.append(f"Passed over the row of {what} below the header ({_quoted(rows[end])}).")
        end += 1
    below = [row for row in rows[end:] if len(row) > 1]
    if 2 * sum(len(row) == len(names) + 1 for row in below) > len(below) and width == len(names) + 1:
        # Rows may end in a delimiter, and R gives its column of row labels no name.
        names = ["", *names] if any(row[-1] for row in below if len(row) == width) else [*names, ""]
    n_titles = sum(map(any, rows[:position]))
    return Header(names, end, width, numeric, [row for row in rows[:end] if any(row)], notes, n_titles)


def _tidy(cell: str) -> str:
    # Files that were joined end to end have a byte order mark before each header.
    return " ".join(cell.lstrip("\ufeff").split())


def _filled(row: Row) -> list[str]:
    return [cell for cell in map(_tidy, row) if cell]


def _quoted(row: Row) -> str:
    return repr(", ".join(_filled(row))[:60])


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def _has_value(row: Row, numeric: list[int]) -> bool:
    return any(_is_value(_tidy(row[column])) for column in numeric if column < len(row))


def _first_full_row(rows: list[list[str]], width: int) -> int:
    """The first row that is about as full as the table below it. Titles above it are narrower."""
    sizes = [sum(map(bool, row)) for row in rows]
    fullest = max(size for row, size in zip(rows, sizes, strict=True) if len(row) == width)
    # A header may lack a name for a column of row labels, and a title has one or two cells.
    least = max(fullest - 1, min(fullest, 2)) if fullest <= 4 else max(3, 0.6 * fullest)
    return next(
        position
        for position, (row, size) in enumerate(zip(rows, sizes, strict=True))
        if size >= least and (len(row) >= width - 1 or size > 2)
    )


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    def is_numeric(cells: Row) -> bool:
        others = [cell for cell in cells if not _is_value(cell)]
        n_values = len(cells) - len(others)
        return n_values > 0 and n_values >= sum(not spelling.is_gap(cell) for cell in others)

    return [column for column, cells in enumerate(zip(*rows, strict=True)) if is_numeric(cells)]


def _words_over_numbers(row: Row, numeric: list[int]) -> list[str]:
    """The row's words in the numeric columns, provided that it has no number there."""
    if _has_value(row, numeric):
        return []
    return [row[column] for column in numeric if column < len(row) and not spelling.is_gap(row[column])]


def _row_of_names(rows: list[list[str]], first: int, width: int, numeric: list[int]) -> int:
    """The first full row may be a comment, an export's details or the names of groups of columns."""
    position = first
    for later, row in enumerate(rows[first + 1 : first + _DETAIL_ROWS], first + 1):
        opens_a_block = not any(rows[later - 1]) and any(map(any, rows[later + 1 : later + 2]))
        if _words_over_numbers(row, numeric) and _names_better(row, rows[position], width, opens_a_block):
            position = later
        elif (
            _has_value(row, numeric) and len(row) == width and len(_filled(row)) > 2
        ):  # a detail is a label and one value
            break
    return position


def _names_better(row: Row, above: Row, width: int, opens_a_block: bool) -> bool:
    if len(row) != len(above):
        return abs(len(row) - width) < abs(len(above) - width) and all(row)
    fills_a_blank = any(cell and not name for cell, name in zip(row[1:], above[1:], strict=True))
    repeats = len(set(_filled(above))) < len(_filled(above))
    is_title = (above[0].startswith("# ") or opens_a_block) and all(row)
    return fills_a_blank or repeats or is_title


def _is_data(row: Row) -> bool:
    """Whether a first row is all numbers, and not wavelengths, years or positions, which come in order."""
    try:
        numbers = [float(cell) for cell in row]
    except ValueError:
        return False
    steps = [after - before for before, after in pairwise(numbers)]
    in_order = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    # Two or three measurements are often in order by chance, but seldom evenly spaced whole numbers.
    is_count = all(number.is_integer() for number in numbers) and len(set(steps)) <= 1
    return not (in_order and (len(numbers) > 3 or is_count))


def _names(row: Row, above: Row, is_lower_level: bool) -> list[str]:
    """Names that repeat are told apart by the name of their group, which stands above the group's first column."""
    if len(above) != len(row):
        return list(row)
    names = [name or group for name, group in zip(row, above, strict=True)] if is_lower_level else list(row)
    groups: Iterator[str] = accumulate(above, lambda last, group: group or last)
    counts = Counter(names)
    full = [
        f"{group} {name}".strip() if name and counts[name] > 1 else name
        for name, group in zip(names, groups, strict=True)
    ]
    return full if len(set(_filled(full))) == len(_filled(full)) else names


def _holds_import_codes(row: Row) -> bool:
    """Qualtrics writes the names, the questions, and then such a row."""
    return len(row) > 1 and all(re.match(r"""\{['"]ImportId""", cell) for cell in row)


def _details(row: Row, below: list[list[str]], numeric: list[int], follows_details: bool) -> str | None:
    """What a row below the header holds, "units" or "limits", or None if it may be data.

    A row of data with words for its numbers has labels like other rows', and one word for all that is missing.
    """
    if len(row) == 1 or not any(_has_value(other, numeric) for other in below[:_SAMPLE_ROWS]):
        return None
    labels = {
        column: cell
        for column, cell in enumerate(row)
        if column not in numeric and not spelling.is_gap(cell) and not re.fullmatch(r"[(\[].*[)\]]|(?i:units?)", cell)
    }
    if any(other[column] == cell for other in below if len(other) == len(row) for column, cell in labels.items()):
        return None
    values = [row[column] for column in numeric if column < len(row) and not spelling.is_gap(row[column])]
    are_bounds = bool(values) and all(_RANGE.fullmatch(cell) or cell[0] in "<>≤≥" for cell in values)
    # A first sample may lie below every limit too, but it has a name.
    is_unnamed = not labels and (len(numeric) < len(row) or all(map(_RANGE.fullmatch, values)))
    if _LIMITS_LABEL.fullmatch(row[0]) or (follows_details and are_bounds and is_unnamed):
        return "limits"
    words = set(_words_over_numbers(row, numeric))
    # Units are short, or have signs in them.
    is_one_unit = not labels and any(not re.fullmatch("(?i:[a-z]{6,}|n.?d.?)", word) for word in words)
    return "units" if len(words) > 1 or is_one_unit else None


def data_rows(
    body: pd.DataFrame, header: Header, ragged: Mapping[int, Row] | None = None, is_last: bool = True
) -> tuple[pd.DataFrame, list[str]]:
    """The named cells of the data among the rows below the header, and notes on the other rows.

    `body` is indexed by line number, and `ragged` has by line number the rows of another length than the header.
    Only the last piece of a file has a footer.
    """
    ragged = {line: row for line, row in (ragged or {}).items() if _filled(row)}
    notes = []
    is_repeat = _repeats_of_header(body, header)
    if is_repeat.any():
        notes.append("Passed over the header where it is repeated among the rows.")
    repeats = body.index[is_repeat]
    body = body[~(is_repeat | _rows_with(body, [""] * body.shape[1]))]
    if titles := _titles_above(repeats, body, ragged, header):
        notes.append(f"Passed over the titles above it, such as {_quoted(titles[min(titles)])}.")
        body = body.drop(index=list(titles), errors="ignore")
        ragged = {line: row for line, row in ragged.items() if line not in titles}
    if is_last and (footer := _footer(body, ragged, header)):
        start = min(footer)
        notes.append(f"Passed over {count(len(footer), 'line')} below the table ({_quoted(footer[start])}).")
        body = body[body.index < start]
        ragged = {line: row for line, row in ragged.items() if line < start}
    notes += _pass_over_or_refuse(ragged, header)
    return _named(body.reset_index(drop=True), header.names), notes


def _rows_with(body: pd.DataFrame, cells: Row) -> Mask:
    """The rows with just these cells. The first column rules out nearly all, so this costs about one column's pass."""
    rows = np.arange(len(body))
    for position, cell in zip_longest(range(body.shape[1]), cells[: body.shape[1]], fillvalue=""):
        if not len(rows):
            break
        column = body.iloc[:, position] if len(rows) == len(body) else body.iloc[rows, position]
        rows = rows[(spelling.tidy(column).str.lstrip("\ufeff") == cell).to_numpy(dtype=bool)]
    found = np.zeros(len(body), dtype=bool)
    found[rows] = True
    return found


def _repeats_of_header(body: pd.DataFrame, header: Header) -> Mask:
    """Where no column is numeric, a row of data may spell the same as the header."""
    found = np.zeros(len(body), dtype=bool)
    for row in header.rows[-3:] if header.numeric else ():  # group names, names and units at most
        if not all(map(_is_value, _filled(row))):
            found |= _rows_with(body, row)
    return found


def _titles_above(repeats: pd.Index, body: pd.DataFrame, ragged: Mapping[int, Row], header: Header) -> dict[int, Row]:
    """By line number, the lone cells right above a repeated header, if the first header has as many titles."""
    if repeats.empty or not header.n_titles:
        return {}
    titles = {}
    lines = np.union1d(body.index, list(ragged)).astype(int)
    for end in np.searchsorted(lines, repeats):
        for line in reversed(lines[max(end - header.n_titles, 0) : end].tolist()):
            row = _row_at(line, body, ragged)
            if len(_filled(row)) > 1 or _has_value(row, header.numeric):
                break
            titles[line] = row
    return titles


def _row_at(line: int, body: pd.DataFrame, ragged: Mapping[int, Row]) -> Row:
    return ragged.get(line) or ["" if pd.isna(cell) else str(cell) for cell in body.loc[line]]


def _last_rows(body: pd.DataFrame, ragged: Mapping[int, Row]) -> Iterator[tuple[int, Row]]:
    """From the last upwards, with their line numbers."""
    for line in sorted([*body.index[-_FOOT_ROWS:], *ragged], reverse=True)[:_FOOT_ROWS]:
        yield line, _row_at(line, body, ragged)


def _footer(body: pd.DataFrame, ragged: Mapping[int, Row], header: Header) -> dict[int, Row]:
    """By line number, the rows from the first that reads as a remark to the end, if no data follow it."""
    if body.empty:
        return {}
    is_padded = any(str(cell).startswith(" ") for cell in body.iloc[0, 1:])
    seen: dict[int, Row] = {}
    footer: dict[int, Row] = {}
    for line, row in _last_rows(body, ragged):
        seen[line] = row
        cells = row
        if not is_padded and _filled(row[1:]) and all(cell.startswith(" ") for cell in row[1:] if cell):
            cells = [",".join(row)]  # a sentence that was split at its commas
        is_apart = line - 1 not in ragged and line - 1 not in body.index and line > body.index[0]
        if _is_remark(cells, header, body, is_ragged=line in ragged, is_apart=is_apart):
            footer = dict(seen)
        elif _has_value(cells, header.numeric) or (line not in ragged and len(_filled(cells)) > 1):
            break
    return footer


def _is_remark(row: Row, header: Header, body: pd.DataFrame, is_ragged: bool, is_apart: bool) -> bool:
    """A label whose row has no values is still data, so a remark must differ from the labels above it."""
    column = next(position for position, cell in enumerate(row) if _tidy(cell))
    text = " ".join(_filled(row))
    is_out_of_place = is_ragged or (column in header.numeric and not spelling.is_gap(row[column]))
    has_value = _has_value(row, header.numeric)
    if _FOOTER_OPENING.match(text) and (is_out_of_place or not has_value):
        return True
    if has_value or len(header.names) == 1:
        return False
    n_words = len(re.findall(r"[^\W\d]{2,}", text))
    if is_out_of_place:
        return is_apart or n_words >= _LEAST_WORDS
    if len(_filled(row)) > 1:
        return False
    longest_label = spelling.tidy(body.iloc[: min(HEAD_ROWS, len(body) // 2 + 1), column]).str.len().max()
    return n_words >= _LEAST_WORDS and (is_apart or len(text) > 2 * longest_label)


def _pass_over_or_refuse(ragged: Mapping[int, Row], header: Header) -> list[str]:
    """Among the data, only a comment or a repeated title may have another length than the header."""
    titles = [_filled(row) for row in header.rows]
    for line, row in ragged.items():
        if _filled(row) not in titles and not re.match(r"#+ +[^\W\d]", " ".join(_filled(row))):
            raise InputError(
                f"Line {line} ({_quoted(row)}) has {count(len(row), 'cell')} where the header has "
                f"{len(header.names)}; mend or remove that line."
            )
    return ["Passed over comments or repeated titles among the rows."] if ragged else []


def _named(body: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Without the columns that have neither a name nor a value."""
    kept = [at for at, name in enumerate(names) if name or (spelling.tidy(body.iloc[:, at]) != "").any()]
    cells = body.iloc[:, kept].set_axis([names[at] or f"(column {at + 1})" for at in kept], axis=1)
    if cells.columns.has_duplicates:
        raise InputError(f"Two columns are named {cells.columns[cells.columns.duplicated()][0]!r}; rename one.")
    return cells
