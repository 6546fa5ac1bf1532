"""What weights mean: copies of a row, or how many people of a population a sampled one stands for.

References: T. Asparouhov (2005), Sampling weights in latent variable modeling, Structural Equation Modeling 12,
411-434.
"""

from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows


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
