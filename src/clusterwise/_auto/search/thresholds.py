"""Moving a cut to where its two sides' equations part the rows best (tree alternating optimisation)."""

from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._parts.conditions import Condition, roundest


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
    return replace(cut, threshold=roundest(ordered[positions[first]], ordered[positions[last] + 1]))
