"""The default predictor's correction as steps of a program. Its networks and trees stay data."""

from typing import Any

import numpy as np

from clusterwise._auto.correction.model import Correction
from clusterwise._auto.correction.network import Network
from clusterwise._auto.readable.effects import Curve
from clusterwise._auto.readable.model import Readable
from clusterwise._core.types import Floats
from clusterwise._export import readable
from clusterwise._export.memberships import feature
from clusterwise._export.program import Expression, broken_line, clipped, filled, picked, total
from clusterwise._export.terms import ExportedTerms
from clusterwise._parts.smoothing import Smooth
from clusterwise._parts.trees import Trees


def corrected_score(
    correction: Correction, model: Readable, segment: Expression, score: Expression, terms: ExportedTerms
) -> Expression:
    """As `Correction.score`, from the readable model's segment and score."""
    let = terms.program.let
    beyond = let("beyond", _score_beyond(model, correction.edges, segment, terms))
    bounded = clipped(("-", score, beyond), correction.span.low, correction.span.high)
    base = let("base", ("/", ("-", bounded, float(correction.centre)), float(correction.scale)))
    features = [let("f", feature(part, terms)) for part in correction.inputs.features.parts]
    features += [let("f", readable.effect(curve, terms)) for curve in correction.inputs.calendar]
    blend: list[Expression] = [("*", float(correction.kept), base)]
    for part in correction.parts:
        members = [let(part.name, _smoother(member, features)) for member in part.members]
        blend.append(("*", float(part.weight) / len(members), total(members)))
    level = float(correction.centre + correction.shift)
    return let("corrected", total([level, ("*", float(correction.scale), total(blend)), beyond]))


def _score_beyond(model: Readable, edges: Floats, segment: Expression, terms: ExportedTerms) -> Expression:
    curves = [each for each in model.effects if isinstance(each, Curve) and each.source.part == "value"]
    parts: list[Expression] = []
    for j in np.flatnonzero(np.isfinite(edges).any(axis=0)).tolist():
        cell = terms.cell(j)
        inside = terms.program.let("inside", clipped(cell, *edges[:, j]))
        slopes = [float(each.equation.coef[model.design.column == j].sum()) for each in model.segments]
        if any(slopes):
            parts.append(("*", picked(segment, slopes), filled(("-", cell, inside), 0.0)))
        for each in model.interactions:
            if slope := float(each.equation.coef[model.design.column == j].sum()):
                parts.append(readable.where(each.paths, ("*", slope, filled(("-", cell, inside), 0.0)), terms))
        for curve in curves:
            if curve.source.column == j and (curve.x[0] < edges[0, j] or curve.x[-1] > edges[1, j]):
                parts.append(("-", *(broken_line(at, curve.x, curve.y, 0.0) for at in (cell, inside))))
    return total(parts)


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
