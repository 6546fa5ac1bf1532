"""What a prediction costs: the deviance of a family, under a link."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from clusterwise._core.types import Floats
from clusterwise._parts.links import IDENTITY, LOG, Link

_NEAREST_CERTAINTY = 1e-12  # of a probability to 0 or 1, so that one surprise has a finite cost


@dataclass(frozen=True)
class Loss:
    """The variance of "binomial" is mean × (1 - mean). That of the other families is the mean to the `power`."""

    family: str = "gaussian"
    link: Link = IDENTITY
    power: float = 0.0

    @property
    def is_quadratic(self) -> bool:
        """Then one least squares step reaches the minimum."""
        return self.family == "gaussian" and self.link == IDENTITY

    @property
    def largest_step(self) -> float:
        """Of a score, beyond which the loss's quadratic is no guide."""
        return np.inf if self.link == IDENTITY else 1.0

    def variance(self, mean: Floats) -> Floats:
        if self.family == "binomial":
            return np.maximum(mean * (1 - mean), _NEAREST_CERTAINTY)
        return mean**self.power

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        """Of each row. For the Gaussian family it is the squared error, and for the binomial twice the log loss."""
        if self.family == "gaussian":
            return (y - mean) ** 2
        if self.family == "binomial":
            mean = np.clip(mean, _NEAREST_CERTAINTY, 1 - _NEAREST_CERTAINTY)
            return -2 * (y * np.log(mean) + (1 - y) * np.log1p(-mean))
        if self.power == 1:
            return 2 * (xlogy(y, y / mean) - y + mean)
        if self.power == 2:
            return 2 * (np.log(mean / y) + y / mean - 1)
        lower = 1 - self.power
        upper = 2 - self.power
        return 2 * (y**upper / (lower * upper) - y * mean**lower / lower + mean**upper / upper)

    def derivatives(self, y: Floats, score: Floats) -> tuple[Floats, Floats]:
        """The pull (minus the slope) and the expected curvature of half the deviance, by the score."""
        mean = self.link.inverse(score)
        if self.is_quadratic:
            return y - mean, np.ones(len(y))
        if self.power == 1 and self.link == LOG:
            return y - mean, mean
        slope = self.link.slope(score)
        gain = slope / self.variance(mean)
        return (y - mean) * gain, slope * gain


SQUARED_ERROR = Loss()
