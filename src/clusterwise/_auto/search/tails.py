"""Where a curve should turn flat, because the few rows in a long tail do not confirm its course."""

import numpy as np

from clusterwise._auto.search.system import System
from clusterwise._auto.search.terms import Knot, Slope
from clusterwise._core.types import Floats
from clusterwise._parts.conditions import roundest

_TAIL_SHARE = 0.005
_TAIL_ROWS = (10, 40)  # fewer cannot confirm anything, and more are a tail no longer
_LONG = 0.3  # of the way from the median to the tail's start
_CLEAR_TAIL = 9.0  # the square of the t statistic, with the tail's own errors


def curve_ends(system: System, X: Floats, column: int) -> tuple[float, float]:
    """An end is infinite where the curve may run on."""
    own = [
        (placed.term, coef)
        for placed, coef in zip(system.terms, system.coef, strict=True)
        if isinstance(placed.term, Slope | Knot) and placed.term.column == column and placed.region == 0
    ]

    def heights(values: Floats) -> Floats:
        spread = np.broadcast_to(values[:, None], (len(values), column + 1))
        return np.sum([coef * term(spread) for term, coef in own], axis=0)

    values = X[:, column]
    known = np.flatnonzero(~np.isnan(values))
    order = known[np.argsort(values[known], kind="stable")]
    n_tail = int(np.clip(_TAIL_SHARE * len(order), *_TAIL_ROWS))
    ends = [-np.inf, np.inf]
    if len(order) < 20 * n_tail:
        return ends[0], ends[1]
    for side, outward in enumerate([order[::-1], order]):
        median, inner, start, extreme = values[outward[[len(order) // 2, -3 * n_tail, -n_tail - 1, -1]]]
        if start == median or abs(extreme - start) <= _LONG * abs(start - median):
            continue
        tail = outward[-n_tail:]
        at_median, at_inner, at_start = heights(np.array([median, inner, start]))
        rises = heights(values[tail]) - at_start
        signal = system.curvature[tail] @ rises**2 + system.pull[tail] @ rises
        scatter = np.square(system.pull[tail] * rises).sum() + system.noise * system.curvature[tail] @ rises**2
        turns_back = rises[-1] * (at_inner - at_median) < 0
        if turns_back or signal < np.sqrt(_CLEAR_TAIL * scatter):
            neighbour = values[outward[-2 * n_tail]]
            ends[side] = roundest(min(start, neighbour), max(start, neighbour)) if neighbour != start else float(start)
    return ends[0], ends[1]
