"""The default predictor as a method: how it fits rows, and what it then learns about its segments."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterwise._auto.alarms import few_events_alarms, hidden_class_notes, leakage_alarms, unreliable_sign_notes
from clusterwise._auto.correction.fit import Effort
from clusterwise._auto.fitting import Draft
from clusterwise._auto.model import Auto
from clusterwise._auto.request import Request
from clusterwise._auto.stability import Stability, measure_stability
from clusterwise._base.method import HeldOut, Method
from clusterwise._core.notes import Note
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._parts.model import Constant, HeldOutPredictions, Model

log = logging.getLogger("clusterwise")

_ENOUGH_HELD_OUT_ROWS = 600  # each fold costs a whole fit, and these give a 90% interval's coverage to 1.2%
_LEAST_ROWS_FOR_THREADS = 1000  # with fewer, threads lose more by passing the GIL than they gain


@dataclass(frozen=True)
class DefaultMethod:
    request: Request
    effort: Effort
    is_corrected: bool
    columns: list[Column]
    n_jobs: int | None

    def method(self) -> Method:
        loss = self.request.family
        is_thorough = self.effort.work > 1
        return Method(
            self._fit,
            self._fit_fold,
            self._describe,
            finish=self._finish,
            most_folds=10 if is_thorough else 3,
            conformal=loss.family != "binomial",
            enough_rows=_ENOUGH_HELD_OUT_ROWS * (7 if is_thorough else 1),
            rows_in_tenths=(300 if is_thorough else 1000, np.inf),
            loss=loss,
            least_rows_for_threads=_LEAST_ROWS_FOR_THREADS,
        )

    def _fit(self, rows: Rows, rng: np.random.Generator) -> Any:
        return self._flat(rows) or Draft.fit(rows, self.request, with_errors=True)

    def _fit_fold(self, rows: Rows, rng: np.random.Generator) -> Model:
        effort = self.effort.for_validation if self.is_corrected else None
        return self._flat(rows) or Draft.fit(rows, self.request).corrected(effort, rng)

    def _finish(self, draft: Any, by_fold: list[HeldOutPredictions], rng: np.random.Generator) -> Model:
        """Train the folds' corrections further on all the rows. The readable model does not depend on the folds."""
        if isinstance(draft, Constant):
            return draft
        trials = [trial for each in by_fold for trial in each.trials]
        return draft.corrected(self.effort if self.is_corrected else None, rng, trials, self.n_jobs)

    def _flat(self, rows: Rows) -> Constant | None:
        """One outlier does not make a Gaussian target vary. For counts and labels, one event is real data."""
        if self.request.family.family == "gaussian":
            return Constant.if_flat(rows)
        return Constant(Design.fit(rows), rows.y[0], "The target is constant") if np.ptp(rows.y) == 0 else None

    def _describe(
        self, model: Any, rows: Rows, held: HeldOut | None, rng: np.random.Generator
    ) -> tuple[Model, list[Note]]:
        if self._flat(rows):
            return model, []
        stability = self._stability(model, rows, held)
        notes = unreliable_sign_notes(model.readable, rows, self.columns)
        if held is not None and self.request.family.is_gaussian and not held.errors.is_exact:
            notes = [*hidden_class_notes(replace(held.rows, y=held.rows.y - held.predictions), rng), *notes]
        notes += leakage_alarms(rows, model.importances, self.columns, self.request.family)
        notes += few_events_alarms(rows, self.request.family)
        return replace(model, portrait=replace(model.portrait, stability=stability)), notes

    def _stability(self, model: Auto, rows: Rows, held: HeldOut | None) -> Stability | None:
        if held is None or self.request.segments is not None:  # the user's own rules would recur whatever the rows
            return None
        log.info("Checking that the segments recur")
        request = replace(self.request, losses=(model.readable.loss,))
        least_refits = 10 if self.effort.work > 1 else 1
        capped = rows if model.caps is None else model.caps(rows)
        return measure_stability(model.rules, capped, request, held, least_refits, self.n_jobs)
