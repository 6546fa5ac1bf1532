"""The terms that the readable model adds up. A term is a basis with coefficients, which counts where a rule holds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from clusterwise._core.lookup import interpolated, positions_among
from clusterwise._core.types import Floats, Integers
from clusterwise._data.calendar import Cycle, place_in
from clusterwise._data.outliers import OutlyingValues
from clusterwise._parts.conditions import EVERYWHERE, Paths


@dataclass(frozen=True)
class Source:
    """What a basis reads: a column, its logarithm above a `floor`, whether it is missing, or a part of a date.

    The values that it goes `without` are read as missing. They have terms of their own.
    """

    column: int
    part: Literal["value", "log", "is_missing"] | Cycle = "value"
    without: OutlyingValues = OutlyingValues()
    floor: float = 0.0

    def __call__(self, X: Floats) -> Floats:
        values = X[:, self.column]
        if self.without:
            values = np.where(self.without.among(values), np.nan, values)
        if self.part == "value":
            return values
        if self.part == "log":
            return np.log(np.maximum(values, self.floor))
        if self.part == "is_missing":
            return np.isnan(values).astype(float)
        return place_in(self.part, values)


@dataclass(frozen=True)
class Intercept:
    @property
    def sources(self) -> tuple[Source, ...]:
        return ()

    def __call__(self, X: Floats, heights: Floats) -> Floats:
        return np.full(len(X), heights[0])


@dataclass(frozen=True)
class Line:
    """Its one height is its slope. It is 0 at the `centre`, and for a missing value."""

    source: Source
    centre: float

    @property
    def sources(self) -> tuple[Source, ...]:
        return (self.source,)

    def at(self, values: Floats, heights: Floats) -> Floats:
        return _zero_where_missing((values - self.centre) * heights[0])

    def __call__(self, X: Floats, heights: Floats) -> Floats:
        return self.at(self.source(X), heights)


@dataclass(frozen=True, eq=False)
class Curve:
    """A broken line with a height at each of the points `x`. It is flat beyond them, and 0 for a missing value."""

    source: Source
    x: Floats

    @property
    def sources(self) -> tuple[Source, ...]:
        return (self.source,)

    def at(self, values: Floats, heights: Floats) -> Floats:
        return _zero_where_missing(interpolated(values, self.x, heights))

    def __call__(self, X: Floats, heights: Floats) -> Floats:
        return self.at(self.source(X), heights)


def _zero_where_missing(values: Floats) -> Floats:
    values[np.isnan(values)] = 0
    return values


@dataclass(frozen=True, eq=False)
class Axis:
    """One side of a table. Its cells are the sorted `points` if `is_exact`, and else the ranges up to each and beyond.

    One last cell takes missing values, and those that are not among exact points.
    """

    source: Source
    points: Floats
    is_exact: bool

    def __len__(self) -> int:
        return len(self.points) + (1 if self.is_exact else 2)

    @cached_property
    def _is_numbered(self) -> bool:
        """Whether the points are 0, 1, 2 and so on, as most columns' levels are. No search is then needed."""
        return np.array_equal(self.points, np.arange(len(self.points)))

    def cells_at(self, values: Floats | Integers) -> Integers:
        if self.is_exact and self._is_numbered:
            cells = np.fmax(np.fmin(values, len(self.points)), 0).astype(np.int64)
        else:
            cells = positions_among(self.points, values)
        known = self.points[np.minimum(cells, len(self.points) - 1)] == values if self.is_exact else ~np.isnan(values)
        return np.where(known, cells, len(self) - 1)

    def cells(self, X: Floats) -> Integers:
        return self.cells_at(self.source(X))


@dataclass(frozen=True)
class EffectTable:
    """A height for each cell of one axis, or of two."""

    axes: tuple[Axis, ...]

    @property
    def sources(self) -> tuple[Source, ...]:
        return tuple(axis.source for axis in self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    def cells(self, X: Floats) -> Integers:
        first, *others = (axis.cells(X) for axis in self.axes)
        return first * self.shape[1] + others[0] if others else first

    def __call__(self, X: Floats, heights: Floats) -> Floats:
        return heights[self.cells(X)]


Basis = Intercept | Line | Curve | EffectTable


@dataclass(frozen=True, eq=False)
class Term:
    """The basis has the heights `coef @ shapes`, or without `shapes` a coefficient for each height.

    `penalty` multiplies each squared coefficient in a fit. A term that has none is fixed.
    """

    basis: Basis
    coef: Floats
    condition: Paths = EVERYWHERE
    shapes: Floats | None = None
    penalty: Floats | None = None

    @cached_property
    def heights(self) -> Floats:
        return self.coef if self.shapes is None else self.coef @ self.shapes

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(source.column for source in self.basis.sources)

    def __call__(self, X: Floats) -> Floats:
        """What it adds to the rows that meet its condition."""
        return self.basis(X, self.heights)


def summed(terms: list[Term]) -> list[Term]:
    """Curves and tables as they are printed: one for each source or pair of sources, whatever their conditions."""
    alike: dict[tuple[type, tuple[Source, ...]], list[Term]] = {}
    for term in terms:
        alike.setdefault((type(term.basis), term.basis.sources), []).append(term)
    return [own[0] if len(own) == 1 else _sum(own) for own in alike.values()]


def _sum(terms: list[Term]) -> Term:
    curves = [(term.basis, term.heights) for term in terms if isinstance(term.basis, Curve)]
    if curves:
        x = np.unique(np.concatenate([curve.x for curve, _ in curves]))
        return Term(Curve(curves[0][0].source, x), np.sum([curve.at(x, own) for curve, own in curves], axis=0))
    tables = [(term.basis, term.heights) for term in terms if isinstance(term.basis, EffectTable)]
    # The edges of the finest table include those of the others.
    finest = max(tables, key=lambda pair: len(pair[1]))[0]
    samples = [np.append(axis.points, [np.inf, np.nan])[: len(axis)] for axis in finest.axes]
    heights = [own.reshape(table.shape)[np.ix_(*map(Axis.cells_at, table.axes, samples))] for table, own in tables]
    return Term(finest, np.sum(heights, axis=0).ravel())
