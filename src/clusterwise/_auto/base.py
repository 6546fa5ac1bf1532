"""What the default regressor and the classifier share."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from clusterwise._auto.description.summary import with_readable_model
from clusterwise._auto.fitting import EFFORTS, fit_auto, refit_auto
from clusterwise._auto.model import Auto
from clusterwise._auto.portrait import Portrait, unreliable_sign_notes
from clusterwise._auto.rare_levels import named_levels, with_average_effects
from clusterwise._auto.request import dates_of, request_of
from clusterwise._auto.search.fit import fit_line
from clusterwise._auto.search.request import Request
from clusterwise._auto.shapley import shapley_values
from clusterwise._auto.stability import measure_stability
from clusterwise._base import arguments
from clusterwise._base.predictor import TablePredictor
from clusterwise._base.rare_levels import as_unknown
from clusterwise._base.validation import HeldOut, Procedure
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import mean_square
from clusterwise._data.chunks import Arguments, Chunks
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.statistics import TableStatistics
from clusterwise._parts.loss import Loss
from clusterwise._parts.model import Constant, Model
from clusterwise._storage.gated.model import Gated
from clusterwise._summary.explanation import Explanation, in_target_units
from clusterwise.exceptions import InputError

log = logging.getLogger("clusterwise")

_ENOUGH_UNSEEN_ROWS = 800  # each fold costs a whole fit, and these place a 90% interval to about 1%
_LEAST_REFITS = {"quick": 2, "normal": 2, "thorough": 10}


class AutoPredictor(TablePredictor):
    """`_loss` is the family that the model was fitted under, and `_portrait` describes an `Auto` model's segments."""

    _method = "auto"
    sample_rows = 200_000
    _loss: Loss
    _portrait: Portrait | None = None
    n_clusters: Any
    segments: Any
    correction: str | None
    effort: str
    n_jobs: int | None

    def _losses(self, rows: Rows) -> tuple[Loss, ...]:
        """Those that the search may choose among."""
        return (self._loss,)

    def _request(self, rows: Rows) -> Request:
        return request_of(self, self._schema, rows, self._loss, self._losses(rows))

    def _procedure(self, rows: Rows) -> Procedure:
        request = self._request(rows)
        effort = EFFORTS[arguments.one_of("effort", self.effort, EFFORTS)]
        is_corrected = arguments.one_of("correction", self.correction, ("auto", None)) is not None

        def fit(train: Rows, rng: np.random.Generator) -> Model:
            own = effort if is_corrected else None
            return _flat_model(train, request) or fit_auto(train, request, own, rng, with_errors=True)

        def fit_fold(train: Rows, rng: np.random.Generator) -> Model:
            own = effort.for_validation if is_corrected else None
            return _flat_model(train, request) or fit_auto(train, request, own, rng, with_errors=False)

        def baseline(train: Rows) -> Callable[[Floats], Floats]:
            return (_flat_model(train, request) or fit_line(train, request)).predict

        return Procedure(
            fit,
            fit_fold,
            most_folds=10 if self.effort == "thorough" else 5,
            conformal=self._loss.family != "binomial",
            enough_rows=_ENOUGH_UNSEEN_ROWS * (5 if self.effort == "thorough" else 1),
            most_rows_in_tenths=np.inf,
            loss=self._loss,
            baseline=None if self._loss.family == "gaussian" else baseline,
        )

    def _forget_rare_levels(self, rows: Rows) -> None:
        model = self._model
        if not isinstance(model, Auto) or not model.design.known:
            return
        readable = model.readable
        noise = mean_square(rows.y - self._in_blocks(readable.predict, rows.X), rows.weight)
        forgotten = {}
        for j, levels in self._unearned_levels(rows, noise).items():
            if levels:
                forgotten[j] = sorted(set(levels) - named_levels(readable, j))
                readable = with_average_effects(readable, j, forgotten[j])
        self._model = replace(model, readable=readable)
        self._schema = as_unknown(self._schema, forgotten)

    def _inspect(self, rows: Rows, held: HeldOut | None, rng: np.random.Generator) -> list[Note]:
        model = self._model
        self._portrait = None
        if not isinstance(model, Auto):
            return []
        stability = None
        if held is not None and self.segments is None:  # the user's own rules would recur whatever the rows
            log.info("Checking that the segments recur")
            request = replace(self._request(rows), losses=(model.estimate.loss,))
            stability = measure_stability(model.rules, rows, request, held, _LEAST_REFITS[self.effort], self.n_jobs)
        self._portrait = Portrait.of(model.readable, rows, stability)
        return unreliable_sign_notes(model.readable, rows, self._schema.used)

    def _summarise(self) -> dict[str, Any]:
        summary = super()._summarise() | {"family": self._loss.family}
        if self._loss.family == "tweedie":
            summary["power"] = self._loss.power
        if not isinstance(self._model, Auto) or self._portrait is None:
            return {"link": "identity", "curves": [], "correction": {}} | summary
        return with_readable_model(
            summary, self._model, self._portrait, self._schema.used, self._subject, self._results
        )

    @property
    def _subject(self) -> str:
        """What a prediction is, in the user's words."""
        return self._results.targets[0]

    def check_refinable(self, grouped: bool = False) -> None:
        """Any arguments will do. Groups matter only to the error on the sample."""

    def _refine(self, given: Arguments, may_restart: bool) -> None:
        if isinstance(self._model, Gated):
            self._restart(given, missed=[])
        super()._refine(given, may_restart)

    def _refit(self, chunks: Chunks, statistics: TableStatistics) -> str:
        if isinstance(self._model, Auto):
            request = Request(dates=dates_of(self._schema), family=self._loss)
            self._model = refit_auto(self._model, request, chunks, statistics)
        return "The equations and curves are fitted to all rows, and any correction to the sample."

    def _redescribe(self, sample: Rows, order: Integers) -> None:
        if isinstance(self._model, Auto) and self._portrait is not None:
            stability = self._portrait.stability
            self._portrait = Portrait.of(self._model.readable, sample, stability and stability.reordered(order))
        super()._redescribe(sample, order)

    @property
    def stability_(self) -> float | None:
        """The mean adjusted Rand index between the segments and those of refits.

        It is None without `validate`, and for `segments` of your own.
        """
        check_is_fitted(self)
        if self._portrait is None or self._portrait.stability is None:
            return None
        return self._portrait.stability.index

    @property
    def coef_se_(self) -> Floats:
        """The standard errors of `coef_`, conditional on the segments and on the terms that were chosen."""
        check_is_fitted(self)
        if not isinstance(self._model, Auto):
            raise AttributeError("This model has no standard errors.")
        return np.array([segment.errors.coef for segment in self._model.readable.segments if segment.errors])

    def explain(self, X: Any, target: int = 0, *, scale: str = "target") -> Explanation:
        """Take each row's prediction apart: one baseline for all rows, each column's Shapley value, and the correction.

        With `scale="link"` the parts are logarithms or log odds, which is where they are exact. In the target's units,
        each row's parts keep their proportions and are stretched to add up.
        """
        check_is_fitted(self)
        arguments.one_of("scale", scale, ("target", "link"))
        model = self._model
        if not isinstance(model, Auto) or self._portrait is None:
            return super().explain(X, target)
        if target != 0:
            raise InputError(f"target must be a position from 0 to 0, not {target!r}.")
        encoded = self._encode(X)
        link = model.readable.link
        parts = self._in_blocks(partial(shapley_values, model.readable, self._portrait.background), encoded)
        if scale == "link":
            prediction = model.readable.score_bounds(self._in_blocks(model.score, encoded))
        else:
            prediction = self._in_blocks(model.predict, encoded)
            parts = in_target_units(parts, link)
        names = [column.name for column in self._schema.used]
        contributions = pd.DataFrame(parts[:, 1:], X.index if isinstance(X, pd.DataFrame) else None, columns=names)
        memberships = self._in_blocks(model.membership, encoded)
        return Explanation(memberships, parts[:, 0], contributions, prediction - parts.sum(axis=1), prediction)


def _flat_model(rows: Rows, request: Request) -> Constant | None:
    """One event among many rows is still a rate, where one odd measurement is a slip."""
    if request.family.family == "gaussian":
        return Constant.if_flat(rows)
    return Constant(Design.fit(rows), rows.y[0], "The target is constant") if np.ptp(rows.y) == 0 else None
