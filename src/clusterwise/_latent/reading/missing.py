"""Several targets, of which a row may skip some. A gap gets a stand-in, which takes no part in the likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.words import listing
from clusterwise._data.frames import cells_of
from clusterwise._data.named_gaps import NamedGaps, with_gaps
from clusterwise._data.outliers import find_codes
from clusterwise._data.rows import Rows
from clusterwise._data.schema import MISSING_LEVEL, Column, Schema
from clusterwise._data.spelling import GAPS, GAPS_AMONG_NUMBERS, spelled_numbers
from clusterwise._latent.design.units import sets_of
from clusterwise._latent.families.base import Family
from clusterwise._latent.families.categorical import Bernoulli, Multinomial, Ordinal
from clusterwise._latent.families.continuous import Gaussian
from clusterwise._latent.families.joint import Joint, items_of
from clusterwise._latent.reading.targets import Levels, Targets, columns_of, read_response
from clusterwise.exceptions import InputError

_LEAST_SHARE = 0.25  # of the rows; with fewer, errors more than double, which costs more than filling does
_ROWS_PER_COLUMN = 3  # with fewer, even one class could not be fitted
_MOST_CODES = 12  # a scale from 0 to 10, and one more code such as "don't know"
_HIGHEST_NEGATIVE_CODE = -7  # surveys code refusals and skipped questions as -7, -8 and -9


def without_gap_levels(schema: Schema, rows: Rows) -> tuple[Schema, Rows]:
    """With a nominal column's gaps as NaN, like those of a number.

    They stay a level where nearly all cells are gaps, or beside just one label, as in a column of ticks.
    """
    changed: dict[str, Column] = {}
    X = rows.X
    for j, column in enumerate(schema.used):
        if column.levels[-1:] != (MISSING_LEVEL,):
            continue
        is_gap = X[:, j] == len(column.levels) - 1
        if len(column.levels) > 2 and np.average(~is_gap, weights=rows.weight) >= _LEAST_SHARE:
            X = X if changed else X.copy()
            X[is_gap, j] = np.nan
            changed[column.name] = replace(column, levels=column.levels[:-1])
    schema = replace(schema, columns=tuple(changed.get(column.name, column) for column in schema.columns))
    return schema, replace(rows, X=X, n_levels=schema.n_levels)


def required_columns(rows: Rows, pooled: tuple[int, ...]) -> Integers:
    """The columns in which a row must have a value: all, less the gappiest while too few rows are left.

    A nominal column without gaps is not among them, so that a new or `pooled` level counts as an average one.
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
    has_gap = np.isnan(rows.X[:, required]).any(axis=1)
    if rows.choice_set is not None:
        sets = sets_of(rows)
        has_gap = np.isin(sets, sets[has_gap])
    return np.asarray(~has_gap)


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


def with_sentinel_codes(gaps: NamedGaps, y: Any, family: Family) -> tuple[NamedGaps, tuple[Note, ...]]:
    """Among the few answers to an item, a far code such as 999 or -999 is a missing answer."""
    may_be_items = has_several_targets(y, family) or (isinstance(family, Multinomial) and np.ndim(y) == 2)
    if not (may_be_items or isinstance(family, Ordinal)):
        return gaps, ()
    found = {}
    for column in columns_of(y):
        name = str(column.name)
        cells = with_gaps(cells_of(column), gaps[name])
        answers = spelled_numbers(cells.text) if cells.numbers is None else cells.numbers
        codes = find_codes(answers, np.ones(len(answers)))
        if not ((answers > _HIGHEST_NEGATIVE_CODE) & (answers < 0)).any() and len(np.unique(answers[answers >= 0])) > 1:
            codes = tuple(sorted({*codes, *answers[answers < 0].tolist()}))
        if codes and len(np.unique(answers)) <= _MOST_CODES + len(codes):
            found[name] = tuple(f"{code:.15g}" for code in codes)
    if not found:
        return gaps, ()
    values = ", ".join(sorted(set().union(*found.values())))
    text = (
        f"Taken for missing answers, as they lie far from the others: {values} "
        f"in {listing(found)}. keep_wild=True (--keep-wild) keeps them."
    )
    by_column = {**gaps.by_column, **{name: gaps[name] + codes for name, codes in found.items()}}
    return replace(gaps, by_column=by_column), (Note(text, "warning"),)


def counts_notes(family: Family, levels: Levels, totals: Floats | None) -> tuple[Note, ...]:
    """Where the rows' totals differ, only the many values spoke for counts."""
    if not isinstance(family, Multinomial) or levels or totals is None or np.ptp(totals) == 0:
        return ()
    text = "The targets are taken as the counts of one; if they are separate items, give a list with a family for each."
    return (Note(text, "assurance"),)


def _are_counts(columns: list[pd.Series], named: Levels) -> bool:
    all_cells = [cells_of(column) for column in columns]
    values = np.column_stack(
        [spelled_numbers(each.text) if each.numbers is None else each.numbers for each in all_cells]
    )
    is_gap = _gaps(columns, named)
    if np.isnan(values).all(axis=0).any() or is_gap.all():
        return False
    totals = values[~is_gap.any(axis=1)].sum(axis=1)
    codes = np.unique(values[~is_gap])
    if len(codes) > _MOST_CODES or (len(totals) > 1 and np.ptp(totals) == 0):
        return True
    # Small counts would hold a 0 somewhere, but no gap, no negative number and no empty row.
    if codes[0] != 0 or is_gap.any() or not totals.all():
        return False
    raise InputError(
        "The targets could be several items or the counts of one. For items, give a list with a family for each; for "
        "counts, give each row's total as trials."
    )


def _gaps(columns: Sequence[pd.Series], named: Levels) -> Mask:
    """(n, columns). `named` has each column's own values for a gap."""
    found = []
    for j, column in enumerate(columns):
        cells = with_gaps(cells_of(column), named[j] if j < len(named) else ())
        if cells.text is None:
            found.append(np.isnan(np.asarray(cells.numbers)))
            continue
        words = cells.text.str.lower()
        holds_numbers = not np.isnan(spelled_numbers(cells.text)).all()
        found.append(words.isin(GAPS_AMONG_NUMBERS if holds_numbers else GAPS).to_numpy())
    return np.column_stack(found)


def read_several(y: Any, family: Family, named: Levels, levels: Levels | None = None) -> Targets:
    """`levels` are those of training, if this is not it."""
    columns = columns_of(y)
    is_gap = _gaps(columns, named)
    if not is_gap.any():
        return read_response(y, None, family, levels)
    for j, column in enumerate(columns):
        if not is_gap[:, j].all():
            columns[j] = column.mask(is_gap[:, j], _middle(column[~is_gap[:, j]]))
        elif levels is None:
            raise InputError(f"The target {column.name!r} has no value in any row; leave it out.")
        else:
            known = levels[j] if j < len(levels) else ()
            columns[j] = pd.Series(known[0] if known else 1.0, column.index, name=column.name)
    targets = read_response(pd.concat(columns, axis=1), None, family, levels)
    widths = [item.family.n_columns for item in items_of(targets.family)]
    return replace(targets, skipped=np.repeat(is_gap, widths, axis=1))


def _middle(answers: pd.Series) -> Any:
    """One of the answers, whatever their order. The median disturbs the target's scale least."""
    cells = cells_of(answers)
    keys = cells.as_text().to_numpy(str) if cells.numbers is None else cells.numbers
    return answers.iloc[np.argsort(keys, kind="stable")[len(answers) // 2]]
