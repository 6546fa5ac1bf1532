"""The terms that the search can put into the model. Each makes one number of a row, of about unit variance."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from clusterwise._auto.readable.effects import Axis
from clusterwise._auto.readable.source import Source
from clusterwise._core.types import Floats
from clusterwise._data.calendar import YEAR

YEAR_POINTS = np.linspace(0, YEAR, 37)  # every ten days, so a broken line stays within 0.4% of the yearly wave
OPEN = (-np.inf, np.inf)


def _within(values: Floats, ends: tuple[float, float]) -> Floats:
    return values if ends == OPEN else np.clip(values, *ends)


@dataclass(frozen=True)
class Constant:
    def __call__(self, X: Floats) -> Floats:
        return np.ones(len(X))


@dataclass(frozen=True)
class Slope:
    """A number's distance from its `mean`, which a gap is taken for. It stops changing at its `ends`."""

    column: int
    mean: float
    scale: float
    ends: tuple[float, float] = OPEN

    def __call__(self, X: Floats) -> Floats:
        distance = (_within(X[:, self.column], self.ends) - self.mean) * self.scale
        distance[np.isnan(distance)] = 0
        return distance

    def slope_above(self, value: float) -> float:
        return self.scale if self.ends[0] <= value < self.ends[1] else 0.0


@dataclass(frozen=True)
class Word(Slope):
    """Whether a name has a word, less the share of rows that do."""


@dataclass(frozen=True)
class Knot:
    """How far a number lies beyond `at`, on the `side` (1 or -1) where fewer rows are."""

    column: int
    at: float
    side: int
    mean: float
    scale: float
    ends: tuple[float, float] = OPEN

    def slope_above(self, value: float) -> float:
        is_beyond = (value >= self.at) == (self.side > 0) and self.ends[0] <= value < self.ends[1]
        return self.side * self.scale if is_beyond else 0.0

    def __call__(self, X: Floats) -> Floats:
        values = _within(X[:, self.column], self.ends)
        return np.maximum(self.side * (np.where(np.isnan(values), self.mean, values) - self.at), 0) * self.scale


@dataclass(frozen=True)
class Flag:
    """Whether a source has one of its `known` levels, less the `share` of rows that do. An unknown level gives 0.

    The flags of one source are kept or dropped together, unless they stand `alone`.
    """

    source: Source
    level: float
    share: float
    known: tuple[float, ...]
    scale: float = 1.0
    alone: bool = False

    def __call__(self, X: Floats) -> Floats:
        values = self.source(X)
        return ((values == self.level) - self.share * np.isin(values, self.known, kind="sort")) * self.scale


@dataclass(frozen=True)
class Wave:
    """A cosine with `turns` cycles a year, or with a `lag` of a quarter turn a sine, as a broken line."""

    column: int
    turns: int
    lag: float

    @property
    def heights(self) -> Floats:
        return np.sqrt(2) * np.cos(2 * np.pi * (self.turns * YEAR_POINTS / YEAR - self.lag))

    def __call__(self, X: Floats) -> Floats:
        return np.nan_to_num(np.interp(Source(self.column, "day_of_year")(X), YEAR_POINTS, self.heights))


@dataclass(frozen=True, eq=False)
class LevelMean:
    """The mean of an input's term in the row's cell of the `axis`, which takes up what the two have in common.

    For a level that is unknown, the row's own value is the best guess, where the model `may_guess`.
    """

    axis: Axis
    of: Slope | Flag
    means: Floats
    may_guess: bool

    def __call__(self, X: Floats) -> Floats:
        means = self.means[self.axis.cells(X)]
        return np.where(np.isnan(self.axis.source(X)), self.of(X), means) if self.may_guess else means


Term = Constant | Slope | Knot | Flag | Wave | LevelMean


def column_of(term: Term) -> int | None:
    if isinstance(term, Constant):
        return None
    if isinstance(term, LevelMean):
        return term.axis.source.column
    return term.source.column if isinstance(term, Flag) else term.column


@dataclass(frozen=True)
class Placed:
    """A term that counts in one region of the rows. Region 0 is all of them."""

    term: Term
    region: int = 0

    @property
    def is_intercept(self) -> bool:
        return isinstance(self.term, Constant)

    @property
    def is_level(self) -> bool:
        """One of the flags that are kept or dropped together."""
        return self.region == 0 and isinstance(self.term, Flag) and not self.term.alone

    @property
    def family(self) -> Hashable:
        """Terms of one family are expected to have coefficients of about one size, so they share a penalty."""
        if self.is_intercept:
            return "intercepts"
        if self.region:
            return "changes"
        if isinstance(self.term, Flag) and self.is_level:
            return self.term.source
        if isinstance(self.term, Word):
            return "words"
        if isinstance(self.term, LevelMean):
            return "level means"
        if isinstance(self.term, Knot | Wave):
            return type(self.term).__name__, self.term.column
        return "slopes"
