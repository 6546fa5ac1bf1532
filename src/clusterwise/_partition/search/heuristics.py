"""Searches for the partition with the least criterion. Each is a fixed number of chains, whatever the workers."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Integers
from clusterwise._partition.search import moves
from clusterwise._partition.search.criterion import MOST_PASSES, Criterion, Solution, reassign

HEURISTICS = ("vns", "batch", "exchange", "annealing")
DEFAULT_WORK = 4e9  # about a second on one core
_SEARCH_UNITS = 20_000
_CHAINS = 4  # fixed, so that the result does not depend on the number of workers
_ROUNDS = 5
_STALE_ROUNDS = 4  # without a gain, after which a chain restarts
_DETOUR = 5.0  # VNS continues from a partition that is worse by up to this many units' mean loss
_POLISH = 0.75  # the most work for single moves, relative to the search; with two clusters that is three passes
_PATIENCE = 40  # with a time limit: default budgets that may pass without a gain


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
        if n_units > _SEARCH_UNITS:
            return self._from_a_sample(criterion, rng, n_jobs)
        starts = enumerate(rng.spawn(self.n_init), self.first_start)

        def tried(start: tuple[int, np.random.Generator]) -> Solution | None:
            return None if start[0] > self.first_start and criterion.is_late else self._first(criterion, *start)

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

    def _first(self, criterion: Criterion, number: int, rng: np.random.Generator) -> Solution:
        return self._descend(criterion, moves.start(criterion, number, rng), rng)

    def _from_a_sample(self, criterion: Criterion, rng: np.random.Generator, n_jobs: int | None) -> Solution:
        sizes = criterion.unit_sizes
        part = criterion.subset(np.sort(rng.choice(len(sizes), _SEARCH_UNITS, replace=False)))
        part = replace(part, least=min(part.least, len(part.locations) // (2 * part.n_clusters)))
        labels = self.run(part, rng, n_jobs).labels
        centres = [part.centre(np.flatnonzero(part.of_rows(labels) == k)) for k in range(part.n_clusters)]
        losses = np.column_stack(list(map(criterion.losses_of, part.fits(labels, rng), centres)))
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
            number = number + 1
            idle = idle + 1 if leader is best else 0
            best = leader
            if len(chains) > 1 and number % n_rounds == 0:
                best = criterion.polished(best, work * _POLISH, rng)
            chains = found
            for c in [c for c, age in enumerate(ages) if age >= _STALE_ROUNDS]:
                chains[c] = best if c == 0 else self._first(criterion, 1 + number + c, rng)
                ages[c] = 0
        return best

    def _shaken(self, criterion: Criterion, best: Solution, work: float, rng: np.random.Generator) -> Solution:
        current = best
        while work > 0 and best.value > 1e-20 and not criterion.is_late:
            found = moves.neighbour(criterion, current, rng)
            best = _best([best, found])
            work = work - found.work
            # A partition that is worse by a few units' loss may still be the way to a better one.
            if found.value < best.value * (1 + _DETOUR / len(best.labels)):
                current = found
        return best

    def _annealed(self, criterion: Criterion, best: Solution, work: float, rng: np.random.Generator) -> Solution:
        """Simulated annealing (DeSarbo, Oliver and Rangaswamy), cooled as slowly as the work allows."""
        probe = criterion.exchange(best.labels, rng, 0, moves.cooling(best, 6.0, 2))
        n_passes = int(np.clip(4 * work / probe.work, 8, 5000))
        return _best([best, criterion.exchange(probe.labels, rng, heat=moves.cooling(best, 6.0, n_passes))])
