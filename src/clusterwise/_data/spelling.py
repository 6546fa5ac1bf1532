"""How people spell numbers, dates and gaps in text."""

import re

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats, Mask
from clusterwise.exceptions import InputError

TEXT = pd.StringDtype("pyarrow")
GAPS = ("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "?", r"\n")
# These are plausible levels of a nominal column, so they are gaps only among numbers and dates.
_GAPS_AMONG_NUMBERS = (*GAPS, "none", "-", "--", "–", "—", ".", "..")
_TRUTH = {"true": 1.0, "false": 0.0}
_CURRENCY = "[$€£¥₹]"
_GROUP_SPACES = " '’\u00a0\u202f\u2009"
_PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"(?:,?[ t]\d{1,2}:\d{2}(?::\d{2}(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|[+-]\d{2}:?\d{2}))?)?"
_YEAR_FIRST = r"\d{4}(?:[-/.]\d{1,2}[-/.]\d{1,2}|-(?:0[1-9]|1[0-2]))"
_YEAR_LAST = r"(\d{1,2})[-/.](\d{1,2})[-/.](?:\d{4}|\d{2})"
_NAMED_MONTH = rf"\d{{1,2}}[-. ]+{_MONTH}[-, ]+(?:\d{{4}}|\d{{2}})|{_MONTH} \d{{1,2}},? \d{{4}}|{_MONTH}[- ]\d{{4}}"


def tidy(text: pd.Series) -> pd.Series:
    """Text without padding, and with "" for a null."""
    return text.astype(TEXT).fillna("").str.strip()


def _matches(text: pd.Series, pattern: str) -> Mask:
    return text.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool)


def _gaps(text: pd.Series) -> Mask:
    return text.str.lower().isin(_GAPS_AMONG_NUMBERS).to_numpy(dtype=bool)


def spelled_numbers(text: pd.Series, decimal: str = ".") -> Floats:
    """The value of each tidy cell, or NaN where it is not a number with this decimal mark."""
    values = np.full(len(text), np.nan)
    plain = _matches(text, _PLAIN if decimal == "." else r"[+-]?[0-9]+")
    values[plain] = text[plain].astype("float64[pyarrow]").to_numpy(dtype=float)
    if not plain.all():
        values[~plain] = _dressed_numbers(text[~plain], decimal)
    return values


def _dressed_numbers(text: pd.Series, decimal: str) -> Floats:
    """Numbers with thousands marks, a currency, a percent sign or an accountant's minus."""
    text = text.str.lower()
    values = np.full(len(text), np.nan)
    for word, value in {**_TRUTH, "inf": np.inf, "-inf": -np.inf}.items():
        values[(text == word).to_numpy(dtype=bool)] = value
    percent = text.str.endswith("%").to_numpy(dtype=bool)
    space = f"[{_GROUP_SPACES}]?"
    text = text.str.replace(f"{space}{_CURRENCY}{space}|{space}%$", "", regex=True)
    text = text.str.replace("^[−–]", "-", regex=True).str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    group = f"[{_GROUP_SPACES}{',' if decimal == '.' else '.'}]"
    mark = re.escape(decimal)
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2}})*(?:{group}[0-9]{{3}})+)"
    valid = _matches(text, f"[+-]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:e[+-]?[0-9]+)?")
    bare = text[valid].str.replace(group, "", regex=True).str.replace(decimal, ".", regex=False)
    values[valid] = bare.astype("float64[pyarrow]").to_numpy(dtype=float)
    return np.where(percent, values / 100, values)


def _refuse_cell(name: str, text: pd.Series, bad: Mask, kind: str, remedy: str) -> InputError:
    row = int(np.argmax(bad))
    others = f" (and {bad.sum() - 1:,} more)" if bad.sum() > 1 else ""
    return InputError(
        f"Column {name!r} should hold {kind}, but row {row + 1} has {text.iloc[row][:60]!r}{others}; {remedy}."
    )


def require_numbers(name: str, text: pd.Series, decimal: str = ".") -> Floats:
    """Read a column that must hold numbers."""
    values = spelled_numbers(text, decimal)
    words = np.isnan(values) & ~_gaps(text)
    if words.any():
        raise _refuse_cell(name, text, words, "numbers", "correct or empty that cell")
    return values


def numbers_if_any(name: str, text: pd.Series, decimal: str = ".") -> Floats | None:
    """Read a column of numbers, return None for codes or words, and refuse numbers with a stray word."""
    values = spelled_numbers(text, decimal)
    numeric = ~np.isnan(values)
    words = ~numeric & ~_gaps(text) if not numeric.all() else ~numeric
    n_words, n_numbers = int(words.sum()), int(numeric.sum())
    if n_words >= max(n_numbers, 1) or _are_codes(text[numeric]):
        return None
    if n_words == 0:
        return values
    few_words = n_words <= max(2, 0.05 * n_numbers)
    if few_words or (text[words].nunique() <= 5 and text[numeric].nunique() > 20):
        remedy = "correct or empty that cell, or mark the column as nominal"
        raise _refuse_cell(name, text, words, "numbers", remedy)
    return None


def _are_codes(numerals: pd.Series) -> bool:
    """Whole numbers with leading zeros, or too long for a float to hold, are labels."""
    return bool(_matches(numerals, "0[0-9]+|[0-9]{17,}").any() and _matches(numerals, "[0-9]+").all())


def _date_cells(text: pd.Series) -> Mask:
    return _matches(text.str.lower(), f"(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_MONTH}){_CLOCK}")


def looks_like_dates(text: pd.Series) -> bool:
    filled = text[~_gaps(text)]
    return len(filled) > 0 and _date_cells(filled).mean() > 0.8


def days_since_1970(moments: pd.Series) -> Floats:
    elapsed = pd.to_datetime(moments, utc=True) - pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")
    return (elapsed / pd.Timedelta(days=1).as_unit("s")).to_numpy(dtype=float, na_value=np.nan)


def require_dates(name: str, text: pd.Series) -> Floats:
    """Read a column of dates as days since 1970. Day and month are never guessed."""
    parts = text.str.extract(f"^{_YEAR_LAST}").astype("Float64").fillna(0).to_numpy(dtype=float)
    day_first, month_first = (parts > 12).any(axis=0)
    unclear = (parts[:, 0] != parts[:, 1]) & (day_first == month_first)
    if unclear.any():
        remedy = "the order of day and month is unclear, so write the dates as YYYY-MM-DD"
        raise _refuse_cell(name, text, unclear, "dates", remedy)
    days = np.full(len(text), np.nan)
    year_last = parts[:, 0] > 0
    for cells, dayfirst in ((_date_cells(text) & ~year_last, False), (year_last, bool(day_first))):
        moments = pd.to_datetime(text[cells], format="mixed", dayfirst=dayfirst, utc=True, errors="coerce")
        days[cells] = days_since_1970(moments)
    unread = np.isnan(days) & ~_gaps(text)
    if unread.any():
        raise _refuse_cell(name, text, unread, "dates", "correct or empty that cell")
    return days
