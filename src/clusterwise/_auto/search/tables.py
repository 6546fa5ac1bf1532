"""Finding the tables: of whole numbers that act as codes, and of pairs of columns that act together."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from clusterwise._auto.readable.effects import Axis
from clusterwise._auto.readable.source import Source
from clusterwise._auto.search.grid import Grid
from clusterwise._auto.search.system import System
from clusterwise._auto.search.terms import Flag, column_of
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._parts.level_effects import RandomEffect

_FEWEST_CODES = 12  # a curve has room for a knot at each of fewer values
_ROWS_PER_CODE = 3
_UNITS_PER_CODE = 2.5  # a value that belongs to one group says nothing about new groups
_CLEAR_EVIDENCE = 30.0  # twice the log of the Bayes factor
_CODE_SHARE = 0.03  # of the error
_ROUGH = 0.6  # of the variance between codes, that between neighbouring ones: 1 for codes, and near 0 for a curve
_MOST_RANGES = 16  # on a side of a table
LEAST_ROWS_FOR_PAIRS = 5000  # a table prints a hundred numbers or more, which fewer rows cannot carry
_PAIRED_COLUMNS = 10  # the most important ones
_MOST_CELLS_PER_SIDE = 24  # the hours of a day


def cells_of(axes: tuple[Axis, ...], X: Floats) -> Integers:
    return np.ravel_multi_index([axis.cells(X) for axis in axes], [len(axis) for axis in axes])


def empty_table(axes: tuple[Axis, ...], X: Floats) -> RandomEffect:
    return RandomEffect(axes, cells_of(axes, X), np.zeros(int(np.prod([len(axis) for axis in axes]))))


@dataclass(frozen=True)
class Found:
    table: RandomEffect
    gain: float
    is_rough: bool = False


def _tried(system: System, table: RandomEffect) -> Found | None:
    fitted = table.refitted(system.pull, system.curvature, system.noise, np.inf)
    if fitted.evidence < _CLEAR_EVIDENCE:
        return None
    change = fitted.of_rows
    noise = max(system.noise, float(system.noise_along(change[None], system.pull - system.curvature * change)[0]))
    if fitted.evidence * system.noise / noise < _CLEAR_EVIDENCE:
        return None
    gain = float(change @ (2 * system.pull - system.curvature * change)) - 2 * fitted.degrees * noise
    return Found(table, gain)


def code_tables(X: Floats, columns: list[int], unit: Integers | None) -> list[RandomEffect]:
    """One for each column of whole numbers whose values repeat."""
    tables = []
    for j in columns:
        known = ~np.isnan(X[:, j])
        if (X[known, j] % 1).any():
            continue
        codes, position = np.unique(X[known, j], return_inverse=True)
        if not _FEWEST_CODES <= len(codes) <= known.sum() / _ROWS_PER_CODE:
            continue
        if unit is None or len(np.unique(unit[known] * len(codes) + position)) >= _UNITS_PER_CODE * len(codes):
            tables.append(empty_table((Axis(Source(j), codes, is_exact=True),), X))
    return tables


def best_codes(system: System, tables: list[RandomEffect], only_rough: bool) -> RandomEffect | None:
    """The table that clearly gains most. Before the curves are fitted, only one that no curve could replace."""
    found = [each for table in tables if (each := _tried(system, table)) and each.gain > _CODE_SHARE * system.stake]
    found = [each for each in found if not only_rough or _is_rough(system, each.table)]
    return max(found, key=lambda each: each.gain).table if found else None


def _is_rough(system: System, table: RandomEffect) -> bool:
    mass = sums_by(table.cells, system.curvature, len(table.effects))[:-1] + 1e-300
    means = sums_by(table.cells, system.pull, len(table.effects))[:-1] / mass
    between = mass @ means**2 - system.noise * len(means)
    paired_mass = 1 / (1 / mass[1:] + 1 / mass[:-1])
    neighbours = paired_mass @ np.diff(means) ** 2 - system.noise * len(paired_mass)
    return bool(neighbours / (2 * paired_mass.sum()) > _ROUGH * between / mass.sum())


def best_pair(system: System, X: Floats, grid: Grid, positions: list[int]) -> Found | None:
    """Among the columns at these positions of the grid, and the weekdays and hours that are in the model."""
    importance = dict.fromkeys((grid.columns[position] for position in positions), 0.0)
    calendar = {}
    for placed, coef, size in zip(system.terms, system.coef, system.gram.diagonal(), strict=True):
        term = placed.term
        column = column_of(term)
        if column in importance:
            importance[column] += coef**2 * size
        if isinstance(term, Flag) and term.source.part in ("weekday", "hour"):
            calendar[term.source] = Axis(term.source, np.array(term.known), is_exact=True)
    chosen = sorted(sorted(importance, key=lambda column: -importance[column])[:_PAIRED_COLUMNS])
    axes = [axis for column in chosen if (axis := _axis(X, grid, column))] + list(calendar.values())
    cells = [axis.cells(X) for axis in axes]
    taken = [{axis.source for axis in table.key} for table in system.tables]
    best = None
    for a, b in combinations(range(len(axes)), 2):
        if {axes[a].source, axes[b].source} not in taken:
            table = RandomEffect(
                (axes[a], axes[b]), cells[a] * len(axes[b]) + cells[b], np.zeros(len(axes[a]) * len(axes[b]))
            )
            found = _tried(system, table)
            if found is not None and (best is None or found.gain > best.gain):
                best = found
    return best


def _axis(X: Floats, grid: Grid, column: int) -> Axis | None:
    edges = grid.edges[grid.columns.index(column)]
    if edges is None:
        levels = np.unique(X[~np.isnan(X[:, column]), column])
        return Axis(Source(column), levels, is_exact=True) if len(levels) <= _MOST_CELLS_PER_SIDE else None
    if len(edges) >= _MOST_CELLS_PER_SIDE:
        edges = edges[np.linspace(-1, len(edges), _MOST_RANGES + 1).round().astype(int)[1:-1]]
    return Axis(Source(column), edges, is_exact=False) if len(edges) else None
