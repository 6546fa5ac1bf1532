"""Cluster X, then fit one model to each of the overlapping samples (Torgo and Pinto da Costa)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterwise._core.notes import Note
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling
from clusterwise._cplr.attributes import AttributeMixture
from clusterwise._cplr.partial_linear import PartialLinearFit, fit_smoother
from clusterwise._data.chunks import Chunks
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._parts.allocation.memberships import Allocation
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.grams import cluster_grams
from clusterwise._parts.linear import Linear, fit_linear, ridge_solve
from clusterwise._parts.local_model import LocalFit, LocalModel, Sample
from clusterwise._parts.model import Model
from clusterwise._parts.shared_terms import REFITS, SharedTerms, without_columns

_LEAST_SAMPLE = 8
_ANCHOR = 10.0  # in `refine`, a ridge penalty worth this many rows toward the sample's coefficients


@dataclass(frozen=True)
class Preclustered(Model):
    """The `fits` take the scaled terms of `own_design`, and predict the target minus the `shared` terms."""

    allocation: Allocation
    own_design: Design
    scaling: Scaling
    fits: tuple[LocalFit, ...]
    sample_sizes: tuple[int, ...]
    bounds: Bounds
    remarks: tuple[Note, ...] = ()
    shared: SharedTerms | None = None

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.shared.after(self.own_design) if self.shared else self.own_design

    @property
    def holds_rows(self) -> bool:
        return any(isinstance(fit, PartialLinearFit) and fit.smoother is not None for fit in self.fits)

    def membership(self, X: Floats) -> Floats:
        return self.allocation.membership(X)

    def per_cluster(self, X: Floats) -> Floats:
        Z = self.scaling(self.own_design(X))
        return self.bounds(
            np.column_stack([fit.predict(Z) for fit in self.fits]) + shared_part(self.shared, X)[:, None]
        )

    def predict(self, X: Floats) -> Floats:
        return self._blend(X, [fit.predict for fit in self.fits])

    def equations_alone(self, X: Floats) -> Floats | None:
        equations = [fit.equation.predict for fit in self.fits if fit.equation is not None]
        return self._blend(X, equations) if len(equations) == len(self.fits) else None

    def _blend(self, X: Floats, predictors: Sequence[Callable[[Floats], Floats]]) -> Floats:
        """Each cluster predicts only the rows with a membership in it, which spares most neighbour searches."""
        Z = self.scaling(self.own_design(X))
        shared = shared_part(self.shared, X)
        blend = np.zeros(len(X))
        for share, predict in zip(self.membership(X).T, predictors, strict=True):
            members = np.flatnonzero(share)
            if len(members):
                blend[members] += share[members] * self.bounds(predict(Z[members]) + shared[members])
        return blend

    @property
    def equations(self) -> list[Linear | None]:
        own = [fit.equation and fit.equation.unscaled(self.scaling) for fit in self.fits]
        return [equation and self.shared.added_to(equation) for equation in own] if self.shared else own

    def reordered(self, order: Integers) -> "Preclustered":
        fits, sizes = (tuple(each[k] for k in order) for each in (self.fits, self.sample_sizes))
        return replace(self, allocation=self.allocation.reordered(order), fits=fits, sample_sizes=sizes)

    def details(self) -> dict[str, Any]:
        return {"covariance": self.allocation.covariance} if isinstance(self.allocation, AttributeMixture) else {}

    def notes(self) -> list[Note]:
        return list(self.remarks)

    def cluster_details(self, cluster: int) -> dict[str, Any]:
        fit = self.fits[cluster]
        details: dict[str, Any] = {"model": fit.name, "sample_size": self.sample_sizes[cluster]}
        if isinstance(fit, PartialLinearFit) and fit.smoother is not None:
            settings = ("kernel", "n_neighbors", "metric", "strength")
            details["smoother"] = {name: getattr(fit.smoother, name) for name in settings}
        return details


def shared_part(shared: SharedTerms | None, X: Floats) -> Floats:
    return shared(X)[:, 0] if shared else np.zeros(len(X))


def _partial_residuals(rows: Rows, Z: Floats, membership: Floats, shared: SharedTerms | None) -> Floats:
    """The target (n, 1) minus a blend of the clusters' linear fits, from which the shared terms are re-estimated."""
    y = rows.y - shared_part(shared, rows.X)
    left = rows.y.copy()
    for share in membership.T:
        own = np.flatnonzero(share)
        if len(own):
            left[own] -= share[own] * fit_linear(Z[own], y[own], (rows.weight * share)[own])[0].predict(Z[own])
    return left[:, None]


def fit_preclustered(
    rows: Rows,
    allocation: Allocation,
    local_model: LocalModel,
    rng: np.random.Generator,
    n_jobs: int | None,
    columns: Sequence[Column] = (),
) -> Preclustered:
    """Given the `columns` of X, the clusters share the effects of many levels and the cycles of dates."""
    shared = SharedTerms.fit(rows, columns)
    design = Design.fit(without_columns(rows, shared.crowded if shared else ()))
    Z = design(rows.X)
    scaling = Scaling.fit(Z, rows.weight)
    Z = scaling(Z)
    membership = allocation.membership(rows.X)
    for _ in range(REFITS if columns and membership.shape[1] > 1 else 0):
        before = shared
        shared = SharedTerms.fit(rows, columns, _partial_residuals(rows, Z, membership, shared), membership)
        if not (shared or before):
            break
    y = rows.y - shared_part(shared, rows.X)
    overall = fit_linear(Z, y, rows.weight)[0].coef if membership.shape[1] > 1 else None
    everything = Sample.of(rows, Z, y, rows.weight)

    def fit_cluster(task: tuple[Floats, np.random.Generator]) -> tuple[LocalFit, int]:
        share, cluster_rng = task
        sample = replace(everything, membership=share, overall=overall)[np.flatnonzero(share)]
        if len(sample.y) < _LEAST_SAMPLE:  # too few rows for a model of their own
            sample = everything
        return local_model.fit(sample, cluster_rng), len(sample.y)

    tasks = zip(membership.T, rng.spawn(membership.shape[1]), strict=True)
    fits, sample_sizes = zip(*parallel_map(fit_cluster, tasks, n_jobs), strict=True)
    model = Preclustered(allocation, design, scaling, fits, sample_sizes, Bounds(), shared=shared)
    readable = model.equations_alone(rows.X)
    if readable is None:
        readable = model.predict(rows.X)
    span = float(rows.y.min()), float(rows.y.max())
    return replace(model, bounds=Bounds.fit(rows.y, rows.weight, readable, span))


def refit_equations(model: Preclustered, chunks: Chunks, sample: Rows) -> Preclustered:
    """Refit the equations to all the rows, from sums of cross-products over chunks. The memberships do not change."""
    unit = float(sample.weight.mean())
    # Taken out of the model, so that its smoothers do not travel to every worker.
    allocation = model.allocation
    design = model.own_design
    shared = model.shared
    scaling = model.scaling

    def grams(rows: Rows) -> Floats:
        mass = allocation.membership(rows.X) * rows.weight[:, None] / unit
        return cluster_grams(scaling(design(rows.X)), rows.Y - shared_part(shared, rows.X)[:, None], mass)

    totals = chunks.total_in_blocks(grams, len(design))
    Z = scaling(design(sample.X))
    sample = replace(sample, y=sample.y - shared_part(shared, sample.X))
    parts = zip(model.fits, totals, model.membership(sample.X).T, strict=True)
    return replace(model, fits=tuple(_partial_linear(fit, gram, Z, sample, share) for fit, gram, share in parts))


def _partial_linear(fit: Any, gram: Floats, Z: Floats, sample: Rows, share: Floats) -> PartialLinearFit:
    """The same terms and the same kind of smoother, on the residuals of the new equation."""
    coef = np.append(fit.equation.coef, fit.equation.intercept)
    used = np.append(np.flatnonzero(fit.equation.coef), len(coef) - 1)
    coef[used] = ridge_solve(gram[np.ix_(used, used)], gram[used, -1], _ANCHOR, toward=coef[used])
    equation = Linear(coef[:-1], float(coef[-1]))
    own = share > 0
    if fit.smoother is None or not own.any():
        return PartialLinearFit(equation, None)
    weight = (sample.weight * share)[own]
    smoother = fit_smoother(
        Z[own],
        sample.y[own] - equation.predict(Z[own]),
        weight / weight.mean(),
        kernels=[fit.smoother.kernel],
        neighbour_counts=[fit.smoother.n_neighbors],
        metrics=[fit.smoother.metric],
        rng=np.random.default_rng(0),
    )
    return PartialLinearFit(equation, smoother)
