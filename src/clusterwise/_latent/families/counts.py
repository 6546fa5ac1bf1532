"""Families for counts."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, ClassVar

import numpy as np
from scipy import special, stats

from clusterwise._core.types import Floats
from clusterwise._latent.families.base import Derivatives, Family
from clusterwise._parts.links import LOG, LOG_RANGE
from clusterwise.exceptions import InputError


@dataclass(frozen=True)
class Poisson(Family):
    """For counts, with a log link."""

    name = "poisson"
    link_name = "log mean"
    mean_link = LOG
    is_discrete = True
    has_unitless_predictors = True

    def allows(self, y: Floats) -> Any:
        return (y >= 0) & (y % 1 == 0)

    def link(self, y: Floats) -> Any:
        return np.log(y + 0.5)

    def mean(self, *theta: Floats) -> Any:
        return LOG.inverse(theta[0])

    def distribution(self, *theta: Floats) -> Any:
        return stats.poisson(LOG.inverse(theta[0]))

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        return y * np.minimum(theta[0], LOG_RANGE[1]) - LOG.inverse(theta[0]) - special.gammaln(y + 1)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        mean = LOG.inverse(theta[0])
        return [y - mean], {(0, 0): -mean}


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """For counts whose variance is mean + mean² / size."""

    name = "negative_binomial"
    extras = ("size",)
    has_log_extras = True

    def mean(self, *theta: Floats) -> Any:
        return LOG.inverse(theta[0])

    def distribution(self, *theta: Floats) -> Any:
        return stats.nbinom(np.exp(theta[1]), special.expit(theta[1] - theta[0]))

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        size = np.exp(theta[1])
        log_odds = theta[0] - theta[1]
        return y * log_odds - (y + size) * np.logaddexp(0, log_odds) - special.betaln(size, y + 1) - np.log(y + size)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        size = np.exp(theta[1])
        log_odds = theta[0] - theta[1]
        share = special.expit(log_odds)
        by_mean = y - (y + size) * share
        curvature = (y + size) * share * (1 - share)
        digammas, trigammas = _gamma_differences(y, size)
        rest = size * (digammas - np.logaddexp(0, log_odds))
        bend = size**2 * trigammas + rest + 2 * size * share - curvature
        return [by_mean, rest - by_mean], {(0, 0): -curvature, (0, 1): curvature - size * share, (1, 1): bend}


def _gamma_differences(y: Floats, size: Floats) -> tuple[Floats, Floats]:
    """Digamma and trigamma at y + size, minus those at size. They are slow, so each distinct count is done once."""
    counts, place = np.unique(y, return_inverse=True) if np.shape(size)[-1:] == (1,) else (y, slice(None))
    digammas = special.digamma(counts + size) - special.digamma(size)
    trigammas = special.zeta(2, counts + size) - special.zeta(2, size)
    return digammas[..., place], trigammas[..., place]


@dataclass(frozen=True)
class ZeroInflated(Family):
    """A share of certain zeros among counts. Its log odds follow the rate in `theta`, as an extra or a predictor."""

    has_zero_equation: bool = False
    counts: ClassVar[Poisson]
    link_name = "log rate"
    mean_link = LOG
    is_discrete = True
    has_unitless_predictors = True

    @property
    def extras(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.counts.extras if self.has_zero_equation else ("zero share", *self.counts.extras)

    @property
    def n_predictors(self) -> int:  # type: ignore[override]
        return 2 if self.has_zero_equation else 1

    @property
    def n_mean_predictors(self) -> int:
        return 1

    def equation_names(self, targets: list[str]) -> list[str]:
        names = super().equation_names(targets)
        return [*names, f"logit zero share({targets[0]})"] if self.has_zero_equation else names

    def allows(self, y: Floats) -> Any:
        return self.counts.allows(y)

    def link(self, y: Floats) -> Any:
        rate = self.counts.link(y)
        return np.array([rate, np.where(y == 0, 0.0, -2.0)]) if self.has_zero_equation else rate

    def mean(self, *theta: Floats) -> Any:
        return special.expit(-theta[1]) * LOG.inverse(theta[0])

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        rate, zero_odds, *others = theta
        counted = self.counts.log_density(y, rate, *others)
        return np.where(y == 0, np.logaddexp(zero_odds, counted), counted) + special.log_expit(-zero_odds)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        rate, zero_odds, *others = theta
        slopes, curvatures = self.counts.derivatives(y, rate, *others)
        share = special.expit(zero_odds)
        certain = np.where(y == 0, special.expit(zero_odds - self.counts.log_density(np.zeros(1), rate, *others)), 0)
        variance = certain * (1 - certain)
        places = [0, *range(2, len(theta))]  # in theta, of the counts' own parameters
        first = [(1 - certain) * slope for slope in slopes]
        first.insert(1, certain - share)
        second = {(1, 1): variance - share * (1 - share)}
        for place, slope in zip(places, slopes, strict=True):
            second[min(place, 1), max(place, 1)] = -variance * slope
        for i, j in combinations_with_replacement(range(len(slopes)), 2):
            second[places[i], places[j]] = (1 - certain) * curvatures[i, j] + variance * slopes[i] * slopes[j]
        return first, second

    def cdf(self, y: Floats, theta: list[Floats], trials: Floats) -> Any:
        rate, zero_odds, *others = theta
        counted = self.counts.cdf(y, [rate, *others], trials)
        return special.expit(zero_odds) * (y >= 0) + special.expit(-zero_odds) * counted

    def sample(self, theta: list[Floats], trials: Floats, rng: np.random.Generator) -> Any:
        rate, zero_odds, *others = theta
        return self.counts.sample([rate, *others], trials, rng) * (rng.random(rate.shape) > special.expit(zero_odds))

    def shown(self, extras: Floats) -> dict[str, float]:
        if self.has_zero_equation:
            return self.counts.shown(extras)
        return {"zero share": float(special.expit(extras[0])), **self.counts.shown(extras[1:])}


@dataclass(frozen=True)
class ZeroInflatedPoisson(ZeroInflated):
    """Each class has its own share of certain zeros. The equation is that of the other rows' rate."""

    name = "zero_inflated_poisson"
    counts = Poisson()


@dataclass(frozen=True)
class ZeroInflatedNegativeBinomial(ZeroInflated):
    """Each class has its own share of certain zeros, and its other rows are negative binomial."""

    name = "zero_inflated_negative_binomial"
    counts = NegativeBinomial()


def with_zero_equation(family: Family) -> Family:
    if not isinstance(family, ZeroInflated):
        raise InputError("zero_features need the family 'zero_inflated_poisson' or 'zero_inflated_negative_binomial'.")
    return replace(family, has_zero_equation=True)
