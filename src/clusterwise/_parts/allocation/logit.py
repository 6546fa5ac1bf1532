"""Memberships as a multinomial logit of Z, fitted by Newton's method."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from clusterwise._core.arrays import with_ones
from clusterwise._core.compiled import kernel, weighted_posteriors
from clusterwise._core.types import Floats, Integers
from clusterwise._parts.grams import BLOCK
from clusterwise._parts.linear import ridge_solve


@dataclass(frozen=True)
class Logit:
    """`weights` has shape (d + 1, K); its last row is the bias."""

    weights: Floats

    def membership(self, Z: Floats) -> Floats:
        return softmax(with_ones(Z) @ self.weights, axis=1)

    def reordered(self, order: Integers) -> "Logit":
        return Logit(self.weights[:, order])


@kernel
def logit_derivatives(G: Floats, mass: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
    """The log-likelihood of the rows' `mass` (n, K) in each class, its gradient (K, m) and information (Km, Km)."""
    n, m = G.shape
    K = mass.shape[1]
    value = 0.0
    gradient = np.zeros((K, m))
    information = np.zeros((K * m, K * m))
    for start in range(0, n, BLOCK):
        block = G[start : start + BLOCK]
        held = mass[start : start + BLOCK]
        shares = np.dot(weights.T, block.T)
        total = np.zeros(len(block))
        spread = np.empty((len(block), K * m))
        for i in range(len(block)):
            for k in range(K):
                total[i] += held[i, k]
                value += held[i, k] * shares[k, i]
        value -= weighted_posteriors(shares, total)
        for i in range(len(block)):
            for k in range(K):
                for j in range(m):
                    gradient[k, j] += (held[i, k] - shares[k, i]) * block[i, j]
                    spread[i, k * m + j] = shares[k, i] * block[i, j] / np.sqrt(total[i] + 1e-300)
        information += np.dot(spread.T, spread)
    # Shares sum to 1, so a row of blocks adds up to that class's own cross-products.
    result = -information
    for a in range(K * m):
        for b in range(K * m):
            result[a, a - a % m + b % m] += information[a, b]
    return value, gradient, result


def fit_logit(G: Floats, mass: Floats, penalty: float, start: Floats | None = None, n_steps: int = 25) -> Floats:
    """The weights (m, K) for rows G that end in a column of ones. `penalty` restrains the slopes."""
    m = G.shape[1]
    K = mass.shape[1]
    G = np.ascontiguousarray(G)
    mass = np.ascontiguousarray(mass)
    weights = np.zeros((m, K)) if start is None else np.ascontiguousarray(start)
    prior = np.append(np.full(m - 1, penalty), 0) + 1e-9 * mass.sum()
    best = weights
    best_value = -np.inf
    step = np.zeros((m, K))
    for _ in range(n_steps):
        value, gradient, information = logit_derivatives(G, mass, weights)
        value -= 0.5 * (prior @ weights**2).sum()
        if value < best_value:
            step = step / 2
        else:
            best = weights
            best_value = value
            gradient = (gradient - prior * weights.T).ravel()
            step = ridge_solve(information, gradient, np.tile(prior, K)).reshape(K, m).T
            if gradient @ step.T.ravel() < 1e-6 * mass.sum():
                return np.ascontiguousarray(best + step)
        weights = np.ascontiguousarray(best + step)
    return best
