"""Many short runs of EM, of which the best few continue to convergence. Degenerate optima rank last."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats
from clusterwise._latent.design.batch import Batch, BatchSource
from clusterwise._latent.fitting.likelihood import Likelihood
from clusterwise._latent.fitting.louis import acceleration_of
from clusterwise._latent.fitting.problem import Expectation, LatentProblem, accelerated_step, rising_step
from clusterwise._latent.fitting.starts import Starts
from clusterwise._parts.em import Point, Problem, Run, Step, plain_step, reported, run_em

MixtureRun = Run[Floats, Expectation]

SHORT_RUN = 12  # four cycles of SQUAREM, after which the ranking of the runs seldom changes
WORTH_A_MOVE = 0.5  # optima whose log-likelihoods are closer than this are treated as the same solution
_ROUGH_TOL = 1e-5  # per row: enough for a sample or a fold, which needs the right optimum but not its last digits
FINALISTS = 4  # short runs that continue to convergence
_MOST_FINALISTS = 16  # if the best short runs keep ending degenerate
_STOCHASTIC_RUN = 200  # draws, of which the best is kept
_NARROW = np.log(10)  # a tenth of the widest class's spread
_ROUNDING = 1e-10  # of log-likelihood per row: a smaller gain cannot be seen in the sum
_QUICK = 0.25  # Louis's steps continue while each gains under this share of the last; else SQUAREM is as good
_CELLS_FOR_THREADS = 100_000  # a smaller table's iterations are mostly Python, which threads only slow down


def is_sound(likelihood: Likelihood, run: MixtureRun, row_weight: float) -> bool:
    """Whether no class is degenerate: nearly empty, or with a tiny spread from a handful of rows."""
    if len(run.parameters) == 1:
        return True
    layout = likelihood.layout
    sums = run.statistics.sums
    row_weight = max(row_weight, likelihood.weight_unit)
    rows = sums.rows / row_weight
    n_own = len(layout.own_terms)
    if likelihood.lasso:
        n_own = np.count_nonzero(layout.unpack(run.parameters)[0][:, 0, layout.own_terms], axis=1)
    # Estimating the covariance of random effects needs more groups than effects.
    if likelihood.n_random and sums.units.min() / likelihood.weight_unit < likelihood.n_random + 0.5:
        return False
    spreads = likelihood.family.log_spreads(layout.unpack(run.parameters)[1][:, : len(likelihood.family.extras)])
    if spreads is None or layout.equal_extras:
        # A row of weight 9 is nine answers, which can fill a class as nine rows would.
        answers = sums.rows / min(row_weight, 1) if likelihood.family.is_discrete else rows
        return bool((answers >= np.maximum(n_own - 0.5, 0.5)).all())
    narrow = (spreads < spreads.max(axis=0) - _NARROW).any(axis=1)
    return bool((rows >= np.where(narrow, 5 * (n_own + 1), n_own + 3)).all())


def rank_of(run: MixtureRun, likelihood: Likelihood, row_weight: float) -> tuple[bool, float]:
    """A sort key, best first. It is rounded, so that rounding errors cannot choose between equal optima."""
    return not is_sound(likelihood, run, row_weight), -round(run.objective / run.statistics.sums.rows.sum(), 7)


@dataclass(frozen=True)
class MixtureSearch:
    """`tol` is a gain in log-likelihood per row. With `reports`, each step is logged."""

    algorithm: str = "em"
    n_init: int = 40
    max_iter: int = 1000
    tol: float = 1e-8
    reports: bool = False

    def lighter(self, times: int = 5, tol: float = _ROUGH_TOL) -> "MixtureSearch":
        """A search with `times` times fewer starts, and no more precise than `tol`."""
        return replace(self, n_init=-(-self.n_init // times), tol=max(self.tol, tol))

    def climb(
        self,
        likelihood: Likelihood,
        source: BatchSource,
        start: Floats,
        rng: np.random.Generator,
        most: int | None = None,
        sample: Batch | None = None,
    ) -> MixtureRun:
        """One run of EM. It has converged only if both its last gain and its gradient are negligible.

        A `sample` of the source, near whose optimum the run starts, is used for Louis's acceleration.
        """
        problem = LatentProblem(likelihood, source, self.algorithm, rng)
        most = min(most or self.max_iter, self.max_iter)
        if self.algorithm == "sem" and len(start) > 1:
            run = run_em(problem, start, min(most, _STOCHASTIC_RUN), 0.0, plain_step, keep_best=True)
            return replace(run, converged=True)
        least_gain = self.tol * source.total_weight
        step: Step = partial(accelerated_step, negligible=least_gain / 20) if self.algorithm == "em" else rising_step
        if sample is not None and self.algorithm == "em":
            step = _with_louis_steps(step, acceleration_of(sample, likelihood, start))
        step = reported(step) if self.reports else step
        run = run_em(problem, start, most, least_gain, step)
        while run.converged and problem.expected_gain(run.statistics) > max(self.tol, _ROUNDING) * source.total_weight:
            further = run_em(problem, run.parameters, most + 1 - len(run.history), least_gain, step)
            if further.objective <= run.objective:
                return replace(run, converged=False)
            run = _joined(run, further)
        return run

    def finish(
        self, likelihood: Likelihood, source: BatchSource, run: MixtureRun, rng: np.random.Generator
    ) -> MixtureRun:
        """Continue a short run to convergence."""
        remaining = self.max_iter + 1 - len(run.history)
        if (run.converged and self.algorithm != "sem") or remaining <= 0:
            return run
        return _joined(run, self.climb(likelihood, source, run.parameters, rng, remaining))

    def optima(
        self,
        likelihood: Likelihood,
        batch: Batch,
        single: Floats,
        n_classes: int,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> list[MixtureRun]:
        """The finished runs, the best first, and then the short ones. `single` holds the parameters of one class."""
        if n_classes == 1:
            return [self.climb(likelihood, batch, likelihood.layout.projected(single), rng)]
        starts = Starts(likelihood, batch, single, n_classes)
        n_jobs = n_jobs if batch.A.size * n_classes > _CELLS_FOR_THREADS else 1
        rank = partial(rank_of, likelihood=likelihood, row_weight=float(batch.weight.mean()))

        def short(job: tuple[int, np.random.Generator]) -> MixtureRun:
            return self.climb(likelihood, batch, starts.parameters(*job), job[1], SHORT_RUN)

        def finish(job: tuple[MixtureRun, np.random.Generator]) -> MixtureRun:
            return self.finish(likelihood, batch, job[0], job[1])

        def improves(start: Floats) -> bool:
            """Try this start, and finish its run if a short one already beats the best."""
            rival = self.climb(likelihood, batch, start, rng, SHORT_RUN)
            is_better = rival.objective >= min(finished, key=rank).objective + WORTH_A_MOVE
            if is_better:
                finished.append(finish((rival, rng)))
            return is_better

        waiting = sorted(parallel_map(short, enumerate(rng.spawn(self.n_init)), n_jobs), key=rank)
        finished: list[MixtureRun] = []
        size = max(min(FINALISTS, self.n_init // 4), 1)
        while waiting and len(finished) < _MOST_FINALISTS:
            finished += parallel_map(finish, zip(waiting[:size], rng.spawn(size), strict=False), n_jobs)
            del waiting[:size]
            if 2 * sum(not rank(run)[0] for run in finished) >= size:
                break
        for _ in range(n_classes - 1 if n_classes > 2 else 0):
            if not improves(starts.rearranged(min(finished, key=rank).parameters, rng)):
                break
        for pair in () if likelihood.is_exchangeable else combinations(range(n_classes), 2):
            improves(starts.exchanged(min(finished, key=rank).parameters, *pair))
        return sorted(finished, key=rank) + waiting


def _with_louis_steps(usual: Step, acceleration: Floats | None) -> Step:
    """Louis's acceleration while the gains fall quickly, and the `usual` step after that."""
    last_gain = np.inf if acceleration is not None else 0.0

    def step(problem: Problem, point: Point) -> list[Point]:
        nonlocal last_gain
        if not last_gain:
            return usual(problem, point)
        change = problem.maximise(point.statistics) - point.parameters
        parameters = point.parameters + (acceleration @ change.ravel()).reshape(change.shape)
        landed = Point(parameters, *problem.expect(parameters))
        gain = landed.objective - point.objective
        last_gain = gain if 0 < gain < _QUICK * last_gain else 0.0
        return [landed] if gain > 0 else usual(problem, point)

    return step


def _joined(run: MixtureRun, further: MixtureRun) -> MixtureRun:
    return replace(further, history=run.history + further.history[1:])
