"""Dividing rows into those that a fit sees and those that judge it."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.words import count
from clusterwise._data.rows import TESTS, TRAINS, Folds, Rows

N_FOLDS = 5


@dataclass(frozen=True)
class Split:
    train: Integers
    test: Integers


class Divisible(Protocol):
    """Rows, with the groups, times and folds that a split must respect."""

    @property
    def group(self) -> Integers | None: ...

    @property
    def time(self) -> Floats | None: ...

    @property
    def cv(self) -> Folds: ...

    def __len__(self) -> int: ...


def splits(rows: Divisible, enough: float, rng: np.random.Generator, n_folds: int = N_FOLDS) -> list[Split]:
    """As many of the folds as it takes to hold out `enough` rows; none if the rows cannot be divided.

    Rows with times are tested on the latest ones and trained on earlier ones only. Rows of one group
    stay together. Where the rows carry the user's `cv`, all its folds are used.
    """
    if isinstance(rows.cv, np.ndarray):
        given = _usable([(roles == TRAINS, roles == TESTS) for roles in rows.cv.T])
        # A part of the rows, such as the earliest of a series, may lie in no fold's test rows.
        if given:
            return given
    elif rows.cv is not None:
        enough = np.inf
        n_folds = rows.cv if rows.time is None else 2 * rows.cv
    n_used = max(math.ceil(min(enough / len(rows), 1) * n_folds), 1)
    if rows.time is not None:
        fold = _folds_of_units(np.unique(-rows.time, return_inverse=True)[1], n_folds)
        found = [(fold > k, fold == k) for k in np.unique(fold)[: min(n_used, max(n_folds // 2, 1))]]
    else:
        unit = np.arange(len(rows)) if rows.group is None else np.unique(rows.group, return_inverse=True)[1]
        fold = _folds_of_units(rng.permutation(unit.max() + 1)[unit], n_folds)
        found = [(fold != k, fold == k) for k in np.unique(fold)[:n_used]]
    return _usable(found)


def _usable(masks: list[tuple[Mask, Mask]]) -> list[Split]:
    found = [Split(np.flatnonzero(train), np.flatnonzero(test)) for train, test in masks]
    return [split for split in found if len(split.train) > 1 and len(split.test)]


def _folds_of_units(unit: Integers, n_folds: int) -> Integers:
    """Cut units 0, 1, 2, ... into consecutive runs of about equally many rows."""
    sizes = np.bincount(unit)
    middles = np.cumsum(sizes) - sizes / 2
    return (middles * n_folds / len(unit)).astype(np.int64)[unit]


def describe_splits(rows: Rows, used: list[Split]) -> str:
    if isinstance(rows.cv, np.ndarray):
        return f"the {count(len(used), 'fold')} of cv"
    if rows.time is not None:
        return "the latest rows, predicted from earlier ones"
    what = "rows" if rows.group is None else "whole groups"
    if sum(len(split.test) for split in used) == len(rows):
        return f"{len(used)}-fold cross-validation over {what}"
    return f"{what} held out at random" + (f", in {len(used)} folds" if len(used) > 1 else "")
