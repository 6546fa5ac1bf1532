"""Memberships that fall with a row's distance from each cluster, or follow its nearest rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax
from sklearn.neighbors import NearestNeighbors

from clusterwise._core.types import Floats, Integers


@dataclass(frozen=True)
class Nearness:
    """Cluster k scores bias_k - |(z - centre_k) axes_k|², and the memberships are the softmax of the scores."""

    centres: Floats
    axes: tuple[Floats, ...]
    biases: Floats

    def membership(self, Z: Floats) -> Floats:
        squares = [
            (((Z - centre) @ axes) ** 2).sum(axis=1) for centre, axes in zip(self.centres, self.axes, strict=True)
        ]
        return softmax(self.biases - np.column_stack(squares), axis=1)

    def reordered(self, order: Integers) -> "Nearness":
        return Nearness(self.centres[order], tuple(self.axes[k] for k in order), self.biases[order])


@dataclass(frozen=True)
class Vote:
    """The nearest training `points`, in the coordinates of `axes`, pool their `mass` (m, K) in each cluster."""

    axes: Floats
    points: Floats
    mass: Floats
    n_neighbors: int

    @cached_property
    def _index(self) -> NearestNeighbors:
        return NearestNeighbors(algorithm="kd_tree" if self.points.shape[1] <= 6 else "brute").fit(self.points)

    def membership(self, Z: Floats) -> Floats:
        distances, nearest = self._index.kneighbors(Z @ self.axes, min(self.n_neighbors + 1, len(self.points)))
        # The last neighbour counts for almost nothing, so a tie for its place changes nothing.
        closeness = 1 + 1e-9 - (distances / (distances[:, -1:] + 1e-300)) ** 2
        votes = np.einsum("nj,njk->nk", closeness, self.mass[nearest]) + 1e-6 * self.mass.mean(axis=0)
        return votes / votes.sum(axis=1, keepdims=True)

    def reordered(self, order: Integers) -> "Vote":
        return replace(self, mass=self.mass[:, order])
