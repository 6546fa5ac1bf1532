"""A small neural network, as a smoother of smooth surfaces in many dimensions."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from clusterwise._auto.optimiser import Layer, descend, rising_then_falling, rounds, take_rows
from clusterwise._core.arrays import snapped, with_ones
from clusterwise._core.compiled import kernel
from clusterwise._core.types import Floats, Integers, Singles
from clusterwise._parts.local_model import Points, Trial

_HIDDEN = (32, 32, 32, 32)
_BATCH = 128
_RATE = 0.02
_DECAY = 0.1
_LEAST_STEPS = 50
_FIRST_EPOCHS = 6


@dataclass(frozen=True)
class Network:
    """The last unit of every layer is a constant 1."""

    weights: tuple[Singles, ...]

    def predict(self, F: Floats) -> Floats:
        units = with_ones(F)
        for weights in self.weights[:-1]:
            units = units @ weights
            units *= 0.5 + 0.5 * units / np.sqrt(1 + units**2)
            units[:, -1] = 1
        return units @ self.weights[-1][:, 0]


@kernel
def _activate(units: Singles) -> Singles:
    """Apply a smooth ramp in place, and return its slopes."""
    slopes = np.empty_like(units)
    values = units.ravel()
    flat = slopes.ravel()
    half = np.float32(0.5)
    one = np.float32(1)
    for i in range(len(values)):
        x = values[i]
        root = one / np.sqrt(one + x * x)
        gate = half + half * x * root
        values[i] = x * gate
        flat[i] = gate + half * x * root * root * root
    for i in range(len(units)):
        units[i, -1] = 1
        slopes[i, -1] = 0
    return slopes


@kernel
def network_gradients(layers: tuple[Layer, ...], inputs: Singles, labels: Singles) -> list[Singles]:
    """Of half the weighted mean squared error, last layer first. `labels` holds targets and weights."""
    units = [inputs]
    slopes = [inputs]
    for depth in range(len(layers) - 1):
        units.append(np.dot(units[depth], layers[depth].weights))
        slopes.append(_activate(units[depth + 1]))
    errors = np.dot(units[-1], layers[-1].weights)
    for i in range(len(labels)):
        errors[i, 0] = (errors[i, 0] - labels[i, 0]) * labels[i, 1] / len(labels)
    gradients = []
    for depth in range(len(layers) - 1, -1, -1):
        gradients.append(np.dot(units[depth].T, errors))
        if depth > 0:
            errors = np.dot(errors, layers[depth].weights.T)
            flat = errors.ravel()
            slope = slopes[depth].ravel()
            for i in range(len(flat)):
                flat[i] *= slope[i]
    return gradients


@kernel
def _train(
    layers: tuple[Layer, ...], inputs: Singles, labels: Singles, batches: Integers, first: int, rates: Floats
) -> None:
    for offset in range(len(batches)):
        batch = batches[offset]
        gradients = network_gradients(layers, take_rows(inputs, batch), take_rows(labels, batch))
        for depth in range(len(layers)):
            descend(layers[depth], gradients[len(layers) - 1 - depth], rates[first + offset], _DECAY, first + offset)


def _fit(points: Points, n_steps: int, rng: np.random.Generator) -> Network:
    inputs = snapped(with_ones(points.F))
    labels = snapped(np.column_stack([points.y, points.weight]))
    starts = [rng.normal(size=(m, n)) / np.sqrt(m) for m, n in pairwise([inputs.shape[1], *_HIDDEN])]
    layers = tuple(map(Layer.start, [*starts, np.zeros((_HIDDEN[-1], 1))]))
    rates = rising_then_falling(_RATE, n_steps)
    for first, batches in rounds(layers, len(labels), n_steps, _BATCH, rng):
        _train(layers, inputs, labels, batches, first, rates)
    return Network(tuple(layer.weights for layer in layers))


@dataclass(frozen=True)
class NetworkSmoother:
    """Its setting is the length of training, which is tripled for as long as that clearly helps."""

    most_steps: int
    n_members: int

    def _lengths(self, n_rows: int) -> list[int]:
        first = int(np.clip(_FIRST_EPOCHS * n_rows / _BATCH, _LEAST_STEPS, self.most_steps / 3))
        # Rows by the million can feed a longer run than the few thousand that `most_steps` is meant for.
        most = max(self.most_steps, self.most_steps * n_rows // 50_000)
        return [min(first * 3**rung, most) for rung in range(6) if first * 3**rung < 2 * most]

    def trial(self, train: Points, held: Points, rng: np.random.Generator) -> Trial:
        predictions = []
        errors = [np.inf]
        for n_steps in self._lengths(len(train.y)):
            predictions.append(_fit(train, n_steps, rng).predict(held.F))
            errors.append(held.error(predictions[-1]))
            if errors[-1] > 0.93 * errors[-2]:
                break
        return Trial(np.column_stack(predictions))

    def refit(self, points: Points, setting: int, trials: list[Trial], rng: np.random.Generator) -> list[Network]:
        n_steps = self._lengths(len(points.y))[: setting + 1][-1]
        n_members = int(np.clip(self.n_members * 1000 // n_steps, self.n_members // 3 + 1, self.n_members * 2))
        return [_fit(points, n_steps, rng) for _ in range(n_members)]
