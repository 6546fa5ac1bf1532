"""Targets with their own censoring in each row: validation measures, and a check for reversed flags."""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from clusterwise._base.method import HeldOut
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._latent.families.continuous import Censored
from clusterwise._summary.results import Validation

_MOST_ROWS = 3000  # their pairs give the concordance to about 0.005
_MOST_TERMS = 50  # used in the check for reversed flags
_SIGNIFICANCE = 0.001


def censored_validation(held: HeldOut) -> Validation:
    """Add the mean held-out log-likelihood, that of a model without inputs, and the concordance."""
    rows = held.rows
    if rows.censoring is None:
        return held.errors
    ends = np.cumsum([len(fold.whole) for fold in held.by_fold])
    by_fold = zip(held.by_fold, np.split(np.arange(len(rows)), ends[:-1]), strict=True)
    log_densities = np.concatenate([fold.trials[0].censored_log_densities(rows[own]) for fold, own in by_fold])
    some = rows.sample_positions(_MOST_ROWS, np.random.default_rng(0))
    figures = {
        "log_likelihood": float(np.average(log_densities, weights=rows.weight)),
        "null_log_likelihood": _best_log_likelihood(rows, rows.X[:, :0]),
        "concordance": concordance(rows[some], held.predictions.ravel()[some]),
    }
    return replace(held.errors, censored=figures)


def concordance(rows: Rows, predictions: Floats) -> float:
    """Harrell's C: among the pairs whose true order is known, the share that is predicted. A tie counts as half."""
    y, side = rows.Y[:, 0], np.asarray(rows.censoring)
    is_lower = (y[:, None] < y) | ((y[:, None] == y) & (side[:, None] < side))
    is_known = is_lower & (side[:, None] <= 0) & (side >= 0)
    total = rows.weight @ is_known @ rows.weight
    agreement = rows.weight @ (is_known * np.sign(predictions - predictions[:, None])) @ rows.weight
    return float(0.5 + agreement / (2 * total)) if total else 0.5


def event_flag_notes(rows: Rows) -> tuple[Note, ...]:
    """Warn if `censoring` looks like an event flag, in which 1 has the opposite meaning.

    The signs are that many "uncensored" rows share the last time, or that the inputs explain reversed flags better.
    """
    if rows.censoring is None or set(np.unique(rows.censoring[rows.weight > 0])) != {0, 1}:
        return ()
    rows = rows[rows.weight > 0].sample(_MOST_ROWS, np.random.default_rng(0))
    flags = np.asarray(rows.censoring)
    at_end = flags[rows.Y[:, 0] == rows.Y.max()]
    is_reversed = not at_end.any() and len(at_end) > max(np.count_nonzero(flags == 0) / 2, 5)
    design = Design.fit(rows)
    Z = design[np.arange(min(len(design), _MOST_TERMS))](rows.X)
    if Z.shape[1] and not is_reversed:
        as_given, as_events = (
            2 * rows.counts.sum() * (_best_log_likelihood(each, Z) - _best_log_likelihood(each, Z[:, :0]))
            for each in (rows, replace(rows, censoring=1 - flags))
        )
        is_reversed = as_events > 2 * as_given + special.chdtri(Z.shape[1], _SIGNIFICANCE)
    text = (
        "censoring looks like an event flag, but 1 must mark a censored row, whose true value lies above y. "
        "If 1 marks an event, give 1 - event as censoring."
    )
    return (Note(text, "warning"),) if is_reversed else ()


def _best_log_likelihood(rows: Rows, Z: Floats) -> float:
    """The mean log-likelihood of one censored regression on these terms."""
    share = rows.weight / rows.weight.sum()
    scaling = Scaling.fit(rows.Y, share)
    y = np.array([scaling(rows.Y)[:, 0], rows.censoring])
    A = np.column_stack([Scaling.fit(Z, share)(Z), np.ones(len(Z))])
    family = Censored()

    def loss(parameters: Floats) -> tuple[float, Floats]:
        theta = A @ parameters[:-1], parameters[-1]
        by_mean, by_scale = family.derivatives(y, *theta)[0]
        return -share @ family.log_density(y, *theta), -np.append((share * by_mean) @ A, share @ by_scale)

    bounds = [(-50, 50)] * A.shape[1] + [(-10, 10)]
    best = optimize.minimize(loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds)
    return float(share @ (y[1] == 0) * np.log(scaling.factor[0]) - best.fun)
