"""The effect of a place: grids over longitude and latitude, each finer than the last and shrunk by itself."""

import numpy as np

from clusterwise._auto.readable.effects import Axis, Table
from clusterwise._auto.readable.source import Source
from clusterwise._auto.search.grid import round_edges
from clusterwise._auto.search.tables import empty_table
from clusterwise._core.types import Floats
from clusterwise._parts.level_effects import RandomEffect

_MOST_SIDE = 64  # cells; finer ones gained nothing, and an export lists every cell
_STEPS = (16, 4, 1)  # cells of the finest grid on a side of each grid's cell


def place_tables(X: Floats, coordinates: tuple[int, ...]) -> list[RandomEffect]:
    """The coarsest first. Cells are narrow where rows are many, and the finest have about two rows each."""
    side = min(int(np.sqrt(len(X) / 2)), _MOST_SIDE)
    edges = {j: round_edges(X[:, j], side) for j in coordinates}
    tables = []
    for step in _STEPS:
        axes = tuple(Axis(Source(j), own[step // 2 :: step], is_exact=False) for j, own in edges.items())
        if all(len(axis.points) for axis in axes):
            tables.append(empty_table(axes, X))
    return tables


def merged(tables: list[Table]) -> list[Table]:
    """With the grids over one pair of columns summed on the finest, whose edges include the others'."""
    found: dict[tuple[Source, ...], Table] = {}
    for table in sorted(tables, key=lambda table: -table.effects.size):
        key = tuple(axis.source for axis in table.axes)
        if key in found:
            fine = found[key]
            cells = [_within(*pair) for pair in zip(fine.axes, table.axes, strict=True)]
            table = Table(fine.axes, fine.effects + table.effects[np.ix_(*cells)])
        found[key] = table
    return list(found.values())


def _within(fine: Axis, coarse: Axis) -> Floats:
    """For each fine cell, the coarse one that holds it."""
    return np.append(np.searchsorted(coarse.points, [*fine.points, np.inf]), len(coarse) - 1)
