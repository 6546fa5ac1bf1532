"""Taking arrays and data frames apart into named columns of numbers, dates or text."""

import numbers
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.utils import check_array

from clusterwise._core.types import Floats, Integers
from clusterwise._core.words import nearest_names
from clusterwise._data import dates, spelling, zones
from clusterwise.exceptions import InputError


@dataclass(frozen=True)
class Cells:
    """One column as the user gave it: `numbers` or `text` is set. `long_integers` have too many digits for a float."""

    numbers: Floats | None = None
    text: pd.Series | None = None
    moments: zones.Moments | None = None
    is_categorical: bool = False
    declared_order: tuple[str, ...] = ()
    is_boolean: bool = False
    is_duration: bool = False  # whose `numbers` are days
    long_integers: pd.Series | None = None

    @property
    def is_date(self) -> bool:
        return self.moments is not None

    def as_text(self) -> pd.Series:
        if self.long_integers is not None:
            return _spelled_out(self.long_integers)
        return self.text if self.text is not None else _spelled_out(self.numbers)


class Frame:
    """A table whose columns are converted only when asked for, so that extra columns cost nothing."""

    def __init__(self, X: Any) -> None:
        try:
            frame = nw.from_native(X, pass_through=True)
        except nw.exceptions.DuplicateError:
            repeated = pd.Index(X.columns)[pd.Index(X.columns).duplicated()][0]
            raise InputError(f"Two columns are named {repeated!r}; rename one of them.") from None
        if isinstance(frame, nw.LazyFrame):
            raise InputError("X is a lazy frame; collect or compute it first.")
        self.names: list[str] | None = None
        if isinstance(frame, nw.DataFrame):
            if 0 in frame.shape:
                raise InputError(f"X has shape {frame.shape}; it needs at least one row and one column.")
            self._source: Any = frame
            self._labels = frame.columns
            # The labels 0, 1, 2, ... that pandas gives by default are positions, not names.
            if list(self._labels) != list(range(len(self._labels))):
                self.names = [str(label) for label in self._labels]
        else:
            # As objects, so that a list of mixed rows does not turn its numbers into text.
            X = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
            self._source = check_array(X, dtype=None, order="F", ensure_all_finite=False, input_name="X")
        self.n_rows, self.n_columns = self._source.shape

    @property
    def labels(self) -> list[str]:
        return self.names or [f"x{position}" for position in range(self.n_columns)]

    def column(self, name: str) -> pd.Series:
        if name not in self.labels:
            raise InputError(f"There is no column {name!r}; {nearest_names(name, self.labels)}")
        cells = self.cells(self.labels.index(name))
        if cells.long_integers is not None:
            return cells.long_integers.rename(name)
        return pd.Series(cells.text if cells.numbers is None else cells.numbers, name=name)

    def distinct_cells(self, position: int) -> tuple[Integers, Cells]:
        """Each row's position among some cells that hold all the column's values, so that a name is read only once."""
        if not isinstance(self._source, np.ndarray):
            series = self._source.get_column(self._labels[position])
            if not series.dtype.is_numeric():
                values = series.to_native() if series.implementation.is_pandas() else series.to_arrow().to_pandas()
                # Among other objects, values with different labels may be equal, as True and 1 are.
                if pd.api.types.infer_dtype(values, skipna=True) in ("string", "categorical"):
                    rows, distinct = pd.factorize(values)
                    if (rows < 0).any():  # a missing value has the position -1
                        distinct = distinct.append(pd.Index(values.iloc[[rows.argmin()]]))
                    return rows, cells_of(distinct)
        return np.arange(self.n_rows), self.cells(position)

    def cells(self, position: int) -> Cells:
        if isinstance(self._source, np.ndarray):
            return cells_of(self._source[:, position])
        series = self._source.get_column(self._labels[position])
        if series.dtype.is_numeric():
            values = np.asarray(series.cast(nw.Float64).to_numpy(), dtype=float)
            if series.dtype.is_integer() and _are_long(values):
                return Cells(numbers=values, long_integers=pd.Series(series.to_list(), dtype=object))
            return Cells(numbers=values)
        if series.implementation.is_pandas():
            return cells_of(series.to_native())
        return cells_of(series.to_arrow().to_pandas())


def cells_of(values: Any) -> Cells:
    """Classify a one-dimensional array or pandas series."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        return Cells(numbers=values.astype(float))
    series = pd.Series(values).reset_index(drop=True)
    if series.dtype.kind in "fiub":
        kind = {"f": "floating", "b": "boolean"}.get(series.dtype.kind, "integer")
        return _number_cells(series, series.to_numpy(dtype=float, na_value=np.nan), kind)
    if isinstance(series.dtype, pd.CategoricalDtype):
        order = tuple(_spelled_out(series.cat.categories))
        return Cells(
            text=_spelled_out(series), is_categorical=True, declared_order=() if list(order) == sorted(order) else order
        )
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind in {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}:
        return _number_cells(series, series.astype(object).where(series.notna(), np.nan).to_numpy(dtype=float), kind)
    if kind in {"datetime64", "datetime", "date"}:
        days = dates.days_since_1970(series)
        return Cells(
            numbers=days, moments=zones.Moments(days, zones.offsets_of_times(series), zones.zone_of_times(series))
        )
    if kind in {"timedelta64", "timedelta"}:
        return Cells(numbers=(pd.to_timedelta(series) / pd.Timedelta(days=1)).to_numpy(dtype=float), is_duration=True)
    if kind == "complex":
        raise InputError("Complex data not supported.")
    if kind == "string":
        return Cells(text=spelling.tidy(series))
    return Cells(text=spelling.tidy(series.astype(object).map(_label, na_action="ignore")))


def _number_cells(series: pd.Series, values: Floats, kind: str) -> Cells:
    exact = series.astype(object) if kind == "integer" and _are_long(values) else None
    return Cells(numbers=values, is_boolean=kind == "boolean", long_integers=exact)


def _are_long(values: Floats) -> bool:
    """From 2^53 on, neighbouring whole numbers share a float."""
    return bool((np.abs(values) >= 2.0**53).any())


def _label(value: object) -> str:
    """1, 1.0 and "1" are one level."""
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return repr(float(value)).removesuffix(".0")
    return str(value)


def _spelled_out(values: Any) -> pd.Series:
    codes, uniques = pd.factorize(values)
    labels = np.array([*map(_label, uniques), ""], dtype=object)
    return spelling.tidy(pd.Series(labels[codes]))
