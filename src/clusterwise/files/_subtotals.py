"""Rows among the data that hold the totals of the group above them."""

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats, Mask
from clusterwise._data import spelling

_LABEL_COLUMNS = 3  # in which subtotals are looked for; a table is seldom grouped more deeply
_TOTAL = "(?:sub[- ]?total|total|zwischensumme|summe|ergebnis)"
_SUBTOTAL = "(?i:sub[- ]?total|zwischensumme):?"
_TOLERANCE = 0.01  # a total is often taken before its terms are rounded
_MANY_ROWS = 20  # no row of data outweighs so many others


def subtotals(body: pd.DataFrame, numeric: list[int]) -> Mask:
    """A label alone does not do: a resection may be subtotal, and a test may be of PSA Total."""
    found = np.zeros(len(body), dtype=bool)
    others = [column for column in range(body.shape[1]) if column not in numeric]
    by_column = [_labelled(_text(body, column)) for column in others[:_LABEL_COLUMNS] if numeric]
    by_column = [is_total for is_total in by_column if is_total.any()]
    if not by_column:
        return found
    is_term = ~np.any(by_column, axis=0)
    cells = [spelling.tidy(_text(body, column)) for column in numeric]
    # The file's decimal mark is not known yet.
    columns = [np.nan_to_num(spelling.spelled_numbers(text, mark)) for text in cells for mark in ".,"]
    for is_total in by_column:
        if any(_add_up(values, is_total, is_term) for values in columns):
            found |= is_total
    return found


def _text(body: pd.DataFrame, column: int) -> pd.Series:
    return body.iloc[:, column].astype(spelling.TEXT).fillna("")


def _labelled(labels: pd.Series) -> Mask:
    """The rows labelled Subtotal, or North Total where others are labelled North. A bare Total may be a level."""
    if not spelling.matches(pd.Series(labels.unique()), f"(?i:.*{_TOTAL}.*)").any():
        return np.zeros(len(labels), dtype=bool)
    labels = spelling.tidy(labels)
    return spelling.matches(labels, _SUBTOTAL) | _totals_of_groups(labels)


def _totals_of_groups(labels: pd.Series) -> Mask:
    """Total nitrogen may be a label like nitrogen, so most groups must have one, and right below their rows."""
    groups = labels.str.replace(f"(?i)^{_TOTAL}:? | {_TOTAL}:?$", "", regex=True)
    others = labels[(groups == labels) & (labels != "")]
    is_total = ((groups != labels) & groups.isin(others)).to_numpy(dtype=bool)
    above = labels.mask(labels == "").ffill().shift()
    close_their_groups = (above == groups)[is_total].all()
    are_usual = 2 * groups[is_total].nunique() >= others.nunique() and 3 * is_total.sum() <= len(labels)
    return is_total & bool(close_their_groups and are_usual)


def _add_up(values: Floats, is_total: Mask, is_term: Mask) -> bool:
    """Whether most of those rows hold the sum of several terms since the one before."""
    totals = values[is_total]
    sums = np.diff(np.cumsum(values * is_term)[is_total], prepend=0)
    n_terms = np.diff(np.cumsum(is_term & (values != 0))[is_total], prepend=0)
    agrees = np.isclose(sums, totals, rtol=_TOLERANCE, atol=0)
    # In a piece of a large file, the first group may have begun in the piece before.
    agrees[0] |= n_terms[0] >= _MANY_ROWS and totals[0] >= sums[0] > np.abs(values[is_term]).max()
    can_tell = n_terms > 1
    return bool(2 * (agrees & can_tell).sum() > can_tell.sum())
