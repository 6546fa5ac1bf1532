"""Revising the tree once its equations are known: moving thresholds, and joining segments that are alike."""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from clusterwise._auto.search.estimate import values_of
from clusterwise._auto.search.objective import Objective
from clusterwise._auto.search.pruning import prune
from clusterwise._auto.search.regions import MOST_CONDITIONS, Tree, tree_of_classes
from clusterwise._auto.search.search import Search
from clusterwise._auto.search.terms import Constant, Placed
from clusterwise._auto.search.thresholds import best_threshold
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._parts.conditions import Condition

# Two segments are alike if one's equation costs the other's rows under so many noise variances, or this share.
_ALIKE = 25.0
_ALIKE_SHARE = 0.01
_LEAST_MOVABLE_LEVELS = 8  # the screening has tried the ways to part fewer
_THRESHOLD_SLACK = 2.0  # noise variances that a rounder threshold may cost


def move_cuts(search: Search, splits: list[int], most_rounds: int) -> Tree:
    """Move thresholds and fit again, in turn."""
    tree = search.regions
    assert isinstance(tree, Tree)
    for _ in range(most_rounds):
        before = tree
        for split in splits:
            if tree.cuts[split].operator != "missing":
                tree = _moved(search, tree, split)
        if tree == before:
            break
        search.system.solve(tuning_steps=0, most_steps=1)
    return tree


def _moved(search: Search, tree: Tree, split: int) -> Tree:
    system = search.system
    members = np.flatnonzero(tree.contains[tree.parents[split]][search.segment])
    X = search.X[members]
    scores = _scores_by_segment(search, tree, members)
    segments = [np.searchsorted(tree.leaves, tree.leaf_below(2 * split + child, X)) for child in (1, 2)]
    objective = system.objective[members]
    met, unmet = (scores[own, np.arange(len(members))] for own in segments)
    old = tree.cuts[split]
    if old.operator == "in":
        cut = _best_levels(old, X[:, old.column], objective, met, unmet)
    else:
        excess = objective.costs(met) - objective.costs(unmet)
        cut = best_threshold(old, X[:, old.column], excess, search.least_rows, _THRESHOLD_SLACK * system.noise)
    segment = search.segment.copy()
    segment[members] = np.where(cut.holds(X), *segments)
    if np.bincount(segment, minlength=len(tree.leaves)).min() < search.least_rows:
        return tree
    search.regions = tree = tree.moved(split, cut)
    changed = np.flatnonzero(segment != search.segment)
    search.segment = segment
    if len(changed):
        local = [position for position, placed in enumerate(system.terms) if placed.region]
        local_terms = [system.terms[position] for position in local]
        moved = system.values[:, changed]
        moved[local] = values_of(local_terms, tree.contains, search.X[changed], segment[changed])
        system.replace_rows(changed, moved)
    return tree


def _best_levels(cut: Condition, codes: Floats, objective: Objective, met: Floats, unmet: Floats) -> Condition:
    """Each level goes to the side whose scores suit its rows better, whatever its own effect there would be."""
    known = ~np.isnan(codes)
    levels, place = np.unique(codes[known].astype(np.int64), return_inverse=True)
    if len(levels) < _LEAST_MOVABLE_LEVELS:
        return cut

    def costs(score: Floats) -> Floats:
        pull, curvature = (sums_by(place, each[known]) for each in objective.derivatives(score))
        return sums_by(place, objective.costs(score)[known]) - pull**2 / (curvature + 1e-300)

    excess = costs(met) - costs(unmet)
    is_clear = np.abs(excess) > 1e-6 * objective.costs(met).mean()
    is_met = np.where(is_clear, excess < 0, np.isin(levels, cut.levels))
    return replace(cut, levels=tuple(levels[is_met].tolist()))


def join_alike_segments(search: Search) -> None:
    """A cut that was made before a better one may part rows that follow one equation. A smaller tree is tried."""
    tree = search.regions
    assert isinstance(tree, Tree)
    system = search.system
    price = max(_ALIKE * system.noise, _ALIKE_SHARE * system.stake)
    scores = _scores_by_segment(search, tree, np.arange(len(search.X)))
    costs = np.array([sums_by(search.segment, system.objective.costs(own), len(scores)) for own in scores])
    n_classes, classes = connected_components(costs - costs.diagonal() < price, directed=False)
    if n_classes == len(scores):
        return
    smaller = tree_of_classes(classes[search.segment], tree.cuts, search.X, search.least_rows)
    n_joined = len(tree.leaves) - len(smaller.leaves)
    longest, allowed = (max(len(path) for (path,) in each.rules) for each in (smaller, tree))
    if n_joined <= 0 or len(smaller.leaves) not in search.request.sizes or longest > max(allowed, MOST_CONDITIONS):
        return
    saved = search.state()
    deviance = system.deviance
    changing = dict.fromkeys(placed.term for placed in system.terms if placed.region and not placed.is_intercept)
    search.divide(smaller)
    search.drop([placed.region > 0 for placed in system.terms])
    search.add([Placed(Constant(), node) for node in range(1, smaller.n_nodes, 2)])
    search.add([Placed(term, leaf) for leaf in smaller.leaves if leaf for term in changing])
    system.solve(tuning_steps=2, most_steps=8)
    prune(search.system, everything=False)
    if system.deviance > deviance + n_joined * price:
        search.go_back_to(saved)


def _scores_by_segment(search: Search, tree: Tree, members: Integers) -> Floats:
    """(K, m): the score that these rows would have in each segment."""
    system = search.system
    X = search.X[members]
    local = [position for position, placed in enumerate(system.terms) if placed.region]
    values = np.array([system.terms[position].term(X) for position in local])
    coef = tree.contains[[system.terms[position].region for position in local]].T * system.coef[local]
    own = coef @ values
    return system.score[members] + own - own[search.segment[members], np.arange(len(members))]
