"""Many short runs of EM, then the best few to the end. A degenerate optimum loses to any sound one."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats, Integers
from clusterwise._latent.likelihood import Batch, Likelihood
from clusterwise._latent.problem import InMemory, MixtureProblem, Source
from clusterwise._parts.em import Run, Step, accelerated_step, plain_step, reported, rising_step, run_em

_SHORT_RUN = 12
_FINALISTS = 4
_MOST_FINALISTS = 16
_STOCHASTIC_RUN = 200
_WORTH_A_MOVE = 0.5
_NARROW = np.log(10)
_RUNAWAY = 25.0  # on the scale of a link, per standard deviation of a column


def is_sound(likelihood: Likelihood, run: Run, row_weight: float) -> bool:
    """A class is degenerate if it is empty, or if a handful of rows give it a tiny spread or endless slopes."""
    coef, extras, _ = likelihood.unpack(run.parameters)
    rows = run.statistics[1].rows / row_weight
    spreads = likelihood.family.log_spreads(extras)
    n_own = likelihood.n_terms - likelihood.n_shared
    if len(rows) == 1:
        return True
    if spreads is None or likelihood.equal_extras:
        runaway = (
            not likelihood.family.is_location_scale
            and np.abs(coef[:, :, likelihood.has_intercept :]).max(initial=0) > _RUNAWAY
        )
        return bool(rows.min() >= max(n_own - 0.5, 0.5) and not runaway)
    narrow = (spreads < spreads.max(axis=0) - _NARROW).any(axis=1)
    return bool((rows >= np.where(narrow, 5 * (n_own + 1), n_own + 3)).all())


def single_class(likelihood: Likelihood, batch: Batch) -> Floats:
    """The parameters of one class, by Newton's method from least squares on the scale of the link."""
    family = likelihood.family
    Z = batch.A[: likelihood.n_terms]
    working = np.reshape(family.link(batch.y), (family.n_predictors, -1)) - batch.offset
    coef = np.linalg.solve(
        Z * batch.weight @ Z.T + 1e-6 * batch.weight.sum() * np.eye(len(Z)), Z * batch.weight @ working.T
    ).T
    start = np.concatenate([coef.ravel(), np.zeros(len(family.extras) + likelihood.n_gate)])[None]
    alone = Batch(batch.A, batch.y, batch.offset, batch.weight, batch.G, batch.starts)
    problem = MixtureProblem(replace(likelihood, proportions=None), InMemory([alone]))
    return run_em(problem, start, 60, 1e-7 * batch.weight.sum(), rising_step).parameters


class _Starts:
    """Partitions of the units, by turns: by chance, around small random fits, in bands, and by neighbourhood."""

    def __init__(self, likelihood: Likelihood, batch: Batch, single: Floats, n_classes: int) -> None:
        self.likelihood = likelihood
        self.batch = batch
        self.n_classes = n_classes
        self.copies = np.tile(single, (n_classes, 1))
        self.Z = batch.A[: likelihood.n_terms]
        self.working = np.reshape(likelihood.family.link(batch.y), (-1, len(batch.weight))) - batch.offset
        self.residuals = self.working - likelihood.unpack(single)[0][0] @ self.Z

    def _labels(self, number: int, rng: np.random.Generator) -> Integers:
        d, n = self.Z.shape
        K = self.n_classes
        kind = number % 4
        if kind == 0:
            return rng.permutation(len(self.batch.G)) % K
        if kind == 2:
            scores = self.batch.of_units(rng.normal(size=len(self.residuals)) @ self.residuals)
            cuts = np.quantile(scores, np.sort(rng.random(K - 1)) if number > 2 else np.arange(1, K) / K)
            return np.searchsorted(cuts + 1e-9, scores)
        if kind == 1:
            few = [rng.permutation(n)[: d + 1 + rng.integers(3)] for _ in range(K)]
            lines = [
                np.linalg.solve(
                    self.Z[:, own] @ self.Z[:, own].T + 1e-3 * np.eye(d), self.Z[:, own] @ self.residuals[:, own].T
                )
                for own in few
            ]
            losses = [((self.residuals - line.T @ self.Z) ** 2).sum(axis=0) for line in lines]
        else:
            points = np.vstack(
                [self.Z, self.batch.of_rows(self.batch.G.T), self.residuals / (self.residuals.std() + 1e-12)]
            )
            losses = [((points - points[:, [seed]]) ** 2).sum(axis=0) for seed in rng.permutation(n)[np.arange(K) % n]]
        return self.batch.of_units(np.round(losses, 9)).argmin(axis=0)

    def parameters(self, number: int, rng: np.random.Generator) -> Floats:
        return self._fitted(self._labels(number, rng))

    def rearranged(self, parameters: Floats, rng: np.random.Generator) -> Floats:
        """Dissolve the class that is missed least, and divide the one that fits worst: it may be two."""
        joint = self.likelihood.log_joint(self.batch, parameters)
        weight = self.batch.unit_weight
        shares = softmax(joint, axis=0)
        priors = np.exp(self.likelihood.log_priors(self.batch.G, parameters))
        freed = np.argmax((np.log(1 + 1e-12 - shares) - np.log(1 + 1e-12 - priors)) @ weight)
        misfit = (np.log(priors + 1e-300) - joint) * shares @ weight / (shares @ weight + 1e-9)
        joint[freed] = -np.inf
        misfit[freed] = -np.inf
        labels = (joint + rng.gumbel(size=joint.shape)).argmax(axis=0)
        return self._fitted(np.where((labels == np.argmax(misfit)) & (rng.random(len(labels)) < 0.5), freed, labels))

    def _fitted(self, labels: Integers) -> Floats:
        labels = labels if self.batch.known is None else np.where(self.batch.known >= 0, self.batch.known, labels)
        # A little of every unit in every class keeps the first fits tame.
        shares = np.eye(self.n_classes)[:, labels] + 0.01 / self.n_classes
        problem = MixtureProblem(self.likelihood, InMemory([self.batch]))
        parameters = self.copies
        for _ in range(1 if self.likelihood.family.is_location_scale else 2):
            parameters = problem.maximise((parameters, self.likelihood.sums(self.batch, parameters, shares)))
        return parameters


@dataclass(frozen=True)
class MixtureSearch:
    algorithm: str = "em"
    n_init: int = 40
    max_iter: int = 1000
    tol: float = 1e-8
    reports: bool = False

    def climb(
        self,
        likelihood: Likelihood,
        source: Source,
        start: Floats,
        total_weight: float,
        rng: np.random.Generator,
        most: int | None = None,
    ) -> Run[Floats, Any]:
        problem = MixtureProblem(likelihood, source, self.algorithm, rng)
        most = min(most or self.max_iter, self.max_iter)
        if self.algorithm == "sem" and len(start) > 1:
            run = run_em(problem, start, min(most, _STOCHASTIC_RUN), 0.0, plain_step, keep_best=True)
            return replace(run, converged=True)
        least_gain = self.tol * total_weight
        step: Step = partial(accelerated_step, negligible=least_gain / 20) if self.algorithm == "em" else rising_step
        return run_em(problem, start, most, least_gain, reported(step) if self.reports else step)

    def best(
        self,
        likelihood: Likelihood,
        batch: Batch,
        single: Floats,
        n_classes: int,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> Run[Floats, Any]:
        source = InMemory([batch])
        total = float(batch.weight.sum())
        if n_classes == 1:
            return self.climb(likelihood, source, single, total, rng)
        starts = _Starts(likelihood, batch, single, n_classes)
        # A small table's iterations are mostly Python, which threads only slow down.
        n_jobs = n_jobs if batch.A.size * n_classes > 100_000 else 1

        def rank(run: Run) -> tuple[bool, float]:
            return not is_sound(likelihood, run, float(batch.weight.mean())), -round(run.objective / total, 7)

        def short(job: tuple[int, np.random.Generator]) -> Run:
            return self.climb(likelihood, source, starts.parameters(*job), total, job[1], _SHORT_RUN)

        def finish(job: tuple[Run, np.random.Generator]) -> Run:
            if len(job[0].history) > self.max_iter:
                return job[0]
            run = self.climb(
                likelihood, source, job[0].parameters, total, job[1], self.max_iter + 1 - len(job[0].history)
            )
            return replace(run, history=job[0].history + run.history[1:])

        waiting = sorted(parallel_map(short, enumerate(rng.spawn(self.n_init)), n_jobs), key=rank)
        finished = []
        size = max(min(_FINALISTS, self.n_init // 4), 1)
        for first in range(0, min(len(waiting), _MOST_FINALISTS), size):
            finished += parallel_map(finish, zip(waiting[first : first + size], rng.spawn(size), strict=False), n_jobs)
            if 2 * sum(not rank(run)[0] for run in finished) >= size:
                break
        best = min(finished, key=rank)
        for _ in range(n_classes - 1 if n_classes > 2 else 0):
            rival = self.climb(likelihood, source, starts.rearranged(best.parameters, rng), total, rng, _SHORT_RUN)
            if rival.objective < best.objective + _WORTH_A_MOVE:
                break
            best = min(best, finish((rival, rng)), key=rank)
        return best
