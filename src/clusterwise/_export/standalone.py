"""What every exported Python module starts with. It needs only the standard library."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, timezone
from math import cos, exp, log, nan, sin, sqrt  # noqa: F401
from typing import Any

from clusterwise._data.schema import MAX_MAGNITUDE
from clusterwise._data.spelling import MISSING_AMONG_NUMBERS, MISSING_WORDS
from clusterwise._export.cells import FORMATTED_NUMBER, NUMERAL

_DATE = r"\d{4}-\d\d(-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[-+]\d\d(:?\d\d)?)?)?)?"
_TIME = r"[0-9]{1,4}:[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?"


def _tidy(cell: Any) -> str:
    return "" if cell is None else str(cell).replace("\xa0", " ").strip()


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\u0130", "i").lower().replace("\u03c2", "\u03c3")


def _spelled(text: str) -> float | None:
    return float(text) if re.fullmatch(NUMERAL, text) else {"true": 1.0, "false": 0.0}.get(text)


def _number(row: Mapping[str, Any], name: str, missing_codes: Sequence[float]) -> float:
    cell = row[name]
    text = _tidy(cell).lower()
    if text in MISSING_AMONG_NUMBERS:
        return nan
    if isinstance(cell, timedelta):
        cell = cell / timedelta(days=1)
    value = float(cell) if hasattr(cell, "as_integer_ratio") else _spelled(text)
    if value is None or abs(value) > MAX_MAGNITUDE:
        raise ValueError(f"Column {name!r} should hold a plain number, not {cell!r}.")
    return nan if value in missing_codes else value


def _hours(row: Mapping[str, Any], name: str, missing_codes: Sequence[float], minutes_first: int) -> float:
    cell = row[name]
    if isinstance(cell, timedelta):
        value = cell / timedelta(days=1) * 24
    elif hasattr(cell, "as_integer_ratio") or _tidy(cell).lower() in MISSING_AMONG_NUMBERS:
        return _number(row, name, missing_codes)
    elif re.fullmatch(_TIME, _tidy(cell)):
        parts = [float(part) for part in _tidy(cell).split(":")]
        hours, minutes, seconds = parts if len(parts) == 3 else [0, *parts] if minutes_first else [*parts, 0]
        value = (3600 * hours + 60 * minutes + seconds) / 3600
    else:
        raise ValueError(f"Column {name!r} should hold a time as H:MM:SS, not {cell!r}.")
    return nan if value in missing_codes else value


def _date(row: Mapping[str, Any], name: str, missing_codes: Sequence[float], utc_offset: int) -> float:
    text = _tidy(row[name])
    if text.lower() in MISSING_AMONG_NUMBERS:
        return nan
    text = text.upper().replace("UTC", "Z")
    if not re.fullmatch(_DATE, text):
        raise ValueError(f"Column {name!r} should hold a date as YYYY-MM-DD, not {row[name]!r}.")
    text = re.sub(" (?=[-+Z])", "", text)
    moment = datetime.fromisoformat(f"{text}-01" if len(text) == len("YYYY-MM") else text)
    seconds = moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()  # noqa: UP017
    days = (seconds + (utc_offset if moment.tzinfo else 0)) / 86400
    return nan if days in missing_codes else days


def _level(
    row: Mapping[str, Any],
    name: str,
    spellings: Mapping[str, Any],
    numbers: Mapping[str, float],
    if_missing: Any,
    caseless: Mapping[str, str],
    missing_codes: Sequence[float],
) -> Any:
    text = _tidy(row[name])
    for form in (text, unicodedata.normalize("NFC", text)):
        if form in spellings:
            return nan if spellings[form] is None else spellings[form]
    if text.lower() in MISSING_WORDS:
        return if_missing
    if _folded(text) in caseless:
        return caseless[_folded(text)]
    value = _spelled(text.lower())
    if value in missing_codes:
        return if_missing
    if (numbers or missing_codes) and value is None and re.fullmatch(FORMATTED_NUMBER, text.lower()):
        raise ValueError(f"Column {name!r} should hold a level or a plain number, not {row[name]!r}.")
    return next((level for level, number in numbers.items() if number == value), nan)


def _text(row: Mapping[str, Any], name: str, words: Sequence[str]) -> list[str]:
    return _folded(_tidy(row[name])).split(" ")


def _has(text: Sequence[str], word: str) -> bool:
    return word in text


def _missing(value: Any) -> bool:
    return bool(value != value)


def _known(value: Any) -> bool:
    return not _missing(value)


def _fill(value: float, otherwise: float) -> float:
    return otherwise if _missing(value) else value


def _floor(value: float) -> float:
    return value // 1


def _table(level: Any, values: Mapping[str, float], otherwise: float) -> float:
    return values.get(level, otherwise)


def _label(position: int, labels: Sequence[Any]) -> Any:
    return labels[position]


def _line(value: float, x: Sequence[float], y: Sequence[float]) -> float:
    """Through the points (x, y), and flat beyond them."""
    if _missing(value):
        return nan
    i = bisect_right(x, value) - 1
    if i < 0 or i == len(x) - 1:
        return y[max(i, 0)]
    return y[i] + (y[i + 1] - y[i]) / (x[i + 1] - x[i]) * (value - x[i])


def _network(layers: Sequence[Sequence[Sequence[float]]], *features: float) -> float:
    """Each unit of a layer has a weight for each unit before it, and then a constant."""
    units = list(features)
    for layer in layers:
        sums = [sum(map(float.__mul__, weights, units)) + weights[-1] for weights in layer]
        units = [u * (1 + u / sqrt(1 + u * u)) / 2 for u in sums]
    return sums[0]


def _trees(trees: Sequence[Any], *features: float) -> float:
    total = 0.0
    for node in trees:
        while isinstance(node, list):
            feature, threshold, up_to, above = node
            node = up_to if features[feature] <= threshold else above
        total += node
    return total
