"""The report of a fitted latent class regression, from its model and further passes over the rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.rows import Rows
from clusterwise._latent.allocation import Allocated
from clusterwise._latent.design.batch import Batch, BatchSource
from clusterwise._latent.fitting.kernels import posterior_tallies
from clusterwise._latent.fitting.search import MixtureRun
from clusterwise._latent.inference.errors import standard_errors
from clusterwise._latent.inference.estimates import Names, shown_parameters
from clusterwise._latent.inference.item_fit import bivariate_residuals
from clusterwise._latent.inference.separation import separated
from clusterwise._latent.model import Latent
from clusterwise._latent.reading.missing import complete_rows
from clusterwise._latent.results.notes import fit_notes
from clusterwise._latent.results.report import ClassFacts, Criteria, LatentReport

_PRESENT = 1e-4  # the least posterior with which a unit might belong to a class, as in flexmix's rootogram
_BINS = 20  # of the histogram of posteriors


class Outcome(NamedTuple):
    """How the fit went. `n_incomplete` rows were left out because of missing inputs."""

    run: MixtureRun
    criteria: Criteria
    selection: tuple[Criteria, ...]
    criterion: str
    allocated: Allocated
    algorithm: str
    asked_ridge: bool
    n_incomplete: float


def describe(
    model: Latent, source: BatchSource, rows: Rows, outcome: Outcome, names: Names, sandwich: bool
) -> LatentReport:
    """`rows` are all those in the `source`, or a sample of them."""
    structure = model.structure
    criteria = outcome.criteria
    K = len(model.parameters)

    def tally(batch: Batch) -> Floats:
        shares = structure.likelihood.posteriors(batch, model.parameters)
        return posterior_tallies(shares, batch.unit_weight, _BINS, _PRESENT)

    tallies = source.total(tally)
    report = LatentReport(
        criteria,
        outcome.selection,
        outcome.criterion,
        classes=_class_facts(model, tallies[:, :K], tallies[:, K:], names),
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
    # Only at a maximum does a long Newton step show separation.
    is_maximum = report.converged and outcome.algorithm == "em"
    found = separated(structure, model.parameters, source) if is_maximum else []
    notes = fit_notes(replace(model, report=report), rows, names, found, outcome.n_incomplete, outcome.asked_ridge)
    return replace(report, notes=notes)


def _class_facts(model: Latent, classification: Floats, histograms: Floats, names: Names) -> tuple[ClassFacts, ...]:
    structure = model.structure
    likelihood = structure.likelihood
    weights = classification.sum(axis=1) / classification.sum()
    if not len(structure.gate):
        weights = np.exp(likelihood.log_priors(np.ones((1, 1)), model.parameters)[:, 0])
    shown = shown_parameters(structure, likelihood.layout.unpack(model.parameters)[1], names)
    assigned = classification.sum(axis=0)
    mean_posteriors = classification.diagonal() / (assigned + 1e-300)
    separations = assigned / (histograms.sum(axis=1) + 1e-300)
    return tuple(
        map(ClassFacts, weights.tolist(), shown, mean_posteriors.tolist(), separations.tolist(), histograms.tolist())
    )
