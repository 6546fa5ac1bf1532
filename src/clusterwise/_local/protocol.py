"""What a cluster hands to a local model, and what it gets back."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._local.linear import Linear


@dataclass(frozen=True)
class Sample:
    """A cluster's rows: standardised terms (n, d), and each row's membership of that cluster.

    `overall` holds the coefficients of one equation for all rows, where there are other clusters.
    """

    Z: Floats
    y: Floats
    weight: Floats
    membership: Floats
    overall: Floats | None = None

    def __getitem__(self, chosen: Integers) -> "Sample":
        return Sample(self.Z[chosen], self.y[chosen], self.weight[chosen], self.membership[chosen], self.overall)


class LocalFit(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def equation(self) -> Linear | None:
        """The readable part of the model, if it has one."""

    def predict(self, Z: Floats) -> Floats: ...


class LocalModel(Protocol):
    def fit(self, sample: Sample, rng: np.random.Generator) -> LocalFit: ...
