"""Fitting the default predictor, and carrying it on to more rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clusterwise._auto.correction.fit import Effort, TrialFit, fit_correction
from clusterwise._auto.model import Auto
from clusterwise._auto.readable import Readable
from clusterwise._auto.request import Request
from clusterwise._auto.search.finishing import as_printed, balancing_shift, prediction_bounds
from clusterwise._auto.search.fit import search_readable
from clusterwise._auto.search.refit import Refit, Uncertainty
from clusterwise._auto.segment_statistics import SegmentStatistics
from clusterwise._auto.winsorising import Winsoriser
from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._parts.links import IDENTITY
from clusterwise._parts.model import HeldOutPredictions

EFFORTS = {
    "quick": Effort(work=0.3, most_rows=30_000, n_members=1, most_folds=2),
    "normal": Effort(work=1.0, most_rows=100_000, n_members=2, most_folds=3),
    "thorough": Effort(work=5.0, most_rows=300_000, n_members=5, most_folds=5),
}


@dataclass(frozen=True)
class FoldModel(Auto):
    """A fold's model. The fit to all the rows reuses the `trials` of its correction."""

    trials: tuple[TrialFit, ...] = ()

    def predict_held_out(self, rows: Rows) -> HeldOutPredictions:
        return replace(super().predict_held_out(rows), trials=self.trials)


@dataclass(frozen=True)
class Draft:
    """A `model` that has no correction yet, with its winsorised `rows` and the `unit` of its scores."""

    model: Auto
    request: Request
    rows: Rows
    optimism: Floats
    unit: float

    @classmethod
    def fit(cls, rows: Rows, request: Request, with_errors: bool = False) -> "Draft":
        """Only a model `with_errors` gets standard errors and a description of its segments."""
        caps = Winsoriser.fit(rows)
        capped = rows if caps is None else caps(rows)
        return cls.of(*search_readable(capped, request), rows, request, with_errors, caps)

    @classmethod
    def of(
        cls,
        found: Readable,
        optimism: Floats,
        rows: Rows,
        request: Request,
        with_errors: bool,
        caps: Winsoriser | None = None,
    ) -> "Draft":
        """From what a search has found."""
        capped = rows if caps is None else caps(rows)
        refit = Refit(found, Chunks.of(capped))
        model = Auto(_finished(refit, capped, request, capped.y, optimism), None, caps=caps)
        if with_errors:
            model = _described(model, refit, rows, request)
        sizes = sums_by(model.readable.labels(rows.X), rows.weight, len(model.rules))
        return cls(model.reordered(np.argsort(-sizes, kind="stable")), request, capped, optimism, _unit_of_score(refit))

    def corrected(
        self, effort: Effort | None, rng: np.random.Generator, earlier: Sequence[TrialFit] = (), n_jobs: int | None = 1
    ) -> Auto:
        """Without an `effort` there is no correction."""
        if effort is None:
            return self.model
        correction, trials = fit_correction(
            self.rows, self.model.readable, self.optimism, self.request, effort, rng, earlier, n_jobs
        )
        model = _balanced(replace(self.model, correction=correction), self.unit, Chunks.of(self.rows))
        return model if effort.regrows else FoldModel(**vars(model), trials=tuple(trials))


def refit_auto(model: Auto, request: Request, chunks: Chunks, given: Rows, ends: Floats) -> Auto:
    """Estimate the same terms from all the rows. `given` is a sample of them, and `ends` the target's range."""
    sample = given
    caps = model.caps or Winsoriser.fit(sample)
    if caps is not None:
        caps = caps.loaded(chunks)
        chunks = chunks.narrowed(caps)
        sample = caps(sample)
    refit = Refit(model.readable, chunks)
    readable = _finished(refit, sample, request, ends, optimism=0.0)
    refined = _balanced(Auto(readable, model.correction, caps=caps), _unit_of_score(refit), chunks)
    refined = _described(refined, refit, given, request)
    return replace(refined, portrait=replace(refined.portrait, stability=model.portrait.stability))


def _unit_of_score(refit: Refit) -> float:
    return float(np.sqrt(refit.noise)) if refit.loss.link == IDENTITY else 1.0


def _finished(refit: Refit, sample: Rows, request: Request, targets: Floats, optimism: Floats | float) -> Readable:
    model = as_printed(refit.model)
    model = replace(model, bounds=prediction_bounds(model, sample, request, targets, optimism))
    return model.shifted(balancing_shift(model, model.score, _unit_of_score(refit), refit.chunks))


def _balanced(model: Auto, unit: float, chunks: Chunks) -> Auto:
    if model.correction is None:
        return model
    step = balancing_shift(model.readable, model.score, unit, chunks)
    return replace(model, correction=replace(model.correction, shift=model.correction.shift + step))


def _described(model: Auto, refit: Refit, rows: Rows, request: Request) -> Auto:
    uncertainty = Uncertainty(refit)
    readable = model.readable
    segments = (replace(each, errors=uncertainty.of_equation(each.conditions)) for each in readable.segments)
    readable = replace(readable, segments=tuple(segments))
    return replace(
        model, readable=readable, portrait=SegmentStatistics.of(readable, rows, request, uncertainty.of_heights)
    )
