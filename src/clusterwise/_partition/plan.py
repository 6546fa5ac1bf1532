"""Choosing a partition's settings by cross-validated prediction from X alone, and then fitting it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from sklearn.metrics import adjusted_rand_score

from clusterwise._core import clock
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._partition.model import (
    Partitioned,
    PartitionReport,
    ProofResult,
    Setting,
    SettingErrors,
    training_fit,
)
from clusterwise._partition.search.exact import prove
from clusterwise._partition.search.heuristics import PartitionSearch
from clusterwise._partition.specifications import LEAST_ROWS, Specification
from clusterwise._partition.training_set import TrainingSet
from clusterwise._parts.allocation.learned import Recognition
from clusterwise._parts.allocation.memberships import Rule
from clusterwise._parts.choice import simplest_that_does_as_well
from clusterwise._parts.model import Constant
from clusterwise._parts.shared_terms import REFITS, SharedTerms, without_columns
from clusterwise._parts.splits import Split, splits
from clusterwise.exceptions import InputError

log = logging.getLogger("clusterwise")

SELECTION_ROWS = 4000  # every setting is fitted to every fold, so the choice is made on a sample
_LIGHT_FOLDS = 2  # of the user's, within a fold of the validation; all of them would square the cost


@dataclass(frozen=True)
class _Trial:
    """One setting on one fold: each allocation's held-out losses and memberships, and each row's best cluster."""

    losses: list[Floats]
    memberships: list[Floats]
    held_labels: Integers


@dataclass(frozen=True)
class PartitionPlan:
    """Given the `columns` of X, the clusters share the effects of many levels and the cycles of dates."""

    specification: Specification
    sizes: Sequence[int]
    passes: Sequence[int | None]
    localities: Sequence[float]
    allocations: Sequence[str]
    rule: Rule
    least: int | None
    search: PartitionSearch
    exact_method: str = "auto"
    seconds: float = np.inf
    validates_starts: bool = False
    is_light: bool = False
    columns: Sequence[Column] = ()

    def lighter(self) -> "PartitionPlan":
        """A quicker plan for the folds of the validation, of which a small table has five."""
        method = "vns" if self.search.method == "exact" else self.search.method
        search = replace(self.search, method=method, effort=min(self.search.effort, 1) / 20)
        return replace(self, search=search, seconds=np.inf, is_light=True)

    def _folds(self, rows: Rows, rng: np.random.Generator) -> list[Split]:
        if len(rows) <= 2 * LEAST_ROWS + 1:  # a fold's training rows could not support two clusters
            return []
        folds = splits(rows, 100 if self.is_light else 1000, rng)
        return folds[:_LIGHT_FOLDS] if self.is_light and rows.cv is not None else folds

    def fit(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Partitioned:
        """Choose a setting and an allocation on held-out rows, search all the rows, and fit each cluster's model."""
        constant = Constant.if_flat(rows)
        if constant is None:
            return self._fit(rows, rng, n_jobs)
        # A constant target gets a partition of one cluster, so that it has the attributes of any other.
        plan = PartitionPlan(self.specification, [1], [None], [0.0], ["prior"], Rule(), None, PartitionSearch())
        model = plan._fit(replace(rows, y=np.broadcast_to(constant.value, rows.y.shape)), rng, 1)
        report = replace(model.report, training=training_fit(model, rows), flat_reason=constant.notes()[0])
        return replace(model, report=report)

    def _training_set(self, rows: Rows) -> TrainingSet:
        shared = SharedTerms.fit(rows, self.columns)
        space = self.specification.space(without_columns(rows, shared.crowded if shared else ()))
        return TrainingSet(rows, self.specification, self.least, space, shared)

    def _fit(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Partitioned:
        training = self._training_set(rows)
        tuning = rows.sample(SELECTION_ROWS, rng)
        settings = self._settings(training, rng)
        has_choice = len(settings) > 1 or settings[0].n_clusters > 1
        folds = self._folds(tuning, rng) if has_choice else []
        training_sets = parallel_map(lambda fold: self._training_set(tuning[fold.train]), folds, n_jobs)
        trials = self._trials(tuning, folds, training_sets, settings, rng, n_jobs)
        held = tuning[np.concatenate([fold.test for fold in folds])] if folds else tuning
        chosen, allocation, curve = self._choose(settings, trials, held, training) if folds else (0, 0, ())
        setting = settings[chosen]
        K = setting.n_clusters
        training = training.with_components(setting.n_components)
        name = self.allocations[allocation]
        labels, proof = self._partition(training, setting, name, rng, n_jobs)
        if np.bincount(labels).min() < (self.least or 0) and K > 1:
            raise InputError(f"The groups cannot make {K} clusters of {self.least} rows; ask for fewer.")
        training, labels = self._with_shared_terms_refitted(training, setting, labels, rng)
        (model,) = training.models(setting, labels, [name], self.rule, rng)
        report = PartitionReport(setting, self.search.method, name, training_fit(model, rows), curve, proof=proof)
        if folds and K > 1 and not self.is_light:
            final = model.labels
            if tuning is not rows:
                final = _best_fitting(_errors(model, tuning, model.target_scaling.factor), tuning)
            jobs = zip(training_sets, (final[fold.train] for fold in folds), rng.spawn(len(folds)), strict=True)
            stability = parallel_map(lambda job: self._agreement(setting, *job), jobs, n_jobs)
            memberships = np.vstack([trial.memberships[allocation] for trial in trials[chosen]])
            truth = np.eye(K)[np.concatenate([trial.held_labels for trial in trials[chosen]])]
            recognition = Recognition.of(memberships, truth, held.weight)
            report = replace(report, stability=tuple(stability), recognition=recognition)
        return replace(model, report=report)

    def _agreement(self, setting: Setting, fold: TrainingSet, labels: Integers, rng: np.random.Generator) -> float:
        """The adjusted Rand index with a new search of a fold. A trial's is so short that it would look unstable."""
        # With more than the default starts, the folds would cost several times the search itself.
        search = replace(self.lighter().search, n_init=min(self.search.n_init, PartitionSearch.n_init))
        refit = fold.with_components(setting.n_components).search(_feasible(setting, fold), search, rng)
        return float(adjusted_rand_score(labels, refit))

    def _with_shared_terms_refitted(
        self, training: TrainingSet, setting: Setting, labels: Integers, rng: np.random.Generator
    ) -> tuple[TrainingSet, Integers]:
        """Re-estimate the shared terms given the clusters, whose differences were noise to the first estimate.

        Rows move again afterwards, unless the user stopped the search early.
        """
        may_move = setting.max_passes is None and not (self.search.tol or self.validates_starts)
        rows = training.rows
        for _ in range(REFITS if self.columns and setting.n_clusters > 1 else 0):
            left = training.partial_residuals(setting, labels, rng)
            shared = SharedTerms.fit(rows, self.columns, left, np.eye(setting.n_clusters)[labels])
            if not (shared or training.shared):
                break
            training = replace(training, shared=shared)
            labels = training.descended(setting, labels, rng) if may_move else labels
        return training, labels

    def _settings(self, training: TrainingSet, rng: np.random.Generator) -> list[Setting]:
        """The candidate settings, simplest first."""
        some = np.sort(rng.permutation(len(training.rows))[:SELECTION_ROWS])
        counts = self.specification.component_counts(training.sample[some], rng)
        sizes = [K for K in self.sizes if training.supports(K)] or [1]
        single = [Setting(1, count) for count in self.specification.single_counts(counts) if 1 in sizes]
        several = product([K for K in sizes if K > 1], counts, self.passes, self.localities)
        return single + [Setting(*each) for each in several]

    def _partition(
        self, training: TrainingSet, setting: Setting, allocation: str, rng: np.random.Generator, n_jobs: int | None
    ) -> tuple[Integers, ProofResult | None]:
        if self.validates_starts and setting.n_clusters > 1:
            return self._best_predicting_start(training, setting, allocation, rng, n_jobs), None
        deadline = clock.now() + self.seconds
        if self.search.method != "exact":
            return training.search(setting, self.search, rng, n_jobs, deadline), None
        labels = training.search(setting, replace(self.search, effort=min(self.search.effort, 0.5)), rng, n_jobs)
        log.info("Looking for a proof")
        labels, bound, is_complete = prove(training.criterion(setting, deadline), labels, self.exact_method, rng)
        unit = training.rows.weight.mean() / training.target_scaling.factor[0] ** 2
        return labels, ProofResult(float(bound * unit), is_complete)

    def _best_predicting_start(
        self, training: TrainingSet, setting: Setting, allocation: str, rng: np.random.Generator, n_jobs: int | None
    ) -> Integers:
        """Saporta's choice among the starts. Each is searched alone, with its share of the work or of the time."""
        n_init = self.search.n_init

        def searched(job: tuple[int, np.random.Generator]) -> Integers:
            alone = replace(self.search, n_init=1, first_start=job[0], effort=self.search.effort / n_init)
            return training.search(setting, alone, job[1], 1, clock.now() + self.seconds / n_init)

        found = parallel_map(searched, enumerate(rng.spawn(n_init)), n_jobs)
        folds = self._folds(training.rows, rng)
        error = partial(held_out_error, training, setting, folds=folds, allocation=allocation, rule=self.rule)
        return found[np.argmin(parallel_map(error, found, n_jobs))]

    def _trials(
        self,
        rows: Rows,
        folds: list[Split],
        training_sets: list[TrainingSet],
        settings: list[Setting],
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> list[list[_Trial]]:
        """By setting, then by fold."""
        quick = replace(self.lighter().search, n_init=min(self.search.n_init, 4), effort=0.002)
        factor = self.specification.target_scaling(rows).factor

        def run(job: tuple[tuple[Setting, int], np.random.Generator]) -> _Trial:
            (setting, f), job_rng = job
            training = training_sets[f].with_components(setting.n_components)
            held = rows[folds[f].test]
            feasible = _feasible(setting, training)
            labels = training.search(feasible, quick, job_rng)
            models = training.models(feasible, labels, self.allocations, self.rule, job_rng)
            errors = _errors(models[0], held, factor)
            memberships = [model.membership(held.X) for model in models]
            blends = [np.einsum("nk,nkq->nq", self.rule(each, held.X), errors) for each in memberships]
            lacking = [(0, 0), (0, setting.n_clusters - feasible.n_clusters)]  # such a cluster gets no share
            padded = [np.pad(each, lacking) for each in memberships]
            return _Trial([(each**2).mean(axis=1) for each in blends], padded, _best_fitting(errors, held))

        jobs = list(product(settings, range(len(folds))))
        done = parallel_map(run, zip(jobs, rng.spawn(len(jobs)), strict=True), n_jobs)
        return [done[at * len(folds) : (at + 1) * len(folds)] for at in range(len(settings))]

    def _choose(
        self, settings: list[Setting], trials: list[list[_Trial]], held: Rows, training: TrainingSet
    ) -> tuple[int, int, tuple[SettingErrors, ...]]:
        """The positions of the setting and its allocation, and the whole curve."""
        losses = [np.vstack([np.column_stack(trial.losses) for trial in by_fold]) for by_fold in trials]
        picks = [simplest_that_does_as_well(each, held.weight) for each in losses]
        best_losses = [each[:, pick] for each, pick in zip(losses, picks, strict=True)]
        chosen = simplest_that_does_as_well(np.column_stack(best_losses), held.weight)
        unit = float(np.mean(training.target_scaling.factor**-2.0))
        curve = []
        for setting, each, pick in zip(settings, losses, picks, strict=True):
            errors = (unit * held.weight @ each / held.weight.sum()).tolist()
            by_allocation = dict(zip(self.allocations, errors, strict=True))
            curve.append(SettingErrors(setting, self.allocations[pick], by_allocation))
        return chosen, picks[chosen], tuple(curve)


def _feasible(setting: Setting, training: TrainingSet) -> Setting:
    """Reduce the number of clusters if a fold has too few rows or groups for it."""
    while not training.supports(setting.n_clusters):
        setting = replace(setting, n_clusters=setting.n_clusters - 1)
    return setting


def _errors(model: Partitioned, rows: Rows, factor: Floats) -> Floats:
    """(n, K, q): each cluster's errors, times each target's `factor`."""
    return (model.per_cluster(rows.X).reshape(len(rows), len(model.fits), -1) - rows.Y[:, None]) * factor


def _best_fitting(errors: Floats, rows: Rows) -> Integers:
    """The cluster with the least squared error for each row or, with groups, for each row's whole group."""
    losses = (errors**2).sum(axis=2).T
    if rows.group is None:
        return losses.argmin(axis=0)
    return np.argmin([sums_by(rows.group, rows.weight * own) for own in losses], axis=0)[rows.group]


def held_out_error(
    training: TrainingSet, setting: Setting, labels: Integers, folds: list[Split], allocation: str, rule: Rule
) -> float:
    """A partition's error on each fold, with its local models and allocation refitted without that fold."""
    rng = np.random.default_rng(rule.seed)
    error = 0.0
    for fold in folds:
        if len(np.unique(labels[fold.train])) < setting.n_clusters:
            return np.inf
        part = replace(training, rows=training.rows[fold.train])
        (model,) = part.models(setting, labels[fold.train], [allocation], rule, rng)
        held = training.rows[fold.test]
        residuals = (held.Y - model.predict(held.X).reshape(held.Y.shape)) * training.target_scaling.factor
        error += float(held.weight @ (residuals**2).sum(axis=1))
    return error
