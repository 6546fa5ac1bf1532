"""The treatment, the controls and the other roles of X's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats, Mask
from clusterwise._core.words import listing
from clusterwise._data.rows import Rows
from clusterwise._parts.conditions import Paths
from clusterwise.exceptions import InputError

MOST_ARMS = 12  # with the control


@dataclass(frozen=True)
class Treatment:
    """A discrete treatment has `states`, the control first, with these `codes` in X. A continuous one has none."""

    column: int
    name: str
    states: tuple[str, ...] = ()
    codes: tuple[float, ...] = ()
    is_logged: bool = False

    def __call__(self, X: Floats) -> Floats:
        """(n, arms): an indicator of each arm but the control, or the one number. A missing value is NaN."""
        values = X[:, [self.column]]
        if self.states:
            return np.where(np.isin(values, self.codes), values == self.codes[1:], np.nan)
        if not self.is_logged:
            return values
        check_positive(self.name, values[:, 0])
        return np.log(values)

    def with_arms(self, values: Sequence[float]) -> "Treatment":
        """For a column of numbers, the first of whose `values` is the control."""
        states = tuple(np.format_float_positional(value, trim="-") for value in values)
        return replace(self, states=states, codes=tuple(map(float, values)), is_logged=False)

    def state_of(self, given: Any) -> str:
        """The state that the user means, who may write it in another letter case or as another kind of number."""
        text = str(given).strip()
        number = pd.to_numeric(float(given) if isinstance(given, bool | np.bool_) else text, errors="coerce")
        for matches in (
            [state for state in self.states if state == text],
            [state for state in self.states if state.casefold() == text.casefold()],
            [state for state in self.states if pd.to_numeric(state, errors="coerce") == number],
        ):
            if len(matches) == 1:
                return matches[0]
        raise InputError(f"{self.name!r} has no value {given!r}; its values are {listing(self.states, MOST_ARMS)}.")

    def with_control(self, given: Any) -> "Treatment":
        first = self.states.index(self.state_of(given))
        order = [first, *(at for at in range(len(self.states)) if at != first)]
        return replace(self, states=tuple(self.states[at] for at in order), codes=tuple(self.codes[at] for at in order))


def check_positive(name: str, values: Floats) -> None:
    if (values <= 0).any():
        row = int(np.argmax(values <= 0))
        raise InputError(
            f"An elasticity needs values above 0, but {name!r} is {values[row]:g} in row {row_number(row)}; correct "
            "that row or, if such values are real, fit without elasticity, as leaving them out would bias it."
        )


@dataclass(frozen=True)
class Question:
    """Columns are positions in X. `traits` are the controls that are constant within each `group`.

    `sizes` are the numbers of segments allowed, unless the `segments` are given. A driver that is a number
    `may_be_arms` if the design calls for that. If it `is_rough`, even the final nuisance models are fitted to samples.
    """

    driver: Treatment
    logs_target: bool
    is_probability: bool
    controls: tuple[int, ...]
    dates: tuple[int, ...]
    group: int | None
    traits: tuple[int, ...] = ()
    rule_columns: tuple[int, ...] = ()
    sizes: Sequence[int] = (1,)
    segments: Mapping[str, Paths] | None = None
    may_be_arms: bool = False
    is_rough: bool = False

    def with_arms(self, values: Sequence[float]) -> "Question":
        return replace(self, driver=self.driver.with_arms(values), may_be_arms=False)

    def with_traits(self, rows: Rows) -> "Question":
        if rows.group is None:
            return self
        first = traits_of(rows)[rows.group]
        traits = tuple(j for j in self.controls if np.array_equal(first[:, j], rows.X[:, j], equal_nan=True))
        return replace(self, traits=traits)


def traits_of(rows: Rows, n_groups: int = 0) -> Floats:
    """One row of X for each group, of which only the traits mean anything."""
    assert rows.group is not None
    traits = np.full((max(n_groups, rows.group.max() + 1), rows.X.shape[1]), np.nan)
    traits[rows.group] = rows.X
    return traits


def usable_rows(rows: Rows, question: Question) -> Rows:
    """Those with a driver, with their groups set and the target on the effect's scale."""
    rows = rows[~np.isnan(question.driver(rows.X)[:, 0])]
    group = None if question.group is None else rows.X[:, question.group].astype(np.int64)
    y = np.log(rows.y) if question.logs_target else rows.y
    return Rows(rows.X, y, rows.weight, rows.n_levels, group, sampling_weight=rows.sampling_weight, count=rows.count)


def varying_groups(rows: Rows, driver: Treatment) -> Mask:
    """For each group that has rows, whether its driver takes two values."""
    return np.asarray(pd.Series(rows.X[:, driver.column]).groupby(rows.group).nunique() > 1)


def varies_within_groups(rows: Rows, driver: Treatment) -> bool:
    return rows.group is not None and bool(varying_groups(rows, driver).any())


def takes_every_value(X: Floats, driver: Treatment) -> bool:
    """Whether these rows hold every arm, or two values of a number."""
    values = X[:, driver.column]
    return len(np.unique(values[~np.isnan(values)])) >= max(len(driver.states), 2)
