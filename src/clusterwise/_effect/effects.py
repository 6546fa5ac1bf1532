"""The fitted effects: those of the segments, and each group's own."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._effect.evidence import Estimate
from clusterwise._effect.trend import SmoothEffect
from clusterwise._parts.conditions import Paths, segment_of
from clusterwise._parts.level_effects import level_codes

Rules = list[Paths]
Structure = Literal["one effect", "rules", "kinds", "continuum"]
Estimates = tuple[tuple[Estimate, ...], ...]  # for each arm: one for each segment, and last that of all the rows


@dataclass(frozen=True)
class Grouped:
    """Values by a group's code in that `column` of X. `n_rows` has each group's training rows."""

    column: int
    n_rows: Integers

    def codes(self, X: Floats) -> Integers:
        """-1 for a group without training rows."""
        codes = level_codes(X[:, self.column], len(self.n_rows))
        return np.where(np.append(self.n_rows, 0)[codes] > 0, codes, -1)


@dataclass(frozen=True)
class GroupEffects(Grouped):
    """`spread` is the standard deviation of the true effects within a segment.

    `time` is the column along which the residuals are serially correlated. Where the rules divide a group's rows, the
    group adds one of the `offsets` to their effects, and its `probabilities` are their shares.
    """

    probabilities: Floats
    values: Floats
    errors: Floats
    spread: float
    time: int | None
    offsets: Floats | None = None


@dataclass(frozen=True)
class Effects:
    """A row meets one of the `rules`, whose `shares` (rules, K) are its memberships unless its group is known.

    The shares are the identity matrix, except for latent classes ("kinds"). There are no `trends`, or one for each arm.
    """

    structure: Structure
    rules: Rules
    shares: Floats
    estimates: Estimates
    on_treated: Estimates
    p_value: float
    groups: GroupEffects | None = None
    trends: tuple[SmoothEffect, ...] = ()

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
