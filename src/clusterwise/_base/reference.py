"""How the training rows' inputs were distributed, so that a saved model can tell when new rows are unlike them."""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.exposure import exposure_of
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL

_MOST_BINS = 20  # the outer ones then show a change in the tails
_MOST_ROWS = 40_000  # they place a share to a quarter of a percent


@dataclass(frozen=True)
class Reference:
    """Column j has the cells from `starts[j]` to `starts[j + 1]`: its levels or its bins, and then one for gaps.

    A cell has its share of the rows. A bin also has its values' mean and its upper edge, and holds several
    observations, so that none can be read from it. `n_rows` is Kish's effective sample size.
    """

    n_rows: float
    starts: np.ndarray
    shares: Floats
    means: Floats
    edges: Floats

    @classmethod
    def of(cls, rows: Rows) -> "Reference":
        present = np.flatnonzero(rows.weight > 0)
        if len(present) > _MOST_ROWS:
            present = np.random.default_rng(0).choice(present, _MOST_ROWS, replace=False)
        weight = (rows.weight / exposure_of(rows))[present]
        weight = weight / weight.sum()
        count = rows.counts[present]
        columns = [
            _levels(rows.X[present, j], weight, n_levels) if n_levels else _bins(rows.X[present, j], weight, count)
            for j, n_levels in enumerate(rows.n_levels.tolist())
        ]
        shares, means, edges = np.hstack([np.zeros((3, 0)), *columns])
        starts = np.cumsum([0, *(column.shape[1] for column in columns)])
        return cls(float(1 / (weight**2 / count).sum()), starts, shares, means, edges)

    def column(self, j: int) -> tuple[Floats, Floats, Floats]:
        """The shares of its cells, the means of its bins, and the edges between those."""
        own = slice(*self.starts[j : j + 2])
        return self.shares[own], self.means[own][:-1], self.edges[own][:-2]


def _levels(codes: Floats, weight: Floats, n_levels: int) -> Floats:
    shares = sums_by(np.fmin(codes, n_levels).astype(np.int64), weight, n_levels + 1)
    return np.vstack([shares, np.zeros((2, n_levels + 1))])


def _bins(values: Floats, weight: Floats, count: Floats) -> Floats:
    """(3, cells). Equal values share a bin."""
    is_known = ~np.isnan(values)
    gaps = np.array([[weight[~is_known].sum()], [0], [0]])
    if count[is_known].sum().round() < LEAST_POOL:
        return np.hstack([[[weight[is_known].sum()], [np.nan], [0]], gaps])
    distinct, place = np.unique(values[is_known], return_inverse=True)
    counts = sums_by(place, count[is_known])
    mass = sums_by(place, weight[is_known])
    bands = ((np.cumsum(mass) - mass / 2) / mass.sum() * _MOST_BINS).astype(np.int64)
    n_before = np.cumsum(counts) - counts
    firsts = [0]
    for first in (np.flatnonzero(np.diff(bands)) + 1).tolist():
        if round(min(n_before[first] - n_before[firsts[-1]], counts.sum() - n_before[first])) >= LEAST_POOL:
            firsts.append(first)
    shares = np.add.reduceat(mass, firsts)
    later = np.array(firsts[1:], dtype=np.int64)
    edges = np.append(distinct[later - 1] / 2 + distinct[later] / 2, 0)
    return np.hstack([[shares, np.add.reduceat(mass * distinct, firsts) / shares, edges], gaps])
