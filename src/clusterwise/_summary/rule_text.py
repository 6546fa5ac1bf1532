"""Rules in the user's own names and units, as text and as data."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from clusterwise._data.schema import MISSING_LEVEL, Column
from clusterwise._parts.conditions import Condition, Path
from clusterwise._summary.results import ClusterRule
from clusterwise._summary.words import MOST_LISTED


def describe_rule(
    rule: ClusterRule, columns: list[Column], is_exact: bool = False, binary: Sequence[int] = ()
) -> dict[str, Any]:
    """An exact rule is the model itself, where any other is a guess at which rows a cluster has."""
    text, in_full = (rule_text(rule.paths, columns, is_exact, full, binary) for full in (False, True))
    return {
        "text": text,
        **({"full_text": in_full} if in_full != text else {}),
        "any_of": [[_as_data(each, columns[each.column], is_exact) for each in path] for path in rule.paths],
        "agreement": rule.agreement,
        "precision": rule.precision,
        "recall": rule.recall,
        "helps": rule.helps,
        **({"exact": True} if is_exact else {}),
    }


def _as_data(condition: Condition, column: Column, is_exact: bool) -> dict[str, Any]:
    data: dict[str, Any] = {"column": column.name, "operator": condition.operator}
    if condition.operator in ("in", "not in"):
        data["value"] = [column.levels[level] for level in condition.levels]
    elif not condition.operator.endswith("missing"):
        is_date = is_exact and column.kind == "date"
        data["value"] = value_text(condition.threshold, column) if is_date else condition.threshold
    if is_exact or condition.takes_gaps:
        data["takes_gaps"] = condition.takes_gaps
    return data


def level_text(level: str) -> str:
    return "(missing)" if level == MISSING_LEVEL else level


def value_text(value: float, column: Column) -> str:
    if column.kind == "date":
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(value * 86_400))
        return moment.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return f"{value:.15g}"


def _condition_text(condition: Condition, column: Column, is_exact: bool, full: bool, only_value: float | None) -> str:
    if condition.operator == "missing" and column.levels:
        return f"{column.name} is new or too rare to be listed"
    if condition.operator.endswith("missing"):
        return f"{column.name} is {condition.operator}"
    if condition.operator in ("in", "not in"):
        return _levels_text(condition, column, is_exact, full)
    text = f"{column.name} {condition.operator} {value_text(condition.threshold, column)}"
    if only_value is not None:
        text = f"{column.name} = {value_text(only_value, column)}"
    return f"({text} or missing)" if condition.takes_gaps and column.n_missing else text


def _levels_text(condition: Condition, column: Column, is_exact: bool, full: bool) -> str:
    """Only a rule that is a guess may be turned round, as that changes what an unseen level meets."""
    levels = list(condition.levels)
    negated = condition.operator == "not in"
    others = sorted(set(range(len(column.levels))).difference(levels))
    if not is_exact and 0 < len(others) < len(levels):
        levels = others
        negated = not negated
    names = [level_text(column.levels[level]) for level in levels]
    if len(names) == 1:
        return f"{column.name} {'is not' if negated else '='} {names[0]}"
    shown = [f'"{name}"' if "," in name else name for name in names[: None if full else MOST_LISTED]]
    if len(names) > len(shown):
        shown.append(f"and {len(names) - len(shown):,} more")
    return f"{column.name} {'not in' if negated else 'in'} {{{', '.join(shown)}}}"


def _only_value(condition: Condition, path: Path, column: Column, is_binary: bool) -> float | None:
    """The one number that a limit leaves of a binary column, or together with the opposite limit."""
    same = {each.operator for each in path if (each.column, each.threshold) == (condition.column, condition.threshold)}
    if {"<=", ">="} <= same:
        return condition.threshold
    ends = np.array([column.low, column.high])
    left = ends[replace(condition, column=0).holds(ends[:, None])]
    return float(left[0]) if is_binary and len(left) == 1 else None


def _path_text(path: Path, columns: list[Column], is_exact: bool, full: bool, binary: Sequence[int]) -> str:
    texts = []
    for step in path:
        column = columns[step.column]
        only_value = _only_value(step, path, column, step.column in binary)
        texts.append(_condition_text(step, column, is_exact, full, only_value))
    return " AND ".join(dict.fromkeys(texts))


def rule_text(
    paths: Sequence[Path], columns: list[Column], is_exact: bool = False, full: bool = False, binary: Sequence[int] = ()
) -> str:
    """Unless `full`, a long set of levels is cut short. The `binary` columns hold only the two ends of their range."""
    texts = [_path_text(path, columns, is_exact, full, binary) for path in paths]
    if not all(texts):
        return "any row"
    if len(texts) > 1:
        return " OR ".join(f"({text})" if len(path) > 1 else text for text, path in zip(texts, paths, strict=True))
    return texts[0] if texts else "no row"
