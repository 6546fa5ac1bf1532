"""Each kind of fitted model as a program."""

from typing import Any

import numpy as np

from clusterwise._auto.gated.model import Gated
from clusterwise._auto.model import Auto
from clusterwise._cplr.bayesian_search import Clustering
from clusterwise._cplr.model import Preclustered
from clusterwise._data.space import Space
from clusterwise._export import readable
from clusterwise._export.latent import class_means
from clusterwise._export.memberships import memberships, nearness_scores
from clusterwise._export.program import Expression, Program, cases, clipped, total
from clusterwise._export.terms import ExportedTerms
from clusterwise._latent.model import Latent
from clusterwise._partition.interval.model import IntervalModel
from clusterwise._partition.model import Partitioned
from clusterwise._partition.typological.model import Typology
from clusterwise._parts.allocation.nearness import Nearness
from clusterwise._parts.model import Constant, Model
from clusterwise.exceptions import InputError


def program_of(estimator: Any) -> Program:
    model = estimator._model
    program = Program()
    summary = estimator.summary()
    terms = ExportedTerms(program, estimator._schema.used, strict=summary["method"] == "functional")
    if isinstance(model, Auto):
        segment = readable.segment(model.readable, terms)
        prediction = readable.mean(model.readable, readable.score(model.readable, segment, terms), terms)
        shares = _chosen(segment, len(model.rules))
        program.outputs = {"prediction": prediction, "cluster": segment}
        program.outputs |= {f"membership_{k}": share for k, share in enumerate(shares)}
        return program
    shares = _memberships(model, terms)
    cluster = program.best(shares)
    if isinstance(model, Model):
        if summary.get("rule") == "random" or (isinstance(model, Latent) and model.structure.takes_offset):
            raise InputError("A random rule and an offset that is not computed from X cannot be exported.")
        blend = _chosen(cluster, len(shares)) if summary.get("rule") == "hard" else shares
        by_target = zip(*_answers(model, terms), strict=True)
        for target, answers in zip(summary["targets"], by_target, strict=True):
            value = program.let(
                "blend", total([("*", share, answer) for share, answer in zip(blend, answers, strict=True)])
            )
            value = (
                clipped(value, model.equation_bounds.low, model.equation_bounds.high)
                if isinstance(model, Gated)
                else value
            )
            program.outputs["prediction" if len(summary["targets"]) == 1 else f"prediction_{target}"] = value
    program.outputs |= {"cluster": cluster, **{f"membership_{k}": share for k, share in enumerate(shares)}}
    return program


def _chosen(cluster: Expression, n_clusters: int) -> list[Expression]:
    return [cases([(("=", cluster, k), 1.0)], 0.0) for k in range(n_clusters)]


def _memberships(model: Any, terms: ExportedTerms) -> list[Expression]:
    match model:
        case Gated():
            return memberships(model.readable.gate, terms) if len(model.equations) > 1 else [1.0]
        case Preclustered():
            return memberships(model.allocation, terms) if len(model.fits) > 1 else [1.0]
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
            return _chosen(terms.program.best([terms.program.let("score", score) for score in scores]), len(scores))
        case Constant():
            return [1.0]
    raise InputError(f"A {type(model).__name__} model cannot be exported.")


def _answers(model: Model, terms: ExportedTerms) -> list[list[Expression]]:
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
