"""ClusterwiseRegressor."""

from dataclasses import replace
from typing import Any

from sklearn.base import is_regressor

from clusterwise._base import arguments
from clusterwise._core.words import count
from clusterwise._data.chunks import Chunks
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._data.statistics import TableStatistics
from clusterwise._partition import specifications
from clusterwise._partition.base import PartitionRegressor
from clusterwise._partition.model import Partitioned
from clusterwise._partition.plan import PartitionPlan
from clusterwise._partition.refinement import refine_partition
from clusterwise._partition.search.criterion import MOST_PASSES
from clusterwise._partition.search.exact import EXACT_METHODS, MOST_ROWS, MOST_TERMS
from clusterwise._partition.search.heuristics import HEURISTICS
from clusterwise._partition.training_set import TrainingSet
from clusterwise._parts.foreign import Foreign
from clusterwise._parts.shared_terms import may_share
from clusterwise.exceptions import InputError

_LOCAL_MODELS = ("auto", "ols", "ridge", *specifications.PATHS)


class ClusterwiseRegressor(PartitionRegressor):
    """The partition whose local models have the least sum of squared residuals (Charles; Späth).

    The partition is found with the target, and new rows are allocated from X alone. The target may have
    several columns. Rows that share a value of `groups` in `fit` stay in one cluster.

    Parameters
    ----------
    n_clusters : "auto", int or range, default="auto"
        From a range, it takes the fewest that predict held-out rows about as well as the best. "auto" is 1 to 5.
    local_model : {"auto", "ols", "ridge", "pcr", "pls", "sparse_pls"} or regressor, default="auto"
        "auto" is least squares, with ridge for clusters that have too few rows for it; given
        `n_components`, it is PLS. The next four arguments are ignored by the models that they do not name.
    n_components : "auto", int or range, default="auto"
        For PCR and PLS. From a range, held-out rows choose. With "auto", each cluster has its own number.
    components : {"local", "global"}, default="local"
        Whether each cluster has its own components, or all regress on those of the whole table.
    alpha : "auto" or float, default="auto"
        The penalty of "ridge", on standardised columns. "auto" goes by leave-one-out error.
    n_nonzero : "auto" or int, default="auto"
        The columns that each weight vector of "sparse_pls" keeps.
    search : {"vns", "batch", "exchange", "annealing", "exact"}, default="vns"
    exact_method : {"auto", "branch_and_bound", "column_generation"}, default="auto"
    n_init : int, default=10
        Starts of the search.
    effort : float or {"quick", "normal", "thorough"}, default=1.0
        Multiplies the work that "vns" and "annealing" do. The words are 0.3, 1 and 5.
    max_passes : int, list, "auto" or None, default=None
        Stops "batch" and "exchange" early. From a list, or with "auto", held-out rows choose.
    time_limit : float, optional
        Search for this many seconds, in place of a fixed amount of work. The result then depends on the machine.
    min_cluster_size : int, optional
        In distinct rows. By default the number of terms plus 1 for "ols", and plus 2 for the others if rows allow.
    locality : float, list or "auto", default=0.0
        Adds this times a row's mean squared standardised distance from its cluster's centre to its squared
        standardised residual, which makes clusters easier to recognise from X.
    allocation : str, default="auto"
        "prior", "logistic", "centre", "plsda", "density", "components", "neighbours" or "stacking". "auto"
        chooses on held-out rows, and never takes "neighbours", which stores the training rows.
    rule : {"soft", "hard", "random"}, default="soft"
        Predict the mean of the clusters' answers by membership, the likeliest one's, or a drawn one's.
    tol : float, default=0.0
        Stops "batch" and "exchange" once a pass lowers the root mean squared error by less than this share.
    choose_start : {"sse", "cv"}, default="sse"
        Keep the start with the least sum of squares, or the one that predicts held-out rows best from X alone.
    cv : int, splitter or list of (train, test) rows, optional
        The folds of the validation, and of every choice that is made on held-out rows. All of them are used.
    validate : bool, default=True
        Also measure the error on held-out rows, for the summary and for `predict_interval`.
    missing : list or dict, optional
        Values to treat as missing, such as `[-1, "unknown"]`, in all columns or by column. A row whose target is
        missing is left out.
    keep_wild : bool, default=False
        Keep values such as 99999, which would otherwise be treated as data entry errors or sentinel codes.
    weighting : {"auto", "frequency", "sampling"}, default="auto"
        Whether `sample_weight` counts equal rows, or comes from a survey's design and leaves each row one observation.
        "auto" takes weights for counts only where they look like counts.
    random_state : int or None, default=0
    n_jobs : int, default=-1
        Threads; -1 is one per core. The result does not depend on it.

    Attributes
    ----------
    n_clusters_ : int
    labels_ : array of shape (n,)
        The partition, numbered by falling size.
    coef_, intercept_ : arrays of shapes (K, terms) and (K,), or (K, q, terms) and (K, q)
    sse_ : float
        A training fit, and far below the error on new rows.
    lower_bound_ : float
        After "exact": no partition has a smaller `sse_`. The two are equal where the proof is complete.
    n_components_, allocation_, cv_results_, stability_
        What was chosen, the curve behind the choice, and the adjusted Rand index under resampling.

    References
    ----------
    G. Saporta. Clusterwise methods: past and present.

    Examples
    --------
    >>> import numpy as np
    >>> from clusterwise import ClusterwiseRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (400, 2))
    >>> y = np.where(X[:, 0] < 6, 2, -1) * X[:, 1] + 0.1 * rng.normal(size=400)
    >>> ClusterwiseRegressor(2, validate=False).fit(X, y).coef_[:, 1].round(1).tolist()
    [2.0, -1.0]
    """

    _name = "clusterwise"
    _title = "Least squares clusterwise regression"
    _searches = (*HEURISTICS, "exact")

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        local_model: Any = "auto",
        n_components: Any = "auto",
        components: str = "local",
        alpha: float | str = "auto",
        n_nonzero: int | str = "auto",
        exact_method: str = "auto",
        n_init: int = 10,
        max_passes: Any = None,
        search: str = "vns",
        effort: float | str = 1.0,
        time_limit: float | None = None,
        min_cluster_size: int | None = None,
        locality: Any = 0.0,
        allocation: str = "auto",
        rule: str = "soft",
        tol: float = 0.0,
        choose_start: str = "sse",
        cv: Any = None,
        validate: bool = True,
        missing: Any = None,
        keep_wild: bool = False,
        weighting: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.local_model = local_model
        self.n_components = n_components
        self.components = components
        self.alpha = alpha
        self.n_nonzero = n_nonzero
        self.exact_method = exact_method
        self.n_init = n_init
        self.max_passes = max_passes
        self.search = search
        self.effort = effort
        self.time_limit = time_limit
        self.min_cluster_size = min_cluster_size
        self.locality = locality
        self.allocation = allocation
        self.rule = rule
        self.tol = tol
        self.choose_start = choose_start
        self.cv = cv
        self.validate = validate
        self.missing = missing
        self.keep_wild = keep_wild
        self.weighting = weighting
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def _pools_levels(self) -> bool:
        """Plain least squares must minimise its exact sum of squares, and other libraries handle levels themselves."""
        return isinstance(self.local_model, str) and self.local_model != "ols" and self.search != "exact"

    @property
    def _takes_many_levels(self) -> bool:
        return self._pools_levels

    def _specification(self, schema: Schema, rows: Rows) -> specifications.Specification:
        model = self.local_model
        if not isinstance(model, str | type) and hasattr(model, "__sklearn_tags__") and is_regressor(model):
            return specifications.Fixed(Foreign(model))
        arguments.one_of("local_model", model, _LOCAL_MODELS)
        counts = arguments.component_counts(self.n_components)
        shared = arguments.one_of("components", self.components, ("local", "global")) == "global"
        model = "pls" if model == "auto" and (counts or shared) else model
        n_nonzero = None if arguments.is_auto(self.n_nonzero) else arguments.whole("n_nonzero", self.n_nonzero, 1)
        penalty = None if arguments.is_auto(self.alpha) else arguments.nonnegative("alpha", self.alpha)
        if model == "sparse_pls":
            return specifications.Sparse("sparse PLS", specifications.PATHS[model], counts, shared, n_nonzero)
        if model in specifications.PATHS:
            return specifications.OnComponents(model.upper(), specifications.PATHS[model], counts, shared)
        if model == "ridge":
            return specifications.Ridge(penalty)
        return specifications.Ordinary() if model == "ols" or self.search == "exact" else specifications.Automatic()

    def _plan(self, schema: Schema, rows: Rows) -> PartitionPlan:
        plan = super()._plan(schema, rows)
        if self.search == "exact":
            plain = isinstance(plan.specification, specifications.Ordinary) and not any(plan.localities)
            if not plain or rows.group is not None or rows.Y.shape[1] > 1:
                raise InputError(
                    "The exact search proves plain least squares of one target, without groups or locality; "
                    "use the search 'vns'."
                )
            if len(rows) > MOST_ROWS or len(Design.fit(rows)) > MOST_TERMS:
                raise InputError(
                    f"The exact search takes at most {MOST_ROWS:,} rows and {MOST_TERMS} terms; use the search 'vns'."
                )
        if self._takes_many_levels and may_share(schema.used):
            plan = replace(plan, columns=schema.used)
        return replace(plan, exact_method=arguments.one_of("exact_method", self.exact_method, EXACT_METHODS))

    @property
    def lower_bound_(self) -> float:
        proof = self._report.proof
        if proof is None:
            raise AttributeError("Only the exact search gives a lower bound.")
        return self.sse_ if proof.is_complete else min(proof.lower_bound, self.sse_)

    def check_refinable(self, grouped: bool = False) -> None:
        """The batch search can run on sums, for linear local models without groups or locality."""
        from_sums = ("auto", "ols", "ridge", "pcr", "pls", "sparse_pls")  # cross-products alone fix their fits
        plain = self.local_model in from_sums and self.search != "exact" and isinstance(self.locality, int | float)
        if grouped or not plain or self.locality:
            raise InputError(
                "Groups, locality, the exact search and other libraries' local models need all the rows in memory; "
                "leave them out, or fit a sample."
            )

    def _refitted(self, chunks: Chunks, statistics: TableStatistics) -> tuple[Partitioned, str]:
        model: Partitioned = self._model
        setting = model.report.setting
        specification = self._specification(self._schema, statistics.sample)
        model = replace(model, space=replace(model.space, design=model.space.design.with_means(statistics.means)))
        sample = TrainingSet(statistics.sample, specification, None, model.space, model.shared).sample
        local_model = specification.models(sample, setting.n_clusters, setting.n_components)[0]
        passes = MOST_PASSES if setting.max_passes is None else setting.max_passes
        model, has_converged = refine_partition(
            model, local_model, chunks, statistics.sample, statistics.weight, passes, self.tol
        )
        ending = "" if has_converged else f", and was still gaining after {count(passes, 'step')}"
        shared = " The terms that the clusters share are the sample's." if model.shared else ""
        return model, f"The batch search then ran on all rows{ending}.{shared}"
