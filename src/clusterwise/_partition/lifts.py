"""What a column of many levels says about a row's cluster, beyond what the allocation learns from the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._parts.level_effects import level_codes

_PRIOR_ROWS = np.logspace(-1, 5, 19)[:, None, None]
_LEAST_EVIDENCE = 3.0  # as the log of a Bayes factor


@dataclass(frozen=True)
class Lifts:
    """A factor (levels + 1, K) on each membership. Those of an unknown level, the last, are 1."""

    column: int
    factors: Floats

    def reordered(self, order: Integers) -> "Lifts":
        return replace(self, factors=self.factors[:, order])


def lifted(membership: Floats, lifts: Sequence[Lifts], X: Floats) -> Floats:
    for each in lifts:
        membership = membership * each.factors[level_codes(X[:, each.column], len(each.factors) - 1)]
        membership /= membership.sum(axis=1, keepdims=True)
    return membership


def fit_lifts(rows: Rows, columns: Sequence[int], labels: Integers, membership: Floats) -> tuple[Lifts, ...]:
    """Each level's shares of the clusters are drawn toward the expected ones, as firmly as the evidence asks."""
    weight = rows.weight_in_observations
    found: list[Lifts] = []
    for j in columns:
        codes = level_codes(rows.X[:, j], rows.n_levels[j])
        observed, expected = (
            np.column_stack([sums_by(codes, weight * share, rows.n_levels[j] + 1) for share in shares.T])
            for shares in (np.eye(membership.shape[1])[labels], lifted(membership, found, rows.X))
        )
        sizes = observed.sum(axis=1, keepdims=True)
        priors = _PRIOR_ROWS * (expected + 1e-6) / (expected + 1e-6).sum(axis=1, keepdims=True)
        evidences = (gammaln(priors + observed) - gammaln(priors)).sum(axis=(1, 2))
        evidences -= (gammaln(_PRIOR_ROWS + sizes) - gammaln(_PRIOR_ROWS)).sum(axis=(1, 2))
        if evidences.max() > evidences[-1] + _LEAST_EVIDENCE:
            prior = priors[np.argmax(evidences)]
            factors = (observed + prior) / (expected + prior)
            factors[-1] = 1
            found.append(Lifts(j, factors))
    return tuple(found)
