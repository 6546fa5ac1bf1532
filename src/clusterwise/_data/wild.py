"""Cells that lie so far from the rest of their column that they may be slips or codes for a gap."""

import numpy as np

from clusterwise._core.types import Floats, Mask

_LEAST_ROWS = 30
_SAMPLE = 5000
_TRIMMED = 0.002
_WIDTHS = 8


def wild_cells(values: Floats) -> Mask:
    """(n, p): beyond the range of all but a few of the column's values, by several times that range's width."""
    ordered = np.sort(values[:: 1 + len(values) // _SAMPLE], axis=0)
    known, columns = (~np.isnan(ordered)).sum(axis=0), np.arange(values.shape[1])
    trimmed = np.minimum(np.ceil(_TRIMMED * known).astype(np.int64), len(ordered) - 1)
    low, high = ordered[trimmed, columns], ordered[known - 1 - trimmed, columns]
    margin = np.where((high > low) & (known >= _LEAST_ROWS), _WIDTHS * (high - low), np.inf)
    return (values < low - margin) | (values > high + margin)
