"""The measures of held-out predictions, and their confidence intervals."""

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._parts.links import LOGIT
from clusterwise._parts.loss import Loss, calibration, confusions
from clusterwise._summary.results import Measures

_Z = 1.96  # standard errors, for 95%


def measure(rows: Rows, predictions: dict[str, Floats], loss: Loss) -> Measures:
    """`predictions` are by model, and those of "whole" are also judged band by band."""
    y, weight = rows.y, rows.weight
    with_null = predictions | {"null": np.full(y.shape, np.average(y, axis=0, weights=weight))}
    deviances = {name: loss.mean_deviance(y, own, weight) for name, own in with_null.items()}
    aucs = {name: auc for name, own in predictions.items() if (auc := loss.auc(y, own, weight)) is not None}
    bands = calibration(*loss.first_outcome(y, predictions["whole"]), weight)
    if not loss.is_multinomial:
        return Measures(deviances, aucs, bands)
    return Measures(deviances, aucs, bands, {name: confusions(y, own, weight) for name, own in predictions.items()})


def error_intervals(rows: Rows, whole: Floats, equations: Floats | None, loss: Loss) -> dict[str, tuple[float, float]]:
    """95% intervals for what other rows would give these predictions, under the summary's names for the measures."""
    intervals = {}
    for prefix, predictions in {"": whole, "equations_": equations}.items():
        if predictions is None:
            continue
        squares = np.mean((rows.Y - predictions.reshape(rows.Y.shape)) ** 2, axis=1)
        intervals[f"{prefix}mse"] = _interval_of_mean(rows, squares)
        if not loss.is_gaussian:
            deviances = loss.deviance(rows.y, loss.floored(predictions))
            intervals[f"{prefix}deviance"] = _interval_of_mean(rows, deviances)
        if loss.is_multinomial or loss.has_auc(rows.y):
            intervals[f"{prefix}log_loss"] = _interval_of_mean(rows, deviances / 2)
        if loss.has_auc(rows.y):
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
