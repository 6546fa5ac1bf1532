"""What the training rows show about each segment, kept as a few means so that the rows themselves need not be."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from clusterwise._auto.drivers.measure import Errors, measure_drivers
from clusterwise._auto.drivers.model import Drivers
from clusterwise._auto.readable import Readable
from clusterwise._auto.request import Request
from clusterwise._auto.shapley import Background
from clusterwise._auto.stability import Stability
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling, sums_by
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._parts.conditions import columns_of
from clusterwise._summary.words import joined

_MOST_CELLS = 400_000  # of the sample on which a model is described
_INFLATED = 10.0  # the usual line for a variance inflation factor
_SURE = 3.0  # standard errors


@dataclass(frozen=True)
class Portrait:
    """By segment: the mean target, and the `means` and `deviations` (K, terms) of the design's terms.

    The `binary` columns hold two numbers. A file of format 2 has no `drivers`.
    """

    target_means: Floats
    means: Floats
    deviations: Floats
    background: Background
    drivers: Drivers | None
    binary: tuple[int, ...]
    stability: Stability | None = None

    @classmethod
    def of(cls, model: Readable, rows: Rows, request: Request, errors: Errors) -> "Portrait":
        n_segments = len(model.segments)
        labels = model.labels(rows.X)
        mass = np.maximum(sums_by(labels, rows.weight, n_segments), 1e-300)
        target_means = sums_by(labels, rows.weight * rows.y, n_segments) / mass
        means, deviations = _moments(model.design, rows, labels, mass)
        sample = sample_of(rows)
        background = Background.of(model, sample)
        drivers = measure_drivers(model, background, sample, request, errors, target_means)
        ruled = set().union(*map(columns_of, model.by_condition), (cut.condition.column for cut in model.cuts))
        binary = tuple(
            j
            for j in sorted(ruled | model.ruled_columns)
            if not rows.n_levels[j] and pd.Series(rows.X[:, j]).nunique() == 2
        )
        return cls(target_means, means, deviations, background, drivers, binary)

    def reordered(self, order: Integers) -> "Portrait":
        stability = self.stability and self.stability.reordered(order)
        drivers = self.drivers and self.drivers.reordered(order)
        means = self.target_means[order], self.means[order]
        return Portrait(*means, self.deviations[order], self.background, drivers, self.binary, stability)


def sample_of(rows: Rows) -> Rows:
    """In random order, and large enough to meet a few hundred levels often."""
    return rows[np.random.default_rng(0).permutation(len(rows))[: max(_MOST_CELLS // rows.X.shape[1], 5000)]]


def _moments(design: Design, rows: Rows, labels: Integers, mass: Floats) -> tuple[Floats, Floats]:
    means = np.zeros((len(mass), len(design)))
    squares = np.zeros_like(means)
    for j in np.unique(design.column).tolist():
        own = np.flatnonzero(design.column == j)
        values = rows.X[:, j]
        if j in design.known:
            width = int(rows.n_levels[j]) + 1
            cells = labels * width + np.nan_to_num(values, nan=width - 1).astype(np.int64)
            shares = sums_by(cells, rows.weight, len(mass) * width).reshape(-1, width) / mass[:, None]
            means[:, own] = shares[:, design.level[own]]
            squares[:, own] = means[:, own] * (1 - means[:, own])
        else:
            values = np.where(np.isnan(values), design.fill[own[0]], values)
            means[:, own[0]] = sums_by(labels, rows.weight * values, len(mass)) / mass
            squares[:, own[0]] = sums_by(labels, rows.weight * (values - means[labels, own[0]]) ** 2, len(mass)) / mass
    return means, np.sqrt(np.maximum(squares, 0))


def unreliable_sign_notes(model: Readable, rows: Rows, columns: list[Column]) -> list[Note]:
    """For slopes that are unsure or run against their column's trend, where the others nearly determine that column."""
    design = model.design
    coef = np.array([model.equation(segment.conditions).coef[: len(design)] for segment in model.segments])
    errors = np.array([segment.errors.coef[: len(design)] for segment in model.segments if segment.errors])
    curved = [term.columns[0] for term in model.trends]
    terms = np.flatnonzero((design.level < 0) & (coef.any(axis=0) | np.isin(design.column, curved)))
    if len(terms) < 2:
        return []
    rows = sample_of(rows)
    Z = design[terms](rows.X)
    Z = Scaling.fit(Z, rows.weight)(Z)
    share = rows.weight / rows.weight.sum()
    correlations = Z.T * share @ Z
    inflation = np.linalg.inv(correlations + 1e-9 * np.eye(len(terms))).diagonal()
    slopes = coef[:, terms]
    is_doubtful = (slopes != 0) & ((np.abs(slopes) < _SURE * errors[:, terms]) | (slopes * ((share * rows.y) @ Z) < 0))
    doubtful = design.column[terms[is_doubtful.any(axis=0) & (inflation >= _INFLATED)]]
    names = [columns[j].name for j in doubtful]
    text = "Do not read the sign of {} in the equations on its own: other columns are closely correlated with it."
    return [Note(text.format(joined([repr(name) for name in names], 3, "or")))] if names else []
