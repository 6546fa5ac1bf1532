"""The distributions that a latent class can give its target."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import special, stats

from clusterwise._core.types import Floats
from clusterwise._latent.family import Derivatives, Family
from clusterwise.exceptions import InputError

_HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)


def _exp(eta: Floats) -> Floats:
    return np.exp(np.clip(eta, -300, 100))


@dataclass(frozen=True)
class Gaussian(Family):
    """Several targets are independent within a class, each with its own standard deviation."""

    n_targets: int = 1
    link_name = ""
    is_location_scale = True

    @property
    def extras(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("sigma",) if self.n_targets == 1 else tuple(f"sigma {j}" for j in range(self.n_targets))

    @property
    def n_predictors(self) -> int:
        return self.n_targets

    def for_targets(self, n_targets: int) -> Family:
        return Gaussian(n_targets)

    def response(self, Y: Floats, trials: Floats) -> Floats:
        return Y.T

    def link(self, y: Floats) -> Any:
        return y

    def mean(self, *theta: Floats) -> Any:
        return np.array(theta[: self.n_targets])

    def distribution(self, *theta: Floats) -> Any:
        return stats.norm(self.mean(*theta), np.exp(theta[self.n_targets :]))

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        parts = zip(y, theta[: len(y)], theta[len(y) :], strict=True)
        return sum(((own - mean) * np.exp(-scale)) ** 2 * -0.5 - (scale + _HALF_LOG_TAU) for own, mean, scale in parts)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        q = len(y)
        by_mean = []
        by_scale = []
        second: dict[tuple[int, int], Any] = {}
        for j in range(q):
            precision = np.exp(-2 * theta[q + j])
            residual = y[j] - theta[j]
            by_mean.append(residual * precision)
            square = residual * by_mean[j]
            by_scale.append(square - 1)
            second |= {(j, j): -precision, (j, q + j): -2 * by_mean[j], (q + j, q + j): -2 * square}
        return by_mean + by_scale, second

    def shown(self, extras: Floats) -> dict[str, float]:
        return super().shown(np.exp(extras))


@dataclass(frozen=True)
class StudentT(Family):
    """Heavy tails, so that outliers neither pull the line nor claim a class. `sigma` is the scale."""

    df: float = 4.0
    extras = ("sigma",)
    link_name = ""
    is_location_scale = True

    def __post_init__(self) -> None:
        if not 1 < self.df < np.inf:
            raise InputError(f"df must be a number above 1, not {self.df!r}.")

    def link(self, y: Floats) -> Any:
        return y

    def mean(self, *theta: Floats) -> Any:
        return theta[0]

    def distribution(self, *theta: Floats) -> Any:
        return stats.t(self.df, theta[0], np.exp(theta[1]))

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        constant = -special.betaln(self.df / 2, 0.5) - np.log(self.df) / 2
        return constant - theta[1] - (self.df + 1) / 2 * np.log1p(((y - theta[0]) * np.exp(-theta[1])) ** 2 / self.df)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        residual = y - theta[0]
        width = self.df * np.exp(2 * theta[1])
        total = width + residual**2
        pull = (self.df + 1) * residual / total
        bend = -2 * width / total
        second = {(0, 0): (self.df + 1) * (bend + 1) / total, (0, 1): pull * bend, (1, 1): pull * residual * bend}
        return [pull, pull * residual - 1], second

    def shown(self, extras: Floats) -> dict[str, float]:
        return super().shown(np.exp(extras))


@dataclass(frozen=True)
class Gamma(Family):
    """For positive amounts, with a log link."""

    extras = ("shape",)
    link_name = "log mean"

    def link(self, y: Floats) -> Any:
        return np.log(y)

    def mean(self, *theta: Floats) -> Any:
        return _exp(theta[0])

    def distribution(self, *theta: Floats) -> Any:
        return stats.gamma(np.exp(theta[1]), scale=_exp(theta[0] - theta[1]))

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        shape = np.exp(theta[1])
        gap = np.log(y) - theta[0]
        return shape * (theta[1] + gap - _exp(gap)) - np.log(y) - special.gammaln(shape)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        shape = np.exp(theta[1])
        gap = np.log(y) - theta[0]
        ratio = _exp(gap)
        by_mean = shape * (ratio - 1)
        by_shape = shape * (theta[1] + 1 - special.digamma(shape) + gap - ratio)
        bend = by_shape + shape - shape**2 * special.polygamma(1, shape)
        return [by_mean, by_shape], {(0, 0): -shape * ratio, (0, 1): by_mean, (1, 1): bend}

    def log_spreads(self, extras: Floats) -> Floats | None:
        return -extras / 2

    def shown(self, extras: Floats) -> dict[str, float]:
        return super().shown(np.exp(extras))


@dataclass(frozen=True)
class Poisson(Family):
    """For counts, with a log link."""

    link_name = "log mean"
    is_discrete = True

    def allows(self, y: Floats) -> Any:
        return (y >= 0) & (y % 1 == 0)

    def link(self, y: Floats) -> Any:
        return np.log(y + 0.5)

    def mean(self, *theta: Floats) -> Any:
        return _exp(theta[0])

    def distribution(self, *theta: Floats) -> Any:
        return stats.poisson(_exp(theta[0]))

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        return y * np.minimum(theta[0], 100) - _exp(theta[0]) - special.gammaln(y + 1)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        mean = _exp(theta[0])
        return [y - mean], {(0, 0): -mean}


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """For counts whose variance is mean + mean² / size."""

    extras = ("size",)

    def distribution(self, *theta: Floats) -> Any:
        return stats.nbinom(np.exp(theta[1]), special.expit(theta[1] - theta[0]))

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        size = np.exp(theta[1])
        gap = theta[0] - theta[1]
        return y * gap - (y + size) * np.logaddexp(0, gap) - special.betaln(size, y + 1) - np.log(y + size)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        size = np.exp(theta[1])
        gap = theta[0] - theta[1]
        share = special.expit(gap)
        by_mean = y - (y + size) * share
        curvature = (y + size) * share * (1 - share)
        rest = size * (special.digamma(y + size) - special.digamma(size) - np.logaddexp(0, gap))
        bend = size**2 * (special.zeta(2, y + size) - special.zeta(2, size)) + rest + 2 * size * share - curvature
        return [by_mean, rest - by_mean], {(0, 0): -curvature, (0, 1): curvature - size * share, (1, 1): bend}

    def shown(self, extras: Floats) -> dict[str, float]:
        return super().shown(np.exp(extras))


@dataclass(frozen=True)
class ZeroInflatedPoisson(Poisson):
    """Each class has its own share of certain zeros. The equation is that of the other rows' rate."""

    extras = ("zero share",)
    link_name = "log rate"
    derivatives = Family.derivatives

    def mean(self, *theta: Floats) -> Any:
        return special.expit(-theta[1]) * _exp(theta[0])

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        counted = super().log_density(y, *theta)
        return np.where(y == 0, np.logaddexp(theta[1], counted), counted) + special.log_expit(-theta[1])

    def cdf(self, y: Floats, theta: list[Floats], trials: Floats) -> Any:
        return special.expit(theta[1]) * (y >= 0) + special.expit(-theta[1]) * super().cdf(y, theta, trials)

    def sample(self, theta: list[Floats], trials: Floats, rng: np.random.Generator) -> Any:
        return super().sample(theta, trials, rng) * (rng.random(theta[0].shape) > special.expit(theta[1]))

    def shown(self, extras: Floats) -> dict[str, float]:
        return super().shown(special.expit(extras))


@dataclass(frozen=True)
class Multinomial(Family):
    """Targets are the levels' shares of the trials. Each level but the first has an equation for its log odds."""

    n_levels: int = 2
    is_discrete = True
    has_trials = True

    @property
    def n_predictors(self) -> int:
        return self.n_levels - 1

    def for_targets(self, n_targets: int) -> Family:
        return Multinomial(n_targets)

    def response(self, Y: Floats, trials: Floats) -> Floats:
        return np.round(Y.T * trials, 7)

    def allows(self, y: Floats) -> Any:
        return ((y >= 0) & (y % 1 == 0)).all(axis=0)

    def equation_names(self, targets: list[str]) -> list[str]:
        return [f"log odds({target} to {targets[0]})" for target in targets[1:]]

    def link(self, y: Floats) -> Any:
        return np.log((y[1:] + 0.5) / (y[0] + 0.5))

    @staticmethod
    def _log_shares(theta: tuple[Floats, ...]) -> Floats:
        return special.log_softmax(np.array([np.zeros_like(theta[0]), *theta]), axis=0)

    def mean(self, *theta: Floats) -> Any:
        return np.exp(self._log_shares(theta))

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        orders = special.gammaln(y.sum(axis=0) + 1) - special.gammaln(y + 1).sum(axis=0)
        return orders + sum(count * share for count, share in zip(y, self._log_shares(theta), strict=True))

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        shares = np.exp(self._log_shares(theta)[1:])
        trials = y.sum(axis=0)
        pairs = combinations_with_replacement(range(len(shares)), 2)
        second = {(i, j): trials * shares[i] * (shares[j] - (i == j)) for i, j in pairs}
        return [count - trials * share for count, share in zip(y[1:], shares, strict=True)], second

    def cdf(self, y: Floats, theta: list[Floats], trials: Floats) -> Any:
        return stats.binom.cdf(y, trials, self.mean(*theta))

    def sample(self, theta: list[Floats], trials: Floats, rng: np.random.Generator) -> Any:
        return rng.multinomial(trials.astype(np.int64), np.exp(self._log_shares(tuple(theta))).T).T


@dataclass(frozen=True)
class Binomial(Multinomial):
    """For successes out of trials, with a logit link."""

    link_name = "logit"
    for_targets = Family.for_targets
    equation_names = Family.equation_names

    def response(self, Y: Floats, trials: Floats) -> Floats:
        return super().response(np.column_stack([1 - Y, Y]), trials)

    def mean(self, *theta: Floats) -> Any:
        return special.expit(theta[0])

    def sample(self, theta: list[Floats], trials: Floats, rng: np.random.Generator) -> Any:
        return super().sample(theta, trials, rng)[1]


FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "student_t": StudentT(),
    "gamma": Gamma(),
    "poisson": Poisson(),
    "negative_binomial": NegativeBinomial(),
    "zero_inflated_poisson": ZeroInflatedPoisson(),
    "binomial": Binomial(),
    "multinomial": Multinomial(),
}
