"""The default predictor as steps of a program: its rules, its terms and its correction."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from clusterwise._auto.correction.model import Correction, Network
from clusterwise._auto.model import Auto
from clusterwise._auto.readable import Readable
from clusterwise._auto.terms import Axis, Curve, EffectTable, Line, Source, Term
from clusterwise._core.types import Floats
from clusterwise._data.schema import Extract
from clusterwise._export.program import Expression, broken_line, cases, clipped, filled, flag, inverse, picked, total
from clusterwise._export.terms import ExportedTerms
from clusterwise._parts.conditions import EVERYWHERE, Condition, Path, Paths
from clusterwise._parts.smoothing import Smooth
from clusterwise._parts.trees import Trees


def segment_of(rules: Sequence[Paths], terms: ExportedTerms) -> Expression:
    if len(rules) == 1:
        return 0
    branches = [(_path(path, terms), k) for k, paths in enumerate(rules) for path in paths]
    return terms.program.let("segment", cases(branches, 0))


def _score(model: Readable, segment: Expression, terms: ExportedTerms) -> Expression:
    """As it is printed: an equation and curves for each segment, the shared curves and tables, and the interactions."""
    let = terms.program.let

    def effects(listed: list[Term]) -> list[Expression]:
        return [
            let(f"effect of {' and '.join(terms.columns[j].name for j in each.columns)}", _term(each, terms))
            for each in listed
        ]

    own = [
        total([_equation(model, each.conditions, terms), *effects(model.own_effects(each))]) for each in model.segments
    ]
    parts = [let("equation", picked(segment, own)), *effects(model.effects())]
    for rule in model.interactions:
        added = total([_equation(model, (rule,), terms), *effects(model.effects([rule]))])
        parts.append(let("interaction", _where(rule, added, terms)))
    return let("score", total(parts))


def _equation(model: Readable, conditions: Sequence[Paths], terms: ExportedTerms) -> Expression:
    """The slopes that read a column as it is are written in its own units."""
    own = [each for each in model.terms if each.condition in conditions and model.is_in_equation(each)]
    special = [each for each in own if isinstance(each.basis, Line) and each.basis.source != Source(each.columns[0])]
    plain = replace(model, terms=tuple(each for each in own if each not in special)).equation(conditions)
    return total([terms.linear(plain, model.design), *(_term(each, terms) for each in special)])


def _where(paths: Paths, value: Expression, terms: ExportedTerms) -> Expression:
    return value if paths == EVERYWHERE else cases([(_path(path, terms), value) for path in paths], 0.0)


def prediction(model: Auto, segment: Expression, terms: ExportedTerms) -> Expression:
    readable = model.readable
    score = _score(readable, segment, terms)
    if model.correction is not None:
        score = _corrected_score(model.correction, readable, score, terms)
    unbounded = terms.program.let("mean", inverse(readable.link, score, terms.program))
    return clipped(unbounded, readable.bounds.low, readable.bounds.high)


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


def _term(each: Term, terms: ExportedTerms, cell: Expression = None) -> Expression:
    """A line or a curve may be given a `cell` to read in place of its column's."""
    match each.basis:
        case Line(source, centre):
            return "*", float(each.heights[0]), filled(("-", _source(source, terms, cell), centre), 0.0)
        case Curve(source, x):
            return broken_line(_source(source, terms, cell), x, each.heights, 0.0)
        case EffectTable(axes) as table:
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


def _corrected_score(correction: Correction, model: Readable, score: Expression, terms: ExportedTerms) -> Expression:
    """The readable score plus the correction, whose networks and trees stay data."""
    let = terms.program.let
    given = [_where(each.condition, _term(each, terms), terms) for each in model.given.terms]
    shrunk = let("shrunk", ("-", score, total([model.intercept, *given, *_beyond(model, correction.edges, terms)])))
    features = [let("f", terms.feature(part)) for part in correction.inputs.features.parts]
    features += [let("f", _term(curve, terms)) for curve in correction.inputs.calendar]
    kept = "*", float(correction.kept), clipped(shrunk, correction.span.low, correction.span.high)
    added: list[Expression] = [float(correction.shift), ("-", kept, shrunk)]
    for part in correction.parts:
        members = [let(part.name, _smoother(member, features)) for member in part.members]
        added.append(("*", float(correction.scale * part.weight) / len(members), total(members)))
    return let("corrected", total([score, *added]))


def _beyond(model: Readable, edges: Floats, terms: ExportedTerms) -> list[Expression]:
    """The parts of `Readable.score_beyond`."""
    inside = cache(lambda j: terms.program.let("inside", clipped(terms.cell(j), *edges[:, j])))
    parts = []
    for each in model.trends:
        if np.isfinite(edges[:, each.columns[0]]).any():
            excess = "-", _term(each, terms), _term(each, terms, inside(each.columns[0]))
            parts.append(_where(each.condition, excess, terms))
    return parts


def _smoother(member: Smooth, features: list[Expression]) -> Expression:
    if isinstance(member, Network):
        # A hidden layer's last unit is the constant, whose weights are never used.
        hidden = [matrix[:, :-1].T.tolist() for matrix in member.weights[:-1]]
        return "network", [*hidden, member.weights[-1].T.tolist()], *features
    assert isinstance(member, Trees)
    return "trees", [_node(member, tree, 0) for tree in range(len(member.value))], *features


def _node(trees: Trees, tree: int, node: int) -> Any:
    """A leaf's value, or a feature, a threshold, and the nodes for values up to it and above it."""
    child = int(trees.child[tree, node])
    if child == 0:
        return float(trees.value[tree, node])
    position = int(trees.feature[tree, node])
    threshold = float(trees.edges[position][trees.threshold[tree, node]])
    return [position, threshold, _node(trees, tree, child), _node(trees, tree, child + 1)]
