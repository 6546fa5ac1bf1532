"""The two stages of the correction. Their settings were chosen on the tables that the benchmarks call in view."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._auto.correction.blend import Blend, Judge, count_informative, mixed
from clusterwise._auto.correction.model import Part
from clusterwise._auto.correction.network import Training
from clusterwise._core.types import Floats
from clusterwise._parts.boosting import Boosting, Grower
from clusterwise._parts.smoothing import Points

_STEPS = 900  # for up to 4,000 rows; beyond that, the steps grow as the fourth root of the rows
_BATCH = 3  # times the square root of the rows
_WIDTH = 32
_DEPTH = 4
_DECAY_ROWS = 320  # over the informative rows, and squared: few rows need a much stronger prior
_DECAYS = (0.07, 0.4)
_RATE = 0.13
# Where much is left unexplained few trees are grown, so each can afford a smaller step on part of the rows.
_NOISY = 0.2
_NOISY_RATE = 0.1
_NOISY_ROW_SHARE = 0.7
_MOST_TREES = 300
_ROWS_PER_LEAF = 40
_LEAVES = (6, 56)
_LEAST_LEAF_ROWS = 5  # so that no leaf stands for a row or two
_NETWORK_KEPT = 0.85  # of its share in the blend, in the trees' start
_SHORTFALL = 0.45  # of the trees' start, times the relative size of the errors
_MOST_SHORTFALL = 0.3
_MORE_TREES = 1.1  # on all the rows than on a fold's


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


def with_network(blend: Blend, points: Points, judge: Judge, effort: Effort, rng: np.random.Generator) -> Blend:
    n = len(points.y)
    copies = -(-effort.n_members // len(judge.folds))
    training = Training(
        most_steps=int(effort.work * _STEPS * max(n / 4000, 1) ** 0.25),
        batch=int(np.clip(_BATCH * np.sqrt(n), 64, 1024)),
        width=_WIDTH,
        depth=_DEPTH,
        decay=float(np.clip((_DECAY_ROWS / count_informative(points.y, points.loss)) ** 2, *_DECAYS)),
    )
    trained = training.fit(points, judge.folds * copies, rng)
    n_folds = len(judge.folds)
    by_fold = [Part("", 1.0, tuple(trained.by_fold[k::n_folds]))(points.F) for k in range(n_folds)]
    held = [scores[fold.test] for scores, fold in zip(by_fold, judge.folds, strict=True)]
    share = judge.best_share(blend.held, held)
    if share == 0:
        return blend
    part = Part("network", share, tuple(trained.final))
    final = (1 - share) * blend.final + part(points.F)
    return Blend(1 - share, (part,), final, mixed(blend.by_fold, by_fold, share), mixed(blend.held, held, share))


def boosting_for(n_rows: int, unexplained: float, effort: Effort) -> Boosting:
    is_noisy = unexplained > _NOISY
    return Boosting(
        rate=(_NOISY_RATE if is_noisy else _RATE) / effort.work**0.5,
        most_trees=int(_MOST_TREES * effort.work),
        n_leaves=int(np.clip(n_rows // _ROWS_PER_LEAF, *_LEAVES)),
        least_rows=_LEAST_LEAF_ROWS,
        row_share=_NOISY_ROW_SHARE if is_noisy else 1.0,
    )


def with_trees(blend: Blend, base: Floats, grower: Grower, points: Points, judge: Judge, effort: Effort) -> Blend:
    """The trees start short of the blend, which has fitted their rows too well to leave them much to learn from."""
    folds = judge.folds
    unexplained = judge.deviances(blend.held).sum() / judge.deviances([0 * own for own in blend.held]).sum()
    reach = 1 - min(_SHORTFALL * float(np.sqrt(unexplained)), _MOST_SHORTFALL)
    of_blend = reach * _NETWORK_KEPT
    of_base = reach - of_blend

    def start(scores: Floats) -> Floats:
        return points.start + of_blend * scores + of_base * base

    trial = grower.trial(folds, list(map(start, blend.by_fold)))
    held = [own - points.start[fold.test] for own, fold in zip(trial.scores, folds, strict=True)]
    share = judge.best_share(blend.held, held)
    if share == 0 or trial.n_trees == 0:
        return blend
    if effort.regrows:
        trees = [grower.grow(np.arange(len(base)), start(blend.final), round(_MORE_TREES * trial.n_trees))]
    else:
        trees = grower.trees_of(trial)
    factor = 1 - share + share * of_blend
    parts = (*(replace(part, weight=factor * part.weight) for part in blend.parts), Part("trees", share, tuple(trees)))
    return replace(blend, kept=factor * blend.kept + share * of_base, parts=parts, held=mixed(blend.held, held, share))
