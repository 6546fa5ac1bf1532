"""Keeping a slope right where its input goes with the effects of a column's levels, as prices go with products."""

import numpy as np

from clusterwise._auto.readable.effects import Axis
from clusterwise._auto.search.request import Request
from clusterwise._auto.search.search import Search
from clusterwise._auto.search.system import System
from clusterwise._auto.search.terms import Flag, LevelMean, Placed, Slope, column_of
from clusterwise._core.types import Floats, Integers
from clusterwise._parts.level_effects import CLEAR_CONFOUNDING, level_means, may_be_confounded

_BATCH = 32  # candidates that are scored at once, and that go on after the first round
_MOST_TERMS = 12  # each costs a fit, and the first few take up nearly all the bias
_LEAST_LEVELS = 8  # fewer have so many rows each that effects which matter are hardly shrunk


def add_level_means(search: Search) -> None:
    """One at a time, the means by level of the inputs that the model clearly lacks."""
    system = search.system
    candidates = [] if search.is_wide else _candidates(system, search.X, search.request)
    price = CLEAR_CONFOUNDING + 2 * np.log(max(len(candidates), 1))
    for _ in range(_MOST_TERMS):
        batches = (candidates[at : at + _BATCH] for at in range(0, len(candidates), _BATCH))
        scores = [system.squared_scores(np.array([term(search.X) for term in batch])) for batch in batches]
        excess = np.concatenate([[], *scores]).round(6) - price
        candidates = [candidates[at] for at in np.argsort(-excess, kind="stable")[:_BATCH] if excess[at] > 0]
        if not candidates:
            return
        search.add([Placed(candidates.pop(0))])
        system.solve(tuning_steps=2)


def _candidates(system: System, X: Floats, request: Request) -> list[LevelMean]:
    present = {(each.term.axis.source, each.term.of) for each in system.terms if isinstance(each.term, LevelMean)}
    candidates = []
    for axis, cells, penalty in _shrunken_columns(system, X):
        is_nominal = axis.source.column in request.nominal
        for placed, values in zip(system.terms, system.values, strict=True):
            term = placed.term
            if placed.family != "slopes" or not isinstance(term, Slope | Flag) or (axis.source, term) in present:
                continue
            if isinstance(term, Flag) and term.source.part != "value":
                continue
            if may_be_confounded(values, cells, system.curvature, penalty):
                means = level_means(values, cells, system.objective.weight, len(axis))
                may_guess = is_nominal and request.curves and column_of(term) not in request.monotone
                candidates.append(LevelMean(axis, term, np.append(means[:-1], 0), may_guess))
    return candidates


def _shrunken_columns(system: System, X: Floats) -> list[tuple[Axis, Integers, float]]:
    """Each with its rows' cells and its penalty, whether its effects are kept as a table or as terms."""
    found = [(table.key[0], table.cells, table.penalty) for table in system.tables if len(table.key) == 1]
    flags = {each.family: each.term for each in system.terms if each.is_level and isinstance(each.term, Flag)}
    for flag in flags.values():
        if flag.source.part == "value" and len(flag.known) >= _LEAST_LEVELS:
            axis = Axis(flag.source, np.array(flag.known), is_exact=True)
            found.append((axis, axis.cells(X), system.penalty(flag.source)))
    return found
