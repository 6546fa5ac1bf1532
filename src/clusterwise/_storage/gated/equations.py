"""A softmax gate, and an equation for each cluster."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling
from clusterwise._data.design import Design
from clusterwise._parts.features import Features
from clusterwise._parts.level_effects import level_codes
from clusterwise._parts.linear import Linear


@dataclass(frozen=True)
class Gate:
    """`weights` has shape (features + 1, K); its last row is the bias."""

    features: Features
    weights: Floats

    def membership(self, X: Floats) -> Floats:
        return softmax(with_ones(self.features(X)) @ self.weights, axis=1)


@dataclass(frozen=True)
class Terms:
    """The `chosen` terms of a design, standardised.

    A column with many levels has no terms. It adds its table of `effects`, which all clusters share.
    """

    design: Design
    chosen: Integers
    scaling: Scaling
    effects: dict[int, Floats]

    def __call__(self, X: Floats) -> Floats:
        return self.scaling(self.design[self.chosen](X))

    def offset(self, X: Floats) -> Floats:
        tables = self.effects.items()
        return sum((table[level_codes(X[:, j], len(table) - 1)] for j, table in tables), np.zeros(len(X)))

    def on_design(self, equation: Linear) -> Linear:
        """An equation on these terms, plus the effects, as one equation on all the raw terms."""
        raw = equation.unscaled(self.scaling)
        coef = np.zeros(len(self.design))
        coef[self.chosen] = raw.coef
        intercept = raw.intercept
        for j, table in self.effects.items():
            of_reference = table[self.design.reference[j]]
            terms = self.design.column == j
            coef[terms] = table[self.design.level[terms]] - of_reference
            intercept += of_reference
        return Linear(coef, intercept)


@dataclass(frozen=True)
class GatedEquations:
    """`experts` has shape (terms + 1, K), with the intercepts last, in the units of the target."""

    gate: Gate
    terms: Terms
    experts: Floats

    def per_cluster(self, X: Floats) -> Floats:
        return with_ones(self.terms(X)) @ self.experts + self.terms.offset(X)[:, None]

    def predict(self, X: Floats) -> Floats:
        return (self.gate.membership(X) * self.per_cluster(X)).sum(axis=1)

    @property
    def equations(self) -> list[Linear]:
        return [self.terms.on_design(Linear(expert[:-1], float(expert[-1]))) for expert in self.experts.T]
