"""The readable half of the default predictor: a gate and one short equation per cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clusterwise._auto.gate import Gate
from clusterwise._auto.gradient import GatedProblem, Mixture
from clusterwise._auto.terms import Terms
from clusterwise._core.arrays import with_ones
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._parts.choice import simplest_that_does_as_well
from clusterwise._parts.features import Features
from clusterwise._parts.linear import Linear, fit_linear
from clusterwise._parts.splits import Split

LEAST_CLUSTER_ROWS = 5


@dataclass(frozen=True)
class GatedEquations:
    """`experts` has shape (terms + 1, K), with the intercepts last, in the units of the target."""

    gate: Gate
    terms: Terms
    experts: Floats

    def __len__(self) -> int:
        return self.experts.shape[1]

    def per_cluster(self, X: Floats) -> Floats:
        return with_ones(self.terms(X)) @ self.experts + self.terms.offset(X)[:, None]

    def predict(self, X: Floats) -> Floats:
        return (self.gate.membership(X) * self.per_cluster(X)).sum(axis=1)

    def membership(self, X: Floats) -> Floats:
        return self.gate.membership(X)

    def reordered(self, order: Integers) -> "GatedEquations":
        return replace(self, gate=self.gate.reordered(order), experts=self.experts[:, order])

    @property
    def equations(self) -> list[Linear]:
        return [self.terms.on_design(Linear(expert[:-1], float(expert[-1]))) for expert in self.experts.T]


class _Fitting:
    """One set of training rows. All sets share the scale of the target, so a mixture can move between them."""

    def __init__(self, rows: Rows, features: Features, terms: Terms, centre: float, scale: float) -> None:
        self.features = features
        self.terms = terms
        self.centre = centre
        self.scale = scale
        target = (rows.y - terms.offset(rows.X) - centre) / scale
        self.problem = GatedProblem(features(rows.X), terms(rows.X), target, rows.relative_weight)

    def single(self) -> Mixture:
        problem = self.problem
        line, _ = fit_linear(problem.Z[:, :-1], problem.y, problem.weight, eliminate=True)
        return Mixture(np.zeros((problem.G.shape[1], 1)), np.append(line.coef, line.intercept)[:, None])

    def finished(self, mixture: Mixture, n_steps: int, rng: np.random.Generator) -> Mixture:
        return self.problem.polished(self.problem.sharpened(mixture, n_steps, rng)) if len(mixture) > 1 else mixture

    def model(self, mixture: Mixture) -> GatedEquations:
        experts = mixture.experts * self.scale
        experts[-1] += self.centre
        return GatedEquations(Gate(self.features, mixture.gate), self.terms, experts)


@dataclass(frozen=True)
class GatedFit:
    """The equations of all rows, those of each fold's training rows, and the held error of each size."""

    final: GatedEquations
    by_fold: list[GatedEquations]
    curve: dict[int, float]


def fit_gated(
    rows: Rows,
    tuning: Rows,
    folds: list[Split],
    features: Features,
    sizes: Sequence[int],
    n_steps: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> GatedFit:
    """Choose the size on the `folds` of the `tuning` rows, then carry that mixture over to all `rows`."""
    terms = Terms.fit(rows, rng)
    centre = float(np.average(rows.y, weights=rows.weight))
    scale = float(np.sqrt(np.average((rows.y - centre) ** 2, weights=rows.weight)))
    several = [size for size in sizes if size > 1]

    def search(task: tuple[Rows, np.random.Generator]) -> tuple[_Fitting, list[Mixture]]:
        train, fold_rng = task
        fitting = _Fitting(train, features.rescored(train), terms.with_effects(train), centre, scale)
        path = list(fitting.problem.path(several, n_steps, fold_rng)) if several else []
        return fitting, [fitting.single()] * (1 in sizes) + path[::-1]

    trains = [tuning[fold.train] for fold in folds] or [rows]
    searches = parallel_map(search, zip(trains, rng.spawn(len(trains)), strict=True), n_jobs)
    choice = 0
    curve = {}
    if folds:
        held = tuning[np.concatenate([fold.test for fold in folds])]
        predictions = [
            np.column_stack([fitting.model(mixture).predict(tuning.X[fold.test]) for mixture in path])
            for fold, (fitting, path) in zip(folds, searches, strict=True)
        ]
        losses = (np.vstack(predictions) - held.y[:, None]) ** 2
        choice = simplest_that_does_as_well(losses / scale**2, held.weight)
        curve = dict(zip(sizes, (held.weight @ losses / held.weight.sum()).tolist(), strict=True))
    whole = _Fitting(rows, features, terms, centre, scale)
    mixture = whole.single() if sizes[choice] == 1 else _best_start(whole, [path[choice] for _, path in searches])
    if len(mixture) > 1:
        mixture = _retrained(whole, mixture, min(sizes), n_steps, rng)
    jobs = [(whole, mixture), *((fitting, path[choice]) for fitting, path in searches[: len(folds)])]
    final, *by_fold = parallel_map(
        lambda job: job[0].model(job[0].finished(job[1], n_steps // 3, job[2])),
        [(*job, own) for job, own in zip(jobs, rng.spawn(len(jobs)), strict=True)],
        n_jobs,
    )
    return GatedFit(final, by_fold, curve)


def _best_start(whole: _Fitting, mixtures: list[Mixture]) -> Mixture:
    return min(mixtures, key=whole.problem.error)


def _retrained(whole: _Fitting, mixture: Mixture, least_size: int, n_steps: int, rng: np.random.Generator) -> Mixture:
    """Train on all rows, and let go of clusters that are the likeliest for almost none of them."""
    while len(mixture) > 1:
        mixture = whole.problem.trained(mixture, n_steps // 2, rng, rate=0.02)
        likeliest = (whole.problem.data[0] @ mixture.gate).argmax(axis=1)
        counts = sums_by(likeliest, np.ones(len(likeliest)), len(mixture))
        if counts.min() >= LEAST_CLUSTER_ROWS or len(mixture) == least_size:
            return mixture
        mixture = mixture[np.delete(np.arange(len(mixture)), np.argmin(counts))]
    return whole.single()
