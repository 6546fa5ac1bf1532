"""Moving a cut to where its two sides' equations part the rows best (tree alternating optimisation)."""

import math
from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._parts.conditions import Condition, roundest

_SINGLE_DIGITS = 7  # that float32 holds


def best_threshold(cut: Condition, values: Floats, excess: Floats, least_rows: int, slack: float) -> Condition:
    """The roundest threshold that costs at most `slack` more than the best one.

    `excess` is what each row costs more on the side that meets the cut than on the other.
    """
    known = ~np.isnan(values)
    order = np.argsort(values[known], kind="stable")
    ordered = values[known][order]
    costs = np.cumsum(excess[known][order])[:-1]
    n_met = np.arange(1, len(ordered)) + cut.takes_gaps * (~known).sum()
    valid = (np.diff(ordered) > 0) & (np.minimum(n_met, len(values) - n_met) >= least_rows)
    if not valid.any():
        return cut
    positions = np.flatnonzero(valid)
    costs = costs[positions]
    best = int(np.argmin(costs))
    too_dear = np.flatnonzero(costs > costs[best] + slack)
    first = too_dear[too_dear < best].max(initial=-1) + 1
    last = too_dear[too_dear > best].min(initial=len(costs)) - 1
    return replace(cut, threshold=_single_safe(ordered[positions[first]], ordered[positions[last] + 1]))


def _single_safe(low: float, high: float) -> float:
    """The roundest number from `low` to below `high` that float32 does not round upwards.

    A value at the threshold then meets "at most" in either precision, wherever it is read. As float32, 0.3 exceeds 0.3.
    """
    best = roundest(low, high)
    size = max(abs(low), abs(high))
    if size > float(np.finfo(np.float32).max):
        return best
    first = -math.ceil(math.log10(size))
    candidates = [best]
    for decimals in range(first, first + _SINGLE_DIGITS + 1):
        step = 10.0**-decimals
        candidates += [round(float(low + high) / 2 + n * step, decimals) for n in (0, -1, 1, -2, 2, -3, 3)]
    return next((each for each in candidates if low <= each < high and float(np.float32(each)) <= each), best)
