"""BayesianClustering, and its search for the number of classes and their covariance, after AutoClass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._base.clusterer import TableClusterer
from clusterwise._core.notes import Note, warn
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats, Integers
from clusterwise._cplr.attributes import AttributeMixture, Attributes, Classes
from clusterwise._cplr.bayesian_problem import LEAST_CLASS_ROWS, BayesianProblem, CorrelatedProblem
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._data.statistics import TableStatistics
from clusterwise._parts.allocation.memberships import by_falling_size
from clusterwise._parts.em import Run, plain_step, reported, run_em

FIRST_SIZES = (1, 2, 3, 5, 7, 10, 15, 25)
PROBLEMS = {"diag": BayesianProblem, "full": CorrelatedProblem}
_SEARCH_ROWS = 20_000  # the search's time stops growing here
_MOST_CORRELATED = 30  # real attributes; the cost of a full covariance grows with their square
_NEAR_THE_CAP = 0.9  # a start with the most classes may lose a few that are too small


@dataclass(frozen=True)
class Clustering:
    """The best mixture, the one-class model that it is compared with, and the best evidence per K.

    `cap` is the largest K allowed, if the evidence was still rising there.
    """

    mixture: AttributeMixture
    overall: Classes
    evidence: dict[int, float]
    n_iter: int
    converged: bool
    cap: int | None = None

    def reordered(self, order: Integers) -> "Clustering":
        return replace(self, mixture=self.mixture.reordered(order))

    design: ClassVar[None] = None

    def membership(self, X: Floats) -> Floats:
        return self.mixture.membership(X)

    def notes(self) -> list[Note]:
        if self.cap is None:
            return []
        text = (
            f"The evidence was still rising at the cap of {self.cap} clusters, so their number is a limit and not a "
            f"finding. A wider range of n_clusters (--clusters 1-{2 * self.cap}) allows more."
        )
        return [Note(text)]


@dataclass(frozen=True)
class BayesianSearch:
    sizes: Sequence[int]
    covariance: str
    n_init: int
    max_iter: int
    tol: float

    def run(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Clustering:
        found = self.candidates(rows, rng, n_jobs)
        return self.completed(max(found, key=lambda each: round(max(each.evidence.values()), 3)), rows)

    def candidates(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> list[Clustering]:
        """The best clustering for each allowed covariance, the diagonal first, all on one sample of the rows."""
        attributes = Attributes.fit(rows)
        sample = rows.sample(_SEARCH_ROWS, rng)
        n_reals = len(attributes.real)
        if self.covariance == "full" and n_reals > 1:
            return [self._best(CorrelatedProblem(attributes, sample), rng, n_jobs)]
        diagonal = self._best(BayesianProblem(attributes, sample), rng, n_jobs)
        if self.covariance != "auto" or not 1 < n_reals <= _MOST_CORRELATED:
            return [diagonal]
        problem = CorrelatedProblem(attributes, sample)
        if problem.weight.sum() < problem.least_class_rows * min(self.sizes):
            return [diagonal]
        # A full covariance needs no more classes than a diagonal one.
        most = diagonal.cap or len(diagonal.mixture.classes)
        return [diagonal, self._best(problem, rng, n_jobs, most)]

    def _best(
        self, problem: BayesianProblem, rng: np.random.Generator, n_jobs: int | None, most: float = np.inf
    ) -> Clustering:
        """Try a spread of sizes, then `n_init` more starts near the best, a few at a time."""
        most_supported = min(problem.weight.sum() / problem.least_class_rows, len(problem.weight), most)
        allowed = np.array([size for size in self.sizes if size <= max(most_supported, min(self.sizes))])
        sizes = np.unique([_closest(allowed, size) for size in (*FIRST_SIZES, allowed.max())])[::-1]
        tries: list[tuple[float, Run]] = []
        remaining = self.n_init if allowed.max() > 1 else 0
        while len(sizes):
            starts = zip(sizes, rng.spawn(len(sizes)), strict=True)
            tries += parallel_map(lambda start: self._try(problem, *start), starts, n_jobs)
            tries.sort(key=lambda scored: -round(scored[0], 3))
            steps = np.array([0, 1, -1, 0])[:remaining]  # one round: two starts at the best size, and one on each side
            best = len(tries[0][1].parameters)
            near = best + steps * rng.integers(1, 2 + best // 4, len(steps))
            sizes = np.array([_closest(allowed, size) for size in near])
            remaining = remaining - len(steps)
        run = tries[0][1]
        evidence = dict(sorted({len(other.parameters): score for score, other in reversed(tries)}.items()))
        is_capped = len(self.sizes) > 1 and best == max(evidence) and best >= _NEAR_THE_CAP * max(self.sizes)
        overall = run_em(problem, problem.start(1, rng), 1, 0.0).parameters
        mixture = AttributeMixture(problem.attributes, run.parameters)
        cap = max(self.sizes) if is_capped else None
        return Clustering(mixture, overall, evidence, len(run.history) - 1, run.converged, cap)

    def completed(self, found: Clustering, rows: Rows, chunks: Chunks | None = None, total: float = 0.0) -> Clustering:
        """Continue EM from the search's sample on all the rows, or on `chunks` of that `total` weight."""
        if chunks is None and len(rows) <= _SEARCH_ROWS:
            return found
        problem = PROBLEMS[found.mixture.covariance](found.mixture.attributes, rows, chunks)
        least_gain = self.tol * (total or rows.weight.sum()) / problem.unit
        step = plain_step if chunks is None else reported(plain_step)
        run = run_em(problem, found.mixture.classes, self.max_iter, least_gain, step)
        mixture = replace(found.mixture, classes=run.parameters)
        overall = run_em(problem, found.overall, 1, 0.0).parameters
        return replace(found, mixture=mixture, overall=overall, n_iter=len(run.history) - 1, converged=run.converged)

    def _try(self, problem: BayesianProblem, size: int, rng: np.random.Generator) -> tuple[float, Run]:
        least_gain = self.tol * problem.weight.sum()
        least_rows = problem.least_class_rows - 0.5
        run = run_em(problem, problem.start(size, rng), self.max_iter, least_gain)
        while run.statistics.sizes.min() < least_rows and len(run.parameters) > min(self.sizes):
            n_sound = max((run.statistics.sizes >= least_rows).sum(), min(self.sizes))
            kept = np.argsort(-run.statistics.sizes, kind="stable")[:n_sound]
            rerun = run_em(problem, run.parameters[kept], self.max_iter, least_gain)
            run = replace(rerun, history=run.history + rerun.history[1:])
        return (problem.evidence(run) if len(run.parameters) in self.sizes else -np.inf), run


def _closest(allowed: np.ndarray, size: int) -> int:
    return int(allowed[np.argmin(np.abs(allowed - size))])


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
    missing, keep_wild, weighting, random_state, n_jobs
        As in `ClusterwiseRegressor`.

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
        tol: float = 0.0001,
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
        return search.completed(self._model, statistics.sample, chunks, statistics.weight), "EM then ran on all rows."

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
