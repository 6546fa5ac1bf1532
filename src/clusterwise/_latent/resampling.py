"""Bootstraps of a latent class regression: of its estimates, and of the evidence for one class more."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from clusterwise._core.types import Floats
from clusterwise._data.rows import Rows
from clusterwise._latent.model import Latent
from clusterwise._latent.problem import InMemory
from clusterwise._latent.search import MixtureSearch, is_sound, single_class
from clusterwise._latent.structure import by_group, trials_of


def _resampled(rows: Rows, rng: np.random.Generator) -> Rows:
    if rows.group is None:
        n = round(rows.weight.sum()) if (rows.weight % 1 == 0).all() else len(rows)
        counts = rng.multinomial(n, rows.weight / rows.weight.sum())
        return replace(rows, weight=counts * rows.weight.sum() / n)[counts > 0]
    members = np.split(by_group(rows), np.cumsum(np.unique(rows.group, return_counts=True)[1])[:-1])
    drawn = [members[g] for g in rng.integers(len(members), size=len(members))]
    return replace(rows[np.concatenate(drawn)], group=np.repeat(np.arange(len(drawn)), list(map(len, drawn))))


def bootstrap_parameters(model: Latent, rows: Rows, search: MixtureSearch, rng: np.random.Generator) -> Floats:
    """Refit a resample, and give each class the number of the original one that shares most rows with it."""
    likelihood = model.structure.likelihood
    sample = _resampled(rows, rng)
    batch = model.structure.batch(sample)
    runs = [search.climb(likelihood, InMemory([batch]), model.parameters, batch.weight.sum(), rng)]
    runs.append(search.best(likelihood, batch, single_class(likelihood, batch), len(model.parameters), rng, 1))
    found = max(runs, key=lambda run: (is_sound(likelihood, run, sample.weight.mean()), run.objective)).parameters
    overlap = likelihood.posteriors(batch, model.parameters) * batch.unit_weight @ likelihood.posteriors(batch, found).T
    return found[linear_sum_assignment(overlap, maximize=True)[1]]


def likelihood_ratio(model: Latent, rows: Rows, search: MixtureSearch, rng: np.random.Generator) -> float:
    """Twice what one more class than the model's adds to the log-likelihood of these rows."""
    likelihood = model.structure.likelihood
    batch = model.structure.batch(rows[by_group(rows)])
    K = len(model.parameters)
    single = single_class(likelihood, batch)
    smaller, larger = (search.best(likelihood, batch, single, size, rng, 1) for size in (K, K + 1))
    known = search.climb(likelihood, InMemory([batch]), model.parameters, batch.weight.sum(), rng)
    sound = is_sound(likelihood, larger, rows.weight.mean())
    return max(2 * (larger.objective - max(smaller.objective, known.objective)), 0.0) if sound else 0.0


def simulated(model: Latent, rows: Rows, rng: np.random.Generator) -> Rows:
    """A row of whole weight stands for copies, and each copy gets a target of its own."""
    if (rows.weight % 1 == 0).all():
        rows = rows[np.repeat(np.arange(len(rows)), rows.weight.astype(np.int64))]
        rows = replace(rows, weight=np.ones(len(rows)))
    return replace(rows, y=(model.simulate(rows, rng)[0].T / trials_of(rows)).T)
