"""Column generation on the set-partitioning form (Carbonneau, Caporossi and Hansen).

A column is a set of rows, and costs its squared error. For any price p_i of each row, no partition into K
clusters costs less than

    sum_i p_i + K min_S (cost(S) - sum_{i in S} p_i).

A linear programme over the columns known so far proposes prices, and the minimum gives a new column: by
local search where that finds one, and otherwise by branch and bound, which makes the bound valid.
"""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from clusterwise._core import clock
from clusterwise._core.compiled import invert, kernel
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._partition.search.branching import Budget, branch_and_bound, cost_of

_STARTS = 300
_NEW_PER_ROUND = 60
_COLUMNS_PER_ROW = 12
_TOLERANCE = 1e-8


@kernel
def concentrate(rows: Floats, prices: Floats, members: Mask) -> Floats:
    """Improve each set (sets, n) in place: fit it, take the rows whose error is under their price, and repeat.

    Returns the cost of each, minus its rows' prices.
    """
    n = len(rows)
    m = rows.shape[1] - 1
    profits = np.empty(len(members))
    labels = np.empty(n, np.int64)
    for s in range(len(members)):
        for _ in range(20):
            inverse = 1e-9 * np.eye(m)
            moments = np.zeros(m)
            for i in range(n):
                for j in range(m if members[s, i] else 0):
                    moments[j] += rows[i, j] * rows[i, m]
                    for other in range(m):
                        inverse[j, other] += rows[i, j] * rows[i, other]
            invert(inverse)
            coef = np.dot(inverse, moments)
            changed = False
            for i in range(n):
                residual = rows[i, m]
                for j in range(m):
                    residual -= rows[i, j] * coef[j]
                wanted = residual**2 < prices[i]
                changed = changed or wanted != members[s, i]
                members[s, i] = wanted
                labels[i] = 1 - wanted
            if not changed:
                break
        profits[s] = cost_of(rows, prices, labels, 1) - prices.sum()
    return profits


class _Master:
    def __init__(self, rows: Floats, n_clusters: int, labels: Integers) -> None:
        self.rows = rows
        self.n_clusters = n_clusters
        self.own = labels == np.arange(n_clusters)[:, None]
        self.costs = self.cost(self.own)
        self.columns = self.own
        self.upper = float(self.costs.sum())
        # If the given partition is optimal and the programme agrees, a row's price lies between what its
        # cluster would gain without it and what another would lose by it. Those limits steady the prices.
        changes = np.array([self.cost(own ^ np.eye(len(rows), dtype=bool)) for own in self.own]) - self.costs[:, None]
        gain = -changes[labels, np.arange(len(rows))]
        loss = np.where(self.own, np.inf, changes).min(axis=0)
        self.box = np.column_stack([np.minimum(gain, loss), np.maximum(gain, loss)])

    def cost(self, sets: Mask) -> Floats:
        return np.array([cost_of(self.rows, np.zeros(len(self.rows)), (~each).astype(np.int64), 1) for each in sets])

    def add(self, sets: Mask, prices: Floats) -> None:
        slack = self.costs - self.columns @ prices
        slack[: self.n_clusters] = -np.inf
        kept = np.sort(np.argsort(slack, kind="stable")[: _COLUMNS_PER_ROW * len(self.rows)])
        self.costs = np.append(self.costs[kept], self.cost(sets))
        self.columns = np.vstack([self.columns[kept], sets])

    def prices(self) -> tuple[Floats, float]:
        """The dual solution: the rows' prices, and the least reduced cost of a known column."""
        matrix = np.column_stack([self.columns, np.ones(len(self.columns))])
        gains = np.append(np.ones(len(self.rows)), self.n_clusters)
        found = linprog(-gains, matrix, self.costs, bounds=[*self.box, (None, 0)], options={"presolve": False})
        return found.x[:-1], float(found.x[-1])

    def best_partition(self, least: int, seconds: float) -> Integers:
        usable = self.columns.sum(axis=1) >= least
        columns = self.columns[usable]
        wanted = np.append(np.ones(len(self.rows)), self.n_clusters)
        cover = LinearConstraint(np.vstack([columns.T, np.ones(len(columns))]), wanted, wanted)
        found = milp(
            self.costs[usable],
            constraints=cover,
            integrality=1,
            bounds=Bounds(0, 1),
            options={"node_limit": 50, "time_limit": seconds},
        )
        return (self.own if found.x is None else columns[found.x > 0.5]).argmax(axis=0)


def generate_columns(
    rows: Floats, n_clusters: int, labels: Integers, least: int, budget: Budget, rng: np.random.Generator
) -> tuple[Integers, float]:
    """The best partition among the columns found, and a lower bound on every partition."""
    master = _Master(rows, n_clusters, labels)
    n = len(rows)
    lower = 0.0
    scale = master.upper + 1e-12
    boxed = True
    centre = None
    while not budget.is_spent and lower < master.upper - _TOLERANCE * scale:
        prices, floor = master.prices()
        budget.spend(3e6 + 3000.0 * master.columns.size)
        centre = prices if centre is None else (centre + prices) / 2
        seeds = rng.random((_STARTS, n)).argsort(axis=1) < rows.shape[1] - 1
        sets = np.vstack([seeds, master.columns[np.argsort(master.costs - master.columns @ prices)[:n]]])
        sets = np.vstack([sets, sets])
        # Columns with a negative reduced cost at the recent mean of the prices tend to stay useful.
        concentrate(rows, centre, sets[: len(sets) // 2])
        concentrate(rows, prices, sets[len(sets) // 2 :])
        sets = np.unique(sets, axis=0)
        reduced = master.cost(sets) - sets @ prices
        order = np.argsort(reduced, kind="stable")
        new = sets[order[reduced[order] < floor - _TOLERANCE * scale / 10][:_NEW_PER_ROUND]]
        if not len(new):
            by_price = np.argsort(-prices, kind="stable")
            hint = (~sets[order[0]][by_price]).astype(np.int64)
            reach = branch_and_bound(rows[by_price], 1, hint, budget, prices=prices[by_price])
            if reach.first > 0:
                break
            cheapest = reach.cost - prices.sum()
            lower = max(lower, float(prices.sum() + n_clusters * min(cheapest, 0)))
            if cheapest < floor - _TOLERANCE * scale / 10:
                new = (reach.labels == 0)[np.argsort(by_price)][None]
            elif boxed:
                boxed = False
                master.box = np.column_stack([np.full(n, -scale), np.full(n, scale)])
            else:
                break
        master.add(new, prices)
    if budget.is_spent or lower >= master.upper - _TOLERANCE * scale:
        return labels, lower
    return master.best_partition(least, max(budget.deadline - clock.now(), 0.01)), lower
