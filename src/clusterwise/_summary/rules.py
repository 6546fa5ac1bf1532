"""A short IF rule for each cluster, with a measure of how far it can be trusted.

A rule is one or two paths of a shallow tree grown for that cluster alone. Each condition is chosen to
raise the overlap (Jaccard index) between the rows that the rule picks and the cluster.
"""

from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import fingerprints
from clusterwise._data.schema import Column
from clusterwise._parts.conditions import Condition, Path, meets, roundest
from clusterwise._summary.results import ClusterRule

_SEARCH_ROWS = 4000  # they place a threshold to about a percentile
_THRESHOLDS = 64  # as finely as that sample can tell
# A longer rule is no longer read at a glance.
_MOST_PATHS = 2
_MOST_CONDITIONS = 3
# The overlap that a condition or a path must add. Less is within the sample's noise.
_WORTH_A_CONDITION = 0.02
_WORTH_A_PATH = 0.06
_ABOVE_CHANCE = 0.2  # of the way from a blind pick's precision to the nearer of 0 and 1


def approximate_rules(
    X: Floats, labels: Integers, weight: Floats, n_clusters: int, columns: list[Column]
) -> list[ClusterRule]:
    if n_clusters == 1:
        return [measured_rule(((),), X, labels == 0, weight)]
    if not columns:
        return [measured_rule((), X, labels == cluster, weight) for cluster in range(n_clusters)]
    prints = fingerprints(X) + fingerprints(np.column_stack([labels, weight]))
    order = np.argsort(prints)  # the same whatever the order of the rows
    sample = order[np.random.default_rng(0).choice(len(X), min(len(X), _SEARCH_ROWS), replace=False)]
    grower = _Grower(X[sample], weight[sample], columns)
    members = [labels == cluster for cluster in range(n_clusters)]
    return [measured_rule(tuple(map(tuple, grower.rule(member[sample]))), X, member, weight) for member in members]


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


class _Grower:
    def __init__(self, X: Floats, weight: Floats, columns: list[Column]) -> None:
        self.X = X
        self.weight = weight
        self.columns = columns
        self.cuts = [_cuts(values) for values in X.T]
        self.n_bins = [len(column.levels) or len(cuts) + 1 for column, cuts in zip(columns, self.cuts, strict=True)]
        self.bins = [
            np.where(np.isnan(values), n_bins, values if column.levels else np.searchsorted(cuts[:, 0], values)).astype(
                np.int64
            )
            for values, column, cuts, n_bins in zip(X.T, columns, self.cuts, self.n_bins, strict=True)
        ]

    def rule(self, member: Mask) -> list[list[Condition]]:
        paths: list[list[Condition]] = []
        overlap = 0.0
        while len(paths) < _MOST_PATHS and member.any():
            path, better = self._path(member, meets(paths, self.X))
            if paths and better < overlap + _WORTH_A_PATH:
                break
            paths = [*paths, path]
            overlap = better
        return paths

    def _path(self, member: Mask, covered: Mask) -> tuple[list[Condition], float]:
        hits = self.weight * member
        misses = self.weight * ~member
        found = hits[covered].sum()
        union = hits.sum() + misses[covered].sum()

        def best_addition(path: list[Condition]) -> tuple[float, Condition]:
            inside = np.flatnonzero(meets([path], self.X) & ~covered)
            parts = inside, hits[inside], misses[inside], found, union
            options = [option for j in range(len(self.columns)) for option in self._options(j, *parts)]
            overlap, condition = max(options, key=lambda option: round(option[0], 9))
            if condition.operator in ("<=", ">"):  # so far its threshold is the position of a cut
                condition = replace(
                    condition, threshold=roundest(*self.cuts[condition.column][int(condition.threshold)])
                )
            return overlap, condition

        path: list[Condition] = []
        overlap = hits.sum() / self.weight.sum()
        while len(path) < _MOST_CONDITIONS:
            better, condition = best_addition(path)
            if better < overlap * (1 + _WORTH_A_CONDITION):
                break
            path = [*path, condition]
            overlap = better
            # The earlier conditions were placed without the new one, so each gets a second look.
            for _ in range(len(path) - 1):
                overlap, condition = best_addition(path[1:])
                path = [*path[1:], condition]
        return _merged(path), overlap

    def _options(
        self, j: int, inside: Integers, hits: Floats, misses: Floats, found: float, union: float
    ) -> list[tuple[float, Condition]]:
        bins = self.bins[j][inside]
        n_bins = self.n_bins[j]
        tallies = np.stack([sums_by(bins, hits, n_bins + 1), sums_by(bins, misses, n_bins + 1)])

        def best(picked: Floats) -> tuple[float, int]:
            overlaps = (found + picked[0]) / (union + picked[1])
            return float(top := overlaps.max()), int((overlaps > top - 1e-9).argmax())

        if self.columns[j].levels:
            order = np.argsort(-tallies[0, :-1] / (tallies[:, :-1].sum(axis=0) + 1e-300), kind="stable")
            overlap, last = best(np.cumsum(tallies[:, order], axis=1))
            return [(overlap, Condition(j, "in", levels=tuple(sorted(map(int, order[: last + 1])))))]
        options = [(best(tallies[:, -1:])[0], Condition(j, "missing", takes_gaps=True))]
        if n_bins > 1:
            below = np.cumsum(tallies[:, :-1], axis=1)
            overlap, cut = best(below[:, :-1])
            options.append((overlap, Condition(j, "<=", cut)))
            overlap, cut = best(below[:, -1:] - below[:, :-1])
            options.append((overlap, Condition(j, ">", cut)))
        return options


def _cuts(values: Floats) -> Floats:
    """(number of cuts, 2): the neighbouring values that each possible threshold lies between."""
    ordered = np.sort(values[~np.isnan(values)])
    distinct = np.unique(ordered)
    positions = np.arange(max(len(distinct) - 1, 0))
    if len(distinct) > _THRESHOLDS:
        levels = np.concatenate(
            [np.linspace(0, 1, _THRESHOLDS), 2.0 ** -np.arange(7, 11), 1 - 2.0 ** -np.arange(7, 11)]
        )
        wanted = np.searchsorted(distinct, ordered[(levels * (len(ordered) - 1)).astype(np.int64)])
        positions = np.intersect1d(wanted, positions)
    return np.column_stack([distinct[positions], distinct[positions + 1]])


def _merged(path: list[Condition]) -> list[Condition]:
    """Keep only the tightest condition of each kind on a column."""
    tightest: dict[tuple[int, str], Condition] = {}
    for step in sorted(path, key=lambda step: step.threshold if step.operator == ">" else -step.threshold):
        key = step.column, step.operator
        if step.operator == "in" and key in tightest:
            step = Condition(step.column, "in", levels=tuple(sorted({*step.levels} & {*tightest[key].levels})))
        tightest[key] = step
    return [tightest[key] for key in sorted(tightest, key=lambda key: (key[0], key[1] != ">"))]
