"""A first or last row that holds the totals of the others."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats
from clusterwise._data import dates, spelling
from clusterwise._data.frames import cells_of
from clusterwise.files._table import Table

_LABEL = r"(?:grand |sub)?totals?:?|sum(?:me)?:?|gesamt:?|average:?"
_LEAST_TERMS = 3  # one number is the sum of two others too often by chance
_FEW_ROWS = 20
_TOLERANCE = 1e-4  # a total is often taken before its terms are rounded
_LABELLED_TOLERANCE = 0.01  # small groups are often left out below a published total


def without_first_totals(table: Table, later: Iterable[Table] | None = None) -> Table:
    """Where the table is the first piece of a file, `later` yields the others.

    A label alone does not do, as a ranking may start with a firm called Total.
    """
    if len(table.cells) <= _LEAST_TERMS:
        return table
    first = _row_text(table, 0)
    if not _adds_up(table, 0, later, _is_labelled(table, first)):
        return table
    notes = [*table.notes, "Passed over the first row, which holds totals."]
    return replace(table, cells=table.cells.iloc[1:].reset_index(drop=True), notes=notes)


def without_totals(table: Table, earlier: Iterable[Table] | None = None) -> Table:
    """Where the table is the last piece of a file, `earlier` yields the others."""
    if len(table.cells) <= _LEAST_TERMS:
        return table
    last = _row_text(table, -1)
    # The totals may stand above the rows as well.
    rest = replace(table, cells=table.cells.iloc[1:]) if last.equals(_row_text(table, 0)) else table
    if not (_is_labelled(rest, last) or _adds_up(table, -1, earlier)):
        return table
    notes = [*table.notes, "Passed over the last row, which holds totals."]
    return replace(table, cells=table.cells.iloc[:-1], notes=notes)


def _row_text(table: Table, position: int) -> pd.Series:
    return spelling.tidy(table.cells.iloc[position].map(str)).str.lower()


def _is_labelled(table: Table, row: pd.Series) -> bool:
    """Whether the row has a label such as Total that no other row has."""
    names = row.index[spelling.matches(row, _LABEL)]
    return any((spelling.tidy(table.cells[name]).str.lower() == row[name]).sum() == 1 for name in names)


def _adds_up(table: Table, position: int, others: Iterable[Table] | None, is_labelled: bool = False) -> bool:
    """Whether that row is the sum of the rest in all of several numeric columns, or in some if it `is_labelled`."""
    row = _row_text(table, position)
    tolerance = _LABELLED_TOLERANCE if is_labelled else _TOLERANCE

    def numbers(piece: Table, name: str) -> Floats:
        cells = cells_of(piece.cells[name])
        if cells.numbers is not None:
            return np.nan_to_num(cells.numbers)
        return np.nan_to_num(spelling.Numbers.read(name, cells.text, decimal_mark).values)

    def decimal_mark(_name: str, numerals: pd.Series) -> str:
        mark, doubtful = spelling.decimal_evidence(numerals)
        return table.decimal or mark or (doubtful and table.known_decimal) or "."

    def agrees(name: str) -> bool:
        return bool(np.isclose(sums[name], totals[name], rtol=tolerance, atol=0))

    totals: dict[str, float] = {}
    sums: dict[str, float] = {}
    n_outstanding = 0
    for name in row.index[spelling.matches(row, r"\D{0,5}\d.*")]:
        if dates.looks_like_dates(row[[name]]):
            continue
        values = numbers(table, name)
        terms = np.delete(values, position)
        if np.count_nonzero(terms) >= _LEAST_TERMS and values[position]:
            totals[name] = values[position]
            sums[name] = terms.sum()
            # This spares nearly every file a parse of all its columns.
            if others is None and not is_labelled and not agrees(name):
                return False
            n_outstanding += abs(values[position]) > 2 * np.abs(terms).max()
    # Reading a large file once more is worth it only for a row that stands out.
    if others is not None and (n_outstanding > 1 or is_labelled):
        for piece in others:
            sums = {name: total + numbers(piece, name).sum() for name, total in sums.items()}
    if is_labelled:
        # Other columns may hold averages. Among few rows, though, one column adds up by chance.
        n_agreeing = sum(map(agrees, totals))
        return n_agreeing > 0 and (2 * n_agreeing >= len(totals) or len(table.cells) > _FEW_ROWS or others is not None)
    return len(totals) > 1 and all(map(agrees, totals))
