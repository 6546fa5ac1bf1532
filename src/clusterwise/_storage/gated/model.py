"""Gated equations plus a correction."""

from dataclasses import dataclass, replace
from typing import Any

from clusterwise._core.types import Floats
from clusterwise._data.design import Design
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.linear import Linear
from clusterwise._parts.model import Model
from clusterwise._storage.gated.correction import Correction, Repeats
from clusterwise._storage.gated.equations import Gate, GatedEquations


@dataclass(frozen=True)
class Gated(Model):
    """`bounds` apply to the prediction. With a correction they may be tighter than `equation_bounds`."""

    readable: GatedEquations
    correction: Correction | None
    repeats: Repeats | None
    bounds: Bounds
    equation_bounds: Bounds
    curve: dict[int, float]

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.readable.terms.design

    @property
    def equations(self) -> list[Linear]:
        return self.readable.equations

    @property
    def allocation(self) -> Gate:
        return self.readable.gate

    @property
    def holds_rows(self) -> bool:
        return self.correction is not None or self.repeats is not None

    @property
    def is_refinable(self) -> bool:
        return False

    def without_correction(self) -> "Gated":
        return replace(self, correction=None, repeats=None, bounds=self.equation_bounds)

    def membership(self, X: Floats) -> Floats:
        return self.readable.gate.membership(X)

    def per_cluster(self, X: Floats) -> Floats:
        return self.readable.per_cluster(X)

    def equations_alone(self, X: Floats) -> Floats:
        return self.equation_bounds(self.readable.predict(X))

    def predict(self, X: Floats) -> Floats:
        readable = self.readable
        predictions = self.bounds(
            readable.predict(X) if self.correction is None else self.correction.corrected(X, readable)
        )
        return predictions if self.repeats is None else self.repeats(X, predictions)

    def details(self) -> dict[str, Any]:
        return {
            "correction": {} if self.correction is None else {part.name: part.weight for part in self.correction.parts},
            "equation_bounds": [self.equation_bounds.low, self.equation_bounds.high],
            "selection": [{"n_clusters": k, "mse": mse} for k, mse in self.curve.items()],
        }
