"""Univariate detection of sentinel codes and outliers."""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.types import Floats, Mask
from clusterwise._core.weighted import sums_by

# Runs of nines and their neighbours, as surveys and instruments write them, and the ends of integer types.
_NINES = [10.0**digits - less for digits in range(2, 13) for less in (1, 2, 3, 0.1, 0.01)]
_REPEATED_DIGITS = [float(digit * length) for digit in "78" for length in range(3, 10)]
_INTEGER_ENDS = [32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1]
_CODES = np.array([*_NINES, *_REPEATED_DIGITS, *_INTEGER_ENDS])

LEAST_ROWS = 20  # fewer rows do not establish a column's range
LONE_ROWS = 2  # up to this many outliers may be data entry errors; more are taken as data
# Ratios of distances from the median.
_FAR = 5.0  # for normal data, some 15 standard deviations
_FAR_FOR_A_CODE = {1: 10.0, -1: 3.0}  # by its sign: 999 may be a price, while -999 is nearly always a code
WRONG_UNIT = 100.0  # too extreme for any distribution, as when a value was entered in another unit
_TAIL_STEPS = 8.0  # a Pareto tail makes so long a last step in one column of 3,000
_TAIL_VALUES = 30  # they give the tail's index to about 20%
_MOST_OUTLYING_SHARE = 0.05  # a larger share is a subpopulation, and not outliers


@dataclass(frozen=True)
class OutlyingValues:
    """Of one column: its sentinel `codes`, and whatever lies below `low` or above `high`."""

    codes: tuple[float, ...] = ()
    low: float = -np.inf
    high: float = np.inf

    def __bool__(self) -> bool:
        return self != OutlyingValues()

    def among(self, values: Floats) -> Mask:
        return np.isin(values, self.codes) | self.is_beyond(values)

    def is_beyond(self, values: Floats) -> Mask:
        return (values < self.low) | (values > self.high)


@dataclass(frozen=True)
class Outliers:
    """`n_rows` lie beyond the `fences`, `ratio` times as far from the median as any of the `n_values` other values."""

    fences: OutlyingValues
    n_rows: float
    ratio: float
    n_values: int


def _tally(values: Floats, counts: Floats) -> tuple[Floats, Floats]:
    known = ~np.isnan(values) & (counts > 0)
    distinct, place = np.unique(values[known], return_inverse=True)
    return distinct, sums_by(place, counts[known]).round(9)


def _median(distinct: Floats, counts: Floats) -> float:
    return float(distinct[np.searchsorted(np.cumsum(counts), counts.sum() / 2)])


def in_both_precisions(numbers: Floats) -> Floats:
    """A column of float32 holds -999.9 as -999.9000244. Integers are not rounded, as they would match others."""
    fractions = numbers[numbers % 1 != 0]
    return np.concatenate([numbers, fractions.astype(np.float32)])


def could_be_amount(code: float) -> bool:
    """Whether the code could be a real amount, such as a price of 999 or a loss of 99."""
    return -100 < code < 1000


def find_codes(values: Floats, counts: Floats) -> tuple[float, ...]:
    """Numbers such as 99999 or -999 that lie far from the usual values, or are the only negative ones."""
    if not (np.abs(values) >= _CODES.min()).any():
        return ()
    distinct, counts = _tally(values, counts)
    is_listed = np.isin(np.abs(distinct), in_both_precisions(_CODES))
    if not is_listed.any():
        return ()
    is_usual = ~is_listed
    if outliers := find_outliers(distinct[is_usual], counts[is_usual]):
        is_usual &= ~outliers.fences.among(distinct)
    usual = distinct[is_usual]
    if counts[is_usual].sum() < LEAST_ROWS or len(usual) < 2:
        return ()
    centre = _median(usual, counts[is_usual])
    reach = np.abs(usual - centre).max()
    return tuple(
        code
        for code in distinct[is_listed].tolist()
        if code < 0 <= usual[0] or abs(code - centre) > _FAR_FOR_A_CODE[int(np.sign(code))] * reach
    )


def _fills_its_range(values: Floats, counts: Floats) -> bool:
    """A test that needs no sorting: with many rows near both ends of the range, none can be an outlier."""
    present = np.where(counts > 0, values, np.nan)
    low = np.fmin.reduce(present, initial=np.inf)
    high = np.fmax.reduce(present, initial=-np.inf)
    inward = (high / 2 - low / 2) * (1 - 1 / _FAR)
    at_each_end = min(counts @ (present < low + inward), counts @ (present > high - inward)) if low < high else 0
    return bool(at_each_end > max(LONE_ROWS, _MOST_OUTLYING_SHARE * counts.sum()))


def find_outliers(values: Floats, counts: Floats) -> Outliers | None:
    """The few rows beyond the innermost empty stretch that the column's own tail cannot account for."""
    if _fills_its_range(values, counts):
        return None
    distinct, counts = _tally(values, counts)
    if len(distinct) < 3:
        return None
    centre = _median(distinct, counts)
    distances, sizes = (each[::-1] for each in _tally(np.abs(distinct - centre), counts * (distinct != centre)))
    # With the column's resolution added, a 6 among counts of 0 and 1 is no outlier.
    padded = distances + np.diff(distinct).min()
    ratios = distances[:-1] / padded[1:]
    n_beyond = np.cumsum(sizes)[:-1]
    are_few = (n_beyond <= max(LONE_ROWS, _MOST_OUTLYING_SHARE * counts.sum())) & (sizes.sum() - n_beyond >= LEAST_ROWS)
    for last in np.flatnonzero(are_few & (ratios > _FAR))[::-1]:
        if ratios[last] > WRONG_UNIT or np.log(ratios[last]) > _TAIL_STEPS * _tail_index(padded[last + 1 :]):
            radius = distances[last + 1] * np.sqrt(distances[last] / distances[last + 1])
            radius = float(f"{radius:.1e}")  # rounded, so that a saved model does not reveal a training value
            low = centre - radius if distinct[0] < centre - radius else -np.inf
            high = centre + radius if distinct[-1] > centre + radius else np.inf
            fences = OutlyingValues((), low, high)
            return Outliers(fences, n_beyond[last], ratios[last], int((~fences.among(distinct)).sum()))
    return None


def _tail_index(falling: Floats) -> float:
    """Hill's estimate: in a Pareto tail, the mean step in logarithms from the second largest value to the largest."""
    top = falling[: min(_TAIL_VALUES, len(falling) // 3) + 1]
    return float(np.mean(np.log(top[:-1] / top[-1]))) if len(top) > 1 else np.inf
