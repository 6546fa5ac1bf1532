"""A short IF rule for each cluster, with a measure of how far it can be trusted.

A rule is one or two paths of a shallow tree grown for that cluster alone. Each condition is chosen to
raise the overlap (Jaccard index) between the rows that the rule picks and the cluster.
"""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._data.rows import fingerprints
from clusterwise._data.schema import Column
from clusterwise._parts.conditions import Path, meets, merged
from clusterwise._parts.cuts import Grid, best_threshold, first_best
from clusterwise._summary.results import ClusterRule

_SEARCH_ROWS = 4000  # they place a threshold to about a percentile
_N_BINS = 64  # enough to choose a column, whose threshold is then placed exactly
# A longer rule is no longer read at a glance.
_MOST_PATHS = 2
_MOST_CONDITIONS = 3
# The overlap that a condition must add. Less is within the sample's noise.
_WORTH_A_CONDITION = 0.02
_ABOVE_CHANCE = 0.2  # of the way from a blind pick's precision to the nearer of 0 and 1


def approximate_rules(
    X: Floats, labels: Integers, weight: Floats, n_clusters: int, columns: list[Column]
) -> list[ClusterRule]:
    members = [labels == cluster for cluster in range(n_clusters)]
    if n_clusters == 1 or not columns:  # a lone cluster has every row, and without columns no row can be picked
        return [measured_rule(((),) if n_clusters == 1 else (), X, member, weight) for member in members]
    prints = fingerprints(X) + fingerprints(np.column_stack([labels, weight]))
    order = np.argsort(prints)  # the same whatever the order of the rows
    sample = order[np.random.default_rng(0).choice(len(X), min(len(X), _SEARCH_ROWS), replace=False)]
    n_levels = np.array([len(column.levels) for column in columns])
    grower = _Grower(X[sample], weight[sample], Grid.fit(X[sample], n_levels, range(len(columns)), _N_BINS))
    return [measured_rule(grower.rule(member[sample]), X, member, weight) for member in members]


def measured_rule(paths: tuple[Path, ...], X: Floats, member: Mask, weight: Floats) -> ClusterRule:
    picked = meets(paths, X)
    share = float(weight @ member / weight.sum())
    both = weight @ (picked & member)
    precision = float(both / (weight @ picked)) if picked.any() else 0.0
    return ClusterRule(
        paths,
        agreement=float(weight @ (picked == member) / weight.sum()),
        precision=precision,
        recall=float(both / (weight @ member)) if share else 0.0,
        helps=precision > share + _ABOVE_CHANCE * min(share, 1 - share),
    )


@dataclass(frozen=True)
class _Grower:
    X: Floats
    weight: Floats
    grid: Grid

    def rule(self, member: Mask) -> tuple[Path, ...]:
        paths: tuple[Path, ...] = ()
        while len(paths) < _MOST_PATHS and member.any():
            longer = (*paths, self._path(paths, member))
            if (
                paths
                and self._overlap(longer, member) < self._overlap(paths, member) + _MOST_CONDITIONS * _WORTH_A_CONDITION
            ):
                break
            paths = longer
        return paths

    def _overlap(self, paths: tuple[Path, ...], member: Mask) -> float:
        picked = meets(paths, self.X)
        return float(self.weight @ (picked & member) / (self.weight @ (picked | member)))

    def _path(self, earlier: tuple[Path, ...], member: Mask) -> Path:
        path: Path = ()
        while len(path) < _MOST_CONDITIONS:
            longer = self._extended(path, earlier, member)
            before, after = (self._overlap((*earlier, each), member) for each in (path, longer))
            if after < before * (1 + _WORTH_A_CONDITION):
                break
            path = longer
            # The earlier conditions were placed without the new one, so each gets a second look.
            for _ in range(len(path) - 1):
                path = self._extended(path[1:], earlier, member)
        return tuple(sorted(merged(path), key=lambda each: (each.column, each.operator != ">")))

    def _extended(self, path: Path, earlier: tuple[Path, ...], member: Mask) -> Path:
        """Add the condition that gives the largest overlap, together with the rows of the `earlier` paths."""
        covered = meets(earlier, self.X)
        inside = np.flatnonzero(meets([path], self.X) & ~covered)
        hits_and_misses = (self.weight * [member, ~member]).T[inside]
        found, union = self.weight @ (covered & member), self.weight @ (covered | member)

        def overlaps(picked: Floats) -> Floats:
            return (found + picked[..., 0]) / (union + picked[..., 1])

        def of_better_side(met: Floats, whole: Floats) -> Floats:
            return np.maximum(overlaps(met), overlaps(whole - met))

        cuts = self.grid.best_cuts(hits_and_misses, inside, self.grid.bins, of_better_side, _share_of_misses)
        if not cuts:
            return path
        cut = cuts[first_best(np.array([cut.merit for cut in cuts]))]
        sign = 1 if overlaps(cut.met) >= cut.merit else -1
        condition = cut.condition
        if condition.operator == "<=":
            # Any rows with more hits than the overlap times their misses raise that overlap (Dinkelbach, 1967).
            excess = sign * hits_and_misses @ [-1, cut.merit]
            condition = best_threshold(condition, self.X[inside, condition.column], excess, 1, 0.0)
        condition = condition if sign > 0 else condition.negated()
        return (*path, condition if cut.by_bin[-1].any() else replace(condition, takes_gaps=False))


def _share_of_misses(by_level: Floats, whole: Floats) -> Floats:
    return by_level[:, 1] / (by_level.sum(axis=1) + 1e-300)
