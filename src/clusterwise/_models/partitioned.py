"""Clusterwise regression by least squares: a partition, a local model in each part, and an allocation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from clusterwise._allocation.learned import LEARNERS, Evidence, view_of
from clusterwise._allocation.protocol import Allocation, Prior
from clusterwise._core.stored import stored
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling, mean_square, sums_by
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.space import Space
from clusterwise._local.least_squares import LinearFit
from clusterwise._local.linear import Linear
from clusterwise._local.protocol import LocalFit, LocalModel, Sample
from clusterwise._models.allocated import Rule
from clusterwise._models.model import Model
from clusterwise._models.recipes import Recipe
from clusterwise._search.criterion import MOST_PASSES, Criterion
from clusterwise._search.partition import PartitionSearch
from clusterwise._selection.bounds import Bounds
from clusterwise._selection.choice import stacking_weights
from clusterwise._selection.splits import N_FOLDS

ALLOCATIONS = (*LEARNERS, "stacking")
_ALLOCATION_ROWS = 20_000


@stored("partitioned")
@dataclass(frozen=True)
class Partitioned(Model):
    """The `fits` predict scaled targets. `labels` is the partition of the training rows, and `report` is plain data."""

    space: Space
    target_scaling: Scaling
    target_shape: tuple[int, ...]
    fits: tuple[LocalFit, ...]
    allocation: Allocation
    rule: Rule
    labels: Integers
    report: dict[str, Any] = field(default_factory=dict)
    bounds: Bounds = Bounds()

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.space.design

    def membership(self, X: Floats) -> Floats:
        return self.allocation.membership(self.space.with_gaps(X))

    def blend(self, X: Floats) -> Floats:
        return self.rule(self.membership(X), X)

    def per_cluster(self, X: Floats) -> Floats:
        Z = self.space(X)
        answers = np.stack([fit.predict(Z) for fit in self.fits], axis=1)
        return (answers / self.target_scaling.factor + self.target_scaling.centre).reshape(
            len(X), -1, *self.target_shape
        )

    @property
    def equations(self) -> list[Linear | None]:
        return [fit.equation and self._in_raw_units(fit.equation.on_raw_terms(self.space)) for fit in self.fits]

    def _in_raw_units(self, equation: Linear) -> Linear:
        centre, factor = self.target_scaling.centre, self.target_scaling.factor
        raw = Linear(equation.coef / factor, equation.intercept / factor + centre)
        return raw if self.target_shape else raw.by_target()[0]

    def training_labels(self) -> Integers:
        return self.labels

    def labels_of(self, rows: Rows) -> Integers:
        Z, Y = self.space(rows.X), self.target_scaling(rows.Y)
        return np.argmin([np.einsum("ij,ij->i", gap := Y - fit.predict(Z), gap) for fit in self.fits], axis=0)

    def reordered(self, order: Integers) -> "Partitioned":
        fits, report = (
            tuple(self.fits[k] for k in order),
            self.report | {"clusters": [self.report["clusters"][k] for k in order]},
        )
        return replace(
            self,
            fits=fits,
            allocation=self.allocation.reordered(order),
            labels=np.argsort(order)[self.labels],
            report=report,
        )

    def cluster_details(self, cluster: int) -> dict[str, Any]:
        fit = self.fits[cluster]
        details = {"model": fit.name, **self.report["clusters"][cluster]}
        if isinstance(fit, LinearFit):
            details |= fit.extras | ({} if fit.axes is None else {"n_components": fit.axes.shape[1]})
        return details

    def details(self) -> dict[str, Any]:
        return {key: value for key, value in self.report.items() if key != "clusters"}


@dataclass(frozen=True)
class Setting:
    """One candidate of the selection."""

    n_clusters: int
    n_components: int | None = None
    max_passes: int | None = None
    locality: float = 0.0


class Workbench:
    """One set of training rows in a recipe's coordinates."""

    def __init__(self, rows: Rows, recipe: Recipe, least: int | None, space: Space | None = None) -> None:
        self.rows, self.recipe, self.least = rows, recipe, least
        self.space, self.target_scaling = space or recipe.space(rows), recipe.target_scaling(rows)
        self.sample = Sample.whole(self.space(rows.X), self.target_scaling(rows.Y), rows.relative_weight)
        self.unit = None if rows.group is None else np.unique(rows.group, return_inverse=True)[1]

    def with_components(self, n_components: int | None) -> "Workbench":
        axes = self.recipe.shared_axes(self.sample, n_components)
        return self if axes is None else Workbench(self.rows, self.recipe, self.least, self.space.then(axes))

    @cached_property
    def view(self) -> Floats:
        return view_of(self.sample)

    def criterion(self, setting: Setting, deadline: float = np.inf) -> Criterion:
        (n, d), K = self.sample.Z.shape, setting.n_clusters
        # Groups cannot be divided, so a size that takes nearly every row may be out of reach.
        room = n // K if self.unit is None else int(np.sort(np.bincount(self.unit))[: (self.unit.max() + 1) // K].sum())
        usual = max(min(self.recipe.usual_rows(d, setting.n_components), n // (2 * K)), self.recipe.least_rows(d))
        places = (
            self.recipe.places(self.sample, self.view, setting.n_components) if setting.locality else np.empty((n, 0))
        )
        places = places * np.sqrt(setting.locality / max(places.shape[1], 1))
        model = self.recipe.models(self.sample, K, setting.n_components)[0]
        return Criterion(
            self.sample, model, K, max(min(self.least or min(usual, room), n // K), 1), places, self.unit, deadline
        )

    def carries(self, n_clusters: int) -> bool:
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

    def models(
        self, setting: Setting, labels: Integers, allocations: Sequence[str], rule: Rule, rng: np.random.Generator
    ) -> list[Partitioned]:
        """The local models of a partition, numbered by falling size, with each of the allocations."""
        K, sample = setting.n_clusters, self.sample
        sizes = sums_by(labels, self.rows.weight, K)
        first_rows = np.unique(labels, return_index=True)[1]
        labels = np.argsort(np.lexsort([first_rows, -sizes]))[labels]
        searched, final = self.recipe.models(sample, K, setting.n_components)
        fits = tuple(final.fit(sample[np.flatnonzero(labels == k)], rng) for k in range(K))
        kept = np.sort(rng.permutation(len(labels))[:_ALLOCATION_ROWS])
        part = sample[kept]
        losses = np.column_stack([((part.y - fit.predict(part.Z)) ** 2).sum(axis=1) for fit in fits])
        noise = np.average(losses[np.arange(len(kept)), labels[kept]], weights=part.weight) / part.y.shape[1]
        own_axes = [getattr(fit, "axes", None) for fit in fits]
        shares = np.eye(K)[labels[kept]]
        # That a value is missing may be what tells a cluster.
        Z, n_gaps = self.space.with_gaps(self.rows.X[kept]), len(self.space.gappy)
        own_axes = [None if axes is None else np.pad(axes, [(0, n_gaps), (0, 0)]) for axes in own_axes]
        view = block_diag(self.view, np.eye(n_gaps))
        evidence = Evidence(Z, part.weight, shares, -losses / (2 * noise + 1e-9), view, own_axes)

        def allocation(name: str) -> Allocation:
            if K == 1:
                return Prior(np.ones(1))
            return (
                self._stacking(part, labels[kept], fits, searched, rng)
                if name == "stacking"
                else LEARNERS[name](evidence)
            )

        shape = self.rows.y.shape[1:]
        return [
            Partitioned(self.space, self.target_scaling, shape, fits, allocation(name), rule, labels)
            for name in allocations
        ]

    @staticmethod
    def _stacking(
        sample: Sample, labels: Integers, fits: Sequence[LocalFit], model: LocalModel, rng: np.random.Generator
    ) -> Prior:
        """Breiman: one weight per cluster, from what its model predicts for rows that it was not fitted to."""
        fold, errors = rng.permutation(len(labels)) % N_FOLDS, np.empty((*sample.y.shape, len(fits)))
        for f, k in product(np.unique(fold), range(len(fits))):
            members, held = np.flatnonzero((fold != f) & (labels == k)), fold == f
            fit = model.fit(sample[members], rng) if len(members) > 2 else fits[k]
            errors[held, :, k] = fit.predict(sample.Z[held]) - sample.y[held]
        return Prior(stacking_weights(errors.reshape(-1, len(fits)), np.repeat(sample.weight, sample.y.shape[1]), rng))


def training_report(model: Partitioned, rows: Rows) -> dict[str, Any]:
    """The fit of each row by its own cluster, which was chosen with the row's target."""
    residuals, clusters = np.empty(rows.Y.shape), []
    for k, fit in enumerate(model.fits):
        own = model.labels == k
        Y, weight = rows.Y[own], rows.weight[own]
        residuals[own] = (model.target_scaling(Y) - fit.predict(model.space(rows.X[own]))) / model.target_scaling.factor
        errors, total = weight @ residuals[own] ** 2, weight @ (Y - np.average(Y, axis=0, weights=weight)) ** 2
        r2 = np.where(total > 0, 1 - errors / np.where(total > 0, total, 1), 1.0)
        clusters.append({"sse": float(errors.sum()), "training_r2": r2.tolist() if len(r2) > 1 else float(r2[0])})
    sse = sum(cluster["sse"] for cluster in clusters)
    return {"clusters": clusters, "training": {"sse": sse, "mse": mean_square(residuals, rows.weight)}}
