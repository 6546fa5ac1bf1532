"""One regularised linear model: the baseline for every method, and a quick source of residuals."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling, quantiles
from clusterwise._data.design import Design
from clusterwise._data.rows import QUICK_SAMPLE, Rows
from clusterwise._parts.level_effects import RandomEffect, level_codes
from clusterwise._parts.linear import fit_linear, ridge_solve
from clusterwise._parts.loss import LOG_LOSS, SQUARED_ERROR, Loss, normalised
from clusterwise._parts.mixed_model import fit_mixed

_MOST_CELLS = 20_000_000  # 160 MB
_ROUGH_LEVELS = 30  # a column with as many may name entities, whose own effects are what is looked for
_TAIL_SHARE = 0.01
_LONG_TAIL = 2.0  # times as far from the median as where the tail starts
_CLEARLY_BETTER = 0.95  # a ratio of training errors, which favour a line through the outliers


def linear_baseline(train: Rows, loss: Loss = SQUARED_ERROR) -> Callable[[Floats], Floats]:
    """A function from X to predictions (n, q)."""
    predictors = []
    for t, y in enumerate(train.Y.T):
        is_answered = train.weight_for(t) > 0
        own = replace(train, y=y, skipped=None)
        predictors.append(_of_one_target(own[is_answered] if 0 < is_answered.mean() < 1 else own, loss))
    return lambda X: np.column_stack([predict(X) for predict in predictors])


def labels_baseline(train: Rows) -> Callable[[Floats], Floats]:
    """A logistic regression of each label against the rest. One that the rows lack counts as half a row."""
    predict = linear_baseline(train, LOG_LOSS)
    return lambda X: normalised(predict(X) + 0.5 / train.counts.sum() * ~train.Y.any(axis=0))


def _of_one_target(train: Rows, loss: Loss) -> Callable[[Floats], Floats]:
    if np.ptp(train.y) == 0:
        return lambda X: np.full(len(X), train.y[0])
    is_number = train.n_levels == 0
    train = train.sample(_MOST_CELLS // (is_number.sum() + 1), np.random.default_rng(0))
    weight = train.relative_weight
    terms = _terms(replace(train, X=train.X[:, is_number], n_levels=train.n_levels[is_number]))
    if is_number.all() and loss.is_quadratic:  # leaving each row out also copes with more columns than rows
        line = fit_linear(terms(train.X), train.y, weight)[0]
        return lambda X: line.predict(terms(X))
    sizes = {j: train.n_levels[j] for j in np.flatnonzero(~is_number)}
    tables = [RandomEffect(j, level_codes(train.X[:, j], n), np.zeros(n + 1)) for j, n in sizes.items()]
    found = fit_mixed(terms(train.X[:, is_number]), tables, train.y, weight, loss, is_ridge=True)
    return lambda X: loss.link.inverse(
        found.score(terms(X[:, is_number]), [level_codes(X[:, j], n) for j, n in sizes.items()])
    )


def _terms(numbers: Rows) -> Callable[[Floats], Floats]:
    """Complete and standardised. Long tails are winsorised, unless a line through them clearly fits better."""
    weight = numbers.relative_weight
    means = Design.fit(numbers).fill
    whole = np.where(np.isnan(numbers.X), means, numbers.X)
    levels = [_TAIL_SHARE, 0.5, 1 - _TAIL_SHARE]
    low, median, high = np.reshape([quantiles(column, weight, levels) for column in whole.T], (-1, 3)).T
    low[(low == median) | (median - whole.min(axis=0) <= _LONG_TAIL * (median - low))] = -np.inf
    high[(high == median) | (whole.max(axis=0) - median <= _LONG_TAIL * (high - median))] = np.inf

    def error(values: Floats) -> float:
        Z = Scaling.fit(values, weight)(values)
        y = numbers.y - weight @ numbers.y / len(Z)
        return float(weight @ (y - Z @ ridge_solve(Z.T * weight @ Z, weight * y @ Z, penalty=1.0)) ** 2)

    if np.isfinite([low, high]).any() and error(whole) < _CLEARLY_BETTER * error(whole.clip(low, high)):
        low[:], high[:] = -np.inf, np.inf
    scaling = Scaling.fit(whole.clip(low, high), weight)
    return lambda X: scaling(np.where(np.isnan(X), means, X).clip(low, high))


def rough_baseline(rows: Rows, rng: np.random.Generator, without: Sequence[int] = ()) -> Callable[[Floats], Floats]:
    """A quick one, which ignores these columns and those with many levels."""
    used = (rows.n_levels < _ROUGH_LEVELS) & ~np.isin(np.arange(len(rows.n_levels)), without)
    sample = rows.sample(QUICK_SAMPLE, rng)
    predict = linear_baseline(replace(sample, X=sample.X[:, used], n_levels=sample.n_levels[used]))
    return lambda X: predict(X[:, used])
