"""The one penalised Newton loop: a generalised linear model of dense terms and of tables, solved from sums over rows.

It minimises

    deviance + sum(penalty * coefficient²) + sum(table's penalty * effect²).

A row's `residual` is the negative gradient of half its deviance by its score, as in boosting. Its `curvature` is
the second derivative.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import optimize, sparse

from clusterwise._core.parallel import cached_property
from clusterwise._core.types import Floats, Integers
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.cells import Absorption, CellSolver, RandomEffect, by_table
from clusterwise._parts.loss import Loss

_MOST_CUTBACKS = 12  # to a sixty-thousandth of the step


@dataclass(frozen=True)
class Objective:
    """The loss on rows whose weights sum to their `count` of observations, where the target is censored at `bounds`.

    Beyond a bound the cost goes on along its tangent. It stays convex, and its minimum is still the mean.
    """

    loss: Loss
    y: Floats
    weight: Floats
    count: Floats
    bounds: Bounds = Bounds()

    def __getitem__(self, members: Integers | slice) -> "Objective":
        return Objective(self.loss, self.y[members], self.weight[members], self.count[members], self.bounds)

    def mean(self, score: Floats) -> Floats:
        return self.bounds(self.loss.link.inverse(score))

    def deviance(self, score: Floats) -> float:
        return float(self.weight @ self.loss.deviance(self.y, self.mean(score)))

    def costs(self, score: Floats) -> Floats:
        if self.bounds.is_open:
            return self.weight * self.loss.deviance(self.y, self.loss.link.inverse(score))
        return self.weight * ((self.y - score) ** 2 - (score - self.bounds(score)) ** 2)

    def derivatives(self, score: Floats) -> tuple[Floats, Floats]:
        """Each row's pseudo-residual and curvature."""
        if self.bounds.is_open:
            residual, curvature = self.loss.derivatives(self.y, score)
            if self.loss.family == "binomial":
                # A confidently wrong row has a gradient but no curvature, which would give an infinite step.
                curvature = np.maximum(curvature, residual**2 / (np.abs(score) + 4))
            return self.weight * residual, self.weight * curvature
        bounded = self.bounds(score)
        residual = self.y - bounded
        curvature = np.divide(residual, self.y - score, out=np.ones(len(score)), where=bounded != score)
        return self.weight * residual, self.weight * curvature


class Additive:
    """The sums over two sets of rows add up to those over both."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class Totals(Additive):
    """The rows' cost, its negative gradient by each term and cell, and the sums that estimate the noise."""

    cost: float
    gradient: Floats
    cell_gradient: Floats
    squared_residuals: float
    curvature: float
    n_observations: float

    @classmethod
    def of(
        cls,
        objective: Objective,
        score: Floats,
        residual: Floats,
        curvature: Floats,
        values: Floats,
        indicators: sparse.csc_array,
    ) -> "Totals":
        cost = float(objective.costs(score).sum())
        squares = float(residual @ (residual / objective.count))
        return cls(
            cost,
            values @ residual,
            indicators @ residual,
            squares,
            float(curvature.sum()),
            float(objective.count.sum()),
        )


@dataclass(frozen=True)
class Information(Additive):
    """The cross-products of the terms, of the cells with the terms, and of the cells, weighted by the curvature."""

    gram: Floats
    cross: Floats
    cell_gram: sparse.csr_array

    @classmethod
    def of(cls, curvature: Floats, values: Floats, indicators: sparse.csc_array) -> "Information":
        rooted = values * np.sqrt(curvature)
        entries = np.repeat(curvature, np.diff(indicators.indptr))
        weighted = sparse.csc_array((entries, indicators.indices, indicators.indptr), shape=indicators.shape)
        cross = weighted @ values.T if indicators.shape[0] else np.zeros((0, len(values)))
        return cls(rooted @ rooted.T, cross, (weighted @ indicators.T).tocsr())


class Solver(ABC):
    """A subclass has the rows. `noise` is the dispersion, which is what a useless term gains on average."""

    loss: Loss
    is_quadratic: bool
    coef: Floats
    penalties: Floats
    tables: list[RandomEffect]
    totals: Totals
    information: Information
    noise: float
    least_noise = 0.0

    @abstractmethod
    def _evaluate(self) -> None:
        """Bring the `totals` up to the present coefficients and effects."""

    def _reweigh(self, exactly: bool) -> None:  # noqa: B027
        """Bring the `information` up to them too, unless `_evaluate` does."""

    def _changed(self, cells_too: bool = True) -> None:
        """Forget the factorisations of the information."""
        for name in ("absorption", "determined", *(("_cell_solver", "_absorbed") if cells_too else ())):
            vars(self).pop(name, None)

    @cached_property
    def _cell_solver(self) -> CellSolver:
        return CellSolver(self.information.cell_gram, self.sizes, np.array([table.penalty for table in self.tables]))

    @cached_property
    def _absorbed(self) -> Floats:
        return self._cell_solver.solve(self.information.cross)

    @cached_property
    def absorption(self) -> Absorption:
        penalised = self.information.gram + np.diag(self.penalties)
        return Absorption(self._cell_solver, self._absorbed, self.information.cross, penalised)

    @property
    def sizes(self) -> list[int]:
        return [len(table.effects) for table in self.tables]

    @property
    def effects(self) -> Floats:
        return np.concatenate([[], *(table.effects for table in self.tables)])

    @property
    def cell_penalties(self) -> Floats:
        return np.repeat([table.penalty for table in self.tables], np.array(self.sizes, dtype=np.int64))

    @property
    def gradients(self) -> tuple[Floats, Floats]:
        """Downhill, by the terms and by the cells. They are 0 at the minimum."""
        of_cells = self.totals.cell_gradient - self.cell_penalties * self.effects
        return self.totals.gradient - self.penalties * self.coef, of_cells

    @cached_property
    def determined(self) -> Floats:
        """For each term and then each cell, the share of its estimate that is due to the rows, not to the penalty."""
        of_terms = 1 - self.penalties * self.absorption.inverse.diagonal()
        return np.append(of_terms, 1 - self.cell_penalties * self.absorption.cell_variances)

    @property
    def degrees(self) -> float:
        """The effective number of parameters."""
        return float(self.determined.sum())

    def _set_estimate(self, coef: Floats, effects: Floats) -> None:
        self.coef = coef
        pairs = zip(self.tables, by_table(effects, self.sizes), strict=True)
        self.tables = [replace(table, effects=own) for table, own in pairs]

    def minimise(self, most_steps: int, tolerance: float, exactly: bool, rising: Floats | None = None) -> None:
        """From the present estimate, until a step gains less than the `tolerance`.

        With `rising` (constraints, terms), no entry of `rising @ coef` may end below 0.
        """
        for _ in range(most_steps):
            self._reweigh(exactly)
            if self._newton_step(rising) < tolerance or self.is_quadratic:
                break
        self.measure_noise()

    def measure_noise(self, share_left: float = 1.0) -> None:
        """By Pearson's statistic, of which a step that is yet to be taken may leave only a share."""
        n = self.totals.n_observations
        noise = share_left * self.totals.squared_residuals / self.totals.curvature * n / max(n - self.degrees, 0.1 * n)
        self.noise = max(noise, 1.0 if self.loss.family == "binomial" else self.least_noise)

    def _penalised_cost(self) -> float:
        return float(self.totals.cost + self.penalties @ self.coef**2 + self.cell_penalties @ self.effects**2)

    def _newton_step(self, rising: Floats | None) -> float:
        """Returns the gain. A step that fails to lower the cost is cut back."""
        coef = self.coef
        effects = self.effects
        gradient, cell_gradient = self.gradients
        step, cell_step = self.absorption.steps(gradient, cell_gradient)
        is_feasible = rising is None or bool((rising @ coef >= -1e-9).all())
        if rising is not None and (rising @ (coef + step) < 0).any():
            back = _projection(self.absorption.inverse, rising, coef + step)
            step = step + back
            cell_step = cell_step - self.absorption.absorbed @ back
        gain = float(gradient @ step + cell_gradient @ cell_step) if is_feasible else np.inf
        needs_check = is_feasible and not self.is_quadratic and gain > 1e-6 * self.noise
        before = self._penalised_cost()
        for length in 0.4 ** np.arange(_MOST_CUTBACKS):
            self._set_estimate(coef + length * step, effects + length * cell_step)
            self._evaluate()
            if not needs_check or before - self._penalised_cost() >= 0.25 * length * gain:
                break
        return gain


def _projection(inverse: Floats, rising: Floats, coef: Floats) -> Floats:
    """The cheapest step from `coef` into the constraints. Its dual is a non-negative least squares problem."""
    root = np.linalg.cholesky(inverse + 1e-12 * np.diag(inverse.diagonal()))
    multipliers = optimize.nnls((rising @ root).T, -np.linalg.solve(root, coef), maxiter=30 * len(rising))[0]
    return root @ (root.T @ (multipliers @ rising))
