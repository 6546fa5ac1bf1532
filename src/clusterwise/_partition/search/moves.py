"""Partitions to start from, and ways to shake one out of its local optimum."""

from collections.abc import Callable

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._partition.search.criterion import Criterion, Solution

_COLDEST = 0.15  # the last temperature, relative to a unit's mean loss
_WARM_SHARE = 0.7  # of the descents begin with a few passes of annealing


def _unit_means(criterion: Criterion, values: Floats) -> Floats:
    return criterion.by_unit(values) / criterion.by_unit(np.ones(len(values)))


def _bands(values: Floats, n_bands: int) -> Integers:
    return np.argsort(np.argsort(np.round(values, 9), kind="stable")) * n_bands // len(values)


def _neighbourhoods(criterion: Criterion, rng: np.random.Generator, K: int) -> Integers:
    Z = criterion.locations if criterion.locations.shape[1] else criterion.sample.Z
    seeds = Z[rng.choice(len(Z), K, replace=False)]
    distances = np.round((seeds**2).sum(axis=1) - 2 * Z @ seeds.T, 9)
    return np.column_stack([criterion.by_unit(distance) for distance in distances.T]).argmin(axis=1)


def start(criterion: Criterion, number: int, rng: np.random.Generator) -> Integers:
    """Bands of one model's prediction for the first start, then in turn neighbourhoods, chance and small fits."""
    K = criterion.n_clusters
    n_units = len(criterion.unit_sizes)
    sample = criterion.sample
    if number == 0:
        labels = _bands(_unit_means(criterion, criterion.model.fit(sample, rng).predict(sample.Z)[:, 0]), K)
    elif number % 3 == 1:
        labels = _neighbourhoods(criterion, rng, K)
    elif number % 3 == 2:
        labels = rng.permutation(n_units) % K
    else:
        # Such a fit can fall wholly inside a cluster too small for the other starts to find.
        few = [rng.permutation(len(sample.y))[: criterion.least + 1] for _ in range(K)]
        losses = [criterion.losses_of(criterion.model.fit(sample[rows], rng), criterion.centre(rows)) for rows in few]
        labels = np.argmin(np.round(losses, 9), axis=0)
    return criterion.repaired(labels, rng)


def _relabel(criterion: Criterion, labels: Integers, rng: np.random.Generator) -> None:
    chosen = rng.random(len(labels)) < 0.02 * 25 ** rng.random() + 1 / len(labels)
    labels[chosen] = rng.integers(criterion.n_clusters, size=chosen.sum())


def _one_side(criterion: Criterion, rng: np.random.Generator) -> np.ndarray:
    Z = criterion.sample.Z
    values = np.round(_unit_means(criterion, Z[:, rng.integers(Z.shape[1])]), 9)
    threshold = values[rng.integers(len(values))]
    return values <= threshold if rng.random() < 0.5 else values >= threshold


def _permute_one_side(criterion: Criterion, labels: Integers, rng: np.random.Generator) -> None:
    """Lines that cross can be joined up the wrong way round."""
    side = _one_side(criterion, rng)
    K = criterion.n_clusters
    order = np.arange(K)
    chosen = rng.permutation(K)[: rng.integers(2, K + 1)]
    order[chosen] = np.roll(chosen, 1)
    labels[side] = order[labels[side]]


def _merge_and_split(criterion: Criterion, labels: Integers, rng: np.random.Generator) -> None:
    freed, receiver = rng.permutation(criterion.n_clusters)[:2]
    labels[labels == freed] = receiver
    divided = labels == (receiver if rng.random() < 0.5 else labels[rng.integers(len(labels))])
    labels[divided & (_one_side(criterion, rng) if rng.random() < 0.5 else rng.random(len(labels)) < 0.5)] = freed


SHAKES: tuple[Callable[[Criterion, Integers, np.random.Generator], None], ...] = (
    _relabel,
    _permute_one_side,
    _permute_one_side,
    _merge_and_split,
)


def cooling(solution: Solution, hottest: float, n_passes: int) -> Floats:
    """Temperatures that fall from `hottest` times a unit's mean loss."""
    return solution.value / len(solution.labels) * np.geomspace(hottest, _COLDEST, n_passes)


def neighbour(criterion: Criterion, solution: Solution, rng: np.random.Generator) -> Solution:
    """Shake the partition, and find the optimum that it falls into."""
    labels = solution.labels.copy()
    SHAKES[rng.integers(len(SHAKES))](criterion, labels, rng)
    labels = criterion.repaired(labels, rng)
    if not criterion.is_quadratic or rng.random() > _WARM_SHARE:
        return criterion.descend(labels, rng)
    # Brief annealing avoids the many shallow optima that noise creates.
    return criterion.exchange(labels, rng, heat=cooling(solution, rng.uniform(0.5, 4), int(rng.integers(3, 20))))
