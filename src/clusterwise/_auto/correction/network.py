"""A small neural network, as a smoother of smooth surfaces in many dimensions."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Floats, Singles

_HIDDEN_UNITS = (32, 32, 32, 32)
_BLOCK_ROWS = 500  # their units stay in the cache


@dataclass(frozen=True)
class Network:
    """The last unit of every layer is a constant 1. A unit u passes on u (1 + u / sqrt(1 + u²)) / 2, a smooth ramp."""

    weights: tuple[Singles, ...]

    @classmethod
    def untrained(cls, n_features: int, rng: np.random.Generator) -> "Network":
        hidden = [rng.normal(size=shape) / np.sqrt(shape[0]) for shape in pairwise([n_features + 1, *_HIDDEN_UNITS])]
        return cls(tuple(matrix.astype(np.float32) for matrix in (*hidden, np.zeros((_HIDDEN_UNITS[-1], 1)))))

    def predict(self, F: Floats) -> Floats:
        """In double precision, as the exports are. Units are held at twice their value, which saves a step."""
        first, *others = (matrix.astype(float) for matrix in self.weights)
        halved = [matrix / 2 for matrix in others]
        outputs = []
        for block in np.array_split(with_ones(F), 1 + len(F) // _BLOCK_ROWS):
            sums = block @ first
            for matrix in halved:
                squares = np.square(sums)
                squares /= np.sqrt(squares + 1)
                sums += squares
                sums[:, -1] = 2
                sums = sums @ matrix
            outputs.append(sums[:, 0])
        return np.concatenate(outputs)
