"""Minibatch training of small matrices by Adam in the eigenbasis of their gradients (SOAP).

Rotating each gradient by the eigenvectors of its running row and column covariances undoes the
correlation between inputs, and takes several times fewer steps than plain Adam.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from clusterwise._core.compiled import kernel
from clusterwise._core.parallel import stop_if_abandoned
from clusterwise._core.types import Floats, Singles


class Layer(NamedTuple):
    """Weights (inputs, outputs), and the optimiser's state. The two moments are in the rotated basis."""

    weights: Singles
    momentum: Singles
    power: Singles
    row_covariance: Singles
    column_covariance: Singles
    row_basis: Singles
    column_basis: Singles

    @classmethod
    def start(cls, weights: Floats) -> "Layer":
        m, n = weights.shape
        arrays = (weights, *(np.zeros(shape) for shape in [(m, n), (m, n), (m, m), (n, n)]), np.eye(m), np.eye(n))
        return cls(*(np.array(array, dtype=np.float32, order="C") for array in arrays))


@kernel
def descend(layer: Layer, gradient: Singles, rate: float, decay: float, step: int) -> None:
    """One update in place. `step` counts from 0, and the last row of weights is a bias, which does not decay."""
    if step > 8:
        _limit(gradient.ravel(), 4 * layer.power.sum() / (1 - 0.98**step))
    if step < 32 or step % 4 == 0:
        _blend(layer.row_covariance, np.dot(gradient, gradient.T))
        _blend(layer.column_covariance, np.dot(gradient.T, gradient))
    rotated = np.dot(np.dot(layer.row_basis.T, gradient), layer.column_basis)
    direction = rotated.ravel()
    momentum = layer.momentum.ravel()
    power = layer.power.ravel()
    size = np.float32(rate * np.sqrt(1 - 0.98 ** (step + 1.0)) / (1 - 0.9 ** (step + 1.0)))
    total = np.float32(0)
    for i in range(len(direction)):
        momentum[i] += np.float32(0.1) * (direction[i] - momentum[i])
        power[i] += np.float32(0.02) * (direction[i] * direction[i] + np.float32(1e-14) - power[i])
        total += power[i]
    # Without a floor, rounding noise would drive full steps along directions that the rows do not span.
    floor = np.float32(1e-6 * total / len(power))
    for i in range(len(direction)):
        direction[i] = size * momentum[i] / np.sqrt(power[i] + floor)
    update = np.dot(np.dot(layer.row_basis, rotated), layer.column_basis.T).ravel()
    weights = layer.weights.ravel()
    kept = np.float32(1 - rate * decay)
    for i in range(len(weights) - gradient.shape[1]):
        weights[i] *= kept
    for i in range(len(weights)):
        weights[i] -= update[i]


@kernel
def _limit(gradient: Singles, most_square: float) -> None:
    """One outlying row must not throw the weights."""
    square = np.dot(gradient, gradient)
    if square > most_square:
        cut = np.float32(np.sqrt(most_square / square))
        for i in range(len(gradient)):
            gradient[i] *= cut


@kernel
def _blend(average: Singles, latest: Singles) -> None:
    old = average.ravel()
    new = latest.ravel()
    for i in range(len(old)):
        old[i] += np.float32(0.05) * (new[i] - old[i])


@kernel
def take_rows(matrix: Singles, chosen: np.ndarray) -> Singles:
    taken = np.empty((len(chosen), matrix.shape[1]), dtype=np.float32)
    for i in range(len(chosen)):
        source = matrix[chosen[i]]
        target = taken[i]
        for j in range(len(source)):
            target[j] = source[j]
    return taken


def rising_then_falling(peak: float, n_steps: int) -> Floats:
    """The learning rate at each step."""
    progress = (np.arange(n_steps) + 0.5) / n_steps
    return peak * np.minimum(progress / 0.05, (1 - progress) / 0.95)


def rounds(
    layers: Sequence[Layer], n_rows: int, n_steps: int, batch_size: int, rng: np.random.Generator
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each round's first step and batches (steps, rows), and renew the bases between rounds."""
    batch_size = min(batch_size, n_rows)
    step = 0
    queue = np.empty(0, dtype=np.int64)
    while step < n_steps:
        stop_if_abandoned()
        length = min(8 + step // 2, 128, n_steps - step)
        epochs = max(-(-(length * batch_size - len(queue)) // n_rows), 0)
        if epochs:
            queue = np.concatenate([queue, rng.permuted(np.tile(np.arange(n_rows), (epochs, 1)), axis=1).ravel()])
        yield step, queue[: length * batch_size].reshape(length, batch_size)
        step = step + length
        queue = queue[length * batch_size :]
        for layer in layers if step < n_steps else ():
            _renew_bases(layer)


def _renew_bases(layer: Layer) -> None:
    rows = np.linalg.eigh(layer.row_covariance)[1]
    columns = np.linalg.eigh(layer.column_covariance)[1]
    left = rows.T @ layer.row_basis
    right = layer.column_basis.T @ columns
    layer.momentum[:] = left @ layer.momentum @ right
    layer.power[:] = left**2 @ layer.power @ right**2
    layer.row_basis[:] = rows
    layer.column_basis[:] = columns
