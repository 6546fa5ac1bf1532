"""The two stages of the correction: a network is blended with the readable model, and trees are boosted from there.

Trials on part of the rows show how long to train, and how much of each stage to take. Their networks are then carried
on to all the rows, and the trees are grown again. The settings were chosen on the benchmarks' development tables.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from clusterwise._auto.correction.model import Inputs, Part
from clusterwise._auto.correction.network import Network
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats
from clusterwise._parts.boosting import Grower
from clusterwise._parts.choice import advantage
from clusterwise._parts.loss import Loss
from clusterwise._parts.smoothing import Points, best_of, count_informative
from clusterwise._parts.splits import Split
from clusterwise._parts.trees import Trees

_STEPS = 900  # for up to 4,000 rows; beyond that, the steps grow as the fourth root of the rows
_DECAYS = ([500, 1200], [0.4, 0.07])  # of the weights, by the informative rows: few need a much stronger prior
_SHARES = np.linspace(0, 1, 11)
_LEAST_ADVANTAGE = 1.65  # standard errors, which noise reaches about once in twenty times
# The trees start from this share of the blend, which has fitted their rows too well to leave them much to learn.
REACH = 0.85


@dataclass(frozen=True)
class Effort:
    """`work` multiplies the network's steps and the number of trees."""

    work: float
    most_rows: int
    n_members: int
    most_folds: int
    regrows: bool = True

    @property
    def for_validation(self) -> "Effort":
        """The same parts, with less averaging and the trial's own trees. Its error is then a little cautious."""
        return replace(self, n_members=1, most_folds=1, regrows=False)


@dataclass(frozen=True)
class Trial:
    """A `network` and `trees` that were stopped early, beside a readable model that left `unexplained` of the deviance.

    The features of the `held` points are their scores under that model, under the network, and after the trees.
    """

    inputs: Inputs
    unexplained: float
    n_rows: int
    network: Network
    n_steps: int
    trees: Trees
    held: Points


@dataclass(frozen=True)
class Stages:
    """`base` is the readable score of the `points`, less their start. Shares are chosen by the loss that `judges`."""

    inputs: Inputs
    points: Points
    base: Floats
    unexplained: float
    judges: Loss
    grower: Grower
    effort: Effort
    is_monotone: bool

    def tried(self, fold: Split, rng: np.random.Generator) -> Trial:
        points = self.points
        held = points[fold.test]
        network, n_steps = Network.untrained(points.F.shape[1], rng), 0
        smooth = self.base
        if not self.is_monotone:
            rates = np.ones(int(self.effort.work * _STEPS * max(len(smooth) / 4000, 1) ** 0.25))
            stages = self._train(network, points[fold.train], rates, rng)
            network, n_steps = best_of(stages, lambda stage: held.deviances(stage[0].predict(held.F)).sum())
            smooth = network.predict(points.F)
        blend = self.base + self._best_share(held, self.base[fold.test], smooth[fold.test]) * (smooth - self.base)
        trees, boosted = self.grower.stopped_early(fold, points.start + REACH * blend)
        scores = np.column_stack([self.base[fold.test], smooth[fold.test], boosted - held.start])
        return Trial(self.inputs, self.unexplained, len(smooth), network, n_steps, trees, replace(held, F=scores))

    def parts(self, trials: Sequence[Trial], rng: np.random.Generator, n_jobs: int | None) -> tuple[float, list[Part]]:
        """The share of the readable score that is kept, and the parts. There are none unless they clearly help."""
        held = Points.joined([trial.held for trial in trials])
        alone, smooth, boosted = held.F.T
        of_network = self._best_share(held, alone, smooth)
        blend = alone + of_network * (smooth - alone)
        n_trees = round(np.mean([len(trial.trees.value) for trial in trials]))
        of_trees = self._best_share(held, blend, boosted) if n_trees else 0.0
        # By the loss that was fitted, as a squared error of prices would be decided by a few dear rows.
        deviances = held.deviances(blend + of_trees * (boosted - blend))
        if advantage(deviances, held.deviances(alone), np.ones(len(alone))) < _LEAST_ADVANTAGE:
            return 1.0, []
        of_blend = 1 - of_trees + of_trees * REACH
        parts = [Part("network", of_blend * of_network, self._networks(trials, rng, n_jobs))] if of_network else []
        kept = of_blend * (1 - of_network)
        if of_trees and self.effort.regrows:
            blend = (kept * self.base + sum(part(self.points.F) for part in parts)) / of_blend
            parts.append(Part("trees", of_trees, (self.grower.grow(self.points.start + REACH * blend, n_trees),)))
        elif of_trees:
            parts.append(Part("trees", of_trees, tuple(trial.trees for trial in trials)))
        return kept, parts

    def _networks(self, trials: Sequence[Trial], rng: np.random.Generator, n_jobs: int | None) -> tuple[Network, ...]:
        """Each trial's goes on for half as long again, at a falling rate. Any further member starts afresh."""
        starts = [(trial.network, trial.n_steps // 2) for trial in trials]
        while len(starts) < self.effort.n_members:
            starts.append((Network.untrained(self.points.F.shape[1], rng), trials[0].n_steps))

        def annealed(task: tuple[tuple[Network, int], np.random.Generator]) -> Network:
            (network, n_steps), own_rng = task
            return [*self._train(network, self.points, np.linspace(1, 0, n_steps + 1), own_rng)][-1][0]

        return tuple(parallel_map(annealed, zip(starts, rng.spawn(len(starts)), strict=True), n_jobs, local=True))

    def _train(
        self, start: Network, points: Points, rates: Floats, rng: np.random.Generator
    ) -> Iterator[tuple[Network, int]]:
        from clusterwise._auto.correction.training import train  # only here, so that predicting does without numba

        decay = np.interp(count_informative(self.points.y, points.loss), *_DECAYS)
        return train(start, points, rates, float(decay), rng)

    def _best_share(self, held: Points, old: Floats, new: Floats) -> float:
        """How far to go from the old scores to the new."""
        held = replace(held, loss=self.judges)
        return round(float(min(_SHARES, key=lambda share: held.deviances(old + share * (new - old)).sum())), 1)
