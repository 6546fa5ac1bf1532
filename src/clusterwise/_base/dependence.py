"""Rows that depend on each other though the caller gave no groups or times: they repeat an entity, or follow in time.

Both searches look at the residuals of one linear model, so that they cost far less than the fits that they call for.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from clusterwise._base.baseline import rough_baseline
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling, sums_by
from clusterwise._data.identifiers import IDENTIFIER
from clusterwise._data.rows import Rows, dense_ranks, fingerprints
from clusterwise._data.schema import Column, Extract

_LEAST_ROWS = 60  # half of them must still carry a fit
_SIGNIFICANT = 4.0  # standard errors, as several candidates are tried
_LEAST_EFFECT = 0.2  # of the model's error; a smaller variance would widen an interval by under 10%

_LEAST_ENTITIES = 30  # fewer are rather the levels of a factor, all of which the table has
_LEAST_NAMED_ENTITIES = 10  # where a column's name says that it identifies, or each has measurements of its own
_OWN_VALUES = 0.7  # per entity: such a measurement has nearly as many values, where a factor of a design has few
_MOST_ROWS_EACH = 200  # on average; with more, the same holds as for few entities
_LEAST_REPEATED = 0.4  # the share of rows that must follow another of their entity
_PROBE = 10  # times the root of the rows: such a sample expects 40 equal pairs or more, if that share repeats
_SEEDS = 4  # columns from which a search starts: those with the most values
_PAIRS = 5000  # of rows; they give the share that agree in a column to 1%
_CONSTANT = 0.95  # of the pairs within an entity: a trait may change now and then
_TOGETHER = 0.7  # of the pairs: a column that keeps so many together only parts entities that shared the rest
_MOST_TRAITS = 8  # enough to tell any two entities apart
_MOST_COMPARED = 2000  # entities; they give the variance of their effects to 5%
_LEAST_ROUGHNESS = 0.3  # of that variance, which must also lie between neighbours; an age or an hour is smoother

_COPIED_SHARE = 0.6  # of the columns; a few alone may just determine the target
_MOST_COPIES = 20  # on average
_LEAST_DATES = 20  # so that each of several periods has a few
_ROWS_IN_A_PERIOD = 10
_MOST_PERIODS = 100


@dataclass(frozen=True)
class Entities:
    """The `columns` of X that tell them apart, and the entity of each row."""

    columns: tuple[int, ...]
    of_row: Integers


def find_entities(rows: Rows, columns: list[Column], error: float, rng: np.random.Generator) -> Entities | None:
    """The repeated entities whose own effects are largest, if those matter beside the model's squared `error`."""
    if len(rows) < _LEAST_ROWS:
        return None
    X = rows.X[:, : sum(not isinstance(column, Extract) for column in columns)]
    n_values = _n_values(X)
    repeating = [j for j in np.argsort(-n_values, kind="stable").tolist() if _repeats(n_values[j], len(rows))]
    repeating = [j for j in repeating if n_values[j] > 1 and columns[j].kind != "date"]
    seeds = [j for at, j in enumerate(repeating) if at < _SEEDS or IDENTIFIER.fullmatch(columns[j].name)]
    found = [each for seed in seeds for each in _candidates(X, seed, rng)]
    candidates = {each.columns: each for each in found if _are_many(each, columns, n_values)}
    if not candidates:
        return None
    # With a term for each entity, the linear model would leave nothing of their effects.
    residuals = _residuals(rows, [j for j in seeds if IDENTIFIER.fullmatch(columns[j].name)], rng)
    effects = {key: _effect_variance(rows, each, residuals, rng) for key, each in candidates.items()}
    best = max(effects, key=lambda key: (effects[key], len(key)))
    return candidates[best] if effects[best] > _LEAST_EFFECT * error else None


def with_copies_grouped(rows: Rows) -> Rows:
    """Where records come several times, with the same target and only a column such as the batch changed, in groups."""
    if rows.group is not None or rows.time is not None or len(rows) < _LEAST_ROWS:
        return rows
    X = np.column_stack([rows.X, rows.Y[:, 0]])
    target = X.shape[1] - 1
    n_values = _n_values(X)
    if not _repeats(n_values[target], len(rows)):
        return rows
    seed = max((j for j in range(X.shape[1]) if _repeats(n_values[j], len(rows))), key=lambda j: n_values[j])
    for found in _candidates(X, seed, np.random.default_rng(0)):
        is_whole_record = target in found.columns and len(found.columns) > max(2, _COPIED_SHARE * X.shape[1])
        if is_whole_record and found.of_row.max() >= max(_LEAST_ROWS, len(rows) / _MOST_COPIES):
            return replace(rows, group=dense_ranks(X.T[list(found.columns)]))
    return rows


def _n_values(X: Floats) -> Integers:
    """Of each column, but the number of rows where a sample has no two equal ones: too few repeat to matter."""
    size = min(int(_PROBE * np.sqrt(len(X))), len(X))
    sample = X[np.random.default_rng(0).choice(len(X), size, replace=False)]
    return np.array(
        [len(np.unique(X[:, j])) if len(np.unique(sample[:, j])) < size else len(X) for j in range(X.shape[1])]
    )


def _repeats(n_values: int, n_rows: int) -> bool:
    return bool(n_values <= (1 - _LEAST_REPEATED) * n_rows)


def _are_many(entities: Entities, columns: list[Column], n_values: Integers) -> bool:
    n_entities = entities.of_row.max() + 1
    n_own_measures = sum(not columns[j].levels and n_values[j] >= _OWN_VALUES * n_entities for j in entities.columns)
    if n_own_measures > 1 or any(IDENTIFIER.fullmatch(columns[j].name) for j in entities.columns):
        return bool(n_entities >= _LEAST_NAMED_ENTITIES)
    return bool(n_entities >= max(_LEAST_ENTITIES, len(entities.of_row) / _MOST_ROWS_EACH))


def _candidates(X: Floats, seed: int, rng: np.random.Generator) -> list[Entities]:
    """From one column, add those in which its equal rows agree more than by chance, for as long as rows repeat."""
    chosen = [seed]
    codes = pd.factorize(X[:, seed])[0]
    # A row with no identifier, or with a level too rare to be kept, is an entity of its own.
    of_row = pd.factorize(np.where(codes < 0, -1 - np.arange(len(X)), codes))[0]
    by_chance = _agreement(X, np.zeros(len(X), np.int64), rng)[0]
    is_open = by_chance < _CONSTANT
    found = []
    is_candidate = True
    while len(chosen) <= _MOST_TRAITS and of_row.max() + 1 < len(X):
        is_open[chosen] = False
        within, n_pairs = _agreement(X, of_row, rng)
        is_constant = is_open & (within >= _CONSTANT)
        if is_candidate or is_constant.any():
            found.append(Entities(tuple(sorted([*chosen, *np.flatnonzero(is_open & (within == 1)).tolist()])), of_row))
        if is_constant.any():
            return found
        excess = (within - by_chance) / np.sqrt((by_chance * (1 - by_chance) + 1 / n_pairs) * 2 / n_pairs)
        linked = np.flatnonzero(is_open & (excess > _SIGNIFICANT))
        for j in linked[np.argsort(-excess[linked])][:_SEEDS]:
            finer = pd.factorize(of_row * len(X) + pd.factorize(X[:, j], use_na_sentinel=False)[0])[0]
            is_open[j] = False
            if _repeats(finer.max() + 1, len(X)):
                chosen.append(int(j))
                of_row = finer
                is_candidate = within[j] > _TOGETHER > 2 * by_chance[j]
                break
        else:
            break
    return found


def _agreement(X: Floats, of_row: Integers, rng: np.random.Generator) -> tuple[Floats, int]:
    """In each column, the share of equal cells among random pairs of rows of one entity; and the number of pairs."""
    order = np.argsort(of_row + rng.random(len(X)))
    firsts = rng.permutation(np.flatnonzero(np.diff(of_row[order]) == 0))[:_PAIRS]
    one = X[order[firsts]]
    other = X[order[firsts + 1]]
    return ((one == other) | (np.isnan(one) & np.isnan(other))).mean(axis=0), len(firsts)


def _residuals(rows: Rows, without: list[int], rng: np.random.Generator) -> Floats:
    """In the first target, of a linear model without these columns."""
    return rows.Y[:, 0] - rough_baseline(rows, rng, without)(rows.X)[:, 0]


def _means_and_noise(of_row: Integers, residuals: Floats) -> tuple[Floats, Floats]:
    """Each unit's mean, and the variance of that mean, which is NaN for a single row."""
    sizes = np.bincount(of_row)
    means = sums_by(of_row, residuals) / sizes
    squares = sums_by(of_row, (residuals - means[of_row]) ** 2)
    return means, squares / np.where(sizes > 1, sizes * (sizes - 1), np.nan)


def _excess(variance: float, noise: float, n_units: int) -> float:
    """The part of a variance between units that their noise does not account for, or 0 if chance might give it."""
    return variance - noise if variance > noise * np.exp(_SIGNIFICANT * np.sqrt(3 / n_units)) else 0.0


def _effect_variance(rows: Rows, entities: Entities, residuals: Floats, rng: np.random.Generator) -> float:
    """How far entities differ from their nearest neighbours, which no smooth function of their traits explains."""
    means, noise = _means_and_noise(entities.of_row, residuals)
    repeated = np.flatnonzero(~np.isnan(noise))
    if len(repeated) < _LEAST_NAMED_ENTITIES:
        return 0.0
    means = means[repeated]
    noise = noise[repeated]
    overall = _excess(float(means.var()), float(noise.mean()), len(means))
    measured = [j for j in entities.columns if not rows.n_levels[j]][:_MOST_TRAITS]
    if not measured or not overall:
        return overall
    traits = rows.X[np.unique(entities.of_row, return_index=True)[1][repeated]][:, measured]
    ranks = np.column_stack([dense_ranks([values]) for values in traits.T]).astype(float)
    points = Scaling.fit(ranks, np.ones(len(ranks)))(ranks)
    own = rng.permutation(len(points))[:_MOST_COMPARED]
    nearest = KDTree(points).query(points[own], k=2)[1]
    other = np.where(nearest[:, 0] == own, nearest[:, 1], nearest[:, 0])
    local = _excess(np.mean((means[own] - means[other]) ** 2) / 2, np.mean(noise[own] + noise[other]) / 2, len(own))
    return min(local, overall) if local > _LEAST_ROUGHNESS * overall else 0.0


def entity_prints(X: Floats, columns: tuple[int, ...]) -> np.ndarray:
    return fingerprints(X[:, list(columns)])


def find_dates(rows: Rows, columns: list[Column], error: float, rng: np.random.Generator) -> int | None:
    """The column of dates with which the target moves most, if that matters beside the model's squared `error`."""
    dated = [j for j, column in enumerate(columns) if column.kind == "date"]
    if not dated or len(rows) < _LEAST_ROWS:
        return None
    residuals = _residuals(rows, dated, rng)
    effects = {j: _period_variance(rows.X[:, j], residuals) for j in dated}
    best = max(effects, key=lambda j: effects[j])
    return best if effects[best] > _LEAST_EFFECT * error else None


def _period_variance(dates: Floats, residuals: Floats) -> float:
    known = ~np.isnan(dates)
    dates = dates[known]
    if len(dates) < _LEAST_ROWS or len(np.unique(dates)) < _LEAST_DATES:
        return 0.0
    n_periods = min(len(dates) // _ROWS_IN_A_PERIOD, _MOST_PERIODS)
    starts = np.quantile(dates, np.arange(1, n_periods) / n_periods)
    means, noise = _means_and_noise(dense_ranks([np.searchsorted(starts, dates)]), residuals[known])
    return _excess(float(means.var()), float(np.nanmean(noise)), len(means))
