"""What the default regressor and the classifier share."""

import sys
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clusterwise._auto.fitting import EFFORTS, refit_auto
from clusterwise._auto.labels.method import LabelsMethod, refit_labels
from clusterwise._auto.labels.model import Labels
from clusterwise._auto.method import DefaultMethod
from clusterwise._auto.model import Auto
from clusterwise._auto.request import candidate_losses, given_columns, monotone_signs, request_of, roles_of
from clusterwise._auto.segments import written
from clusterwise._auto.terms import EffectTable
from clusterwise._base import arguments
from clusterwise._base.fitting import TrainingTable
from clusterwise._base.method import Method
from clusterwise._base.predictor import TablePredictor, read_only
from clusterwise._base.rare_levels import with_codes_as_levels
from clusterwise._core.types import Floats
from clusterwise._data.chunks import Chunks
from clusterwise._data.extracts import by_origin
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Extract, Schema
from clusterwise._data.statistics import TableStatistics
from clusterwise._parts.loss import Loss
from clusterwise._parts.model import Model
from clusterwise._summary.explanation import Explanation


class AutoPredictor(TablePredictor):
    """`_loss` is the family that the model was fitted under."""

    _name = "auto"
    _takes_extracts = True
    _order = "F"
    sample_rows = 200_000
    _loss: Loss
    n_clusters: Any
    segments: Any
    correction: str | None
    curves: bool
    monotone: Any
    terms: Any
    effort: str
    n_jobs: int | None

    @property
    def _takes_many_levels(self) -> bool:
        return True

    def _fit_default(self, table: TrainingTable, may_choose_link: bool = False) -> Self:
        def method_for(schema: Schema, rows: Rows) -> Method:
            loss = self._loss.of_one_target
            request = request_of(self, schema, rows, loss, candidate_losses(loss, may_choose_link, rows))
            effort = EFFORTS[arguments.one_of("effort", self.effort, EFFORTS)]
            is_corrected = arguments.one_of("correction", self.correction, ("auto", None)) is not None
            kind = LabelsMethod if self._loss.is_multinomial else DefaultMethod
            return kind(request, effort, is_corrected, schema.used, self.n_jobs).method()

        self._fit_table(self._with_roles(table), method_for)
        # Only the search can tell that numbers act as codes, and only the names of levels can be hidden.
        if codes := {j: own for j, own in _listed_codes(self._model).items() if table.schema.used[j].kind == "number"}:
            counted = table.rows.counted(self._fit.weighting)
            schema, X = with_codes_as_levels(table.schema, counted, codes, self.get_params(deep=False))
            if schema.nominal != table.schema.nominal:
                rows = replace(table.rows, X=X, n_levels=schema.n_levels)
                self._fit_table(self._with_roles(replace(table, schema=schema, rows=rows)), method_for)
        return self

    def _with_roles(self, table: TrainingTable) -> TrainingTable:
        given = given_columns(self.terms, table.schema)
        poolable = tuple(
            j for j in table.schema.nominal if j not in given and not isinstance(table.schema.used[j], Extract)
        )
        if self.segments:  # the user's own rules may name any level
            poolable = ()
        return replace(table, poolable=poolable, with_far_terms=self._with_far_terms(table.schema), groups_copies=True)

    def _with_far_terms(self, schema: Schema) -> tuple[int, ...]:
        request = replace(roles_of(schema), curves=bool(self.curves), monotone=monotone_signs(self.monotone, schema))
        return tuple(filter(request.may_have_far_terms, range(len(schema.used))))

    def _summarise(self) -> dict[str, Any]:
        summary = {"link": "identity", "curves": [], "correction": {}, "given_terms": []} | super()._summarise()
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
        request = replace(roles_of(self._schema), family=self._loss.of_one_target)
        if isinstance(self._model, Labels):
            return refit_labels(self._model, request, chunks, statistics.sample), remark
        return refit_auto(self._model, request, chunks, statistics.sample, statistics.ends[:, -1]), remark

    @property
    def segments_(self) -> dict[str, str]:
        """Each segment's name and rule, in the form that `segments` takes."""
        check_is_fitted(self)
        if self._model.rules is None:
            raise AttributeError("This model has no exact rules. Fit it again to find them.")
        names = [cluster.get("name", "all rows") for cluster in self.summary()["clusters"]]
        return {name: written(rule, self._schema.used) for name, rule in zip(names, self._model.rules, strict=True)}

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
        return read_only(np.array([errors.coef.T for errors in self._model.standard_errors]))

    @property
    def coef_(self) -> Floats:
        """(K, terms) in raw units. For numeric X the terms are the input columns.

        scikit-learn's selectors read `coef_` whenever it exists, and have no tag or hook by which an estimator could
        point them to `feature_importances_`. As `coef_` leaves out the rules and the curves, it is hidden from them.
        """
        if sys._getframe(1).f_globals.get("__name__", "").startswith("sklearn.feature_selection."):
            raise AttributeError("Select by feature_importances_, as coef_ leaves out the rules and the curves.")
        return super().coef_

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the mean absolute Shapley values of the readable model, on the link's scale."""
        check_is_fitted(self)
        shares = self._model.importances
        if shares is None:
            raise AttributeError("This model holds no importances. Fit or refine it again to measure them.")
        names, totals = by_origin(self._schema.used, shares[None])
        importances = dict(zip(names, totals[0], strict=True))
        return np.array([importances.get(column.name, 0.0) for column in self._schema.columns])

    def explain(self, X: Any, target: int = 0, *, scale: str = "target") -> Explanation:
        """Take each row's prediction apart: one baseline for all rows, each column's Shapley value, and the correction.

        Among three or more labels, `target` is the position in `classes_` of the label whose probability is explained.
        With `scale="link"` the parts are logarithms or log odds, which is where they are exact. In the target's units,
        each row's parts keep their proportions and are stretched to add up.
        """
        return self._explain(X, target, on_link=arguments.one_of("scale", scale, ("target", "link")) == "link")


def _listed_codes(model: Model) -> dict[int, Floats]:
    """By column of X, the values that have an effect each, where the column has no slope or curve."""
    members = model.members if isinstance(model, Labels) else (model,)
    found: dict[int, Floats] = {}
    for readable in (member.readable for member in members if isinstance(member, Auto)):
        trends = {term.columns[0] for term in readable.trends}
        for axis in (
            axis for term in readable.terms if isinstance(term.basis, EffectTable) for axis in term.basis.axes
        ):
            if axis.is_exact and axis.source.part == "value" and (j := axis.source.column) not in trends:
                found[j] = np.union1d(found.get(j, []), axis.points)
    return found
