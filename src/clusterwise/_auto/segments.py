"""The user's own segments: from rules as text to paths that no row meets twice. The text is parsed, and never run."""

import ast
import keyword
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from clusterwise._core.words import listing, nearest_names
from clusterwise._data.rows import Rows
from clusterwise._data.schema import MISSING_LEVEL, Column
from clusterwise._data.zones import DAY, Moments
from clusterwise._parts.conditions import Condition, Operator, Path, Paths, columns_of, meets, merged
from clusterwise.exceptions import InputError

MOST_SEGMENTS = 32
_MOST_PATHS = 128  # their number can double with each condition
_MOST_COLUMNS = 8  # in one path: an explanation visits every subset of them
_TOKENS = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`(?:[^`]|``)*`|\b(?:AND|OR|NOT|IN)\b|[<>=!]=|=""")
_COMPARISONS: dict[type, Operator] = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


@dataclass(frozen=True)
class _Join:
    """True if all its parts are or, unless it `needs_all`, if any is."""

    needs_all: bool
    parts: tuple["_Formula", ...]

    def negated(self) -> "_Join":
        return _Join(not self.needs_all, tuple(part.negated() for part in self.parts))


_Formula = Condition | _Join


def parse_segments(segments: Any, columns: list[Column], rows: Rows) -> dict[str, tuple[Path, ...]]:
    """The first match wins. The rest is one more segment or, if it has no training row, joins the largest."""
    if not isinstance(segments, Mapping) or not all(isinstance(each, str) for each in [*segments, *segments.values()]):
        raise InputError("segments must be a dictionary from names to rules, such as {'young': 'age < 30'}.")
    if not 0 < len(segments) <= MOST_SEGMENTS:
        raise InputError(f"segments must have 1 to {MOST_SEGMENTS} rules, not {len(segments):,}.")
    formulas = []
    for name, text in segments.items():
        try:
            formulas.append(_parsed(text, columns))
        except InputError as error:
            raise InputError(f"In the rule of segment {name!r}: {error}") from None
    *named, rest = _disjoint_paths(formulas, columns)
    sizes = [rows.weight @ meets(paths, rows.X) for paths in named]
    if not sizes[empty := int(np.argmin(sizes))]:
        own, _ = _disjoint_paths([formulas[empty]], columns)
        reason = "the first rule that a row meets takes it" if meets(own, rows.X).any() else "none meets its rule"
        raise InputError(f"No row falls into segment {list(segments)[empty]!r}, as {reason}; change or drop it.")
    if meets(rest, rows.X).any():
        name = f"other rows ({len(segments) + 1})" if "other rows" in segments else "other rows"
        return dict(zip([*segments, name], map(tuple, [*named, rest]), strict=True))
    largest = int(np.argmax(sizes))
    later = [_Join(True, (each, formulas[largest].negated())) for each in formulas[largest + 1 :]]
    *named, rest = _disjoint_paths([*formulas[:largest], *later], columns)
    return dict(zip(segments, map(tuple, [*named[:largest], rest, *named[largest:]]), strict=True))


def written(paths: Paths, columns: list[Column]) -> str:
    """The text that is parsed as this rule, for missing values and unknown levels too."""
    return " or ".join(" and ".join(_written(each, columns[each.column]) for each in path) or "True" for path in paths)


def _written(condition: Condition, column: Column) -> str:
    name = column.name
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) or keyword.iskeyword(name) or keyword.iskeyword(name.lower()):
        name = f"`{name.replace('`', '``')}`"
    if column.levels:
        listed = levels_meeting(condition.negated() if condition.takes_gaps else condition, column)
        return f"{name} {'not in' if condition.takes_gaps else 'in'} {[level or None for level in listed]}"
    if condition.takes_gaps and condition.operator != "missing":
        return f"not {_written(condition.negated(), column)}"
    if condition.operator.endswith("missing"):
        return f"{name} is {condition.operator.replace('missing', 'None')}"
    moment = column.kind == "date" and str(pd.Timestamp(round(condition.threshold * DAY * 1e6), unit="us"))
    return f"{name} {condition.operator} {moment or float(condition.threshold)!r}"


def _parsed(text: str, columns: list[Column]) -> _Formula:
    try:
        return _formula(ast.parse(f"({_TOKENS.sub(_as_python, text)}\n)", mode="eval").body, columns)
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        form = "write comparisons such as age < 30 or region in ('N', 'S'), joined by and, or and not"
        raise InputError(f"{text[:200]!r} cannot be read; {form}, with `backticks` round an odd name.") from None


def _as_python(match: re.Match[str]) -> str:
    """A name in backticks becomes an identifier that spells it in hexadecimal."""
    token = match[0]
    if token.startswith("`"):
        return f" __column_{token[1:-1].replace('``', '`').encode().hex()} "
    return token.lower() if token.isalpha() else "==" if token == "=" else token


def _formula(node: ast.expr, columns: list[Column]) -> _Formula:
    match node:
        case ast.BoolOp(operator, values):
            return _Join(isinstance(operator, ast.And), tuple(_formula(each, columns) for each in values))
        case ast.Constant(True):
            return _Join(True, ())
        case ast.UnaryOp(ast.Not(), operand):
            return _formula(operand, columns).negated()
        case ast.Compare(left, operators, others):
            pairs = zip([left, *others], operators, others, strict=False)
            return _Join(True, tuple(_comparison(a, type(operator), b, columns) for a, operator, b in pairs))
    raise SyntaxError


def _comparison(left: ast.expr, operator: type[ast.cmpop], right: ast.expr, columns: list[Column]) -> _Formula:
    if isinstance(left, ast.Constant | ast.UnaryOp) and operator not in (ast.In, ast.NotIn):
        left, right = right, left
        operator = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}.get(operator, operator)
    name = re.sub("__column_([0-9a-f]*)", lambda match: bytes.fromhex(match[1]).decode(), ast.unparse(left))
    names = [column.name for column in columns]
    if name not in names:
        raise InputError(f"there is no input {name!r}; {nearest_names(name, names)}")
    j = names.index(name)
    value = ast.literal_eval(right)
    if operator in _COMPARISONS:
        if columns[j].levels:
            raise InputError(f"{name!r} holds levels, which have no order; use == or in.")
        return Condition(j, _COMPARISONS[operator], _number(value, columns[j]))
    equal = _one_of(j, columns[j], list(value) if isinstance(value, list | tuple | set) else [value])
    return equal.negated() if operator in (ast.NotEq, ast.NotIn, ast.IsNot) else equal


def _one_of(j: int, column: Column, values: list[Any]) -> _Formula:
    if column.levels:
        return Condition(j, "in", levels=tuple(sorted({_level(value, column) for value in values})))
    numbers = [_number(value, column) for value in values if value is not None]
    equal = [_Join(True, (Condition(j, ">=", number), Condition(j, "<=", number))) for number in numbers]
    return _Join(False, (*equal, Condition(j, "missing", takes_gaps=True)) if None in values else tuple(equal))


def _level(value: Any, column: Column) -> int:
    for spelling in (MISSING_LEVEL,) if value is None else (str(value), f"{value}.0"):
        if spelling in column.levels:
            return column.levels.index(spelling)
    raise InputError(f"{column.name!r} has no level {value!r}; it has {listing(column.levels, 8)}.")


def _number(value: Any, column: Column) -> float:
    if column.kind != "date":
        if not isinstance(value, int | float):
            raise InputError(f"{column.name!r} holds numbers, and {value!r} is not one.")
        return float(value)
    if not isinstance(value, str) or not re.match(r"\d{4}-\d\d", value):
        raise InputError(f"{column.name!r} holds dates; write one as '2024-01-31', not {value!r}.")
    moment = pd.Timestamp(value)
    instant = Moments(np.array([moment.timestamp() / DAY]), np.array([0.0 if moment.tzinfo else np.nan]))
    return float(instant.on_changing_clock(column.clock_changes or ((0, column.utc_offset),))[0])


def _shortened(path: Path) -> Path:
    """A column's limits can turn missing values away themselves, which makes "is not missing" needless beside them."""
    limited = {each.column for each in path if each.operator in _COMPARISONS.values()}
    present = {each.column for each in path if each.operator == "not missing"}
    kept = (each for each in path if each.operator != "not missing" or each.column not in limited)
    return tuple(replace(each, takes_gaps=False) if each.column in present else each for each in kept)


def _disjoint_paths(formulas: list[_Formula], columns: list[Column]) -> list[list[Path]]:
    """For each formula and then the rest. One condition after another is asked, until the first match is known."""
    paths: list[list[Path]] = [[] for _ in range(len(formulas) + 1)]

    def decided(formula: _Formula, path: Path) -> bool | Condition:
        """Its truth for the rows on this path, or else a condition that it waits for."""
        if isinstance(formula, Condition):
            may_hold, may_fail = (can_hold((*path, side), columns) for side in (formula, formula.negated()))
            return formula if may_hold and may_fail else may_hold
        answers = [decided(part, path) for part in formula.parts]
        if any(answer is (not formula.needs_all) for answer in answers):
            return not formula.needs_all
        return next((answer for answer in answers if isinstance(answer, Condition)), formula.needs_all)

    waiting: list[Path] = [()]
    while waiting:
        path = waiting.pop()
        answers = (decided(formula, path) for formula in formulas)
        first, answer = next(((k, each) for k, each in enumerate(answers) if each is not False), (len(formulas), True))
        if isinstance(answer, Condition):
            waiting += [merged((*path, side)) for side in (answer.negated(), answer)]
        else:
            paths[first].append(_shortened(path))
        if sum(map(len, paths)) > _MOST_PATHS or len(columns_of([path])) > _MOST_COLUMNS:
            limits = f"over {_MOST_PATHS} cases, or over {_MOST_COLUMNS} columns to place one row"
            raise InputError(f"The segments need {limits}; simplify them.")
    return paths


def can_hold(path: Path, columns: list[Column]) -> bool:
    """Whether any row could meet all these conditions. Each column's levels and thresholds are tried, and NaN."""
    for j in columns_of([path]):
        own = [replace(each, column=0) for each in path if each.column == j]
        near = [np.nextafter(each.threshold, [-np.inf, each.threshold, np.inf]) for each in own]
        if not meets([own], np.append(range(len(columns[j].levels)) or near, np.nan)[:, None]).any():
            return False
    return True


def levels_meeting(condition: Condition, column: Column) -> list[str]:
    return list(compress(column.levels, condition.holds_for(np.arange(float(len(column.levels))))))
