"""One set of training rows, and what a setting makes of it: a criterion, a partition and its models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import nnls

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._data.space import Space
from clusterwise._partition.model import Partitioned, Setting, fit_lifts
from clusterwise._partition.search.criterion import MOST_PASSES, Criterion
from clusterwise._partition.search.heuristics import SEARCH_UNITS, PartitionSearch
from clusterwise._partition.specifications import Specification
from clusterwise._parts.allocation.learned import LEARNERS, Evidence, view_of
from clusterwise._parts.allocation.memberships import Allocation, Prior, Rule
from clusterwise._parts.local_model import LocalFit, LocalModel, Sample
from clusterwise._parts.shared_terms import SharedTerms
from clusterwise._parts.splits import splits

_RESAMPLES = 30
_LEAST_WEIGHT = 0.02


@dataclass
class TrainingSet:
    """One set of training rows in the coordinates of a `space`, and their targets minus any `shared` terms."""

    rows: Rows
    specification: Specification
    least: int | None
    space: Space
    shared: SharedTerms | None

    def __post_init__(self) -> None:
        rows = self.rows
        self.target_scaling = self.specification.target_scaling(rows)
        Y = rows.Y - self.shared(rows.X) if self.shared else rows.Y
        self.sample = Sample.of(rows, self.space(rows.X), self.target_scaling(Y), rows.relative_weight)
        self.unit = None if rows.group is None else np.unique(rows.group, return_inverse=True)[1]

    def with_components(self, n_components: int | None) -> "TrainingSet":
        axes = self.specification.shared_axes(self.sample, n_components)
        return self if axes is None else replace(self, space=self.space.then(axes))

    @cached_property
    def view(self) -> Floats:
        return view_of(self.sample)

    def criterion(self, setting: Setting, deadline: float = np.inf) -> Criterion:
        n, d = self.sample.Z.shape
        K = setting.n_clusters
        # Groups cannot be divided, so a size that takes nearly every row may be out of reach.
        room = n // K if self.unit is None else int(np.sort(np.bincount(self.unit))[: (self.unit.max() + 1) // K].sum())
        usual = min(self.specification.usual_rows(d, setting.n_components), n // (2 * K))
        least = self.least or min(max(usual, self.specification.least_rows(d)), room)
        locations = np.empty((n, 0))
        if setting.locality:
            locations = self.specification.locations(self.sample, self.view, setting.n_components)
        locations = locations * np.sqrt(setting.locality / max(locations.shape[1], 1))
        model = self.specification.models(self.sample, K, setting.n_components)[0]
        return Criterion(self.sample, model, K, max(min(least, n // K), 1), locations, self.unit, deadline)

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
        kept = np.sort(rng.permutation(len(labels))[:SEARCH_UNITS])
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

        def model(name: str) -> Partitioned:
            allocation: Allocation = Prior(np.ones(1))
            if K > 1 and name == "stacking":
                allocation = self._stacking(part, labels[kept], fits, searched, rng)
            elif K > 1:
                allocation = LEARNERS[name](evidence)
            parts = self.space, self.target_scaling, self.rows.y.shape[1:], fits, allocation, rule, labels
            found = Partitioned(*parts, shared=self.shared)
            if not self.shared or not self.shared.crowded or isinstance(allocation, Prior):
                return found
            lifts = fit_lifts(self.rows, self.shared.crowded, labels, found.membership(self.rows.X))
            return replace(found, lifts=lifts)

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
