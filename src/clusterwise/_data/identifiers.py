"""Numbers that identify something, where they could pass for measurements."""

import re

import numpy as np

from clusterwise._core.types import Floats

_OF_ROWS = r"index|row(?:names?)?|unnamed: \d+"
_OF_ENTITIES = "id|key|subject|patient|customer|client|user|person|account"
IDENTIFIER = re.compile(rf"(?i:{_OF_ROWS}|(?:.*[_. ])?(?:{_OF_ENTITIES}))|.*[a-z]I[dD]")


# Consecutive postcodes need not be alike, so they get no slope or curve.
POSTCODE = re.compile(r"(?i:(?:.*[_. ])?(?:post(?:al)?[_. ]?code|zip(?:[_. ]?code)?|plz|fips))")

_PHONE = re.compile(r"(?i:(?:.*[_. ])?(?:(?:tele|cell)?phone|mobile|tel|fax|msisdn)(?:[_. ]?(?:number|no|nr))?)")
_MOST_DISTINCT = 0.9  # of the rows; measurements to ten digits do not recur
_LEAST_CODES = 20  # fewer amounts may have equally many digits by chance


def are_long_codes(name: str, values: Floats) -> bool:
    """Whether these are phone or account numbers.

    Without such a name, they must recur and have one length, of ten digits or more.
    Amounts differ in length or are round, and timestamps start with a 1 or with their year.
    """
    if not np.fmin.reduce(values, initial=np.inf) >= 1e6:
        return False
    codes = np.unique(values[~np.isnan(values)])
    if not len(codes) or (codes % 1).any():
        return False
    if _PHONE.fullmatch(name):
        return True
    scale = 10 ** np.floor(np.log10(codes[0]))
    is_one_length = scale >= 1e9 and 2.1 * scale < codes[-1] < 10 * scale
    do_recur = _LEAST_CODES <= len(codes) <= _MOST_DISTINCT * np.count_nonzero(~np.isnan(values))
    return bool(is_one_length and do_recur and np.mean(codes % 10 > 0) > 0.5)


def range_to_show(name: str, low: float, high: float) -> tuple[float, float]:
    """A column's range. It is rounded outward if the ends may be somebody's postcode, phone or account number."""
    is_long = low >= 1e6 and len(f"{low:.0f}") == len(f"{high:.0f}")
    if low == high or low % 1 or high % 1 or not (is_long or POSTCODE.fullmatch(name) or IDENTIFIER.fullmatch(name)):
        return low, high
    step = 10 ** np.floor(np.log10(high - low))
    return float(low // step * step), float(-(-high // step) * step)
