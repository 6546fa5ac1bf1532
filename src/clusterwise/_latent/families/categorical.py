"""Families for answers: yes or no, one of several levels, a grade, or a choice among alternatives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from clusterwise._core.types import Floats
from clusterwise._latent.families.base import Derivatives, Family, SeveralTargets
from clusterwise._latent.families.continuous import HALF_LOG_TAU
from clusterwise._parts.links import CLOGLOG, LOG, LOGIT, PROBIT, Link


class Tolerance(NamedTuple):
    """The distribution behind a logit, probit or cloglog link, in logarithms so that its tails stay exact.

    The functions give the mass below and above a point, the density there, and the derivative of the log density.
    """

    log_below: Callable[[Floats], Floats]
    log_above: Callable[[Floats], Floats]
    log_density: Callable[[Floats], Floats]
    log_density_slope: Callable[[Floats], Floats]


TOLERANCES = {
    LOGIT: Tolerance(
        special.log_expit,
        lambda x: special.log_expit(-x),
        lambda x: 2 * special.log_expit(x) - x,
        lambda x: -np.tanh(x / 2),
    ),
    PROBIT: Tolerance(
        special.log_ndtr,
        lambda x: special.log_ndtr(-x),
        lambda x: -0.5 * x**2 - HALF_LOG_TAU,
        np.negative,
    ),
    CLOGLOG: Tolerance(
        lambda x: np.log(-np.expm1(-LOG.inverse(x))),
        lambda x: -LOG.inverse(x),
        lambda x: x - LOG.inverse(x),
        lambda x: 1 - LOG.inverse(x),
    ),
}


class Categorical(Family):
    """Each column of the prediction is a probability. By default an answer is 0 or 1."""

    is_discrete = True
    has_unitless_predictors = True

    def allows(self, y: Floats) -> Any:
        return (y == 0) | (y == 1)

    def link(self, y: Floats) -> Any:
        return np.log(3) * (2 * y - 1)

    def cdf(self, y: Floats, theta: list[Floats], trials: Floats) -> Any:
        return stats.binom.cdf(y, trials, self.mean(*theta))


@dataclass(frozen=True)
class Multinomial(Categorical):
    """Targets are the levels' shares of the trials. Each level but the first has an equation for its log odds."""

    n_levels: int = 2
    name = "multinomial"
    has_trials = True

    @property
    def n_columns(self) -> int:  # type: ignore[override]
        return self.n_levels

    @property
    def n_predictors(self) -> int:  # type: ignore[override]
        return self.n_levels - 1

    def for_targets(self, n_targets: int) -> Family:
        return replace(self, n_levels=n_targets)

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
        scores = np.array([np.zeros_like(theta[0]), *theta])
        scores -= scores.max(axis=0)
        return scores - np.log(np.exp(scores).sum(axis=0))

    def mean(self, *theta: Floats) -> Any:
        return np.exp(self._log_shares(theta))

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        trials = y.sum(axis=0)
        orders = special.gammaln(trials + 1) - special.gammaln(y + 1).sum(axis=0) if trials.max() > 1 else 0.0
        return orders + sum(count * share for count, share in zip(y, self._log_shares(theta), strict=True))

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        shares = np.exp(self._log_shares(theta)[1:])
        trials = y.sum(axis=0)
        pairs = combinations_with_replacement(range(len(shares)), 2)
        second = {(i, j): trials * shares[i] * (shares[j] - (i == j)) for i, j in pairs}
        return [count - trials * share for count, share in zip(y[1:], shares, strict=True)], second

    def sample(self, theta: list[Floats], trials: Floats, rng: np.random.Generator) -> Any:
        return rng.multinomial(trials.astype(np.int64), np.exp(self._log_shares(tuple(theta))).T).T


@dataclass(frozen=True)
class Binomial(Multinomial):
    """For successes out of trials, with a logit link."""

    name = "binomial"
    link_name = "logit"
    mean_link = LOGIT
    n_columns = 1
    for_targets = Family.for_targets
    equation_names = Family.equation_names

    def response(self, Y: Floats, trials: Floats) -> Floats:
        return super().response(np.column_stack([1 - Y, Y]), trials)

    def mean(self, *theta: Floats) -> Any:
        return LOGIT.inverse(theta[0])

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        """Both probabilities are computed directly, as a steep link would magnify the rounding error of 1 - p."""
        failure = special.expit(-theta[0])
        success = special.expit(theta[0])
        return [y[1] * failure - y[0] * success], {(0, 0): -y.sum(axis=0) * failure * success}

    def sample(self, theta: list[Floats], trials: Floats, rng: np.random.Generator) -> Any:
        return super().sample(theta, trials, rng)[1]


@dataclass(frozen=True)
class Bernoulli(Categorical, SeveralTargets):
    """Several yes or no targets, which are independent within a class: latent class analysis.

    References
    ----------
    L. A. Goodman (1974). Exploratory latent structure analysis using both identifiable and unidentifiable models.
    Biometrika 61, 215-231.
    """

    name = "bernoulli"
    link_name = "logit"
    mean_link = LOGIT

    def mean(self, *theta: Floats) -> Any:
        return LOGIT.inverse(np.array(theta))

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        odds = (2 * y[:, None] - 1) * np.array(theta)
        return (np.minimum(odds, 0) - np.log(1 + np.exp(-np.abs(odds)))).sum(axis=0)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        sign = 2 * y[:, None] - 1
        other_probability = 1 / (1 + LOG.inverse(sign * np.array(theta)))
        curvatures = other_probability * (other_probability - 1)
        return list(sign * other_probability), {(j, j): each for j, each in enumerate(curvatures)}

    def sample(self, theta: list[Floats], trials: Floats, rng: np.random.Generator) -> Any:
        return rng.binomial(1, self.mean(*theta))


@dataclass(frozen=True)
class Ordinal(Categorical):
    """Ordered levels, cut from a score with noise: P(y <= level j) = F(threshold j - score).

    The first threshold is 0, and the equation's intercept takes its place. The extras are the logs of the
    distances between thresholds.

    Parameters
    ----------
    levels : sequence, optional
        From the lowest to the highest. By default those of a categorical target, or its numbers in order.

    References
    ----------
    P. McCullagh (1980). Regression models for ordinal data. Journal of the Royal Statistical Society B 42, 109-142.
    """

    levels: tuple[Any, ...] = ()
    noise: Link = LOGIT
    name = "ordinal"

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", tuple(self.levels))

    @property
    def extras(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"threshold {low}|{high}" for low, high in zip(self.levels[1:], self.levels[2:], strict=False))

    @property
    def n_columns(self) -> int:  # type: ignore[override]
        return len(self.levels)

    def equation_names(self, targets: list[str]) -> list[str]:
        return [f"{self.noise.name} score({targets[0]} to {targets[-1]})"]

    def response(self, Y: Floats, trials: Floats) -> Floats:
        return Y.argmax(axis=1).astype(float)

    def link(self, y: Floats) -> Any:
        return (y - 0.5) * 4 / len(self.levels)  # the levels start spread over about the width of the noise

    allows = Family.allows

    def first_extras(self, y: Floats) -> Floats:
        return np.full(len(self.extras), np.log(4 / len(self.levels)))

    def mean(self, *theta: Floats) -> Any:
        codes = range(len(self.levels))
        return np.exp([self.log_density(np.full(theta[0].shape[-1], code), *theta) for code in codes])

    def _ends(self, y: Floats, theta: tuple[Floats, ...]) -> tuple[Floats, Floats]:
        """The thresholds below and above each row's level, minus its score. An outer level uses only one of them."""
        lower = upper = -theta[0]
        for j, extra in enumerate(theta[1:]):
            lower = lower + np.where(y > j + 1, np.exp(extra), 0)
            upper = upper + np.where(y > j, np.exp(extra), 0)
        return lower, upper

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        noise = TOLERANCES[self.noise]
        lower, upper = self._ends(y, theta)
        below = noise.log_below(upper)
        above = noise.log_above(lower)
        # The difference is taken in the nearer tail, where it keeps its digits.
        larger = np.where(lower > 0, above, below)
        smaller = np.where(lower > 0, noise.log_above(upper), noise.log_below(lower))
        between = larger + np.log(np.maximum(-np.expm1(smaller - larger), 1e-300))
        return np.select([y == 0, y == len(self.levels) - 1], [below, above], between)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        noise = TOLERANCES[self.noise]
        lower, upper = self._ends(y, theta)
        log_mass = self.log_density(y, *theta)
        by_lower = np.where(y > 0, -LOG.inverse(noise.log_density(lower) - log_mass), 0)
        by_upper = np.where(y < len(self.levels) - 1, LOG.inverse(noise.log_density(upper) - log_mass), 0)
        bend_lower = by_lower * noise.log_density_slope(lower)
        bend_upper = by_upper * noise.log_density_slope(upper)
        moves: list[tuple[Any, Any]] = [(-1, -1)]  # of the two ends, by each parameter
        moves += [((y > j + 1) * np.exp(extra), (y > j) * np.exp(extra)) for j, extra in enumerate(theta[1:])]
        first = [by_lower * low + by_upper * high for low, high in moves]
        second = {}
        for i, j in combinations_with_replacement(range(len(moves)), 2):
            curvatures = bend_lower * moves[i][0] * moves[j][0] + bend_upper * moves[i][1] * moves[j][1]
            second[i, j] = curvatures - first[i] * first[j] + (first[i] if i == j > 0 else 0)
        return first, second

    def sample(self, theta: list[Floats], trials: Floats, rng: np.random.Generator) -> Any:
        shares = self.mean(*theta)
        return rng.multinomial(1, (shares / shares.sum(axis=0)).T).T

    def shown(self, extras: Floats) -> dict[str, float]:
        return super().shown(np.cumsum(np.exp(extras)))


@dataclass(frozen=True)
class ConditionalLogit(Categorical):
    """A row is an alternative, which is chosen from its set with a probability in proportion to exp(utility).

    Its methods take the log of that probability as `theta`.

    References
    ----------
    W. A. Kamakura and G. J. Russell (1989). A probabilistic choice model for market segmentation and elasticity
    structure. Journal of Marketing Research 26, 379-390.
    """

    name = "conditional_logit"
    link_name = "utility"
    mean_link = LOG

    def mean(self, *theta: Floats) -> Any:
        return np.exp(theta[0])

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        return y * theta[0]
