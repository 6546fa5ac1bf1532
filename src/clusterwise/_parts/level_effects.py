"""One number for each level of a nominal column: its effect on the target, shrunk toward zero."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by

_PENALTIES = np.logspace(-3, 4, 22)  # in rows


def level_codes(values: Floats, n_levels: int) -> Integers:
    """Positions in a table of effects, whose extra last entry is the 0 of an unknown level."""
    return np.nan_to_num(values, nan=n_levels).astype(np.int64)


def shrunk_means(codes: Integers, n_levels: int, y: Floats, weight: Floats) -> Floats:
    """Each level's mean of a centred y, as a random effect whose variance is found by maximum likelihood."""
    counts = sums_by(codes, weight, n_levels + 1)
    totals = sums_by(codes, weight * y, n_levels + 1)
    penalties = _PENALTIES[:, None]
    unexplained = np.maximum(weight @ y**2 - (totals**2 / (counts + penalties)).sum(axis=1), 1e-300)
    deviance = counts.sum() * np.log(unexplained) + np.log1p(counts / penalties).sum(axis=1)
    means = totals / (counts + penalties[np.argmin(deviance)])
    means[-1] = 0
    # A column that explains no more than chance would only echo the targets of its rare levels.
    return means if deviance.min() < deviance[-1] - 2 else np.zeros_like(means)


@dataclass(frozen=True)
class RandomEffect:
    """An effect for each cell that the rows fall in, shrunk by as much as the evidence asks. `key` names the cells.

    `evidence` is twice the log of the Bayes factor against no effects, and `degrees` their effective number.
    """

    key: Any
    cells: Integers
    effects: Floats
    penalty: float = np.inf
    evidence: float = 0.0
    degrees: float = 0.0

    @property
    def of_rows(self) -> Floats:
        return self.effects[self.cells]

    def refitted(self, pull: Floats, curvature: Floats, noise: float, largest_step: float) -> "RandomEffect":
        """One Newton step, for rows with this pull and curvature at the present effects."""
        mass = sums_by(self.cells, curvature, len(self.effects))
        totals = sums_by(self.cells, pull, len(self.effects)) + mass * self.effects
        penalties = _PENALTIES[:, None] * (curvature.mean() + 1e-300)
        evidences = (totals**2 / (mass + penalties) / noise - np.log1p(mass / penalties)).sum(axis=1)
        penalty = float(penalties[np.argmax(evidences), 0])
        effects = self.effects + np.clip(totals / (mass + penalty) - self.effects, -largest_step, largest_step)
        degrees = float((mass / (mass + penalty)).sum())
        return RandomEffect(self.key, self.cells, effects, penalty, float(evidences.max()), degrees)
