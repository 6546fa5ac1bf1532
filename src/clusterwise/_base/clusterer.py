"""The surface that the two clusterings of a table without a target share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from clusterwise._base import arguments
from clusterwise._base.cleaning import CleaningRules
from clusterwise._base.cleaning_notes import cleaning_notes
from clusterwise._base.dask import fits_dask, predicts_dask
from clusterwise._base.estimator import TableEstimator
from clusterwise._base.fitting import Fit, cleaned_schema, weighting_notes
from clusterwise._base.rare_levels import with_hidden_names
from clusterwise._core.notes import Note
from clusterwise._core.parallel import in_blocks, single_threaded_libraries
from clusterwise._core.types import Floats, Integers
from clusterwise._data.cleaning import Cleaning
from clusterwise._data.missing_values import MissingValues
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._data.training import training_rows
from clusterwise._parts.model import SPARE_WIDTH
from clusterwise._summary.derive import summarise
from clusterwise._summary.describe import describe_clustering
from clusterwise._summary.plot_data import plot_data_of


class TableClusterer(ClusterMixin, TableEstimator):
    random_state: Any

    def _fit_rows(self, rows: Rows, rng: np.random.Generator) -> Any:
        """A model with `membership`, `notes` and a `design`, which is None unless it fills missing values."""
        raise NotImplementedError

    def _in_blocks(self, function: Callable[[Any], np.ndarray], rows: Floats | Rows) -> np.ndarray:
        return in_blocks(function, rows, _row_width(self._schema.n_levels))

    @fits_dask
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of an array or data frame. `y` is ignored."""
        self._forget()
        missing = MissingValues.read(self.missing, X)
        schema, as_they_came = training_rows(X, None, sample_weight, type(self).__name__, missing=missing)
        weighting = self._weighting_of(as_they_came)
        as_they_came = as_they_came.counted(weighting)
        with single_threaded_libraries():
            cleaning = CleaningRules(guesses=not self._keeps_wild, has_target=False).fit(as_they_came)
            given = cleaning(as_they_came)
            model = self._fit_rows(given.canonical()[0], arguments.generator(self.random_state))
        schema = with_hidden_names(schema, as_they_came, {}, {})
        notes = cleaning_notes(cleaning, as_they_came, schema.used, [])
        notes += weighting_notes(weighting, given.counts.sum())
        fit = self._described(cleaned_schema(schema, given), cleaning, model, given, notes)
        return self._keep(replace(fit, weighting=weighting))

    def _described(self, schema: Schema, cleaning: Cleaning, model: Any, rows: Rows, notes: list[Note]) -> Fit:
        labels = self._labels_of(model, rows)
        results = describe_clustering(schema, rows, labels, model.membership(rows.X[:1]).shape[1], model.design)
        plot_data = plot_data_of(rows, labels, schema.used, None, results)
        results = replace(results, notes=(*notes, *model.notes(), *results.notes))
        return Fit(schema, cleaning, model, labels, results, plot_data)

    def _summarise(self) -> dict[str, Any]:
        return summarise(self._results, self._schema, self._model.design)

    def _labels_of(self, model: Any, rows: Rows) -> Integers:
        return in_blocks(lambda X: model.membership(X).argmax(axis=1), rows.X, _row_width(rows.n_levels))

    def _redescribed(self, model: Any, sample: Rows, order: Integers) -> Fit:
        return self._described(self._schema, self._fit.cleaning, model, sample, [])

    def _try_out(self, encoded: Floats) -> None:
        self._model.membership(encoded)

    @predicts_dask
    def predict(self, X: Any) -> Integers:
        """Each row's likeliest cluster."""
        return self.predict_membership(X).argmax(axis=1)


def _row_width(n_levels: Integers) -> int:
    return int(np.maximum(n_levels, 1).sum()) + SPARE_WIDTH
