"""What all estimators share: reading tables, the summary and saving."""

import copy
import inspect
import logging
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments, screening
from clusterwise._base.dask import predicts_dask
from clusterwise._base.rare_levels import with_notes_of, without_rare_names
from clusterwise._base.refining import as_fitted, results_of_all_rows, with_kinds
from clusterwise._core.notes import Note, warn
from clusterwise._core.numbering import row_number, rows_at
from clusterwise._core.parallel import single_threaded_libraries
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.words import count, listing
from clusterwise._data.chunks import Arguments, Chunks, Stream, kept
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.sampling import draw_from
from clusterwise._data.schema import Schema
from clusterwise._data.statistics import TableStatistics, cluster_sizes
from clusterwise._data.training import check_lengths, read_weights
from clusterwise._data.wild import Screen
from clusterwise._storage.archive import write_model
from clusterwise._summary.plot_data import PlotData
from clusterwise._summary.results import Results
from clusterwise._summary.summary import Summary
from clusterwise.exceptions import ClusterwiseWarning, InputError

log = logging.getLogger("clusterwise")

_BLOCK_CELLS = 1_000_000  # 8 MB of terms at a time, which stay in the cache
_DESCRIBED_ROWS = 40_000  # of a refined table: ten times what a rule is grown on


class TableEstimator(BaseEstimator):
    """The fitted state is the `_schema` of X, the `_model`, the `_results` and the `_plot_data`."""

    sample_rows: ClassVar[int] = 40_000
    """The rows that a fit to a larger Dask collection or file starts from."""
    keep_wild: bool = False
    random_state: Any
    _method: ClassVar[str]
    _title: ClassVar[str]
    _numbered_by_labels: ClassVar[bool] = True
    _schema: Schema
    _model: Any
    _results: Results
    _plot_data: PlotData

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_results")

    def _forget(self) -> None:
        """A fit that fails must not leave half of the previous one behind."""
        for name in ("_results", "_model", "labels_"):
            self.__dict__.pop(name, None)
        self.metadata_: dict[str, Any] = {}

    def _screened(self, given: Rows, targets: list[str]) -> tuple[Rows, list[Note]]:
        """The rows with their wild cells set aside, and notes that name those. The schema follows."""
        if arguments.one_of("keep_wild", self.keep_wild, (True, False)):
            return given, []
        screen = screening.find_screen(given, has_target=bool(targets))
        if not screen:
            return given, []
        notes = screening.wild_notes(screen, screening.wild_cells(screen, given), self._schema, targets)
        rows = screening.screened(screen, given)
        self._schema = screening.with_ranges(screening.with_codes(self._schema, screen), rows)
        return rows, notes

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
        return Summary(copy.deepcopy({"method": self._method, "title": self._title, **self._summarise()}))

    def _summarise(self) -> dict[str, Any]:
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `clusterwise.load` reads. An older file survives a failure.

        A `ClusterwiseWarning` says so where the model needs training rows to predict, and the file holds them.
        """
        check_is_fitted(self)
        stored = copy.copy(self)
        stored._plot_data = self._plot_data.without_rows()
        stored._schema = without_rare_names(self._schema)
        notes = with_notes_of(stored._schema, self._schema, self._results.notes)
        stored._results = replace(self._results, notes=tuple(map(screening.without_cells, notes)))
        if held := write_model(stored, path):
            message = f"{path} holds {', and '.join(held)}; keep it as private as the table."
            warnings.warn(message, ClusterwiseWarning, stacklevel=2)

    def check_refinable(self, grouped: bool = False) -> None:
        """Raise `InputError` unless `refine` can run with these arguments and, if `grouped`, with groups."""
        raise InputError(
            f"{type(self).__name__} needs all its rows in memory; fit it to a sample, or use one of the methods auto, "
            "cplr, clusterwise, latent and bayesian."
        )

    def refine(self, X: Any, y: Any = None, **data: Any) -> Self:
        """Carry a model that was fitted to a sample on to all the rows, a chunk at a time.

        X is a table, a Dask collection, or a `Stream` that yields all the arguments. `data` holds `fit`'s others.
        The rules, the error on unseen rows and `labels_` describe a sample afterwards, and the rest all the rows.
        If the model's sample lacked a level or left a column constant, a new sample is drawn and fitted first.
        """
        check_is_fitted(self)
        given = {name: value for name, value in {"X": X, "y": y, **data}.items() if value is not None}
        if isinstance(X, Stream) and len(given) > 1:
            raise InputError(f"A Stream yields all the arguments, so put {list(given)[1]} in its pieces.")
        self._check_arguments(given)
        refined = copy.copy(self)  # so that a failure leaves the model as it was
        refined._refine(given, may_restart=True)
        self.__dict__.update(vars(refined))
        return self

    def _refine(self, given: Arguments, may_restart: bool) -> None:
        log.info("Reading all rows")
        sample_schema = self._schema
        n_sample_rows = self._results.n_sample_rows or self._results.n_rows
        with single_threaded_libraries(), kept(given, copy.copy(self)._chunk, getattr(self, "n_jobs", 1)) as all_chunks:
            chunks, statistics, notes = self._screened_chunks(all_chunks)
            missed = statistics.missed_by(sample_schema)
            if not (missed and may_restart and self._restart(given, missed)):
                remark = self._refit(chunks, statistics)
                log.info("Counting the clusters")
                sizes = cluster_sizes(chunks, self._labels_of, self.n_clusters_)
                order = np.argsort(-sizes[1], kind="stable") if self._numbered_by_labels else np.arange(sizes.shape[1])
                self._model = self._model.reordered(order)
                self._redescribe(statistics.sample, order)
                self._results = results_of_all_rows(
                    self._results, sizes[:, order], statistics, n_sample_rows, remark, notes
                )
                return
        self._refine(given, may_restart=False)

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
        sample, places = draw.finished([column.name for column in schema.used if column.levels])
        if schema.named:
            sample = sample | {"X": with_kinds(sample["X"], schema)}
        metadata = self.metadata_
        with rows_at(places):
            self.fit(**sample)
        self.metadata_ = metadata
        return True

    def _screened_chunks(self, chunks: Chunks) -> tuple[Chunks, TableStatistics, list[Note]]:
        """As `_screened`, with the statistics of the rows that remain."""
        targets = list(self._results.targets)
        statistics = TableStatistics.take(chunks, _DESCRIBED_ROWS)
        screen = Screen() if self.keep_wild else screening.screen_of_chunks(chunks, statistics.sample, bool(targets))
        notes = []
        if screen:
            notes = screening.wild_notes(screen, screening.wild_cells_of_chunks(screen, chunks), self._schema, targets)
            chunks = chunks.narrowed(screen.tame)
            statistics = TableStatistics.take(chunks, _DESCRIBED_ROWS)
        self._schema = statistics.widened(screening.with_codes(self._schema, screen))
        return chunks, statistics, notes

    def _check_arguments(self, data: dict[str, Any]) -> None:
        known = list(inspect.signature(self.fit).parameters)
        if unknown := data.keys() - known:
            raise InputError(f"{min(unknown)} is not an argument of fit; those are {listing(known, 9)}.")
        self.check_refinable(grouped=data.get("groups") is not None)

    def _chunk(self, data: dict[str, Any]) -> Rows | None:
        """A piece of `refine`'s arguments as rows, less those of weight 0."""
        self._check_arguments(data)
        frame = Frame(data["X"])
        weight = data.get("sample_weight")
        check_lengths(frame.n_rows, y=data.get("y"), sample_weight=weight)
        if weight is not None and not np.any(np.asarray(weight) != 0):
            return None
        X = self._schema.encode(frame, type(self).__name__, warn=False)
        weight = read_weights(weight, frame.n_rows)
        rows = self._with_target(Rows(X, np.zeros(len(X)), weight, self._schema.n_levels), frame, data)
        return rows if rows.weight.all() else rows[rows.weight > 0]

    def _with_target(self, rows: Rows, frame: Frame, data: dict[str, Any]) -> Rows:
        return rows

    def _refit(self, chunks: Chunks, statistics: TableStatistics) -> str:
        """Replace `_model`, and say what has now seen all the rows."""
        raise NotImplementedError

    def _labels_of(self, rows: Rows) -> Integers:
        raise NotImplementedError

    def _redescribe(self, sample: Rows, order: Integers) -> None:
        """Replace the results of a model whose clusters have been put in this order."""
        raise NotImplementedError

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
        encoded = self._schema.without_codes(self._schema.encode(Frame(X), type(self).__name__))
        outside = self._schema.outside(encoded)
        if outside.any():
            rows = list(map(row_number, np.flatnonzero(outside.any(axis=1))))
            names = [self._schema.used[j].name for j in np.flatnonzero(outside.any(axis=0))]
            warn(
                f"Far outside the training range in {listing(names)}, and so less reliable: "
                f"{count(len(rows), 'row')} (row {listing(rows)})."
            )
        return encoded

    def _in_blocks(self, function: Callable[[Any], np.ndarray], encoded: Floats | Rows) -> np.ndarray:
        """Apply a row-wise function without ever holding all rows' dummy columns."""
        size = max(_BLOCK_CELLS // int(np.maximum(self._schema.n_levels, 1).sum() + 50), 1)
        with single_threaded_libraries():
            return np.concatenate([function(encoded[at : at + size]) for at in range(0, len(encoded), size)])


def check_own(model: Any) -> None:
    if not isinstance(model, TableEstimator):
        raise InputError(
            f"A {type(model).__name__} is not one of this package's estimators; give the estimator itself."
        )
    check_is_fitted(model)
