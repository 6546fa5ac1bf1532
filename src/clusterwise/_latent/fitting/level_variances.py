"""The spread of shrunken effects and the classes, fitted by turns."""

from dataclasses import replace
from functools import partial

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._latent.design.batch import Batch, Source
from clusterwise._latent.fitting.likelihood import Likelihood
from clusterwise._latent.fitting.search import MixtureRun, MixtureSearch

_MOST_TURNS = 200
_STEPS_A_TURN = 3  # one leap of SQUAREM
_LEAST_TOL = 1e-7  # per row: the search for a variance is no more precise
_LEAST_EVIDENCE = 2.0  # twice the log of the Bayes factor, as AIC asks of one parameter


def with_level_variances(
    likelihood: Likelihood, run: MixtureRun, source: Source, search: MixtureSearch, rng: np.random.Generator
) -> tuple[Likelihood, MixtureRun]:
    """The likelihood with the variances that suit this run, and the run carried on to its optimum under them."""
    if not likelihood.shrunken:
        return likelihood, run
    total = float(run.statistics.sums.rows.sum())
    by_em = replace(search, algorithm="em", reports=False)
    latest = run
    is_settled = False
    for _ in range(min(_MOST_TURNS, search.max_iter)):
        likelihood = _refitted(likelihood, latest.parameters, source, 0.0)
        before = latest.objective
        latest = by_em.climb(likelihood, source, latest.parameters, total, rng, _STEPS_A_TURN)
        if is_settled := abs(latest.objective - before) < max(search.tol, _LEAST_TOL) * total:
            break
    likelihood = _refitted(likelihood, latest.parameters, source, _LEAST_EVIDENCE)
    latest = search.climb(likelihood, source, latest.parameters, total, rng)
    history = run.history + latest.history[1:]
    return likelihood, replace(latest, history=history, converged=latest.converged and is_settled)


def _refitted(likelihood: Likelihood, parameters: Floats, source: Source, least_evidence: float) -> Likelihood:
    sums = source.total(partial(_sums_by_level, likelihood=likelihood, parameters=parameters))
    ends = np.cumsum([len(each.known) for each in likelihood.shrunken])
    coef = likelihood.layout.unpack(parameters)[0][0]
    shrunken = tuple(
        each.refitted(coef, own / likelihood.weight_unit, likelihood.is_unitless, least_evidence)
        for each, own in zip(likelihood.shrunken, np.split(sums, ends[:-1], axis=2), strict=True)
    )
    return replace(likelihood, shrunken=shrunken)


def _sums_by_level(batch: Batch, likelihood: Likelihood, parameters: Floats) -> Floats:
    """What `ShrunkenLevels.refitted` takes, with the levels of all the columns side by side."""
    averaged = likelihood.independent_rows(batch, parameters)
    mass = likelihood.posteriors(batch, parameters, averaged) * batch.unit_weight
    plain = likelihood.independent_rows(replace(batch, cells=()), parameters)
    by_row = np.array([*averaged.by_row(mass), plain.by_row(mass)[0]])
    by_column = [
        [[sums_by(cells, values, len(each.known) + 1)[:-1] for values in kind] for kind in by_row]
        for each, cells in zip(likelihood.shrunken, batch.cells, strict=True)
    ]
    return np.concatenate(by_column, axis=2)
