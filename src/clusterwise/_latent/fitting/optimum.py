"""The best fit of one number of classes, and the criteria and cross-validation that compare such fits.

A large table is searched on a sample, and then finished on all rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clusterwise._core.compiled import weighted_posteriors
from clusterwise._core.types import Floats
from clusterwise._data.rows import Rows
from clusterwise._latent.design.batch import Batch, BatchSource, InMemory
from clusterwise._latent.design.layout import FIXED
from clusterwise._latent.design.structure import Structure
from clusterwise._latent.design.units import SAMPLE_ROWS
from clusterwise._latent.fitting.kernels import entropy_of
from clusterwise._latent.fitting.levels import RareLevels, sample_with_rare_levels, with_level_variances
from clusterwise._latent.fitting.likelihood import Likelihood
from clusterwise._latent.fitting.search import (
    FINALISTS,
    SHORT_RUN,
    WORTH_A_MOVE,
    MixtureRun,
    MixtureSearch,
    is_sound,
    one_class,
    rank_of,
    single_class,
    with_class_split,
)
from clusterwise._latent.model import Criteria
from clusterwise._parts.splits import splits

# The search of a large table uses a sample, which finds the local optima but may rank them wrongly.
_ROWS_PER_COEFFICIENT = 60
_GROUPS_PER_COEFFICIENT = 10
_JUDGING_ROWS = 20_000  # a second, larger sample, which ranks the optima and estimates Louis's acceleration
_CLEARLY_BEHIND = 3.0  # standard errors, beyond the gain of 1 that each parameter can make by chance
_NUDGE = 0.05  # on scaled terms: enough to leave the saddle between two equal classes
_SAME_OPTIMUM = 0.01  # in log-likelihood, or ten times the total tolerance if that is larger
HELD_OUT_ROWS = 1000  # all sizes use the same ones, so their differences are far more precise than each figure
_MOST_PIECES = 30  # into which a repeated pattern of answers is split, so that each fold gets its share
# In standard deviations of a null slope's score, from keeping nearly all null slopes to keeping none.
_LASSO_STRENGTHS = np.geomspace(1 / 8, 8, 13)
_RIDGE_STRENGTHS = np.geomspace(1e-4, 3, 10)  # times a slope's curvature, so it shrinks to a quarter at most


@dataclass(frozen=True)
class SearchData:
    """The complete `rows`, also as a `source`, and the `sample` to search. `single` is its fit of one class."""

    structure: Structure
    rows: Rows
    source: InMemory
    row_weight: float
    sample: Rows
    batch: Batch
    single: Floats
    rare_levels: RareLevels

    @classmethod
    def of(cls, structure: Structure, rows: Rows, most_classes: int, rng: np.random.Generator) -> "SearchData":
        n_coef = most_classes * structure.likelihood.layout.n_coef
        size = max(SAMPLE_ROWS, _ROWS_PER_COEFFICIENT * n_coef)
        if rows.group is not None:
            group_size = len(rows) / len(np.unique(rows.group))
            # Long groups identify their class so clearly that fewer of them will do.
            size = max(size, min(int(_GROUPS_PER_COEFFICIENT * n_coef * group_size), _JUDGING_ROWS))
        sample = sample_with_rare_levels(rows, size, rng)
        batch = structure.whole_batch(sample)
        source = InMemory(list(structure.batches(rows)))
        single = single_class(structure.likelihood, batch)
        rare_levels = RareLevels.of(structure, batch)
        row_weight = float(rows.weight.mean())
        return cls(structure, rows, source, row_weight, sample, batch, single, rare_levels)

    def with_likelihood(self, **changes: Any) -> "SearchData":
        return replace(self, structure=self.structure.with_likelihood(**changes))

    def with_equal_extras(self, is_equal: bool) -> "SearchData":
        return self.with_likelihood(layout=replace(self.structure.likelihood.layout, equal_extras=is_equal))

    def with_variances_of_one_class(self, search: MixtureSearch, rng: np.random.Generator) -> "SearchData":
        if not self.structure.likelihood.shrunken:
            return self
        likelihood = one_class(self.structure.likelihood)
        source = InMemory([replace(batch, known=None) for batch in self.source.batches])
        run = search.climb(likelihood, source, self.single, rng)
        likelihood, run = with_level_variances(likelihood, run, source, search, rng)
        return replace(self.with_likelihood(shrunken=likelihood.shrunken), single=run.parameters)


@dataclass
class Optimiser:
    """Finds the best fit of `n_classes`. `counts` then holds the counts of runs that `Criteria` reports."""

    data: SearchData
    likelihood: Likelihood
    n_classes: int
    rng: np.random.Generator
    n_jobs: int | None
    counts: dict[str, Any] = field(default_factory=dict)

    def best(self, search: MixtureSearch, smaller: Floats) -> MixtureRun:
        """The best run, whose likelihood is at least that of the `smaller` mixture.

        The variances of shrunken effects are too large when they come from fewer classes, which blurs the classes. So a
        brief search updates them first.
        """
        fit_variances = partial(with_level_variances, source=self.data.source, search=search, rng=self.rng)
        run = self._searched(search.lighter() if self.likelihood.shrunken else search)
        self.likelihood, run = fit_variances(self.likelihood, self._no_lower_than(run, smaller, search))
        if self.likelihood.shrunken and self.n_classes > 1:
            rival = self._searched(search)
            if self._rank(rival) < self._rank(run):
                self.likelihood, run = fit_variances(self.likelihood, rival)
            elif rival.objective < run.objective - _SAME_OPTIMUM:
                self._count_a_better_run()
        return run

    def _rank(self, run: MixtureRun) -> tuple[bool, float]:
        return rank_of(run, self.likelihood, self.data.row_weight)

    def _count_a_better_run(self) -> None:
        self.counts = {name: count + 1 for name, count in self.counts.items()} | {"n_at_best": 1}

    def _searched(self, search: MixtureSearch) -> MixtureRun:
        data, likelihood, rng = self.data, self.likelihood, self.rng
        on_sample = search if data.sample is data.rows else search.lighter(times=1)
        runs = on_sample.optima(likelihood, data.batch, data.single, self.n_classes, rng, self.n_jobs)
        restarted = partial(data.rare_levels.restarted, single=data.single, likelihood=likelihood, rng=rng)
        runs[0] = restarted(runs[0], source=data.batch, search=on_sample, swaps=True)
        near = max(_SAME_OPTIMUM, 10 * on_sample.tol * data.batch.total_weight)
        is_at_best = np.abs(np.array([run.objective for run in runs]) - runs[0].objective) < near
        is_finished = is_at_best | [run.converged for run in runs]
        self.counts = {"n_starts": len(runs), "n_finished": int(is_finished.sum()), "n_at_best": int(is_at_best.sum())}
        if data.sample is data.rows:
            return runs[0]
        n_judging = max(len(data.sample), _JUDGING_ROWS)
        larger = data.structure.whole_batch(sample_with_rare_levels(data.rows, n_judging, rng))
        climb = partial(search.climb, likelihood, data.source, rng=rng, most=SHORT_RUN, sample=larger)
        run = min((climb(each.parameters) for each in self._rivals(runs, larger)), key=self._rank)
        return restarted(
            search.finish(likelihood, data.source, run, rng), source=data.source, search=search, swaps=False
        )

    def _rivals(self, runs: list[MixtureRun], larger: Batch) -> list[MixtureRun]:
        """The sample's best run, and the others that do best on a `larger` sample, as the best may be overfitted."""
        best, batch = runs[0], self.data.batch
        standard_error = batch.total_weight / np.sqrt(len(batch.G))  # if fits differ by 1 in each row's log density
        hopeless = best.objective - best.parameters.size * self.data.row_weight - _CLEARLY_BEHIND * standard_error
        others: list[MixtureRun] = []
        for run in runs:
            is_new = all(abs(run.objective - other.objective) > WORTH_A_MOVE for other in (best, *others))
            if is_new and run.objective >= hopeless:
                others.append(run)
        if len(others) >= FINALISTS:
            others.sort(key=lambda run: -self.likelihood.log_likelihood(larger, run.parameters))
        return [best, *others[: FINALISTS - 1]]

    def _no_lower_than(self, run: MixtureRun, smaller: Floats, search: MixtureSearch) -> MixtureRun:
        """A mixture with fewer classes is nested in this one, so a run that ends below it restarts from it."""
        data, likelihood = self.data, self.likelihood
        is_nested = likelihood.is_exchangeable and data.batch.known is None and not likelihood.is_penalised
        if search.algorithm != "em" or not is_nested or len(smaller) >= self.n_classes:
            return run
        floor = data.source.total(partial(likelihood.log_likelihood, parameters=smaller))
        floor -= likelihood.divergence(smaller) + _SAME_OPTIMUM / 10
        for nudge in (_NUDGE, 0.0):
            if run.statistics.sums.log_likelihood - likelihood.divergence(run.parameters) >= floor:
                break
            start = smaller
            while len(start) < self.n_classes:
                largest = int(np.exp(likelihood.log_priors(data.batch.G, start)).sum(axis=1).argmax())
                apart = nudge * self.rng.normal(size=likelihood.layout.n_coef)
                start = with_class_split(start, likelihood, largest, apart)
            run = search.climb(likelihood, data.source, start, self.rng)
            self._count_a_better_run()
        return run


def criteria_of(structure: Structure, run: MixtureRun, source: BatchSource, row_weight: float) -> Criteria:
    likelihood = structure.likelihood
    parameters = run.parameters

    def sums(batch: Batch) -> Floats:
        mass = likelihood.scores(batch, parameters)
        log_likelihood = weighted_posteriors(mass, batch.unit_weight)
        entropy = entropy_of(mass / batch.unit_weight, batch.unit_weight)
        return np.array([log_likelihood - structure.log_jacobian(batch), entropy, batch.unit_weight.sum()])

    log_likelihood, entropy, total = source.total(sums).tolist()
    log_likelihood -= likelihood.divergence(parameters)
    numbers = likelihood.layout.numbers(len(parameters)).copy()
    for each in likelihood.shrunken:  # the parameters of their prior are counted instead
        likelihood.layout.unpack(numbers)[0][:, : len(each.variances), each.terms] = FIXED  # type: ignore[arg-type]
    if likelihood.lasso:
        n_coef = likelihood.layout.n_coef
        numbers[:, :n_coef][parameters[:, :n_coef] == 0] = FIXED
    n_parameters = len(np.unique(numbers[numbers != FIXED]))
    n_parameters += sum(len(each.variances) * (1 + each.trends.shape[1]) for each in likelihood.shrunken)
    unit = likelihood.weight_unit
    n_units = max(total / unit, 2)
    deviance = -2 * log_likelihood / unit
    bic = float(deviance + n_parameters * np.log(n_units))
    K = len(parameters)
    return Criteria(
        n_clusters=K,
        log_likelihood=log_likelihood,
        n_parameters=n_parameters,
        aic=deviance + 2 * n_parameters,
        bic=bic,
        icl=bic + 2 * max(entropy, 0.0) / unit,
        weight_unit=unit,
        sound=is_sound(likelihood, run, row_weight),
        adjusted_bic=float(deviance + n_parameters * np.log((n_units + 2) / 24)),  # Sclove's
        entropy=1 - max(entropy, 0.0) / float(total * np.log(K)) if K > 1 else 1.0,
        equal_variances=likelihood.layout.equal_extras if likelihood.layout.n_extras else None,
    )


class _Fold(NamedTuple):
    """A fit to the training rows of a fold. They have this `share` of the whole table's weight."""

    run: MixtureRun
    train: Batch
    test: Batch
    share: float


def _as_answers(rows: Rows) -> Rows:
    """Split merged patterns of answers, since they come from different people who must not be held out together."""
    if rows.Y.shape[1] == 1 or rows.group is not None or (rows.weight % 1).any():
        return rows
    pieces = np.minimum(rows.weight, _MOST_PIECES).astype(np.int64)
    return replace(rows, weight=rows.weight / pieces)[np.repeat(np.arange(len(rows)), pieces)]


def _folds(
    data: SearchData, likelihood: Likelihood, n_classes: int, search: MixtureSearch, seed: int, rng: np.random.Generator
) -> Iterator[_Fold]:
    """One `seed` gives all numbers of classes the same folds."""
    rows = _as_answers(data.sample) if likelihood.family.is_discrete else data.sample
    for split in splits(rows, HELD_OUT_ROWS, np.random.default_rng(seed)):
        train, test = (data.structure.whole_batch(rows[part]) for part in (split.train, split.test))
        run = search.optima(likelihood, train, single_class(likelihood, train), n_classes, rng, 1)[0]
        yield _Fold(run, train, test, train.total_weight / data.source.total_weight)


def held_out_deviance(
    data: SearchData, likelihood: Likelihood, n_classes: int, search: MixtureSearch, seed: int, rng: np.random.Generator
) -> float | None:
    """Twice the negative log-likelihood of held-out rows, scaled to the whole table."""
    held = 0.0
    weight = 0.0
    for fold in _folds(data, likelihood, n_classes, search, seed, rng):
        own, run = with_level_variances(likelihood, fold.run, fold.train, search, rng)
        held += own.held_out_log_likelihood(fold.test, run.parameters) - data.structure.log_jacobian(fold.test)
        weight += fold.test.total_weight
    return float(-2 * data.source.total_weight * held / weight) if weight else None


def with_tuned_penalty(
    data: SearchData, n_classes: int, search: MixtureSearch, seed: int, rng: np.random.Generator
) -> Likelihood:
    """Choose the strength with the best held-out likelihood. Each fold follows a path from weak to strong."""
    base = data.structure.likelihood
    folds = list(_folds(data, base, n_classes, search, seed, rng)) if base.layout.is_slope.any() else []
    if not folds:
        return base
    curvature = float(np.mean([_slope_curvature(base, fold.run) / fold.share for fold in folds]))

    def penalised(strength: float, share: float) -> Likelihood:
        if base.lasso:
            return replace(base, lasso=strength * float(np.sqrt(curvature * share * base.weight_unit)))
        return replace(base, ridge=strength * curvature * share)

    strengths = (_LASSO_STRENGTHS if base.lasso else _RIDGE_STRENGTHS).tolist()
    held = np.zeros(len(strengths))
    for fold in folds:
        climb = partial(search.climb, source=fold.train, rng=rng)
        parameters = fold.run.parameters
        for at, strength in enumerate(strengths):
            parameters = climb(penalised(strength, fold.share), start=parameters).parameters
            held[at] += base.held_out_log_likelihood(fold.test, parameters)
    return penalised(strengths[int(held.argmax())], 1.0)


def _slope_curvature(likelihood: Likelihood, run: MixtureRun) -> float:
    """The median curvature of the log-likelihood along a slope."""
    layout = likelihood.layout
    sums = run.statistics.sums
    if likelihood.is_least_squares:
        precisions = np.exp(-2 * layout.unpack(run.parameters)[1])
        curvatures = precisions[:, :, None] * np.einsum("kjj->kj", sums.grams)[:, None, : layout.n_terms]
    else:
        curvatures = np.einsum("kjj->kj", sums.curvature)[:, : layout.n_coef]
    return float(np.median(np.abs(curvatures.reshape(len(curvatures), -1)[:, layout.is_slope])))
