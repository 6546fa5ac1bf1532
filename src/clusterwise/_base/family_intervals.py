"""Intervals for counts and amounts. Their shape changes with the mean, so each has a distribution of the held rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, stats

from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling, quantiles
from clusterwise._parts.linear import Linear
from clusterwise._parts.links import LOG, LOGIT
from clusterwise._parts.loss import LEAST_MEAN, LOG_LOSS, SQUARED_ERROR, Loss
from clusterwise._parts.mixed_model import fit_mixed

_LEVELS = np.concatenate([[1e-4, 1e-3], np.linspace(0.005, 0.995, 199), [1 - 1e-3, 1 - 1e-4]])
_LOGS = (-12.0, 12.0)  # of a dispersion: from as good as none to all but endless
LEAST_AMOUNTS = 30  # held rows above 0; fewer show no distribution


def _inputs(totals: Floats, exposure: Floats) -> Floats:
    return np.log(np.column_stack([np.maximum(totals, LEAST_MEAN), exposure]))


@dataclass(frozen=True)
class Line:
    """In the logarithms of the predicted total and of the exposure. It is flat beyond their `ends` (2, 2)."""

    coef: Floats
    ends: Floats

    @classmethod
    def fit(cls, inputs: Floats, y: Floats, weight: Floats, loss: Loss) -> "Line":
        scaling = Scaling.fit(inputs, weight)
        *slopes, level = fit_mixed(scaling(inputs), [], y, weight / weight.mean(), loss, is_ridge=True).coef
        line = Linear(np.array(slopes), level).unscaled(scaling)
        margin = np.ptp(inputs, axis=0) / 2
        return cls(
            np.append(line.coef, line.intercept), np.array([inputs.min(axis=0) - margin, inputs.max(axis=0) + margin])
        )

    def __call__(self, inputs: Floats) -> Floats:
        return with_ones(np.clip(inputs, *self.ends)) @ self.coef


@dataclass(frozen=True)
class CountIntervals:
    """Negative binomial, with a variance of mean * (1 + a + b * mean) for the `dispersion` (a, b).

    The `calibration` is the log of the mean count over the predicted one.
    """

    calibration: Line
    dispersion: Floats
    n_errors: int

    @classmethod
    def fit(cls, y: Floats, totals: Floats, exposure: Floats, weight: Floats) -> "CountIntervals":
        totals = np.maximum(totals, LEAST_MEAN)
        inputs = _inputs(totals, exposure)
        calibration = Line.fit(inputs, y / totals, weight * totals, Loss("poisson", LOG, 1.0))
        means = totals * LOG.inverse(calibration(inputs))

        def cost(logs: Floats) -> float:
            return -float(np.average(_counts(means, np.exp(logs)).logpmf(y), weights=weight))

        best = optimize.minimize(cost, np.log([0.5, 0.5 / (1 + means.mean())]), bounds=[_LOGS] * 2)
        return cls(calibration, np.exp(best.x), len(y))

    def __call__(self, X: Floats, totals: Floats, exposure: Floats, coverage: float) -> Floats:
        means = np.maximum(totals, LEAST_MEAN) * LOG.inverse(self.calibration(_inputs(totals, exposure)))
        counts = _counts(means, self.dispersion)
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

    paid: Line | None
    centre: Line
    scale: Line
    levels: Floats
    errors: Floats
    n_errors: int

    @classmethod
    def fit(cls, y: Floats, totals: Floats, exposure: Floats, weight: Floats) -> "AmountIntervals":
        inputs = _inputs(totals, exposure)
        is_paid = y > 0
        paid = None if is_paid.all() else Line.fit(inputs, is_paid.astype(float), weight, LOG_LOSS)
        inputs = inputs[is_paid]
        weight = weight[is_paid]
        errors = np.log(y[is_paid]) - inputs[:, 0]
        centre = Line.fit(inputs, errors, weight, SQUARED_ERROR)
        errors = errors - centre(inputs)
        scale = Line.fit(inputs, np.abs(errors) + 1e-12, weight, Loss("gamma", LOG, 2.0))
        errors = quantiles(errors / LOG.inverse(scale(inputs)), weight, _LEVELS)
        return cls(paid, centre, scale, _LEVELS, errors, len(y))

    def __call__(self, X: Floats, totals: Floats, exposure: Floats, coverage: float) -> Floats:
        inputs = _inputs(totals, exposure)
        unpaid = np.zeros(len(X)) if self.paid is None else LOGIT.inverse(-self.paid(inputs))
        tail = max(1 - coverage * (self.n_errors + 1) / self.n_errors, 0) / 2
        # Where the zeros fill the lower tail, the interval holds them all, and the upper tail gets the whole share.
        levels = np.where(unpaid[:, None] > tail, [0, 1 - 2 * tail], [tail, 1 - tail])
        among_paid = (levels - unpaid[:, None]) / np.maximum(1 - unpaid[:, None], 1e-12)
        errors = np.interp(among_paid, self.levels, self.errors) * LOG.inverse(self.scale(inputs))[:, None]
        return np.where(among_paid > 0, LOG.inverse((inputs[:, 0] + self.centre(inputs))[:, None] + errors), 0)
