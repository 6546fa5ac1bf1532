"""The measures that suit counts, amounts, and yes or no."""

import numpy as np
import sklearn

from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._parts.loss import Loss
from clusterwise._summary.results import Measures

_N_BANDS = 10  # lift and calibration are usually given by tenths
_LEAST_MEAN = 1e-12  # a fold without a single count predicts 0, at which a count would cost without limit


def measure(rows: Rows, predictions: dict[str, Floats], loss: Loss) -> Measures:
    """`predictions` are by model, and those of "whole" are also judged band by band."""
    mean = np.full(len(rows), np.average(rows.y, weights=rows.weight))
    deviances = {name: mean_deviance(rows, own, loss) for name, own in (predictions | {"null": mean}).items()}
    aucs = {}
    if loss.family == "binomial" and np.ptp(rows.y) > 0:
        aucs = {name: auc(rows, own) for name, own in predictions.items()}
    return Measures(deviances, aucs, calibration(rows, predictions["whole"]))


def mean_deviance(rows: Rows, predictions: Floats, loss: Loss) -> float:
    means = predictions if loss.family == "gaussian" else np.maximum(predictions, _LEAST_MEAN)
    return float(np.average(loss.deviance(rows.y, means), weights=rows.weight))


def auc(rows: Rows, predictions: Floats) -> float:
    return float(sklearn.metrics.roc_auc_score(rows.y, predictions, sample_weight=rows.weight))


def calibration(rows: Rows, predictions: Floats) -> Floats:
    """(bands, 3): the share, mean prediction and mean target of each tenth of the weight, by prediction."""
    place = np.unique(predictions, return_inverse=True)[1]
    mass = sums_by(place, rows.weight) / rows.weight.sum()
    tenth = ((np.cumsum(mass) - mass / 2) * _N_BANDS).astype(np.int64)
    band = np.unique(tenth, return_inverse=True)[1][place]
    weight, expected, actual = (sums_by(band, rows.weight * values) for values in (1, predictions, rows.y))
    return np.column_stack([weight / weight.sum(), expected / weight, actual / weight])
