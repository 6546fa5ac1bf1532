"""What the search minimises: the loss on weighted rows, through the bounds at which the target is censored."""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._data.rows import Rows
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.links import IDENTITY
from clusterwise._parts.loss import Loss

# A censored end holds more rows than the lowest or highest value of a rounded measurement does.
_CENSORED_SHARE = 0.02
_CENSORED_ROWS = 10
_CENSORED_OVER_NEIGHBOUR = 1.5


def censoring_bounds(rows: Rows) -> Bounds:
    """The ends of the target's range that hold many rows, as where it is capped."""
    values, position = np.unique(rows.y, return_inverse=True)
    if len(values) < 2:
        return Bounds()
    mass = np.bincount(position, rows.weight)
    counts = np.bincount(position)

    def if_censored(end: int, neighbour: int) -> float | None:
        stands_out = len(values) == 2 or mass[end] > _CENSORED_OVER_NEIGHBOUR * mass[neighbour]
        is_large = counts[end] >= _CENSORED_ROWS and mass[end] >= _CENSORED_SHARE * mass.sum()
        return float(values[end]) if stands_out and is_large else None

    return Bounds(if_censored(0, 1), if_censored(-1, -2))


@dataclass(frozen=True)
class Objective:
    """Beyond a bound the cost goes on along its tangent. It stays convex, and its minimum is still the mean."""

    loss: Loss
    bounds: Bounds
    y: Floats
    weight: Floats

    @classmethod
    def of(cls, rows: Rows, loss: Loss) -> "Objective":
        return cls(loss, censoring_bounds(rows) if loss.link == IDENTITY else Bounds(), rows.y, rows.relative_weight)

    def __getitem__(self, members: Integers) -> "Objective":
        return Objective(self.loss, self.bounds, self.y[members], self.weight[members])

    @property
    def is_quadratic(self) -> bool:
        return self.loss.is_quadratic and self.bounds.is_open

    def mean(self, score: Floats) -> Floats:
        return self.bounds(self.loss.link.inverse(score))

    def deviance(self, score: Floats) -> float:
        return float(self.weight @ self.loss.deviance(self.y, self.mean(score)))

    def costs(self, score: Floats) -> Floats:
        """Of each row."""
        if self.bounds.is_open:
            return self.weight * self.loss.deviance(self.y, self.loss.link.inverse(score))
        return self.weight * ((self.y - score) ** 2 - (score - self.bounds(score)) ** 2)

    def derivatives(self, score: Floats) -> tuple[Floats, Floats]:
        """Each row's pull and curvature, as in `Loss.derivatives`."""
        if self.bounds.is_open:
            pull, curvature = self.loss.derivatives(self.y, score)
            if self.loss.family == "binomial":
                # A row that is surely wrong has a pull but no curvature, which would ask for an endless step.
                curvature = np.maximum(curvature, pull**2 / (np.abs(score) + 4))
            return self.weight * pull, self.weight * curvature
        bounded = self.bounds(score)
        pull = self.y - bounded
        curvature = np.divide(pull, self.y - score, out=np.ones(len(score)), where=bounded != score)
        return self.weight * pull, self.weight * curvature
