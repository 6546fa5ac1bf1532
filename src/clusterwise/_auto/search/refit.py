"""The last fit of the chosen terms: to all the rows, a chunk at a time, and within the monotone constraints."""

from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from clusterwise._auto.search.estimate import Estimate
from clusterwise._auto.search.objective import Objective
from clusterwise._auto.search.tables import cells_of
from clusterwise._auto.search.terms import Knot, Slope
from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._parts.cells import Absorption, CellSolver, by_table, marks_of

_MOST_PASSES = 12  # the search has come close, so two or three are usual
_CONVERGED = 0.05  # noise variances: a step that gains less moves no estimate by a quarter of its standard error


@dataclass(frozen=True)
class _Sums:
    """The loss's quadratic around an estimate, in the terms and in the tables' cells."""

    cost: float
    n_rows: int
    pulls: Floats
    cell_pulls: Floats
    gram: Floats
    cross: Floats
    cell_gram: sparse.csr_array

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


def _effects(estimate: Estimate) -> Floats:
    return np.concatenate([[], *(table.effects.ravel() for table in estimate.tables)])


def _sizes(estimate: Estimate) -> list[int]:
    return [table.effects.size for table in estimate.tables]


def _cell_penalties(estimate: Estimate) -> Floats:
    return np.repeat(estimate.table_penalties, np.array(_sizes(estimate), dtype=int))


class _Block:
    """Some rows, at an estimate. `cells` (cells, n) marks each row's cell of each table."""

    def __init__(self, estimate: Estimate, rows: Rows) -> None:
        self.values = estimate.values(np.asfortranarray(rows.X))
        self.cells = marks_of([cells_of(table.axes, rows.X) for table in estimate.tables], _sizes(estimate), len(rows))
        score = estimate.start + estimate.coef @ self.values + self.cells.T @ _effects(estimate)
        objective = Objective(estimate.loss, estimate.censoring, rows.y, rows.weight / estimate.unit_weight)
        self.cost = float(objective.costs(score).sum())
        self.pull, self.curvature = objective.derivatives(score)


def _sums(estimate: Estimate, rows: Rows) -> _Sums:
    block = _Block(estimate, rows)
    rooted = block.values * np.sqrt(block.curvature)
    weighted_cells = block.cells.multiply(block.curvature).tocsr()
    return _Sums(
        block.cost,
        len(rows),
        block.values @ block.pull,
        block.cells @ block.pull,
        rooted @ rooted.T,
        weighted_cells @ block.values.T,
        weighted_cells @ block.cells.T,
    )


class _Quadratic:
    """With the cells solved for. `absorbed` (cells, terms) is how far they give way to each term."""

    def __init__(self, estimate: Estimate, chunks: Chunks) -> None:
        sums = chunks.total_in_blocks(partial(_sums, estimate), len(estimate.terms))
        effects = _effects(estimate)
        cell_penalties = _cell_penalties(estimate)
        self.estimate = estimate
        self.n_rows = sums.n_rows
        self.cost = sums.cost + estimate.penalties @ estimate.coef**2 + cell_penalties @ effects**2
        self.cell_gradient = sums.cell_pulls - cell_penalties * effects
        solver = CellSolver(sums.cell_gram, _sizes(estimate), estimate.table_penalties)
        self.absorption = Absorption(solver, sums.cross, sums.gram + np.diag(estimate.penalties))
        self.absorbed = self.absorption.absorbed
        self.inverse = self.absorption.inverse
        self.cell_step = solver.solve(self.cell_gradient)
        self.gradient = sums.pulls - estimate.penalties * estimate.coef - self.cell_gradient @ self.absorbed

    def moved(self, step: Floats, length: float) -> Estimate:
        estimate = self.estimate
        effects = _effects(estimate) + length * (self.cell_step - self.absorbed @ step)
        pieces = by_table(effects, _sizes(estimate))
        tables = [
            replace(table, effects=piece.reshape(table.effects.shape))
            for table, piece in zip(estimate.tables, pieces, strict=True)
        ]
        return replace(estimate, coef=estimate.coef + length * step, tables=tables)


def refitted(estimate: Estimate, chunks: Chunks) -> Estimate:
    """Newton's method, with a step halved whenever it has raised the cost."""
    constraints = _rising_pieces(estimate)
    quadratic = _Quadratic(estimate, chunks)
    is_exact = estimate.loss.is_quadratic and estimate.censoring.is_open
    is_feasible = bool((constraints @ estimate.coef >= 0).all())
    length = 1.0
    for _ in range(_MOST_PASSES):
        step = _constrained_step(quadratic, constraints)
        moved = quadratic.moved(step, length)
        gain = length * (quadratic.gradient @ step + quadratic.cell_gradient @ quadratic.cell_step)
        if is_exact or (is_feasible and gain < _CONVERGED * estimate.noise):
            return moved
        reached = _Quadratic(moved, chunks)
        if is_feasible and not reached.cost <= quadratic.cost:
            length /= 2
        else:
            quadratic = reached
            is_feasible = True
            length = 1.0
    return quadratic.estimate


def _rising_pieces(estimate: Estimate) -> Floats:
    """(pieces, terms): times the coefficients, the slope of each straight piece of a monotone column, in its sign."""
    pieces = []
    terms = [placed.term for placed in estimate.terms]
    for column, sign in estimate.monotone.items():
        own = {j: term for j, term in enumerate(terms) if isinstance(term, Slope | Knot) and term.column == column}
        starts = {term.ends[0] for term in own.values()} | {term.at for term in own.values() if isinstance(term, Knot)}
        for start in sorted(starts):
            piece = np.zeros(len(terms))
            piece[list(own)] = [sign * term.slope_above(start) for term in own.values()]
            if piece.any():
                pieces.append(piece / np.linalg.norm(piece))
    return np.array(pieces).reshape(-1, len(terms))


def _constrained_step(quadratic: _Quadratic, constraints: Floats) -> Floats:
    """The dual of this quadratic program is a non-negative least squares problem."""
    step = quadratic.inverse @ quadratic.gradient
    slack = constraints @ (quadratic.estimate.coef + step)
    if (slack >= 0).all():
        return step
    directions = quadratic.inverse @ constraints.T
    dual = constraints @ directions
    factor = np.linalg.cholesky(dual + 1e-12 * np.diag(dual.diagonal()))
    multipliers = nnls(factor.T, -np.linalg.solve(factor, slack), maxiter=30 * len(slack))[0]
    return step + directions @ multipliers


def _scatter(estimate: Estimate, absorbed: Floats, rows: Rows) -> Floats:
    block = _Block(estimate, rows)
    influences = (block.values - (block.cells.T @ absorbed).T) * block.pull
    if rows.group is not None:
        influences = np.array([sums_by(rows.group, influence) for influence in influences])
    return influences @ influences.T


@dataclass(frozen=True)
class Uncertainty:
    """The coefficients' `covariance`. By table: how far its cells give way to each term, and their variances beside."""

    covariance: Floats
    absorbed: list[Floats]
    cell_variances: list[Floats]

    def of_heights(self, estimate: Estimate, moved: Floats, centre: Floats, share: Floats) -> Floats:
        """The standard errors of the mean scores of some sets of rows (sets, n, p), less the `centre` of those."""
        X = np.asfortranarray(np.concatenate(moved))
        by_term = estimate.values(X).reshape(-1, *moved.shape[:2]) @ share
        by_term -= (by_term @ centre)[:, None]
        variances = np.zeros(len(moved))
        for table, absorbed, own in zip(estimate.tables, self.absorbed, self.cell_variances, strict=True):
            cells, place = np.unique(cells_of(table.axes, X), return_inverse=True)
            by_cell = np.array([sums_by(each, share, len(cells)) for each in place.reshape(moved.shape[:2])])
            by_cell -= centre @ by_cell
            by_term -= (by_cell @ absorbed[cells]).T
            variances += by_cell**2 @ own[cells]
        return np.sqrt(np.maximum((by_term * (self.covariance @ by_term)).sum(axis=0) + variances, 0))


def uncertainty_of(estimate: Estimate, chunks: Chunks) -> Uncertainty:
    """Given the terms. As a sandwich, it lets errors differ in size or go in groups."""
    quadratic = _Quadratic(estimate, chunks)
    absorbed = quadratic.absorbed
    cell_penalties = _cell_penalties(estimate)
    scatter = chunks.total(partial(_scatter, estimate, absorbed))
    degrees = (1 - estimate.penalties * quadratic.inverse.diagonal()).sum()
    degrees += (1 - cell_penalties * quadratic.absorption.cell_variances).sum()
    scatter *= quadratic.n_rows / max(quadratic.n_rows - degrees, 1)
    # A coefficient that its penalty holds still is not thereby known.
    of_prior = estimate.noise * np.diag(estimate.penalties)
    covariance = quadratic.inverse @ (scatter + of_prior) @ quadratic.inverse
    variances = estimate.noise * quadratic.absorption.solver.variances
    return Uncertainty(covariance, by_table(absorbed, _sizes(estimate)), by_table(variances, _sizes(estimate)))
