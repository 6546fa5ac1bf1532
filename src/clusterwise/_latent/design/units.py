"""How rows form units, each of which has one class."""

from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows, dense_ranks

_THINNED_ROWS = 6000  # enough to count the terms, and to give their scales to about 1%


def thinned(rows: Rows) -> Rows:
    """An evenly spaced sample, or the rows themselves if they are few."""
    return rows if len(rows) < _THINNED_ROWS else rows[:: 1 + len(rows) // _THINNED_ROWS]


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


def with_sampling_weights(rows: Rows) -> Rows:
    """Scaled so that the units sum to their number. A group's weight is the mean of its rows'."""
    is_present = rows.weight > 0
    unit = np.arange(len(rows)) if rows.group is None else rows.group
    sizes = sums_by(unit, is_present.astype(float))
    by_unit = sums_by(unit, rows.weight) / np.maximum(sizes, 1)
    mean = by_unit[sizes > 0].mean()
    return replace(rows, weight=rows.weight / mean, sampling_weight=by_unit[unit] / mean)


def as_sampled(rows: Rows) -> Rows:
    """With each row's weight as its sampling weight, which is still to be scaled."""
    return replace(rows, sampling_weight=rows.weight)


def divided(rows: Rows, divisor: float) -> Rows:
    """With any sampling weights on another scale."""
    if rows.sampling_weight is None:
        return rows
    return replace(rows, weight=rows.weight / divisor, sampling_weight=rows.sampling_weight / divisor)


def copies_of(rows: Rows) -> Floats:
    """The number of times that each row enters the likelihood, whether or not the copies are independent."""
    return rows.weight if rows.sampling_weight is None else (rows.weight / rows.sampling_weight).round(9)


def design_effect(rows: Rows) -> float:
    """Kish's: how many times more units it takes, under these weights, to learn as much as under equal ones."""
    if rows.sampling_weight is None:
        return 1.0
    if rows.group is None:
        return float(np.average(rows.sampling_weight, weights=rows.weight))
    by_group = rows.sampling_weight[np.unique(rows.group, return_index=True)[1]]
    return float(np.average(by_group, weights=by_group))
