"""PreclusteredRegressor, and PartialLinearRegressor, which is its default local model."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor

from clusterwise._base import arguments
from clusterwise._base.method import Method
from clusterwise._base.regressor import TableRegressor
from clusterwise._cplr.bayesian_search import BayesianClustering
from clusterwise._cplr.model import BestOf, Preclustered, PreclusteredPlan, fit_preclustered, refit_equations
from clusterwise._cplr.partial_linear import KERNELS, METRICS, NEIGHBOUR_COUNTS, PartialLinear
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._data.statistics import TableStatistics
from clusterwise._parts.allocation.memberships import Prior
from clusterwise._parts.foreign import Foreign
from clusterwise._parts.local_model import LocalModel
from clusterwise._parts.model import Constant, Model
from clusterwise._parts.shared_terms import may_share
from clusterwise.exceptions import InputError

MAX_NEIGHBORS = 1000


class PartialLinearRegressor(TableRegressor):
    """Least squares by SVD, plus a Nadaraya-Watson smoother of its residuals.

    Whatever is left at "auto" is chosen by leave-one-out error. The smoother keeps the training rows.
    This is a clusterwise regressor with one cluster, so `coef_` has shape (1, terms).

    Parameters
    ----------
    kernel : {"auto", "gaussian", "tricube", "epanechnikov", "triangular", "uniform"}, default="auto"
    n_neighbors : "auto" or int, default="auto"
        The rows that the smoother averages, at most 1000. The next nearest sets the bandwidth.
    metric : {"auto", "standard", "range", "relevance"}, default="auto"
        Euclidean distance on columns scaled by their standard deviation, by their range, or by how much
        they say about the residuals.
    alpha : "auto" or float, default="auto"
        A ridge penalty on the standardised columns; 0 is plain least squares. Inside a
        `PreclusteredRegressor` it shrinks toward the equation of all rows, not toward zero.
    eliminate : bool, default=False
        Drop terms by backward elimination while that lowers BIC.
    cv, validate, missing, keep_wild, weighting, random_state
        As in `ClusterwiseRegressor`.

    References
    ----------
    L. Torgo and J. Pinto da Costa. Clustered partial linear regression.

    Examples
    --------
    >>> import numpy as np
    >>> from clusterwise import PartialLinearRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (300, 1))
    >>> y = X[:, 0] + np.sin(2 * X[:, 0])
    >>> PartialLinearRegressor(validate=False).fit(X, y).score(X, y) > 0.99
    True
    """

    _name = "partial_linear"
    _title = "Partial linear regression"

    def __init__(
        self,
        *,
        kernel: str = "auto",
        n_neighbors: int | str = "auto",
        metric: str = "auto",
        alpha: float | str = "auto",
        eliminate: bool = False,
        cv: Any = None,
        validate: bool = True,
        missing: Any = None,
        keep_wild: bool = False,
        weighting: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.alpha = alpha
        self.eliminate = eliminate
        self.cv = cv
        self.validate = validate
        self.missing = missing
        self.keep_wild = keep_wild
        self.weighting = weighting
        self.random_state = random_state

    def _local_model(self) -> PartialLinear:
        kernel = arguments.one_of("kernel", self.kernel, ("auto", *KERNELS))
        metric = arguments.one_of("metric", self.metric, ("auto", *METRICS))
        counts: tuple[int, ...] = NEIGHBOUR_COUNTS
        if not arguments.is_auto(self.n_neighbors):
            counts = (arguments.whole("n_neighbors", self.n_neighbors, 1),)
        if max(counts) > MAX_NEIGHBORS:
            raise InputError(f"n_neighbors can be at most {MAX_NEIGHBORS}, not {self.n_neighbors}.")
        return PartialLinear(
            kernels=("gaussian", "epanechnikov") if kernel == "auto" else (kernel,),
            neighbour_counts=counts,
            metrics=METRICS if metric == "auto" else (metric,),
            penalty=None if arguments.is_auto(self.alpha) else arguments.nonnegative("alpha", self.alpha),
            eliminate=arguments.one_of("eliminate", self.eliminate, (True, False)),
        )

    def _method(self, schema: Schema, rows: Rows) -> Method:
        local_model = self._local_model()

        def fit(train: Rows, rng: np.random.Generator) -> Model:
            return Constant.if_flat(train) or fit_preclustered(train, Prior(np.ones(1)), local_model, rng, n_jobs=1)

        return Method(fit, fit)


class PreclusteredRegressor(TableRegressor):
    """Cluster X, fit a model to each cluster, and weight their predictions by membership.

    The defaults are the clustered partial linear regression (CPLR) of Torgo and Pinto da Costa.

    Parameters
    ----------
    clusterer : estimator, optional
        By default `BayesianClustering(range(1, 9))`, with the covariance that predicts better.
        Another library's clusterer gets standardised, one-hot encoded and imputed columns. If it has `predict_proba`,
        the clusters overlap.
    local_model : regressor or list of regressors, optional
        By default `PartialLinearRegressor(eliminate=True)`. Another library's regressor gets the same
        standardised columns. From a list, each cluster picks by cross-validation.
    cv, validate, missing, keep_wild, weighting, n_jobs
        As in `ClusterwiseRegressor`.
    random_state : int or None, default=0
        Seeds this package's parts, and other estimators whose own `random_state` is None.

    Attributes
    ----------
    n_clusters_ : int
    labels_ : array of shape (n,)
        Each training row's likeliest cluster. Clusters are numbered by falling size.
    coef_, intercept_ : arrays of shapes (K, terms) and (K,)
        In raw units, where every cluster's model has an equation. `term_names_` names the terms.

    References
    ----------
    L. Torgo and J. Pinto da Costa. Clustered partial linear regression.

    Examples
    --------
    >>> import numpy as np
    >>> from clusterwise import PreclusteredRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 1)) + 10 * (np.arange(300) < 100)[:, None]
    >>> y = np.where(X[:, 0] < 5, 2, -1) * X[:, 0] + 0.1 * rng.normal(size=300)
    >>> PreclusteredRegressor(validate=False).fit(X, y).coef_.round(1).tolist()
    [[2.0], [-1.0]]
    """

    _name = "cplr"
    _title = "Preclustered regression"

    def __init__(
        self,
        clusterer: Any = None,
        local_model: Any = None,
        *,
        cv: Any = None,
        validate: bool = True,
        missing: Any = None,
        keep_wild: bool = False,
        weighting: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.clusterer = clusterer
        self.local_model = local_model
        self.cv = cv
        self.validate = validate
        self.missing = missing
        self.keep_wild = keep_wild
        self.weighting = weighting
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

    @property
    def _takes_many_levels(self) -> bool:
        """Another library's parts get a column for each level."""
        return isinstance(self._parts()["clusterer"], BayesianClustering) and self._shares_terms

    @property
    def _shares_terms(self) -> bool:
        return isinstance(self._parts()["local_model"], PartialLinearRegressor)

    def _method(self, schema: Schema, rows: Rows) -> Method:
        parts = self._parts()
        local_model = _local_model(parts["local_model"])
        columns = schema.used if self._shares_terms and may_share(schema.used) else []
        clusterer = parts["clusterer"]
        if isinstance(clusterer, BayesianClustering):
            search = clusterer._search(len(rows))
            # A validation fold needs less precision, so it skips the further starts near the best size.
            clusterers = search, replace(search, n_init=0)
        elif hasattr(clusterer, "fit_predict"):
            clusterers = clusterer, clusterer
        else:
            raise InputError(f"clusterer must be a scikit-learn clusterer or mixture, not {clusterer!r}.")
        fit, fit_fold = (PreclusteredPlan(each, local_model, columns, self.n_jobs).fit for each in clusterers)
        return Method(fit, fit_fold)

    def check_refinable(self, grouped: bool = False) -> None:
        """Only partial linear models can be refitted from sums."""
        if not self._shares_terms:
            raise InputError("Another library's local model needs all its rows in memory; fit it to a sample.")

    def _refitted(self, chunks: Chunks, statistics: TableStatistics) -> tuple[Model, str]:
        model = self._model
        if isinstance(model, Preclustered):
            model = refit_equations(model, chunks, statistics.sample)
        shared = " The terms that the clusters share are the sample's." if getattr(model, "shared", None) else ""
        return model, f"The equations are fitted to all rows, and the smoothers store only rows of a sample.{shared}"


def _local_model(estimator: Any) -> LocalModel:
    if isinstance(estimator, list | tuple) and estimator:
        return BestOf([_local_model(candidate) for candidate in estimator])
    if isinstance(estimator, PartialLinearRegressor):
        return estimator._local_model()
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__") or not is_regressor(estimator):
        raise InputError(f"local_model must be a scikit-learn regressor or a list of them, not {estimator!r}.")
    return Foreign(estimator)
