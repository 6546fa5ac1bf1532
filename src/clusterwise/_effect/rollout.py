"""Staggered adoption: the imputation estimator of Borusyak, Jaravel and Spiess (2024).

The group effects, the date effects and the controls are fitted on untreated rows. A treated row's effect is its target
less that fit, so groups that started earlier never serve as controls.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import pinvh
from scipy.sparse.csgraph import connected_components

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import Scaling, sums_by
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows, dense_ranks
from clusterwise._effect.controls import linear_columns, narrowed
from clusterwise._effect.evidence import CONFIDENCE, TINY, EffectScore, Study
from clusterwise._effect.question import Question
from clusterwise._effect.residuals import parts_of_clusters
from clusterwise._parts.conditions import meets
from clusterwise._parts.level_effects import level_means
from clusterwise.exceptions import InputError

_MOST_EXCEPTIONS = 0.1  # the share of starts that may be reversed, and of rows that may lack a date
_MOST_MIXED = 0.25  # group-dates with both arms, as after a start in midweek, per group-date with only the rarer arm
_LEAST_NAMED_DATES = 4  # fewer levels too easily fall into an order by chance
_MOST_DATES = 2000  # each has a coefficient in a dense system
_MOST_LAGS = 60  # on each side of the start, in the event study


@dataclass(frozen=True)
class EventStudy:
    """The effect by `lags`, which count the values of the `time` column since a group's start.

    `n_left_out` rows had no date, or came after a start but could not be compared with any untreated ones.
    `p_value` is that of parallel trends before the start.
    """

    time: int
    lags: Integers
    values: Floats
    limits: Floats
    n_left_out: int
    p_value: float


class TwoWayFit:
    """Weighted least squares on sparse `terms`, with group fixed effects that are absorbed."""

    def __init__(self, terms: sparse.csr_array, group: Integers, weight: Floats) -> None:
        self.terms, self.group, self.weight = terms, group, weight
        self.sizes = sums_by(group, weight) + TINY
        self.sums = sparse.csr_array((weight, (group, np.arange(len(group))))) @ terms
        means = sparse.diags_array(1 / self.sizes) @ self.sums
        gram = terms.T @ sparse.diags_array(weight) @ terms - self.sums.T @ means
        self.inverse = pinvh(gram.toarray(), atol=1e-9 * weight.sum())

    def projected(self, values: Floats) -> Floats:
        """Z (Z'WZ)⁻¹ Z' values, where Z holds the terms and the groups' indicators."""
        means = sums_by(self.group, values) / self.sizes
        coef = self.inverse @ (self.terms.T @ values - self.sums.T @ means)
        return self.terms @ coef + (means - self.sums @ coef / self.sizes)[self.group]


@dataclass(frozen=True)
class Imputed(EffectScore):
    """The score of the `chosen` rows of a `fit`, whose residuals on all its rows are the `errors`.

    `profile` is the part of a row's effect that the time since its start explains, and so is not noise.
    """

    fit: TwoWayFit = field(kw_only=True)
    chosen: Mask = field(kw_only=True)
    errors: Floats = field(kw_only=True)
    profile: Floats = field(kw_only=True)

    @cached_property
    def n_clusters(self) -> int:
        return len(self.fit.sizes)

    def noise(self, members: Integers) -> Floats:
        profile = self.profile[members]
        return super().noise(members) - profile + profile @ self.weight[members] / (self.weight[members].sum() + TINY)

    def first_stage_scores(self, weights: Floats) -> Floats:
        of_all = np.zeros(len(self.chosen))
        of_all[self.chosen] = weights
        return -sums_by(self.fit.group, self.fit.weight * self.fit.projected(of_all) * self.errors)


@dataclass(frozen=True)
class Rollout:
    """`time` is a column, and `date` each row's rank in it. The `sign` is -1 if the groups move to the control."""

    rows: Rows
    time: int
    date: Integers
    has_started: Mask
    sign: int
    n_undated: int

    @classmethod
    def find(cls, rows: Rows, question: Question) -> "Rollout | None":
        """The first column, with dates before others, along which groups switch in one direction."""
        if rows.group is None or len(question.driver.states) != 2:
            return None
        driver = question.driver(rows.X)[:, 0]
        columns = [j for j in question.controls if j not in question.traits]
        for j in sorted(columns, key=lambda j: (j not in question.dates, -len(np.unique(rows.X[:, j])))):
            is_dated = ~np.isnan(rows.X[:, j])
            if is_dated.mean() < 1 - _MOST_EXCEPTIONS:
                continue
            arm = driver[is_dated]
            for date in _orders_in_time(rows.X[is_dated, j], arm, rows.n_levels[j]):
                if not (sign := _direction(arm, rows.group[is_dated], date)):
                    continue
                found = cls(rows[is_dated], j, date, arm == (sign > 0), sign, int(rows.counts @ ~is_dated))
                if found.is_comparable.any():
                    return found
        return None

    @property
    def is_comparable(self) -> Mask:
        """The rows after a start whose group and date are linked by rows before one."""
        assert self.rows.group is not None
        group, date = self.rows.group, self.date + self.rows.group.max() + 1
        before = ~self.has_started
        links = sparse.csr_array((np.ones(before.sum()), (group[before], date[before])), shape=(date.max() + 1,) * 2)
        component = connected_components(links, directed=False)[1]
        return self.has_started & (component[group] == component[date])

    def study(self, question: Question, rng: np.random.Generator) -> tuple[Study, EventStudy]:
        rows, group = self.rows, self.rows.group
        assert group is not None
        columns = tuple(j for j in linear_columns(rows, question.controls) if j not in (self.time, *question.traits))
        Z = Design.fit(narrowed(rows, columns))(narrowed(rows, columns).X)
        dates = sparse.csr_array((np.ones(len(rows)), (np.arange(len(rows)), self.date)))
        terms = sparse.hstack([dates, sparse.csr_array(Z * Scaling.fit(Z, rows.weight).factor)], format="csr")
        weight = rows.relative_weight
        fit = TwoWayFit(terms, group, weight * ~self.has_started)
        y = rows.y - rows.y.mean()
        errors = self.sign * (y - fit.projected(fit.weight * y))
        start = pd.Series(np.where(self.has_started, self.date, np.nan)).groupby(group).transform("min").to_numpy()
        lag = self.date - start

        def evidence(chosen: Mask, profile: Floats) -> Imputed:
            ones, own = np.ones(chosen.sum()), weight[chosen]
            arrays = own, ones, errors[chosen], 0 * ones, own, rows.counts[chosen]
            return Imputed(*arrays, group[chosen], fit=fit, chosen=chosen, errors=errors, profile=profile)

        chosen = self.is_comparable
        for name, paths in (question.segments or {}).items():
            if not meets(paths, rows.X[chosen]).any():
                raise InputError(f"Segment {name!r} has no rows after a start, so it shows no effect; widen it.")
        arms: list[EffectScore] = [evidence(chosen, _others_at_lag(errors[chosen], lag[chosen], group[chosen]))]
        study = Study(replace(rows[chosen], group=None), parts_of_clusters(group[chosen], rng), arms, arms, arms)
        is_shown = chosen | (lag < 0)
        shown = evidence(is_shown, np.zeros(is_shown.sum()))
        lags = np.unique(lag[is_shown & (np.abs(lag) <= _MOST_LAGS)])
        estimates = [shown.estimate([np.flatnonzero(lag[is_shown] == each)]) for each in lags]
        values, limits = np.array([each.value for each in estimates]), [each.limits(CONFIDENCE) for each in estimates]
        n_left_out = int(rows.counts[self.has_started & ~chosen].sum()) + self.n_undated
        p_value = _pretrend_p_value(fit, errors, lag, rows.counts)
        return study, EventStudy(self.time, lags.astype(np.int64), values, np.array(limits), n_left_out, p_value)


def _pretrend_p_value(fit: TwoWayFit, errors: Floats, lag: Floats, counts: Floats) -> float:
    """A test of parallel trends: the p-value of an indicator for the later half of the rows before a start."""
    if not (lag < 0).any():
        return 1.0
    is_late = lag > lag[lag < 0].mean()
    term = is_late - fit.projected(fit.weight * is_late)
    if fit.weight @ term**2 < 1e-9 * fit.weight.sum():
        return 1.0
    evidence = EffectScore(fit.weight * term, term, errors, np.zeros(len(lag)), fit.weight, counts, fit.group)
    return evidence.estimate([np.flatnonzero(fit.weight)]).p_value


def _orders_in_time(values: Floats, arm: Floats, n_levels: int) -> Iterator[Integers]:
    """Each row's rank by its value. Names such as "Jan" and "Q1 2024" are also tried by the share treated."""
    date = dense_ranks([values])
    if date.max() >= _MOST_DATES:
        return
    yield date
    if n_levels >= _LEAST_NAMED_DATES:
        yield dense_ranks([level_means(arm, date, np.ones(len(arm)))[date], date])


def _direction(arm: Floats, group: Integers, date: Integers) -> int:
    """1 if groups switch to the arm and keep it, -1 if to the control, and otherwise 0."""
    shares = pd.Series(arm).groupby([group, date]).mean()
    n_without, n_with = (shares == 0).sum(), (shares == 1).sum()
    n_mixed = len(shares) - n_without - n_with
    if len(shares) < 2 * (date.max() + 1) or n_mixed > _MOST_MIXED * min(n_without, n_with):
        return 0
    steps = shares.groupby(level=0).diff()
    n_up, n_down = (steps > 0).sum(), (steps < 0).sum()
    return int(np.sign(n_up - n_down)) if min(n_up, n_down) <= _MOST_EXCEPTIONS * max(n_up, n_down) else 0


def _others_at_lag(effects: Floats, lag: Floats, group: Integers) -> Floats:
    """The mean effect of the other groups at each row's lag, or the overall mean where there are none."""
    ones = np.ones(len(lag))
    at_lag, own = dense_ranks([lag]), dense_ranks([lag, group])
    total, size = (sums_by(at_lag, each)[at_lag] - sums_by(own, each)[own] for each in (effects, ones))
    return np.where(size > 0, total / np.maximum(size, 1), effects.mean())
