"""Curves and tables as plain data."""

from typing import Any

from clusterwise._auto.description.drivers import value_words
from clusterwise._auto.terms import Axis, Curve, Table, Term
from clusterwise._data.calendar import WEEKDAYS
from clusterwise._data.schema import Column


def effect_name(effect: Term, columns: list[Column]) -> str:
    functions = {"day_of_year": "season", "weekday": "weekday", "hour": "hour", "is_missing": "gap"}
    function = functions.get(effect.basis.sources[0].part, "curve" if isinstance(effect.basis, Curve) else "table")
    return f"{function}({', '.join(columns[j].name for j in effect.columns)})"


def describe_effects(effects: list[Term], columns: list[Column]) -> dict[str, Any]:
    """Without seasons or tables there is no key for them."""
    described: dict[str, Any] = {"curves": []}
    for effect in effects:
        named = {"name": effect_name(effect, columns)}
        match effect.basis:
            case Table(axes) as table:
                heights = effect.heights.reshape(table.shape).tolist()
                cells = {"axes": [_axis(axis, columns[axis.source.column]) for axis in axes], "effects": heights}
                described.setdefault("tables", []).append(named | cells)
            case Curve(source, x):
                points = {"column": columns[source.column].name, "x": x.tolist(), "y": effect.heights.tolist()}
                described.setdefault("curves" if source.part == "value" else "seasons", []).append(named | points)
    return described


def _axis(axis: Axis, column: Column) -> dict[str, Any]:
    points = [column.levels[int(point)] for point in axis.points] if column.levels else axis.points.tolist()
    kind = "values" if axis.is_exact else "upper_ends"
    return {"column": column.name, "part": axis.source.part, kind: points, "labels": _labels(axis, column)}


def _labels(axis: Axis, column: Column) -> list[str]:
    """One for each cell, and the last for the rest."""
    if axis.source.part == "is_missing":
        return ["missing", "present"]
    if axis.source.part == "weekday":
        points = [WEEKDAYS[int(point)] for point in axis.points]
    else:
        points = [f"{at:02.0f}:00" if axis.source.part == "hour" else value_words(at, column) for at in axis.points]
    if axis.is_exact:
        return [*points, "other"]
    return [*(f"up to {point}" for point in points), f"over {points[-1]}", "missing"]
