"""What every allocation offers."""

from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

import numpy as np

from clusterwise._core.types import Floats, Integers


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
