"""The error and the intervals for rows unlike any that random folds hold out: new entities, and later dates."""

import logging
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from clusterwise._base.dependence import Entities, entity_prints, find_dates, find_entities
from clusterwise._base.method import HeldOut
from clusterwise._base.validation import Validator
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import quantiles, sums_by
from clusterwise._core.words import listing
from clusterwise._data.cleaning import Cleaning
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._parts.model import Model
from clusterwise._parts.splits import Split, splits

log = logging.getLogger("clusterwise")

_ENOUGH_ENTITIES = 150  # held out; the coverage that they promise is then right to 2 or 3%
# One new entity in so many passes for a known one. A full hash would give away the inputs to anyone who tried them all.
_SLOTS_PER_ENTITY = 256
_MOST_FOLDS = 3  # of entities; each costs a fit
_ORIGINS = (0.55, 0.7, 0.85)  # shares of the rows from which the rest are predicted
_LEAST_FOLD_ROWS = 1500  # larger folds are thinned, so that together they cost about one fit
_MOST_TEST_ROWS = 4000  # of a fold; the entities or periods limit what more would tell
_N_STEPS = 200  # in which the errors' sizes are stored, so that coverage is placed to 0.5%
# How errors may grow: as in a random walk or along a wrong trend, and from early on or only at the longest distance.
_POWERS = (1.0, 2.0)
_ONSETS = np.geomspace(1e-3, 1, 13)
# The errors after one origin move together, and count as about two observations.
_DEGREES_OF_FREEDOM = 2 * len(_ORIGINS)
_N_PERIODS = 40  # of the longest forecast; their means have less noise than single rows
_WANDER_SHARE = 0.2  # of those periods: over fewer, errors that soon return would pass for a random walk


@dataclass(frozen=True)
class Sizes:
    """Evenly spaced quantiles (steps, q) of errors' sizes."""

    steps: Floats

    @classmethod
    def of(cls, errors: Floats, weight: Floats) -> "Sizes":
        levels = np.linspace(0, 1, _N_STEPS + 1)
        return cls(np.column_stack([quantiles(np.abs(column), weight, levels) for column in errors.T]))

    def __call__(self, coverage: float) -> Floats:
        return self.steps[int(np.ceil(coverage * (len(self.steps) - 1)))]


@dataclass(frozen=True)
class NewEntities:
    """`seen` holds a hash of these `columns` of X for each entity of the training rows, modulo `n_slots`."""

    columns: tuple[int, ...]
    seen: np.ndarray
    sizes: Sizes
    n_held: int
    n_slots: int

    def half_widths(self, X: Floats, coverage: float) -> Floats:
        """(n, q), and 0 for the rows of an entity that was seen."""
        is_new = ~np.isin(entity_prints(X, self.columns) % self.n_slots, self.seen)
        return np.outer(is_new, self.sizes(min(coverage * (self.n_held + 1) / self.n_held, 1)))


@dataclass(frozen=True)
class LaterDates:
    """Beyond the `last` date in that `column` of X, errors grow as the root of 1 + (days / `onset`) ** `power`.

    Their variance gains at least `wander` (q,) a day.
    """

    column: int
    last: float
    onset: float
    power: float
    sizes: Sizes
    wander: Floats

    def half_widths(self, X: Floats, coverage: float) -> Floats:
        """(n, q), and 0 up to the last date."""
        days = np.fmax(X[:, self.column] - self.last, 0)
        level = (1 + coverage) / 2
        allowance = stdtrit(_DEGREES_OF_FREEDOM, level) / ndtri(level)
        size = self.sizes(coverage)
        grown = np.outer(_growth(days, self.onset, self.power), size)
        wandered = np.sqrt(size**2 + np.outer(days, ndtri(level) ** 2 * self.wander))
        return np.where(days[:, None] > 0, allowance * np.maximum(grown, wandered), 0)


Novelty = NewEntities | LaterDates


def _growth(days: Floats, onset: float, power: float) -> Floats:
    return np.sqrt(1 + (days / onset) ** power)


def widened(limits: Floats, predictions: Floats, novelties: tuple[Novelty, ...], X: Floats, coverage: float) -> Floats:
    """Limits (n, 2) or (n, q, 2) that also hold the errors of whatever is new about each row."""
    if not novelties:
        return limits
    half = np.max([novelty.half_widths(X, coverage) for novelty in novelties], axis=0).reshape(predictions.shape)
    wide = np.stack(
        [np.minimum(limits[..., 0], predictions - half), np.maximum(limits[..., 1], predictions + half)], -1
    )
    return np.where(half[..., None] > 0, wide, limits)


def with_novel_rows(
    usual: HeldOut,
    validator: Validator,
    model: Model,
    rows: Rows,
    cleaning: Cleaning,
    schema: Schema,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[HeldOut, tuple[Novelty, ...]]:
    """Where the rows depend on each other: with the errors on such rows, and what widens their intervals."""

    def validated(folds: list[Split]) -> HeldOut:
        results = parallel_map(lambda job: job(), validator.jobs(rows, folds, rng.spawn(len(folds))), n_jobs)
        return validator.held_out(model, rows, folds, results)

    columns = schema.used
    clean = replace(rows, X=validator.complete(cleaning.of_inputs(rows.X)))
    errors = {}
    novelties: list[Novelty] = []
    error = float(usual.errors.mse[0])
    entities = find_entities(clean, columns, error, rng) if rows.group is None else None
    if entities is not None:
        log.info("Measuring the error on new entities")
        folds = _thinned(_entity_splits(rows, entities, rng), validator.method.most_rows, rng)
        held = validated(folds)
        names = listing((columns[j].name for j in entities.columns), 4)
        errors["new_entities"] = replace(held.errors, scheme=f"rows with the same {names} held out together")
        novelties.append(_new_entities(clean, entities, folds, held))
    column = find_dates(clean, columns, error, rng)
    if column is not None and (folds := _forward_splits(clean.X[:, column])):
        log.info("Measuring the error on later dates")
        folds = _thinned(folds, validator.method.most_rows, rng)
        dates = clean.X[:, column]
        days = np.concatenate([dates[fold.test] - dates[fold.train].max() for fold in folds])
        held = validated(folds)
        scheme = f"up to {np.ceil(days.max()):,.0f} days ahead in {columns[column].name!r}, from earlier rows"
        errors["later_dates"] = replace(held.errors, scheme=scheme)
        novelties.append(_later_dates(column, columns[column].high, days, folds, held))
    return replace(usual, errors=replace(usual.errors, novel=errors)), tuple(novelties)


def _thinned(folds: list[Split], most_rows: int, rng: np.random.Generator) -> list[Split]:
    def at_most(positions: Integers, most: int) -> Integers:
        return np.sort(rng.permutation(positions)[:most])

    most = max(min(max(len(fold.train) for fold in folds), most_rows) // len(folds), _LEAST_FOLD_ROWS)
    return [Split(at_most(fold.train, most), at_most(fold.test, _MOST_TEST_ROWS)) for fold in folds]


def _entity_splits(rows: Rows, entities: Entities, rng: np.random.Generator) -> list[Split]:
    share = _ENOUGH_ENTITIES / (entities.of_row.max() + 1)
    return splits(replace(rows, group=entities.of_row, time=None, cv=None), share * len(rows), rng)[:_MOST_FOLDS]


def _forward_splits(dates: Floats) -> list[Split]:
    origins = np.unique(np.nanquantile(dates, _ORIGINS, method="lower"))
    folds = [Split(np.flatnonzero(dates <= origin), np.flatnonzero(dates > origin)) for origin in origins]
    return [fold for fold in folds if len(fold.test)]


def _errors(held: HeldOut) -> Floats:
    return held.rows.Y - held.predictions.reshape(held.rows.Y.shape)


def _new_entities(rows: Rows, entities: Entities, folds: list[Split], held: HeldOut) -> NewEntities:
    X = rows.X[:, list(entities.columns)]
    # An unknown level is a gap in X, and must not pass for an entity that was seen.
    is_known = ~np.isnan(X).all(axis=1) & ~np.isnan(X[:, rows.n_levels[list(entities.columns)] > 0]).any(axis=1)
    seen = np.unique(entity_prints(rows.X[is_known], entities.columns))
    n_held = len(np.unique(entities.of_row[np.concatenate([fold.test for fold in folds])]))
    n_slots = _SLOTS_PER_ENTITY * len(seen) + 1
    sizes = Sizes.of(_errors(held), held.rows.weight)
    return NewEntities(entities.columns, np.unique(seen % n_slots), sizes, n_held, n_slots)


def _later_dates(column: int, last: float, days: Floats, folds: list[Split], held: HeldOut) -> LaterDates:
    """The growth under which normal errors in the first target would be likeliest."""
    errors = _errors(held)
    weight = held.rows.weight

    def cost(shape: tuple[float, float]) -> float:
        growth = _growth(days, *shape)
        variance = np.average((errors[:, 0] / growth) ** 2, weights=weight)
        return float(np.sqrt(variance) * np.exp(np.average(np.log(growth), weights=weight)))

    onset, power = min(((float(share * days.max()), power) for share in _ONSETS for power in _POWERS), key=cost)
    sizes = Sizes.of(errors / _growth(days, onset, power)[:, None], weight)
    fold_of_row = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
    return LaterDates(column, last, onset, power, sizes, _wander(days, errors, weight, fold_of_row))


def _wander(days: Floats, errors: Floats, weight: Floats, fold_of_row: Integers) -> Floats:
    """The variance (q,) that errors gain in a day, from how much more they differ over many periods than over one.

    A random walk may stay near all of a few forecasts by luck, but its many steps still show how far it can go.
    """
    period = np.ceil(days / days.max() * _N_PERIODS).astype(np.int64)
    keys, of_row = np.unique(np.column_stack([fold_of_row, period]), axis=0, return_inverse=True)
    of_row = of_row.ravel()
    fold = keys[:, 0]
    sums = np.column_stack([sums_by(of_row, weight * values) for values in (days, *errors.T)])
    means = sums / sums_by(of_row, weight)[:, None]
    lag = round(_WANDER_SHARE * np.bincount(fold).max())
    if lag < 2:
        return np.zeros(errors.shape[1])
    near, far = (np.abs(means[k:] - means[:-k])[fold[k:] == fold[:-k]].mean(axis=0) for k in (1, lag))
    # From mean absolute steps, which a few large errors move less than they would squares.
    return np.fmax(np.pi / 2 * (far[1:] ** 2 - near[1:] ** 2), 0) / max(far[0] - near[0], near[0])
