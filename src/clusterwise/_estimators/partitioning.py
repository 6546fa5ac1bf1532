"""What the estimators that search for a partition by least squares share."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from clusterwise._allocation.learned import LEARNERS
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._estimators import arguments
from clusterwise._estimators.regressor import Fitter, TableRegressor
from clusterwise._models.allocated import RULES, Rule
from clusterwise._models.model import Constant, Model
from clusterwise._models.partition_plan import PartitionPlan
from clusterwise._models.partitioned import ALLOCATIONS
from clusterwise._models.recipes import Recipe
from clusterwise._search.partition import HEURISTICS, PartitionSearch
from clusterwise.exceptions import InputError

_AUTO_CLUSTERS = 5
_AUTO_PASSES = (1, 2, 3, 5, 10, None)
_AUTO_ALLOCATIONS = tuple(name for name in LEARNERS if name not in ("plsda", "components"))


class PartitionRegressor(TableRegressor):
    """A subclass supplies `_recipe`. It may leave any argument below out of its constructor."""

    n_clusters: Any
    n_jobs: int | None
    search = "vns"
    n_init = 10
    effort = 1.0
    max_passes: Any = None
    time_limit: float | None = None
    min_cluster_size: int | None = None
    locality: Any = 0.0
    allocation = "auto"
    rule = "soft"
    _searches: Sequence[str] = HEURISTICS
    _rows_for_a_cluster = 0  # before "auto" tries it
    _automatic_allocations: Sequence[str] = _AUTO_ALLOCATIONS
    _automatic_localities: Sequence[float] = (0.0, 0.05, 0.5)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _recipe(self, rows: Rows) -> Recipe:
        raise NotImplementedError

    def _plan(self, rows: Rows) -> PartitionPlan:
        recipe, method = self._recipe(rows), arguments.one_of("search", self.search, self._searches)
        least = None if self.min_cluster_size is None else arguments.whole("min_cluster_size", self.min_cluster_size, 1)
        rows_each = least or recipe.least_rows(len(Design.fit(rows)))
        n_groups = None if rows.group is None else len(np.unique(rows.group))
        sizes = arguments.cluster_counts(self.n_clusters, _AUTO_CLUSTERS, len(rows), rows_each, n_groups)
        if arguments.is_auto(self.n_clusters):
            sizes = [size for size in sizes if size == 1 or size * self._rows_for_a_cluster <= len(rows)]
        if self.max_passes is not None and method not in ("batch", "exchange"):
            raise InputError("Only the batch and exchange searches count passes; choose one, or leave max_passes out.")
        allocation = arguments.one_of("allocation", self.allocation, ("auto", *ALLOCATIONS))
        seconds = np.inf if self.time_limit is None else arguments.nonnegative("time_limit", self.time_limit)
        return PartitionPlan(
            recipe,
            sizes,
            passes=arguments.candidates(
                self.max_passes,
                _AUTO_PASSES,
                lambda value: None if value is None else arguments.whole("max_passes", value, 0),
            ),
            localities=arguments.candidates(
                self.locality, self._automatic_localities, lambda value: arguments.nonnegative("locality", value)
            ),
            allocations=self._automatic_allocations if allocation == "auto" else (allocation,),
            rule=Rule(
                arguments.one_of("rule", self.rule, RULES), int(arguments.generator(self.random_state).integers(2**31))
            ),
            least=least,
            search=PartitionSearch(
                method, arguments.whole("n_init", self.n_init, 1), arguments.nonnegative("effort", self.effort)
            ),
            deadline=time.time() + seconds,
        )

    def _fitter(self, rows: Rows) -> Fitter:
        plan = self._plan(rows)
        return lambda train, rng, rehearsal: self._fit_plan(plan.lighter() if rehearsal else plan, train, rng)

    def _fit_plan(self, plan: PartitionPlan, rows: Rows, rng: np.random.Generator) -> Model:
        return plan.fit(rows, rng, self.n_jobs)

    def _flat_model(self, rows: Rows) -> Model | None:
        """As a partition of one cluster, so that it has the attributes of any other."""
        constant = Constant.if_flat(rows)
        if constant is None:
            return None
        plan = PartitionPlan(self._recipe(rows), [1], [None], [0.0], ["prior"], Rule(), None, PartitionSearch())
        return self._fit_plan(replace(plan, constant=constant), rows, np.random.default_rng(0))

    @property
    def sse_(self) -> float:
        """The weighted sum of the training rows' squared residuals, each in its own cluster."""
        return float(self._fact("training")["sse"])

    @property
    def n_components_(self) -> list[int]:
        """The number of components that each cluster uses."""
        clusters = self._fact("clusters")
        if "n_components" not in clusters[0]:
            raise AttributeError("The local models have no components.")
        return [cluster["n_components"] for cluster in clusters]

    @property
    def cv_results_(self) -> dict[str, list[Any]]:
        """The columns of a table of the settings that were tried, with their errors on held rows."""
        curve = self._fact("selection")
        return {key: [point[key] for point in curve] for key in (curve[0] if curve else ())}

    @property
    def allocation_(self) -> str:
        return str(self._fact("allocation"))

    @property
    def stability_(self) -> float:
        """The mean adjusted Rand index between `labels_` and the partitions of resampled rows."""
        return 1.0 if self.n_clusters_ == 1 else float(self._fact("stability")["adjusted_rand"])
