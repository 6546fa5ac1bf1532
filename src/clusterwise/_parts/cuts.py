"""Finding where to cut rows in two: one scan over binned columns, by whatever criterion the caller has."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clusterwise._core.lookup import positions_among
from clusterwise._core.types import Floats, Integers
from clusterwise._parts.conditions import Condition, roundest

_TAIL_SHARES = np.array([0.002, 0.005])  # a long tail spans much of a column's range with few rows
_FEW_VALUES = 2  # of each row; up to here, counting is faster than building a sparse matrix

# From the sums (cuts, d) of the rows that meet each cut, and those (d,) of all rows, to each cut's merit.
# A cut that is not allowed has a merit of -inf.
Criterion = Callable[[Floats, Floats], Floats]
# From the sums (levels, d) of each level, and those (d,) of all rows, to a number by which the levels are sorted.
LevelKey = Callable[[Floats, Floats], Floats]


def round_edges(values: Floats, n_bins: int) -> Floats:
    """All but the largest of a few distinct values, or else round numbers near evenly spaced quantiles."""
    ordered = np.sort(values[~np.isnan(values)])
    distinct = np.unique(ordered)
    if len(distinct) <= n_bins + 2 * len(_TAIL_SHARES):
        return distinct[:-1]
    shares = np.concatenate([[0, 1], np.arange(1, n_bins) / n_bins, _TAIL_SHARES, 1 - _TAIL_SHARES])
    points = np.unique(ordered[np.round(shares * (len(ordered) - 1)).astype(np.int64)])
    if len(points) < 3:
        return points[:-1]
    room = np.minimum(np.diff(points)[:-1], np.diff(points)[1:])
    decimals = np.ceil(-np.log10(room) - 1e-9).astype(int)
    edges = np.unique(
        [round(point, places) for point, places in zip(points[1:-1].tolist(), decimals.tolist(), strict=True)]
    )
    if ordered[len(ordered) // n_bins] == ordered[0]:  # many rows at the lowest value, such as zeros
        edges = np.union1d(edges, ordered[:1])
    return edges[(edges >= ordered[0]) & (edges < ordered[-1])]


class Cut(NamedTuple):
    """The best of a column's `n_tried` cuts, with the sums of the rows that meet it and of all the rows.

    `by_bin` has the sums of each of the column's bins, for a test that allows for the search.
    """

    condition: Condition
    merit: float
    met: Floats
    whole: Floats
    n_tried: int
    by_bin: Floats


@dataclass(frozen=True)
class Grid:
    """By column: a number's `edges`, and each row's bin, which for a nominal column is its level.

    A number at an edge lies in the bin below it. The last of a column's `n_bins` holds its missing values.
    """

    edges: dict[int, Floats]
    bins: dict[int, Integers]
    n_bins: dict[int, int]

    @classmethod
    def fit(cls, X: Floats, n_levels: Integers, columns: Iterable[int], most_bins: int) -> "Grid":
        grid = cls({}, {}, {})
        for j in columns:
            bins: np.ndarray = X[:, j]
            grid.n_bins[j] = int(n_levels[j]) + 1
            if not n_levels[j]:
                grid.edges[j] = round_edges(X[:, j], most_bins)
                grid.n_bins[j] = len(grid.edges[j]) + 2
                bins = positions_among(grid.edges[j], X[:, j])
            grid.bins[j] = np.where(np.isnan(X[:, j]), grid.n_bins[j] - 1, bins).astype(np.int32)
        return grid

    def best_cuts(
        self, values: Floats, members: Integers, columns: Iterable[int], criterion: Criterion, level_key: LevelKey
    ) -> list[Cut]:
        """The best cut of each column that has any. `values` (m, d) belong to the rows in `members`."""
        values = np.ascontiguousarray(values)
        ones = np.ones(len(members))
        starts = np.arange(len(members) + 1, dtype=np.int32)
        cuts = []
        for j in columns:
            bins = self.bins[j][members]
            sums: Floats
            if values.shape[1] <= _FEW_VALUES:
                sums = np.column_stack([np.bincount(bins, each, self.n_bins[j]) for each in values.T])
            else:
                sums = sparse.csc_array((ones, bins, starts), shape=(self.n_bins[j], len(members))) @ values
            sizes = np.bincount(bins, minlength=self.n_bins[j])
            if j in self.edges:
                cuts.append(_by_threshold(j, self.edges[j], sums, sizes, criterion))
            else:
                cuts.append(_by_level(j, sums, sizes, criterion, level_key))
        return [cut for cut in cuts if cut is not None]


def first_best(merits: Floats) -> int:
    """Among merits that are equal but for rounding, so that the choice does not depend on a column's unit."""
    return int(np.argmax(merits >= merits.max() - 1e-7 * abs(merits.max())))


def _by_threshold(j: int, edges: Floats, sums: Floats, sizes: Integers, criterion: Criterion) -> Cut | None:
    """Missing values are tried on either side and by themselves. Where there are none, they join the larger side."""
    filled = np.flatnonzero(sizes[:-1])[:-1]
    below = np.cumsum(sums[filled], axis=0)
    met = np.vstack([below, below + sums[-1], sums[-1]]) if sizes[-1] else below
    merits = criterion(met, sums.sum(axis=0))
    if not np.isfinite(merits).any():
        return None
    best = first_best(merits)
    if best == 2 * len(filled):
        condition = Condition(j, "missing", takes_gaps=True)
    else:
        at = filled[best % len(filled)]
        takes_missing = best >= len(filled) if sizes[-1] else 2 * sizes[: at + 1].sum() > sizes.sum()
        condition = Condition(j, "<=", float(edges[at]), takes_gaps=bool(takes_missing))
    return Cut(condition, float(merits[best]), met[best], sums.sum(axis=0), int(np.isfinite(merits).sum()), sums)


def _by_level(j: int, sums: Floats, sizes: Integers, criterion: Criterion, level_key: LevelKey) -> Cut | None:
    """The levels are sorted, and then cut like a number. Unknown levels never meet the cut."""
    levels = np.flatnonzero(sizes[:-1])
    if len(levels) < 2:
        return None
    whole = sums.sum(axis=0)
    levels = levels[np.argsort(level_key(sums[levels], whole), kind="stable")]
    met = np.cumsum(sums[levels], axis=0)[:-1]
    merits = criterion(met, whole)
    if not np.isfinite(merits).any():
        return None
    best = first_best(merits)
    condition = Condition(j, "in", levels=tuple(np.sort(levels[: best + 1]).tolist()))
    return Cut(condition, float(merits[best]), met[best], whole, len(met), sums)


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
    for decimals in range(first, first + np.finfo(np.float32).precision + 1 + 1):
        step = 10.0**-decimals
        candidates += [round(float(low + high) / 2 + n * step, decimals) for n in (0, -1, 1, -2, 2, -3, 3)]
    return next((each for each in candidates if low <= each < high and float(np.float32(each)) <= each), best)
