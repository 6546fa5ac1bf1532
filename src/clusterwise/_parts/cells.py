"""The effects of many levels, solved for at a cost that grows with the cells and not with rows times levels.

A table has an effect for each of its cells, and a row lies in one cell of each table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.utils import gen_batches

from clusterwise._core.parallel import cached_property
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by

_MOST_FACTORED_CELLS = 1000  # besides the largest table's; with more, iterating is quicker
_TOLERANCE = 1e-7  # of the residual: what is left of a term once the cells have absorbed it must still be right
_MOST_ITERATIONS = 500  # nested tables take about a hundred
PENALTIES = np.logspace(-3, 4, 22)  # in rows
LEAST_EVIDENCE = 2.0  # twice the log of the Bayes factor, for a table to be kept


@dataclass(frozen=True)
class RandomEffect:
    """A table: the rows' `cells`, and an effect for each cell that the `penalty` shrinks. `key` names the table.

    `evidence` is twice the log of the Bayes factor against no effects.
    """

    key: Any
    cells: Integers
    effects: Floats
    penalty: float = np.inf
    evidence: float = 0.0

    @property
    def of_rows(self) -> Floats:
        return self.effects[self.cells]

    def refitted(self, residual: Floats, curvature: Floats, noise: float) -> "RandomEffect":
        """One Newton step with the rest of the model held still, under the penalty of the highest evidence."""
        mass = sums_by(self.cells, curvature, len(self.effects))
        totals = sums_by(self.cells, residual, len(self.effects)) + mass * self.effects
        penalties = PENALTIES[:, None] * (curvature.mean() + 1e-300)
        evidences = (totals**2 / (mass + penalties) / noise - np.log1p(mass / penalties)).sum(axis=1)
        penalty = float(penalties[np.argmax(evidences), 0])
        return RandomEffect(self.key, self.cells, totals / (mass + penalty), penalty, float(evidences.max()))


def cell_indicators(cells: Sequence[Integers], sizes: Sequence[int], n_rows: int) -> sparse.csc_array:
    """(all cells, n): a 1 for each row in its cell of each table."""
    positions = np.array(cells, dtype=np.int64).reshape(len(sizes), n_rows).T + np.cumsum([0, *sizes])[:-1]
    starts = np.arange(n_rows + 1) * len(sizes)
    return sparse.csc_array((np.ones(positions.size), positions.ravel(), starts), shape=(sum(sizes), n_rows))


def by_table(values: Floats, sizes: Sequence[int]) -> list[Floats]:
    return np.split(values, np.cumsum(sizes, dtype=np.int64))[:-1]


class CellSolver:
    """Solves the cells' penalised cross-products. No row lies in two cells of a table, so its own block is diagonal.

    The largest table is eliminated exactly. The others are then factored or, if large, left to conjugate gradients.
    """

    def __init__(self, gram: sparse.csr_array, sizes: Sequence[int], penalties: Floats) -> None:
        self._diagonal = gram.diagonal() + np.repeat(penalties, np.array(sizes, dtype=np.int64))
        largest = np.repeat(np.arange(len(sizes)), sizes) == np.argmax([*sizes, 0])
        has_rows = gram.diagonal() > 0
        self._first = np.flatnonzero(largest & has_rows)
        self._rest = np.flatnonzero(~largest & has_rows)
        self._root = None  # of the inverse, for the rest
        if not len(self._rest):
            return
        of_rest = gram[self._rest]
        links = of_rest[:, self._first]
        self._shares = (links / self._diagonal[self._first]).tocsr()
        self._links = links.T.tocsr()
        self._own = of_rest[:, self._rest] + sparse.diags_array((self._diagonal - gram.diagonal())[self._rest])
        if len(self._rest) <= _MOST_FACTORED_CELLS:
            self._root = inverse_root(self._own.toarray() - (self._shares @ self._links).toarray())

    def solve(self, totals: Floats) -> Floats:
        """`totals` is (cells,) or (cells, k)."""
        columns = totals if totals.ndim > 1 else totals[:, None]
        solved = columns / self._diagonal[:, None]
        if len(self._rest) and columns.shape[1]:
            reduced = columns[self._rest] - self._shares @ columns[self._first]
            of_rest = self._iterated(reduced) if self._root is None else self._root.T @ (self._root @ reduced)
            solved[self._rest] = of_rest
            solved[self._first] -= self._links @ of_rest / self._diagonal[self._first, None]
        return solved.reshape(totals.shape)

    def _iterated(self, totals: Floats) -> Floats:
        """Conjugate gradients, for all the columns at once."""
        scale = self._reduced_diagonal[:, None]
        solved = np.zeros_like(totals)
        residual = totals.copy()
        direction = residual / scale
        size = first_size = (residual * direction).sum(axis=0)
        for _ in range(_MOST_ITERATIONS):
            if (size <= _TOLERANCE**2 * first_size).all():
                break
            image = self._own @ direction - self._shares @ (self._links @ direction)
            length = size / ((direction * image).sum(axis=0) + 1e-300)
            solved += length * direction
            residual -= length * image
            scaled = residual / scale
            size, before = (residual * scaled).sum(axis=0), size
            direction = scaled + size / (before + 1e-300) * direction
        return solved

    @cached_property
    def _reduced_diagonal(self) -> Floats:
        return self._diagonal[self._rest] - self._shares.power(2) @ self._diagonal[self._first]

    @cached_property
    def variances(self) -> Floats:
        """The diagonal of the inverse. Among tables that are too large to factor, their links are left out of it."""
        variances = 1 / self._diagonal
        if not len(self._rest):
            return variances
        if self._root is None:
            variances[self._rest] = 1 / self._reduced_diagonal
            variances[self._first] += self._shares.power(2).T @ variances[self._rest]
            return variances
        variances[self._rest] = np.einsum("ij,ij->j", self._root, self._root)
        shares = self._shares.T.tocsr()
        for block in gen_batches(len(self._first), _MOST_FACTORED_CELLS):  # no dense matrix has a row for each cell
            rooted = shares[block] @ self._root.T
            variances[self._first[block]] += np.einsum("ij,ij->i", rooted, rooted)
        return variances


class Absorption:
    """Dense terms beside the cells. `absorbed` (cells, terms) is the penalised regression of each term on the cells.

    `inverse` is that of the terms' penalised cross-products, once the cells have been solved for.
    """

    def __init__(self, solver: CellSolver, absorbed: Floats, cross: Floats, penalised_gram: Floats) -> None:
        self.solver = solver
        self.absorbed = absorbed
        self.inverse = inverted(penalised_gram - cross.T @ absorbed)

    def steps(self, gradient: Floats, cell_gradient: Floats) -> tuple[Floats, Floats]:
        """Newton's, of the terms and of the cells. The gradients may have a column for each of several problems."""
        step = self.inverse @ (gradient - self.absorbed.T @ cell_gradient)
        return step, self.solver.solve(cell_gradient) - self.absorbed @ step

    @cached_property
    def cell_variances(self) -> Floats:
        return self.solver.variances + np.einsum("ij,ij->i", self.absorbed @ self.inverse, self.absorbed)


def inverse_root(matrix: Floats) -> Floats:
    """R such that R'R is the inverse of a positive definite matrix, or else its pseudo-inverse."""
    factor, failed = linalg.lapack.dpotrf(matrix.T, lower=True)
    if failed or not len(matrix):
        sizes, axes = np.linalg.eigh(matrix)
        return np.asarray(axes.T / np.sqrt(np.where(sizes > 1e-15 * sizes.max(initial=0), sizes, np.inf))[:, None])
    return np.asarray(linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0])


def inverted(matrix: Floats) -> Floats:
    root = inverse_root(matrix)
    return root.T @ root
