"""What the default regressor and the classifier share."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clusterwise._auto.fitting import EFFORTS, refit_auto
from clusterwise._auto.method import DefaultMethod
from clusterwise._auto.request import candidate_losses, dates_of, request_of
from clusterwise._auto.search.request import Request
from clusterwise._base import arguments
from clusterwise._base.fitting import TrainingTable
from clusterwise._base.method import Method
from clusterwise._base.predictor import TablePredictor
from clusterwise._core.types import Floats
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._data.statistics import TableStatistics
from clusterwise._parts.loss import Loss
from clusterwise._parts.model import Model
from clusterwise._summary.explanation import Explanation


class AutoPredictor(TablePredictor):
    """`_loss` is the family that the model was fitted under."""

    _name = "auto"
    sample_rows = 200_000
    _loss: Loss
    n_clusters: Any
    segments: Any
    correction: str | None
    effort: str
    n_jobs: int | None

    def _fit_default(self, table: TrainingTable, may_choose_link: bool = False) -> Self:
        def method_for(schema: Schema, rows: Rows) -> Method:
            request = request_of(self, schema, rows, self._loss, candidate_losses(self._loss, may_choose_link, rows))
            effort = EFFORTS[arguments.one_of("effort", self.effort, EFFORTS)]
            is_corrected = arguments.one_of("correction", self.correction, ("auto", None)) is not None
            return DefaultMethod(request, effort, is_corrected, schema.used, self.n_jobs).method()

        # The user's own rules may name any level.
        return self._fit_table(replace(table, poolable=() if self.segments else table.schema.nominal), method_for)

    def _summarise(self) -> dict[str, Any]:
        summary = {"link": "identity", "curves": [], "correction": {}} | super()._summarise()
        summary["family"] = self._loss.family
        if self._loss.family == "tweedie":
            summary["power"] = self._loss.power
        return self._model.summarised(summary, self._schema.used, self._subject, self._results.target_spreads[0])

    @property
    def _subject(self) -> str:
        """What a prediction is, in the user's words."""
        return self._results.targets[0]

    def check_refinable(self, grouped: bool = False) -> None:
        """Any arguments will do. Groups matter only to the error on the sample."""

    def _refitted(self, chunks: Chunks, statistics: TableStatistics) -> tuple[Model, str]:
        remark = "The equations and curves are fitted to all rows, and any correction to the sample."
        if self._model.standard_errors is None:  # the target was constant
            return self._model, remark
        request = Request(dates=dates_of(self._schema), family=self._loss)
        return refit_auto(self._model, request, chunks, statistics), remark

    @property
    def stability_(self) -> float | None:
        """The mean adjusted Rand index between the segments and those of refits.

        It is None without `validate`, and for `segments` of your own.
        """
        check_is_fitted(self)
        return self._model.stability

    @property
    def coef_se_(self) -> Floats:
        """The standard errors of `coef_`, conditional on the segments and on the terms that were chosen."""
        check_is_fitted(self)
        if self._model.standard_errors is None:
            raise AttributeError("This model has no standard errors.")
        return np.array([errors.coef for errors in self._model.standard_errors])

    def explain(self, X: Any, target: int = 0, *, scale: str = "target") -> Explanation:
        """Take each row's prediction apart: one baseline for all rows, each column's Shapley value, and the correction.

        With `scale="link"` the parts are logarithms or log odds, which is where they are exact. In the target's units,
        each row's parts keep their proportions and are stretched to add up.
        """
        return self._explain(X, target, on_link=arguments.one_of("scale", scale, ("target", "link")) == "link")
