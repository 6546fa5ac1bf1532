"""Scores on their way from the readable model to the whole, and the held rows that judge each step."""

from dataclasses import dataclass

import numpy as np

from clusterwise._auto.correction.model import Part
from clusterwise._core.types import Floats
from clusterwise._parts.choice import advantage
from clusterwise._parts.loss import Loss
from clusterwise._parts.smoothing import Points
from clusterwise._parts.splits import Split

_SHARES = np.linspace(0, 1, 11)
_RESAMPLES = 40
_LEAST_SHARE = 0.15


@dataclass(frozen=True)
class Blend:
    """`kept` times the readable score, plus the parts. Scores leave out the points' start.

    `final` has every row's score. `by_fold` has them from parts that did not see that fold, and `held` those of
    the fold's own rows.
    """

    kept: float
    parts: tuple[Part, ...]
    final: Floats
    by_fold: list[Floats]
    held: list[Floats]


@dataclass(frozen=True)
class Judge:
    """Compares the scores of the folds' held rows, by the points' loss."""

    points: Points
    folds: list[Split]

    def deviances(self, held: list[Floats]) -> Floats:
        members = np.concatenate([fold.test for fold in self.folds])
        return self.points.deviances(members, self.points.start[members] + np.concatenate(held))

    def advantage(self, held: list[Floats], rival: list[Floats]) -> float:
        deviances = self.deviances(held)
        return advantage(deviances, self.deviances(rival), np.ones(len(deviances)))

    def best_share(self, old: list[Floats], new: list[Floats]) -> float:
        """How far to go from the old scores to the new, averaged over resamples so that a few rows cannot decide."""
        deviances = np.array([self.deviances(mixed(old, new, share)) for share in _SHARES])
        counts = np.random.default_rng(0).exponential(size=(deviances.shape[1], _RESAMPLES))
        share = round(float(_SHARES[(deviances @ counts).argmin(axis=0)].mean()), 2)
        return share if share >= _LEAST_SHARE else 0.0


def mixed(old: list[Floats], new: list[Floats], share: float) -> list[Floats]:
    return [before + share * (after - before) for before, after in zip(old, new, strict=True)]


def count_informative(y: Floats, family: Loss) -> int:
    """The rows that can tell two models apart: those with a count or amount, or those of the rarer label."""
    if family.family == "binomial":
        return int(min(y.sum(), (1 - y).sum()))
    return int(np.count_nonzero(y))
