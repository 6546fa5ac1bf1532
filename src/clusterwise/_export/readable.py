"""The default predictor's readable model as steps of a program."""

from collections.abc import Sequence

from clusterwise._auto.readable.effects import Axis, Curve, Effect
from clusterwise._auto.readable.model import Readable
from clusterwise._auto.readable.source import Source
from clusterwise._core.types import Floats
from clusterwise._data.schema import Extract
from clusterwise._export.links import inverse
from clusterwise._export.program import Expression, broken_line, cases, clipped, flag, picked, total
from clusterwise._export.terms import ExportedTerms
from clusterwise._parts.conditions import Condition, Path


def segment(model: Readable, terms: ExportedTerms) -> Expression:
    if len(model.rules) == 1:
        return 0
    branches = [(_path(path, terms), k) for k, paths in enumerate(model.rules) for path in paths]
    return terms.program.let("segment", cases(branches, 0))


def score(model: Readable, segment: Expression, terms: ExportedTerms) -> Expression:
    let = terms.program.let
    equation = let("equation", picked(segment, [terms.linear(each.equation, model.design) for each in model.segments]))
    effects = []
    for each in model.effects:
        names = " and ".join(terms.columns[j].name for j in each.columns)
        effects.append(let(f"effect of {names}", effect(each, terms)))
    for added in model.interactions:
        effects.append(let("interaction", where(added.paths, terms.linear(added.equation, model.design), terms)))
    return let("score", total([equation, *effects]))


def where(paths: Sequence[Path], value: Expression, terms: ExportedTerms) -> Expression:
    return cases([(_path(path, terms), value) for path in paths], 0.0)


def mean(model: Readable, score: Expression, terms: ExportedTerms) -> Expression:
    unbounded = terms.program.let("mean", inverse(model.link, score, terms.program))
    return clipped(unbounded, model.bounds.low, model.bounds.high)


def _path(path: Path, terms: ExportedTerms) -> Expression:
    return "all", *(_condition(condition, terms) for condition in path)


def _condition(condition: Condition, terms: ExportedTerms) -> Expression:
    cell = terms.cell(condition.column)
    known: Expression
    if condition.operator == "missing":
        return "missing", cell
    if condition.operator == "not missing":
        known = "known", cell
    elif condition.operator in ("in", "not in"):
        known = condition.operator, cell, terms.names(condition.column, condition.levels)
        if isinstance(terms.columns[condition.column], Extract):  # a weekday, which is held as its number
            others = [day for day in range(7) if day not in condition.levels]
            days = condition.levels if condition.operator == "in" else others
            known = "any", *(("=", cell, float(day)) for day in days)
    else:
        known = condition.operator, cell, float(condition.threshold)
    return ("any", known, ("missing", cell)) if condition.takes_gaps else known


def effect(shared: Effect, terms: ExportedTerms) -> Expression:
    if isinstance(shared, Curve):
        return broken_line(_source(shared.source, terms), shared.x, shared.y, shared.gap)
    return _table([(axis, _source(axis.source, terms)) for axis in shared.axes], shared.effects, terms)


def _table(axes: Sequence[tuple[Axis, Expression]], effects: Floats, terms: ExportedTerms) -> Expression:
    """Each axis comes with the value that it reads."""
    if not axes:
        return float(effects)
    axis, value = axes[0]
    *inner, last = (_table(axes[1:], row, terms) for row in effects)
    points = axis.points.tolist()
    if not axis.is_exact:
        ranges = [(("<=", value, point), row) for point, row in zip(points, inner, strict=False)]
        return cases([(("missing", value), last), *ranges], inner[-1])
    if not terms.columns[axis.source.column].levels or axis.source.part != "value":
        return cases([(("=", value, point), row) for point, row in zip(points, inner, strict=True)], last)
    rows = {name: row for name, row in zip(terms.names(axis.source.column, points), inner, strict=True) if row != last}
    if rows and len(axes) == 1:
        return "table", value, rows, last
    return cases([(("in", value, [name]), row) for name, row in rows.items()], last)


def _source(source: Source, terms: ExportedTerms) -> Expression:
    cell = terms.cell(source.column)
    if source.part == "is_missing":
        return terms.program.let(f"is_missing of {terms.columns[source.column].name}", flag(("missing", cell)))
    return cell if source.part == "value" else terms.place_in(source.part, source.column)
