"""Deciding whether predictions may leave the range of the training targets."""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import mean_square

_CLEAR_GAIN = 9.0  # in mean squared errors: more than one residual of three standard deviations
_CENSORED_ROWS = 10


@dataclass(frozen=True)
class Bounds:
    low: float | None = None
    high: float | None = None

    @classmethod
    def fit(cls, y: Floats, weight: Floats, predictions: Floats, span: tuple[float, float]) -> "Bounds":
        """Clip the predictions at each end of `span` where that clearly lowers the error.

        An end stays open otherwise, so that a target that really is linear extrapolates.
        """
        weight = weight / weight.mean()
        errors = (y - predictions) ** 2
        noise = mean_square(y - np.clip(predictions, *span), weight) + 1e-18 * (span[1] - span[0]) ** 2

        def if_it_helps(edge: float, clipped: Floats) -> float | None:
            return edge if weight @ (errors - (y - clipped) ** 2) > _CLEAR_GAIN * noise else None

        return cls(
            if_it_helps(span[0], np.maximum(predictions, span[0])),
            if_it_helps(span[1], np.minimum(predictions, span[1])),
        )

    @classmethod
    def of_censoring(cls, y: Floats, counts: Floats) -> "Bounds":
        """The ends of the target's range that hold many rows, and clearly more than the values next to them."""
        values, position = np.unique(y, return_inverse=True)
        sizes = np.bincount(position, counts)
        least = max(_CENSORED_ROWS, counts.sum() / 50)

        def if_censored(end: int, neighbour: int) -> float | None:
            stands_out = len(values) == 2 or sizes[end] > 1.5 * sizes[neighbour]
            return float(values[end]) if stands_out and sizes[end] >= least else None

        return cls(if_censored(0, 1), if_censored(-1, -2)) if len(values) > 1 else cls()

    @property
    def is_open(self) -> bool:
        return self.low is None and self.high is None

    def __call__(self, predictions: Floats) -> Floats:
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        return np.clip(predictions, low, high)
