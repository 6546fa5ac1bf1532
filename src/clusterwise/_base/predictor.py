"""What the regressors and the classifier share: fitting, validating and describing a model of a target."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._base.dask import predicts_dask
from clusterwise._base.estimator import TableEstimator
from clusterwise._base.fitting import Fit, FitOptions, TrainingTable, fit_table
from clusterwise._base.method import Method
from clusterwise._base.reference import Reference
from clusterwise._base.scoring import Scorer
from clusterwise._core.parallel import in_blocks
from clusterwise._core.types import Floats, Integers
from clusterwise._data.extracts import by_origin
from clusterwise._data.frames import Frame
from clusterwise._data.missing_values import MissingValues
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._data.training import read_targets, training_rows
from clusterwise._parts.linear import Linear
from clusterwise._parts.loss import SQUARED_ERROR, Loss
from clusterwise._parts.model import Model
from clusterwise._summary.derive import summarise_regression
from clusterwise._summary.describe import describe_regression
from clusterwise._summary.equations import equations_of, term_names
from clusterwise._summary.explanation import Explanation
from clusterwise._summary.plot_data import plot_data_of
from clusterwise.exceptions import InputError


def read_only(copy: Floats) -> Floats:
    """Writing to a copy would change no prediction, and nothing would say so."""
    copy.flags.writeable = False
    return copy


class TablePredictor(TableEstimator):
    """A subclass reads its table, and supplies the `_method`."""

    _shows_spare_columns = False
    _takes_extracts = False
    _loss: Loss = SQUARED_ERROR  # by which its errors are measured
    cv: Any = None
    validate: bool
    random_state: Any

    def _method(self, schema: Schema, rows: Rows) -> Method:
        """Check the arguments against all the rows, and say how any part of them is fitted."""
        raise NotImplementedError

    @property
    def _takes_many_levels(self) -> bool:
        """Whether the effects of levels are sparse, so that any number of them costs little."""
        return False

    def _read(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, times: Any, kinds: Mapping[str, str] | None = None
    ) -> TrainingTable:
        """For targets that are numbers. `kinds` are those of the columns that the arguments decide."""
        owner = type(self).__name__
        missing = MissingValues.read(self.missing, X, y)
        y, sample_weight = missing.leaving_out(y, sample_weight)
        targets, values = read_targets(y, owner, self.__sklearn_tags__().target_tags.multi_output)
        schema, rows = training_rows(
            X,
            values,
            sample_weight,
            owner,
            groups,
            times,
            kinds,
            missing,
            self._takes_many_levels,
            self._takes_extracts,
        )
        return TrainingTable(schema, rows, targets)

    def _fit_table(
        self, table: TrainingTable, method_for: Callable[[Schema, Rows], Method] | None = None, predicts: bool = True
    ) -> Self:
        """Unless the model `predicts` from some input, there is no error on held-out rows to measure."""
        validate = arguments.one_of("validate", self.validate, (True, False)) and predicts
        rng = arguments.generator(self.random_state)
        weighting = self._weighting_of(table.rows)
        n_jobs = getattr(self, "n_jobs", 1)
        options = FitOptions(self._keeps_wild, weighting, validate, self.cv, rng, n_jobs, self.get_params(deep=False))
        return self._keep(fit_table(table, method_for or self._method, options))

    def _scorer(self) -> Scorer:
        return Scorer(self, self._fit, self._loss)

    def _summarise(self) -> dict[str, Any]:
        return summarise_regression(self._results, self._schema, self._model)

    def _with_target(self, rows: Rows, frame: Frame, data: dict[str, Any]) -> Rows:
        y = read_targets(data.get("y"), type(self).__name__, self.__sklearn_tags__().target_tags.multi_output)[1]
        return replace(rows, y=y.reshape(len(y), *self._model.predict(rows.X[:1]).shape[1:]))

    def _labels_of(self, model: Model, rows: Rows) -> Integers:
        return in_blocks(model.labels_of, rows, model.row_width)

    def _redescribed(self, model: Model, sample: Rows, order: Integers) -> Fit:
        old = self._results
        labels = self._labels_of(model, sample)
        results = describe_regression(model, self._schema, sample, labels, list(old.targets), old.validation)
        clusters = tuple(
            replace(old.clusters[k], n_rows=cluster.n_rows, size=cluster.size, rule=cluster.rule)
            for cluster, k in zip(results.clusters, order, strict=True)
        )
        results = replace(results, clusters=clusters)
        unseen = self._fit.plot_data.unseen
        if unseen is not None:
            unseen = replace(unseen, labels=np.argsort(order)[unseen.labels])
        plot_data = plot_data_of(sample, labels, self._schema.used, model.design, results, unseen)
        return replace(
            self._fit, model=model, labels=labels, results=results, plot_data=plot_data, reference=Reference.of(sample)
        )

    def _try_out(self, encoded: Floats) -> None:
        self._model.per_cluster(encoded)
        for intervals in self._fit.intervals:
            intervals.limits(encoded, np.zeros(1), np.ones(1), 0.5)
        for novelty in self._fit.novelties:
            novelty.half_widths(encoded, 0.5)
        self._model.predict(encoded)

    @predicts_dask
    def predict_per_cluster(self, X: Any) -> Floats:
        """What each cluster's model predicts (n, K)."""
        encoded = self._encode(X)
        return self._in_blocks(self._model.per_cluster, encoded)

    def explain(self, X: Any, target: int = 0) -> Explanation:
        """Each row's memberships, and the parts that add up to its prediction of that target."""
        return self._explain(X, target, on_link=False)

    def _explain(self, X: Any, target: int, on_link: bool) -> Explanation:
        encoded = self._encode(X)
        model = self._model
        if not self._explainable:
            raise InputError("Only a prediction that is a sum of linear equations can be taken apart.")
        n_targets = max(len(self._results.targets), len(self._results.target_spreads))  # each label counts as one
        if target not in range(n_targets):
            raise InputError(f"target must be a position from 0 to {n_targets - 1}, not {target!r}.")
        parts = self._in_blocks(partial(model.contributions, target=target, on_link=on_link), encoded)
        prediction = parts[:, 0]
        names, totals = by_origin(model.design.columns(self._schema.used), parts[:, 2:])
        contributions = pd.DataFrame(totals, X.index if isinstance(X, pd.DataFrame) else None, columns=names)
        memberships = self._in_blocks(model.membership, encoded)
        return Explanation(memberships, parts[:, 1], contributions, prediction - parts[:, 1:].sum(axis=1), prediction)

    def coefficient_table(self) -> pd.DataFrame:
        """A row for each cluster, equation and term that it uses, with the `estimate` in raw units.

        The default predictor adds each `std_error`, conditional on the segments and on the terms that were chosen.
        """
        rows = []
        for cluster in self.summary()["clusters"]:
            for equation in equations_of(cluster):
                errors = {"(intercept)": equation.get("intercept_error"), **equation.get("standard_errors", {})}
                for term, estimate in {"(intercept)": equation["intercept"], **equation["coefficients"]}.items():
                    rows.append((cluster["cluster"], equation["name"], term, estimate, errors.get(term)))
        table = pd.DataFrame(rows, columns=["cluster", "equation", "term", "estimate", "std_error"])
        return table if table["std_error"].notna().any() else table.drop(columns="std_error")

    @property
    def _explainable(self) -> bool:
        return all(self._model.equations)

    @property
    def coef_(self) -> Floats:
        """(K, terms) in raw units, or (K, q, terms). For numeric X the terms are the input columns."""
        return read_only(self._by_input(np.array([equation.coef.T for equation in self._equations()])))

    @property
    def intercept_(self) -> Floats:
        return read_only(np.array([equation.intercept for equation in self._equations()]))

    @property
    def term_names_(self) -> list[str]:
        """The names of the columns of `coef_`."""
        check_is_fitted(self)
        return [column.name for column in self._schema.columns] if self._spare_columns() else self._terms

    @property
    def _terms(self) -> list[str]:
        return term_names(self._model.design, self._schema.used)

    def _spare_columns(self) -> list[int]:
        """Of a numeric table, the columns that the arguments leave out. They keep their places in `coef_`."""
        columns = self._schema.columns
        design = self._model.design
        if (
            not self._shows_spare_columns
            or design.derived
            or any(column.levels or column.is_unique for column in columns)
        ):
            return []
        return [j for j, column in enumerate(columns) if column.kind == "unused"]

    def _by_input(self, by_term: Floats, filler: float = 0.0) -> Floats:
        return np.insert(by_term, [j - before for before, j in enumerate(self._spare_columns())], filler, axis=-1)

    def _equations(self) -> list[Linear]:
        check_is_fitted(self)
        linear = [equation for equation in self._model.equations if equation is not None]
        if len(linear) < self.n_clusters_:
            raise AttributeError("Coefficients exist only where every cluster's model is linear.")
        return linear
