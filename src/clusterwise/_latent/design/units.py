"""Units and their weights. A unit is a row, group or choice set that belongs to one class as a whole.

References: T. Asparouhov (2005), Sampling weights in latent variable modeling, Structural Equation Modeling 12,
411-434.
"""

from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows, dense_ranks

SAMPLE_ROWS = 4000  # enough to scale the terms, to find the local optima, and to diagnose a fit


def thinned(rows: Rows) -> Rows:
    """An evenly spaced sample, or the rows themselves if they are few."""
    return rows if len(rows) < 2 * SAMPLE_ROWS else rows[:: len(rows) // SAMPLE_ROWS]


def trials_of(rows: Rows) -> Floats:
    return np.ones(len(rows)) if rows.trials is None else rows.trials


def sets_of(rows: Rows) -> Integers:
    """Each row's choice set, numbered from 0. Rows without any are one set."""
    if rows.choice_set is None:
        return np.zeros(len(rows), np.int64)
    return np.unique(rows.choice_set, return_inverse=True)[1]


def arranged(rows: Rows) -> tuple[Rows, Integers | slice]:
    """Sort the rows so that each group and choice set is contiguous, and return each given row's new position."""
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
    """The positions at which any of the keys changes."""
    return np.flatnonzero(np.any([np.diff(key, prepend=-1) != 0 for key in keys], axis=0))


def centred_in_runs(A: Floats, starts: Integers) -> Floats:
    """A (m, n), minus its mean over each run of rows."""
    sizes = np.diff(starts, append=A.shape[1])
    return A - np.repeat(np.add.reduceat(A, starts, axis=1) / sizes, sizes, axis=1)


def set_starts_of(rows: Rows) -> Integers:
    """The position at which each choice set begins in `arranged` rows."""
    assert rows.group is not None and rows.choice_set is not None
    return run_starts(rows.group, rows.choice_set)


def with_sampling_weights(rows: Rows) -> Rows:
    """Scale the weights to a mean of 1 over the units. A group's weight is the mean of its rows' weights."""
    is_present = rows.weight > 0
    unit = np.arange(len(rows)) if rows.group is None else rows.group
    sizes = sums_by(unit, is_present.astype(float))
    by_unit = sums_by(unit, rows.weight) / np.maximum(sizes, 1)
    mean = by_unit[sizes > 0].mean()
    return replace(rows, weight=rows.weight / mean, sampling_weight=by_unit[unit] / mean)


def as_sampled(rows: Rows) -> Rows:
    """Mark the weights as sampling weights, without scaling them."""
    return replace(rows, sampling_weight=rows.weight)


def divided(rows: Rows, divisor: float) -> Rows:
    """Divide any sampling weights by a constant. Frequency weights stay as they are."""
    if rows.sampling_weight is None:
        return rows
    return replace(rows, weight=rows.weight / divisor, sampling_weight=rows.sampling_weight / divisor)


def copies_of(rows: Rows) -> Floats:
    """The number of times that each row enters the likelihood, whether or not the copies are independent."""
    return rows.weight if rows.sampling_weight is None else (rows.weight / rows.sampling_weight).round(9)


def design_effect(rows: Rows) -> float:
    """Kish's design effect: the factor by which unequal sampling weights reduce the effective sample size."""
    if rows.sampling_weight is None:
        return 1.0
    if rows.group is None:
        return float(np.average(rows.sampling_weight, weights=rows.weight))
    by_group = rows.sampling_weight[np.unique(rows.group, return_index=True)[1]]
    return float(np.average(by_group, weights=by_group))
