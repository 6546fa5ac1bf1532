"""The steps of a preclustered fit: cluster X, keep the clustering that predicts better, and fit the local models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling
from clusterwise._cplr.attributes import LEAST_MEMBERSHIP
from clusterwise._cplr.bayesian_search import BayesianSearch, Clustering
from clusterwise._cplr.model import Preclustered, fit_preclustered
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._parts.allocation.memberships import Allocation, by_falling_size
from clusterwise._parts.choice import simplest_that_does_as_well
from clusterwise._parts.foreign import fit_foreign
from clusterwise._parts.local_model import LocalFit, LocalModel, Sample
from clusterwise._parts.model import Constant, Model
from clusterwise._parts.shared_terms import crowded_columns, without_columns
from clusterwise._parts.splits import splits

_TRIAL_ROWS = 4000  # a fifth of them gives an MSE to about 5%, and the difference of two more closely
_HELD_OUT_ROWS = 200  # few, so that a small table is not fitted five times for each clustering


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
        sample = rows.sample(_TRIAL_ROWS, rng)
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
    """Any scikit-learn clusterer.

    `clusters` has its own label, or column of probabilities, for each of our clusters.
    """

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
        if hasattr(estimator, "predict_proba"):
            labels = estimator.predict_proba(Z).argmax(axis=1)
        elif hasattr(estimator, "predict"):
            labels = estimator.predict(Z)
        else:
            # The clusterer only labels its own rows, so new ones follow their neighbours.
            found = estimator.labels_
            if len(found) > len(Z):
                found = found[np.cumsum(rows.weight).astype(np.int64) - 1]
            estimator = KNeighborsClassifier(min(5, len(Z))).fit(Z, found)
            labels = estimator.predict_proba(Z).argmax(axis=1)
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
