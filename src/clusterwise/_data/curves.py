"""Curves on a grid: filling their missing values, smoothing and differentiating them, and integrating over them."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from clusterwise._core.types import Floats, Mask
from clusterwise._data.frames import cells_of
from clusterwise._data.training import check_lengths, finite_numbers
from clusterwise.exceptions import InputError


def checked_grid(grid: Any) -> Floats:
    times = finite_numbers("grid", np.ravel(grid))
    steps = np.diff(times)
    if not ((steps > 0).all() or (steps < 0).all()):
        raise InputError("The grid must rise or fall at every step; sort the columns, and drop repeated times.")
    return times


def quadrature(grid: Floats) -> Floats:
    """The width that each point stands for: halfway to each neighbour, and as far again at the ends."""
    return np.abs(np.gradient(grid)) if len(grid) > 1 else np.ones(1)


def filled(curves: Floats, grid: Floats) -> Floats:
    """Interpolate missing values linearly, and extend the end values. A curve with no value stays empty."""
    is_missing = np.isnan(curves)
    rising = grid if grid[0] <= grid[-1] else -grid
    curves = curves.copy() if is_missing.any() else curves
    for i in np.flatnonzero(is_missing.any(axis=1) & ~is_missing.all(axis=1)):
        curves[i] = np.interp(rising, rising[~is_missing[i]], curves[i, ~is_missing[i]])
    return curves


def are_mostly_missing(curves: Floats, grid: Floats) -> Mask:
    """(n,): whether the missing values stand for over half of the grid's width."""
    widths = quadrature(grid)
    return np.asarray(np.isnan(curves) @ widths > widths.sum() / 2)


def local_quadratics(grid: Floats, window: int, derivative: int) -> Any:
    """A sparse (p, p) matrix: the Savitzky-Golay filter of degree 2, for a grid that may be uneven."""
    p = len(grid)
    neighbours = np.clip(np.arange(p) - window // 2, 0, p - window)[:, None] + np.arange(window)
    offsets = grid[neighbours] - grid[:, None]
    reach = np.abs(offsets).max(axis=1, keepdims=True)
    weights = np.linalg.pinv((offsets / reach)[:, :, None] ** np.arange(3))[:, derivative] * math.factorial(derivative)
    return sparse.csr_array(
        ((weights / reach**derivative).ravel(), neighbours.ravel(), np.arange(p + 1) * window), (p, p)
    )


def curves_on_grid(curve: Any, time: Any, value: Any, grid: Any = 50) -> pd.DataFrame:
    """Bring curves that were observed at their own times to one grid, by straight lines between observations.

    Parameters
    ----------
    curve, time, value : arrays of one length
        Each observation's curve, time and value. Missing values are passed over, and repeats are averaged.
    grid : int or array, default=50
        The times or, as a number, that many even steps over all the times. New curves need the training grid.

    Returns
    -------
    A data frame with a row for each curve, in the order of their first observations, and a column for each time.
    """
    check_lengths(len(curve), time=time, value=value)
    times = finite_numbers("time", time)
    values = cells_of(np.asarray(value)).numbers
    codes, labels = pd.factorize(np.asarray(curve))
    if values is None or (codes < 0).any():
        raise InputError("Every observation needs a curve, and a value that is a number or missing.")
    grid = np.linspace(times.min(), times.max(), grid) if np.ndim(grid) == 0 else checked_grid(grid)
    rows = np.full((len(labels), len(grid)), np.nan)
    for code, own in pd.Series(values).groupby([codes, times]).mean().dropna().groupby(level=0):
        rows[code] = np.interp(grid, own.index.get_level_values(1), own)
    return pd.DataFrame(rows, labels, grid)
