"""Cheap tests for rows that repeat an entity or follow in time, though the caller gave no groups or times."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import CLEAR_Z
from clusterwise._data.identifiers import IDENTIFIER
from clusterwise._data.repeats import coincide_by_chance
from clusterwise._data.rows import Rows, dense_ranks
from clusterwise._data.schema import Column, Extract

LEAST_EFFECT = 0.2  # of the model's error; a smaller variance would widen an interval by under 10%
ENOUGH_ROWS = 2500  # they give a share to 1%
_LEAST_ENTITIES = 30  # fewer are rather the levels of a factor, all of which the table has
_LEAST_EVIDENT_UNITS = 10  # dates, or entities that have an identifier or measurements of their own
_MOST_ROWS_EACH = 200  # on average; with more, entities are again rather the levels of a factor
_MOST_DISTINCT = 0.6  # of the rows; with more entities than that, few rows have another of their own
_LEADING_COLUMNS = 4  # those with the most values, which tell entities apart best


class Entities(NamedTuple):
    """The `columns` of X that tell them apart, and the entity of each row."""

    columns: tuple[int, ...]
    of_row: Integers


class Residuals(NamedTuple):
    """Those `of_line`, a linear model, in all rows; those `of_model` in the `held` rows; and the model's `mse`."""

    of_line: Floats
    held: Integers
    of_model: Floats
    mse: float

    def effect(self, terms: Floats) -> float:
        """The mean of these terms of a covariance, or 0 unless it is significant and large beside the error."""
        if len(terms) < _LEAST_ENTITIES:
            return 0.0
        least = max(CLEAR_Z * terms.std() / np.sqrt(len(terms)), LEAST_EFFECT * self.mse)
        return float(terms.mean()) if terms.mean() > least else 0.0


def find_dates(X: Floats, columns: list[Column], residuals: Residuals, rng: np.random.Generator) -> int | None:
    """The column of dates along which the residuals have the largest autocovariance, if any has a clear one."""
    effects = {}
    for j, column in enumerate(columns):
        if column.kind == "date" and len(pd.unique(X[:, j])) >= _LEAST_EVIDENT_UNITS:
            known = rng.permutation(np.flatnonzero(~np.isnan(X[:, j])))
            series = residuals.of_line[known[np.argsort(X[known, j])]] - residuals.of_line[known].mean()
            effects[j] = residuals.effect(series[1:] * series[:-1])
    return max(effects, key=effects.__getitem__) if any(effects.values()) else None


def find_entities(X: Floats, columns: list[Column], residuals: Residuals, rng: np.random.Generator) -> Entities | None:
    """The repeated entities whose own effects the model has learnt most of, if that clearly lowered its error."""
    X = X[:, : sum(not isinstance(column, Extract) for column in columns)]
    n_values = np.array([len(pd.unique(values)) for values in X.T])
    repeating = [j for j in _repeating(n_values, len(X)) if columns[j].kind != "date"]
    seeds = [j for at, j in enumerate(repeating) if at < _LEADING_COLUMNS or IDENTIFIER.fullmatch(columns[j].name)]
    candidates = {each.columns: each for seed in seeds for each in _candidates(X, seed, rng)}
    effects = {}
    for key, entities in candidates.items():
        n_entities = entities.of_row.max() + 1
        measured = sorted((j for j in key if not columns[j].levels), key=lambda j: -n_values[j])
        has_own_measures = len(measured) > 1 and n_values[measured[1]] > _MOST_DISTINCT * n_entities
        is_evident = has_own_measures or any(IDENTIFIER.fullmatch(columns[j].name) for j in key)
        if n_entities >= (_LEAST_EVIDENT_UNITS if is_evident else max(_LEAST_ENTITIES, len(X) / _MOST_ROWS_EACH)):
            effects[key] = _memorised(entities.of_row, X[:, measured[:_LEADING_COLUMNS]], residuals, rng)
    return candidates[max(effects, key=lambda key: (effects[key], len(key)))] if any(effects.values()) else None


def _memorised(of_row: Integers, traits: Floats, residuals: Residuals, rng: np.random.Generator) -> float:
    """The variance that the model removed from the held-out residuals by knowing each row's entity.

    What it removed then goes with the residual of another row of that entity, but not with one of the most similar
    other entity. A smooth function of the traits, such as a curve in horsepower, goes with both alike.
    """
    fellow = _fellows(of_row, rng)
    chosen = rng.permutation(len(residuals.held))[:ENOUGH_ROWS]
    held = residuals.held[chosen]
    sizes = np.bincount(of_row)
    by_entity, starts = np.argsort(of_row), np.cumsum(sizes) - sizes
    points = rng.random((len(sizes), 1))  # entities without measured traits are all equally similar
    if traits.size:
        points = pd.DataFrame(traits[by_entity[starts]]).rank(pct=True, na_option="top").to_numpy()
    nearest = KDTree(points).query(points[of_row[held]], k=2)[1]
    other = np.where(nearest[:, 0] == of_row[held], nearest[:, 1], nearest[:, 0])
    neighbour = by_entity[starts[other] + rng.integers(sizes[other])]
    line = residuals.of_line
    own = np.where(fellow[held] < 0, 0, line[fellow[held]] - line[neighbour])
    # A model that has learnt only the noise of an entity's other rows has removed nothing.
    return min(residuals.effect((line[held] - residuals.of_model[chosen]) * own), residuals.effect(line[held] * own))


def with_copies_grouped(rows: Rows) -> Rows:
    """Where records come several times, with the same target and only a column such as the batch changed, in groups."""
    if rows.group is not None or rows.time is not None or len(pd.unique(rows.Y[:, 0])) > _MOST_DISTINCT * len(rows):
        return rows
    X = np.column_stack([rows.Y[:, 0], rows.X])
    for seed in _repeating(np.array([len(pd.unique(values)) for values in X.T]), len(X))[:1]:
        for key, of_row in _candidates(X, seed, np.random.default_rng(0)):
            if 0 not in key or len(key) <= max(2, _MOST_DISTINCT * X.shape[1]) or of_row.max() < _LEAST_ENTITIES:
                continue
            first = np.unique(of_row, return_index=True)[1]
            if not coincide_by_chance(list(X[first][:, key[1:]].T), np.bincount(of_row).astype(float)):
                return replace(rows, group=dense_ranks(X.T[list(key)]))
    return rows


def _repeating(n_values: Integers, n_rows: int) -> list[int]:
    """The columns whose values repeat, beginning with the one that has the most."""
    return [j for j in np.argsort(-n_values, kind="stable").tolist() if 1 < n_values[j] <= _MOST_DISTINCT * n_rows]


def _candidates(X: Floats, seed: int, rng: np.random.Generator) -> Iterator[Entities]:
    """From one column, add those in which its equal rows agree more than by chance, for as long as rows repeat."""
    codes = pd.factorize(X[:, seed])[0]
    # A row with no identifier, or with a level too rare to be kept, is an entity of its own.
    of_row = pd.factorize(np.where(codes < 0, -1 - np.arange(len(X)), codes))[0]
    by_chance = _agreements(X, np.zeros(len(X), np.int64), rng).mean(axis=0)
    expected: set[int] = set()
    while len(agreements := _agreements(X, of_row, rng)):
        within = agreements.mean(axis=0)
        key = {seed, *np.flatnonzero((within == 1) & (by_chance < 1)).tolist()}
        if key != expected:
            yield Entities(tuple(sorted(key)), of_row)
        excess = (within - by_chance) * len(agreements) / np.sqrt(2 + 2 * len(agreements) * by_chance * (1 - by_chance))
        best = int(np.argmax(np.where(within < 1, excess, 0)))
        of_row = pd.factorize(of_row * len(X) + pd.factorize(X[:, best], use_na_sentinel=False)[0])[0]
        if within[best] == 1 or excess[best] < CLEAR_Z or of_row.max() >= _MOST_DISTINCT * len(X):
            return
        # A column that varies within most entities is no trait of theirs, unless others become constant with it.
        expected = key if within[best] > max(_MOST_DISTINCT, 2 * by_chance[best]) else key | {best}


def _fellows(of_row: Integers, rng: np.random.Generator) -> Integers:
    """For each row, the next one of its entity in a random cycle, or -1 if it is alone."""
    order = np.argsort(of_row + rng.random(len(of_row)))
    sizes = np.bincount(of_row)
    following = np.arange(1, len(order) + 1)
    following[np.cumsum(sizes) - 1] -= sizes
    return np.where(sizes[of_row] > 1, order[following][np.argsort(order)], -1)


def _agreements(X: Floats, of_row: Integers, rng: np.random.Generator) -> np.ndarray:
    """For random pairs of rows of one entity, whether they are equal in each column."""
    fellow = _fellows(of_row, rng)
    rows = rng.permutation(np.flatnonzero(fellow >= 0))[:ENOUGH_ROWS]
    return np.isclose(X[rows], X[fellow[rows]], rtol=0, atol=0, equal_nan=True)
