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
_TAILS = 2.0 ** -np.arange(7, 11)  # further thresholds, for a small cluster at one end
_QUANTILES = np.concatenate([np.linspace(0, 1, _THRESHOLDS), _TAILS, 1 - _TAILS])
_BINS = len(_QUANTILES) + 1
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
        by_column = np.ascontiguousarray(X.T)
        self.cuts = [_cuts(values) for values in by_column]
        self.numbers = [j for j, column in enumerate(columns) if not column.levels]
        self.has_cut = np.arange(_BINS - 1) < np.array([len(self.cuts[j]) for j in self.numbers])[:, None]
        self.bins = [
            _bins(values, cuts, len(column.levels))
            for values, cuts, column in zip(by_column, self.cuts, columns, strict=True)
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
            options = self._options(inside, member[inside], found, union)
            overlap, condition = max(options, key=lambda option: (round(option[0], 9), -option[1].column))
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

    def _options(self, inside: Integers, member: Mask, found: float, union: float) -> list[tuple[float, Condition]]:
        """The best condition on each nominal column, and the best on any number, for the rows `inside` a path."""
        weight = self.weight[inside]
        is_miss = (~member).astype(np.int64)

        def tallies(j: int, n_bins: int) -> Floats:
            """(2, n_bins + 1): the hits and the misses in each bin, and then among the gaps."""
            return sums_by(2 * self.bins[j][inside] + is_miss, weight, 2 * n_bins + 2).reshape(-1, 2).T

        def overlaps(picked: Floats) -> Floats:
            return (found + picked[0]) / (union + picked[1])

        options = []
        for j, column in enumerate(self.columns):
            if column.levels:
                by_level = tallies(j, len(column.levels))[:, :-1]
                order = np.argsort(-by_level[0] / (by_level.sum(axis=0) + 1e-300), kind="stable")
                overlap, last = _first_best(overlaps(np.cumsum(by_level[:, order], axis=1)))
                options.append((overlap, Condition(j, "in", levels=tuple(sorted(order[: last + 1].tolist())))))
        if self.numbers:
            by_bin = np.stack([tallies(j, _BINS) for j in self.numbers], axis=1)
            below = np.cumsum(by_bin[:, :, :-1], axis=2)
            sides = below[:, :, :-1], below[:, :, -1:] - below[:, :, :-1]
            table = np.hstack([overlaps(by_bin[:, :, -1:]), *(np.where(self.has_cut, overlaps(s), -1) for s in sides)])
            overlap, place = _first_best(table)
            at, choice = divmod(place, table.shape[1])
            options.append((overlap, _number_condition(self.numbers[at], choice)))
        return options


def _first_best(overlaps: Floats) -> tuple[float, int]:
    top = float(overlaps.max())
    return top, int((overlaps > top - 1e-9).argmax())


def _number_condition(j: int, choice: int) -> Condition:
    """The choices are the gaps, then the rows up to each cut, then the rows above each."""
    if choice == 0:
        return Condition(j, "missing", takes_gaps=True)
    is_above, cut = divmod(choice - 1, _BINS - 1)
    return Condition(j, ">" if is_above else "<=", cut)


def _bins(values: Floats, cuts: Floats, n_levels: int) -> Integers:
    """Each value's level, or its place among the cuts. Gaps come last."""
    bins = values if n_levels else np.searchsorted(cuts[:, 0], values)
    return np.where(np.isnan(values), n_levels or _BINS, bins).astype(np.int64)


def _cuts(values: Floats) -> Floats:
    """(number of cuts, 2): the neighbouring values that each possible threshold lies between."""
    ordered = np.sort(values[~np.isnan(values)])
    distinct = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    positions = np.arange(max(len(distinct) - 1, 0))
    if len(distinct) > _THRESHOLDS:
        wanted = np.searchsorted(distinct, ordered[(_QUANTILES * (len(ordered) - 1)).astype(np.int64)])
        positions = np.unique(wanted[wanted < len(positions)])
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
