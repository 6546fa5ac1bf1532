"""The errors on the new rows, beside those at the fit, and whether they differ by more than chance."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from clusterwise._base.scoring import COVERAGE, FALSE_ALARMS, Scorer
from clusterwise._core.types import Floats
from clusterwise._evaluation.sums import Mean, Means, midranks
from clusterwise._evaluation.tally import RANKED_ROWS, Tally
from clusterwise._parts.loss import LEAST_MEAN, LOG_LOSS, Loss, calibration
from clusterwise._summary.results import ClusterFacts, Validation
from clusterwise._summary.words import figure, percent

# Smaller changes raise no alarm, even if they are significant.
_LEAST_GROWTH = 1.1  # of the mean loss, which is 5% of the RMSE
_LEAST_SHORTFALL = 0.05  # of the coverage, which is a 50% rise in the misses
_LEAST_BIAS = 0.25  # in standard deviations of the errors; it alone would raise the RMSE by 3%
_LEAST_RELATIVE_BIAS = 0.1  # of a predicted count, amount or probability, whose single errors are always large
_MOST_SKILL_KEPT = 0.5  # of the deviance that the model explained
LEAST_OBSERVATIONS = 20  # fewer cannot estimate their own variance


def validation_for(model: Scorer, tally: Tally) -> Validation | None:
    """The fit's held-out error. If most rows are of new entities or later dates, it is the error on such rows."""
    usual = model.fit.results.validation
    if usual is None:
        return None
    alike = [each for kind, each in usual.novel.items() if tally.counts.get(kind, 0) > tally.counts["rows"] / 2]
    return max([usual, *alike], key=lambda each: float(each.mse.mean()))


def _critical_t(mean: Mean, tail: float = 0.025) -> float:
    return float(-stdtrit(mean.n_units - 1, tail))


def _interval(mean: Mean) -> list[float] | None:
    """The 95% confidence interval."""
    if mean.n_units < 2:
        return None
    return [mean.value - _critical_t(mean) * mean.error, mean.value + _critical_t(mean) * mean.error]


def error_figures(model: Scorer, tally: Tally) -> dict[str, Any]:
    means = tally.means
    loss = means["loss"]
    names = getattr(model.estimator, "classes_", ()) if model.loss.is_multinomial else ()
    by_target = {str(name): means.get(("mse", t)) for t, name in enumerate([*names] or model.fit.results.targets)}
    mse = {name: mean.value for name, mean in by_target.items() if mean is not None}
    figures = cluster_errors(tally, None) | {"mse": float(np.mean(list(mse.values()))), "interval": None}
    if loss.n_units > 1 and loss.value > 0:
        factor = math.exp(_critical_t(loss) * loss.error / loss.value)  # in logarithms, as losses are skewed
        figures["interval"] = [model.loss.as_measure(loss.value * each) for each in (1 / factor, factor)]
    if len(by_target) > 1:
        figures["mse_by_target"] = mse
    figures |= model.loss.named(loss.value)
    coverage = means.get("coverage")
    figures["coverage"] = None if coverage is None else coverage.value
    figures |= {"tenths": []}
    if model.loss.is_multinomial:
        figures["accuracy"] = figures["actual"]
    sample = tally.outcomes.arrays
    if len(sample["actual"]):
        ranked = sample["actual"], sample["predicted"], sample["weight"]
        if model.loss.is_binomial:
            figures["auc"] = model.loss.auc(*ranked)
        bands = calibration(*ranked).tolist()
        figures["tenths"] = [dict(zip(("share", "predicted", "actual"), band, strict=True)) for band in bands]
    return figures


def fit_figures(model: Scorer, validation: Validation) -> dict[str, Any]:
    figures = {"scheme": validation.scheme, "n_rows": validation.n_rows, "mse": float(validation.mse.mean())}
    if validation.measures is not None:
        figures |= model.loss.named(validation.measures.deviances["whole"])
        if validation.measures.aucs:
            figures["auc"] = validation.measures.aucs["whole"]
        if validation.measures.confusions:
            figures["accuracy"] = float(validation.measures.confusions["whole"].trace())
    return figures


def cluster_errors(tally: Tally, cluster: int | None) -> dict[str, Any]:
    error = tally.means.get(("error", cluster))
    if error is None:
        return dict.fromkeys(["actual", "predicted", "mean_error", "mean_error_interval", "mse"])
    actual = tally.means["actual", cluster].value
    figures = {"actual": actual, "predicted": actual - error.value, "mean_error": error.value}
    return figures | {"mean_error_interval": _interval(error), "mse": tally.means["square", cluster].value}


def comparison(model: Scorer, tally: Tally) -> dict[str, Any]:
    """The `difference` is this model's loss less the other's, on the same rows."""
    figures: dict[str, Any] = {"disagreement": tally.means["disagreement"].value}
    difference = tally.means.get("difference")
    if difference is None:
        return figures
    limits = _interval(difference)
    figures[model.loss.measure] = model.loss.as_measure(tally.means["rival's loss"].value)
    figures["difference"] = model.loss.as_measure(difference.value)
    figures["interval"] = limits and [model.loss.as_measure(limit) for limit in limits]
    figures["better"] = None
    if limits and (limits[0] > 0 or limits[1] < 0):
        figures["better"] = "other" if difference.value > 0 else "this"
    return figures


def error_alarms(model: Scorer, tally: Tally, validation: Validation | None, noun: str) -> list[dict[str, Any]]:
    """Each test allows for the sampling error of the fit's own figures. `noun` is the model's word for a cluster."""
    if not is_testable(tally.means["loss"], tally.counts["observations"]):
        return []
    found = {"coverage": _shortfall(model, tally)}
    # For several labels, an older file has only the squared errors.
    if validation is not None and (validation.measures is not None or not model.loss.is_multinomial):
        found = {"error": _growth(model, tally, validation), "skill": _lost_skill(model, tally, validation)} | found
    alarms: list[dict[str, Any]] = [{"kind": kind, "text": text} for kind, text in found.items() if text]
    clusters = model.fit.results.clusters
    for k, facts in enumerate(clusters):
        if text := _bias(model, tally, k, facts, noun):
            alarms.append({"kind": "bias", "cluster": k, "text": text})
    return alarms


def is_testable(mean: Mean, n_observations: float) -> bool:
    """Two groups will do, as each test refers its cluster-robust statistic to Student's t on the groups."""
    return mean.n_units > 1 and n_observations >= LEAST_OBSERVATIONS


def _variance_at_fit(model: Scorer, mean: Mean) -> float:
    """The variance of the same mean over as many groups as training had, or 0 if it had none."""
    n_groups = model.fit.reference and model.fit.reference.n_groups
    return mean.error**2 * mean.n_units / n_groups if n_groups else 0.0


def _rounding(model: Scorer) -> float:
    """The error of an exact model."""
    return 1e-6 * max(model.fit.results.target_spreads, default=0)


def _growth(model: Scorer, tally: Tally, validation: Validation) -> str | None:
    now = tally.means["loss"]
    is_squared = validation.measures is None
    then = float(validation.mse.mean()) if validation.measures is None else validation.measures.deviances["whole"]
    if now.value <= _LEAST_GROWTH * then or now.value <= _rounding(model) ** 2:
        return None
    noise = now.error / now.value
    fit_noise = noise * math.sqrt(tally.counts["observations"] / validation.n_rows)
    low, high = validation.intervals.get("mse" if is_squared else "deviance", (0, 0))
    if low > 0:
        fit_noise = max(fit_noise, math.log(high / low) / (2 * ndtri(0.975)))
    if then > 0 and math.log(now.value / then) < _critical_t(now, FALSE_ALARMS) * math.hypot(noise, fit_noise):
        return None
    name, shown = ("RMSE", math.sqrt) if is_squared else (model.loss.measure.replace("_", " "), model.loss.as_measure)
    return f"The {name} has grown from {figure(shown(then))} at the fit to {figure(shown(now.value))}."


def _lost_skill(model: Scorer, tally: Tally, validation: Validation) -> str | None:
    """The deviance of rare events hardly moves when a model stops ranking them, but the calibration slope falls.

    With a slope b, a model explains 2b - 1 of the deviance that it would explain if it were right.
    """
    if model.has_censoring or validation.censored:
        return None
    then = float(validation.variance[0] - validation.mse[0])
    if validation.measures is not None:
        then = validation.measures.deviances["null"] - validation.measures.deviances["whole"]
    slope = calibration_slope(tally, model.loss)
    if then <= 0 or slope is None:
        return None
    predicted, weight = _outcomes(tally)[1].squeeze(), tally.outcomes.arrays["weight"]
    null = np.broadcast_to(np.average(predicted, axis=0, weights=weight), predicted.shape)
    at_best = model.loss.mean_deviance(predicted, null, weight) - model.loss.mean_deviance(predicted, predicted, weight)
    kept = (2 * slope.value - 1) * max(at_best / then, 1)
    # The slope of a sound model is 1 only up to the noise of its training rows.
    n_training = model.fit.reference.n_rows if model.fit.reference else model.fit.results.n_rows
    at_fit = slope.error**2 * min(tally.counts["observations"], RANKED_ROWS) / n_training
    noise = math.sqrt(slope.error**2 + max(at_fit, _variance_at_fit(model, slope)))
    if kept > _MOST_SKILL_KEPT or 1 - slope.value < _critical_t(slope, FALSE_ALARMS / 2) * noise:
        return None
    return (
        f"The model has lost {'all' if kept <= 0 else percent(1 - kept)} of its skill: the targets follow the "
        f"predictions with a slope of {slope.value:.2f}, where 1 is right."
    )


def _outcomes(tally: Tally) -> tuple[Floats, Floats]:
    """The sampled targets and predictions (n, q): of every label if there are three or more, or else one column."""
    sample = tally.outcomes.arrays
    if "indicators" in sample:
        return sample["indicators"], sample["probabilities"]
    return sample["actual"][:, None], sample["predicted"][:, None]


def calibration_slope(tally: Tally, loss: Loss) -> Mean | None:
    """The slope of the targets on the predictions, with their ranks as the instrument so that no row dominates.

    Several labels share one slope, and each has its own intercept.
    """
    sample = tally.outcomes.arrays
    (actual, predicted), count = _outcomes(tally), sample["count"]
    if not (len(actual) and np.ptp(actual, axis=0).any()):
        return None
    share = sample["weight"] / sample["weight"].sum()
    variance = np.maximum((LOG_LOSS if loss.is_of_labels else loss).variance(predicted), LEAST_MEAN)
    if not loss.is_gaussian:  # a change in the overall rate is a bias, and no loss of skill
        predicted = predicted * (share @ actual) / np.maximum(share @ predicted, LEAST_MEAN)
    if np.ptp(predicted, axis=0).max() <= 1e-9 * np.abs(predicted).max():
        return None
    ranks = np.column_stack([midranks(each, share) - 0.5 for each in predicted.T])
    influence = ranks / (share @ (ranks * predicted)).sum()
    errors = actual - predicted - share @ (actual - predicted)
    slope = 1 + (share @ (influence * errors)).sum()
    residuals = errors + (1 - slope) * (predicted - share @ predicted)
    groups = None if tally.means.by_group is None else sample["unit"]
    robust = Means.of({"slope": ((influence * residuals).sum(axis=1), share)}, groups, count)["slope"]
    # Rows that happen to lack the rare large targets show too small a spread, so the family's variance is a floor.
    dispersion = np.average(share / count * (residuals**2).sum(axis=1) / variance.sum(axis=1), weights=count)
    by_family = math.sqrt(dispersion * (share @ (influence**2 * variance)).sum())
    return robust._replace(value=float(slope), error=max(robust.error, by_family))


def _shortfall(model: Scorer, tally: Tally) -> str | None:
    coverage = tally.means.get("coverage")
    if coverage is None or coverage.value > COVERAGE - _LEAST_SHORTFALL:
        return None
    n_calibrating = model.fit.intervals[0].n_errors if model.fit.intervals else model.fit.results.n_rows
    of_one_row = COVERAGE * (1 - COVERAGE)
    at_fit = max(of_one_row / n_calibrating, _variance_at_fit(model, coverage))
    noise = math.sqrt(max(coverage.error**2, of_one_row / tally.counts["observations"]) + at_fit)
    if COVERAGE - coverage.value < _critical_t(coverage, FALSE_ALARMS) * noise:
        return None
    return f"The {COVERAGE:.0%} intervals hold only {percent(coverage.value)} of the targets."


def _bias(model: Scorer, tally: Tally, k: int, facts: ClusterFacts, noun: str) -> str | None:
    """The mean error must differ both from 0 and from that at the fit, as a model can be biased from the start."""
    error = tally.means.get(("error", k))
    n_rows = tally.counts["rows", k] * tally.counts["observations"] / tally.counts["rows"]
    if error is None or not is_testable(error, n_rows):
        return None
    actual = tally.means["actual", k].value
    predicted = actual - error.value
    scatter = max(tally.means["square", k].value - error.value**2, 0)
    at_fit = 0.0
    if facts.unseen_actual is not None and facts.unseen_expected is not None:
        at_fit = facts.unseen_actual - facts.unseen_expected
    elif model.has_censoring:  # the recorded values lie below the true ones by an unknown amount
        return None
    excess = min(abs(error.value), abs(error.value - at_fit))
    is_relative = not model.loss.is_gaussian
    least = _LEAST_RELATIVE_BIAS * predicted if is_relative else _LEAST_BIAS * math.sqrt(scatter)
    # Rows that happen to lack the rare large targets show too small a spread, so that of the fit is a floor.
    variance = max(scatter, facts.unseen_mse or 0)
    n_training = max(facts.size if model.fit.weighting == "frequency" else facts.n_rows, 1)
    noise = math.sqrt(
        max(error.error**2, variance / n_rows) + max(variance / n_training, _variance_at_fit(model, error))
    )
    if excess <= max(least, _rounding(model), _critical_t(error, FALSE_ALARMS / (2 * model.n_clusters)) * noise):
        return None
    where = f"In {noun} {k}, the" if model.n_clusters > 1 else "The"
    side = "low" if error.value > 0 else "high"
    subject = "probabilities of the likeliest label" if model.loss.is_multinomial else "predictions"
    return (
        f"{where} {subject} are {figure(abs(error.value))} too {side} on average: "
        f"{figure(predicted)} against an actual {figure(actual)}."
    )
