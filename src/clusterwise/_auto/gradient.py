"""Clusters trained on the prediction error: a softmax gate over linear experts.

With memberships m_k, expert errors e_k and a share α, a row's loss is

    (1 - α) (sum_k m_k e_k)² + α sum_k m_k e_k²

The first part is the error of the prediction. Alone, it lets experts cancel each other, and then no
equation describes its own rows; the second part prevents that.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from clusterwise._auto.experts import OWN_SHARE, SHARED, SLOPE_PENALTY, ExpertSums
from clusterwise._auto.optimiser import Layer, descend, rising_then_falling, rounds, take_rows
from clusterwise._core.arrays import snapped, with_ones
from clusterwise._core.compiled import exp_nonpositive_single, kernel
from clusterwise._core.types import Floats, Integers, Singles
from clusterwise._parts.linear import fit_linear

_OPENING_OWN_SHARE = 0.08  # early on, letting experts cooperate finds better partitions
_BATCH = 256
_RATE = 0.04
_GATE_SPEED = 1.5
# Penalties are in noise variances per squared weight.
_GATE_PENALTY = 0.3
_SHARPENINGS = 4
_PRUNING_ROWS = 2000


@dataclass(frozen=True)
class Mixture:
    """Gate weights (f + 1, K) and experts (d + 1, K), each with its bias last."""

    gate: Floats
    experts: Floats

    def __len__(self) -> int:
        return self.gate.shape[1]

    def __getitem__(self, chosen: Integers) -> "Mixture":
        return Mixture(self.gate[:, chosen], self.experts[:, chosen])

    def predict(self, G: Floats | Singles, Z: Floats | Singles) -> Floats:
        return (softmax(G @ self.gate, axis=1) * (Z @ self.experts)).sum(axis=1)


@kernel
def gated_gradients(
    gate: Singles, experts: Singles, G: Singles, Z: Singles, labels: Singles, own_share: float
) -> tuple[Singles, Singles]:
    """Of half the mean loss, by the gate and by the experts. `labels` holds targets and weights."""
    shares = np.dot(gate.T, G.T)
    errors = np.dot(experts.T, Z.T)
    n_clusters, n = shares.shape
    y = labels[:, 0].copy()
    weight = labels[:, 1].copy()
    top = shares[0].copy()
    total = np.zeros(n, np.float32)
    blend = np.zeros(n, np.float32)
    spread = np.zeros(n, np.float32)
    for k in range(1, n_clusters):
        for i in range(n):
            top[i] = shares[k, i] if shares[k, i] > top[i] else top[i]
    for k in range(n_clusters):
        for i in range(n):
            shares[k, i] = exp_nonpositive_single(shares[k, i] - top[i])
            total[i] += shares[k, i]
    for k in range(n_clusters):
        for i in range(n):
            shares[k, i] /= total[i]
            errors[k, i] -= y[i]
            blend[i] += shares[k, i] * errors[k, i]
            spread[i] += shares[k, i] * errors[k, i] * errors[k, i]
    own = np.float32(own_share)
    joint = np.float32(1 - own_share)
    half = np.float32(0.5)
    for k in range(n_clusters):
        for i in range(n):
            error = errors[k, i]
            pull = shares[k, i] * weight[i] / np.float32(n)
            errors[k, i] = pull * (joint * blend[i] + own * error)
            shares[k, i] = pull * (joint * blend[i] * (error - blend[i]) + half * own * (error * error - spread[i]))
    return np.dot(G.T, shares.T), np.dot(Z.T, errors.T)


@kernel
def _train(
    gate: Layer,
    experts: Layer,
    data: tuple[Singles, Singles, Singles],
    batches: Integers,
    first: int,
    rates: Floats,
    own_share: float,
    noise_per_row: float,
) -> None:
    for offset in range(len(batches)):
        step = first + offset
        batch = batches[offset]
        G = take_rows(data[0], batch)
        Z = take_rows(data[1], batch)
        labels = take_rows(data[2], batch)
        to_gate, to_experts = gated_gradients(gate.weights, experts.weights, G, Z, labels, own_share)
        n_clusters = to_gate.shape[1]
        for j in range(len(to_gate) - 1):
            for k in range(n_clusters):
                to_gate[j, k] += _GATE_PENALTY * noise_per_row * gate.weights[j, k]
        for j in range(len(to_experts) - 1):
            shared = SHARED * experts.weights[j].sum() / n_clusters
            for k in range(n_clusters):
                to_experts[j, k] += SLOPE_PENALTY * noise_per_row * (experts.weights[j, k] - shared)
        descend(gate, to_gate, _GATE_SPEED * rates[step], 0.0, step)
        descend(experts, to_experts, rates[step], 0.0, step)


class GatedProblem:
    """Features F (n, f), terms Z (n, d) and a target, all standardised, and weights with a mean of 1."""

    def __init__(self, F: Floats, Z: Floats, y: Floats, weight: Floats) -> None:
        self.G = with_ones(F)
        self.Z = with_ones(Z)
        self.y = y
        self.weight = weight
        self.data = snapped(self.G), snapped(self.Z), snapped(np.column_stack([y, weight]))

    def path(self, sizes: Sequence[int], n_steps: int, rng: np.random.Generator) -> Iterator[Mixture]:
        """A mixture of each size, largest first.

        Training starts with more clusters than wanted, which escapes poor partitions. Then the least
        useful cluster is removed and the rest retrained, one at a time.
        """
        _, Z, labels = (array[:: 1 + len(array) // 20_000].astype(float) for array in self.data)
        line, _ = fit_linear(Z[:, :-1], labels[:, 0], labels[:, 1] + 1e-3, penalty=1e-3 * len(Z))
        size = max(sizes) + max(sizes) // 2 + 1
        gate = 0.3 * rng.normal(size=(self.G.shape[1], size)) / np.sqrt(self.G.shape[1])
        mixture = Mixture(gate, np.tile(np.append(line.coef, line.intercept)[:, None], size))
        mixture = self.trained(mixture, n_steps, rng, _OPENING_OWN_SHARE)
        for size in range(max(sizes), min(sizes) - 1, -1):
            while len(mixture) > size:
                mixture = self._without_least_useful(mixture)
            mixture = self.trained(mixture, n_steps // (2 if size == max(sizes) else 4), rng)
            if size in sizes:
                yield mixture

    def trained(
        self, start: Mixture, n_steps: int, rng: np.random.Generator, own_share: float = OWN_SHARE, rate: float = _RATE
    ) -> Mixture:
        gate = Layer.start(start.gate)
        experts = Layer.start(start.experts)
        noise_per_row = (self.error(start) + 1e-6) / len(self.y)
        rates = rising_then_falling(rate, n_steps)
        for first, batches in rounds((gate, experts), len(self.y), n_steps, _BATCH, rng):
            _train(gate, experts, self.data, batches, first, rates, own_share, noise_per_row)
        return Mixture(gate.weights.astype(float), experts.weights.astype(float))

    def sharpened(self, mixture: Mixture, n_steps: int, rng: np.random.Generator) -> Mixture:
        """Where the target jumps between clusters, steps alone would take very long to make the gate steep."""
        G, Z, labels = (array[:: 1 + len(array) // 100_000] for array in self.data)

        def error(each: Mixture) -> float:
            return float(labels[:, 1] @ (each.predict(G, Z) - labels[:, 0]) ** 2)

        for _ in range(_SHARPENINGS):
            steeper = Mixture(2.5 * mixture.gate, mixture.experts)
            if error(Mixture(1.3 * mixture.gate, mixture.experts)) > 0.99 * error(mixture):
                break
            steeper = self.trained(steeper, n_steps, rng, rate=0.01)
            if error(steeper) > 0.98 * error(mixture):
                break
            mixture = steeper
        return mixture

    def error(self, mixture: Mixture) -> float:
        """The mean squared error on a sample of the rows."""
        G, Z, labels = (array[:: 1 + len(array) // _PRUNING_ROWS] for array in self.data)
        return float(np.mean(labels[:, 1] * (mixture.predict(G, Z) - labels[:, 0]) ** 2))

    def _without_least_useful(self, mixture: Mixture) -> Mixture:
        G, Z, labels = (array[:: 1 + len(array) // _PRUNING_ROWS] for array in self.data)
        shares = softmax(G @ mixture.gate, axis=1) + 1e-12
        errors = Z @ mixture.experts - labels[:, :1]
        others = 1 - np.eye(len(mixture))
        harm = labels[:, 1] @ ((shares * errors) @ others / (shares @ others)) ** 2
        return mixture[np.delete(np.arange(len(mixture)), np.argmin(harm))]

    def polished(self, mixture: Mixture) -> Mixture:
        shares = softmax(self.G @ mixture.gate, axis=1)
        return Mixture(mixture.gate, ExpertSums.of(shares, self.Z, self.y, self.weight, mixture.experts).solved())
