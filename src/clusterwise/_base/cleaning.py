"""Learning the cleaning. docs/tables.md gives its rules."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import sklearn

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
    could_be_amount,
    find_codes,
    find_outliers,
    row_counts,
)
from clusterwise._data.rows import Rows

_STANDS_OUT = 4.0  # standard errors; chance seldom reaches them, even where errors have long tails
_MARGIN = 0.25  # of a column's range: so far beyond it, an input may account for a far target
_COMMON_OUTCOME = 0.25  # of the rows: a table with so many targets unknown would seldom be offered as it is
_DECIDED = 0.8  # a chance; gaps that merely lean toward some rows stay below it
_MOST_JUDGED_ROWS = 20_000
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
        are_flags = ((X == 0) | (X == 1)).all(axis=0)
        for j in np.flatnonzero((rows.n_levels == 0) & ~are_flags).tolist():
            codes[j] = find_codes(X[:, j], counts)
            if self.has_target:
                codes[j] = tuple(code for code in codes[j] if not _is_real_input(rows, j, code, codes[j]))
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


def _is_real_input(rows: Rows, j: int, code: float, codes: tuple[float, ...]) -> bool:
    """Whether the target follows a price of 99.99, or one or two cells of 9999, which may be just that."""
    is_code = rows.X[:, j] == code
    n_rows = float(_counts(rows) @ is_code)
    if code < 0 or not n_rows or (n_rows > LONE_ROWS and not could_be_amount(code)):
        return False
    is_other_code = np.isin(rows.X[:, j], codes) & ~is_code
    return _targets_stand_out(rows[~is_other_code], j, is_code[~is_other_code])


def _is_real_target(rows: Rows, code: float, is_code: Mask) -> bool:
    """Whether an amount such as 999 or -99 is a common outcome, or one that the inputs decide."""
    if not could_be_amount(code):
        return False
    if np.average(is_code, weights=rows.weight) > _COMMON_OUTCOME:
        return True
    sample = replace(rows, y=is_code.astype(float)).sample(_MOST_JUDGED_ROWS, np.random.default_rng(0))
    tree = sklearn.tree.DecisionTreeRegressor(max_depth=4, min_samples_leaf=5, random_state=0)
    chances = tree.fit(np.arcsinh(sample.X), sample.y, sample.weight).predict(np.arcsinh(sample.X))
    return bool(sample.y @ (chances > _DECIDED) > sample.y.sum() / 2)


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
        codes = tuple(code for code in find_codes(y, counts) if not _is_real_target(rows, code, y == code))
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
