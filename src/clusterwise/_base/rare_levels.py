"""Levels of so few rows that a name may point to a person, and that earn no effect.

Such a level joins its column's `gap_codes`, so it is predicted as an unknown one. A saved model and an export then
need no name for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress, count

import numpy as np

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.exposure import exposure_of
from clusterwise._data.frames import Frame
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
    """It reads every cell as the given schema does."""
    columns = (_renamed(column, spared=mistakable_names(column)) for column in schema.columns)
    return replace(schema, columns=tuple(columns))


def mistakable_names(column: Column) -> list[str]:
    """Rare names that would otherwise be read as another level: 7 as 007, or the region NA as a gap."""
    names = _rare_names(column)
    if not names:
        return []
    nameless = Schema((_renamed(column, spared=[]),), named=False)
    codes = nameless.without_codes(nameless.encode(Frame(np.array(names, dtype=object)[:, None]), "", warn=False))
    return list(compress(names, ~np.isnan(codes[:, 0])))


def _rare_names(column: Column) -> list[str]:
    return [column.levels[int(code)] for code in column.gap_codes] if column.levels else []


def _renamed(column: Column, spared: list[str]) -> Column:
    hidden = [name for name in _rare_names(column) if name not in spared]
    taken = set(column.levels).difference(hidden)
    numbered = (f"(rare level {number})" for number in count(1))
    stand_ins = dict(zip(hidden, (name for name in numbered if name not in taken), strict=False))
    note = column.note
    for name in hidden:
        note = note.replace(f" such as {name!r}", "")
    return replace(column, levels=tuple(stand_ins.get(level, level) for level in column.levels), note=note)


def with_notes_of(renamed: Schema, schema: Schema, notes: Sequence[Note]) -> list[Note]:
    """A column's note may quote a level, so each takes its wording from the `renamed` schema."""
    texts = {old.note: new.note for old, new in zip(schema.columns, renamed.columns, strict=True)}
    return [replace(note, text=texts.get(note.text, note.text)) for note in notes]
