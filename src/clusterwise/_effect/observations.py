"""How many independent observations a canonical row stands for.

Rows that are alike come merged into one weight. Where their target is so coarse that they coincide by chance, as in a
test of two offers by region, they are separate observations. Copies of a measurement are not, and neither is a
survey's weight.
"""

from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows, dense_ranks

N_FOLDS = 3  # each costs two fits of the default predictor


def with_survey_weights(rows: Rows) -> Rows:
    """Weights that are not whole cannot be counts. Each is marked as one row's own, so that merging keeps it."""
    return replace(rows, sampling_weight=rows.weight) if (rows.weight % 1).any() else rows


def counted(rows: Rows, columns: list[int]) -> tuple[Rows, Floats]:
    """The distinct rows, and the observations in each.

    Copies count in a table of records, where most rows come once, and in one of counts, where most share those
    `columns`. Other whole weights are a survey's.
    """
    own_weight = np.ones(len(rows)) if rows.sampling_weight is None else rows.sampling_weight
    ranks = dense_ranks([*rows.X.T, rows.y, own_weight])
    _, first, place = np.unique(ranks, return_index=True, return_inverse=True)
    rows = replace(rows[first], weight=sums_by(place, rows.weight))
    copies = np.maximum((rows.weight / own_weight[first]).round(), 1)
    holds_records = np.median(copies) == 1
    holds_counts = np.average(_is_shared(cells_of(rows, columns)), weights=rows.weight) > 0.5
    return rows, np.where(_is_shared(dense_ranks([rows.y])) & (holds_records or holds_counts), copies, 1)


def cells_of(rows: Rows, columns: list[int]) -> Integers:
    """The same number for rows that agree in those columns."""
    return dense_ranks([np.zeros(len(rows)), *rows.X.T[columns]])


def _is_shared(codes: Integers) -> np.ndarray:
    return np.bincount(codes)[codes] > 1


def dealt(rows: Rows, count: Floats, rng: np.random.Generator) -> tuple[Rows, Floats, Integers]:
    """The rows in pieces, their observations, and their folds. To hold out all copies at once would hide an outcome."""
    shares = np.eye(N_FOLDS)[rng.permutation(len(rows)) % N_FOLDS]
    shares[count > 1] = rng.multinomial(count[count > 1].astype(np.int64), np.full(N_FOLDS, 1 / N_FOLDS))
    row, fold = np.nonzero(shares)
    return replace(rows[row], weight=(rows.weight / count)[row] * shares[row, fold]), shares[row, fold], fold


def one_row_each(rows: Rows, count: Floats, most: int, rng: np.random.Generator) -> Rows:
    """A row for each observation, or for about `most` of them, so that a predictor sees how much they tell."""
    if count.max() == 1:
        return rows
    copies = rng.binomial(count.astype(np.int64), min(max(most, len(rows)) / count.sum(), 1))
    return replace(rows, weight=rows.weight / count)[np.repeat(np.arange(len(rows)), copies)]
