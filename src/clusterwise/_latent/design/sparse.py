"""Cross-products of terms that are mostly flags of levels, at the cost of the few flags that each row raises."""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.compiled import kernel
from clusterwise._core.types import Floats, Integers

_LEAST_TERMS = 40  # with fewer, the dense loop is quick whatever they hold
_MOST_FILLED = 0.2  # of the cells: a scattered product costs about twenty dense ones


@dataclass(frozen=True)
class SparseTerms:
    """A matrix (m, n) as each term's `base`, and what is added to it. Row i's `values` begin at `starts[i]`."""

    base: Floats
    starts: Integers
    terms: Integers
    values: Floats

    @classmethod
    def of(cls, A: Floats) -> "SparseTerms | None":
        """None where it would save nothing."""
        if len(A) < _LEAST_TERMS:
            return None
        lowest = A.min(axis=1, keepdims=True)
        base = np.where((lowest == A).mean(axis=1, keepdims=True) > 0.5, lowest, 0.0)
        differs = base != A
        if differs.mean() > _MOST_FILLED:
            return None
        rows, terms = np.nonzero(differs.T)
        starts = np.searchsorted(rows, np.arange(A.shape[1] + 1))
        return cls(base[:, 0], starts, terms.copy(), A[terms, rows] - base[terms, 0])

    def grams(self, mass: Floats) -> Floats:
        """(K, m, m), under each row of `mass` (K, n)."""
        return _grams(self.base, self.starts, self.terms, self.values, np.ascontiguousarray(mass))


@kernel
def _grams(base: Floats, starts: Integers, terms: Integers, values: Floats, mass: Floats) -> Floats:
    m = len(base)
    grams = np.zeros((len(mass), m, m))
    for k in range(len(mass)):
        gram = grams[k]
        sums = base * (mass[k].sum() / 2)
        for i in range(mass.shape[1]):
            for a in range(starts[i], starts[i + 1]):
                weighted = mass[k, i] * values[a]
                sums[terms[a]] += weighted
                for b in range(starts[i], starts[i + 1]):
                    gram[terms[a], terms[b]] += weighted * values[b]
        for a in range(m):
            for b in range(m):
                gram[a, b] += base[a] * sums[b] + sums[a] * base[b]
    return grams
