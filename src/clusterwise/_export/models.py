"""Each kind of fitted model as a program."""

from collections.abc import Sequence

import numpy as np

from clusterwise._auto.labels.model import Labels
from clusterwise._auto.model import Auto
from clusterwise._base.fitting import Fit
from clusterwise._data.labels import plain_labels
from clusterwise._effect.model import EffectModel
from clusterwise._effect.policy import Payoff
from clusterwise._export import default
from clusterwise._export.effect import effect_outputs
from clusterwise._export.program import Expression, Program, cases, indicators
from clusterwise._export.terms import ExportedTerms
from clusterwise._parts.model import Model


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
        shares = indicators(cluster, len(model.rules))
        predictions = [default.prediction(member, cluster, terms) for member in members]
    else:
        from clusterwise._export.mixtures import memberships, mixed_predictions  # those methods are slow to import

        shares = memberships(model, terms)
        cluster = program.best(shares)
        predictions = mixed_predictions(model, cluster, shares, terms) if isinstance(model, Model) else []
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
