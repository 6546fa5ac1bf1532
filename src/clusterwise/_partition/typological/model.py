"""Typological PCA (Diday): the partition search, with an affine principal subspace as its local model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import logsumexp

from clusterwise._core.notes import Note
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling, sums_by
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.space import Space
from clusterwise._partition.search.criterion import Criterion
from clusterwise._partition.search.heuristics import PartitionSearch
from clusterwise._partition.typological.subspace import Subspace, SubspaceFit
from clusterwise._parts.local_model import Sample

_SELECTION_ROWS = 2000


@dataclass(frozen=True)
class Typology:
    """`inertias` holds each cluster's weighted sum of squared distances from its subspace."""

    space: Space
    subspaces: tuple[SubspaceFit, ...]
    inertias: Floats
    curve: list[dict[str, float]]

    def squared_distances(self, X: Floats) -> Floats:
        Z = self.space(X)
        return np.column_stack([subspace.squared_distances(Z) for subspace in self.subspaces])

    @property
    def design(self) -> Design:
        return self.space.design

    def notes(self) -> list[Note]:
        return []

    def membership(self, X: Floats) -> Floats:
        return np.eye(len(self.subspaces))[self.squared_distances(X).argmin(axis=1)]


def _subspaces(
    sample: Sample,
    n_clusters: int,
    n_components: int,
    search: PartitionSearch,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[list[SubspaceFit], Floats]:
    """The subspaces and the weights of their clusters."""
    least = max(min(2 * n_components + 2, len(sample.y) // (2 * n_clusters)), 1)
    criterion = Criterion(sample, Subspace(n_components), n_clusters, least, np.empty((len(sample.y), 0)))
    labels = search.run(criterion, rng, n_jobs).labels
    fits = [Subspace(n_components).fit(sample[np.flatnonzero(labels == k)], rng) for k in range(n_clusters)]
    return fits, sums_by(labels, sample.weight, n_clusters)


def _bic(sample: Sample, fits: list[SubspaceFit], sizes: Floats) -> float:
    """Of the normal mixture that the subspaces describe. Inertia itself falls with every cluster and axis."""
    n, d = sample.Z.shape
    joint = np.column_stack([fit.log_density(sample.Z) for fit in fits]) + np.log(sizes / sizes.sum())
    n_parameters = sum(d + 2 + a * (d - (a - 1) / 2) for a in (len(fit.variances) for fit in fits)) - 1
    return float(n_parameters * np.log(n) - 2 * sample.weight @ logsumexp(joint, axis=1))


def fit_typology(
    rows: Rows,
    sizes: Sequence[int],
    counts: Sequence[int],
    scale: bool,
    search: PartitionSearch,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Typology:
    space = Space.fit(rows)
    if not scale:
        space = replace(space, scaling=Scaling(space.scaling.centre, np.ones(len(space.design))))
    Z = space(rows.X)
    # One unit for all columns leaves the partition alone, and lets the search's tolerances hold.
    unit = float(np.sqrt(np.mean(Z**2))) or 1.0
    sample = Sample.whole(Z / unit, Z / unit, rows.relative_weight)
    # A subspace of full dimension holds every row, and so tells no cluster from another.
    settings = sorted({(K, min(a, Z.shape[1] - (K > 1))) for K, a in product(sizes, counts)})
    chosen = settings[0]
    curve = []
    if len(settings) > 1:
        part = sample[np.sort(rng.permutation(len(rows))[:_SELECTION_ROWS])]
        quick = replace(search, effort=search.effort / 100)
        jobs = zip(settings, rng.spawn(len(settings)), strict=True)
        scores = parallel_map(lambda job: _bic(part, *_subspaces(part, *job[0], quick, job[1], 1)), jobs, n_jobs)
        chosen = settings[int(np.argmin(np.round(scores, 5)))]
        curve = [{"n_clusters": K, "n_components": a, "bic": bic} for (K, a), bic in zip(settings, scores, strict=True)]
    fits = [
        SubspaceFit(fit.centre * unit, fit.axes, fit.variances * unit**2, fit.leftover * unit**2)
        for fit in _subspaces(sample, *chosen, search, rng, n_jobs)[0]
    ]
    squares = np.column_stack([fit.squared_distances(Z) for fit in fits])
    labels = squares.argmin(axis=1)
    order = np.argsort(-sums_by(labels, rows.weight, len(fits)), kind="stable")
    inertias = sums_by(labels, rows.weight * squares.min(axis=1), len(fits))
    return Typology(space, tuple(fits[k] for k in order), inertias[order], curve)
