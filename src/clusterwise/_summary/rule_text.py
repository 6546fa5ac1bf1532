"""Rules in the user's own names and units, as text and as data."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from clusterwise._data.schema import MISSING_LEVEL, Column
from clusterwise._parts.conditions import Condition, Path
from clusterwise._summary.results import ClusterRule

_MOST_LEVELS_SHOWN = 8  # a longer list no longer reads as one condition


def describe_rule(rule: ClusterRule, columns: list[Column]) -> dict[str, Any]:
    return {
        "text": rule_text(rule.paths, columns),
        "any_of": [[_as_data(condition, columns[condition.column]) for condition in path] for path in rule.paths],
        "agreement": rule.agreement,
        "precision": rule.precision,
        "recall": rule.recall,
        "helps": rule.helps,
    }


def _as_data(condition: Condition, column: Column) -> dict[str, Any]:
    data: dict[str, Any] = {"column": column.name, "operator": condition.operator}
    if condition.operator in ("in", "not in"):
        data["value"] = [column.levels[level] for level in condition.levels]
    elif condition.operator != "missing":
        data["value"] = condition.threshold
    return data


def level_text(level: str) -> str:
    return "(missing)" if level == MISSING_LEVEL else level


def value_text(value: float, column: Column) -> str:
    if column.kind == "date":
        moment = datetime(1970, 1, 1) + timedelta(days=value)
        return moment.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return f"{value:.15g}"


def _condition_text(condition: Condition, column: Column) -> str:
    if condition.operator == "missing":
        return f"{column.name} is missing"
    if condition.operator != "in":
        return f"{column.name} {condition.operator} {value_text(condition.threshold, column)}"
    others = [level for level in range(len(column.levels)) if level not in condition.levels]
    negated = 0 < len(others) < len(condition.levels)
    names = [level_text(column.levels[level]) for level in (others if negated else condition.levels)]
    if len(names) == 1:
        return f"{column.name} {'is not' if negated else '='} {names[0]}"
    shown = [f'"{name}"' if "," in name else name for name in names[:_MOST_LEVELS_SHOWN]]
    if len(names) > len(shown):
        shown.append(f"and {len(names) - len(shown):,} more")
    return f"{column.name} {'not in' if negated else 'in'} {{{', '.join(shown)}}}"


def rule_text(paths: Sequence[Path], columns: list[Column]) -> str:
    texts = [" AND ".join(_condition_text(step, columns[step.column]) for step in path) for path in paths]
    if not all(texts):
        return "any row"
    if len(texts) > 1:
        return " OR ".join(f"({text})" if len(path) > 1 else text for text, path in zip(texts, paths, strict=True))
    return texts[0] if texts else "no row"
