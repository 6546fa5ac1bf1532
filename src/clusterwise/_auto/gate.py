"""Memberships as a softmax of linear scores of the features."""

from dataclasses import dataclass, replace

from scipy.special import softmax

from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Floats, Integers
from clusterwise._parts.features import Features


@dataclass(frozen=True)
class Gate:
    """`weights` has shape (features + 1, K); its last row is the bias."""

    features: Features
    weights: Floats

    def membership(self, X: Floats) -> Floats:
        return softmax(with_ones(self.features(X)) @ self.weights, axis=1)

    def reordered(self, order: Integers) -> "Gate":
        return replace(self, weights=self.weights[:, order])
