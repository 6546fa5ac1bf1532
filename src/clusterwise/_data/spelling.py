"""How people spell numbers and missing values in text."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clusterwise._core.notes import warn
from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats, Mask
from clusterwise._core.words import count, listing
from clusterwise._data import durations
from clusterwise._data.units import CURRENCY_SIGNS, THOUSANDS_SPACES, Quantities, is_currency, quantities
from clusterwise.exceptions import InputError

TEXT = pd.StringDtype("pyarrow")
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!")
MISSING_WORDS = ("", "na", "n/a", "n.a.", "#na", "<na>", "nan", "nat", "null", "?", r"\n", *_SPREADSHEET_ERRORS)
# These are plausible levels of a nominal column, so they are missing only among numbers and dates.
MISSING_AMONG_NUMBERS = (*MISSING_WORDS, "none", "-", "--", "–", "—", ".", "..", "***")
# The same in any length, and spreadsheets' errors in other languages, such as #WERT! and #NV.
_MISSING_MARKS = (
    r"\*+|#+|-+|\.+|_+|…|:|#\S+[!?]|#n[/.]?[a-z]|#n/a .*|#div/0|err:\d+|\((?:null|blank)\)|n\. a\.|k\. ?a\.|nan ?%"
)
_MISSING = "|".join([*map(re.escape, MISSING_AMONG_NUMBERS), _MISSING_MARKS])
_WORDS_FOR_NUMBERS = {"true": 1.0, "false": 0.0, "inf": np.inf, "-inf": -np.inf}
_PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_SURELY_DECIMAL_POINT = r"[+-]?[0-9]*\.(?:[0-9]{1,2}|[0-9]{4,})"  # a thousands mark has three digits after it
_UNDETECTED = r"n\.?d\.?|b\.?d\.?l\.?|blq|<\s?[a-z]{2,4}|not detected|trace"
_CODE = "[A-Z]+[0-9]+[A-Z]*|[0-9]+[A-Z]"  # such as V58 and 85123A
_EVIDENCE_CELLS = 200  # nearly always enough to show the decimal mark, which spares a pass over the rest
_MOST_GRADES = 7  # a rating scale seldom has more steps, and a measurement seldom fewer values
_MOST_BANDS = 12  # likewise for labels among which are words or units, such as K, 1, ... 12, or 1 week and 6 months
_MOST_STRAY_WORDS = 5  # different ones; more suggest a column of codes
_FEW_WORDS = 0.05  # for each number; so few are typing errors or remarks, whatever the numbers are


def tidy(text: pd.Series) -> pd.Series:
    """Text without padding, with "" for a null and plain spaces in place of no-break ones."""
    return text.astype(TEXT).fillna("").str.replace("\u00a0", " ", regex=False).str.strip()


def matches(text: pd.Series, pattern: str) -> Mask:
    # Asked through pandas, some patterns fall back to Python's far slower engine.
    return np.array(pc.match_substring_regex(pa.array(text, pa.large_string()), f"^(?:{pattern})$"), dtype=bool)


def are_missing(text: pd.Series) -> Mask:
    """Which tidy cells would be missing among numbers or dates."""
    return matches(text, f"(?i:{_MISSING})")


def are_words(text: pd.Series) -> bool:
    """Whether some cell is a plain word and none has a digit. Such a column need not be parsed for numbers."""
    if matches(text, r"(?s:.*\pN.*)").any():
        return False
    return bool(
        (matches(text, r"(?s:.*\pL.*)") & ~matches(text, f"(?i:{_MISSING}|true|false|[+-]?inf|[+-]?infinity)")).any()
    )


def means_missing(cell: str) -> bool:
    return re.fullmatch(_MISSING, cell.strip(), re.IGNORECASE) is not None


def spelled_numbers(text: pd.Series, decimal: str = ".") -> Floats:
    """The value of each tidy cell taken alone, or NaN where it is not a number with this decimal mark."""
    plain = matches(text, _PLAIN if decimal == "." else _PLAIN.replace(r"\.", ","))
    values = np.full(len(text), np.nan)
    values[plain] = _as_floats(text if plain.all() else text[plain], decimal)
    if not plain.all():
        # Labels and marks such as NA repeat, so each is looked at once.
        position, distinct = pd.factorize(text[~plain], use_na_sentinel=False)
        values[~plain] = _formatted_numbers(pd.Series(distinct), decimal)[position]
    return values


def _as_floats(numerals: pd.Series, decimal: str) -> Floats:
    if decimal != ".":
        numerals = numerals.str.replace(decimal, ".", regex=False)
    return numerals.astype("float64[pyarrow]").to_numpy(dtype=float)


def _formatted_numbers(text: pd.Series, decimal: str) -> Floats:
    """Numbers with thousands marks, a currency sign, a percent sign or an accountant's minus."""
    text = text.str.lower()
    values = np.full(len(text), np.nan)
    for word, value in _WORDS_FOR_NUMBERS.items():
        values[(text == word).to_numpy(dtype=bool)] = value
    is_percent = text.str.endswith("%").to_numpy(dtype=bool)
    space = f"[{THOUSANDS_SPACES}]?"
    text = text.str.replace(f"{space}[{CURRENCY_SIGNS}]{space}|{space}%$|[.,][-–]$", "", regex=True)  # 12,- is 12
    text = text.str.replace(r"^(?:[−–](.*)|\((.*)\)|([0-9.,]+)-)$", r"-\1\2\3", regex=True)
    group = f"[{THOUSANDS_SPACES}{',' if decimal == '.' else '.'}]"
    mark = re.escape(decimal)
    # India groups the higher digits in pairs.
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2}})*(?:{group}[0-9]{{3}})+)"
    valid = matches(text, f"[+-]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:e[+-]?[0-9]+)?")
    values[valid] = _as_floats(text[valid].str.replace(group, "", regex=True), decimal)
    return np.where(is_percent, values / 100, values)


def refuse_cell(name: str, text: pd.Series, bad: Mask, kind: str, remedy: str) -> InputError:
    row = int(np.argmax(bad))
    others = f" (and {bad.sum() - 1:,} more)" if bad.sum() > 1 else ""
    return InputError(
        f"Column {name!r} should hold {kind}, but row {row_number(row)} has {text.iloc[row][:60]!r}{others}; {remedy}."
    )


def decimal_evidence(numerals: pd.Series) -> tuple[str | None, str | None]:
    """The decimal mark that reads more of the cells, or else one cell whose value depends on the mark."""
    for part in (numerals.head(_EVIDENCE_CELLS), numerals):
        marked = part[part.str.contains("[.,]").to_numpy(dtype=bool)]
        if marked.empty:
            ambiguous = marked
            continue
        # The usual case, for which trying the other mark would take most of a wide table's time.
        if matches(marked, _PLAIN).all() and matches(marked, _SURELY_DECIMAL_POINT).any():
            return ".", None
        by_point = ~np.isnan(spelled_numbers(marked, "."))
        by_comma = ~np.isnan(spelled_numbers(marked, ","))
        if by_point.sum() != by_comma.sum() and (by_point | by_comma).mean() > 0.5:
            return ("." if by_point.sum() > by_comma.sum() else ","), None
        ambiguous = marked[by_point & by_comma & ~marked.str.contains("[.,][-–]").to_numpy(dtype=bool)]
    return None, (ambiguous.iloc[0] if 2 * len(ambiguous) > len(marked) else None)


def _own_decimal_mark(name: str, numerals: pd.Series) -> str:
    mark, ambiguous = decimal_evidence(numerals)
    if ambiguous is not None and "," in ambiguous:
        raise InputError(
            f"In column {name!r}, {ambiguous!r} could be a decimal or have a thousands mark; convert it to numbers."
        )
    return mark or "."


@dataclass(frozen=True)
class Numbers:
    """A column of text read as numbers. `values` is NaN where it is missing or has one of its `words`."""

    name: str
    text: pd.Series
    quantities: Quantities
    values: Floats
    words: Mask

    @classmethod
    def read(
        cls,
        name: str,
        text: pd.Series,
        decimal_mark: Callable[[str, pd.Series], str] = _own_decimal_mark,
        unit: str | None = None,
    ) -> "Numbers":
        """`decimal_mark` is asked with the column's name and its numerals. `unit` is the one from training, if any."""
        if unit is None:
            unit = durations.unit_of(text)
        elif durations.is_time(unit) and (matches(text, _PLAIN) | are_missing(text)).all():
            unit = None  # the times have been converted to numbers
        if unit and durations.is_time(unit):
            found = Quantities(text, unit=unit)
            values = durations.hours(text, unit) / (24 if unit == durations.DAYS else 1)
        else:
            found = quantities(text, unit)
            values = spelled_numbers(found.numerals, decimal_mark(name, found.numerals)) * found.factors
        words = np.isnan(values)
        if words.any():
            position, distinct = pd.factorize(text[words])
            is_zero = _accounting_zeros(pd.Series(distinct))
            values[words] = np.where(is_zero, 0.0, np.nan)[position]
            words[words.copy()] = ~(is_zero | are_missing(pd.Series(distinct)))[position]
        return cls(name, text, found, values, words)

    @property
    def unit(self) -> str | None:
        """The one that later cells must have, if the column shows any. Beside words, that may be "" for none."""
        found = self.quantities
        return found.unit if found.unit or found.multipliers or self.words.any() else None

    def words_note(self, is_training: bool = True, least_repeats: int = 1) -> str:
        """What becomes of the words, or "". Only those that stand in `least_repeats` cells are quoted."""
        if not self.words.any():
            return ""
        counts = self.text[self.words].value_counts()
        quoted = [word[:40] for word in counts.index[counts >= least_repeats]]
        unit = self.quantities.unit
        kind = "time" if durations.is_time(unit) else f"number in {unit}" if unit else "number"
        note = f"In column {self.name!r}, a missing value stands for {count(int(counts.sum()), 'cell')} with no {kind}"
        note += f" ({listing(quoted, 3)})" if quoted else ""
        note += f", {'first ' if counts.sum() > 1 else ''}in row {row_number(int(np.argmax(self.words)))}."
        if matches(counts.index.to_series(), f"(?i:{_UNDETECTED})").all():
            return f"{note} To use them, write the detection limit, as in <0.5."
        if is_training and (not unit or counts.sum() > _FEW_WORDS * len(self.text)):
            return f"{note} If its values are labels, mark it as nominal (--nominal, or the category dtype)."
        return note

    @property
    def credits(self) -> Mask:
        """The cells that end in CR, unless it clearly means crores: beside rupees or lakhs, and without debits."""
        if "cr" in map(str.lower, self.quantities.multipliers):
            is_indian = matches(self.text, r"(?i:.*(?:[₹₨৳]|rs|[inp][nkp]r|lkr|bdt|lakh|lac|crore).*)").any()
            if not is_indian or matches(self.text, r"(?i:.*\d ?dr\.?)").any():
                return matches(self.text, r"(?i:.*\d ?cr\b.*)")
        return np.zeros(len(self.text), dtype=bool)

    def unclear_times(self) -> str:
        """A message if times of three parts stand where those of two may be hours or minutes, or else ""."""
        if self.unit != durations.UNCLEAR or not (is_long := matches(self.text, r"0?[1-9]:\d\d:\d\d.*")).any():
            return ""
        return (
            f"Column {self.name!r} has {self.text[is_long].iloc[0]!r}, but its times of two parts may be hours and "
            "minutes or minutes and seconds; write all times with three parts, as in 0:06:32, in training too."
        )

    def check_credits(self) -> None:
        if self.credits.any():
            remedy = "write credits and debits as numbers with a sign, or spell out crore"
            raise refuse_cell(self.name, self.text, self.credits, "numbers", remedy)

    def check_units(self) -> None:
        self.check_credits()
        if message := self.unclear_times():
            raise InputError(message)
        if rivals := self.quantities.rival_units:
            raise InputError(
                f"Column {self.name!r} mixes the units {listing(rivals)}; convert it to one unit, "
                "or mark it as nominal (--nominal, or the category dtype)."
            )

    def check(self) -> None:
        """Refuse a column that has anything but numbers in one unit, and missing values."""
        self.check_units()
        if self.words.any():
            raise refuse_cell(self.name, self.text, self.words, "numbers", "correct or empty that cell")

    def check_new_rows(self) -> None:
        """New rows may be few and all missing, so only many different words and no number show a wrong column."""
        if self.quantities.rival_units:
            self.check_units()
        if np.isnan(self.values).all() and self.text[self.words].nunique() > _MOST_STRAY_WORDS:
            self.check()

    def are_labels(self) -> bool:
        """Whether the column holds codes or words, and not numbers with perhaps a stray word."""
        if rivals := self.quantities.rival_units:
            return not all(map(is_currency, rivals)) and self.text.nunique() <= _MOST_BANDS
        numeric = ~np.isnan(self.values)
        if not numeric.any():
            # Alone, stars are ratings or marks of significance.
            return bool(self.words.any() or self.text.str.startswith("*").any())
        has_fractions = bool((np.fmod(self.values[np.isfinite(self.values)], 1) != 0).any())
        if not has_fractions and _are_codes(self.quantities.numerals[numeric]):
            return True
        if self.quantities.limits and self._are_bands(numeric):
            return True
        return bool(self.words.any()) and not self._words_are_stray(numeric, has_fractions)

    def _are_bands(self, numeric: Mask) -> bool:
        """Such as <=50K and >50K, or 1, 2 and >2."""
        exact = self.values[numeric & ~matches(self.text, r"[<>≤≥].*|.*\d\+.*")]
        is_scale = len(np.unique(exact)) <= _MOST_GRADES and not np.fmod(exact[np.isfinite(exact)], 1).any()
        return not len(exact) or (is_scale and ">" in self.quantities.limits)

    def _words_are_stray(self, numeric: Mask, has_fractions: bool) -> bool:
        n_words = self.words.sum()
        n_numbers = numeric.sum()
        if n_words > 2 and not has_fractions and matches(self.text[self.words], _CODE).all():
            return False
        if n_words < n_numbers and n_words <= max(2, _FEW_WORDS * n_numbers):
            return True
        if len(np.unique(self.values[numeric])) <= _MOST_BANDS:  # 1, 2, 3 and "4 or more"; 10 mg, 20 mg and placebo
            return False
        if self.text[self.words].nunique() <= _MOST_STRAY_WORDS:  # however often they stand for a number
            return True
        # Fractions or a unit suggest measurements, unlike the tickets 1601 and "PC 175" or the address 12 Oak St.
        are_measured = has_fractions or re.fullmatch("[^ ]+|[^A-Z]+", self.quantities.unit)
        return bool(n_words <= n_numbers / (2 if are_measured else 4))


def _accounting_zeros(text: pd.Series) -> Mask:
    """A spreadsheet's accounting format shows zero as a dash beside the currency."""
    zeros = matches(text, r"\S{1,4}\s*[-–]|[-–]\s*\S{1,4}")
    for row in np.flatnonzero(zeros):
        zeros[row] = is_currency(text.iloc[row].strip("-–").strip())
    return zeros


def _are_codes(numerals: pd.Series) -> bool:
    """Whole numbers with leading zeros, or too long for a float to hold, are labels."""
    return bool(matches(numerals, "0[0-9]+|[0-9]{17,}").any() and matches(numerals, "[0-9]+").all())


def require_numbers(name: str, text: pd.Series) -> Floats:
    """Read a column that must hold numbers alone, such as a target or weights."""
    numbers = Numbers.read(name, text)
    numbers.check()
    for note in numbers.quantities.limit_notes(name):
        warn(note)
    return numbers.values


def numbers_if_any(
    name: str, text: pd.Series, decimal_mark: Callable[[str, pd.Series], str] = _own_decimal_mark
) -> Numbers | None:
    """Read a column of numbers, perhaps with stray words, or return None for one of codes or words."""
    numbers = Numbers.read(name, text, decimal_mark)
    if numbers.are_labels():
        return None
    numbers.check_units()
    return numbers


def as_index(labels: Sequence[str], name: str) -> pd.Index:
    """Whole numbers as such, so that a table of groups joins the user's own."""
    index = pd.Index(labels, name=name)
    return index.astype(np.int64) if index.str.fullmatch(r"(?:0|-?[1-9][0-9]{0,17})").all() else index


def in_natural_order(labels: Iterable[str]) -> list[str]:
    """By value if all are numerals, and otherwise by spelling."""
    ordered = sorted(labels)
    text = tidy(pd.Series(ordered, dtype=object))
    if are_words(text):
        return ordered
    values = spelled_numbers(text)
    return ordered if np.isnan(values).any() else [ordered[at] for at in np.argsort(values, kind="stable")]
