"""The surface that the clusterwise regressors share."""

import logging
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from clusterwise._core.parallel import parallel_map, single_threaded_libraries
from clusterwise._core.types import Floats, Integers
from clusterwise._data.rows import Rows
from clusterwise._data.training import read_target, training_rows
from clusterwise._estimators import arguments
from clusterwise._estimators.base import TableEstimator
from clusterwise._local.linear import Linear
from clusterwise._models.model import Constant, Model
from clusterwise._selection.splits import Split, splits
from clusterwise._selection.validation import ENOUGH_UNSEEN_ROWS, LEAST_ROWS_TO_VALIDATE, Rehearsal, validation_figures
from clusterwise._summary.equations import term_names
from clusterwise._summary.regression import summarise_regression

log = logging.getLogger("clusterwise")

Fitter = Callable[[Rows, np.random.Generator], Model]


class TableRegressor(RegressorMixin, TableEstimator):
    """A subclass names its method and supplies `_fitter`."""

    _method: ClassVar[str]
    _title: ClassVar[str]
    _model: Model
    validate: bool
    random_state: Any

    def _fitter(self, rows: Rows) -> Fitter:
        """Check the arguments against all the rows, and return the function that fits any part of them."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None) -> Self:
        """Fit the model and, with `validate`, measure its error on rows held out from a rehearsal.

        Parameters
        ----------
        X : array or data frame of shape (n, p)
            Numbers, text, categories and dates, with or without missing values.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            A weight of 2 is the row twice, and a weight of 0 is the row left out.
        groups : array of shape (n,), optional
            Rows of one group are held out together, so that errors describe new groups.
        times : array of shape (n,), optional
            Numbers or dates. The latest rows are held out, so that errors describe the future.
        """
        self._forget()
        target, values = read_target(y, type(self).__name__)
        self._schema, given = training_rows(X, values, sample_weight, type(self).__name__, groups, times)
        return self._fit_table(given, target)

    def _fit_table(self, given: Rows, target: str) -> Self:
        rows, _ = given.canonical()
        split_rng, rng = arguments.generator(self.random_state).spawn(2)
        validating = arguments.one_of("validate", self.validate, (True, False))
        used = splits(rows, ENOUGH_UNSEEN_ROWS, split_rng) if validating else []
        used = used if len(rows) >= LEAST_ROWS_TO_VALIDATE else []
        with single_threaded_libraries():
            self._model, rehearsals = self._fit_and_rehearse(rows, used, rng)
            log.info("Describing the clusters")
            self.labels_ = self._training_labels(given)
            validation = validation_figures(rows, used, rehearsals) if used else None
            summary = summarise_regression(self._model, self._schema, given, self.labels_, target, validation)
        if validating and not used:
            summary["notes"].append("There are too few rows, groups or times to measure the error on unseen ones.")
        self._summary = {"method": self._method, "title": self._title, **summary}
        return self

    def _fit_and_rehearse(
        self, rows: Rows, used: list[Split], rng: np.random.Generator
    ) -> tuple[Model, list[Rehearsal]]:
        fitter = self._fitter(rows)

        def fit(job: tuple[int, np.random.Generator]) -> Any:
            number, job_rng = job
            train = rows[used[number - 1].train] if number else rows
            log.info(f"Measuring the error on unseen rows ({number} of {len(used)})" if number else "Fitting all rows")
            model = Constant.if_flat(train) or fitter(train, job_rng)
            return model.rehearse(rows.X[used[number - 1].test]) if number else model

        model, *rehearsals = parallel_map(fit, enumerate(rng.spawn(1 + len(used))), getattr(self, "n_jobs", 1))
        return model, rehearsals

    def _training_labels(self, given: Rows) -> Integers:
        return self._in_blocks(lambda X: self._model.membership(X).argmax(axis=1), given.X)

    def predict(self, X: Any) -> Floats:
        """Predict (n,) from X alone."""
        encoded = self._encode(X)
        return self._in_blocks(self._model.predict, encoded)

    def predict_membership(self, X: Any) -> Floats:
        """Each row's memberships (n, K), from X alone. They sum to 1."""
        encoded = self._encode(X)
        return self._in_blocks(self._model.membership, encoded)

    def predict_per_cluster(self, X: Any) -> Floats:
        """What each cluster's model predicts (n, K)."""
        encoded = self._encode(X)
        return self._in_blocks(self._model.per_cluster, encoded)

    @property
    def coef_(self) -> Floats:
        """(K, terms) in raw units. For numeric X the terms are the input columns."""
        return np.array([equation.coef for equation in self._equations()])

    @property
    def intercept_(self) -> Floats:
        return np.array([equation.intercept for equation in self._equations()])

    @property
    def term_names_(self) -> list[str]:
        """The names of the columns of `coef_`."""
        check_is_fitted(self)
        return term_names(self._model.design, self._schema.used)

    def _equations(self) -> list[Linear]:
        check_is_fitted(self)
        linear = [equation for equation in self._model.equations if equation is not None]
        if len(linear) < self.n_clusters_:
            raise AttributeError("Coefficients exist only where every cluster's model is linear.")
        return linear
