"""The correction, as it predicts."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from clusterwise._auto.readable import Readable
from clusterwise._auto.terms import Term
from clusterwise._core.compiled_late import compiled, is_worth_compiling
from clusterwise._core.types import Floats, Singles
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.features import Features
from clusterwise._parts.smoothing import Smooth

_HIDDEN_UNITS = (32, 32, 32, 32)
_BLOCK_ROWS = 256  # their units stay in the cache


@dataclass(frozen=True)
class Network:
    """The last unit of every layer is a constant 1. A unit u passes on u (1 + u / sqrt(1 + u²)) / 2, a smooth ramp."""

    weights: tuple[Singles, ...]

    @classmethod
    def untrained(cls, n_features: int, rng: np.random.Generator) -> "Network":
        hidden = [rng.normal(size=shape) / np.sqrt(shape[0]) for shape in pairwise([n_features + 1, *_HIDDEN_UNITS])]
        return cls(tuple(matrix.astype(np.float32) for matrix in (*hidden, np.zeros((_HIDDEN_UNITS[-1], 1)))))

    def predict(self, F: Floats) -> Floats:
        """In double precision, as the exports are."""
        weights = tuple(np.array(matrix.T, float, order="C") for matrix in self.weights)
        run = compiled(forward) if is_worth_compiling(len(F)) else forward
        return run(np.ascontiguousarray(np.vstack([F.T, np.ones(len(F))])), weights)


def forward(inputs: Floats, weights: tuple[Floats, ...]) -> Floats:
    """`inputs` are (features + 1, n), and each of the `weights` is (outputs, inputs)."""
    outputs = np.empty(inputs.shape[1])
    for start in range(0, len(outputs), _BLOCK_ROWS):
        sums = weights[0] @ inputs[:, start : start + _BLOCK_ROWS].copy()
        for matrix in weights[1:]:
            flat = sums.ravel()
            units = (0.5 * (flat + flat * flat / np.sqrt(flat * flat + 1))).reshape(sums.shape)
            units[-1] = 1
            sums = matrix @ units
        outputs[start : start + _BLOCK_ROWS] = sums[0]
    return outputs


@dataclass(frozen=True)
class CorrectionInputs:
    """What the smoothers see: the `features`, and then the `calendar` of any dates."""

    features: Features
    calendar: tuple[Term, ...]

    def __call__(self, X: Floats) -> Floats:
        return np.array([part(X) for part in (*self.features.parts, *self.calendar)]).T


@dataclass(frozen=True)
class Part:
    """The mean of the `members`, times `weight`."""

    name: str
    weight: float
    members: tuple[Smooth, ...]

    def __call__(self, F: Floats) -> Floats:
        return self.weight * np.mean([member.predict(F) for member in self.members], axis=0)


@dataclass(frozen=True)
class Correction:
    """What is added to the readable score: `shift` + `scale` * the parts, and a shrinkage of that score.

    The parts are blended with the readable score, so only the share `kept` of those remains, within `span`.
    The intercept and the given terms remain in full. So does what the score owes to inputs outside the `edges` (2, p),
    as smoothers go flat where the data end.
    """

    inputs: CorrectionInputs
    edges: Floats
    span: Bounds
    scale: float
    kept: float
    parts: tuple[Part, ...]
    shift: float

    def __call__(self, readable: Readable, score: Floats, X: Floats) -> Floats:
        shrunk = score - readable.intercept - readable.given.score(X) - readable.score_beyond(X, self.edges)
        F = self.inputs(X)
        return self.shift + self.scale * sum(part(F) for part in self.parts) + self.kept * self.span(shrunk) - shrunk
