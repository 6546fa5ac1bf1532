"""Levels of so few rows that a name may point to a person, and that earn no effect.

Such a level joins its column's `gap_codes`, so it is predicted as an unknown one. A saved model and an export then
need no name for it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.exposure import exposure_of
from clusterwise._data.rows import Rows
from clusterwise._data.schema import MISSING_LEVEL, Column, Schema
from clusterwise._parts.level_effects import level_codes
from clusterwise._parts.model import Model
from clusterwise._parts.pooling import LEAST_POOL

# In the variance of the noise: what knowing a level is worth over its rows.
_CLEAR_EFFECT = 9.0  # three standard errors
# Weaker effects go only if together they are this share of the model's error, or touch this share of the rows.
_NEGLIGIBLE_ERROR = 0.002
_NEGLIGIBLE_ROWS = 0.02

InBlocks = Callable[[Callable[[Floats], Floats], Floats], Floats]


def unearned_levels(model: Model, rows: Rows, j: int, column: Column, noise: float, in_blocks: InBlocks) -> list[int]:
    """The rare levels of column j that change no membership, and no prediction by much beside the `noise`."""
    codes = level_codes(rows.X[:, j], len(column.levels))
    weight = rows.weight / exposure_of(rows)
    sizes = sums_by(codes, weight / min(weight.mean(), 1.0), len(column.levels) + 1)
    is_rare = (sizes < LEAST_POOL - 1e-9) & np.append(np.array(column.levels) != MISSING_LEVEL, False)
    own = np.flatnonzero(is_rare[codes])
    if not len(own):
        return []
    known = rows.X[own]
    unknown = known.copy()
    unknown[:, j] = np.nan

    def worth(function: Callable[[Floats], Floats]) -> Floats:
        changes = (in_blocks(function, known) - in_blocks(function, unknown)).reshape(len(own), -1)
        return sums_by(codes[own], rows.relative_weight[own] * (changes**2).sum(axis=1), len(sizes))

    effects = worth(model.predict)
    is_idle = is_rare & (worth(model.membership) == 0)
    is_weak = is_idle & (effects <= _CLEAR_EFFECT * noise)
    is_negligible = effects[is_weak].sum() <= _NEGLIGIBLE_ERROR * noise * len(rows)
    are_few = sizes[is_weak].sum() <= _NEGLIGIBLE_ROWS * sizes.sum()
    return np.flatnonzero(is_weak if is_negligible or are_few else is_idle & (effects == 0)).tolist()


def as_unknown(schema: Schema, levels: dict[int, list[int]]) -> Schema:
    """`levels` has the codes for some of the used columns."""
    codes = {schema.used[j].name: tuple(map(float, own)) for j, own in levels.items()}
    columns = (replace(each, gap_codes=codes.get(each.name, each.gap_codes)) for each in schema.columns)
    return replace(schema, columns=tuple(columns))


def without_rare_names(schema: Schema) -> Schema:
    def anonymous(column: Column) -> Column:
        if not column.levels:
            return column
        levels = list(column.levels)
        for number, code in enumerate(column.gap_codes, 1):
            levels[int(code)] = f"(rare level {number})"
        return replace(column, levels=tuple(levels))

    return replace(schema, columns=tuple(map(anonymous, schema.columns)))
