"""The report of a fitted latent class regression, from its model and one more look at the rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._latent.allocation import Allocated
from clusterwise._latent.design.batch import Batch, Source
from clusterwise._latent.fitting.kernels import posterior_tallies
from clusterwise._latent.fitting.likelihood import Likelihood
from clusterwise._latent.fitting.search import MixtureRun
from clusterwise._latent.inference.errors import standard_errors
from clusterwise._latent.inference.estimates import Names, shown_parameters
from clusterwise._latent.inference.item_fit import bivariate_residuals
from clusterwise._latent.inference.separation import separated
from clusterwise._latent.model import Latent
from clusterwise._latent.reading.gaps import complete_rows
from clusterwise._latent.results.notes import (
    boundary_notes,
    data_notes,
    identifiability_notes,
    optimum_notes,
    sampling_notes,
    separation_notes,
    shrinkage_notes,
)
from clusterwise._latent.results.report import ClassFacts, Criteria, LatentReport

_PRESENT = 1e-4  # the least posterior with which a unit might belong to a class, as in flexmix's rootogram
_BINS = 20  # of the histogram of posteriors


class Outcome(NamedTuple):
    """How the fit went. `n_incomplete` rows were left out for their gaps."""

    run: MixtureRun
    criteria: Criteria
    selection: tuple[Criteria, ...]
    criterion: str
    allocated: Allocated
    algorithm: str
    asked_ridge: bool
    n_incomplete: float


def describe(model: Latent, source: Source, rows: Rows, outcome: Outcome, names: Names, sandwich: bool) -> LatentReport:
    """`rows` are all those in the `source`, or a sample of them."""
    structure = model.structure
    criteria = outcome.criteria
    K = len(model.parameters)
    tallies = source.total(partial(_tallies, likelihood=structure.likelihood, parameters=model.parameters))
    report = LatentReport(
        criteria,
        outcome.selection,
        outcome.criterion,
        classes=_class_facts(model, tallies[:, K:], names),
        entropy=criteria.entropy or 0.0,
        errors=standard_errors(structure, model.parameters, source, names, sandwich),
        is_sandwich=sandwich,
        allocation=outcome.allocated.name,
        recognition=outcome.allocated.recognition,
        n_iter=len(outcome.run.history) - 1,
        converged=outcome.run.converged,
        notes=(),
        classification=tallies[:, :K],
        bivariate_residuals=bivariate_residuals(model, complete_rows(rows, structure.required)),
    )
    notes = report.recognition.notes() if report.recognition and len(structure.slopes) else []
    notes += optimum_notes(model, report)
    if report.converged and outcome.algorithm == "em":  # only at a maximum does a long step mean separation
        notes += separation_notes(separated(structure, model.parameters, source), structure, names)
    notes += boundary_notes(model, names)
    notes += shrinkage_notes(structure, names)
    notes += data_notes(structure, rows, names, outcome.n_incomplete, outcome.asked_ridge)
    notes += sampling_notes(structure, rows)
    notes += identifiability_notes(replace(model, report=report), rows)
    return replace(report, notes=tuple(notes))


def _class_facts(model: Latent, tallies: Floats, names: Names) -> tuple[ClassFacts, ...]:
    structure = model.structure
    likelihood = structure.likelihood
    weights = tallies[:, 0] / tallies[:, 0].sum()
    if not len(structure.gate):
        weights = np.exp(likelihood.log_priors(np.ones((1, 1)), model.parameters)[:, 0])
    shown = shown_parameters(structure, likelihood.layout.unpack(model.parameters)[1], names)
    return tuple(
        ClassFacts(weight, parameters, assigned and sure / assigned, assigned and assigned / sum(counts), counts)
        for weight, parameters, (_, assigned, sure, *counts) in zip(
            weights.tolist(), shown, tallies.tolist(), strict=True
        )
    )


def _tallies(batch: Batch, likelihood: Likelihood, parameters: Floats) -> Floats:
    """Each class's row of the classification table, and then its `posterior_tallies`."""
    shares = likelihood.posteriors(batch, parameters)
    assigned = shares.argmax(axis=0)
    classification = [sums_by(assigned, own * batch.unit_weight, len(shares)) for own in shares]
    return np.hstack([classification, posterior_tallies(shares, batch.unit_weight, _BINS, _PRESENT)])
