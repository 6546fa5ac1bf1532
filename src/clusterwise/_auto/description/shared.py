"""The curves and tables that all segments share, as plain data."""

from typing import Any

from clusterwise._auto.readable.effects import Axis, Curve, Effect, Table
from clusterwise._auto.readable.model import Readable
from clusterwise._auto.readable.source import Source
from clusterwise._data.calendar import WEEKDAYS
from clusterwise._data.schema import Column
from clusterwise._summary.rule_text import level_text, value_text

_FUNCTIONS = {"day_of_year": "season", "weekday": "weekday", "hour": "hour", "is_missing": "gap"}


def effect_name(effect: Effect, columns: list[Column]) -> str:
    sources = [effect.source] if isinstance(effect, Curve) else [axis.source for axis in effect.axes]
    function = _FUNCTIONS.get(sources[0].part, "curve" if isinstance(effect, Curve) else "table")
    return f"{function}({', '.join(columns[source.column].name for source in sources)})"


def describe_effects(model: Readable, columns: list[Column]) -> dict[str, Any]:
    """A model without seasons or tables has no key for them."""
    described: dict[str, Any] = {"curves": []}
    for effect in model.effects:
        named = {"name": effect_name(effect, columns)}
        if isinstance(effect, Table):
            described.setdefault("tables", []).append(named | _table(effect, columns))
        else:
            kind = "curves" if effect.source.part == "value" else "seasons"
            points = {"column": columns[effect.source.column].name, "x": effect.x.tolist(), "y": effect.y.tolist()}
            described.setdefault(kind, []).append(named | points)
    return described


def _table(table: Table, columns: list[Column]) -> dict[str, Any]:
    axes = [
        {
            "column": columns[axis.source.column].name,
            "part": axis.source.part,
            "values" if axis.is_exact else "upper_ends": _points(axis, columns[axis.source.column]),
            "labels": _labels(axis, columns[axis.source.column]),
        }
        for axis in table.axes
    ]
    return {"axes": axes, "effects": table.effects.tolist()}


def _points(axis: Axis, column: Column) -> list[Any]:
    if column.levels:
        return [column.levels[int(point)] for point in axis.points]
    return list(axis.points.tolist())


def _labels(axis: Axis, column: Column) -> list[str]:
    """One for each cell, and the last for the rest."""
    points = [_point_text(axis.source, point, column) for point in axis.points.tolist()]
    if axis.is_exact:
        return [*points, "present" if axis.source.part == "is_missing" else "other"]
    return [*(f"up to {point}" for point in points), f"over {points[-1]}", "missing"]


def _point_text(source: Source, point: float, column: Column) -> str:
    if source.part == "is_missing":
        return "missing"
    if source.part == "weekday":
        return WEEKDAYS[int(point)]
    if source.part == "hour":
        return f"{point:02.0f}:00"
    return level_text(column.levels[int(point)]) if column.levels else value_text(point, column)
