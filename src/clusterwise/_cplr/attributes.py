"""A mixture of real and nominal attributes, after AutoClass.

A real attribute is normal. A nominal one is multinomial, and so is whether a real one is missing. Within a class
all are independent, unless it has correlations among the real ones.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from clusterwise._core.compiled import kernel, weighted_posteriors
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._data.rows import Rows

BLOCK = 256  # rows: a block's features and scores stay in the processor's cache
LEAST_MEMBERSHIP = 0.001  # less would cost a local model's time and hardly move the answer
MOST_CLASSES_PER_ROW = 5  # bounds the local models that a row enters
FARTHEST = 1e6  # standard deviations


@dataclass(frozen=True)
class Attributes:
    """How the columns of X become attributes.

    The `real` columns are standardised, some of them `in_logs`. The `incomplete` ones among them have missing
    values. Each `discrete` column, nominal or two-valued, lists its values in `choices`.
    """

    real: Integers
    in_logs: Mask
    lowest: Floats
    centre: Floats
    scale: Floats
    incomplete: Integers
    discrete: Integers
    choices: tuple[Floats, ...]

    @classmethod
    def fit(cls, rows: Rows) -> "Attributes":
        real = []
        discrete = []
        choices = []
        scalings = []
        for j, column in enumerate(rows.X.T):
            known = ~np.isnan(column)
            distinct = np.unique(column[known] if rows.n_levels[j] else column)
            if rows.n_levels[j] == 0 and (~np.isnan(distinct)).sum() > 2:
                real.append(j)
                scalings.append(_scaling(column[known], rows.weight[known]))
            elif len(distinct) > 1:
                discrete.append(j)
                choices.append(distinct)
        in_logs, lowest, centre, scale = np.array(scalings).reshape(-1, 4).T.copy()
        incomplete = np.flatnonzero(np.isnan(rows.X[:, real]).any(axis=0))
        columns = np.array(real, dtype=np.int64), np.array(discrete, dtype=np.int64)
        return cls(columns[0], in_logs > 0, lowest, centre, scale, incomplete, columns[1], tuple(choices))

    @property
    def sizes(self) -> Integers:
        """The number of levels of each multinomial attribute."""
        return np.array([*map(len, self.choices), *[2] * len(self.incomplete)], dtype=np.int64)

    def reals(self, X: Floats) -> Floats:
        values = X[:, self.real]
        logs = np.log(np.maximum(values[:, self.in_logs], self.lowest[self.in_logs] / 2))
        values[:, self.in_logs] = logs
        return np.clip((values - self.centre) / self.scale, -FARTHEST, FARTHEST)

    def levels(self, X: Floats) -> Integers:
        """(n, multinomial attributes): positions in one list of all levels. An unknown one is past its end."""
        sizes = self.sizes
        levels = np.empty((len(X), len(sizes)), dtype=np.int64)
        starts = np.cumsum(sizes) - sizes
        for a, (j, choices) in enumerate(zip(self.discrete, self.choices, strict=True)):
            position = np.minimum(np.searchsorted(choices, X[:, j]), len(choices) - 1)
            found = np.isclose(choices[position], X[:, j], rtol=0, atol=0, equal_nan=True)
            levels[:, a] = np.where(found, starts[a] + position, sizes.sum())
        first_indicator = len(self.discrete)
        levels[:, first_indicator:] = starts[first_indicator:] + np.isnan(X[:, self.real[self.incomplete]])
        return levels


def _scaling(values: Floats, weight: Floats) -> tuple[bool, float, float, float]:
    """Whether a normal fits the logs clearly better, and the column's minimum, centre and scale."""

    def moments(x: Floats) -> tuple[float, float]:
        mean = float(np.average(x, weights=weight))
        return mean, float(np.sqrt(np.average((x - mean) ** 2, weights=weight)))

    plain = moments(values)
    if values.min() > 0 and values.max() > 3 * values.min():
        logs = moments(np.log(values))
        if np.log(logs[1]) + logs[0] < np.log(plain[1]) - 0.1:
            return True, values.min(), *logs
    return False, values.min(), *plain


@dataclass(frozen=True)
class Classes:
    """Weights (K,), means and deviations (K, real attributes), and level probabilities (K, levels).

    Without `correlations` (K, r, r), the real attributes are independent.
    """

    weights: Floats
    means: Floats
    deviations: Floats
    probabilities: Floats
    correlations: Floats | None = None

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, chosen: Integers | Mask) -> "Classes":
        weights = self.weights[chosen]
        own = self.means[chosen], self.deviations[chosen], self.probabilities[chosen]
        return Classes(weights / weights.sum(), *own, None if self.correlations is None else self.correlations[chosen])

    @property
    def covariances(self) -> Floats:
        correlations = np.eye(self.means.shape[1]) if self.correlations is None else self.correlations
        return correlations * self.deviations[:, :, None] * self.deviations[:, None]

    @property
    def level_table(self) -> Floats:
        """The log probabilities (levels + 1, K), which end in the zeros of an unknown level."""
        return np.ascontiguousarray(np.vstack([np.log(self.probabilities.T), np.zeros(len(self))]))

    def chains(self) -> tuple[Floats, Floats]:
        """Each real attribute's regression on those before it: slopes (K, r, r), and the variances (K, r) left."""
        factors = np.linalg.cholesky(self.covariances)
        left = factors.diagonal(axis1=1, axis2=2)
        return np.tril(-left[:, :, None] * np.linalg.inv(factors), -1), left**2

    def natural_parameters(self, incomplete: Integers) -> tuple[Floats, Floats]:
        """The log density as a linear function of the E-step's features, and as a table over the levels."""
        precision = self.deviations**-2.0
        constants = -0.5 * (self.means**2 * precision + np.log(2 * np.pi / precision))
        base = np.log(self.weights) + constants.sum(axis=1)
        slopes = np.column_stack([base, self.means * precision, -0.5 * precision, -constants[:, incomplete]])
        return np.ascontiguousarray(slopes), self.level_table


def blocked(matrix: np.ndarray) -> np.ndarray:
    n, width = matrix.shape
    n_blocks = -(-n // BLOCK)
    size = -(-n // (8 * n_blocks)) * 8
    padded = np.zeros((n_blocks * size, width), dtype=matrix.dtype)
    padded[:n] = matrix
    return np.ascontiguousarray(padded.reshape(n_blocks, size, width).transpose(0, 2, 1))


@kernel
def posteriors_with_levels(scores: Floats, levels: Integers, weight: Floats, table: Floats, counts: Floats) -> float:
    """Add the levels' log probabilities to `scores`, turn those into weighted posteriors, and add up the `counts`."""
    for attribute in levels:
        for i in range(len(attribute)):
            for k in range(len(scores)):
                scores[k, i] += table[attribute[i], k]
    log_likelihood = weighted_posteriors(scores, weight)
    for attribute in levels:
        for i in range(len(attribute)):
            for k in range(len(scores)):
                counts[attribute[i], k] += scores[k, i]
    return log_likelihood


@kernel
def expected_statistics(
    features: Floats, levels: Integers, weight: Floats, slopes: Floats, table: Floats
) -> tuple[float, Floats, Floats]:
    """One E-step: the log-likelihood, each class's sums of features (K, f) and counts of levels (L, K)."""
    sums = np.zeros(slopes.shape)
    counts = np.zeros(table.shape)
    log_likelihood = 0.0
    for block in range(features.shape[0]):
        scores = np.dot(slopes, features[block])
        log_likelihood += posteriors_with_levels(scores, levels[block], weight[block], table, counts)
        sums += np.dot(scores, features[block].T)
    return log_likelihood, sums, counts


def _along_the_chain(offsets: Floats, slopes: Floats, left: Floats) -> tuple[Floats, Floats]:
    """How far each value (n, r) lies from what those before it predict, and the variance of that.

    A missing value is replaced by its prediction, whose variance is propagated. Later values do not update it, as they
    would in the exact marginal, which an export could not compute in a reasonable number of steps.
    """
    is_missing = np.isnan(offsets)
    if not is_missing.any():
        return offsets - offsets @ slopes.T, left
    filled = np.where(is_missing, 0.0, offsets)
    uncertainties = np.zeros(offsets.shape)
    for j in np.flatnonzero(is_missing.any(axis=0)):
        own = is_missing[:, j]
        filled[own, j] = filled[own] @ slopes[j]
        uncertainties[own, j] = left[j] + uncertainties[own] @ slopes[j] ** 2
    return offsets - filled @ slopes.T, left + uncertainties @ slopes.T**2


@dataclass(frozen=True)
class AttributeMixture:
    attributes: Attributes
    classes: Classes

    def reordered(self, order: Integers) -> "AttributeMixture":
        return replace(self, classes=self.classes[order])

    @property
    def covariance(self) -> str:
        return "diag" if self.classes.correlations is None else "full"

    def log_joint(self, X: Floats) -> Floats:
        """(n, K). A missing real value is integrated out, whether or not training had any."""
        reals = self.attributes.reals(X)
        classes = self.classes
        table = classes.level_table
        scores = np.tile(np.log(classes.weights), (len(X), 1))
        chains = None if classes.correlations is None else classes.chains()
        for k, mean in enumerate(classes.means):
            if chains is None:
                residuals = reals - mean
                variances = classes.deviations[k] ** 2
            else:
                residuals, variances = _along_the_chain(reals - mean, chains[0][k], chains[1][k])
            scores[:, k] -= 0.5 * np.nansum(residuals**2 / variances + np.log(2 * np.pi * variances), axis=1)
        for attribute in self.attributes.levels(X).T:
            scores += table[attribute]
        return scores

    def log_density(self, X: Floats) -> Floats:
        """(n,), in the units of X."""
        attributes = self.attributes
        logs = attributes.reals(X) * attributes.scale + attributes.centre
        stretch = np.nansum(np.log(attributes.scale) + logs * attributes.in_logs, axis=1)
        return logsumexp(self.log_joint(X), axis=1) - stretch

    def membership(self, X: Floats) -> Floats:
        """Posteriors in which, as in AutoClass, a row keeps five classes at most and none under 0.001."""
        scores = self.log_joint(X)
        shares = np.exp(scores - scores.max(axis=1, keepdims=True))
        shares[shares < LEAST_MEMBERSHIP * shares.sum(axis=1, keepdims=True)] = 0
        np.put_along_axis(shares, np.argsort(-shares, axis=1)[:, MOST_CLASSES_PER_ROW:], 0, axis=1)
        return shares / shares.sum(axis=1, keepdims=True)

    def influence(self, overall: Classes, n_columns: int) -> Floats:
        """(K, columns): the Kullback-Leibler divergence of each class from the one class `overall`."""
        attributes = self.attributes
        classes = self.classes
        ratio = classes.deviations / overall.deviations
        normal = 0.5 * (ratio**2 + ((classes.means - overall.means) / overall.deviations) ** 2 - 1) - np.log(ratio)
        starts = np.cumsum(attributes.sizes) - attributes.sizes
        normal[:, attributes.incomplete] *= classes.probabilities[:, starts[len(attributes.discrete) :]]
        influence = np.zeros((len(classes), n_columns))
        influence[:, attributes.real] = normal
        owners = np.repeat(np.append(attributes.discrete, attributes.real[attributes.incomplete]), attributes.sizes)
        terms = classes.probabilities * np.log(classes.probabilities / overall.probabilities)
        np.add.at(influence.T, owners, terms.T)
        return np.maximum(influence, 0)
