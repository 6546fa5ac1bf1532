"""The cycles of a date, as columns that a design can compute and an export can write."""

import numpy as np

from clusterwise._data.calendar import FIRST_WEEKDAY, WEEKDAYS, YEAR
from clusterwise._data.derived import Derived
from clusterwise._data.trees import Tree

_SLACK = 1e-6  # of a day: a full hour, counted in days, may be rounded to just before it


def _wave(function: str, column: int, period: float, origin: float = 0.0) -> Tree:
    angle = "*", ("number", 2 * np.pi / period), ("-", ("name", column), ("number", origin))
    return "call", function, function, angle


def _within(column: int, period: float, start: float, length: float) -> Tree:
    """An indicator of that part of each period. It thresholds a cosine, so an export needs no floor or modulo."""
    edge = float(np.cos(np.pi * length / period))
    return "<", ("number", edge), _wave("cos", column, period, start + length / 2 - _SLACK)


def yearly_waves(name: str, column: int, per_year: int) -> list[Derived]:
    return [
        Derived(f"{function}({2 * per_year} pi days({name}) / {YEAR})", _wave(function, column, YEAR / per_year))
        for function in ("sin", "cos")
    ]


def weekday_flags(name: str, column: int) -> list[Derived]:
    return [
        Derived(f"[weekday({name}) = {weekday}]", _within(column, 7.0, day - FIRST_WEEKDAY, 1.0))
        for day, weekday in enumerate(WEEKDAYS)
    ]


def hour_flags(name: str, column: int) -> list[Derived]:
    return [Derived(f"[hour({name}) = {hour}]", _within(column, 1.0, hour / 24, 1 / 24)) for hour in range(24)]


def is_flag(column: Derived) -> bool:
    """Whether it marks a stretch of a cycle, as a weekday or an hour does."""
    match column.tree:
        case ("<", ("number", _), ("call", "cos", _, ("*", ("number", _), ("-", ("name", _), ("number", _))))):
            return True
    return False
