"""Starts, shakes and searches for the best partition. A search has a fixed number of chains, whatever the workers."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats, Integers
from clusterwise._partition.search.criterion import MOST_PASSES, Criterion, Solution, reassign

_COLDEST = 0.15  # the last temperature, relative to a unit's mean loss
_WARM_SHARE = 0.7  # of the descents begin with a few passes of annealing
HEURISTICS = ("vns", "batch", "exchange", "annealing")
DEFAULT_WORK = 4e9  # about a second on one core
SEARCH_UNITS = 20_000  # more would hardly move a local model or an allocation
_CHAINS = 4  # fixed, so that the result does not depend on the number of workers
_ROUNDS = 5
_DETOUR = 5.0  # VNS continues from a partition that is worse by up to this many units' mean loss
_POLISH = 0.75  # the most work for single moves, relative to the search; with two clusters that is three passes
_PATIENCE = 40  # with a time limit: default budgets that may pass without a gain


def _unit_means(criterion: Criterion, values: Floats) -> Floats:
    return criterion.by_unit(values) / criterion.by_unit(np.ones(len(values)))


def start(criterion: Criterion, number: int, rng: np.random.Generator) -> Integers:
    """Bands of one model's prediction for the first start, then in turn neighbourhoods, chance and small fits."""
    K = criterion.n_clusters
    n_units = len(criterion.unit_sizes)
    sample = criterion.sample
    if number == 0:
        predictions = _unit_means(criterion, criterion.model.fit(sample, rng).predict(sample.Z)[:, 0])
        labels = np.argsort(np.argsort(np.round(predictions, 9), kind="stable")) * K // n_units
    elif number % 3 == 1:
        Z = criterion.locations if criterion.locations.shape[1] else sample.Z
        seeds = Z[rng.choice(len(Z), K, replace=False)]
        distances = np.round((seeds**2).sum(axis=1) - 2 * Z @ seeds.T, 9)
        labels = np.argmin([criterion.by_unit(distance) for distance in distances.T], axis=0)
    elif number % 3 == 2:
        labels = rng.permutation(n_units) % K
    else:
        # Such a fit can fall wholly inside a cluster too small for the other starts to find.
        few = [rng.permutation(len(sample.y))[: criterion.least + 1] for _ in range(K)]
        losses = [criterion.losses_from(rows, rng) for rows in few]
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


def cooling(solution: Solution, hottest: float, n_passes: int) -> Floats:
    """Temperatures that fall from `hottest` times a unit's mean loss."""
    return solution.value / len(solution.labels) * np.geomspace(hottest, _COLDEST, n_passes)


def neighbour(criterion: Criterion, solution: Solution, rng: np.random.Generator) -> Solution:
    """Shake the partition, and find the optimum that it falls into."""
    labels = solution.labels.copy()
    shakes = _relabel, _permute_one_side, _permute_one_side, _merge_and_split
    shakes[rng.integers(len(shakes))](criterion, labels, rng)
    labels = criterion.repaired(labels, rng)
    if not criterion.is_quadratic or rng.random() > _WARM_SHARE:
        return criterion.descend(labels, rng)
    # Brief annealing avoids the many shallow optima that noise creates.
    return criterion.exchange(labels, rng, heat=cooling(solution, rng.uniform(0.5, 4), int(rng.integers(3, 20))))


def _best(solutions: list[Solution]) -> Solution:
    least = min(solution.value for solution in solutions)
    return next(solution for solution in solutions if solution.value <= least * (1 + 1e-9) + 1e-12)


@dataclass(frozen=True)
class PartitionSearch:
    """`effort` multiplies the default work. A criterion with a deadline is searched until then."""

    method: str = "vns"
    n_init: int = 10
    effort: float = 1.0
    most_passes: int = MOST_PASSES
    tol: float = 0.0
    first_start: int = 0

    def run(self, criterion: Criterion, rng: np.random.Generator, n_jobs: int | None) -> Solution:
        n_units = len(criterion.unit_sizes)
        if criterion.n_clusters == 1:
            return criterion.batch(np.zeros(n_units, np.int64), rng, 0)
        if n_units > SEARCH_UNITS:
            return self._from_a_sample(criterion, rng, n_jobs)
        starts = enumerate(rng.spawn(self.n_init), self.first_start)

        def tried(job: tuple[int, np.random.Generator]) -> Solution | None:
            is_skipped = job[0] > self.first_start and criterion.is_late
            return None if is_skipped else self._descend(criterion, start(criterion, *job), job[1])

        found = [solution for solution in parallel_map(tried, starts, n_jobs) if solution is not None]
        if self.method in ("batch", "exchange"):
            return _best(found)
        found.sort(key=lambda solution: round(solution.value, 7))
        return self._improved(criterion, (found * _CHAINS)[: _CHAINS if self.effort >= 0.1 else 1], rng, n_jobs)

    def _descend(self, criterion: Criterion, labels: Integers, rng: np.random.Generator) -> Solution:
        if self.method not in ("batch", "exchange"):
            return criterion.descend(labels, rng)
        passes = criterion.batch if self.method == "batch" else criterion.exchange
        if not self.tol:
            return passes(labels, rng, self.most_passes)
        found = passes(labels, rng, 0)
        for _ in range(self.most_passes):
            before = found.value
            found = passes(found.labels, rng, 1)
            if found.value >= before * (1 - self.tol) ** 2 or criterion.is_late:
                break
        return found

    def _from_a_sample(self, criterion: Criterion, rng: np.random.Generator, n_jobs: int | None) -> Solution:
        sizes = criterion.unit_sizes
        units = np.sort(rng.choice(len(sizes), SEARCH_UNITS, replace=False))
        part = criterion.subset(units)
        part = replace(part, least=min(part.least, len(part.locations) // (2 * part.n_clusters)))
        labels = np.full(len(sizes), -1)
        labels[units] = self.run(part, rng, n_jobs).labels
        losses = criterion.losses(labels, range(part.n_clusters), rng)
        labels = reassign(losses, np.arange(len(sizes)) % part.n_clusters, sizes, 0, np.arange(len(sizes)))
        # The sample has used the time limit, but the last descent must finish to reach a local optimum of all the rows.
        return self._descend(replace(criterion, deadline=np.inf), criterion.repaired(labels, rng), rng)

    def _improved(
        self, criterion: Criterion, chains: list[Solution], rng: np.random.Generator, n_jobs: int | None
    ) -> Solution:
        """Improve each chain in rounds. A stalled first chain restarts from the best partition, and others afresh."""
        # A small table has few partitions to try, and a large one needs several tries however long each takes.
        work = min(DEFAULT_WORK, 2e6 * len(chains[0].labels) * criterion.n_clusters**2) * self.effort
        n_rounds = _ROUNDS if len(chains) > 1 else 1
        share = work / n_rounds / len(chains)
        timed = np.isfinite(criterion.deadline)
        idle = 0
        number = 0
        step = self._annealed if self.method == "annealing" else self._shaken
        best = chains[0]
        ages = [0] * len(chains)
        while (idle < _PATIENCE * n_rounds and not criterion.is_late) if timed else number < n_rounds:
            tasks = zip(chains, rng.spawn(len(chains)), strict=True)
            found = parallel_map(lambda task: step(criterion, task[0], share, task[1]), tasks, n_jobs)
            for c, solution in enumerate(found):
                ages[c] = 0 if solution.value < chains[c].value * (1 - 1e-4) else ages[c] + 1
            leader = _best([best, *found])
            number += 1
            idle = idle + 1 if leader is best else 0
            best = leader
            if len(chains) > 1 and number % n_rounds == 0:
                best = criterion.polished(best, work * _POLISH, rng)
            chains = found
            for c in [c for c, age in enumerate(ages) if age >= _ROUNDS - 1]:
                chains[c] = best if c == 0 else criterion.descend(start(criterion, 1 + number + c, rng), rng)
                ages[c] = 0
        return best

    def _shaken(self, criterion: Criterion, best: Solution, work: float, rng: np.random.Generator) -> Solution:
        current = best
        while work > 0 and best.value > 1e-20 and not criterion.is_late:
            found = neighbour(criterion, current, rng)
            best = _best([best, found])
            work -= found.work
            # A partition that is worse by a few units' loss may still be the way to a better one.
            if found.value < best.value * (1 + _DETOUR / len(best.labels)):
                current = found
        return best

    def _annealed(self, criterion: Criterion, best: Solution, work: float, rng: np.random.Generator) -> Solution:
        """Simulated annealing (DeSarbo, Oliver and Rangaswamy), cooled as slowly as the work allows."""
        probe = criterion.exchange(best.labels, rng, 0, cooling(best, 6.0, 2))
        n_passes = int(np.clip(4 * work / probe.work, 8, 5000))
        return _best([best, criterion.exchange(probe.labels, rng, heat=cooling(best, 6.0, n_passes))])
