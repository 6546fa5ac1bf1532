"""Checking what `fit` was given, and turning it into rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data import dates, spelling
from clusterwise._data.extracts import with_extracts
from clusterwise._data.frames import Frame, cells_of
from clusterwise._data.missing_values import NONE_NAMED, MissingValues
from clusterwise._data.rows import Rows
from clusterwise._data.schema import MAX_LEVELS, MAX_MAGNITUDE, Schema
from clusterwise.exceptions import InputError


def training_rows(
    X: Any,
    y: Floats | None,
    sample_weight: Any,
    owner: str,
    groups: Any = None,
    times: Any = None,
    kinds: Mapping[str, str] | None = None,
    missing: MissingValues = NONE_NAMED,
    takes_many_levels: bool = False,
    takes_extracts: bool = False,
) -> tuple[Schema, Rows]:
    """The schema of X and the rows in the user's order. Without a target, y is all zeros."""
    frame = Frame(X)
    n = frame.n_rows
    check_lengths(n, y=y, sample_weight=sample_weight, groups=groups, times=times)
    if groups is not None and times is not None:
        raise InputError("Rows can be held out by group or by time, not both; give only one of them.")
    weight = read_weights(sample_weight, n)
    schema = Schema.infer(frame, weight > 0, kinds, missing)
    X = schema.encode(frame, owner, warn=False)
    if not takes_many_levels and schema.n_levels.max(initial=0) > MAX_LEVELS:
        schema = _with_commonest_levels(schema, X, weight)
        X = schema.encode(frame, owner, warn=False)
    rows = Rows(
        X,
        np.zeros(n) if y is None else y,
        weight,
        schema.n_levels,
        None if groups is None else read_groups(groups)[0],
        None if times is None else _times(times),
    )
    if takes_extracts:
        schema, rows = with_extracts(schema, rows, frame)
    if not schema.used and not kinds:
        raise InputError(f"No column can serve as an input: {schema.columns[0].note}")
    return schema, rows


def _with_commonest_levels(schema: Schema, X: Floats, weight: Floats) -> Schema:
    changed = {}
    for column, codes in zip(schema.used, X.T, strict=True):
        if len(column.levels) > MAX_LEVELS:
            known = ~np.isnan(codes)
            sizes = sums_by(codes[known].astype(np.int64), weight[known])
            kept = np.sort(np.argsort(-sizes, kind="stable")[:MAX_LEVELS])
            note = (
                f"Column {column.name!r} has {len(column.levels):,} levels; all but the {MAX_LEVELS:,} commonest count "
                "as an average level."
            )
            changed[column.name] = replace(column, levels=tuple(column.levels[code] for code in kept), note=note)
    return replace(schema, columns=tuple(changed.get(column.name, column) for column in schema.columns))


def check_lengths(n: int, **arguments: Any) -> None:
    for name, values in arguments.items():
        shape = None if values is None else np.asarray(values).shape
        if shape is not None and (shape[:1] != (n,) or (len(shape) > 1 and name != "y")):
            raise InputError(f"X has {n:,} rows, but {name} has shape {shape}; give one value per row.")


def read_targets(y: Any, owner: str, several: bool = False) -> tuple[list[str], Floats]:
    """The targets' names, and their values (n,) or, where `several` are allowed and given, (n, q)."""
    if y is None:
        raise InputError(f"{owner} requires y to be passed, but the target y is None.")
    values = np.asarray(y)
    if several and values.ndim == 2 and values.shape[1] > 0:
        labels = getattr(y, "columns", range(values.shape[1]))
        names = [label if isinstance(label, str) else f"y{position}" for position, label in enumerate(labels)]
        return names, np.column_stack([finite_numbers(*column) for column in zip(names, values.T, strict=True)])
    name = name_of(y, "y")
    return [name], finite_numbers(name, column_or_1d(values, warn=True))


def name_of(values: Any, otherwise: str) -> str:
    label = values.columns[0] if hasattr(values, "columns") else getattr(values, "name", None)
    return label if isinstance(label, str) and label else otherwise


def finite_numbers(name: str, values: Any) -> Floats:
    cells = cells_of(np.asarray(values))
    numbers = cells.numbers if cells.numbers is not None else spelling.require_numbers(name, cells.text)
    bad = ~(np.abs(numbers) <= MAX_MAGNITUDE)
    if bad.any():
        row = int(np.argmax(bad))
        problem = "is missing (NaN)" if np.isnan(numbers[row]) else "is infinity or too large"
        raise InputError(f"{name!r} {problem} in row {row_number(row)}; correct that row or leave it out.")
    return numbers


def read_weights(sample_weight: Any, n: int) -> Floats:
    if sample_weight is None:
        return np.ones(n)
    weight = finite_numbers(name_of(sample_weight, "sample_weight"), sample_weight)
    if (weight < 0).any():
        raise InputError(f"The weight of row {row_number(np.argmax(weight < 0))} is negative; use 0 or more.")
    if not weight.any():
        raise InputError("All sample weights are zero; give at least one row a weight.")
    return weight


def read_groups(groups: Any) -> tuple[Integers, list[str]]:
    """Each row's position among the groups, and their labels."""
    text = cells_of(np.asarray(groups)).as_text()
    if (text == "").any():
        raise InputError(f"The group of row {row_number(np.argmax(text == ''))} is missing; give every row one.")
    codes, labels = pd.factorize(text, sort=True)
    return codes.astype(np.int64), list(labels)


def _times(times: Any) -> Floats:
    cells = cells_of(np.asarray(times))
    name = name_of(times, "times")
    if cells.text is not None and dates.looks_like_dates(cells.text):
        return finite_numbers(name, dates.require_dates(name, cells.text).days)
    return finite_numbers(name, times)
