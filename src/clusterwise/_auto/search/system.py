"""A penalised regression whose terms come and go: the state of the search."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from clusterwise._auto.search.objective import Objective
from clusterwise._auto.search.terms import Placed
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._parts.cells import Absorption, CellSolver, by_table, cell_gram, inverted, marks_of
from clusterwise._parts.level_effects import RandomEffect
from clusterwise._parts.linear import best_penalty

_MOST_LEVERAGE = 0.99  # a row with a term to itself would else be left with no score at all
_CONVERGED = 0.5  # noise variances: a step that gains less changes no decision
_CONVERGED_SHARE = 1e-3  # of the error, during the search
_STALE = 0.15  # of the curvature: below it, the last cross-products still serve
_SPARE_TERMS = 64  # room to add terms without moving the others
# Penalties, in rows. The least one only keeps copies of a column apart from each other.
_LEAST_PENALTY = 1e-7
_LEAST_TABLE_PENALTY = 1e-4  # or a term that the cells all but absorb would be lost in rounding
_FIRST_PENALTY = 1.0
_MOST_PENALTY = 1e7
_LEAST_LINKED_PENALTY = 0.02  # under a link, where a group of rows with one outcome would run to infinity
_EXACT = 1e-14  # of the target's variance: an error below it is rounding
_MOST_CUTBACKS = 12  # to a sixty-thousandth of the step
_ROUNDING = 1e-6  # noise variances: a smaller gain cannot be told from the costs
_INTERCEPTS = 0


class Trial(NamedTuple):
    """How far the terms and the cells give way to further terms, which they then take this much from.

    `explained` comes off the cross-products of those terms, and `pending` off their gradient.
    """

    by_terms: Floats
    by_cells: Floats
    explained: Floats
    pending: Floats


class _Aside(NamedTuple):
    terms: list[Placed]
    values: Floats
    coef: Floats
    tables: list[RandomEffect]
    degrees: float


class System:
    """The `terms`, their `values` (terms, n) and `coef`, and the `tables` that are solved together with them.

    The loss is replaced by its quadratic around the present `score`, where each row has a `pull` and a `curvature`.
    A gain in deviance is judged against the `noise`, which is what a useless term gains on average. `unit` joins
    rows that are not independent.
    """

    def __init__(self, objective: Objective, start: float, unit: Integers | None) -> None:
        self.objective = objective
        self.start = start
        self.unit = unit
        self.is_tuning = True
        self.terms: list[Placed] = []
        self.tables: list[RandomEffect] = []
        self.coef = np.empty(0)
        self.gram = np.empty((0, 0))
        self._store = np.empty((0, len(objective.y)))
        self._aside: _Aside | None = None
        self._absorption: Absorption | None = None
        self._solver: CellSolver | None = None
        self._cross: Floats = np.empty((0, 0))
        self._set_score(np.full(len(objective.y), start))
        self.curvature = self._present_curvature
        self.null_deviance = self.deviance = objective.deviance(self.score)
        self.noise = float(self.pull @ self.pull / self.curvature.sum())
        self._row = float(self.curvature.mean())
        self._family_number: dict[Hashable, int] = {"intercepts": _INTERCEPTS, "level means": _INTERCEPTS}
        self._family_penalties = np.array([_LEAST_PENALTY * self._row])
        self.families = np.empty(0, dtype=np.int64)
        self._set_tables([])

    @property
    def values(self) -> Floats:
        return self._store[: len(self.terms)]

    @property
    def penalties(self) -> Floats:
        return self._family_penalties[self.families]

    @property
    def absorption(self) -> Absorption:
        if self._solver is None:
            self._solver = CellSolver(self._cell_gram, self._sizes, self._table_penalties)
            self._absorption = None
        if self._absorption is None:
            self._absorption = Absorption(self._solver, self._cross, self.gram + np.diag(self.penalties))
        return self._absorption

    @property
    def inverse(self) -> Floats:
        """Of the terms' penalised cross-products, beside the tables."""
        return self.absorption.inverse

    @property
    def _sizes(self) -> list[int]:
        return [len(table.effects) for table in self.tables]

    @property
    def _effects(self) -> Floats:
        return np.concatenate([[], *(table.effects for table in self.tables)])

    @property
    def _table_penalties(self) -> Floats:
        return np.array([table.penalty for table in self.tables])

    @property
    def _cell_penalties(self) -> Floats:
        return np.repeat(self._table_penalties, np.array(self._sizes, dtype=np.int64))

    @property
    def gradients(self) -> tuple[Floats, Floats]:
        """Downhill, by the terms and by the cells. They are 0 at the minimum."""
        of_cells = self.marks @ self.pull - self._cell_penalties * self._effects
        return self.values @ self.pull - self.penalties * self.coef, of_cells

    @property
    def stake(self) -> float:
        """What a gain must be a share of: the deviance that is left or, amid much noise, that is explained."""
        return min(self.deviance, max(self.null_deviance - self.deviance, 0.0))

    @property
    def degrees(self) -> float:
        """The effective number of parameters."""
        own = len(self.terms) - self.penalties @ self.inverse.diagonal()
        return float(own + self._table_degrees.sum() + (self._aside.degrees if self._aside else 0))

    @property
    def _table_degrees(self) -> Floats:
        determined = 1 - self._cell_penalties * self.absorption.cell_variances
        return np.array([own.sum() for own in by_table(determined, self._sizes)])

    def copy(self) -> "System":
        """Only these two parts are ever changed in place."""
        twin = copy.copy(self)
        twin._store = self.values.copy()
        twin._family_number = dict(self._family_number)
        return twin

    def penalty(self, family: Hashable) -> float:
        number = self._numbered(family)
        return float(self._family_penalties[number])

    def fix_penalties(self) -> None:
        """One penalty for all terms, by the leave-one-out error. Amid so many the evidence would interpolate."""
        working = self.score + self.pull / self.curvature
        penalty = best_penalty(self.values.T, working[:, None], self.curvature)
        self._family_penalties[1:] = penalty * self._row
        self._absorption = None
        self.is_tuning = False

    def _numbered(self, family: Hashable) -> int:
        if family not in self._family_number:
            self._family_number[family] = len(self._family_penalties)
            self._family_penalties = np.append(self._family_penalties, _FIRST_PENALTY * self._row)
        return self._family_number[family]

    def add(self, terms: Sequence[Placed], values: Floats) -> None:
        old = len(self.terms)
        if old + len(terms) > len(self._store):
            store = np.empty((old + len(terms) + _SPARE_TERMS, len(self.score)))
            store[:old] = self.values
            self._store = store
        self._store[old : old + len(terms)] = values
        self.terms = [*self.terms, *terms]
        weighted = (values * self.curvature).T
        self._cross = np.hstack([self._cross, self._by_cell(weighted)])
        cross = self.values @ weighted
        self.gram = np.block([[self.gram, cross[:old]], [cross.T]])
        self.coef = np.append(self.coef, np.zeros(len(terms)))
        self.families = np.append(self.families, [self._numbered(term.family) for term in terms])
        self._absorption = None

    def keep(self, kept: Mask) -> None:
        if kept.all():
            return
        dropped = np.flatnonzero(~kept)
        # Where the other terms go when these are set to 0, so that the score stays near its minimum.
        shift = self.inverse[:, dropped] @ (inverted(self.inverse[np.ix_(dropped, dropped)]) @ self.coef[dropped])
        step = -np.where(kept, shift, self.coef)
        self._move(step, -self.absorption.absorbed @ step)
        self._remove(~kept)

    def _remove(self, is_dropped: Mask) -> None:
        """The last terms take the places of those that go, so that few rows of `values` move."""
        kept = ~is_dropped
        dropped = np.flatnonzero(is_dropped)
        order = np.arange(kept.sum())
        holes = dropped[dropped < len(order)]
        order[holes] = len(order) + np.flatnonzero(kept[len(order) :])
        self._store[holes] = self._store[order[holes]]
        self.terms = [self.terms[position] for position in order]
        self.coef = self.coef[order]
        self.families = self.families[order]
        self.gram = self.gram[np.ix_(order, order)]
        self._cross = self._cross[:, order]
        self._absorption = None

    def set_aside(self, terms: Mask, tables: Sequence[bool]) -> None:
        """They stay in the score as they are, and cost nothing until they are taken back."""
        degrees = self.degrees
        own = (
            list(compress(self.terms, terms)),
            self.values[terms],
            self.coef[terms],
            list(compress(self.tables, tables)),
        )
        self._remove(terms)
        if any(tables):
            self._set_tables([table for table, goes in zip(self.tables, tables, strict=True) if not goes])
        self._aside = _Aside(*own, degrees - self.degrees)

    def take_back(self) -> None:
        if (aside := self._aside) is None:
            return
        self._aside = None
        if aside.terms:
            self.add(aside.terms, aside.values)
            self.coef[-len(aside.terms) :] = aside.coef
        if aside.tables:
            self._set_tables([*self.tables, *aside.tables])
        self.solve(tuning_steps=0)

    def replace_rows(self, members: Integers, values: Floats) -> None:
        """These rows have changed their region, and with it the values of their terms."""
        old = self.values[:, members]
        curvature = self.curvature[members]
        self.gram = self.gram + (values * curvature) @ values.T - (old * curvature) @ old.T
        if self.tables:
            self._cross = self._cross + self.marks[:, members] @ ((values - old) * curvature).T
        self._absorption = None
        self.values[:, members] = values
        score = self.score.copy()
        score[members] += self.coef @ (values - old)
        self._set_score(score)

    def add_tables(self, tables: Sequence[RandomEffect]) -> None:
        """Each starts from the penalty that it would ask for by itself."""
        if tables:
            penalties = [table.refitted(self.pull, self.curvature, self.noise, np.inf).penalty for table in tables]
            added = [replace(table, penalty=penalty) for table, penalty in zip(tables, penalties, strict=True)]
            self._set_tables([*self.tables, *added])

    def drop_idle_tables(self, least_evidence: float) -> None:
        is_kept = [
            table.refitted(self.pull, self.curvature, self.noise, np.inf).evidence >= least_evidence
            for table in self.tables
        ]
        if not all(is_kept):
            dropped = (table.of_rows for table, kept in zip(self.tables, is_kept, strict=True) if not kept)
            self._set_score(self.score - sum(dropped))
            self._set_tables(list(compress(self.tables, is_kept)))

    def _set_tables(self, tables: list[RandomEffect]) -> None:
        self.tables = tables
        self.marks = marks_of([table.cells for table in tables], self._sizes, len(self.score))
        self._weigh_cells()

    def _weigh_cells(self) -> None:
        self._cell_gram = cell_gram(self.marks, self.curvature)
        self._cross = self._by_cell(self.values.T, self.curvature)
        self._solver = None

    def _by_cell(self, columns: Floats, weight: Floats | None = None) -> Floats:
        """(cells, k): sums of the columns (n, k)."""
        if not self.tables:
            return np.zeros((0, columns.shape[1]))
        return (self.marks if weight is None else self.marks.multiply(weight).tocsr()) @ columns

    def solve(self, tuning_steps: int = 1, most_steps: int = 3, exactly: bool = False) -> None:
        """Minimise the penalised loss, after moving each family's penalty toward what the evidence asks.

        It starts from the last fit, so a few of Newton's steps do.
        """
        tolerance = 1e-3 * self.noise if exactly else max(_CONVERGED * self.noise, _CONVERGED_SHARE * self.stake)
        for step in range(most_steps):
            self._refresh(0.01 if exactly else _STALE)
            for _ in range(tuning_steps if step == 0 and self.is_tuning else 0):
                self._tune()
            gain = self._newton_step()
            if gain < tolerance or self.objective.is_quadratic:
                break
        self.deviance = self.objective.deviance(self.score)
        self._measure_noise(float(self.pull @ self.pull))

    def _set_score(self, score: Floats) -> None:
        self.score = score
        self.pull, self._present_curvature = self.objective.derivatives(score)

    def _move(self, step: Floats, cell_step: Floats) -> None:
        self.coef = self.coef + step
        effects = by_table(self._effects + cell_step, self._sizes)
        self.tables = [replace(table, effects=own) for table, own in zip(self.tables, effects, strict=True)]
        self._set_score(self.score + self.change(step, cell_step))

    def change(self, step: Floats, cell_step: Floats) -> Floats:
        """Of the scores."""
        return step @ self.values + self.marks.T @ cell_step if self.tables else step @ self.values

    def _refresh(self, stale: float) -> None:
        """Bring the cross-products up to the present curvature, if that has moved much."""
        curvature = self._present_curvature
        if self.objective.is_quadratic or np.abs(curvature - self.curvature).sum() < stale * curvature.sum():
            return
        active = np.flatnonzero(curvature)
        rooted = self.values if 2 * len(active) > len(curvature) else self.values.take(active, axis=1)
        rooted = rooted * np.sqrt(curvature if rooted.shape[1] == len(curvature) else curvature[active])
        self.gram = rooted @ rooted.T
        self.curvature = curvature
        self._weigh_cells()

    def _newton_step(self) -> float:
        """Returns the gain. A step that fails to lower the cost is cut back."""
        gradient, cell_gradient = self.gradients
        step, cell_step = self.absorption.steps(gradient, cell_gradient)
        slope = float(gradient @ step + cell_gradient @ cell_step)
        length = 1.0
        if not self.objective.is_quadratic:
            change = self.change(step, cell_step)
            effects = self._effects
            before = self._cost(self.coef, effects, self.score)
            for _ in range(_MOST_CUTBACKS):
                cost = self._cost(self.coef + length * step, effects + length * cell_step, self.score + length * change)
                if before - cost >= 0.25 * length * slope or slope < _ROUNDING * self.noise:
                    break
                length *= 0.4
        self._move(length * step, length * cell_step)
        return slope

    def _cost(self, coef: Floats, effects: Floats, score: Floats) -> float:
        return float(self.objective.costs(score).sum() + self.penalties @ coef**2 + self._cell_penalties @ effects**2)

    def _tune(self) -> None:
        """MacKay's update: a family's penalty is the noise times its effective parameters over its squared size."""
        step, cell_step = self.absorption.steps(*self.gradients)
        change = self.change(step, cell_step)
        explained = (2 * self.pull - self.curvature * change) @ change / (self.deviance + 1e-300)
        self._measure_noise(float(self.pull @ self.pull * np.clip(1 - explained, 0.0, 1.0)))
        least = _LEAST_PENALTY if self.objective.is_quadratic else _LEAST_LINKED_PENALTY

        def wanted(determined: Floats, sizes: Floats, least: float) -> Floats:
            penalties = self.noise * np.maximum(determined, 1e-3) / (sizes + 1e-200)
            return np.clip(penalties, least * self._row, _MOST_PENALTY * self._row)

        n_families = len(self._family_penalties)
        determined = sums_by(self.families, 1 - self.penalties * self.inverse.diagonal(), n_families)
        sizes = sums_by(self.families, (self.coef + step) ** 2, n_families)
        if self.tables:
            squares = np.array([own @ own for own in by_table(self._effects + cell_step, self._sizes)])
            penalties = wanted(self._table_degrees, squares, max(least, _LEAST_TABLE_PENALTY)).tolist()
            self.tables = [replace(table, penalty=own) for table, own in zip(self.tables, penalties, strict=True)]
            self._solver = None
        is_tuned = (sizes > 0) & (np.arange(n_families) != _INTERCEPTS)
        self._family_penalties = np.where(is_tuned, wanted(determined, sizes, least), self._family_penalties)
        self._absorption = None

    def _measure_noise(self, squares: float) -> None:
        n = len(self.score)
        noise = squares / self._present_curvature.sum() * n / max(n - self.degrees, 0.1 * n)
        least = 1.0 if self.objective.loss.family == "binomial" else _EXACT * self.null_deviance / n
        self.noise = max(float(noise), least)

    def influences(self) -> tuple[Floats, Floats]:
        """How each row's pull moves each coefficient (terms, n), and each row's leverage."""
        values = self.values - (self.marks.T @ self.absorption.absorbed).T if self.tables else self.values
        directions = self.inverse @ values
        leverage = self.leverage_of_cells + np.einsum("ij,ij->j", directions, values) * self.curvature
        return directions, np.clip(leverage, 0, _MOST_LEVERAGE)

    @property
    def leverage_of_cells(self) -> Floats:
        """Without a row, each of its cells is uncertain by its own variance, and those add up."""
        variance = np.zeros(len(self.score))
        for table in self.tables:
            mass = sums_by(table.cells, self.curvature, len(table.effects))
            of_others = np.maximum(mass[table.cells] - self.curvature, 0)
            variance += 1 / (of_others + np.broadcast_to(table.penalty, mass.shape)[table.cells] + 1e-300)
        return np.minimum(1 - 1 / (1 + self.curvature * variance), _MOST_LEVERAGE)

    def trial(self, cross: Floats, cell_cross: Floats) -> "Trial":
        """For further terms with these cross-products with the model's terms (terms, k) and cells (cells, k)."""
        absorption = self.absorption
        absorbed = self.inverse @ (cross - absorption.absorbed.T @ cell_cross)
        by_cells = absorption.solver.solve(cell_cross) - absorption.absorbed @ absorbed
        gradient, cell_gradient = self.gradients
        explained = cross.T @ absorbed + cell_cross.T @ by_cells
        return Trial(absorbed, by_cells, explained, gradient @ absorbed + cell_gradient @ by_cells)

    def squared_scores(self, values: Floats) -> Floats:
        """The squared t statistic of each of these terms (k, n), were it alone to join the model."""
        weighted = (values * self.curvature).T
        trial = self.trial(self.values @ weighted, self._by_cell(weighted))
        sizes = (values.T * weighted).sum(axis=0)
        information = sizes - trial.explained.diagonal() + 1e-9 * sizes + 1e-300
        return (values @ self.pull - trial.pending) ** 2 / information / self.noise

    def noise_along(self, directions: Floats, pull: Floats, members: Integers | None = None) -> Floats:
        """The noise that each direction (k, m) meets in these rows. It is larger where they scatter or go together."""
        curvature = self.curvature if members is None else self.curvature[members]
        squares = directions**2
        sizes = squares @ curvature + 1e-300
        if self.unit is None:
            return squares @ pull**2 / sizes
        unit = self.unit if members is None else self.unit[members]
        return np.array([np.square(sums_by(unit, direction * pull)).sum() for direction in directions]) / sizes
