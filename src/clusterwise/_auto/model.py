"""The default predictor: the readable model, and a correction for what it leaves."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._auto.correction.model import Correction
from clusterwise._auto.readable.model import Readable
from clusterwise._auto.search.estimate import Estimate
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._data.design import Design
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.conditions import Path
from clusterwise._parts.linear import Linear
from clusterwise._parts.model import HeldPredictions, Model


@dataclass(frozen=True)
class Auto(Model):
    """`estimate` is what the readable model was assembled from, and is kept so that more rows can refine it."""

    readable: Readable
    correction: Correction | None
    estimate: Estimate

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.readable.design

    @property
    def bounds(self) -> Bounds:  # type: ignore[override]
        return self.readable.bounds

    @property
    def equations(self) -> list[Linear]:
        return [segment.equation for segment in self.readable.segments]

    @property
    def rules(self) -> list[tuple[Path, ...]]:
        return self.readable.rules

    def membership(self, X: Floats) -> Floats:
        return np.eye(len(self.readable.segments))[self.readable.labels(X)]

    def per_cluster(self, X: Floats) -> Floats:
        return self.readable.mean(self.readable.scores(X))

    def score(self, X: Floats) -> Floats:
        """On the link's scale, before the bounds."""
        return self.readable.score(X) if self.correction is None else self.correction.score(self.readable, X)

    def predict(self, X: Floats) -> Floats:
        return self.readable.mean(self.score(X))

    def equations_alone(self, X: Floats) -> Floats:
        return self.readable.predict(X)

    def in_own_form(self, held: HeldPredictions) -> HeldPredictions:
        if held.equations is None:  # the fold's target was constant
            return replace(held, equations=held.whole)
        return replace(held, whole=held.equations) if self.correction is None else held

    def reordered(self, order: Integers) -> "Auto":
        estimate = self.estimate
        estimate = replace(estimate, rules=[estimate.rules[k] for k in order], contains=estimate.contains[:, order])
        return replace(self, readable=self.readable.reordered(order), estimate=estimate)

    def notes(self) -> list[Note]:
        if self.correction is None:
            return []
        parts = " and ".join("a network" if part.name == "network" else part.name for part in self.correction.parts)
        return [
            Note(f"Predictions add a correction, from {parts}, that cannot be read. correction=None leaves it out.")
        ]
