"""What all estimators share: reading tables, the summary, saving and loading."""

import copy
import inspect
import logging
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._base.cleaning import CleaningRules
from clusterwise._base.dask import predicts_dask
from clusterwise._base.fitting import Fit
from clusterwise._base.refining import CleanChunks, as_fitted, with_kinds
from clusterwise._core.notes import warn
from clusterwise._core.numbering import row_number, rows_at
from clusterwise._core.parallel import in_blocks, single_threaded_libraries
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.words import count, listing
from clusterwise._data.chunks import Arguments, Chunks, Stream, kept
from clusterwise._data.frames import Frame
from clusterwise._data.missing_values import MissingValues
from clusterwise._data.repeats import WEIGHTINGS
from clusterwise._data.rows import Rows
from clusterwise._data.sampling import draw_from
from clusterwise._data.schema import Column, Schema
from clusterwise._data.statistics import TableStatistics, cluster_sizes
from clusterwise._data.training import check_lengths, read_weights
from clusterwise._storage.archive import read_model, write_model
from clusterwise._summary.results import Results
from clusterwise._summary.summary import Summary
from clusterwise.exceptions import ClusterwiseWarning, InputError, ModelFileError

log = logging.getLogger("clusterwise")

_NO_CHANCE = 1e-6  # a model may be asked a great many times, and for one row at a time


class TableEstimator(BaseEstimator):
    """The fitted state is the `_fit`."""

    sample_rows: ClassVar[int] = 40_000
    """The rows that a fit to a larger Dask collection or file starts from."""
    keep_wild: bool = False
    weighting: str = "auto"
    missing: Any = None
    random_state: Any
    _name: ClassVar[str]
    _title: ClassVar[str]
    _numbered_by_labels: ClassVar[bool] = True
    _order: ClassVar[Literal["C", "F"]] = "C"  # of the new rows in memory, as its model reads them fastest
    _fit: Fit

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def _forget(self) -> None:
        """A fit that fails must not leave half of the previous one behind."""
        self.__dict__.pop("_fit", None)
        self.metadata_: dict[str, Any] = {}

    def _keep(self, fit: Fit) -> Self:
        self._fit = fit
        for note in fit.results.notes:
            if note.kind == "warning":
                warn(note.text)
        return self

    @property
    def _schema(self) -> Schema:
        return self._fit.schema

    @property
    def _model(self) -> Any:
        return self._fit.model

    @property
    def _results(self) -> Results:
        return self._fit.results

    @property
    def _keeps_wild(self) -> bool:
        return bool(arguments.one_of("keep_wild", self.keep_wild, (True, False)))

    def _weighting_of(self, rows: Rows) -> str | None:
        return rows.weighting(arguments.one_of("weighting", self.weighting, WEIGHTINGS))

    @property
    def labels_(self) -> Integers:
        """Each training row's cluster."""
        check_is_fitted(self)
        if self._fit.labels is None:
            raise AttributeError("This model was saved without its labels.")
        return self._fit.labels

    @property
    def n_features_in_(self) -> int:
        check_is_fitted(self)
        return len(self._schema.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        check_is_fitted(self)
        if not self._schema.named:
            raise AttributeError("X had no column names.")
        return np.array([column.name for column in self._schema.columns], dtype=object)

    @property
    def n_clusters_(self) -> int:
        check_is_fitted(self)
        return len(self._results.clusters)

    def summary(self) -> Summary:
        """What the model found.

        Returns
        -------
        Summary
            A dictionary of plain data that prints as text, and has `to_json` and `to_html`.
        """
        check_is_fitted(self)
        shared = {"method": self._name, "title": self._title, "weighting": self._fit.weighting}
        return Summary(copy.deepcopy(shared | self._summarise()))

    def _summarise(self) -> dict[str, Any]:
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `clusterwise.load` reads. An older file survives a failure.

        A `ClusterwiseWarning` says so where the model needs training rows to predict, and the file holds them.
        """
        check_is_fitted(self)
        if held := write_model(self._for_storage(), path):
            message = f"{path} holds {', and '.join(held)}; keep it as private as the table."
            warnings.warn(message, ClusterwiseWarning, stacklevel=2)

    def _for_storage(self) -> Self:
        stored = copy.copy(self)
        stored._fit = self._fit.for_storage()
        return stored

    def check_refinable(self, grouped: bool = False) -> None:
        """Raise `InputError` unless `refine` can run with these arguments and, if `grouped`, with groups."""
        raise InputError(
            f"{type(self).__name__} needs all its rows in memory; fit it to a sample, or use one of the methods auto, "
            "cplr, clusterwise, latent and bayesian."
        )

    def refine(self, X: Any, y: Any = None, **data: Any) -> Self:
        """Carry a model that was fitted to a sample on to all the rows, a chunk at a time.

        X is a table, a Dask collection, or a `Stream` that yields all the arguments. `data` holds `fit`'s others.
        The rules, the error on held-out rows and `labels_` describe a sample afterwards, and the rest all the rows.
        If the model's sample lacked a level or left a column constant, a new sample is drawn and fitted first.
        """
        check_is_fitted(self)
        given = {name: value for name, value in {"X": X, "y": y, **data}.items() if value is not None}
        if isinstance(X, Stream) and len(given) > 1:
            raise InputError(f"A Stream yields all the arguments, so put {list(given)[1]} in its pieces.")
        self._check_arguments(given)
        refined = copy.copy(self)  # so that a failure leaves the model as it was
        with single_threaded_libraries():
            if not getattr(self._model, "is_refinable", True):
                refined._restart(given, missed=[])
            if not refined._refine(given, may_restart=True):
                refined._refine(given, may_restart=False)
        self.__dict__.update(vars(refined))
        return self

    def _refine(self, given: Arguments, may_restart: bool) -> bool:
        """False if it had to fit a new sample, which is still to be refined."""
        log.info("Reading all rows")
        with kept(given, copy.copy(self)._chunk, getattr(self, "n_jobs", 1)) as chunks:
            far_terms = self._with_far_terms(self._schema)
            rules = CleaningRules(not self._keeps_wild, bool(self._results.targets), with_far_terms=far_terms)
            table = CleanChunks.of(chunks, self._fit, rules, self.weighting)
            if (table.missed or table.outliers_recur) and may_restart and self._restart(given, table.missed):
                return False
            self._fit = replace(self._fit, schema=table.schema, cleaning=table.cleaning, weighting=table.weighting)
            model, remark = self._refitted(table.chunks, table.statistics)
            log.info("Counting the clusters")
            sizes = cluster_sizes(table.chunks, partial(self._labels_of, model), self.n_clusters_)
        order = np.argsort(-sizes[1], kind="stable") if self._numbered_by_labels else np.arange(sizes.shape[1])
        fit = self._redescribed(model.reordered(order), table.statistics.sample, order)
        results = table.results(fit.results, self._results, sizes[:, order], remark)
        self._keep(replace(fit, results=results, weighting=table.weighting))
        return True

    def _restart(self, given: Arguments, missed: list[int]) -> bool:
        """Fit a new sample that has what the first one missed in these columns, unless they have too many levels."""
        log.info("Drawing a sample with every level")
        schema = self._schema
        seed = int(arguments.generator(self.random_state).integers(2**31))
        draw = draw_from(
            given, self.sample_rows, seed, partial(as_fitted, schema=schema, targets=self._results.targets)
        )
        if missed and all(j in draw.crowded and schema.columns[j].levels for j in missed):
            return False
        sample, places = draw.finished([column.name for column in schema.inputs if column.levels])
        if schema.named:
            sample = sample | {"X": with_kinds(sample["X"], schema)}
        metadata = self.metadata_
        with rows_at(places):
            self.fit(**sample)
        self.metadata_ = metadata
        return True

    def _with_far_terms(self, schema: Schema) -> tuple[int, ...]:
        """The columns in which the method gives far values terms of their own."""
        return ()

    def _check_arguments(self, data: dict[str, Any]) -> None:
        known = list(inspect.signature(self.fit).parameters)
        if unknown := data.keys() - known:
            raise InputError(f"{min(unknown)} is not an argument of fit; those are {listing(known, 9)}.")
        self.check_refinable(grouped=data.get("groups") is not None)

    def _chunk(self, data: dict[str, Any]) -> Rows | None:
        """A piece of `refine`'s arguments as rows, less those of weight 0."""
        self._check_arguments(data)
        frame = Frame(data["X"])
        check_lengths(frame.n_rows, y=data.get("y"), sample_weight=data.get("sample_weight"))
        data = self._without_missing_targets(data)
        weight = data.get("sample_weight")
        if weight is not None and not np.any(np.asarray(weight) != 0):
            return None
        X = self._schema.encode(frame, type(self).__name__, warn=False)
        weight = read_weights(weight, frame.n_rows)
        rows = self._with_target(Rows(X, np.zeros(len(X)), weight, self._schema.n_levels), frame, data)
        return rows if rows.weight.all() else rows[rows.weight > 0]

    def _without_missing_targets(self, data: dict[str, Any]) -> dict[str, Any]:
        """`fit`'s arguments, with a weight of 0 where the target is one of the `missing` values."""
        if self.missing is None:
            return data
        data = as_fitted(data, self._schema, self._results.targets) | {"X": data["X"]}
        missing = MissingValues.read(self.missing, data["X"], data.get("y"))
        y, weight = missing.leaving_out(data.get("y"), data.get("sample_weight"))
        return data | {"y": y, "sample_weight": weight}

    def _with_target(self, rows: Rows, frame: Frame, data: dict[str, Any]) -> Rows:
        return rows

    def _refitted(self, chunks: Chunks, statistics: TableStatistics) -> tuple[Any, str]:
        """The model of all the rows, and a sentence on what has now seen them."""
        raise NotImplementedError

    def _labels_of(self, model: Any, rows: Rows) -> Integers:
        raise NotImplementedError

    def _redescribed(self, model: Any, sample: Rows, order: Integers) -> Fit:
        """The fit with a new model, whose clusters are the old ones in this order."""
        raise NotImplementedError

    def _in_blocks(self, function: Callable[[Any], np.ndarray], rows: Floats | Rows) -> np.ndarray:
        return in_blocks(function, rows, self._model.row_width, getattr(self, "n_jobs", 1))

    @predicts_dask
    def predict_membership(self, X: Any) -> Floats:
        """Each row's memberships (n, K), from X alone. They sum to 1."""
        encoded = self._encode(X)
        return self._in_blocks(self._model.membership, encoded)

    @predicts_dask
    def outside_range(self, X: Any) -> Mask:
        """Flag (n,) the rows with a number beyond its training range by more than half that range's width."""
        check_is_fitted(self)
        encoded = self._schema.encode(Frame(X), type(self).__name__, warn=False)
        return np.asarray(self._schema.outside(encoded).any(axis=1))

    def _try_out(self, encoded: Floats) -> None:
        """Run every part of a loaded model once."""
        raise NotImplementedError

    def _encode(self, X: Any) -> Floats:
        check_is_fitted(self)
        columns = self._schema.used
        cleaning = self._fit.cleaning
        frame = Frame(X)
        encoded = self._schema.encode(frame, type(self).__name__, order=self._order)
        _warn_of_empty(self._schema.empty_columns(frame, encoded), len(encoded), self._results.n_rows)
        is_outlying = np.zeros(encoded.shape, dtype=bool)
        for j, outlying in cleaning.inputs.items():
            is_outlying[:, j] = outlying.is_beyond(encoded[:, j]) & ~np.isin(encoded[:, j], outlying.codes)
        _warn_of(
            "As far out as the data entry errors of training in {}, and so treated as missing", is_outlying, columns
        )
        encoded = cleaning.of_inputs(encoded)
        _warn_of("Far outside the training range in {}, and so less reliable", self._schema.outside(encoded), columns)
        return encoded


def _warn_of_empty(columns: list[Column], n_rows: int, n_training_rows: int) -> None:
    """Unless training had so many missing values that these rows could all have one by chance."""
    shares = {column.name: min((column.n_missing + 1) / (n_training_rows + 2), 1.0) for column in columns}
    if names := [name for name, share in shares.items() if share**n_rows < _NO_CHANCE]:
        warn(f"Every row lacks {listing(names)}, unlike in training, so the predictions do without; check the table.")


def _warn_of(problem: str, cells: Mask, columns: list[Column]) -> None:
    if cells.any():
        rows = list(map(row_number, np.flatnonzero(cells.any(axis=1))))
        names = [columns[j].name for j in np.flatnonzero(cells.any(axis=0))]
        warn(f"{problem.format(listing(names))}: {count(len(rows), 'row')} (row {listing(rows)}).")


def check_own(model: Any) -> None:
    if not isinstance(model, TableEstimator):
        raise InputError(
            f"A {type(model).__name__} is not one of this package's estimators; give the estimator itself."
        )
    check_is_fitted(model)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or `clusterwise fit --out` wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ModelFileError
        If the file is damaged, or from a newer release.
    """
    model = read_model(path)
    try:
        if not isinstance(model, TableEstimator):
            raise TypeError(type(model))
        # Parts that do not fit together should fail here, not in the middle of the user's job.
        model.summary().to_text()
        model._try_out(np.full((1, len(model._schema.used)), np.nan))
    except Exception as error:
        raise ModelFileError(f"{path} is damaged: its parts do not make a model; fit and save it again.") from error
    return model
