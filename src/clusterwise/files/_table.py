"""A file's table: its cells as typed, and its columns as numbers or text."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from clusterwise._core.numbering import rows_at
from clusterwise._core.types import Floats, Integers
from clusterwise._core.words import nearest_names
from clusterwise._data import spelling
from clusterwise._data.frames import cells_of
from clusterwise.exceptions import InputError
from clusterwise.files._cells import read_cells

_EVIDENCE_ROWS = 5000
_TOTAL = r"(?:grand |sub)?totals?:?|sum(?:me)?:?|gesamt:?|average:?"


@dataclass(frozen=True)
class Table:
    """`cells` holds the file's cells as they were typed, and `notes` says what the reader passed over.

    `decimal` is the mark to use, and `usual_decimal` the one to use where the file itself leaves it open. Of a piece
    or a sample, `places` holds the rows' positions in the file.
    """

    cells: pd.DataFrame
    notes: list[str]
    delimiter: str | None = None
    decimal: str | None = None
    usual_decimal: str | None = None
    places: range | Integers | None = None

    def numbering(self) -> AbstractContextManager[None]:
        """Within it, messages about these rows give their numbers in the whole file."""
        return rows_at(self.places)

    @property
    def empty_names(self) -> list[str]:
        return [name for name in self.names if spelling.gaps(cells_of(self.cells[name]).as_text()).all()]

    @property
    def known_decimal(self) -> str | None:
        """The decimal mark that was given, or the only one that the cells show."""
        return self.decimal or (next(iter(self._marks_shown)) if len(self._marks_shown) == 1 else None)

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, name: str) -> str:
        """The column of that name, or the only one that differs from it just in case or spacing."""
        if name in self.names:
            return name
        matches = [other for other in self.names if _folded(other) == _folded(name)]
        if len(matches) != 1:
            hint = f"did you mean {' or '.join(map(repr, matches))}?" if matches else nearest_names(name, self.names)
            raise InputError(f"There is no column {name!r}; {hint}")
        return matches[0]

    def frame(self, columns: Sequence[str] | None = None, nominal: Collection[str] = ()) -> pd.DataFrame:
        """The columns, ready for an estimator. Those in `nominal` become categories, whatever they hold."""
        typed = {}
        for name in self.names if columns is None else columns:
            cells = cells_of(self.cells[name])
            typed[name] = self.cells[name]
            if name in nominal:
                typed[name] = cells.as_text().astype("category")
            elif cells.text is not None and not cells.is_categorical:
                values = spelling.numbers_if_any(name, cells.text, self._decimal_mark(name, cells.text))
                typed[name] = cells.text if values is None else values
        return pd.DataFrame(typed)

    def numbers(self, name: str) -> Floats:
        """A column that must hold numbers, with NaN for its gaps."""
        cells = cells_of(self.cells[name])
        if cells.is_date:
            raise InputError(f"Column {name!r} must hold numbers, but it holds dates.")
        if cells.numbers is not None:
            return cells.numbers
        return spelling.require_numbers(name, cells.text, self._decimal_mark(name, cells.text))

    def _decimal_mark(self, name: str, text: pd.Series) -> str:
        """What the column itself shows, else what the other columns show, else what the delimiter allows."""
        if self.decimal is not None:
            return self.decimal
        mark, doubtful = spelling.decimal_evidence(text)
        if mark is not None or doubtful is None:
            return mark or "."
        if known := self.known_decimal or self.usual_decimal:
            return known
        if "." in doubtful and self.delimiter != ";" and not self._marks_shown:
            return "."
        raise InputError(
            f"In column {name!r}, {doubtful!r} could be a decimal or have a thousands mark; "
            "give the decimal mark with --decimal."
        )

    @cached_property
    def _marks_shown(self) -> set[str]:
        texts = (cells_of(self.cells[name].head(_EVIDENCE_ROWS)).text for name in self.names)
        return {mark for text in texts if text is not None and (mark := spelling.decimal_evidence(text)[0])}


def _ends_in_totals(table: Table, earlier: Iterable[Table] | None) -> bool:
    """Whether the last row has a label such as Total that no other has, or is the sum of the others."""
    last = spelling.tidy(table.cells.iloc[-1].map(str)).str.lower()
    for name in last.index[spelling.matches(last, _TOTAL)]:
        if (spelling.tidy(table.cells[name]).str.lower() == last[name]).sum() == 1:
            return True

    def numbers(of: Table, name: str) -> Floats:
        cells, decimal = cells_of(of.cells[name]), table.known_decimal or "."
        return np.nan_to_num(spelling.spelled_numbers(cells.text, decimal) if cells.numbers is None else cells.numbers)

    def adds_up(name: str) -> bool:
        return bool(np.isclose(sums[name], totals[name], rtol=1e-4, atol=0))

    totals: dict[str, float] = {}
    sums: dict[str, float] = {}
    n_beyond = 0
    for name in last.index[spelling.matches(last, "[-+(]?[0-9.,]+.*")]:
        values = numbers(table, name)
        if not cells_of(table.cells[name]).is_date and np.count_nonzero(values[:-1]) > 2 and values[-1]:
            totals[name], sums[name] = values[-1], values[:-1].sum()
            if earlier is None and not adds_up(name):  # spares nearly every file a parse of all its columns
                return False
            n_beyond += abs(values[-1]) > 2 * np.abs(values[:-1]).max()
    # Reading a large file once more is worth it only for a last row that stands out.
    for other in earlier if earlier is not None and n_beyond > 1 else ():
        sums = {name: total + numbers(other, name).sum() for name, total in sums.items()}
    return len(totals) > 1 and all(map(adds_up, totals))


def _folded(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").split())


def read_table(path: str | os.PathLike[str], *, sheet: str | None = None, decimal: str | None = None) -> Table:
    """Read a table in the format that the extension names; any other extension means delimited text.

    `sheet` picks a spreadsheet's sheet. `decimal` ("." or ",") settles numbers such as 1,234.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    cells, delimiter, notes = read_cells(Path(path), sheet)
    if cells.empty:
        raise InputError("It has a header but no rows.")
    return without_totals(Table(cells, notes, delimiter, decimal))


def without_totals(table: Table, earlier: Iterable[Table] | None = None) -> Table:
    """Where the table is the last piece of a file, `earlier` yields the others."""
    if len(table.cells) > 3 and _ends_in_totals(table, earlier):
        return replace(
            table, cells=table.cells.iloc[:-1], notes=[*table.notes, "Passed over the last row, which holds totals."]
        )
    return table
