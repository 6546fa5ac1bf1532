"""Fitting the default predictor, and carrying it on to more rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from clusterwise._auto.caps import Caps
from clusterwise._auto.correction.fit import fit_correction
from clusterwise._auto.correction.stages import Effort
from clusterwise._auto.model import Auto
from clusterwise._auto.portrait import Portrait
from clusterwise._auto.search.balance import balancing_shift
from clusterwise._auto.search.fit import HalfSamples, balanced, fit_readable, readable_of, shift_unit
from clusterwise._auto.search.limits import prediction_bounds
from clusterwise._auto.search.refit import refitted, uncertainty_of
from clusterwise._auto.search.request import Request
from clusterwise._core.weighted import sums_by
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._data.statistics import TableStatistics

EFFORTS = {
    "quick": Effort(work=0.3, most_rows=30_000, n_members=1, most_folds=2),
    "normal": Effort(work=1.0, most_rows=100_000, n_members=2, most_folds=3),
    "thorough": Effort(work=5.0, most_rows=300_000, n_members=5, most_folds=5),
}


def fit_auto(
    rows: Rows,
    request: Request,
    effort: Effort | None,
    rng: np.random.Generator,
    with_errors: bool,
    halves: HalfSamples | None = None,
) -> Auto:
    """Without an `effort` there is no correction. Only a model `with_errors` is portrayed."""
    caps = Caps.fit(rows)
    capped = rows if caps is None else caps(rows)
    readable = fit_readable(capped, request, with_errors, halves)
    correction = None if effort is None else fit_correction(capped, readable, request, effort, rng)
    model = _with_balanced_correction(Auto(readable.model, correction, readable.estimate, caps=caps), Chunks.of(capped))
    if readable.uncertainty is not None:
        errors = partial(readable.uncertainty.of_heights, readable.estimate)
        model = replace(model, portrait=Portrait.of(model.readable, rows, request, errors))
    sizes = sums_by(model.readable.labels(rows.X), rows.weight, len(model.rules))
    return model.reordered(np.argsort(-sizes, kind="stable"))


def refit_auto(model: Auto, request: Request, chunks: Chunks, statistics: TableStatistics) -> Auto:
    """The same rules and terms, with their numbers from all the rows."""
    sample = statistics.sample
    caps = model.caps or Caps.fit(sample)
    if caps is not None:
        caps = caps.loaded(chunks)
        chunks = chunks.narrowed(caps)
        sample = caps(sample)
    estimate = refitted(model.estimate, chunks)
    ends = statistics.ends
    uncertainty = uncertainty_of(estimate, chunks)
    readable = readable_of(estimate, model.design, replace(request, segments=None), ends[:, :-1], uncertainty)
    pairs = zip(readable.segments, model.readable.segments, strict=True)
    readable = replace(readable, segments=tuple(replace(new, name=old.name) for new, old in pairs))
    bounds = prediction_bounds(readable, sample, estimate.censoring, request, ends[:, -1])
    readable = balanced(replace(readable, bounds=bounds), estimate, chunks)
    portrait = Portrait.of(readable, statistics.sample, request, partial(uncertainty.of_heights, estimate))
    portrait = replace(portrait, stability=model.portrait.stability)
    return _with_balanced_correction(Auto(readable, model.correction, estimate, portrait, caps), chunks)


def _with_balanced_correction(model: Auto, chunks: Chunks) -> Auto:
    if model.correction is None:
        return model
    step = balancing_shift(model.score, model.readable.link, model.bounds, shift_unit(model.estimate), chunks)
    return replace(model, correction=replace(model.correction, shift=model.correction.shift + step))
