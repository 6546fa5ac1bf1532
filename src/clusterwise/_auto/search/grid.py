"""Round values of each number, at which the search may bend a curve or cut a segment."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from clusterwise._core.types import Floats, Integers
from clusterwise._data.rows import Rows
from clusterwise._parts.cells import marks_of

_ROWS_PER_BIN = 40  # finer bins would only offer more ways to fit noise
_ROWS_PER_FINE_BIN = 5
_FEW_ROWS = 48  # one row on the wrong side can hide a cut, so each gets a bin
_FEWEST_BINS = 16
_MOST_BINS = 96  # the search's cost grows with them, and finer ones gained nothing on the benchmarks
_TAIL_SHARES = np.array([0.002, 0.005])  # a long tail spans much of a column's range with few rows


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


@dataclass(frozen=True)
class Grid:
    """`bins` (n, c) places each row in each of the `columns`: a number by its `edges`, and a level by its code.

    A number at an edge lies in the bin below it. The last of the `width` bins holds the gaps, and -1 unknown levels.
    """

    columns: list[int]
    edges: list[Floats | None]
    bins: np.ndarray
    width: int
    n_bins: int

    @classmethod
    def fit(cls, rows: Rows, columns: list[int], is_fine: bool = False) -> "Grid":
        n_bins = int(np.clip(len(rows) // _ROWS_PER_BIN, _FEWEST_BINS, _MOST_BINS))
        if len(rows) <= _FEW_ROWS:
            n_bins = len(rows)
        elif is_fine:
            n_bins = int(np.clip(len(rows) // _ROWS_PER_FINE_BIN, n_bins, _MOST_BINS))
        edges = [None if rows.n_levels[j] else round_edges(rows.X[:, j], n_bins) for j in columns]
        width = max((len(own) for own in edges if own is not None), default=0) + 2
        bins = np.empty((len(rows), len(columns)), dtype=np.int32)
        for position, (j, own) in enumerate(zip(columns, edges, strict=True)):
            values = rows.X[:, j]
            known = values if own is None else np.searchsorted(own, values)
            bins[:, position] = np.where(np.isnan(values), -1 if own is None else width - 1, known)
        return cls(columns, edges, bins, width, n_bins)

    @property
    def is_coarse(self) -> bool:
        return 2 * self.n_bins <= min(len(self.bins) // _ROWS_PER_FINE_BIN, _MOST_BINS)

    def sums(self, values: Floats, members: Integers, positions: list[int]) -> Floats:
        """(columns, width, d): the `values` (m, d) of the rows in `members`, summed by bin of some numbers."""
        cells = self.bins.take(members, axis=0).take(positions, axis=1)
        cells += np.arange(len(positions), dtype=np.int32) * self.width
        starts = np.arange(len(members) + 1, dtype=np.int32) * len(positions)
        shape = len(positions) * self.width, len(members)
        one_hot = sparse.csc_array((np.ones(cells.size, values.dtype), cells.ravel(), starts), shape=shape)
        return (one_hot @ values).reshape(len(positions), self.width, values.shape[1])

    def level_sums(self, values: Floats, members: Integers, position: int) -> tuple[Integers, Floats]:
        """The levels that these rows have, and the sums (levels + 1, d) of each and then of unknown ones."""
        codes = self.bins[members, position]
        levels = np.unique(codes[codes >= 0])
        cells = np.where(codes < 0, len(levels), np.searchsorted(levels, codes))
        return levels, marks_of([cells], [len(levels) + 1], len(members)) @ values
