"""EM for classes whose attributes are independent, and the evidence for its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln

from clusterwise._core.types import Floats, Integers
from clusterwise._cplr.attributes import Attributes, Classes, blocked, expected_statistics
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._parts.em import Run

LEAST_CLASS_ROWS = 3  # two rows fix a mean and a variance, with none to spare
_LEAST_DEVIATION = 1e-3  # of the column's own


@dataclass(frozen=True)
class ClassSums:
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
            blocks = pack(
                attributes.reals(rows.X), attributes.incomplete, attributes.levels(rows.X), rows.weight / unit
            )
            return statistics(*blocks, *parameters)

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
            apart = np.square(winsorised[drawn, None] - winsorised).sum(axis=2) + (levels[drawn, None] != levels).sum(
                axis=2
            )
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
