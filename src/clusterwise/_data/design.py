"""The terms of an equation: numbers with their gaps filled, and levels as 0/1 columns."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.stored import stored
from clusterwise._core.types import Floats, Integers
from clusterwise._data.rows import Rows
from clusterwise.exceptions import InputError

MAX_CELLS = 500_000_000  # 4 GB


@stored("design")
@dataclass(frozen=True)
class Design:
    """One entry per term in `column`, `level` (-1 for a number) and `fill`.

    A nominal column has a term for each `known` level but its `reference`. A missing number and an unknown
    level both take the term's training mean, `fill`, which makes such a level an average one.
    """

    column: Integers
    level: Integers
    fill: Floats
    reference: Integers
    known: dict[int, Integers]

    @classmethod
    def fit(cls, rows: Rows) -> "Design":
        terms: list[tuple[int, int, float]] = []
        reference, seen = np.full(rows.X.shape[1], -1), {}
        for j, n_levels in enumerate(rows.n_levels):
            known = ~np.isnan(rows.X[:, j])
            values, weight = rows.X[known, j], rows.weight[known]
            if n_levels == 0:
                mean = np.clip(weight @ values / weight.sum(), values.min(), values.max()) if known.any() else 0
                terms.append((j, -1, float(mean)))
            elif known.any():
                shares = np.bincount(values.astype(np.int64), weight) / weight.sum()
                reference[j], seen[j] = np.argmax(shares), np.flatnonzero(shares)
                terms += [(j, int(k), shares[k]) for k in seen[j] if k != reference[j]]
        column, level, fill = np.array(terms).reshape(-1, 3).T
        return cls(column.astype(np.int64), level.astype(np.int64), fill.copy(), reference, seen)

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, terms: Integers) -> "Design":
        """Some of the terms. Each keeps its value, as `known` still lists all the levels seen."""
        return replace(self, column=self.column[terms], level=self.level[terms], fill=self.fill[terms])

    def __call__(self, X: Floats) -> Floats:
        """The design matrix (n, d), called `Z` elsewhere."""
        if len(X) * len(self) > MAX_CELLS:
            raise InputError(
                f"{len(X):,} rows by {len(self):,} terms is over the limit of {MAX_CELLS:,} cells; "
                "use fewer rows, or drop the nominal columns with the most levels."
            )
        Z = np.take(X, self.column, axis=1)
        unknown = np.isnan(Z)
        for j, levels in self.known.items():
            terms = np.flatnonzero(self.column == j)
            Z[:, terms] = X[:, [j]] == self.level[terms]
            unknown[:, terms] = ~np.isin(X[:, [j]], levels)
        np.copyto(Z, self.fill, where=unknown)
        return Z
