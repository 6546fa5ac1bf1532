"""Finding the tables: of whole numbers that act as codes, of places, and of pairs of columns that act together."""

from itertools import combinations

import numpy as np

from clusterwise._auto.terms import Axis, EffectTable, Source
from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL
from clusterwise._parts.cells import RandomEffect
from clusterwise._parts.cuts import Grid, round_edges
from clusterwise._parts.mixed_model import MixedModel

_FEWEST_CODES = 12  # a curve has room for a knot at each of fewer values
_FEW_ROWS = 0.05  # as a share; going without their effects hardly changes the error
_CLEAR_EVIDENCE = 30.0  # twice the log of the Bayes factor
_LEAST_GAIN = 0.025  # of the error: a table prints many numbers
_ROUGH = 0.7  # of the gain. Merging neighbours in pairs keeps half of it for codes, and all of it for a curve
_PAIRED_COLUMNS = 10  # the most important ones
_MOST_CELLS_PER_SIDE = 24  # the hours of a day
_MOST_PLACE_CELLS = 64  # on a side; finer ones gained nothing, and an export lists every cell


def empty_effects(table: EffectTable, X: Floats) -> RandomEffect:
    return RandomEffect(table, table.cells(X), np.zeros(np.prod(table.shape)))


def best_table(model: MixedModel, tables: list[RandomEffect]) -> RandomEffect | None:
    """The one that predicts left-out rows best, if it clearly helps."""
    gains = [_left_out_gain(model, table, model.residual) for table in tables]
    if max(gains, default=0) <= _LEAST_GAIN * model.relevant_deviance:
        return None
    return tables[int(np.argmax(gains))]


def _left_out_gain(model: MixedModel, table: RandomEffect, residual: Floats) -> float:
    """Each observation, or each group, is predicted from the others of its cell, so that an outlier gains nothing."""
    fitted = model.tried(table)
    if fitted.evidence < _CLEAR_EVIDENCE:
        return 0.0
    sums = residual, model.curvature
    own = [each / model.objective.count for each in sums]
    if model.unit is not None:
        shared = np.unique(model.unit * len(table.effects) + table.cells, return_inverse=True)[1]
        own = [sums_by(shared, each)[shared] for each in sums]
    residual_sums, mass = (sums_by(table.cells, each)[table.cells] - left for each, left in zip(sums, own, strict=True))
    change = residual_sums / (mass + fitted.penalty)
    return float(change @ (2 * residual - model.curvature * change))


def code_tables(rows: Rows, columns: list[int]) -> list[RandomEffect]:
    """One for each column of whole numbers whose values come three times on average, or more.

    A rare value may identify a person, so it is listed only where such values hold many of the rows.
    """
    tables = []
    for j in columns:
        is_known = ~np.isnan(rows.X[:, j])
        known = rows.X[is_known, j]
        if (known != known.round()).any():
            continue
        codes, place = np.unique(known, return_inverse=True)
        sizes = sums_by(place, rows.counts[is_known])
        is_rare = sizes < LEAST_POOL
        if sizes @ is_rare < _FEW_ROWS * sizes.sum():
            codes = codes[~is_rare]
        if _FEWEST_CODES <= len(codes) <= len(known) / 3:
            tables.append(empty_effects(EffectTable((Axis(Source(j), codes, is_exact=True),)), rows.X))
    return tables


def is_rough(model: MixedModel, table: RandomEffect) -> bool:
    """Whether neighbouring codes differ so much that no curve could replace their table."""
    pairs = RandomEffect(None, table.cells // 2, np.zeros(len(table.effects) // 2 + 1))
    residual = model.winsorised_residual
    residual -= residual.sum() / model.curvature.sum() * model.curvature
    of_pairs, of_codes = (_left_out_gain(model, each, residual) for each in (pairs, table))
    return of_codes > 0 and of_pairs < _ROUGH * of_codes


def place_tables(X: Floats, coordinates: tuple[int, ...]) -> list[RandomEffect]:
    """Three grids, each finer than the last. Cells are narrow where rows are many, and the finest have about two."""
    edges = {j: round_edges(X[:, j], min(int(np.sqrt(len(X) / 2)), _MOST_PLACE_CELLS)) for j in coordinates}
    grids = [tuple(Axis(Source(j), own[step // 2 :: step], False) for j, own in edges.items()) for step in (16, 4, 1)]
    return [empty_effects(EffectTable(axes), X) for axes in grids if all(len(axis.points) for axis in axes)]


def pair_tables(model: MixedModel, X: Floats, grid: Grid, columns: list[int]) -> list[RandomEffect]:
    """Among the first of the `columns`, and the weekdays and hours that are in the model."""
    bases = dict.fromkeys(placed.feature.basis for placed in model.terms)
    calendar = [
        each.axes[0] for each in bases if isinstance(each, EffectTable) and each.sources[0].part in ("weekday", "hour")
    ]
    axes = [axis for j in sorted(columns[:_PAIRED_COLUMNS]) if (axis := _axis(X, grid, j))] + calendar
    cells = {axis: axis.cells(X) for axis in axes}
    return [
        RandomEffect(EffectTable((a, b)), cells[a] * len(b) + cells[b], np.zeros(len(a) * len(b)))
        for a, b in combinations(axes, 2)
    ]


def _axis(X: Floats, grid: Grid, j: int) -> Axis | None:
    if j not in grid.edges:
        levels = np.unique(X[~np.isnan(X[:, j]), j])
        return Axis(Source(j), levels, is_exact=True) if 0 < len(levels) <= _MOST_CELLS_PER_SIDE else None
    edges = grid.edges[j]
    if len(edges) >= _MOST_CELLS_PER_SIDE:
        edges = edges[np.linspace(-1, len(edges), 17).round().astype(int)[1:-1]]  # sixteen ranges of like size
    return Axis(Source(j), edges, is_exact=False) if len(edges) else None
