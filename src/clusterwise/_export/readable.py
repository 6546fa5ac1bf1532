"""The default predictor's readable model as steps of a program."""

import math
from collections.abc import Sequence
from dataclasses import replace

from clusterwise._auto.readable import Readable
from clusterwise._auto.terms import Axis, Curve, Line, Source, Table, Term
from clusterwise._core.types import Floats
from clusterwise._data.schema import Extract
from clusterwise._export.links import inverse
from clusterwise._export.program import Expression, broken_line, cases, clipped, filled, flag, picked, total
from clusterwise._export.terms import ExportedTerms
from clusterwise._parts.conditions import Condition, Path, Paths


def segment(model: Readable, terms: ExportedTerms) -> Expression:
    if len(model.rules) == 1:
        return 0
    branches = [(_path(path, terms), k) for k, paths in enumerate(model.rules) for path in paths]
    return terms.program.let("segment", cases(branches, 0))


def score(model: Readable, segment: Expression, terms: ExportedTerms) -> Expression:
    """As it is printed: an equation and curves for each segment, the shared curves and tables, and the interactions."""
    let = terms.program.let

    def effects(listed: list[Term]) -> list[Expression]:
        return [
            let(f"effect of {' and '.join(terms.columns[j].name for j in each.columns)}", term(each, terms))
            for each in listed
        ]

    own = [
        total([_equation(model, each.conditions, terms), *effects(model.own_effects(each))]) for each in model.segments
    ]
    parts = [let("equation", picked(segment, own)), *effects(model.effects())]
    for rule in model.interactions:
        added = total([_equation(model, (rule,), terms), *effects(model.effects([rule]))])
        parts.append(let("interaction", where(rule, added, terms)))
    return let("score", total(parts))


def _equation(model: Readable, conditions: Sequence[Paths], terms: ExportedTerms) -> Expression:
    """The slopes that read a column as it is are written in its own units."""
    own = [each for each in model.terms if each.condition in conditions and model.is_in_equation(each)]
    special = [each for each in own if isinstance(each.basis, Line) and each.basis.source != Source(each.columns[0])]
    plain = replace(model, terms=tuple(each for each in own if each not in special)).equation(conditions)
    return total([terms.linear(plain, model.design), *(term(each, terms) for each in special)])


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


def term(each: Term, terms: ExportedTerms, cell: Expression = None) -> Expression:
    """A line or a curve may be given a `cell` to read in place of its column's."""
    match each.basis:
        case Line(source, centre):
            return "*", float(each.heights[0]), filled(("-", _source(source, terms, cell), centre), 0.0)
        case Curve(source, x):
            return broken_line(_source(source, terms, cell), x, each.heights, 0.0)
        case Table(axes) as table:
            return _table(
                [(axis, _source(axis.source, terms)) for axis in axes], each.heights.reshape(table.shape), terms
            )
    return float(each.heights[0])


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


def _source(source: Source, terms: ExportedTerms, cell: Expression = None) -> Expression:
    name = terms.columns[source.column].name
    cell = cell or terms.cell(source.column)
    if far := source.without:
        tests = [*(("=", cell, code) for code in far.codes), ("<", cell, far.low), (">", cell, far.high)]
        cell = terms.program.let(
            f"usual {name}", cases([(test, None) for test in tests if math.isfinite(test[2])], cell)
        )
    if source.part == "is_missing":
        return terms.program.let(f"is_missing of {name}", flag(("missing", cell)))
    if source.part == "log":
        return terms.program.let(f"log of {name}", ("log", clipped(cell, source.floor, None)))
    return cell if source.part == "value" else terms.place_in(source.part, source.column)
