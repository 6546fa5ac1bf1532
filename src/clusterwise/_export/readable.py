"""The default predictor's readable model as steps of a program."""

from clusterwise._auto.readable.effects import Axis, Curve, Effect
from clusterwise._auto.readable.model import Readable
from clusterwise._auto.readable.source import FIRST_WEEKDAY, HOUR_SLACK, YEAR, Source
from clusterwise._core.types import Floats
from clusterwise._export.program import Expression, broken_line, cases, clipped, total
from clusterwise._export.terms import ExportedTerms
from clusterwise._parts.conditions import Condition, Path
from clusterwise._parts.links import IDENTITY, LOG, LOG_RANGE


def segment(model: Readable, terms: ExportedTerms) -> Expression:
    branches = [(_path(path, terms), k) for k, paths in enumerate(model.rules) for path in paths]
    return terms.program.let("segment", cases(branches[:-1], branches[-1][1]))


def score(model: Readable, segment: Expression, terms: ExportedTerms) -> Expression:
    lines = [terms.linear(each.equation, model.design) for each in model.segments]
    equation = cases([(("=", segment, k), line) for k, line in enumerate(lines[:-1])], lines[-1])
    effects = [terms.program.let("effect", effect(each, terms)) for each in model.effects]
    return terms.program.let("score", total([equation, *effects]))


def mean(model: Readable, score: Expression, terms: ExportedTerms) -> Expression:
    if model.link == LOG:
        score = "exp", clipped(score, *LOG_RANGE)
    elif model.link != IDENTITY:
        score = "/", 1.0, ("+", 1.0, ("exp", ("-", 0.0, clipped(score, -700.0, 700.0))))
    return clipped(terms.program.let("mean", score), model.bounds.low, model.bounds.high)


def _path(path: Path, terms: ExportedTerms) -> Expression:
    return "all", *(_condition(condition, terms) for condition in path)


def _condition(condition: Condition, terms: ExportedTerms) -> Expression:
    value = terms.value(condition.column)
    at = condition.threshold
    if condition.operator in ("in", "not in"):
        known: Expression = "any", *(("=", value, level) for level in condition.levels)
        if condition.operator == "not in":
            known = "all", *(("any", ("<", value, level), (">", value, level)) for level in condition.levels)
    elif condition.operator == "missing":
        return "missing", value
    elif condition.operator == "not missing":
        known = "=", value, value
    else:
        known = (">=", at, value) if condition.operator == "<=" else (condition.operator, value, at)
    return ("any", known, ("missing", value)) if condition.takes_gaps else known


def effect(shared: Effect, terms: ExportedTerms) -> Expression:
    if isinstance(shared, Curve):
        return broken_line(_source(shared.source, terms), shared.x.tolist(), shared.y.tolist(), shared.gap)
    cells = [terms.program.let("cell", _cell(axis, terms)) for axis in shared.axes]
    return _lookup(cells, shared.effects)


def _lookup(cells: list[Expression], effects: Floats) -> Expression:
    position = cells[0] if len(cells) == 1 else ("+", ("*", cells[0], effects.shape[1]), cells[1])
    return "table", position, effects.ravel().tolist(), 0.0


def _cell(axis: Axis, terms: ExportedTerms) -> Expression:
    value = _source(axis.source, terms)
    points = list(enumerate(axis.points.tolist()))
    if axis.is_exact:
        return cases([(("=", value, point), cell) for cell, point in points], len(axis) - 1)
    ranges = [((">=", point, value), cell) for cell, point in points]
    return cases([(("missing", value), len(axis) - 1), *ranges], len(points))


def _source(source: Source, terms: ExportedTerms) -> Expression:
    value = terms.value(source.column)
    let = terms.program.let

    def remainder(number: Expression, divisor: float) -> Expression:
        number = let("count", number)
        return let(source.part, ("-", number, ("*", divisor, ("floor", ("/", number, divisor)))))

    if source.part == "is_missing":
        return let("gap", cases([(("missing", value), 1.0)], 0.0))
    if source.part == "day_of_year":
        return remainder(value, YEAR)
    if source.part == "weekday":
        return remainder(("+", ("floor", value), float(FIRST_WEEKDAY)), 7.0)
    if source.part == "hour":
        return remainder(("floor", ("+", ("*", value, 24.0), HOUR_SLACK)), 24.0)
    return value
