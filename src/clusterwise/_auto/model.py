"""The default predictor: gated equations plus a correction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterwise._auto.correction import OF_RESIDUALS, Correction, edges_of, fit_correction
from clusterwise._auto.experts import ExpertSums
from clusterwise._auto.gated import LEAST_CLUSTER_ROWS, GatedEquations, fit_gated
from clusterwise._auto.kernel_ridge import KernelSmoother
from clusterwise._auto.network import NetworkSmoother
from clusterwise._auto.repeats import Repeats
from clusterwise._core.arrays import with_ones
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling, quantiles
from clusterwise._data.chunks import Chunks
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._parts.allocation.protocol import by_falling_size
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.features import Features
from clusterwise._parts.linear import Linear
from clusterwise._parts.local_model import Points, TunedSmoother
from clusterwise._parts.model import Model
from clusterwise._parts.splits import splits
from clusterwise._parts.trees import Boosting

_MOST_FEATURES = 64
_MOST_TUNING_ROWS = 100_000
_LEAST_TUNING_ROWS = 10
_BOUNDED_SHARE = 0.004  # of the training rows, at each end


@dataclass(frozen=True)
class Effort:
    held_rows: int
    gate_steps: int
    smoothers: Mapping[str, TunedSmoother]
    repeats: bool = True


def _smoothers(trees: Boosting, kernel: KernelSmoother, network: NetworkSmoother) -> dict[str, TunedSmoother]:
    return {f"{OF_RESIDUALS} trees": trees, "kernel": kernel, "network": network}


EFFORTS = {
    "quick": Effort(
        200, 500, _smoothers(Boosting(0.12, 10), KernelSmoother(30, 250, 20_000), NetworkSmoother(1200, 1))
    ),
    "normal": Effort(
        1000, 1200, _smoothers(Boosting(0.06, 40), KernelSmoother(80, 450, 60_000), NetworkSmoother(5000, 2))
    ),
    "thorough": Effort(
        6000, 3000, _smoothers(Boosting(0.025, 200), KernelSmoother(240, 900, 150_000), NetworkSmoother(20_000, 6))
    ),
}


@dataclass(frozen=True)
class Auto(Model):
    """`bounds` apply to the prediction. With a correction they may be tighter than `equation_bounds`."""

    readable: GatedEquations
    correction: Correction | None
    repeats: Repeats | None
    bounds: Bounds
    equation_bounds: Bounds
    curve: dict[int, float]

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.readable.terms.design

    @property
    def equations(self) -> list[Linear]:
        return self.readable.equations

    def membership(self, X: Floats) -> Floats:
        return self.readable.membership(X)

    def per_cluster(self, X: Floats) -> Floats:
        return self.readable.per_cluster(X)

    def equations_alone(self, X: Floats) -> Floats:
        return self.equation_bounds(self.readable.predict(X))

    def predict(self, X: Floats) -> Floats:
        readable = self.readable
        predictions = self.bounds(
            readable.predict(X) if self.correction is None else self.correction.corrected(X, readable)
        )
        return predictions if self.repeats is None else self.repeats(X, predictions)

    def reordered(self, order: Integers) -> "Auto":
        return replace(self, readable=self.readable.reordered(order))

    def details(self) -> dict[str, Any]:
        return {
            "correction": {} if self.correction is None else {part.name: part.weight for part in self.correction.parts},
            "equation_bounds": [self.equation_bounds.low, self.equation_bounds.high],
            "selection": [{"n_clusters": k, "mse": mse} for k, mse in self.curve.items()],
        }

    def notes(self) -> list[Note]:
        weights = {} if self.correction is None else {part.name: part.weight for part in self.correction.parts}
        notes = []
        if weights:
            shares = ", ".join(f"{weight:.0%} {name}" for name, weight in weights.items())
            notes.append(f"Predictions add a correction to the equations, from models that cannot be read ({shares}).")
        if self.repeats is not None:
            notes.append(
                "Many rows repeat (a weight of 2 is a repeat), so a row with a training row's exact inputs is drawn "
                "toward that row's target. Predictions for the training rows say nothing about the error."
            )
        return list(map(Note, notes))


def fit_auto(
    rows: Rows, sizes: Sequence[int], effort: Effort, corrected: bool, rng: np.random.Generator, n_jobs: int | None
) -> Auto:
    equation_rng, correction_rng = rng.spawn(2)
    everything = rows
    sizes = [size for size in sizes if size * 2 * LEAST_CLUSTER_ROWS <= len(rows)] or sizes[:1]
    tuning = rows.sample(_MOST_TUNING_ROWS, rng)
    folds = splits(tuning, effort.held_rows, rng) if len(rows) >= _LEAST_TUNING_ROWS else []
    features = _screened(Features.fit(rows), tuning[folds[0].train] if folds else tuning, rng)
    # Few rows are learned in few steps, and many rows deserve more than one look each.
    n_steps = int(effort.gate_steps * np.clip(np.sqrt(len(rows) / 5000), 0.15, 4))
    gated = fit_gated(rows, tuning, folds, features, sizes, n_steps, equation_rng, n_jobs)
    correction = repeats = None
    if corrected and folds:
        correction = fit_correction(
            rows, tuning, folds, gated, edges_of(everything), effort.smoothers, correction_rng, n_jobs
        )
        if effort.repeats:
            repeats = Repeats.fit(rows, min(gated.curve.values()) if correction is None else correction.held_error)
    rows = everything
    predictions = gated.final.predict(everything.X)
    bounds = Bounds.fit(rows.y, rows.weight, predictions, (float(rows.y.min()), float(rows.y.max())))
    loose = bounds.widened_to(*quantiles(predictions, rows.weight, [_BOUNDED_SHARE, 1 - _BOUNDED_SHARE]))
    readable = by_falling_size(gated.final, rows.X, rows.weight)
    return Auto(readable, correction, repeats, loose if correction is None else bounds, loose, gated.curve)


def _screened(features: Features, rows: Rows, rng: np.random.Generator) -> Features:
    """Of very many features, keep those that a short run of boosting splits on most."""
    if len(features) <= _MOST_FEATURES:
        return features
    rows = rows.sample(max(5_000_000 // len(features), 2000), rng)
    target = Scaling.fit(rows.y[:, None], rows.weight)(rows.y)
    points = Points(features.rescored(rows)(rows.X), target, rows.relative_weight)
    (trees,) = Boosting(0.1, 0, n_leaves=16).refit(points, 4, [], rng)
    uses = np.bincount(trees.feature[trees.child > 0], minlength=len(features))
    return features[np.sort(np.argsort(-uses, kind="stable")[:_MOST_FEATURES])]


def refit_equations(model: Auto, chunks: Chunks, sample: Rows) -> Auto:
    unit = float(sample.weight.mean())
    readable = model.readable
    centre = float(sample.y.mean())
    scale = float(sample.y.std()) or 1.0
    level = centre * (np.arange(len(readable.experts)) == len(readable.experts) - 1)[:, None]

    def sums(rows: Rows) -> ExpertSums:
        Z = with_ones(readable.terms(rows.X))
        y = (rows.y - readable.terms.offset(rows.X) - centre) / scale
        return ExpertSums.of(readable.membership(rows.X), Z, y, rows.weight / unit, (readable.experts - level) / scale)

    return replace(model, readable=replace(readable, experts=chunks.total(sums).solved() * scale + level))
