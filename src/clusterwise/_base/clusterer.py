"""The surface that the two clusterings of a table without a target share."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from clusterwise._base import arguments
from clusterwise._base.dask import fits_dask, predicts_dask
from clusterwise._base.estimator import TableEstimator
from clusterwise._core.notes import Note
from clusterwise._core.parallel import single_threaded_libraries
from clusterwise._core.types import Floats, Integers
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.training import training_rows
from clusterwise._summary.derive import summarise
from clusterwise._summary.describe import describe_clustering
from clusterwise._summary.plot_data import plot_data_of


class TableClusterer(ClusterMixin, TableEstimator):
    random_state: Any

    def _fit_rows(self, rows: Rows, rng: np.random.Generator) -> None:
        """Set `_model`."""
        raise NotImplementedError

    def _membership(self, encoded: Floats) -> Floats:
        raise NotImplementedError

    @property
    def _design(self) -> Design | None:
        """The design that fills gaps, if the method fills them."""
        return None

    def _notes(self) -> list[Note]:
        return []

    @fits_dask
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of an array or data frame. `y` is ignored."""
        self._forget()
        self._schema, given = training_rows(X, None, sample_weight, type(self).__name__)
        given, notes = self._screened(given, [])
        with single_threaded_libraries():
            self._fit_rows(given.canonical()[0], arguments.generator(self.random_state))
        self._describe(given, notes)
        return self

    def _describe(self, given: Rows, notes: list[Note]) -> None:
        self.labels_ = self._labels_of(given)
        n_clusters = self._membership(given.X[:1]).shape[1]
        results = describe_clustering(self._schema, given, self.labels_, n_clusters, self._design)
        self._plot_data = plot_data_of(given, self.labels_, self._schema.used, None, results)
        self._results = replace(results, notes=(*notes, *self._notes(), *results.notes))

    def _summarise(self) -> dict[str, Any]:
        return summarise(self._results, self._schema, self._design)

    def _labels_of(self, rows: Rows) -> Integers:
        return self._in_blocks(lambda X: self._membership(X).argmax(axis=1), rows.X)

    def _redescribe(self, sample: Rows, order: Integers) -> None:
        self._describe(sample, [])

    def _try_out(self, encoded: Floats) -> None:
        self._membership(encoded)

    @predicts_dask
    def predict_membership(self, X: Any) -> Floats:
        """Each row's memberships (n, K). They sum to 1."""
        return self._in_blocks(self._membership, self._encode(X))

    @predicts_dask
    def predict(self, X: Any) -> Integers:
        """Each row's likeliest cluster."""
        return self.predict_membership(X).argmax(axis=1)
