"""The search's answer: terms and tables, with their coefficients and penalties."""

from dataclasses import dataclass

import numpy as np

from clusterwise._auto.readable.effects import Table
from clusterwise._auto.search.regions import Tree
from clusterwise._auto.search.terms import OPEN, Knot, Placed, Slope
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.conditions import Path, segment_of
from clusterwise._parts.loss import Loss


def values_of(terms: list[Placed], contains: Mask, X: Floats, segment: Integers) -> Floats:
    """(terms, n). `contains` (regions, segments) says which segments make up each region."""
    values = np.empty((len(terms), len(X)))
    for own, placed in zip(values, terms, strict=True):
        own[:] = placed.term(X)
        if placed.region:
            own *= contains[placed.region][segment]
    return values


@dataclass(frozen=True)
class Piece:
    """The rows that meet any of `paths` get the equation of one `leaf` of the search, less that of any `other_leaf`."""

    paths: tuple[Path, ...]
    leaf: int
    other_leaf: int | None = None


@dataclass(frozen=True)
class Estimate:
    """A row's score is `start`, plus its terms' values times `coef`, plus its cell of each table.

    It is all that a fit of the same numbers to more rows needs. `noise` and the penalties count rows of `unit_weight`,
    `censoring` has the bounds that the loss is fitted through, and `monotone` gives a column's sign.
    The `rules` are those of the search's leaves, which are printed as `segments` and as `interactions` within them.
    """

    rules: list[tuple[Path, ...]]
    segments: list[Piece]
    interactions: list[Piece]
    contains: Mask
    terms: list[Placed]
    coef: Floats
    penalties: Floats
    tables: list[Table]
    table_penalties: Floats
    start: float
    loss: Loss
    censoring: Bounds
    noise: float
    unit_weight: float
    monotone: dict[int, int]
    tree: Tree | None = None

    @property
    def curved(self) -> set[int]:
        terms = [placed.term for placed in self.terms]
        return {
            term.column for term in terms if isinstance(term, Knot) or (isinstance(term, Slope) and term.ends != OPEN)
        }

    def values(self, X: Floats) -> Floats:
        return values_of(self.terms, self.contains, X, segment_of(self.rules, X))
