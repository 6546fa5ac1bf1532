"""Choosing a partition's settings by cross-validated prediction from X alone, and then fitting it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from sklearn.metrics import adjusted_rand_score

from clusterwise._core import clock
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats, Integers
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._partition.model import Partitioned, lifted, training_fit
from clusterwise._partition.report import PartitionReport, ProofResult, Setting, SettingErrors
from clusterwise._partition.search.exact import prove
from clusterwise._partition.search.heuristics import PartitionSearch
from clusterwise._partition.specifications import Specification
from clusterwise._partition.training_set import TrainingSet, held_out_error, partitions_of_starts
from clusterwise._parts.allocation.learned import Recognition
from clusterwise._parts.allocation.memberships import Rule
from clusterwise._parts.choice import simplest_that_does_as_well
from clusterwise._parts.model import Constant
from clusterwise._parts.shared_terms import REFITS, SharedTerms
from clusterwise._parts.splits import Split, splits
from clusterwise.exceptions import InputError

log = logging.getLogger("clusterwise")

_SELECTION_ROWS = 4000  # every setting is fitted to every fold, so the choice is made on a sample
_LEAST_SELECTION_ROWS = 8  # with fewer, a fold's training rows cannot support two clusters
_MOST_STARTS_OF_A_REFIT = 10  # or the folds would cost several times the search itself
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
        if len(rows) < _LEAST_SELECTION_ROWS:
            return []
        folds = splits(rows, 100 if self.is_light else 1000, rng)
        return folds[:_LIGHT_FOLDS] if self.is_light and rows.cv is not None else folds

    def fit(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Partitioned:
        """Choose a setting and an allocation on held-out rows, search all the rows, and fit each cluster's model."""
        if constant := Constant.if_flat(rows):
            return self._flat_fit(rows, constant)
        return self._fit(rows, rng, n_jobs)

    def _flat_fit(self, rows: Rows, constant: Constant) -> Partitioned:
        """A partition of one cluster, so that it has the attributes of any other."""
        plan = PartitionPlan(self.specification, [1], [None], [0.0], ["prior"], Rule(), None, PartitionSearch())
        flat = replace(rows, y=np.broadcast_to(constant.value, rows.y.shape))
        model = plan._fit(flat, np.random.default_rng(0), 1)
        report = replace(model.report, training=training_fit(model, rows), flat_reason=constant.notes()[0])
        return replace(model, report=report)

    def _fit(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Partitioned:
        training = self._training_set(rows)
        tuning = rows.sample(_SELECTION_ROWS, rng)
        settings = self._settings(training, rng)
        has_choice = len(settings) > 1 or settings[0].n_clusters > 1
        folds = self._folds(tuning, rng) if has_choice else []
        training_sets = parallel_map(lambda fold: self._training_set(tuning[fold.train]), folds, n_jobs)
        trials = self._trials(tuning, folds, training_sets, settings, rng, n_jobs)
        held = tuning[np.concatenate([fold.test for fold in folds])] if folds else tuning
        chosen, allocation, curve = self._choose(settings, trials, held, training) if folds else (0, 0, ())
        setting = settings[chosen]
        training = training.with_components(setting.n_components)
        name = self.allocations[allocation]
        labels, proof = self._partition(training, setting, name, rng, n_jobs)
        if np.bincount(labels).min() < (self.least or 0) and setting.n_clusters > 1:
            raise InputError(
                f"The groups cannot make {setting.n_clusters} clusters of {self.least} rows; ask for fewer."
            )
        training, labels = self._with_shared_terms_refitted(training, setting, labels, rng)
        (model,) = training.models(setting, labels, [name], self.rule, rng)
        report = PartitionReport(setting, self.search.method, name, training_fit(model, rows), curve, proof=proof)
        if folds and setting.n_clusters > 1 and not self.is_light:
            refits = self._partitions_of_folds(training_sets, setting, rng, n_jobs)
            report = replace(
                report,
                stability=_stability(model, tuning, folds, refits, tuning is rows),
                recognition=_recognition(trials[chosen], allocation, held, setting.n_clusters),
            )
        return replace(model, report=report)

    def _training_set(self, rows: Rows) -> TrainingSet:
        return TrainingSet(rows, self.specification, self.least, shared=SharedTerms.fit(rows, self.columns))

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
            training = TrainingSet(rows, self.specification, self.least, training.space, shared)
            labels = training.descended(setting, labels, rng) if may_move else labels
        return training, labels

    def _settings(self, training: TrainingSet, rng: np.random.Generator) -> list[Setting]:
        """The candidate settings, simplest first."""
        some = np.sort(rng.permutation(len(training.rows))[:_SELECTION_ROWS])
        counts = self.specification.component_counts(training.sample[some], rng)
        sizes = [K for K in self.sizes if training.supports(K)] or [1]
        single = [Setting(1, count) for count in self.specification.single_counts(counts) if 1 in sizes]
        several = product([K for K in sizes if K > 1], counts, self.passes, self.localities)
        return single + [Setting(*each) for each in several]

    def _partition(
        self, training: TrainingSet, setting: Setting, allocation: str, rng: np.random.Generator, n_jobs: int | None
    ) -> tuple[Integers, ProofResult | None]:
        if self.validates_starts and setting.n_clusters > 1:
            found = partitions_of_starts(training, setting, self.search, self.seconds, rng, n_jobs)
            folds = self._folds(training.rows, rng)
            errors = parallel_map(
                lambda labels: held_out_error(training, setting, labels, folds, allocation, self.rule), found, n_jobs
            )
            return found[int(np.argmin(errors))], None
        deadline = clock.now() + self.seconds
        if self.search.method != "exact":
            return training.search(setting, self.search, rng, n_jobs, deadline), None
        labels = training.search(setting, replace(self.search, effort=min(self.search.effort, 0.5)), rng, n_jobs)
        log.info("Looking for a proof")
        proof = prove(training.criterion(setting, deadline), labels, self.exact_method, rng)
        unit = training.rows.weight.mean() / training.target_scaling.factor[0] ** 2
        return proof.labels, ProofResult(float(proof.lower_bound * unit), proof.is_complete)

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
            setting = _feasible(setting, training)
            models = training.models(
                setting, training.search(setting, quick, job_rng), self.allocations, self.rule, job_rng
            )
            Z = training.space.with_missing_flags(held.X)
            errors = models[0].per_cluster(held.X).reshape(len(held), setting.n_clusters, -1)
            errors = (errors - held.Y[:, None]) * factor
            memberships = [lifted(model.allocation.membership(Z), model.lifts, held.X) for model in models]
            losses = [
                (np.einsum("nk,nkq->nq", self.rule(each, held.X), errors) ** 2).mean(axis=1) for each in memberships
            ]
            return _Trial(losses, memberships, _best_fitting((errors**2).sum(axis=2), held))

        jobs = list(product(settings, range(len(folds))))
        done = parallel_map(run, zip(jobs, rng.spawn(len(jobs)), strict=True), n_jobs)
        return [done[at * len(folds) : (at + 1) * len(folds)] for at in range(len(settings))]

    def _partitions_of_folds(
        self, training_sets: list[TrainingSet], setting: Setting, rng: np.random.Generator, n_jobs: int | None
    ) -> list[Integers]:
        """Search each fold's training rows afresh. A trial's search is so short that it would look unstable."""
        search = replace(self.lighter().search, n_init=min(self.search.n_init, _MOST_STARTS_OF_A_REFIT))

        def run(job: tuple[TrainingSet, np.random.Generator]) -> Integers:
            training, fold_rng = job
            training = training.with_components(setting.n_components)
            return training.search(_feasible(setting, training), search, fold_rng)

        return parallel_map(run, zip(training_sets, rng.spawn(len(training_sets)), strict=True), n_jobs)

    def _choose(
        self, settings: list[Setting], trials: list[list[_Trial]], held: Rows, training: TrainingSet
    ) -> tuple[int, int, tuple[SettingErrors, ...]]:
        """The positions of the setting and its allocation, and the whole curve."""
        losses = [np.vstack([np.column_stack(trial.losses) for trial in by_fold]) for by_fold in trials]
        picks = [simplest_that_does_as_well(each, held.weight) for each in losses]
        chosen = simplest_that_does_as_well(
            np.column_stack([each[:, pick] for each, pick in zip(losses, picks, strict=True)]), held.weight
        )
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


def _best_fitting(losses: Floats, rows: Rows) -> Integers:
    """The cluster with the least loss for each row or, with groups, for each row's whole group."""
    if rows.group is None:
        return losses.argmin(axis=1)
    return np.column_stack([np.bincount(rows.group, rows.weight * column) for column in losses.T]).argmin(axis=1)[
        rows.group
    ]


def _stability(
    model: Partitioned, rows: Rows, folds: list[Split], refits: list[Integers], is_whole: bool
) -> tuple[float, ...]:
    """The adjusted Rand index between each fold's partition and the final one."""
    labels = model.labels
    if not is_whole:
        answers = model.per_cluster(rows.X).reshape(len(rows), len(model.fits), -1)
        errors = (answers - rows.Y[:, None]) * model.target_scaling.factor
        labels = _best_fitting((errors**2).sum(axis=2), rows)
    pairs = zip(folds, refits, strict=True)
    return tuple(float(adjusted_rand_score(labels[fold.train], refit)) for fold, refit in pairs)


def _recognition(trials: list[_Trial], allocation: int, held: Rows, n_clusters: int) -> Recognition:
    """How often the allocation finds a held-out row's cluster. A cluster that a fold lacks gets no share there."""
    memberships = [trial.memberships[allocation] for trial in trials]
    padded = [np.pad(each, [(0, 0), (0, n_clusters - each.shape[1])]) for each in memberships]
    truth = np.eye(n_clusters)[np.concatenate([trial.held_labels for trial in trials])]
    return Recognition.of(np.vstack(padded), truth, held.weight)
