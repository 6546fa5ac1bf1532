"""The coordinates in which local models work."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL

MISSING_FLAG = 2.0  # a flag on half the rows then has a deviation of 1, like the other columns
_MOST_FLAGGED = 10  # each flag is one more dimension


@dataclass(frozen=True)
class Space:
    """The terms of a design, scaled and, with a `basis` (terms, r), combined. The result is called `Z`."""

    design: Design
    scaling: Scaling
    flagged: tuple[int, ...] = ()
    basis: Floats | None = None

    @classmethod
    def fit(cls, rows: Rows) -> "Space":
        design = Design.fit(rows)
        n_missing = np.isnan(rows.X).sum(axis=0)
        n_missing[n_missing == len(rows)] = 0  # such a column is left out
        flagged = [
            j for j in np.argsort(-n_missing, kind="stable")[:_MOST_FLAGGED].tolist() if n_missing[j] >= LEAST_POOL
        ]
        return cls(design, Scaling.fit(design(rows.X), rows.weight), tuple(flagged))

    def __call__(self, X: Floats) -> Floats:
        Z = self.scaling(self.design(X))
        return Z if self.basis is None else Z @ self.basis

    def with_missing_flags(self, X: Floats) -> Floats:
        """Z, then a flag on the same scale for each column that is often missing."""
        return np.hstack([self(X), MISSING_FLAG * np.isnan(X[:, self.flagged])]) if self.flagged else self(X)

    def then(self, basis: Floats) -> "Space":
        return replace(self, basis=self.on_terms(basis))

    def on_terms(self, coef: Floats) -> Floats:
        """Coefficients (r, ...) of the coordinates, as coefficients of the scaled terms."""
        return coef if self.basis is None else self.basis @ coef

    def dual(self, X: Floats) -> "Space":
        """Where columns outnumber rows, rotate to a basis of the row space. Distances are unchanged."""
        Z = self(X)
        if Z.shape[1] <= len(Z):
            return self
        _, singular, right = np.linalg.svd(Z, full_matrices=False)
        return self.then(right[singular >= 1e-10 * singular[0]].T)
