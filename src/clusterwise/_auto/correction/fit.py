"""Fitting the correction: a network is blended with the readable model, and trees are boosted from that blend."""

from dataclasses import replace

import numpy as np

from clusterwise._auto.correction.blend import Blend, Judge, count_informative
from clusterwise._auto.correction.inputs import (
    edges_of,
    fit_inputs,
    heavy_tails,
    monotone_signs,
    screened,
    training_matrix,
)
from clusterwise._auto.correction.model import Correction
from clusterwise._auto.correction.stages import Effort, boosting_for, with_network, with_trees
from clusterwise._auto.readable import Readable
from clusterwise._auto.request import Request
from clusterwise._auto.search.finishing import NEARLY_EXACT
from clusterwise._core.types import Floats
from clusterwise._core.weighted import mean_square
from clusterwise._data.rows import Rows
from clusterwise._parts.boosting import Grower
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.links import IDENTITY, LOG
from clusterwise._parts.loss import Loss
from clusterwise._parts.smoothing import Points
from clusterwise._parts.splits import Split, splits

_LEAST_INFORMATIVE = 30  # held rows: fewer cannot show that a correction helps
_LEAST_ADVANTAGE = 1.65  # standard errors, which noise reaches once in twenty times
# Shares of the deviance that leave nothing to correct.
_EXACT = 1e-10
_ALL_BUT_CERTAIN = 0.02
_MOST_FEATURES = 48
_MOST_ROWS_IN_FIFTHS = 6000  # and as many folds are held out as one fold of that many rows holds


def fit_correction(
    rows: Rows, model: Readable, optimism: Floats, request: Request, effort: Effort, rng: np.random.Generator
) -> Correction | None:
    """Returns None where nothing beats the readable model on held rows."""
    scores = model.score_bounds(model.score(rows.X) - optimism)
    loss = model.loss
    unexplained = _unexplained(rows, model.mean(scores), loss)
    if unexplained < (_ALL_BUT_CERTAIN if loss.family == "binomial" else _EXACT):
        return None
    edges, span = _reach(rows, model, scores, is_nearly_exact=unexplained < NEARLY_EXACT)
    used = rows.sample_positions(effort.most_rows, rng)
    rows = replace(rows, cv=None)[used]
    folds = _folds(rows, effort, rng)
    if sum(count_informative(rows.y[fold.test], request.family) for fold in folds) < _LEAST_INFORMATIVE:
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
    base = (scores[used] - centre) / scale
    inputs = fit_inputs(rows, request, model)
    points = Points(training_matrix(inputs, rows, rng), y, rows.relative_weight, start, loss)
    inputs, points = screened(inputs, points, base, _MOST_FEATURES, rng)
    judge = Judge(replace(points, loss=replace(request.family, link=loss.link)), folds)
    alone = Blend(1.0, (), base, [base] * len(folds), [base[fold.test] for fold in folds])
    blend = alone
    if not request.monotone:
        blend = with_network(blend, points, judge, effort, rng)
    grower = Grower(boosting_for(len(rows), unexplained, effort), points, rng, monotone_signs(inputs, request.monotone))
    blend = with_trees(blend, base, grower, points, judge, effort)
    # By the loss that was fitted, as a squared error of prices would be decided by a few dear rows.
    if not blend.parts or Judge(points, folds).advantage(blend.held, alone.held) < _LEAST_ADVANTAGE:
        return None
    span = Bounds(*(None if end is None else end - model.intercept for end in (span.low, span.high)))
    shift = (1 - blend.kept) * (centre - model.intercept)
    return Correction(inputs, edges, span, scale, blend.kept, blend.parts, shift)


def _unexplained(rows: Rows, predictions: Floats, loss: Loss) -> float:
    """The share of the deviance."""
    mean = np.full(len(rows), np.average(rows.y, weights=rows.weight))
    return float(rows.weight @ loss.deviance(rows.y, predictions) / (rows.weight @ loss.deviance(rows.y, mean)))


def _reach(rows: Rows, model: Readable, scores: Floats, is_nearly_exact: bool) -> tuple[Floats, Bounds]:
    """The edges beyond which the readable trend carries on, and the span of the scores within them.

    Far out in a heavy tail a trend is a guess, and several such guesses add up. So unless the readable model is all but
    exact, a heavy tail has no edge, and a score may not pass those of the training rows.
    """
    edges = edges_of(rows)
    is_heavy = heavy_tails(rows, edges)
    if is_nearly_exact or not is_heavy.any():
        return edges, model.score_bounds
    return np.where(is_heavy, [[-np.inf], [np.inf]], edges), Bounds(float(scores.min()), float(scores.max()))


def _folds(rows: Rows, effort: Effort, rng: np.random.Generator) -> list[Split]:
    n_folds = 5 if len(rows) < _MOST_ROWS_IN_FIFTHS else 10
    return splits(rows, _MOST_ROWS_IN_FIFTHS / n_folds * effort.work, rng, n_folds)[: effort.most_folds]
