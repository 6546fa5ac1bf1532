"""How many independent observations equal rows are, and whether weights count such rows.

A table is given as its columns, with the inputs first. `distinct` numbers each row among the distinct ones.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by

WEIGHTINGS = ("auto", "frequency", "sampling")

_LEAST_EXPECTED = 0.1  # of the repeats; dependence between columns makes the expected number too small
_MANY_COPIES = 5  # a typical row of measurements is seldom entered more often
_MOST_CONFLICTS = 0.05  # of the rows; a table of counts may list a few rows twice, as under two spellings
_LEAST_ROWS_FOR_A_FACTOR = 30  # a smaller table may have round counts


def look_like_counts(columns: Sequence[np.ndarray], distinct: Integers, weight: Floats) -> bool:
    """Whether positive weights are frequency weights.

    A table of counts lists each row once. Large weights on rows that chance would not repeat are those of a survey,
    or the sizes of aggregated cells.
    """
    if (weight % 1).any():
        return False
    first = np.unique(distinct, return_index=True)[1]
    if np.mean(weight != weight[first][distinct]) > _MOST_CONFLICTS:
        return False
    if np.median(weight) <= _MANY_COPIES:
        return True
    is_listed_once = len(first) >= (1 - _MOST_CONFLICTS) * len(weight)
    return is_listed_once and coincide_by_chance([each[first] for each in columns], sums_by(distinct, weight))


def observations(columns: Sequence[np.ndarray], n_inputs: int, copies: Floats) -> Floats:
    """The number of independent observations in each distinct row, which came as so many `copies`."""
    if len(copies) >= _LEAST_ROWS_FOR_A_FACTOR and not (copies % 1).any():
        # Chance gives the counts no common factor, but loading a table several times does.
        copies = copies / np.gcd.reduce(copies.astype(np.int64))
    if copies.max() > 1 and (coincide_by_chance(columns, copies) or _is_noiseless(columns[:n_inputs], copies)):
        return np.maximum(copies, 1)
    return np.ones(len(copies))


def _is_noiseless(inputs: Sequence[np.ndarray], copies: Floats) -> bool:
    """Whether coarse inputs recur many times, and determine the target."""
    if not inputs or np.median(copies) <= _MANY_COPIES:
        return False
    return len(np.unique(sum(_hashes(inputs)))) == len(copies) and coincide_by_chance(inputs, copies)


def coincide_by_chance(columns: Sequence[np.ndarray], copies: Floats) -> bool:
    """Whether these distinct rows would come about that often if they were drawn independently.

    Rows that are equal by chance have neighbours, which differ from them in just one column. Their number, times the
    odds of the row's own value in that column, is the expected number of equal rows. Copies of a measurement have
    no such neighbours, or a value that no other row has.
    """
    hashes = _hashes(columns)
    whole = sum(hashes)
    for column, own in zip(reversed(columns), reversed(hashes), strict=True):
        neighbours = _totals(whole - own, copies) - copies
        if not neighbours.any():
            continue
        alike = _totals(own, copies)
        unlike = copies.sum() - alike
        odds = (alike if _fills_a_grid(column) else alike - copies) / unlike
        if neighbours @ odds >= _LEAST_EXPECTED * (copies - 1).sum():
            return True
    return False


def _hashes(columns: Sequence[np.ndarray]) -> list[np.ndarray]:
    """A random number for each value of each column, so that their sum identifies a row."""
    rng = np.random.default_rng(0)
    codes = (pd.factorize(column, use_na_sentinel=False)[0] for column in columns)
    return [rng.integers(2**64, size=each.max() + 1, dtype=np.uint64)[each] for each in codes]


def _totals(keys: np.ndarray, copies: Floats) -> Floats:
    """For each row, the copies of all the rows with its key."""
    codes = pd.factorize(keys)[0]
    return sums_by(codes, copies)[codes]


def _fills_a_grid(column: np.ndarray) -> bool:
    """Whether most values are one step from the next, as are levels, counts and the bins of a histogram."""
    steps = np.diff(np.unique(column[~np.isnan(column)]).astype(float))
    return not len(steps) or bool(np.isclose(np.median(steps), steps.min(), atol=0))
