"""Levels of so few rows that a name may point to a person. Unless they show an effect, they are pooled."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, count

import numpy as np

from clusterwise._base.baseline import rough_baseline
from clusterwise._core.types import Floats, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._data.cleaning import Cleaning
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL, MISSING_LEVEL, Column, Schema
from clusterwise._parts.cells import RandomEffect
from clusterwise._parts.level_effects import level_codes, level_means
from clusterwise._parts.loss import SQUARED_ERROR
from clusterwise._parts.mixed_model import fit_mixed

_CLEAR_EFFECT = 9.0  # three standard errors, squared, beyond what the best of so many levels shows by chance
_NEGLIGIBLE_SHARE = 0.02  # of the rows: weak effects on so few hardly change the error
_LEAST_EVIDENCE = 2.0  # twice the log of the Bayes factor


def level_sizes(rows: Rows, j: int) -> Floats:
    """The number of observations of each level."""
    n_levels = rows.n_levels[j]
    return sums_by(level_codes(rows.X[:, j], n_levels), rows.counts * (rows.weight > 0), n_levels + 1)[:-1].round(9)


def poolable_levels(rows: Rows, columns: Sequence[int]) -> dict[int, tuple[int, ...]]:
    """By column, the rare levels whose rows a linear model predicts about as well without knowing them."""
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
