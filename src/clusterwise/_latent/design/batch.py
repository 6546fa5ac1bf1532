"""Rows in the form that the likelihood reads, and the sources that sum a function over them."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Protocol

import numpy as np

from clusterwise._core.compiled import kernel
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._parts.grams import weighted_grams

_LEAST_TERMS = 40  # for sparse cross-products; with fewer, the dense loop is quick anyway
_MOST_FILLED = 0.2  # share of nonzero cells, as a sparse product costs about twenty dense ones


@dataclass(frozen=True)
class Batch:
    """Some rows, which lie along the last axis. A unit, which has one class, is a row or a run of rows.

    `A` holds the scaled terms and, for the Gaussian family, the targets minus the offset below them. `G` (units, c)
    holds the concomitant terms and a column of ones. Units begin at `starts`, and choice sets at `set_starts`.
    `known` is a unit's class, or -1. `W` holds the terms that have random effects. `cells` has the rows' levels in each
    column with shrunken effects. `answered` (target columns, n) is False where y is a placeholder. In a model of items
    without inputs, `answers` (levels, units) counts each unit's answers.
    """

    A: Floats
    y: Floats
    offset: Floats | float
    weight: Floats
    G: Floats
    unit_weight: Floats
    starts: Integers | None = None
    known: Integers | None = None
    W: Floats | None = None
    set_starts: Integers | None = None
    cells: tuple[Integers, ...] = ()
    sampling_weight: Floats | None = None  # of each unit
    answered: Mask | None = None
    answers: Floats | None = None

    def __len__(self) -> int:
        return len(self.weight)

    def total(self, function: Callable[["Batch"], Any]) -> Any:
        return function(self)

    @cached_property
    def total_weight(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def unit_sizes(self) -> Integers:
        return np.ones(len(self), np.int64) if self.starts is None else np.diff(self.starts, append=len(self))

    @cached_property
    def copies(self) -> Floats:
        """How often each row occurs in its unit."""
        return self.weight / self.of_rows(self.unit_weight)

    def of_units(self, values: Floats) -> Floats:
        """Each unit's sum of the rows' values."""
        return values if self.starts is None else np.add.reduceat(values * self.copies, self.starts, axis=-1)

    def of_rows(self, values: Floats) -> Floats:
        """Each row's copy of its unit's value."""
        return values if self.starts is None else np.repeat(values, self.unit_sizes, axis=-1)

    def row_mass(self, unit_mass: Floats) -> Floats:
        """(K, n): each row's weight in each class, from the units'."""
        return np.ascontiguousarray(unit_mass if self.starts is None else self.of_rows(unit_mass) * self.copies)

    @cached_property
    def _sparse(self) -> tuple[Floats, Integers, Integers, Floats] | None:
        """A as each term's base value and the sparse differences from it, if it is mostly scaled indicators."""
        if len(self.A) < _LEAST_TERMS:
            return None
        lowest = self.A.min(axis=1, keepdims=True)
        base = np.where((lowest == self.A).mean(axis=1, keepdims=True) > 0.5, lowest, 0.0)
        differs = base != self.A
        if differs.mean() > _MOST_FILLED:
            return None
        rows, terms = np.nonzero(differs.T)
        starts = np.searchsorted(rows, np.arange(len(self) + 1))
        return base[:, 0], starts, terms.copy(), self.A[terms, rows] - base[terms, 0]

    def grams(self, mass: Floats, n_terms: int) -> Floats:
        """The cross-products of the first `n_terms` rows of A, weighted by each row of `mass` (K, n)."""
        if self._sparse is None:
            return weighted_grams(self.A[:n_terms], mass)
        return _sparse_grams(*self._sparse, np.ascontiguousarray(mass))[:, :n_terms, :n_terms]

    @cached_property
    def random_products(self) -> tuple[Floats, Floats, Floats]:
        """Each unit's number of rows, W'W (q, q, units) and W'A (q, m, units). No parameter changes them."""
        assert self.W is not None
        W = self.W[:, None]
        return self.of_units(np.ones(len(self))), self.of_units(W * self.W), self.of_units(W * self.A)


class BatchSource(Protocol):
    """One batch, several in memory, or a stream of them."""

    @property
    def total_weight(self) -> float: ...

    def total(self, function: Callable[[Batch], Any]) -> Any:
        """The sum of the function over all the batches."""


@dataclass(frozen=True)
class InMemory:
    batches: Sequence[Batch]

    def total(self, function: Callable[[Batch], Any]) -> Any:
        return reduce(operator.add, map(function, self.batches))

    @cached_property
    def total_weight(self) -> float:
        return sum(batch.total_weight for batch in self.batches)


@kernel
def _sparse_grams(base: Floats, starts: Integers, terms: Integers, values: Floats, mass: Floats) -> Floats:
    """The differences of row i from the `base` begin at `starts[i]` in `terms` and `values`."""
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
