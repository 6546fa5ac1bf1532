"""Cells that lie so far from the rest of their column that they may be slips or codes for a gap."""

import numpy as np

from clusterwise._core.types import Floats, Mask
from clusterwise._data.rows import Rows

_LEAST_ROWS = 30
_SAMPLE = 5000
_TRIMMED = 0.002
_WIDTHS = 8
_MOST_WILD = 0.05  # of the rows


def tame_limits(values: Floats) -> Floats:
    """(2, p): the range of all but a few of each column's values, widened by several times its width."""
    ordered = np.sort(values[:: 1 + len(values) // _SAMPLE], axis=0)
    known = (~np.isnan(ordered)).sum(axis=0)
    columns = np.arange(values.shape[1])
    trimmed = np.minimum(np.ceil(_TRIMMED * known).astype(np.int64), len(ordered) - 1)
    low = ordered[trimmed, columns]
    high = ordered[known - 1 - trimmed, columns]
    margin = np.where((high > low) & (known >= _LEAST_ROWS), _WIDTHS * (high - low), np.inf)
    return np.array([low - margin, high + margin])


def beyond(values: Floats, limits: Floats) -> Mask:
    return (values < limits[0]) | (values > limits[1])


def fitting_limits(rows: Rows) -> Floats:
    """One wild input would flatten its column's slope for every other row, so a row beyond these is not fitted."""
    none = np.tile([[-np.inf], [np.inf]], rows.X.shape[1])
    limits = np.where(rows.n_levels == 0, tame_limits(rows.X), none)
    wild = np.asarray(beyond(rows.X, limits).any(axis=1))
    return limits if wild.mean() < _MOST_WILD and np.ptp(rows.y[~wild]) > 0 else none


def within(rows: Rows, limits: Floats) -> Rows:
    wild = np.asarray(beyond(rows.X, limits).any(axis=1))
    return rows[~wild] if wild.any() else rows
