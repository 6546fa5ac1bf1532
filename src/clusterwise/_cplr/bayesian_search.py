"""The search for a Bayesian mixture and its number of classes, after AutoClass."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
from scipy.special import gammaln

from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats, Integers
from clusterwise._cplr.attributes import AttributeMixture, Attributes, Blocks, Classes, expected_statistics
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._parts.em import Run, plain_step, reported, run_em

FIRST_SIZES = (1, 2, 3, 5, 7, 10, 15, 25)
LEAST_CLASS_ROWS = 3
_SEARCH_ROWS = 20_000
_TRIES_PER_ROUND = 4
_LEAST_DEVIATION = 1e-3  # of the column's own


@dataclass(frozen=True)
class Sums:
    """Per class: its weight (K,), the weight, sum and squares of each real (K, r), and level counts (K, L)."""

    sizes: Floats
    present: Floats
    totals: Floats
    squares: Floats
    counts: Floats


class BayesianProblem:
    """The two steps of EM toward the posterior mode, and the evidence for the result."""

    def __init__(self, attributes: Attributes, rows: Rows, chunks: Chunks | None = None) -> None:
        """With `chunks`, the sums run over those, and the rows are a sample that sets the priors."""
        self.attributes = attributes
        self.chunks = chunks
        self.reals = attributes.reals(rows.X)
        self.levels = attributes.levels(rows.X)
        # Weights that are shares, not counts, would make the table look like a single row.
        self.unit = min(float(rows.weight.mean()), 1.0)
        self.weight = rows.weight / self.unit
        self.gappy = attributes.gappy
        self.blocks = Blocks.pack(self.reals, self.gappy, self.levels, self.weight)
        sizes = attributes.sizes
        self.level_prior = np.repeat(1 / sizes, sizes)
        self.level_owner = np.equal.outer(np.repeat(np.arange(len(sizes)), sizes), np.arange(len(sizes))) * 1.0
        steps = [np.diff(np.unique(column[~np.isnan(column)])) for column in self.reals.T]
        self.range = np.array([max(gaps.sum(), 4 * _LEAST_DEVIATION) for gaps in steps])
        precision = np.array([np.median(gaps) if len(gaps) else 0.0 for gaps in steps])
        self.widest = self.range / 2
        self.narrowest = np.clip(precision, _LEAST_DEVIATION, self.widest / 2)

    def expect(self, classes: Classes) -> tuple[float, Sums]:
        natural = classes.natural_parameters(self.gappy)
        r = self.reals.shape[1]
        if self.chunks is None:
            parts = [expected_statistics(self.blocks.features, self.blocks.levels, self.blocks.weight, *natural)]
        else:
            parts = self.chunks.results(partial(_chunk_statistics, self.attributes, self.unit, natural))
        log_likelihood, sums, counts = (reduce(operator.add, each) for each in zip(*parts, strict=True))
        present = np.repeat(sums[:, :1], r, axis=1)
        present[:, self.gappy] -= sums[:, 1 + 2 * r :]
        totals = sums[:, 1 : 1 + r]
        squares = sums[:, 1 + r : 1 + 2 * r]
        return log_likelihood, Sums(sums[:, 0], np.maximum(present, 1e-9), totals, squares, counts[:-1].T)

    def maximise(self, sums: Sums) -> Classes:
        weights = (sums.sizes + 1 / len(sums.sizes)) / (sums.sizes.sum() + 1)
        means = sums.totals / sums.present
        variances = np.maximum(sums.squares - sums.totals * means, 0) / (sums.present + 1)
        deviations = np.clip(np.sqrt(variances), self.narrowest, self.widest)
        seen = sums.counts @ self.level_owner @ self.level_owner.T
        return Classes(weights, means, deviations, (sums.counts + self.level_prior) / (seen + 1))

    def evidence(self, run: Run[Classes, Sums]) -> float:
        """The Cheeseman-Stutz approximation of the log marginal likelihood, plus log K!.

        It is the log-likelihood plus the Occam factor of the data completed by the posteriors. That factor
        is exact for the multinomials, and Laplace's for a flat prior on a mean and on a log deviation.
        """
        classes = run.parameters
        sums = run.statistics
        n_classes = len(run.parameters)
        shares = _dirichlet_terms(sums.sizes, 1 / n_classes, classes.weights) - gammaln(sums.sizes.sum() + 1)
        levels = _dirichlet_terms(sums.counts, self.level_prior, classes.probabilities)
        levels -= gammaln(sums.counts @ self.level_owner + 1).sum()
        mean_width = classes.deviations * np.sqrt(2 * np.pi / sums.present) / self.range
        deviation_width = np.sqrt(np.pi / sums.present) / np.log(self.widest / self.narrowest)
        normals = np.log(np.minimum(mean_width, 1) * np.minimum(deviation_width, 1)).sum()
        return float(run.objective + shares + levels + normals + gammaln(n_classes + 1))

    def start(self, n_classes: int, rng: np.random.Generator) -> Classes:
        """Broad classes around rows that lie apart, drawn as in greedy k-means++."""
        pool = rng.permutation(len(self.weight))[:2000]
        reals = np.nan_to_num(self.reals[pool])
        levels = self.levels[pool]
        tamed = np.clip(reals, -4, 4)
        nearest = np.full(len(pool), 1e6)
        seeds = []
        for _ in range(n_classes):
            chances = self.weight[pool] * nearest + 1e-12
            drawn = rng.choice(len(pool), 3, p=chances / chances.sum())
            apart = np.square(tamed[drawn, None] - tamed).sum(axis=2) + (levels[drawn, None] != levels).sum(axis=2)
            options = np.minimum(apart, nearest)
            best = np.argmin(np.round(options @ self.weight[pool], 6))
            nearest = options[best]
            seeds.append(drawn[best])
        counts = np.zeros((n_classes, len(self.level_prior) + 1))
        np.put_along_axis(counts, levels[seeds], 1.0, axis=1)
        deviations = np.tile(np.clip(0.7, self.narrowest, self.widest), (n_classes, 1))
        probabilities = (counts[:, :-1] + self.level_prior) / 2
        return Classes(np.full(n_classes, 1 / n_classes), reals[seeds], deviations, probabilities)


def _chunk_statistics(
    attributes: Attributes, unit: float, natural: tuple[Floats, Floats], rows: Rows
) -> tuple[float, Floats, Floats]:
    blocks = Blocks.pack(attributes.reals(rows.X), attributes.gappy, attributes.levels(rows.X), rows.weight / unit)
    return expected_statistics(blocks.features, blocks.levels, blocks.weight, *natural)


def _dirichlet_terms(counts: Floats, prior: Floats | float, probabilities: Floats) -> float:
    return float((gammaln(counts + prior) - gammaln(prior) - counts * np.log(probabilities)).sum())


@dataclass(frozen=True)
class Clustering:
    """The best mixture, the one-class model that it is compared with, and the best evidence per K."""

    mixture: AttributeMixture
    overall: Classes
    evidence: dict[int, float]
    n_iter: int
    converged: bool

    def reordered(self, order: Integers) -> "Clustering":
        return replace(self, mixture=self.mixture.reordered(order))


@dataclass(frozen=True)
class BayesianSearch:
    sizes: Sequence[int]
    n_init: int
    max_iter: int
    tol: float

    def run(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Clustering:
        """Try a spread of sizes, then `n_init` more starts near the best, a few at a time."""
        attributes = Attributes.fit(rows)
        problem = BayesianProblem(attributes, rows.sample(_SEARCH_ROWS, rng))
        carried = max(int(min(problem.weight.sum() / LEAST_CLASS_ROWS, len(rows))), min(self.sizes))
        allowed = np.array([size for size in self.sizes if size <= carried])
        sizes = np.unique([_closest(allowed, size) for size in (*FIRST_SIZES, allowed.max())])[::-1]
        tries: list[tuple[float, Run[Classes, Sums]]] = []
        remaining = self.n_init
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
        if len(rows) > _SEARCH_ROWS:
            problem = BayesianProblem(attributes, rows)
            run = run_em(problem, run.parameters, self.max_iter, self.tol * problem.weight.sum())
        overall = run_em(problem, problem.start(1, rng), 1, 0.0).parameters
        evidence = {len(other.parameters): score for score, other in reversed(tries)}
        mixture = AttributeMixture(attributes, run.parameters)
        return Clustering(mixture, overall, dict(sorted(evidence.items())), len(run.history) - 1, run.converged)

    def refined(self, found: Clustering, chunks: Chunks, sample: Rows, total_weight: float) -> Clustering:
        problem = BayesianProblem(found.mixture.attributes, sample, chunks)
        run = run_em(
            problem, found.mixture.classes, self.max_iter, self.tol * total_weight / problem.unit, reported(plain_step)
        )
        mixture = replace(found.mixture, classes=run.parameters)
        overall = run_em(problem, found.overall, 1, 0.0).parameters
        return Clustering(mixture, overall, found.evidence, len(run.history) - 1, run.converged)

    def _try(self, problem: BayesianProblem, size: int, rng: np.random.Generator) -> tuple[float, Run]:
        least_gain = self.tol * problem.weight.sum()
        run = run_em(problem, problem.start(size, rng), self.max_iter, least_gain)
        while run.statistics.sizes.min() < LEAST_CLASS_ROWS - 0.5 and len(run.parameters) > min(self.sizes):
            n_sound = max((run.statistics.sizes >= LEAST_CLASS_ROWS - 0.5).sum(), min(self.sizes))
            kept = np.argsort(-run.statistics.sizes, kind="stable")[:n_sound]
            rerun = run_em(problem, run.parameters[kept], self.max_iter, least_gain)
            run = replace(rerun, history=run.history + rerun.history[1:])
        return (problem.evidence(run) if len(run.parameters) in self.sizes else -np.inf), run


def _closest(allowed: np.ndarray, size: int) -> int:
    return int(allowed[np.argmin(np.abs(allowed - size))])
