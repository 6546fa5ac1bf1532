"""The effects of a column's many levels as draws from one normal distribution, which the likelihood integrates out.

The integral has no closed form in a mixture, so the fit raises its variational lower bound. Each effect has a normal
posterior of its own. A row's log density in a class is averaged over that posterior, and the log-likelihood loses the
posteriors' divergence from the prior. A penalty alone would not do: a narrow class could then fit one row of each
level exactly. For one Gaussian class and one such column, the bound is the likelihood of a linear mixed model.

Where an input differs between the levels, its slope would take up what shrinking leaves of their effects. So the
distribution's mean follows the levels' averages of such inputs, and the slopes come from within the levels.

References: Y. Mundlak (1978), On the pooling of time series and cross section data, Econometrica 46, 69-85.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, stats
from scipy.optimize import minimize_scalar

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by

_FIRST_VARIANCE = 0.1  # on the scale of logs, or of a standardised target
_FIRST_DOUBT = 0.01
_LEAST_SHARE = 1e-6  # of an average level's own estimate, that its effect keeps: as good as none
_MOST_GROWTH = 10.0  # of the variance in one step, beyond which a quadratic is no guide
_GREATEST_VARIANCE = 1e3  # where the levels separate the target, it would grow without end
SIGNIFICANCE = 0.01  # a p-value: averages that differ no more than this cannot go with the effects enough to matter
_LEAST_WITHIN = 1e-9  # of a term's variance: with less it is a trait of the levels, whose slope lies between them
_GRID = 30  # variances that are tried before the best is polished


@dataclass(frozen=True)
class ShrunkenLevels:
    """The `known` levels of a `column` of X. The first has no term, and the others have the layout's `terms`.

    An effect is a coefficient times its entry of `factors`. Each predictor of the mean has its prior's variance in
    `variances`, and a row of posterior variances in `doubts`. An effect exceeds its posterior mean by its entry of
    `lifts`, so that under a curved link the equation gives the mean. Where a predictor `is_idle`, all are as good as 0.

    Along the orthonormal `trends` (levels, any) the effects are free. That part of them has the `trend_variances`.
    """

    column: int
    known: Integers
    terms: Integers
    factors: Floats
    variances: Floats
    doubts: Floats
    lifts: Floats
    is_idle: Mask
    trends: Floats
    trend_variances: Floats

    @classmethod
    def first(
        cls, column: int, known: Integers, terms: Integers, factors: Floats, trends: Floats, n_predictors: int
    ) -> "ShrunkenLevels":
        shape = n_predictors, len(known)
        state = np.full(n_predictors, _FIRST_VARIANCE), np.full(shape, _FIRST_DOUBT), np.zeros(shape)
        return cls(
            column, known, terms, factors, *state, np.zeros(n_predictors, dtype=bool), trends, np.zeros(n_predictors)
        )

    def cells(self, X: Floats) -> Integers:
        """Each row's position among the known levels, or the one after them."""
        codes = X[:, self.column]
        return np.where(np.isin(codes, self.known), np.searchsorted(self.known, codes), len(self.known))

    def _effects(self, coef: Floats) -> Floats:
        """The posterior means (predictors, levels), from one class's coefficients. The intercept has their mean."""
        means = -self.lifts
        means[:, 1:] += coef[: len(means), self.terms] * self.factors
        return np.asarray(means - means.mean(axis=1, keepdims=True))

    def means(self, coef: Floats) -> Floats:
        """Less their trends."""
        effects = self._effects(coef)
        return effects - effects @ self.trends @ self.trends.T

    def divergence(self, coef: Floats) -> float:
        """Kullback and Leibler's, of the posteriors from the prior."""
        shares = self.doubts / self.variances[:, None]
        return float((self.means(coef) ** 2 / self.variances[:, None] + shares - 1 - np.log(shares)).sum() / 2)

    def pull(self, coef: Floats) -> Floats:
        """Minus the divergence's gradient (predictors, terms)."""
        return -self.means(coef)[:, 1:] * self.factors / self.variances[:, None]

    @property
    def centring(self) -> Floats:
        """The divergence's curvature (terms, terms) under a variance of 1."""
        along_trends = self.trends[1:] @ self.trends[1:].T
        return (np.eye(len(self.terms)) - 1 / len(self.known) - along_trends) * np.outer(self.factors, self.factors)

    def refitted(self, coef: Floats, sums: Floats, is_curved: Mask, least_evidence: float) -> "ShrunkenLevels":
        """`sums` (3, predictors, levels) are the slope and the curvature along each effect, and the equation's slope.

        The effects are idle unless twice the log of their Bayes factor is over `least_evidence`.
        """
        slopes, bends, plain_slopes = sums
        bends = np.maximum(bends, 1e-12)
        totals = slopes + bends * self.means(coef)
        found = [_likeliest_variance(*each, least_evidence) for each in zip(totals, bends, self.variances, strict=True)]
        variances, is_idle = map(np.array, zip(*found, strict=True))
        doubts = 1 / (bends + 1 / variances[:, None])
        lifts = np.clip(self.lifts + (plain_slopes - slopes) / bends, -doubts / 2, doubts / 2)
        lifts *= is_curved[: len(lifts), None]
        of_trends = ((self._effects(coef) @ self.trends) ** 2).sum(axis=1) / len(self.known)
        return replace(
            self, variances=variances, doubts=doubts, lifts=lifts, is_idle=is_idle, trend_variances=of_trends
        )


def trends_of(codes: Floats, known: Integers, Z: Floats, weight: Floats) -> Floats:
    """A basis of the levels' averages of those terms Z (n, d) that vary both between the levels and within them.

    The target has no say in this choice, so it costs the slopes' intervals none of their coverage.
    """
    is_known = np.isin(codes, known)
    cells = np.searchsorted(known, codes[is_known])
    Z = Z[is_known] - np.average(Z[is_known], axis=0, weights=weight[is_known])
    weight = weight[is_known]
    mass = sums_by(cells, weight, len(known))
    averages = (
        np.reshape([sums_by(cells, weight * z, len(known)) for z in Z.T], (-1, len(known))).T / (mass + 1e-300)[:, None]
    )
    between = mass @ averages**2
    within = weight @ (Z - averages[cells]) ** 2
    df = max(np.count_nonzero(mass) - 1, 1), max(len(Z) - np.count_nonzero(mass), 1)
    differs = between / df[0] > stats.f.isf(SIGNIFICANCE, *df) * within / df[1]
    chosen = averages[:, differs & (within > _LEAST_WITHIN * between)]
    return linalg.orth(chosen - chosen.mean(axis=0)) if chosen.size else chosen


def _likeliest_variance(totals: Floats, bends: Floats, present: float, least_evidence: float) -> tuple[float, bool]:
    """And whether it is as good as 0. Each level's log-likelihood is `totals` × u - `bends` × u² / 2."""

    def deviance(log_variance: float) -> float:
        variance = np.exp(log_variance)
        return float((np.log1p(bends * variance) - totals**2 / (bends + 1 / variance)).sum())

    greatest = min(_MOST_GROWTH * max(present, 1 / bends.mean()), _GREATEST_VARIANCE)
    least = _LEAST_SHARE * min(1 / bends.mean(), greatest)
    grid, step = np.linspace(np.log(least), np.log(greatest), _GRID, retstep=True)
    near = min(grid, key=deviance)
    best = minimize_scalar(deviance, bounds=np.clip([near - step, near + step], grid[0], grid[-1]))
    return (float(np.exp(best.x)), False) if -best.fun > least_evidence else (least, True)


def of_rows(by_level: Floats, cells: Integers, unknown: Floats | float = 0.0) -> Floats:
    """From (predictors, levels) to (predictors, n)."""
    table = np.empty((len(by_level), by_level.shape[1] + 1))
    table[:, :-1] = by_level
    table[:, -1] = unknown
    return table.take(cells, axis=1)
