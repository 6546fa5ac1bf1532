"""What all segments add to their equations."""

from dataclasses import dataclass

import numpy as np

from clusterwise._auto.readable.source import Source
from clusterwise._core.types import Floats, Integers


@dataclass(frozen=True)
class Curve:
    """A broken line through the points (x, y), flat beyond its ends. A missing value gives `gap`."""

    source: Source
    x: Floats
    y: Floats
    gap: float

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.source.column,)

    def __call__(self, X: Floats) -> Floats:
        values = self.source(X)
        return np.where(np.isnan(values), self.gap, np.interp(values, self.x, self.y))


@dataclass(frozen=True)
class Axis:
    """One side of a table. Its cells are the sorted `points` if `is_exact`, and else the ranges up to each and beyond.

    One last cell takes gaps, and values that are not among exact points.
    """

    source: Source
    points: Floats
    is_exact: bool

    def __len__(self) -> int:
        return len(self.points) + (1 if self.is_exact else 2)

    def cells(self, X: Floats) -> Integers:
        values = self.source(X)
        cells = np.searchsorted(self.points, values)
        known = self.points[np.minimum(cells, len(self.points) - 1)] == values if self.is_exact else ~np.isnan(values)
        return np.where(known, cells, len(self) - 1)


@dataclass(frozen=True)
class Table:
    """An effect for each cell of one axis, or of two."""

    axes: tuple[Axis, ...]
    effects: Floats

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(axis.source.column for axis in self.axes)

    def __call__(self, X: Floats) -> Floats:
        return self.effects[tuple(axis.cells(X) for axis in self.axes)]


Effect = Curve | Table
