"""The terms of an equation: numbers with their missing values filled, and levels as 0/1 columns."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._data.derived import Derived
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise.exceptions import InputError

MAX_CELLS = 500_000_000  # 4 GB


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
    derived: tuple[Derived, ...] = ()

    @classmethod
    def fit(cls, rows: Rows, derived: tuple[Derived, ...] = (), from_first_level: bool = False) -> "Design":
        """The `derived` columns follow those of X. The reference is the commonest level, or else the first."""
        if derived:
            rows = replace(rows, X=_extended(rows.X, derived), n_levels=np.append(rows.n_levels, [0] * len(derived)))
        terms: list[tuple[int, int, float]] = []
        reference = np.full(rows.X.shape[1], -1)
        seen = {}
        for j, n_levels in enumerate(rows.n_levels):
            values = rows.X[:, j].copy()
            weight = rows.weight
            known = ~np.isnan(values)
            if not known.all():
                values = values[known]
                weight = weight[known]
            if n_levels == 0:
                mean = np.clip(weight @ values / weight.sum(), values.min(), values.max()) if known.any() else 0
                terms.append((j, -1, float(mean)))
            elif known.any():
                shares = np.bincount(values.astype(np.int64), weight) / weight.sum()
                reference[j] = np.argmax(shares > 0 if from_first_level else shares)
                seen[j] = np.flatnonzero(shares)
                terms += [(j, int(k), shares[k]) for k in seen[j] if k != reference[j]]
        column, level, fill = np.array(terms).reshape(-1, 3).T
        return cls(column.astype(np.int64), level.astype(np.int64), fill.copy(), reference, seen, derived)

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, terms: Integers) -> "Design":
        """Some of the terms. Each keeps its value, as `known` still lists all the levels seen."""
        return replace(self, column=self.column[terms], level=self.level[terms], fill=self.fill[terms])

    def with_means(self, means: Floats) -> "Design":
        """With these means of the columns of X to fill its missing values."""
        own = (self.level < 0) & (self.column < len(means))
        return replace(self, fill=np.where(own, np.append(means, np.zeros(len(self.derived)))[self.column], self.fill))

    def shares(self, column: int) -> Floats:
        """Of the known levels of a nominal column."""
        shares = np.zeros(len(self.known[column]))
        own = self.column == column
        shares[np.searchsorted(self.known[column], self.level[own])] = self.fill[own]
        shares[self.known[column] == self.reference[column]] = 1 - shares.sum()
        return shares

    def column_means(self) -> Floats:
        """What fills each column's missing values, or NaN for a nominal one."""
        means = np.full(len(self.reference), np.nan)
        means[self.column[self.level < 0]] = self.fill[self.level < 0]
        return means

    def times(self, X: Floats, coef: Floats) -> Floats:
        """The design matrix times `coef` (d, K), without a column for each level."""
        used = coef.any(axis=1)
        numbers = np.flatnonzero(used & (self.level < 0))
        values = _extended(X, self.derived)[:, self.column[numbers]]
        product = np.where(np.isnan(values), self.fill[numbers], values) @ coef[numbers]
        for j in np.unique(self.column[used & (self.level >= 0)]).tolist():
            own = self.column == j
            known = self.known[j]
            effects = np.tile(self.fill[own] @ coef[own], (known[-1] + 2, 1))
            effects[known] = 0
            effects[self.level[own]] = coef[own]
            product += effects[np.fmin(X[:, j], known[-1] + 1).astype(np.int64)]
        return product

    def deviations(self, X: Floats) -> Floats:
        """Of each term, without a column for each level."""
        deviations = np.sqrt(np.abs(self.fill * (1 - self.fill)))
        numbers = np.flatnonzero(self.level < 0)
        values = _extended(X, self.derived)[:, self.column[numbers]]
        deviations[numbers] = np.where(np.isnan(values), self.fill[numbers], values).std(axis=0)
        return deviations

    def columns(self, used: list[Column]) -> list[Column]:
        """What `column` points into."""
        return [*used, *(Column(each.name, "number", high=np.inf) for each in self.derived)]

    def __call__(self, X: Floats) -> Floats:
        """The design matrix (n, d), called `Z` elsewhere."""
        if len(X) * len(self) > MAX_CELLS:
            raise InputError(
                f"{len(X):,} rows by {len(self):,} terms is over the limit of {MAX_CELLS:,} cells; "
                "use fewer rows, or drop the nominal columns with the most levels."
            )
        X = _extended(X, self.derived)
        if not self.known and len(self) == X.shape[1] and not np.isnan(X.sum()):
            return X
        Z = np.take(X, self.column, axis=1)
        unknown = np.isnan(Z)
        for j, levels in self.known.items():
            terms = np.flatnonzero(self.column == j)
            Z[:, terms] = X[:, [j]] == self.level[terms]
            unknown[:, terms] = ~np.isin(X[:, [j]], levels)
        np.copyto(Z, self.fill, where=unknown)
        return Z


def _extended(X: Floats, derived: tuple[Derived, ...]) -> Floats:
    return np.column_stack([X, *(column(X) for column in derived)]) if derived else X
