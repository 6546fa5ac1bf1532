"""The values at which a column's effect is shown. Each is round, or held by several rows, so none gives a row away."""

import math

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import quantiles, sums_by
from clusterwise._data.calendar import YEAR
from clusterwise._data.schema import LEAST_POOL

_POINTS = 21
_MOST_LEVELS = 12
_LEAST_EXTREME_ROWS = 25  # of a level that is picked for its effect; with fewer, luck would pick it
_WEEK = 7.0
_LEAST_WEEKS = 4  # over which dates are compared on one weekday, so that it does not pass for a trend


def typical_pair(values: Floats, weight: Floats, is_date: bool) -> Floats:
    """A tenth of the way in from each end. Dates are whole years apart where they can be, and on one weekday."""
    low, high = quantiles(values, weight, [0.1, 0.9])
    if low == high and (values != low).any():
        is_other = values != low
        low, high = sorted([low, float(quantiles(values[is_other], weight[is_other], 0.5))])
    if is_date and high - low > _LEAST_WEEKS * _WEEK:
        span = np.round((high - low) / YEAR) * YEAR if high - low > YEAR else high - low
        start = float(quantiles(values, weight, 0.5)) - _WEEK * np.round(span / 2 / _WEEK)
        start = np.floor(np.clip(start, values.min(), max(values.max() - span, values.min())))
        return np.array([start, start + _WEEK * np.round(span / _WEEK)])
    pair = np.array([low, high])
    is_common = np.array([(values == point).mean() > 1 / _POINTS for point in pair])
    return np.where(is_common | is_date, pair, _rounded(pair, digits=2))


def _rounded(points: Floats, digits: int) -> Floats:
    """To so many digits of their range."""
    return points.round(digits - 1 - math.floor(math.log10(np.ptp(points) or 1))) + 0.0


def bulk(values: Floats, weight: Floats) -> tuple[float, float]:
    """Without the last hundredth, nor a tail that would squeeze the other rows into a corner."""
    least, low, high, most = quantiles(values, weight, [0.01, 0.1, 0.9, 0.99]).tolist()
    reach = high - low or np.inf
    return max(least, low - reach), min(most, high + reach)


def grid_of(values: Floats, weight: Floats, is_date: bool) -> Floats:
    low, high = bulk(values, weight)
    distinct = np.unique(values[(values >= low) & (values <= high)])
    if len(distinct) < 2:
        return np.unique(typical_pair(values, weight, is_date))
    if len(distinct) <= min(_POINTS, len(values) / LEAST_POOL):
        return distinct
    if is_date and high - low > _LEAST_WEEKS * _WEEK:
        return np.arange(np.floor(low), high, _WEEK * np.ceil((high - low) / (2 * _POINTS * _WEEK)))
    grid = _rounded(np.linspace(low, high, _POINTS), digits=3)
    return np.unique(grid if (distinct % 1).any() else grid.round())  # there is no year 2013.2


def shares_near(grid: Floats, values: Floats, weight: Floats) -> Floats:
    """Of all the rows. Those far beyond the grid count nowhere."""
    middles = (grid[1:] + grid[:-1]) / 2
    edges = [2 * grid[0] - middles[0], *middles, 2 * grid[-1] - middles[-1]]
    return np.histogram(values, edges, weights=weight)[0] / weight.sum()


def shown_levels(codes: Floats, parts: Floats) -> Floats:
    """All of a few. Of many, the common ones whose rows' `parts` of the score are the lowest and the highest."""
    levels, position, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    is_shown = sizes >= LEAST_POOL
    if is_shown.sum() <= _MOST_LEVELS:
        return levels[is_shown]
    common = np.flatnonzero(sizes >= min(_LEAST_EXTREME_ROWS, np.sort(sizes)[-_MOST_LEVELS]))
    order = common[np.argsort((sums_by(position, parts) / sizes)[common], kind="stable")]
    return levels[[*order[: _MOST_LEVELS // 2], *order[-_MOST_LEVELS // 2 :]]]
