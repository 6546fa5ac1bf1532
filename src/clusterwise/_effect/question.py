"""What the user has asked, in terms of X's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats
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
