"""One set of training rows, and what a setting makes of it: a criterion, a partition and its models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import nnls

from clusterwise._core import clock
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._data.space import Space
from clusterwise._partition.model import Partitioned, fit_lifts
from clusterwise._partition.report import Setting
from clusterwise._partition.search.criterion import MOST_PASSES, Criterion
from clusterwise._partition.search.heuristics import PartitionSearch
from clusterwise._partition.specifications import Specification
from clusterwise._parts.allocation.learned import LEARNERS, Evidence, view_of
from clusterwise._parts.allocation.memberships import Allocation, Prior, Rule
from clusterwise._parts.local_model import LocalFit, LocalModel, Sample
from clusterwise._parts.shared_terms import SharedTerms, without_columns
from clusterwise._parts.splits import Split, splits

_ALLOCATION_ROWS = 20_000  # an allocation has few parameters, which more rows would not move
_RESAMPLES = 30
_LEAST_WEIGHT = 0.02


class TrainingSet:
    """One set of training rows in a specification's coordinates, and their targets minus any `shared` terms."""

    def __init__(
        self,
        rows: Rows,
        specification: Specification,
        least: int | None,
        space: Space | None = None,
        shared: SharedTerms | None = None,
    ) -> None:
        self.rows = rows
        self.specification = specification
        self.least = least
        self.space = space or specification.space(without_columns(rows, shared.crowded if shared else ()))
        self.shared = shared
        self.target_scaling = specification.target_scaling(rows)
        Y = rows.Y - shared(rows.X) if shared else rows.Y
        self.sample = Sample.of(rows, self.space(rows.X), self.target_scaling(Y), rows.relative_weight)
        self.unit = None if rows.group is None else np.unique(rows.group, return_inverse=True)[1]

    def with_components(self, n_components: int | None) -> "TrainingSet":
        axes = self.specification.shared_axes(self.sample, n_components)
        return (
            self
            if axes is None
            else TrainingSet(self.rows, self.specification, self.least, self.space.then(axes), self.shared)
        )

    @cached_property
    def view(self) -> Floats:
        return view_of(self.sample)

    def criterion(self, setting: Setting, deadline: float = np.inf) -> Criterion:
        n, d = self.sample.Z.shape
        K = setting.n_clusters
        # Groups cannot be divided, so a size that takes nearly every row may be out of reach.
        room = n // K if self.unit is None else int(np.sort(np.bincount(self.unit))[: (self.unit.max() + 1) // K].sum())
        usual = max(
            min(self.specification.usual_rows(d, setting.n_components), n // (2 * K)), self.specification.least_rows(d)
        )
        locations = (
            self.specification.locations(self.sample, self.view, setting.n_components)
            if setting.locality
            else np.empty((n, 0))
        )
        locations = locations * np.sqrt(setting.locality / max(locations.shape[1], 1))
        model = self.specification.models(self.sample, K, setting.n_components)[0]
        return Criterion(
            self.sample, model, K, max(min(self.least or min(usual, room), n // K), 1), locations, self.unit, deadline
        )

    def supports(self, n_clusters: int) -> bool:
        return n_clusters <= (len(self.rows) if self.unit is None else self.unit.max() + 1)

    def search(
        self,
        setting: Setting,
        search: PartitionSearch,
        rng: np.random.Generator,
        n_jobs: int | None = 1,
        deadline: float = np.inf,
    ) -> Integers:
        """Each row's cluster."""
        criterion = self.criterion(setting, deadline)
        search = replace(search, most_passes=MOST_PASSES if setting.max_passes is None else setting.max_passes)
        return criterion.of_rows(search.run(criterion, rng, n_jobs).labels)

    def descended(self, setting: Setting, labels: Integers, rng: np.random.Generator) -> Integers:
        """The local optimum that a descent from this partition reaches."""
        criterion = self.criterion(setting)
        of_units = labels if self.unit is None else labels[np.unique(self.unit, return_index=True)[1]]
        return criterion.of_rows(criterion.descend(of_units, rng).labels)

    def partial_residuals(self, setting: Setting, labels: Integers, rng: np.random.Generator) -> Floats:
        """The targets (n, q) minus what each row's own cluster predicts without the shared terms."""
        model = self.specification.models(self.sample, setting.n_clusters, setting.n_components)[0]
        answers = np.empty(self.sample.y.shape)
        for k in range(setting.n_clusters):
            own = np.flatnonzero(labels == k)
            answers[own] = model.fit(self.sample[own], rng).predict(self.sample.Z[own])
        return (self.target_scaling(self.rows.Y) - answers) / self.target_scaling.factor

    def models(
        self, setting: Setting, labels: Integers, allocations: Sequence[str], rule: Rule, rng: np.random.Generator
    ) -> list[Partitioned]:
        """The local models of a partition, numbered by falling size, with each of the allocations."""
        K = setting.n_clusters
        sample = self.sample
        sizes = sums_by(labels, self.rows.weight, K)
        first_rows = np.unique(labels, return_index=True)[1]
        labels = np.argsort(np.lexsort([first_rows, -sizes]))[labels]
        searched, final = self.specification.models(sample, K, setting.n_components)
        fits = tuple(final.fit(sample[np.flatnonzero(labels == k)], rng) for k in range(K))
        kept = np.sort(rng.permutation(len(labels))[:_ALLOCATION_ROWS])
        part = sample[kept]
        losses = np.column_stack([((part.y - fit.predict(part.Z)) ** 2).sum(axis=1) for fit in fits])
        noise = np.average(losses[np.arange(len(kept)), labels[kept]], weights=part.weight) / part.y.shape[1]
        own_axes = [getattr(fit, "axes", None) for fit in fits]
        shares = np.eye(K)[labels[kept]]
        # Whether a value is missing may itself predict the cluster.
        Z = self.space.with_missing_flags(self.rows.X[kept])
        n_indicators = len(self.space.flagged)
        own_axes = [None if axes is None else np.pad(axes, [(0, n_indicators), (0, 0)]) for axes in own_axes]
        view = block_diag(self.view, np.eye(n_indicators))
        evidence = Evidence(Z, part.weight, shares, -losses / (2 * noise + 1e-9), view, own_axes)

        def allocation(name: str) -> Allocation:
            if K == 1:
                return Prior(np.ones(1))
            return (
                self._stacking(part, labels[kept], fits, searched, rng)
                if name == "stacking"
                else LEARNERS[name](evidence)
            )

        def model(name: str) -> Partitioned:
            parts = self.space, self.target_scaling, self.rows.y.shape[1:], fits, allocation(name), rule, labels
            found = Partitioned(*parts, shared=self.shared)
            if not self.shared or not self.shared.crowded or isinstance(found.allocation, Prior):
                return found
            return replace(
                found, lifts=fit_lifts(self.rows, self.shared.crowded, labels, found.membership(self.rows.X))
            )

        return list(map(model, allocations))

    @staticmethod
    def _stacking(
        sample: Sample, labels: Integers, fits: Sequence[LocalFit], model: LocalModel, rng: np.random.Generator
    ) -> Prior:
        """Breiman: one weight per cluster, from what its model predicts for rows that it was not fitted to."""
        folds = splits(sample, np.inf, rng)
        if not folds:
            return Prior(np.bincount(labels, sample.weight, len(fits)) / sample.weight.sum())
        errors = np.empty((*sample.y.shape, len(fits)))
        for fold, k in product(folds, range(len(fits))):
            members = fold.train[labels[fold.train] == k]
            fit = model.fit(sample[members], rng) if len(members) > 2 else fits[k]
            errors[fold.test, :, k] = fit.predict(sample.Z[fold.test]) - sample.y[fold.test]
        held = np.concatenate([fold.test for fold in folds])
        weight = np.repeat(sample.weight[held], sample.y.shape[1])
        return Prior(_stacking_weights(errors[held].reshape(-1, len(fits)), weight, rng))


def _stacking_weights(errors: Floats, weight: Floats, rng: np.random.Generator) -> Floats:
    """Weights of at least 0 that sum to 1, for models with these errors (n, models).

    They are averaged over resamples of the rows, so that a few rows cannot hand everything to one model.
    """
    n, n_models = errors.shape
    weights = np.zeros(n_models)
    for _ in range(_RESAMPLES):
        gram = errors.T * (weight * rng.exponential(size=n)) @ errors
        gram += np.diag(1e-6 * gram.diagonal() + 1e-12)
        factor = np.linalg.cholesky(gram / gram.diagonal().min()).T
        # The least |factor w| on the simplex is proportional to this problem's solution.
        solution, _ = nnls(np.vstack([factor, np.ones(n_models)]), np.append(np.zeros(n_models), 1))
        weights += solution / solution.sum() / _RESAMPLES
    weights[weights < _LEAST_WEIGHT] = 0
    return weights / weights.sum()


def partitions_of_starts(
    training: TrainingSet,
    setting: Setting,
    search: PartitionSearch,
    seconds: float,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> list[Integers]:
    """Each start is searched alone, with its share of the work or of the time."""

    def run(job: tuple[int, np.random.Generator]) -> Integers:
        number, start_rng = job
        alone = replace(search, n_init=1, first_start=number, effort=search.effort / search.n_init)
        return training.search(setting, alone, start_rng, 1, clock.now() + seconds / search.n_init)

    return parallel_map(run, enumerate(rng.spawn(search.n_init)), n_jobs)


def held_out_error(
    training: TrainingSet, setting: Setting, labels: Integers, folds: list[Split], allocation: str, rule: Rule
) -> float:
    """Saporta's criterion for a start: the error on each fold, with local models and allocation refitted without it."""
    rng = np.random.default_rng(rule.seed)
    error = 0.0
    for fold in folds:
        if len(np.unique(labels[fold.train])) < setting.n_clusters:
            return np.inf
        part = TrainingSet(
            training.rows[fold.train], training.specification, training.least, training.space, training.shared
        )
        (model,) = part.models(setting, labels[fold.train], [allocation], rule, rng)
        held = training.rows[fold.test]
        residuals = (held.Y - model.predict(held.X).reshape(held.Y.shape)) * training.target_scaling.factor
        error += float(held.weight @ (residuals**2).sum(axis=1))
    return error
