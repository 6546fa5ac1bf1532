"""Many short runs of EM from different starts, of which the best few continue. Degenerate optima rank last."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import softmax

from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats, Integers
from clusterwise._latent.components.random_effects import triangle
from clusterwise._latent.design.batch import Batch, BatchSource
from clusterwise._latent.families.categorical import ConditionalLogit
from clusterwise._latent.fitting.likelihood import Likelihood
from clusterwise._latent.fitting.louis import acceleration_of
from clusterwise._latent.fitting.problem import REFIT_TOL, Expectation, LatentProblem, accelerated_step, rising_step
from clusterwise._parts.em import Point, Problem, Run, Step, plain_step, point_at, reported, run_em

_SINGLE_CLASS_STEPS = 60  # Newton's method needs ten, but a separated coefficient grows by only 1 a step
_K_MEANS_STEPS = 10
_IN_EVERY_CLASS = 0.01  # this share of each unit, which keeps the first fits from being extreme
MixtureRun = Run[Floats, Expectation]

SQUAREM_CYCLE = 3  # steps of EM
SHORT_RUN = 4 * SQUAREM_CYCLE  # after which the ranking of the runs seldom changes
WORTH_A_MOVE = 0.5  # optima whose log-likelihoods are closer than this are treated as the same solution
_ROUGH_TOL = 1e-5  # per row: enough for a sample or a fold, which needs the right optimum but not its last digits
FINALISTS = 4  # short runs that continue to convergence
_STOCHASTIC_RUN = 200  # draws, of which the best is kept
_NARROW = np.log(10)  # a tenth of the widest class's spread
_ROUNDING = 1e-10  # of log-likelihood per row: a smaller gain cannot be seen in the sum
_QUICK = 0.25  # Louis's steps continue while each gains under this share of the last; else SQUAREM is as good
_CELLS_FOR_THREADS = 100_000  # a smaller table's iterations are mostly Python, which threads only slow down


def one_class(likelihood: Likelihood) -> Likelihood:
    """The likelihood without constraints between classes or fixed weights."""
    layout = replace(likelihood.layout, constraints=(), dropped=(), has_fixed_weights=False)
    return replace(likelihood, layout=layout, proportions=None)


def single_class(likelihood: Likelihood, batch: Batch) -> Floats:
    """The parameters of one class, by Newton's method from least squares on the scale of the link."""
    likelihood = one_class(likelihood)
    layout = likelihood.layout
    Z = batch.A[: layout.n_terms]
    working = _working_targets(likelihood, batch)
    gram = Z * batch.weight @ Z.T + 1e-6 * batch.total_weight * np.eye(len(Z))
    coef = np.linalg.solve(gram, Z * batch.weight @ working.T).T
    extras = likelihood.family.first_extras(batch.y)
    if likelihood.n_random:
        extras = _first_variances(batch, working[0] - coef[0] @ Z, likelihood.n_random)
    start = layout.projected(np.concatenate([coef.ravel(), extras, np.zeros(layout.n_gate)], dtype=float)[None])
    batch = replace(batch, known=None)
    problem = LatentProblem(likelihood, batch)
    if layout.has_intercept and not likelihood.family.is_location_scale:
        # Under the identity or the inverse link, those slopes may give some rows an impossible mean.
        flat = start.copy()
        flat[0, : layout.n_coef][layout.is_slope] = 0
        start = max(start, flat, key=lambda parameters: likelihood.log_likelihood(batch, parameters))
    return run_em(problem, start, _SINGLE_CLASS_STEPS, REFIT_TOL * batch.total_weight, rising_step).parameters


def _working_targets(likelihood: Likelihood, batch: Batch) -> Floats:
    """(predictors, n): the targets on the scale of the link, minus the offset."""
    working = np.array(likelihood.family.link(batch.y), dtype=float).reshape(-1, len(batch))
    working[: likelihood.family.n_mean_predictors] -= batch.offset
    return working


def _first_variances(batch: Batch, residuals: Floats, n_random: int) -> Floats:
    """Log sigma and L, from the spreads within and between the groups. Neither starts near 0."""
    means = batch.of_rows(batch.of_units(residuals) / batch.of_units(np.ones(len(batch))))
    least = 0.01 * residuals.std() + 1e-6
    within = max((residuals - means).std(), least)
    factor = np.eye(n_random) * max(means.std() / within, 0.5)
    return np.append(np.log(within), factor[triangle(n_random)])


def with_class_split(parameters: Floats, likelihood: Likelihood, k: int, nudge: Floats | float = 0.0) -> Floats:
    """The same mixture with class k as two halves, whose coefficients differ by twice the `nudge`."""
    halves = np.tile(parameters[k], (2, 1))
    halves[:, -1] -= np.log(2)
    halves[:, : likelihood.layout.n_coef] += np.outer([1, -1], nudge)
    return likelihood.layout.projected(np.vstack([np.delete(parameters, k, axis=0), halves]))


class Starts:
    """Starts from four kinds of partition in turn: random, around small fits, residual bands and neighbourhoods.

    The fifth start is from k-means on the targets, which is not random and so is used once.
    """

    def __init__(self, likelihood: Likelihood, batch: Batch, single: Floats, n_classes: int) -> None:
        self.likelihood = likelihood
        self.batch = batch
        self.n_classes = n_classes
        self.copies = likelihood.layout.projected(np.tile(single, (n_classes, 1)))
        self.Z = batch.A[: likelihood.layout.n_terms]
        self.targets = _working_targets(likelihood, batch)
        self.residuals = self.targets - likelihood.layout.unpack(single)[0][0] @ self.Z

    def parameters(self, number: int, rng: np.random.Generator) -> Floats:
        kinds = (self._by_chance, self._around_small_fits, self._in_bands, self._by_neighbourhood)
        labels = self._by_target() if number == len(kinds) else kinds[number % len(kinds)](number, rng)
        if not self.likelihood.is_exchangeable:
            labels = rng.permutation(self.n_classes)[labels]
        return self._fitted(labels)

    def _by_chance(self, number: int, rng: np.random.Generator) -> Integers:
        return rng.permutation(len(self.batch.G)) % self.n_classes

    def _around_small_fits(self, number: int, rng: np.random.Generator) -> Integers:
        d, n = self.Z.shape
        few = [rng.permutation(n)[: d + 1 + rng.integers(3)] for _ in range(self.n_classes)]
        losses = []
        for own in few:
            Z = self.Z[:, own]
            line = np.linalg.solve(Z @ Z.T + 1e-3 * np.eye(d), Z @ self.residuals[:, own].T)
            losses.append(((self.residuals - line.T @ self.Z) ** 2).sum(axis=0))
        return self._least(losses)

    def _in_bands(self, number: int, rng: np.random.Generator) -> Integers:
        K = self.n_classes
        residuals = rng.normal(size=len(self.residuals)) @ self.residuals
        # Where a unit's level is random or cancels out, only its slopes can identify its class.
        if self.likelihood.n_random or isinstance(self.likelihood.family, ConditionalLogit):
            residuals = residuals * (rng.normal(size=len(self.Z)) @ (self.Z - self.Z.mean(axis=1, keepdims=True)))
        scores = self.batch.of_units(residuals)
        cuts = np.quantile(scores, np.sort(rng.random(K - 1)) if number > 2 else np.arange(1, K) / K)
        return np.searchsorted(cuts + 1e-9, scores)

    def _by_target(self) -> Integers:
        """K-means on the targets. It finds classes in different parts of X, whose difference one line would absorb."""
        points = self.batch.of_units(self.targets) / self.batch.of_units(np.ones(len(self.batch)))
        centres = np.quantile(points, (np.arange(self.n_classes) + 0.5) / self.n_classes, axis=1)
        for _ in range(_K_MEANS_STEPS):
            labels = np.round(((points - centres[:, :, None]) ** 2).sum(axis=1), 9).argmin(axis=0)
            for k in np.unique(labels):
                centres[k] = points[:, labels == k].mean(axis=1)
        return labels

    def _by_neighbourhood(self, number: int, rng: np.random.Generator) -> Integers:
        concomitants = self.batch.of_rows(self.batch.G.T)
        points = np.vstack([self.Z, concomitants, self.residuals / (self.residuals.std() + 1e-12)])
        seeds = rng.permutation(len(self.batch))[np.arange(self.n_classes) % len(self.batch)]
        return self._least([((points - points[:, [seed]]) ** 2).sum(axis=0) for seed in seeds])

    def _least(self, losses: list[Floats]) -> Integers:
        """Each unit's class of least loss. Rounding keeps a change of units from breaking a tie."""
        return self.batch.of_units(np.round(losses, 9)).argmin(axis=0)

    def rearranged(self, parameters: Floats, rng: np.random.Generator) -> Floats:
        """A split-and-merge move: remove the class that adds least likelihood, and split the one that fits worst."""
        joint = self.likelihood.log_joint(self.batch, parameters)
        weight = self.batch.unit_weight
        shares = softmax(joint, axis=0)
        priors = np.exp(self.likelihood.log_priors(self.batch.G, parameters))
        freed = np.argmax((np.log(1 + 1e-12 - shares) - np.log(1 + 1e-12 - priors)) @ weight)
        misfit = (np.log(priors + 1e-300) - joint) * shares @ weight / (shares @ weight + 1e-9)
        joint[freed] = misfit[freed] = -np.inf
        labels = (joint + rng.gumbel(size=joint.shape)).argmax(axis=0)
        return self._fitted(np.where((labels == np.argmax(misfit)) & (rng.random(len(labels)) < 0.5), freed, labels))

    def exchanged(self, parameters: Floats, first: int, second: int) -> Floats:
        """The same classes, with two of them under each other's constraints."""
        order = np.arange(self.n_classes)
        order[[first, second]] = second, first
        return self._fitted(order[self.likelihood.log_joint(self.batch, parameters).argmax(axis=0)])

    def _fitted(self, labels: Integers) -> Floats:
        if self.batch.known is not None:
            labels = np.where(self.batch.known >= 0, self.batch.known, labels)
        shares = np.eye(self.n_classes)[:, labels] + _IN_EVERY_CLASS / self.n_classes
        problem = LatentProblem(self.likelihood, self.batch)
        parameters = self.copies
        for _ in range(1 if self.likelihood.is_least_squares else 2):
            parameters = problem.maximise(Expectation(parameters, self.likelihood.sums(self.batch, parameters, shares)))
        return parameters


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
            run = continued(run, further)
        return run

    def finish(
        self, likelihood: Likelihood, source: BatchSource, run: MixtureRun, rng: np.random.Generator
    ) -> MixtureRun:
        """Continue a short run to convergence."""
        remaining = self.max_iter + 1 - len(run.history)
        if (run.converged and self.algorithm != "sem") or remaining <= 0:
            return run
        return continued(run, self.climb(likelihood, source, run.parameters, rng, remaining))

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
            return self.finish(likelihood, batch, *job)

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
        while waiting and len(finished) < FINALISTS * size:  # further rounds only if most end degenerate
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
        landed = point_at(problem, parameters)
        gain = landed.objective - point.objective
        last_gain = gain if 0 < gain < _QUICK * last_gain else 0.0
        return [landed] if gain > 0 else usual(problem, point)

    return step


def continued(run: MixtureRun, further: MixtureRun) -> MixtureRun:
    return replace(further, history=run.history + further.history[1:])
