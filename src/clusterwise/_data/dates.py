"""How people spell dates in text."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clusterwise._core.types import Floats, Mask
from clusterwise._data.spelling import are_missing, matches, refuse_cell
from clusterwise._data.zones import Moments, offsets_in_text

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = r"(?:,?[ t]\d{1,2}:\d{2}(?::\d{2}(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|[+-]\d{2}(?::?\d{2})?))?)?"
_YEAR_FIRST = r"\d{4}(?:[-/.]\d{1,2}[-/.]\d{1,2}|-(?:0[1-9]|1[0-2])|[- ]?q[1-4]|m(?:0[1-9]|1[0-2]))|q[1-4][- /]\d{4}"
_YEAR_LAST = r"(\d{1,2})(?:[-/]|\. ?)(\d{1,2})(?:[-/]|\. ?)(\d{4}|\d{2})"
_MONTH_AND_YEAR = rf"{_MONTH}[- ]\d{{4}}|(?:0?[1-9]|1[0-2])/(?:19|20)\d\d"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_NAMED_MONTH = rf"{_WEEKDAY}(?:{_DAY}[-./ ]*{_MONTH}[-,/ ]*(?:\d{{4}}|\d{{2}})|{_MONTH} {_DAY},? \d{{4}})"
_SHORT_MONTH = rf"(?i:{_MONTH})-\d\d"  # Jan-21, as a spreadsheet shows the first of a month
_WEEK = r"\d{4}-?W\d\d"  # of ISO 8601, which stands for its Monday
_DATE = f"(?i:{_WEEK}|(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_MONTH}|{_MONTH_AND_YEAR}|{_SHORT_MONTH}){_CLOCK})"
_YEAR = r"((?:19|20)\d\d)"
# Rarer spellings, each with a way to write it as one of those above.
_RESPELLINGS = {
    r"^(\d{4})(?:年|년 ?|\. )(\d{1,2})(?:月|월 ?|\. )(\d{1,2})[日일.]?": r"\1-\2-\3",
    rf"^{_YEAR}(?:/(0[1-9]|1[0-2])|年(\d{{1,2}})月)$": r"\2\3/\1",
    rf"^(0[1-9]|1[0-2])-{_YEAR}$": r"\1/\2",
    rf"(?i)^{_YEAR}[- ]({_MONTH})[- ](\d{{1,2}})": r"\3 \2 \1",
    rf"(?i)^{_YEAR}[- ]({_MONTH})$": r"\2 \1",
    rf"(?i)^({_MONTH})[-/](\d{{1,2}})[-/]{_YEAR}": r"\2 \1 \3",
    rf"(?i)^{_WEEKDAY}({_MONTH}) +(\d{{1,2}}) (\d\d:\d\d:\d\d(?: [a-z]{{3,4}})?) {_YEAR}$": r"\2 \1 \4 \3",  # C's ctime
    rf"^{_YEAR}(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)": r"\1-\2-\3T\4:\5:\6",
    rf"([A-Za-z]{_YEAR}):(\d\d:)": r"\1 \3",  # SAS
    r"(\d[-/.]\d+) (\d{1,2})\.(\d\d)$": r"\1 \2:\3",
    r"(:\d\d:\d\d),(\d+)": r"\1.\2",
    r"(:\d\d(?:\.\d+| [AP]M)?) ?[A-Z]{2,3}T$": r"\1",  # CST names several zones, so the clock is kept
}
_SCREENED_CELLS = 500  # enough to recognise a numeric column without a full pass
_NO_DATE = "0000-00-00.*"  # MySQL's missing date
_LEAST_SHARE = 0.8  # of a column's cells that must be dates; the rest are then reported as stray words
_LEAST_SWAPPED = 5  # dates; so many all fall on the first 12 days of a month once in a hundred times
WHOLE_YEARS = ({*range(1, 13)}, {1, 4, 7, 10})  # the months of a monthly and of a quarterly series
_LONGEST_QUARTER = pd.Timedelta(days=92)


def looks_like_dates(text: pd.Series) -> bool:
    sample = text.iloc[:: len(text) // _SCREENED_CELLS + 1]
    if 2 * matches(sample, r"-?\d*[.,]?\d+").sum() > len(sample):
        return False
    is_date = matches(text, _DATE)
    if not is_date.all() and matches(_respelled(sample), _DATE).sum() > matches(sample, _DATE).sum():
        is_date = matches(_respelled(text), _DATE)
    n_dates = is_date.sum()
    return bool(n_dates and n_dates > _LEAST_SHARE * (~are_missing(text)).sum())


def _respelled(text: pd.Series) -> pd.Series:
    """Rewrite the rarer date formats as common ones."""
    is_odd = matches(text, r".*\d{4}.*|.*:\d\d.*") & ~matches(text, _DATE)
    if not is_odd.any():
        return text
    odd = pa.array(text[is_odd], pa.large_string())
    for pattern, replacement in _RESPELLINGS.items():
        odd = pc.replace_substring_regex(odd, pattern, replacement)
    text = text.copy()
    text[is_odd] = pd.array(odd, dtype=text.dtype)
    return text


def days_since_1970(moments: pd.Series) -> Floats:
    elapsed = pd.to_datetime(moments, utc=True) - pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")
    return (elapsed / pd.Timedelta(days=1).as_unit("s")).to_numpy(dtype=float, na_value=np.nan)


def _leading_numbers(text: pd.Series) -> Floats:
    """(n, 3): the numbers of each date that ends in its year, and zeros for other cells."""
    position, distinct = pd.factorize(text.str.replace(". ", ".", regex=False).str.replace("[ ,Tt].*", "", regex=True))
    return pd.Series(distinct).str.extract(f"^{_YEAR_LAST}").astype("Float64").fillna(0).to_numpy(dtype=float)[position]


def year_last(text: pd.Series) -> Mask:
    """The dates such as 01/02/2024, in which day and month could be either way round."""
    return matches(text, f"{_YEAR_LAST}.*")


def proven_day_first(text: pd.Series) -> bool | None:
    """What dates such as 25/12/2024 prove, if they prove one order."""
    day_first, month_first = _leading_numbers(text[year_last(text)])[:, :2].max(axis=0, initial=0) > 12
    return None if day_first == month_first else bool(day_first)


def day_comes_first(text: pd.Series) -> bool | None:
    """The order that the dates prove, or else the one in which they are a series of firsts of the month."""
    if (proven := proven_day_first(text)) is not None:
        return proven
    text = text[year_last(text)]
    has_clock = text.str.contains(r":") & ~text.str.contains(r"(?i)[ t](?:0?0:00(?::00)?|12:00(?::00)? ?am)$")
    if text.empty or has_clock.any():
        return None
    first, second, years = (set(numbers) for numbers in _leading_numbers(text).T)
    for day_first, days, months in ((True, first, second), (False, second, first)):
        # Within one year, 01/01 to 01/05 may as well be five days of January.
        if days == {1} and len(months) > 1 and (len(years) > 1 or months in WHOLE_YEARS):
            return day_first
    return None


def _short_months(text: pd.Series) -> pd.Series:
    return pd.to_datetime(text.str[:3] + text.str[-3:], format="%b-%y", errors="coerce")


def check_short_months(name: str, text: pd.Series) -> None:
    """Refuse cells such as Jan-21 unless, read as months and years, they make a series. They may be days."""
    is_short = matches(text, _SHORT_MONTH)
    if not is_short.any():
        return
    distinct = text[is_short].drop_duplicates()
    endings = distinct.str[-2:].astype(int)
    is_series = _short_months(distinct).sort_values().diff().median() <= _LONGEST_QUARTER
    # The days of a whole year would pass for a series too, but they reach 30.
    if endings.between(1, 31).all() and not (is_series and endings.max() < 30):
        remedy = "that could be a day or a year, so write it as YYYY-MM-DD, or mark the column as nominal"
        raise refuse_cell(name, text, is_short, "dates", remedy)


def check_half_converted(name: str, text: pd.Series, is_typed: Mask) -> None:
    """A spreadsheet that expects the other order swaps day and month where it can, and leaves the rest as text."""
    if not is_typed.any():
        return
    is_left = year_last(text) & ~is_typed
    days = pd.to_datetime(text[is_typed].drop_duplicates(), format="ISO8601", errors="coerce").dt.day
    has_swappable_days = len(days) >= _LEAST_SWAPPED and days.max() <= 12 and days.nunique() > 1
    if has_swappable_days and is_left.any() and (_leading_numbers(text[is_left])[:, :2].max(axis=1) > 12).all():
        remedy = (
            "just the days above 12 are text, so the spreadsheet may have swapped day and month in the other rows; "
            "import the dates again in their own order"
        )
        raise refuse_cell(name, text, is_left, "dates", remedy)


def require_dates(name: str, text: pd.Series, usually_day_first: bool | None = None) -> Moments:
    """Read a column of dates. `usually_day_first` serves where the dates prove no order."""
    position, cells = pd.factorize(text)
    distinct = pd.Series(cells)
    day_first = _order(name, text, distinct, usually_day_first)
    respelled = _respelled(distinct)
    days = _days(respelled, day_first)
    unread = np.isnan(days) & ~are_missing(distinct) & ~matches(distinct, _NO_DATE)
    if unread.any():
        remedy = "correct or empty that cell, or mark the column as nominal"
        raise refuse_cell(name, text, unread[position], "dates", remedy)
    return Moments(days[position], offsets_in_text(respelled)[position])


def _may_start_with_the_year(first: Floats, last: Floats) -> bool:
    """As in 21-03-15, where the last numbers run through the days of a month and the first ones through a few years."""
    fills_a_month = len(last) and 1 <= last.min() <= 5 and 28 <= last.max() <= 31
    return bool(fills_a_month and len(np.unique(last)) > len(np.unique(first)))


def _order(name: str, text: pd.Series, distinct: pd.Series, usually_day_first: bool | None) -> bool:
    """Whether the day comes first. A guess is never made."""
    distinct = distinct[year_last(distinct)]
    first, second, last = _leading_numbers(distinct).T
    if _may_start_with_the_year(first, last):
        remedy = "the year could be its first number or its last, so write the dates as YYYY-MM-DD"
        raise refuse_cell(name, text, year_last(text), "dates", remedy)
    if (first == second).all():
        return False
    if (first > 12).any() and (second > 12).any():
        odd = min(first > 12, second > 12, key=np.sum)
        remedy = "other rows have day and month the other way round, so write the dates as YYYY-MM-DD"
        raise refuse_cell(name, text, text.isin(distinct[odd]).to_numpy(dtype=bool), "dates", remedy)
    if (first > 12).any() or (second > 12).any():
        return bool((first > 12).any())
    day_first = day_comes_first(distinct) if usually_day_first is None else usually_day_first
    if day_first is None:
        remedy = (
            "the order of day and month is unclear, so give --date-order dmy or mdy (in Python, date_order to "
            "read_table), or write the dates as YYYY-MM-DD"
        )
        raise refuse_cell(name, text, text.isin(distinct[first != second]).to_numpy(dtype=bool), "dates", remedy)
    return day_first


def _days(text: pd.Series, day_first: bool) -> Floats:
    """NaN where a cell is no date."""
    is_date = matches(text, _DATE)
    is_short = matches(text, _SHORT_MONTH)
    # pandas reads the ISO order many times faster than any other.
    iso_order = r"\3-\2-\1" if day_first else r"\3-\1-\2"
    text = text.str.replace(r"^(\d{1,2})\. ?(\d{1,2})\. ", r"\1.\2.", regex=True)
    text = text.str.replace(r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})", iso_order, regex=True)
    text = text.str.replace(r"^([qQ]\d)[- /](\d{4})", r"\2\1", regex=True)
    text = text.str.replace(r"^(\d{4})[mM]", r"\1-", regex=True)
    for quarter in range(4):
        text = text.str.replace(f"[- ]?[qQ]{quarter + 1}$", f"-{3 * quarter + 1:02}", regex=True)
    ends_in_year = year_last(text)
    days = np.full(len(text), np.nan)
    days[is_short] = days_since_1970(_short_months(text[is_short]))
    is_week = matches(text, f"(?i:{_WEEK})")
    mondays = text[is_week].str.replace("-?[wW]", " 1 ", regex=True)
    days[is_week] = days_since_1970(pd.to_datetime(mondays, format="%G %u %V", errors="coerce"))
    for cells, dayfirst in ((is_date & ~is_short & ~is_week & ~ends_in_year, False), (ends_in_year, day_first)):
        moments = pd.to_datetime(text[cells], format="mixed", dayfirst=dayfirst, utc=True, errors="coerce")
        days[cells] = days_since_1970(moments)
    return days
