"""The conditions that rules are made of."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask

Operator = Literal["<=", "<", ">", ">=", "in", "not in", "missing", "not missing"]
_OPPOSITE: dict[Operator, Operator] = {"<=": ">", "<": ">=", "in": "not in", "missing": "not missing"}
_OPPOSITE |= {second: first for first, second in _OPPOSITE.items()}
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
        return self.holds_for(X[:, self.column])

    def holds_for(self, values: Floats) -> Mask:
        if self.operator in ("missing", "not missing"):
            known = np.full(len(values), self.operator == "not missing")
        elif self.operator in _COMPARISONS:
            known = _COMPARISONS[self.operator](values, self.threshold)
        else:
            known = np.isin(values, self.levels, invert=self.operator == "not in")
        return known | np.isnan(values) if self.takes_gaps else known & ~np.isnan(values)

    def negated(self) -> "Condition":
        return replace(self, operator=_OPPOSITE[self.operator], takes_gaps=not self.takes_gaps)


Path = tuple[Condition, ...]
Paths = tuple[Path, ...]  # a rule, which a row meets by any of its paths
EVERYWHERE: Paths = ((),)


def meets(paths: Sequence[Sequence[Condition]], X: Floats) -> Mask:
    """The rows that meet all the conditions of any path."""
    met = np.zeros(len(X), dtype=bool)
    for path in paths:
        inside = np.ones(len(X), dtype=bool)
        for condition in path:
            inside &= condition.holds(X)
        met |= inside
    return met


def columns_of(paths: Sequence[Path]) -> set[int]:
    return {condition.column for path in paths for condition in path}


def segment_of(rules: Sequence[Sequence[Path]], X: Floats) -> Integers:
    """The position of the one rule that each row meets."""
    segments = np.zeros(len(X), dtype=np.int64)
    for number, paths in enumerate(rules[1:], 1):
        segments[meets(paths, X)] = number
    return segments


def merged(path: Sequence[Condition]) -> Path:
    """The same rows, by one set of levels or at most two limits for each column."""
    kept: dict[tuple[int, str], Condition] = {}
    for condition in path:
        key = condition.column, "in" if condition.operator == "not in" else condition.operator.rstrip("=")
        kept[key] = _both(kept[key], condition) if key in kept else condition
    return tuple(kept.values())


def _both(first: Condition, second: Condition) -> Condition:
    takes_gaps = first.takes_gaps and second.takes_gaps
    if first.operator == second.operator == "not in":
        return replace(first, levels=tuple(sorted({*first.levels, *second.levels})), takes_gaps=takes_gaps)
    if "in" in (first.operator, second.operator):
        listed, other = (first, second) if first.operator == "in" else (second, first)
        others = set(other.levels)
        levels = tuple(level for level in listed.levels if (level in others) == (other.operator == "in"))
        return replace(listed, levels=levels, takes_gaps=takes_gaps)
    sign = 1 if first.operator.startswith("<") else -1
    tighter = min(first, second, key=lambda each: (sign * each.threshold, each.operator.endswith("=")))
    return replace(tighter, takes_gaps=takes_gaps)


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
