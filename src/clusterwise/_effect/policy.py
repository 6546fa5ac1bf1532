"""From effects to decisions: the best arm or value for a row, and what a policy gains on held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from clusterwise._base import arguments
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.words import listing
from clusterwise._data.rows import dense_ranks
from clusterwise._data.schema import LEAST_POOL
from clusterwise._data.spelling import as_index
from clusterwise._effect.controls import N_PARTS, NuisanceModel
from clusterwise._effect.effects import Effects
from clusterwise._effect.evidence import CONFIDENCE, SIGNIFICANCE, TINY, EffectScore, Estimate, Study
from clusterwise._effect.question import Question, Treatment
from clusterwise._effect.segments import find_effects
from clusterwise._effect.trend import N_BINS, SmoothEffect
from clusterwise._parts.cuts import Grid
from clusterwise._parts.level_effects import level_codes, level_means
from clusterwise.exceptions import InputError

_N_HALVINGS = 6  # of the rows by their predicted effects, into at most 64 cells
_LEAST_SHARE = 0.3  # of the smooth estimate in a row's effect; a smaller one is not worth the complexity
_LONG_GROUP = 20  # rows; in a shorter group, centring makes held-out rows depend on the others


@dataclass(frozen=True)
class Payoff:
    """The `costs` of each arm beyond the control's, or of one unit of a number. A `sign` of -1 minimises."""

    costs: Floats
    sign: int

    @classmethod
    def read(cls, cost: Any, maximize: Any, driver: Treatment, logs_target: bool) -> "Payoff":
        sign = 1 if arguments.one_of("maximize", maximize, (True, False)) else -1
        costs = [0.0] + [cost] * max(len(driver.states) - 1, 1)
        if isinstance(cost, Mapping) and driver.states:
            by_state = {driver.state_of(arm): value for arm, value in cost.items()}
            if lacking := [state for state in driver.states[1:] if state not in by_state]:
                raise InputError(f"cost has no entry for {listing(lacking)}; give one for each arm.")
            costs = [by_state.get(state, 0.0) for state in driver.states]
        if not all(isinstance(each, Real) and np.isfinite(float(each)) for each in costs):
            raise InputError("cost must be a number or, for a driver with arms, a dictionary of one for each arm.")
        if logs_target and driver.states and any(costs):
            raise InputError("The effects are relative, so a cost cannot be set against them; fit without elasticity.")
        if driver.is_logged and (sign < 0 or costs[1] < 0):
            raise InputError("With an elasticity the margin is maximised; give a unit cost of 0 or more, and no more.")
        return cls(np.array(costs[1:], float) - costs[0], sign)

    def best_arms(self, effects: Floats) -> Integers:
        """The position among the states, where a tie goes to the control."""
        return np.column_stack([np.zeros(len(effects)), self.sign * effects - self.costs]).argmax(axis=1)


@dataclass(frozen=True)
class TreatmentRange:
    """The values of a continuous treatment that the data cover for a row, on the scale of its slope.

    They `reach` so far below and above its `usual` value, which is predicted from the controls, plus the offset of its
    group in that `column`. They stay within the `ends` of all the rows. The last offset is for a new group.
    """

    usual: NuisanceModel
    column: int | None
    offsets: Floats
    reach: Floats
    ends: Floats

    def __call__(self, X: Floats) -> Floats:
        """(n, 2)."""
        codes = -1 if self.column is None else level_codes(X[:, self.column], len(self.offsets) - 1)
        return np.clip((self.usual(X) + self.offsets[codes])[:, None] + self.reach, *self.ends)

    def best_values(self, X: Floats, effects: Floats, objective: Payoff, is_logged: bool) -> Floats:
        """A line is best at one end. The margin (price - cost) * price ** e peaks at cost * e / (1 + e) if e < -1."""
        if not is_logged:
            return self(X)[np.arange(len(X)), objective.best_arms(effects)]
        elasticity = effects[:, 0]
        peak = np.divide(objective.costs * elasticity, 1 + elasticity, np.full(len(X), np.inf), where=elasticity < -1)
        return np.clip(peak, *np.exp(self(X)).T)


@dataclass(frozen=True)
class Gains:
    """Sufficient statistics for the gain of any policy. Rows with similar predicted `effects` (C, arms) form a cell.

    `totals` (C, 1 + arms) has each cell's share of the rows and its sum of doubly robust scores for each arm.
    `products` are the cross-products of those totals over the independent units. `rare` is each arm's variance from
    pseudo-events.
    """

    effects: Floats
    totals: Floats
    products: Floats
    rare: Floats
    degrees_of_freedom: float

    @classmethod
    def of(cls, arms: list[EffectScore], predicted: Floats) -> "Gains":
        """The `predicted` effects (n, arms) must be out of fold."""
        first = arms[0]
        whole = first.weight.sum()
        cell = _cells(predicted, first.count)
        values = np.column_stack([first.weight, *(arm.weighted_outcomes for arm in arms)]) / whole
        n, width = values.shape
        places = np.repeat(np.arange(n), width), (width * cell[:, None] + np.arange(width)).ravel()
        by_row = sparse.csr_array((values.ravel(), places))
        if first.cluster is None:
            by_unit = sparse.diags_array(first.count**-0.5) @ by_row
        else:
            by_unit = (
                sparse.csr_array((np.ones(n), (first.cluster, np.arange(n))), (first.n_clusters, n)) @ by_row
            ).toarray()
            for c in range(cell.max() + 1):
                by_unit[:, width * c + 1] += first.first_stage_scores(first.weight * (cell == c) / whole)
        products = sparse.csr_array(by_unit.T @ by_unit).toarray()
        everyone = np.arange(n)
        freedom = min(arm.estimate([everyone]).degrees_of_freedom for arm in arms)
        return cls(
            np.column_stack([level_means(each, cell, first.count) for each in predicted.T]),
            by_row.sum(axis=0).reshape(-1, width),
            products * (freedom + 1) / freedom,
            np.array([arm.rare_event_variance(everyone) / whole**2 for arm in arms]),
            freedom,
        )

    def gain(self, choices: Integers, objective: Payoff) -> Estimate:
        """The mean gain net of costs, if each cell gets the arm in `choices`, where 0 is the control."""
        factors = objective.sign * np.eye(self.totals.shape[1])[choices]
        factors[:, 0] = -np.append(0, objective.costs)[choices]
        value = float((factors * self.totals).sum())
        factors[:, 0] -= value
        variance = max(factors.ravel() @ self.products @ factors.ravel(), 0) + np.append(0, self.rare)[choices].max()
        return Estimate(value, float(np.sqrt(variance)), self.degrees_of_freedom)

    def table(self, driver: Treatment, objective: Payoff, level: float) -> pd.DataFrame:
        names = ["everybody"] if len(driver.states) == 2 else as_index(driver.states, "")[1:].tolist()
        policies = [np.full(len(self.totals), state) for state in range(len(driver.states))]
        figures = []
        for choices in (*policies, objective.best_arms(self.effects)):
            gain = self.gain(choices, objective)
            figures.append((np.average(choices > 0, weights=self.totals[:, 0]), gain.value, *gain.limits(level)))
        index = pd.Index(["nobody", *names, "recommended"], name="policy")
        return pd.DataFrame(figures, index, ["share", "gain", "lower", "upper"])

    def curve(self) -> Floats:
        """The Qini curve: the share treated and the gain before costs, with its limits, as cells are treated in turn.

        If the treatment lowers the target on average, that is taken as its purpose, and the lowest effects come first.
        """
        effects = self.effects if self.totals[:, 1:].sum() >= 0 else -self.effects
        rank = np.argsort(np.argsort(-effects.max(axis=1), kind="stable"))
        free = Payoff(np.zeros(effects.shape[1]), 1)
        points = []
        for n_cells in range(len(rank) + 1):
            gain = self.gain((rank < n_cells) * (1 + effects.argmax(axis=1)), free)
            points.append((self.totals[rank < n_cells, 0].sum(), gain.value, *gain.limits(CONFIDENCE)))
        return np.array(points)


def _cells(predicted: Floats, count: Floats) -> Integers:
    """Each cell is cut in turn at the mean of the arm that varies most in it."""
    cell = np.zeros(len(predicted), np.int64)
    for _ in range(_N_HALVINGS):
        deviations = np.column_stack([each - level_means(each, cell, count)[cell] for each in predicted.T])
        widest = np.argmax([np.bincount(cell, each**2) for each in deviations.T], axis=0)
        is_above = deviations[np.arange(len(cell)), widest[cell]] > 0
        smaller = np.minimum(np.bincount(cell, count * is_above), np.bincount(cell, count * ~is_above))
        cell = dense_ranks([cell, is_above & (smaller >= LEAST_POOL)[cell]])
    return cell


def with_policy(
    effects: Effects, study: Study, question: Question, rng: np.random.Generator
) -> tuple[Effects, Gains | None]:
    """Cross-validate the search. The out-of-fold effects give the gains, and the weight of the smooth estimate."""
    X, arms = study.rows.X, study.precise
    is_searched = effects.groups is None and question.segments is None and len(question.sizes) > 1
    may_smooth = is_searched and effects.p_value < SIGNIFICANCE
    grid = Grid.fit(X, study.rows.n_levels, question.rule_columns if may_smooth else (), N_BINS)
    trends = tuple(SmoothEffect.fit(X, grid, arm, np.arange(len(X))) for arm in arms)
    part = _parts(study, effects, rng)
    if not (question.driver.states or trends[0].curves):
        return effects, None
    steps, smooth = np.zeros((2, len(X), len(arms)))
    for k in np.unique(part):
        held = part == k
        steps[held] = find_effects(study[~held], question, rng, with_errors=False)(X[held])
        smooth[held] = np.column_stack([SmoothEffect.fit(X, grid, arm, np.flatnonzero(~held))(X[held]) for arm in arms])
    predicted = steps.copy()
    if any(trend.curves for trend in trends):
        for k in np.unique(part):
            predicted[part == k] += _share_of_trend(arms, steps, smooth, part != k) * (smooth - steps)[part == k]
        shares = _share_of_trend(arms, steps, smooth, part >= 0).tolist()
        if any(shares):
            effects = replace(
                effects, trends=tuple(replace(each, share=shares[arm]) for arm, each in enumerate(trends))
            )
    return effects, Gains.of(study.everyone, predicted) if question.driver.states else None


def _parts(study: Study, effects: Effects, rng: np.random.Generator) -> Integers:
    """A group's own effect is validated on its other rows, which are a whole period under serial correlation."""
    groups = effects.groups
    if groups is None or np.median(groups.n_rows[groups.n_rows > 0]) < _LONG_GROUP:
        return study.part
    order = rng.random(len(study.rows)) if groups.time is None else np.nan_to_num(study.rows.X[:, groups.time])
    place = pd.Series(order).groupby(study.rows.group).rank(pct=True).to_numpy()
    return np.ceil(place * N_PARTS).astype(np.int64) - 1


def _share_of_trend(arms: list[EffectScore], steps: Floats, smooth: Floats, chosen: Mask) -> Floats:
    """For each arm, by least squares on the `chosen` rows."""
    moves = (smooth - steps)[chosen]
    information = np.column_stack([arm.information for arm in arms])[chosen]
    scores = np.column_stack([arm.product for arm in arms])[chosen] - information * steps[chosen]
    shares = (scores * moves).sum(axis=0) / ((information * moves**2).sum(axis=0) + TINY)
    return np.where(shares > _LEAST_SHARE, np.minimum(shares, 1), 0)
