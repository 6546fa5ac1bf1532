"""The argument `missing`: values that the user says mean missing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from clusterwise._core.types import Floats, Mask
from clusterwise._core.words import nearest_names
from clusterwise._data import dates, spelling
from clusterwise._data.frames import Cells, Frame, cells_of
from clusterwise._data.outliers import in_both_precisions
from clusterwise.exceptions import InputError


@dataclass(frozen=True)
class MissingValues:
    """The values as text, for `every` column or by a column's name."""

    every: tuple[str, ...] = ()
    by_column: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def read(cls, missing: Any, X: Any, y: Any = None) -> "MissingValues":
        if not isinstance(missing, Mapping):
            return cls(_as_text(missing))
        inputs = Frame(X).labels
        known = [*inputs, *_target_names(y)]
        by_column = {}
        for key, values in missing.items():
            name = inputs[key] if isinstance(key, int) and 0 <= key < len(inputs) else str(key)
            if name not in known:
                raise InputError(f"missing names {key!r}, which is no column; {nearest_names(name, known)}")
            by_column[name] = _as_text(values)
        return cls((), by_column)

    def __getitem__(self, name: str) -> tuple[str, ...]:
        return self.by_column.get(name, self.every)

    def leaving_out(self, y: Any, sample_weight: Any) -> tuple[Any, Any]:
        """A row whose target is such a value gets a weight of 0, and another row's target."""
        named = [self[name] for name in _target_names(y)]
        if not any(named):
            return y, sample_weight
        columns = pd.DataFrame(np.asarray(y))
        is_missing = np.any([_are_named(cells_of(columns[t]), labels) for t, labels in enumerate(named)], axis=0)
        if is_missing.all():
            raise InputError("Every target is one of the values in missing; name them by column, in a dictionary.")
        if sample_weight is not None and np.shape(sample_weight) != is_missing.shape:
            raise InputError(f"y has {len(is_missing):,} rows, but sample_weight has shape {np.shape(sample_weight)}.")
        weight = np.where(is_missing, 0, 1.0 if sample_weight is None else sample_weight)
        return _safe_indexing(y, np.where(is_missing, np.argmin(is_missing), np.arange(len(is_missing)))), weight


NONE_NAMED = MissingValues()


def _target_names(y: Any) -> list[str]:
    if y is None:
        return []
    shape = np.asarray(y).shape
    if len(shape) < 2:
        return [name if isinstance(name := getattr(y, "name", None), str) else "y"]
    labels = getattr(y, "columns", range(shape[1]))
    return [label if isinstance(label, str) else f"y{position}" for position, label in enumerate(labels)]


def _as_text(values: Any) -> tuple[str, ...]:
    if values is None:
        return ()
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if any(np.ndim(value) or isinstance(value, Mapping) for value in listed):
        raise InputError(f"missing must be a list of values, or a dictionary from columns to lists, not {values!r}.")
    return tuple(str(value) for value in listed if not pd.isna(value))


def named_numbers(labels: Sequence[str], is_date: bool = False) -> Floats:
    """Those of the values that a column of numbers, or of days, could hold."""
    text = spelling.tidy(pd.Series(labels, dtype=object))
    if is_date:
        return dates.days_since_1970(pd.to_datetime(text, format="ISO8601", errors="coerce").dropna())
    numbers = spelling.spelled_numbers(text)
    return numbers[~np.isnan(numbers)]


def _are_named(cells: Cells, labels: Sequence[str]) -> Mask:
    numbers = named_numbers(labels, cells.is_date)
    if cells.numbers is not None:
        return np.isin(cells.numbers, numbers if cells.is_date else in_both_precisions(numbers))
    rows, distinct = pd.factorize(cells.text)
    return np.asarray(distinct.isin(labels) | np.isin(spelling.spelled_numbers(pd.Series(distinct)), numbers))[rows]


def with_missing(cells: Cells, labels: Sequence[str]) -> Cells:
    """With each of these values made missing, however it is spelt."""
    if not labels:
        return cells
    is_missing = _are_named(cells, labels)
    if cells.text is not None:
        return replace(cells, text=cells.text.mask(is_missing, ""))
    assert cells.numbers is not None
    numbers = np.where(is_missing, np.nan, cells.numbers)
    moments = cells.moments and replace(cells.moments, days=numbers)
    exact = None if cells.long_integers is None else cells.long_integers.mask(is_missing)
    return replace(cells, numbers=numbers, moments=moments, long_integers=exact)
