"""BayesianClustering."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from clusterwise._allocation.protocol import by_falling_size
from clusterwise._core.parallel import single_threaded_libraries
from clusterwise._core.stored import stored
from clusterwise._core.types import Floats, Integers
from clusterwise._data.training import training_rows
from clusterwise._estimators import arguments
from clusterwise._estimators.base import TableEstimator
from clusterwise._search.bayesian import FIRST_SIZES, LEAST_CLASS_ROWS, BayesianSearch
from clusterwise._summary.columns import column_notes, describe_columns
from clusterwise._summary.rules import describe_clusters


@stored("BayesianClustering")
class BayesianClustering(ClusterMixin, TableEstimator):
    """A mixture of numeric and nominal columns that chooses its own number of clusters, after AutoClass.

    Parameters
    ----------
    n_clusters : "auto", int or range, default="auto"
        A number of clusters, or several to choose among by their evidence. "auto" is 1 to 25.
    n_init : int, default=8
        Starts near the best size, after one start at each of a spread of sizes.
    max_iter : int, default=200
        The most EM iterations of a start.
    tol : float, default=1e-4
        A start ends when an iteration gains less log-likelihood than this per row.
    random_state : int or None, default=0
    n_jobs : int, default=-1
        Starts that run at once; -1 is one per core. The result does not depend on it.

    Attributes
    ----------
    n_clusters_ : int
    labels_ : array of shape (n,)
        Each row's likeliest cluster. Clusters are numbered by falling size.
    weights_ : array of shape (K,)
    influence_ : array of shape (K, p)
        The Kullback-Leibler divergence, in nats, of a column in a cluster from that column overall.
    divergence_ : array of shape (K,)
        The sum of a cluster's influences.
    evidence_ : dict
        The best log marginal likelihood found for each number of clusters that was tried.
    n_iter_ : int
    converged_ : bool
    """

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        n_init: int = 8,
        max_iter: int = 200,
        tol: float = 1e-4,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _search(self, n_rows: int) -> BayesianSearch:
        return BayesianSearch(
            arguments.cluster_counts(self.n_clusters, max(FIRST_SIZES), n_rows, LEAST_CLASS_ROWS),
            arguments.whole("n_init", self.n_init, 0),
            arguments.whole("max_iter", self.max_iter, 1),
            arguments.nonnegative("tol", self.tol),
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of an array or data frame. `y` is ignored."""
        self._forget()
        self._schema, given = training_rows(X, None, sample_weight, type(self).__name__)
        rows, _ = given.canonical()
        with single_threaded_libraries():
            search = self._search(max(len(rows), min(int(rows.weight.sum()), LEAST_CLASS_ROWS * len(rows))))
            found = search.run(rows, arguments.generator(self.random_state), self.n_jobs)
            self._model = replace(found, mixture=by_falling_size(found.mixture, rows.X, rows.weight))
        if not found.converged and self.tol > 0:
            warnings.warn("The best start had not converged; raise max_iter.", ConvergenceWarning, stacklevel=2)
        self.labels_ = self._in_blocks(self._model.mixture.membership, given.X).argmax(axis=1)
        present, used = given.weight > 0, self._schema.used
        clusters = describe_clusters(
            given.X[present], self.labels_[present], given.weight[present], len(found.mixture.classes), used
        )
        for cluster, influence in zip(clusters, self._model.mixture.influence(found.overall, len(used)), strict=True):
            cluster["divergence"] = float(influence.sum())
            cluster["influence"] = dict(zip([column.name for column in used], influence.tolist(), strict=True))
        self._summary = {
            "method": "bayesian",
            "title": "Bayesian clustering",
            "n_rows": int(present.sum()),
            "n_clusters": len(clusters),
            "clusters": clusters,
            "columns": describe_columns(self._schema, None),
            "notes": column_notes(self._schema, None),
        }
        return self

    def _try_out(self, encoded: Floats) -> None:
        self._model.mixture.membership(encoded)

    def predict_membership(self, X: Any) -> Floats:
        """Each row's memberships (n, K). They sum to 1; at most five are above 0."""
        encoded = self._encode(X)
        return self._in_blocks(self._model.mixture.membership, encoded)

    def predict_proba(self, X: Any) -> Floats:
        """The same as `predict_membership`, under scikit-learn's name."""
        return self.predict_membership(X)

    def predict(self, X: Any) -> Integers:
        """Each row's likeliest cluster."""
        return self.predict_membership(X).argmax(axis=1)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density of the rows."""
        encoded = self._encode(X)
        return float(self._in_blocks(self._model.mixture.log_density, encoded).mean())

    @property
    def weights_(self) -> Floats:
        check_is_fitted(self)
        return self._model.mixture.classes.weights.copy()

    @property
    def influence_(self) -> Floats:
        names = [column["name"] for column in self.summary()["columns"]]
        return np.array([[each["influence"].get(name, 0.0) for name in names] for each in self._summary["clusters"]])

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
