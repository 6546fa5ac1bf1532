"""Generated tables."""

from typing import Any

import numpy as np

from clusterwise._base import arguments
from clusterwise._core.types import Floats, Integers
from clusterwise.exceptions import InputError

_CORNERS = np.array([[0.0, 0.0], [-1.0, 1.7], [1.0, 1.7]])
_SPREAD = 0.25


def make_three_groups(
    overlap: float = 0.0, n_each: int = 100, random_state: Any = 0
) -> tuple[Floats, Floats, Integers]:
    """The artificial domain of Torgo and Pinto da Costa: two inputs, and three groups with their own functions.

    Their paper gives the functions, and shows the inputs only in a figure. Here those are round clouds, 8 standard
    deviations apart at an `overlap` of 0 and on one spot at 1. Returns X, y and each row's group.
    """
    if arguments.nonnegative("overlap", overlap) > 1:
        raise InputError(f"overlap must lie from 0 to 1, not {overlap!r}.")
    rng = arguments.generator(random_state)
    group = np.repeat(np.arange(3), arguments.whole("n_each", n_each, 1))
    X = 0.5 + (1 - overlap) * _CORNERS[group] + _SPREAD * rng.normal(size=(len(group), 2))
    first, second = X.T
    functions = [
        10 * np.sin(np.pi * second) + 20 * (first - 0.5) ** 10,
        10 + np.pi * first**3,
        0.8 - 10 * np.sin(-first * second),
    ]
    return X, np.choose(group, functions) + rng.normal(size=len(group)), group
