"""The argument `cv`, which travels with the rows so that every split of them can follow it."""

import numbers
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import sklearn

from clusterwise._base import arguments
from clusterwise._data.rows import TESTS, TRAINS, Rows
from clusterwise.exceptions import InputError


def with_folds(rows: Rows, cv: Any) -> Rows:
    """A splitter is asked once, about the rows in the user's order, as its folds may depend on that order."""
    if cv is None:
        return rows
    if isinstance(cv, numbers.Number):
        return replace(rows, cv=arguments.whole("cv", cv, 2))
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(f"cv must be a number of folds, a splitter or a list of (train, test) rows, not {cv!r}.")
    try:
        roles = [
            _roles(len(rows), *pair) for pair in sklearn.model_selection.check_cv(cv).split(rows.X, rows.y, rows.group)
        ]
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"cv cannot split these {len(rows):,} rows: {error}") from None
    if not any((each == TRAINS).sum() > 1 and TESTS in each for each in roles):
        raise InputError("cv gives no fold with two rows to train on and one to test.")
    return replace(rows, cv=np.column_stack(roles))


def _roles(n_rows: int, train: Any, test: Any) -> np.ndarray:
    roles = np.zeros(n_rows, np.int8)
    roles[train] = TRAINS
    if roles[test].any():
        raise ValueError("a fold tests rows that it trains on.")
    roles[test] = TESTS
    return roles
