"""What the user has asked, in terms of X's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats, Mask
from clusterwise._data.rows import Rows
from clusterwise._parts.conditions import Path
from clusterwise.exceptions import InputError


@dataclass(frozen=True)
class Driver:
    """A switch has two `states`, off and on, which are 0 and 1 in X. Any other driver is a number."""

    column: int
    name: str
    states: tuple[str, ...]
    is_logged: bool

    def __call__(self, X: Floats) -> Floats:
        """On the scale on which its effect is a slope. A gap is NaN."""
        values = X[:, self.column]
        if self.states:
            return np.where((values == 0) | (values == 1), values, np.nan)
        if not self.is_logged:
            return values
        check_positive(self.name, values)
        return np.log(values)


def check_positive(name: str, values: Floats) -> None:
    if (values <= 0).any():
        row = int(np.argmax(values <= 0))
        raise InputError(
            f"An elasticity needs values above 0, but {name!r} is {values[row]:g} in row {row_number(row)}; correct "
            "that row or, if such values are real, fit without elasticity, as leaving them out would bias it."
        )


@dataclass(frozen=True)
class Question:
    """Columns are positions in X. With a `group` column, rules may use only `traits`, which are constant in a group.

    `sizes` are the numbers of segments allowed, unless the `segments` are given.
    """

    driver: Driver
    logs_target: bool
    is_probability: bool
    controls: tuple[int, ...]
    dates: tuple[int, ...]
    group: int | None
    traits: tuple[int, ...]
    rule_columns: tuple[int, ...]
    sizes: Sequence[int]
    segments: Mapping[str, tuple[Path, ...]] | None


def usable_rows(rows: Rows, question: Question) -> Rows:
    """Those with a driver, with their groups set and the target on the effect's scale."""
    rows = rows[~np.isnan(question.driver(rows.X))]
    group = None if question.group is None else rows.X[:, question.group].astype(np.int64)
    y = np.log(rows.y) if question.logs_target else rows.y
    return Rows(rows.X, y, rows.weight, rows.n_levels, group, sampling_weight=rows.sampling_weight, count=rows.count)


def driver_moves(rows: Rows, question: Question) -> bool:
    """Whether it takes two values, within some group if the rows have groups."""
    return bool(moving_groups(rows, question).any())


def moving_groups(rows: Rows, question: Question) -> Mask:
    """For each group that has rows, whether its driver takes two values."""
    group = np.zeros(len(rows), np.int64) if rows.group is None else rows.group
    return np.asarray(pd.Series(question.driver(rows.X)).groupby(group).nunique() > 1)
