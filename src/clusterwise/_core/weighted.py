"""Statistics of weighted rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from clusterwise._core.types import Floats, Integers

CLEAR_Z = 4.0  # standard errors; chance seldom reaches it, even with heavy tails and after a search


def quantiles(values: Floats, weight: Floats, levels: ArrayLike) -> Floats:
    """For each level, the smallest value with at least that share of the weight at or below it."""
    order = np.argsort(values)
    cumulative = np.cumsum(weight[order])
    positions = np.searchsorted(cumulative, np.asarray(levels) * cumulative[-1] * (1 - 1e-12))
    return values[order[np.minimum(positions, len(values) - 1)]]


def mean_square(errors: Floats, weight: Floats) -> float:
    """The weighted mean of the squared errors (n,) or (n, q), over rows and targets."""
    return float(np.mean(weight @ np.square(errors)) / weight.sum())


def sums_by(labels: Integers, values: Floats, n_labels: int = 0) -> Floats:
    return np.bincount(labels, values, n_labels).astype(float, copy=False)


def varying(matrix: Floats) -> np.ndarray:
    """Which columns differ between rows by more than rounding."""
    low = matrix.min(axis=0)
    high = matrix.max(axis=0)
    return high - low > 1e-14 * np.maximum(np.abs(low), np.abs(high))


@dataclass(frozen=True)
class Scaling:
    """Centres columns and gives them unit variance. A constant column becomes zeros."""

    centre: Floats
    factor: Floats

    @classmethod
    def fit(cls, matrix: Floats, weight: Floats) -> "Scaling":
        centre = np.clip(weight @ matrix / weight.sum(), matrix.min(axis=0), matrix.max(axis=0))
        deviation = np.sqrt(weight @ np.square(matrix - centre) / weight.sum())
        usable = varying(matrix) & (deviation > 0)
        return cls(np.asarray(centre), np.where(usable, 1 / np.where(usable, deviation, 1.0), 0.0))

    def __call__(self, matrix: Floats) -> Floats:
        return (matrix - self.centre) * self.factor
