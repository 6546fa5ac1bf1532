"""The one score and the one variance behind every effect.

The effect in a set of rows solves sum(instrument * (residual - (effect - pilot) * driver)) = 0. With the driver's
residual as the instrument, that is the estimator of Robinson (1988). With inverse propensities it is the normalised
doubly robust estimator (Robins, Rotnitzky and Zhao, 1994).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtr, stdtrit

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows

SIGNIFICANCE = 0.05  # of a difference between effects
STRICT_SIGNIFICANCE = 0.01  # of a check of the design: for parallel trends, or for a linear effect
CONFIDENCE = 0.95  # of the intervals in summaries and plots
TINY = 1e-300
_PSEUDO_EVENTS = 2  # added to a rare arm's variance, as in the interval of Agresti and Coull (1998)


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float
    degrees_of_freedom: float

    def limits(self, level: float) -> tuple[float, float]:
        half = float(stdtrit(self.degrees_of_freedom, (1 + level) / 2)) * self.error
        return self.value - half, self.value + half

    @property
    def p_value(self) -> float:
        """Of a true value of 0."""
        return 2 * float(stdtr(self.degrees_of_freedom, -abs(self.value) / (self.error + 1e-150)))


@dataclass(frozen=True)
class EffectScore:
    """The terms of one arm's estimating equation, by row.

    `driver` is the treatment's residual, and `residual` is the target's after a `pilot` effect has been subtracted.
    `weight` is a row's weight in the target population, and the expectation of its `information`. A row stands for
    `count` observations. Rows of one `cluster` may be dependent.
    """

    instrument: Floats
    driver: Floats
    residual: Floats
    pilot: Floats
    weight: Floats
    count: Floats
    cluster: Integers | None = None
    is_probability: bool = False

    def __getitem__(self, chosen: Mask) -> "EffectScore":
        arrays = self.instrument, self.driver, self.residual, self.pilot, self.weight, self.count
        instrument, driver, residual, pilot, weight, count = (each[chosen] for each in arrays)
        cluster = None if self.cluster is None else self.cluster[chosen]
        return EffectScore(instrument, driver, residual, pilot, weight, count, cluster, self.is_probability)

    @cached_property
    def n_clusters(self) -> int:
        return 0 if self.cluster is None else int(self.cluster.max(initial=0)) + 1

    @cached_property
    def information(self) -> Floats:
        return self.instrument * self.driver

    @cached_property
    def product(self) -> Floats:
        return self.instrument * self.residual + self.pilot * self.information

    @property
    def weighted_outcomes(self) -> Floats:
        """Each row's doubly robust score times its weight. The score's expectation is the row's effect."""
        return self.instrument * self.residual + self.pilot * self.weight

    def slope(self, members: Integers) -> float:
        return float(self.product[members].sum() / (self.information[members].sum() + TINY))

    def noise(self, members: Integers) -> Floats:
        """The residuals about the members' common effect."""
        return self.residual[members] - (self.slope(members) - self.pilot[members]) * self.driver[members]

    def scores(self, members: Integers) -> Floats:
        return self.instrument[members] * self.noise(members)

    def rare_event_variance(self, members: Integers) -> float:
        """The variance that pseudo-events add to the sum of scores. A sandwich variance is 0 in an arm without events.

        The size of an event comes from the excess kurtosis, so the term vanishes for normal noise.
        """
        count = self.count[members]
        squares = self.noise(members) ** 2
        variance = count @ squares / (count.sum() + TINY)
        size = 1.0 if self.is_probability else count @ (squares / (variance + TINY) * squares) / (count.sum() + TINY)
        weights = (self.instrument[members] / count) ** 2
        largest = count @ (weights / (count @ weights + TINY) * weights)
        return float(_PSEUDO_EVENTS * largest * max(size - 3 * variance, 0))

    def first_stage_scores(self, weights: Floats) -> Floats | float:
        """By cluster, what the fit of the controls adds to the error of `weights @ residual`.

        That is nothing to first order where the score is doubly robust.
        """
        return 0.0

    def estimate(self, parts: Sequence[Integers], factors: Sequence[float] | Floats = (1.0,)) -> Estimate:
        """The sum of the effects in disjoint `parts` of the rows, times their `factors`.

        The sandwich variance allows for leverage (HC2). With clusters it is the larger of that and the clustered one.
        The degrees of freedom are the effective number of independent units.
        """
        value = independent = rare = whole = squares = 0.0
        n_clusters = self.n_clusters
        by_cluster, cluster_shares = np.zeros((2, n_clusters))
        weights = np.zeros(len(self.count))
        for members, factor in zip(parts, factors, strict=True):
            total = self.information[members].sum()
            if not total or not factor:
                continue
            count = self.count[members]
            leverage = self.information[members] / total
            influence = factor * self.scores(members) / total
            value += factor * self.slope(members)
            independent += (influence**2 / count / np.maximum(1 - leverage / count, 1e-6)).sum()
            rare += (factor / total) ** 2 * self.rare_event_variance(members)
            shares = factor**2 / total * leverage
            whole += shares.sum()
            squares += float(shares**2 @ (1 / count))
            if self.cluster is not None:
                cluster = self.cluster[members]
                room = np.maximum(1 - sums_by(cluster, leverage, n_clusters), 1e-6)
                by_cluster += sums_by(cluster, influence, n_clusters) / np.sqrt(room)
                cluster_shares += sums_by(cluster, shares, n_clusters)
                weights[members] = factor * self.instrument[members] / total
        clustered = 0.0
        if self.cluster is not None:
            clustered = np.sum((by_cluster + self.first_stage_scores(weights)) ** 2)
            squares = float(cluster_shares @ cluster_shares)
        freedom = max(whole**2 / (squares + TINY) - 1, 1)
        return Estimate(float(value), float(np.sqrt(max(independent, clustered) + rare)), float(freedom))

    def by_segment(self, labels: Integers, n_segments: int) -> tuple[Estimate, ...]:
        """The effect in each segment, and last their mean over the population."""
        parts = [np.flatnonzero(labels == k) for k in range(n_segments)]
        shares = sums_by(labels, self.weight, n_segments) / (self.weight.sum() + TINY)
        return *(self.estimate([members]) for members in parts), self.estimate(parts, shares)

    def reweighted(self, factor: Floats) -> "EffectScore":
        """With these bootstrap weights, and without clusters."""
        arrays = self.driver, self.residual, self.pilot, self.weight, self.count
        return EffectScore(factor * self.instrument, *arrays, None, self.is_probability)


@dataclass(frozen=True)
class Study:
    """The `rows` that identify an effect, each in one of `N_PARTS`, and each arm's scores under three weightings.

    `precise` has the least variance, and serves the search. `everyone` gives the average treatment effect, with overlap
    weights where overlap is poor. `treated` gives the effect on the treated, and is empty for a continuous treatment.
    The rows keep their `group` only if each group has a slope of its own.
    """

    rows: Rows
    part: Integers
    precise: list[EffectScore]
    everyone: list[EffectScore]
    treated: list[EffectScore]

    def __getitem__(self, chosen: Mask) -> "Study":
        weightings = ([arm[chosen] for arm in arms] for arms in (self.precise, self.everyone, self.treated))
        return Study(self.rows[chosen], self.part[chosen], *weightings)
