"""The default predictor: the readable model, and a correction for what it leaves."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterwise._auto.correction.model import Correction
from clusterwise._auto.description.summary import with_readable_model
from clusterwise._auto.readable import Readable
from clusterwise._auto.segment_statistics import SegmentStatistics
from clusterwise._auto.shapley import shapley_values
from clusterwise._auto.winsorising import Winsoriser
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.conditions import Path, columns_of
from clusterwise._parts.linear import Linear
from clusterwise._parts.links import LOG, in_target_units
from clusterwise._parts.loss import Loss
from clusterwise._parts.model import SPARE_WIDTH, HeldOutPredictions, Model


@dataclass(frozen=True)
class Auto(Model):
    """A fold's model has no `portrait`. With `caps`, the slopes were fitted to winsorised targets."""

    readable: Readable
    correction: Correction | None
    portrait: SegmentStatistics = None  # type: ignore[assignment]
    caps: Winsoriser | None = None

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.readable.design

    @property
    def bounds(self) -> Bounds:  # type: ignore[override]
        return self.readable.bounds

    @property
    def equations(self) -> list[Linear]:
        return [self._on_design(self.readable.equation(segment.conditions)) for segment in self.readable.segments]

    def _on_design(self, equation: Linear) -> Linear:
        """A logarithm is no input column, so like a curve it has no place among these coefficients."""
        return Linear(equation.coef[: len(self.design)], equation.intercept)

    @property
    def is_refinable(self) -> bool:
        """A file of an earlier format holds no penalties."""
        return self.readable.terms[0].penalty is not None

    @property
    def rules(self) -> list[tuple[Path, ...]]:
        return self.readable.rules

    @property
    def used_columns(self) -> Collection[int]:
        """Those of the readable model. A correction reads no other words."""
        in_rules = (j for rule in (*self.rules, *self.readable.interactions) for j in columns_of(rule))
        return {*in_rules, *(j for term in self.readable.terms for j in term.columns)}

    @property
    def has_correction(self) -> bool:
        return self.correction is not None

    @property
    def standard_errors(self) -> list[Linear]:
        return [self._on_design(segment.errors) for segment in self.readable.segments if segment.errors]

    @property
    def stability(self) -> float | None:
        return None if self.portrait.stability is None else self.portrait.stability.index

    @property
    def importances(self) -> Floats | None:
        return None if self.portrait.drivers is None else self.portrait.drivers.importances

    @property
    def fitted_loss(self) -> Loss:
        return self.readable.loss

    @property
    def row_width(self) -> int:
        """A level is looked up, and makes no column."""
        return len(self.design.reference) + SPARE_WIDTH

    @property
    def interval_root(self) -> float:
        """The root that evens out the variance. For the gamma family the cube root also makes the errors symmetric."""
        return max(1 - self.readable.loss.power / 2, 1 / 3) if self.readable.link == LOG else 1.0

    def without_correction(self) -> "Auto":
        return replace(self, correction=None)

    def contributions(self, X: Floats, target: int, on_link: bool = False) -> Floats:
        parts = shapley_values(self.readable, self.portrait.background, X)
        if on_link:
            return np.column_stack([self.readable.score_bounds(self.score(X)), parts])
        return np.column_stack([self.predict(X), in_target_units(parts, self.readable.link)])

    def summarised(self, summary: dict[str, Any], columns: list[Column], subject: str, spread: float) -> dict[str, Any]:
        parts = () if self.correction is None else self.correction.parts
        summary = with_readable_model(summary, self.readable, self.portrait, columns, subject, spread)
        return summary | {"correction": {part.name: part.weight for part in parts}}

    def membership(self, X: Floats) -> Floats:
        return np.eye(len(self.readable.segments))[self.readable.labels(X)]

    def per_cluster(self, X: Floats) -> Floats:
        return self.readable.mean(self.readable.scores(X))

    def score(self, X: Floats) -> Floats:
        """On the link's scale, before the bounds."""
        score = self.readable.score(X)
        return score if self.correction is None else score + self.correction(self.readable, score, X)

    def predict(self, X: Floats) -> Floats:
        return self.readable.mean(self.score(X))

    def equations_alone(self, X: Floats) -> Floats:
        return self.readable.predict(X)

    def predict_held_out(self, rows: Rows) -> HeldOutPredictions:
        return replace(super().predict_held_out(rows), rules=self.rules)

    def in_own_form(self, held: HeldOutPredictions) -> HeldOutPredictions:
        if held.equations is None:  # the fold's target was constant
            return replace(held, equations=held.whole)
        return replace(held, whole=held.equations) if self.correction is None else held

    def reordered(self, order: Integers) -> "Auto":
        readable = replace(self.readable, segments=tuple(self.readable.segments[k] for k in order))
        portrait = self.portrait and self.portrait.reordered(order)
        return replace(self, readable=readable, portrait=portrait)

    def notes(self) -> list[Note]:
        notes = [] if self.caps is None else [self.caps.note()]
        if self.correction is not None:
            parts = " and ".join("a network" if part.name == "network" else part.name for part in self.correction.parts)
            remedy = "correction=None (--correction none) leaves it out"
            text = f"Predictions add a correction, from {parts}, that cannot be read. {remedy}."
            notes.append(Note(text, "housekeeping"))
        return notes
