"""How rows form units, each of which has one class, and what goes with a row in `Rows.extras`."""

from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows, dense_ranks

OFFSET = "offset"
TRIALS = "trials"
KNOWN = "known"
CENSORING = "censoring"
CHOICE_SET = "choice_set"
ALTERNATIVE = "alternative"  # a row's own number, so that equal alternatives of a set are not merged
SET_IS_UNIT = "set_is_unit"  # present where there are no groups, and each choice set stands in for one


def trials_of(rows: Rows) -> Floats:
    return rows.extras.get(TRIALS, np.ones(len(rows)))


def sets_of(rows: Rows) -> Integers:
    """Each row's choice set, numbered from 0. Rows without any are one set."""
    return np.unique(rows.extras.get(CHOICE_SET, np.zeros(len(rows))), return_inverse=True)[1]


def arranged(rows: Rows) -> tuple[Rows, Integers | slice]:
    """The rows with those of each group and choice set together, and each given row's place among them."""
    if rows.group is None:
        return rows, slice(None)
    if CHOICE_SET not in rows.extras:
        order = np.argsort(rows.group, kind="stable")
        return rows[order], np.argsort(order)
    # Canonical rows may hold a weighted alternative in pieces, which are one row again here.
    place = dense_ranks([rows.group, rows.extras[CHOICE_SET], rows.extras[ALTERNATIVE]])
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
    assert rows.group is not None
    return run_starts(rows.group, rows.extras[CHOICE_SET])
