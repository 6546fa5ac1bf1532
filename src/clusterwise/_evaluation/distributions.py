"""Each input's training histogram, into whose cells the new rows are counted."""

from dataclasses import dataclass

import numpy as np

from clusterwise._base.fitting import Fit
from clusterwise._core.types import Floats, Integers
from clusterwise._data.design import Design
from clusterwise._data.schema import MISSING_LEVEL, Column


@dataclass(frozen=True)
class Distribution:
    """The cells are the levels, or else the bins with one more below and one above the range. The last is for missing
    values.

    An older file has a single bin, and perhaps a `mean` and a `spread`. `shares` is NaN where it does not hold them.
    """

    column: Column
    n_rows: float
    shares: Floats
    edges: Floats
    means: Floats
    mean: float | None = None
    spread: float | None = None

    def cells_of(self, values: Floats) -> Integers:
        last = len(self.shares) - 1
        if self.column.levels:
            return np.fmin(values, last).astype(np.int64)
        cells = 1 + np.searchsorted(self.edges, values)
        slack = np.finfo(np.float32).eps * np.abs(values)  # either table may have been in single precision
        cells[values + slack < self.column.low] = 0
        cells[values - slack > self.column.high] = last - 1
        cells[np.isnan(values)] = last
        return cells


def distributions_of(fit: Fit, has_exposure: bool) -> list[Distribution]:
    if fit.reference is None:
        # With an exposure, the design's means are weighted by it, and the rows' are not.
        design = None if has_exposure else fit.model.design
        return [_from_older_file(fit, j, column, design) for j, column in enumerate(fit.schema.used)]
    distributions = []
    for j, column in enumerate(fit.schema.used):
        shares, means, edges = fit.reference.column(j)
        if not column.levels:
            shares = np.concatenate([[0], shares[:-1], [0], shares[-1:]])
        distributions.append(Distribution(column, fit.reference.n_rows, shares, edges, means))
    return distributions


def _from_older_file(fit: Fit, j: int, column: Column, design: Design | None) -> Distribution:
    n_rows = fit.results.n_rows
    missing = min(column.n_missing / n_rows, 1)
    nothing = np.zeros(0)
    if column.levels:
        shares = np.full(len(column.levels) + 1, np.nan)
        if j not in fit.cleaning.rare_levels:
            shares[-1] = 0 if MISSING_LEVEL in column.levels else missing
            if design is not None and (design.column == j).sum() == len(design.known.get(j, ())) - 1:
                shares[design.known[j]] = np.maximum(design.shares(j), 0) * (1 - shares[-1])
        return Distribution(column, n_rows, shares, nothing, nothing)
    shares = np.array([0, 1 - missing, 0, missing])
    if design is None or len(design) != len(fit.plot_data.spreads) or j not in design.column:
        return Distribution(column, n_rows, shares, nothing, np.array([(column.low + column.high) / 2]))
    term = int(np.argmax(design.column == j))
    mean = float(design.fill[term])
    return Distribution(column, n_rows, shares, nothing, np.array([mean]), mean, float(fit.plot_data.spreads[term]))
