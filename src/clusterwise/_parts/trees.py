"""A sum of regression trees on binned features, and its prediction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clusterwise._core.types import Floats, Singles

MOST_LEAVES = 64  # the bits of a mask
_BLOCK_CELLS = 40_000  # rows times trees, so that the masks stay in the cache


def binned(F: Floats, edges: tuple[Floats, ...]) -> np.ndarray:
    """(f, n): the number of a feature's edges that lie below each value."""
    return np.array([np.searchsorted(each, column) for each, column in zip(edges, F.T, strict=True)], dtype=np.uint8)


@dataclass(frozen=True)
class Trees:
    """Arrays (trees, nodes). A row goes to `child` if its bin is at most `threshold`, and else to the node after that.

    A leaf has a `child` of 0, and a child comes after its parent.
    """

    edges: tuple[Floats, ...]
    feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    value: Singles

    def __post_init__(self) -> None:
        # These may come from a file.
        shapes = {array.shape for array in (self.feature, self.threshold, self.child, self.value)}
        outside = (self.feature < 0) | (self.feature >= len(self.edges)) | (self.child >= self.value.shape[1] - 1)
        if len(shapes) > 1 or (outside & (self.child > 0)).any() or self.value.shape[1] >= 2 * MOST_LEAVES:
            raise ValueError("The trees point outside their arrays.")

    def predict(self, F: Floats) -> Floats:
        """Each test that a row fails rules out some leaves, and the row ends in the first that is left.

        It is the QuickScorer of Lucchese and others (2015), which suits array operations better than walking down.
        """
        masks, leaf_values = self._masks
        bins = binned(F, self.edges)
        n_trees, n_leaves = leaf_values.shape
        offsets = np.arange(n_trees) * n_leaves - 1
        ones = np.ones(n_trees)
        totals = np.empty(len(F))
        size = _BLOCK_CELLS // (n_trees + 1) + 1
        for start in range(0, len(F), size):
            block = bins[:, start : start + size]
            tables = iter(masks.items())
            feature, table = next(tables)
            possible = table.take(block[feature], axis=0)
            spare = np.empty_like(possible)
            for feature, table in tables:
                possible &= table.take(block[feature], axis=0, out=spare, mode="clip")
            possible ^= np.subtract(possible, 1, out=spare)
            totals[start : start + size] = leaf_values.take(np.bitwise_count(possible) + offsets, mode="clip") @ ones
        return totals

    @cached_property
    def _masks(self) -> tuple[dict[int, np.ndarray], Floats]:
        """By feature, the leaves (bins, trees) that each bin leaves possible, as bits; and the leaves' values."""
        n_trees, n_nodes = self.child.shape
        child = self.child.astype(np.int64)
        n_below = np.ones((n_trees, n_nodes), dtype=np.int64)
        first = np.zeros((n_trees, n_nodes), dtype=np.int64)
        is_reached = np.zeros((n_trees, n_nodes), dtype=bool)
        is_reached[:, 0] = True
        splitting = [np.flatnonzero(column) for column in child.T]
        for node, trees in reversed(list(enumerate(splitting))):
            left = child[trees, node]
            n_below[trees, node] = n_below[trees, left] + n_below[trees, left + 1]
        for node, trees in enumerate(splitting):
            left = child[trees, node]
            first[trees, left] = first[trees, node]
            first[trees, left + 1] = first[trees, node] + n_below[trees, left]
            is_reached[trees, left] = is_reached[trees, left + 1] = True
        n_leaves = (n_nodes + 1) // 2
        leaf_values = np.zeros((n_trees, n_leaves))
        is_leaf = is_reached & (child == 0)
        leaf_values[np.nonzero(is_leaf)[0], first[is_leaf]] = self.value[is_leaf]
        trees, nodes = np.nonzero(child)
        one = np.min_scalar_type(2**n_leaves - 1).type(1)
        on_the_left = (one << n_below[trees, child[trees, nodes]].astype(one.dtype)) - one
        ruled_out = on_the_left << first[trees, nodes].astype(one.dtype)
        masks = {}
        for feature in np.union1d(self.feature[trees, nodes], [0]).tolist():
            own = self.feature[trees, nodes] == feature
            table = np.full((len(self.edges[feature]) + 2, n_trees), ~(one - one))
            first_failing_bin = self.threshold[trees[own], nodes[own]].astype(np.int64) + 1
            np.bitwise_and.at(table, (np.minimum(first_failing_bin, len(table) - 1), trees[own]), ~ruled_out[own])
            masks[feature] = np.bitwise_and.accumulate(table)
        return masks, leaf_values
