"""Boosted regression trees on binned columns, as a smoother of steps and interactions.

Each tree sees most rows, some columns, and a coarse grid of thresholds with its own random shift, which
makes the sum smoother than any fixed grid would.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clusterwise._core.arrays import snapped
from clusterwise._core.compiled import kernel
from clusterwise._core.types import Floats, Integers, Singles
from clusterwise._parts.local_model import Points, Trial

TREES_PER_ROUND = 20
_EDGES = 255
_THRESHOLDS_PER_TREE = 48
_ROW_SHARE = 0.8
_MOST_ROWS_PER_TREE = 200_000
_COLUMN_SHARE = 0.6
_PENALTY = 3.0
_BLOCK = 512


class Nodes(NamedTuple):
    """Arrays (trees, nodes). A row goes to `child` if its bin is at most `threshold`, else to the next node."""

    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray  # 0 at a leaf
    value: Singles

    @classmethod
    def empty(cls, n_trees: int, n_leaves: int) -> "Nodes":
        shape = n_trees, 2 * n_leaves - 1
        return cls(*(np.zeros(shape, dtype) for dtype in (np.int32, np.uint8, np.uint8, np.float32)))


@dataclass(frozen=True)
class Trees:
    edges: tuple[Floats, ...]
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    value: Singles

    def __post_init__(self) -> None:
        # The kernel trusts these indices, and they may come from a file.
        shapes = {array.shape for array in (self.feature, self.threshold, self.child, self.value)}
        outside = (self.feature < 0) | (self.feature >= len(self.edges)) | (self.child >= self.value.shape[1] - 1)
        if len(shapes) > 1 or outside.any():
            raise ValueError("The trees point outside their arrays.")

    def predict(self, F: Floats) -> Floats:
        totals = np.zeros(len(F))
        add_trees(_binned(F, self.edges), Nodes(self.feature, self.threshold, self.child, self.value), 1.0, totals)
        return totals


def _edges(column: Floats) -> Floats:
    ordered = np.sort(snapped(column[:: 1 + len(column) // 100_000])).astype(float)
    distinct = np.unique(ordered)
    at = np.arange(len(distinct) - 1)
    if len(distinct) > _EDGES:
        at = np.intersect1d(
            np.searchsorted(distinct, ordered[np.linspace(0, len(ordered) - 1, _EDGES).astype(int)]), at
        )
    # Off the midpoint, where a value that training lacked would sit on the edge itself.
    return distinct[at] + 0.4937 * (distinct[at + 1] - distinct[at])


def _binned(F: Floats, edges: tuple[Floats, ...]) -> np.ndarray:
    """(f, n)."""
    return np.array([np.searchsorted(each, column) for each, column in zip(edges, F.T, strict=True)], dtype=np.uint8)


@kernel
def add_trees(bins: np.ndarray, nodes: Nodes, sign: float, totals: Floats) -> None:
    """Add the trees' values to `totals`. A block of rows passes each node together, so the loop vectorises."""
    at = np.zeros(_BLOCK, np.uint8)
    for start in range(0, len(totals), _BLOCK):
        block = totals[start : start + _BLOCK]
        for tree in range(len(nodes.value)):
            for i in range(len(block)):
                at[i] = 0
            for node in range(nodes.value.shape[1]):
                left = nodes.child[tree, node]
                if left:
                    column = bins[nodes.feature[tree, node], start : start + _BLOCK]
                    here = np.uint8(node)
                    cut = nodes.threshold[tree, node]
                    right = np.uint8(left + 1)
                    for i in range(len(block)):
                        goes = right if column[i] > cut else left
                        at[i] = goes if at[i] == here else at[i]
            values = nodes.value[tree]
            for i in range(len(block)):
                block[i] += sign * values[at[i]]


@kernel
def _tally(
    bins: np.ndarray, columns: Integers, cells: np.ndarray, rows: np.ndarray, pairs: np.ndarray, sums: np.ndarray
) -> None:
    """Sum the rows' pairs by column and cell. A pair is a complex number: weighted residual, weight."""
    for c in range(len(columns)):
        for cell in range(sums.shape[1]):
            sums[c, cell] = 0
    # Row by row, so that one column's run of equal cells does not make each addition wait for the last.
    for row in rows:
        pair = pairs[row]
        own = bins[row]
        for c in range(len(columns)):
            sums[c, cells[c, own[np.uint64(columns[c])]]] += pair


@kernel
def _best_split(sums: np.ndarray, least_weight: float) -> tuple[float, int, int, float]:
    """The gain, column and last cell on the left of a node's best split, and the node's own value."""
    whole = sums[0].sum()
    unsplit = whole.real**2 / (whole.imag + _PENALTY)
    best = unsplit + 1e-9
    best_column = -1
    best_cell = 0
    for c in range(len(sums) if whole.imag >= 2 * least_weight else 0):
        left = 0j
        for cell in range(sums.shape[1] - 1):
            left += sums[c, cell]
            right = whole - left
            left_size = left.imag + _PENALTY
            right_size = right.imag + _PENALTY
            scaled = left.real**2 * right_size + right.real**2 * left_size
            if scaled > best * left_size * right_size and min(left.imag, right.imag) >= least_weight:
                best = scaled / (left_size * right_size)
                best_column = c
                best_cell = cell
    return (best - unsplit if best_column >= 0 else 0.0), best_column, best_cell, whole.real / (whole.imag + _PENALTY)


@kernel
def _partition(rows: np.ndarray, values: np.ndarray, threshold: int, spare: np.ndarray) -> int:
    """Move the rows at or under the threshold to the front, in order, and count them."""
    n_left = n_right = np.uint64(0)
    for row in rows:
        goes_left = np.uint64(values[row] <= threshold)
        rows[n_left] = row
        spare[n_right] = row
        n_left += goes_left
        n_right += np.uint64(1) - goes_left
    for i in range(n_right):
        rows[n_left + np.uint64(i)] = spare[i]
    return int(np.int64(n_left))


@kernel
def grow_tree(
    by_row: np.ndarray,
    by_column: np.ndarray,
    columns: Integers,
    cells: np.ndarray,
    rows: np.ndarray,
    pairs: np.ndarray,
    least_weight: float,
    rate: float,
    tree: Nodes,
) -> None:
    """Grow the one tree in `tree`, always splitting the leaf that gains most. `cells` maps bins to its grid."""
    n_nodes = tree.value.shape[1]
    sums = np.empty((n_nodes, len(columns), _THRESHOLDS_PER_TREE + 1), np.complex128)
    span = np.zeros((n_nodes, 2), np.int64)
    split = np.zeros((n_nodes, 2), np.int64)
    gain = np.zeros(n_nodes)
    spare = np.empty_like(rows)
    span[0, 1] = len(rows)
    _tally(by_row, columns, cells, rows, pairs, sums[0])
    for left in range(1, n_nodes + 1, 2):
        for new in range(max(left - 2, 0), left):
            gain[new], split[new, 0], split[new, 1], value = _best_split(sums[new], least_weight)
            tree.value[0, new] = rate * value
        node = np.argmax(gain)
        if gain[node] == 0 or left == n_nodes:
            break
        c = split[node, 0]
        threshold = 0
        while threshold < _EDGES and cells[c, threshold + 1] <= split[node, 1]:
            threshold += 1
        gain[node] = 0
        tree.feature[0, node] = columns[c]
        tree.threshold[0, node] = threshold
        tree.child[0, node] = left
        start = span[node, 0]
        stop = span[node, 1]
        middle = start + _partition(rows[start:stop], by_column[columns[c]], threshold, spare)
        span[left, 0] = start
        span[left, 1] = middle
        span[left + 1, 0] = middle
        span[left + 1, 1] = stop
        small, large = (left, left + 1) if middle - start < stop - middle else (left + 1, left)
        _tally(by_row, columns, cells, rows[span[small, 0] : span[small, 1]], pairs, sums[small])
        parent = sums[node].ravel()
        known = sums[small].ravel()
        rest = sums[large].ravel()
        for i in range(len(parent)):
            rest[i] = parent[i] - known[i]


@kernel
def _boost(
    by_row: np.ndarray,
    by_column: np.ndarray,
    columns: Integers,
    cells: np.ndarray,
    drawn: np.ndarray,
    residuals: Floats,
    weight: Floats,
    least_weight: float,
    rate: float,
    nodes: Nodes,
) -> None:
    pairs = np.empty(len(weight), np.complex128)
    rows = np.empty(len(weight), np.uint32)
    for t in range(len(columns)):
        n_drawn = 0
        for i in range(len(weight)):
            pairs[i] = complex(residuals[i] * weight[i], weight[i])
            rows[n_drawn] = i
            n_drawn += drawn[t, i]
        this = slice(t, t + 1)
        tree = Nodes(nodes.feature[this], nodes.threshold[this], nodes.child[this], nodes.value[this])
        grow_tree(by_row, by_column, columns[t], cells[t], rows[:n_drawn], pairs, least_weight, rate, tree)
        add_trees(by_column, tree, -1.0, residuals)


@dataclass(frozen=True)
class Boosting:
    """Its setting is the number of rounds of trees."""

    rate: float
    most_rounds: int
    n_leaves: int = 40
    least_weight: float = 1.9

    def _rounds(self, points: Points, edges: tuple[Floats, ...], rng: np.random.Generator) -> Iterator[Nodes]:
        n, f = points.F.shape
        by_column = _binned(points.F, edges)
        by_row = np.ascontiguousarray(by_column.T)
        residuals = snapped(points.y).astype(float)
        weight = snapped(points.weight).astype(float)
        widths = np.maximum(np.array([len(each) + 1 for each in edges]) / _THRESHOLDS_PER_TREE, 1)
        n_columns = max(round(_COLUMN_SHARE * f), min(f, 3))
        n_leaves = int(np.clip(n // 16, min(4, self.n_leaves), self.n_leaves))
        row_share = min(_ROW_SHARE, _MOST_ROWS_PER_TREE / n)
        while True:
            columns = rng.random((TREES_PER_ROUND, f)).argsort(axis=1)[:, :n_columns].copy()
            cells = np.arange(_EDGES + 1) / widths[columns, None] + rng.random((*columns.shape, 1))
            cells = np.minimum(cells, _THRESHOLDS_PER_TREE).astype(np.uint8)
            drawn = rng.integers(256, size=(TREES_PER_ROUND, n), dtype=np.uint8) < 256 * row_share
            nodes = Nodes.empty(TREES_PER_ROUND, n_leaves)
            _boost(by_row, by_column, columns, cells, drawn, residuals, weight, self.least_weight, self.rate, nodes)
            yield nodes

    def trial(self, train: Points, held: Points, rng: np.random.Generator) -> Trial:
        edges = tuple(map(_edges, train.F.T))
        bins = _binned(held.F, edges)
        totals = np.zeros(len(held.y))
        predictions = []
        errors = []
        for _, nodes in zip(range(self.most_rounds), self._rounds(train, edges, rng), strict=False):
            add_trees(bins, nodes, 1.0, totals)
            predictions.append(totals.copy())
            errors.append(held.error(totals))
            if len(errors) > 3 and min(errors[-3:]) > 0.996 * min(errors[:-3]):
                break
        return Trial(np.column_stack(predictions))

    def refit(self, points: Points, setting: int, trials: list[Trial], rng: np.random.Generator) -> list[Trees]:
        edges = tuple(map(_edges, points.F.T))
        grown = [nodes for _, nodes in zip(range(setting + 1), self._rounds(points, edges, rng), strict=False)]
        return [Trees(edges, *(np.concatenate(arrays) for arrays in zip(*grown, strict=True)))]
