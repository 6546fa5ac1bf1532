"""The correction, as it predicts."""

from dataclasses import dataclass

import numpy as np

from clusterwise._auto.readable import Readable
from clusterwise._auto.terms import Term
from clusterwise._core.types import Floats
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.features import Features
from clusterwise._parts.smoothing import Smooth


@dataclass(frozen=True)
class Inputs:
    """What the smoothers see: the `features`, and then the `calendar` of any dates."""

    features: Features
    calendar: tuple[Term, ...]

    def __call__(self, X: Floats) -> Floats:
        return np.column_stack([self.features(X), *(curve(X) for curve in self.calendar)])


@dataclass(frozen=True)
class Part:
    """The mean of the `members`, times `weight`."""

    name: str
    weight: float
    members: tuple[Smooth, ...]

    def __call__(self, F: Floats) -> Floats:
        return self.weight * np.mean([member.predict(F) for member in self.members], axis=0)


@dataclass(frozen=True)
class Correction:
    """What is added to the readable score: `shift` + `scale` * the parts, and a shrinkage of that score.

    The parts say again some of what the readable terms say, so only the share `kept` of those remains, within `span`.
    The intercept remains in full. So does what the score owes to inputs outside the `edges` (2, p), as smoothers go
    flat where the data end.
    """

    inputs: Inputs
    edges: Floats
    span: Bounds
    scale: float
    kept: float
    parts: tuple[Part, ...]
    shift: float

    def __call__(self, readable: Readable, score: Floats, X: Floats) -> Floats:
        shrunk = score - readable.intercept - readable.score_beyond(X, self.edges)
        F = self.inputs(X)
        return self.shift + self.scale * sum(part(F) for part in self.parts) + self.kept * self.span(shrunk) - shrunk
