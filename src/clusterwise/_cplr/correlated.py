"""EM for classes whose real attributes are jointly normal. A gap is integrated out exactly."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaln

from clusterwise._core.compiled import kernel, weighted_posteriors
from clusterwise._core.types import Floats, Integers
from clusterwise._cplr.attributes import Classes, blocked
from clusterwise._cplr.bayesian_problem import BayesianProblem, ClassSums
from clusterwise._parts.em import Run

_NEGLIGIBLE = 1e-12  # of a row, in a class


@kernel
def _gap_covariance(precision: Floats, gaps: Integers, covariance: Floats) -> float:
    """Leave the covariance of the gaps, given the rest, in a corner of `covariance`. Returns its log determinant."""
    q = len(gaps)
    for a in range(q):
        for b in range(q):
            covariance[a, b] = precision[gaps[a], gaps[b]]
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
def _list_gaps(values: Floats, gaps: Integers, n_gaps: Integers) -> None:
    """For each row of a block (r, n), the positions of its gaps."""
    n_gaps[:] = 0
    for j in range(values.shape[0]):
        for i in range(values.shape[1]):
            if np.isnan(values[j, i]):
                gaps[i, n_gaps[i]] = j
                n_gaps[i] += 1


@kernel
def _fill_gaps(offsets: Floats, i: int, gaps: Integers, precision: Floats, spare: Floats) -> float:
    """Put their expected values into row i of `offsets`. Returns what integrating them out adds to its log density."""
    log_determinant = _gap_covariance(precision, gaps, spare)
    pulls = spare[-1]
    for gap in gaps:
        offsets[gap, i] = 0.0
    for a in range(len(gaps)):
        pulls[a] = 0.0
        for j in range(len(precision)):
            pulls[a] += precision[gaps[a], j] * offsets[j, i]
    for a in range(len(gaps)):
        for b in range(len(gaps)):
            offsets[gaps[a], i] -= spare[a, b] * pulls[b]
    return 0.5 * (log_determinant + len(gaps) * np.log(2 * np.pi))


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
    gaps = np.empty((n, r), np.int64)
    n_gaps = np.empty(n, np.int64)
    log_likelihood = 0.0
    for block in range(len(values)):
        _list_gaps(values[block], gaps, n_gaps)
        gappy = np.flatnonzero(n_gaps)
        for k in range(n_classes):
            scores[k, :] = bases[k]
            for j in range(r):
                for i in range(n):
                    offsets[k, j, i] = values[block, j, i] - means[k, j]
            for row in gappy:
                scores[k, row] += _fill_gaps(offsets[k], int(row), gaps[row, : n_gaps[row]], precisions[k], spare)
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
            for row in gappy:
                if scores[k, row] > _NEGLIGIBLE:
                    own = gaps[row, : n_gaps[row]]
                    _gap_covariance(precisions[k], own, spare)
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
    """With each class's `scatter` (K, r, r) about its new mean. Gaps count with their expected values."""

    scatter: Floats


class CorrelatedProblem(BayesianProblem):
    """The priors are those of independent attributes, and a flat one over each class's correlation matrix."""

    @property
    def least_class_rows(self) -> int:
        return self.reals.shape[1] + 2

    @staticmethod
    def _pack(reals: Floats, gappy: Integers, levels: Integers, weight: Floats) -> tuple[np.ndarray, ...]:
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
        """No direction is narrower than the columns' precision, so a column that others add up to does no harm."""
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
