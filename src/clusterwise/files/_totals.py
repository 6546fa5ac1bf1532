"""Rows that hold the totals of other rows. Their numbers must show it, as a firm or a test may be called Total."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats, Mask
from clusterwise._data import dates, spelling
from clusterwise._data.frames import cells_of
from clusterwise._data.rows import QUICK_SAMPLE
from clusterwise._data.units import quantities
from clusterwise.files._table import Table

_SUBTOTAL = "sub[- ]?totals?|zwischensumme"
_LABEL = f"(?:{_SUBTOTAL}|(?:grand )?totals?|sum|summe|gesamt|(?:gesamt)?ergebnis|average):?"
_LABEL_COLUMNS = 3  # in which subtotals are looked for; a table is seldom grouped more deeply
_SCREENED_COLUMNS = 3  # a total must dominate one of them; it need not in a column with both signs
_LEAST_TERMS = 3  # without a label: one number is the sum of two others too often by chance
_MANY_TERMS = 20  # no row of data is the sum of so many others by chance, even in one column
_TOLERANCE = 1e-4  # a total is often taken before its terms are rounded
_LABELLED_TOLERANCE = 0.01  # small groups are often left out below a published total


def without_subtotals(table: Table) -> Table:
    """Without the rows labelled Subtotal, or North Total below North, if most add up the rows above them."""
    cells = table.cells
    texts = [name for name in cells if not spelling.matches(_text(cells[name].head(1)), r"\W*\d[\d\W]*").any()]
    levels = [found for name in texts[:_LABEL_COLUMNS] if (found := _subtotal_labels(cells[name])).any()]
    if not levels:
        return table
    numbers = np.nan_to_num([_numbers(cells[name]) for name in cells])
    terms = numbers * ~np.any(levels, axis=0)
    is_dropped = np.zeros(len(cells), dtype=bool)
    for is_total in levels:
        totals = numbers[..., is_total]
        sums, n_terms = (np.diff(np.cumsum(each, axis=-1)[..., is_total], prepend=0) for each in (terms, terms != 0))
        agrees = np.isclose(sums, totals, rtol=_LABELLED_TOLERANCE, atol=0)
        if table.places is not None and table.places[0] > 0:  # the first group began in the piece before
            agrees[..., 0] |= (n_terms[..., 0] >= _MANY_TERMS) & (totals[..., 0] >= sums[..., 0])
        if (2 * (agrees & (n_terms > 1)).sum(axis=-1) > (n_terms > 1).sum(axis=-1)).any():
            is_dropped |= is_total
    return _without(table, is_dropped, "the rows of subtotals, which add up the rows above them")


def without_total(table: Table, position: int, others: Iterable[Table] = ()) -> Table:
    """Without the first (0) or the last (-1) row, if it adds up all the rest. `others` are the file's other pieces."""
    cells = table.cells
    row = _text(cells.iloc[position].map(str))
    label = row[spelling.matches(row, f"(?i:{_LABEL})")].head(1)
    names = [
        name for name in row.index[spelling.matches(row, r"\D{0,5}\d.*")] if not dates.looks_like_dates(row[[name]])
    ]
    is_row = np.arange(len(cells)) == position % len(cells)
    # A total is at least the sum of the rows near it. This cheap test saves most files a full second pass.
    near = slice(-QUICK_SAMPLE, None) if position else slice(QUICK_SAMPLE)
    if label.empty and not (
        len(names) > 1 and any(_stands_out(cells[name].iloc[near], is_row[near]) for name in names[:_SCREENED_COLUMNS])
    ):
        return table
    sums = np.zeros((len(names), 2))
    n_terms = 0
    for piece in chain([cells[~is_row]], (other.cells for other in others)):
        for name, word in label.items():  # the totals may stand both above and below
            piece = piece[(_text(piece[name]) != word).to_numpy(dtype=bool)]
        sums += np.reshape([np.nansum(_numbers(piece[name]), axis=1) for name in names], sums.shape)
        n_terms += len(piece)
    if label.str.lower().str.startswith("average").any():
        sums /= max(n_terms, 1)
    totals = np.reshape([_numbers(cells[name][is_row]) for name in names], sums.shape)
    tolerance = _TOLERANCE if label.empty else _LABELLED_TOLERANCE
    n_agreeing = (np.isclose(sums, totals, rtol=tolerance, atol=0) & (totals != 0)).sum(axis=0).max()
    # Beside a label, other columns may hold rates or averages.
    n_needed = len(names) if label.empty else 1 if n_terms >= _MANY_TERMS else max(len(names) / 2, 1)
    which = "last" if position else "first"
    if n_agreeing >= n_needed and n_terms >= _LEAST_TERMS - len(label):
        return _without(table, is_row, f"the {which} row, which holds totals")
    if any((_text(cells[name]) == word).sum() == 1 for name, word in label.items()):
        note = (
            f"Kept the {which} row, {label.iloc[0]!r}, as the others do not add up to it; remove it if it is no data."
        )
        return replace(table, notes=[*table.notes, note])
    return table


def _without(table: Table, is_dropped: Mask, what: str) -> Table:
    if not is_dropped.any():
        return table
    cells = table.cells[~is_dropped].reset_index(drop=True)
    return replace(table, cells=cells, notes=[*table.notes, f"Skipped {what}."])


def _text(column: pd.Series) -> pd.Series:
    return spelling.tidy(
        column if column.dtype == spelling.TEXT else column.astype(object).map(str, na_action="ignore")
    )


def _numbers(column: pd.Series) -> Floats:
    """(2, n): under a decimal point and under a decimal comma, as the file's mark is not known yet."""
    cells = cells_of(column)
    if cells.numbers is not None:
        return np.array([cells.numbers, cells.numbers])
    found = quantities(cells.text)
    return np.array([spelling.spelled_numbers(found.numerals, mark) * found.factors for mark in ".,"])


def _stands_out(column: pd.Series, is_row: Mask) -> bool:
    """Whether that row is larger than the sum of the others, or equal to it."""
    numbers = np.nan_to_num(_numbers(column))
    return bool((np.abs(numbers[:, is_row][:, 0]) * (1 + _TOLERANCE) > np.abs(numbers[:, ~is_row].sum(axis=1))).any())


def _subtotal_labels(column: pd.Series) -> Mask:
    """A bare Total among the rows is a level, as beside Men and Women."""
    if not spelling.matches(_text(column.drop_duplicates()), f"(?i:.*{_LABEL}.*)").any():
        return np.zeros(len(column), dtype=bool)
    labels = _text(column)
    groups = labels.str.replace(f"(?i)^{_LABEL} | {_LABEL}$", "", regex=True)
    above = labels.mask(labels == "").ffill().shift().fillna("")
    closes_its_group = ((groups != labels) & (groups == above)).to_numpy(dtype=bool)
    return closes_its_group | spelling.matches(labels, f"(?i:(?:{_SUBTOTAL}):?)")
