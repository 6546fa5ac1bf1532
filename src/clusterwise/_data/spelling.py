"""How people spell numbers and gaps in text."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats, Mask
from clusterwise.exceptions import InputError

TEXT = pd.StringDtype("pyarrow")
GAPS = ("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "?", r"\n")
# These are plausible levels of a nominal column, so they are gaps only among numbers and dates.
GAPS_AMONG_NUMBERS = (*GAPS, "none", "-", "--", "–", "—", ".", "..")
_TRUTH = {"true": 1.0, "false": 0.0}
_CURRENCY = "[$€£¥₹]"
_GROUP_SPACES = " '’\u202f\u2009"
_PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"


def tidy(text: pd.Series) -> pd.Series:
    """Text without padding, with "" for a null and a plain space for its no-break twin."""
    return text.astype(TEXT).fillna("").str.replace("\u00a0", " ", regex=False).str.strip()


def matches(text: pd.Series, pattern: str) -> Mask:
    return text.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool)


def gaps(text: pd.Series) -> Mask:
    return text.str.lower().isin(GAPS_AMONG_NUMBERS).to_numpy(dtype=bool)


def spelled_numbers(text: pd.Series, decimal: str = ".") -> Floats:
    """The value of each tidy cell, or NaN where it is not a number with this decimal mark."""
    values = np.full(len(text), np.nan)
    plain = matches(text, _PLAIN if decimal == "." else r"[+-]?[0-9]+")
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
    text = text.str.replace(r"^([0-9.,]+)-$", r"-\1", regex=True)
    group = f"[{_GROUP_SPACES}{',' if decimal == '.' else '.'}]"
    mark = re.escape(decimal)
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2}})*(?:{group}[0-9]{{3}})+)"
    valid = matches(text, f"[+-]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:e[+-]?[0-9]+)?")
    bare = text[valid].str.replace(group, "", regex=True).str.replace(decimal, ".", regex=False)
    values[valid] = bare.astype("float64[pyarrow]").to_numpy(dtype=float)
    return np.where(percent, values / 100, values)


def refuse_cell(name: str, text: pd.Series, bad: Mask, kind: str, remedy: str) -> InputError:
    row = int(np.argmax(bad))
    others = f" (and {bad.sum() - 1:,} more)" if bad.sum() > 1 else ""
    return InputError(
        f"Column {name!r} should hold {kind}, but row {row_number(row)} has {text.iloc[row][:60]!r}{others}; {remedy}."
    )


def decimal_evidence(text: pd.Series) -> tuple[str | None, str | None]:
    """The decimal mark that reads more of the cells, or else one cell whose value depends on the mark."""
    marked = text[text.str.contains("[.,]").to_numpy(dtype=bool)]
    for part in (marked.head(200), marked):
        point, comma = (spelled_numbers(part, mark) for mark in ".,")
        lead = int(np.isnan(comma).sum()) - int(np.isnan(point).sum())
        if lead and (~np.isnan(point) | ~np.isnan(comma)).mean() > 0.5:
            return ("." if lead > 0 else ","), None
    doubtful = marked[~np.isnan(point) & ~np.isnan(comma)]
    return None, (doubtful.iloc[0] if len(doubtful) and 2 * len(doubtful) > len(marked) else None)


def _own_decimal_mark(name: str, text: pd.Series) -> str:
    mark, doubtful = decimal_evidence(text)
    if doubtful is not None and "," in doubtful:
        raise InputError(
            f"In column {name!r}, {doubtful!r} could be a decimal or have a thousands mark; convert it to numbers."
        )
    return mark or "."


def require_numbers(name: str, text: pd.Series, decimal: str | None = None) -> Floats:
    """Read a column that must hold numbers."""
    values = spelled_numbers(text, decimal or _own_decimal_mark(name, text))
    words = np.isnan(values) & ~gaps(text)
    if words.any():
        raise refuse_cell(name, text, words, "numbers", "correct or empty that cell")
    return values


def numbers_if_any(name: str, text: pd.Series, decimal: str | None = None) -> Floats | None:
    """Read a column of numbers, return None for codes or words, and refuse numbers with a stray word."""
    values = spelled_numbers(text, decimal or _own_decimal_mark(name, text))
    numeric = ~np.isnan(values)
    words = ~numeric & ~gaps(text) if not numeric.all() else ~numeric
    n_words, n_numbers = int(words.sum()), int(numeric.sum())
    if n_words >= max(n_numbers, 1) or _are_codes(text[numeric]):
        return None
    if n_words == 0:
        return values
    few_words = n_words <= max(2, 0.05 * n_numbers)
    # Levels such as 1, 2, 3 and "4 or more" are few, and tickets such as 1601 and "PC 175" are whole.
    measured = text[words].nunique() <= 5 or (values[numeric] % 1 != 0).any() or n_words <= 0.15 * n_numbers
    if few_words or (measured and text[numeric].nunique() > 7):
        remedy = "correct or empty that cell, or mark the column as nominal"
        raise refuse_cell(name, text, words, "numbers", remedy)
    return None


def _are_codes(numerals: pd.Series) -> bool:
    """Whole numbers with leading zeros, or too long for a float to hold, are labels."""
    return bool(matches(numerals, "0[0-9]+|[0-9]{17,}").any() and matches(numerals, "[0-9]+").all())


def in_natural_order(labels: Iterable[str]) -> list[str]:
    """By value if all are numerals, and otherwise by spelling."""
    ordered = sorted(labels)
    values = spelled_numbers(tidy(pd.Series(ordered, dtype=object)))
    return ordered if np.isnan(values).any() else [ordered[at] for at in np.argsort(values, kind="stable")]
