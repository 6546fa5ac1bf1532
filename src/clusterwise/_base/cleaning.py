"""Finding the outliers, sentinel codes and rare levels of a table. docs/tables.md gives the rules."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import sklearn

from clusterwise._base.baseline import rough_baseline
from clusterwise._base.rare_levels import poolable_levels
from clusterwise._core.arrays import with_ones
from clusterwise._core.parallel import cached_property
from clusterwise._core.types import Floats, Mask
from clusterwise._core.weighted import CLEAR_Z, Scaling
from clusterwise._data.chunks import Chunks
from clusterwise._data.cleaning import Cleaning
from clusterwise._data.exposure import as_rates
from clusterwise._data.outliers import (
    LEAST_ROWS,
    LONE_ROWS,
    WRONG_UNIT,
    Outliers,
    OutlyingValues,
    could_be_amount,
    find_codes,
    find_outliers,
)
from clusterwise._data.rows import LARGE_SAMPLE, Rows

_MARGIN = 0.25  # of a column's range: so far beyond it, an input may account for a far target
_COMMON_OUTCOME = 0.25  # of the rows: a table with so many targets unknown would seldom be offered as it is
_DECIDED = 0.8  # a probability; missing values that only tend toward some rows stay below it
_EXTREME_VALUES = 60  # at each end of a column in chunks: the tail that is looked at, and as many outliers beyond it


@dataclass(frozen=True)
class CleaningRules:
    """Unless it `guesses`, no number is touched. The rare levels of the `poolable` columns may be pooled.

    The method gives far values that recur terms of their own in the columns `with_far_terms`, so those stay.
    """

    guesses: bool = True
    has_target: bool = True
    poolable: tuple[int, ...] = ()
    with_far_terms: tuple[int, ...] = ()

    def fit(self, rows: Rows) -> Cleaning:
        targets = _outlying_targets(rows) if self.guesses and self.has_target else {}
        rows = Cleaning(targets=targets)(rows)
        return replace(self.fit_inputs(as_rates(rows if rows.weight.all() else rows[rows.weight > 0])), targets=targets)

    def fit_inputs(self, rows: Rows, held: Floats | None = None) -> Cleaning:
        """The `held` inputs of a fold come without their targets. They may show further codes and outliers."""
        cleaning = Cleaning(self._outlying_inputs(rows, held) if self.guesses else {})
        return replace(cleaning, rare_levels=poolable_levels(cleaning(rows), self.poolable))

    def fit_chunks(self, chunks: Chunks, sample: Rows) -> Cleaning:
        """From a sample and the ends of every column, where any outliers lie that the sample missed."""
        ends = _extreme_rows(Rows.joined(chunks.results(_extreme_rows)))
        return self.fit(Rows.joined([sample[~np.isin(sample.prints(), ends.prints())], ends]))

    def _outlying_inputs(self, rows: Rows, held: Floats | None) -> dict[int, OutlyingValues]:
        X = rows.X if held is None else np.vstack([rows.X, held])
        counts = np.append(rows.counts, np.ones(len(X) - len(rows)))
        suspects = _far_values(X, counts, np.flatnonzero(rows.n_levels == 0).tolist())
        masked = Cleaning({j: far for j, (far, _) in suspects.items()})(rows)
        found = {}
        for j, (far, outliers) in suspects.items():
            lines = _PartialResiduals(rows, masked, j) if self.has_target else None
            codes = tuple(code for code in far.codes if self._is_sentinel(j, code, counts @ (X[:, j] == code), lines))
            if outliers and self._are_errors(j, outliers, lines):
                found[j] = replace(far, codes=codes)
            elif codes:
                found[j] = OutlyingValues(codes)
        return found

    def _is_sentinel(self, j: int, code: float, n_rows: float, lines: "_PartialResiduals | None") -> bool:
        """A value such as 99.99, or 9999 in one or two cells, is real if the target follows it."""
        if lines and n_rows > LONE_ROWS and j in self.with_far_terms and lines.differs_from_missing(code):
            return False
        if lines is None or code < 0 or (n_rows > LONE_ROWS and not could_be_amount(code)):
            return True
        return lines.advantage(OutlyingValues((code,))) < CLEAR_Z**2

    def _are_errors(self, j: int, outliers: Outliers, lines: "_PartialResiduals | None") -> bool:
        """A lone outlier is one unless its target follows it. Several are only if they spoil the column's slope."""
        is_lone = outliers.n_rows <= LONE_ROWS
        if lines is None or not outliers.fences.among(lines.values).any():
            return is_lone and outliers.ratio > WRONG_UNIT
        if is_lone:
            return lines.advantage(outliers.fences) < CLEAR_Z**2
        # Among a few settings, such as doses of 1, 2 and 100, a far one that recurs is a setting too.
        are_settings = outliers.n_values < LEAST_ROWS
        return (
            j not in self.with_far_terms
            and not are_settings
            and lines.advantage(outliers.fences) < -((CLEAR_Z / 2) ** 2)
        )


def separate_far_values(rows: Rows, columns: list[int]) -> dict[int, OutlyingValues]:
    """By column, the far values that need terms of their own. The others lie on one line with the usual values."""
    counts = rows.counts
    suspects = _far_values(rows.X, counts, [j for j in columns if not rows.n_levels[j]])
    masked = Cleaning({j: far for j, (far, _) in suspects.items()})(rows)
    found = {}
    for j, (far, outliers) in suspects.items():
        lines = _PartialResiduals(rows, masked, j)
        # A lone value that the cleaning has kept is real, and has too few rows for a term.
        codes = tuple(code for code in far.codes if counts @ (lines.values == code) > LONE_ROWS)
        if outliers and outliers.n_rows > LONE_ROWS and not lines.are_on_one_line(outliers.fences):
            found[j] = replace(far, codes=codes)
        elif codes:
            found[j] = OutlyingValues(codes)
    return found


def _far_values(X: Floats, counts: Floats, columns: list[int]) -> dict[int, tuple[OutlyingValues, Outliers | None]]:
    """By column: its codes and fences together, and its outliers besides the codes."""
    found = {}
    for j in columns:
        codes = find_codes(X[:, j], counts)
        outliers = find_outliers(X[:, j], counts * ~np.isin(X[:, j], codes))
        if codes or outliers:
            found[j] = replace(outliers.fences if outliers else OutlyingValues(), codes=codes), outliers
    return found


class _PartialResiduals:
    """Lines in one column, through what a linear model of the others leaves. `masked` rows lack all far values."""

    def __init__(self, rows: Rows, masked: Rows, j: int) -> None:
        self.rows = rows
        self.masked = masked
        self.j = j
        self.values = rows.X[:, j]

    @cached_property
    def _errors(self) -> Floats:
        predict = rough_baseline(self.masked.canonical()[0], np.random.default_rng(0), without=[self.j])
        return self.rows.Y - predict(self.masked.X)

    def _cost(self, *terms: Floats) -> float:
        """Twice the negative log-likelihood. A missing value counts as its term's mean."""
        weight = self.rows.weight_in_observations
        A = np.column_stack([np.nan_to_num(term - np.nanmean(term)) for term in terms])
        A = with_ones(Scaling.fit(A, weight)(A)) * np.sqrt(weight)[:, None]
        errors = self._errors * np.sqrt(weight)[:, None]
        left = np.square(errors - A @ np.linalg.lstsq(A, errors)[0]).sum(axis=0)
        return float(weight.sum() * np.log(left + 1e-300).sum())

    def _with(self, far: OutlyingValues) -> Floats:
        return np.where(far.among(self.values), self.values, self.masked.X[:, self.j])

    def advantage(self, far: OutlyingValues) -> float:
        """Of a line through these far values too, over one that takes them for missing."""
        return self._cost(self.masked.X[:, self.j]) - self._cost(self._with(far))

    def differs_from_missing(self, code: float) -> bool:
        """Whether its rows' targets are unlike those of the other rows without a usual value."""
        usual = self.masked.X[:, self.j]
        terms = usual, np.isnan(usual).astype(float)
        return self._cost(*terms) - self._cost(*terms, (self.values == code).astype(float)) > (CLEAR_Z / 2) ** 2

    def are_on_one_line(self, far: OutlyingValues) -> bool:
        is_far = far.among(self.values)
        apart = self._cost(self.masked.X[:, self.j], is_far.astype(float), np.where(is_far, self.values, np.nan))
        return self.advantage(far) > (CLEAR_Z / 2) ** 2 and self._cost(self._with(far)) - apart < CLEAR_Z**2 / 2


def _is_real_target(rows: Rows, code: float, is_code: Mask) -> bool:
    """Whether an amount such as 999 or -99 is a common outcome, or one that the inputs decide."""
    if not could_be_amount(code):
        return False
    if np.average(is_code, weights=rows.weight) > _COMMON_OUTCOME:
        return True
    if not rows.X.shape[1]:
        return False
    sample = replace(rows, y=is_code.astype(float)).sample(LARGE_SAMPLE, np.random.default_rng(0))
    tree = sklearn.tree.DecisionTreeRegressor(max_depth=4, min_samples_leaf=5, random_state=0)
    chances = tree.fit(np.arcsinh(sample.X), sample.y, sample.weight).predict(np.arcsinh(sample.X))
    return bool(sample.y @ (chances > _DECIDED) > sample.y.sum() / 2)


def _outlying_targets(rows: Rows) -> dict[int, OutlyingValues]:
    if rows.trials is not None:  # they bound the successes
        return {}
    found = {}
    for t, y in enumerate(rows.Y.T):
        counts = rows.counts * (rows.weight_for(t) > 0)
        codes = tuple(code for code in find_codes(y, counts) if not _is_real_target(rows, code, y == code))
        outliers = find_outliers(y, counts * ~np.isin(y, codes))
        found[t] = OutlyingValues(codes)
        if outliers and outliers.n_rows <= LONE_ROWS:
            present = rows[(counts > 0) & ~np.isin(y, codes)]
            is_far = outliers.fences.among(present.Y[:, t])
            # A target of 0 is an outcome of its own, such as no sale.
            if present.Y[is_far, t].all() and not _have_unusual_inputs(present, is_far):
                found[t] = replace(outliers.fences, codes=codes)
    return {t: outlying for t, outlying in found.items() if outlying}


def _have_unusual_inputs(rows: Rows, chosen: Mask) -> bool:
    """Whether one of the chosen rows is far out in an input too, or two have a level to themselves."""
    numbers = [*rows.X.T[rows.n_levels == 0], *(each for each in (rows.exposure, rows.offset) if each is not None)]
    for given in numbers:
        codes = [code for code in find_codes(given, np.ones(len(given))) if code < 0 or code in given[~chosen]]
        values = np.where(np.isin(given, codes), np.nan, given)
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
