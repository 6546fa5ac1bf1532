"""The steps of a preclustered fit: cluster X, keep the clustering that predicts better, and fit the local models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterwise._core.notes import Note
from clusterwise._cplr.bayesian_search import BayesianSearch, Clustering
from clusterwise._cplr.foreign_clusterer import ForeignAllocation
from clusterwise._cplr.model import Preclustered, fit_preclustered
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._parts.allocation.memberships import Allocation, by_falling_size
from clusterwise._parts.choice import simplest_that_does_as_well
from clusterwise._parts.local_model import LocalModel
from clusterwise._parts.model import Constant, Model
from clusterwise._parts.shared_terms import crowded_columns, without_columns
from clusterwise._parts.splits import splits

_TRIAL_ROWS = 4000  # a fifth of them gives an MSE to about 5%, and the difference of two more closely
_HELD_ROWS = 200  # a small table is cheap to fit, but not five times for each clustering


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
        # Each cluster would have to pay for a probability of every level.
        inputs = without_columns(rows, crowded_columns(rows) if self.columns else ())
        best = self._best_predicting(self.clusterer.candidates(inputs, rng, self.n_jobs), rows, rng)
        return self.clusterer.completed(best, inputs).mixture, best.notes()

    def _best_predicting(self, found: list[Clustering], rows: Rows, rng: np.random.Generator) -> Clustering:
        """The first, unless another really beats it. They never saw a target, so only the local models are refitted."""
        if len(found) == 1 or all(len(each.mixture.classes) == 1 for each in found):
            return found[0]
        sample = rows.sample(_TRIAL_ROWS, rng)
        folds = splits(sample, _HELD_ROWS, rng)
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
