"""The default predictor's correction as steps of a program. Its networks and trees stay data."""

from functools import cache
from typing import Any

import numpy as np

from clusterwise._auto.correction.model import Correction, Network
from clusterwise._auto.readable import Readable
from clusterwise._auto.terms import Term
from clusterwise._core.types import Floats
from clusterwise._export import readable
from clusterwise._export.memberships import feature
from clusterwise._export.program import Expression, clipped, total
from clusterwise._export.terms import ExportedTerms
from clusterwise._parts.conditions import EVERYWHERE
from clusterwise._parts.smoothing import Smooth
from clusterwise._parts.trees import Trees


def corrected_score(correction: Correction, model: Readable, score: Expression, terms: ExportedTerms) -> Expression:
    """The readable score plus what `Correction` adds to it."""
    let = terms.program.let
    given = [_where_it_counts(each, readable.term(each, terms), terms) for each in model.given.terms]
    shrunk = let("shrunk", ("-", score, total([model.intercept, *given, *_beyond(model, correction.edges, terms)])))
    features = [let("f", feature(part, terms)) for part in correction.inputs.features.parts]
    features += [let("f", readable.term(curve, terms)) for curve in correction.inputs.calendar]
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
            excess = "-", readable.term(each, terms), readable.term(each, terms, inside(each.columns[0]))
            parts.append(_where_it_counts(each, excess, terms))
    return parts


def _where_it_counts(term: Term, value: Expression, terms: ExportedTerms) -> Expression:
    return value if term.condition == EVERYWHERE else readable.where(term.condition, value, terms)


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
