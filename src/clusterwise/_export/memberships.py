"""Each kind of allocation as steps of a program."""

from typing import Any

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._cplr.attributes import FARTHEST, LEAST_MEMBERSHIP, MOST_CLASSES_PER_ROW, AttributeMixture
from clusterwise._data.space import MISSING_FLAG, Space
from clusterwise._export.program import Expression, Program, broken_line, cases, clipped, filled, flag, total
from clusterwise._export.terms import ExportedTerms
from clusterwise._parts.allocation.logit import Logit
from clusterwise._parts.allocation.memberships import Nearness, Prior, Vote
from clusterwise._parts.features import LevelFeature, MissingFlag, NumberFeature
from clusterwise._parts.linear import Linear
from clusterwise._storage.gated import Gate
from clusterwise.exceptions import InputError


def memberships(allocation: Any, terms: ExportedTerms, space: Space | None = None) -> list[Expression]:
    """`space` holds the coordinates of an allocation that has none of its own."""
    match allocation, space:
        case Prior(shares), _:
            return list(shares.tolist())
        case Gate(features, weights), _:
            values = [terms.program.let("feature", feature(part, terms)) for part in features.parts]
            sums = [
                [("*", weight, value) for weight, value in zip(own, values, strict=False)] + own[-1:]
                for own in weights.T.tolist()
            ]
            return terms.program.softmax(list(map(total, sums)))
        case AttributeMixture(), _:
            return _mixture(allocation, terms)
        case Logit(weights), Space() as space:
            return terms.program.softmax([_on_space(own[:-1], own[-1], terms, space) for own in weights.T])
        case Nearness(), Space() as space:
            return terms.program.softmax(nearness_scores(allocation, terms, space))
        case Vote(), _:
            raise InputError(
                "These memberships come from training rows, which are never exported; fit with allocation 'logistic'."
            )
    raise InputError("These memberships come from another library's clusterer, which cannot be exported.")


def _on_space(weights: Floats, bias: float, terms: ExportedTerms, space: Space) -> Expression:
    own, of_missing = np.split(weights, [len(weights) - len(space.flagged)])
    indicators = [
        flag(("missing", terms.value(j)), MISSING_FLAG * weight)
        for j, weight in zip(space.flagged, of_missing.tolist(), strict=True)
    ]
    return total([terms.linear(Linear(own, bias).on_raw_terms(space), space.design), *indicators])


def nearness_scores(allocation: Nearness, terms: ExportedTerms, space: Space) -> list[Expression]:
    return [
        ("-", bias, total([("^", _on_space(axis, -centre @ axis, terms, space), 2.0) for axis in axes.T]))
        for centre, axes, bias in zip(allocation.centres, allocation.axes, allocation.biases.tolist(), strict=True)
    ]


def feature(part: NumberFeature | MissingFlag | LevelFeature, terms: ExportedTerms) -> Expression:
    if isinstance(part, LevelFeature):
        return terms.table(part.column, part.table[:-1], part.table[-1])
    if isinstance(part, MissingFlag):
        return "-", flag(("missing", terms.value(part.column))), part.share
    return broken_line(terms.value(part.column), part.knots, part.heights, part.fill)


def _conditional_log_densities(
    reals: list[Expression], mean: Floats, slopes: Floats, left: Floats, program: Program
) -> list[Expression]:
    """Each value's log density given those before it, or 0 if it is missing."""
    offsets: dict[int, Expression] = {}
    variances: dict[int, Expression] = {}
    scores = []
    for j, value in enumerate(reals):
        earlier = np.flatnonzero(slopes[j]).tolist()
        expected = total([("*", slopes[j, i], offsets[i]) for i in earlier])
        variance = total([left[j], *(("*", slopes[j, i] ** 2, variances[i]) for i in earlier)])
        offset = "-", value, mean[j]
        if slopes[:, j].any():
            offsets[j] = program.let("offset", filled(offset, expected))
            variances[j] = program.let("variance", cases([(("missing", value), variance)], 0.0))
        square = "/", ("^", ("-", offset, expected), 2.0), variance
        scores.append(filled(("*", -0.5, ("+", square, ("log", variance))), 0.0))
    return scores


def _mixture(mixture: AttributeMixture, terms: ExportedTerms) -> list[Expression]:
    attributes = mixture.attributes
    classes = mixture.classes
    program = terms.program
    scores: list[list[Expression]] = [[weight] for weight in np.log(classes.weights).tolist()]
    reals = []
    for a, j in enumerate(attributes.real.tolist()):
        value = (
            ("log", clipped(terms.value(j), attributes.lowest[a] / 2, None))
            if attributes.in_logs[a]
            else terms.value(j)
        )
        value = program.let(
            "real", clipped(("/", ("-", value, attributes.centre[a]), attributes.scale[a]), -FARTHEST, FARTHEST)
        )
        reals.append(value)
    for score, mean, slopes, left in zip(scores, classes.means, *classes.chains(), strict=True):
        score += _conditional_log_densities(reals, mean, slopes, left, program)
    tests = [
        [
            ("missing", terms.value(j)) if np.isnan(choice) else ("=", terms.value(j), choice)
            for choice in choices.tolist()
        ]
        for j, choices in zip(attributes.discrete.tolist(), attributes.choices, strict=True)
    ]
    tests += [
        [("known", terms.value(j)), ("missing", terms.value(j))]
        for j in attributes.real[attributes.incomplete].tolist()
    ]
    for score, logs in zip(scores, map(iter, np.log(classes.probabilities).tolist()), strict=True):
        score += [cases([(test, next(logs)) for test in own], 0.0) for own in tests]
    shares = program.softmax(list(map(total, scores)))
    kept = []
    for share in shares:
        rank = total([flag((">", other, share)) for other in shares] if len(shares) > MOST_CLASSES_PER_ROW else [])
        kept.append(cases([(("all", (">=", share, LEAST_MEMBERSHIP), ("<", rank, MOST_CLASSES_PER_ROW)), share)], 0.0))
    return program.shares(kept)
