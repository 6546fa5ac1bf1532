"""Making the predictions add up to the targets."""

from collections.abc import Callable
from functools import partial

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.links import Link

# Tried together in one pass over the rows. On the link's scale the mean is all but straight between them.
_SHIFTS = np.concatenate([-np.geomspace(1, 1e-3, 7), [0], np.geomspace(1e-3, 1, 7)])


def _totals(score: Callable[[Floats], Floats], link: Link, bounds: Bounds, shifts: Floats, rows: Rows) -> Floats:
    means = bounds(link.inverse(score(rows.X)[:, None] + shifts))
    return np.concatenate([[rows.weight.sum(), rows.weight @ rows.y], rows.weight @ means])


def balancing_shift(
    score: Callable[[Floats], Floats], link: Link, bounds: Bounds, unit: float, chunks: Chunks
) -> float:
    """What to add to every score, at most one `unit` either way, for the weighted mean to be the target's."""
    shifts = unit * _SHIFTS
    totals = chunks.total_in_blocks(partial(_totals, score, link, bounds, shifts), 100)
    means = link(totals[1:] / totals[0])
    return float(np.interp(means[0], means[1:], shifts))
