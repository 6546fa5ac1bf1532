"""A mixed model of rows in memory, whose terms come and go and whose penalties are set by empirical Bayes."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import CLEAR_Z, sums_by
from clusterwise._parts.cells import RandomEffect, by_table, cell_indicators, inverted
from clusterwise._parts.loss import Loss
from clusterwise._parts.solver import Information, Objective, Solver, Totals

UNSHRUNKEN = "unshrunken"  # the family of terms that get only the least penalty
# Penalties, in observations.
_PENALTIES = (1e-7, 1e7)  # the least only keeps copies of a column apart
_LEAST_TABLE_PENALTY = 1e-4  # or a term that the cells all but absorb would be lost in rounding
_LEAST_LINKED_PENALTY = 0.02  # under a link, where a group of rows with one outcome would run to infinity
_RETUNED_SHARE = 0.05  # of a table's effective parameters; the evidence is flat within that
_MOST_LEVERAGE = 0.99  # a row with a term to itself would otherwise be left with no score at all


class MixedModel(Solver):
    """The `terms` have the `values` (terms, n). The first is the intercept, which is named by `intercept`.

    Terms of one family are expected to have coefficients of about one size, so they share a penalty. Rows of one
    `unit` are not independent.
    """

    def __init__(self, objective: Objective, intercept: Any = None, unit: Integers | None = None) -> None:
        self.objective = objective
        self.loss = objective.loss
        self.is_quadratic = objective.loss.is_quadratic and objective.bounds.is_open
        self.unit = unit
        self.is_tuned = True
        self.terms: list[Any] = [intercept]
        self.families: list[Hashable] = [UNSHRUNKEN]
        self.values = np.ones((1, len(objective.y)))
        self.coef = objective.loss.link(np.atleast_1d(np.average(objective.y, weights=objective.weight)))
        self.offset: Floats | float = 0.0
        self.tables = []
        self.indicators = cell_indicators([], [], len(objective.y))
        self._evaluate()
        self._weigh()
        self.null_deviance = self.deviance = objective.deviance(self.score)
        self.least_noise = 1e-14 * self.null_deviance / self.totals.n_observations + 1e-300  # what rounding leaves
        self.penalty_unit = self.totals.curvature / self.totals.n_observations
        self._least_penalty = self.penalty_unit * (_PENALTIES[0] if self.is_quadratic else _LEAST_LINKED_PENALTY)
        self.family_penalties: dict[Hashable, float] = {UNSHRUNKEN: self._least_penalty}
        self.set_penalties({})
        self.measure_noise()

    @property
    def relevant_deviance(self) -> float:
        """The scale for relative gains: the residual deviance or, in noisy data, the smaller explained deviance."""
        return min(self.deviance, max(self.null_deviance - self.deviance, 0.0))

    @property
    def winsorised_residual(self) -> Floats:
        """For a screening that a few outliers must not decide."""
        variance = self.noise * self.objective.count * np.maximum(self.curvature, self.penalty_unit)
        return np.clip(self.residual, -CLEAR_Z * np.sqrt(variance), CLEAR_Z * np.sqrt(variance))

    def penalty(self, family: Hashable) -> float:
        return self.family_penalties.get(family, self.penalty_unit)

    def set_penalties(self, by_family: dict[Hashable, float]) -> None:
        self.family_penalties |= by_family
        self.penalties = np.array([0.0, *map(self.penalty, self.families[1:])])
        self._changed(cells_too=False)

    def _evaluate(self) -> None:
        self.score = self.offset + self.coef @ self.values + sum(table.of_rows for table in self.tables)
        self.residual, self._present_curvature = self.objective.derivatives(self.score)
        self.totals = Totals.of(
            self.objective, self.score, self.residual, self._present_curvature, self.values, self.indicators
        )

    def _weigh(self) -> None:
        self.curvature = self._present_curvature
        self.information = Information.of(self.curvature, self.values, self.indicators)
        self._changed()

    def _reweigh(self, exactly: bool) -> None:
        """The last cross-products serve for as long as the curvature has moved little."""
        if np.abs(self._present_curvature - self.curvature).sum() > (0.01 if exactly else 0.15) * self.totals.curvature:
            self._weigh()

    def add(
        self, terms: Sequence[Any], families: Sequence[Hashable], values: Floats, coef: Floats | float = 0.0
    ) -> None:
        old = self.information
        weighted = (values * self.curvature).T
        cross = self.values @ weighted
        gram = np.block([[old.gram, cross], [cross.T, values @ weighted]])
        cell_cross = self.by_cell(weighted)
        if "_absorbed" in vars(self):
            self._absorbed = np.hstack([self._absorbed, self._cell_solver.solve(cell_cross)])
        self.information = Information(gram, np.hstack([old.cross, cell_cross]), old.cell_gram)
        self.terms = [*self.terms, *terms]
        self.families = [*self.families, *families]
        self.values = np.vstack([self.values, values])
        self.coef = np.append(self.coef, np.broadcast_to(coef, len(values)))
        self.set_penalties({})
        if np.any(coef):
            self._evaluate()
        else:
            self.totals = replace(self.totals, gradient=np.append(self.totals.gradient, values @ self.residual))

    def remove(self, is_removed: Mask) -> None:
        """The other terms stay as they are."""
        kept = ~is_removed
        old = self.information
        if "_absorbed" in vars(self):
            self._absorbed = self._absorbed[:, kept]
        self.information = Information(old.gram[np.ix_(kept, kept)], old.cross[:, kept], old.cell_gram)
        self.terms = list(compress(self.terms, kept))
        self.families = list(compress(self.families, kept))
        self.values = self.values[kept]
        self.coef = self.coef[kept]
        self.set_penalties({})
        self._evaluate()

    def drop(self, is_dropped: Mask) -> None:
        """Remove these terms, and refit the others."""
        if not is_dropped.any():
            return
        inverse = self.absorption.inverse
        step = -inverse[:, is_dropped] @ (inverted(inverse[np.ix_(is_dropped, is_dropped)]) @ self.coef[is_dropped])
        self._set_estimate(self.coef + step, self.effects - self.absorption.absorbed @ step)
        self.remove(is_dropped)
        self.solve(tuning_steps=0)

    def set_tables(self, tables: Sequence[RandomEffect]) -> None:
        """One that has no penalty yet starts from that which it would ask for by itself."""
        self.tables = [
            table if np.isfinite(table.penalty) else replace(table, penalty=self.tried(table).penalty)
            for table in tables
        ]
        self.indicators = cell_indicators([table.cells for table in tables], self.sizes, len(self.score))
        self._evaluate()
        self._weigh()

    def tried(self, table: RandomEffect) -> RandomEffect:
        """The table fitted to what the rest of the model leaves."""
        return table.refitted(self.residual, self.curvature, self.noise)

    def by_cell(self, columns: Floats) -> Floats:
        return self.indicators @ columns if self.tables else np.zeros((0, columns.shape[1]))

    def solve(self, tuning_steps: int = 1, most_steps: int = 3, exactly: bool = False) -> None:
        """Tune the penalties, and then minimise. It starts from the last fit, so a few steps do."""
        self._reweigh(exactly)
        for _ in range(tuning_steps if self.is_tuned else 0):
            self._tune(exactly)
        # Short of exactness, a gain that could change no decision on a term is not worth a step.
        self.minimise(
            most_steps, 1e-3 * self.noise if exactly else max(self.noise / 2, 1e-3 * self.relevant_deviance), exactly
        )
        self._reweigh(exactly)
        self.deviance = self.totals.cost if self.objective.bounds.is_open else self.objective.deviance(self.score)

    def solve_afresh(self) -> None:
        self.solve(tuning_steps=0, most_steps=6)
        # Where a line is all but exact, the penalties and the noise shrink each other for several rounds.
        before = np.inf
        while self.deviance < before / 2:
            before = self.deviance
            self.solve(tuning_steps=3)

    def _tune(self, exactly: bool) -> None:
        """MacKay's update: a family's penalty is the noise times its effective parameters over its squared size."""
        step, cell_step = self.absorption.steps(*self.gradients)
        change = step @ self.values + self.indicators.T @ cell_step if self.tables else step @ self.values
        explained = (2 * self.residual - self.curvature * change) @ change / (self.deviance + 1e-300)
        self.measure_noise(float(np.clip(1 - explained, 0, 1)))
        numbers = {family: number for number, family in enumerate(dict.fromkeys(self.families), len(self.tables))}
        group = np.array(
            [*map(numbers.get, self.families), *np.repeat(np.arange(len(self.tables)), np.array(self.sizes, int))]
        )
        squares = sums_by(group, np.append(self.coef + step, self.effects + cell_step) ** 2)
        wanted = self.noise * np.maximum(sums_by(group, self.determined), 1e-3) / (squares + 1e-200)
        wanted = np.clip(wanted, self._least_penalty, _PENALTIES[1] * self.penalty_unit)
        of_tables = np.maximum(wanted[: len(self.tables)], _LEAST_TABLE_PENALTY * self.penalty_unit)
        if (exactly and self.tables) or self._is_worth_retuning(of_tables):
            self.tables = [
                replace(each, penalty=own) for each, own in zip(self.tables, of_tables.tolist(), strict=True)
            ]
            self._changed()
        self.set_penalties(
            {family: wanted[at] for family, at in numbers.items() if squares[at] and family != UNSHRUNKEN}
        )

    def _is_worth_retuning(self, penalties: Floats) -> bool:
        """New penalties cost a factorisation of the cells, so they must change how far some table is shrunk."""
        moves = np.log(penalties / [table.penalty for table in self.tables])
        shares = by_table(self.determined[len(self.terms) :], self.sizes)
        # The derivative of a table's effective parameters by the log of its penalty.
        changes = np.abs(moves) * [own @ (1 - own) for own in shares]
        # A table that is shrunk to almost nothing need not shrink further, but it must be able to grow again.
        negligible = _RETUNED_SHARE * np.array([own.sum() for own in shares]) + 0.5 * (moves > 0)
        return bool((changes > negligible).any())

    def influences(self) -> tuple[Floats, Floats]:
        """How each row's residual moves each coefficient (terms, n), and the leverage of one of its observations."""
        values = self.values - (self.indicators.T @ self.absorption.absorbed).T if self.tables else self.values
        directions = self.absorption.inverse @ values
        of_terms = np.einsum("ij,ij->j", directions, values) * self.curvature / self.objective.count
        return directions, np.clip(self.leverage_of_cells() + of_terms, 0, _MOST_LEVERAGE)

    def leverage_of_cells(self) -> Floats:
        """Without an observation, each of its cells is uncertain by its own variance, and those add up."""
        own = self.curvature / self.objective.count
        variance = np.zeros(len(own))
        for table in self.tables:
            of_others = np.maximum(sums_by(table.cells, self.curvature)[table.cells] - own, 0)
            variance += 1 / (of_others + table.penalty)
        return np.minimum(1 - 1 / (1 + own * variance), _MOST_LEVERAGE)

    def by_unit(self, scores: Floats, unit: Integers | None) -> Floats:
        """Sum the rows' scores (k, n) by independent unit, for a sandwich variance."""
        if unit is None:
            return scores / np.sqrt(self.objective.count)
        return np.array([sums_by(unit, each) for each in scores])

    def noise_along(self, directions: Floats, residual: Floats) -> Floats:
        """The robust noise variance along each direction (k, n), which allows for heteroscedasticity and groups."""
        squares = np.square(self.by_unit(directions * residual, self.unit)).sum(axis=1)
        return squares / (directions**2 @ self.curvature + 1e-300)


class Trial:
    """What further terms would add to a model, were all its others fitted anew beside them.

    They have the `values` (k, m) in the rows of `members`, and are 0 elsewhere. `beside` are the model's values there.
    """

    def __init__(
        self, model: MixedModel, values: Floats, members: Integers | slice = slice(None), beside: Floats | None = None
    ) -> None:
        self.model = model
        self.values = values
        self.members = members
        weighted = (values * model.curvature[members]).T
        cross = (model.values if beside is None else beside) @ weighted
        cell_cross = model.indicators[:, members] @ weighted if model.tables else np.zeros((0, len(values)))
        self._by_terms, self._by_cells = model.absorption.steps(cross, cell_cross)
        self.information = values @ weighted - cross.T @ self._by_terms - cell_cross.T @ self._by_cells
        gradient, cell_gradient = model.gradients
        self.gradient = values @ model.residual[members] - gradient @ self._by_terms - cell_gradient @ self._by_cells

    def changes(self, coef: Floats) -> Floats:
        """(q, n): how the scores move under each set of coefficients (q, k), with the model's terms refitted."""
        changes = -(coef @ self._by_terms.T) @ self.model.values
        changes[:, self.members] += coef @ self.values
        if self.model.tables:
            changes -= (self.model.indicators.T @ (self._by_cells @ coef.T)).T
        return changes


@dataclass(frozen=True)
class MixedFit:
    """`coef` ends with the intercept. `degrees` counts the effective parameters."""

    coef: Floats
    tables: list[RandomEffect]
    deviance: float
    degrees: float

    def score(self, Z: Floats, cells: Sequence[Integers]) -> Floats:
        effects = (table.effects[own] for table, own in zip(self.tables, cells, strict=True))
        return sum(effects, with_ones(Z) @ self.coef)


def mixed_model(Z: Floats, tables: Sequence[RandomEffect], objective: Objective, is_ridge: bool) -> MixedModel:
    """Fitted to the standardised columns of Z, which are shrunk only with `is_ridge`, and to the tables."""
    model = MixedModel(objective)
    model.add(range(Z.shape[1]), ["slopes" if is_ridge else UNSHRUNKEN] * Z.shape[1], Z.T)
    model.set_tables(tables)
    model.solve_afresh()
    model.solve(tuning_steps=3, most_steps=12, exactly=True)
    return model


def fit_mixed(
    Z: Floats, tables: Sequence[RandomEffect], y: Floats, weight: Floats, loss: Loss, is_ridge: bool
) -> MixedFit:
    """The same for one observation a row, as a result that holds no rows."""
    model = mixed_model(Z, tables, Objective(loss, y, weight, np.ones(len(y))), is_ridge)
    fitted = [replace(table, evidence=model.tried(table).evidence) for table in model.tables]
    return MixedFit(np.roll(model.coef, -1), fitted, model.deviance, model.degrees)
