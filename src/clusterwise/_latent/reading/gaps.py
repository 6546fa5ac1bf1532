"""Rows with a missing input are left out of the likelihood.

Filled with the mean, or taken for one more level, they would scatter widely and make a class of their own. The
likelihood is conditional on X, so leaving them out biases nothing unless a gap depends on the target.
"""

from dataclasses import replace

import numpy as np

from clusterwise._core.types import Integers, Mask
from clusterwise._data.rows import Rows
from clusterwise._data.schema import MISSING_LEVEL, Column, Schema
from clusterwise._latent.design.units import sets_of

_LEAST_SHARE = 0.25  # of the rows; with fewer, errors more than double, which costs more than filling does
_ROWS_PER_COLUMN = 3  # with fewer, even one class could not be fitted


def without_gap_levels(schema: Schema, rows: Rows) -> tuple[Schema, Rows]:
    """With a nominal column's gaps as NaN, like those of a number.

    They stay a level where nearly all cells are gaps, or beside just one label, as in a column of ticks.
    """
    changed: dict[str, Column] = {}
    X = rows.X
    for j, column in enumerate(schema.used):
        if column.levels[-1:] != (MISSING_LEVEL,):
            continue
        is_gap = X[:, j] == len(column.levels) - 1
        if len(column.levels) > 2 and np.average(~is_gap, weights=rows.weight) >= _LEAST_SHARE:
            X = X if changed else X.copy()
            X[is_gap, j] = np.nan
            changed[column.name] = replace(column, levels=column.levels[:-1])
    schema = replace(schema, columns=tuple(changed.get(column.name, column) for column in schema.columns))
    return schema, replace(rows, X=X, n_levels=schema.n_levels)


def required_columns(rows: Rows, pooled: tuple[int, ...]) -> Integers:
    """The columns in which a row must have a value: all, less the gappiest while too few rows are left.

    A nominal column without gaps is not among them, so that a new or `pooled` level counts as an average one.
    """
    if not np.isnan(rows.X.sum()):
        return np.flatnonzero(rows.n_levels == 0)
    columns = np.flatnonzero((rows.n_levels == 0) | np.isnan(rows.X).any(axis=0))
    columns = columns[~np.isin(columns, pooled)]
    columns = columns[np.argsort(rows.weight @ np.isnan(rows.X[:, columns]), kind="stable")]
    least_rows = min(_ROWS_PER_COLUMN * (rows.X.shape[1] + 1), len(rows))
    while True:
        complete = is_complete(rows, columns)
        if complete.sum() >= least_rows and rows.weight @ complete >= _LEAST_SHARE * rows.weight.sum():
            return np.sort(columns)
        columns = columns[:-1]


def is_complete(rows: Rows, required: Integers) -> Mask:
    """A choice is complete only if all its alternatives are."""
    if not np.isnan(rows.X.sum()):
        return np.ones(len(rows), dtype=bool)
    has_gap = np.isnan(rows.X[:, required]).any(axis=1)
    if rows.choice_set is not None:
        sets = sets_of(rows)
        has_gap = np.isin(sets, sets[has_gap])
    return np.asarray(~has_gap)


def complete_rows(rows: Rows, required: Integers) -> Rows:
    complete = is_complete(rows, required)
    return rows if complete.all() else rows[complete]
