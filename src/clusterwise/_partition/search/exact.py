"""A proof that a partition has the least squared error or, failing that, a valid lower bound.

It alternates branch and bound with column generation (Carbonneau, Caporossi and Hansen).
A column is a set of rows, and costs its squared error. For any price p_i of each row, no partition into K
clusters costs less than

    sum_i p_i + K min_S (cost(S) - sum_{i in S} p_i).

A linear programme over the columns known so far proposes prices, and the minimum gives a new column: by
local search where that finds one, and otherwise by branch and bound, which makes the bound valid.
"""

from functools import partial

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from clusterwise._core import clock
from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._partition.search.branching import Budget, branch_and_bound, cost_of
from clusterwise._partition.search.criterion import Criterion

_STARTS = 300
_NEW_PER_ROUND = 60
_COLUMNS_PER_ROW = 12
_TOLERANCE = 1e-8  # relative; that of the linear programs is no finer
EXACT_METHODS = ("auto", "branch_and_bound", "column_generation")
MOST_ROWS = 1000  # a proof's cost grows exponentially; beyond these two there is no hope of one
MOST_TERMS = 30
_PROOF_WORK = 2e11  # about a minute


def concentrate(rows: Floats, prices: Floats, sets: Mask) -> None:
    """Improve each set (sets, n) in place: fit it, take the rows whose error is under their price, and repeat."""
    m = rows.shape[1] - 1
    products = (rows[:, :m, None] * rows[:, None]).reshape(len(rows), -1)
    moving = np.arange(len(sets))
    for _ in range(20):
        sums = (sets[moving] @ products).reshape(-1, m, m + 1)
        coef = np.linalg.solve(sums[:, :, :m] + 1e-9 * np.eye(m), sums[:, :, m:])[:, :, 0]
        wanted = (rows[:, m] - coef @ rows[:, :m].T) ** 2 < prices
        has_changed = (wanted != sets[moving]).any(axis=1)
        sets[moving] = wanted
        moving = moving[has_changed]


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
        options = {"node_limit": 50, "time_limit": seconds}
        found = milp(self.costs[usable], constraints=cover, integrality=1, bounds=Bounds(0, 1), options=options)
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


def prove(criterion: Criterion, hint: Integers, method: str, rng: np.random.Generator) -> tuple[Integers, float, bool]:
    """The best partition from a good one, a lower bound on every partition, and whether the two agree."""
    sample = criterion.sample
    K = criterion.n_clusters
    order = _hard_rows_first(criterion, hint, rng)
    rows = (np.column_stack([with_ones(sample.Z), sample.y]) * np.sqrt(sample.weight)[:, None])[order].copy()
    budget = Budget(_PROOF_WORK if np.isinf(criterion.deadline) else np.inf, criterion.deadline)
    cost = partial(cost_of, rows, np.empty(0), n_clusters=K)
    labels = hint[order]
    bound = cost(labels) if K == 1 else 0.0

    def is_complete() -> bool:
        return bool(bound >= cost(labels) * (1 - 10 * _TOLERANCE) - 1e-10)

    # Each step has a share of what is left. Column generation can leave a duality gap, which branching closes.
    plans = {"auto": [(_branch, 0.1), (generate_columns, 0.6)], "column_generation": [(generate_columns, 0.8)]}
    for step, share in [*plans.get(method, ()), (_branch, 1.0)]:
        if not is_complete():
            found, lower = step(rows, K, labels, criterion.least, budget.part(share), rng)
            labels = min(labels, found, key=cost)
            bound = min(max(lower, bound), cost(labels))
    return labels[np.argsort(order)], bound, is_complete()


def _branch(
    rows: Floats, n_clusters: int, labels: Integers, least: int, budget: Budget, rng: np.random.Generator
) -> tuple[Integers, float]:
    """If the whole problem is too large, the optima of separate blocks of rows add up to a lower bound."""
    reach = branch_and_bound(rows, n_clusters, labels, budget.part(0.7), least)
    if reach.first == 0:
        return reach.labels, reach.cost
    lower = reach.cost
    end = reach.first
    block = max(len(rows) - reach.first, 1)
    while end > 0 and not budget.is_spent:
        reach = branch_and_bound(rows[:end], n_clusters, labels[:end], budget.part(min(block / end, 1)))
        lower = lower + reach.cost
        end = min(reach.first, end - 1)
    return labels, lower


def _hard_rows_first(criterion: Criterion, labels: Integers, rng: np.random.Generator) -> Integers:
    """Alternate between the clusters, each from its largest error down, so that wrong branches are pruned early."""
    losses = criterion.losses(labels, range(criterion.n_clusters), rng)
    own = losses[np.arange(len(labels)), labels]
    turn = np.empty(len(labels))
    for k in range(criterion.n_clusters):
        members = np.flatnonzero(labels == k)
        turn[members[np.argsort(-own[members].round(10), kind="stable")]] = np.arange(len(members)) / len(members)
    return np.argsort(turn, kind="stable")
