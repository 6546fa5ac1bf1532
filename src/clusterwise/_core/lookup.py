"""Looking up many values among a few sorted points, where NumPy's search loses most of its time to branches."""

import numpy as np

from clusterwise._core.compiled_late import MANY_ROWS, compiled, is_loaded
from clusterwise._core.types import Floats, Integers


def positions_among(points: Floats, values: Floats | Integers) -> Integers:
    """As `np.searchsorted`."""
    if len(values) < MANY_ROWS or not is_loaded():
        return np.searchsorted(points, values)
    return compiled(_bisect)(np.array(points, float), np.array(values, float))


def _bisect(points: Floats, values: Floats) -> Integers:
    """All the values take one step before any takes the next, so that no step waits for the one before."""
    found = np.zeros(len(values), np.int64)
    size = len(points)
    while size:
        half = (size + 1) // 2
        for i in range(len(values)):
            is_beyond = not values[i] <= points[np.uint64(found[i] + half - 1)]  # as a missing value is
            found[i] += half * is_beyond
        size -= half
    return found


def interpolated(values: Floats, x: Floats, y: Floats) -> Floats:
    """As `np.interp`."""
    if len(values) < MANY_ROWS:
        return np.interp(values, x, y)
    slopes = np.zeros(len(x))
    np.divide(y[1:] - y[:-1], x[1:] - x[:-1], out=slopes[:-1], where=x[1:] > x[:-1])
    values = values.clip(x[0], x[-1])
    piece = positions_among(np.nextafter(x[1:], -np.inf), values)
    return y.take(piece) + slopes.take(piece) * (values - x.take(piece))
