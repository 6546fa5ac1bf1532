"""One number for each level of a nominal column: its effect on the target, shrunk toward zero."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._parts.cells import LEAST_EVIDENCE, PENALTIES, RandomEffect
from clusterwise._parts.mixed_model import MixedModel, Trial

_LEAST_SHARE = 0.02  # of a slope's information: less cannot bias it much, or cannot carry it alone
_CLEAR_CONFOUNDING = 4.0  # squared standard errors, beyond what the best of so many candidates shows by chance
_MOST_MEANS = 12  # each costs a fit, and the first few take up nearly all the bias


def level_codes(values: Floats, n_levels: int) -> Integers:
    """Positions in a table of effects, whose extra last entry is the 0 of an unknown level."""
    return np.fmin(values, n_levels).astype(np.int64)


def shrunk_means(codes: Integers, n_levels: int, y: Floats, weight: Floats) -> Floats:
    """Each level's mean of a centred y, as a random effect whose variance is found by maximum likelihood."""
    counts = sums_by(codes, weight, n_levels + 1)
    totals = sums_by(codes, weight * y, n_levels + 1)
    penalties = PENALTIES[:, None]
    unexplained = np.maximum(weight @ y**2 - (totals**2 / (counts + penalties)).sum(axis=1), 1e-300)
    deviance = counts.sum() * np.log(unexplained) + np.log1p(counts / penalties).sum(axis=1)
    means = totals / (counts + penalties[np.argmin(deviance)])
    means[-1] = 0
    # A column that explains no more than chance would only echo the targets of its rare levels.
    return means if deviance.min() < deviance[-1] - LEAST_EVIDENCE else np.zeros_like(means)


def level_means(values: Floats, cells: Integers, weight: Floats, n_cells: int = 0) -> Floats:
    """0 for a level without rows."""
    return sums_by(cells, weight * values, n_cells) / (sums_by(cells, weight, n_cells) + 1e-300)


class LevelMeans(NamedTuple):
    """The mean of the input at that `position` in each cell of a table."""

    table: RandomEffect
    position: int
    means: Floats

    @property
    def of_rows(self) -> Floats:
        return self.means[self.table.cells]


def confounded_inputs(model: MixedModel, inputs: Floats, tables: Sequence[RandomEffect]) -> Iterator[LevelMeans]:
    """The level means that the model clearly lacks. The caller adds each to it before asking for the next.

    If an input (inputs, n) is correlated with a category's shrunken effects, its slope is biased. Its mean in each
    category, as a further term, leaves the slope to the differences within categories (Mundlak, 1978).
    """
    candidates = [
        LevelMeans(table, position, level_means(values, table.cells, model.objective.weight, len(table.effects)))
        for table in tables
        for position, values in enumerate(inputs)
        if _may_be_confounded(values, table, model.curvature)
    ]
    threshold = _CLEAR_CONFOUNDING + 2 * np.log(max(len(candidates), 1))
    for _ in range(_MOST_MEANS):
        batches = (candidates[at : at + 3 * _MOST_MEANS] for at in range(0, len(candidates), 3 * _MOST_MEANS))
        excess = np.concatenate([[], *(_squared_scores(model, batch) for batch in batches)]).round(6) - threshold
        candidates = [candidates[at] for at in np.argsort(-excess, kind="stable")[: 3 * _MOST_MEANS] if excess[at] > 0]
        if not candidates:
            return
        yield candidates.pop(0)


def _squared_scores(model: MixedModel, candidates: list[LevelMeans]) -> Floats:
    values = np.array([each.of_rows for each in candidates])
    trial = Trial(model, values)
    return (
        trial.gradient**2 / (trial.information.diagonal() + 1e-9 * values**2 @ model.curvature + 1e-300) / model.noise
    )


def _may_be_confounded(values: Floats, table: RandomEffect, weight: Floats) -> bool:
    """Whether a slope beside these effects rests both on the differences within levels and on those between."""
    mass = sums_by(table.cells, weight) + 1e-300
    centred = values - np.average(values, weights=weight)
    squares = sums_by(table.cells, weight * centred) ** 2 / mass
    within = weight @ centred**2 - squares.sum()
    between = squares @ (table.penalty / (mass + table.penalty))
    return bool(min(within, between) > _LEAST_SHARE * (within + between))
