"""Rules that part units by their effects. A cut must pass a score test that allows for the search.

The test is that of model-based partitioning (Zeileis, Hothorn and Hornik, 2008), with a sandwich variance.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, entr

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._effect.effects import SIGNIFICANCE, Estimate, Rules
from clusterwise._parts.conditions import Condition, Path, meets, segment_of
from clusterwise._parts.cuts import Cut, Grid, best_threshold
from clusterwise._parts.tree import Tree

_LEAST_INFORMATION = 0.02  # of a node's, on each side of a cut: less leaves that side's effect a guess
_N_RESAMPLES = 30  # they give the part of an error that is due to the search to about 15%
_ROWS_PER_BIN = 40  # finer bins would only offer more ways to fit noise
_BINS_RANGE = (16, 96)
_FEW_UNITS = 48  # among so few, one on the wrong side can hide a cut, so each gets a bin
_TINY = 1e-300


@dataclass(frozen=True)
class Evidence:
    """Units, which are rows or groups. The effect in any set of them is its `product` over its `information`.

    A unit stands for `count` independent copies of itself.
    """

    X: Floats
    n_levels: Integers
    information: Floats
    product: Floats
    count: Floats

    def scores(self, members: Integers) -> Floats:
        """Each member's pull on their common effect."""
        return self.product[members] - self.slope(members) * self.information[members]

    def slope(self, members: Integers) -> float:
        return float(self.product[members].sum() / (self.information[members].sum() + _TINY))

    def estimate(self, members: Integers) -> Estimate:
        """With a sandwich error that allows for leverage (HC2), and as many degrees of freedom as the units weigh."""
        count = self.count[members]
        total = self.information[members].sum() + _TINY
        leverage = self.information[members] / count / total
        variance = ((self.scores(members) / total) ** 2 / count / np.maximum(1 - leverage, 1e-6)).sum()
        freedom = 1 / (count @ leverage**2 + _TINY) - 1
        return Estimate(self.slope(members), float(np.sqrt(variance)), float(max(min(freedom, count.sum()), 1)))

    def resampled(self, rng: np.random.Generator) -> "Evidence":
        """The Bayesian bootstrap."""
        factor = rng.gamma(self.count) / self.count
        return replace(self, information=factor * self.information, product=factor * self.product)

    def halves(self, rng: np.random.Generator) -> tuple["Evidence", "Evidence"]:
        """Each copy of a unit goes to one of the two at random."""
        first = rng.binomial(self.count.astype(np.int64), 0.5)
        return self._with_copies(first), self._with_copies(self.count - first)

    def _with_copies(self, count: np.ndarray) -> "Evidence":
        kept = count > 0
        share = count / self.count
        information, product = (share * self.information)[kept], (share * self.product)[kept]
        return Evidence(self.X[kept], self.n_levels, information, product, count[kept].astype(float))


class TestedCut(NamedTuple):
    """`strength` is the squared difference between its sides, in standard errors."""

    condition: Condition
    p_value: float
    strength: float


@dataclass(frozen=True)
class Segmentation:
    """`p_value` is that of one effect for all. The `rules` join the leaves of a `tree` with those `cut_p_values`."""

    rules: Rules
    p_value: float
    tree: Tree
    cut_p_values: tuple[float, ...]

    @property
    def n_cuts(self) -> int:
        return len(self.tree.cuts)


@dataclass(frozen=True)
class TreeSearch:
    """Each side of a cut has at least `least` units."""

    evidence: Evidence
    grid: Grid
    least: int

    @classmethod
    def of(cls, evidence: Evidence, columns: tuple[int, ...], least: int) -> "TreeSearch":
        X, n_levels = evidence.X, evidence.n_levels
        n_bins = len(X) if len(X) <= _FEW_UNITS else int(np.clip(len(X) // _ROWS_PER_BIN, *_BINS_RANGE))
        # Unknown levels are binned as one more level, because they may have an effect of their own.
        coded = np.where(np.isnan(X) & (n_levels > 0), n_levels, X)
        return cls(evidence, Grid.fit(coded, n_levels + (n_levels > 0), columns, n_bins), least)

    def run(self, fewest: int, most: int) -> Segmentation:
        """Significant cuts, and others only until there are `fewest` segments. Leaves that are alike then join."""
        grown = self._grown(fewest, most)
        return replace(grown, rules=[_shortened(paths) for paths in self._joined(grown.rules, fewest)])

    def widening(self, found: Segmentation, rng: np.random.Generator) -> Floats:
        """The factors by which the segments' errors grow, for their rules having been chosen on the same units.

        The search is repeated on resamples. There a segment's counterpart strays from its effect in the table, as the
        segment itself strays from the truth. What the fixed segment strays in that resample is in its error already.
        """
        if len(found.rules) == 1:
            return np.ones(1)
        labels = segment_of(found.rules, self.evidence.X)
        excess = np.zeros((_N_RESAMPLES, len(found.rules)))
        for row in excess:
            again = replace(self, evidence=self.evidence.resampled(rng))
            leaves = again._grown(found.n_cuts + 1, found.n_cuts + 1).rules
            others = segment_of(again._joined(leaves, len(found.rules), is_forced=True), self.evidence.X)
            for k in range(len(found.rules)):
                counterpart = np.bincount(others[labels == k]).argmax()
                row[k] = self._straying(again, others == counterpart) - self._straying(again, labels == k)
        return np.sqrt(1 + np.mean(excess**2, axis=0) + self._if_cuts_are_chance(found, labels))

    def _if_cuts_are_chance(self, found: Segmentation, labels: Integers) -> Floats:
        """How far each cut moves a segment's effect, in squared errors, times the chance that the cut is noise.

        A resample cannot show that, as it takes the table's differences for real.
        """
        evidence, tree = self.evidence, found.tree
        errors = np.array([evidence.estimate(np.flatnonzero(labels == k)).error for k in range(len(found.rules))])
        information = sums_by(labels, evidence.information)
        total = np.zeros(len(errors))
        for split, p_value in enumerate(found.cut_p_values):
            sides = [np.flatnonzero(meets([tree.path(2 * split + side)], evidence.X)) for side in (1, 2)]
            moves = np.zeros(len(labels))
            for side in sides:
                moves[side] = evidence.slope(side) - evidence.slope(np.concatenate(sides))
            total += _chance_of_noise(p_value) * (sums_by(labels, evidence.information * moves) / information) ** 2
        return np.divide(total, errors**2, out=np.zeros(len(errors)), where=errors > 0)

    def _straying(self, again: "TreeSearch", is_member: np.ndarray) -> float:
        members = np.flatnonzero(is_member)
        estimate = self.evidence.estimate(members)
        return (again.evidence.slope(members) - estimate.value) / estimate.error if estimate.error else 0.0

    def _grown(self, fewest: int, most: int) -> Segmentation:
        tree = Tree()
        cut_p_values = []
        members = {0: np.arange(len(self.evidence.X))}
        cuts = self._cuts_by_leaf(members)
        p_value = cuts[0].p_value if cuts else 1.0
        while cuts and len(tree.leaves) < most:
            leaf = min(cuts, key=lambda leaf: (cuts[leaf].p_value, -cuts[leaf].strength))
            cut = cuts.pop(leaf)
            if cut.p_value >= SIGNIFICANCE and len(tree.leaves) >= fewest:
                break
            tree = tree.split(leaf, cut.condition)
            cut_p_values.append(cut.p_value)
            is_met = cut.condition.holds(self.evidence.X)[members[leaf]]
            sides = {tree.n_nodes - 2: members[leaf][is_met], tree.n_nodes - 1: members[leaf][~is_met]}
            members |= sides
            if len(tree.leaves) < most:
                cuts |= self._cuts_by_leaf(sides)
        return Segmentation(tree.rules, p_value, tree, tuple(cut_p_values))

    def _joined(self, rules: Rules, fewest: int, is_forced: bool = False) -> Rules:
        labels = segment_of(rules, self.evidence.X)
        members = {paths: np.flatnonzero(labels == k) for k, paths in enumerate(rules)}
        while len(members) > fewest:
            estimates = {paths: self.evidence.estimate(own) for paths, own in members.items()}
            gaps = {(a, b): _squared_gap(estimates[a], estimates[b]) for a, b in combinations(members, 2)}
            first, second = min(gaps, key=gaps.__getitem__)
            if chdtrc(1, gaps[first, second]) < SIGNIFICANCE and not is_forced:
                break
            members[first + second] = np.concatenate([members.pop(first), members.pop(second)])
        return list(members)

    def _cuts_by_leaf(self, members: dict[int, Integers]) -> dict[int, TestedCut]:
        return {leaf: cut for leaf, own in members.items() if (cut := self._best_cut(own)) is not None}

    def _best_cut(self, members: Integers) -> TestedCut | None:
        evidence = self.evidence
        scores = evidence.scores(members)
        count = evidence.count[members]
        scale = np.sqrt(scores**2 @ (1 / count))
        if not scale:
            return None
        information = evidence.information[members]
        values = np.column_stack(
            [scores / scale, (scores / scale) ** 2 / count, information / information.sum(), count]
        )
        found = self.grid.best_cuts(values, members, self.grid.bins, self._strengths, _mean_score)
        cuts = [self._tested(cut) for cut in found]
        if not cuts:
            return None
        best = min(cuts, key=lambda cut: (cut.p_value, -cut.strength))
        p_value = float(-np.expm1(len(cuts) * np.log1p(-min(best.p_value, 1 - 1e-12))))
        return TestedCut(self._sharpened(best.condition, members), p_value, best.strength)

    def _strengths(self, met: Floats, whole: Floats) -> Floats:
        """The score statistic of each cut, or -inf where a side is too small."""
        score, variance, share, count = met.T
        is_allowed = np.minimum(count, whole[3] - count) >= self.least
        is_allowed &= np.minimum(share, 1 - share) >= _LEAST_INFORMATION
        variance = np.clip(variance, 0, 1)
        strengths = score**2 / (variance * (1 - share) ** 2 + (1 - variance) * share**2 + 1e-12)
        return np.where(is_allowed, strengths, -np.inf)

    def _tested(self, cut: Cut) -> TestedCut:
        """Levels are tested together. A threshold is tested as the best of all that were tried."""
        if cut.condition.operator == "in":
            score, variance, share, _ = cut.by_bin[(cut.by_bin[:, 1:3] > 0).all(axis=1)].T
            return TestedCut(_smaller_side(cut), chance_of_differences(score / share, variance / share**2), cut.merit)
        n_orders = 2 if cut.by_bin[-1].any() else 1  # missing values come first or last
        tried = np.cumsum(np.roll(cut.by_bin, int(cut.condition.takes_gaps), axis=0), axis=0)
        variances = tried[np.isfinite(self._strengths(tried, cut.whole)), 1]
        return TestedCut(cut.condition, n_orders * _chance_of_maximum(cut.merit, variances), cut.merit)

    def _sharpened(self, cut: Condition, members: Integers) -> Condition:
        """The roundest good threshold between the grid's edges on either side."""
        if cut.operator != "<=":
            return cut
        evidence = self.evidence
        edges = np.r_[-np.inf, self.grid.edges[cut.column], np.inf]
        at = np.searchsorted(edges, cut.threshold)
        values = evidence.X[members, cut.column]
        is_met = cut.holds(evidence.X)[members]
        met, other = evidence.slope(members[is_met]), evidence.slope(members[~is_met])
        near = members[(values > edges[at - 1]) & (values <= edges[at + 1])]
        excess = (met - other) * ((met + other) * evidence.information[near] - 2 * evidence.product[near])
        noise = evidence.estimate(members).error ** 2 * evidence.information[members].sum()
        moved = best_threshold(cut, evidence.X[near, cut.column], excess, 1, noise)
        is_met = moved.holds(evidence.X)[members]
        count = evidence.count[members]
        return moved if min(count @ is_met, count @ ~is_met) >= self.least else cut


def _mean_score(by_level: Floats, whole: Floats) -> Floats:
    return by_level[:, 0] / (by_level[:, 2] + _TINY)


def _smaller_side(cut: Cut) -> Condition:
    """List the levels on the side with fewer units. The column's last level stands for the unknown ones."""
    levels = set(cut.condition.levels)
    if 2 * cut.met[3] > cut.whole[3]:
        levels = set(np.flatnonzero(cut.by_bin[:, 3]).tolist()) - levels
    unknown = len(cut.by_bin) - 2
    known = tuple(sorted(levels - {unknown}))
    return Condition(cut.condition.column, "in" if known else "missing", 0.0, known, unknown in levels)


def _shortened(paths: tuple[Path, ...]) -> tuple[Path, ...]:
    """The same rows, as "a OR b" in place of "a OR (not a AND b)"."""
    shortened = list(paths)
    for at, path in enumerate(paths):
        for condition in path:
            rest = tuple(each for each in shortened[at] if each != condition)
            if any({*other} <= {*rest, condition.negated()} for other in shortened):
                shortened[at] = rest
    return tuple(shortened)


def _squared_gap(first: Estimate, second: Estimate) -> float:
    return ((first.value - second.value) / (np.hypot(first.error, second.error) + 1e-150)) ** 2


def _chance_of_maximum(strength: float, shares: Floats) -> float:
    """That some cut, at these rising shares of the variance, is as strong by chance: the bound of Davies (1977)."""
    shares = np.clip(shares, 1e-9, 1 - 1e-9)
    odds = shares / (1 - shares)
    turns = np.arccos(np.sqrt(np.minimum(odds[:-1] / odds[1:], 1))).sum()
    return float(chdtrc(1, strength) + np.exp(-strength / 2) * turns / np.pi)


def _chance_of_noise(p_value: float) -> float:
    """At even odds beforehand, by the bound of Sellke, Bayarri and Berger (2001)."""
    odds = np.e * float(entr(min(p_value, 1 / np.e)))
    return odds / (1 + odds)


def chance_of_differences(values: Floats, variances: Floats) -> float:
    """That independent estimates of one effect lie so far apart: Cochran's Q."""
    if len(values) < 2 or not variances.all():
        return 1.0
    mean = np.average(values, weights=variances.min() / variances)
    return float(chdtrc(len(values) - 1, ((values - mean) ** 2 / variances).sum()))


def by_size(rules: Rules, X: Floats, weight: Floats) -> Rules:
    return [rules[k] for k in np.argsort(-sums_by(segment_of(rules, X), weight, len(rules)), kind="stable")]
