"""A tree of rules."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._parts.conditions import Condition, Path, merged


@dataclass(frozen=True)
class Tree:
    """Split s sends the rows of node `parents[s]` that meet `cuts[s]` to node 2s + 1, and the rest to 2s + 2."""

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
