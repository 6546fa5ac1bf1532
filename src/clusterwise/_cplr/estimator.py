"""PreclusteredRegressor."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor

from clusterwise._base.regressor import TableRegressor
from clusterwise._base.validation import Procedure
from clusterwise._core.notes import Note
from clusterwise._cplr.bayesian_estimator import BayesianClustering
from clusterwise._cplr.bayesian_search import BayesianSearch
from clusterwise._cplr.covariance_choice import best_predicting
from clusterwise._cplr.foreign_clusterer import ForeignAllocation
from clusterwise._cplr.local_choice import BestOf
from clusterwise._cplr.model import Preclustered, fit_preclustered
from clusterwise._cplr.partial_linear_estimator import PartialLinearRegressor
from clusterwise._cplr.refinement import refit_equations
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._data.statistics import TableStatistics
from clusterwise._parts.allocation.protocol import Allocation, by_falling_size
from clusterwise._parts.foreign import Foreign
from clusterwise._parts.local_model import LocalModel
from clusterwise._parts.model import Constant, Model
from clusterwise.exceptions import InputError

_Clusterer = Callable[[Rows, np.random.Generator], tuple[Allocation, list[Note]]]


class PreclusteredRegressor(TableRegressor):
    """Cluster X, fit a model to each cluster, and weight their predictions by membership.

    The defaults are the clustered partial linear regression (CPLR) of Torgo and Pinto da Costa.

    Parameters
    ----------
    clusterer : estimator, optional
        By default `BayesianClustering(range(1, 9))`, with the covariance that predicts better.
        Another library's clusterer gets standardised
        columns, with levels as 0/1 columns and gaps filled. With `predict_proba`, its samples overlap.
    local_model : regressor or list of regressors, optional
        By default `PartialLinearRegressor(eliminate=True)`. Another library's regressor gets the same
        standardised columns. From a list, each cluster picks by cross-validation.
    cv : int, splitter or list of (train, test) rows, optional
        The folds of the validation, and of every choice that is made on held rows. All of them are used.
    validate : bool, default=True
        Also measure the error on held-out rows, for the summary.
    keep_wild : bool, default=False
        Fit cells such as 99999 as they are, where they would be taken for slips or for codes for a gap.
    random_state : int or None, default=0
        Seeds this package's parts, and other estimators whose own `random_state` is None.
    n_jobs : int, default=-1
        Starts and clusters that are fitted at once; -1 is one per core. The result does not depend on it.

    Attributes
    ----------
    n_clusters_ : int
    labels_ : array of shape (n,)
        Each training row's likeliest cluster. Clusters are numbered by falling size.
    coef_, intercept_ : arrays of shapes (K, terms) and (K,)
        In raw units, where every cluster's model has an equation. `term_names_` names the terms.
    """

    _method = "cplr"
    _title = "Preclustered regression"

    def __init__(
        self,
        clusterer: Any = None,
        local_model: Any = None,
        *,
        cv: Any = None,
        validate: bool = True,
        keep_wild: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.clusterer = clusterer
        self.local_model = local_model
        self.cv = cv
        self.validate = validate
        self.keep_wild = keep_wild
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _parts(self) -> dict[str, Any]:
        defaults = {"clusterer": BayesianClustering(range(1, 9)), "local_model": PartialLinearRegressor(eliminate=True)}
        return {name: part if getattr(self, name) is None else getattr(self, name) for name, part in defaults.items()}

    def set_params(self, **params: Any) -> "PreclusteredRegressor":
        """Set arguments. A nested one, such as `clusterer__n_clusters`, also reaches a default part."""
        for name, part in self._parts().items():
            if getattr(self, name) is None and any(key.startswith(f"{name}__") for key in params):
                setattr(self, name, clone(part))
        return super().set_params(**params)

    def _procedure(self, rows: Rows) -> Procedure:
        parts = self._parts()
        local_model = _local_model(parts["local_model"])
        clusterer = parts["clusterer"]
        cluster = self._clustering(clusterer, len(rows), local_model)
        # A fold is only judged, so it goes without the further starts near the best size.
        if isinstance(clusterer, BayesianClustering):
            clusterer = clone(clusterer).set_params(n_init=0)
        cluster_fold = self._clustering(clusterer, len(rows), local_model)

        def fit(cluster: _Clusterer, train: Rows, rng: np.random.Generator) -> Model:
            if constant := Constant.if_flat(train):
                return constant
            allocation, notes = cluster(train, rng)
            allocation = by_falling_size(allocation, train.X, train.weight)
            return replace(fit_preclustered(train, allocation, local_model, rng, self.n_jobs), remarks=tuple(notes))

        return Procedure(partial(fit, cluster), partial(fit, cluster_fold))

    def _clustering(self, clusterer: Any, n_rows: int, local_model: LocalModel) -> _Clusterer:
        if isinstance(clusterer, BayesianClustering):
            return partial(self._best_mixture, clusterer._search(n_rows), local_model)
        if not hasattr(clusterer, "fit_predict"):
            raise InputError(f"clusterer must be a scikit-learn clusterer or mixture, not {clusterer!r}.")
        return lambda train, rng: (ForeignAllocation.fit(clusterer, train, rng), [])

    def _best_mixture(
        self, search: BayesianSearch, local_model: LocalModel, rows: Rows, rng: np.random.Generator
    ) -> tuple[Allocation, list[Note]]:
        found = search.candidates(rows, rng, self.n_jobs)
        # Single clusters all give the same predictions.
        found = found if any(len(each.mixture.classes) > 1 for each in found) else found[:1]
        best = found[best_predicting([each.mixture for each in found], rows, local_model, rng, self.n_jobs)]
        return search.completed(best, rows).mixture, best.notes()

    def check_refinable(self, grouped: bool = False) -> None:
        """Only partial linear models can be refitted from sums."""
        if not isinstance(self._parts()["local_model"], PartialLinearRegressor):
            raise InputError("Another library's local model needs all its rows in memory; fit it to a sample.")

    def _refit(self, chunks: Chunks, statistics: TableStatistics) -> str:
        if isinstance(self._model, Preclustered):
            self._model = refit_equations(self._model, chunks, statistics.sample)
        return "The equations are fitted to all rows, and the smoothers store only rows of a sample."


def _local_model(estimator: Any) -> LocalModel:
    if isinstance(estimator, list | tuple) and estimator:
        return BestOf([_local_model(candidate) for candidate in estimator])
    if isinstance(estimator, PartialLinearRegressor):
        return estimator._local_model()
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__") or not is_regressor(estimator):
        raise InputError(f"local_model must be a scikit-learn regressor or a list of them, not {estimator!r}.")
    return Foreign(estimator)
