"""From the user's y, or the left side of a formula, to columns of numbers that a family can produce."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats, Mask
from clusterwise._data import trees
from clusterwise._data.frames import Frame, cells_of
from clusterwise._data.spelling import in_natural_order, spelled_numbers
from clusterwise._data.training import check_lengths, finite_numbers, name_of, read_targets
from clusterwise._data.trees import Tree
from clusterwise._latent.families.base import Family
from clusterwise._latent.families.categorical import Bernoulli, Binomial, Multinomial, Ordinal
from clusterwise._latent.families.continuous import Censored
from clusterwise._latent.families.joint import Joint
from clusterwise.exceptions import InputError

Levels = tuple[tuple[str, ...], ...]

MOST_LEVELS = 50  # each has an equation in every class; with more, the column is hardly a nominal target
# An end of the target's range is a censoring limit if it has this many rows, and so many times those of the next value.
_LEAST_PILE = 3
_PILE_RATIO = 2


@dataclass(frozen=True)
class Targets:
    """Counts out of `trials` are held as shares. `levels` has the labels of each given column, or none for numbers.

    The `family` is the one that was asked for, adapted to the number of these columns.
    """

    names: list[str]
    values: Floats
    family: Family
    levels: Levels = ()
    trials: Floats | None = None
    skipped: Mask | None = None


def target_and_trials(frame: Frame, response: Tree | None, family: Family, y: Any, trials: Any) -> tuple[Any, Any]:
    """The given y and trials, or else those on the left of the formula. If there are both, they must agree."""
    if y is not None and not hasattr(y, "shape") and not isinstance(y, list | tuple):
        y = np.asarray(y)
    if response is None or (y is not None and not set(trees.names_in(response)) <= set(frame.labels)):
        return y, trials
    own, counted = _formula_target(frame, response, family)
    if y is not None and not _are_same(y, own):
        raise InputError("y is not what the left side of the formula gives; leave one of them out.")
    return own, trials if counted is None else counted


def _are_same(y: Any, own: Any) -> bool:
    if np.size(y) != own.size:
        return False
    given, computed = (cells_of(np.ravel(each)) for each in (y, own))
    if given.numbers is None or computed.numbers is None:
        return bool((given.as_text() == computed.as_text()).all())
    return np.allclose(given.numbers, computed.numbers, equal_nan=True)


def _formula_target(frame: Frame, response: Tree, family: Family) -> tuple[Any, Any]:
    if not trees.is_call(response, "cbind"):
        return _computed(frame, response, "y"), None
    columns = [_computed(frame, tree, f"y{j}") for j, tree in enumerate(trees.operands(response))]
    if isinstance(family, Binomial) and len(columns) == 2:
        return columns[0], sum(finite_numbers(str(column.name), column) for column in columns)
    return pd.concat(columns, axis=1), None


def _computed(frame: Frame, tree: Tree, name: str) -> pd.Series:
    if tree[0] == "name":
        column = frame.column(tree[1])
        cells = frame.cells(frame.labels.index(tree[1]))
        if cells.is_categorical:
            return column.mask(column == "").astype(pd.CategoricalDtype(cells.declared_order or None))
        return column
    values = trees.evaluate(trees.without_logic(tree), lambda column: finite_numbers(column, frame.column(column)))
    return pd.Series(np.broadcast_to(values, frame.n_rows), name=tree[2] if tree[0] == "call" else name)


def read_response(y: Any, trials: Any, family: Family, levels: Levels | None = None) -> Targets:
    """For new rows, `levels` are those of training."""
    if trials is not None and not family.has_trials:
        raise InputError("trials belong to the binomial family, and to the multinomial's columns of counts.")
    if y is None:
        return _numbers(y, trials, family)
    if isinstance(family, Joint):
        return _joint(y, family, levels)
    if isinstance(family, Binomial | Bernoulli):
        y, levels = _as_flags(y, levels, takes_codes=isinstance(family, Bernoulli))
        return replace(_numbers(y, trials, family), levels=levels)
    if isinstance(family, Ordinal) or (isinstance(family, Multinomial) and np.ndim(y) == 1):
        if trials is not None:
            raise InputError("trials belong to counts, but this target holds labels.")
        return _labelled(y, family, levels[0] if levels else ())
    return _numbers(y, trials, family)


def columns_of(y: Any) -> list[pd.Series]:
    if np.ndim(y) < 2:
        return [pd.Series(y if isinstance(y, pd.Series) else np.asarray(y), name=name_of(y, "y"))]
    frame = Frame(y)
    names = frame.names or [f"y{j}" for j in range(frame.n_columns)]
    pairs = zip(frame.labels, names, strict=True)
    return [_computed(frame, ("name", label), name).rename(name) for label, name in pairs]


def _joint(y: Any, family: Joint, levels: Levels | None) -> Targets:
    columns = columns_of(y)
    if len(columns) != len(family.families):
        raise InputError(
            f"There are {len(family.families)} families, so y needs that many columns, not {len(columns)}."
        )
    parts = [
        read_response(column, None, family.families[j], levels and levels[j : j + 1])
        for j, column in enumerate(columns)
    ]
    names = []
    for column, part in zip(columns, parts, strict=True):
        names += part.names if len(part.names) == 1 else [f"{column.name} = {level}" for level in part.names]
    fitted = Joint(tuple(part.family for part in parts), tuple(str(column.name) for column in columns))
    found = tuple(part.levels[0] if part.levels else () for part in parts)
    return Targets(names, np.column_stack([part.values for part in parts]), fitted, found)


def _as_flags(y: Any, levels: Levels | None, takes_codes: bool) -> tuple[Any, Levels]:
    """A column of two labels becomes 1 for the later one. With `takes_codes`, numbers such as 1 and 2 are labels."""
    columns = columns_of(y)
    if levels is None:
        levels = _two_labels(columns, takes_codes)
    if not any(levels):
        return y, ()
    for j, (column, labels) in enumerate(zip(columns, levels, strict=False)):
        cells = cells_of(column)
        if not 0 < len(labels) <= 2 or (cells.text is None and not _are_numbers(labels)):
            continue
        text = cells.as_text()
        if len(labels) == 2 and (strangers := set(text) - {"", *labels}):
            raise InputError(f"{column.name!r} has the new label {min(strangers)!r}; correct it.")
        columns[j] = pd.Series(np.where(text == "", np.nan, text == labels[-1]), name=f"{column.name} = {labels[-1]}")
    return columns[0] if np.ndim(y) == 1 else pd.concat(columns, axis=1), levels


def _are_numbers(labels: Iterable[str]) -> bool:
    return not np.isnan(spelled_numbers(pd.Series(list(labels), dtype=object))).all()


def _two_labels(columns: list[pd.Series], takes_codes: bool) -> Levels:
    """Each column's two labels, or none if it holds 0 and 1. A column with one answer takes the others' codes."""
    seen = [set(cells_of(pd.Series(column.unique())).as_text()) - {""} for column in columns]
    everywhere = set().union(*seen)
    found = []
    for own in seen:
        labels = everywhere if len(everywhere) == 2 else own
        are_codes = takes_codes and len(labels) == 2 and labels != {"0", "1"}
        found.append(tuple(in_natural_order(labels)) if are_codes or not _are_numbers(labels) else ())
    return tuple(found)


def _labelled(y: Any, family: Family, levels: tuple[str, ...]) -> Targets:
    """Code a target of labels as an indicator column for each level."""
    column, *others = columns_of(y)
    if others:
        raise InputError(f"The family {family.name} takes one target; give one, or a list with a family for each.")
    cells = cells_of(column)
    codes, distinct = pd.factorize(cells.as_text())
    seen = set(distinct) - {""}
    if not levels and isinstance(family, Ordinal):
        order = tuple(cells_of(np.array(family.levels, dtype=object)).as_text()) or cells.declared_order
        if not order and not cells.is_categorical and np.isnan(spelled_numbers(pd.Series(list(seen)))).any():
            raise InputError(
                f"The order of the levels of {column.name!r} is unknown; make it categorical, or list them in "
                "families.Ordinal(levels) (--levels)."
            )
        levels = tuple(level for level in dict.fromkeys(order) if level in seen)
    levels = levels or tuple(in_natural_order(seen))
    places = pd.Index(levels).get_indexer(distinct)[codes]
    if places.min() < 0:
        row = row_number(np.argmin(places))
        raise InputError(f"{column.name!r} has a missing or unknown level in row {row}; correct that row.")
    if not 2 <= len(levels) <= MOST_LEVELS:
        raise InputError(f"{column.name!r} must hold 2 to {MOST_LEVELS} known levels, but it has {len(levels):,}.")
    values = np.eye(len(levels))[places]
    fitted = replace(family, levels=levels) if isinstance(family, Ordinal) else family.for_targets(len(levels))
    return Targets(list(levels), values, fitted, (levels,))


def _numbers(y: Any, trials: Any, family: Family) -> Targets:
    names, values = read_targets(y, "LatentClassRegressor", several=True)
    Y = values.reshape(len(values), -1)
    counts = np.ones(len(Y))
    if family.has_trials:
        counts = read_trials(trials if isinstance(family, Binomial) else Y.sum(axis=1), len(Y))
        if trials is not None and not isinstance(family, Binomial) and (read_trials(trials, len(Y)) != counts).any():
            raise InputError("The trials of a multinomial target must be the sums of its rows' counts.")
        values = (values.T / counts).T
    family = family.for_targets(Y.shape[1])
    allowed = np.reshape(family.allows(family.response(values.reshape(Y.shape), counts)), (-1, len(Y)))
    if not allowed.all():
        row, column = np.argwhere(~allowed.T)[0]
        remedy = "give the trials" if isinstance(family, Binomial) and trials is None else "correct that row"
        raise InputError(
            f"{names[column]!r} has {Y[row, column]:g} in row {row_number(row)}, which the family {family.name} "
            f"cannot produce; {remedy}, or choose another family."
        )
    return Targets(names, values, family, trials=counts if family.has_trials else None)


def number_per_row(role: str, given: Any, n: int) -> Floats:
    """An argument that holds one number, or one for each of n rows."""
    values = np.full(n, given) if np.ndim(given) == 0 else given
    check_lengths(n, **{role: values})
    return finite_numbers(name_of(given, role), values)


def read_trials(trials: Any, n: int) -> Floats:
    counts = number_per_row("trials", 1.0 if trials is None else trials, n)
    wrong = (counts < 1) | (counts % 1 != 0)
    if wrong.any():
        raise InputError(
            f"Row {row_number(np.argmax(wrong))} has {counts[wrong][0]:g} trials; give a whole number of 1 or more."
        )
    return counts


def with_limits(family: Family, Y: Floats, weight: Floats) -> Family:
    """A censored family without limits takes the ends of the target's range at which its values pile up."""
    if isinstance(family, Joint):
        columns = np.split(Y, np.cumsum([part.n_columns for part in family.families])[:-1], axis=1)
        parts = (with_limits(part, own, weight) for part, own in zip(family.families, columns, strict=True))
        return replace(family, families=tuple(parts))
    if not isinstance(family, Censored) or family.has_limits:
        return family
    values, places = np.unique(Y[weight > 0, 0], return_inverse=True)
    counts = np.bincount(places, np.maximum(weight[weight > 0], 1))
    limits = {}
    for side, end, beside in (("lower", 0, 1), ("upper", -1, -2)) if len(values) > 2 else ():
        if counts[end] >= max(_LEAST_PILE, _PILE_RATIO * counts[beside]):
            limits[side] = float(values[end])
    if not limits:
        raise InputError(
            "The target piles up at neither end of its range; give the limits in families.Censored (--limits), "
            "or each row's censoring."
        )
    return replace(family, **limits)
