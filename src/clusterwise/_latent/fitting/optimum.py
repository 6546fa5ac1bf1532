"""The best fit of one number of classes. A large table is searched on a sample, and then finished on all rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.rows import Rows
from clusterwise._latent.design.batch import Batch, InMemory
from clusterwise._latent.design.structure import Structure
from clusterwise._latent.fitting.levels import RareLevels, sample_with_rare_levels, with_level_variances
from clusterwise._latent.fitting.likelihood import Likelihood
from clusterwise._latent.fitting.search import FINALISTS, SHORT_RUN, WORTH_A_MOVE, MixtureRun, MixtureSearch, rank_of
from clusterwise._latent.fitting.starts import one_class, single_class, with_class_split

# A sample of this size finds the local optima, though it may rank them wrongly.
_SEARCH_ROWS = 4000
_ROWS_PER_COEFFICIENT = 60
_GROUPS_PER_COEFFICIENT = 10
_MOST_ROWS_FOR_GROUPS = 40_000  # long groups identify their class so clearly that fewer groups will do
_JUDGING_ROWS = 20_000  # a second, larger sample, which ranks the optima and estimates Louis's acceleration
_CLEARLY_BEHIND = 3.0  # standard errors, beyond the gain of 1 that each parameter can make by chance
_NUDGE = 0.05  # on scaled terms: enough to leave the saddle between two equal classes
_AS_HIGH = 1e-3  # the error in log-likelihood that remains at convergence
_SAME_OPTIMUM = 0.01  # in log-likelihood, or ten times the total tolerance if that is larger


@dataclass(frozen=True)
class SearchData:
    """The complete `rows`, also as a `source`, and the `sample` to search. `single` is its fit of one class."""

    structure: Structure
    rows: Rows
    source: InMemory
    row_weight: float
    sample: Rows
    batch: Batch
    is_sampled: bool
    single: Floats
    rare_levels: RareLevels

    @classmethod
    def of(cls, structure: Structure, rows: Rows, most_classes: int, rng: np.random.Generator) -> "SearchData":
        n_coef = most_classes * structure.likelihood.layout.n_coef
        size = max(_SEARCH_ROWS, _ROWS_PER_COEFFICIENT * n_coef)
        if rows.group is not None:
            group_size = len(rows) / len(np.unique(rows.group))
            size = max(size, min(int(_GROUPS_PER_COEFFICIENT * n_coef * group_size), _MOST_ROWS_FOR_GROUPS))
        sample = sample_with_rare_levels(rows, size, rng)
        batch = structure.whole_batch(sample)
        is_sampled = sample is not rows
        source = InMemory(list(structure.batches(rows)) if is_sampled else [batch])
        single = single_class(structure.likelihood, batch)
        rare_levels = RareLevels.of(structure, batch)
        row_weight = float(rows.weight.mean())
        return cls(structure, rows, source, row_weight, sample, batch, is_sampled, single, rare_levels)

    def with_levels_of(self, likelihood: Likelihood) -> "SearchData":
        """Take over the variances of shrunken effects from another likelihood."""
        own = replace(self.structure.likelihood, shrunken=likelihood.shrunken)
        return replace(self, structure=replace(self.structure, likelihood=own))

    def with_equal_extras(self, is_equal: bool) -> "SearchData":
        likelihood = self.structure.likelihood
        own = replace(likelihood, layout=replace(likelihood.layout, equal_extras=is_equal))
        return replace(self, structure=replace(self.structure, likelihood=own))

    def with_variances_of_one_class(self, search: MixtureSearch, rng: np.random.Generator) -> "SearchData":
        if not self.structure.likelihood.shrunken:
            return self
        likelihood = one_class(self.structure.likelihood)
        source = InMemory([batch.without_known_classes() for batch in self.source.batches])
        run = search.climb(likelihood, source, self.single, rng)
        likelihood, run = with_level_variances(likelihood, run, source, search, rng)
        return replace(self.with_levels_of(likelihood), single=run.parameters)


class RunCounts(NamedTuple):
    """How many runs started, continued to convergence, and reached the best optimum."""

    n_starts: int
    n_finished: int
    n_at_best: int

    def beaten(self) -> "RunCounts":
        """The counts after one further run has found a better optimum."""
        return RunCounts(self.n_starts + 1, self.n_finished + 1, 1)


class Optimum(NamedTuple):
    likelihood: Likelihood
    run: MixtureRun
    counts: RunCounts


def optimum(
    data: SearchData,
    likelihood: Likelihood,
    n_classes: int,
    smaller: Floats,
    search: MixtureSearch,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Optimum:
    """The best fit, whose likelihood is at least that of the `smaller` mixture.

    The variances of shrunken effects are too large when they come from fewer classes, which blurs the classes. So a
    brief search estimates them first.
    """
    first = search.lighter() if likelihood.shrunken else search
    best = _best_run(data, likelihood, n_classes, first, rng, n_jobs)
    run = _no_lower_than(best.run, smaller, data, likelihood, search, rng)
    if run is not best.run:
        best = best._replace(counts=best.counts.beaten())
    likelihood, run = with_level_variances(likelihood, run, data.source, search, rng)
    if likelihood.shrunken and n_classes > 1:
        best = _best_run(data, likelihood, n_classes, search, rng, n_jobs)
        rank = partial(rank_of, likelihood=likelihood, row_weight=data.row_weight)
        if rank(best.run) < rank(run):
            likelihood, run = with_level_variances(likelihood, best.run, data.source, search, rng)
        elif best.run.objective < run.objective - _SAME_OPTIMUM:
            best = best._replace(counts=best.counts.beaten())
    return best._replace(likelihood=likelihood, run=run)


def _best_run(
    data: SearchData,
    likelihood: Likelihood,
    n_classes: int,
    search: MixtureSearch,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Optimum:
    on_sample = search.lighter(times=1) if data.is_sampled else search
    runs = on_sample.optima(likelihood, data.batch, data.single, n_classes, rng, n_jobs)
    restarted = partial(data.rare_levels.restarted, single=data.single, likelihood=likelihood, rng=rng)
    runs[0] = restarted(runs[0], source=data.batch, search=on_sample, swaps=True)
    near = max(_SAME_OPTIMUM, 10 * on_sample.tol * data.batch.total_weight)
    is_at_best = np.abs(np.array([run.objective for run in runs]) - runs[0].objective) < near
    is_finished = is_at_best | [run.converged for run in runs]
    counts = RunCounts(len(runs), int(is_finished.sum()), int(is_at_best.sum()))
    if not data.is_sampled:
        return Optimum(likelihood, runs[0], counts)
    n_judging = max(len(data.sample), _JUDGING_ROWS)
    larger = data.structure.whole_batch(sample_with_rare_levels(data.rows, n_judging, rng))
    starts = [run.parameters for run in _rivals(runs, data, likelihood, larger)]
    climb = partial(search.climb, likelihood, data.source, rng=rng, sample=larger)
    if len(starts) == 1:
        run = climb(starts[0])
    else:
        carried = [climb(start, most=SHORT_RUN) for start in starts]
        run = min(carried, key=partial(rank_of, likelihood=likelihood, row_weight=data.row_weight))
        run = search.finish(likelihood, data.source, run, rng)
    return Optimum(likelihood, restarted(run, source=data.source, search=search, swaps=False), counts)


def _rivals(runs: list[MixtureRun], data: SearchData, likelihood: Likelihood, larger: Batch) -> list[MixtureRun]:
    """The sample's best run, and the others that do best on a `larger` sample, as the best may be overfitted."""
    # If two fits differ by about 1 in each row's log density.
    standard_error = data.batch.total_weight / np.sqrt(len(data.batch.G))
    hopeless = runs[0].objective - runs[0].parameters.size * data.row_weight - _CLEARLY_BEHIND * standard_error
    distinct: list[MixtureRun] = []
    for run in runs:
        is_new = all(abs(run.objective - other.objective) > WORTH_A_MOVE for other in distinct)
        if is_new and run.objective >= hopeless:
            distinct.append(run)
    best, *others = distinct
    if len(others) >= FINALISTS:
        others.sort(key=lambda run: -likelihood.log_likelihood(larger, run.parameters))
    return [best, *others[: FINALISTS - 1]]


def _no_lower_than(
    run: MixtureRun,
    smaller: Floats,
    data: SearchData,
    likelihood: Likelihood,
    search: MixtureSearch,
    rng: np.random.Generator,
) -> MixtureRun:
    """A mixture with fewer classes is nested in this one, so a run that ends below it restarts from it."""
    is_nested = likelihood.is_exchangeable and data.batch.known is None and not (likelihood.ridge or likelihood.lasso)
    if search.algorithm != "em" or not is_nested or len(smaller) >= len(run.parameters):
        return run
    floor = data.source.total(partial(likelihood.log_likelihood, parameters=smaller))
    floor -= likelihood.divergence(smaller) + _AS_HIGH
    for nudge in (_NUDGE, 0.0):
        if run.statistics.sums.log_likelihood - likelihood.divergence(run.parameters) >= floor:
            break
        start = smaller
        while len(start) < len(run.parameters):
            largest = int(np.exp(likelihood.log_priors(data.batch.G, start)).sum(axis=1).argmax())
            start = with_class_split(start, likelihood, largest, nudge * rng.normal(size=likelihood.layout.n_coef))
        run = search.climb(likelihood, data.source, start, rng)
    return run
