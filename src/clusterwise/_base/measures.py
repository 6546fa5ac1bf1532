"""The measures that suit counts, amounts, and yes or no, and how surely any measure is known."""

import numpy as np
import sklearn

from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._parts.links import LOGIT
from clusterwise._parts.loss import Loss
from clusterwise._summary.results import Measures

_Z = 1.96  # standard errors, for 95%
_N_BANDS = 10  # lift and calibration are usually given by tenths
LEAST_MEAN = 1e-12  # a fold without a single count predicts 0, at which a count would cost without limit


def measure(rows: Rows, predictions: dict[str, Floats], loss: Loss) -> Measures:
    """`predictions` are by model, and those of "whole" are also judged band by band."""
    mean = np.full(len(rows), np.average(rows.y, weights=rows.weight))
    deviances = {name: mean_deviance(rows, own, loss) for name, own in (predictions | {"null": mean}).items()}
    aucs = {}
    if loss.family == "binomial" and np.ptp(rows.y) > 0:
        aucs = {name: auc(rows, own) for name, own in predictions.items()}
    return Measures(deviances, aucs, calibration(rows, predictions["whole"]))


def floored_means(predictions: Floats, loss: Loss) -> Floats:
    """Means at which every row's deviance is finite."""
    return predictions if loss.family == "gaussian" else np.maximum(predictions, LEAST_MEAN)


def mean_deviance(rows: Rows, predictions: Floats, loss: Loss) -> float:
    means = floored_means(predictions, loss)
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


def error_intervals(rows: Rows, whole: Floats, equations: Floats | None, loss: Loss) -> dict[str, tuple[float, float]]:
    """95% intervals for what other rows would give these predictions, under the summary's names for the measures."""
    intervals = {}
    for prefix, predictions in {"": whole, "equations_": equations}.items():
        if predictions is None:
            continue
        squares = np.mean((rows.Y - predictions.reshape(rows.Y.shape)) ** 2, axis=1)
        intervals[f"{prefix}mse"] = _interval_of_mean(rows, squares)
        if loss.family != "gaussian":
            deviances = loss.deviance(rows.y, floored_means(predictions, loss))
            intervals[f"{prefix}deviance"] = _interval_of_mean(rows, deviances)
        if loss.family == "binomial" and np.ptp(rows.y) > 0:
            intervals[f"{prefix}log_loss"] = _interval_of_mean(rows, deviances / 2)
            intervals[f"{prefix}auc"] = _interval_of_auc(rows, predictions)
    return intervals


def standard_error(rows: Rows, influences: Floats) -> float:
    """Of a figure that each row moves by so much. A group's rows move it together."""
    if rows.group is not None:
        influences = sums_by(rows.group, influences)
    n_units = int(np.count_nonzero(influences))
    return float(np.sqrt(influences @ influences * n_units / max(n_units - 1, 1)))


def _interval_of_mean(rows: Rows, losses: Floats) -> tuple[float, float]:
    """In logarithms, as losses are skewed."""
    share = rows.weight / rows.weight.sum()
    mean = max(float(share @ losses), 0.0)
    factor = float(np.exp(_Z * standard_error(rows, share * (losses / mean - 1)))) if mean else 1.0
    return mean / factor, mean * factor


def _interval_of_auc(rows: Rows, predictions: Floats) -> tuple[float, float]:
    """From the share of the other label's rows that each row is ranked rightly against (DeLong), in log odds."""
    place = np.unique(predictions, return_inverse=True)[1]
    no, yes = (sums_by(place, rows.weight * side) / (rows.weight @ side) for side in (1 - rows.y, rows.y))
    rightly = np.where(rows.y == 1, (np.cumsum(no) - no / 2)[place], (1 - np.cumsum(yes) + yes / 2)[place])
    share = rows.weight / np.where(rows.y == 1, rows.weight @ rows.y, rows.weight @ (1 - rows.y))
    area = float(np.clip(share @ rightly / 2, 1e-9, 1 - 1e-9))
    reach = _Z * standard_error(rows, share * (rightly - area)) / (area * (1 - area))
    low, high = LOGIT.inverse(LOGIT(np.array(area)) + reach * np.array([-1, 1]))
    return float(low), float(high)
