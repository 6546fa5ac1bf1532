"""Fitting the correction: the rows as its stages see them, and what those make of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clusterwise._auto.correction.inputs import fit_inputs, monotone_signs, screened, training_matrix
from clusterwise._auto.correction.model import Correction, Inputs
from clusterwise._auto.correction.network import Network
from clusterwise._auto.correction.stages import REACH, Effort, Stages, Trial
from clusterwise._auto.readable import Readable
from clusterwise._auto.request import Request
from clusterwise._auto.search.finishing import NEARLY_EXACT
from clusterwise._core.arrays import with_ones
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats
from clusterwise._core.weighted import mean_square
from clusterwise._data.rows import Rows
from clusterwise._parts.boosting import Boosting, Grower
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.linear import ridge_solve
from clusterwise._parts.links import IDENTITY, LOG
from clusterwise._parts.smoothing import Points, count_informative
from clusterwise._parts.splits import splits

_LEAST_INFORMATIVE = 30  # held-out rows: fewer cannot show that a correction helps
# Shares of the deviance that leave nothing to correct.
_EXACT = 1e-10
_ALL_BUT_CERTAIN = 0.02
_MOST_ROWS_IN_FIFTHS = 6000  # and as many folds are held out as one fold of that many rows holds
_ALIKE = 0.75  # another fit's trial counts if it had this share of the rows, and as much was left to explain
_HEAVY_TAIL = 5.0  # standard deviations
_NOISY = 0.2  # of the deviance. With more left few trees are grown, so each can afford a smaller step on fewer rows
_ROWS_PER_LEAF = 40


def fit_correction(
    rows: Rows,
    model: Readable,
    optimism: Floats,
    request: Request,
    effort: Effort,
    rng: np.random.Generator,
    earlier: Sequence[Trial] = (),
    n_jobs: int | None = 1,
) -> tuple[Correction | None, list[Trial]]:
    """None where nothing beats the readable model on held-out rows; and the trials that decided it.

    `earlier` trials, from fits to most of these rows, take the place of new ones.
    """
    scores = model.score_bounds(model.score(rows.X) - optimism)
    loss = model.loss
    mean = float(np.average(rows.y, weights=rows.weight))
    left, total = (rows.weight @ loss.deviance(rows.y, each) for each in (model.mean(scores), np.full(len(rows), mean)))
    unexplained = float(left / total)
    if unexplained < (_ALL_BUT_CERTAIN if loss.is_binomial else _EXACT):
        return None, []
    edges, span = _reach(rows, model, scores, is_nearly_exact=unexplained < NEARLY_EXACT)
    used = rows.sample_positions(effort.most_rows, rng)
    rows = replace(rows, cv=None)[used]
    n_folds = 5 if len(rows) < _MOST_ROWS_IN_FIFTHS else 10
    folds = splits(rows, _MOST_ROWS_IN_FIFTHS / n_folds * effort.work, rng, n_folds)[: effort.most_folds]
    if sum(count_informative(rows.y[fold.test], request.family) for fold in folds) < _LEAST_INFORMATIVE:
        return None, []

    centre = float(loss.link(np.array(mean)))
    scale = float(np.sqrt(mean_square(rows.y - mean, rows.weight))) if loss.link == IDENTITY else 1.0
    y = (rows.y - mean) / scale if loss.link == IDENTITY else rows.y / (mean if loss.link == LOG else 1)
    start = np.full(len(rows), centre if loss.is_binomial else 0.0)
    base = (scores[used] - centre) / scale
    inputs = fit_inputs(rows, request, model)
    points = Points(training_matrix(inputs, rows, rng), y, rows.relative_weight, start, loss)
    inputs, points = screened(inputs, points, start + REACH * base, rng)
    grower = Grower(_boosting(len(rows), unexplained, effort), points, rng, monotone_signs(inputs, request.monotone))
    judges = replace(request.family, link=loss.link)
    stages = Stages(inputs, points, base, unexplained, judges, grower, effort, bool(request.monotone))

    alike = [
        replace(trial, network=_transferred(trial, inputs, rows.sample(_MOST_ROWS_IN_FIFTHS, rng).X))
        for trial in earlier[: effort.most_folds]
        if trial.held.loss == loss
        and min(trial.n_rows / len(rows), trial.unexplained / unexplained, unexplained / trial.unexplained) > _ALIKE
    ]
    tasks = list(zip(folds, rng.spawn(len(folds)), strict=True))[len(alike) :]
    trials = alike + parallel_map(lambda task: stages.tried(*task), tasks, n_jobs, local=True)
    kept, parts = stages.parts(trials, rng, n_jobs)
    span = Bounds(*(None if end is None else end - model.intercept for end in (span.low, span.high)))
    shift = (1 - kept) * (centre - model.intercept)
    return Correction(inputs, edges, span, scale, kept, tuple(parts), shift) if parts else None, trials


def _boosting(n_rows: int, unexplained: float, effort: Effort) -> Boosting:
    usual = Boosting(rate=0.1, row_share=0.7) if unexplained > _NOISY else Boosting(rate=0.13)
    n_leaves = int(np.clip(n_rows // _ROWS_PER_LEAF, 6, usual.n_leaves))
    return replace(
        usual, rate=usual.rate / effort.work**0.5, most_trees=int(usual.most_trees * effort.work), n_leaves=n_leaves
    )


def _transferred(trial: Trial, inputs: Inputs, X: Floats) -> Network:
    """Its network for other inputs, on which its own are regressed. They differ a little in scale and in choice."""
    new, old = with_ones(inputs(X)), with_ones(trial.inputs(X))
    first, *others = trial.network.weights
    return Network((ridge_solve(new.T @ new, new.T @ old, penalty=1.0) @ first, *others))


def _reach(rows: Rows, model: Readable, scores: Floats, is_nearly_exact: bool) -> tuple[Floats, Bounds]:
    """The edges (2, p) beyond which the readable trend carries on, and the span of the scores within them.

    Far out in a heavy tail a trend is a guess, and several such guesses add up. So unless the readable model is all but
    exact, a heavy tail has no edge, and a score may not pass those of the training rows.
    """
    edges = np.array([np.fmin.reduce(rows.X), np.fmax.reduce(rows.X)])
    is_open = (rows.n_levels > 0) | np.isnan(edges)
    span = model.score_bounds
    for j in () if is_nearly_exact else np.flatnonzero(~is_open[0]):
        is_open[:, j] = np.abs(edges[:, j] - np.nanmean(rows.X[:, j])) > _HEAVY_TAIL * np.nanstd(rows.X[:, j])
        if is_open[:, j].any():
            span = Bounds(float(scores.min()), float(scores.max()))
    return np.where(is_open, [[-np.inf], [np.inf]], edges), span
