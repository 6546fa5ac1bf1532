"""Kernel ridge regression in overlapping patches, on what a linear fit leaves.

k(x, z) = rough * exp(-sum_j a_j |x_j - z_j|) + smooth * (1 + r) exp(-r) + constant,  r = |b * (x - z)|
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from clusterwise._core.types import Floats, Integers, Singles

_CONSTANT = 0.3  # saved models were fitted with it, so it cannot change
_BLOCK = 1024


@dataclass(frozen=True)
class Covariance:
    """`logs` holds the logarithms of a (f,), b (f,), rough, smooth and the noise variance."""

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
    """A row belongs to each patch whose centre is within `margin` of being its nearest."""

    trend: Floats
    covariance: Covariance
    points: Singles
    centres: Floats
    margin: float
    members: tuple[Integers, ...]
    duals: tuple[Floats, ...]

    def predict(self, F: Floats) -> Floats:
        predictions = F @ self.trend
        for start in range(0, len(F), 16 * _BLOCK):
            block = slice(start, start + 16 * _BLOCK)
            shares = np.maximum(1 - _gaps(F[block] * self.covariance.metric, self.centres) / self.margin, 0) ** 2
            shares /= shares.sum(axis=1, keepdims=True)
            queries = F[block].astype(np.float32)
            for patch in np.flatnonzero(shares.any(axis=0)):
                inside = np.flatnonzero(shares[:, patch])
                points = self.points[self.members[patch]]
                for part in np.array_split(inside, 1 + len(inside) // _BLOCK):
                    local = self.covariance.between(queries[part], points) @ self.duals[patch]
                    predictions[start + part] += shares[part, patch] * local
        return predictions


def _gaps(stretched: Floats, centres: Floats) -> Floats:
    """(n, patches): how much farther each centre is than the nearest."""
    squares = (stretched**2).sum(axis=1)[:, None] - 2 * stretched @ centres.T + (centres**2).sum(axis=1)
    distances = np.sqrt(np.maximum(squares, 0) + 1e-9)
    return distances - distances.min(axis=1, keepdims=True)
