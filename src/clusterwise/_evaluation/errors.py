"""The errors on the new rows, beside those at the fit, and whether they differ by more than chance."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from clusterwise._base.scoring import COVERAGE, Scorer
from clusterwise._core.weighted import sums_by
from clusterwise._evaluation.shifts import FALSE_ALARMS
from clusterwise._evaluation.sums import Mean, Means
from clusterwise._evaluation.tally import RANKED_ROWS, Tally
from clusterwise._parts.loss import Loss, calibration
from clusterwise._summary.results import ClusterFacts, Validation
from clusterwise._summary.words import figure, percent

# What is worth an alarm, however sure it is.
_LEAST_GROWTH = 1.1  # of the mean loss, which is 5% of the RMSE
_LEAST_SHORTFALL = 0.05  # of the coverage, which is half as many misses again
_LEAST_BIAS = 0.25  # of the errors' size; it alone would raise the RMSE by 3%
_LEAST_RELATIVE_BIAS = 0.1  # of a predicted count, amount or probability, whose single errors are always large
_MOST_SKILL_KEPT = 0.5  # of the deviance that the model explained
LEAST_OBSERVATIONS = 20  # fewer tell too little of their own spread


def validation_for(model: Scorer, tally: Tally) -> Validation | None:
    """Where most rows are of new entities or later dates, the error that the fit measured for such rows."""
    usual = model.fit.results.validation
    if usual is None:
        return None
    alike = [each for kind, each in usual.novel.items() if tally.counts.get(kind, 0) > tally.counts["rows"] / 2]
    return max([usual, *alike], key=lambda each: float(each.mse.mean()))


def _reach(mean: Mean, tail: float = 0.025) -> float:
    """The critical value of Student's t."""
    return float(-stdtrit(mean.n_units - 1, tail))


def _interval(mean: Mean) -> list[float] | None:
    """Of 95%."""
    if mean.n_units < 2:
        return None
    return [mean.value - _reach(mean) * mean.error, mean.value + _reach(mean) * mean.error]


def error_figures(model: Scorer, tally: Tally) -> dict[str, Any]:
    means = tally.means
    loss = means["loss"]
    names = getattr(model.estimator, "classes_", ()) if model.loss.is_multinomial else ()
    by_target = {str(name): means.get(("mse", t)) for t, name in enumerate([*names] or model.fit.results.targets)}
    mse = {name: mean.value for name, mean in by_target.items() if mean is not None}
    figures: dict[str, Any] = {"mse": float(np.mean(list(mse.values()))), "interval": None}
    if loss.n_units > 1 and loss.value > 0:
        factor = math.exp(_reach(loss) * loss.error / loss.value)  # in logarithms, as losses are skewed
        figures["interval"] = [model.loss.as_measure(loss.value * each) for each in (1 / factor, factor)]
    if len(by_target) > 1:
        figures["mse_by_target"] = mse
    figures |= model.loss.named(loss.value)
    coverage = means.get("coverage")
    figures["coverage"] = None if coverage is None else coverage.value
    figures |= cluster_errors(tally, None, with_mse=False) | {"tenths": []}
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


def cluster_errors(tally: Tally, cluster: int | None, with_mse: bool = True) -> dict[str, Any]:
    error = tally.means.get(("error", cluster))
    figures = dict.fromkeys(["actual", "predicted", "mean_error", "mean_error_interval", *["mse"] * with_mse])
    if error is None:
        return figures
    actual = tally.means["actual", cluster].value
    figures |= {"actual": actual, "predicted": actual - error.value, "mean_error": error.value}
    figures["mean_error_interval"] = _interval(error)
    if with_mse:
        figures["mse"] = tally.means["square", cluster].value
    return figures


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


def error_alarms(model: Scorer, tally: Tally, validation: Validation | None) -> list[dict[str, Any]]:
    """Each kind has its own small chance of being false, and allows for the noise in the fit's figures too."""
    if not is_testable(tally.means["loss"], tally.counts["observations"]):
        return []
    found = {"coverage": _shortfall(model, tally)}
    if validation is not None:
        found = {"error": _growth(model, tally, validation), "skill": _lost_skill(model, tally, validation)} | found
    alarms: list[dict[str, Any]] = [{"kind": kind, "text": text} for kind, text in found.items() if text]
    clusters = model.fit.results.clusters
    for k, facts in enumerate(clusters):
        if text := _bias(model, tally, k, facts):
            alarms.append({"kind": "bias", "cluster": k, "text": text})
    return alarms


def is_testable(mean: Mean, n_observations: float) -> bool:
    """Two groups will do, as each test refers its cluster-robust statistic to Student's t on the groups."""
    return mean.n_units > 1 and n_observations >= LEAST_OBSERVATIONS


def _variance_at_fit(model: Scorer, mean: Mean) -> float:
    """That of the same mean over as many groups as training had, or 0 if it had none."""
    n_groups = model.fit.reference and model.fit.reference.n_groups
    return mean.error**2 * mean.n_units / n_groups if n_groups else 0.0


def _growth(model: Scorer, tally: Tally, validation: Validation) -> str | None:
    now = tally.means["loss"]
    if model.loss.is_multinomial and validation.measures is None:  # an older file has only the squared errors
        return None
    is_squared = validation.measures is None
    then = float(validation.mse.mean()) if validation.measures is None else validation.measures.deviances["whole"]
    # A model that is exact errs by its rounding, which says nothing.
    if now.value <= _LEAST_GROWTH * then or now.value <= (1e-6 * max(model.fit.results.target_spreads, default=0)) ** 2:
        return None
    noise = now.error / now.value
    fit_noise = noise * math.sqrt(tally.counts["observations"] / validation.n_rows)
    low, high = validation.intervals.get("mse" if is_squared else "deviance", (0, 0))
    if low > 0:
        fit_noise = max(fit_noise, math.log(high / low) / (2 * ndtri(0.975)))
    if then > 0 and math.log(now.value / then) < _reach(now, FALSE_ALARMS) * math.hypot(noise, fit_noise):
        return None
    if is_squared:
        return f"The RMSE has grown from {figure(math.sqrt(then))} at the fit to {figure(math.sqrt(now.value))}."
    then, value = (figure(model.loss.as_measure(each)) for each in (then, now.value))  # type: ignore[assignment]
    return f"The {model.loss.measure.replace('_', ' ')} has grown from {then} at the fit to {value}."


def _lost_skill(model: Scorer, tally: Tally, validation: Validation) -> str | None:
    """The deviance of rare events hardly moves when a model stops ranking them, but the calibration slope falls.

    With a slope b, a model explains 2b - 1 of the deviance that it would explain if it were right.
    """
    if model.loss.is_multinomial or validation.censored:
        return None
    then = float(validation.variance[0] - validation.mse[0])
    if validation.measures is not None:
        then = validation.measures.deviances["null"] - validation.measures.deviances["whole"]
    slope = calibration_slope(tally, model.loss)
    if then <= 0 or slope is None:
        return None
    predicted, weight = (tally.outcomes.arrays[name] for name in ("predicted", "weight"))
    at_best = model.loss.mean_deviance(predicted, np.full(len(weight), np.average(predicted, weights=weight)), weight)
    kept = (2 * slope.value - 1) * max(at_best / then, 1)
    # The slope of a sound model is 1 only up to the noise of its training rows.
    n_training = model.fit.reference.n_rows if model.fit.reference else model.fit.results.n_rows
    at_fit = slope.error**2 * min(tally.counts["observations"], RANKED_ROWS) / n_training
    noise = math.sqrt(slope.error**2 + max(at_fit, _variance_at_fit(model, slope)))
    if kept > _MOST_SKILL_KEPT or 1 - slope.value < _reach(slope, FALSE_ALARMS / 2) * noise:
        return None
    return (
        f"The model has lost {'all' if kept <= 0 else percent(1 - kept)} of its skill: the targets follow the "
        f"predictions with a slope of {slope.value:.2f}, where 1 is right."
    )


def calibration_slope(tally: Tally, loss: Loss) -> Mean | None:
    """Of the targets on the predictions, with the predictions' ranks as the instrument, so that no row dominates."""
    sample = tally.outcomes.arrays
    actual, predicted, count = sample["actual"], sample["predicted"], sample["count"]
    if not (len(actual) and np.ptp(predicted) > 1e-9 * np.abs(predicted).max() and np.ptp(actual)):
        return None
    share = sample["weight"] / sample["weight"].sum()
    variance = np.ones(len(actual))
    if not loss.is_gaussian:  # a change in the overall rate is a bias, and no loss of skill
        variance = np.maximum(predicted * (1 - predicted) if loss.is_binomial else predicted**loss.power, 1e-12)
        predicted = predicted * (share @ actual) / (share @ predicted)
    place = np.unique(predicted, return_inverse=True)[1]
    ranks = (np.cumsum(sums_by(place, share)) - sums_by(place, share) / 2 - 0.5)[place]
    influence = ranks / (share @ (ranks * predicted))
    errors = actual - predicted - share @ (actual - predicted)
    slope = 1 + share @ (influence * errors)
    residuals = errors + (1 - slope) * (predicted - share @ predicted)
    groups = None if tally.means.by_group is None else sample["unit"]
    robust = Means.of({"slope": (influence * residuals, share)}, groups, count)["slope"]
    # Rows that happen to lack the rare large targets show too small a spread, so the family's variance is a floor.
    dispersion = np.average(share / count * residuals**2 / variance, weights=count)
    by_family = math.sqrt(dispersion * (share @ (influence**2 * variance)))
    return robust._replace(value=float(slope), error=max(robust.error, by_family))


def _shortfall(model: Scorer, tally: Tally) -> str | None:
    coverage = tally.means.get("coverage")
    if coverage is None or coverage.value > COVERAGE - _LEAST_SHORTFALL:
        return None
    n_placing = model.fit.intervals[0].n_errors if model.fit.intervals else model.fit.results.n_rows
    of_one_row = COVERAGE * (1 - COVERAGE)
    at_fit = max(of_one_row / n_placing, _variance_at_fit(model, coverage))
    noise = math.sqrt(max(coverage.error**2, of_one_row / tally.counts["observations"]) + at_fit)
    if COVERAGE - coverage.value < _reach(coverage, FALSE_ALARMS) * noise:
        return None
    return f"The {COVERAGE:.0%} intervals hold only {percent(coverage.value)} of the targets."


def _bias(model: Scorer, tally: Tally, k: int, facts: ClusterFacts) -> str | None:
    """The mean error must stand out from 0 and from that at the fit, as a model can be off from its first day."""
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
    excess = min(abs(error.value), abs(error.value - at_fit))
    is_relative = not model.loss.is_gaussian
    least = _LEAST_RELATIVE_BIAS * predicted if is_relative else _LEAST_BIAS * math.sqrt(scatter)
    # Rows that happen to lack the rare large targets show too small a spread, so that of the fit is a floor.
    variance = max(scatter, facts.unseen_mse or 0)
    n_training = max(facts.size if model.fit.weighting == "frequency" else facts.n_rows, 1)
    noise = math.sqrt(
        max(error.error**2, variance / n_rows) + max(variance / n_training, _variance_at_fit(model, error))
    )
    rounding = 1e-6 * max(model.fit.results.target_spreads, default=0)
    if excess <= max(least, rounding, _reach(error, FALSE_ALARMS / (2 * model.n_clusters)) * noise):
        return None
    where = f"In cluster {k}, the" if model.n_clusters > 1 else "The"
    side = "low" if error.value > 0 else "high"
    subject = "probabilities of the likeliest label" if model.loss.is_multinomial else "predictions"
    return (
        f"{where} {subject} are {figure(abs(error.value))} too {side} on average: "
        f"{figure(predicted)} against an actual {figure(actual)}."
    )
