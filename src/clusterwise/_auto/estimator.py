"""AutoClusterwiseRegressor."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from clusterwise._auto.gated import LEAST_CLUSTER_ROWS
from clusterwise._auto.hidden_classes import hidden_class_notes
from clusterwise._auto.model import EFFORTS, Auto, Effort, fit_auto, refit_equations
from clusterwise._base import arguments
from clusterwise._base.regressor import TableRegressor
from clusterwise._base.validation import HeldOut, Procedure
from clusterwise._core.notes import Note
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._data.statistics import TableStatistics
from clusterwise._parts.model import Constant, Model
from clusterwise.exceptions import InputError

MOST_CLUSTERS = 32
_HELD_ROWS_IN_A_FOLD = 50


class AutoClusterwiseRegressor(TableRegressor):
    """A few readable equations, and a correction for what they leave.

        prediction(x) = sum_k membership_k(x) * equation_k(x) + correction(x)

    Parameters
    ----------
    n_clusters : "auto", int or range, default="auto"
        From a range, the fewest clusters that do about as well as the best on held-out rows. "auto" is 1
        to 8, and the most allowed is 32.
    correction : "auto" or None, default="auto"
        "auto" adds smoothers as far as they help on held-out rows; one of them stores training rows.
        With None the equations are the whole model.
    effort : {"quick", "normal", "thorough"}, default="normal"
        Trades time for accuracy.
    validate : bool, default=True
        Also measure the error on held-out rows, for the summary and for `predict_interval`.
    keep_wild : bool, default=False
        Fit cells such as 99999 as they are, where they would be taken for slips or for codes for a gap.
    random_state : int or None, default=0
    n_jobs : int, default=-1
        Threads; -1 is one per core. The result does not depend on it.

    Attributes
    ----------
    n_clusters_ : int
    labels_ : array of shape (n,)
        Each training row's likeliest cluster. Clusters are numbered by falling size.
    coef_, intercept_ : arrays of shapes (K, terms) and (K,)
        The equations, in raw units. `term_names_` names the terms.
    """

    _method = "auto"
    _title = "Clusterwise regression"
    sample_rows = 200_000

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        correction: str | None = "auto",
        effort: str = "normal",
        validate: bool = True,
        keep_wild: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.correction = correction
        self.effort = effort
        self.validate = validate
        self.keep_wild = keep_wild
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _procedure(self, rows: Rows) -> Procedure:
        sizes = arguments.cluster_counts(self.n_clusters, 8, len(rows), LEAST_CLUSTER_ROWS)
        if max(sizes) > MOST_CLUSTERS:
            raise InputError(f"{max(sizes)} clusters are too many; the largest number that works is {MOST_CLUSTERS}.")
        corrected = arguments.one_of("correction", self.correction, ("auto", None)) is not None
        effort = EFFORTS[arguments.one_of("effort", self.effort, EFFORTS)]

        def fit(own: Effort, train: Rows, rng: np.random.Generator) -> Model:
            return Constant.if_flat(train) or fit_auto(train, sizes, own, corrected, rng, self.n_jobs)

        lighter = replace(effort, held_rows=_HELD_ROWS_IN_A_FOLD)
        most_folds = 10 if corrected and self.effort != "quick" else 5
        return Procedure(partial(fit, effort), partial(fit, lighter), most_folds)

    def _residual_notes(self, held: HeldOut, rng: np.random.Generator) -> list[Note]:
        return hidden_class_notes(replace(held.rows, y=held.rows.y - held.predictions), rng)

    def _refit(self, chunks: Chunks, statistics: TableStatistics) -> str:
        if isinstance(self._model, Auto):
            self._model = refit_equations(self._model, chunks, statistics.sample)
        return "The equations are fitted to all rows, and the smoothers store only rows of a sample."

    def check_refinable(self, grouped: bool = False) -> None:
        """Any arguments will do. Groups matter only to the error on the sample."""
