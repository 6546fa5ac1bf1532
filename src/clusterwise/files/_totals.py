"""A last row that holds the totals of the others."""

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
_TOLERANCE = 1e-4  # a total is often taken before its terms are rounded


def without_totals(table: Table, earlier: Iterable[Table] | None = None) -> Table:
    """Where the table is the last piece of a file, `earlier` yields the others."""
    if len(table.cells) <= _LEAST_TERMS:
        return table
    last = spelling.tidy(table.cells.iloc[-1].map(str)).str.lower()
    if not (_is_labelled(table, last) or _adds_up(table, last, earlier)):
        return table
    notes = [*table.notes, "Passed over the last row, which holds totals."]
    return replace(table, cells=table.cells.iloc[:-1], notes=notes)


def _is_labelled(table: Table, last: pd.Series) -> bool:
    """Whether the last row has a label such as Total that no other row has."""
    names = last.index[spelling.matches(last, _LABEL)]
    return any((spelling.tidy(table.cells[name]).str.lower() == last[name]).sum() == 1 for name in names)


def _adds_up(table: Table, last: pd.Series, earlier: Iterable[Table] | None) -> bool:
    """Whether the last row is the sum of the others in all its numeric columns, and there are several."""

    def numbers(piece: Table, name: str) -> Floats:
        cells = cells_of(piece.cells[name])
        if cells.numbers is not None:
            return np.nan_to_num(cells.numbers)
        return np.nan_to_num(spelling.Numbers.read(name, cells.text, decimal_mark).values)

    def decimal_mark(_name: str, numerals: pd.Series) -> str:
        mark, doubtful = spelling.decimal_evidence(numerals)
        return table.decimal or mark or (doubtful and table.known_decimal) or "."

    def agrees(name: str) -> bool:
        return bool(np.isclose(sums[name], totals[name], rtol=_TOLERANCE, atol=0))

    totals: dict[str, float] = {}
    sums: dict[str, float] = {}
    n_outstanding = 0
    for name in last.index[spelling.matches(last, r"\D{0,5}\d.*")]:
        if dates.looks_like_dates(last[[name]]):
            continue
        values = numbers(table, name)
        if np.count_nonzero(values[:-1]) >= _LEAST_TERMS and values[-1]:
            totals[name] = values[-1]
            sums[name] = values[:-1].sum()
            if earlier is None and not agrees(name):  # spares nearly every file a parse of all its columns
                return False
            n_outstanding += abs(values[-1]) > 2 * np.abs(values[:-1]).max()
    # Reading a large file once more is worth it only for a last row that stands out.
    if earlier is not None and n_outstanding > 1:
        for piece in earlier:
            sums = {name: total + numbers(piece, name).sum() for name, total in sums.items()}
    return len(totals) > 1 and all(map(agrees, totals))
