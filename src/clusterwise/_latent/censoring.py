"""Targets with their own censoring in each row: validation measures, and a check for reversed flags."""

from dataclasses import replace

import numpy as np
from scipy import special

from clusterwise._base.method import HeldOut
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._data.rows import Rows
from clusterwise._latent.design.terms import Roles, fit_structure
from clusterwise._latent.design.units import SAMPLE_ROWS
from clusterwise._latent.families.continuous import Censored
from clusterwise._latent.fitting.search import single_class
from clusterwise._latent.fitting.shrinkage import SIGNIFICANCE
from clusterwise._parts.shared_terms import crowded_columns
from clusterwise._summary.results import Validation


def censored_validation(held: HeldOut) -> Validation:
    """Add the mean held-out log-likelihood, that of a model without inputs, and the concordance."""
    rows = held.rows
    if rows.censoring is None:
        return held.errors
    ends = np.cumsum([len(fold.whole) for fold in held.by_fold])
    by_fold = zip(held.by_fold, np.split(np.arange(len(rows)), ends[:-1]), strict=True)
    log_densities = np.concatenate([fold.trials[0].log_density(rows[own]) for fold, own in by_fold])
    some = rows.sample_positions(SAMPLE_ROWS // 2, np.random.default_rng(0))  # the concordance compares all pairs
    figures = {
        "log_likelihood": float(np.average(log_densities, weights=rows.weight)),
        "null_log_likelihood": _best_log_likelihood(rows, ()),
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
    rows = rows[rows.weight > 0].sample(SAMPLE_ROWS, np.random.default_rng(0))
    flags = np.asarray(rows.censoring)
    at_end = flags[rows.Y[:, 0] == rows.Y.max()]
    is_reversed = not at_end.any() and len(at_end) > max(np.count_nonzero(flags == 0) / 2, 5)
    columns = tuple(j for j in range(rows.X.shape[1]) if j not in crowded_columns(rows))
    if columns and not is_reversed:
        as_given, as_events = (
            2 * rows.counts.sum() * (_best_log_likelihood(each, columns) - _best_log_likelihood(each, ()))
            for each in (rows, replace(rows, censoring=1 - flags))
        )
        n_terms = np.maximum(rows.n_levels[list(columns)] - 1, 1).sum()
        is_reversed = as_events > 2 * as_given + special.chdtri(n_terms, SIGNIFICANCE)
    text = (
        "censoring looks like an event flag, but 1 must mark a censored row, whose true value lies above y. "
        "If 1 marks an event, give 1 - event as censoring."
    )
    return (Note(text, "warning"),) if is_reversed else ()


def _best_log_likelihood(rows: Rows, columns: tuple[int, ...]) -> float:
    """The mean log-likelihood of one censored regression on these columns."""
    rows = Rows(rows.X, rows.y, rows.weight, rows.n_levels, censoring=rows.censoring)
    structure = fit_structure(rows, Roles(Censored(), columns))
    batch = structure.batch(rows)
    scaled = structure.likelihood.log_likelihood(batch, single_class(structure.likelihood, batch))
    return (scaled - structure.log_jacobian(batch)) / batch.total_weight
