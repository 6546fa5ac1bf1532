"""Taking from the driver and the target what the controls and a group's level predict (Robinson, 1988)."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._auto.correction.fit import Effort
from clusterwise._auto.fitting import Draft
from clusterwise._auto.request import Request
from clusterwise._core.parallel import in_blocks, parallel_map
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import Scaling, sums_by
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows, dense_ranks
from clusterwise._parts.level_effects import level_means
from clusterwise._parts.linear import fit_linear
from clusterwise._parts.model import Constant, Model

N_FOLDS = 3  # each costs two fits of the default predictor
_PRIOR_ROWS = 30  # a cell's own mean counts for half at so many observations
_LEAST_ROWS = 5  # fewer get their mean
_MOST_LINE_CELLS = 20_000_000  # 160 MB


@dataclass(frozen=True)
class Surface:
    """The default predictor on some `columns` of X."""

    columns: tuple[int, ...]
    model: Model

    @classmethod
    def fit(
        cls,
        rows: Rows,
        columns: tuple[int, ...],
        dates: tuple[int, ...],
        effort: Effort | None,
        rng: np.random.Generator,
    ) -> "Surface":
        rows = narrowed(rows, columns)
        if not columns or len(rows) < _LEAST_ROWS or np.ptp(rows.y) == 0:
            mean = np.asarray(np.average(rows.y, weights=rows.weight))
            return cls((), Constant(Design.fit(narrowed(rows, ())), mean, "Nothing predicts it"))
        request = Request(dates=tuple(at for at, j in enumerate(columns) if j in dates))
        return cls(columns, Draft.fit(rows, request).corrected(effort, rng))

    def __call__(self, X: Floats) -> Floats:
        return in_blocks(self.model.predict, X.take(np.array(self.columns, np.int64), axis=1), self.model.row_width)


def narrowed(rows: Rows, columns: tuple[int, ...]) -> Rows:
    chosen = np.array(columns, np.int64)
    return Rows(rows.X.take(chosen, axis=1), rows.y, rows.weight, rows.n_levels[chosen], count=rows.count)


def dealt(rows: Rows, rng: np.random.Generator) -> tuple[Rows, Integers]:
    """The rows and their folds. Each observation gets a fold of its own, so a row may be divided among the folds."""
    rows = rows.merged()[0]
    count = rows.counts
    shares = np.eye(N_FOLDS)[rng.permutation(len(rows)) % N_FOLDS]
    shares[count > 1] = rng.multinomial(count[count > 1].astype(np.int64), np.full(N_FOLDS, 1 / N_FOLDS))
    row, fold = np.nonzero(shares)
    return replace(rows[row], weight=(rows.weight / count)[row] * shares[row, fold], count=shares[row, fold]), fold


def centred(values: Floats, rows: Rows) -> Floats:
    """Less the mean of each row's group, or of all the rows."""
    group = np.zeros(len(rows), np.int64) if rows.group is None else rows.group
    return values - level_means(values, group, rows.weight)[group]


def line_within_groups(rows: Rows, columns: tuple[int, ...]) -> tuple[Design, Floats]:
    """The terms of those columns, and their slopes (d, 1) when each group has a level of its own."""
    design = Design.fit(narrowed(rows, columns))
    if not len(design):
        return design, np.zeros((0, 1))
    rows = rows.sample(max(_MOST_LINE_CELLS // len(design), 10_000), np.random.default_rng(0))
    Z = design(narrowed(rows, columns).X)
    factor = Scaling.fit(Z, rows.weight).factor
    within = np.column_stack([centred(term, rows) for term in (Z * factor).T]).round(10)  # so that a trait is all 0
    scaling = Scaling.fit(within, rows.weight)
    line = fit_linear(scaling(within), centred(rows.y, rows), rows.weight)[0]
    return design, (line.coef * scaling.factor * factor)[:, None]


@dataclass(frozen=True)
class Controls:
    """The training rows, whose `group` is set if they have groups, and the columns that are held equal.

    Each row lies in a `fold`.
    """

    rows: Rows
    fold: Integers
    columns: tuple[int, ...]
    dates: tuple[int, ...]

    def surface(
        self, values: Floats, effort: Effort | None, rng: np.random.Generator, chosen: Mask | slice = slice(None)
    ) -> Surface:
        rows = replace(self.rows, y=values)[chosen]
        if rows.counts.max() > 1:
            rows = rows.canonical()[0]
        return Surface.fit(rows, self.columns, self.dates, effort, rng)

    def without_levels(self, values: Floats, explained: Floats) -> Floats:
        """A group's level is its mean of what is not `explained`. Its plain mean would hold its controls' part too."""
        return values if self.rows.group is None else explained + centred(values - explained, self.rows)

    def roughly_explained(self, values: Floats, rng: np.random.Generator) -> Floats:
        """By the readable model, on its own training rows."""
        if self.rows.group is not None:
            design, slopes = line_within_groups(replace(self.rows, y=values), self.columns)
            values = self.without_levels(values, design.times(narrowed(self.rows, self.columns).X, slopes)[:, 0])
        return self.surface(values, None, rng)(self.rows.X)

    def cross_fitted(
        self, targets: list[Floats], effort: Effort, rng: np.random.Generator, n_jobs: int | None
    ) -> list[Floats]:
        """Each row's prediction of each of the `targets`, by a model that has not seen that row."""
        tasks = [(target, self.fold != k) for target in targets for k in range(N_FOLDS)]
        rngs = rng.spawn(len(tasks))
        cell = dense_ranks([np.zeros(len(self.rows)), *self.rows.X.T[list(self.columns)]])

        def predict(number: int) -> Floats:
            """0 for the training rows."""
            target, is_train = tasks[number]
            predictions = self.surface(target, effort, rngs[number], is_train)(self.rows.X)
            if self.rows.counts.max() > 1:
                weight = self.rows.weight_in_observations * is_train
                offsets = sums_by(cell, weight * (target - predictions)) / (sums_by(cell, weight) + _PRIOR_ROWS)
                predictions += offsets[cell]
            return np.where(is_train, 0, predictions)

        by_task = parallel_map(predict, range(len(tasks)), n_jobs)
        return list(np.reshape(by_task, (len(targets), N_FOLDS, -1)).sum(axis=1))


@dataclass(frozen=True)
class Residuals:
    """What the controls leave of the `driver`, and of the `target` less a `pilot` effect times the driver.

    So a row's effect is its `pilot`, plus the slope of one residual on the other. `moved` is the driver less only its
    group's mean. A row stands for `count` observations.
    """

    driver: Floats
    target: Floats
    pilot: Floats
    moved: Floats
    count: Floats
