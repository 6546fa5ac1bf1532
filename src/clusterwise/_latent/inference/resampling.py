"""The bootstrap of the estimates, and the bootstrap likelihood ratio test for one more class."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from clusterwise._core.notes import warn
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats
from clusterwise._data.rows import Rows
from clusterwise._latent.design import units
from clusterwise._latent.design.units import copies_of
from clusterwise._latent.fitting.levels import with_level_variances
from clusterwise._latent.fitting.problem import REFIT_TOL
from clusterwise._latent.fitting.search import MixtureRun, MixtureSearch, is_sound, rank_of, single_class
from clusterwise._latent.inference.estimates import coefficients_at
from clusterwise._latent.model import Latent
from clusterwise._latent.reading.missing import complete_rows
from clusterwise.exceptions import InputError


def bootstrap_draws(
    model: Latent, rows: Rows, search: MixtureSearch, rngs: list[np.random.Generator], n_jobs: int | None
) -> Floats:
    """(resamples, estimates), in the order of the coefficient table."""
    rows = complete_rows(rows, model.structure.required)
    # A refit also starts from the model itself, which is nearly right, so it needs few other starts.
    found = parallel_map(partial(_refitted, model, rows, search.lighter(times=10, tol=REFIT_TOL)), rngs, n_jobs)
    return np.array([coefficients_at(model.structure, parameters) for parameters in found])


def _drawn_weights(rows: Rows, rng: np.random.Generator) -> Floats:
    """Each copy of a row is drawn by itself, and keeps any sampling weight."""
    copies = copies_of(rows)
    n = max(round(copies.sum()), 1)
    return rng.multinomial(n, copies / copies.sum()) * (copies.sum() / n) * rows.weight / copies


def _resampled(rows: Rows, rng: np.random.Generator) -> Rows:
    if rows.group is None:
        weight = _drawn_weights(rows, rng)
        return replace(rows, weight=weight)[weight > 0]
    rows = units.arranged(rows)[0]
    starts = units.run_starts(np.asarray(rows.group))
    if rows.set_is_unit:  # a set's weight counts choosers
        by_set = _drawn_weights(rows[starts], rng)[units.sets_of(rows)]
        return replace(rows, weight=by_set)[by_set > 0]
    members = np.split(np.arange(len(rows)), starts[1:])
    drawn = [members[g] for g in rng.integers(len(members), size=len(members))]
    return replace(rows[np.concatenate(drawn)], group=np.repeat(np.arange(len(drawn)), list(map(len, drawn))))


def _refitted(model: Latent, rows: Rows, search: MixtureSearch, rng: np.random.Generator) -> Floats:
    """Refit a resample, and give each class the number of the original one that shares most rows with it."""
    likelihood = model.structure.likelihood
    sample = _resampled(rows, rng)
    batch = model.structure.whole_batch(sample)
    run = search.climb(likelihood, batch, model.parameters, rng)
    if not likelihood.is_exchangeable:  # another optimum could not be renumbered to match
        return run.parameters
    rival = search.optima(likelihood, batch, single_class(likelihood, batch), len(model.parameters), rng, 1)[0]
    found = min(run, rival, key=partial(rank_of, likelihood=likelihood, row_weight=sample.weight.mean())).parameters
    overlap = likelihood.posteriors(batch, model.parameters) * batch.unit_weight @ likelihood.posteriors(batch, found).T
    return found[linear_sum_assignment(overlap, maximize=True)[1]]


def ratio_test(
    model: Latent, rows: Rows, search: MixtureSearch, rngs: list[np.random.Generator], n_jobs: int | None
) -> dict[str, Any]:
    """The first generator is used for the observed rows, and each other for a simulated table."""
    if not model.structure.likelihood.is_exchangeable or rows.known is not None:
        raise InputError("The test cannot simulate fixed proportions, constraints or known classes; fit without them.")
    if rows.censoring is not None or (model.is_choice and (rows.weight != 1).any()):
        raise InputError("The test cannot simulate each row's own censoring, or weighted choices; compare BIC instead.")
    rows = complete_rows(rows, model.structure.required)
    ratio = partial(_likelihood_ratio, model, search.lighter(tol=10 * REFIT_TOL))
    statistic, sound = ratio(rows, rngs[0])
    if not sound:
        warn(
            "With one class more, every optimum that was found has a degenerate class. The test then says only whether "
            "a handful of rows stand out, not whether there is a further class."
        )
    null = np.array(parallel_map(lambda rng: ratio(_simulated(model, rows, rng), rng)[0], rngs[1:], n_jobs))
    p_value = float(1 + (null >= statistic).sum()) / (1 + len(null))
    return {"statistic": statistic, "p_value": p_value, "simulated": null, "sound": sound}


def _likelihood_ratio(model: Latent, search: MixtureSearch, rows: Rows, rng: np.random.Generator) -> tuple[float, bool]:
    """The likelihood ratio statistic for one more class, and whether the larger fit is not degenerate."""
    likelihood = model.structure.likelihood
    batch = model.structure.whole_batch(rows)
    K = len(model.parameters)
    single = single_class(likelihood, batch)
    smaller, larger = (search.optima(likelihood, batch, single, size, rng, 1)[0] for size in (K, K + 1))
    known = search.climb(likelihood, batch, model.parameters, rng)

    def log_likelihood(run: MixtureRun) -> float:
        own, run = with_level_variances(likelihood, run, batch, search, rng)
        return float(run.statistics.sums.log_likelihood) - own.divergence(run.parameters)

    gain = log_likelihood(larger) - max(log_likelihood(smaller), log_likelihood(known))
    return max(2 * gain, 0.0), is_sound(likelihood, larger, rows.weight.mean())


def _simulated(model: Latent, rows: Rows, rng: np.random.Generator) -> Rows:
    """A row of whole weight stands for copies, and each copy gets a target of its own."""
    copies = copies_of(rows)
    if (copies % 1 == 0).all():
        rows = replace(rows, weight=rows.weight / copies)[np.repeat(np.arange(len(rows)), copies.astype(np.int64))]
    return replace(rows, y=(model.simulate(rows, rng)[0].T / units.trials_of(rows)).T)
