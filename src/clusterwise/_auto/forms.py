"""The forms that the user gives to columns with `terms`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.words import listing
from clusterwise._data.frames import cells_of
from clusterwise._data.schema import Column
from clusterwise.exceptions import InputError

MOST_LEVELS_AS_TERMS = 32  # up to here, dense terms give the same effects sooner than a sparse table
_NAMED = {
    "linear": "one slope for all rows",
    "log": "one slope in its logarithm",
    "curve": "one curve for all rows",
    "by_segment": "its own effect in each segment",
}
_ALLOWED = {
    "number": "'linear', 'log', 'curve', 'by_segment', a number for its slope, or a list of the edges of its bands",
    "date": "'linear', 'curve', 'by_segment', or a number for its slope per day",
    "nominal": "'linear' for one effect of each level, 'by_segment', or a dictionary of lists of levels to merge",
}


@dataclass(frozen=True)
class Form:
    """`kind` is a named form, "slope", "bands" or "merged".

    `numbers` are the slope or the bands' edges, and `groups` the positions of the merged levels under each name.
    """

    kind: str
    numbers: tuple[float, ...] = ()
    groups: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def in_words(self, column: Column) -> str:
        if self.kind == "slope":
            return f"a fixed slope of {self.numbers[0]:.10g}"
        if self.kind == "bands":
            return f"bands that end at {', '.join(f'{edge:.10g}' for edge in self.numbers)}"
        if self.kind == "merged":
            groups = (f"{name} ({', '.join(column.levels[at] for at in own)})" for name, own in self.groups.items())
            return f"the merged levels {', '.join(groups)}"
        return "one effect of each level" if column.levels and self.kind == "linear" else _NAMED[self.kind]


def read_form(given: Any, column: Column, values: Floats) -> Form:
    """`values` are the column's in the training rows."""
    form = _parsed(given, column)
    if form is None and isinstance(given, Mapping) and column.kind == "number":
        raise InputError(f"{column.name!r} holds numbers; to merge them as levels, make it a category (--nominal).")
    if form is None:
        raise InputError(f"terms gives {column.name!r} the form {given!r}, but it takes {_ALLOWED[column.kind]}.")
    values = values[~np.isnan(values)]
    if form.kind == "log" and (values <= 0).any():
        raise InputError(f"{column.name!r} goes down to {values.min():g}, and has no logarithm there; use 'curve'.")
    if form.kind == "bands" and len(np.unique(np.searchsorted(form.numbers, values))) <= len(form.numbers):
        raise InputError(f"A band of {column.name!r} has no rows; put the edges among its values, and farther apart.")
    n_effects = len(column.levels) - sum(len(own) - 1 for own in form.groups.values())
    if n_effects > MOST_LEVELS_AS_TERMS:
        raise InputError(
            f"With a form, {column.name!r} may have {MOST_LEVELS_AS_TERMS} levels, not {n_effects:,}; merge some."
        )
    return form


def _parsed(given: Any, column: Column) -> Form | None:
    if isinstance(given, str):
        barred = {"number": (), "date": ("log",), "nominal": ("log", "curve")}[column.kind]
        return Form(given) if given in _NAMED and given not in barred else None
    if column.levels:
        return _merged(given, column) if isinstance(given, Mapping) and given else None
    if _is_number(given):
        return Form("slope", (float(given),))
    if column.kind == "number" and _is_list(given) and all(map(_is_number, given)):
        return Form("bands", tuple(sorted(set(map(float, given)))))
    return None


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | range | np.ndarray) and len(value) > 0


def _merged(given: Mapping[Any, Any], column: Column) -> Form | None:
    if not all(map(_is_list, given.values())):
        return None
    groups = {str(name): cells_of(list(own)).as_text().tolist() for name, own in given.items()}
    levels = [level for own in groups.values() for level in own]
    if unknown := [level for level in levels if level not in column.levels]:
        raise InputError(f"{column.name!r} has no level {unknown[0]!r} to merge; it has {listing(column.levels, 8)}.")
    if twice := [level for level in levels if levels.count(level) > 1]:
        raise InputError(f"The form of {column.name!r} names the level {twice[0]!r} twice; put it in one group.")
    return Form("merged", groups={name: tuple(map(column.levels.index, own)) for name, own in groups.items()})
