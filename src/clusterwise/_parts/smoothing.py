"""What the smoothers share: their rows, and when to stop learning."""

from dataclasses import dataclass
from typing import Protocol

from clusterwise._core.types import Floats, Integers
from clusterwise._parts.loss import SQUARED_ERROR, Loss


@dataclass(frozen=True)
class Points:
    """Features (n, f) and a target, both of about unit size, and weights with a mean of 1.

    A smoother learns what to add to each row's `start`, on the scale of the loss's link.
    """

    F: Floats
    y: Floats
    weight: Floats
    start: Floats
    loss: Loss = SQUARED_ERROR

    def deviances(self, members: Integers, scores: Floats) -> Floats:
        """Of some rows, weighted."""
        return self.weight[members] * self.loss.deviance(self.y[members], self.loss.link.inverse(scores))


class Smooth(Protocol):
    def predict(self, F: Floats) -> Floats: ...


def has_stalled(history: list[float], n_recent: int, least_gain: float) -> bool:
    """Whether the most recent deviances have failed to take that share off the best earlier one."""
    return len(history) > n_recent and min(history[-n_recent:]) > (1 - least_gain) * min(history[:-n_recent])
