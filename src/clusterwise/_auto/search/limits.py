"""The bounds of the default predictor's predictions."""

import numpy as np

from clusterwise._auto.readable.model import Readable
from clusterwise._core.types import Floats
from clusterwise._core.weighted import mean_square
from clusterwise._data.rows import Rows
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.links import IDENTITY
from clusterwise._parts.loss import Loss

_MOST_OVERSHOOT = 1.1  # times the highest target
NEARLY_EXACT = 0.02  # equations that leave a smaller share of the variance are trusted beyond the data


def prediction_bounds(model: Readable, sample: Rows, censoring: Bounds, family: Loss, targets: Floats) -> Bounds:
    """`targets` are those of all the rows, and `family` is the loss that the user asked for."""
    lowest = float(targets.min())
    highest = float(targets.max())
    if model.link != IDENTITY:
        # Nobody asked for a product of effects here, so it may not run away.
        is_chosen = family.link == IDENTITY
        return Bounds(None, _MOST_OVERSHOOT * highest if is_chosen else None)
    predictions = model.predict(sample.X)
    overshot = Bounds.fit(sample.y, sample.weight, predictions, (lowest, highest))
    low = censoring.low if censoring.low is not None else overshot.low
    high = censoring.high if censoring.high is not None else overshot.high
    if low is None and lowest >= 0 and not _runs_on(model, sample, predictions):
        low = 0.0
    return Bounds(low, high)


def _runs_on(model: Readable, rows: Rows, predictions: Floats) -> bool:
    """Whether the data show a line that goes on below zero: straight, all but exact, and not of counts."""
    variance = mean_square(rows.y - np.average(rows.y, weights=rows.weight), rows.weight)
    is_nearly_exact = mean_square(rows.y - predictions, rows.weight) < NEARLY_EXACT * variance
    is_exact = mean_square(rows.y - predictions, rows.weight) < 1e-12 * variance
    return is_exact or (is_nearly_exact and not model.effects and bool((rows.y % 1).any()))
