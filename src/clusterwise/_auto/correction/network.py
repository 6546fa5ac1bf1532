"""A small neural network, as a smoother of smooth surfaces in many dimensions."""

import threading
from dataclasses import dataclass

import numpy as np

from clusterwise._auto.correction.optimiser import Layer
from clusterwise._core.arrays import snapped, with_ones
from clusterwise._core.parallel import stop_if_abandoned
from clusterwise._core.types import Floats, Integers, Singles
from clusterwise._parts.smoothing import Points, has_stalled
from clusterwise._parts.splits import Split

_STEP_SIZE = 0.02
_PATIENCE = 2  # looks at the held rows, each after a quarter more steps
_LEAST_GAIN = 0.005
_COOLING_RATE = 0.7  # of the usual rate, from which it falls to nearly 0
_COOLING_STEPS = 0.5  # of the steps that it took to learn
_WARMING_STEPS = 20  # the first directions are poorly known, so the rate rises over these
_AVERAGED_SHARE = 0.1  # of the steps so far, which the running average of the weights covers
# A step is many short array operations, so two threads would lose more by passing the GIL than they gain.
_ONE_AT_A_TIME = threading.Lock()
_BLOCK_ROWS = 1000  # their units stay in the cache
_MOST_SCORE = 15.0  # under a link, so that single precision does not overflow


@dataclass(frozen=True)
class Network:
    """The last unit of every layer is a constant 1. A unit u passes on u (1 + u / sqrt(1 + u²)) / 2, a smooth ramp."""

    weights: tuple[Singles, ...]

    def predict(self, F: Floats) -> Floats:
        weights = tuple(matrix.astype(float) for matrix in self.weights)
        blocks = np.array_split(with_ones(F), 1 + len(F) // _BLOCK_ROWS)
        return np.concatenate([forward(weights, block)[0][-1][:, 0] for block in blocks])


def forward(weights: tuple[np.ndarray, ...], inputs: np.ndarray, with_slopes: bool = False) -> tuple[list, list]:
    """Each layer's units, from the inputs to the output, and on request the slopes of the hidden ones."""
    units = [inputs]
    slopes = []
    for matrix in weights[:-1]:
        sums = units[-1] @ matrix
        spread = np.square(sums)
        spread += 1
        half_sine = np.sqrt(spread)
        half_sine += half_sine
        np.divide(sums, half_sine, out=half_sine)
        gate = half_sine + 0.5
        sums *= gate
        sums[..., -1] = 1
        units.append(sums)
        if with_slopes:
            half_sine /= spread
            gate += half_sine
            gate[..., -1] = 0
            slopes.append(gate)
    return [*units, units[-1] @ weights[-1]], slopes


def gradients(weights: tuple[Singles, ...], units: list, slopes: list, output_gradient: Singles) -> list[Singles]:
    """Of each layer's weights, by backpropagation."""
    found = [units[-2].mT @ output_gradient]
    errors = output_gradient * weights[-1].mT
    for depth in reversed(range(len(weights) - 1)):
        errors *= slopes[depth]
        found.append(units[depth].mT @ errors)
        if depth:
            errors = errors @ weights[depth].mT
    return found[::-1]


@dataclass(frozen=True)
class Training:
    """It goes on for `most_steps`, or until the running average of the weights stops gaining on the held rows."""

    most_steps: int
    batch: int
    width: int
    depth: int
    decay: float

    def fit(self, points: Points, folds: list[Split], rng: np.random.Generator) -> "Trained":
        run = _Run(points, self, len(folds), rng)
        history: list[float] = []
        best = run.members()
        best_step = 0
        while run.step < self.most_steps and not has_stalled(history, _PATIENCE, _LEAST_GAIN):
            n_steps = min(15 + run.step // 4, self.most_steps - run.step)
            warmth = np.minimum((run.step + 1 + np.arange(n_steps)) / _WARMING_STEPS, 1)
            with _ONE_AT_A_TIME:
                run.descend([fold.train for fold in folds], _STEP_SIZE * warmth)
            members = run.members()
            history.append(sum(map(run.held_deviance, members, folds)))
            if history[-1] <= min(history):
                best = members
                best_step = run.step
        if best_step < run.step:
            run.go_back_to(best)
        everyone = [np.arange(len(points.y))] * len(folds)
        with _ONE_AT_A_TIME:
            run.descend(everyone, _COOLING_RATE * _STEP_SIZE * np.linspace(1, 0.02, round(_COOLING_STEPS * best_step)))
        return Trained(best, run.members())


@dataclass(frozen=True)
class Trained:
    """A network for each fold, learned without its held rows, and each of those after cooling down on all the rows."""

    by_fold: list[Network]
    final: list[Network]


def _stacked(by_depth: list[Singles]) -> list[Singles]:
    return [by_depth[0][None], np.array(by_depth[1:-1]), by_depth[-1][None]]


class _Run:
    """The members' layers, and the steps taken."""

    def __init__(self, points: Points, training: Training, n_members: int, rng: np.random.Generator) -> None:
        self.inputs = snapped(with_ones(points.F))
        self.labels = snapped(np.array([points.y, points.weight, points.start]))
        self.points = points
        self.training = training
        self.rng = rng
        self.step = 0
        n_inputs = self.inputs.shape[1]
        width = training.width
        # The inner layers are one stack, as a step costs by the number of array operations more than by their size.
        self.layers = [
            Layer(rng.normal(size=(1, n_members, n_inputs, width)) / np.sqrt(n_inputs)),
            Layer(rng.normal(size=(training.depth - 1, n_members, width, width)) / np.sqrt(width)),
            Layer(np.zeros((1, n_members, width, 1))),
        ]

    def members(self) -> list[Network]:
        by_depth = [matrices for layer in self.layers for matrices in layer.average.copy()]
        return [Network(weights) for weights in zip(*by_depth, strict=True)]

    def held_deviance(self, member: Network, fold: Split) -> float:
        outputs = forward(member.weights, self.inputs[fold.test])[0][-1][:, 0]
        return float(self.points.deviances(fold.test, self.points.start[fold.test] + outputs).sum())

    def go_back_to(self, members: list[Network]) -> None:
        by_depth = [np.array(matrices) for matrices in zip(*(member.weights for member in members), strict=True)]
        for layer, stack in zip(self.layers, _stacked(by_depth), strict=True):
            layer.weights[:] = layer.average[:] = stack

    def descend(self, rows: list[Integers], rates: Floats) -> None:
        """A step at each rate, with each member on its own rows."""
        weights = tuple(matrices for layer in self.layers for matrices in layer.weights)
        for batch, rate in zip(self._batches(rows, len(rates)), rates.tolist(), strict=True):
            stop_if_abandoned()
            self.step += 1
            units, slopes = forward(weights, self.inputs.take(batch, axis=0), with_slopes=True)
            errors = self._errors(self.labels.take(batch, axis=1), units[-1][..., 0])
            stacks = _stacked(gradients(weights, units, slopes, errors[..., None]))
            for layer, gradient in zip(self.layers, stacks, strict=True):
                layer.descend(gradient, rate, self.training.decay, self.step)
                if self.step % 2 == 0:
                    layer.follow(min(2 / (_AVERAGED_SHARE * self.step + 1), 1))

    def _errors(self, labels: Singles, outputs: Singles) -> Singles:
        """The gradient of each row's loss, by its output."""
        y, weight, start = labels
        if self.points.loss.is_quadratic:
            return weight * (start + outputs - y)
        pull = self.points.loss.derivatives(y, np.clip(start + outputs, -_MOST_SCORE, _MOST_SCORE))[0]
        return (-weight * pull).astype(np.float32)

    def _batches(self, rows: list[Integers], n_steps: int) -> Integers:
        """(steps, members, rows). No row comes again before all have come."""
        size = min(self.training.batch, *map(len, rows))
        n_drawn = n_steps * size
        drawn = []
        for own in rows:
            epochs = [
                self.rng.choice(own, min(n_drawn, len(own)), replace=False) for _ in range(1 + n_drawn // len(own))
            ]
            drawn.append(np.concatenate(epochs)[:n_drawn].reshape(n_steps, size))
        return np.stack(drawn, axis=1)
