"""BayesianClustering."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._base.clusterer import TableClusterer
from clusterwise._core.notes import warn
from clusterwise._core.types import Floats
from clusterwise._cplr.bayesian_problem import LEAST_CLASS_ROWS
from clusterwise._cplr.bayesian_search import FIRST_SIZES, PROBLEMS, BayesianSearch, Clustering
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._data.statistics import TableStatistics
from clusterwise._parts.allocation.memberships import by_falling_size


class BayesianClustering(TableClusterer):
    """A mixture of numeric and nominal columns that chooses its own number of clusters, after AutoClass.

    Parameters
    ----------
    n_clusters : "auto", int or range, default="auto"
        From a range, the marginal likelihood (evidence) chooses. "auto" is 1 to 25.
    covariance : {"auto", "diag", "full"}, default="auto"
        Whether the numeric columns are independent within a cluster, or correlated. "auto" chooses by the evidence,
        for up to 30 such columns. Inside a `PreclusteredRegressor` it chooses by the error on held-out rows.
    n_init : int, default=8
        Starts near the best size, after one start at each of a spread of sizes.
    max_iter : int, default=200
        The most EM iterations of a start.
    tol : float, default=1e-4
        A start ends when an iteration gains less log-likelihood than this per row.
    missing : list or dict, optional
        Values to treat as missing, such as `[-1, "unknown"]`, in all columns or by column.
    keep_wild : bool, default=False
        Keep values such as 99999, which would otherwise be treated as data entry errors or sentinel codes.
    weighting : {"auto", "frequency", "sampling"}, default="auto"
        Whether `sample_weight` counts equal rows, or comes from a survey's design and leaves each row one observation.
        "auto" takes weights for counts only where they look like counts.
    random_state : int or None, default=0
    n_jobs : int, default=-1
        Starts that run at once; -1 is one per core. The result does not depend on it.

    Attributes
    ----------
    n_clusters_ : int
    covariance_ : {"diag", "full"}
    labels_ : array of shape (n,)
        Each row's likeliest cluster. Clusters are numbered by falling size.
    weights_ : array of shape (K,)
    influence_ : array of shape (K, p)
        The Kullback-Leibler divergence, in nats, of a column in a cluster from that column overall.
    divergence_ : array of shape (K,)
        The sum of a cluster's influences.
    evidence_ : dict
        The best log marginal likelihood found for each number of clusters that was tried with that covariance.
    n_iter_ : int
    converged_ : bool

    References
    ----------
    L. Torgo and J. Pinto da Costa. Clustered partial linear regression.

    Examples
    --------
    >>> import numpy as np
    >>> from clusterwise import BayesianClustering
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2)) + 10 * (np.arange(300) < 100)[:, None]
    >>> BayesianClustering().fit(X).weights_.round(2).tolist()
    [0.67, 0.33]
    """

    _name = "bayesian"
    _title = "Bayesian clustering"

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        covariance: str = "auto",
        n_init: int = 8,
        max_iter: int = 200,
        tol: float = 1e-4,
        missing: Any = None,
        keep_wild: bool = False,
        weighting: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.covariance = covariance
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.missing = missing
        self.keep_wild = keep_wild
        self.weighting = weighting
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _search(self, n_rows: int) -> BayesianSearch:
        return BayesianSearch(
            arguments.cluster_counts(self.n_clusters, max(FIRST_SIZES), n_rows, LEAST_CLASS_ROWS),
            arguments.one_of("covariance", self.covariance, ("auto", *PROBLEMS)),
            arguments.whole("n_init", self.n_init, 0),
            arguments.whole("max_iter", self.max_iter, 1),
            arguments.nonnegative("tol", self.tol),
        )

    def _fit_rows(self, rows: Rows, rng: np.random.Generator) -> Clustering:
        search = self._search(max(len(rows), min(int(rows.weight.sum()), LEAST_CLASS_ROWS * len(rows))))
        found = search.run(rows, rng, self.n_jobs)
        if not found.converged and self.tol > 0:
            warn("The best start had not converged; raise max_iter.", ConvergenceWarning)
        return replace(found, mixture=by_falling_size(found.mixture, rows.X, rows.weight))

    def check_refinable(self, grouped: bool = False) -> None:
        """Any arguments will do."""

    def _refitted(self, chunks: Chunks, statistics: TableStatistics) -> tuple[Clustering, str]:
        search = self._search(statistics.n_rows)
        return search.refined(self._model, chunks, statistics.sample, statistics.weight), "EM then ran on all rows."

    def _summarise(self) -> dict[str, Any]:
        summary = super()._summarise()
        names = [column.name for column in self._schema.used]
        for cluster, influence in zip(summary["clusters"], self._influence(), strict=True):
            cluster["divergence"] = float(influence.sum())
            cluster["influence"] = dict(zip(names, influence.tolist(), strict=True))
        summary["covariance"] = self.covariance_
        tried = self._model.evidence.items()
        summary["selection"] = [{"n_clusters": k, "evidence": score} for k, score in tried if np.isfinite(score)]
        return summary

    def _influence(self) -> Floats:
        return self._model.mixture.influence(self._model.overall, len(self._schema.used))

    def predict_proba(self, X: Any) -> Floats:
        """The same as `predict_membership`, under scikit-learn's name."""
        return self.predict_membership(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density of the rows."""
        encoded = self._encode(X)
        return float(self._in_blocks(self._model.mixture.log_density, encoded).mean())

    @property
    def covariance_(self) -> str:
        check_is_fitted(self)
        return self._model.mixture.covariance

    @property
    def weights_(self) -> Floats:
        check_is_fitted(self)
        return self._model.mixture.classes.weights.copy()

    @property
    def influence_(self) -> Floats:
        check_is_fitted(self)
        influence = np.zeros((self.n_clusters_, self.n_features_in_))
        influence[:, [column.kind != "unused" for column in self._schema.columns]] = self._influence()
        return influence

    @property
    def divergence_(self) -> Floats:
        return self.influence_.sum(axis=1)

    @property
    def evidence_(self) -> dict[int, float]:
        check_is_fitted(self)
        return dict(self._model.evidence)

    @property
    def n_iter_(self) -> int:
        check_is_fitted(self)
        return self._model.n_iter

    @property
    def converged_(self) -> bool:
        check_is_fitted(self)
        return self._model.converged
