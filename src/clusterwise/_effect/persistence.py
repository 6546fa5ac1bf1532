"""Serial correlation, within groups or in rows without groups."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows, dense_ranks
from clusterwise._effect.question import Question

_LEAST_Z = 2.0  # of a serial correlation; it is low, as a false positive costs little
_LEAST_DISTINCT = 0.5  # of a group's neighbouring rows must differ in a column, for it to be a time column
_MOST_LAGS = 60  # rows further apart count as independent, which bounds the time
_ROUNDS = 3  # of the bias correction for fitted slopes; each leaves about a fifth of the bias
_LEAST_INFLATION = 0.25  # of the mean factor: a group's own estimate is noisy, and may even be negative
_RUN = 4  # consecutive times, whose residuals are compared
_LEAST_CLUSTERS = 6  # fewer would give uselessly wide intervals


@dataclass(frozen=True)
class Clusters:
    """Each row's cluster: a level of that `column` in a panel, and otherwise a period along it."""

    column: int
    codes: Integers
    is_panel: bool = False


def dependent_clusters(rows: Rows, question: Question, driver: Floats, noise: Floats) -> Clusters | None:
    """The clusters for rows without groups, if the residuals are serially correlated along a time column.

    Time is a date, or a column of whole numbers that are about equally frequent. A series is cut into long periods
    (Bester, Conley and Hansen, 2011), whose number follows the rule of Lazarus and others (2018).
    """
    X = np.nan_to_num(rows.X, nan=-1)
    best, largest_z = None, _LEAST_Z
    for j in question.controls:
        if rows.n_levels[j] or (j not in question.dates and (X[:, j] % 1).any()):
            continue
        _, time, sizes = np.unique(X[:, j], return_inverse=True, return_counts=True)
        if len(sizes) < _RUN or (j not in question.dates and sizes.max() > 1.25 * np.median(sizes)):
            continue
        n_periods = max(round(0.4 * len(sizes) ** (2 / 3)), _LEAST_CLUSTERS)
        candidates = [(Clusters(j, time * n_periods // len(sizes)), time // _RUN)] if len(sizes) > 2 * n_periods else []
        for unit in question.controls:
            codes = dense_ranks([X[:, unit]])
            if codes.max() >= _LEAST_CLUSTERS - 1 and _is_panel(codes, time):
                candidates.append((Clusters(unit, codes, is_panel=True), dense_ranks([codes, time // _RUN])))
        for clusters, run in candidates:
            both = _serial_correlation_z(driver, run), _serial_correlation_z(noise, run)
            # One residual alone needs a z that is larger by 1. It may be the target's only in a panel.
            z = max(min(both), (max(both) if clusters.is_panel else both[0]) - 1)
            if z > largest_z:
                best, largest_z = clusters, z
    return best


def _is_panel(unit: Integers, time: Integers) -> bool:
    """Whether no unit has two rows at one time, and most have a row at most times."""
    return (unit.max() + 1) * (time.max() + 1) <= 2 * len(time) and dense_ranks([unit, time]).max() + 1 == len(time)


def _serial_correlation_z(values: Floats, run: Integers) -> float:
    """The sum of products over pairs of rows in one run, in standard errors of that sum for independent rows."""
    values = values / (values.std() + 1e-150)
    first, second, fourth = (sums_by(run, values**power) for power in (1, 2, 4))
    return float((first**2 - second).sum() / np.sqrt(2 * max((second**2 - fourth).sum(), 1e-9)))


@dataclass(frozen=True)
class Timeline:
    """The `order` of the rows by group and then by a `column`, and the noise's `correlation` between neighbours."""

    column: int
    order: Integers
    correlation: float


def find_timeline(X: Floats, columns: list[int], group: Integers, driver: Floats, noise: Floats) -> Timeline | None:
    """The column along which the scores have the most significant autocorrelation, if there is any."""
    ties = np.random.default_rng(0).random(len(X))  # sorted rows would look autocorrelated
    scores = driver * noise
    best, largest_z = None, _LEAST_Z
    for j in columns:
        order = np.lexsort((ties, X[:, j], group))
        is_pair = np.diff(group[order]) == 0
        earlier, later = order[:-1][is_pair], order[1:][is_pair]
        products = scores[earlier] * scores[later]
        if not products.any() or np.mean(X[later, j] > X[earlier, j]) < _LEAST_DISTINCT:
            continue
        z = products.sum() / np.linalg.norm(products)
        if z > largest_z:
            best, largest_z = Timeline(j, order, float(noise[earlier] @ noise[later] / (noise @ noise))), z
    return best


def inflation(group: Integers, driver: Floats, weight: Floats, noise: Floats, n_groups: int) -> Floats:
    """The factor by which serial correlation multiplies the variance of each group's slope.

    The rows are in time order, and `noise` has a variance of 1. The estimate uses the pooled variogram, which unlike an
    autocovariance is not biased by the removal of group means.
    """
    sizes = np.bincount(group, minlength=n_groups)
    n_lags = min(int(sizes.max()) - 1, _MOST_LAGS)
    information = sums_by(group, weight * driver**2, n_groups)
    influence = weight * driver / (information + 1e-300)[group]  # of a row on the slope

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
        found = gamma[-1] * influence
        for lag, is_pair in pairs():
            shared = (gamma[-1] - gamma[lag - 1]) * is_pair
            found[lag:] += shared * influence[:-lag]
            found[:-lag] += shared * influence[lag:]
        return found

    observed = variogram(noise, noise)
    covariance = covariances(observed)
    for _ in range(_ROUNDS):  # add back the noise that the fitted slopes absorbed
        variances = sums_by(group, influence * covariance, n_groups)
        covariance = covariances(observed + variogram(driver, 2 * covariance - driver * variances[group]))
    independent = sums_by(group, influence**2, n_groups)
    factors = sums_by(group, influence * covariance, n_groups) / (independent + 1e-300)
    return np.maximum(factors, _LEAST_INFLATION * max(factors[independent > 0].mean(), 1))
