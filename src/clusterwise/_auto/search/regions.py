"""The segments, and the larger regions that they make up. A term counts in one region."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._parts.conditions import Condition, Path, merged


class Regions(Protocol):
    @property
    def rules(self) -> list[tuple[Path, ...]]:
        """Of each segment."""

    @property
    def contains(self) -> Mask:
        """(regions, segments). Region 0 holds every segment."""


MOST_CONDITIONS = 4  # in a rule; more are not read


@dataclass(frozen=True)
class GivenSegments:
    """The user's own. Each is a region."""

    rules: list[tuple[Path, ...]]

    @property
    def contains(self) -> Mask:
        return np.vstack([np.ones(len(self.rules), dtype=bool), np.eye(len(self.rules), dtype=bool)])


@dataclass(frozen=True)
class Tree:
    """Split s sends the rows of node `parents[s]` that meet `cuts[s]` to node 2s + 1, and the rest to 2s + 2.

    Each node is a region, and each leaf a segment.
    """

    parents: tuple[int, ...] = ()
    cuts: tuple[Condition, ...] = ()

    @property
    def n_nodes(self) -> int:
        return 2 * len(self.cuts) + 1

    @property
    def leaves(self) -> list[int]:
        return [node for node in range(self.n_nodes) if node not in self.parents]

    def ancestry(self, node: int) -> list[int]:
        """From the root to the node."""
        return [*self.ancestry(self.parents[(node - 1) // 2]), node] if node else [0]

    def path(self, node: int) -> Path:
        cuts = [(self.cuts[(step - 1) // 2], step % 2) for step in self.ancestry(node)[1:]]
        return merged([cut if is_met else cut.negated() for cut, is_met in cuts])

    @property
    def rules(self) -> list[tuple[Path, ...]]:
        return [(self.path(leaf),) for leaf in self.leaves]

    @property
    def contains(self) -> Mask:
        contains = np.zeros((self.n_nodes, len(self.cuts) + 1), dtype=bool)
        for segment, leaf in enumerate(self.leaves):
            contains[self.ancestry(leaf), segment] = True
        return contains

    def splits_to(self, split: int) -> list[int]:
        """From the root's to this one."""
        return [self.parents.index(node) for node in self.ancestry(self.parents[split])]

    def with_splits(self, splits: Sequence[int]) -> "Tree":
        """Only these, which must include those above each."""
        nodes = [0, *(2 * split + side for split in splits for side in (1, 2))]
        parents = tuple(nodes.index(self.parents[split]) for split in splits)
        return Tree(parents, tuple(self.cuts[split] for split in splits))

    def split(self, leaf: int, cut: Condition) -> "Tree":
        return Tree((*self.parents, leaf), (*self.cuts, cut))

    def moved(self, split: int, cut: Condition) -> "Tree":
        return replace(self, cuts=(*self.cuts[:split], cut, *self.cuts[split + 1 :]))

    def leaf_below(self, node: int, X: Floats) -> Integers:
        """Where each row would end, had it reached this node."""
        nodes = np.full(len(X), node)
        for split, (parent, cut) in enumerate(zip(self.parents, self.cuts, strict=True)):
            here = nodes == parent
            if here.any():
                nodes[here] = 2 * split + 2 - cut.holds(X)[here]
        return nodes


def tree_of_classes(classes: Integers, cuts: Sequence[Condition], X: Floats, least_rows: int) -> Tree:
    """A small tree of these cuts that parts the rows' classes, grown by the Gini index."""
    sides = np.array([cut.holds(X) for cut in cuts])
    flags = np.eye(classes.max() + 1)[classes]
    tree = Tree()
    waiting = [(0, np.ones(len(X), dtype=bool))]
    while waiting:
        node, inside = waiting.pop(0)
        whole = flags[inside].sum(axis=0)
        met = (sides & inside) @ flags
        sizes = np.array([met.sum(axis=1), (whole - met).sum(axis=1)])
        purity = (np.square([met, whole - met]).sum(axis=2) / np.maximum(sizes, 1)).sum(axis=0)
        best = int(np.argmax(np.where(sizes.min(axis=0) >= least_rows, purity, 0)))
        if whole.sum() - whole.max() >= least_rows and sizes[:, best].min() >= least_rows:
            tree = tree.split(node, cuts[best])
            waiting += [(tree.n_nodes - 2, inside & sides[best]), (tree.n_nodes - 1, inside & ~sides[best])]
    return tree
