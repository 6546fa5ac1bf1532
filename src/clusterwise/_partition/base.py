"""What the estimators that search for a partition by least squares share."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._base.method import Method
from clusterwise._base.regressor import TableRegressor
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._partition.model import PartitionReport
from clusterwise._partition.plan import PartitionPlan
from clusterwise._partition.search.heuristics import HEURISTICS, PartitionSearch
from clusterwise._partition.specifications import Specification
from clusterwise._parts.allocation.learned import LEARNERS
from clusterwise._parts.allocation.memberships import RULES, Rule
from clusterwise.exceptions import InputError

_AUTO_CLUSTERS = 5
_AUTO_PASSES = (1, 2, 3, 5, 10, None)

_EFFORTS = {"quick": 0.3, "normal": 1.0, "thorough": 5.0}


class PartitionRegressor(TableRegressor):
    """The arguments that all of them take. A subclass adds `n_clusters`, and supplies `_specification`."""

    search: str
    effort: float | str
    time_limit: float | None
    min_cluster_size: int | None
    locality: Any
    allocation: str
    rule: str
    tol: float
    choose_start: str
    cv: Any
    validate: bool
    missing: Any
    keep_wild: bool
    weighting: str
    random_state: Any
    n_jobs: int | None

    # Only ClusterwiseRegressor takes these two as arguments.
    n_init = 10
    max_passes = None
    _searches: ClassVar[Sequence[str]] = HEURISTICS
    _rows_for_a_cluster = 0  # the rows that each cluster needs before "auto" tries that number of clusters
    _automatic_allocations: ClassVar[Sequence[str]] = ("prior", "logistic", "centre", "density")
    _automatic_localities: ClassVar[Sequence[float]] = (0.0, 0.05, 0.5)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _specification(self, schema: Schema, rows: Rows) -> Specification:
        raise NotImplementedError

    def _plan(self, schema: Schema, rows: Rows) -> PartitionPlan:
        specification = self._specification(schema, rows)
        method = arguments.one_of("search", self.search, self._searches)
        least = None if self.min_cluster_size is None else arguments.whole("min_cluster_size", self.min_cluster_size, 1)
        rows_each = least or specification.least_rows(len(Design.fit(rows)))
        n_groups = None if rows.group is None else len(np.unique(rows.group))
        asked = self.get_params(deep=False)["n_clusters"]
        sizes = arguments.cluster_counts(asked, _AUTO_CLUSTERS, len(rows), rows_each, n_groups)
        if arguments.is_auto(asked):
            sizes = [size for size in sizes if size == 1 or size * self._rows_for_a_cluster <= len(rows)]
        tol = arguments.share("tol", self.tol) if arguments.nonnegative("tol", self.tol) else 0.0
        for name, is_given in (("max_passes", self.max_passes is not None), ("tol", tol > 0)):
            if is_given and method not in ("batch", "exchange"):
                raise InputError(f"Only the batch and exchange searches stop early; choose one, or leave {name} out.")
        validates_starts = arguments.one_of("choose_start", self.choose_start, ("sse", "cv")) == "cv"
        if validates_starts and method == "exact":
            raise InputError("The exact search has one answer, and no starts to choose among; leave choose_start out.")
        allocation = arguments.one_of("allocation", self.allocation, ("auto", *LEARNERS, "stacking"))
        effort = _EFFORTS[arguments.one_of("effort", self.effort, _EFFORTS)] if isinstance(self.effort, str) else None
        effort = effort or arguments.nonnegative("effort", self.effort)
        seconds = np.inf if self.time_limit is None else arguments.nonnegative("time_limit", self.time_limit)
        return PartitionPlan(
            specification,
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
            search=PartitionSearch(method, arguments.whole("n_init", self.n_init, 1), effort, tol=tol),
            seconds=seconds,
            validates_starts=validates_starts,
        )

    def _method(self, schema: Schema, rows: Rows) -> Method:
        plan = self._plan(schema, rows)
        return Method(partial(plan.fit, n_jobs=self.n_jobs), partial(plan.lighter().fit, n_jobs=self.n_jobs))

    @property
    def _report(self) -> PartitionReport:
        check_is_fitted(self)
        return self._model.report

    @property
    def sse_(self) -> float:
        """The weighted sum of the training rows' squared residuals, each in its own cluster."""
        return self._report.training.total_sse

    @property
    def n_components_(self) -> list[int]:
        """The number of components that each cluster uses."""
        check_is_fitted(self)
        axes: list[Any] = [getattr(fit, "axes", None) for fit in self._model.fits]
        if any(each is None for each in axes):
            raise AttributeError("The local models have no components.")
        return [each.shape[1] for each in axes]

    @property
    def cv_results_(self) -> dict[str, list[Any]]:
        """The columns of a table of the settings that were tried, with their errors on held-out rows."""
        curve = [errors.as_data() for errors in self._report.selection]
        return {key: [point[key] for point in curve] for key in curve[0]} if curve else {}

    @property
    def allocation_(self) -> str:
        return self._report.allocation

    @property
    def stability_(self) -> float:
        """The mean adjusted Rand index between `labels_` and the partitions of resampled rows."""
        if self.n_clusters_ == 1:
            return 1.0
        if not self._report.stability:
            raise AttributeError("There were too few rows to resample.")
        return float(np.mean(self._report.stability))
