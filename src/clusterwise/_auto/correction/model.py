"""The correction, as it predicts."""

from dataclasses import dataclass

import numpy as np

from clusterwise._auto.readable.effects import Curve
from clusterwise._auto.readable.model import Readable
from clusterwise._core.types import Floats
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.features import Features
from clusterwise._parts.smoothing import Smooth


@dataclass(frozen=True)
class Inputs:
    """What the smoothers see: the `features`, and then the `calendar` of any dates."""

    features: Features
    calendar: tuple[Curve, ...]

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
    """score = `centre` + `shift` + `scale` * (`kept` * base + the parts) + beyond.

    Smoothers go flat where the data end. So `beyond`, which the readable score owes to inputs outside the `edges`
    (2, p), is added in full. The base is the rest of that score, within `span`, less `centre` and over `scale`.
    """

    inputs: Inputs
    edges: Floats
    span: Bounds
    centre: float
    scale: float
    kept: float
    parts: tuple[Part, ...]
    shift: float = 0.0

    def score(self, readable: Readable, X: Floats) -> Floats:
        beyond = readable.score_beyond(X, self.edges)
        base = (self.span(readable.score(X) - beyond) - self.centre) / self.scale
        F = self.inputs(X)
        blend = self.kept * base + sum(part(F) for part in self.parts)
        return self.centre + self.shift + self.scale * blend + beyond
