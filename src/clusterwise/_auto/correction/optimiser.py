"""Adam in the eigenbasis of the gradients (SOAP; Vyas and others, 2024), for a stack of small matrices at once.

Rotating each gradient by the eigenvectors of its running row and column covariances undoes the correlation between
inputs, and takes several times fewer steps than plain Adam.
"""

import numpy as np

from clusterwise._core.types import Floats, Singles

_MOMENTUM = 0.9
_POWER_MEMORY = 0.98
_COVARIANCE_MEMORY = 0.95
_STEPS_PER_COVARIANCE = 3
_MOST_STEPS_PER_BASIS = 100  # eigenvectors are dear, and change slowly after the first steps
_FLOOR = 1e-6  # of the mean power: without it, rounding would drive full steps along directions that no row spans


class Layer:
    """`weights` (..., inputs, outputs), whose last row is the bias, and their running `average`."""

    def __init__(self, weights: Floats) -> None:
        *stack, m, n = weights.shape
        self.weights = weights.astype(np.float32)
        self.average = self.weights.copy()
        self._momentum = np.zeros_like(self.weights)
        self._power = np.zeros_like(self.weights)
        self._covariances = [np.zeros((*stack, size, size), np.float32) for size in (m, n)]
        self._bases = [np.tile(np.eye(size, dtype=np.float32), (*stack, 1, 1)) for size in (m, n)]
        self._floor: Singles | float = 1e-12
        self._next_renewal = 2

    def descend(self, gradient: Singles, rate: float, decay: float, step: int) -> None:
        """`step` counts from 1."""
        if step < 20 or step % _STEPS_PER_COVARIANCE == 0:
            for covariance, side in zip(self._covariances, (gradient, gradient.mT), strict=True):
                covariance *= _COVARIANCE_MEMORY
                covariance += side @ side.mT
        if step == self._next_renewal:
            self._renew_bases()
            self._next_renewal += min(4 + step // 2, _MOST_STEPS_PER_BASIS)
        rows, columns = self._bases
        rotated = rows.mT @ gradient @ columns
        self._momentum *= _MOMENTUM
        self._momentum += rotated
        self._power *= _POWER_MEMORY
        self._power += np.square(rotated, out=rotated)
        if step < 20 or step % 16 == 0:
            self._floor = _FLOOR * self._power.mean(axis=(-2, -1), keepdims=True) + 1e-20
        size = rate * (1 - _MOMENTUM) / (1 - _MOMENTUM**step) * ((1 - _POWER_MEMORY**step) / (1 - _POWER_MEMORY)) ** 0.5
        direction = np.sqrt(self._power + self._floor)
        np.divide(self._momentum, direction, out=direction)
        direction *= size
        self.weights[..., :-1, :] *= 1 - rate * decay
        self.weights -= rows @ direction @ columns.mT

    def follow(self, share: float) -> None:
        self.average += share * (self.weights - self.average)

    def _renew_bases(self) -> None:
        rows, columns = (np.linalg.eigh(covariance)[1] for covariance in self._covariances)
        left = rows.mT @ self._bases[0]
        right = self._bases[1].mT @ columns
        self._momentum = left @ self._momentum @ right
        self._power = left**2 @ self._power @ right**2
        self._bases = [rows, columns]
