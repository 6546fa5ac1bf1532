"""Which cuts make segments: those that other rows find too. The rest stay in the model, as interactions."""

from collections.abc import Callable, Sequence

import numpy as np

from clusterwise._auto.search.estimate import Piece
from clusterwise._auto.search.regions import Tree
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._parts.conditions import Condition

_N_HALVES = 8
_MOST_MISSES = 1  # of a threshold, which chance moves
_MOST_LABEL_MISSES = 2
_NO_CUT = 0.4  # of a miss: such a half may only lack the rows, and offers no rival
_SAME_ROWS = 0.85  # those in both sets, over those in either: a threshold may then move by a few rows in a hundred
_SPARE_ROWS = 2  # a half cannot place a threshold between the rows that it lacks


def segment_tree(tree: Tree, rows: Rows, half_tree: Callable[[int], Tree], sizes: Sequence[int]) -> Tree:
    """The cuts that recur in halves of the rows, or as many more as `sizes` ask for.

    Where most cuts do not recur, the tree only follows a smooth surface, and none of its thresholds is a step.
    """
    X = rows.X
    splits = range(len(tree.cuts))
    in_node = tree.contains[:, np.searchsorted(tree.leaves, tree.leaf_below(0, X))]
    is_label = [cut.operator != "<=" or len(np.unique(X[:, cut.column])) <= 2 for cut in tree.cuts]
    allowed = np.where(is_label, _MOST_LABEL_MISSES, _MOST_MISSES)
    misses = np.zeros(len(splits))
    label_misses = np.where(is_label, 0.0, _N_HALVES)

    def recurring(eligible: Mask) -> list[int]:
        return [split for split in splits if eligible[tree.splits_to(split)].all()]

    def kept_so_far() -> list[int]:
        kept = recurring(misses <= allowed)
        return kept if 2 * len(kept) >= len(splits) else recurring((misses <= allowed) & is_label)

    for number in range(_N_HALVES if len(splits) >= min(sizes) else 0):
        still_open = [_is_open(each, allowed, number) for each in (misses, label_misses)]
        if not (still_open[0][kept_so_far()] if kept_so_far() else still_open[1]).any():
            break
        half = half_tree(number)
        leaves = half.leaf_below(0, X)
        half_sides = [_smaller_side(cut, X) for cut in half.cuts]
        miss = 1.0 if half.cuts else _NO_CUT
        for split in splits:
            if not all(_is_made_of(in_node[2 * split + side], leaves) for side in (1, 2)):
                misses[split] += miss
            own = _smaller_side(tree.cuts[split], X)
            if not any(_are_same(own, side) or _are_same(own, ~side) for side in half_sides):
                label_misses[split] += miss
    kept = kept_so_far()
    labels = np.flatnonzero(label_misses <= allowed)
    if not kept and len(labels) and 2 in sizes:  # a label that recurs below a threshold that does not
        return Tree().split(0, tree.cuts[labels[0]])
    for split in splits:
        if len(kept) + 1 not in sizes and split not in kept:
            kept.append(split)
    return tree.with_splits(sorted(kept))


def _is_open(misses: Floats, allowed: Integers, n_tried: int) -> Mask:
    """Whether further halves could change the verdict on each cut."""
    is_clear = (misses == 0) & (n_tried >= _N_HALVES // 2)
    return (misses <= allowed) & (misses + _N_HALVES - n_tried > allowed) & ~is_clear


def _smaller_side(cut: Condition, X: Floats) -> Mask:
    holds = cut.holds(X)
    return holds if holds.mean() <= 0.5 else ~holds


def _are_same(one: Mask, other: Mask) -> bool:
    return bool((one & other).sum() + _SPARE_ROWS >= _SAME_ROWS * (one | other).sum() and (one & other).any())


def _is_made_of(members: Mask, leaves: Integers) -> bool:
    """Whether some of the leaves together hold about these rows."""
    return _are_same(members, (2 * sums_by(leaves, members.astype(float)) > np.bincount(leaves))[leaves])


def as_pieces(tree: Tree, segments: Tree, sizes: Floats) -> tuple[list[Piece], list[Piece]]:
    """The `segments`, and an interaction for each cut of the `tree` that they lack. `sizes` are those of its leaves.

    A segment has the equation of its larger side at each further cut, and the smaller side adds its difference.
    """
    mass = tree.contains @ sizes
    nodes = {tree.path(node): node for node in range(tree.n_nodes)}
    # A label from deep in the tree is no node of it, and its segments start from the root's equation.
    tops = [nodes.get(path, 0) for (path,) in segments.rules]

    def by_size(split: int) -> list[int]:
        return sorted((2 * split + 1, 2 * split + 2), key=lambda node: mass[node])

    def main_leaf(node: int) -> int:
        if node not in tree.parents:
            return tree.leaves.index(node)
        return main_leaf(by_size(tree.parents.index(node))[1])

    sides = [by_size(split) for split, parent in enumerate(tree.parents) if set(tops) & set(tree.ancestry(parent))]
    return (
        [Piece(paths, main_leaf(top)) for paths, top in zip(segments.rules, tops, strict=True)],
        [Piece((tree.path(small),), main_leaf(small), main_leaf(large)) for small, large in sides],
    )
