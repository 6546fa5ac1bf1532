"""Exact Shapley values of the readable model's score, against the training rows.

A coalition of columns is worth the mean score with those columns taken from the row, and the others from a training
row. On one path of a rule, the score is the product of its conditions times a sum of one term per column. So a few
means of the training rows give every coalition's worth, and no row need be kept.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from clusterwise._auto.readable import Readable
from clusterwise._auto.terms import EffectTable, Term
from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._parts.conditions import Path, meets


@dataclass(frozen=True)
class Background:
    """Means over the training rows.

    For each path of each condition, `moments` (subsets of the path's columns, 1 + p) has the mean of that subset's
    conditions, alone and times each column's terms. By position among the terms, a table of two columns has its mean
    and then the shares of the cells along each axis in `pairs`.
    """

    moments: tuple[tuple[Floats, ...], ...]
    pairs: dict[int, tuple[float, Floats, Floats]]

    @classmethod
    def of(cls, model: Readable, rows: Rows) -> "Background":
        share = rows.weight / rows.weight.sum()
        moments = []
        for paths, terms in model.by_condition.items():
            values = np.column_stack([share, share[:, None] * _by_column(terms, rows.X)])
            moments.append(tuple(_subsets_met(path, rows.X).T @ values for path in paths))
        pairs = {}
        for position, term in enumerate(model.terms):
            if isinstance(term.basis, EffectTable) and len(term.columns) == 2:
                first, second = (sums_by(axis.cells(rows.X), share, len(axis)) for axis in term.basis.axes)
                pairs[position] = float(share @ term(rows.X)), first, second
        return cls(tuple(moments), pairs)


def shapley_values(model: Readable, background: Background, X: Floats) -> Floats:
    """(n, 1 + p): the mean score, then each column's share of the row's distance from it."""
    values = np.zeros((len(X), 1 + X.shape[1]))
    for (paths, terms), own in zip(model.by_condition.items(), background.moments, strict=True):
        by_column = _by_column(terms, X)
        level = sum(float(term.heights[0]) for term in terms if not term.columns)
        for path, moments in zip(paths, own, strict=True):
            values += _of_path(path, moments, level, by_column, X)
    for position, (mean, first, second) in background.pairs.items():
        term = model.terms[position]
        assert isinstance(term.basis, EffectTable)
        heights = term.heights.reshape(term.basis.shape)
        lead = (heights @ second)[term.basis.axes[0].cells(X)] - (first @ heights)[term.basis.axes[1].cells(X)]
        values[:, 0] += mean
        values[:, 1 + term.columns[0]] += (term(X) - mean + lead) / 2
        values[:, 1 + term.columns[1]] += (term(X) - mean - lead) / 2
    return values


def _by_column(terms: list[Term], X: Floats) -> Floats:
    """(n, p): the sum of each column's own terms."""
    X = np.asfortranarray(X)
    sums = np.zeros_like(X)
    for term in terms:
        if len(term.columns) == 1:
            sums[:, term.columns[0]] += term(X)
    return sums


def _columns(path: Path) -> list[int]:
    return sorted({condition.column for condition in path})


def _subsets_met(path: Path, X: Floats) -> Floats:
    """(n, subsets): whether a row meets the conditions on each subset of the path's columns. Bit i is column i."""
    met = np.ones((len(X), 1))
    for column in _columns(path):
        holds = meets([[each for each in path if each.column == column]], X)
        met = np.hstack([met, met * holds[:, None]])
    return met


def _shapley_weights(n_players: int, sizes: np.ndarray) -> Floats:
    """Of coalitions of these sizes, for a player who joins them."""
    return np.array([1 / (n_players * comb(n_players - 1, size)) for size in sizes.tolist()])


def _of_path(path: Path, moments: Floats, level: float, terms: Floats, X: Floats) -> Floats:
    """The constant and the path's m columns form one game of m players, and any other term one of m + 1."""
    columns = _columns(path)
    m = len(columns)
    subsets = np.arange(2**m)
    sizes = np.bitwise_count(subsets).astype(np.int64)
    has = (subsets[:, None] >> np.arange(m)) & 1
    met = _subsets_met(path, X)
    # Reversed, the subsets are their complements: the columns that come from a training row.
    chance = moments[::-1, 0]
    drawn = moments[::-1, 1:]
    outside = np.setdiff1d(np.arange(X.shape[1]), columns)
    values = np.zeros((len(X), 1 + X.shape[1]))
    values[:, 0] = level * chance[0] + drawn[0].sum()
    joining = _shapley_weights(m + 1, sizes)
    values[:, 1 + outside] = (met @ (joining * chance))[:, None] * terms[:, outside] - met @ (
        joining[:, None] * drawn[:, outside]
    )
    inner = met * (chance * (level + terms[:, columns] @ has.T) + (drawn[:, columns] * (1 - has)).sum(axis=1))
    others_drawn = met * drawn[:, outside].sum(axis=1)
    others_given = met * chance * terms[:, outside].sum(axis=1, keepdims=True)
    for bit, column in enumerate(columns):
        without = subsets[has[:, bit] == 0]
        games = (
            (inner, _shapley_weights(m, sizes[without])),
            (others_drawn, _shapley_weights(m + 1, sizes[without])),
            (others_given, _shapley_weights(m + 1, sizes[without] + 1)),
        )
        for worth, weights in games:
            values[:, 1 + column] += (worth[:, without + 2**bit] - worth[:, without]) @ weights
    return values
