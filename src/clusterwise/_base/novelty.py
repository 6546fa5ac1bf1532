"""The error and the intervals for rows unlike any that random folds hold out: new entities, and later dates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from clusterwise._base.baseline import rough_baseline
from clusterwise._base.dependence import ENOUGH_ROWS, LEAST_EFFECT, Entities, Residuals, find_dates, find_entities
from clusterwise._base.method import HeldOut
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import mean_square, quantiles
from clusterwise._core.words import listing
from clusterwise._data.identifiers import IDENTIFIER
from clusterwise._data.rows import Rows, fingerprints
from clusterwise._data.schema import Column
from clusterwise._parts.splits import Split, splits
from clusterwise._summary.results import Validation

_ENOUGH_ENTITIES = 150  # held out; the coverage that they promise is then right to 2 or 3%
_LEAST_HELD_ENTITIES = 40  # and then to 5%
# One new entity in so many passes for a known one. A full hash would give away the inputs to anyone who tried them all.
_SLOTS_PER_ENTITY = 256
_ORIGINS = (0.55, 0.7, 0.85)  # shares of the rows from which the rest are predicted
_N_STEPS = 200  # in which the errors' sizes are stored, so that coverage is placed to 0.5%
_N_PERIODS = 40  # of the longest forecast; their means have less noise than single rows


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


def entity_prints(X: Floats, columns: tuple[int, ...]) -> np.ndarray:
    return fingerprints(X[:, list(columns)])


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
        # The errors after one origin move together, and count as about two observations.
        allowance = stdtrit(2 * len(_ORIGINS), level) / ndtri(level)
        size = self.sizes(coverage)
        grown = np.outer(_growth(days, self.onset, self.power), size)
        wandered = np.sqrt(size**2 + np.outer(days, ndtri(level) ** 2 * self.wander))
        return np.where(days[:, None] > 0, allowance * np.maximum(grown, wandered), 0)


Novelty = NewEntities | LaterDates


def _growth(days: Floats, onset: float, power: float) -> Floats:
    return np.sqrt(1 + (days / onset) ** power)


def widened(values: Floats, predictions: Floats, novelties: tuple[Novelty, ...], X: Floats, levels: Floats) -> Floats:
    """Quantiles (n, levels) or (n, q, levels) that also allow for the errors of whatever is new about each row."""
    if not novelties:
        return values
    halves = [
        np.max([each.half_widths(X, max(abs(2 * level - 1), 1e-9)) for each in novelties], axis=0) for level in levels
    ]
    reach = np.stack(halves, axis=-1).reshape(values.shape)
    side = np.sign(levels - 0.5)
    wide = predictions[..., None] + side * reach
    return np.where((reach > 0) & (side * (wide - values) > 0), wide, values)


class NovelFolds(NamedTuple):
    """Folds that hold out one `kind` of new rows. From their errors, `learn` makes what widens such rows' intervals."""

    kind: str
    scheme: str
    folds: list[Split]
    learn: Callable[[HeldOut], Novelty]


def novel_folds(
    rows: Rows, held: Integers, predictions: Floats, all_inputs: Floats, columns: list[Column], rng: np.random.Generator
) -> list[NovelFolds]:
    """For the entities or dates that the `predictions` (m,) of the `held` rows owe much to.

    `rows` are the clean rows that validation divides, which may be a sample of `all_inputs`.
    """
    # A linear model with these columns would absorb the effects that the tests look for.
    hidden = [j for j, column in enumerate(columns) if column.kind == "date" or IDENTIFIER.fullmatch(column.name)]
    of_line = rows.Y[:, 0] - rough_baseline(rows, rng, hidden)(rows.X)[:, 0]
    of_model = rows.Y[held, 0] - predictions
    residuals = Residuals(of_line, held, of_model, mean_square(of_model, rows.weight_for(0)[held] + 1e-300))
    found = []
    if rows.group is None and (entities := find_entities(rows.X, columns, residuals, rng)):
        grouped = replace(rows, group=entities.of_row, time=None, cv=None)
        n_entities = entities.of_row.max() + 1
        # Each fold costs a whole fit, so one holds out up to a third of the entities.
        n_folds = int(np.clip(n_entities // _ENOUGH_ENTITIES, 3, 5))
        folds = splits(grouped, _LEAST_HELD_ENTITIES * len(rows) / n_entities, rng, n_folds)
        scheme = f"rows with the same {listing((columns[j].name for j in entities.columns), 4)} held out together"
        found.append(NovelFolds("new_entities", scheme, folds, partial(_new_entities, all_inputs, entities)))
    column = find_dates(rows.X, columns, residuals, rng)
    if column is not None and (folds := _forward_splits(rows.X[:, column], rng)):
        days = [rows.X[fold.test, column] - rows.X[fold.train, column].max() for fold in folds]
        scheme = f"up to {np.ceil(days[0].max()):,.0f} days ahead in {columns[column].name!r}, from earlier rows"
        found.append(
            NovelFolds("later_dates", scheme, folds, partial(_later_dates, column, columns[column].high, days))
        )
    return found


def with_novel_errors(usual: Validation, novel: list[tuple[NovelFolds, HeldOut]]) -> Validation:
    """With those that are clearly larger than the usual error."""
    least = (1 + LEAST_EFFECT) * usual.mse[0]
    larger = {each.kind: replace(held.errors, scheme=each.scheme) for each, held in novel if held.errors.mse[0] > least}
    return replace(usual, novel=larger)


def _new_entities(X: Floats, entities: Entities, held: HeldOut) -> NewEntities:
    is_missing = np.isnan(X[:, entities.columns])
    # An unknown level is a missing value in X, and must not pass for an entity that was seen.
    is_known = ~is_missing.all(axis=1) & ~is_missing[:, held.rows.n_levels[list(entities.columns)] > 0].any(axis=1)
    seen = np.unique(entity_prints(X, entities.columns)[is_known])
    n_held = len(np.unique(entities.of_row[held.positions]))
    n_slots = _SLOTS_PER_ENTITY * len(seen) + 1
    sizes = Sizes.of(held.residuals, held.rows.weight)
    return NewEntities(entities.columns, np.unique(seen % n_slots), sizes, n_held, n_slots)


def _forward_splits(dates: Floats, rng: np.random.Generator) -> list[Split]:
    """Large folds are thinned, so that together they cost about one fit."""
    order = rng.permutation(len(dates))
    n_train = max(len(dates) // (len(_ORIGINS) + 1), ENOUGH_ROWS)
    origins = np.unique(np.nanquantile(dates, _ORIGINS, method="lower"))
    return [
        Split(np.sort(order[dates[order] <= origin][:n_train]), np.sort(order[dates[order] > origin][:ENOUGH_ROWS]))
        for origin in origins[origins < np.nanmax(dates)]
    ]


def _later_dates(column: int, last: float, days_by_fold: list[Floats], held: HeldOut) -> LaterDates:
    """The growth under which normal errors in the first target would be likeliest."""
    days = np.concatenate(days_by_fold)
    weight = held.rows.weight

    def cost(shape: tuple[float, float]) -> float:
        growth = _growth(days, *shape)
        variance = np.average((held.residuals[:, 0] / growth) ** 2, weights=weight)
        return float(np.sqrt(variance) * np.exp(np.average(np.log(growth), weights=weight)))

    # The variance grows linearly in a random walk, and quadratically along a wrong trend.
    shapes = [(onset, power) for onset in np.geomspace(days.min(), days.max()).tolist() for power in (1.0, 2.0)]
    onset, power = min(shapes, key=cost)
    sizes = Sizes.of(held.residuals / _growth(days, onset, power)[:, None], weight)
    return LaterDates(column, last, onset, power, sizes, _wander(days_by_fold[0], held))


def _wander(days: Floats, held: HeldOut) -> Floats:
    """The variance (q,) that the first fold's errors gain in a day, from their variogram at a short and a long lag.

    A random walk may stay near all of a few forecasts by luck, but its many steps still show how far it can go.
    """
    period = np.ceil(days / days.max() * _N_PERIODS)
    values = np.column_stack([days, held.residuals[: len(days)]])
    weight = held.rows.weight[: len(days)]
    means = np.array([np.average(values, axis=0, weights=weight * (period == k)) for k in np.unique(period)])
    lag = round(np.sqrt(len(means)))
    if lag < 2:
        return np.zeros(held.residuals.shape[1])
    near, far = (np.abs(means[k:] - means[:-k]).mean(axis=0) for k in (1, lag))
    # From mean absolute steps, which a few large errors move less than they would squares.
    return np.fmax(np.pi / 2 * (far[1:] ** 2 - near[1:] ** 2), 0) / max(far[0] - near[0], near[0])
