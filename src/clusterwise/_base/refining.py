"""What `refine` does for every method, once that method has been refitted to all the rows."""

from dataclasses import dataclass, replace
from functools import partial

import narwhals as nw
import numpy as np
import pandas as pd

from clusterwise._base.cleaning import CleaningRules
from clusterwise._base.cleaning_notes import cleaning_notes
from clusterwise._base.fitting import Fit, weighting_notes
from clusterwise._base.rare_levels import level_sizes, with_common_names
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._core.words import count
from clusterwise._data.chunks import Arguments, Chunks
from clusterwise._data.cleaning import Cleaning
from clusterwise._data.exposure import as_rates
from clusterwise._data.frames import Frame
from clusterwise._data.outliers import OutlyingValues
from clusterwise._data.rows import LARGE_SAMPLE
from clusterwise._data.schema import LEAST_POOL, Schema
from clusterwise._data.statistics import TableStatistics, with_counts
from clusterwise._summary.results import Results


@dataclass(frozen=True)
class CleanChunks:
    """All the rows after their `cleaning`, and what they show.

    The first sample `missed` much of some columns. With `outliers_recur`, it took far targets for lone ones.
    """

    chunks: Chunks
    cleaning: Cleaning
    schema: Schema
    statistics: TableStatistics
    notes: list[Note]
    missed: list[int]
    outliers_recur: bool
    weighting: str | None

    @classmethod
    def of(cls, chunks: Chunks, fit: Fit, rules: CleaningRules, asked_weighting: str) -> "CleanChunks":
        targets = fit.results.targets
        statistics = TableStatistics.take(chunks, LARGE_SAMPLE)
        # The first fit's sample may show what these rows do not, such as equal rows with different weights.
        asked_weighting = "sampling" if fit.weighting == "sampling" else asked_weighting
        chunks, statistics, weighting = with_counts(chunks, statistics, asked_weighting)
        missed = statistics.missed_by(fit.schema) + _no_longer_rare(chunks, fit)
        cleaning = rules.fit_chunks(chunks, statistics.sample)
        notes = cleaning_notes(cleaning, chunks, fit.schema.used, targets)
        notes += _unsampled_level_notes(statistics, fit.schema)
        if weighting:
            notes += weighting_notes(weighting, chunks.total(lambda rows: rows.counts.sum()))
        outliers_recur = any(
            outlying.is_beyond(statistics.ends[:, len(fit.schema.used) + t]).any() and not _has_fences(cleaning, t)
            for t, outlying in fit.cleaning.targets.items()
        )
        cleaning = _with_earlier(cleaning, fit.cleaning)
        schema = with_common_names(fit.schema, lambda j: chunks.total(partial(level_sizes, j=j)), cleaning.rare_levels)
        if cleaning:
            chunks = chunks.narrowed(cleaning.kept)
            statistics = TableStatistics.take(chunks, LARGE_SAMPLE)
        schema = schema.with_ranges(statistics.ends, statistics.n_missing)
        statistics = replace(statistics, sample=as_rates(statistics.sample))
        return cls(chunks.narrowed(as_rates), cleaning, schema, statistics, notes, missed, outliers_recur, weighting)

    def results(self, of_sample: Results, old: Results, sizes: Floats, remark: str) -> Results:
        """`sizes` (2, K) holds the clusters' rows and weights in the whole table."""
        clusters = tuple(
            replace(cluster, n_rows=int(n_rows), size=size)
            for cluster, (n_rows, size) in zip(of_sample.clusters, sizes.T.tolist(), strict=True)
        )
        n_sample_rows = old.n_sample_rows or old.n_rows
        origin = f"The search, the rules and any error on held-out rows come from a sample of {n_sample_rows:,} rows."
        notes = (Note(f"{origin} {remark}"), *self.notes, *of_sample.notes)
        n_rows = self.statistics.n_rows
        return replace(of_sample, n_rows=n_rows, n_sample_rows=n_sample_rows, clusters=clusters, notes=notes)


def _has_fences(cleaning: Cleaning, t: int) -> bool:
    return bool(replace(cleaning.targets.get(t, OutlyingValues()), codes=()))


def _with_earlier(cleaning: Cleaning, earlier: Cleaning) -> Cleaning:
    """The pooled levels stay pooled, and an input's code stays one though these rows lack it."""
    inputs = dict(cleaning.inputs)
    for j, outlying in earlier.inputs.items():
        if outlying.codes:
            own = inputs.get(j, OutlyingValues())
            inputs[j] = replace(own, codes=tuple(sorted({*own.codes, *outlying.codes})))
    return replace(cleaning, inputs=inputs, rare_levels=earlier.rare_levels)


def _unsampled_level_notes(statistics: TableStatistics, schema: Schema) -> list[Note]:
    return [
        Note(f"{count(n_rows, 'row')} have a level of {column.name!r} that the sample lacked, which counts as average.")
        for column, n_rows in zip(schema.used, statistics.n_missing.tolist(), strict=True)
        if column.levels and n_rows
    ]


def _no_longer_rare(chunks: Chunks, fit: Fit) -> list[int]:
    """The positions of the columns with a pooled level that all the rows give a name to."""
    names = set()
    for j, rare in fit.cleaning.rare_levels.items():
        if chunks.total(partial(level_sizes, j=j))[list(rare)].max() >= LEAST_POOL:
            names.add(fit.schema.used[j].name)
    return [position for position, column in enumerate(fit.schema.columns) if column.name in names]


def as_fitted(piece: Arguments, schema: Schema, targets: tuple[str, ...]) -> Arguments:
    """A piece of `refine`'s arguments, with just the columns that the model was fitted to, and its target's name."""
    given = {name: value for name, value in piece.items() if value is not None}
    if len(targets) == 1 and "y" in given and np.ndim(given["y"]) == 1:
        given["y"] = pd.Series(np.asarray(given["y"]), name=targets[0])
    if not schema.named:
        return given | {"X": np.asarray(piece["X"])}
    names = [column.name for column in schema.columns]
    if Frame(piece["X"]).names is None:
        return given | {"X": pd.DataFrame(piece["X"], columns=names)}
    return given | {"X": nw.from_native(piece["X"], eager_only=True).to_pandas().reindex(columns=names)}


def with_kinds(X: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """So that a nominal column is not taken for numbers."""
    return X.astype({column.name: "category" for column in schema.inputs if column.levels})
