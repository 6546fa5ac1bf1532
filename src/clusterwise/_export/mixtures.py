"""The methods that mix their clusters' equations by memberships, as steps of a program."""

from typing import Any

import numpy as np

from clusterwise import families
from clusterwise._core.types import Floats
from clusterwise._cplr.attributes import FARTHEST, LEAST_MEMBERSHIP, MOST_CLASSES_PER_ROW, AttributeMixture
from clusterwise._cplr.bayesian_search import Clustering
from clusterwise._cplr.model import Preclustered
from clusterwise._data.space import MISSING_FLAG, Space
from clusterwise._export.program import (
    Expression,
    Program,
    cases,
    clipped,
    filled,
    flag,
    indicators,
    inverse,
    total,
)
from clusterwise._export.terms import ExportedTerms
from clusterwise._latent.families.joint import parts_of
from clusterwise._latent.families.linked import Linked, unlinked
from clusterwise._latent.model import Latent
from clusterwise._partition.interval import IntervalModel
from clusterwise._partition.model import Partitioned
from clusterwise._partition.typological import Typology
from clusterwise._parts.allocation.logit import Logit
from clusterwise._parts.allocation.memberships import Nearness, Prior, Rule, Vote
from clusterwise._parts.linear import Linear
from clusterwise._parts.links import LOG, LOGIT
from clusterwise._parts.model import Constant, Model
from clusterwise._storage.gated import Gate, Gated
from clusterwise.exceptions import InputError

_THROUGH_A_LINK = (
    families.Gaussian,
    families.StudentT,
    families.Gamma,
    families.Poisson,
    families.NegativeBinomial,
    families.Binomial,
    families.Bernoulli,
)


def mixed_predictions(
    model: Model, cluster: Expression, shares: list[Expression], terms: ExportedTerms
) -> list[Expression]:
    """For each target, the clusters' predictions weighted by the memberships."""
    rule = getattr(model.inner if isinstance(model, IntervalModel) else model, "rule", Rule()).name
    if rule == "random" or (isinstance(model, Latent) and model.structure.takes_offset):
        raise InputError("A random rule and an offset that is not computed from X cannot be exported.")
    weights = indicators(cluster, len(shares)) if rule == "hard" else shares
    blends = [
        terms.program.let("blend", total([("*", *pair) for pair in zip(weights, answers, strict=True)]))
        for answers in zip(*_cluster_predictions(model, terms), strict=True)
    ]
    return [clipped(blend, model.bounds.low, model.bounds.high) for blend in blends]


def memberships(model: Any, terms: ExportedTerms) -> list[Expression]:
    match model:
        case Preclustered() | Gated():
            return _allocated(model.allocation, terms) if len(model.equations) > 1 else [1.0]
        case Partitioned():
            shares = _allocated(model.allocation, terms, model.space)
            for lifts in model.lifts:
                factors = [terms.table(lifts.column, own[:-1], 1.0) for own in lifts.factors.T]
                shares = terms.program.shares([("*", *pair) for pair in zip(shares, factors, strict=True)])
            return shares
        case IntervalModel():
            return memberships(model.inner, terms)
        case Latent():
            return _allocated(model.allocation, terms, Space(model.design, model.structure.scaling))
        case Clustering():
            return _allocated(model.mixture, terms)
        case Typology():
            across = tuple(np.eye(len(each.axes)) - each.axes @ each.axes.T for each in model.subspaces)
            nearness = Nearness(np.array([each.centre for each in model.subspaces]), across, np.zeros(len(across)))
            scores = _nearness_scores(nearness, terms, Space(model.space.design, model.space.scaling))
            return indicators(terms.program.best([terms.program.let("score", score) for score in scores]), len(scores))
        case Constant():
            return [1.0]
    raise InputError(f"A {type(model).__name__} model cannot be exported.")


def _cluster_predictions(model: Model, terms: ExportedTerms) -> list[list[Expression]]:
    """By cluster, then by target."""
    equations = [equation for equation in model.equations if equation is not None]
    if len(equations) < len(model.equations):
        raise InputError(
            "Some clusters' models have no equation, so they cannot be exported; use a linear local model."
        )
    lines = [
        [terms.program.let("equation", terms.linear(line, model.design)) for line in each.by_target()]
        for each in equations
    ]
    match model:
        case Preclustered():
            return [[clipped(value, model.bounds.low, model.bounds.high)] for (value,) in lines]
        case IntervalModel():
            return [[(sign, centre, clipped(half, 0.0, None)) for sign in "-+"] for centre, half in lines]
        case Latent():
            return class_means(model, lines, terms)
    return lines


def _allocated(allocation: Any, terms: ExportedTerms, space: Space | None = None) -> list[Expression]:
    """`space` holds the coordinates of an allocation that has none of its own."""
    match allocation, space:
        case Prior(shares), _:
            return list(shares.tolist())
        case Gate(features, weights), _:
            values = [terms.program.let("feature", terms.feature(part)) for part in features.parts]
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
            return terms.program.softmax(_nearness_scores(allocation, terms, space))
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


def _nearness_scores(allocation: Nearness, terms: ExportedTerms, space: Space) -> list[Expression]:
    return [
        ("-", bias, total([("^", _on_space(axis, -centre @ axis, terms, space), 2.0) for axis in axes.T]))
        for centre, axes, bias in zip(allocation.centres, allocation.axes, allocation.biases.tolist(), strict=True)
    ]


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


def class_means(model: Latent, lines: list[list[Expression]], terms: ExportedTerms) -> list[list[Expression]]:
    """By class, then by target, from each class's equations."""
    structure = model.structure
    family = structure.likelihood.family
    offset = [filled(terms.formula(each.tree), 0.0) for each in structure.offsets]
    by_class = []
    for own, extras in zip(lines, structure.likelihood.layout.unpack(model.parameters)[1], strict=True):
        predictors = [total([line, *offset]) if m < family.n_mean_predictors else line for m, line in enumerate(own)]
        means = []
        for part in parts_of(family):
            means += _means(part.family, predictors[part.predictors], extras[part.extras], terms.program)
        by_class.append(means)
    return by_class


def _means(family: families.Family, predictors: list[Expression], extras: Floats, program: Program) -> list[Expression]:
    kind = type(unlinked(family))  # exactly: a subclass may have another mean
    if kind in _THROUGH_A_LINK and family.mean_link is not None:
        if isinstance(family, Linked) and np.isfinite(family.floor):
            predictors = [clipped(each, family.floor * family.unit, None) for each in predictors]
        return [inverse(family.mean_link, each, program) for each in predictors]
    if kind is families.Multinomial:
        return program.softmax([0.0, *predictors])
    if kind in (families.ZeroInflatedPoisson, families.ZeroInflatedNegativeBinomial):
        zero_odds = predictors[1] if len(predictors) > 1 else float(extras[0])
        return [("*", inverse(LOGIT, ("-", 0.0, zero_odds), program), inverse(LOG, predictors[0], program))]
    if kind is families.Ordinal and isinstance(family, families.Ordinal):
        thresholds = [0.0, *np.cumsum(np.exp(extras)).tolist()]
        below = [
            program.let("below", inverse(family.noise, ("-", each, predictors[0]), program)) for each in thresholds
        ]
        return [("-", upper, lower) for lower, upper in zip([0.0, *below], [*below, 1.0], strict=True)]
    if kind is families.Censored:
        raise InputError("A censored mean needs the normal distribution function, so it cannot be exported.")
    if kind is families.ConditionalLogit:
        raise InputError("A choice depends on the other rows of its set, so it cannot be exported.")
    raise InputError(f"The family {kind.__name__} is your own, so its mean cannot be exported.")
