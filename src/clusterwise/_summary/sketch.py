"""The few points that the plots draw, so that a saved model can make its report without the table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterwise._core.stored import stored
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column

_POINTS = 1200
_SEPARATES = 0.1  # the share of a column's variance that lies between the clusters


@stored("points")
@dataclass(frozen=True)
class Points:
    names: list[str]
    values: Floats
    labels: Integers


@stored("sketch")
@dataclass(frozen=True)
class Sketch:
    """`map` has two columns of some training rows, and `unseen` the first target of held rows and its prediction.

    `spreads` are the terms' standard deviations, `means` (K, p) the clusters' mean inputs, and `drivers` the
    columns that tell the clusters apart, best first.
    """

    map: Points | None
    unseen: Points | None
    spreads: Floats
    means: Floats
    drivers: list[str]


def some_of(n: int) -> Integers:
    return np.sort(np.random.default_rng(0).choice(n, min(n, _POINTS), replace=False))


def _between(values: Floats, labels: Integers) -> float:
    known = ~np.isnan(values)
    centred, labels = values[known] - (values[known].mean() if known.any() else 0), labels[known]
    return float(
        (sums_by(labels, centred) ** 2 / np.maximum(np.bincount(labels), 1)).sum() / (centred @ centred + 1e-300)
    )


def sketch_of(
    rows: Rows,
    labels: Integers,
    columns: list[Column],
    design: Design | None,
    summary: dict[str, Any],
    unseen: Points | None = None,
) -> Sketch:
    present = np.flatnonzero(rows.weight > 0)
    chosen = present[some_of(len(present))]
    rows, labels, K = rows[chosen], labels[chosen], summary["n_clusters"]
    scores = np.zeros(len(columns))
    for j, (column, values) in enumerate(zip(columns, rows.X.T, strict=True)):
        flags = (
            [1.0 * (values == code) for code in np.argsort(-np.bincount(np.nan_to_num(values).astype(int)))[:5]]
            if column.levels
            else [values]
        )
        scores[j] = max(_between(each, labels) for each in flags) - (K - 1) / len(labels)
    order = np.argsort(-scores.round(9), kind="stable").tolist()
    known = ~np.isnan(rows.X)
    means = np.array(
        [np.nansum(rows.X[labels == k], axis=0) / np.maximum(known[labels == k].sum(axis=0), 1) for k in range(K)]
    )
    spreads = np.zeros(0) if design is None else design(rows.X).std(axis=0)
    drivers = [columns[j].name for j in order[:3] if scores[j] > _SEPARATES]
    return Sketch(_map(rows, labels, columns, order, scores, summary), unseen, spreads, means, drivers)


def _map(
    rows: Rows, labels: Integers, columns: list[Column], order: list[int], scores: Floats, summary: dict[str, Any]
) -> Points | None:
    """The two numbers that best part the clusters or, where the inputs hardly do, one of them and the target."""
    numbers = [j for j in order if not columns[j].levels and columns[j].high > columns[j].low]
    if not numbers:
        return None
    X, first = np.where(np.isnan(rows.X), [(column.low + column.high) / 2 for column in columns], rows.X), numbers[0]
    if summary["method"] == "interval":
        pair = first - first % 2 + np.arange(2)
        return Points(
            [columns[j].name for j in pair] + summary["targets"], np.hstack([rows.X[:, pair], rows.Y]), labels
        )
    X = np.clip(X, *np.quantile(X, [0.005, 0.995], axis=0))  # so that one far row does not pick the columns
    others = {j: scores[j] * (1 - _between_lines(X[:, j], X[:, first], 0 * labels)) for j in numbers[1:20]}
    second = max(others, key=lambda j: others[j], default=None)
    if "targets" in summary and (second is None or others[second] < _SEPARATES):
        y = rows.Y[:, 0]
        first = (
            first
            if scores[first] > 3 * _SEPARATES
            else max(numbers[:50], key=lambda j: _between_lines(y, X[:, j], labels))
        )
        return Points([columns[first].name, summary["targets"][0]], np.column_stack([rows.X[:, first], y]), labels)
    if second is None:
        return Points([columns[first].name, "cluster"], np.column_stack([rows.X[:, first], labels]), labels)
    return Points([columns[first].name, columns[second].name], rows.X[:, [first, second]], labels)


def _between_lines(y: Floats, x: Floats, labels: Integers) -> float:
    """The share of the variance of y that a line on x in each cluster explains."""
    sizes = np.maximum(np.bincount(labels), 1)
    dx, dy = (values - (sums_by(labels, values) / sizes)[labels] for values in (x, y))
    explained = sums_by(labels, dx * dy) ** 2 / (sums_by(labels, dx * dx) + 1e-300)
    return float(explained.sum() / (len(y) * y.var() + 1e-300))
