"""Noise that persists within a group. It makes groups' slopes differ by more than independent noise would."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by

_CLEAR = 2.0  # standard errors; a false alarm costs next to nothing
_LEAST_DISTINCT = 0.5  # of a group's neighbouring rows must differ in a column, for it to put them in order
_MOST_LAGS = 60  # rows further apart count as independent, which bounds the time
_ROUNDS = 3  # of the correction for fitted slopes, each of which leaves about a fifth of the last
_LEAST_INFLATION = 0.25  # of the mean one: a group's own is a noisy sum, and may even be negative


@dataclass(frozen=True)
class Timeline:
    """The `order` of the rows by group and then by a `column`, and the noise's `correlation` between neighbours."""

    column: int
    order: Integers
    correlation: float


def find_timeline(X: Floats, columns: list[int], group: Integers, driver: Floats, noise: Floats) -> Timeline | None:
    """The column along which the product of the two residuals persists most, if it does along any."""
    ties = np.random.default_rng(0).random(len(X))  # canonical rows are sorted, which must not pass for persistence
    scores = driver * noise
    best, clearest = None, _CLEAR
    for j in columns:
        order = np.lexsort((ties, X[:, j], group))
        is_pair = np.diff(group[order]) == 0
        earlier, later = order[:-1][is_pair], order[1:][is_pair]
        products = scores[earlier] * scores[later]
        if not products.any() or np.mean(X[later, j] > X[earlier, j]) < _LEAST_DISTINCT:
            continue
        clarity = products.sum() / np.linalg.norm(products)
        if clarity > clearest:
            best, clearest = Timeline(j, order, float(noise[earlier] @ noise[later] / (noise @ noise))), clarity
    return best


def inflation(group: Integers, driver: Floats, weight: Floats, noise: Floats, n_groups: int) -> Floats:
    """The factor by which persistence multiplies the variance of each group's slope.

    The rows are in a timeline's order, and `noise` has a variance of 1. It comes from the variogram of all the groups,
    which unlike an autocovariance is untouched by the removal of their levels.
    """
    sizes = np.bincount(group, minlength=n_groups)
    n_lags = min(int(sizes.max()) - 1, _MOST_LAGS)
    pull = weight * driver / (sums_by(group, weight * driver**2, n_groups) + 1e-300)[group]  # of a row on the slope

    def pairs() -> Iterator[tuple[int, Mask]]:
        return ((lag, group[lag:] == group[:-lag]) for lag in range(1, n_lags + 1))

    def variogram(first: Floats, second: Floats) -> Floats:
        """Half the mean product of two differences at each lag, and last over all longer lags."""
        sums, counts = np.array(
            [
                ((first[lag:] - first[:-lag]) * (second[lag:] - second[:-lag]) @ is_pair, is_pair.sum())
                for lag, is_pair in pairs()
            ]
        ).T
        n_rest = (sizes * (sizes - 1)).sum() / 2 - counts.sum()
        whole = sizes[group] * first @ second - sums_by(group, first) @ sums_by(group, second)
        return np.append(sums / counts, (whole - sums.sum()) / max(n_rest, 1)) / 2

    def covariances(gamma: Floats) -> Floats:
        """Of each row's noise with its group's slope, up to a constant for the group."""
        found = gamma[-1] * pull
        for lag, is_pair in pairs():
            shared = (gamma[-1] - gamma[lag - 1]) * is_pair
            found[lag:] += shared * pull[:-lag]
            found[:-lag] += shared * pull[lag:]
        return found

    observed = variogram(noise, noise)
    covariance = covariances(observed)
    for _ in range(_ROUNDS):  # a fitted slope has taken up some of the noise, and this puts it back
        variances = sums_by(group, pull * covariance, n_groups)
        covariance = covariances(observed + variogram(driver, 2 * covariance - driver * variances[group]))
    independent = sums_by(group, pull**2, n_groups)
    factors = sums_by(group, pull * covariance, n_groups) / (independent + 1e-300)
    return np.maximum(factors, _LEAST_INFLATION * max(factors[independent > 0].mean(), 1))
