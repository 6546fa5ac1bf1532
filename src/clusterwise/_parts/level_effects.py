"""One number for each level of a nominal column: its effect on the target, shrunk toward zero."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by

_PENALTIES = np.logspace(-3, 4, 22)  # in rows
_LEAST_SHARE = 0.02  # of a slope's information: less cannot bias it much, or cannot carry it alone
CLEAR_CONFOUNDING = 4.0  # squared standard errors, beyond what the best of so many candidates shows by chance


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


def level_means(values: Floats, cells: Integers, weight: Floats, n_cells: int = 0) -> Floats:
    """0 for a level without rows."""
    return sums_by(cells, weight * values, n_cells) / (sums_by(cells, weight, n_cells) + 1e-300)


def may_be_confounded(values: Floats, cells: Integers, weight: Floats, penalty: float) -> bool:
    """Whether a slope beside these shrunken effects rests both on the differences within levels and on those between.

    The second kind is biased where the input goes with the levels' effects. Its mean in each level, as a further term,
    leaves the slope to the first kind alone (Mundlak, 1978).
    """
    mass = sums_by(cells, weight) + 1e-300
    centred = values - np.average(values, weights=weight)
    squares = sums_by(cells, weight * centred) ** 2 / mass
    within = weight @ centred**2 - squares.sum()
    between = squares @ (penalty / (mass + penalty))
    return bool(min(within, between) > _LEAST_SHARE * (within + between))
