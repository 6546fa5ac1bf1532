"""Telling the user what the cleaning did."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clusterwise._core.notes import Kind, Note
from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats, Integers
from clusterwise._core.words import count, listing
from clusterwise._data.chunks import Chunks
from clusterwise._data.cleaning import Cleaning
from clusterwise._data.outliers import OutlyingValues
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._summary.rule_text import value_text

_MOST_NAMED = 4  # columns, or values of one; a longer list would hide the remedy
_REMEDY = "keep_wild=True (--keep-wild) keeps them."


@dataclass(frozen=True)
class _Cells:
    """A column's outliers and sentinel codes: how many, their values and, unless they came in chunks, their rows.

    `sums` (2, 2) has the total and the weight of the column, as it came and without them.
    """

    n_cells: int
    values: Floats
    rows: Integers | None
    sums: Floats

    @classmethod
    def of(cls, outlying: OutlyingValues, values: Floats, weight: Floats) -> "_Cells":
        is_outlying = outlying.among(values) & (weight > 0)
        weights = [weight, weight * ~is_outlying]
        sums = np.array([[own @ np.nan_to_num(values), own.sum()] for own in weights])
        return cls(int(is_outlying.sum()), np.unique(values[is_outlying]), np.flatnonzero(is_outlying), sums)

    def __add__(self, other: "_Cells") -> "_Cells":
        return _Cells(self.n_cells + other.n_cells, np.union1d(self.values, other.values), None, self.sums + other.sums)

    def clause(self, column: Column) -> str:
        shown = [value_text(value, column) if column.kind == "date" else f"{value:.10g}" for value in self.values]
        values = ", ".join(shown[:_MOST_NAMED]) + (" and more" if shown[_MOST_NAMED:] else "")
        if self.rows is None:
            return f"{column.name!r} has {values} in {count(self.n_cells, 'row')}"
        rows = "row" if self.n_cells == 1 else "rows"
        return f"{column.name!r} has {values} in {rows} {listing(map(row_number, self.rows))}"


def cleaning_notes(
    cleaning: Cleaning, rows: Rows | Chunks, columns: list[Column], targets: Sequence[str]
) -> list[Note]:
    """`rows` are as they came."""

    def cells_in(part: Rows) -> list[_Cells]:
        inputs = [_Cells.of(outlying, part.X[:, j], part.weight) for j, outlying in cleaning.inputs.items()]
        return inputs + [_Cells.of(outlying, part.Y[:, t], part.weight) for t, outlying in cleaning.targets.items()]

    if not (cleaning.inputs or cleaning.targets):
        return []
    if isinstance(rows, Rows):
        found = cells_in(rows)
    else:
        by_chunk = rows.results(cells_in)
        found = [sum(cells, _Cells(0, np.zeros(0), None, np.zeros((2, 2)))) for cells in zip(*by_chunk, strict=True)]
    of_inputs = [cells.clause(columns[j]) for j, cells in zip(cleaning.inputs, found, strict=False)]
    of_targets = []
    for t, cells in zip(cleaning.targets, found[len(of_inputs) :], strict=True):
        of_targets.append(cells.clause(Column(targets[t], "number")))
        with_them, without = cells.sums[:, 0] / cells.sums[:, 1]
        if with_them != without:
            of_targets[-1] += f" (its mean is {with_them:.6g} with them, and {without:.6g} without)"
    notes = []
    if of_targets:
        notes.append(_note("Left out with their rows", of_targets, "warning"))
    if of_inputs:
        notes.append(_note("Treated as missing, here and in new rows", of_inputs, "caveat"))
    return notes


def _note(treatment: str, clauses: list[str], kind: Kind) -> Note:
    if clauses[_MOST_NAMED:]:
        clauses = [*clauses[:_MOST_NAMED], f"others in {count(len(clauses) - _MOST_NAMED, 'more column')}"]
    start = f"{treatment}, as they lie far from the rest of their columns"
    stored = f"{start}: some cells, which only the fit itself names. {_REMEDY}"
    return Note(f"{start}: {'; '.join(clauses)}. {_REMEDY}", kind, stored)
