"""The few points that the plots draw, so that a saved model can make its report without the table."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling, sums_by
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL, Column
from clusterwise._parts.pooling import pools
from clusterwise._summary.results import Results

_POINTS = 1200
_SEPARATES = 0.1  # the share of a column's variance that lies between the clusters


@dataclass(frozen=True)
class Scatter:
    """With `counts`, each point is the mean of that many rows."""

    names: list[str]
    values: Floats
    labels: Integers
    counts: Integers | None = None

    def pooled(self) -> "Scatter | None":
        """With one point for a few neighbours in a cluster, or for as many copies."""
        if self.counts is not None:
            return self
        is_known = np.isfinite(self.values).all(axis=1)
        by_cluster = [np.flatnonzero(is_known & (self.labels == k)) for k in np.unique(self.labels)]
        by_cluster = [own for own in by_cluster if len(own) >= LEAST_POOL]
        if not by_cluster:
            return None
        known = self.values[is_known]
        scaled = Scaling.fit(known, np.ones(len(known)))(self.values)
        found: list[Integers] = []
        for own in by_cluster:
            place = np.unique(self.values[own], axis=0, return_inverse=True)[1].ravel()
            copies = [own[place == each] for each in range(place.max() + 1)]
            found += copies if min(map(len, copies)) >= LEAST_POOL else pools(scaled, own)
        means = np.array([self.values[pool].mean(axis=0) for pool in found])
        return Scatter(self.names, means, self.labels[[pool[0] for pool in found]], np.array(list(map(len, found))))

    def unpooled(self) -> "Scatter":
        """With a point for each row, so that a plot shows where the rows are dense."""
        if self.counts is None:
            return self
        return Scatter(self.names, self.values.repeat(self.counts, axis=0), self.labels.repeat(self.counts))


@dataclass(frozen=True)
class PlotData:
    """`map` has two columns of some training rows, and `unseen` the first target of held-out rows and its prediction.

    `spreads` are the terms' standard deviations, `means` (K, p) the clusters' mean inputs, and `drivers` the
    columns that tell the clusters apart, best first.
    """

    map: Scatter | None
    unseen: Scatter | None
    spreads: Floats
    means: Floats
    drivers: list[str]

    def without_rows(self) -> "PlotData":
        return replace(self, map=self.map and self.map.pooled(), unseen=self.unseen and self.unseen.pooled())


def some_of(n: int) -> Integers:
    return np.sort(np.random.default_rng(0).choice(n, min(n, _POINTS), replace=False))


def held_out_scatter(target: str, actual: Floats, predicted: Floats, labels: Integers) -> Scatter:
    pairs = np.column_stack([actual, predicted])
    shown = some_of(len(pairs))
    return Scatter([target], pairs[shown], labels[shown])


def _between(values: Floats, labels: Integers) -> float:
    known = ~np.isnan(values)
    centred = values[known] - (values[known].mean() if known.any() else 0)
    labels = labels[known]
    between = sums_by(labels, centred) ** 2 / np.maximum(np.bincount(labels), 1)
    return float(between.sum() / (centred @ centred + 1e-300))


def plot_data_of(
    rows: Rows,
    labels: Integers,
    columns: list[Column],
    design: Design | None,
    results: Results,
    unseen: Scatter | None = None,
    paired: bool = False,
) -> PlotData:
    """`paired` columns are the two bounds of an interval."""
    present = np.flatnonzero(rows.weight_for(0) > 0)
    chosen = present[some_of(len(present))]
    rows = rows[chosen]
    labels = labels[chosen]
    K = len(results.clusters)
    scores = np.zeros(len(columns))
    for j, (column, values) in enumerate(zip(columns, rows.X.T, strict=True)):
        flags = [values]
        if column.levels:
            flags = [1.0 * (values == code) for code in np.argsort(-np.bincount(np.nan_to_num(values).astype(int)))[:5]]
        scores[j] = max(_between(each, labels) for each in flags) - (K - 1) / len(labels)
    order = np.argsort(-scores.round(9), kind="stable").tolist()
    members = np.eye(K)[:, labels]
    means = members @ np.nan_to_num(rows.X) / np.maximum(members @ ~np.isnan(rows.X), 1)
    means[np.bincount(labels, minlength=K) < LEAST_POOL] = np.nan  # such a mean would be close to a row
    spreads = np.zeros(0) if design is None else design.deviations(rows.X)
    drivers = [columns[j].name for j in order[:3] if scores[j] > _SEPARATES]
    scatter = _map(rows, labels, columns, scores, list(results.targets), paired)
    return PlotData(scatter, unseen, spreads, means, drivers)


def _map(
    rows: Rows, labels: Integers, columns: list[Column], scores: Floats, targets: list[str], paired: bool
) -> Scatter | None:
    """The two numeric columns that best separate the clusters or, where none does, one of them and the target."""
    order = np.argsort(-scores.round(9), kind="stable").tolist()
    numbers = [j for j in order if not columns[j].levels and columns[j].high > columns[j].low]
    if not numbers:
        return None
    X = np.where(np.isnan(rows.X), [(column.low + column.high) / 2 for column in columns], rows.X)
    first = numbers[0]
    if paired:
        pair = first - first % 2 + np.arange(2)
        return Scatter([columns[j].name for j in pair] + targets, np.hstack([rows.X[:, pair], rows.Y]), labels)
    X = np.clip(X, *np.quantile(X, [0.005, 0.995], axis=0))  # so that one far row does not pick the columns
    others = {j: scores[j] * (1 - _between_lines(X[:, j], X[:, first], 0 * labels)) for j in numbers[1:20]}
    second = max(others, key=lambda j: others[j], default=None)
    if targets and (second is None or others[second] < _SEPARATES):
        y = rows.Y[:, 0]
        if scores[first] <= 3 * _SEPARATES:
            first = max(numbers[:50], key=lambda j: _between_lines(y, X[:, j], labels))
        return Scatter([columns[first].name, targets[0]], np.column_stack([rows.X[:, first], y]), labels)
    if second is None:
        return Scatter([columns[first].name, "cluster"], np.column_stack([rows.X[:, first], labels]), labels)
    return Scatter([columns[first].name, columns[second].name], rows.X[:, [first, second]], labels)


def _between_lines(y: Floats, x: Floats, labels: Integers) -> float:
    """The share of the variance of y that a line on x in each cluster explains."""
    sizes = np.maximum(np.bincount(labels), 1)
    dx, dy = (values - (sums_by(labels, values) / sizes)[labels] for values in (x, y))
    explained = sums_by(labels, dx * dy) ** 2 / (sums_by(labels, dx * dx) + 1e-300)
    return float(explained.sum() / (len(y) * y.var() + 1e-300))
