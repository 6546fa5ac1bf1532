"""What stands beside a numeral: a currency, a unit, a word for thousands, the sign of a detection limit.

One cell cannot tell the quantity 3g from the code 3A, so these are read a column at a time.
"""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clusterwise._core.types import Floats, Integers
from clusterwise._data import durations

CURRENCY_SIGNS = "$€£¥₹₩₽₺₪₫฿₱₦₴₡₲₵₸₼₾₭₮₨₿֏৳៛\uff04￡￥￦"
THOUSANDS_SPACES = " '’\u202f\u2009"
# Before a number, letters are mostly a code's (SKU 12, Q1), so only listed currencies may stand there.
_CURRENCY = (
    f"(?:[A-Z]{{0,3}}|(?:US|AU|CA|NZ|HK)[ ])[{CURRENCY_SIGNS}]|Euro|"
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|GHS|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|KWD|KZT|"
    "LKR|MAD|MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|QAR|RMB|RON|RSD|RUB|SAR|SEK|SGD|THB|TRY|TWD|TZS|UAH|UGX|USD|VND|ZAR|"
    r"(?:Rs|Rp|[Kk]r|S?Fr|KSh|S/)\.?|zł|Kč"
)
_CURRENCY_CODES = {
    "$": "USD",
    "US$": "USD",
    "US $": "USD",
    "€": "EUR",
    "Euro": "EUR",
    "£": "GBP",
    "₹": "INR",
    "Rs": "INR",
}
_MULTIPLIERS = {
    **dict.fromkeys(["k", "tsd", "thousand"], 1e3),
    **dict.fromkeys(["万", "萬"], 1e4),
    **dict.fromkeys(["lakh", "lakhs", "lac", "lacs"], 1e5),
    **dict.fromkeys(["m", "mm", "mn", "mln", "mio", "mill", "million", "millions"], 1e6),
    **dict.fromkeys(["cr", "crore", "crores"], 1e7),
    **dict.fromkeys(["亿", "億"], 1e8),
    **dict.fromkeys(["b", "bn", "mrd", "billion", "billions"], 1e9),
    **dict.fromkeys(["t", "tn", "trillion"], 1e12),
}
# Also metres, kelvin, tonnes or credit. They multiply only money, or in a column that has a sure multiplier.
_UNSURE_MULTIPLIER = re.compile(" ?(?:m|mm|MM|[bBtT]|[cC][rR])| K")
# A column that mixes these is a fault, where one that mixes other words may be labels or addresses.
_COMMON_UNIT = re.compile(
    r"[kmµμunc]?[gml](?:/[dm]?l|/kg)?|t|lbs?|oz|mi|ft|in|m?s|sec|min|h|hrs?|hour|day|week|month|year|[kmgt]b|"
    r"[km]?wh?|[km]?pa|pp[mb]|°[cf]|km/h|mph|m[2²]|sq\.? ?ft",
    re.IGNORECASE,
)
# Joined to whole numbers, any other single letter makes a code (1A, 2B), as do ordinals' endings and 3/5.
_CODE_ENDING = re.compile(r"(?![ghlmstxdyLVW])[A-Za-z]|st|nd|rd|th| ?/\d+")
_MOST_FORMATS = 200  # the commonest of one column; rarer cells are ranges or free text
_LEAST_SHARE = 2 / 3  # of the cells with a unit that must agree; the rest are then no numbers
_LEAST_SHARE_OF_A_WORD = 0.95  # of the numbers, for an unknown unit: one that only the large ones have is a multiplier
_INVISIBLE = "[\u200b-\u200f\u202a-\u202e\u2060\ufeff]"  # marks of writing direction, and spaces of no width

_AROUND_NUMERAL = (
    rf"^(?P<before>[^0-9]{{0,12}})(?P<numeral>[0-9](?:[0-9.,{THOUSANDS_SPACES}]*[0-9])?(?:[eE][+-]?[0-9]+)?)"
    r"(?P<after>.{0,24})$"
)
_FORMAT = re.compile(
    rf"""(?P<limit>[<>≤≥]=?)?\s*
    (?P<sign>[-+−–(]?)\s*
    (?:(?P<currency>{_CURRENCY})|(?P<prefix>RM?|[A-Za-z]{{2,3}}(?=\s)))?\s*
    (?P<opening>[-+−–(]?[.,]?)0(?P<closing>[.,][-–]|[-)]?)(?P<plus>\+?)
    (?P<multiplier>\s?(?!T[A-Z]{{3}}$)  # TEUR is a unit, of a thousand euros and not of a trillion
        (?i:{"|".join(_MULTIPLIERS)})(?=$|[\s.){CURRENCY_SIGNS}元円]|[A-Z]{{3}}$)\.?)?
    (?P<unit>\s*(?:[^\W\d]|[°/‰¢"″{CURRENCY_SIGNS}])(?:[^\W\d]|[°/·.^\s{CURRENCY_SIGNS}]|-?[123]\b|(?<=/)100)*
        |\s?/(?:5|10|100))?  # a rating
    (?P<last>\s?%|[-)]?)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class _Format:
    """What the cells that differ only in their numeral share. `before` and `after` are the signs that stay with it."""

    before: str
    after: str
    limit: str
    unit: str
    is_money: bool
    multiplier: str
    is_code: bool  # unless the column has fractions


@dataclass(frozen=True)
class Quantities:
    """A column's cells as `numerals` and the `factors` to multiply them by. A cell that is no quantity is unchanged.

    One in another `unit` has the factor NaN. `rival_units` lists those of a column in which none prevails.
    `limits` has "<" and ">" where cells have them.
    """

    numerals: pd.Series
    factors: Floats | float = 1.0
    unit: str = ""
    rival_units: tuple[str, ...] = ()
    multipliers: tuple[str, ...] = ()
    limits: frozenset[str] = frozenset()

    def notes(self, name: str) -> list[str]:
        """The conventions by which the column was read."""
        notes = []
        if self.unit in durations.UNITS:
            parts, hours = ("minutes and seconds", 0.025) if self.unit == durations.MINUTES_FIRST else ("times", 1.5)
            notes.append(f"Column {name!r} holds {parts}, which are converted to hours: 1:30 is {hours}.")
        elif self.unit and self.unit != durations.DAYS:
            notes.append(f"Column {name!r} is read as numbers in {self.unit}.")
        if self.multipliers:
            meanings = ", ".join(f"{word} is {_size(word):,.0f}" for word in self.multipliers)
            notes.append(f"In column {name!r}, {meanings}.")
        return notes + self.limit_notes(name)

    def limit_notes(self, name: str) -> list[str]:
        conventions = {
            "<": f"In column {name!r}, a value below a detection limit counts as half the limit: <2 is 1.",
            ">": f"In column {name!r}, a value above a limit counts as the limit: >100 or 100+ is 100.",
        }
        return [conventions[sign] for sign in sorted(self.limits)]


def is_currency(word: str) -> bool:
    return re.fullmatch(_CURRENCY, word) is not None


def quantities(text: pd.Series, unit: str | None = None) -> Quantities:
    """Take the unit off each tidy cell: the given one, or else the column's usual one."""
    rows = np.flatnonzero(text.str.contains("[^-+0-9.,eE ]|[+]$").to_numpy(dtype=bool))
    if len(rows):
        rows = rows[text.iloc[rows].str.contains("[0-9]").to_numpy(dtype=bool)]
    if not len(rows):
        return Quantities(text)
    # Older pyarrow leaves a Series of large strings as it is, whatever type is asked for.
    parts = pc.extract_regex(pa.array(text.iloc[rows]).cast(pa.string()), _AROUND_NUMERAL)
    before, numerals, after = (pc.struct_field(parts, name) for name in ("before", "numeral", "after"))
    shape_of_row, shapes = pd.factorize(pc.binary_join_element_wise(before, after, "0").fill_null("").to_pandas())
    sizes = np.bincount(shape_of_row)
    commonest = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_FORMATS])
    has_fractions = bool(pc.any(pc.match_substring_regex(numerals, "[.,]")).as_py())
    formats = _formats(dict(zip(commonest.tolist(), shapes[commonest], strict=True)), has_fractions, unit)
    if unit is None:
        if rivals := _rival_units(formats, sizes):
            return Quantities(text, rival_units=rivals)
        unit = _column_unit(formats, sizes, text)
        if unit and _is_optional_word(unit, formats, sizes, text):
            return Quantities(text, rival_units=(unit, "none"))
    kept = {at: each for at, each in formats.items() if each.unit in ("", unit)}
    factors = np.ones(len(text))
    factors[rows[np.isin(shape_of_row, list(formats.keys() - kept.keys()))]] = np.nan
    if not kept:
        return Quantities(text, factors, unit)

    readable = np.isin(shape_of_row, list(kept))
    position = np.searchsorted(list(kept), shape_of_row[readable])
    signed = pc.binary_join_element_wise(
        pa.array([each.before for each in kept.values()]).take(position),
        numerals.filter(readable),
        pa.array([each.after for each in kept.values()]).take(position),
        "",
    )
    bare = text.copy()
    bare.iloc[rows[readable]] = pd.array(signed, dtype=text.dtype)
    factors[rows[readable]] = np.array([_factor(each) for each in kept.values()])[position]
    multipliers = {each.multiplier.strip() for each in kept.values() if each.multiplier}
    limits = frozenset(each.limit for each in kept.values() if each.limit)
    return Quantities(bare, factors, unit, (), tuple(sorted(sorted(multipliers), key=_size)), limits)


def _formats(shapes: dict[int, str], has_fractions: bool, unit: str | None) -> dict[int, _Format]:
    """By position, those of a column's shapes that are a quantity's. A shape is a cell with 0 for its numeral."""
    matches = {at: match for at, shape in shapes.items() if (match := _FORMAT.fullmatch(_unwrapped(shape)))}
    words = {match["multiplier"] for match in matches.values() if match["multiplier"]}
    abbreviates = any(not _UNSURE_MULTIPLIER.fullmatch(word) for word in words) or (has_fractions and words == {"B"})
    formats = {at: _format(match.groupdict(""), abbreviates) for at, match in matches.items()}
    return {at: each for at, each in formats.items() if has_fractions or not each.is_code or each.unit == unit}


def _unwrapped(shape: str) -> str:
    """Without what a spreadsheet does not show: ="12" and '12 only tell it to keep the cell as text."""
    return re.sub(_INVISIBLE, "", re.sub(r"""^="(.*)"$|^'(.*[^'])$""", r"\1\2", shape))


def _format(parts: dict[str, str], abbreviates: bool) -> _Format:
    multiplier = parts["multiplier"].rstrip(".")
    ending = parts["unit"]
    is_money = bool(parts["currency"]) or is_currency(ending.strip())
    if _UNSURE_MULTIPLIER.fullmatch(multiplier) and not (is_money or abbreviates):
        ending = multiplier + ending
        multiplier = ""
    # In $5 CAD, the code says which dollar.
    opening = "" if is_currency(ending.strip()) else parts["currency"] or parts["prefix"]
    return _Format(
        before=parts["sign"] + parts["opening"],
        after=parts["closing"] + parts["last"],
        limit=parts["limit"][:1].replace("≤", "<").replace("≥", ">") or parts["plus"].replace("+", ">"),
        unit=" ".join(_unit_name(word) for word in (opening, ending) if word),
        is_money=is_money,
        multiplier=multiplier,
        is_code=not is_money and bool(parts["prefix"] or _CODE_ENDING.fullmatch(ending)),
    )


def _unit_name(word: str) -> str:
    """One name for kg and Kg, for day and days, and for € and EUR."""
    word = word.strip().rstrip(".")
    if is_currency(word):
        return _CURRENCY_CODES.get(word, word)
    # Elsewhere case matters, as in mW and MW.
    if re.fullmatch("(?i:kgs?|km|cm|ml|lbs?|hrs?)|[A-Za-z][a-z]{2,}", word):
        return re.sub("(?<=[^su])s$", "", word.lower())
    return word


def _rival_units(formats: dict[int, _Format], sizes: Integers) -> tuple[str, ...]:
    named = {at: each for at, each in formats.items() if each.unit}
    units = sorted({each.unit for each in named.values()})
    are_known = all(each.is_money or _COMMON_UNIT.fullmatch(each.unit) for each in named.values())
    are_known = are_known or [unit.lower() for unit in units] == ["cr", "dr"]  # credit and debit
    are_most = sizes[list(formats)].sum() >= _LEAST_SHARE * sizes.sum()
    counts = _unit_counts(formats, sizes)
    one_prevails = max(counts.values(), default=0) > _LEAST_SHARE * counts.total()
    return tuple(units) if are_known and are_most and not one_prevails else ()


def _unit_counts(formats: dict[int, _Format], sizes: Integers) -> Counter[str]:
    counts: Counter[str] = Counter()
    for at, each in formats.items():
        if each.unit:
            counts[each.unit] += sizes[at]
    return counts


def _column_unit(formats: dict[int, _Format], sizes: Integers, text: pd.Series) -> str:
    """The commonest unit. Unless it is a currency, most numbers must have it: one 12x among them is a typing error."""
    counts = _unit_counts(formats, sizes)
    if not counts:
        return ""
    unit, n_cells = counts.most_common(1)[0]
    is_money = any(each.is_money for each in formats.values() if each.unit == unit)
    return unit if is_money or 2 * n_cells > text.str.contains("[1-9]").sum() else ""


def _is_optional_word(unit: str, formats: dict[int, _Format], sizes: Integers, text: pd.Series) -> bool:
    """Whether many numbers lack a unit that may well change the value of the others, as in 950 and 1.2 mil."""
    own = [at for at, each in formats.items() if each.unit == unit]
    is_known = formats[own[0]].is_money or _COMMON_UNIT.fullmatch(unit)
    other_words = sum(sizes[at] for at, each in formats.items() if each.unit not in ("", unit))
    return not is_known and sizes[own].sum() + other_words < _LEAST_SHARE_OF_A_WORD * text.str.contains("[1-9]").sum()


def _size(multiplier: str) -> float:
    return _MULTIPLIERS.get(multiplier.strip().lower(), 1.0)


def _factor(each: _Format) -> float:
    # Half the limit is the usual substitute for a value too small to detect.
    return _size(each.multiplier) * (0.5 if each.limit == "<" else 1.0)
