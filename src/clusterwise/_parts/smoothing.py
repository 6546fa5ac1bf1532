"""What the smoothers share: their rows, and when to stop learning."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._parts.loss import SQUARED_ERROR, Loss

Stage = TypeVar("Stage")

LEAST_INFORMATIVE = 30  # events, or other informative rows; fewer give even the overall rate only to within a third
_LEAST_GAIN = 0.003  # of the deviance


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

    @classmethod
    def joined(cls, parts: Sequence["Points"]) -> "Points":
        F, y, weight, start = map(np.concatenate, zip(*((p.F, p.y, p.weight, p.start) for p in parts), strict=True))
        return cls(F, y, weight, start, parts[0].loss)

    def __getitem__(self, chosen: Integers) -> "Points":
        return Points(self.F[chosen], self.y[chosen], self.weight[chosen], self.start[chosen], self.loss)

    def deviances(self, added: Floats) -> Floats:
        """Of each row, weighted."""
        return self.weight * self.loss.deviance(self.y, self.loss.link.inverse(self.start + added))


class Smooth(Protocol):
    def predict(self, F: Floats) -> Floats: ...


def best_of(stages: Iterable[Stage], deviance: Callable[[Stage], float]) -> Stage:
    """Early stopping: no more stages are asked for once the last three have hardly lowered the deviance."""
    history: list[float] = []
    for stage in stages:
        history.append(deviance(stage))
        if history[-1] < min(history[:-1], default=np.inf) or len(history) == 1:
            best = stage
        if len(history) > 3 and min(history[-3:]) > (1 - _LEAST_GAIN) * min(history[:-3]):
            break
    return best


def count_informative(y: Floats, family: Loss) -> int:
    """The rows that can tell two models apart: those with a count or amount, or those of the rarer label."""
    return int(min(y.sum(), (1 - y).sum()) if family.is_binomial else np.count_nonzero(y))
