"""The readable model, exactly as it is printed."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._auto.readable.effects import Curve, Effect
from clusterwise._core.types import Floats, Integers
from clusterwise._data.design import Design
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.conditions import Path, meets, segment_of
from clusterwise._parts.linear import Linear
from clusterwise._parts.links import Link

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Segment:
    """The rows that meet any of `paths`. `errors` holds the standard errors of the equation's numbers."""

    paths: tuple[Path, ...]
    equation: Linear
    errors: Linear | None = None
    name: str | None = None


@dataclass(frozen=True)
class Readable:
    """link(prediction) = the equation of the row's segment + the effects + the interactions, then the bounds.

    Every row meets the rule of exactly one segment. An interaction adds its equation to any row that meets its rule.
    """

    design: Design
    segments: tuple[Segment, ...]
    effects: tuple[Effect, ...]
    link: Link
    bounds: Bounds
    interactions: tuple[Segment, ...] = ()

    @property
    def rules(self) -> list[tuple[Path, ...]]:
        return [segment.paths for segment in self.segments]

    @property
    def ruled_columns(self) -> set[int]:
        """Those that a segment's rule names."""
        return {condition.column for paths in self.rules for path in paths for condition in path}

    @property
    def differing_columns(self) -> set[int]:
        """Those with a term whose coefficient is not the same in all segments."""
        coef = np.array([segment.equation.coef for segment in self.segments])
        return set(self.design.column[np.ptp(coef, axis=0) > _ROUNDING * np.abs(coef[0])].tolist())

    def labels(self, X: Floats) -> Integers:
        return segment_of(self.rules, X)

    def shared(self, X: Floats) -> Floats:
        return sum((effect(X) for effect in self.effects), np.zeros(len(X)))

    def scores(self, X: Floats) -> Floats:
        """(n, K): what each segment's equation makes of each row, effects included, on the link's scale."""
        pieces = (*self.segments, *self.interactions)
        coef = np.column_stack([piece.equation.coef for piece in pieces])
        lines = self.design.times(X, coef) + np.array([piece.equation.intercept for piece in pieces])
        shared = self.shared(X)
        for interaction, line in zip(self.interactions, lines.T[len(self.segments) :], strict=True):
            shared += meets(interaction.paths, X) * line
        return lines[:, : len(self.segments)] + shared[:, None]

    def score(self, X: Floats) -> Floats:
        return self.scores(X)[np.arange(len(X)), self.labels(X)]

    def score_beyond(self, X: Floats, edges: Floats) -> Floats:
        """What a row's score owes to lying outside `edges` (2, p). A date keeps its place in the calendar."""
        inside = np.clip(X, *edges)
        outside = np.flatnonzero((np.abs(X - inside) > 0).any(axis=1))
        excess = np.zeros(len(X))
        if len(outside):
            curves = tuple(each for each in self.effects if isinstance(each, Curve) and each.source.part == "value")
            trends = replace(self, effects=curves)
            differences = trends.scores(X[outside]) - trends.scores(inside[outside])
            excess[outside] = differences[np.arange(len(outside)), self.labels(X[outside])]
        return excess

    @property
    def score_bounds(self) -> Bounds:
        """The bounds on the link's scale."""
        low, high = (
            None if end is None else float(self.link(np.array(end))) for end in (self.bounds.low, self.bounds.high)
        )
        return Bounds(low, high)

    def mean(self, score: Floats) -> Floats:
        return self.bounds(self.link.inverse(score))

    def predict(self, X: Floats) -> Floats:
        return self.mean(self.score(X))

    def reordered(self, order: Integers) -> "Readable":
        return replace(self, segments=tuple(self.segments[k] for k in order))

    def shifted(self, step: float) -> "Readable":
        """With `step` added to every intercept."""
        segments = tuple(
            replace(segment, equation=Linear(segment.equation.coef, segment.equation.intercept + step))
            for segment in self.segments
        )
        return replace(self, segments=segments)
