"""Conformal intervals: errors on unseen rows, each divided by a spread that depends on the row."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._base.family_intervals import LEAST_AMOUNTS, AmountIntervals, CountIntervals
from clusterwise._core.notes import warn
from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling, quantiles
from clusterwise._data.exposure import exposure_of
from clusterwise._data.rows import Rows
from clusterwise._parts.boosting import OPENMP_REMEDY, Boosting, Grower, NoBoosting
from clusterwise._parts.choice import advantage
from clusterwise._parts.features import Features
from clusterwise._parts.links import LOG
from clusterwise._parts.loss import Loss
from clusterwise._parts.mixed_model import fit_mixed
from clusterwise._parts.smoothing import Points, Smooth
from clusterwise._parts.splits import splits

_MOST_ROWS = 10_000  # they place the 90% point to about 0.3%
_LEAST_ROWS_FOR_A_SPREAD = 60  # 20 for each fold; fewer get one width for all rows
_MOST_FEATURES = 32  # bounds the trees' time on a wide table
_LEAST_ROOT = 0.3  # of the typical one, so that no interval collapses
_TREES = Boosting(rate=0.1, most_trees=80, n_leaves=6, least_rows=12)
_N_FOLDS = 3
_TREND_SHARES = np.array([0.005, 0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 0.995])  # closer together where tails are long
_TREND_TERMS = (1, 2, 4, 8)
_TREND_PRICE = 3.0  # noise variances for each term
# The shares of the errors at which their size is stored: enough to place any coverage without the errors themselves.
_LEVELS = np.concatenate([np.linspace(0, 0.98, 99), 1 - np.geomspace(0.01, 1e-4, 7), [1.0]])
_ROUNDED_UP = 1e-3  # so that no stored size is one row's error


@dataclass(frozen=True)
class Spread:
    """Trees that predict the square root of an error's size, over its mean, from the row and its prediction."""

    features: Features
    scaling: Scaling
    members: tuple[Smooth, ...]

    def inputs(self, X: Floats, predictions: Floats) -> Floats:
        return np.column_stack([self.features(X), self.scaling(predictions)])

    def __call__(self, X: Floats, predictions: Floats) -> Floats:
        F = self.inputs(X, predictions)
        return _relative_spread(np.mean([member.predict(F) for member in self.members], axis=0))


def _relative_spread(excess: Floats) -> Floats:
    return np.maximum(1 + excess, _LEAST_ROOT) ** 2


@dataclass(frozen=True)
class Trend:
    """The log of the errors' size: a broken line in the prediction, and a power of the exposure."""

    knots: Floats
    heights: Floats
    exposure_power: float

    @classmethod
    def fit(cls, sizes: Floats, totals: Floats, exposure: Floats, weight: Floats) -> "Trend | None":
        """The line bends only where that clearly helps, and there is none unless it does."""
        if len(sizes) < _LEAST_ROWS_FOR_A_SPREAD or not sizes.any():
            return None
        weight = weight / weight.mean()
        sizes = np.sqrt(sizes / sizes.mean()) + 1e-3  # the root, so that a few large errors do not decide
        knots = np.unique(np.quantile(totals, _TREND_SHARES))
        places = np.linspace(-1, 1, len(knots))
        loss = Loss("gamma", LOG, 2.0)
        best = None
        least = float(weight @ loss.deviance(sizes, np.full(len(sizes), np.average(sizes, weights=weight))))
        price = _TREND_PRICE * least / len(sizes)
        for n_terms in _TREND_TERMS:
            basis = np.polynomial.legendre.legvander(places, min(n_terms, len(knots) - 1))[:, 1:]
            Z = np.column_stack([np.log(exposure), *(np.interp(totals, knots, shape) for shape in basis.T)])
            scaling = Scaling.fit(Z, weight)
            fit = fit_mixed(scaling(Z), [], sizes, weight, loss, is_ridge=False)
            if fit.deviance + price * (fit.degrees - 1) < least:
                least = fit.deviance + price * (fit.degrees - 1)
                coef = 2 * fit.coef[:-1] * scaling.factor
                best = cls(knots, basis @ coef[1:], float(coef[0]))
        return best

    def __call__(self, totals: Floats, exposure: Floats) -> Floats:
        return np.exp(np.interp(totals, self.knots, self.heights)) * exposure**self.exposure_power


@dataclass(frozen=True)
class Intervals:
    """For one target, raised to the power `root`. That share (`levels`) of scaled errors lies under each size."""

    spread: Spread | None
    levels: Floats
    sizes: Floats
    n_errors: int
    root: float = 1.0
    trend: Trend | None = None

    @classmethod
    def fit(cls, unseen: Rows, predictions: Floats, root: float, rng: np.random.Generator) -> "Intervals":
        kept = np.sort(rng.permutation(len(unseen))[:_MOST_ROWS])
        errors = np.abs(_rooted(unseen.y, root) - _rooted(predictions, root))[kept]
        rows = replace(unseen[kept], y=predictions[kept], time=None)
        trend = Trend.fit(errors, rows.y, exposure_of(rows), rows.weight)
        if trend is not None:
            errors = errors / trend(rows.y, exposure_of(rows))
        spread, relative = _cross_fitted(rows, errors, rng)
        sizes = (1 + _ROUNDED_UP) * quantiles(errors / relative, rows.weight, _LEVELS)
        return cls(spread, _LEVELS, sizes, len(kept), root, trend)

    def __call__(self, X: Floats, predictions: Floats, exposure: Floats, coverage: float) -> Floats:
        half = np.full(len(X), np.interp(coverage / most_coverage(self), self.levels, self.sizes))
        if self.trend is not None:
            half = half * self.trend(predictions, exposure)
        if self.spread is not None:
            half = half * self.spread(X, predictions)
        centre = _rooted(predictions, self.root)
        return _rooted(np.column_stack([centre - half, centre + half]), 1 / self.root)


def _rooted(values: Floats, power: float) -> Floats:
    return values if power == 1 else np.maximum(values, 0) ** power


AnyIntervals = Intervals | CountIntervals | AmountIntervals


def most_coverage(intervals: AnyIntervals) -> float:
    return intervals.n_errors / (intervals.n_errors + 1)


def intervals_by_target(
    unseen: Rows, predictions: Floats, family: Loss, root: float, rng: np.random.Generator
) -> tuple[AnyIntervals, ...]:
    """With an exposure they are for the total, whose spread does not grow in step with it."""
    exposure = exposure_of(unseen)
    unseen = replace(unseen, weight=unseen.weight / exposure)

    def of_target(y: Floats, totals: Floats) -> AnyIntervals:
        if family.is_poisson and y.any() and np.allclose(y, y.round(), rtol=1e-9, atol=1e-9):
            return CountIntervals.fit(y.round(), totals, exposure, unseen.weight)
        if not family.is_gaussian and np.count_nonzero(y) >= LEAST_AMOUNTS:
            return AmountIntervals.fit(y, totals, exposure, unseen.weight)
        return Intervals.fit(replace(unseen, y=y), totals, root, rng)

    return tuple(map(of_target, unseen.Y.T * exposure, predictions.reshape(len(unseen), -1).T * exposure))


def _cross_fitted(rows: Rows, sizes: Floats, rng: np.random.Generator) -> tuple[Spread | None, Floats]:
    """The spread, and each row's value of it from trees that have not seen that row.

    The target of `rows` is the prediction, so the features know nothing of the errors.
    """
    folds = splits(rows, np.inf, rng, _N_FOLDS) if len(rows) >= _LEAST_ROWS_FOR_A_SPREAD else []
    if len(folds) < 2 or not sizes.any():
        return None, np.ones(len(rows))
    features = Features.fit(rows)
    weight = rows.relative_weight
    scaling = Scaling.fit(rows.y[:, None], weight)
    if len(features) > _MOST_FEATURES:
        links = np.abs((weight * scaling(rows.y)) @ features(rows.X)).round(6)
        features = features[np.sort(np.argsort(-links, kind="stable")[:_MOST_FEATURES])]
    F = Spread(features, scaling, ()).inputs(rows.X, rows.y)
    excess = np.sqrt(sizes) / np.average(np.sqrt(sizes), weights=weight) - 1
    start = np.zeros(len(rows))
    try:
        grower = Grower(_TREES, Points(F, excess, weight, start), rng)
    except NoBoosting:
        warn(f"LightGBM did not load, so the intervals' widths do not follow the columns; {OPENMP_REMEDY}.")
        return None, np.ones(len(rows))
    trial = grower.trial(folds, [start] * len(folds))
    held = np.zeros(len(rows))
    held[np.concatenate([fold.test for fold in folds])] = np.concatenate(trial.scores)
    if advantage((excess - held) ** 2, excess**2, weight) < 0.5:
        return None, np.ones(len(rows))
    return Spread(features, scaling, tuple(grower.trees_of(trial))), _relative_spread(held)
