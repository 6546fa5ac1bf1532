"""Counts and ranges of rows that are in chunks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._data.schema import MAX_LEVELS, Schema
from clusterwise.exceptions import InputError


@dataclass(frozen=True)
class TableStatistics:
    """All the rows: their number and weight, and a sample of them.

    `ends` (2, p + q) holds the ranges of the inputs and the targets. `n_missing` and `means` are the inputs'.
    """

    n_rows: int
    weight: float
    ends: Floats
    n_missing: Integers
    means: Floats
    sample: Rows

    @classmethod
    def take(cls, chunks: Chunks, most: int) -> "TableStatistics":
        counted = chunks.results(_chunk_statistics)
        if not counted:
            raise InputError("There are no rows with a weight above 0.")
        sizes, weights, lows, highs, sums = zip(*counted, strict=True)
        n_missing, totals, masses = np.sum(sums, axis=0)
        share = min(most / sum(sizes), 1)
        # By a hash of the row, so that the sample does not depend on where the chunks begin.
        sample = Rows.joined(chunks.results(lambda rows: rows[rows.prints() / 2.0**64 <= share]))
        if not 10 < len(sample) <= 2 * most:  # most rows are copies of a few
            sample = Rows.joined(chunks.results(lambda rows: rows[:: int(1 / share)]))
        ends = np.nan_to_num([np.fmin.reduce(lows), np.fmax.reduce(highs)])
        return cls(sum(sizes), sum(weights), ends, n_missing.astype(np.int64), totals / (masses + 1e-300), sample)

    def missed_by(self, schema: Schema) -> list[int]:
        """The positions of the columns that were constant, or lacked a level, in the sample that gave this schema."""
        missed = {
            column.name
            for column, (low, high), n_missing in zip(schema.used, self.ends.T, self.n_missing, strict=False)
            if (n_missing > 0 if column.levels else column.low == column.high and low < high)
            and len(column.levels) < MAX_LEVELS
        }
        return [position for position, column in enumerate(schema.columns) if column.name in missed]


def with_counts(chunks: Chunks, statistics: TableStatistics, asked: str) -> tuple[Chunks, TableStatistics, str | None]:
    """The chunks and their sample with counts of observations, and the weighting that was taken.

    Equal rows may lie in different chunks, so every record counts as the same share of an observation. Evenly spaced
    rows show whether chance explains repeats. The sample, which has all the copies of its rows, shows their number.
    """
    step = max(statistics.n_rows // len(statistics.sample), 1)
    spaced = statistics.sample if step == 1 else Rows.joined(chunks.results(lambda rows: rows[::step]))
    weighting = spaced.weighting(asked)
    is_coarse = spaced.counted(weighting).merged()[0].counts.max() > 1
    judged = spaced if is_coarse else statistics.sample
    share = float(judged.counted(weighting).counts.sum() / judged.records(weighting).sum())
    counted = partial(_counted, weighting=weighting, share=share)
    return chunks.narrowed(counted), replace(statistics, sample=counted(statistics.sample)), weighting


def _counted(rows: Rows, weighting: str | None, share: float) -> Rows:
    return replace(rows, count=share * rows.records(weighting))


def _chunk_statistics(rows: Rows) -> tuple[int, float, Floats, Floats, Floats]:
    is_missing = np.isnan(rows.X)
    values = np.hstack([rows.X, rows.Y])
    sums = np.array([is_missing.sum(axis=0), rows.weight @ np.where(is_missing, 0, rows.X), rows.weight @ ~is_missing])
    return len(rows), float(rows.weight.sum()), np.fmin.reduce(values), np.fmax.reduce(values), sums


def cluster_sizes(chunks: Chunks, labels_of: Callable[[Rows], Integers], n_clusters: int) -> Floats:
    """(2, K): each cluster's number of rows, and their weight."""

    def sizes(rows: Rows) -> Floats:
        labels = labels_of(rows)
        return np.array([np.bincount(labels, minlength=n_clusters), sums_by(labels, rows.weight, n_clusters)])

    return np.asarray(chunks.total(sizes))
