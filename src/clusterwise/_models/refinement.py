"""Carrying a model of a sample on to all the rows, through sums of cross-products over chunks."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from clusterwise._core.optimiser import with_ones
from clusterwise._core.types import Floats
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._data.wild import fitting_limits, within
from clusterwise._local.least_squares import LeastSquares
from clusterwise._local.linear import Linear
from clusterwise._local.neighbours import fit_smoother
from clusterwise._local.partial_linear import PartialLinearFit
from clusterwise._local.protocol import LocalModel, Sample
from clusterwise._models.auto import Auto
from clusterwise._models.model import Model
from clusterwise._models.partitioned import Partitioned
from clusterwise._models.preclustered import Preclustered
from clusterwise._search.em import plain_step, reported, run_em
from clusterwise._search.experts import ExpertSums
from clusterwise._search.mixture_kernels import weighted_grams

_ANCHOR = 10.0  # rows that hold a cluster's slopes where the sample put them
_LEAST_GAIN = 1e-6  # of the squared error
_BLOCK_CELLS = 2_000_000


def _grams(Z: Floats, Y: Floats, mass: Floats) -> Floats:
    """(K, m, m), of [Z, 1, Y] under `mass` (n, K)."""
    return weighted_grams(np.ascontiguousarray(np.hstack([with_ones(Z), Y]).T), np.ascontiguousarray(mass.T))


def _in_blocks(function: Any, width: int, rows: Rows) -> Any:
    size = max(_BLOCK_CELLS // (width + 1), 1)
    sums = (function(rows[at : at + size]) for at in range(0, len(rows), size))
    return sum(sums, next(sums))


def refit_equations(model: Model, chunks: Chunks, sample: Rows) -> Model:
    """The memberships stay. So does a constant model."""
    unit, limits = float(sample.weight.mean()), fitting_limits(sample)
    sample, chunks = within(sample, limits), chunks.narrowed(partial(within, limits=limits))
    if isinstance(model, Auto):
        readable, centre, scale = model.readable, float(sample.y.mean()), float(sample.y.std()) or 1.0
        level = centre * (np.arange(len(readable.experts)) == len(readable.experts) - 1)[:, None]

        def sums(rows: Rows) -> ExpertSums:
            Z, y = with_ones(readable.terms(rows.X)), (rows.y - readable.terms.offset(rows.X) - centre) / scale
            return ExpertSums.of(
                readable.membership(rows.X), Z, y, rows.weight / unit, (readable.experts - level) / scale
            )

        return replace(model, readable=replace(readable, experts=chunks.total(sums).solved() * scale + level))
    if isinstance(model, Preclustered):
        allocation, design, scaling = model.allocation, model.design, model.scaling

        def grams(rows: Rows) -> Floats:
            return _grams(scaling(design(rows.X)), rows.Y, allocation.membership(rows.X) * rows.weight[:, None] / unit)

        parts = zip(
            model.fits, chunks.total(partial(_in_blocks, grams, len(design))), model.membership(sample.X).T, strict=True
        )
        Z = scaling(design(sample.X))
        return replace(model, fits=tuple(_partial_linear(fit, gram, Z, sample, share) for fit, gram, share in parts))
    return model


def _partial_linear(fit: Any, gram: Floats, Z: Floats, sample: Rows, share: Floats) -> PartialLinearFit:
    """The same terms and the same kind of smoother, on the residuals of the new equation."""
    old = np.append(fit.equation.coef, fit.equation.intercept)
    used = np.append(np.flatnonzero(fit.equation.coef), len(old) - 1)
    old[used] = np.linalg.solve(
        gram[np.ix_(used, used)] + _ANCHOR * np.eye(len(used)), gram[used, -1] + _ANCHOR * old[used]
    )
    equation, own, before = Linear(old[:-1], float(old[-1])), share > 0, fit.smoother
    if before is None or not own.any():
        return PartialLinearFit(equation, None)
    weight, settings = (
        (sample.weight * share)[own],
        {"kernels": [before.kernel], "neighbour_counts": [before.n_neighbors], "metrics": [before.metric]},
    )
    residuals = sample.y[own] - equation.predict(Z[own])
    return PartialLinearFit(
        equation, fit_smoother(Z[own], residuals, weight / weight.mean(), **settings, rng=np.random.default_rng(0))
    )


def _stand_in(gram: Floats, d: int) -> Sample:
    """A few weighted rows with the same means and cross-products, so that any linear local model can fit them."""
    mass, others = gram[d, d], np.delete(np.delete(gram, d, axis=0), d, axis=1)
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
        light, unit = replace(model, allocation=None, labels=None, report={}), self.unit  # type: ignore[arg-type]

        def grams(rows: Rows) -> Floats:
            mass = np.eye(len(light.fits))[light.labels_of(rows)] * rows.weight[:, None] / unit
            return _grams(light.space(rows.X), light.target_scaling(rows.Y), mass)

        sums = self.chunks.total(partial(_in_blocks, grams, len(model.design)))
        return -float(_squared_errors(model, sums).sum()), (model, sums)

    def maximise(self, statistics: tuple[Partitioned, Floats]) -> Partitioned:
        (model, sums), rng = statistics, np.random.default_rng(0)
        d = sums.shape[1] - len(model.target_scaling.factor) - 1
        pairs = zip(model.fits, sums, strict=True)
        return replace(
            model,
            fits=tuple(self.local_model.fit(_stand_in(gram, d), rng) if gram[d, d] > d else old for old, gram in pairs),
        )


def _squared_errors(model: Any, sums: Floats) -> Floats:
    """(K, q), of the scaled targets."""
    q = len(model.target_scaling.factor)
    contrasts = np.array([np.vstack([fit.equation.coef, fit.equation.intercept, -np.eye(q)]) for fit in model.fits])
    return np.maximum((sums @ contrasts * contrasts).sum(axis=1), 0)


def refine_partition(
    model: Partitioned, local_model: LocalModel, chunks: Chunks, sample: Rows, total_weight: float, most_passes: int
) -> Partitioned:
    if local_model == LeastSquares() and any(fit.name == "ridge" for fit in model.fits):
        local_model = LeastSquares(1e-6 * total_weight / float(sample.weight.mean()))  # the columns are collinear
    problem, factor = _BatchProblem(local_model, chunks, float(sample.weight.mean())), model.target_scaling.factor
    expected_error = model.report["training"]["mse"] * float(np.mean(factor**2)) * total_weight / problem.unit
    run = run_em(problem, model, most_passes, _LEAST_GAIN * expected_error + 1e-9, reported(plain_step), keep_best=True)
    (model, sums), q = run.statistics, len(factor)
    errors, mass = _squared_errors(model, sums), sums[:, -q - 1, -q - 1, None]
    spread = sums.diagonal(axis1=1, axis2=2)[:, -q:] - sums[:, -q - 1, -q:] ** 2 / (mass + 1e-300)
    r2, sse = 1 - errors / (spread + 1e-300), (errors * problem.unit / factor**2).sum(axis=1)
    clusters = [
        {"sse": own, "training_r2": fit if q > 1 else fit[0]}
        for own, fit in zip(sse.tolist(), r2.tolist(), strict=True)
    ]
    training = {"sse": float(sse.sum()), "mse": float(sse.sum()) / total_weight / q}
    return replace(model, report=model.report | {"clusters": clusters, "training": training})
