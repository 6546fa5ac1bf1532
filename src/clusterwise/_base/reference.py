"""How the training rows' inputs were distributed, so that a saved model can tell when new rows are unlike them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.exposure import exposure_of
from clusterwise._data.rows import LARGE_SAMPLE, Rows
from clusterwise._data.schema import LEAST_POOL

_MOST_BINS = 20  # the outer ones then show a change in the tails


@dataclass(frozen=True)
class Reference:
    """Column j has the cells from `starts[j]` to `starts[j + 1]`: its levels or bins, then one for missing values.

    A cell has its share of the rows. A bin also has its values' mean and its upper edge, and holds several
    observations, so that none can be read from it. `n_rows` is Kish's effective sample size. Where the rows came in
    groups, `n_groups` is their effective number, and `correlations` has each column's intraclass correlation.
    """

    n_rows: float
    starts: np.ndarray
    shares: Floats
    means: Floats
    edges: Floats
    n_groups: float | None
    correlations: Floats

    @classmethod
    def of(cls, rows: Rows) -> "Reference":
        present = np.flatnonzero(rows.weight > 0)
        if len(present) > LARGE_SAMPLE:
            present = np.sort(np.random.default_rng(0).choice(present, LARGE_SAMPLE, replace=False))
        rows = rows[present]
        weight = rows.weight / exposure_of(rows)
        weight = weight / weight.sum()
        inputs = list(zip(np.ascontiguousarray(rows.X.T), rows.n_levels.tolist(), strict=True))
        columns = [_levels(values, weight, n) if n else _bins(values, weight, rows.counts) for values, n in inputs]
        shares, means, edges = np.hstack([np.zeros((3, 0)), *columns])
        starts = np.cumsum([0, *(column.shape[1] for column in columns)])
        n_rows = float(1 / (weight**2 / rows.counts).sum())
        if rows.group is None:
            return cls(n_rows, starts, shares, means, edges, None, np.zeros(0))
        correlations = [intraclass_correlation(values, n > 0, rows.group, weight) for values, n in inputs]
        n_groups = float(1 / (sums_by(rows.group, weight) ** 2).sum())
        return cls(n_rows, starts, shares, means, edges, n_groups, np.array(correlations))

    def column(self, j: int) -> tuple[Floats, Floats, Floats]:
        """The shares of its cells, the means of its bins, and the edges between those."""
        own = slice(*self.starts[j : j + 2])
        return self.shares[own], self.means[own][:-1], self.edges[own][:-2]


def intraclass_correlation(values: Floats, is_nominal: bool, group: Integers, weight: Floats) -> float:
    """How alike two rows of one group are, from 0 to 1: in their level, or in their rank or in being missing."""
    weight = weight / weight.sum()
    pairs = (sums_by(group, weight) ** 2).sum() - weight @ weight
    if pairs < 1e-12:
        return 0.0
    levels = pd.factorize(values if is_nominal else np.isnan(values), use_na_sentinel=False)[0]
    by_chance = (sums_by(levels, weight) ** 2).sum()
    cells = pd.factorize(group * (levels.max() + 1) + levels)[0]
    agreement = ((sums_by(cells, weight) ** 2).sum() - weight @ weight) / pairs
    found = [(agreement - by_chance) / (1 - by_chance) if levels.any() else 0.0]
    ranks = np.nan_to_num(pd.Series(values).rank(pct=True).to_numpy(), nan=0.5)
    if not is_nominal and np.ptp(ranks):
        ranks = ranks - weight @ ranks
        products = (sums_by(group, weight * ranks) ** 2).sum() - weight**2 @ ranks**2
        found.append(products / (pairs * (weight @ ranks**2)))
    return float(np.clip(max(found), 0, 1))


def _levels(codes: Floats, weight: Floats, n_levels: int) -> Floats:
    shares = sums_by(np.fmin(codes, n_levels).astype(np.int64), weight, n_levels + 1)
    return np.vstack([shares, np.zeros((2, n_levels + 1))])


def _bins(values: Floats, weight: Floats, count: Floats) -> Floats:
    """(3, cells). Equal values share a bin."""
    is_known = ~np.isnan(values)
    of_missing = np.array([[weight[~is_known].sum()], [0], [0]])
    if count[is_known].sum().round() < LEAST_POOL:
        return np.hstack([[[weight[is_known].sum()], [np.nan], [0]], of_missing])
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
    return np.hstack([[shares, np.add.reduceat(mass * distinct, firsts) / shares, edges], of_missing])
