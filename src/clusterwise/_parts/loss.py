"""What a prediction costs: the deviance of a family under a link, and the other measures of predictions."""

from dataclasses import dataclass

import numpy as np
import sklearn
from scipy.special import xlogy

from clusterwise._core.types import Floats
from clusterwise._core.weighted import mean_square, sums_by
from clusterwise._parts.links import IDENTITY, LOG, LOGIT, Link

LEAST_MEAN = 1e-12  # a mean stays this far from 0, and a probability from 1, so that every deviance is finite
_N_BANDS = 10  # lift and calibration are usually given by deciles


@dataclass(frozen=True)
class Loss:
    """The variance of "binomial" is mean × (1 - mean). That of the other families is the mean to the `power`.

    "multinomial" only measures. Its targets and means (n, labels) are each row's indicators and probabilities.
    """

    family: str = "gaussian"
    link: Link = IDENTITY
    power: float = 0.0

    @property
    def is_gaussian(self) -> bool:
        return self.family == "gaussian"

    @property
    def is_binomial(self) -> bool:
        return self.family == "binomial"

    @property
    def is_multinomial(self) -> bool:
        return self.family == "multinomial"

    @property
    def is_of_labels(self) -> bool:
        return self.is_binomial or self.is_multinomial

    @property
    def of_one_target(self) -> "Loss":
        return LOG_LOSS if self.is_multinomial else self

    @property
    def is_poisson(self) -> bool:
        return self.family == "poisson"

    @property
    def is_gamma(self) -> bool:
        return self.family == "gamma"

    @property
    def is_quadratic(self) -> bool:
        """Then one least squares step reaches the minimum."""
        return self.is_gaussian and self.link == IDENTITY

    @property
    def largest_step(self) -> float:
        """Of a score, beyond which the loss's quadratic is no guide."""
        return np.inf if self.link == IDENTITY else 1.0

    def variance(self, mean: Floats) -> Floats:
        if self.is_binomial:
            return np.maximum(mean * (1 - mean), LEAST_MEAN)
        return mean**self.power

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        """Of each row. For the Gaussian family it is the squared error, and for labels twice the log loss."""
        if self.is_gaussian:
            return (y - mean) ** 2
        if self.is_multinomial:
            return -2 * xlogy(y, np.maximum(mean, LEAST_MEAN)).sum(axis=-1)
        if self.is_binomial:
            mean = np.clip(mean, LEAST_MEAN, 1 - LEAST_MEAN)
            return -2 * (y * np.log(mean) + (1 - y) * np.log1p(-mean))
        if self.power == 1:
            return 2 * (xlogy(y, y / mean) - y + mean)
        if self.power == 2:
            return 2 * (np.log(mean / y) + y / mean - 1)
        lower = 1 - self.power
        upper = 2 - self.power
        return 2 * (y**upper / (lower * upper) - y * mean**lower / lower + mean**upper / upper)

    def derivatives(self, y: Floats, score: Floats) -> tuple[Floats, Floats]:
        """The negative gradient and the expected curvature of half the deviance, by the score."""
        mean = self.link.inverse(score)
        if self.is_quadratic:
            return y - mean, np.ones(len(y))
        if self.power == 1 and self.link == LOG:
            return y - mean, mean
        slope = self.link.slope(score)
        gain = slope / self.variance(mean)
        return (y - mean) * gain, slope * gain

    @property
    def measure(self) -> str:
        """The name under which the error is reported."""
        return "mse" if self.is_gaussian else "log_loss" if self.is_of_labels else "deviance"

    def as_measure(self, deviance: float) -> float:
        """The log loss is half the deviance."""
        return deviance / 2 if self.is_of_labels else deviance

    def named(self, deviance: float) -> dict[str, float]:
        """A mean deviance under each name by which it is reported beside the MSE."""
        return {} if self.is_gaussian else {"deviance": deviance, self.measure: self.as_measure(deviance)}

    def floored(self, mean: Floats) -> Floats:
        """A fold without a single count predicts 0, at which a count has an infinite deviance."""
        return mean if self.is_gaussian else np.maximum(mean, LEAST_MEAN)

    def mean_deviance(self, y: Floats, mean: Floats, weight: Floats) -> float:
        return float(np.average(self.deviance(y, self.floored(mean)), weights=weight))

    def has_auc(self, y: Floats) -> bool:
        return self.is_binomial and bool(np.ptp(y) > 0)

    def auc(self, y: Floats, mean: Floats, weight: Floats) -> float | None:
        return float(sklearn.metrics.roc_auc_score(y, mean, sample_weight=weight)) if self.has_auc(y) else None

    def first_outcome(self, y: Floats, mean: Floats) -> tuple[Floats, Floats]:
        """The one actual and predicted number of each row, by which calibration is judged.

        They are those of the first target or, among several labels, of the row's likeliest.
        """
        y, mean = y.reshape(len(y), -1), mean.reshape(len(y), -1)
        at = np.arange(len(y)), mean.argmax(axis=1) if self.is_multinomial else 0
        return y[at], mean[at]

    def measures(self, y: Floats, mean: Floats, weight: Floats) -> dict[str, float | None]:
        """All that suit the family. Models are ranked by the first. One that the rows cannot give is None."""
        mse = mean_square(y - mean, weight)
        if self.is_gaussian:
            return {"mse": mse}
        deviance = self.mean_deviance(y, mean, weight)
        if self.is_multinomial:
            return {**self.named(deviance), "accuracy": float(np.trace(confusions(y, mean, weight)))}
        auc = {"auc": self.auc(y, mean, weight)} if self.is_binomial else {}
        return {"deviance": deviance, "mse": mse, **self.named(deviance), **auc, **lift(calibration(y, mean, weight))}


SQUARED_ERROR = Loss()
LOG_LOSS = Loss("binomial", LOGIT)
MULTINOMIAL = Loss("multinomial", LOGIT)


def normalised(probabilities: Floats) -> Floats:
    """Scaled to sum to 1 over the labels, which are the last axis."""
    probabilities = np.maximum(probabilities, 1e-300)
    return np.asarray(probabilities / probabilities.sum(axis=-1, keepdims=True))


def confusions(y: Floats, probabilities: Floats, weight: Floats) -> Floats:
    """(actual, predicted): the share of the weight with each label and each likeliest label."""
    return np.asarray((y.T * weight) @ np.eye(y.shape[1])[probabilities.argmax(axis=1)] / weight.sum())


def calibration(y: Floats, mean: Floats, weight: Floats) -> Floats:
    """(bands, 3): the share, mean prediction and mean target of each tenth of the weight, by prediction."""
    place = np.unique(mean, return_inverse=True)[1]
    mass = sums_by(place, weight) / weight.sum()
    tenth = ((np.cumsum(mass) - mass / 2) * _N_BANDS).astype(np.int64)
    band = np.unique(tenth, return_inverse=True)[1][place]
    total, expected, actual = (sums_by(band, weight * values) for values in (1, mean, y))
    return np.column_stack([total / total.sum(), expected / total, actual / total])


def lift(bands: Floats) -> dict[str, float | None]:
    """The top band's mean target over that of all rows, and the ratio of actual to expected, from a `calibration`."""
    share, expected, actual = bands.T
    mean = float(share @ actual)
    return {
        "lift": float(actual[-1]) / mean if mean > 0 else None,
        "actual_over_expected": mean / float(share @ expected) if expected.any() else None,
    }
