"""Summary statistics of each segment, which let a model describe itself without storing its training rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from clusterwise._auto.drivers.measure import Errors, measure_drivers
from clusterwise._auto.drivers.model import Drivers
from clusterwise._auto.readable import Readable
from clusterwise._auto.request import Request
from clusterwise._auto.shapley import Background
from clusterwise._auto.stability import Stability
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.design import Design
from clusterwise._data.rows import QUICK_SAMPLE, Rows

_MOST_CELLS = 2_000_000  # of the sample on which a model is described


@dataclass(frozen=True)
class SegmentStatistics:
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
    def of(cls, model: Readable, rows: Rows, request: Request, errors: Errors) -> "SegmentStatistics":
        labels = model.labels(rows.X)
        mass = np.maximum(sums_by(labels, rows.weight, len(model.segments)), 1e-300)
        target_means = sums_by(labels, rows.weight * rows.y, len(mass)) / mass
        means, deviations = _moments(model.design, rows, labels, mass)
        sample = sample_of(rows)
        background = Background.of(model, sample)
        drivers = measure_drivers(
            model, background, sample[np.arange(len(sample))[:QUICK_SAMPLE]], request, errors, target_means
        )
        is_inside = (np.fmin.reduce(rows.X) < rows.X) & (np.fmax.reduce(rows.X) > rows.X)
        binary = tuple(np.flatnonzero(~is_inside.any(axis=0) & (rows.n_levels == 0)).tolist())
        return cls(target_means, means, deviations, background, drivers, binary)

    def reordered(self, order: Integers) -> "SegmentStatistics":
        stability = self.stability and self.stability.reordered(order)
        drivers = self.drivers and self.drivers.reordered(order)
        means = self.target_means[order], self.means[order]
        return SegmentStatistics(*means, self.deviations[order], self.background, drivers, self.binary, stability)


def sample_of(rows: Rows) -> Rows:
    """In random order, and no more than a description needs."""
    return rows[np.random.default_rng(0).permutation(len(rows))[: max(_MOST_CELLS // rows.X.shape[1], QUICK_SAMPLE)]]


def _moments(design: Design, rows: Rows, labels: Integers, mass: Floats) -> tuple[Floats, Floats]:
    """The deviation of a level's indicator is left at 0, as its mean says all."""
    means, deviations = np.zeros((2, len(mass), len(design)))
    share = rows.weight / mass[labels]
    for j in np.unique(design.column).tolist():
        own = np.flatnonzero(design.column == j)
        if j in design.known:
            cells = labels, np.nan_to_num(rows.X[:, j], nan=rows.n_levels[j]).astype(np.int64)
            by_level = sparse.coo_array((share, cells), (len(mass), rows.n_levels[j] + 1)).toarray()
            means[:, own] = by_level[:, design.level[own]]
        else:
            values = np.nan_to_num(rows.X[:, j], nan=design.fill[own[0]])
            means[:, own[0]] = sums_by(labels, share * values, len(mass))
            deviations[:, own[0]] = sums_by(labels, share * (values - means[labels, own[0]]) ** 2, len(mass)) ** 0.5
    return means, deviations
