"""The answer: segments, their effects, and each group's own."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._effect.evidence import Estimate
from clusterwise._effect.trend import Trend
from clusterwise._parts.conditions import Paths, segment_of
from clusterwise._parts.level_effects import level_codes

SIGNIFICANCE = 0.05

Rules = list[Paths]
Structure = Literal["one effect", "rules", "kinds", "continuum"]
Estimates = tuple[tuple[Estimate, ...], ...]  # for each arm: one for each segment, and last that of all the rows


def known_codes(values: Floats, n_rows: Integers) -> Integers:
    """-1 for a group without training rows."""
    codes = level_codes(values, len(n_rows))
    return np.where(np.append(n_rows, 0)[codes] > 0, codes, -1)


@dataclass(frozen=True)
class GroupEffects:
    """By a group's code in that `column` of X. `spread` is the standard deviation of true effects within a segment.

    `time` is the column along which a group's noise was found to persist. Where the rules divide a group's rows, it
    adds one of the `offsets` to their effects, and its `probabilities` are their shares.
    """

    column: int
    n_rows: Integers
    probabilities: Floats
    values: Floats
    errors: Floats
    spread: float
    time: int | None
    offsets: Floats | None = None

    def codes(self, X: Floats) -> Integers:
        return known_codes(X[:, self.column], self.n_rows)


@dataclass(frozen=True)
class Effects:
    """A row meets one of the `rules`, whose `shares` (rules, K) are its memberships unless its group is known.

    They are the identity except among "kinds", which only a group's own rows tell for sure. There are no `trends`, or
    one for each arm.
    """

    structure: Structure
    rules: Rules
    shares: Floats
    estimates: Estimates
    on_treated: Estimates
    p_value: float
    groups: GroupEffects | None = None
    trends: tuple[Trend, ...] = ()

    @property
    def values(self) -> Floats:
        """(K, arms)."""
        return np.array([[each.value for each in arm[:-1]] for arm in self.estimates]).T

    def membership(self, X: Floats) -> Floats:
        shares = self.shares[segment_of(self.rules, X)]
        if self.groups is None or self.groups.offsets is not None:
            return shares
        codes = self.groups.codes(X)
        return np.where(codes[:, None] >= 0, self.groups.probabilities[codes], shares)

    def __call__(self, X: Floats) -> Floats:
        """Each row's effects (n, arms)."""
        effects = (self.shares @ self.values)[segment_of(self.rules, X)]
        for arm, trend in enumerate(self.trends):
            effects[:, arm] += trend.share * (trend(X) - effects[:, arm])
        if self.groups is None:
            return effects
        codes = self.groups.codes(X)[:, None]
        own = self.groups.values[codes] if self.groups.offsets is None else effects + self.groups.offsets[codes]
        return np.where(codes >= 0, own, effects)
