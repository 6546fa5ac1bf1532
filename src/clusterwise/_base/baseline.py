"""One regularised linear model: the rival of every method, and a quick judge of rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling, quantiles
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._parts.level_effects import RandomEffect, level_codes
from clusterwise._parts.linear import fit_linear
from clusterwise._parts.loss import SQUARED_ERROR, Loss
from clusterwise._parts.mixed_model import fit_mixed

_MOST_CELLS = 20_000_000  # 160 MB
_LEAST_ROWS = 10_000  # however wide the table is
_ROUGH_ROWS = 5000  # they place a linear model well enough to judge rows by
_ROUGH_LEVELS = 30  # a column with as many may name entities, whose own effects are what is looked for
_TAIL_SHARE = 0.01
_LONG_TAIL = 2.0  # times as far from the median as where the tail starts
_CLEARLY_BETTER = 0.95  # in training, a far row can only flatter the line that runs through it


def linear_baseline(train: Rows, loss: Loss = SQUARED_ERROR) -> Callable[[Floats], Floats]:
    """A function from X to predictions (n, q)."""
    predictors = []
    for t, y in enumerate(train.Y.T):
        is_answered = train.weight_for(t) > 0
        own = replace(train, y=y, skipped=None)
        predictors.append(_of_one_target(own[is_answered] if 0 < is_answered.mean() < 1 else own, loss))
    return lambda X: np.column_stack([predict(X) for predict in predictors])


def _of_one_target(train: Rows, loss: Loss) -> Callable[[Floats], Floats]:
    """Long tails of inputs are cut off, unless the line clearly runs on."""
    numbers = np.flatnonzero(train.n_levels == 0)
    nominal = np.flatnonzero(train.n_levels).tolist()
    train = train.sample(max(_MOST_CELLS // max(len(numbers), 1), _LEAST_ROWS), np.random.default_rng(0))
    means = Design.fit(replace(train, X=train.X[:, numbers], n_levels=train.n_levels[numbers])).fill
    y = train.y
    weight = train.relative_weight

    def terms(X: Floats, ends: Floats) -> Floats:
        return np.clip(np.where(np.isnan(X[:, numbers]), means, X[:, numbers]), *ends)

    def cells(X: Floats) -> list[Integers]:
        return [level_codes(X[:, j], train.n_levels[j]) for j in nominal]

    def fit(ends: Floats) -> tuple[Callable[[Floats], Floats], float]:
        if np.ptp(y) == 0:
            return (lambda X: np.full(len(X), y[0])), 0.0
        raw = terms(train.X, ends)
        scaling = Scaling.fit(raw, weight)
        pairs = zip(nominal, cells(train.X), strict=True)
        tables = [RandomEffect(j, own, np.zeros(train.n_levels[j] + 1)) for j, own in pairs]
        if not tables and loss.is_quadratic:  # leaving each row out also copes with more columns than rows
            line, left_out = fit_linear(scaling(raw), y, weight)
            return (lambda X: line.predict(scaling(terms(X, ends)))), float(weight @ left_out**2)
        found = fit_mixed(scaling(raw), tables, y, weight, loss, is_ridge=True)
        return (lambda X: loss.link.inverse(found.score(scaling(terms(X, ends)), cells(X)))), found.deviance

    whole = np.tile([[-np.inf], [np.inf]], len(numbers))
    cut = _bulk(terms(train.X, whole), train.weight)
    predict, error = fit(whole)
    if np.isinf(cut).all():
        return predict
    without_tails, its_error = fit(cut)
    return predict if error < _CLEARLY_BETTER * its_error else without_tails


def _bulk(values: Floats, weight: Floats) -> Floats:
    """(2, p): where each column's long tails start. An end without one is open."""
    levels = [_TAIL_SHARE, 0.5, 1 - _TAIL_SHARE]
    low, median, high = np.reshape([quantiles(column, weight, levels) for column in values.T], (-1, 3)).T
    is_long_below = (low < median) & (median - values.min(axis=0) > _LONG_TAIL * (median - low))
    is_long_above = (high > median) & (values.max(axis=0) - median > _LONG_TAIL * (high - median))
    return np.array([np.where(is_long_below, low, -np.inf), np.where(is_long_above, high, np.inf)])


def rough_baseline(rows: Rows, rng: np.random.Generator, without: Sequence[int] = ()) -> Callable[[Floats], Floats]:
    """A quick one, which ignores these columns and those with many levels."""
    used = (rows.n_levels < _ROUGH_LEVELS) & ~np.isin(np.arange(len(rows.n_levels)), without)
    sample = rows.sample(_ROUGH_ROWS, rng)
    predict = linear_baseline(replace(sample, X=sample.X[:, used], n_levels=sample.n_levels[used]))
    return lambda X: predict(X[:, used])
