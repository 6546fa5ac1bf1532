"""Columns that determine each other, and so cannot be moved apart: no house is in Sunbury and in the inner city."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components

from clusterwise._auto.request import Request
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._data.schema import LEAST_POOL

# Of the wrong guesses at one column's level, those that another's level mends. Where the two are merely related, every
# pair of their levels occurs, and nothing is moved after all.
_DETERMINES_LEVEL = 0.8
# Of a number's variance, the share within levels. Prices that move by a tenth, beside products, have 2% or more.
_MOSTLY_FIXED = 0.05
_FIXED = 0.01
_SAME_ORDER = 0.99  # a rank correlation, as of one quantity in two units
_NEAR_SHARE = 0.03  # of the rows: those that stand for a value of a number
_WIDE_SHARE = 0.15  # where levels come along, so that no one level's own effect passes for the number's


@dataclass(frozen=True)
class Ties:
    """By column, the `partners` that rule out some of its values, and all the `companions` that move with it.

    A `recurring` level, such as "no phone", has exactly the rows of a level in a more important column.
    """

    X: Floats
    partners: dict[int, list[int]]
    companions: dict[int, list[int]]
    recurring: dict[int, set[float]]
    nominal: list[int]
    request: Request

    @classmethod
    def of(cls, X: Floats, nominal: list[int], numbers: list[int], request: Request) -> "Ties":
        """X is in random order, and the columns come by falling importance.

        A level takes along the numbers that it determines. They do not take it along, as a price does not its product,
        unless they are coordinates or hardly ever change within a level.
        """
        levels = {j: np.append(-np.inf, np.unique(X[~np.isnan(X[:, j]), j])) for j in nominal}
        codes = {j: np.searchsorted(levels[j], np.nan_to_num(X[:, j], nan=-np.inf)) for j in nominal}
        links: list[tuple[int, int]] = []
        recurring: dict[int, set[float]] = defaultdict(set)
        for j, k in combinations(nominal, 2):
            counts = sparse.coo_array((np.ones(len(X)), (codes[j], codes[k]))).tocsr().tocoo()
            same = _recurring_codes(counts)
            recurring[k].update(levels[k][same].tolist())
            if len(same) or _determines_level(counts) or _determines_level(counts.T):
                links += [(j, k), (k, j)]
        for j in nominal:
            for k in numbers:
                within = _share_within_levels(codes[j], X[:, k])
                if within < _MOSTLY_FIXED:
                    links.append((j, k))
                if within < (_MOSTLY_FIXED if k in request.coordinates else _FIXED):
                    links.append((k, j))
        links += _in_the_same_order(X, numbers)
        links += [(name, word) for word, name in request.words.items() if name in nominal]
        partners: dict[int, list[int]] = defaultdict(list)
        for j, k in links:
            partners[j].append(k)
        return cls(X, dict(partners), _companions(links, X.shape[1]), dict(recurring), nominal, request)

    def moved(self, positions: Integers, column: int, value: float) -> Floats:
        """These rows with that value. One that no table could hold takes its companions from the next that could."""
        X = self.X[positions]
        words = self.request.words
        if column in words:
            # Words may rule each other out, as two makes do, so a row takes a whole name.
            others = [j for j in words if words[j] == words[column]]
            X[:, others] = self._next_rows(positions, self.X[:, column] == value)[:, others]
        elif column in self.partners:
            companions = self.companions[column]
            X[:, companions] = self._next_rows(positions, self._could_have(column, value))[:, companions]
        if cycle := self.request.cycles.get(column):
            X[:, cycle.column] += (value - X[:, column]) / (24 if cycle.part == "hour" else 1)
        X[:, column] = value
        for j, source in self.request.cycles.items():
            X[:, j] = source(X)
        return X

    def _next_rows(self, positions: Integers, is_donor: Mask) -> Floats:
        """Each row itself if it is a donor, or else the next that is."""
        donors = np.flatnonzero(is_donor)
        return self.X[donors[np.searchsorted(donors, positions) % len(donors)]]

    def _could_have(self, column: int, value: float) -> Mask:
        distances = np.nan_to_num(np.abs(self.X[:, column] - value), nan=np.inf)
        is_like = distances == 0
        if column not in self.nominal and set(self.partners[column]) & set(self.nominal):
            is_like = distances <= np.quantile(distances, _WIDE_SHARE, method="lower")
        elif is_like.sum() < LEAST_POOL:
            is_like = distances <= np.quantile(distances, _NEAR_SHARE, method="lower")
        partners = np.nan_to_num(self.X[:, self.partners[column]].T, nan=np.inf)
        return np.all([np.isin(values, values[is_like]) for values in partners], axis=0)


def _recurring_codes(counts: sparse.coo_array) -> Integers:
    """Those of the second column. Code 0 is an unknown level."""
    are_same = (counts.data == counts.sum(axis=1)[counts.row]) & (counts.data == counts.sum(axis=0)[counts.col])
    return np.asarray(counts.col[are_same & (counts.data >= LEAST_POOL) & (counts.col > 0)])


def _determines_level(counts: sparse.coo_array) -> bool:
    """Goodman and Kruskal's lambda. Each level's first row is left out, as it would always be guessed right."""
    n_levels = np.count_nonzero(counts.sum(axis=1))
    right = (counts.max(axis=1).sum() - n_levels) / max(counts.sum() - n_levels, 1)
    by_chance = counts.sum(axis=0).max() / counts.sum()
    return bool(right - by_chance > _DETERMINES_LEVEL * (1 - by_chance))


def _share_within_levels(codes: Integers, values: Floats) -> float:
    is_known = ~np.isnan(values) & (codes > 0)
    codes = codes[is_known]
    values = values[is_known]
    sizes = np.bincount(codes)
    n_free = len(values) - np.count_nonzero(sizes)
    if n_free < LEAST_POOL or np.ptp(values) == 0:
        return 1.0
    within = values - (sums_by(codes, values) / np.maximum(sizes, 1))[codes]
    return float(within @ within / n_free / values.var())


def _in_the_same_order(X: Floats, numbers: list[int]) -> list[tuple[int, int]]:
    whole = [j for j in numbers if np.ptp(X[:, j]) > 0]
    if len(whole) < 2:
        return []
    correlations = np.corrcoef(stats.rankdata(X[:, whole], axis=0).T)
    return [(whole[a], whole[b]) for a, b in np.argwhere(np.abs(correlations) > _SAME_ORDER).tolist() if a != b]


def _companions(links: list[tuple[int, int]], n_columns: int) -> dict[int, list[int]]:
    """Those that a chain of mutual links reaches, and what any of them takes along."""
    first, second = np.array(links, dtype=np.int64).reshape(-1, 2).T
    graph = sparse.csr_array((np.ones(len(links)), (first, second)), shape=(n_columns, n_columns))
    group = connected_components(graph, connection="strong")[1]
    return {j: sorted(set(second[group[first] == group[j]].tolist()) - {j}) for j in set(first.tolist())}
