"""What the regressors and the classifier share: fitting, validating and describing a model of a target."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._base.dask import predicts_dask
from clusterwise._base.estimator import TableEstimator
from clusterwise._base.folds import with_folds
from clusterwise._base.intervals import Intervals, intervals_by_target
from clusterwise._base.novelty import Novelty, validate_novelties
from clusterwise._base.rare_levels import unearned_levels
from clusterwise._base.validation import HeldOut, Procedure, fit_and_validate
from clusterwise._core.notes import Note
from clusterwise._core.parallel import single_threaded_libraries
from clusterwise._core.types import Floats, Integers
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.training import read_targets
from clusterwise._parts.linear import Linear
from clusterwise._parts.model import Model
from clusterwise._summary.derive import summarise_regression
from clusterwise._summary.describe import absent_notes, describe_regression, with_unseen_errors
from clusterwise._summary.equations import equations_of, term_names
from clusterwise._summary.explanation import Explanation, column_contributions
from clusterwise._summary.plot_data import Scatter, plot_data_of, unseen_scatter
from clusterwise._summary.results import Results
from clusterwise.exceptions import InputError

log = logging.getLogger("clusterwise")


class TablePredictor(TableEstimator):
    """A subclass names its method and supplies `_procedure`."""

    _shows_spare_columns = False
    _has_paired_columns: ClassVar[bool] = False
    _model: Model
    _intervals: tuple[Intervals, ...]
    _novelties: tuple[Novelty, ...] = ()
    cv: Any = None
    validate: bool
    random_state: Any

    def _procedure(self, rows: Rows) -> Procedure:
        """Check the arguments against all the rows, and say how any part of them is fitted."""
        raise NotImplementedError

    def _kinds(self, X: Any) -> dict[str, str]:
        """The columns whose kind the arguments decide."""
        return {}

    def _completed(self, rows: Rows) -> Rows:
        """As the method fits them, once wild cells are set aside: with gaps filled, say, or as rates."""
        return rows

    def _fit_table(
        self, given: Rows, targets: list[str], procedure_for: Callable[[Rows], Procedure], notes: Sequence[Note] = ()
    ) -> Self:
        """Fit, validate and describe the rows, which are in the user's order."""
        notes = [*absent_notes(given), *notes]
        with single_threaded_libraries():
            given, wild_notes = self._screened(given, targets)
        given = self._completed(given)
        rows, place = with_folds(given, self.cv).canonical()
        split_rng, rng, novel_rng = arguments.generator(self.random_state).spawn(3)
        validate = arguments.one_of("validate", self.validate, (True, False))
        n_jobs = getattr(self, "n_jobs", 1)
        with single_threaded_libraries():
            procedure = procedure_for(rows)
            self._model, held = fit_and_validate(procedure, rows, validate, split_rng, rng, n_jobs)
            self._forget_rare_levels(rows)
            log.info("Describing the clusters")
            self.labels_ = self._training_labels(given, place)
            validation = None
            self._novelties = ()
            if held is not None:
                novel, self._novelties = validate_novelties(
                    procedure, self._model, rows, self._schema.used, held, novel_rng, n_jobs
                )
                validation = replace(held.errors, novel=novel)
            results = describe_regression(self._model, self._schema, given, self.labels_, targets, validation)
            notes = [*wild_notes, *results.notes, *notes]
            self._intervals = ()
            unseen = None
            if held is not None:
                if procedure.conformal:
                    self._intervals = intervals_by_target(held.rows, held.predictions, self._interval_root, split_rng)
                labels = self._likeliest_clusters(held.rows.X)
                results = with_unseen_errors(results, held.rows, held.predictions, labels)
                unseen = unseen_scatter(targets[0], held.rows, held.predictions, labels)
            elif validate:
                notes.append(Note("There are too few rows, groups or times to measure the error on unseen ones."))
            notes = [*self._inspect(rows, held, split_rng), *notes]
            self._keep(replace(results, notes=tuple(notes)), given, unseen)
        return self

    def _forget_rare_levels(self, rows: Rows) -> None:
        """Take the rare levels that earn no effect for unknown ones, if the method can do without them."""

    def _unearned_levels(self, rows: Rows, noise: float) -> dict[int, list[int]]:
        """By nominal column. With a `noise` of 0, only those that change nothing at all."""
        nominal = {j: column for j, column in enumerate(self._schema.used) if column.levels}
        return {j: unearned_levels(self._model, rows, j, each, noise, self._in_blocks) for j, each in nominal.items()}

    def _keep(self, results: Results, rows: Rows, unseen: Scatter | None) -> None:
        columns = self._schema.used
        design = self._model.design
        self._plot_data = plot_data_of(rows, self.labels_, columns, design, results, unseen, self._has_paired_columns)
        self._results = results

    def _summarise(self) -> dict[str, Any]:
        return summarise_regression(self._results, self._schema, self._model)

    def _inspect(self, rows: Rows, held: HeldOut | None, rng: np.random.Generator) -> list[Note]:
        """Keep whatever else the method learns about its fitted model, and return notes on that."""
        return []

    @property
    def _interval_root(self) -> float:
        """The power of the target on whose scale intervals are symmetric."""
        return 1.0

    def _likeliest_clusters(self, X: Floats) -> Integers:
        return self._in_blocks(lambda block: self._model.membership(block).argmax(axis=1), X)

    def _training_labels(self, given: Rows, place: Integers) -> Integers:
        """A row that took no part in the fit goes by its inputs alone."""
        found = self._model.training_labels()
        labels = np.zeros(len(given), np.int64) if found is None else found[place]
        by_inputs = (place < 0) | (found is None)
        if by_inputs.any():
            labels[by_inputs] = self._likeliest_clusters(given.X[by_inputs])
        return labels

    def _with_target(self, rows: Rows, frame: Frame, data: dict[str, Any]) -> Rows:
        y = read_targets(data.get("y"), type(self).__name__, self.__sklearn_tags__().target_tags.multi_output)[1]
        return replace(rows, y=y.reshape(len(y), *self._model.predict(rows.X[:1]).shape[1:]))

    def _labels_of(self, rows: Rows) -> Integers:
        return self._in_blocks(self._model.labels_of, rows)

    def _redescribe(self, sample: Rows, order: Integers) -> None:
        old = self._results
        self.labels_ = self._labels_of(sample)
        results = describe_regression(
            self._model, self._schema, sample, self.labels_, list(old.targets), old.validation
        )
        clusters = tuple(
            replace(old.clusters[k], n_rows=cluster.n_rows, size=cluster.size, rule=cluster.rule)
            for cluster, k in zip(results.clusters, order, strict=True)
        )
        unseen = self._plot_data.unseen
        if unseen is not None:
            unseen = replace(unseen, labels=np.argsort(order)[unseen.labels])
        self._keep(replace(results, clusters=clusters), sample, unseen)

    def _try_out(self, encoded: Floats) -> None:
        self._model.per_cluster(encoded)
        for intervals in self._intervals:
            intervals(encoded, np.zeros(1), 0.5)
        for novelty in self._novelties:
            novelty.half_widths(encoded, 0.5)
        self._model.predict(encoded)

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

    def explain(self, X: Any, target: int = 0) -> Explanation:
        """Each row's memberships, and the parts that add up to its prediction of that target."""
        encoded = self._encode(X)
        model = self._model
        if not self._explainable:
            raise InputError("Only a prediction that is a sum of linear equations can be taken apart.")
        if target not in range(len(self._results.targets)):
            raise InputError(f"target must be a position from 0 to {len(self._results.targets) - 1}, not {target!r}.")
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
            for cluster in self.summary()["clusters"]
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
        columns = self._schema.columns
        design = self._model.design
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
