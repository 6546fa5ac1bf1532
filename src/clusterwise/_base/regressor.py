"""The surface that the clusterwise regressors share."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from clusterwise._base import arguments
from clusterwise._base.dask import fits_dask, predicts_dask
from clusterwise._base.novelty import widened
from clusterwise._base.predictor import TablePredictor
from clusterwise._core.notes import warn
from clusterwise._core.types import Floats
from clusterwise._data.exposure import exposure_of
from clusterwise._data.rows import Rows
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
            A weight of 2 is the row twice, and a weight of 0 is the row left out.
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
        if not self._fit.intervals:
            raise InputError("Intervals need the errors on unseen rows; fit with validate=True and 10 rows or more.")
        if coverage > self._fit.intervals[0].most_coverage:
            message = (
                f"The unseen rows are too few to promise a coverage above {self._fit.intervals[0].most_coverage:.1%}."
            )
            warn(message)

        def of_block(block: Rows) -> Floats:
            predictions = self._model.predict(block.X)
            exposure = exposure_of(block)[:, None]
            totals = exposure * predictions.reshape(len(block), -1)
            pairs = zip(self._fit.intervals, totals.T, strict=True)
            limits = np.stack([intervals(block.X, column, coverage) / exposure for intervals, column in pairs], axis=1)
            limits = widened(limits.reshape(*predictions.shape, 2), predictions, self._fit.novelties, block.X, coverage)
            if self._fit.intervals[0].root < 1:
                limits = np.maximum(limits, 0)
            return (exposure[:, 0] * self._model.bounds(limits).T).T

        return self._in_blocks(of_block, rows)
