"""A short IF rule for each cluster, with a measure of how far it can be trusted.

A rule is one or two paths of a shallow tree grown for that cluster alone. Each condition is chosen to
raise the overlap (Jaccard index) between the rows that the rule picks and the cluster.
"""

import math
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._data.schema import MISSING_LEVEL, Column

_SEARCH_ROWS = 4000
_THRESHOLDS = 64
_MOST_PATHS = 2
_MOST_CONDITIONS = 3
_WORTH_A_CONDITION = 0.02
_WORTH_A_PATH = 0.06
_MOST_LEVELS_SHOWN = 8


@dataclass(frozen=True)
class Condition:
    """A comparison is false for a missing number. `levels` serves "in", and `threshold` the comparisons."""

    column: int
    operator: Literal["<=", ">", "in", "missing"]
    threshold: float = 0.0
    levels: tuple[int, ...] = ()

    def holds(self, X: Floats) -> Mask:
        values = X[:, self.column]
        if self.operator == "in":
            return np.isin(values, self.levels)
        if self.operator == "missing":
            return np.isnan(values)
        return values <= self.threshold if self.operator == "<=" else values > self.threshold


def describe_clusters(
    X: Floats, labels: Integers, weight: Floats, n_clusters: int, columns: list[Column]
) -> list[dict[str, Any]]:
    """Each cluster's number, size and rule, as plain data."""
    sample = np.random.default_rng(0).choice(len(X), min(len(X), _SEARCH_ROWS), replace=False)
    grower = _Grower(X[sample], weight[sample], columns) if n_clusters > 1 else None
    described = []
    for cluster in range(n_clusters):
        member = labels == cluster
        paths = grower.rule(member[sample]) if grower else [[]]
        picked = _picks(paths, X)
        size, both = weight @ member, weight @ (picked & member)
        rule = {
            "text": _rule_text(paths, columns),
            "any_of": [[_as_data(condition, columns) for condition in path] for path in paths],
            "agreement": float(weight @ (picked == member) / weight.sum()),
            "precision": float(both / (weight @ picked)) if picked.any() else 0.0,
            "recall": float(both / size) if size else 0.0,
        }
        counted = int(size) if size == int(size) else float(size)
        sizes = {"n_rows": int(member.sum()), "size": counted, "share": float(size / weight.sum())}
        share = float(size / weight.sum())
        rule["helps"] = bool(picked.any() and both / (weight @ picked) > share + 0.2 * min(share, 1 - share))
        described.append({"cluster": cluster, **sizes, "rule": rule})
    return described


def _picks(paths: list[list[Condition]], X: Floats) -> Mask:
    picked = np.zeros(len(X), dtype=bool)
    for path in paths:
        picked |= np.logical_and.reduce([np.ones(len(X), dtype=bool), *(step.holds(X) for step in path)])
    return picked


class _Grower:
    def __init__(self, X: Floats, weight: Floats, columns: list[Column]) -> None:
        self.X, self.weight, self.columns = X, weight, columns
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
            path, better = self._path(member, _picks(paths, self.X))
            if paths and better < overlap + _WORTH_A_PATH:
                break
            paths, overlap = [*paths, path], better
        return paths

    def _path(self, member: Mask, covered: Mask) -> tuple[list[Condition], float]:
        hits, misses = self.weight * member, self.weight * ~member
        found, union = hits[covered].sum(), hits.sum() + misses[covered].sum()

        def best_addition(path: list[Condition]) -> tuple[float, Condition]:
            inside = np.flatnonzero(_picks([path], self.X) & ~covered)
            parts = inside, hits[inside], misses[inside], found, union
            options = [option for j in range(len(self.columns)) for option in self._options(j, *parts)]
            overlap, condition = max(options, key=lambda option: round(option[0], 9))
            if condition.operator in ("<=", ">"):  # so far its threshold is the position of a cut
                condition = replace(
                    condition, threshold=_roundest(*self.cuts[condition.column][int(condition.threshold)])
                )
            return overlap, condition

        path: list[Condition] = []
        overlap = hits.sum() / self.weight.sum()
        while len(path) < _MOST_CONDITIONS:
            better, condition = best_addition(path)
            if better < overlap * (1 + _WORTH_A_CONDITION):
                break
            path, overlap = [*path, condition], better
            # The earlier conditions were placed without the new one, so each gets a second look.
            for _ in range(len(path) - 1):
                overlap, condition = best_addition(path[1:])
                path = [*path[1:], condition]
        return _merged(path), overlap

    def _options(
        self, j: int, inside: Integers, hits: Floats, misses: Floats, found: float, union: float
    ) -> list[tuple[float, Condition]]:
        bins, n_bins = self.bins[j][inside], self.n_bins[j]
        tallies = np.stack([sums_by(bins, hits, n_bins + 1), sums_by(bins, misses, n_bins + 1)])

        def best(picked: Floats) -> tuple[float, int]:
            overlaps = (found + picked[0]) / (union + picked[1])
            return float(top := overlaps.max()), int((overlaps > top - 1e-9).argmax())

        if self.columns[j].levels:
            order = np.argsort(-tallies[0, :-1] / (tallies[:, :-1].sum(axis=0) + 1e-300), kind="stable")
            overlap, last = best(np.cumsum(tallies[:, order], axis=1))
            return [(overlap, Condition(j, "in", levels=tuple(sorted(map(int, order[: last + 1])))))]
        options = [(best(tallies[:, -1:])[0], Condition(j, "missing"))]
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


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is at least `low` and below `high`."""
    if low <= 0 < high:
        return 0.0
    first = -math.ceil(math.log10(max(abs(low), abs(high))))
    for decimals in range(first, first + 18):
        for candidate in (round(float(low + high) / 2, decimals), round(float(low), decimals)):
            if low <= candidate < high:
                return candidate
    return float(low)


def _merged(path: list[Condition]) -> list[Condition]:
    """Keep only the tightest condition of each kind on a column."""
    tightest: dict[tuple[int, str], Condition] = {}
    for step in sorted(path, key=lambda step: step.threshold if step.operator == ">" else -step.threshold):
        key = step.column, step.operator
        if step.operator == "in" and key in tightest:
            step = Condition(step.column, "in", levels=tuple(sorted({*step.levels} & {*tightest[key].levels})))
        tightest[key] = step
    return [tightest[key] for key in sorted(tightest, key=lambda key: (key[0], key[1] != ">"))]


def _as_data(condition: Condition, columns: list[Column]) -> dict[str, Any]:
    column = columns[condition.column]
    data: dict[str, Any] = {"column": column.name, "operator": condition.operator}
    if condition.operator == "in":
        data["value"] = [column.levels[level] for level in condition.levels]
    elif condition.operator != "missing":
        data["value"] = condition.threshold
    return data


def level_text(level: str) -> str:
    return "(missing)" if level == MISSING_LEVEL else level


def _value_text(value: float, column: Column) -> str:
    if column.kind == "date":
        moment = datetime(1970, 1, 1) + timedelta(days=value)
        return moment.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return f"{value:.15g}"


def _condition_text(condition: Condition, column: Column) -> str:
    if condition.operator == "missing":
        return f"{column.name} is missing"
    if condition.operator != "in":
        return f"{column.name} {condition.operator} {_value_text(condition.threshold, column)}"
    others = [level for level in range(len(column.levels)) if level not in condition.levels]
    negated = 0 < len(others) < len(condition.levels)
    names = [level_text(column.levels[level]) for level in (others if negated else condition.levels)]
    if len(names) == 1:
        return f"{column.name} {'is not' if negated else '='} {names[0]}"
    shown = [f'"{name}"' if "," in name else name for name in names[:_MOST_LEVELS_SHOWN]]
    if len(names) > len(shown):
        shown.append(f"and {len(names) - len(shown):,} more")
    return f"{column.name} {'not in' if negated else 'in'} {{{', '.join(shown)}}}"


def _rule_text(paths: list[list[Condition]], columns: list[Column]) -> str:
    texts = [" AND ".join(_condition_text(step, columns[step.column]) for step in path) for path in paths]
    if not all(texts):
        return "any row"
    if len(texts) > 1:
        return " OR ".join(f"({text})" if len(path) > 1 else text for text, path in zip(texts, paths, strict=True))
    return texts[0] if texts else "no row"
