"""The surface that the clusterwise regressors share."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import sklearn
from sklearn.base import RegressorMixin

from clusterwise._base import arguments
from clusterwise._base.dask import fits_dask, predicts_dask
from clusterwise._base.intervals import CountIntervals, most_coverage
from clusterwise._base.novelty import widened
from clusterwise._base.predictor import TablePredictor
from clusterwise._core.notes import warn
from clusterwise._core.types import Floats
from clusterwise._data.exposure import exposure_of
from clusterwise._data.rows import Rows
from clusterwise._parts.links import LOG
from clusterwise.exceptions import InputError


class TableRegressor(RegressorMixin, TablePredictor):
    """A subclass names its method and supplies `_method`."""

    @fits_dask
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None) -> Self:
        """Fit the model and, with `validate`, measure its error on held-out rows.

        Parameters
        ----------
        X : array or data frame of shape (n, p)
            Numbers, text, categories and dates, with or without missing values.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            Counts of rows or sampling weights, as `weighting` says. A weight of 0 leaves the row out.
        groups : array of shape (n,), optional
            Rows of one group are held out together, so that errors describe new groups. The default predictor and
            CPLR use them for nothing else. The least squares partitions also keep a group's rows in one cluster.
        times : array of shape (n,), optional
            Numbers or dates. The latest rows are held out, so that errors describe the future.

        Returns
        -------
        self
        """
        self._forget()
        table = self._read(X, y, sample_weight, groups, times)
        return self._fit_table(replace(table, poolable=table.schema.nominal if self._pools_levels else ()))

    @property
    def _pools_levels(self) -> bool:
        """Whether the method may do without rare levels that show no effect."""
        return False

    @predicts_dask
    def predict(self, X: Any) -> Floats:
        """Predict (n,) from X alone."""
        encoded = self._encode(X)
        return self._in_blocks(self._model.predict, encoded)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions, on the rows whose target is not among the `missing` values."""
        return self._r2(self.predict(X), X, y, sample_weight)

    def _r2(self, predictions: Floats, X: Any, y: Any, sample_weight: Any) -> float:
        data = self._without_named_gaps({"X": X, "y": y, "sample_weight": sample_weight})
        return float(sklearn.metrics.r2_score(data["y"], predictions, sample_weight=data["sample_weight"]))

    @predicts_dask
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Lower and upper limits (n, 2) that hold that share of new targets, wider where errors are larger.

        They are conformal intervals from the errors on unseen rows, and wider for a new entity or a later date
        where the training rows showed that those matter. With several targets they are (n, q, 2).
        """
        encoded = self._encode(X)
        return self._conformal_limits(Rows.of_inputs(encoded), coverage)

    def _conformal_limits(self, rows: Rows, coverage: float) -> Floats:
        coverage = arguments.share("coverage", coverage)
        fit = self._fit
        if not fit.intervals:
            raise InputError("Intervals need the errors on unseen rows; fit with validate=True and 10 rows or more.")
        first = fit.intervals[0]
        if coverage > most_coverage(first):
            warn(f"The unseen rows are too few to promise a coverage above {most_coverage(first):.1%}.")

        def of_block(block: Rows) -> Floats:
            predictions = fit.model.predict(block.X)
            exposure = exposure_of(block)
            totals = exposure * predictions.reshape(len(block), -1).T
            by_target = [
                each(block.X, own, exposure, coverage) for each, own in zip(fit.intervals, totals, strict=True)
            ]
            rates = (np.stack(by_target, axis=1).T / exposure).T.reshape(*predictions.shape, 2)
            rates = widened(rates, predictions, fit.novelties, block.X, coverage)
            if fit.model.fitted_loss.link == LOG:
                rates = np.maximum(rates, 0)
            limits = (exposure * fit.model.bounds(rates).T).T
            if isinstance(first, CountIntervals):
                return np.column_stack([np.floor(limits[:, 0] + 1e-9), np.ceil(limits[:, 1] - 1e-9)]) + 0.0
            return limits

        return self._in_blocks(of_block, rows)
