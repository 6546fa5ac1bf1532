"""Dates written as whole numbers, such as 20210103."""

import re

import numpy as np

from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats
from clusterwise._data.dates import WHOLE_YEARS
from clusterwise.exceptions import InputError

NO_DATE = (-1.0, 0.0, 99991231.0, 99999999.0)  # as warehouses write a missing date, or "no end yet"
FIRST = 10000101.0
LAST = 99991231.0
_LIKELY = (19000101, 21001231)
_DATE_WORDS = {"date", "dt", "day", "dob", "ymd", "yyyymmdd", "week", "month", "period", "datum", "fecha"}
_OTHER_WORDS = {"id", "key", "no", "nr", "num", "number", "code", "ref", "serial", "sku", "batch", "lot", "version"}
_OTHER_WORDS |= {"account", "invoice", "amount", "price", "cost", "total", "balance", "revenue", "sales"}
_LEAST_NAMED = 3  # distinct values; one in 27 numbers of that size is a date by chance
_LEAST_UNNAMED = 8
_LEAST_MONTHS = 3  # a serial number can run through one month's days, but does not jump to the next
_LEAST_SHARE = 0.95  # of a named column's values; any others are then reported as errors


def _days(numbers: Floats) -> Floats:
    """Since 1970, and NaN for a number that is no date."""
    is_whole = (numbers >= FIRST) & (numbers <= LAST) & (numbers == np.floor(numbers))
    digits = np.where(is_whole, numbers, FIRST).astype(np.int64)
    month = digits // 100 % 100
    months = (12 * (digits // 10_000 - 1970) + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (digits % 100 - 1).astype("timedelta64[D]")
    is_date = is_whole & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(is_date, days.astype(np.int64), np.nan)


def are_dates(name: str, numbers: Floats) -> bool:
    """The column's name, or the spread of its days, must rule out a code."""
    if not np.fmax.reduce(numbers, initial=0) >= _LIKELY[0]:
        return False
    distinct = np.unique(numbers[~np.isnan(numbers) & ~np.isin(numbers, NO_DATE)])
    if len(distinct) < _LEAST_NAMED:
        return False
    is_date = ~np.isnan(_days(distinct)) & (distinct >= _LIKELY[0]) & (distinct <= _LIKELY[1])
    words = {word.lower() for word in re.findall("[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}
    if words & _DATE_WORDS:
        return bool(is_date.mean() >= _LEAST_SHARE)
    if words & _OTHER_WORDS or not is_date.all() or _count_within_months(distinct):
        return False
    if len(distinct) < _LEAST_UNNAMED or len(np.unique(distinct // 100)) < _LEAST_MONTHS:
        return False
    # Real dates reach the ends of months or form a monthly series, unlike a code that only starts with a year.
    days = distinct % 100
    return bool(days.max() >= 30 or (np.ptp(days) == 0 and set(distinct // 100 % 100) in WHOLE_YEARS))


def _count_within_months(distinct: Floats) -> bool:
    """Whether the last two digits are a serial number, which runs from 01 and stops before the month's end."""
    is_first = distinct % 100 == 1
    have_no_break = (is_first[1:] | (np.diff(distinct) == 1)).all()
    skips = np.diff(_days(distinct)) > 1
    return bool(have_no_break and not is_first.all() and skips.sum() > 1 and (distinct[:-1][skips] % 100 < 28).any())


def require_days(name: str, numbers: Floats) -> Floats:
    numbers = np.where(np.isin(numbers, NO_DATE), np.nan, numbers)
    days = _days(numbers)
    unread = np.isnan(days) & ~np.isnan(numbers)
    if unread.any():
        row = int(np.argmax(unread))
        raise InputError(
            f"Column {name!r} holds dates as YYYYMMDD, but has {numbers[row]:.15g} in row {row_number(row)}; "
            "correct or empty that cell."
        )
    return days
