"""Refitting a sample's partition to all the rows, from sums of cross-products over chunks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._partition.model import Partitioned, TrainingFit
from clusterwise._parts.allocation.memberships import Prior
from clusterwise._parts.em import plain_step, reported, run_em
from clusterwise._parts.grams import cluster_grams
from clusterwise._parts.local_model import LeastSquares, LinearFit, LocalModel, Sample

_LEAST_GAIN = 1e-6  # of the squared error


def _stand_in(gram: Floats, d: int) -> Sample:
    """A few weighted rows with the same means and cross-products, so that any linear local model can fit them."""
    mass = gram[d, d]
    others = np.delete(np.delete(gram, d, axis=0), d, axis=1)
    mean = np.delete(gram[d], d) / mass
    variances, axes = np.linalg.eigh(others / mass - np.outer(mean, mean))
    arms = (axes * np.sqrt(len(mean) * np.where(variances > 1e-12, variances, 0))).T
    points = mean + np.vstack([arms, -arms]) * (np.abs(arms).max(axis=0) > 1e-6)
    return Sample.whole(points[:, :d], points[:, d:], np.full(len(points), mass / len(points)))


@dataclass(frozen=True)
class _BatchProblem:
    """The batch search as two steps: every row to its least residual, then every cluster from its sums."""

    local_model: LocalModel
    chunks: Chunks
    unit: float

    def expect(self, model: Partitioned) -> tuple[float, tuple[Partitioned, Floats]]:
        # Without the parts that grow with the rows, as it travels to every worker.
        light = replace(model, allocation=Prior(np.ones(1)), labels=np.zeros(0, np.int64))
        unit = self.unit

        def grams(rows: Rows) -> Floats:
            mass = np.eye(len(light.fits))[light.labels_of(rows)] * rows.weight[:, None] / unit
            return cluster_grams(light.space(rows.X), light.own_targets(rows), mass)

        sums = self.chunks.total_in_blocks(grams, len(model.space.design))
        return -float(_squared_errors(model, sums).sum()), (model, sums)

    def maximise(self, statistics: tuple[Partitioned, Floats]) -> Partitioned:
        model, sums = statistics
        rng = np.random.default_rng(0)
        d = sums.shape[1] - len(model.target_scaling.factor) - 1
        pairs = zip(model.fits, sums, strict=True)
        fits = [self.local_model.fit(_stand_in(gram, d), rng) if gram[d, d] > d else old for old, gram in pairs]
        return replace(model, fits=tuple(fits))


def _squared_errors(model: Any, sums: Floats) -> Floats:
    """(K, q), of the scaled targets."""
    q = len(model.target_scaling.factor)
    contrasts = np.array([np.vstack([fit.equation.coef, fit.equation.intercept, -np.eye(q)]) for fit in model.fits])
    return np.maximum((sums @ contrasts * contrasts).sum(axis=1), 0)


def refine_partition(
    model: Partitioned,
    local_model: LocalModel,
    chunks: Chunks,
    sample: Rows,
    total_weight: float,
    most_passes: int,
    tol: float,
) -> tuple[Partitioned, bool]:
    """The refined model, and whether the search converged."""
    if local_model == LeastSquares() and any(isinstance(fit, LinearFit) and fit.penalised for fit in model.fits):
        local_model = LeastSquares(1e-6 * total_weight / float(sample.weight.mean()))  # the columns are collinear
    problem = _BatchProblem(local_model, chunks, float(sample.weight.mean()))
    factor = model.target_scaling.factor
    expected_error = model.report.training.mse * float(np.mean(factor**2)) * total_weight / problem.unit
    least_gain = max(1 - (1 - tol) ** 2, _LEAST_GAIN) * expected_error + 1e-9
    run = run_em(problem, model, most_passes, least_gain, reported(plain_step), keep_best=True)
    model, sums = run.statistics
    q = len(factor)
    errors = _squared_errors(model, sums)
    mass = sums[:, -q - 1, -q - 1, None]
    spread = sums.diagonal(axis1=1, axis2=2)[:, -q:] - sums[:, -q - 1, -q:] ** 2 / (mass + 1e-300)
    r2 = 1 - errors / (spread + 1e-300)
    sse = (errors * problem.unit / factor**2).sum(axis=1)
    training = TrainingFit(sse, r2, float(sse.sum()) / total_weight / q)
    return replace(model, report=replace(model.report, training=training)), run.converged
