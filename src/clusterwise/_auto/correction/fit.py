"""Fitting the correction: a network is blended with the readable model, and trees are boosted from that blend."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._auto.correction.inputs import (
    edges_of,
    fit_inputs,
    heavy_tails,
    monotone_signs,
    screened,
    training_matrix,
)
from clusterwise._auto.correction.model import Correction, Part
from clusterwise._auto.correction.network import Training
from clusterwise._auto.readable.model import Readable
from clusterwise._auto.search.fit import ReadableFit
from clusterwise._auto.search.request import Request
from clusterwise._core.types import Floats
from clusterwise._core.weighted import mean_square
from clusterwise._data.rows import Rows
from clusterwise._parts.boosting import Boosting, Grower
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.choice import advantage
from clusterwise._parts.links import IDENTITY, LOG
from clusterwise._parts.loss import Loss
from clusterwise._parts.smoothing import Points
from clusterwise._parts.splits import Split, splits

_LEAST_INFORMATIVE = 30  # held rows: fewer cannot show that a correction helps
_LEAST_ADVANTAGE = 1.0  # standard errors, which noise seldom reaches
_SHARES = np.linspace(0, 1, 11)
_RESAMPLES = 40
_LEAST_SHARE = 0.15
_LAW_ERROR = 0.03  # of the deviance: a readable model that leaves less is trusted in the tails too
# Shares of the deviance that leave nothing to correct.
_EXACT = 1e-10
_ALL_BUT_CERTAIN = 0.02
_MOST_FEATURES = 48
# The rest were set on the tables that the benchmarks call in view.
_MOST_ROWS_IN_FIFTHS = 6000  # and as many folds are held out as one fold of that many rows holds
_STEPS = 1100  # for up to 4,000 rows; beyond that, the steps grow as the fourth root of the rows
_BATCH = 3  # times the square root of the rows
_WIDTH = 32
_DEPTH = 4
_DECAY_ROWS = 320  # over the informative rows, and squared: few rows need a much stronger prior
_DECAYS = (0.07, 0.4)
_RATE = 0.12
# Where much is left unexplained few trees are grown, so each can afford a smaller step on part of the rows.
_NOISY = 0.2
_NOISY_RATE = 0.07
_NOISY_ROW_SHARE = 0.7
_MOST_TREES = 350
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
        return replace(self, n_members=1, most_folds=min(self.most_folds, 2), regrows=False)


def fit_correction(
    rows: Rows, readable: ReadableFit, request: Request, effort: Effort, rng: np.random.Generator
) -> Correction | None:
    """Returns None where nothing beats the readable model on held rows."""
    model = readable.model
    scores = model.score_bounds(model.score(rows.X) - readable.optimism)
    loss = readable.estimate.loss
    unexplained = _unexplained(rows, model.mean(scores), loss)
    if unexplained < (_ALL_BUT_CERTAIN if loss.family == "binomial" else _EXACT):
        return None
    edges, span = _reach(rows, model, scores, is_law=unexplained < _LAW_ERROR)
    rows = replace(rows, extras={"score": scores}, cv=None).sample(effort.most_rows, rng)
    folds = _folds(rows, effort, rng)
    if sum(_count_informative(rows.y[fold.test], request.family) for fold in folds) < _LEAST_INFORMATIVE:
        return None
    mean = float(np.average(rows.y, weights=rows.weight))
    centre = float(loss.link(np.array(mean)))
    scale = 1.0
    y = rows.y
    start = np.zeros(len(rows))
    if loss.link == IDENTITY:
        scale = float(np.sqrt(mean_square(rows.y - mean, rows.weight)))
        y = (rows.y - mean) / scale
    elif loss.link == LOG:
        y = rows.y / mean
    else:
        start += centre
    base = (rows.extras["score"] - centre) / scale
    inputs = fit_inputs(rows, request)
    points = Points(training_matrix(inputs, rows, rng), y, rows.relative_weight, start, loss)
    inputs, points = screened(inputs, points, base, _MOST_FEATURES, rng)
    judge = _Judge(replace(points, loss=replace(request.family, link=loss.link)), folds)
    alone = _Blend(1.0, (), base, [base] * len(folds), [base[fold.test] for fold in folds])
    blend = alone
    if not request.monotone:
        blend = _with_network(blend, points, judge, effort, rng)
    grower = Grower(
        _boosting(len(rows), unexplained > _NOISY, effort), points, rng, monotone_signs(inputs, request.monotone)
    )
    blend = _with_trees(blend, base, grower, points, judge, effort)
    if not blend.parts or judge.advantage(blend.held, alone.held) < _LEAST_ADVANTAGE:
        return None
    return Correction(inputs, edges, span, centre, scale, blend.kept, blend.parts)


def _unexplained(rows: Rows, predictions: Floats, loss: Loss) -> float:
    """The share of the deviance."""
    mean = np.full(len(rows), np.average(rows.y, weights=rows.weight))
    return float(rows.weight @ loss.deviance(rows.y, predictions) / (rows.weight @ loss.deviance(rows.y, mean)))


def _reach(rows: Rows, model: Readable, scores: Floats, is_law: bool) -> tuple[Floats, Bounds]:
    """The edges beyond which the readable trend carries on, and the span of the scores within them.

    Far out in a heavy tail a trend is a guess, and several such guesses add up. So unless the readable model is all but
    exact, a heavy tail has no edge, and a score may not pass those of the training rows.
    """
    edges = edges_of(rows)
    is_heavy = heavy_tails(rows, edges)
    if is_law or not is_heavy.any():
        return edges, model.score_bounds
    return np.where(is_heavy, [[-np.inf], [np.inf]], edges), Bounds(float(scores.min()), float(scores.max()))


def _count_informative(y: Floats, family: Loss) -> int:
    """The rows that can tell two models apart: those with a count or amount, or those of the rarer label."""
    if family.family == "binomial":
        return int(min(y.sum(), (1 - y).sum()))
    return int(np.count_nonzero(y))


def _folds(rows: Rows, effort: Effort, rng: np.random.Generator) -> list[Split]:
    n_folds = 5 if len(rows) < _MOST_ROWS_IN_FIFTHS else 10
    return splits(rows, _MOST_ROWS_IN_FIFTHS / n_folds * effort.work, rng, n_folds)[: effort.most_folds]


@dataclass(frozen=True)
class _Blend:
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
class _Judge:
    """Compares the scores of the folds' held rows, by the loss that the user named."""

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
        deviances = np.array([self.deviances(_mixed(old, new, share)) for share in _SHARES])
        counts = np.random.default_rng(0).exponential(size=(deviances.shape[1], _RESAMPLES))
        share = round(float(_SHARES[(deviances @ counts).argmin(axis=0)].mean()), 2)
        return share if share >= _LEAST_SHARE else 0.0


def _mixed(old: list[Floats], new: list[Floats], share: float) -> list[Floats]:
    return [before + share * (after - before) for before, after in zip(old, new, strict=True)]


def _with_network(blend: _Blend, points: Points, judge: _Judge, effort: Effort, rng: np.random.Generator) -> _Blend:
    n = len(points.y)
    copies = -(-effort.n_members // len(judge.folds))
    training = Training(
        most_steps=int(effort.work * _STEPS * max(n / 4000, 1) ** 0.25),
        batch=int(np.clip(_BATCH * np.sqrt(n), 64, 1024)),
        width=_WIDTH,
        depth=_DEPTH,
        decay=float(np.clip((_DECAY_ROWS / _count_informative(points.y, points.loss)) ** 2, *_DECAYS)),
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
    return _Blend(1 - share, (part,), final, _mixed(blend.by_fold, by_fold, share), _mixed(blend.held, held, share))


def _boosting(n_rows: int, is_noisy: bool, effort: Effort) -> Boosting:
    return Boosting(
        rate=(_NOISY_RATE if is_noisy else _RATE) / effort.work**0.5,
        most_trees=int(_MOST_TREES * effort.work),
        n_leaves=int(np.clip(n_rows // _ROWS_PER_LEAF, *_LEAVES)),
        least_rows=_LEAST_LEAF_ROWS,
        row_share=_NOISY_ROW_SHARE if is_noisy else 1.0,
    )


def _with_trees(blend: _Blend, base: Floats, grower: Grower, points: Points, judge: _Judge, effort: Effort) -> _Blend:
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
    return replace(blend, kept=factor * blend.kept + share * of_base, parts=parts, held=_mixed(blend.held, held, share))
