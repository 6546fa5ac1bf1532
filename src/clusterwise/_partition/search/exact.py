"""A proof that a partition has the least squared error or, failing that, a valid lower bound."""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Floats, Integers
from clusterwise._partition.search.branching import Budget, branch_and_bound, cost_of
from clusterwise._partition.search.columns import generate_columns
from clusterwise._partition.search.criterion import Criterion

EXACT_METHODS = ("auto", "branch_and_bound", "column_generation")
MOST_ROWS = 1000  # a proof's cost grows exponentially; beyond these two there is no hope of one
MOST_TERMS = 30
_DEFAULT_WORK = 2e11  # about a minute
_GAP = 1e-7  # relative; the tolerance of the linear programs is no finer


@dataclass(frozen=True)
class Proof:
    labels: Integers
    value: float
    lower_bound: float

    @property
    def is_complete(self) -> bool:
        return self.lower_bound >= self.value * (1 - _GAP) - 1e-10


def prove(criterion: Criterion, labels: Integers, method: str, rng: np.random.Generator) -> Proof:
    """Start from a good partition. Column generation can leave a duality gap, which branch and bound closes."""
    sample = criterion.sample
    K = criterion.n_clusters
    order = _hard_rows_first(criterion, labels, rng)
    rows = np.ascontiguousarray(
        (np.column_stack([with_ones(sample.Z), sample.y]) * np.sqrt(sample.weight)[:, None])[order]
    )
    budget = Budget(_DEFAULT_WORK if np.isinf(criterion.deadline) else np.inf, criterion.deadline)
    value = cost_of(rows, np.empty(0), labels[order], K)
    proof = Proof(labels[order], value, value if K == 1 else 0.0)
    plans = {
        "auto": [("branch", 0.1), ("columns", 0.6)],
        "branch_and_bound": [],
        "column_generation": [("columns", 0.8)],
    }
    for step, share in [*plans[method], ("branch", 1.0)]:
        if proof.is_complete:
            break
        if step == "columns":
            found, lower = generate_columns(rows, K, proof.labels, criterion.least, budget.part(share), rng)
        else:
            found, lower = _branch(rows, K, proof.labels, criterion.least, budget.part(share))
        value = cost_of(rows, np.empty(0), found, K)
        found, value = (found, value) if value < proof.value else (proof.labels, proof.value)
        proof = Proof(found, value, min(max(lower, proof.lower_bound), value))
    return Proof(proof.labels[np.argsort(order)], proof.value, proof.lower_bound)


def _branch(rows: Floats, n_clusters: int, labels: Integers, least: int, budget: Budget) -> tuple[Integers, float]:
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
