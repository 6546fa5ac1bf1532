"""Missing inputs and missing targets.

A row with a missing input is left out of the likelihood. If the value were imputed, such rows would scatter widely and
form a class of their own. The likelihood is conditional on X, so this causes no bias unless being missing depends on
the target.

A row with several targets may skip some. Each skipped one gets a placeholder, which the likelihood ignores.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.words import listing
from clusterwise._data.frames import cells_of
from clusterwise._data.missing_values import MissingValues, with_missing
from clusterwise._data.outliers import find_codes
from clusterwise._data.rows import Rows
from clusterwise._data.schema import MISSING_LEVEL, Column, Schema
from clusterwise._data.spelling import MISSING_AMONG_NUMBERS, MISSING_WORDS, spelled_numbers
from clusterwise._latent.design.units import sets_of
from clusterwise._latent.families.base import Family
from clusterwise._latent.families.categorical import Bernoulli, Multinomial, Ordinal
from clusterwise._latent.families.continuous import Gaussian
from clusterwise._latent.families.joint import Joint, items_of
from clusterwise._latent.reading.targets import Levels, Targets, columns_of, read_response
from clusterwise.exceptions import InputError

_LEAST_SHARE = 0.25  # of the rows must be complete; with fewer, standard errors double, and imputing is better
_ROWS_PER_COLUMN = 3  # with fewer, even one class could not be fitted
_MOST_CODES = 12  # a scale from 0 to 10, and one more code such as "don't know"
_HIGHEST_NEGATIVE_CODE = -7  # surveys code refusals and skipped questions as -7, -8 and -9


def without_missing_levels(schema: Schema, rows: Rows) -> tuple[Schema, Rows]:
    """Code a nominal column's missing values as NaN, like those of a number.

    They stay a level of their own if most values are missing, or if there is only one other label, as in a column of
    ticks.
    """
    changed: dict[str, Column] = {}
    X = rows.X
    for j, column in enumerate(schema.used):
        if column.levels[-1:] != (MISSING_LEVEL,):
            continue
        is_missing = X[:, j] == len(column.levels) - 1
        if len(column.levels) > 2 and np.average(~is_missing, weights=rows.weight) >= _LEAST_SHARE:
            X = X if changed else X.copy()
            X[is_missing, j] = np.nan
            changed[column.name] = replace(column, levels=column.levels[:-1])
    schema = replace(schema, columns=tuple(changed.get(column.name, column) for column in schema.columns))
    return schema, replace(rows, X=X, n_levels=schema.n_levels)


def required_columns(rows: Rows, pooled: tuple[int, ...]) -> Integers:
    """The columns in which a row must have a value. While too few rows are left, the emptiest column is dropped.

    A nominal column without missing values is not required, so a new or `pooled` level counts as an average one.
    """
    if not np.isnan(rows.X.sum()):
        return np.flatnonzero(rows.n_levels == 0)
    columns = np.flatnonzero((rows.n_levels == 0) | np.isnan(rows.X).any(axis=0))
    columns = columns[~np.isin(columns, pooled)]
    columns = columns[np.argsort(rows.weight @ np.isnan(rows.X[:, columns]), kind="stable")]
    least_rows = min(_ROWS_PER_COLUMN * (rows.X.shape[1] + 1), len(rows))
    while True:
        complete = is_complete(rows, columns)
        if complete.sum() >= least_rows and rows.weight @ complete >= _LEAST_SHARE * rows.weight.sum():
            return np.sort(columns)
        columns = columns[:-1]


def is_complete(rows: Rows, required: Integers) -> Mask:
    """A choice is complete only if all its alternatives are."""
    if not np.isnan(rows.X.sum()):
        return np.ones(len(rows), dtype=bool)
    has_missing = np.isnan(rows.X[:, required]).any(axis=1)
    if rows.choice_set is not None:
        sets = sets_of(rows)
        has_missing = np.isin(sets, sets[has_missing])
    return np.asarray(~has_missing)


def complete_rows(rows: Rows, required: Integers) -> Rows:
    complete = is_complete(rows, required)
    return rows if complete.all() else rows[complete]


def has_several_targets(y: Any, family: Family) -> bool:
    """The columns of a multinomial's counts are one target."""
    return isinstance(family, Joint | Gaussian | Bernoulli) and np.ndim(y) == 2 and np.shape(y)[1] > 1


def as_items(y: Any, trials: Any, family: Family, named: Levels) -> Family:
    """A family for each column, where several ordinal or multinomial columns hold answers and not counts."""
    if type(family) not in (Multinomial, Ordinal) or np.ndim(y) != 2 or np.shape(y)[1] < 2:
        return family
    if isinstance(family, Multinomial) and (trials is not None or _are_counts(columns_of(y), named)):
        return family
    return Joint((family,) * np.shape(y)[1])


def with_sentinel_codes(missing: MissingValues, y: Any, family: Family) -> tuple[MissingValues, tuple[Note, ...]]:
    """Treat a sentinel code such as 999 or -999 among an item's few answers as a missing answer."""
    may_be_items = has_several_targets(y, family) or (isinstance(family, Multinomial) and np.ndim(y) == 2)
    if not (may_be_items or isinstance(family, Ordinal)):
        return missing, ()
    found = {}
    for column in columns_of(y):
        name = str(column.name)
        answers = _as_numbers(column, missing[name])
        codes = find_codes(answers, np.ones(len(answers)))
        if not ((answers > _HIGHEST_NEGATIVE_CODE) & (answers < 0)).any() and len(np.unique(answers[answers >= 0])) > 1:
            codes = tuple(sorted({*codes, *answers[answers < 0].tolist()}))
        if codes and len(np.unique(answers)) <= _MOST_CODES + len(codes):
            found[name] = tuple(f"{code:.15g}" for code in codes)
    if not found:
        return missing, ()
    values = ", ".join(sorted(set().union(*found.values())))
    text = (
        f"Taken for missing answers, as they lie far from the others: {values} "
        f"in {listing(found)}. keep_wild=True (--keep-wild) keeps them."
    )
    by_column = {**missing.by_column, **{name: missing[name] + codes for name, codes in found.items()}}
    return replace(missing, by_column=by_column), (Note(text, "warning"),)


def counts_notes(family: Family, levels: Levels, totals: Floats | None) -> tuple[Note, ...]:
    """Say how multinomial columns were read, if their totals differ and only their many values suggested counts."""
    if not isinstance(family, Multinomial) or levels or totals is None or np.ptp(totals) == 0:
        return ()
    text = "The targets are taken as the counts of one; if they are separate items, give a list with a family for each."
    return (Note(text, "assurance"),)


def _as_numbers(column: pd.Series, named: tuple[str, ...]) -> Floats:
    cells = with_missing(cells_of(column), named)
    return spelled_numbers(cells.text) if cells.numbers is None else cells.numbers


def _are_counts(columns: list[pd.Series], named: Levels) -> bool:
    values = np.column_stack([_as_numbers(column, ()) for column in columns])
    is_missing = _missing_targets(columns, named)
    if np.isnan(values).all(axis=0).any() or is_missing.all():
        return False
    totals = values[~is_missing.any(axis=1)].sum(axis=1)
    codes = np.unique(values[~is_missing])
    if len(codes) > _MOST_CODES or (len(totals) > 1 and np.ptp(totals) == 0):
        return True
    # Small counts would include a 0, but no missing value, negative number or row of zeros.
    if codes[0] != 0 or is_missing.any() or not totals.all():
        return False
    raise InputError(
        "The targets could be several items or the counts of one. For items, give a list with a family for each; for "
        "counts, give each row's total as trials."
    )


def _missing_targets(columns: Sequence[pd.Series], named: Levels) -> Mask:
    """(n, columns): which targets are missing. `named` has each column's own codes for that."""
    found = []
    for j, column in enumerate(columns):
        cells = with_missing(cells_of(column), named[j] if j < len(named) else ())
        words = MISSING_WORDS if np.isnan(_as_numbers(column, ())).all() else MISSING_AMONG_NUMBERS
        found.append(np.isnan(np.asarray(cells.numbers)) if cells.text is None else cells.text.str.lower().isin(words))
    return np.column_stack(found)


def read_all_targets(y: Any, trials: Any, family: Family, named: Levels, levels: Levels | None) -> Targets:
    """Read one target, or several of which some may be missing. For new rows, `levels` are those of training."""
    if trials is not None or not has_several_targets(y, family):
        return read_response(y, trials, family, levels)
    columns = columns_of(y)
    is_missing = _missing_targets(columns, named)
    if not is_missing.any():
        return read_response(y, None, family, levels)
    for j, column in enumerate(columns):
        if not is_missing[:, j].all():
            columns[j] = column.mask(is_missing[:, j], _placeholder(column[~is_missing[:, j]]))
        elif levels is None:
            raise InputError(f"The target {column.name!r} has no value in any row; leave it out.")
        else:
            known = levels[j] if j < len(levels) else ()
            columns[j] = pd.Series(known[0] if known else 1.0, column.index, name=column.name)
    targets = read_response(pd.concat(columns, axis=1), None, family, levels)
    widths = [item.family.n_columns for item in items_of(targets.family)]
    return replace(targets, skipped=np.repeat(is_missing, widths, axis=1))


def _placeholder(answers: pd.Series) -> Any:
    """The median answer, which as a placeholder changes the target's scale least and ignores the order of the rows."""
    cells = cells_of(answers)
    keys = cells.as_text().to_numpy(str) if cells.numbers is None else cells.numbers
    return answers.iloc[np.argsort(keys, kind="stable")[len(answers) // 2]]
