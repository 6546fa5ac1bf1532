"""Weighted smoothers, and the lookup of repeated rows."""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.rows import fingerprints
from clusterwise._parts.features import Features
from clusterwise._parts.smoothing import Smooth
from clusterwise._storage.gated.equations import GatedEquations

_TREND_STEPS = 12  # saved models predict with it, so it cannot change


@dataclass(frozen=True)
class Part:
    """A smoother of the target or, if `of_residuals`, of what the equations leave."""

    name: str
    of_residuals: bool
    weight: float
    centre: float
    scale: float
    members: tuple[Smooth, ...]

    def smooth(self, F: Floats) -> Floats:
        return self.centre + self.scale * np.mean([member.predict(F) for member in self.members], axis=0)


@dataclass(frozen=True)
class Correction:
    """The weighted differences between the smoothers and the equations.

    Beyond `edges` (2, p) the prediction carries on from the edge with the equations' trend. A heavy tail has
    no such edge: out there a trend is a guess, and the smoothers' flat answer counts too.
    """

    features: Features
    edges: Floats
    parts: tuple[Part, ...]
    held_error: float

    def corrected(self, X: Floats, equations: GatedEquations) -> Floats:
        inside = np.clip(X, *self.edges)
        F = self.features(X)
        readable = equations.predict(inside)
        predictions = readable + sum(
            part.weight * (part.smooth(F) - readable * (not part.of_residuals)) for part in self.parts
        )
        excess = np.nan_to_num(X - inside)
        for j in np.flatnonzero(excess.any(axis=0)).tolist():
            beyond = np.flatnonzero(excess[:, j])
            predictions[beyond] += excess[beyond, j] * self._trend(
                inside[beyond], j, np.sign(excess[beyond, j]), equations
            )
        return predictions

    def _trend(self, X: Floats, j: int, side: Floats, equations: GatedEquations) -> Floats:
        """The median slope over the outer half of a column's range, as the slope at the very edge may be a ripple."""
        width = np.ptp(self.edges[:, j])
        # Beside a heavy tail the range says nothing of the column's scale, so the edge's own slope serves.
        step = side * (width / 2 if 0 < width < np.inf else 1e-6 * (np.abs(X[:, j]) + 1e-3)) / _TREND_STEPS
        heights = []
        for _ in range(_TREND_STEPS + 1):
            heights.append(equations.predict(X))
            X[:, j] -= step
        return np.median(-np.diff(heights, axis=0) / step, axis=0)


@dataclass(frozen=True)
class Repeats:
    """For each distinct row of inputs, in the order of their fingerprints: its mean target and the trust in it."""

    fingerprints: np.ndarray
    means: Floats
    trust: Floats

    def __call__(self, X: Floats, predictions: Floats) -> Floats:
        prints = fingerprints(X)
        at = np.minimum(np.searchsorted(self.fingerprints, prints), len(self.means) - 1)
        return predictions + (self.fingerprints[at] == prints) * self.trust[at] * (self.means[at] - predictions)
