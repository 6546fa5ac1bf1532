"""The bounds of the default predictor's predictions."""

import numpy as np

from clusterwise._auto.readable.model import Readable
from clusterwise._auto.search.request import Request
from clusterwise._core.types import Floats
from clusterwise._core.weighted import mean_square
from clusterwise._data.calendar import YEAR
from clusterwise._data.rows import Rows
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.links import IDENTITY, LOG

_LEAST_REACH = 3 * YEAR  # plans seldom look farther ahead
_PROBED_ROWS = 500  # they meet every segment
_MOST_OVERSHOOT = 1.1  # times the highest target
NEARLY_EXACT = 0.02  # equations that leave a smaller share of the variance are trusted beyond the data


def trend_reach(span: float) -> float:
    """The days for which a trend goes on beyond dates of this span."""
    return max(span, _LEAST_REACH)


def prediction_bounds(model: Readable, sample: Rows, censoring: Bounds, request: Request, targets: Floats) -> Bounds:
    """`targets` are those of all the rows. No bound stops a trend, short of the end where a target is censored."""
    lowest = float(targets.min())
    highest = float(targets.max())
    fall, rise = _trend(model, sample, request.dates)
    if model.link != IDENTITY:
        # Nobody asked for a product of effects here, so it may not run away.
        is_chosen = request.family.link == IDENTITY
        return Bounds(None, _MOST_OVERSHOOT * highest * float(LOG.inverse(np.array(rise))) if is_chosen else None)
    predictions = model.predict(sample.X)
    overshot = Bounds.fit(sample.y, sample.weight, predictions, (lowest, highest))
    overshot = Bounds(None if fall else overshot.low, None if rise else overshot.high)
    low = censoring.low if censoring.low is not None else overshot.low
    high = censoring.high if censoring.high is not None else overshot.high
    if low is None and lowest >= 0 and not _runs_on(model, sample, predictions):
        low = 0.0
    return Bounds(low, high)


def _trend(model: Readable, rows: Rows, dates: tuple[int, ...]) -> tuple[float, float]:
    """How far a score can fall and rise, from the last date to the end of the trend's reach."""
    X = rows.sample(_PROBED_ROWS, np.random.default_rng(0)).X
    changes = np.zeros(len(X))
    for j in dates:
        first, last = np.fmin.reduce(rows.X[:, j]), np.fmax.reduce(rows.X[:, j])
        later = np.where(np.arange(X.shape[1]) == j, last + trend_reach(last - first), X)
        edges = np.where(np.arange(X.shape[1]) == j, [[first], [last]], [[-np.inf], [np.inf]])
        changes += model.score_beyond(later, edges)
    return max(-float(changes.min()), 0.0), max(float(changes.max()), 0.0)


def _runs_on(model: Readable, rows: Rows, predictions: Floats) -> bool:
    """Whether the data show a line that goes on below zero: straight, all but exact, and not of counts."""
    variance = mean_square(rows.y - np.average(rows.y, weights=rows.weight), rows.weight)
    is_nearly_exact = mean_square(rows.y - predictions, rows.weight) < NEARLY_EXACT * variance
    is_exact = mean_square(rows.y - predictions, rows.weight) < 1e-12 * variance
    return is_exact or (is_nearly_exact and not model.effects and bool((rows.y % 1).any()))
