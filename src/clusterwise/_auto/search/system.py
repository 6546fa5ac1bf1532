"""A penalised regression whose terms come and go: the state of the search."""

import copy
from collections.abc import Hashable, Sequence

import numpy as np
from scipy.linalg import lapack

from clusterwise._auto.search.objective import Objective
from clusterwise._auto.search.terms import Placed
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._parts.level_effects import RandomEffect
from clusterwise._parts.linear import best_penalty

_CONVERGED = 0.5  # noise variances: a step that gains less changes no decision
_CONVERGED_SHARE = 1e-3  # of the error, during the search
_STALE = 0.15  # of the curvature: below it, the last cross-products still serve
_SPARE_TERMS = 64  # room to add terms without moving the others
# Penalties, in rows. The least one only keeps copies of a column apart from each other.
_LEAST_PENALTY = 1e-7
_FIRST_PENALTY = 1.0
_MOST_PENALTY = 1e7
_LEAST_LINKED_PENALTY = 0.02  # under a link, where a group of rows with one outcome would run to infinity
_EXACT = 1e-14  # of the target's variance: an error below it is rounding
_MOST_CUTBACKS = 12  # to a sixty-thousandth of the step
_ROUNDING = 1e-6  # noise variances: a smaller gain cannot be told from the costs
_INTERCEPTS = 0


def inverted(matrix: Floats) -> Floats:
    """Of a positive definite matrix."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed:
        return np.asarray(np.linalg.pinv(matrix, hermitian=True), dtype=float)
    root = lapack.dtrtri(factor, lower=True)[0]
    return root.T @ root


class System:
    """The `terms`, their `values` (terms, n) and `coef`, and the `tables` that are fitted in turn with them.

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
        self._inverse: Floats | None = None
        self._set_score(np.full(len(objective.y), start))
        self.curvature = self._present_curvature
        self.null_deviance = self.deviance = objective.deviance(self.score)
        self.noise = float(self.pull @ self.pull / self.curvature.sum())
        self._row = float(self.curvature.mean())
        self._family_number: dict[Hashable, int] = {"intercepts": _INTERCEPTS}
        self._family_penalties = np.array([_LEAST_PENALTY * self._row])
        self.families = np.empty(0, dtype=np.int64)

    @property
    def values(self) -> Floats:
        return self._store[: len(self.terms)]

    @property
    def penalties(self) -> Floats:
        return self._family_penalties[self.families]

    @property
    def inverse(self) -> Floats:
        """Of the penalised cross-products."""
        if self._inverse is None:
            self._inverse = inverted(self.gram + np.diag(self.penalties))
        return self._inverse

    @property
    def gradient(self) -> Floats:
        """Downhill. It is 0 at the minimum."""
        return self.values @ self.pull - self.penalties * self.coef

    @property
    def stake(self) -> float:
        """What a gain must be a share of: the deviance that is left or, amid much noise, that is explained."""
        return min(self.deviance, max(self.null_deviance - self.deviance, 0.0))

    @property
    def degrees(self) -> float:
        """The effective number of parameters."""
        own = len(self.terms) - self.penalties @ self.inverse.diagonal()
        return float(own) + sum(table.degrees for table in self.tables)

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
        self._inverse = None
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
        cross = self.values @ (values * self.curvature).T
        self.gram = np.block([[self.gram, cross[:old]], [cross.T]])
        self.coef = np.append(self.coef, np.zeros(len(terms)))
        self.families = np.append(self.families, [self._numbered(term.family) for term in terms])
        self._inverse = None

    def keep(self, kept: Mask) -> None:
        """The last terms take the places of those that go, so that few rows of `values` move."""
        if kept.all():
            return
        dropped = np.flatnonzero(~kept)
        # Where the other terms go when these are set to 0, so that the score stays near its minimum.
        shift = self.inverse[:, dropped] @ (inverted(self.inverse[np.ix_(dropped, dropped)]) @ self.coef[dropped])
        self._move(-np.where(kept, shift, self.coef))
        order = np.arange(kept.sum())
        holes = dropped[dropped < len(order)]
        order[holes] = len(order) + np.flatnonzero(kept[len(order) :])
        self._store[holes] = self._store[order[holes]]
        self.terms = [self.terms[position] for position in order]
        self.coef = self.coef[order]
        self.families = self.families[order]
        self.gram = self.gram[np.ix_(order, order)]
        self._inverse = None

    def replace_rows(self, members: Integers, values: Floats) -> None:
        """These rows have changed their region, and with it the values of their terms."""
        old = self.values[:, members]
        curvature = self.curvature[members]
        self.gram = self.gram + (values * curvature) @ values.T - (old * curvature) @ old.T
        self._inverse = None
        self.values[:, members] = values
        score = self.score.copy()
        score[members] += self.coef @ (values - old)
        self._set_score(score)

    def drop_table(self, table: RandomEffect) -> None:
        self.tables = [other for other in self.tables if other is not table]
        self._set_score(self.score - table.of_rows)

    def solve(self, tuning_steps: int = 1, most_steps: int = 3, exactly: bool = False) -> None:
        """Minimise the penalised loss, after moving each family's penalty toward what the evidence asks.

        It starts from the last fit, so a few of Newton's steps do.
        """
        tolerance = 1e-3 * self.noise if exactly else max(_CONVERGED * self.noise, _CONVERGED_SHARE * self.stake)
        for step in range(most_steps):
            gain = self._refit_tables()
            self._refresh(0.01 if exactly else _STALE)
            for _ in range(tuning_steps if step == 0 and self.is_tuning else 0):
                self._tune()
            gain += self._newton_step()
            if gain < tolerance or (self.objective.is_quadratic and not self.tables):
                break
        self.deviance = self.objective.deviance(self.score)
        self._measure_noise(float(self.pull @ self.pull))

    def _set_score(self, score: Floats) -> None:
        self.score = score
        self.pull, self._present_curvature = self.objective.derivatives(score)

    def _move(self, step: Floats) -> None:
        self.coef = self.coef + step
        self._set_score(self.score + step @ self.values)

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
        self._inverse = None

    def _newton_step(self) -> float:
        """Returns the gain. A step that fails to lower the cost is cut back."""
        gradient = self.gradient
        step = self.inverse @ gradient
        slope = float(gradient @ step)
        change = step @ self.values
        length = 1.0
        if not self.objective.is_quadratic:
            before = self._cost(self.coef, self.score)
            for _ in range(_MOST_CUTBACKS):
                gain = before - self._cost(self.coef + length * step, self.score + length * change)
                if gain >= 0.25 * length * slope or slope < _ROUNDING * self.noise:
                    break
                length *= 0.4
        self.coef = self.coef + length * step
        self._set_score(self.score + length * change)
        return slope

    def _cost(self, coef: Floats, score: Floats) -> float:
        return float(self.objective.costs(score).sum() + self.penalties @ coef**2)

    def _refit_tables(self) -> float:
        gain = 0.0
        for position, table in enumerate(self.tables):
            curvature = self._present_curvature
            refitted = table.refitted(self.pull, curvature, self.noise, self.objective.loss.largest_step)
            change = (refitted.effects - table.effects)[table.cells]
            self.tables = [*self.tables[:position], refitted, *self.tables[position + 1 :]]
            self._set_score(self.score + change)
            gain += float(curvature @ change**2)
        return gain

    def _tune(self) -> None:
        """MacKay's update: a family's penalty is the noise times its effective parameters over its squared size."""
        pulls = self.values @ self.pull
        step = self.inverse @ (pulls - self.penalties * self.coef)
        explained = (2 * pulls - self.gram @ step) @ step / (self.deviance + 1e-300)
        self._measure_noise(float(self.pull @ self.pull * np.clip(1 - explained, 0.0, 1.0)))
        n_families = len(self._family_penalties)
        determined = sums_by(self.families, 1 - self.penalties * self.inverse.diagonal(), n_families)
        sizes = sums_by(self.families, (self.coef + step) ** 2, n_families)
        wanted = self.noise * np.maximum(determined, 1e-3) / (sizes + 1e-200)
        least = _LEAST_PENALTY if self.objective.is_quadratic else _LEAST_LINKED_PENALTY
        wanted = np.clip(wanted, least * self._row, _MOST_PENALTY * self._row)
        is_tuned = (sizes > 0) & (np.arange(n_families) != _INTERCEPTS)
        self._family_penalties = np.where(is_tuned, wanted, self._family_penalties)
        self._inverse = None

    def _measure_noise(self, squares: float) -> None:
        n = len(self.score)
        noise = squares / self._present_curvature.sum() * n / max(n - self.degrees, 0.1 * n)
        least = 1.0 if self.objective.loss.family == "binomial" else _EXACT * self.null_deviance / n
        self.noise = max(float(noise), least)

    def influences(self) -> tuple[Floats, Floats]:
        """How each row's pull moves each coefficient (terms, n), and each row's leverage."""
        directions = self.inverse @ self.values
        leverage = np.einsum("ij,ij->j", directions, self.values) * self.curvature
        for table in self.tables:
            mass = sums_by(table.cells, self.curvature, len(table.effects))
            leverage += (1 - leverage) * self.curvature / (mass + table.penalty)[table.cells]
        return directions, np.clip(leverage, 0, 0.99)

    def noise_along(self, directions: Floats, pull: Floats, members: Integers | None = None) -> Floats:
        """The noise that each direction (k, m) meets in these rows. It is larger where they scatter or go together."""
        curvature = self.curvature if members is None else self.curvature[members]
        squares = directions**2
        sizes = squares @ curvature + 1e-300
        if self.unit is None:
            return squares @ pull**2 / sizes
        unit = self.unit if members is None else self.unit[members]
        return np.array([np.square(sums_by(unit, direction * pull)).sum() for direction in directions]) / sizes
