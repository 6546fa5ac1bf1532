"""Regressions of the treatment and the target on the controls, with any group intercepts (Robinson, 1988)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from clusterwise._auto.correction.fit import Effort
from clusterwise._auto.fitting import Draft
from clusterwise._auto.request import Request
from clusterwise._base.baseline import linear_baseline
from clusterwise._core.parallel import in_blocks, parallel_map
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import Scaling, sums_by
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows, dense_ranks
from clusterwise._data.schema import LEAST_POOL
from clusterwise._effect.question import Question, Treatment, varies_within_groups
from clusterwise._parts.level_effects import level_means
from clusterwise._parts.linear import fit_linear
from clusterwise._parts.links import LOGIT
from clusterwise._parts.loss import SQUARED_ERROR, Loss
from clusterwise._parts.model import Constant, Model

N_FOLDS = 3  # each costs a fit of the default predictor for the target, and one for each arm
N_PARTS = 2 * N_FOLDS  # the parts make up the folds or two halves, and are themselves the folds of a policy
_ROUGH_ROWS = 20_000  # enough for a nuisance model whose error need not shrink with the table's size
_PRIOR_ROWS = 30  # the mean residual of rows with equal controls is shrunk by half at this many observations
_MOST_LINE_CELLS = 20_000_000  # 160 MB
_MOST_LINE_LEVELS = 100  # of a column in a dense design; more would cost more than the rest of the fit


@dataclass(frozen=True)
class NuisanceModel:
    """The default predictor on some `columns` of X. It is logistic for values of 0 and 1."""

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
    ) -> "NuisanceModel":
        rows = replace(narrowed(rows, columns), group=rows.group)
        if not columns or len(rows) < LEAST_POOL or np.ptp(rows.y) == 0:
            mean = np.asarray(np.average(rows.y, weights=rows.weight))
            return cls((), Constant(Design.fit(narrowed(rows, ())), mean, "Nothing predicts it"))
        loss = Loss("binomial", LOGIT) if np.isin(rows.y, (0, 1)).all() else SQUARED_ERROR
        request = Request((loss,), dates=tuple(at for at, j in enumerate(columns) if j in dates), family=loss)
        return cls(columns, Draft.fit(rows, request).corrected(effort, rng))

    def __call__(self, X: Floats) -> Floats:
        return in_blocks(self.model.predict, X.take(np.array(self.columns, np.int64), axis=1), self.model.row_width)


def narrowed(rows: Rows, columns: tuple[int, ...]) -> Rows:
    chosen = np.array(columns, np.int64)
    return Rows(rows.X.take(chosen, axis=1), rows.y, rows.weight, rows.n_levels[chosen], count=rows.count)


def assign_parts(rows: Rows, strata: Floats, rng: np.random.Generator) -> tuple[Rows, Integers]:
    """The rows, and a stratified random part for each. A row of several observations may be divided among parts."""
    count = rows.counts
    shares = np.zeros((len(rows), N_PARTS))
    shares[np.lexsort((rng.random(len(rows)), strata)), np.arange(len(rows)) % N_PARTS] = 1
    shares[count > 1] = rng.multinomial(count[count > 1].astype(np.int64), np.full(N_PARTS, 1 / N_PARTS))
    row, part = np.nonzero(shares)
    return replace(rows[row], weight=(rows.weight / count)[row] * shares[row, part], count=shares[row, part]), part


def centred(values: Floats, rows: Rows) -> Floats:
    """Less the mean of each row's group, or of all the rows. A matrix is centred by column."""
    if values.ndim > 1:
        return np.column_stack([centred(column, rows) for column in values.T])
    group = np.zeros(len(rows), np.int64) if rows.group is None else rows.group
    return values - level_means(values, group, rows.weight)[group]


def linear_columns(rows: Rows, columns: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(j for j in columns if rows.n_levels[j] <= _MOST_LINE_LEVELS)


def _line_within_groups(rows: Rows, columns: tuple[int, ...]) -> Floats:
    """What those columns add to each row in a regression with group fixed effects."""
    own = replace(narrowed(rows, columns), group=rows.group)
    design = Design.fit(own)
    if not len(design):
        return np.zeros(len(rows))
    sample = own.sample(max(_MOST_LINE_CELLS // len(design), 10_000), np.random.default_rng(0))
    Z = design(sample.X)
    factor = Scaling.fit(Z, sample.weight).factor
    within = centred(Z * factor, sample).round(10)  # so that a trait is all 0
    scaling = Scaling.fit(within, sample.weight)
    line = fit_linear(scaling(within), centred(sample.y, sample), sample.weight)[0]
    return design.times(own.X, (line.coef * scaling.factor * factor)[:, None])[:, 0]


@dataclass(frozen=True)
class Controls:
    """The training rows, whose `group` is set if they have groups, and the columns that are controlled for.

    If the treatment never varies within a group, fixed effects would absorb it. The group intercepts are then predicted
    from the controls `between` groups, which have a row for each. Rows of one `cluster` are dependent.
    """

    rows: Rows
    part: Integers
    columns: tuple[int, ...]
    dates: tuple[int, ...]
    between: "Controls | None" = None
    cluster: Integers | None = None
    is_rough: bool = False

    @classmethod
    def of(cls, rows: Rows, question: Question, rng: np.random.Generator) -> "Controls":
        rows = rows.merged()[0]
        rows, part = assign_parts(rows, rows.X[:, question.driver.column], rng)
        between = None
        if rows.group is not None and not varies_within_groups(rows, question.driver):
            means = pd.DataFrame(rows.X).groupby(rows.group).mean().to_numpy()
            groups = Rows(means, np.zeros(len(means)), np.ones(len(means)), rows.n_levels)
            columns = tuple(j for j in question.controls if j in question.traits or not rows.n_levels[j])
            between = cls(*assign_parts(groups, means[:, question.driver.column], rng), columns, question.dates)
        return cls(rows, part, question.controls, question.dates, between, rows.group, question.is_rough)

    @property
    def compared_rows(self) -> Rows:
        """With a `group` only if rows are compared within it."""
        return self.rows if self.between is None else replace(self.rows, group=None)

    def surface(
        self, values: Floats, effort: Effort | None, rng: np.random.Generator, chosen: Mask | slice = slice(None)
    ) -> NuisanceModel:
        """Its tuning holds out whole clusters, or it would fit serially correlated noise by interpolation."""
        rows = replace(self.rows, y=values, group=self.cluster if self.rows.group is None else None)[chosen]
        if rows.counts.max() > 1:
            rows = rows.canonical()[0]
        if effort is None or self.is_rough:
            rows = rows.sample(_ROUGH_ROWS, rng)
        return NuisanceModel.fit(rows, self.columns, self.dates, effort, rng)

    def without_levels(self, values: Floats, explained: Floats) -> Floats:
        """Subtract each group's intercept, which is its mean of what the controls have not `explained`."""
        return values if self.rows.group is None else explained + centred(values - explained, self.rows)

    def rough_surface(self, values: Floats, rng: np.random.Generator) -> NuisanceModel:
        """A quick model of the values less their group intercepts: the readable model, without a correction."""
        if self.rows.group is None:
            return self.surface(values, None, rng)
        if np.abs(centred(values, self.rows)).max() <= 1e-12 * np.abs(values).max():
            return self.surface(np.zeros(len(values)), None, rng)
        line = _line_within_groups(replace(self.rows, y=values), linear_columns(self.rows, self.columns))
        return self.surface(self.without_levels(values, line), None, rng)

    def residuals(self, values: Floats, explained: Floats, rng: np.random.Generator) -> Floats:
        """The values less what is `explained`, and less each group's intercept or the prediction of it."""
        left = values - explained
        if self.rows.group is None:
            return left
        if self.between is None:
            return centred(left, self.rows)
        position = np.unique(self.rows.group, return_inverse=True)[1]
        levels = level_means(left, position, self.rows.weight)
        # Rounded, so that the levels of an indicator are exactly 0 and 1.
        return left - self.between.cross_fitted([levels.astype(np.float32).astype(float)], None, rng, 1)[0][position]

    def cross_fitted(
        self, targets: list[Floats], effort: Effort | None, rng: np.random.Generator, n_jobs: int | None
    ) -> list[Floats]:
        """The out-of-fold predictions of each of the `targets`."""
        tasks = [(target, self.part % N_FOLDS != k) for target in targets for k in range(N_FOLDS)]
        rngs = rng.spawn(len(tasks))

        def predict(number: int) -> Floats:
            """0 for the training rows."""
            target, is_train = tasks[number]
            predictions = self.surface(target, effort, rngs[number], is_train)(self.rows.X)
            if self.rows.counts.max() > 1:
                cell = dense_ranks([np.zeros(len(self.rows)), *self.rows.X.T[list(self.columns)]])
                weight = self.rows.weight_in_observations * is_train
                offsets = sums_by(cell, weight * (target - predictions)) / (sums_by(cell, weight) + _PRIOR_ROWS)
                predictions += offsets[cell]
            return np.where(is_train, 0, predictions)

        by_task = parallel_map(predict, range(len(tasks)), n_jobs)
        return list(np.reshape(by_task, (len(targets), N_FOLDS, -1)).sum(axis=1))


def baseline_in_logs(driver: Treatment, rows: Rows) -> Callable[[Floats], Floats]:
    """The linear model that predictions are compared with, in the same logarithms as an elasticity."""

    def inputs(X: Floats) -> Floats:
        return np.where(driver.is_logged & (np.arange(X.shape[1]) == driver.column), driver(X)[:, :1], X)

    logged = replace(rows, X=inputs(rows.X), y=np.log(rows.y))
    predict = linear_baseline(logged)
    smearing = np.average(np.exp(logged.Y - predict(logged.X)), axis=0, weights=rows.weight)
    return lambda X: smearing * np.exp(predict(inputs(X)))
