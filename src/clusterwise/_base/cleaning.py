"""Learning the cleaning. docs/tables.md gives its rules."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from clusterwise._base.baseline import rough_baseline
from clusterwise._base.rare_levels import poolable_levels
from clusterwise._core.types import Floats, Mask
from clusterwise._data.chunks import Chunks
from clusterwise._data.cleaning import Cleaning
from clusterwise._data.exposure import as_rates, exposure_of
from clusterwise._data.outliers import (
    LEAST_ROWS,
    LONE_ROWS,
    SLIP_OF_UNIT,
    WildValues,
    find_codes,
    find_outliers,
    row_counts,
)
from clusterwise._data.rows import Rows

_STANDS_OUT = 4.0  # standard errors; chance seldom reaches them, even where errors have long tails
_MARGIN = 0.25  # of a column's range: so far beyond it, an input may account for a far target
_EXTREME_VALUES = 60  # at each end of a column in chunks: the tail that is looked at, and as many slips beyond it


@dataclass(frozen=True)
class CleaningRules:
    """Unless it `guesses`, no number is touched. The rare levels of the `poolable` columns may be pooled."""

    guesses: bool = True
    has_target: bool = True
    poolable: tuple[int, ...] = ()

    def fit(self, rows: Rows) -> Cleaning:
        targets = _wild_targets(rows) if self.guesses and self.has_target else {}
        rows = Cleaning(targets=targets)(rows)
        return replace(self.fit_inputs(as_rates(rows if rows.weight.all() else rows[rows.weight > 0])), targets=targets)

    def fit_inputs(self, rows: Rows, held: Floats | None = None) -> Cleaning:
        """The `held` inputs of a fold come without their targets. They show codes and slips that its rows lack."""
        cleaning = Cleaning(self._wild_inputs(rows, held) if self.guesses else {})
        return replace(cleaning, rare_levels=poolable_levels(cleaning(rows), self.poolable))

    def fit_chunks(self, chunks: Chunks, sample: Rows) -> Cleaning:
        """From a sample and the ends of every column, where the wild cells lie that the sample missed."""
        ends = _extreme_rows(Rows.joined(chunks.results(_extreme_rows)))
        return self.fit(Rows.joined([sample[~np.isin(sample.prints(), ends.prints())], ends]))

    def _wild_inputs(self, rows: Rows, held: Floats | None) -> dict[int, WildValues]:
        X = rows.X if held is None else np.vstack([rows.X, held])
        counts = np.append(_counts(rows), np.ones(len(X) - len(rows)))
        codes = {}
        suspects = {}
        for j in np.flatnonzero(rows.n_levels == 0).tolist():
            codes[j] = find_codes(X[:, j], counts)
            if self.has_target and _are_lone_and_followed(rows, j, codes[j]):
                codes[j] = ()
            outliers = find_outliers(X[:, j], counts * ~np.isin(X[:, j], codes[j]))
            # Among a few settings, such as doses of 1, 2 and 100, a far one that recurs is a setting too.
            if outliers and (outliers.n_values >= LEAST_ROWS or outliers.n_rows <= LONE_ROWS):
                suspects[j] = outliers
        found = {j: WildValues(own) for j, own in codes.items() if own}
        suspected = Cleaning(found | {j: replace(each.fences, codes=codes[j]) for j, each in suspects.items()})
        for j, outliers in suspects.items():
            is_far = outliers.fences.among(rows.X[:, j]) & ~np.isin(rows.X[:, j], codes[j])
            if self.has_target and is_far.any():
                is_wild = not _targets_stand_out(suspected(rows), j, is_far)
            else:
                is_wild = outliers.ratio > SLIP_OF_UNIT and (self.has_target or outliers.n_rows <= LONE_ROWS)
            if is_wild:
                found[j] = suspected.inputs[j]
        return dict(sorted(found.items()))


def _counts(rows: Rows) -> Floats:
    """Of rates, whose weights hold their exposures."""
    return row_counts((rows.weight / exposure_of(rows)).round(9))


def _are_lone_and_followed(rows: Rows, j: int, codes: tuple[float, ...]) -> bool:
    """One or two cells of 9999 may be just that."""
    if min(codes, default=0) <= 0:
        return False
    is_code = np.isin(rows.X[:, j], codes)
    return 0 < float(_counts(rows) @ is_code) <= LONE_ROWS and _targets_stand_out(rows, j, is_code)


def _targets_stand_out(rows: Rows, j: int, is_far: Mask) -> bool:
    """Whether the rows with a far value of column j have errors unlike the others', in their mean or in their size."""
    rng = np.random.default_rng(0)
    errors = rows.Y - rough_baseline(rows[~is_far].canonical()[0], rng, without=[j])(rows.X)
    n_far = _counts(rows)[is_far].sum()
    values = np.hstack([errors, errors**2]) if n_far > LONE_ROWS else errors
    mean = np.average(values[~is_far], axis=0, weights=rows.weight[~is_far])
    variance = np.average((values[~is_far] - mean) ** 2, axis=0, weights=rows.weight[~is_far])
    excess = np.average(values[is_far], axis=0, weights=rows.weight[is_far]) - mean
    return bool((excess**2 * n_far > _STANDS_OUT**2 * variance).any())


def _wild_targets(rows: Rows) -> dict[int, WildValues]:
    if rows.trials is not None:  # they bound the successes
        return {}
    found = {}
    for t, y in enumerate(rows.Y.T):
        counts = row_counts(rows.weight_for(t))
        codes = find_codes(y, counts)
        outliers = find_outliers(y, counts * ~np.isin(y, codes))
        found[t] = WildValues(codes)
        if outliers and outliers.n_rows <= LONE_ROWS:
            present = rows[(counts > 0) & ~np.isin(y, codes)]
            is_far = outliers.fences.among(present.Y[:, t])
            # A target of 0 is an outcome of its own, such as no sale.
            if present.Y[is_far, t].all() and not _have_unusual_inputs(present, is_far):
                found[t] = replace(outliers.fences, codes=codes)
    return {t: wild for t, wild in found.items() if wild}


def _have_unusual_inputs(rows: Rows, chosen: Mask) -> bool:
    """Whether one of the chosen rows is far out in an input too, or two have a level to themselves."""
    numbers = [*rows.X.T[rows.n_levels == 0], *(each for each in (rows.exposure, rows.offset) if each is not None)]
    for values in numbers:
        low = np.fmin.reduce(values[~chosen])
        high = np.fmax.reduce(values[~chosen])
        margin = _MARGIN * (high - low)
        if ((values < low - margin) | (values > high + margin)).any():
            return True
    return any(
        chosen.sum() > 1 and np.array_equal(levels == levels[chosen][0], chosen)
        for levels in rows.X.T[rows.n_levels > 0]
    )


def _extreme_rows(rows: Rows) -> Rows:
    """Enough of those with each extreme value to show whether it recurs."""
    chosen = []
    for values in (*rows.X.T[rows.n_levels == 0], *rows.Y.T):
        distinct = np.unique(values[~np.isnan(values)])
        extreme = np.flatnonzero(np.isin(values, [*distinct[:_EXTREME_VALUES], *distinct[-_EXTREME_VALUES:]]))
        chosen.append(extreme[pd.Series(extreme).groupby(values[extreme]).cumcount() <= LONE_ROWS])
    return rows[np.unique(np.concatenate(chosen))]
