"""The search for a Bayesian mixture, its number of classes and their covariance, after AutoClass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from clusterwise._core.notes import Note
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats, Integers
from clusterwise._cplr.attributes import AttributeMixture, Attributes, Classes
from clusterwise._cplr.bayesian_problem import BayesianProblem, ClassSums
from clusterwise._cplr.correlated import CorrelatedProblem
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._parts.em import Run, plain_step, reported, run_em

FIRST_SIZES = (1, 2, 3, 5, 7, 10, 15, 25)
PROBLEMS = {"diag": BayesianProblem, "full": CorrelatedProblem}
_SEARCH_ROWS = 20_000  # the search's time stops growing here
_TRIES_PER_ROUND = 4
_MOST_CORRELATED = 30  # real attributes; the cost of a full covariance grows with their square
_NEAR_THE_CAP = 0.9  # a start with the most classes may lose a few that are too small

_Try = tuple[float, Run[Classes, ClassSums]]


@dataclass(frozen=True)
class Clustering:
    """The best mixture, the one-class model that it is compared with, and the best evidence per K.

    `cap` is the largest K allowed, if the evidence was still rising there.
    """

    mixture: AttributeMixture
    overall: Classes
    evidence: dict[int, float]
    n_iter: int
    converged: bool
    cap: int | None = None

    def reordered(self, order: Integers) -> "Clustering":
        return replace(self, mixture=self.mixture.reordered(order))

    design: ClassVar[None] = None

    def membership(self, X: Floats) -> Floats:
        return self.mixture.membership(X)

    def notes(self) -> list[Note]:
        if self.cap is None:
            return []
        text = (
            f"The evidence was still rising at the cap of {self.cap} clusters, so their number is a limit and not a "
            f"finding. A wider range of n_clusters (--clusters 1-{2 * self.cap}) allows more."
        )
        return [Note(text)]


@dataclass(frozen=True)
class BayesianSearch:
    sizes: Sequence[int]
    covariance: str
    n_init: int
    max_iter: int
    tol: float

    def run(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Clustering:
        found = self.candidates(rows, rng, n_jobs)
        return self.completed(max(found, key=lambda each: round(max(each.evidence.values()), 3)), rows)

    def candidates(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> list[Clustering]:
        """The best clustering for each allowed covariance, the diagonal first, all on one sample of the rows."""
        attributes = Attributes.fit(rows)
        sample = rows.sample(_SEARCH_ROWS, rng)
        n_reals = len(attributes.real)
        if self.covariance == "full" and n_reals > 1:
            return [self._best(CorrelatedProblem(attributes, sample), rng, n_jobs)]
        diagonal = self._best(BayesianProblem(attributes, sample), rng, n_jobs)
        if self.covariance != "auto" or not 1 < n_reals <= _MOST_CORRELATED:
            return [diagonal]
        problem = CorrelatedProblem(attributes, sample)
        if problem.weight.sum() < problem.least_class_rows * min(self.sizes):
            return [diagonal]
        # A full covariance needs no more classes than a diagonal one.
        most = diagonal.cap or len(diagonal.mixture.classes)
        return [diagonal, self._best(problem, rng, n_jobs, most)]

    def _best(
        self, problem: BayesianProblem, rng: np.random.Generator, n_jobs: int | None, most: float = np.inf
    ) -> Clustering:
        """Try a spread of sizes, then `n_init` more starts near the best, a few at a time."""
        most_supported = min(problem.weight.sum() / problem.least_class_rows, len(problem.weight), most)
        allowed = np.array([size for size in self.sizes if size <= max(most_supported, min(self.sizes))])
        sizes = np.unique([_closest(allowed, size) for size in (*FIRST_SIZES, allowed.max())])[::-1]
        tries: list[_Try] = []
        remaining = self.n_init if allowed.max() > 1 else 0
        while len(sizes):
            starts = zip(sizes, rng.spawn(len(sizes)), strict=True)
            tries += parallel_map(lambda start: self._try(problem, *start), starts, n_jobs)
            tries.sort(key=lambda scored: -round(scored[0], 3))
            steps = np.resize([0, 1, -1, 0], min(remaining, _TRIES_PER_ROUND))
            best = len(tries[0][1].parameters)
            near = best + steps * rng.integers(1, 2 + best // 4, len(steps))
            sizes = np.array([_closest(allowed, size) for size in near])
            remaining = remaining - len(steps)
        run = tries[0][1]
        evidence = dict(sorted({len(other.parameters): score for score, other in reversed(tries)}.items()))
        is_capped = len(self.sizes) > 1 and best == max(evidence) and best >= _NEAR_THE_CAP * max(self.sizes)
        overall = run_em(problem, problem.start(1, rng), 1, 0.0).parameters
        mixture = AttributeMixture(problem.attributes, run.parameters)
        cap = max(self.sizes) if is_capped else None
        return Clustering(mixture, overall, evidence, len(run.history) - 1, run.converged, cap)

    def completed(self, found: Clustering, rows: Rows) -> Clustering:
        """Continue EM from the search's sample on all the rows."""
        if len(rows) <= _SEARCH_ROWS:
            return found
        problem = PROBLEMS[found.mixture.covariance](found.mixture.attributes, rows)
        run = run_em(problem, found.mixture.classes, self.max_iter, self.tol * problem.weight.sum())
        return _continued(found, problem, run)

    def refined(self, found: Clustering, chunks: Chunks, sample: Rows, total_weight: float) -> Clustering:
        problem = PROBLEMS[found.mixture.covariance](found.mixture.attributes, sample, chunks)
        run = run_em(
            problem, found.mixture.classes, self.max_iter, self.tol * total_weight / problem.unit, reported(plain_step)
        )
        return _continued(found, problem, run)

    def _try(self, problem: BayesianProblem, size: int, rng: np.random.Generator) -> _Try:
        least_gain = self.tol * problem.weight.sum()
        least_rows = problem.least_class_rows - 0.5
        run = run_em(problem, problem.start(size, rng), self.max_iter, least_gain)
        while run.statistics.sizes.min() < least_rows and len(run.parameters) > min(self.sizes):
            n_sound = max((run.statistics.sizes >= least_rows).sum(), min(self.sizes))
            kept = np.argsort(-run.statistics.sizes, kind="stable")[:n_sound]
            rerun = run_em(problem, run.parameters[kept], self.max_iter, least_gain)
            run = replace(rerun, history=run.history + rerun.history[1:])
        return (problem.evidence(run) if len(run.parameters) in self.sizes else -np.inf), run


def _continued(found: Clustering, problem: BayesianProblem, run: Run[Classes, ClassSums]) -> Clustering:
    mixture = replace(found.mixture, classes=run.parameters)
    overall = run_em(problem, found.overall, 1, 0.0).parameters
    return replace(found, mixture=mixture, overall=overall, n_iter=len(run.history) - 1, converged=run.converged)


def _closest(allowed: np.ndarray, size: int) -> int:
    return int(allowed[np.argmin(np.abs(allowed - size))])
