"""The important features and their partial dependence. Effects and heights are on the link's scale."""

from dataclasses import dataclass, replace

from clusterwise._core.types import Floats, Integers


@dataclass(frozen=True)
class Contrast:
    """The mean `effect` of moving a column from `low` to `high`, and the mean `predictions` at the two.

    Nine rows in ten have an effect within the `spread`.
    """

    low: float
    high: float
    effect: float
    predictions: tuple[float, float]
    spread: tuple[float, float]


@dataclass(frozen=True)
class Profile:
    """At each of a column's `values`: the share of the rows, and the mean score's distance from its average.

    `by_segment` (K, values) is the mean prediction's distance from the segment's mean target, and NaN where the
    segment has no rows. Each has its standard errors.
    """

    values: Floats
    shares: Floats
    heights: Floats
    errors: Floats
    by_segment: Floats
    segment_errors: Floats


@dataclass(frozen=True)
class Driver:
    """A segment in which the column hardly varies has no contrast. Only the strongest drivers have a `profile`.

    One that `turns` goes both up and down, and its contrast is between the extremes.
    """

    column: int
    contrast: Contrast
    by_segment: tuple[Contrast | None, ...]
    moves_with: tuple[int, ...]
    turns: bool
    profile: Profile | None

    def reordered(self, order: Integers) -> "Driver":
        old = self.profile
        profile = old and replace(old, by_segment=old.by_segment[order], segment_errors=old.segment_errors[order])
        return replace(self, by_segment=tuple(self.by_segment[k] for k in order), profile=profile)


@dataclass(frozen=True)
class Place:
    """What the `columns` that say where a row is add to its score, in cells between these edges of the first two."""

    columns: tuple[int, ...]
    longitudes: Floats
    latitudes: Floats
    heights: Floats


@dataclass(frozen=True)
class Drivers:
    """`importances` are the columns' shares of the mean absolute Shapley values. They order the `strongest`."""

    importances: Floats
    strongest: tuple[Driver, ...]
    place: Place | None

    def reordered(self, order: Integers) -> "Drivers":
        return replace(self, strongest=tuple(driver.reordered(order) for driver in self.strongest))
