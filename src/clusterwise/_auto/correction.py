"""The other half of the default predictor: smoothers, weighted by their error on held rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from clusterwise._auto.gated import GatedEquations, GatedFit
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats
from clusterwise._core.weighted import mean_square
from clusterwise._data.rows import Rows
from clusterwise._parts.choice import advantage, stacking_weights
from clusterwise._parts.features import Features
from clusterwise._parts.local_model import Points, Smooth, Trial, TunedSmoother
from clusterwise._parts.splits import Split

OF_RESIDUALS = "residual"  # how the name of such a smoother starts
_LEAST_ADVANTAGE = 0.6  # standard errors
_TREND_STEPS = 12
_HEAVY_TAIL = 5.0  # standard deviations


@dataclass(frozen=True)
class Part:
    """A smoother of the target or, if `of_residuals`, of what the equations leave."""

    name: str
    of_residuals: bool
    weight: float
    centre: float
    scale: float
    members: tuple[Smooth, ...]

    def smooth(self, F: Floats) -> Floats:
        return self.centre + self.scale * np.mean([member.predict(F) for member in self.members], axis=0)


@dataclass(frozen=True)
class Correction:
    """The weighted differences between the smoothers and the equations.

    Beyond `edges` (2, p) the prediction carries on from the edge with the equations' trend. A heavy tail has
    no such edge: out there a trend is a guess, and the smoothers' flat answer counts too.
    """

    features: Features
    edges: Floats
    parts: tuple[Part, ...]
    held_error: float

    def corrected(self, X: Floats, equations: GatedEquations) -> Floats:
        inside = np.clip(X, *self.edges)
        F = self.features(X)
        readable = equations.predict(inside)
        predictions = readable + sum(
            part.weight * (part.smooth(F) - readable * (not part.of_residuals)) for part in self.parts
        )
        excess = np.nan_to_num(X - inside)
        for j in np.flatnonzero(excess.any(axis=0)).tolist():
            beyond = np.flatnonzero(excess[:, j])
            predictions[beyond] += excess[beyond, j] * self._trend(
                inside[beyond], j, np.sign(excess[beyond, j]), equations
            )
        return predictions

    def _trend(self, X: Floats, j: int, side: Floats, equations: GatedEquations) -> Floats:
        """The median slope over the outer half of a column's range, as the slope at the very edge may be a ripple."""
        width = np.ptp(self.edges[:, j])
        # Beside a heavy tail the range says nothing of the column's scale, so the edge's own slope serves.
        step = side * (width / 2 if 0 < width < np.inf else 1e-6 * (np.abs(X[:, j]) + 1e-3)) / _TREND_STEPS
        heights = []
        for _ in range(_TREND_STEPS + 1):
            heights.append(equations.predict(X))
            X[:, j] -= step
        return np.median(-np.diff(heights, axis=0) / step, axis=0)


def edges_of(rows: Rows) -> Floats:
    edges = np.tile([[-np.inf], [np.inf]], rows.X.shape[1])
    for j in np.flatnonzero(rows.n_levels == 0):
        values = rows.X[~np.isnan(rows.X[:, j]), j]
        if len(values):
            ends = np.array([values.min(), values.max()])
            edges[:, j] = np.where(np.abs(ends - values.mean()) <= _HEAVY_TAIL * values.std(), ends, edges[:, j])
    return edges


class _Inputs:
    """Some rows as the smoothers see them."""

    def __init__(self, equations: GatedEquations, rows: Rows) -> None:
        self.F = equations.gate.features(rows.X)
        self.readable = equations.predict(rows.X)
        self.y = rows.y
        self.weight = rows.relative_weight

    def moments(self, of_residuals: bool) -> tuple[float, float]:
        target = self.y - of_residuals * self.readable
        centre = float(np.average(target, weights=self.weight))
        return centre, float(np.sqrt(mean_square(target - centre, self.weight))) or 1.0

    def points(self, of_residuals: bool, centre: float, scale: float) -> Points:
        return Points(self.F, (self.y - of_residuals * self.readable - centre) / scale, self.weight)


def fit_correction(
    rows: Rows,
    tuning: Rows,
    folds: list[Split],
    gated: GatedFit,
    edges: Floats,
    smoothers: Mapping[str, TunedSmoother],
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Correction | None:
    """Returns None where no weighting of the smoothers beats the equations on the held rows."""
    held = tuning[np.concatenate([fold.test for fold in folds])]
    pairs = list(zip(folds, gated.by_fold, strict=True))
    prepared = [(_Inputs(each, tuning[fold.train]), _Inputs(each, tuning[fold.test])) for fold, each in pairs]

    def run_trial(job: tuple[tuple[str, int], np.random.Generator]) -> Trial:
        (name, fold), job_rng = job
        train, test = prepared[fold]
        of_residuals = name.startswith(OF_RESIDUALS)
        centre, scale = train.moments(of_residuals)
        known, unknown = (each.points(of_residuals, centre, scale) for each in (train, test))
        trial = smoothers[name].trial(known, unknown, job_rng)
        predictions = centre + scale * trial.predictions + of_residuals * test.readable[:, None]
        return replace(trial, predictions=np.clip(predictions, rows.y.min(), rows.y.max()))

    jobs = list(product(smoothers, range(len(folds))))
    done = parallel_map(run_trial, zip(jobs, rng.spawn(len(jobs)), strict=True), n_jobs)
    trials = {name: [trial for job, trial in zip(jobs, done, strict=True) if job[0] == name] for name in smoothers}
    best = {name: _best_setting(trials[name], held) for name in smoothers}
    readable = np.concatenate([test.readable for _, test in prepared])
    errors = np.column_stack([readable, *(predictions for _, predictions in best.values())]) - held.y[:, None]
    weights = stacking_weights(errors / np.ptp(rows.y), held.relative_weight, rng)
    if advantage((errors @ weights) ** 2, errors[:, 0] ** 2, held.weight) < _LEAST_ADVANTAGE:
        return None
    everything = _Inputs(gated.final, rows)

    def refit(job: tuple[str, float, np.random.Generator]) -> Part:
        name, weight, job_rng = job
        of_residuals = name.startswith(OF_RESIDUALS)
        centre, scale = everything.moments(of_residuals)
        members = smoothers[name].refit(
            everything.points(of_residuals, centre, scale), best[name][0], trials[name], job_rng
        )
        return Part(name, of_residuals, round(weight, 6), centre, scale, tuple(members))

    chosen = zip(smoothers, weights[1:].tolist(), rng.spawn(len(smoothers)), strict=True)
    parts = parallel_map(refit, [job for job in chosen if job[1] > 0], n_jobs)
    return Correction(gated.final.gate.features, edges, tuple(parts), mean_square(errors @ weights, held.weight))


def _best_setting(trials: list[Trial], held: Rows) -> tuple[int, Floats]:
    """The setting with the least error over all folds, and its predictions."""
    width = max(trial.predictions.shape[1] for trial in trials)
    # Past the point where its trial stopped, a fold keeps its last predictions.
    pooled = np.vstack(
        [each.predictions[:, np.minimum(np.arange(width), each.predictions.shape[1] - 1)] for each in trials]
    )
    setting = int(np.argmin(held.weight @ (pooled - held.y[:, None]) ** 2))
    return setting, pooled[:, setting]
