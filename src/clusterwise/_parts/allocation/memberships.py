"""Memberships by shares, distances or neighbours, and the rule that turns them into the weights of the clusters."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import pandas as pd
import sklearn
from scipy.special import softmax

from clusterwise._core.types import Floats, Integers
from clusterwise._data.rows import fingerprints

RULES = ("soft", "hard", "random")


class Allocation(Protocol):
    def membership(self, X: Floats) -> Floats:
        """(n, K), with rows that sum to 1."""

    def reordered(self, order: Integers) -> Self:
        """The allocation to the clusters in `order`, which may leave some out."""


AnyAllocation = TypeVar("AnyAllocation", bound=Allocation)


@dataclass(frozen=True)
class Prior:
    """Every row gets the clusters' shares."""

    shares: Floats

    def membership(self, X: Floats) -> Floats:
        return np.tile(self.shares, (len(X), 1))

    def reordered(self, order: Integers) -> "Prior":
        return Prior(self.shares[order] / self.shares[order].sum())


def by_falling_size(allocation: AnyAllocation, X: Floats, weight: Floats) -> AnyAllocation:
    """Renumber the clusters by the weight of the rows for which they are the likeliest."""
    membership = allocation.membership(X)
    sizes = np.bincount(membership.argmax(axis=1), weight, minlength=membership.shape[1])
    return allocation.reordered(np.argsort(-sizes, kind="stable"))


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
    def _index(self) -> Any:
        algorithm = "kd_tree" if self.points.shape[1] <= 6 else "brute"
        return sklearn.neighbors.NearestNeighbors(algorithm=algorithm).fit(self.points)

    def membership(self, Z: Floats) -> Floats:
        distances, nearest = self._index.kneighbors(Z @ self.axes, min(self.n_neighbors + 1, len(self.points)))
        # The last neighbour counts for almost nothing, so a tie for its place changes nothing.
        closeness = 1 + 1e-9 - (distances / (distances[:, -1:] + 1e-300)) ** 2
        votes = np.einsum("nj,njk->nk", closeness, self.mass[nearest]) + 1e-6 * self.mass.mean(axis=0)
        return votes / votes.sum(axis=1, keepdims=True)

    def reordered(self, order: Integers) -> "Vote":
        return replace(self, mass=self.mass[:, order])


@dataclass(frozen=True)
class Rule:
    """How memberships become the weights of the clusters' answers."""

    name: str = "soft"
    seed: int = 0

    def __call__(self, membership: Floats, X: Floats) -> Floats:
        if self.name == "soft":
            return membership
        chosen = membership.argmax(axis=1)
        if self.name == "random":
            # A hash of the row, so that its draw does not depend on the other rows. Copies draw afresh.
            prints = pd.Series(fingerprints(X))
            seeds = np.column_stack([X, prints.groupby(prints).cumcount(), np.full((len(X), 2), self.seed)])
            chosen = (fingerprints(seeds)[:, None] / 2.0**64 > membership.cumsum(axis=1)[:, :-1]).sum(axis=1)
        return np.eye(membership.shape[1])[chosen]
