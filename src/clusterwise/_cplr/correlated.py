"""EM for classes whose real attributes are jointly normal. Missing values are integrated out exactly."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaln

from clusterwise._core.compiled import kernel, weighted_posteriors
from clusterwise._core.types import Floats, Integers
from clusterwise._cplr.attributes import Classes, blocked
from clusterwise._cplr.bayesian_problem import BayesianProblem, ClassSums
from clusterwise._parts.em import Run

_NEGLIGIBLE = 1e-12  # posterior weight of a row in a class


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
def _list_missing(values: Floats, missing: Integers, n_missing: Integers) -> None:
    """List the positions of the missing values in each row of a block (r, n)."""
    n_missing[:] = 0
    for j in range(values.shape[0]):
        for i in range(values.shape[1]):
            if np.isnan(values[j, i]):
                missing[i, n_missing[i]] = j
                n_missing[i] += 1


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
        _list_missing(values[block], missing, n_missing)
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
        for attribute in levels[block]:
            for i in range(n):
                for k in range(n_classes):
                    scores[k, i] += table[attribute[i], k]
        log_likelihood += weighted_posteriors(scores, weight[block])
        for k in range(n_classes):
            for i in range(n):
                sizes[k] += scores[k, i]
            for j in range(r):
                total = 0.0
                for i in range(n):
                    turned[j, i] = scores[k, i] * offsets[k, j, i]
                    total += turned[j, i]
                totals[k, j] += total
            product = np.dot(turned, offsets[k].T)
            for row in incomplete:
                if scores[k, row] > _NEGLIGIBLE:
                    own = missing[row, : n_missing[row]]
                    _conditional_covariance(precisions[k], own, spare)
                    for a in range(len(own)):
                        for b in range(len(own)):
                            product[own[a], own[b]] += scores[k, row] * spare[a, b]
            for a in range(r):
                for b in range(r):
                    products[k, a, b] += product[a, b]
        for attribute in levels[block]:
            for i in range(n):
                for k in range(n_classes):
                    counts[attribute[i], k] += scores[k, i]
    return log_likelihood, sizes, totals, products, counts


@dataclass(frozen=True)
class CorrelatedSums(ClassSums):
    """With each class's `scatter` (K, r, r) about its new mean. Missing values enter by their expectation."""

    scatter: Floats


class CorrelatedProblem(BayesianProblem):
    """The priors are those of independent attributes, and a flat one over each class's correlation matrix."""

    @property
    def least_class_rows(self) -> int:
        return self.reals.shape[1] + 2

    @staticmethod
    def _pack(reals: Floats, incomplete: Integers, levels: Integers, weight: Floats) -> tuple[np.ndarray, ...]:
        return blocked(reals), blocked(levels), blocked(weight[:, None])[:, 0]

    def expect(self, classes: Classes) -> tuple[float, CorrelatedSums]:
        covariances = classes.covariances
        bases = np.log(classes.weights) - 0.5 * np.linalg.slogdet(2 * np.pi * covariances)[1]
        natural = np.ascontiguousarray(classes.means), np.linalg.inv(covariances), bases, classes.level_table
        log_likelihood, sizes, shifts, products, counts = self._total(expected_scatter, *natural)
        present = np.tile(np.maximum(sizes, 1e-9)[:, None], classes.means.shape[1])
        scatter = products - shifts[:, :, None] * (shifts / present)[:, None]
        totals = shifts + present * classes.means
        squares = scatter.diagonal(axis1=1, axis2=2) + totals**2 / present
        return log_likelihood, CorrelatedSums(sizes, present, totals, squares, counts[:-1].T, scatter)

    def maximise(self, sums: CorrelatedSums) -> Classes:  # type: ignore[override]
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
