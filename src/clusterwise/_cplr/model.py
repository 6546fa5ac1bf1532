"""Cluster X, then fit one model to each of the overlapping samples (Torgo and Pinto da Costa)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from clusterwise._core.notes import Note
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling
from clusterwise._cplr.attributes import LEAST_MEMBERSHIP, AttributeMixture
from clusterwise._cplr.bayesian_search import BayesianSearch, Clustering
from clusterwise._cplr.partial_linear import TRIAL_ROWS, PartialLinear, PartialLinearFit, fit_smoother
from clusterwise._data.chunks import Chunks
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._parts.allocation.memberships import Allocation, by_falling_size
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.choice import simplest_that_does_as_well
from clusterwise._parts.foreign import fit_foreign
from clusterwise._parts.grams import cluster_grams
from clusterwise._parts.linear import Linear, fit_linear, ridge_solve
from clusterwise._parts.local_model import LocalFit, LocalModel, Sample
from clusterwise._parts.model import Constant, Model
from clusterwise._parts.shared_terms import REFITS, SharedTerms, crowded_columns, without_columns
from clusterwise._parts.splits import splits

_LEAST_SAMPLE = 8
_ANCHOR = 10.0  # in `refine`, a ridge penalty worth this many rows toward the sample's coefficients
_HELD_OUT_ROWS = 200  # few, so that a small table is not fitted five times for each clustering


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
        own = np.column_stack([fit.predict(Z) for fit in self.fits])
        return self.bounds(own + shared_part(self.shared, X)[:, None])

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
    settings = PartialLinear([fit.smoother.kernel], [fit.smoother.n_neighbors], [fit.smoother.metric])
    residuals = sample.y[own] - equation.predict(Z[own])
    smoother = fit_smoother(Z[own], residuals, weight / weight.mean(), settings, np.random.default_rng(0))
    return PartialLinearFit(equation, smoother)


@dataclass(frozen=True)
class PreclusteredPlan:
    """`clusterer` is a `BayesianSearch` or another library's estimator. `columns` are as for `fit_preclustered`."""

    clusterer: Any
    local_model: LocalModel
    columns: Sequence[Column]
    n_jobs: int | None

    def fit(self, rows: Rows, rng: np.random.Generator) -> Model:
        if constant := Constant.if_flat(rows):
            return constant
        allocation, notes = self._clustered(rows, rng)
        allocation = by_falling_size(allocation, rows.X, rows.weight)
        return replace(self._local_models(rows, allocation, rng), remarks=tuple(notes))

    def _local_models(self, rows: Rows, allocation: Allocation, rng: np.random.Generator) -> Preclustered:
        return fit_preclustered(rows, allocation, self.local_model, rng, self.n_jobs, self.columns)

    def _clustered(self, rows: Rows, rng: np.random.Generator) -> tuple[Allocation, list[Note]]:
        if not isinstance(self.clusterer, BayesianSearch):
            return ForeignAllocation.fit(self.clusterer, rows, rng), []
        # Columns with many levels are left out, as each cluster would need a parameter for every level.
        inputs = without_columns(rows, crowded_columns(rows) if self.columns else ())
        best = self._best_predicting(self.clusterer.candidates(inputs, rng, self.n_jobs), rows, rng)
        return self.clusterer.completed(best, inputs).mixture, best.notes()

    def _best_predicting(self, found: list[Clustering], rows: Rows, rng: np.random.Generator) -> Clustering:
        """The first clustering, unless another has a clearly lower held-out error.

        The clusterings never saw the target, so only the local models are refitted in each fold.
        """
        if len(found) == 1 or all(len(each.mixture.classes) == 1 for each in found):
            return found[0]
        sample = rows.sample(TRIAL_ROWS, rng)
        folds = splits(sample, _HELD_OUT_ROWS, rng)
        if not folds:
            return found[0]
        held = sample[np.concatenate([fold.test for fold in folds])]
        losses = []
        for each in found:
            predictions = [
                self._local_models(sample[fold.train], each.mixture, rng).predict(sample.X[fold.test]) for fold in folds
            ]
            losses.append(((held.y - np.concatenate(predictions)) / rows.y.std()) ** 2)
        return found[simplest_that_does_as_well(np.column_stack(losses), held.weight)]


@dataclass(frozen=True)
class ForeignAllocation:
    """Any scikit-learn clusterer. `clusters` has its label, or column of probabilities, for each of our clusters."""

    design: Design
    scaling: Scaling
    estimator: Any
    clusters: Integers

    @classmethod
    def fit(cls, clusterer: Any, rows: Rows, rng: np.random.Generator) -> "ForeignAllocation":
        design = Design.fit(rows)
        scaling = Scaling.fit(design(rows.X), rows.weight)
        Z = scaling(design(rows.X))
        estimator = fit_foreign(clusterer, Z, None, rows.weight, rng)
        if not hasattr(estimator, "predict"):  # it only labels its own rows, so new ones follow their neighbours
            found = estimator.labels_
            if len(found) > len(Z):
                found = found[np.cumsum(rows.weight).astype(np.int64) - 1]
            estimator = KNeighborsClassifier(min(5, len(Z))).fit(Z, found)
        is_soft = hasattr(estimator, "predict_proba")
        labels = estimator.predict_proba(Z).argmax(axis=1) if is_soft else estimator.predict(Z)
        return cls(design, scaling, estimator, np.unique(labels).astype(np.int64))

    def membership(self, X: Floats) -> Floats:
        Z = self.scaling(self.design(X))
        if hasattr(self.estimator, "predict_proba"):
            shares = self.estimator.predict_proba(Z)[:, self.clusters]
            shares[shares < LEAST_MEMBERSHIP] = 0
        else:
            shares = (self.estimator.predict(Z)[:, None] == self.clusters).astype(float)
        shares[~shares.any(axis=1)] = 1
        return shares / shares.sum(axis=1, keepdims=True)

    def reordered(self, order: Integers) -> "ForeignAllocation":
        return replace(self, clusters=self.clusters[order])


@dataclass(frozen=True)
class BestOf:
    """The candidate with the least cross-validated error, in which a row counts by its membership."""

    candidates: Sequence[LocalModel]

    def fit(self, sample: Sample, rng: np.random.Generator) -> LocalFit:
        errors = np.zeros(len(self.candidates))
        for fold in splits(sample, np.inf, rng):
            train = sample[fold.train]
            test = sample[fold.test]
            for position, candidate in enumerate(self.candidates):
                residuals = test.y - candidate.fit(train, rng).predict(test.Z)
                errors[position] += (test.weight * test.membership) @ residuals**2
        return self.candidates[int(np.argmin(errors))].fit(sample, rng)
