"""The default predictor of model format 1: a softmax gate, equations and a correction. It is only read from files."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Floats, Integers, Singles
from clusterwise._core.weighted import Scaling
from clusterwise._data.design import Design
from clusterwise._data.rows import fingerprints
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.features import Features
from clusterwise._parts.level_effects import level_codes
from clusterwise._parts.linear import Linear
from clusterwise._parts.model import Model
from clusterwise._parts.smoothing import Smooth

_TREND_STEPS = 12  # saved models predict with it, so it cannot change
_CONSTANT = 0.3  # saved models were fitted with it, so it cannot change
_BLOCK = 1024


@dataclass(frozen=True)
class Gate:
    """`weights` has shape (features + 1, K); its last row is the bias."""

    features: Features
    weights: Floats

    def membership(self, X: Floats) -> Floats:
        return softmax(with_ones(self.features(X)) @ self.weights, axis=1)


@dataclass(frozen=True)
class Terms:
    """The `chosen` terms of a design, standardised.

    A column with many levels has no terms. It adds its table of `effects`, which all clusters share.
    """

    design: Design
    chosen: Integers
    scaling: Scaling
    effects: dict[int, Floats]

    def __call__(self, X: Floats) -> Floats:
        return self.scaling(self.design[self.chosen](X))

    def offset(self, X: Floats) -> Floats:
        tables = self.effects.items()
        return sum((table[level_codes(X[:, j], len(table) - 1)] for j, table in tables), np.zeros(len(X)))

    def on_design(self, equation: Linear) -> Linear:
        """An equation on these terms, plus the effects, as one equation on all the raw terms."""
        raw = equation.unscaled(self.scaling)
        coef = np.zeros(len(self.design))
        coef[self.chosen] = raw.coef
        intercept = raw.intercept
        for j, table in self.effects.items():
            of_reference = table[self.design.reference[j]]
            terms = self.design.column == j
            coef[terms] = table[self.design.level[terms]] - of_reference
            intercept += of_reference
        return Linear(coef, intercept)


@dataclass(frozen=True)
class GatedEquations:
    """`experts` has shape (terms + 1, K), with the intercepts last, in the units of the target."""

    gate: Gate
    terms: Terms
    experts: Floats

    def per_cluster(self, X: Floats) -> Floats:
        return with_ones(self.terms(X)) @ self.experts + self.terms.offset(X)[:, None]

    def predict(self, X: Floats) -> Floats:
        return (self.gate.membership(X) * self.per_cluster(X)).sum(axis=1)

    @property
    def equations(self) -> list[Linear]:
        return [self.terms.on_design(Linear(expert[:-1], float(expert[-1]))) for expert in self.experts.T]


@dataclass(frozen=True)
class GatedSmoother:
    """A smoother of the target or, if `of_residuals`, of the equations' residuals."""

    name: str
    of_residuals: bool
    weight: float
    centre: float
    scale: float
    members: tuple[Smooth, ...]

    def smooth(self, F: Floats) -> Floats:
        return self.centre + self.scale * np.mean([member.predict(F) for member in self.members], axis=0)


@dataclass(frozen=True)
class GatedCorrection:
    """The weighted differences between the smoothers and the equations.

    Beyond `edges` (2, p) the prediction is extrapolated with the equations' slope. A heavy-tailed column has infinite
    edges, so the smoothers still apply in its tail.
    """

    features: Features
    edges: Floats
    parts: tuple[GatedSmoother, ...]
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
        """The median slope over the outer half of a column's range, as the slope at the edge itself is noisy."""
        width = np.ptp(self.edges[:, j])
        # The range of a heavy-tailed column says nothing of its scale, so the local slope is used.
        step = side * (width / 2 if 0 < width < np.inf else 1e-6 * (np.abs(X[:, j]) + 1e-3)) / _TREND_STEPS
        heights = []
        for _ in range(_TREND_STEPS + 1):
            heights.append(equations.predict(X))
            X[:, j] -= step
        return np.median(-np.diff(heights, axis=0) / step, axis=0)


@dataclass(frozen=True)
class Repeats:
    """For each distinct row of inputs, in the order of their hashes: its mean target and that mean's weight."""

    fingerprints: np.ndarray
    means: Floats
    trust: Floats

    def __call__(self, X: Floats, predictions: Floats) -> Floats:
        prints = fingerprints(X)
        at = np.minimum(np.searchsorted(self.fingerprints, prints), len(self.means) - 1)
        return predictions + (self.fingerprints[at] == prints) * self.trust[at] * (self.means[at] - predictions)


@dataclass(frozen=True)
class Covariance:
    """k(x, z) = rough * exp(-sum_j a_j |x_j - z_j|) + smooth * (1 + r) exp(-r) + constant, where r = |b * (x - z)|.

    `logs` holds the logarithms of a (f,), b (f,), rough, smooth and the noise variance.
    """

    logs: Floats

    @property
    def metric(self) -> Singles:
        """Weights for a Euclidean distance that finds the rows which the kernel links."""
        values = np.exp(self.logs).astype(np.float32)
        a, b = values[:-3].reshape(2, -1)
        return np.sqrt(values[-3] * a**2 + np.float32(0.3) * values[-2] * b**2)

    def between(self, A: Singles, B: Singles) -> Floats:
        values = np.exp(self.logs).astype(np.float32).astype(float)
        a, b = values[:-3].reshape(2, -1)
        r = cdist(A * b, B * b)
        return values[-3] * np.exp(-cdist(A * a, B * a, "cityblock")) + values[-2] * (1 + r) * np.exp(-r) + _CONSTANT


@dataclass(frozen=True)
class KernelRidge:
    """In overlapping patches. A row belongs to each patch whose centre is within `margin` of being its nearest."""

    trend: Floats
    covariance: Covariance
    points: Singles
    centres: Floats
    margin: float
    members: tuple[Integers, ...]
    duals: tuple[Floats, ...]

    def predict(self, F: Floats) -> Floats:
        predictions = F @ self.trend
        shares = np.maximum(1 - _excess_distances(F * self.covariance.metric, self.centres) / self.margin, 0) ** 2
        shares /= shares.sum(axis=1, keepdims=True)
        queries = F.astype(np.float32)
        for patch in np.flatnonzero(shares.any(axis=0)):
            inside = np.flatnonzero(shares[:, patch])
            points = self.points[self.members[patch]]
            for part in np.array_split(inside, 1 + len(inside) // _BLOCK):
                predictions[part] += shares[part, patch] * (
                    self.covariance.between(queries[part], points) @ self.duals[patch]
                )
        return predictions


def _excess_distances(stretched: Floats, centres: Floats) -> Floats:
    """(n, patches): how much farther each centre is than the nearest."""
    squares = (stretched**2).sum(axis=1)[:, None] - 2 * stretched @ centres.T + (centres**2).sum(axis=1)
    distances = np.sqrt(np.maximum(squares, 0) + 1e-9)
    return distances - distances.min(axis=1, keepdims=True)


@dataclass(frozen=True)
class Gated(Model):
    """`bounds` apply to the prediction. With a correction they may be tighter than `equation_bounds`."""

    readable: GatedEquations
    correction: GatedCorrection | None
    repeats: Repeats | None
    bounds: Bounds
    equation_bounds: Bounds
    curve: dict[int, float]

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.readable.terms.design

    @property
    def equations(self) -> list[Linear]:
        return self.readable.equations

    @property
    def allocation(self) -> Gate:
        return self.readable.gate

    @property
    def holds_rows(self) -> bool:
        return self.correction is not None or self.repeats is not None

    @property
    def is_refinable(self) -> bool:
        return False

    def without_correction(self) -> "Gated":
        return replace(self, correction=None, repeats=None, bounds=self.equation_bounds)

    def membership(self, X: Floats) -> Floats:
        return self.readable.gate.membership(X)

    def per_cluster(self, X: Floats) -> Floats:
        return self.readable.per_cluster(X)

    def predict(self, X: Floats) -> Floats:
        readable = self.readable
        predictions = self.bounds(
            readable.predict(X) if self.correction is None else self.correction.corrected(X, readable)
        )
        return predictions if self.repeats is None else self.repeats(X, predictions)

    def details(self) -> dict[str, Any]:
        return {
            "correction": {} if self.correction is None else {part.name: part.weight for part in self.correction.parts},
            "equation_bounds": [self.equation_bounds.low, self.equation_bounds.high],
            "selection": [{"n_clusters": k, "mse": mse} for k, mse in self.curve.items()],
        }
