"""Strongly dependent columns, which partial dependence moves together so that it scores only plausible rows."""

from collections import defaultdict
from itertools import compress

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from clusterwise._auto.drivers.values import POINTS
from clusterwise._auto.request import Request
from clusterwise._core.types import Floats, Integers

_CLOSE = 0.8  # of the variance: a correlation of 0.9
_FIXED = 0.95  # a number that levels predict so well is a property of the level


def cells_of(values: Floats, is_nominal: bool) -> Integers:
    """A cell for each level or quantile range, and one for missing values."""
    if not is_nominal:
        values = np.ceil(pd.Series(values).rank(pct=True).to_numpy() * 2 * POINTS)
    return np.asarray(pd.factorize(values, use_na_sentinel=False)[0])


def explained(cells: Integers, Y: Floats) -> Floats:
    """For each column of the centred Y, the leave-one-out R² of the cells' means."""
    members = sparse.csr_array((np.ones(len(cells)), (cells, np.arange(len(cells)))))
    sizes = np.bincount(cells)[:, None]
    squares = members @ Y**2
    within = (squares - (members @ Y) ** 2 / sizes) * (sizes / np.maximum(sizes - 1, 1)) ** 2
    return np.asarray(1 - (np.where(sizes > 1, within, squares).sum(axis=0) + 1e-300) / (squares.sum(axis=0) + 1e-300))


class Ties:
    """Two columns are tied if one predicts the other's ranks, or one of its common levels.

    A number that varies within levels does not take them along, as a price does not change its product. A column's
    `companions` are those that a chain of mutual ties reaches, what any of them takes along, and the words of a name.
    """

    def __init__(self, X: Floats, columns: list[int], request: Request) -> None:
        """X is in random order, and the `columns` come by falling importance."""
        self.X, self.columns, self.request = X, columns, request
        is_nominal = np.isin(columns, list(request.labelled))
        features = [_features(X[:, j], j in request.labelled) for j in columns]
        owners = np.repeat(np.arange(len(columns)), [each.shape[1] for each in features])
        Y = np.hstack([X[:, :0], *features])
        shares = np.eye(len(columns))
        for j, row in zip(columns, shares, strict=True):
            np.maximum.at(row, owners, explained(cells_of(X[:, j], j in request.labelled), Y))
        links = np.where(np.outer(~is_nominal, is_nominal), shares.T > _FIXED, np.maximum(shares, shares.T) > _CLOSE)
        group = connected_components(links, connection="strong")[1] if columns else np.empty(0)
        self.partners = {j: set(compress(columns, row)) - {j} for j, row in zip(columns, links, strict=True)}
        self.codes = {j: pd.factorize(X[:, j], use_na_sentinel=False)[0] for j in columns}
        self.shares = {j: np.bincount(codes) / len(X) for j, codes in self.codes.items()}
        self.companions: dict[int, list[int]] = defaultdict(list)
        for j, own in zip(columns, group, strict=True):
            self.companions[j] += [k for k in compress(columns, links[group == own].any(axis=0)) if k != j]
        for word, name in request.words.items():
            for j in {name, *(other for other in request.words if request.words[other] == name)} - {word}:
                self.companions[j].append(word)

    def is_repeated(self, column: int, level: float) -> bool:
        """Whether a level such as "no phone" has exactly the rows of a level in a more important column."""
        has_level = self.X[:, column] == level
        earlier = [j for j in self.partners.get(column, ()) if self.columns.index(j) < self.columns.index(column)]
        return any(np.array_equal(self.codes[j] == self.codes[j][has_level.argmax()], has_level) for j in earlier)

    def changed(self, column: int, pair: Floats) -> list[int]:
        """The companions that differ in most rows between the two values."""
        at_low, at_high = np.nan_to_num(self.moved(np.arange(len(self.X))[: 4 * POINTS], column, pair))
        return [j for j in self.companions[column] if np.mean(at_low[:, j] != at_high[:, j]) > 0.5]

    def moved(self, positions: Integers, column: int, values: Floats) -> Floats:
        """(values, rows, p). A row that could not have a value takes its companions from the next row that could."""
        X = np.tile(self.X[positions], (len(values), 1, 1))
        for rows, value in zip(X, values, strict=True):
            if (companions := self.companions[column]) and not np.isnan(value):
                donors = self._could_have(column, value)
                rows[:, companions] = self.X[donors[np.searchsorted(donors, positions) % len(donors)]][:, companions]
            if cycle := self.request.cycles.get(column):
                rows[:, cycle.column] += (value - rows[:, column]) / (24 if cycle.part == "hour" else 1)
            rows[:, column] = value
            for j, source in self.request.cycles.items():
                rows[:, j] = source(rows)
        return X

    def _could_have(self, column: int, value: float) -> Integers:
        """The rows whose partners have values that are not rare near this value, or else the nearest rows."""
        distances = np.nan_to_num(np.abs(self.X[:, column] - value), nan=np.inf)
        rank = 0 if column in {*self.request.labelled, *self.request.words} else len(distances) // POINTS
        near = np.flatnonzero(distances <= np.partition(distances, rank)[rank])
        found = np.arange(len(self.X)) if self.partners.get(column) else near
        for codes, shares in ((self.codes[j], self.shares[j]) for j in self.partners.get(column, ())):
            lifts = np.bincount(codes[near], minlength=len(shares)) / len(near) / shares
            found = found[lifts[codes[found]] > 1 - _CLOSE]
        return found if len(found) >= len(near) else near


def _features(values: Floats, is_nominal: bool) -> Floats:
    """Centred: a number's ranks, or the indicators of the common levels."""
    if is_nominal:
        levels, sizes = np.unique(values, return_counts=True)
        features = values[:, None] == levels[sizes >= min(sizes.max(), len(values) / POINTS)][:POINTS]
    else:
        features = pd.Series(values).rank(pct=True).fillna(0.5).to_numpy()[:, None]
    return np.asarray(features - features.mean(axis=0))
