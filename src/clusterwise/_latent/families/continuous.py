"""Families for measurements and amounts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special, stats

from clusterwise._core.types import Floats
from clusterwise._latent.families.base import Derivatives, Family, SeveralTargets
from clusterwise._parts.links import IDENTITY, LOG
from clusterwise.exceptions import InputError

HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)
_ROUNDING = 1e-12  # of a standardised target that has been to the user's units and back


class LocationScale(Family):
    """Each target is its equation plus sigma times a noise of fixed shape."""

    extras: tuple[str, ...] = ("sigma",)
    link_name = ""
    mean_link = IDENTITY
    is_location_scale = True
    has_log_extras = True

    def link(self, y: Floats) -> Any:
        return y


@dataclass(frozen=True)
class Gaussian(LocationScale, SeveralTargets):
    """Several targets are independent within a class, each with its own standard deviation."""

    name = "gaussian"

    @property
    def extras(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("sigma",) if self.n_targets == 1 else tuple(f"sigma {j}" for j in range(self.n_targets))

    def mean(self, *theta: Floats) -> Any:
        return np.array(theta[: self.n_targets])

    def distribution(self, *theta: Floats) -> Any:
        return stats.norm(self.mean(*theta), np.exp(theta[self.n_targets :]))

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        parts = zip(y, theta[: len(y)], theta[len(y) :], strict=True)
        return sum(((own - mean) * np.exp(-scale)) ** 2 * -0.5 - (scale + HALF_LOG_TAU) for own, mean, scale in parts)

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


@dataclass(frozen=True)
class StudentT(LocationScale):
    """Heavy tails, so that outliers neither distort the line nor form a class. `sigma` is the scale.

    Parameters
    ----------
    df : float, default=4
        The degrees of freedom, which are not estimated.
    """

    df: float = 4.0
    name = "student_t"

    def __post_init__(self) -> None:
        if not 1 < self.df < np.inf:
            raise InputError(f"df must be a number above 1, not {self.df!r}.")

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
        by_mean = (self.df + 1) * residual / total
        bend = -2 * width / total
        second = {(0, 0): (self.df + 1) * (bend + 1) / total, (0, 1): by_mean * bend, (1, 1): by_mean * residual * bend}
        return [by_mean, by_mean * residual - 1], second


@dataclass(frozen=True)
class Censored(LocationScale):
    """A Gaussian target that is recorded as a limit wherever it lies beyond it: the Tobit model.

    The equation is that of the uncensored value, and the prediction is the mean of what would be recorded.

    Parameters
    ----------
    lower, upper : float, optional
        The limits. With neither, they are the ends of the target's range at which its values pile up, unless
        `fit` is told each row's `censoring`.

    References
    ----------
    J. Tobin (1958). Estimation of relationships for limited dependent variables. Econometrica 26, 24-36.
    """

    lower: float = -np.inf
    upper: float = np.inf
    name = "censored"
    has_unitless_predictors = True  # in the target's standard deviations; a level that is always censored separates

    def __post_init__(self) -> None:
        for side, default in (("lower", -np.inf), ("upper", np.inf)):
            if getattr(self, side) is None:
                object.__setattr__(self, side, default)
        if not self.lower < self.upper:
            raise InputError(f"The lower limit, {self.lower!r}, must lie below the upper one, {self.upper!r}.")

    @property
    def has_limits(self) -> bool:
        return bool(np.isfinite([self.lower, self.upper]).any())

    def standardised(self, centre: Floats, factor: Floats) -> Family:
        lower, upper = ((np.array([self.lower, self.upper]) - centre) * factor).tolist()
        return replace(self, lower=lower, upper=upper)

    def response(self, Y: Floats, trials: Floats) -> Floats:
        """The values, and the side on which each is censored: -1 below, 1 above, or 0."""
        y = np.clip(Y[:, 0], self.lower, self.upper)
        return np.array([y, np.select([y <= self.lower + _ROUNDING, y >= self.upper - _ROUNDING], [-1.0, 1.0])])

    def has_density(self, y: Floats) -> Floats:
        return (y[1:] == 0).astype(float)

    def link(self, y: Floats) -> Any:
        return y[0]

    def mean(self, *theta: Floats) -> Any:
        sigma = np.exp(theta[1])
        mean = theta[0]
        for side, limit in ((-1, self.lower), (1, self.upper)):
            if np.isfinite(limit):
                beyond = side * (theta[0] - limit) / sigma
                mean = mean - side * sigma * (beyond * special.ndtr(beyond) + stats.norm.pdf(beyond))
        return np.clip(mean, self.lower, self.upper)

    def distribution(self, *theta: Floats) -> Any:
        return stats.norm(theta[0], np.exp(theta[1]))

    def cdf(self, y: Floats, theta: list[Floats], trials: Floats) -> Any:
        return np.select([y < self.lower, y >= self.upper], [0.0, 1.0], super().cdf(y, theta, trials))

    def sample(self, theta: list[Floats], trials: Floats, rng: np.random.Generator) -> Any:
        return np.clip(super().sample(theta, trials, rng), self.lower, self.upper)

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        value, side = y
        z = (value - theta[0]) * np.exp(-theta[1])
        return np.where(side == 0, -0.5 * z**2 - theta[1] - HALF_LOG_TAU, special.log_ndtr(-side * z))

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        value, side = y
        exact_first, exact_second = Gaussian().derivatives(value[None], *theta)
        steepness = side * np.exp(-theta[1])
        beyond = (theta[0] - value) * steepness
        hazard = np.sqrt(2 / np.pi) / special.erfcx(-beyond / np.sqrt(2))
        bend = -hazard * (beyond + hazard)
        first = [hazard * steepness, -hazard * beyond]
        second = {
            (0, 0): bend * steepness**2,
            (0, 1): -(bend * beyond + hazard) * steepness,
            (1, 1): (bend * beyond + hazard) * beyond,
        }
        return (
            [np.where(side == 0, *pair) for pair in zip(exact_first, first, strict=True)],
            {pair: np.where(side == 0, exact_second[pair], values) for pair, values in second.items()},
        )


@dataclass(frozen=True)
class Gamma(Family):
    """For positive amounts, with a log link."""

    name = "gamma"
    extras = ("shape",)
    has_log_extras = True
    link_name = "log mean"
    mean_link = LOG
    has_unitless_predictors = True

    def link(self, y: Floats) -> Any:
        return np.log(y)

    def mean(self, *theta: Floats) -> Any:
        return LOG.inverse(theta[0])

    def distribution(self, *theta: Floats) -> Any:
        return stats.gamma(np.exp(theta[1]), scale=LOG.inverse(theta[0] - theta[1]))

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        shape = np.exp(theta[1])
        log_ratio = np.log(y) - theta[0]
        return shape * (theta[1] + log_ratio - LOG.inverse(log_ratio)) - np.log(y) - special.gammaln(shape)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        shape = np.exp(theta[1])
        log_ratio = np.log(y) - theta[0]
        ratio = LOG.inverse(log_ratio)
        by_mean = shape * (ratio - 1)
        by_shape = shape * (theta[1] + 1 - special.digamma(shape) + log_ratio - ratio)
        bend = by_shape + shape - shape**2 * special.polygamma(1, shape)
        return [by_mean, by_shape], {(0, 0): -shape * ratio, (0, 1): by_mean, (1, 1): bend}

    def log_spreads(self, extras: Floats) -> Floats | None:
        return -extras / 2
