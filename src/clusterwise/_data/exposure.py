"""Targets that are totals over an exposure, such as claims over years insured.

They are fitted as rates, weighted by the exposure. For the Poisson family that equals an offset of its logarithm.
"""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats
from clusterwise._core.words import nearest_names
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.training import check_lengths, finite_numbers, name_of
from clusterwise.exceptions import InputError


def position_of_exposure(frame: Frame, column: Any) -> int:
    """`column` is a name or a position."""
    if isinstance(column, str) and column in frame.labels:
        position = frame.labels.index(column)
    elif isinstance(column, Integral) and int(column) in range(frame.n_columns):
        position = int(column)
    elif isinstance(column, str):
        raise InputError(f"exposure names {column!r}, which is no column; {nearest_names(column, frame.labels)}")
    else:
        raise InputError("exposure must be the name or the position of a column of X; give its values to fit.")
    if frame.n_columns == 1:
        raise InputError("X has only the exposure; add a column to predict from.")
    return position


def read_exposure(exposure: Any, n_rows: int) -> Floats:
    """One number serves all rows."""
    if np.ndim(exposure) == 0:
        exposure = np.full(n_rows, exposure)
    check_lengths(n_rows, exposure=exposure)
    values = finite_numbers(name_of(exposure, "exposure"), exposure)
    if (values < 0).any():
        raise InputError(f"The exposure of row {row_number(np.argmax(values < 0))} is negative; use 0 or more.")
    return values


def with_exposure(rows: Rows, exposure: Any) -> Rows:
    """A row with no exposure says nothing of the rate, so it gets a weight of 0."""
    if exposure is None:
        return rows
    values = read_exposure(exposure, len(rows))
    is_impossible = (values == 0) & (rows.y != 0) & (rows.weight > 0)
    if is_impossible.any():
        row = row_number(np.argmax(is_impossible))
        raise InputError(f"Row {row} has an exposure of 0 but a target other than 0; correct it or leave it out.")
    return replace(rows, weight=np.where(values > 0, rows.weight, 0), exposure=np.where(values > 0, values, 1))


def exposure_of(rows: Rows) -> Floats:
    return np.ones(len(rows)) if rows.exposure is None else rows.exposure


def as_rates(rows: Rows) -> Rows:
    if rows.exposure is None:
        return rows
    return replace(rows, y=rows.y / rows.exposure, weight=rows.weight * rows.exposure)
