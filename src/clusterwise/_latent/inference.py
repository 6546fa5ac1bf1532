"""The estimates of a fitted latent class regression, and how sure they are."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._latent.estimates import estimates_table, with_intervals
from clusterwise._latent.prediction import LatentPrediction
from clusterwise._latent.problem import ALGORITHMS
from clusterwise._latent.resampling import bootstrap_parameters, likelihood_ratio, simulated
from clusterwise._latent.search import MixtureSearch
from clusterwise.exceptions import InputError


def fact(key: str) -> Any:
    return property(lambda self: self._fact(key))


class LatentInference(LatentPrediction):
    algorithm: str
    n_init: int
    max_iter: int
    tol: float
    proportions: Any
    n_jobs: int | None

    def _fact(self, key: str) -> Any:
        return self.summary()[key]

    def _search(self) -> MixtureSearch:
        return MixtureSearch(
            arguments.one_of("algorithm", self.algorithm, ALGORITHMS),
            arguments.whole("n_init", self.n_init, 1),
            arguments.whole("max_iter", self.max_iter, 1),
            arguments.nonnegative("tol", self.tol),
        )

    def _estimates(self, parameters: Floats, errors: dict[str, Any]) -> list[dict[str, Any]]:
        names = self._model.equation_names(list(self._results.targets))
        return estimates_table(self._model.structure, parameters, errors, self._terms, names)

    def coefficient_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each estimate with its standard error, z, p-value and Wald interval, from the observed information."""
        return with_intervals(self._fact("estimates"), arguments.share("level", level))

    def bootstrap(
        self, X: Any, y: Any = None, n_resamples: int = 200, level: float = 0.95, **data: Any
    ) -> pd.DataFrame:
        """The same estimates with bootstrap standard errors and percentile intervals. Classes are matched first.

        Give the training data again; `data` takes its `sample_weight`, `groups`, `offset`, `trials` and `known`.
        """
        rows = self._resampling_rows(X, y, data)
        tail = (1 - arguments.share("level", level)) / 2
        search = replace(self._search(), n_init=-(-self.n_init // 10), tol=max(self.tol, 1e-7))
        rngs = arguments.generator(self.random_state).spawn(arguments.whole("n_resamples", n_resamples, 2))
        found = parallel_map(lambda rng: bootstrap_parameters(self._model, rows, search, rng), rngs, self.n_jobs)
        draws = np.array([[row["estimate"] for row in self._estimates(parameters, {})] for parameters in found])
        lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0)
        return pd.DataFrame(self._fact("estimates")).assign(
            std_error=draws.std(axis=0, ddof=1), lower=lower, upper=upper
        )

    def likelihood_ratio_test(self, X: Any, y: Any = None, n_resamples: int = 99, **data: Any) -> dict[str, Any]:
        """Test this number of classes against one more, on targets simulated from this model.

        Give the training data as for `bootstrap`. Returns the `statistic`, its `p_value` and the `simulated` ones.
        """
        rows = self._resampling_rows(X, y, data)
        model = self._model
        if self.proportions is not None or self._class_labels:
            raise InputError("The test cannot simulate fixed proportions or known classes; fit without them.")
        search = replace(self._search(), n_init=-(-self.n_init // 5), tol=max(self.tol, 1e-6))
        first, *rngs = arguments.generator(self.random_state).spawn(1 + arguments.whole("n_resamples", n_resamples, 1))
        statistic = likelihood_ratio(model, rows, search, first)
        null = np.array(
            parallel_map(
                lambda rng: likelihood_ratio(model, simulated(model, rows, rng), search, rng), rngs, self.n_jobs
            )
        )
        return {
            "statistic": statistic,
            "p_value": float(1 + (null >= statistic).sum()) / (1 + len(null)),
            "simulated": null,
        }

    def _resampling_rows(self, X: Any, y: Any, data: dict[str, Any]) -> Rows:
        if unknown := data.keys() - {"sample_weight", "groups", "offset", "trials", "known"}:
            raise InputError(f"{min(unknown)} is not an argument of fit.")
        if self._class_labels and data.get("known") is None:
            raise InputError("The model was fitted with known classes; give them again.")
        rows = self._observed_rows(X, y, *map(data.get, ("offset", "trials", "groups", "sample_weight")))
        rows = self._with_known(rows, Frame(X), data.get("known"))
        if rows.group is None and self._group_labels is not None:
            raise InputError("The model was fitted with groups; give them again.")
        return rows.canonical()[0]

    @property
    def weights_(self) -> Floats:
        return np.array([cluster["weight"] for cluster in self._fact("clusters")])

    @property
    def sigma_(self) -> Floats:
        check_is_fitted(self)
        if not self._family.is_location_scale:
            raise AttributeError("Only the Gaussian and Student t families have a sigma.")
        return np.exp(self._model.structure.raw_extras(self._model.parameters)).reshape(-1, *self._model.target_shape)

    @property
    def criteria_(self) -> pd.DataFrame:
        return pd.DataFrame(self._fact("selection")).set_index("n_clusters")

    def _errors_of(self, terms: list[str]) -> Floats:
        rows = {(row["cluster"], row["equation"], row["term"]): row["std_error"] for row in self._fact("estimates")}
        names = self._model.equation_names(list(self._results.targets))
        classes = range(self.n_clusters_)
        errors = [
            [[rows.get((k, name, term), rows.get((None, name, term))) for term in terms] for name in names]
            for k in classes
        ]
        return np.array(errors, dtype=float).reshape(*self.intercept_.shape, -1)

    @property
    def coef_se_(self) -> Floats:
        return self._by_input(self._errors_of(self._terms), np.nan)

    @property
    def intercept_se_(self) -> Floats:
        return self._errors_of(["(intercept)"])[..., 0]

    @property
    def concomitant_coef_(self) -> Floats:
        return self._by_input(self._model.structure.raw_gate(self._model.parameters)[:, :-1])

    @property
    def concomitant_intercept_(self) -> Floats:
        return self._model.structure.raw_gate(self._model.parameters)[:, -1]

    @property
    def levels_(self) -> list[str]:
        """The names of the columns of a multinomial prediction."""
        return list(self._fact("targets"))

    log_likelihood_ = fact("log_likelihood")
    n_parameters_ = fact("n_parameters")
    aic_ = fact("aic")
    bic_ = fact("bic")
    icl_ = fact("icl")
    entropy_ = fact("entropy")
    n_iter_ = fact("n_iter")
    converged_ = fact("converged")
