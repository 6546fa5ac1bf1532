"""Kernel ridge regression in overlapping patches, on what a linear fit leaves. Its cost is linear in n."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve

from clusterwise._auto.covariance import Covariance, learn_covariance
from clusterwise._core.arrays import snapped
from clusterwise._core.types import Floats, Integers, Singles
from clusterwise._core.weighted import sums_by
from clusterwise._parts.linear import ridge_solve
from clusterwise._parts.local_model import Points, Trial

_OVERLAP = 1.6
_TREND_PENALTY = 10.0
_BLOCK = 1024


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


def _centres(stretched: Floats, n_patches: int, rng: np.random.Generator) -> Floats:
    """A few passes of k-means from random rows, which keeps the patches about equally full."""
    sample = stretched[rng.permutation(len(stretched))[: 100 * n_patches]]
    centres = sample[:n_patches]
    for _ in range(5):
        nearest = np.unique(_gaps(sample, centres).argmin(axis=1), return_inverse=True)[1]
        centres = np.column_stack([sums_by(nearest, column) for column in sample.T]) / np.bincount(nearest)[:, None]
    return centres


@dataclass(frozen=True)
class KernelSmoother:
    """It has no setting to choose on held rows: the kernel and the penalty are learned by leave-one-out."""

    n_steps: int
    patch_rows: int
    most_rows: int

    def trial(self, train: Points, held: Points, rng: np.random.Generator) -> Trial:
        fitted = self._fit(train, Covariance.start(train.F.shape[1]), self.n_steps, 0.25, rng)
        return Trial(fitted.predict(held.F)[:, None], fitted.covariance.logs)

    def refit(self, points: Points, setting: int, trials: list[Trial], rng: np.random.Generator) -> list[KernelRidge]:
        start = Covariance(np.mean([trial.memory for trial in trials], axis=0))
        return [self._fit(points, start, self.n_steps // 2, 0.08, rng)]

    def _fit(
        self, points: Points, start: Covariance, n_steps: int, rate: float, rng: np.random.Generator
    ) -> KernelRidge:
        kept = np.sort(rng.permutation(len(points.y))[: self.most_rows])
        F = snapped(points.F[kept])
        y = snapped(points.y[kept])
        weight = snapped(points.weight[kept] + 1e-3)
        weighted = F.T * weight.astype(float)
        trend = ridge_solve(weighted @ F, weighted @ y, _TREND_PENALTY)
        residuals = y - F @ trend
        scaled = (residuals / (residuals.std() + 1e-12)).astype(np.float32)
        # A few rows hold too little to pin two lengths per column.
        n_steps = min(n_steps, max(n_steps * len(y) // 300, 5))
        covariance = learn_covariance(F, scaled, weight, start, n_steps, rate, rng)
        stretched = F * covariance.metric.astype(float)
        n_patches = round(len(y) / self.patch_rows) if len(y) > 2.5 * self.patch_rows else 1
        centres = _centres(stretched, n_patches, rng)
        gaps = _gaps(stretched, centres)
        margin = float(np.quantile(gaps[:: 1 + len(y) // 10_000], min(_OVERLAP / len(centres), 1))) + 1e-3
        members = []
        duals = []
        for gap in gaps.T:
            inside = np.flatnonzero(gap < margin)
            inside = inside[np.lexsort([rng.random(len(inside)), gap[inside]])[: 3 * self.patch_rows]]
            matrix = covariance.between(F[inside], F[inside]).astype(float)
            # The last term outweighs the rounding of the single precision entries.
            noise = covariance.parameters[-1] / weight[inside] + 2e-5 * matrix.diagonal()
            matrix[np.diag_indices(len(inside))] += noise
            members.append(inside)
            duals.append(cho_solve((np.linalg.cholesky(matrix).T, False), residuals[inside], check_finite=False))
        return KernelRidge(trend, covariance, F, centres, margin, tuple(members), tuple(duals))
