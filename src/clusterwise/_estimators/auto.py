"""AutoClusterwiseRegressor."""

from dataclasses import replace
from typing import Any

import numpy as np

from clusterwise._core.stored import stored
from clusterwise._data.rows import Rows
from clusterwise._estimators import arguments
from clusterwise._estimators.regressor import Fitter, TableRegressor
from clusterwise._models.auto import EFFORTS, fit_auto
from clusterwise._models.gated import LEAST_CLUSTER_ROWS
from clusterwise._models.latent_plan import hidden_class_notes
from clusterwise.exceptions import InputError

MOST_CLUSTERS = 32
_HELD_ROWS_IN_A_REHEARSAL = 50


@stored("AutoClusterwiseRegressor")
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
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.correction = correction
        self.effort = effort
        self.validate = validate
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fitter(self, rows: Rows) -> Fitter:
        sizes = arguments.cluster_counts(self.n_clusters, 8, len(rows), LEAST_CLUSTER_ROWS)
        if max(sizes) > MOST_CLUSTERS:
            raise InputError(f"{max(sizes)} clusters are too many; the largest number that works is {MOST_CLUSTERS}.")
        corrected = arguments.one_of("correction", self.correction, ("auto", None)) is not None
        effort = EFFORTS[arguments.one_of("effort", self.effort, EFFORTS)]
        # A small table is rehearsed many times, so each rehearsal tunes itself on fewer folds.
        lighter = replace(effort, held_rows=_HELD_ROWS_IN_A_REHEARSAL)
        return lambda train, rng, rehearsal: fit_auto(
            train, sizes, lighter if rehearsal else effort, corrected, rng, self.n_jobs
        )

    def _most_rehearsals(self) -> int:
        """The correction gains much from each row, so a rehearsal with fewer would overstate the error."""
        return 10 if self.correction is not None and self.effort != "quick" else super()._most_rehearsals()

    def _residual_notes(self, residuals: Rows, rng: np.random.Generator) -> list[str]:
        return hidden_class_notes(residuals, rng)

    def check_refinable(self, grouped: bool = False) -> None:
        """Any arguments will do. Groups matter only to the error on the sample."""
