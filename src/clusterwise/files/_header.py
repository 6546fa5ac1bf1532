"""Which row of a text file or a sheet holds the names, and where the data start."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from clusterwise._core.words import count
from clusterwise._data import spelling
from clusterwise.exceptions import InputError
from clusterwise.files._options import Options

Row = Sequence[str]
SAMPLE_ROWS = 20  # enough to see what the columns hold
SAY_WHERE = "say where the table is with --header LINE and --rows FIRST-LAST (header and rows in Python)"
# A number or a date, with perhaps a currency before it and a unit after it. 1/s and 10^3 are units themselves.
_VALUE = re.compile(r"(?!1/\D|10\^|[(\[].*[^\W\d])\W*(?:[^\W\d]{1,3}[\s$.-]+)?\d[\d\W]*(?:\S+(?: [\d:]+)?)?")


@dataclass(frozen=True)
class Header:
    """The top of a table. `names` has "" for a column with no name, and the data start `n_rows` rows down.

    Most rows have `width` cells, and `numeric` lists the columns of numbers or dates. `titles` are the rows above the
    names, and `rows` those that a later page may repeat. `first_cells` start the first rows of data.
    """

    names: list[str]
    n_rows: int
    width: int
    numeric: list[int]
    titles: list[list[str]]
    rows: list[list[str]]
    first_cells: list[str]
    notes: list[str]


def find_header(head: Sequence[Row], options: Options, n_top: int) -> Header:
    """`head` has the `n_top` rows from `options.top`, and then the first of the others."""
    rows = [[tidy(cell) for cell in row] for row in head]
    lengths = Counter(len(row) for row in rows[n_top:] if any(row))
    if not lengths:
        raise InputError("It has nothing on those lines." if options.header or options.rows else "It is empty.")
    width = max(lengths, key=lambda length: (lengths[length], length))
    first = _first_full_row(rows, width)
    numeric = _numeric_columns([row for row in rows[n_top or first + 1 :] if len(row) == width and any(row)])
    # Qualtrics writes the names, the questions, and then a row of codes.
    is_survey = any(re.match(r"""\{['"]ImportId""", "".join(row)) for row in rows[first + 2 : first + 3])
    if options.header:
        position = options.header - 1 - options.n_skipped
        if position >= len(rows) or not any(rows[position]):
            raise InputError(f"Line {options.header} is empty, so it cannot be the header.")
    elif is_survey or (options.rows and first >= n_top):
        position = first
    else:
        position = _row_of_names(rows[: n_top or None], first, width, numeric)
    titles = [row for row in rows[:position] if any(row)]
    notes = [f"Skipped {count(position, 'line')} above the header."] if position and not options.header else []
    if (options.rows and position >= n_top) or (not options.header and _is_data(rows[position])):
        names = [f"V{number}" for number in range(1, width + 1)]
        notes.append(f"There is no row of names, so the columns are called V1 to {names[-1]}.")
        return Header(names, n_top if options.rows else position, width, numeric, titles, [], [], notes)

    names = _names(rows[position], rows[position - 1] if position else [], is_lower_level=position > first)
    end = position + 1
    if is_survey:
        notes.append("Skipped the survey's questions and codes below the header.")
        names = [
            f"{name} ({n + 1})" if name and (n := names[:at].count(name)) else name for at, name in enumerate(names)
        ]
        end += 2
    elif end < len(rows) and _is_units(rows[end], rows[end + 1 :], numeric):
        notes.append(f"Skipped the units or the rule below the header ({quoted(rows[end])}).")
        end += 1
    repeatable = [row for row in rows[max(position - 1, 0) : end] if not all(map(_VALUE.fullmatch, filled(row)))]
    if options.rows:
        end = n_top
        notes = []
    elif end < len(rows) and _may_be_header(rows[end], rows[end + 1 :], numeric, follows_units=end > position + 1):
        line = options.n_skipped + end + 1
        raise InputError(f"Line {line} ({quoted(rows[end])}) may be data or a part of the header; {SAY_WHERE}.")
    below = [row for row in rows[end:] if len(row) > 1]
    if 2 * sum(len(row) == len(names) + 1 for row in below) > len(below) and width == len(names) + 1:
        # Rows may end in a delimiter, and R gives its column of row labels no name.
        names = ["", *names] if any(row[-1] for row in below if len(row) == width) else [*names, ""]
    return Header(names, end, width, numeric, titles, repeatable, [row[0] for row in below], notes)


def tidy(cell: str) -> str:
    # Files that were joined end to end have a byte order mark before each header.
    return " ".join(cell.lstrip("\ufeff").split())


def filled(row: Row) -> list[str]:
    return [cell for cell in map(tidy, row) if cell]


def quoted(row: Row) -> str:
    return repr(", ".join(filled(row))[:60])


def has_value(row: Row, numeric: list[int]) -> bool:
    return any(_VALUE.fullmatch(tidy(row[column])) for column in numeric if column < len(row))


def words_over_numbers(row: Row, numeric: list[int]) -> set[str]:
    """The row's words in the numeric columns, provided that it has no number there."""
    if has_value(row, numeric):
        return set()
    return {row[column] for column in numeric if column < len(row) and not spelling.means_missing(row[column])}


def _first_full_row(rows: list[list[str]], width: int) -> int:
    """The first row that is about as full as the table below it. Titles above it are narrower."""
    sizes = [sum(map(bool, row)) for row in rows]
    fullest = max(size for row, size in zip(rows, sizes, strict=True) if len(row) == width)
    # A header may lack a name for a column of row labels, and a title has one or two cells.
    least = max(fullest - 1, min(fullest, 2)) if fullest <= 4 else max(3, 0.6 * fullest)
    return next(at for at, size in enumerate(sizes) if size >= least and (len(rows[at]) >= width - 1 or size > 2))


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    def is_numeric(cells: Row) -> bool:
        others = [cell for cell in cells if not _VALUE.fullmatch(cell)]
        n_values = len(cells) - len(others)
        return n_values > 0 and n_values >= sum(not spelling.means_missing(cell) for cell in others)

    return [column for column, cells in enumerate(zip(*rows[:SAMPLE_ROWS], strict=True)) if is_numeric(cells)]


def _row_of_names(rows: list[list[str]], first: int, width: int, numeric: list[int]) -> int:
    """The fullest row of words above the data. Comments, an export's details and names of groups are less full."""
    candidates = [first]
    for at, row in enumerate(rows[first + 1 : first + SAMPLE_ROWS], first + 1):
        if words_over_numbers(row, numeric) and len(row) <= width + 1:
            candidates.append(at)
        elif has_value(row, numeric) and len(row) == width and len(filled(row)) > 2:
            break  # an export's detail has just a label and a value

    def fullness(at: int) -> tuple[int, ...]:
        names = filled(rows[at][1:width])  # a column of row labels may have no name
        is_title = rows[at][0].startswith("# ") or not any(map(any, rows[at + 1 : at + 2]))
        return len(names), len(set(names)), not is_title

    return max(candidates, key=fullness)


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
    return full if len(set(filled(full))) == len(filled(full)) else names


def _is_units(row: Row, below: list[list[str]], numeric: list[int]) -> bool:
    """Whether the row holds units or a ruled line. Data would share labels with other rows, or repeat one word."""
    if re.fullmatch(r"[-=+: ]*(?:---|===)[-=+: ]*", "".join(row)):
        return True
    labels = {
        column: cell
        for column, cell in enumerate(row)
        if column not in numeric
        and not spelling.means_missing(cell)
        and not re.fullmatch(r"[(\[].*[)\]]|(?i:units?)", cell)
    }
    if len(row) == 1 or any(other[at] == labels[at] for other in below if len(other) == len(row) for at in labels):
        return False
    words = words_over_numbers(row, numeric)
    # Units are short, or have signs in them.
    return len(words) > 1 or (not labels and any(not re.fullmatch("(?i:[a-z]{6,}|n.?d.?)", word) for word in words))


def _may_be_header(row: Row, below: list[list[str]], numeric: list[int], follows_units: bool) -> bool:
    """A row of limits, or one below the units that lacks the plain numbers of the next."""
    if row and re.fullmatch(r"(?i:(?:\w+ ){0,2}limits?(?: of \w+)?:?|l\.?o\.?[dqr]\.?|[mr]dl|[ul]sl)", row[0]):
        return all(other[:1] != row[:1] for other in below)
    own, following = ([cell for cell in each if re.fullmatch(r"-?[\d.,]+", cell)] for each in [row, *below, []][:2])
    is_blank = all(spelling.means_missing(row[column]) for column in numeric if column < len(row))
    return follows_units and not (own or is_blank) and (bool(following) or _is_units(row, below, numeric))
