"""Rows with a missing number are left out of the likelihood.

Filled with the mean, they would scatter widely about the line, and make a class of their own. The likelihood is
conditional on X, so leaving them out biases nothing unless a gap depends on the target.
"""

import numpy as np

from clusterwise._core.types import Integers, Mask
from clusterwise._data.rows import Rows
from clusterwise._latent.units import CHOICE_SET, sets_of

_LEAST_SHARE = 0.25  # of the rows; with fewer, errors more than double, which costs more than filling does
_ROWS_PER_COLUMN = 3  # with fewer, even one class could not be fitted


def required_columns(rows: Rows) -> Integers:
    """The numeric columns in which a row must have a value: all, less the gappiest while too few rows are left."""
    columns = np.flatnonzero(rows.n_levels == 0)
    if not np.isnan(rows.X.sum()):
        return columns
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
    if CHOICE_SET in rows.extras:
        sets = sets_of(rows)
        has_gap = np.isin(sets, sets[has_gap])
    return np.asarray(~has_gap)


def complete_rows(rows: Rows, required: Integers) -> Rows:
    complete = is_complete(rows, required)
    return rows if complete.all() else rows[complete]
