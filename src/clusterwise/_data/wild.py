"""Values that stand so far apart from the rest of their column that they may be slips, or codes for a gap."""

from dataclasses import dataclass, field, replace

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._data.rows import Rows

# Runs of nines and their neighbours, as surveys and instruments write them, and the ends of integer types.
_NINES = [10.0**digits - less for digits in range(2, 13) for less in (1, 2, 3, 0.1, 0.01)]
_REPEATED_DIGITS = [float(digit * length) for digit in "78" for length in range(3, 10)]
_CODES = np.array([*_NINES, *_REPEATED_DIGITS, 32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1])

_LEAST_ROWS = 20  # fewer do not show where a column ends
_FAR = 5.0  # times the distance from the median of the next value; for normal data, some 15 standard deviations
_FAR_FOR_A_CODE = 2.0  # the same for a code that recurs, whose spelling is evidence too
LEAST_RECURRENCES = 3
_EMPTY_STEPS = 5  # between a code of one digit and the rest, so that -1 beside 0, 1 and 2 is a value
_TAIL_ROWS = 30  # they give the tail's index to about 20%
_LEAST_TAIL_ROWS = 5
_TAIL_STEPS = 10.0  # a Pareto tail makes so long a last step in about one column of 5,000
_TAIL_STEPS_WITH_A_CAUSE = 6.5  # one in 350: for a value that a code or a slip of unit would also explain
_MOST_SLIPS = 0.01  # of the rows; more are rather a small class
_MOST_SLIPS_OF_UNIT = 0.05  # unless they are as far off as another unit would put them
_FAR_FOR_A_UNIT = 100.0
_SKEWED = 3.0  # times as far above the median as below it, as amounts reach
_THOUSANDFOLD = 500.0  # a unit a thousand times too small, with room for chance
_MEDIAN_ERRORS = 4.0  # standard errors of a mean, which are about three of a median
_HUNDREDS = 250.0  # times the median: most amounts lie beyond it once they are typed in such a unit
_LEAST_MEASURED_VALUES = 20  # a column with fewer may be a list of settings, such as 1, 2 and 100


@dataclass(frozen=True)
class WildValues:
    """Of one column: its `codes` for a gap, and whatever lies beyond `low` or `high` and is not `spared`."""

    codes: Floats = field(default_factory=lambda: np.zeros(0))
    low: float = -np.inf
    high: float = np.inf
    spared: Floats = field(default_factory=lambda: np.zeros(0))

    def __bool__(self) -> bool:
        return bool(len(self.codes) or np.isfinite(self.high))

    def among(self, values: Floats) -> Mask:
        beyond = (values < self.low) | (values > self.high)
        return np.isin(values, self.codes) | (beyond & ~np.isin(values, self.spared))

    def sparing(self, values: Floats) -> "WildValues":
        return replace(self, codes=np.setdiff1d(self.codes, values), spared=np.union1d(self.spared, values))


def suspects(
    values: Floats, copies: Integers | None = None, may_be_a_class: bool = False, are_amounts: bool = False
) -> WildValues:
    """What one column alone shows. `copies` counts each row.

    In a column whose far values `may_be_a_class` of their own, only a few rows can be slips. Among values that
    `are_amounts`, as those of any skewed column are taken to be, several far ones are such a class.
    """
    values = np.sort(values if copies is None else np.repeat(values, copies))
    values = values[: np.searchsorted(values, np.nan)]
    if len(values) < _LEAST_ROWS:
        return WildValues()
    codes = _codes(values, may_be_a_class)
    if len(codes):
        values = values[~np.isin(values, codes)]
    if len(digit := _code_of_one_digit(values, may_be_a_class)):
        codes = np.union1d(codes, digit)
        values = values[values != digit]
    return WildValues(codes, *_limits(values, may_be_a_class, are_amounts))


def _code_of_one_digit(ordered: Floats, may_be_a_class: bool) -> Floats:
    """Such as -1 or -9 among ages, and 9 beside a scale of 1 to 5. Being short, they must recur and stand alone."""
    if ordered[0] in range(-9, 0):
        code = ordered[0]
    elif ordered[-1] == 9 and not may_be_a_class:
        code = ordered[-1]
    else:
        return ordered[:0]
    is_code = ordered == code
    others = np.unique(ordered[~is_code])
    if is_code.sum() < LEAST_RECURRENCES or (~is_code).sum() < _LEAST_ROWS or len(others) < 2 or others[0] < 0:
        return ordered[:0]
    if code < 0:
        stands_alone = others[0] - code > _EMPTY_STEPS * np.median(np.diff(others))
    else:
        stands_alone = others[0] in (0, 1) and others[-1] <= 5 and (np.diff(others) == 1).all()
    return np.array([code] if stands_alone else [])


def _codes(ordered: Floats, may_be_a_class: bool) -> Floats:
    signed = np.append(-_CODES, _CODES)
    counts = np.searchsorted(ordered, signed, "right") - np.searchsorted(ordered, signed, "left")
    found = signed[counts > 0]
    if not len(found):
        return found
    rest = ordered[~np.isin(ordered, found)]
    if len(rest) < _LEAST_ROWS:
        return found[:0]
    if may_be_a_class and 2 * len(rest) < len(ordered) and len(np.unique(rest)) < _LEAST_MEASURED_VALUES:
        return found[:0]
    low, high = _limits(rest, may_be_a_class)
    rest = rest[(rest >= low) & (rest <= high)]
    if rest[0] == rest[-1]:
        return found[:0]
    centre = rest[len(rest) // 2]
    reach = max(rest[-1] - centre, centre - rest[0])
    counts = counts[counts > 0]
    # The values of a top code are those of a tail that was cut. The more there are, the closer the rest must come.
    tail_step = _TAIL_STEPS_WITH_A_CAUSE * _tail_index(_distances(rest, centre)) / counts
    far_if_recurring = np.exp(np.clip(tail_step, np.log(_FAR_FOR_A_CODE), np.log(_FAR)))
    is_on_the_tail = (found > rest[-1]) & (len(np.unique(rest)) >= _LEAST_MEASURED_VALUES)
    far = np.where(counts >= LEAST_RECURRENCES, np.where(is_on_the_tail, far_if_recurring, _FAR_FOR_A_CODE), _FAR)
    is_lone_negative = (found < 0) & (rest[0] >= 0)
    return np.sort(found[is_lone_negative | (np.abs(found - centre) > far * reach)])


def _distances(values: Floats, centre: float) -> Floats:
    """From the farthest on."""
    return np.sort(np.abs(values[values != centre] - centre))[::-1]


def _limits(ordered: Floats, may_be_a_class: bool, are_amounts: bool = False) -> tuple[float, float]:
    """The middle of the innermost gap that the column's own tail cannot account for."""
    centre = ordered[len(ordered) // 2]
    distances = _distances(ordered, centre)
    steps = np.diff(ordered)
    # With the column's resolution added, a 6 among counts of 0 and 1 is not far.
    ratios = distances[:-1] / (distances[1:] + steps[steps > 0].min(initial=np.inf))
    for last in np.flatnonzero(ratios > _FAR)[::-1]:
        outer = distances[: last + 1]
        inner = distances[last + 1 :]
        most = _MOST_SLIPS if may_be_a_class and ratios[last] < _FAR_FOR_A_UNIT else _MOST_SLIPS_OF_UNIT
        are_few = len(outer) <= max(2, most * len(ordered))
        is_one_value = outer[0] == outer[-1] and 2 * len(outer) < len(ordered)
        least_steps = _TAIL_STEPS
        if may_be_a_class:
            is_one_value = is_one_value and ratios[last] >= _FAR_FOR_A_UNIT
            if _are_large_amounts(ordered, outer, are_amounts):
                continue
            if outer[-1] > _HUNDREDS * np.median(np.abs(ordered[ordered != 0])):
                least_steps = _TAIL_STEPS_WITH_A_CAUSE
        if len(outer) > max(2, _MOST_SLIPS * len(ordered)) and len(np.unique(inner)) < _LEAST_MEASURED_VALUES:
            continue
        if (are_few or is_one_value) and np.log(ratios[last]) > least_steps * _tail_index(inner):
            radius = np.sqrt(outer[-1]) * np.sqrt(inner[0])
            return float(centre - radius), float(centre + radius)
    return -np.inf, np.inf


def _are_large_amounts(ordered: Floats, outer: Floats, are_amounts: bool) -> bool:
    """Several far values above a column of amounts are its large claims, unless they are its own in another unit."""
    rest = ordered[: -len(outer)]
    rest = rest[rest > 0]
    if ordered[0] < 0 or len(np.unique(outer)) < LEAST_RECURRENCES or not len(rest):
        return False
    centre = rest[len(rest) // 2]
    is_skewed = rest[-1] - centre > _SKEWED * (centre - rest[0])
    # The more of them there are, the nearer to a thousand times its own would their median be.
    chance = np.exp(_MEDIAN_ERRORS * np.log(rest).std() / np.sqrt(len(outer)))
    return bool((are_amounts or is_skewed) and np.median(outer) < max(_THOUSANDFOLD, 1000 / chance) * centre)


def _tail_index(falling: Floats) -> float:
    """Hill's estimate: in a Pareto tail, the mean step in logarithms from the second largest value to the largest."""
    size = int(np.clip(len(falling) // 5, _LEAST_TAIL_ROWS, _TAIL_ROWS))
    if len(falling) <= 2 * size:
        return np.inf
    steps = np.arange(1, size + 1) * np.log(falling[:size] / falling[1 : size + 1])
    # One step far longer than the rest leads down from a class of large values, whose own tail is what counts.
    longest = int(steps.argmax())
    is_spread = longest >= _LEAST_TAIL_ROWS and np.median(steps[:longest]) > 0  # counts make such steps by their ties
    if is_spread and steps[longest] > _TAIL_STEPS * np.delete(steps, longest).mean():
        steps = steps[: max(longest // 2, _LEAST_TAIL_ROWS)]
    return float(steps.mean())


@dataclass(frozen=True)
class Screen:
    """The wild values of some inputs and targets, by their positions."""

    inputs: dict[int, WildValues] = field(default_factory=dict)
    targets: dict[int, WildValues] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.inputs or self.targets)

    def blanked(self, X: Floats) -> Floats:
        """With a gap for each wild input."""
        X = X.copy() if self.inputs else X
        for j, wild in self.inputs.items():
            X[wild.among(X[:, j]), j] = np.nan
        return X

    def left_out(self, rows: Rows) -> Mask:
        """The rows with a wild target."""
        found = np.zeros(len(rows), dtype=bool)
        for t, wild in self.targets.items():
            found |= wild.among(rows.Y[:, t])
        return found

    def tame(self, rows: Rows) -> Rows:
        """Without the rows that are left out, and with gaps for the wild inputs."""
        rows = rows[~self.left_out(rows)]
        return replace(rows, X=self.blanked(rows.X))
