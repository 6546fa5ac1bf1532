"""EM for classes whose real attributes are independent or jointly normal, and the evidence for its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln

from clusterwise._core.compiled import kernel
from clusterwise._core.types import Floats, Integers
from clusterwise._cplr.attributes import Attributes, Classes, blocked, expected_statistics, posteriors_with_levels
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._parts.em import Run

LEAST_CLASS_ROWS = 3  # two rows fix a mean and a variance, with none to spare
_LEAST_DEVIATION = 1e-3  # of the column's own


@dataclass(frozen=True)
class ClassSums:
    """Per class: its weight (K,), the weight, sum and squares of each real (K, r), and level counts (K, L).

    Correlated classes also have their `scatter` (K, r, r) about the new mean, with missing values by their expectation.
    """

    sizes: Floats
    present: Floats
    totals: Floats
    squares: Floats
    counts: Floats
    scatter: Any = None


class BayesianProblem:
    """The two steps of EM toward the posterior mode, and the evidence for the result."""

    def __init__(self, attributes: Attributes, rows: Rows, chunks: Chunks | None = None) -> None:
        """With `chunks`, the sums run over those, and the rows are a sample that sets the priors."""
        self.attributes = attributes
        self.chunks = chunks
        self.reals = attributes.reals(rows.X)
        self.levels = attributes.levels(rows.X)
        self.unit = float(rows.weight.sum() / rows.counts.sum())  # the weight of one observation
        self.weight = rows.weight / self.unit
        self.incomplete = attributes.incomplete
        self.blocks = self._pack(self.reals, self.incomplete, self.levels, self.weight)
        sizes = attributes.sizes
        self.level_prior = np.repeat(1 / sizes, sizes)
        self.level_owner = np.equal.outer(np.repeat(np.arange(len(sizes)), sizes), np.arange(len(sizes))) * 1.0
        steps = [np.diff(np.unique(column[~np.isnan(column)])) for column in self.reals.T]
        self.range = np.array([max(step.sum(), 4 * _LEAST_DEVIATION) for step in steps])
        precision = np.array([np.median(step) if len(step) else 0.0 for step in steps])
        self.widest = self.range / 2
        self.narrowest = np.clip(precision, _LEAST_DEVIATION, self.widest / 2)

    @property
    def least_class_rows(self) -> int:
        return LEAST_CLASS_ROWS

    @staticmethod
    def _pack(reals: Floats, incomplete: Integers, levels: Integers, weight: Floats) -> tuple[np.ndarray, ...]:
        """The kernel's blocks of rows. The features are 1, each value, its square, and whether it is missing."""
        values = np.nan_to_num(reals)
        features = np.column_stack([np.ones(len(reals)), values, values**2, np.isnan(reals[:, incomplete])])
        return blocked(features), blocked(levels), blocked(weight[:, None])[:, 0]

    def _total(self, statistics: Callable[..., Any], *parameters: np.ndarray) -> Sequence[Any]:
        """The results of an E-step kernel, summed over all the rows."""
        if self.chunks is None:
            return tuple(statistics(*self.blocks, *parameters))
        attributes, unit, pack = self.attributes, self.unit, self._pack  # so that `self` is not sent to each worker

        def of_chunk(rows: Rows) -> Any:
            reals, levels = attributes.reals(rows.X), attributes.levels(rows.X)
            return statistics(*pack(reals, attributes.incomplete, levels, rows.weight / unit), *parameters)

        return [sum(each) for each in zip(*self.chunks.results(of_chunk), strict=True)]

    def expect(self, classes: Classes) -> tuple[float, ClassSums]:
        log_likelihood, sums, counts = self._total(expected_statistics, *classes.natural_parameters(self.incomplete))
        r = self.reals.shape[1]
        present = np.repeat(sums[:, :1], r, axis=1)
        present[:, self.incomplete] -= sums[:, 1 + 2 * r :]
        totals = sums[:, 1 : 1 + r]
        squares = sums[:, 1 + r : 1 + 2 * r]
        return log_likelihood, ClassSums(sums[:, 0], np.maximum(present, 1e-9), totals, squares, counts[:-1].T)

    def maximise(self, sums: ClassSums) -> Classes:
        weights = (sums.sizes + 1 / len(sums.sizes)) / (sums.sizes.sum() + 1)
        means = sums.totals / sums.present
        variances = np.maximum(sums.squares - sums.totals * means, 0) / (sums.present + 1)
        deviations = np.clip(np.sqrt(variances), self.narrowest, self.widest)
        seen = sums.counts @ self.level_owner @ self.level_owner.T
        return Classes(weights, means, deviations, (sums.counts + self.level_prior) / (seen + 1))

    def evidence(self, run: Run[Classes, ClassSums]) -> float:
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
        """Wide classes around well separated rows, drawn as in greedy k-means++."""
        pool = rng.permutation(len(self.weight))[:2000]
        reals = np.nan_to_num(self.reals[pool])
        levels = self.levels[pool]
        winsorised = np.clip(reals, -4, 4)
        nearest = np.full(len(pool), 1e6)
        seeds = []
        for _ in range(n_classes):
            chances = self.weight[pool] * nearest + 1e-12
            drawn = rng.choice(len(pool), 3, p=chances / chances.sum())
            apart = np.square(winsorised[drawn, None] - winsorised).sum(axis=2)
            apart += (levels[drawn, None] != levels).sum(axis=2)
            options = np.minimum(apart, nearest)
            best = np.argmin(np.round(options @ self.weight[pool], 6))
            nearest = options[best]
            seeds.append(drawn[best])
        counts = np.zeros((n_classes, len(self.level_prior) + 1))
        np.put_along_axis(counts, levels[seeds], 1.0, axis=1)
        deviations = np.tile(np.clip(0.7, self.narrowest, self.widest), (n_classes, 1))
        probabilities = (counts[:, :-1] + self.level_prior) / 2
        return Classes(np.full(n_classes, 1 / n_classes), reals[seeds], deviations, probabilities)


def _dirichlet_terms(counts: Floats, prior: Floats | float, probabilities: Floats) -> float:
    return float((gammaln(counts + prior) - gammaln(prior) - counts * np.log(probabilities)).sum())


@kernel
def _conditional_covariance(precision: Floats, missing: Integers, covariance: Floats) -> float:
    """Write the missing values' conditional covariance into a corner of `covariance`; return its log determinant."""
    q = len(missing)
    for a in range(q):
        for b in range(q):
            covariance[a, b] = precision[missing[a], missing[b]]
    log_determinant = 0.0
    for pivot in range(q):
        scale = 1 / covariance[pivot, pivot]
        log_determinant += np.log(scale)
        covariance[pivot, pivot] = 1.0
        for b in range(q):
            covariance[pivot, b] *= scale
        for a in range(q):
            if a != pivot:
                factor = covariance[a, pivot]
                covariance[a, pivot] = 0.0
                for b in range(q):
                    covariance[a, b] -= factor * covariance[pivot, b]
    return log_determinant


@kernel
def _impute(offsets: Floats, i: int, missing: Integers, precision: Floats, spare: Floats) -> float:
    """Impute row i of `offsets` by conditional means. Returns what integrating them out adds to its log density."""
    log_determinant = _conditional_covariance(precision, missing, spare)
    gradient = spare[-1]
    for column in missing:
        offsets[column, i] = 0.0
    for a in range(len(missing)):
        gradient[a] = 0.0
        for j in range(len(precision)):
            gradient[a] += precision[missing[a], j] * offsets[j, i]
    for a in range(len(missing)):
        for b in range(len(missing)):
            offsets[missing[a], i] -= spare[a, b] * gradient[b]
    return 0.5 * (log_determinant + len(missing) * np.log(2 * np.pi))


@kernel
def expected_scatter(
    values: Floats, levels: Integers, weight: Floats, means: Floats, precisions: Floats, bases: Floats, table: Floats
) -> tuple[float, Floats, Floats, Floats, Floats]:
    """One E-step over blocks (blocks, r, n).

    Returns the log-likelihood, and each class's weight, sums (K, r) and products (K, r, r) about its mean, and counts
    of levels (L, K).
    """
    n_classes, r = means.shape
    n = values.shape[2]
    sizes = np.zeros(n_classes)
    totals = np.zeros((n_classes, r))
    products = np.zeros((n_classes, r, r))
    counts = np.zeros(table.shape)
    offsets = np.empty((n_classes, r, n))
    scores = np.empty((n_classes, n))
    turned = np.empty((r, n))
    spare = np.empty((r + 1, r))
    missing = np.empty((n, r), np.int64)
    n_missing = np.empty(n, np.int64)
    log_likelihood = 0.0
    for block in range(len(values)):
        n_missing[:] = 0
        for j in range(r):
            for i in range(n):
                if np.isnan(values[block, j, i]):
                    missing[i, n_missing[i]] = j
                    n_missing[i] += 1
        incomplete = np.flatnonzero(n_missing)
        for k in range(n_classes):
            scores[k, :] = bases[k]
            for j in range(r):
                for i in range(n):
                    offsets[k, j, i] = values[block, j, i] - means[k, j]
            for row in incomplete:
                scores[k, row] += _impute(offsets[k], int(row), missing[row, : n_missing[row]], precisions[k], spare)
            np.dot(precisions[k], offsets[k], turned)
            for j in range(r):
                for i in range(n):
                    scores[k, i] -= 0.5 * turned[j, i] * offsets[k, j, i]
        log_likelihood += posteriors_with_levels(scores, levels[block], weight[block], table, counts)
        for k in range(n_classes):
            sizes[k] += scores[k].sum()
            for j in range(r):
                total = 0.0
                for i in range(n):
                    turned[j, i] = scores[k, i] * offsets[k, j, i]
                    total += turned[j, i]
                totals[k, j] += total
            product = np.dot(turned, offsets[k].T)
            for row in incomplete:
                own = missing[row, : n_missing[row]]
                _conditional_covariance(precisions[k], own, spare)
                for a in range(len(own)):
                    for b in range(len(own)):
                        product[own[a], own[b]] += scores[k, row] * spare[a, b]
            for a in range(r):
                for b in range(r):
                    products[k, a, b] += product[a, b]
    return log_likelihood, sizes, totals, products, counts


class CorrelatedProblem(BayesianProblem):
    """The priors are those of independent attributes, and a flat one over each class's correlation matrix."""

    @property
    def least_class_rows(self) -> int:
        return self.reals.shape[1] + 2

    @staticmethod
    def _pack(reals: Floats, incomplete: Integers, levels: Integers, weight: Floats) -> tuple[np.ndarray, ...]:
        return blocked(reals), blocked(levels), blocked(weight[:, None])[:, 0]

    def expect(self, classes: Classes) -> tuple[float, ClassSums]:
        covariances = classes.covariances
        bases = np.log(classes.weights) - 0.5 * np.linalg.slogdet(2 * np.pi * covariances)[1]
        natural = np.ascontiguousarray(classes.means), np.linalg.inv(covariances), bases, classes.level_table
        log_likelihood, sizes, shifts, products, counts = self._total(expected_scatter, *natural)
        present = np.tile(np.maximum(sizes, 1e-9)[:, None], classes.means.shape[1])
        scatter = products - shifts[:, :, None] * (shifts / present)[:, None]
        totals = shifts + present * classes.means
        squares = scatter.diagonal(axis1=1, axis2=2) + totals**2 / present
        return log_likelihood, ClassSums(sizes, present, totals, squares, counts[:-1].T, scatter)

    def maximise(self, sums: ClassSums) -> Classes:
        """No direction is narrower than the columns' precision, so collinear columns do no harm."""
        units = np.outer(self.narrowest, self.narrowest)
        variances, axes = np.linalg.eigh(sums.scatter / (sums.sizes[:, None, None] + 1) / units)
        covariances = (axes * np.maximum(variances, 1)[:, None]) @ axes.transpose(0, 2, 1) * units
        deviations = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
        correlations = covariances / deviations[:, :, None] / deviations[:, None]
        return replace(super().maximise(sums), deviations=deviations, correlations=correlations)

    def evidence(self, run: Run[Classes, ClassSums]) -> float:
        """Laplace's factor for the correlations. They also narrow the posterior of the means and deviations."""
        r = self.reals.shape[1]
        widths = r * (r - 1) / 4 * np.log(2 * np.pi / run.statistics.present[:, 0]) - _log_volume_of_correlations(r)
        widths += (r + 2) / 2 * np.linalg.slogdet(run.parameters.covariances)[1]
        widths -= (r + 2) * np.log(run.parameters.deviations).sum(axis=1)
        return super().evidence(run) + float(np.minimum(widths, 0).sum())


def _log_volume_of_correlations(r: int) -> float:
    """Of the set of correlation matrices (Lewandowski, Kurowicka and Joe, 2009)."""
    lengths = np.arange(1, r)
    shapes = (lengths + 1) / 2
    return float(lengths @ (lengths * np.log(2) + betaln(shapes, shapes)))
