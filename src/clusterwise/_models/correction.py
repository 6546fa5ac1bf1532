"""The other half of the default predictor: smoothers, weighted by their error on held rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from clusterwise._core.parallel import parallel_map
from clusterwise._core.stored import stored
from clusterwise._core.types import Floats
from clusterwise._data.rows import Rows
from clusterwise._local.features import Features
from clusterwise._local.protocol import Points, Smooth, Trial, TunedSmoother
from clusterwise._models.gated import GatedEquations, GatedFit
from clusterwise._selection.choice import advantage, stacking_weights
from clusterwise._selection.splits import Split

_LEAST_ADVANTAGE = 0.6  # standard errors
_HEAVY_TAIL = 5.0  # standard deviations


@dataclass(frozen=True)
class Candidate:
    """A smoother of the target less `reliance` times the equations."""

    smoother: TunedSmoother
    reliance: float = 0.0


@stored("correction_part")
@dataclass(frozen=True)
class Part:
    name: str
    weight: float
    reliance: float
    centre: float
    scale: float
    members: tuple[Smooth, ...]

    def smooth(self, F: Floats) -> Floats:
        return self.centre + self.scale * np.mean([member.predict(F) for member in self.members], axis=0)


@stored("correction")
@dataclass(frozen=True)
class Correction:
    """The weighted differences between the smoothers and the equations.

    Beyond `edges` (2, p) the correction keeps its value at the edge, so the equations' trend carries on. A
    heavy tail has no such edge: out there a trend is a guess, and the smoothers' flat answer counts too.
    """

    features: Features
    edges: Floats
    parts: tuple[Part, ...]

    def predict(self, X: Floats, equations: GatedEquations) -> Floats:
        F, readable = self.features(X), equations.predict(np.clip(X, *self.edges))
        return sum(
            (part.weight * (part.smooth(F) - (1 - part.reliance) * readable) for part in self.parts), np.zeros(len(X))
        )


def _edges(rows: Rows) -> Floats:
    edges = np.tile([[-np.inf], [np.inf]], rows.X.shape[1])
    for j in np.flatnonzero(rows.n_levels == 0):
        values = rows.X[~np.isnan(rows.X[:, j]), j]
        if len(values):
            ends = np.array([values.min(), values.max()])
            edges[:, j] = np.where(np.abs(ends - values.mean()) <= _HEAVY_TAIL * values.std(), ends, edges[:, j])
    return edges


class _Task:
    """What one candidate is to fit on some rows, standardised."""

    def __init__(self, F: Floats, rows: Rows, readable: Floats, reliance: float) -> None:
        target = rows.y - reliance * readable
        self.reliance = reliance
        self.centre = float(np.average(target, weights=rows.weight))
        self.scale = float(np.sqrt(np.average((target - self.centre) ** 2, weights=rows.weight))) or 1.0
        self.points = self.standardised(F, rows, readable)

    def standardised(self, F: Floats, rows: Rows, readable: Floats) -> Points:
        return Points(F, (rows.y - self.reliance * readable - self.centre) / self.scale, rows.relative_weight)


def fit_correction(
    rows: Rows,
    tuning: Rows,
    folds: list[Split],
    gated: GatedFit,
    candidates: Mapping[str, Candidate],
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Correction | None:
    """Returns None where no weighting of the smoothers beats the equations on the held rows."""
    held = tuning[np.concatenate([fold.test for fold in folds])]
    span = rows.y.min(), rows.y.max()

    def inputs(equations: GatedEquations, part: Rows) -> tuple[Floats, Rows, Floats]:
        return equations.gate.features(part.X), part, equations.predict(part.X)

    prepared = [
        (inputs(equations, tuning[fold.train]), inputs(equations, tuning[fold.test]))
        for fold, equations in zip(folds, gated.by_fold, strict=True)
    ]

    def run_trial(job: tuple[tuple[str, int], np.random.Generator]) -> Trial:
        (name, fold), job_rng = job
        candidate, (train, test) = candidates[name], prepared[fold]
        task = _Task(*train, candidate.reliance)
        trial = candidate.smoother.trial(task.points, task.standardised(*test), job_rng)
        predictions = task.centre + task.scale * trial.predictions + candidate.reliance * test[2][:, None]
        return replace(trial, predictions=np.clip(predictions, *span))

    jobs = list(product(candidates, range(len(folds))))
    done = parallel_map(run_trial, zip(jobs, rng.spawn(len(jobs)), strict=True), n_jobs)
    trials = {name: [trial for job, trial in zip(jobs, done, strict=True) if job[0] == name] for name in candidates}
    best = {name: _best_setting(trials[name], held) for name in candidates}
    readable = np.concatenate([test[2] for _, test in prepared])
    errors = np.column_stack([readable, *(predictions for _, predictions in best.values())]) - held.y[:, None]
    errors /= span[1] - span[0]
    weights = stacking_weights(errors, held.relative_weight, rng)
    if advantage((errors @ weights) ** 2, errors[:, 0] ** 2, held.weight) < _LEAST_ADVANTAGE:
        return None
    everything = inputs(gated.final, rows)

    def refit(job: tuple[str, float, np.random.Generator]) -> Part:
        name, weight, job_rng = job
        task = _Task(*everything, candidates[name].reliance)
        members = candidates[name].smoother.refit(task.points, best[name][0], trials[name], job_rng)
        return Part(name, round(weight, 6), task.reliance, task.centre, task.scale, tuple(members))

    chosen = zip(candidates, weights[1:].tolist(), rng.spawn(len(candidates)), strict=True)
    parts = parallel_map(refit, [job for job in chosen if job[1] > 0], n_jobs)
    return Correction(gated.final.gate.features, _edges(rows), tuple(parts))


def _best_setting(trials: list[Trial], held: Rows) -> tuple[int, Floats]:
    """The setting with the least error over all folds, and its predictions."""
    width = max(trial.predictions.shape[1] for trial in trials)
    # Past the point where its trial stopped, a fold keeps its last predictions.
    pooled = np.vstack([each.predictions[:, np.minimum(np.arange(width), each.predictions.shape[1] - 1)] for each in trials])
    setting = int(np.argmin(held.weight @ (pooled - held.y[:, None]) ** 2))
    return setting, pooled[:, setting]
