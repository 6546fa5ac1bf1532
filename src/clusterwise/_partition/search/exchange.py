"""Späth's exchange for least squares and ridge, with rank-one updates.

With residual e, weight w and leverage h, adding a row to a cluster costs w e² / (1 + w h), and removing it
gains w e² / (1 - w h).
"""

from typing import NamedTuple

import numpy as np

from clusterwise._core.compiled import invert, kernel
from clusterwise._core.types import Floats, Integers

_PASSES_PER_REFACTORING = 8  # updates of rank one gather rounding error
_STALE = 1.4  # how far a leverage may have grown since it was last computed
_SAFE = 1e-4  # an update that changes a determinant by more than this factor loses too many digits


class ExchangeRows(NamedTuple):
    """Z (n, m) ends in a column of ones. A row's loss includes its distance from its cluster's mean `locations`."""

    Z: Floats
    Y: Floats
    weight: Floats
    locations: Floats
    penalty: float


class State(NamedTuple):
    """Per cluster: (K, m, m), (K, q, m), (n, K), (K, r), (K,) and (K,)."""

    inverse: Floats
    coef: Floats
    leverage: Floats
    centre: Floats
    mass: Floats
    size: Integers

    @classmethod
    def empty(cls, points: ExchangeRows, K: int) -> "State":
        n, m = points.Z.shape
        shapes = (K, m, m), (K, points.Y.shape[1], m), (n, K), (K, points.locations.shape[1])
        inverse, coef, leverage, centre = map(np.zeros, shapes)
        return cls(inverse, coef, leverage, centre, np.zeros(K), np.zeros(K, np.int64))


@kernel
def _squared_residual(points: ExchangeRows, state: State, i: int, k: int) -> float:
    total = 0.0
    for t in range(points.Y.shape[1]):
        residual = points.Y[i, t]
        for j in range(points.Z.shape[1]):
            residual -= points.Z[i, j] * state.coef[k, t, j]
        total += residual * residual
    return total


@kernel
def _squared_distance(points: ExchangeRows, state: State, i: int, k: int) -> float:
    total = 0.0
    for j in range(points.locations.shape[1]):
        total += (points.locations[i, j] - state.centre[k, j]) ** 2
    return total


@kernel
def _refit(points: ExchangeRows, state: State, labels: Integers, k: int) -> float:
    """Fit cluster k from its rows, and return its part of the criterion."""
    Z, Y, weight, locations, penalty = points
    members = np.flatnonzero(labels == k)
    m = Z.shape[1]
    A = np.empty((len(members), m))
    B = np.empty((len(members), Y.shape[1]))
    state.size[k] = len(members)
    state.mass[k] = 0.0
    state.centre[k, :] = 0.0
    for row, i in enumerate(members):
        root = np.sqrt(weight[i])
        for j in range(m):
            A[row, j] = root * Z[i, j]
        for t in range(Y.shape[1]):
            B[row, t] = root * Y[i, t]
        state.mass[k] += weight[i]
        for j in range(locations.shape[1]):
            state.centre[k, j] += (locations[i, j] - state.centre[k, j]) * weight[i] / state.mass[k]
    inverse = np.dot(A.T, A)
    for j in range(m - 1):
        inverse[j, j] += penalty
    invert(inverse)
    coef = np.dot(np.dot(B.T, A), inverse)
    value = 0.0
    for j in range(m):
        for other in range(m):
            state.inverse[k, j, other] = inverse[j, other]
        for t in range(Y.shape[1]):
            state.coef[k, t, j] = coef[t, j]
            value += penalty * coef[t, j] ** 2 * (j < m - 1)
    for member in members:
        row = int(member)
        value += weight[row] * (_squared_residual(points, state, row, k) + _squared_distance(points, state, row, k))
    return value


@kernel
def refactor(points: ExchangeRows, state: State, labels: Integers) -> float:
    """Compute the state afresh, against drift, and return the criterion."""
    value = 0.0
    n, m = points.Z.shape
    for k in range(len(state.size)):
        value += _refit(points, state, labels, k)
        for start in range(0, n, 1024):
            Z = points.Z[start : start + 1024]
            solved = np.dot(Z, state.inverse[k])
            for i in range(len(Z)):
                leverage = 0.0
                for j in range(m):
                    leverage += solved[i, j] * Z[i, j]
                state.leverage[start + i, k] = leverage
    return value


@kernel
def _leverage(points: ExchangeRows, state: State, i: int, k: int, solved: Floats) -> float:
    """Also leaves the inverse times the row in `solved[k]`."""
    leverage = 0.0
    for j in range(points.Z.shape[1]):
        total = 0.0
        for other in range(points.Z.shape[1]):
            total += state.inverse[k, j, other] * points.Z[i, other]
        solved[k, j] = total
        leverage += total * points.Z[i, j]
    state.leverage[i, k] = leverage
    return leverage


@kernel
def _update(points: ExchangeRows, state: State, i: int, k: int, weight: float, solved: Floats) -> None:
    """Add row i to cluster k or, with a negative weight, remove it."""
    m = points.Z.shape[1]
    step = weight / (1 + weight * state.leverage[i, k])
    for t in range(points.Y.shape[1]):
        residual = points.Y[i, t]
        for j in range(m):
            residual -= points.Z[i, j] * state.coef[k, t, j]
        for j in range(m):
            state.coef[k, t, j] += step * residual * solved[k, j]
    for j in range(m):
        factor = step * solved[k, j]
        for other in range(m):
            state.inverse[k, j, other] -= factor * solved[k, other]
    state.leverage[i, k] *= step / weight
    state.mass[k] += weight
    state.size[k] += 1 if weight > 0 else -1
    for j in range(points.locations.shape[1]):
        state.centre[k, j] += (points.locations[i, j] - state.centre[k, j]) * weight / state.mass[k]


@kernel
def _one_pass(
    points: ExchangeRows, state: State, labels: Integers, least: int, temperature: float, rng: np.random.Generator
) -> int:
    """Offer each row to the other clusters, and count the moves. Above temperature 0, a move may be uphill."""
    n_clusters = len(state.size)
    n_moves = 0
    solved = np.empty((n_clusters, points.Z.shape[1]))
    squares = np.empty(n_clusters)
    distances = np.zeros(n_clusters)
    for i in range(len(labels)):
        own = labels[i]
        w = points.weight[i]
        if state.size[own] <= least:
            continue
        for k in range(n_clusters):
            squares[k] = w * _squared_residual(points, state, i, k)
        for k in range(n_clusters if points.locations.shape[1] else 0):
            mass = state.mass[k]
            distances[k] = w * _squared_distance(points, state, i, k) * mass / (mass - w if k == own else mass + w)
        allowed = distances[own] + (temperature * rng.standard_exponential() if temperature > 0 else -1e-11)
        # Old leverages rule out most moves without computing a new one.
        bar = allowed + squares[own] / max(1 - _STALE * w * state.leverage[i, own], 1e-3)
        best = own
        freedom = -1.0
        for k in range(n_clusters):
            if k == own or squares[k] >= (bar - distances[k]) * (1 + _STALE * w * state.leverage[i, k]):
                continue
            if freedom < 0:
                freedom = max(1 - w * _leverage(points, state, i, own, solved), 0.0)
                bar = allowed + (squares[own] / freedom if freedom > _SAFE else 0.0)
            cost = distances[k] + squares[k] / (1 + w * max(_leverage(points, state, i, k, solved), 0.0))
            if cost < bar:
                bar = cost
                best = k
        if best != own:
            labels[i] = best
            n_moves = n_moves + 1
            for k, change in ((own, -w), (best, w)):
                if _SAFE < 1 + change * state.leverage[i, k] < 1 / _SAFE:
                    _update(points, state, i, k, change, solved)
                else:
                    _refit(points, state, labels, k)
    return n_moves


@kernel
def exchange_passes(
    points: ExchangeRows, state: State, labels: Integers, least: int, temperatures: Floats, rng: np.random.Generator
) -> tuple[float, int, bool]:
    """One pass at each temperature, on `labels` in place: the criterion, the passes made, and if no move is left."""
    value = refactor(points, state, labels)
    age = 0
    for n_passes in range(1, len(temperatures) + 1):
        cold = temperatures[n_passes - 1] == 0
        converged = _one_pass(points, state, labels, least, temperatures[n_passes - 1], rng) == 0 and cold
        if converged and age == 0:
            return value, n_passes, True
        age += 1
        if converged or age == _PASSES_PER_REFACTORING or n_passes == len(temperatures):
            before = value
            value = refactor(points, state, labels)
            age = 0
            # Rounding can make moves that gain nothing go round in a circle.
            if n_passes > 3 * _PASSES_PER_REFACTORING and temperatures[n_passes - 16] == 0 and value >= before:
                return value, n_passes, True
    return value, len(temperatures), False
