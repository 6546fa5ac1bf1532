"""Times of day and durations in text, as hours."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clusterwise._core.types import Floats

# A column's unit says what a time of two parts, such as 22:20, means. Its values are hours under each.
HOURS_FIRST = "h:mm"
MINUTES_FIRST = "m:ss"
UNCLEAR = "h:mm or m:ss"  # read as the former, which does no harm until a time of three parts stands beside it
UNITS = (HOURS_FIRST, MINUTES_FIRST, UNCLEAR)
DAYS = "days as h:mm"  # that of a column whose type was a duration, which counts days
_LEAST_SHARE = 0.8  # of the cells with digits; among ratios such as 1:20 and 1:80, fewer pass for times

_HINT = r"\d(?::\d\d|\.? ?[adhmpsADHMPS])"  # a quick test that rules out a column of plain numbers
_NUMBER = r"\d+(?:\.\d+)?"
_CLOCK = (
    r"(?i)^(?P<minus>-?)(?:(?P<days>\d+) days?,? \+?)?(?P<first>\d{1,4}):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?"
    r"(?P<fraction>\.\d+)?(?: ?(?:(?P<half>[ap])\.?m\.?|h|uhr))?$"
)
_WORDED = (
    rf"(?i)^(?:(?P<days>{_NUMBER}) ?(?:d|days?)[, ]*)?(?:(?P<hours>{_NUMBER}) ?(?:h|hrs?|hours?)[., ]*(?:and )?)?"
    rf"(?:(?P<minutes>{_NUMBER}) ?(?:m|mins?|minutes?)[., ]*)?(?:(?P<seconds>{_NUMBER}) ?(?:s|secs?|seconds?)\.?)?$"
)
_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
# Rarer spellings, each with a way to write it as one of those above.
_RESPELLINGS = {
    r"^(\d+) ?h ?([0-5]\d)$": r"\1h \2m",
    r"^P(\d+D)?T(\d.*)": r"\1\2",  # ISO 8601
    r"(?i)^(\d\d?)( ?[ap]\.?m\.?)$": r"\1:00\2",
    r"(?i)^(\d\d?)\.(\d\d ?[ap]\.?m\.?)$": r"\1:\2",
    r"(:\d\d),(\d+)$": r"\1.\2",
    r"^(\d\d:\d\d) \d\d? [A-Z][a-z]{2}$": r"\1",  # a timetable's arrival on a later day
    r"(:\d\d:\d\d(?:\.\d+)?)(?:Z|[+-]\d\d(?::?\d\d)?)$": r"\1",  # the local clock is kept
}


def is_time(unit: str | None) -> bool:
    return unit in (*UNITS, DAYS)


def unit_of(text: pd.Series) -> str | None:
    """One of `UNITS`, if the tidy cells are times. Those of one unit throughout, as in 90 min, are plain quantities."""
    if not text.str.contains(_HINT).any():
        return None
    cells = _respelled(text[text.str.contains("[1-9]|0:0").to_numpy(dtype=bool)])
    clock = _Parts(cells, _CLOCK)
    worded = _Parts(cells, _WORDED)
    if (clock.found | worded.found).sum() < _LEAST_SHARE * len(cells):
        return None
    units = {name for name in _SECONDS if worded.has(name).any()}
    # The terms 1d and 3m are a day and months, and 2S and 3M are codes.
    are_codes = units == {"days", "minutes"} or text.str.fullmatch(r"(?:\d+[A-Z]|\D*)").all()
    if not clock.found.any() and (len(units) < 2 or are_codes):
        return None
    return _unit_of_clock(clock)


def _unit_of_clock(clock: "_Parts") -> str:
    """Two parts are minutes and seconds if they have fractions, or if 59:30 stands beside 1:02:10."""
    is_long = clock.has("third")
    is_short = clock.found & ~is_long
    long, short = clock.number("first")[is_long], clock.number("first")[is_short]
    if (is_short & clock.has("fraction")).any():
        return MINUTES_FIRST
    if not len(short) or 0 in long or clock.has("half").any():
        return HOURS_FIRST
    if not len(long):
        return UNCLEAR
    # Race times have an unpadded 1 or 2 for the hour, and their shorter times may start with a number above 24.
    is_clock = np.median(long) > 2 or clock.has("first", "^0")[is_long].any()
    if 2 * np.median(long) < short.mean() and not (is_clock and short.max() <= 24):
        return MINUTES_FIRST
    return HOURS_FIRST if is_clock else UNCLEAR


def as_clock(seconds: float) -> str:
    """Such as 26:15:00."""
    minutes, rest = divmod(round(abs(seconds), 3), 60)
    return f"{'-' * (seconds < 0)}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{rest:06.3f}".removesuffix(".000")


def has_times(text: pd.Series) -> bool:
    """Whether any tidy cell could be a time, as even 5m could."""
    return bool(
        text.str.contains(_HINT).any() and (np.abs(hours(text, HOURS_FIRST)) >= 0)[(text != "0").to_numpy()].any()
    )


def hours(text: pd.Series, unit: str) -> Floats:
    """NaN where a tidy cell is no time. A bare numeral could count anything, unless it is 0."""
    position, distinct = pd.factorize(text)
    cells = _respelled(pd.Series(distinct))
    worded = _Parts(cells, _WORDED)
    seconds = sum(size * worded.number(name) for name, size in _SECONDS.items())
    values = np.where(worded.found, seconds, _clock_seconds(_Parts(cells, _CLOCK), unit)) / 3600
    return np.where(distinct == "0", 0.0, values)[position]


def _clock_seconds(clock: "_Parts", unit: str) -> Floats:
    first, second = clock.number("first"), clock.number("second")
    has_half = clock.has("half")
    is_valid = clock.found & ~(has_half & (first > 12))
    first = np.where(has_half, first % 12 + 12 * clock.has("half", "[pP]"), first)
    has_hours = clock.has("third") | has_half | ((unit != MINUTES_FIRST) & ~clock.has("fraction"))
    seconds = np.where(has_hours, 3600 * first + 60 * second + clock.number("third"), 60 * first + second)
    seconds += clock.number("fraction")
    sign = np.where(clock.has("minus"), -1, 1)
    # Python and pandas write minus one hour as -1 day, 23:00:00.
    seconds = np.where(clock.has("days"), sign * _SECONDS["days"] * clock.number("days") + seconds, sign * seconds)
    return np.where(is_valid, seconds, np.nan)


def _respelled(text: pd.Series) -> pa.Array:
    cells = pa.array(text, pa.large_string())
    for pattern, replacement in _RESPELLINGS.items():
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


class _Parts:
    """The named groups of a pattern in each cell. `found` marks the cells that match it."""

    def __init__(self, cells: pa.Array, pattern: str) -> None:
        self._groups = pc.extract_regex(cells, pattern)
        self.found = np.asarray(pc.and_(pc.is_valid(self._groups), pc.not_equal(cells, "")))

    def has(self, name: str, pattern: str = ".") -> np.ndarray:
        return np.asarray(pc.match_substring_regex(pc.struct_field(self._groups, name), pattern).fill_null(False))

    def number(self, name: str) -> Floats:
        """0 for a part that is absent."""
        digits = pc.utf8_lpad(pc.struct_field(self._groups, name).fill_null(""), 1, "0")
        return np.asarray(pc.cast(digits, pa.float64()), dtype=float)
