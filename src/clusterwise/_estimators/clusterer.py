"""The surface that the two clusterings of a table without a target share."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin

from clusterwise._core.parallel import single_threaded_libraries
from clusterwise._core.types import Floats, Integers
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.training import training_rows
from clusterwise._estimators import arguments
from clusterwise._estimators.base import TableEstimator
from clusterwise._estimators.lazy import fits_dask, predicts_dask
from clusterwise._summary.columns import column_notes, describe_columns, wild_notes
from clusterwise._summary.rules import describe_clusters
from clusterwise._summary.sketch import sketch_of


class TableClusterer(ClusterMixin, TableEstimator):
    _method: ClassVar[str]
    _title: ClassVar[str]
    random_state: Any

    def _fit_rows(self, rows: Rows, rng: np.random.Generator) -> None:
        """Set `_model`."""
        raise NotImplementedError

    def _membership(self, encoded: Floats) -> Floats:
        raise NotImplementedError

    def _details(self) -> tuple[list[dict[str, Any]], dict[str, Any], Design | None]:
        """For the summary: plain data on each cluster and on the whole, and the design that fills gaps."""
        raise NotImplementedError

    @fits_dask
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of an array or data frame. `y` is ignored."""
        self._forget()
        self._schema, given = training_rows(X, None, sample_weight, type(self).__name__)
        with single_threaded_libraries():
            self._fit_rows(given.canonical()[0], arguments.generator(self.random_state))
        self._summarise(given)
        self._summary["notes"][:0] = wild_notes(given, self._schema, [])
        return self

    def _summarise(self, given: Rows) -> None:
        self.labels_ = self._labels_of(given)
        present, (by_cluster, details, design) = given.weight > 0, self._details()
        clusters = describe_clusters(
            given.X[present], self.labels_[present], given.weight[present], len(by_cluster), self._schema.used
        )
        self._summary = {
            "method": self._method,
            "title": self._title,
            "n_rows": int(present.sum()),
            "n_clusters": len(clusters),
            "clusters": [cluster | more for cluster, more in zip(clusters, by_cluster, strict=True)],
            **details,
            "columns": describe_columns(self._schema, design),
            "notes": column_notes(self._schema, design),
        }
        self._sketch = sketch_of(given, self.labels_, self._schema.used, None, self._summary)

    def _labels_of(self, rows: Rows) -> Integers:
        return self._in_blocks(lambda X: self._membership(X).argmax(axis=1), rows.X)

    def _redescribe(self, sample: Rows, order: Integers) -> None:
        self._summarise(sample)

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
