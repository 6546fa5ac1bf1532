"""Each kind of fitted model as a program."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clusterwise._auto.labels.model import Labels
from clusterwise._auto.model import Auto
from clusterwise._base.fitting import Fit
from clusterwise._cplr.bayesian_search import Clustering
from clusterwise._cplr.model import Preclustered
from clusterwise._data.labels import plain_labels
from clusterwise._data.space import Space
from clusterwise._effect.model import EffectModel
from clusterwise._effect.policy import Payoff
from clusterwise._export import default
from clusterwise._export.effect import effect_outputs
from clusterwise._export.latent import class_means
from clusterwise._export.memberships import memberships, nearness_scores
from clusterwise._export.program import Expression, Program, cases, clipped, flag, total
from clusterwise._export.terms import ExportedTerms
from clusterwise._latent.model import Latent
from clusterwise._partition.interval import IntervalModel
from clusterwise._partition.model import Partitioned
from clusterwise._partition.typological import Typology
from clusterwise._parts.allocation.memberships import Nearness, Rule
from clusterwise._parts.model import Constant, Model
from clusterwise._storage.gated import Gated
from clusterwise.exceptions import InputError


def program_of(
    fit: Fit,
    classes: np.ndarray | None,
    equations_only: bool,
    refuses_missing: bool,
    exposure: str | None,
    objective: Payoff | None = None,
) -> Program:
    """It leaves out any part that holds rows. `classes` are a classifier's labels, and `exposure` a column."""
    model = fit.model
    program = Program()
    terms = ExportedTerms(program, fit.schema.used, fit.cleaning, strict=refuses_missing)
    if isinstance(model, EffectModel):
        program.finish(effect_outputs(model, objective, terms))
        return program
    if equations_only and isinstance(model, Model):
        model = model.without_correction()
    if isinstance(model, Auto | Labels):
        members = model.members if isinstance(model, Labels) else (model,)
        cluster = default.segment_of(members[0].readable.rules, terms)
        shares = _indicators(cluster, len(model.rules))
        predictions = [default.prediction(member, cluster, terms) for member in members]
    else:
        shares = _memberships(model, terms)
        cluster = program.best(shares)
        predictions = _mixed_predictions(model, cluster, shares, terms) if isinstance(model, Model) else []
    by_cluster = {f"membership_{k}": share for k, share in enumerate(shares)}
    outputs = _named(predictions, fit.results.targets, classes, program)
    if exposure is not None:
        outputs = {
            "prediction": _over_exposure(outputs["prediction"], exposure, program),
            "rate": outputs["prediction"],
        }
    program.finish(outputs | {"cluster": cluster} | by_cluster)
    return program


def _over_exposure(rate: Expression, column: str, program: Program) -> Expression:
    exposure = program.let(f"input {column}", ("number", column, []))
    return program.unless(("any", ("missing", exposure), ("<", exposure, 0.0)), ("*", rate, exposure))


def _named(
    predictions: list[Expression], targets: Sequence[str], classes: np.ndarray | None, program: Program
) -> dict[str, Expression]:
    if classes is not None and len(classes) > 2:
        labels = plain_labels(classes)
        probabilities = program.shares(predictions)
        by_label = {f"probability_{label}": each for label, each in zip(labels, probabilities, strict=True)}
        return {"prediction": ("label", program.best(probabilities), labels)} | by_label
    if classes is not None:
        probability = program.let("probability", predictions[0])
        label = "label", cases([((">", probability, 0.5), 1)], 0), plain_labels(classes)
        return {"prediction": label, "probability": probability}
    if len(predictions) == 1:
        return {"prediction": program.let("prediction", predictions[0])}
    return {f"prediction_{name}": each for name, each in zip(targets, predictions, strict=True)}


def _mixed_predictions(
    model: Model, cluster: Expression, shares: list[Expression], terms: ExportedTerms
) -> list[Expression]:
    """For each target, the clusters' predictions weighted by the memberships."""
    rule = getattr(model.inner if isinstance(model, IntervalModel) else model, "rule", Rule()).name
    if rule == "random" or (isinstance(model, Latent) and model.structure.takes_offset):
        raise InputError("A random rule and an offset that is not computed from X cannot be exported.")
    weights = _indicators(cluster, len(shares)) if rule == "hard" else shares
    blends = [
        terms.program.let("blend", total([("*", *pair) for pair in zip(weights, answers, strict=True)]))
        for answers in zip(*_cluster_predictions(model, terms), strict=True)
    ]
    return [clipped(blend, model.bounds.low, model.bounds.high) for blend in blends]


def _indicators(cluster: Expression, n_clusters: int) -> list[Expression]:
    return [flag(("=", cluster, k)) for k in range(n_clusters)]


def _memberships(model: Any, terms: ExportedTerms) -> list[Expression]:
    match model:
        case Preclustered() | Gated():
            return memberships(model.allocation, terms) if len(model.equations) > 1 else [1.0]
        case Partitioned():
            shares = memberships(model.allocation, terms, model.space)
            for lifts in model.lifts:
                factors = [terms.table(lifts.column, own[:-1], 1.0) for own in lifts.factors.T]
                shares = terms.program.shares([("*", *pair) for pair in zip(shares, factors, strict=True)])
            return shares
        case IntervalModel():
            return _memberships(model.inner, terms)
        case Latent():
            return memberships(model.allocation, terms, Space(model.design, model.structure.scaling))
        case Clustering():
            return memberships(model.mixture, terms)
        case Typology():
            across = tuple(np.eye(len(each.axes)) - each.axes @ each.axes.T for each in model.subspaces)
            nearness = Nearness(np.array([each.centre for each in model.subspaces]), across, np.zeros(len(across)))
            scores = nearness_scores(nearness, terms, Space(model.space.design, model.space.scaling))
            return _indicators(terms.program.best([terms.program.let("score", score) for score in scores]), len(scores))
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
