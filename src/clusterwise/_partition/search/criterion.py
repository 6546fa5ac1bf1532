"""The sum of squared residuals of a partition, and two local searches: batch and exchange.

Labels belong to units. A unit is a row, or a group of rows that move together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core import clock
from clusterwise._core.arrays import with_ones
from clusterwise._core.compiled import kernel
from clusterwise._core.parallel import stop_if_abandoned
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._partition.search.exchange import ExchangeRows, State, exchange_passes
from clusterwise._parts.foreign import Foreign
from clusterwise._parts.local_model import LeastSquares, LocalFit, LocalModel, Sample

MOST_PASSES = 300
_REFITS_PER_PASS = 100
_LEAST_PENALTY = 1e-6  # keeps an inverse finite where a cluster's columns are collinear
WORK_PER_CALL = 3e8  # a tenth of a second or so, after which Ctrl-C and the deadline are checked


@dataclass(frozen=True)
class Solution:
    """`work` is a rough count of the arithmetic that it took."""

    labels: Integers
    value: float
    work: float = 0.0


@kernel
def reassign(losses: Floats, labels: Integers, unit_sizes: Integers, least: int, order: Integers) -> Integers:
    """Move the units in `order` to their least loss, unless that leaves a cluster with under `least` rows."""
    labels = labels.copy()
    sizes = np.zeros(losses.shape[1], np.int64)
    for unit in range(len(labels)):
        sizes[labels[unit]] += unit_sizes[unit]
    for unit in order:
        own = best = labels[unit]
        for k in range(losses.shape[1]):
            best = k if losses[unit, k] < losses[unit, best] - 1e-12 else best
        if sizes[own] - unit_sizes[unit] >= least:
            sizes[own] -= unit_sizes[unit]
            sizes[best] += unit_sizes[unit]
            labels[unit] = best
    return labels


@dataclass(frozen=True)
class Criterion:
    """A row's loss is its squared residual plus its squared distance from its cluster's mean of `locations`."""

    sample: Sample
    model: LocalModel
    n_clusters: int
    least: int
    locations: Floats
    unit: Integers | None = None
    deadline: float = np.inf

    @property
    def unit_sizes(self) -> Integers:
        return np.ones(len(self.locations), np.int64) if self.unit is None else np.bincount(self.unit)

    @property
    def is_quadratic(self) -> bool:
        return isinstance(self.model, LeastSquares) and self.unit is None

    @property
    def is_late(self) -> bool:
        stop_if_abandoned()
        return clock.now() > self.deadline

    @property
    def work_per_pass(self) -> float:
        n, d = self.sample.Z.shape
        K = self.n_clusters
        if isinstance(self.model, Foreign):
            return K * 1e7 + 2000.0 * n * d
        return K * 5e5 + n * (d + 10.0) * (5 * K + min(d, 40))

    def subset(self, units: Integers) -> "Criterion":
        rows = units if self.unit is None else np.flatnonzero(np.isin(self.unit, units))
        unit = None if self.unit is None else np.searchsorted(units, self.unit[rows])
        return replace(self, sample=self.sample[rows], locations=self.locations[rows], unit=unit)

    def of_rows(self, labels: np.ndarray) -> np.ndarray:
        return labels if self.unit is None else labels[self.unit]

    def by_unit(self, values: Floats) -> Floats:
        """The weighted sums of one number per row."""
        return self.sample.weight * values if self.unit is None else sums_by(self.unit, self.sample.weight * values)

    def fits(self, labels: Integers, rng: np.random.Generator) -> list[LocalFit]:
        of_rows = self.of_rows(labels)
        return [self.model.fit(self.sample[np.flatnonzero(of_rows == k)], rng) for k in range(self.n_clusters)]

    def losses_from(self, members: Integers, rng: np.random.Generator) -> Floats:
        """Each unit's loss in a cluster that is fitted to these rows."""
        weight = self.sample.weight[members]
        residuals = self.sample.y - self.model.fit(self.sample[members], rng).predict(self.sample.Z)
        offsets = self.locations - weight @ self.locations[members] / weight.sum()
        return self.by_unit(np.einsum("ij,ij->i", residuals, residuals) + np.einsum("ij,ij->i", offsets, offsets))

    def losses(self, labels: Integers, clusters: Sequence[int], rng: np.random.Generator) -> Floats:
        """(units, clusters): each unit's loss in those clusters, fitted to their present members."""
        return np.column_stack([self.losses_from(np.flatnonzero(self.of_rows(labels) == k), rng) for k in clusters])

    def repaired(self, labels: Integers, rng: np.random.Generator) -> Integers:
        """Fill clusters that have too few rows with units that others can spare."""
        unit_sizes = self.unit_sizes
        sizes = np.bincount(labels, unit_sizes, self.n_clusters)
        for unit in rng.permutation(len(labels)) if sizes.min() < self.least else ():
            if sizes.min() >= self.least:
                break
            # Large groups can make the least size impossible, but a cluster must never be empty.
            if sizes[labels[unit]] - unit_sizes[unit] >= (self.least if sizes.min() else 1):
                sizes[labels[unit]] -= unit_sizes[unit]
                labels[unit] = np.argmin(sizes)
                sizes[labels[unit]] += unit_sizes[unit]
        return labels

    def batch(self, labels: Integers, rng: np.random.Generator, most_passes: int = MOST_PASSES) -> Solution:
        """Charles: refit every cluster, move every unit to its least loss, and repeat."""
        units = np.arange(len(labels))
        unit_sizes = self.unit_sizes
        best = Solution(labels, np.inf)
        work = 0.0
        for _ in range(most_passes + 1):
            work += self.work_per_pass
            losses = self.losses(labels, range(self.n_clusters), rng)
            value = float(losses[units, labels].sum())
            # Components and other libraries' models may get worse in a pass.
            if value >= best.value * (1 - 1e-10):
                break
            best = Solution(labels, value)
            moved = reassign(losses, labels, unit_sizes, self.least, units)
            if self.is_late or np.array_equal(moved, labels):
                break
            labels = moved
        return replace(best, work=work)

    def exchange(
        self,
        labels: Integers,
        rng: np.random.Generator,
        most_passes: int = MOST_PASSES,
        heat: Sequence[float] | Floats = (),
    ) -> Solution:
        """Späth: move one unit at a time, and refit at once. It opens with a pass at each temperature in `heat`."""
        temperatures = np.concatenate([heat, np.zeros(most_passes)])
        if not self.is_quadratic:
            return self._exchange_by_refitting(labels, temperatures, rng)
        sample = self.sample
        labels = labels.copy()
        penalty = max(getattr(self.model, "penalty", 0.0), _LEAST_PENALTY)
        arrays = with_ones(sample.Z), sample.y, sample.weight, self.locations
        Z, Y, weight, locations = map(np.ascontiguousarray, arrays)
        points = ExchangeRows(Z, Y, weight, locations, penalty)
        state = State.empty(points, self.n_clusters)
        done = 0
        work = len(Z) * (Z.shape[1] + 8.0) * (self.n_clusters + Z.shape[1] / 4) * 2
        while True:
            upcoming = temperatures[done : done + max(int(WORK_PER_CALL / work), 8)]
            value, n_passes, converged = exchange_passes(points, state, labels, self.least, upcoming, rng)
            done += n_passes
            if converged or done == len(temperatures) or self.is_late:
                return Solution(labels, value, 4e5 + (done + 2) * work)

    def _exchange_by_refitting(self, labels: Integers, temperatures: Floats, rng: np.random.Generator) -> Solution:
        """The exchange for other local models.

        With very many units, a few move between refits, so a pass stays linear.
        """
        units = np.arange(len(labels))
        unit_sizes = self.unit_sizes
        n_refits = self.n_clusters
        done = 0
        losses = self.losses(labels, range(self.n_clusters), rng)
        best = Solution(labels, float(losses[units, labels].sum()))
        for done, temperature in enumerate(temperatures, 1):
            shaken = temperature * rng.gumbel(size=losses.shape)
            for part in np.array_split(rng.permutation(units), min(_REFITS_PER_PASS, len(units))):
                moved = reassign(losses - shaken, labels, unit_sizes, self.least, part)
                touched = np.union1d(labels[moved != labels], moved[moved != labels]).tolist()
                if touched and not self.is_late:
                    labels = moved
                    n_refits = n_refits + len(touched)
                    losses[:, touched] = self.losses(labels, touched, rng)
            value = float(losses[units, labels].sum())
            if value < best.value * (1 - 1e-10) or (temperature and done == np.count_nonzero(temperatures)):
                best = Solution(labels, value)
            elif temperature == 0 or self.is_late:
                break
        return replace(best, work=(n_refits / self.n_clusters + 3 * done) * self.work_per_pass)

    def polished(self, solution: Solution, work: float, rng: np.random.Generator) -> Solution:
        """Try single moves, each judged after refitting both clusters, for as many whole passes as `work` allows.

        A unit attracts its own cluster's fit, so in a small cluster its loss alone would never move it.
        """
        n_passes = int(work / (len(solution.labels) * self.work_per_pass))
        if self.is_quadratic or not n_passes:
            return solution
        labels = solution.labels.copy()
        unit_sizes = self.unit_sizes

        def cost(is_member: Mask) -> float:
            return float(self.losses_from(np.flatnonzero(self.of_rows(is_member)), rng)[is_member].sum())

        costs = np.array([cost(labels == k) for k in range(self.n_clusters)])
        for _ in range(n_passes):
            before = labels.copy()
            for unit, own in enumerate(before):
                if unit_sizes[labels == own].sum() - unit_sizes[unit] < self.least or self.is_late:
                    continue
                is_unit = np.arange(len(labels)) == unit
                # The unit's own cluster is refitted without it, and every other one with it.
                changed = np.array([cost((labels == k) ^ is_unit) for k in range(self.n_clusters)])
                rises = changed - costs
                other = min((k for k in range(self.n_clusters) if k != own), key=rises.item)
                if rises[own] + rises[other] < -1e-10 * costs.sum():
                    labels[unit] = other
                    costs[[own, other]] = changed[[own, other]]
            if np.array_equal(labels, before):
                break
        return Solution(labels, float(costs.sum())) if costs.sum() < solution.value else solution

    def descend(self, labels: Integers, rng: np.random.Generator) -> Solution:
        """Find a local optimum, by exchange where rank-one updates make that cheap, and else by batch steps."""
        return self.exchange(labels, rng) if self.is_quadratic else self.batch(labels, rng)
