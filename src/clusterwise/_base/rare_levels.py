"""Levels with so few observations that a name may identify a person.

Their names are hidden from all that a model shows or saves. Those that show no effect are also pooled.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from clusterwise._base.baseline import rough_baseline
from clusterwise._core.types import Floats, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._data import level_keys
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows, fingerprints
from clusterwise._data.schema import LEAST_POOL, MISSING_LEVEL, UNUSED_WORD, Column, Schema
from clusterwise._parts.cells import LEAST_EVIDENCE, RandomEffect
from clusterwise._parts.level_effects import level_codes, level_means
from clusterwise._parts.loss import SQUARED_ERROR
from clusterwise._parts.mixed_model import fit_mixed

Pooled = Mapping[int, Sequence[int]]  # the pooled levels, by column of X

_CLEAR_EFFECT = 9.0  # a squared z-score, to which a correction for the number of levels is added
_NEGLIGIBLE_SHARE = 0.02  # of the rows: weak effects on so few hardly change the error


def level_sizes(rows: Rows, j: int) -> Floats:
    """The number of observations of each level."""
    n_levels = rows.n_levels[j]
    return sums_by(level_codes(rows.X[:, j], n_levels), rows.counts * (rows.weight > 0), n_levels + 1)[:-1].round(9)


def poolable_levels(rows: Rows, columns: Sequence[int]) -> dict[int, tuple[int, ...]]:
    """By column, the rare levels that show no effect in a linear mixed model."""
    sizes = {j: level_sizes(rows, j) for j in columns}
    is_rare = {j: own < LEAST_POOL for j, own in sizes.items()}
    if judged := [j for j in columns if sizes[j][is_rare[j]].any()]:
        rows = rows.canonical()[0]
        weight = rows.relative_weight
        nominal = np.flatnonzero(rows.n_levels).tolist()
        errors = rows.Y - rough_baseline(rows, np.random.default_rng(0), nominal)(rows.X)
        pairs = zip(nominal, rows.n_levels[nominal], strict=True)
        tables = [RandomEffect(j, level_codes(rows.X[:, j], n), np.zeros(n + 1)) for j, n in pairs]
        is_candidate = dict(is_rare)
        for error in errors.T[np.ptp(errors, axis=0) > 0]:
            fit = fit_mixed(rows.X[:, :0], tables, error, weight, SQUARED_ERROR, is_ridge=False)
            left = error - fit.score(rows.X[:, :0], [table.cells for table in tables])
            for j in judged:
                table = fit.tables[nominal.index(j)]
                is_rare[j] = is_rare[j] & ~_have_effects(table, left, weight, is_candidate[j], sizes[j])
    return {j: tuple(np.flatnonzero(own).tolist()) for j, own in is_rare.items() if own.any()}


def _have_effects(table: RandomEffect, left: Floats, weight: Floats, is_rare: Mask, sizes: Floats) -> Mask:
    """The levels whose effects are significant or, if many rare levels of an important column have weak ones, all."""
    errors = left + table.of_rows
    means = level_means(errors, table.cells, weight, len(table.effects))
    noise = weight @ (errors - means[table.cells]) ** 2 / max(len(errors) - int(np.count_nonzero(sizes)), 1) + 1e-300
    squares = sums_by(table.cells, weight, len(means)) * means**2 / noise
    is_clear = squares[:-1] > _CLEAR_EFFECT + 2 * np.log(is_rare.sum())
    if table.evidence > LEAST_EVIDENCE and sizes[is_rare & ~is_clear].sum() > _NEGLIGIBLE_SHARE * sizes.sum():
        return sizes > 0
    return is_clear


def with_hidden_names(schema: Schema, rows: Rows, pooled: Pooled, arguments: Mapping[str, Any]) -> Schema:
    """Give each rare level a placeholder, unless the estimator's `arguments` name it, as a rule or a formula may."""
    text = _text_of(list(arguments.values()))

    def hide(j: int, column: Column) -> Column:
        names = column.real_levels or column.levels
        rare = np.flatnonzero(level_sizes(rows, j) < LEAST_POOL).tolist()
        rare = [at for at in {*rare, *pooled.get(j, ())} if not _is_named(names[at], text)]
        return _hidden(column, rare, pooled.get(j, ()), salt_of(rows, column.name)) if rare else column

    return _with_nominal(schema, hide)


def with_codes_as_levels(
    schema: Schema, rows: Rows, codes: Mapping[int, Floats], arguments: Mapping[str, Any]
) -> tuple[Schema, Floats]:
    """The schema and X in which the numeric columns with rare `codes` are nominal, so that those can be hidden.

    A column that the estimator's `arguments` name stays numeric.
    """
    text = _text_of(list(arguments.values()))
    X, changed = rows.X.copy(order="K"), {}
    for j, listed in codes.items():
        column = schema.used[j]
        sizes = pd.Series(rows.counts).groupby(np.where(rows.weight > 0, X[:, j], np.nan)).sum()
        if (sizes.reindex(listed).round(9) < LEAST_POOL).any() and not _is_named(column.name, text):
            levels = tuple(np.format_float_positional(code, trim="-") for code in sizes.index)
            changed[column.name] = replace(column, kind="nominal", levels=levels, low=0.0, high=0.0)
            X[:, j] = pd.Series(X[:, j]).map(pd.Series(np.arange(len(sizes)), sizes.index))
    return replace(schema, columns=tuple(changed.get(column.name, column) for column in schema.columns)), X


def with_common_names(schema: Schema, sizes_of: Callable[[int], Floats], pooled: Pooled) -> Schema:
    """A level that was rare in a sample gets its name back if it is common in all the rows."""

    def reveal(j: int, column: Column) -> Column:
        if not column.real_levels:
            return column
        is_hidden = np.array(column.levels, dtype=object) != np.array(column.real_levels, dtype=object)
        rare = np.flatnonzero(is_hidden & (sizes_of(j) < LEAST_POOL)).tolist()
        return _hidden(column, rare, pooled.get(j, ()), column.salt)

    return _with_nominal(schema, reveal)


def with_needed_names(schema: Schema, pooled: Pooled, table: Frame | None) -> Schema:
    """Restore the hidden names that predictions depend on, from a fresh fit's memory or else from the `table`."""

    def reveal(j: int, column: Column) -> Column:
        if column.real_levels:
            return replace(column, levels=_needed_names(column, pooled.get(j, ())), real_levels=())
        if not column.digests or table is None or column.name not in table.labels:
            return column
        labels = table.cells(table.labels.index(column.name)).as_text().value_counts().index.tolist()
        # The exact spelling of training is preferred to any other that matches the level.
        labels.sort(key=lambda label: level_keys.digest(f"={label}", column.salt) in column.digests, reverse=True)
        found = dict(zip(reversed(_codes(column, labels).tolist()), reversed(labels), strict=True))
        hidden = hidden_levels(column)
        levels = tuple(found.get(at, name) if at in hidden else name for at, name in enumerate(column.levels))
        return replace(column, levels=levels)

    return _with_nominal(schema, reveal)


def hidden_levels(column: Column) -> set[int]:
    """The positions of the hidden levels whose names predictions depend on."""
    return set(column.digests.values()) - {level_keys.NO_LEVEL}


def salt_of(rows: Rows, name: str) -> str:
    """A salt that differs between tables, but is reproducible so that equal fits give equal files."""
    return level_keys.digest(name, str(np.unique(fingerprints(rows.Y if np.ptp(rows.Y) else rows.X)).sum()))


def mistakable_names(column: Column, rare: Sequence[int]) -> list[str]:
    """Rare names that would otherwise be read as another level: 7 as 007, or the region NA as a missing value."""
    names = [column.levels[level] for level in rare if column.levels[level] != MISSING_LEVEL]
    if not names:
        return []
    codes = _codes(replace(column, levels=_with_placeholders(column.levels, rare), real_levels=(), digests={}), names)
    return list(compress(names, ~np.isnan(codes) & ~np.isin(codes, rare)))


def without_unused_words(schema: Schema, rows: Rows, used: Collection[int]) -> tuple[Schema, Rows]:
    """A word that is not among the `used` columns of X loses its name, and is 0 in every row."""
    first = len(schema.used) - len(schema.extracts)
    unused = [j for j, each in enumerate(schema.extracts, first) if each.word and j not in used]
    if not unused:
        return schema, rows
    extracts = tuple(
        replace(each, name=f"[{each.source} has unused word {j}]", word=UNUSED_WORD, high=0.0) if j in unused else each
        for j, each in enumerate(schema.extracts, first)
    )
    X = rows.X.copy()
    X[:, unused] = 0
    return replace(schema, extracts=extracts), replace(rows, X=X)


def _with_nominal(schema: Schema, change: Callable[[int, Column], Column]) -> Schema:
    n_own = len(schema.used) - len(schema.extracts)
    changed = {column.name: change(j, column) for j, column in enumerate(schema.used[:n_own]) if column.levels}
    return replace(schema, columns=tuple(changed.get(column.name, column) for column in schema.columns))


def _hidden(column: Column, rare: Sequence[int], pooled: Sequence[int], salt: str) -> Column:
    """The column with placeholders for the `rare` levels, and a digest of each key whose match they would change."""
    names = column.real_levels or column.levels
    column = replace(column, levels=_with_placeholders(names, rare), real_levels=names, salt=salt)
    real, shown = (
        level_keys.positions_by_key(levels, column.shortest_word)
        for levels in (_needed_names(column, pooled), column.levels)
    )
    of_placeholders = set(rare)
    lost = {key: level_keys.NO_LEVEL for key, at in shown.items() if at not in of_placeholders}
    changed = {key: at for key, at in (lost | real).items() if shown.get(key) != at}
    return replace(column, digests=dict(sorted((level_keys.digest(key, salt), at) for key, at in changed.items())))


def _needed_names(column: Column, pooled: Sequence[int]) -> tuple[str, ...]:
    """A pooled level counts as an unknown one, so its name is needed only if it could be mistaken for another."""
    mistakable = set(mistakable_names(replace(column, levels=column.real_levels), pooled))
    unneeded = {at for at in pooled if column.real_levels[at] not in mistakable}
    return tuple(column.levels[at] if at in unneeded else name for at, name in enumerate(column.real_levels))


def _with_placeholders(names: Sequence[str], hidden: Sequence[int]) -> tuple[str, ...]:
    levels = list(names)
    taken = set(names)
    for at in hidden:
        if names[at] != MISSING_LEVEL:
            levels[at] = f"(rare level {at + 1})"
            while levels[at] in taken and levels[at] != names[at]:
                levels[at] += "'"
    return tuple(levels)


def _codes(column: Column, labels: Sequence[str]) -> Floats:
    return Schema((column,), named=False).encode(Frame(np.array(labels, dtype=object)[:, None]), "", warn=False)[:, 0]


def _text_of(value: Any) -> str:
    """All the strings in an argument, however deeply nested."""
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return " ".join(map(_text_of, value))
    return value if isinstance(value, str) else ""


def _is_named(level: str, text: str) -> bool:
    return level == MISSING_LEVEL or (level in text and bool(re.search(rf"(?<!\w){re.escape(level)}(?!\w)", text)))
