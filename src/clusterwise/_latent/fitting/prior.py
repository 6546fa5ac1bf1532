"""A prior too weak to move an estimate that the data determine, which keeps a separated one finite.

It is Zellner's g-prior: the log-likelihood loses half the mean square of each linear predictor over the rows, times
STRENGTH. So it does not depend on how the terms are coded or scaled. It applies on the scale of logs and log odds.
"""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.types import Floats

# A standard deviation of 100. On 100 rows an estimate moves by about a millionth of itself.
STRENGTH = 1e-4


@dataclass(frozen=True)
class Geometry:
    """Of some scaled terms: their mean products, and the `jumps` of those with two values (0 for the others)."""

    gram: Floats
    jumps: Floats

    @classmethod
    def of(cls, A: Floats, weight: Floats) -> "Geometry":
        """A is (terms, n)."""
        low = A.min(axis=1, keepdims=True)
        high = A.max(axis=1, keepdims=True)
        has_two_values = ((low == A) | (high == A)).all(axis=1)
        return cls(A * weight @ A.T / weight.sum(), np.where(has_two_values, (high - low)[:, 0], 0.0))

    @property
    def reach(self) -> Floats:
        """What a coefficient of 1 adds between a term's two values, or else per standard deviation."""
        return np.where(self.jumps > 0, self.jumps, 1.0)

    def sizes(self, coef: Floats) -> Floats:
        """How far these coefficients (..., terms) move a predictor: over all rows, or on those of a rare level."""
        overall = np.sqrt(np.abs((coef @ self.gram * coef).sum(axis=-1)))
        return np.maximum(overall, np.abs(coef * self.jumps).max(axis=-1))
