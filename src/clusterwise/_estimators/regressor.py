"""The surface that the clusterwise regressors share."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from clusterwise._core.parallel import parallel_map, single_threaded_libraries
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import mean_square
from clusterwise._data.census import Census
from clusterwise._data.chunks import Chunks
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.training import read_targets, training_rows
from clusterwise._estimators import arguments
from clusterwise._estimators.base import TableEstimator
from clusterwise._estimators.lazy import fits_dask, predicts_dask
from clusterwise._local.linear import Linear
from clusterwise._models.model import Constant, Model
from clusterwise._models.refinement import refit_equations
from clusterwise._selection.intervals import Intervals, intervals_by_target
from clusterwise._selection.splits import Split
from clusterwise._selection.validation import Rehearsal, rehearsal_splits, validation_figures
from clusterwise._summary.columns import wild_notes
from clusterwise._summary.equations import equations_of, term_names
from clusterwise._summary.explanation import Explanation, column_contributions
from clusterwise._summary.regression import summarise_regression
from clusterwise._summary.sketch import Points, sketch_of, some_of
from clusterwise.exceptions import ClusterwiseWarning, InputError

log = logging.getLogger("clusterwise")

Fitter = Callable[[Rows, np.random.Generator, bool], Model]  # the flag marks a rehearsal


class TableRegressor(RegressorMixin, TableEstimator):
    """A subclass names its method and supplies `_fitter`."""

    _stored: ClassVar[tuple[str, ...]] = (*TableEstimator._stored, "_intervals")
    _method: ClassVar[str]
    _title: ClassVar[str]
    _conformal: ClassVar[bool] = True
    _most_rehearsal_rows: ClassVar[int] = 200_000
    _shows_spare_columns = False
    _model: Model
    _intervals: tuple[Intervals, ...]
    validate: bool
    random_state: Any

    def _fitter(self, rows: Rows) -> Fitter:
        """Check the arguments against all the rows, and return the function that fits any part of them."""
        raise NotImplementedError

    @fits_dask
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
        targets, values = read_targets(y, type(self).__name__, self.__sklearn_tags__().target_tags.multi_output)
        self._schema, given = training_rows(
            X, values, sample_weight, type(self).__name__, groups, times, self._kinds(X)
        )
        return self._fit_table(given, targets)

    def _kinds(self, X: Any) -> dict[str, str]:
        """The columns whose kind the arguments decide."""
        return {}

    def _fit_table(self, given: Rows, targets: list[str]) -> Self:
        rows, place = given.canonical()
        split_rng, rng = arguments.generator(self.random_state).spawn(2)
        validating = arguments.one_of("validate", self.validate, (True, False))
        rehearsed = rows.sample(self._most_rehearsal_rows, split_rng)
        used = rehearsal_splits(rehearsed, self._most_rehearsals(), split_rng) if validating else []
        with single_threaded_libraries():
            self._model, rehearsals = self._fit_and_rehearse(rows, rehearsed, used, rng)
            log.info("Describing the clusters")
            self.labels_ = self._training_labels(given, place)
            validation = validation_figures(rehearsed, used, rehearsals) if used else None
            summary = summarise_regression(self._model, self._schema, given, self.labels_, targets, validation)
            summary = {"method": self._method, "title": self._title, **summary}
            summary["notes"][:0] = wild_notes(given, self._schema, targets)
            self._intervals, points = (), None
            if used:
                unseen = rehearsed[np.concatenate([split.test for split in used])]
                points = self._learn_from_errors(
                    unseen, np.concatenate([each.whole for each in rehearsals]), summary, split_rng
                )
            elif validating:
                summary["notes"].append("There are too few rows, groups or times to measure the error on unseen ones.")
            self._sketch = sketch_of(given, self.labels_, self._schema.used, self._model.design, summary, points)
        self._summary = summary
        return self

    def _most_rehearsals(self) -> int:
        return 5

    def _learn_from_errors(
        self, unseen: Rows, predictions: Floats, summary: dict[str, Any], rng: np.random.Generator
    ) -> Points:
        """The intervals, the summary's error in each cluster, and points to plot."""
        self._intervals = intervals_by_target(unseen, predictions, rng) if self._conformal else ()
        summary["notes"][:0] = self._residual_notes(replace(unseen, y=unseen.y - predictions), rng)
        labels = self._in_blocks(lambda X: self._model.membership(X).argmax(axis=1), unseen.X)
        pairs = np.column_stack([unseen.Y[:, 0], predictions.reshape(len(unseen), -1)[:, 0]])
        for cluster in summary["clusters"]:
            own = labels == cluster["cluster"]
            cluster["unseen_mse"] = mean_square(np.diff(pairs[own]), unseen.weight[own]) if own.any() else None
        shown = some_of(len(labels))
        return Points(summary["targets"][:1], pairs[shown], labels[shown])

    def _residual_notes(self, residuals: Rows, rng: np.random.Generator) -> list[str]:
        """What the errors on unseen rows, given as their targets, have to say."""
        return []

    def _flat_model(self, rows: Rows) -> Model | None:
        return Constant.if_flat(rows)

    def _fit_and_rehearse(
        self, rows: Rows, rehearsed: Rows, used: list[Split], rng: np.random.Generator
    ) -> tuple[Model, list[Rehearsal]]:
        fitter = self._fitter(rows)

        def fit(job: tuple[int, np.random.Generator]) -> Any:
            number, job_rng = job
            train = rehearsed[used[number - 1].train] if number else rows
            log.info(f"Measuring the error on unseen rows ({number} of {len(used)})" if number else "Fitting all rows")
            model = self._flat_model(train) or fitter(train, job_rng, number > 0)
            return model.rehearse(rehearsed[used[number - 1].test].without_target()) if number else model

        model, *rehearsals = parallel_map(fit, enumerate(rng.spawn(1 + len(used))), getattr(self, "n_jobs", 1))
        return model, rehearsals

    def _training_labels(self, given: Rows, place: Integers) -> Integers:
        """A row that took no part in the fit goes by its inputs alone."""
        found = self._model.training_labels()
        labels = np.zeros(len(given), np.int64) if found is None else found[place]
        by_inputs = (place < 0) | (found is None)
        if by_inputs.any():
            labels[by_inputs] = self._in_blocks(lambda X: self._model.membership(X).argmax(axis=1), given.X[by_inputs])
        return labels

    def _with_target(self, rows: Rows, frame: Frame, data: dict[str, Any]) -> Rows:
        y = read_targets(data.get("y"), type(self).__name__, self.__sklearn_tags__().target_tags.multi_output)[1]
        return replace(rows, y=y.reshape(len(y), *self._model.predict(rows.X[:1]).shape[1:]))

    def _refit(self, chunks: Chunks, census: Census) -> str:
        self._model = refit_equations(self._model, chunks, census.sample)
        return "The equations are fitted to all rows, and the smoothers store only rows of a sample."

    def _labels_of(self, rows: Rows) -> Integers:
        return self._in_blocks(self._model.labels_of, rows)

    def _redescribe(self, sample: Rows, order: Integers) -> None:
        old, unseen, self.labels_ = self._summary, self._sketch.unseen, self._labels_of(sample)
        summary = summarise_regression(
            self._model, self._schema, sample, self.labels_, old["targets"], old["validation"]
        )
        self._summary = {"method": self._method, "title": self._title, **summary}
        for cluster, k in zip(summary["clusters"], order, strict=True):
            cluster["unseen_mse"] = old["clusters"][k].get("unseen_mse")
        unseen = unseen and replace(unseen, labels=np.argsort(order)[unseen.labels])
        self._sketch = sketch_of(sample, self.labels_, self._schema.used, self._model.design, self._summary, unseen)

    def _try_out(self, encoded: Floats) -> None:
        self._model.per_cluster(encoded)
        for intervals in self._intervals:
            intervals(encoded, np.zeros(1), 0.5)
        self._model.predict(encoded)

    @predicts_dask
    def predict(self, X: Any) -> Floats:
        """Predict (n,) from X alone."""
        encoded = self._encode(X)
        return self._in_blocks(self._model.predict, encoded)

    @predicts_dask
    def predict_membership(self, X: Any) -> Floats:
        """Each row's memberships (n, K), from X alone. They sum to 1."""
        encoded = self._encode(X)
        return self._in_blocks(self._model.membership, encoded)

    @predicts_dask
    def predict_per_cluster(self, X: Any) -> Floats:
        """What each cluster's model predicts (n, K)."""
        encoded = self._encode(X)
        return self._in_blocks(self._model.per_cluster, encoded)

    @predicts_dask
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Lower and upper limits (n, 2) that hold that share of new targets, wider where errors are larger.

        They are conformal intervals from the errors on unseen rows. With several targets they are (n, q, 2).
        """
        encoded, coverage = self._encode(X), arguments.share("coverage", coverage)
        if not self._intervals:
            raise InputError("Intervals need the errors on unseen rows; fit with validate=True and 10 rows or more.")
        if coverage > self._intervals[0].most_coverage:
            message = f"The unseen rows are too few to promise a coverage above {self._intervals[0].most_coverage:.1%}."
            warnings.warn(message, ClusterwiseWarning, stacklevel=2)

        def limits(X: Floats) -> Floats:
            predictions = self._model.predict(X)
            pairs = zip(self._intervals, predictions.reshape(len(X), -1).T, strict=True)
            stacked = np.stack([intervals(X, column, coverage) for intervals, column in pairs], axis=1)
            return self._model.bounds(stacked.reshape(*predictions.shape, 2))

        return self._in_blocks(limits, encoded)

    def explain(self, X: Any, target: int = 0) -> Explanation:
        """Each row's memberships, and the parts that add up to its prediction of that target."""
        encoded, model = self._encode(X), self._model
        if not self._explainable:
            raise InputError("Only a prediction that is a sum of linear equations can be taken apart.")
        if target not in range(len(self._summary["targets"])):
            raise InputError(
                f"target must be a position from 0 to {len(self._summary['targets']) - 1}, not {target!r}."
            )
        equations = [equation.by_target()[target] for equation in self._equations()]
        memberships = self._in_blocks(model.membership, encoded)
        parts = self._in_blocks(lambda X: column_contributions(X, model.blend(X), model.design, equations), encoded)
        prediction = self._in_blocks(model.predict, encoded).reshape(len(encoded), -1)[:, target]
        contributions = pd.DataFrame(
            parts[:, 1:],
            X.index if isinstance(X, pd.DataFrame) else None,
            columns=[column.name for column in model.design.columns(self._schema.used)],
        )
        return Explanation(memberships, parts[:, 0], contributions, prediction - parts.sum(axis=1), prediction)

    def coefficient_table(self) -> pd.DataFrame:
        """A row for each cluster, equation and term that it uses, with the `estimate` in raw units."""
        rows = [
            (cluster["cluster"], equation["name"], term, estimate)
            for cluster in self._fact("clusters")
            for equation in equations_of(cluster)
            for term, estimate in {"(intercept)": equation["intercept"], **equation["coefficients"]}.items()
        ]
        return pd.DataFrame(rows, columns=["cluster", "equation", "term", "estimate"])

    @property
    def _explainable(self) -> bool:
        return all(self._model.equations)

    @property
    def coef_(self) -> Floats:
        """(K, terms) in raw units, or (K, q, terms). For numeric X the terms are the input columns."""
        return self._by_input(np.array([equation.coef.T for equation in self._equations()]))

    @property
    def intercept_(self) -> Floats:
        return np.array([equation.intercept for equation in self._equations()])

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
        columns, design = self._schema.columns, self._model.design
        if (
            not self._shows_spare_columns
            or design.derived
            or any(column.levels or (column.kind == "unused" and column.note) for column in columns)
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
