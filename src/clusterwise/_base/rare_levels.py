"""Levels of so few rows that a name may point to a person. Unless they show an effect, they are pooled."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, count

import numpy as np

from clusterwise._base.baseline import rough_baseline
from clusterwise._core.types import Floats, Mask
from clusterwise._core.weighted import mean_square, sums_by
from clusterwise._data.cleaning import Cleaning
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL, MISSING_LEVEL, Column, Schema
from clusterwise._parts.level_effects import RandomEffect, level_codes, level_means

_CLEAR_EFFECT = 9.0  # three standard errors, squared, beyond what the best of so many levels shows by chance
_SWEEPS = 2  # the second judges each column beside all the others
_NEGLIGIBLE_SHARE = 0.02  # of the rows: weak effects on so few hardly change the error
_LEAST_EVIDENCE = 2.0  # twice the log of the Bayes factor


def level_sizes(rows: Rows, j: int) -> Floats:
    """The number of observations of each level."""
    n_levels = rows.n_levels[j]
    return sums_by(level_codes(rows.X[:, j], n_levels), rows.counts * (rows.weight > 0), n_levels + 1)[:-1]


def poolable_levels(rows: Rows, columns: Sequence[int]) -> dict[int, tuple[int, ...]]:
    """By column, the rare levels whose rows a linear model predicts about as well without knowing them."""
    sizes = {j: level_sizes(rows, j) for j in columns}
    is_rare = {j: own < LEAST_POOL - 1e-9 for j, own in sizes.items()}
    judged = [j for j in columns if sizes[j][is_rare[j]].any()]
    if judged:
        rows = rows.canonical()[0]
        errors = rows.Y - rough_baseline(rows, np.random.default_rng(0), np.flatnonzero(rows.n_levels).tolist())(rows.X)
        has_effect = {j: np.zeros(len(sizes[j]), dtype=bool) for j in judged}
        for error in errors.T:
            left, tables = _backfitted(rows, error)
            for j in judged:
                has_effect[j] |= _have_effects(tables[j], left, rows.relative_weight, is_rare[j], sizes[j])
        is_rare |= {j: is_rare[j] & ~has_effect[j] for j in judged}
    return {j: tuple(np.flatnonzero(own).tolist()) for j, own in is_rare.items() if own.any()}


def _backfitted(rows: Rows, errors: Floats) -> tuple[Floats, dict[int, RandomEffect]]:
    """What is left of the errors, and each nominal column's effects on them."""
    weight = rows.relative_weight
    tables = {
        j: RandomEffect(j, level_codes(rows.X[:, j], n_levels), np.zeros(n_levels + 1))
        for j, n_levels in enumerate(rows.n_levels.tolist())
        if n_levels
    }
    for _ in range(_SWEEPS):
        for j, table in tables.items():
            noise = mean_square(errors + table.of_rows, weight) + 1e-300
            tables[j] = table.refitted(weight * errors, weight, noise)
            errors = errors + table.of_rows - tables[j].of_rows
    return errors, tables


def _have_effects(table: RandomEffect, left: Floats, weight: Floats, is_rare: Mask, sizes: Floats) -> Mask:
    """Those that are clear by themselves or, where many rows have weak ones in a column that matters, all."""
    errors = left + table.of_rows
    means = level_means(errors, table.cells, weight, len(table.effects))
    noise = weight @ (errors - means[table.cells]) ** 2 / max(len(errors) - int(np.count_nonzero(sizes)), 1) + 1e-300
    squares = sums_by(table.cells, weight, len(means)) * means**2 / noise
    is_clear = squares[:-1] > _CLEAR_EFFECT + 2 * np.log(is_rare.sum())
    if table.evidence > _LEAST_EVIDENCE and sizes[is_rare & ~is_clear].sum() > _NEGLIGIBLE_SHARE * sizes.sum():
        return sizes > 0
    return is_clear


def without_rare_names(schema: Schema, cleaning: Cleaning) -> Schema:
    """After the cleaning, it reads every cell as the given schema does."""
    renamed = {}
    for j, rare in cleaning.rare_levels.items():
        column = schema.used[j]
        spared = {MISSING_LEVEL, *mistakable_names(column, rare)}
        renamed[column.name] = _renamed(column, [level for level in rare if column.levels[level] not in spared])
    return replace(schema, columns=tuple(renamed.get(column.name, column) for column in schema.columns))


def mistakable_names(column: Column, rare: Sequence[int]) -> list[str]:
    """Rare names that would otherwise be read as another level: 7 as 007, or the region NA as a gap."""
    names = [column.levels[level] for level in rare if column.levels[level] != MISSING_LEVEL]
    if not names:
        return []
    nameless = Schema((_renamed(column, rare),), named=False)
    codes = nameless.encode(Frame(np.array(names, dtype=object)[:, None]), "", warn=False)[:, 0]
    return list(compress(names, ~np.isnan(codes) & ~np.isin(codes, rare)))


def _renamed(column: Column, hidden: Sequence[int]) -> Column:
    taken = set(column.levels).difference(column.levels[level] for level in hidden)
    numbered = (f"(rare level {number})" for number in count(1))
    stand_ins = dict(zip(hidden, (name for name in numbered if name not in taken), strict=False))
    return replace(column, levels=tuple(stand_ins.get(level, name) for level, name in enumerate(column.levels)))
