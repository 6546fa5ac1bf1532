"""The surface that the clusterwise regressors share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import sklearn
from sklearn.base import RegressorMixin

from clusterwise._base import arguments
from clusterwise._base.dask import fits_dask, predicts_dask
from clusterwise._base.intervals import CountIntervals, equal_tails, most_coverage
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
        data = self._without_missing_targets({"X": X, "y": y, "sample_weight": sample_weight})
        return float(sklearn.metrics.r2_score(data["y"], predictions, sample_weight=data["sample_weight"]))

    @predicts_dask
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Lower and upper limits (n, 2) that hold that share of new targets, wider where errors are larger.

        They are conformal intervals from the errors on held-out rows, and wider for a new entity or a later date
        where the training rows showed that those matter. With several targets they are (n, q, 2).
        """
        return self._conformal_limits(Rows.of_inputs(self._encode(X)), coverage)

    @predicts_dask
    def predict_quantile(self, X: Any, q: Any) -> Floats:
        """The value that a share `q` of new targets stays at or below: (n,) for a number, and (n, len(q)) for a list.

        Quantiles never cross, and come from the same errors as `predict_interval`.
        """
        return self._conformal_quantiles(Rows.of_inputs(self._encode(X)), q)

    def _conformal_limits(self, rows: Rows, coverage: float) -> Floats:
        coverage = arguments.share("coverage", coverage)
        return self._from_errors(rows, equal_tails(coverage), lambda each, *row: each.limits(*row, coverage))

    def _conformal_quantiles(self, rows: Rows, q: Any) -> Floats:
        levels = arguments.shares("q", q)
        values = self._from_errors(rows, levels, lambda each, *row: each.quantiles(*row, levels))
        return values if np.ndim(q) else values[..., 0]

    def _from_errors(self, rows: Rows, levels: Floats, of_target: Callable[..., Floats]) -> Floats:
        """`of_target` takes one target's intervals, X, the predicted totals and the exposure."""
        fit = self._fit
        if not fit.intervals:
            raise InputError("Intervals need the errors on held-out rows; fit with validate=True and 10 rows or more.")
        first = fit.intervals[0]
        if np.abs(2 * levels - 1).max() > most_coverage(first) + 1e-12:
            warn(f"The held-out rows are too few to promise a coverage above {most_coverage(first):.1%}.")

        def of_block(block: Rows) -> Floats:
            predictions = fit.model.predict(block.X)
            exposure = exposure_of(block)
            totals = exposure * predictions.reshape(len(block), -1).T
            by_target = [
                of_target(each, block.X, own, exposure) for each, own in zip(fit.intervals, totals, strict=True)
            ]
            rates = (np.stack(by_target, axis=1).T / exposure).T.reshape(*predictions.shape, len(levels))
            rates = self._widened(rates, predictions, block.X, levels)
            if fit.model.fitted_loss.link == LOG:
                rates = np.maximum(rates, 0)
            values = (exposure * fit.model.bounds(rates).T).T
            if isinstance(first, CountIntervals):
                return np.where(levels < 0.5, np.floor(values + 1e-9), np.ceil(values - 1e-9)) + 0.0
            return values

        return self._in_blocks(of_block, rows)

    def _widened(self, values: Floats, predictions: Floats, X: Floats, levels: Floats) -> Floats:
        return widened(values, predictions, self._fit.novelties, X, levels)
