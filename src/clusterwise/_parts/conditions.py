"""The conditions that rules are made of."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from clusterwise._core.types import Floats, Mask

Operator = Literal["<=", "<", ">", ">=", "in", "not in", "missing"]
_COMPARISONS = {"<=": operator.le, "<": operator.lt, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Condition:
    """`levels` serves "in" and "not in", and `threshold` the comparisons.

    A missing number or an unknown level meets the condition only if it `takes_gaps`.
    """

    column: int
    operator: Operator
    threshold: float = 0.0
    levels: tuple[int, ...] = ()
    takes_gaps: bool = False

    def holds(self, X: Floats) -> Mask:
        values = X[:, self.column]
        if self.operator == "missing":
            known = np.zeros(len(X), dtype=bool)
        elif self.operator in _COMPARISONS:
            known = _COMPARISONS[self.operator](values, self.threshold)
        else:
            known = np.isin(values, self.levels, invert=self.operator == "not in")
        return np.where(np.isnan(values), self.takes_gaps, known)


Path = tuple[Condition, ...]


def meets(paths: Sequence[Sequence[Condition]], X: Floats) -> Mask:
    """The rows that meet all the conditions of any path."""
    met = np.zeros(len(X), dtype=bool)
    for path in paths:
        inside = np.ones(len(X), dtype=bool)
        for condition in path:
            inside &= condition.holds(X)
        met |= inside
    return met


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is at least `low` and below `high`."""
    if low <= 0 < high:
        return 0.0
    first = -math.ceil(math.log10(max(abs(low), abs(high))))
    for decimals in range(first, first + 18):
        for candidate in (round(float(low + high) / 2, decimals), round(float(low), decimals)):
            if low <= candidate < high:
                return candidate
    return float(low)
