"""Shrunken effects: a column's many levels as random effects, whose variance is estimated by empirical Bayes.

Integrating them out has no closed form in a mixture, so the fit maximises a variational lower bound. Each effect has a
normal posterior of its own. A row's log density in a class is averaged over that posterior, and the log-likelihood
loses the posteriors' divergence from the prior. A penalty alone would not do: a narrow class could then fit one row of
each level exactly. For one Gaussian class and one such column, the bound is the likelihood of a linear mixed model.

If an input is correlated with the effects, shrinking them would bias its slope. So the prior's mean is a regression on
the levels' averages of such inputs (Mundlak, 1978), and their slopes come from within the levels.

References: Y. Mundlak (1978), On the pooling of time series and cross section data, Econometrica 46, 69-85.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg, stats
from scipy.optimize import minimize_scalar

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._latent.design.layout import RANK_TOLERANCE

_FIRST_VARIANCE = 0.1  # on the scale of logs, or of a standardised target
_LEAST_SHARE = 1e-6  # a shrinkage factor below which the effects are practically 0
_MOST_GROWTH = 10.0  # of the variance in one step, as the quadratic approximation is only local
_GREATEST_VARIANCE = 1e3  # where the levels separate the target, it would grow without end
SIGNIFICANCE = 0.01  # of the screening tests, which only decide what is worth modelling
_GRID = 30  # variances that are tried before the best is refined


@dataclass(frozen=True)
class ShrunkenLevels:
    """The `known` levels of a `column` of X. The first has no term, and the others have the layout's `terms`.

    An effect is a coefficient times its entry of `factors`. Each predictor of the mean has a prior variance in
    `variances`, and a row of `posterior_variances`. An effect exceeds its posterior mean by its entry of
    `mean_corrections`, so that the equation gives the target's mean under a nonlinear link. Where a predictor
    `is_null`, all its effects are 0.

    The orthonormal Mundlak `trends` (levels, any) are not shrunk. That part of the effects has the `trend_variances`.
    """

    column: int
    known: Integers
    terms: Integers
    factors: Floats
    variances: Floats
    posterior_variances: Floats
    mean_corrections: Floats
    is_null: Mask
    trends: Floats
    trend_variances: Floats

    @classmethod
    def first(cls, column: int, known: Integers, terms: Integers, factors: Floats, trends: Floats, M: int) -> Self:
        """For M predictors. Each posterior starts as if its level had ten times the prior's information."""
        variances = np.full(M, _FIRST_VARIANCE)
        posteriors = np.full((M, len(known)), _FIRST_VARIANCE / 10), np.zeros((M, len(known)))
        return cls(column, known, terms, factors, variances, *posteriors, np.zeros(M, bool), trends, np.zeros(M))

    def cells(self, X: Floats) -> Integers:
        """Each row's position among the known levels, or the one after them."""
        codes = X[:, self.column]
        return np.where(np.isin(codes, self.known), np.searchsorted(self.known, codes), len(self.known))

    def moments(self, cells: Integers, is_new: bool) -> Floats:
        """Each row's posterior variance and mean correction. In new rows, an unknown level has the prior's variance."""
        table = np.zeros((2, len(self.variances), len(self.known) + 1))
        table[:, :, :-1] = self.posterior_variances, self.mean_corrections
        table[0, :, -1] = (self.variances + self.trend_variances) * is_new
        return table.take(cells, axis=2)

    def _effects(self, coef: Floats) -> Floats:
        """The posterior means (predictors, levels), from one class's coefficients. The intercept has their mean."""
        means = -self.mean_corrections
        means[:, 1:] += coef[: len(means), self.terms] * self.factors
        return np.asarray(means - means.mean(axis=1, keepdims=True))

    def means(self, coef: Floats) -> Floats:
        """The posterior means minus their trends."""
        effects = self._effects(coef)
        return effects - effects @ self.trends @ self.trends.T

    def divergence(self, coef: Floats) -> float:
        """The Kullback-Leibler divergence of the posteriors from the prior."""
        shares = self.posterior_variances / self.variances[:, None]
        return float((self.means(coef) ** 2 / self.variances[:, None] + shares - 1 - np.log(shares)).sum() / 2)

    def gradient(self, coef: Floats) -> Floats:
        """Minus the divergence's gradient (predictors, terms)."""
        return -self.means(coef)[:, 1:] * self.factors / self.variances[:, None]

    @property
    def centring(self) -> Floats:
        """The divergence's curvature (terms, terms) under a variance of 1."""
        along_trends = self.trends[1:] @ self.trends[1:].T
        return (np.eye(len(self.terms)) - 1 / len(self.known) - along_trends) * np.outer(self.factors, self.factors)

    def refitted(self, coef: Floats, sums: Floats, is_curved: Mask, least_evidence: float) -> "ShrunkenLevels":
        """Update the variances. The effects are null unless twice their log Bayes factor exceeds `least_evidence`.

        `sums` (3, predictors, levels) are each effect's expected gradient and curvature, and its gradient at the mean.
        """
        slopes, curvatures, plain_slopes = sums
        curvatures = np.maximum(curvatures, 1e-12)
        totals = slopes + curvatures * self.means(coef)
        found = [
            _likeliest_variance(*each, least_evidence) for each in zip(totals, curvatures, self.variances, strict=True)
        ]
        variances, is_null = map(np.array, zip(*found, strict=True))
        posterior_variances = 1 / (curvatures + 1 / variances[:, None])
        moved = self.mean_corrections + (plain_slopes - slopes) / curvatures
        mean_corrections = np.clip(moved, -posterior_variances / 2, posterior_variances / 2)
        mean_corrections *= is_curved[: len(mean_corrections), None]
        of_trends = ((self._effects(coef) @ self.trends) ** 2).sum(axis=1) / len(self.known)
        return replace(
            self,
            variances=variances,
            posterior_variances=posterior_variances,
            mean_corrections=mean_corrections,
            is_null=is_null,
            trend_variances=of_trends,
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
    totals = np.reshape([sums_by(cells, weight * z, len(known)) for z in Z.T], (-1, len(known)))
    averages = (totals / (mass + 1e-300)).T
    between = mass @ averages**2
    within = weight @ (Z - averages[cells]) ** 2
    df = max(np.count_nonzero(mass) - 1, 1), max(len(Z) - np.count_nonzero(mass), 1)
    differs = between / df[0] > stats.f.isf(SIGNIFICANCE, *df) * within / df[1]
    chosen = averages[:, differs & (within > RANK_TOLERANCE * between)]
    return linalg.orth(chosen - chosen.mean(axis=0)) if chosen.size else chosen


def _likeliest_variance(
    totals: Floats, curvatures: Floats, present: float, least_evidence: float
) -> tuple[float, bool]:
    """The best prior variance, and whether it is 0. Each level's log-likelihood is `totals` u - `curvatures` u² / 2."""

    def deviance(log_variance: float) -> float:
        variance = np.exp(log_variance)
        return float((np.log1p(curvatures * variance) - totals**2 / (curvatures + 1 / variance)).sum())

    greatest = min(_MOST_GROWTH * max(present, 1 / curvatures.mean()), _GREATEST_VARIANCE)
    least = _LEAST_SHARE * min(1 / curvatures.mean(), greatest)
    grid, step = np.linspace(np.log(least), np.log(greatest), _GRID, retstep=True)
    near = min(grid, key=deviance)
    best = minimize_scalar(deviance, bounds=np.clip([near - step, near + step], grid[0], grid[-1]))
    return (float(np.exp(best.x)), False) if -best.fun > least_evidence else (least, True)
