"""What is handed to a local model or a smoother, and what comes back."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._data.rows import Folds, Rows, folds_of
from clusterwise._parts.linear import Linear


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
    group: Integers | None = None
    time: Floats | None = None
    cv: Folds = None

    @classmethod
    def whole(cls, Z: Floats, y: Floats, weight: Floats) -> "Sample":
        return cls(Z, y, weight, np.ones(len(Z)))

    @classmethod
    def of(cls, rows: Rows, Z: Floats, y: Floats, weight: Floats) -> "Sample":
        """With the groups, times and folds of `rows`, for a model that cross-validates."""
        return cls(Z, y, weight, np.ones(len(Z)), group=rows.group, time=rows.time, cv=rows.cv)

    def __len__(self) -> int:
        return len(self.Z)

    def centred(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Z and the targets (n, q), centred and multiplied by the roots of the weights; then their means."""
        share = self.weight / self.weight.sum()
        root = np.sqrt(self.weight)[:, None]
        centre = share @ self.Z
        level = share @ self.y
        return (self.Z - centre) * root, (self.y - level) * root, centre, level

    def __getitem__(self, chosen: Integers) -> "Sample":
        return Sample(
            self.Z.take(chosen, axis=0),
            self.y.take(chosen, axis=0),
            self.weight[chosen],
            self.membership[chosen],
            self.overall,
            None if self.group is None else self.group[chosen],
            None if self.time is None else self.time[chosen],
            folds_of(self.cv, chosen),
        )


class LocalFit(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def equation(self) -> Linear | None:
        """The readable part of the model, if it has one."""

    def predict(self, Z: Floats) -> Floats: ...


class LocalModel(Protocol):
    def fit(self, sample: Sample, rng: np.random.Generator) -> LocalFit: ...
