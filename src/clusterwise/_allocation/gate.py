"""Memberships as a softmax of linear scores of the features."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.optimiser import with_ones
from clusterwise._core.stored import stored
from clusterwise._core.types import Floats, Integers
from clusterwise._local.features import Features


def softmax(scores: Floats) -> Floats:
    shares = np.exp(scores - scores.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


@stored("gate")
@dataclass(frozen=True)
class Gate:
    """`weights` has shape (features + 1, K); its last row is the bias."""

    features: Features
    weights: Floats

    def membership(self, X: Floats) -> Floats:
        return softmax(with_ones(self.features(X)) @ self.weights)

    def reordered(self, order: Integers) -> "Gate":
        return replace(self, weights=self.weights[:, order])
