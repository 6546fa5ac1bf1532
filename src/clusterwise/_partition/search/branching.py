"""Repetitive branch and bound (Carbonneau, Caporossi and Hansen).

A cluster's squared error is at least the sum of those of its parts. So the optimum of the rows not yet
placed bounds what they will add, and the problem is solved for the last row, the last two, and so on.
"""

from dataclasses import dataclass

import numpy as np

from clusterwise._core import clock
from clusterwise._core.compiled import kernel
from clusterwise._core.parallel import stop_if_abandoned
from clusterwise._core.types import Floats, Integers
from clusterwise._partition.search.criterion import WORK_PER_CALL


@dataclass
class Budget:
    work: float
    deadline: float
    parent: "Budget | None" = None

    @property
    def is_spent(self) -> bool:
        stop_if_abandoned()
        return self.work <= 0 or clock.now() > self.deadline

    def spend(self, work: float) -> None:
        self.work -= work
        if self.parent is not None:
            self.parent.spend(work)

    def part(self, share: float) -> "Budget":
        now = clock.now()
        return Budget(share * self.work, now + share * (self.deadline - now), self)


@kernel
def add_row(old: Floats, new: Floats, row: Floats, spare: Floats) -> float:
    """Rotate a weighted row [z, y] into a triangular factor, without square roots, and return the error it adds."""
    m = len(old)
    weight = 1.0
    for j in range(m + 1):
        spare[j] = row[j]
    for j in range(m):
        x = spare[j]
        pivot = old[j, j]
        x = 0.0 if pivot == 0 and abs(x) < 1e-9 else x  # the rounding that a collinear column leaves
        grown = pivot + weight * x * x
        keep, take = (pivot / grown, weight * x / grown) if grown > 0 else (1.0, 0.0)
        new[j, j] = grown
        weight = weight * keep
        for other in range(j + 1, m + 1):
            new[j, other] = keep * old[j, other] + take * spare[other]
            spare[other] -= x * old[j, other]
    return weight * spare[m] ** 2


@kernel
def cost_of(rows: Floats, prices: Floats, labels: Integers, n_clusters: int) -> float:
    """The label `n_clusters` leaves a row out, at its price."""
    m = rows.shape[1] - 1
    old = np.zeros((n_clusters, m, m + 1))
    new = np.zeros((m, m + 1))
    spare = np.empty(m + 1)
    cost = 0.0
    for i, k in enumerate(labels):
        if k == n_clusters:
            cost += prices[i]
            continue
        cost += add_row(old[k], new, rows[i], spare)
        for j in range(m):
            for other in range(m + 1):
                old[k, j, other] = new[j, other]
    return cost


@kernel
def _branch(
    rows: Floats,
    prices: Floats,
    bounds: Floats,
    least: int,
    factors: Floats,
    path: Integers,
    costs: Floats,
    sizes: Integers,
    best: Integers,
    best_cost: float,
    depth: int,
    most_nodes: int,
) -> tuple[float, int, int]:
    """Go on with a depth-first search. Returns the best cost, the depth reached (-1 at the end) and the nodes."""
    n = len(rows)
    n_clusters = len(factors)
    spare = np.empty(rows.shape[1])
    n_choices = n_clusters + (len(prices) > 0)
    n_nodes = 0
    while depth >= 0 and n_nodes < most_nodes:
        k = path[depth] + 1
        # Clusters are opened in order, as the other orders only rename them.
        if k == n_choices or (0 < k < n_clusters and sizes[k - 1] == 0):
            depth -= 1
            if depth >= 0:
                sizes[path[depth]] -= 1
            continue
        path[depth] = k
        n_nodes = n_nodes + 1
        if k == n_clusters:
            cost = costs[depth] + prices[depth]
        else:
            cost = costs[depth] + add_row(factors[k, sizes[k]], factors[k, sizes[k] + 1], rows[depth], spare)
        if cost + bounds[depth + 1] >= best_cost - 1e-11:
            continue
        lacking = 0
        for other in range(n_clusters if least else 0):
            lacking += max(least - sizes[other] - (other == k), 0)
        if lacking > n - 1 - depth:
            continue
        if depth == n - 1:
            best_cost = cost
            for i in range(n):
                best[i] = path[i]
        else:
            sizes[k] = sizes[k] + 1
            depth = depth + 1
            costs[depth] = cost
            path[depth] = -1
    return best_cost, depth, n_nodes


@dataclass(frozen=True)
class Reach:
    """The optimum `cost` of the rows from `first` on, and the best `labels` known for them."""

    first: int
    cost: float
    labels: Integers


def branch_and_bound(
    rows: Floats, n_clusters: int, hint: Integers, budget: Budget, least: int = 0, prices: Floats | None = None
) -> Reach:
    """Solve ever longer tails of the weighted rows [z, y], until all are solved or the budget is spent.

    `hint` is a good labelling. Only the whole problem must have `least` rows in each cluster. With `prices`, a
    row may stay out of every cluster.
    """
    n = len(rows)
    m = rows.shape[1] - 1
    prices = np.empty(0) if prices is None else prices
    bounds = np.zeros(n + 1)
    reach = Reach(n, 0.0, np.empty(0, np.int64))
    factors = np.zeros((n_clusters, n + 1, m, m + 1))
    node_work = 20 + 5 * m * m
    for first in range(n - 1, -1, -1):
        tail = slice(first, None)
        fewest = least if first == 0 else 0
        options = [hint[tail].copy(), *(np.append(k, reach.labels) for k in range(n_clusters + (len(prices) > 0)))]
        options = [each for each in options if np.bincount(each, minlength=n_clusters)[:n_clusters].min() >= fewest]
        costs = [cost_of(rows[tail], prices[tail], each, n_clusters) for each in options]
        cost, best = min(costs), options[np.argmin(costs)]
        stack = factors, np.full(n - first, -1), np.zeros(n - first), np.zeros(n_clusters + 1, np.int64)
        depth = 0
        while depth >= 0:
            if budget.is_spent:
                return reach
            problem = rows[tail], prices[tail], bounds[tail], fewest
            cost, depth, n_nodes = _branch(*problem, *stack, best, cost, depth, int(WORK_PER_CALL / node_work))
            budget.spend(n_nodes * node_work + 1e5)
        bounds[first] = cost
        reach = Reach(first, cost, best)
    return reach
