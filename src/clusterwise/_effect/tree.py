"""A tree that segments units by their effects. A cut must pass a score test that allows for the search.

The test is that of model-based partitioning (Zeileis, Hothorn and Hornik, 2008), with a sandwich variance.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, entr, ndtri, softmax

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import dense_ranks
from clusterwise._effect.effects import Rules
from clusterwise._effect.evidence import SIGNIFICANCE, TINY, EffectScore
from clusterwise._parts.conditions import Condition, Path, Paths, merged, segment_of
from clusterwise._parts.cuts import Cut, Grid, best_threshold
from clusterwise._parts.level_effects import level_means

_LEAST_INFORMATION = 0.02  # of a node's, on each side of a cut, for that side's effect to be identified
_N_RESAMPLES = 20  # they give the search's part of a standard error to about a sixth
_NEAR_BINS = 3  # on each side of a cut, within which its threshold is refined
_CREDIBLE = (0.25, 0.75)  # the quantiles of a threshold's posterior between which a round number is chosen
_ROWS_PER_BIN = 40  # finer bins would only offer more ways to fit noise
_BINS_RANGE = (16, 96)
_FEW_UNITS = 48  # up to this many each get a bin, as one on the wrong side can hide a cut


class ScoredCut(NamedTuple):
    """`strength` is the squared difference between its sides, in standard errors."""

    condition: Condition
    p_value: float
    strength: float


@dataclass(frozen=True)
class Segmentation:
    """`p_value` tests a common effect. The `rules` join the leaves of the `splits`, each a p-value and two sides."""

    rules: Rules
    p_value: float
    splits: tuple[tuple[float, tuple[Integers, Integers]], ...] = ()


@dataclass(frozen=True)
class TreeSearch:
    """The units are the rows of X, with evidence for each of the `arms`. Each side of a cut has at least `least`."""

    X: Floats
    arms: list[EffectScore]
    grid: Grid
    least: int

    @classmethod
    def of(
        cls, X: Floats, n_levels: Integers, arms: list[EffectScore], columns: tuple[int, ...], least: int
    ) -> "TreeSearch":
        n_bins = len(X) if len(X) <= _FEW_UNITS else int(np.clip(len(X) // _ROWS_PER_BIN, *_BINS_RANGE))
        # Unknown levels are binned as one more level, because they may have an effect of their own.
        coded = np.where(np.isnan(X) & (n_levels > 0), n_levels, X)
        return cls(X, arms, Grid.fit(coded, n_levels + (n_levels > 0), columns, n_bins), least)

    def run(self, fewest: int, most: int) -> Segmentation:
        """Make the significant cuts, and others only until there are `fewest` segments. Then merge similar leaves."""
        grown = self._grown(fewest, most)
        rules = self._joined(grown.rules, fewest)
        # Early thresholds were chosen before the later cuts, so they are estimated again.
        for cut in dict.fromkeys(each for paths in rules for path in paths for each in path if each.operator == "<="):
            rules = self._refined(rules, cut, np.arange(len(self.X)))
        return replace(grown, rules=[_shortened(paths) for paths in rules])

    def widening(self, found: Segmentation, rng: np.random.Generator) -> Floats:
        """The factors (arms, K) by which the standard errors grow, as the rules were chosen on the same units.

        The search is repeated on Bayesian bootstrap samples. A segment's counterpart in a sample deviates from its
        effect in the table as the segment deviates from the truth. The factor comes from the excess of that squared
        deviation over a fixed segment's, each in its own standard errors.
        """
        n_segments = len(found.rules)
        excess = np.zeros((_N_RESAMPLES, len(self.arms), n_segments))
        if n_segments == 1:
            return 1 + excess[0]
        labels = segment_of(found.rules, self.X)
        count, cluster = self.arms[0].count, self.arms[0].cluster
        n_leaves = len(found.splits) + 1
        for draw in excess:
            factor = rng.gamma(count) / count if cluster is None else rng.exponential(size=cluster.max() + 1)[cluster]
            again = replace(self, arms=[arm.reweighted(factor) for arm in self.arms])
            others = segment_of(again._joined(again._grown(n_leaves, n_leaves).rules, n_segments, 0.0), self.X)
            for k in range(n_segments):
                is_counterpart = others == np.bincount(others[labels == k]).argmax()
                if not np.array_equal(is_counterpart, labels == k):
                    draw[:, k] = (
                        self._deviations(again, is_counterpart) ** 2 - self._deviations(again, labels == k) ** 2
                    )
        by_chance = [_selection_variance(arm, found, labels) for arm in self.arms]
        return np.sqrt(1 + np.maximum(excess.mean(axis=0), 0) + by_chance)

    def _deviations(self, again: "TreeSearch", is_member: np.ndarray) -> Floats:
        """Of each arm's effect in a resample, in standard errors."""
        members = np.flatnonzero(is_member)
        estimates = [arm.estimate([members]) for arm in self.arms]
        pairs = zip(again.arms, estimates, strict=True)
        return np.array([(arm.slope(members) - each.value) / each.error if each.error else 0 for arm, each in pairs])

    def _grown(self, fewest: int, most: int) -> Segmentation:
        splits = []
        leaves: dict[Path, Integers] = {(): np.arange(len(self.X))}
        cuts = self._best_cuts(leaves)
        p_value = cuts[()].p_value if cuts else 1.0
        while cuts and len(leaves) < most:
            path = min(cuts, key=lambda path: (cuts[path].p_value, -cuts[path].strength))
            cut = cuts.pop(path)
            if cut.p_value * len(leaves) >= SIGNIFICANCE and len(leaves) >= fewest:
                break
            members = leaves.pop(path)
            halves: Rules = [((cut.condition,),), ((cut.condition.negated(),),)]
            condition = self._refined(halves, cut.condition, members)[0][0][0]
            met, other = self._sides(condition, members)
            splits.append((cut.p_value, (met, other)))
            sides = {(*path, condition): met, (*path, condition.negated()): other}
            leaves |= sides
            if len(leaves) < most:
                cuts |= self._best_cuts(sides)
        return Segmentation([(merged(path),) for path in leaves], p_value, tuple(splits))

    def _sides(self, condition: Condition, members: Integers) -> tuple[Integers, Integers]:
        is_met = condition.holds(self.X)[members]
        return members[is_met], members[~is_met]

    def _joined(self, rules: Rules, fewest: int, significance: float = SIGNIFICANCE) -> Rules:
        labels = segment_of(rules, self.X)
        members = {paths: np.flatnonzero(labels == k) for k, paths in enumerate(rules)}
        while len(members) > fewest:
            pairs = combinations(members, 2)
            p_values = {(a, b): difference_p_value(self.arms, members[a], members[b]) for a, b in pairs}
            first, second = max(p_values, key=p_values.__getitem__)
            if p_values[first, second] < significance:
                break
            members[first + second] = np.concatenate([members.pop(first), members.pop(second)])
        return list(members)

    def _best_cuts(self, leaves: dict[Path, Integers]) -> dict[Path, ScoredCut]:
        """Of each leaf that has any, over all the columns and arms, with Šidák's correction for their number."""
        found = {}
        for path, members in leaves.items():
            if cuts := [cut for arm in self.arms for cut in self._cuts_by_column(arm, members)]:
                best = min(cuts, key=lambda cut: (cut.p_value, -cut.strength))
                p_value = float(-np.expm1(len(cuts) * np.log1p(-min(best.p_value, 1 - 1e-12))))
                found[path] = best._replace(p_value=p_value)
        return found

    def _cuts_by_column(self, arm: EffectScore, members: Integers) -> list[ScoredCut]:
        scores, count, information = arm.scores(members), arm.count[members], arm.information[members]
        scale = np.sqrt(scores**2 @ (1 / count))
        if not scale or information.sum() <= 0:
            return []
        scores = scores / scale
        rare = arm.rare_event_variance(members) / scale**2
        values = np.column_stack([scores, scores**2 / count, information / information.sum(), count])
        found = self.grid.best_cuts(values, members, self.grid.bins, partial(self._strengths, rare), _mean_score)
        return [self._tested(cut, rare, self._design_effect(cut, arm, members)) for cut in found]

    def _strengths(self, rare: float, met: Floats, whole: Floats) -> Floats:
        """The score statistic of each cut, or -inf where a side is too small."""
        score, variance, share, count = met.T
        is_allowed = np.minimum(count, whole[3] - count) >= self.least
        is_allowed &= np.minimum(share, 1 - share) >= _LEAST_INFORMATION
        variance = np.clip(variance, 0, 1)
        strengths = score**2 / ((variance + rare) * (1 - share) ** 2 + (1 - variance + rare) * share**2 + 1e-12)
        return np.where(is_allowed, strengths, -np.inf)

    def _design_effect(self, cut: Cut, arm: EffectScore, members: Integers) -> float:
        """The factor by which dependence within clusters has inflated the cut's statistic."""
        if arm.cluster is None:
            return 1.0
        sides = self._sides(_condition_of(cut), members)
        factor = cut.merit / (ndtri(max(arm.estimate(sides, (1, -1)).p_value, TINY) / 2) ** 2 + 1e-12)
        if cut.condition.operator == "in" and np.count_nonzero(cut.by_bin[:, 3]) > 2:
            # Sorting the levels has also sorted the clusters by their noise, which the sides' errors then hide.
            scores = arm.scores(members)
            cell = dense_ranks([arm.cluster[members], self.grid.bins[cut.condition.column][members]])
            factor = max(factor, (sums_by(cell, scores) ** 2).sum() / (scores**2 @ (1 / arm.count[members])))
        return float(max(factor, 1))

    def _tested(self, cut: Cut, rare: float, design_effect: float) -> ScoredCut:
        """Levels are tested together, by Cochran's Q. A threshold is tested as the best of all that were tried."""
        strength = cut.merit / design_effect
        if cut.condition.operator == "in":
            score, variance, share, _ = cut.by_bin[(cut.by_bin[:, 1:3] > 0).all(axis=1)].T
            p_value = cochran_p_value(score / share, design_effect * (variance + rare * share) / share**2)
            return ScoredCut(_condition_of(cut), p_value, strength)
        n_orders = 2 if cut.by_bin[-1].any() else 1  # missing values come first or last
        tried = np.cumsum(np.roll(cut.by_bin, int(cut.condition.takes_gaps), axis=0), axis=0)
        variances = tried[np.isfinite(self._strengths(rare, tried, cut.whole)), 1]
        return ScoredCut(cut.condition, n_orders * _maximum_p_value(strength, variances), strength)

    def _refined(self, rules: Rules, cut: Condition, members: Integers) -> Rules:
        """Move that threshold, and any close to it, to the roundest number in the middle of its posterior.

        That is more accurate than its maximum likelihood estimate.
        """
        if cut.operator != "<=":
            return rules
        edges = np.r_[[-np.inf] * _NEAR_BINS, self.grid.edges[cut.column], [np.inf] * (_NEAR_BINS + 1)]
        low, high = edges[np.searchsorted(edges, cut.threshold) + np.array([-_NEAR_BINS, _NEAR_BINS])]

        def moved(threshold: float) -> Rules:
            def condition(each: Condition) -> Condition:
                is_close = each.column == cut.column and each.operator in ("<=", ">") and low < each.threshold < high
                return replace(each, threshold=threshold) if is_close else each

            return [tuple(tuple(map(condition, path)) for path in paths) for paths in rules]

        values, labels = self.X[members, cut.column], segment_of(rules, self.X)[members]
        near = members[(values > low) & (values <= high)]
        distinct, position = np.unique(self.X[near, cut.column], return_inverse=True)
        if len(distinct) < 2:
            return rules
        if_below, if_above = (segment_of(moved(end), self.X[near]) for end in (high, low))
        deviances = np.zeros(len(near))  # of each row below the threshold, less its deviance above it
        for arm in self.arms:
            effects = np.array([arm.slope(members[labels == k]) for k in range(len(rules))])
            below, above = effects[if_below], effects[if_above]
            scores = arm.product[members] - effects[labels] * arm.information[members]
            noise = scores**2 @ (1 / arm.count[members]) / (arm.information[members].sum() + TINY)
            excess = (below - above) * ((below + above) * arm.information[near] - 2 * arm.product[near])
            deviances += excess / (noise + 1e-150)
        posterior = softmax(-np.cumsum(sums_by(position, deviances))[:-1] / 2)
        first, last = np.searchsorted(np.cumsum(posterior), _CREDIBLE)
        refined = moved(best_threshold(cut, distinct[[first, last + 1]], np.zeros(2), 1, 0.0).threshold)
        sizes = sums_by(segment_of(refined, self.X)[members], self.arms[0].count[members], len(rules))
        return refined if sizes.min() >= self.least else rules


def _selection_variance(arm: EffectScore, found: Segmentation, labels: Integers) -> Floats:
    """How far each cut moves a segment's effect, in squared standard errors, times the probability that it is false.

    The bootstrap cannot show that, as it takes the table's differences for real. The move is from the
    precision-weighted mean of the two sides.
    """
    variances = np.array([each.error**2 for each in arm.by_segment(labels, len(found.rules))[:-1]])
    total = np.zeros(len(variances))
    for p_value, sides in found.splits:
        estimates = [arm.estimate([side]) for side in sides]
        per_variance = (estimates[0].value - estimates[1].value) / (sum(each.error**2 for each in estimates) + 1e-150)
        moves = np.zeros(len(labels))
        moves[sides[0]] = per_variance * estimates[0].error ** 2
        moves[sides[1]] = -per_variance * estimates[1].error ** 2
        total += _null_probability(p_value) * level_means(moves, labels, arm.information) ** 2
    return np.divide(total, variances, out=np.zeros(len(total)), where=variances > 0)


def _mean_score(by_level: Floats, whole: Floats) -> Floats:
    return by_level[:, 0] / (by_level[:, 2] + TINY)


def _condition_of(cut: Cut) -> Condition:
    """List the levels on the side with fewer units. The column's last level stands for the unknown ones."""
    if cut.condition.operator != "in":
        return cut.condition
    levels = set(cut.condition.levels)
    if 2 * cut.met[3] > cut.whole[3]:
        levels = set(np.flatnonzero(cut.by_bin[:, 3]).tolist()) - levels
    unknown = len(cut.by_bin) - 2
    known = tuple(sorted(levels - {unknown}))
    return Condition(cut.condition.column, "in" if known else "missing", 0.0, known, unknown in levels)


def _shortened(paths: Paths) -> Paths:
    """The same rows, as "a OR b" in place of "a OR (not a AND b)"."""
    shortened = list(paths)
    for at, path in enumerate(paths):
        for condition in path:
            rest = tuple(each for each in shortened[at] if each != condition)
            if any({*other} <= {*rest, condition.negated()} for other in shortened):
                shortened[at] = rest
    return tuple(shortened)


def _maximum_p_value(strength: float, shares: Floats) -> float:
    """The bound of Davies (1977) on the p-value of the best of the cuts at these cumulative shares of the variance."""
    shares = np.clip(shares, 1e-9, 1 - 1e-9)
    odds = shares / (1 - shares)
    turns = np.arccos(np.sqrt(np.minimum(odds[:-1] / odds[1:], 1))).sum()
    return float(chdtrc(1, strength) + np.exp(-strength / 2) * turns / np.pi)


def _null_probability(p_value: float) -> float:
    """The posterior probability of no difference, at even prior odds (Sellke, Bayarri and Berger, 2001)."""
    odds = math.e * float(entr(min(p_value, 1 / math.e)))
    return odds / (1 + odds)


def difference_p_value(arms: list[EffectScore], first: Integers, second: Integers) -> float:
    """Of equal effects in two sets of rows, with Bonferroni's correction for the arms."""
    return min(len(arms) * min(arm.estimate([first, second], (1, -1)).p_value for arm in arms), 1.0)


def cochran_p_value(values: Floats, variances: Floats) -> float:
    """Of Cochran's Q, which tests that independent estimates are of one effect."""
    if len(values) < 2 or not variances.all():
        return 1.0
    mean = np.average(values, weights=variances.min() / variances)
    return float(chdtrc(len(values) - 1, ((values - mean) ** 2 / variances).sum()))
