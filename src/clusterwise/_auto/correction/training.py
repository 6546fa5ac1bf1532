"""Training the network, by Adam in the eigenbasis of the gradients (SOAP; Vyas and others, 2024).

Rotating each gradient by the eigenvectors of its running row and column covariances undoes the correlation between
inputs, and takes several times fewer steps than plain Adam.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clusterwise._auto.correction.model import Network
from clusterwise._core.arrays import snapped, with_ones
from clusterwise._core.compiled import kernel
from clusterwise._core.parallel import stop_if_abandoned
from clusterwise._core.types import Floats, Integers, Singles
from clusterwise._parts.links import LOG
from clusterwise._parts.smoothing import Points

_RATE = 0.02
_BATCH = 3  # times the square root of the rows
_MOMENTUM = 0.9
_MEMORY = 0.98  # of the gradients' squares and covariances
_AVERAGED_SHARE = 0.1  # of the steps so far, which the running average of the weights covers
_FLOOR = 1e-6  # of the mean power: without it, rounding would drive full steps along directions that no row spans
_MOST_SCORE = 15.0  # under a link, so that single precision does not overflow


class Layer(NamedTuple):
    """`weights` (inputs, outputs), whose last row is the bias, their running `average`, and the optimiser's state."""

    weights: Singles
    average: Singles
    momentum: Singles
    power: Singles
    row_basis: Singles
    column_basis: Singles

    @classmethod
    def of(cls, weights: np.ndarray) -> "Layer":
        arrays = weights, weights, *np.zeros((2, *weights.shape)), *map(np.eye, weights.shape)
        return cls(*(np.array(each, np.float32, order="C") for each in arrays))

    def renew_bases(self, gradients: Singles) -> None:
        """From the latest `gradients` (steps, inputs, outputs)."""
        sides = np.hstack(list(gradients)), np.vstack(list(gradients)).T
        rows, columns = (np.linalg.eigh(side @ side.T)[1] for side in sides)
        left = rows.T @ self.row_basis
        right = self.column_basis.T @ columns
        self.momentum[:] = left @ self.momentum @ right
        self.power[:] = left**2 @ self.power @ right**2
        self.row_basis[:] = rows
        self.column_basis[:] = columns


def train(
    start: Network, points: Points, rates: Floats, decay: float, rng: np.random.Generator
) -> Iterator[tuple[Network, int]]:
    """A step at each of the `rates`, as shares of the usual one. Yields the network and its steps after each stage."""
    layers = tuple(map(Layer.of, start.weights))
    inputs = snapped(with_ones(points.F))
    labels = snapped(np.column_stack([points.y, points.weight, points.start]))
    family = points.loss.is_binomial, points.loss.link == LOG, float(points.loss.power)
    size = round(_BATCH * np.sqrt(len(inputs)))
    epochs = np.tile(np.arange(len(inputs)), (1 + len(rates) * size // len(inputs), 1))
    batches = np.resize(rng.permuted(epochs, axis=1), (len(rates), size))
    step = renewed = 0
    while step < len(rates):
        stop_if_abandoned()
        stage = slice(step, step + min(2 + step, 15 + step // 4))
        gradients = tuple(np.empty((len(rates[stage]), *each.shape), np.float32) for each in start.weights)
        descend(layers, gradients, inputs, labels, family, batches[stage], _RATE * rates[stage], decay, step)
        step += len(rates[stage])
        yield Network(tuple(layer.average.copy() for layer in layers)), step
        if 2 * renewed <= step < len(rates):  # eigenvectors are expensive, and change ever more slowly
            renewed = step
            for layer, own in zip(layers, gradients, strict=True):
                layer.renew_bases(own)


@kernel
def descend(
    layers: tuple[Layer, ...],
    gradients: tuple[Singles, ...],
    inputs: Singles,
    labels: Singles,
    family: tuple[bool, bool, float],
    batches: Integers,
    rates: Floats,
    decay: float,
    n_done: int,
) -> None:
    """A step on each of the `batches` (steps, rows), whose `gradients` of half the deviance are kept.

    The `labels` (n, 3) are targets, weights and starts. The `family` says if the link is logit or log, and the power.
    """
    is_logit, is_log, power = family
    n = batches.shape[1]
    width = len(layers[-1].weights)
    first = np.empty((n, inputs.shape[1]), np.float32)
    units = np.empty((len(layers) - 1, n, width), np.float32)
    slopes = np.empty_like(units)
    for at, batch in enumerate(batches):
        for i in range(n):
            for j in range(inputs.shape[1]):
                first[i, j] = inputs[batch[i], j]
        for depth in range(len(units)):
            np.dot(units[depth - 1] if depth else first, layers[depth].weights, units[depth])
            _activate(units[depth].ravel(), slopes[depth].ravel(), width)
        errors = np.dot(units[-1], layers[-1].weights)
        for i in range(n):
            label = labels[batch[i]]
            score = errors[i, 0] + label[2]
            mean = np.exp(min(max(score, -_MOST_SCORE), _MOST_SCORE)) if is_logit or is_log else score
            error = (mean / (1 + mean) if is_logit else mean) - label[0]
            errors[i, 0] = label[1] * error * (mean ** (1 - power) if is_log else 1.0)
        for depth in range(len(units), -1, -1):
            np.dot((units[depth - 1] if depth else first).T, errors, gradients[depth][at])
            if depth:
                errors = np.dot(errors, layers[depth].weights.T)
                for i in range(n):
                    for j in range(width):
                        errors[i, j] *= slopes[depth - 1, i, j]
            _update(layers[depth], gradients[depth][at], rates[at], decay, n_done + at + 1)


@kernel
def _activate(units: Singles, slopes: Singles, width: int) -> None:
    half = np.float32(0.5)
    for i in range(len(units)):
        cosine = np.float32(1) / np.sqrt(np.float32(1) + units[i] * units[i])
        half_sine = half * units[i] * cosine
        slopes[i] = half + half_sine + half_sine * cosine * cosine
        units[i] *= half + half_sine
    for i in range(width - 1, len(units), width):
        units[i] = 1
        slopes[i] = 0


@kernel
def _update(layer: Layer, gradient: Singles, rate: float, decay: float, step: int) -> None:
    """The momentum's bias toward 0 is left in, as it warms the rate up while the first directions are poorly known."""
    rotated = np.dot(np.dot(layer.row_basis.T, gradient), layer.column_basis)
    direction, momentum, power = rotated.ravel(), layer.momentum.ravel(), layer.power.ravel()
    total = np.float32(0)
    for i in range(len(power)):
        momentum[i] = np.float32(_MOMENTUM) * momentum[i] + direction[i]
        power[i] = np.float32(_MEMORY) * power[i] + direction[i] * direction[i]
        total += power[i]
    floor = np.float32(_FLOOR * total / len(power) + 1e-20)
    size = np.float32(rate * (1 - _MOMENTUM) * np.sqrt((1 - _MEMORY ** float(step)) / (1 - _MEMORY)))
    for i in range(len(power)):
        direction[i] = size * momentum[i] / np.sqrt(power[i] + floor)
    change = np.dot(np.dot(layer.row_basis, rotated), layer.column_basis.T).ravel()
    weights, average = layer.weights.ravel(), layer.average.ravel()
    for i in range(len(weights) - gradient.shape[1]):
        weights[i] *= np.float32(1 - rate * decay)
    for i in range(len(weights)):
        weights[i] -= change[i]
        average[i] += np.float32(1 / (_AVERAGED_SHARE * step + 1)) * (weights[i] - average[i])
