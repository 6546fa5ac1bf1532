"""Columns that predict each other, and so move together: no abalone is heavy as a whole and light in its parts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from clusterwise._auto.drivers.values import POINTS
from clusterwise._auto.request import Request
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._data.schema import LEAST_POOL

_CLOSE = 0.8  # of the variance: a correlation of 0.9
_FIXED = 0.99  # a number that varies less within levels is a property of the level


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


@dataclass(frozen=True)
class Ties:
    """`links[j, k]` says that k moves with the j-th of the `columns`, which come by falling importance."""

    X: Floats
    columns: list[int]
    links: Mask
    request: Request

    @classmethod
    def of(cls, X: Floats, columns: list[int], labelled: set[int], request: Request) -> "Ties":
        """Two columns are tied if one predicts the other's ranks, or one of its commonest levels. X is shuffled.

        A number that varies within levels does not take them along, as a price does not change its product.
        """
        is_nominal = np.isin(columns, list(labelled))
        cells = [cells_of(X[:, j], j in labelled) for j in columns]
        shares = np.zeros((len(columns), len(columns)))
        features = [_features(X[:, j], j in labelled) for j in columns]
        Y = np.hstack([np.empty((len(X), 0)), *features])
        owners = np.repeat(np.arange(len(columns)), [each.shape[1] for each in features])
        for own, row in zip(cells, shares, strict=True):
            np.maximum.at(row, owners, explained(own, Y))
        links = np.maximum(shares, shares.T) > _CLOSE
        varying = ~is_nominal & ~np.isin(columns, request.coordinates)
        links[np.ix_(varying, is_nominal)] = shares.T[np.ix_(varying, is_nominal)] > _FIXED
        return cls(X, columns, links | np.eye(len(columns), dtype=bool), request)

    def companions(self, column: int) -> list[int]:
        """Those that a chain of mutual links reaches, what any of them takes along, and the words of a name."""
        words = self.request.words
        found = [j for j in words if words[j] == words.get(column, column)]
        if column in self.columns:
            group = connected_components(self.links, connection="strong")[1]
            found += np.compress(
                self.links[group == group[self.columns.index(column)]].any(axis=0), self.columns
            ).tolist()
        return [j for j in found if j != column]

    def is_repeated(self, column: int, level: float) -> bool:
        """Whether a level such as "no phone" has exactly the rows of a level in a more important column."""
        has_level = self.X[:, column] == level
        earlier = self.columns[: self.columns.index(column)] if column in self.columns else []
        return any(np.array_equal(self.X[:, j] == self.X[has_level.argmax(), j], has_level) for j in earlier)

    def moved(self, positions: Integers, column: int, values: Floats) -> Floats:
        """(values, rows, p). A row that could not have a value takes its companions from the next row that could."""
        X = np.tile(self.X[positions], (len(values), 1, 1))
        companions = self.companions(column)
        for rows, value in zip(X, values, strict=True):
            if companions and not np.isnan(value):
                donors = np.flatnonzero(self._could_have(column, value))
                rows[:, companions] = self.X[
                    np.ix_(donors[np.searchsorted(donors, positions) % len(donors)], companions)
                ]
            if cycle := self.request.cycles.get(column):
                rows[:, cycle.column] += (value - rows[:, column]) / (24 if cycle.part == "hour" else 1)
            rows[:, column] = value
            for j, source in self.request.cycles.items():
                rows[:, j] = source(rows)
        return X

    def _could_have(self, column: int, value: float) -> Mask:
        """The rows whose linked columns have values that occur near this value."""
        distances = np.nan_to_num(np.abs(self.X[:, column] - value), nan=np.inf)
        is_near = distances == 0
        if is_near.sum() < LEAST_POOL or column not in (
            *self.request.nominal,
            *self.request.codes,
            *self.request.words,
        ):
            is_near = distances <= np.quantile(distances, 1 / POINTS, method="lower")
        linked = np.compress(self.links[self.columns.index(column)], self.columns) if column in self.columns else []
        others = [np.nan_to_num(self.X[:, j], nan=np.inf) for j in linked if j != column]
        return np.all([np.isin(values, values[is_near]) for values in others], axis=0) if others else is_near


def _features(values: Floats, is_nominal: bool) -> Floats:
    """Centred: a number's ranks, or the indicators of the levels that many rows have, and of the commonest."""
    series = pd.Series(values)
    shares = series.value_counts(normalize=True)
    common = shares.index[shares >= min(shares.max(), 1 / POINTS)].to_numpy()
    features = values[:, None] == common if is_nominal else series.rank(pct=True).fillna(0.5).to_numpy()[:, None]
    return np.asarray(features - features.mean(axis=0))
