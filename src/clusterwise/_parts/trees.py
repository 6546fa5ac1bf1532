"""A sum of regression trees on binned features, and its prediction."""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.compiled_late import compiled, is_worth_compiling
from clusterwise._core.lookup import positions_among
from clusterwise._core.types import Floats, Singles


def binned(F: Floats, edges: tuple[Floats, ...]) -> np.ndarray:
    """(f, n): the number of a feature's edges that lie below each value."""
    return np.array([positions_among(each, column) for each, column in zip(edges, F.T, strict=True)], dtype=np.uint8)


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
        nodes = np.arange(self.value.shape[1])
        outside = (self.feature < 0) | (self.feature >= len(self.edges)) | ~np.isin(self.child, nodes[:255][:-1])
        if len(shapes) > 1 or ((outside | (self.child <= nodes)) & (self.child != 0)).any():
            raise ValueError("The trees point outside their arrays.")

    def predict(self, F: Floats) -> Floats:
        walk = compiled(sweep) if is_worth_compiling(len(F)) else walk_down
        return walk(binned(F, self.edges), self.feature, self.threshold, self.child, self.value)


def walk_down(
    bins: np.ndarray, feature: np.ndarray, threshold: np.ndarray, child: np.ndarray, value: Singles
) -> Floats:
    """All the rows go down all the trees, a level at a time."""
    trees = np.arange(len(value))[:, None]
    at = np.zeros((len(value), bins.shape[1]), np.uint8)
    while (left := child[trees, at]).any():
        goes_right = bins[feature[trees, at] * (left > 0), np.arange(bins.shape[1])] > threshold[trees, at]
        at = np.where(left > 0, left + goes_right, at)
    return value[trees, at].sum(axis=0, dtype=float)


def sweep(bins: np.ndarray, feature: np.ndarray, threshold: np.ndarray, child: np.ndarray, value: Singles) -> Floats:
    """Each split in turn moves its rows on. That visits every split, but without a branch and 32 rows at a time."""
    totals = np.zeros(bins.shape[1])
    for tree in range(len(value)):
        at = np.zeros(len(totals), np.uint8)
        for node in range(value.shape[1]):
            left, limit = child[tree, node], threshold[tree, node]
            if left > 0:
                own = bins[feature[tree, node]]
                for i in range(len(at)):
                    moved = np.uint8(left + (own[i] > limit))
                    at[i] = moved if at[i] == np.uint8(node) else at[i]
        for i in range(len(at)):
            totals[i] += value[tree, at[i]]
    return totals
