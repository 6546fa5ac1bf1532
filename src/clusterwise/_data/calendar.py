"""The cycles of a date."""

from typing import Literal

import numpy as np

from clusterwise._core.types import Floats

YEAR = 365.25  # days: from 1901 to 2099 it stays within a day of the calendar
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
FIRST_WEEKDAY = 3  # of 1970-01-01, a Thursday
HOUR_SLACK = 1e-6  # of an hour: a full hour, counted in days, may be rounded to just before it
_LEAST_YEARLY_SPAN = 0.95 * YEAR  # a shorter span cannot tell a season from a trend

Cycle = Literal["day_of_year", "weekday", "hour"]


def place_in(cycle: Cycle, days: Floats) -> Floats:
    """The day of the year, the weekday from Monday, or the whole hour, each counted from 0."""
    if cycle == "day_of_year":
        return days % YEAR
    if cycle == "weekday":
        return (np.floor(days) + FIRST_WEEKDAY) % 7
    return np.floor(days * 24 + HOUR_SLACK) % 24


def calendar_parts(dates: Floats) -> list[Cycle]:
    """The cycles that vary in these dates, and repeat often enough to be distinguished from a trend."""
    days = np.unique(dates[~np.isnan(dates)])
    if len(days) < 2:
        return []
    least_spans: dict[Cycle, float] = {"day_of_year": _LEAST_YEARLY_SPAN, "hour": 2}
    if usual_step(days) < 7:
        least_spans["weekday"] = 2 * 7
    spanned = [part for part, least in least_spans.items() if days[-1] - days[0] >= least]
    return [part for part in spanned if np.ptp(place_in(part, days)) >= 1]


def usual_step(dates: Floats) -> float:
    return float(np.median(np.diff(np.unique(dates[~np.isnan(dates)]))))
