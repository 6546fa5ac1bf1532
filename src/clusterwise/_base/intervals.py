"""Quantiles and prediction intervals, from the errors on held-out rows.

For a Gaussian target they are conformal: each error is divided by a spread that depends on the row. The shape of a
count's or an amount's distribution changes with its mean, so a distribution is fitted to those instead.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize, stats

from clusterwise._core.arrays import with_ones
from clusterwise._core.notes import warn
from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling, quantiles
from clusterwise._data.exposure import exposure_of
from clusterwise._data.rows import Rows
from clusterwise._parts.boosting import OPENMP_REMEDY, Boosting, Grower
from clusterwise._parts.choice import advantage
from clusterwise._parts.features import Features
from clusterwise._parts.linear import Linear
from clusterwise._parts.links import LOG, LOGIT
from clusterwise._parts.loss import LEAST_MEAN, LOG_LOSS, SQUARED_ERROR, Loss
from clusterwise._parts.mixed_model import fit_mixed
from clusterwise._parts.smoothing import LEAST_INFORMATIVE, Points, Smooth
from clusterwise._parts.splits import splits
from clusterwise.exceptions import InputError

_MOST_ROWS = 10_000  # they place the 90% point to about 0.3%
_LEAST_ROWS_FOR_A_SPREAD = 60  # 20 for each fold; fewer get one width for all rows
_MOST_FEATURES = 32  # bounds the trees' time on a wide table
_LEAST_ROOT = 0.3  # of the typical one, so that no interval collapses
_TREES = Boosting(rate=0.1, most_trees=80, n_leaves=6, least_rows=12)
_N_FOLDS = 3
_TREND_SHARES = np.array([0.005, 0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 0.995])  # closer together where tails are long
_ROUNDED_UP = 1e-3  # so that no stored size is one row's error
# The levels at which quantiles of the errors are stored, so that any coverage can be had without the errors.
_LEVELS = np.concatenate([[1e-4, 1e-3], np.linspace(0.005, 0.995, 199), [1 - 1e-3, 1 - 1e-4]])
_LOGS = (-12.0, 12.0)  # of a dispersion: from practically 0 to practically infinite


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
        """The penalty is on the line's rise between knots, so it is flat unless the errors say otherwise."""
        if len(sizes) < _LEAST_ROWS_FOR_A_SPREAD or not sizes.any():
            return None
        roots = np.sqrt(sizes / sizes.mean()) + 1e-3  # so that a few large errors do not decide
        knots = np.unique(np.quantile(totals, _TREND_SHARES))
        ramps = np.tri(len(knots))[:, 1:]
        Z = np.column_stack([np.log(exposure), *(np.interp(totals, knots, ramp) for ramp in ramps.T)])
        coef = 2 * _ridge(Z, roots, weight, Loss("gamma", LOG, 2.0))
        return cls(knots, ramps @ coef[1:-1], float(coef[0]))

    def __call__(self, totals: Floats, exposure: Floats) -> Floats:
        return np.exp(np.interp(totals, self.knots, self.heights)) * exposure**self.exposure_power


@dataclass(frozen=True)
class Intervals:
    """For one target, raised to the power `root`. The scaled errors have these signed `sizes` as quantiles."""

    spread: Spread | None
    levels: Floats
    sizes: Floats
    n_errors: int
    root: float = 1.0
    trend: Trend | None = None

    @classmethod
    def fit(cls, held_out: Rows, predictions: Floats, root: float, rng: np.random.Generator) -> "Intervals":
        kept = np.sort(rng.permutation(len(held_out))[:_MOST_ROWS])
        errors = (_rooted(held_out.y, root) - _rooted(predictions, root))[kept]
        rows = replace(held_out[kept], y=predictions[kept], time=None)
        trend = Trend.fit(np.abs(errors), rows.y, exposure_of(rows), rows.weight)
        if trend is not None:
            errors = errors / trend(rows.y, exposure_of(rows))
        spread, relative = _cross_fitted(rows, np.abs(errors), rng)
        # A new error may lie beyond all of these, so each tail goes one rank farther out.
        outward = 0.5 + (_LEVELS - 0.5) * (len(kept) + 2) / len(kept)
        sizes = (1 + _ROUNDED_UP) * quantiles(errors / relative, rows.weight, outward)
        return cls(spread, _LEVELS, sizes, len(kept), root, trend)

    def quantiles(self, X: Floats, predictions: Floats, exposure: Floats, levels: Floats) -> Floats:
        scale = np.ones(len(X)) if self.trend is None else self.trend(predictions, exposure)
        if self.spread is not None:
            scale = scale * self.spread(X, predictions)
        errors = np.outer(scale, np.interp(levels, self.levels, self.sizes))
        return _rooted(_rooted(predictions, self.root)[:, None] + errors, 1 / self.root)

    def limits(self, X: Floats, predictions: Floats, exposure: Floats, coverage: float) -> Floats:
        return self.quantiles(X, predictions, exposure, equal_tails(coverage))


def equal_tails(coverage: float) -> Floats:
    """The levels of the two quantiles that enclose this share."""
    return np.array([1 - coverage, 1 + coverage]) / 2


def _rooted(values: Floats, power: float) -> Floats:
    return values if power == 1 else np.maximum(values, 0) ** power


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
    except InputError:
        warn(f"LightGBM did not load, so the intervals' widths do not follow the columns; {OPENMP_REMEDY}.")
        return None, np.ones(len(rows))
    members, scores = zip(*(grower.stopped_early(fold, start) for fold in folds), strict=True)
    held = np.zeros(len(rows))
    held[np.concatenate([fold.test for fold in folds])] = np.concatenate(scores)
    if advantage((excess - held) ** 2, excess**2, weight) < 0.5:
        return None, np.ones(len(rows))
    return Spread(features, scaling, members), _relative_spread(held)


def _ridge(Z: Floats, y: Floats, weight: Floats, loss: Loss) -> Floats:
    """The slopes and then the intercept of a generalised linear model, with an empirical Bayes penalty."""
    scaling = Scaling.fit(Z, weight)
    *slopes, level = fit_mixed(scaling(Z), [], y, weight / weight.mean(), loss, is_ridge=True).coef
    line = Linear(np.array(slopes), level).unscaled(scaling)
    return np.append(line.coef, line.intercept)


def _inputs(totals: Floats, exposure: Floats) -> Floats:
    return np.log(np.column_stack([np.maximum(totals, LEAST_MEAN), exposure]))


@dataclass(frozen=True)
class LogLinear:
    """In the logarithms of the predicted total and of the exposure. It is flat beyond their `ends` (2, 2)."""

    coef: Floats
    ends: Floats

    @classmethod
    def fit(cls, inputs: Floats, y: Floats, weight: Floats, loss: Loss) -> "LogLinear":
        margin = np.ptp(inputs, axis=0) / 2
        return cls(
            _ridge(inputs, y, weight, loss), np.array([inputs.min(axis=0) - margin, inputs.max(axis=0) + margin])
        )

    def __call__(self, inputs: Floats) -> Floats:
        return with_ones(np.clip(inputs, *self.ends)) @ self.coef


@dataclass(frozen=True)
class CountIntervals:
    """Negative binomial, with a variance of mean * (1 + a + b * mean) for the `dispersion` (a, b).

    The `calibration` is the log of the mean count over the predicted one.
    """

    calibration: LogLinear
    dispersion: Floats
    n_errors: int

    @classmethod
    def fit(cls, y: Floats, totals: Floats, exposure: Floats, weight: Floats) -> "CountIntervals":
        totals = np.maximum(totals, LEAST_MEAN)
        inputs = _inputs(totals, exposure)
        calibration = LogLinear.fit(inputs, y / totals, weight * totals, Loss("poisson", LOG, 1.0))
        means = totals * LOG.inverse(calibration(inputs))

        def cost(logs: Floats) -> float:
            return -float(np.average(_counts(means, np.exp(logs)).logpmf(y), weights=weight))

        best = optimize.minimize(cost, np.log([0.5, 0.5 / (1 + means.mean())]), bounds=[_LOGS] * 2)
        return cls(calibration, np.exp(best.x), len(y))

    def _distribution(self, totals: Floats, exposure: Floats) -> Any:
        means = np.maximum(totals, LEAST_MEAN) * LOG.inverse(self.calibration(_inputs(totals, exposure)))
        return _counts(means, self.dispersion)

    def quantiles(self, X: Floats, totals: Floats, exposure: Floats, levels: Floats) -> Floats:
        return np.asarray(self._distribution(totals, exposure).ppf(levels[:, None]).T)

    def limits(self, X: Floats, totals: Floats, exposure: Floats, coverage: float) -> Floats:
        counts = self._distribution(totals, exposure)
        low = counts.ppf((1 - coverage) / 2)
        # What the lower tail leaves unused of its share goes to the upper one.
        return np.column_stack([low, counts.ppf(coverage + counts.cdf(low - 1))])


def _counts(means: Floats, dispersion: Floats) -> Any:
    excess = dispersion[0] + dispersion[1] * means
    return stats.nbinom(means / excess, 1 / (1 + excess))


@dataclass(frozen=True)
class AmountIntervals:
    """An amount is above 0 with the log odds `paid`, or always. Its log then lies about that of the predicted total.

    It does so by `centre` + exp(`scale`) times one of the `errors`, which are the quantiles at those `levels`.
    """

    paid: LogLinear | None
    centre: LogLinear
    scale: LogLinear
    levels: Floats
    errors: Floats
    n_errors: int

    @classmethod
    def fit(cls, y: Floats, totals: Floats, exposure: Floats, weight: Floats) -> "AmountIntervals":
        inputs = _inputs(totals, exposure)
        is_paid = y > 0
        paid = None if is_paid.all() else LogLinear.fit(inputs, is_paid.astype(float), weight, LOG_LOSS)
        inputs = inputs[is_paid]
        weight = weight[is_paid]
        errors = np.log(y[is_paid]) - inputs[:, 0]
        centre = LogLinear.fit(inputs, errors, weight, SQUARED_ERROR)
        errors = errors - centre(inputs)
        scale = LogLinear.fit(inputs, np.abs(errors) + 1e-12, weight, Loss("gamma", LOG, 2.0))
        errors = quantiles(errors / LOG.inverse(scale(inputs)), weight, _LEVELS)
        return cls(paid, centre, scale, _LEVELS, errors, len(y))

    def quantiles(self, X: Floats, totals: Floats, exposure: Floats, levels: Floats) -> Floats:
        return self._at(_inputs(totals, exposure), self._outward(levels))

    def limits(self, X: Floats, totals: Floats, exposure: Floats, coverage: float) -> Floats:
        inputs = _inputs(totals, exposure)
        tail = self._outward(equal_tails(coverage))[0]
        # Where the zeros fill the lower tail, the interval holds them all, and the upper tail gets the whole share.
        return self._at(inputs, np.where(self._unpaid(inputs) > tail, [0, 1 - 2 * tail], [tail, 1 - tail]))

    def _outward(self, levels: Floats) -> Floats:
        """A new error may lie beyond all of those that were seen."""
        return np.clip(0.5 + (levels - 0.5) * (self.n_errors + 1) / self.n_errors, 0, 1)

    def _unpaid(self, inputs: Floats) -> Floats:
        return np.zeros((len(inputs), 1)) if self.paid is None else LOGIT.inverse(-self.paid(inputs))[:, None]

    def _at(self, inputs: Floats, levels: Floats) -> Floats:
        unpaid = self._unpaid(inputs)
        among_paid = (levels - unpaid) / np.maximum(1 - unpaid, 1e-12)
        errors = np.interp(among_paid, self.levels, self.errors) * LOG.inverse(self.scale(inputs))[:, None]
        return np.where(among_paid > 0, LOG.inverse((inputs[:, 0] + self.centre(inputs))[:, None] + errors), 0)


AnyIntervals = Intervals | CountIntervals | AmountIntervals


def most_coverage(intervals: AnyIntervals) -> float:
    return (intervals.n_errors - 1) / (intervals.n_errors + 1)


def intervals_by_target(
    held_out: Rows, predictions: Floats, family: Loss, root: float, rng: np.random.Generator
) -> tuple[AnyIntervals, ...]:
    """With an exposure they are for the total, whose spread does not grow in step with it."""
    exposure = exposure_of(held_out)
    held_out = replace(held_out, weight=held_out.weight / exposure)

    def of_target(y: Floats, totals: Floats) -> AnyIntervals:
        if family.is_poisson and y.any() and np.allclose(y, y.round(), rtol=1e-9, atol=1e-9):
            return CountIntervals.fit(y.round(), totals, exposure, held_out.weight)
        if not family.is_gaussian and np.count_nonzero(y) >= LEAST_INFORMATIVE:
            return AmountIntervals.fit(y, totals, exposure, held_out.weight)
        return Intervals.fit(replace(held_out, y=y), totals, root, rng)

    return tuple(map(of_target, held_out.Y.T * exposure, predictions.reshape(len(held_out), -1).T * exposure))
