"""How people spell dates in text."""

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats, Mask
from clusterwise._data.spelling import gaps, matches, refuse_cell

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = r"(?:,?[ t]\d{1,2}:\d{2}(?::\d{2}(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|[+-]\d{2}:?\d{2}))?)?"
_YEAR_FIRST = r"\d{4}(?:[-/.]\d{1,2}[-/.]\d{1,2}|-(?:0[1-9]|1[0-2])|-?q[1-4])"
_YEAR_LAST = r"(\d{1,2})[-/.](\d{1,2})[-/.](?:\d{4}|\d{2})"
_MONTH_AND_YEAR = rf"{_MONTH}[- ]\d{{4}}|(?:0?[1-9]|1[0-2])/(?:19|20)\d\d"
_NAMED_MONTH = rf"{_WEEKDAY}(?:\d{{1,2}}[-. ]+{_MONTH}[-, ]+(?:\d{{4}}|\d{{2}})|{_MONTH} \d{{1,2}},? \d{{4}})"
_YEAR_OR_DAY = rf"{_MONTH}-\d\d"


def _date_cells(text: pd.Series) -> Mask:
    forms = "|".join([_YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH, _MONTH_AND_YEAR, _YEAR_OR_DAY])
    return matches(text.str.lower(), f"(?:{forms}){_CLOCK}")


def looks_like_dates(text: pd.Series) -> bool:
    filled = text[~gaps(text)]
    return len(filled) > 0 and _date_cells(filled).mean() > 0.8


def days_since_1970(moments: pd.Series) -> Floats:
    elapsed = pd.to_datetime(moments, utc=True) - pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")
    return (elapsed / pd.Timedelta(days=1).as_unit("s")).to_numpy(dtype=float, na_value=np.nan)


def _leading_numbers(text: pd.Series) -> Floats:
    return text.str.extract(f"^{_YEAR_LAST}").astype("Float64").fillna(0).to_numpy(dtype=float)


def day_comes_first(text: pd.Series) -> bool | None:
    """What dates such as 25/12/2024 show, if they show one order."""
    day_first, month_first = _leading_numbers(text).max(axis=0, initial=0) > 12
    return None if day_first == month_first else bool(day_first)


def require_dates(name: str, text: pd.Series, usually_day_first: bool | None = None) -> Floats:
    """Read a column of dates as days since 1970. Day and month are never guessed."""
    parts, day_first = _leading_numbers(text), day_comes_first(text)
    day_first = usually_day_first if (parts <= 12).all() else day_first
    unclear = (parts[:, 0] != parts[:, 1]) & (day_first is None)
    if unclear.any():
        remedy = "the order of day and month is unclear, so write the dates as YYYY-MM-DD"
        raise refuse_cell(name, text, unclear, "dates", remedy)
    unclear = matches(text.str.lower(), _YEAR_OR_DAY)
    if unclear.any():
        raise refuse_cell(name, text, unclear, "dates", "that could be a day or a year, so write it as YYYY-MM-DD")
    days = np.full(len(text), np.nan)
    year_last = parts[:, 0] > 0
    for cells, dayfirst in ((_date_cells(text) & ~year_last, False), (year_last, bool(day_first))):
        spelled = text[cells]
        for quarter in range(4):
            spelled = spelled.str.replace(f"-?[qQ]{quarter + 1}$", f"-{3 * quarter + 1:02}", regex=True)
        moments = pd.to_datetime(spelled, format="mixed", dayfirst=dayfirst, utc=True, errors="coerce")
        days[cells] = days_since_1970(moments)
    unread = np.isnan(days) & ~gaps(text)
    if unread.any():
        raise refuse_cell(name, text, unread, "dates", "correct or empty that cell")
    return days
