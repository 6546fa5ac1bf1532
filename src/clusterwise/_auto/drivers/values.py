"""The values at which a column's effect is shown. Each is round, or held by several rows, so none reveals a row."""

import math

import numpy as np

from clusterwise._auto.drivers.model import Profile
from clusterwise._core.types import Floats
from clusterwise._core.weighted import quantiles, sums_by
from clusterwise._data.calendar import WEEKDAYS, YEAR
from clusterwise._data.schema import LEAST_POOL

POINTS = 25  # the resolution of a picture, and of the ranges into which a number is binned
_MOST_OUTSIDE = 0.25  # of an effect, beyond the heights at two values; a straight line has about half as much


def typical_pair(values: Floats, weight: Floats, is_date: bool) -> Floats:
    """The outer deciles. Dates are whole years apart where they can be, and on one weekday."""
    low, high = quantiles(values, weight, [0.1, 0.9])
    if low == high and (is_other := values != low).any():
        low, high = sorted([low, float(quantiles(values[is_other], weight[is_other], 0.5))])
    week = len(WEEKDAYS)
    if is_date and high - low > POINTS:
        span = np.round((high - low) / YEAR) * YEAR if high - low > YEAR else high - low
        start = float(quantiles(values, weight, 0.5)) - week * np.round(span / 2 / week)
        start = np.floor(np.clip(start, values.min(), max(values.max() - span, values.min())))
        return np.array([start, start + week * np.round(span / week)])
    return np.array([low, high]) if is_date else _rounded(np.array([low, high]), values, digits=2)


def _rounded(points: Floats, values: Floats, digits: int) -> Floats:
    """To so many digits of their range, except those that are common among the column's `values`."""
    decimals = digits - 1 - math.floor(math.log10(np.ptp(points) or 1))
    is_common = [np.count_nonzero(values == point) > len(values) / POINTS for point in points]
    rough = points.round(decimals if (values % 1).any() else min(decimals, 0)) + 0.0
    fine = [float(f"{point:.{digits}g}") for point in points]  # a population of 60,000 is not rounded to 0
    return np.select([is_common, (rough == 0) & (values.min() > 0)], [points, fine], rough)


def bulk(values: Floats, weight: Floats) -> tuple[float, float]:
    """The range without the outer percentiles, and without a tail that would squeeze the other rows into a corner."""
    least, low, high, most = quantiles(values, weight, [0.01, 0.1, 0.9, 0.99]).tolist()
    reach = high - low or np.inf
    return max(least, low - reach), min(most, high + reach)


def grid_of(values: Floats, weight: Floats, parts: Floats, breaks: Floats, is_date: bool) -> tuple[Floats, Floats]:
    """Points over the bulk of the rows and of their `parts` of the score, and the share of the rows near each.

    Dates stay on one weekday, or it would show. A continuous column also gets its `breaks`, with no share.
    """
    sizes = np.abs(parts - np.average(parts, weights=weight))
    low, high = bulk(values, weight * (1 + sizes / (sizes.mean() or 1)))
    points = grid = np.unique(values[(values >= low) & (values <= high)])
    if len(grid) < 2:
        points = grid = np.unique(typical_pair(values, weight, is_date))
    elif is_date and high - low > POINTS:
        step = len(WEEKDAYS) * np.ceil((high - low) / (2 * POINTS * len(WEEKDAYS)))
        points = grid = np.arange(np.floor(low), high, step)
    elif len(grid) > min(POINTS, len(values) / LEAST_POOL):
        grid = np.unique(_rounded(np.linspace(low, high, POINTS), values, digits=3))
        points = np.union1d(grid, breaks[(breaks > low) & (breaks < high)])
    nearest = grid[np.searchsorted((grid[1:] + grid[:-1]) / 2, values)]
    return points, sums_by(np.searchsorted(points, nearest), weight, len(points)) / weight.sum()


def spanning_pair(profile: Profile, typical: Floats) -> tuple[Floats, bool]:
    """The typical values if they span most of the effect, and else its extremes; and whether it turns."""
    x, heights = profile.values[profile.shares > 0], profile.heights[profile.shares > 0]
    outside = heights - np.clip(heights, *np.sort(np.interp(typical, x, heights)))
    if profile.shares[profile.shares > 0] @ (np.abs(outside) - _MOST_OUTSIDE * np.abs(heights)) <= 0:
        return typical, False
    order = np.argsort(np.abs(x - typical.mean()), kind="stable")  # of a plateau, the value nearest to the middle
    levels = np.round(heights[order] / np.ptp(heights) * POINTS**2)
    turns = np.abs(np.diff(heights)).sum() - abs(heights[-1] - heights[0]) > np.ptp(heights) / 2
    return np.sort(x[order[[levels.argmin(), levels.argmax()]]]), bool(turns)


def shown_levels(codes: Floats, weight: Floats, parts: Floats) -> tuple[Floats, Floats]:
    """Levels and their shares. Of many, the common ones whose rows' `parts` of the score are lowest and highest."""
    levels, position, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    shown = np.flatnonzero(sizes >= LEAST_POOL)
    if len(shown) > (most := POINTS // 2):
        common = np.flatnonzero(sizes >= min(LEAST_POOL**2, np.sort(sizes)[-most]))  # or chance would pick them
        order = common[np.argsort((sums_by(position, parts) / sizes)[common], kind="stable")]
        shown = np.append(order[: most // 2], order[-most // 2 :])
    return levels[shown], sums_by(position, weight)[shown] / weight.sum()
