"""How rows form units, each of which has one class."""

from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows, dense_ranks


def trials_of(rows: Rows) -> Floats:
    return np.ones(len(rows)) if rows.trials is None else rows.trials


def sets_of(rows: Rows) -> Integers:
    """Each row's choice set, numbered from 0. Rows without any are one set."""
    if rows.choice_set is None:
        return np.zeros(len(rows), np.int64)
    return np.unique(rows.choice_set, return_inverse=True)[1]


def arranged(rows: Rows) -> tuple[Rows, Integers | slice]:
    """The rows with those of each group and choice set together, and each given row's place among them."""
    if rows.group is None:
        return rows, slice(None)
    if rows.choice_set is None or rows.alternative is None:
        order = np.argsort(rows.group, kind="stable")
        return rows[order], np.argsort(order)
    # Canonical rows may hold a weighted alternative in pieces, which are one row again here.
    place = dense_ranks([rows.group, rows.choice_set, rows.alternative])
    first = np.unique(place, return_index=True)[1]
    return replace(rows[first], weight=sums_by(place, rows.weight)), place


def run_starts(*keys: np.ndarray) -> Integers:
    """Where any of the keys changes."""
    return np.flatnonzero(np.any([np.diff(key, prepend=-1) != 0 for key in keys], axis=0))


def centred_in_runs(A: Floats, starts: Integers) -> Floats:
    """A (m, n), less its mean over each run of rows."""
    sizes = np.diff(starts, append=A.shape[1])
    return A - np.repeat(np.add.reduceat(A, starts, axis=1) / sizes, sizes, axis=1)


def set_starts_of(rows: Rows) -> Integers:
    """Of arranged rows."""
    assert rows.group is not None and rows.choice_set is not None
    return run_starts(rows.group, rows.choice_set)
