"""The exact experts for a given gate, from sums over the rows. `gradient` describes the loss."""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._parts.linear import backward_elimination

OWN_SHARE = 0.35
SLOPE_PENALTY = 6.0  # in noise variances per squared weight
SHARED = 0.9  # how much of the clusters' mean slope is spared the penalty
_TERM_PRICE = 2.0
_TERM_SHARE = 5e-4  # of the error: with many rows, a term must be useful as well as real
_BLOCK = 4096


@dataclass(frozen=True)
class ExpertSums:
    """Cross-products of the memberships times the terms, and each term's range (K, width) within each cluster."""

    n: int
    error: float
    matrix: Floats
    moments: Floats
    lowest: Floats
    highest: Floats

    @classmethod
    def of(cls, shares: Floats, Z: Floats, y: Floats, weight: Floats, experts: Floats) -> "ExpertSums":
        """Z ends in a column of ones, the weights have a mean of about 1, and `experts` give the noise."""
        if len(y) > _BLOCK:
            parts = (slice(at, at + _BLOCK) for at in range(0, len(y), _BLOCK))
            blocks = (cls.of(shares[part], Z[part], y[part], weight[part], experts) for part in parts)
            return sum(blocks, next(blocks))
        root = np.sqrt(weight)
        members = [Z[shares.argmax(axis=1) == k] for k in range(shares.shape[1])]
        spread = ((shares * root[:, None])[:, :, None] * Z[:, None, :]).reshape(len(Z), -1)
        lowest = np.array([own.min(axis=0, initial=np.inf) for own in members])
        highest = np.array([own.max(axis=0, initial=-np.inf) for own in members])
        error = float(((spread @ experts.T.ravel() - root * y) ** 2).sum())
        return cls(len(y), error, spread.T @ spread, (root * y) @ spread, lowest, highest)

    def __add__(self, other: "ExpertSums") -> "ExpertSums":
        ranges = np.minimum(self.lowest, other.lowest), np.maximum(self.highest, other.highest)
        return ExpertSums(
            self.n + other.n,
            self.error + other.error,
            self.matrix + other.matrix,
            self.moments + other.moments,
            *ranges,
        )

    def solved(self) -> Floats:
        """(width, K), less the terms that do not earn their place."""
        K, width = self.lowest.shape
        noise = self.error / self.n + 1e-12
        # Memberships sum to 1, so a row of blocks adds up to that cluster's own cross-products.
        own = self.matrix.reshape(K * width, K, width).sum(axis=1)
        matrix = (1 - OWN_SHARE) * self.matrix + OWN_SHARE * np.kron(np.eye(K), np.ones((width, width))) * np.tile(
            own, K
        )
        is_slope = np.arange(width) < width - 1
        usable = ((self.highest > self.lowest) | ~is_slope).ravel()
        matrix += SLOPE_PENALTY * noise * np.kron(np.eye(K) - SHARED / K, np.diag(is_slope))
        matrix += 1e-9 * self.n * np.eye(len(matrix))
        inverse = np.linalg.inv(matrix[np.ix_(usable, usable)])
        price = noise * max(_TERM_PRICE, _TERM_SHARE * self.n)
        usable[usable] = backward_elimination(
            inverse, inverse @ self.moments[usable], price, np.tile(is_slope, K)[usable]
        )
        experts = np.zeros(len(self.moments))
        experts[usable] = np.linalg.solve(matrix[np.ix_(usable, usable)], self.moments[usable])
        return experts.reshape(K, width).T
