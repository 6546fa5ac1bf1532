"""The answer: segments, their effects, and each group's own."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from clusterwise._core.types import Floats, Integers
from clusterwise._parts.conditions import Path, segment_of
from clusterwise._parts.level_effects import level_codes

SIGNIFICANCE = 0.05

Rules = list[tuple[Path, ...]]
Structure = Literal["one effect", "rules", "kinds", "continuum"]


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float
    degrees_of_freedom: float

    def limits(self, level: float) -> tuple[float, float]:
        half = float(stdtrit(self.degrees_of_freedom, (1 + level) / 2)) * self.error
        return self.value - half, self.value + half


def average(estimates: list[Estimate], sizes: Floats) -> Estimate:
    """Of independent estimates, with Satterthwaite's degrees of freedom."""
    shares = sizes / sizes.sum()
    values, errors, freedoms = np.array([(each.value, each.error, each.degrees_of_freedom) for each in estimates]).T
    variances = (shares * errors) ** 2
    parts = variances / variances.sum() if variances.any() else shares
    return Estimate(float(shares @ values), float(np.sqrt(variances.sum())), float(1 / (parts**2 / freedoms).sum()))


@dataclass(frozen=True)
class GroupEffects:
    """By a group's code in that `column` of X. `spread` is the standard deviation of true effects within a segment.

    `time` is the column along which a group's noise was found to persist.
    """

    column: int
    n_rows: Integers
    probabilities: Floats
    values: Floats
    errors: Floats
    spread: float
    time: int | None

    def codes(self, X: Floats) -> Integers:
        """-1 for a group without training rows."""
        codes = level_codes(X[:, self.column], len(self.n_rows))
        return np.where(np.append(self.n_rows, 0)[codes] > 0, codes, -1)


@dataclass(frozen=True)
class Effects:
    """A row meets one of the `rules`, whose `shares` (rules, K) are its memberships unless its group is known.

    They are the identity except among "kinds", which only a group's own rows tell for sure.
    """

    structure: Structure
    rules: Rules
    shares: Floats
    segments: tuple[Estimate, ...]
    overall: Estimate
    p_value: float
    groups: GroupEffects | None = None

    @property
    def values(self) -> Floats:
        return np.array([segment.value for segment in self.segments])

    def membership(self, X: Floats) -> Floats:
        shares = self.shares[segment_of(self.rules, X)]
        if self.groups is None:
            return shares
        codes = self.groups.codes(X)
        return np.where(codes[:, None] >= 0, self.groups.probabilities[codes], shares)

    def __call__(self, X: Floats) -> Floats:
        """Each row's effect."""
        expected = (self.shares @ self.values)[segment_of(self.rules, X)]
        if self.groups is None:
            return expected
        codes = self.groups.codes(X)
        return np.where(codes >= 0, self.groups.values[codes], expected)
