"""IntervalClusterwiseRegressor."""

from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clusterwise._base.dask import fits_dask
from clusterwise._base.validation import Procedure
from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.training import read_targets, training_rows
from clusterwise._partition.base import PartitionRegressor
from clusterwise._partition.interval.model import TO_CENTRE_AND_RANGE, IntervalModel, IntervalSpecification
from clusterwise._partition.plan import PartitionPlan
from clusterwise._partition.specifications import Specification
from clusterwise._parts.model import Model
from clusterwise.exceptions import InputError


class IntervalClusterwiseRegressor(PartitionRegressor):
    """Clusters of interval-valued rows, each with a centre and a range model (de Carvalho, Saporta and Queiroz).

    X has a lower and an upper column for each variable, side by side. y and the prediction have shape (n, 2).

    Parameters
    ----------
    n_clusters : "auto", int or range, default="auto"
        "auto" is 1 to 5, as far as there are 10 rows for each.
    search, locality, allocation, rule, min_cluster_size, time_limit, effort, tol, choose_start, cv, validate, \
keep_wild, random_state, n_jobs
        As in `ClusterwiseRegressor`, without the exact search.
        The automatic allocation is stacking, unless the inputs tell the clusters apart better.

    Attributes
    ----------
    centre_coef_, range_coef_ : arrays of shape (K, variables)
        Of the centre on the centres, and of the half-range on the half-ranges.
    coef_, intercept_ : arrays of shapes (K, 2, 2 * variables) and (K, 2)
        The same two equations, on the terms of `term_names_`.
    r2_ : array of shape (K, 2)
        Of each cluster's centre and range model, on its training rows.
    sse_ : float
        The criterion: the squared residuals of centres and half-ranges.
    rmse_ : array of shape (2,)
        Of the lower and the upper bound, on unseen rows.
    n_clusters_, labels_, allocation_, cv_results_, stability_
    """

    _method = "interval"
    _title = "Interval clusterwise regression"
    _rows_for_a_cluster = 10
    _automatic_allocations = ("stacking", "logistic", "centre", "density")
    _explainable = False
    _has_paired_columns = True

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        search: str = "vns",
        locality: Any = 0.0,
        allocation: str = "auto",
        rule: str = "soft",
        min_cluster_size: int | None = None,
        time_limit: float | None = None,
        effort: float = 1.0,
        tol: float = 0.0,
        choose_start: str = "sse",
        cv: Any = None,
        validate: bool = True,
        keep_wild: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.search = search
        self.locality = locality
        self.allocation = allocation
        self.rule = rule
        self.min_cluster_size = min_cluster_size
        self.time_limit = time_limit
        self.effort = effort
        self.tol = tol
        self.choose_start = choose_start
        self.cv = cv
        self.validate = validate
        self.keep_wild = keep_wild
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fits_dask
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None) -> Self:
        """Fit intervals X (n, 2 * variables) to intervals y (n, 2).

        The rows of one of the `groups` stay in one cluster, and are held out together.
        """
        self._forget()
        frame = Frame(X)
        targets, values = read_targets(y, type(self).__name__, several=True)
        if frame.n_columns % 2 or len(targets) != 2:
            raise InputError(
                f"Each interval is a lower and an upper column, but X has {frame.n_columns} columns and y has "
                f"{len(targets)}; give X an even number and y two."
            )
        targets = ["y_lower", "y_upper"] if targets == ["y0", "y1"] else targets
        kinds = dict.fromkeys(frame.labels, "number")
        self._schema, given = training_rows(X, values, sample_weight, type(self).__name__, groups, times, kinds)
        _refuse_reversed(np.hstack([given.X, values]), frame.labels + targets)
        return self._fit_table(given, targets, partial(self._interval_procedure, _variable(*targets)))

    def _specification(self, rows: Rows) -> Specification:
        names = [column.name for column in self._schema.columns]
        variables = [_variable(*pair) for pair in zip(names[::2], names[1::2], strict=True)]
        return IntervalSpecification(variables if len(set(variables)) == len(variables) else names[::2])

    def _interval_procedure(self, target: str, rows: Rows) -> Procedure:
        def fit(plan: PartitionPlan, train: Rows, rng: np.random.Generator) -> Model:
            return IntervalModel(plan.fit(replace(train, y=train.y @ TO_CENTRE_AND_RANGE), rng, self.n_jobs), target)

        plan = self._plan(rows)
        return Procedure(partial(fit, plan), partial(fit, plan.lighter()))

    def _encode(self, X: Any) -> Floats:
        encoded = super()._encode(X)
        _refuse_reversed(encoded, [column.name for column in self._schema.columns])
        return encoded

    @property
    def centre_coef_(self) -> Floats:
        return self.coef_[:, 0, ::2]

    @property
    def range_coef_(self) -> Floats:
        return self.coef_[:, 1, 1::2]

    @property
    def r2_(self) -> Floats:
        return self._report.training.r2.copy()

    @property
    def rmse_(self) -> Floats:
        check_is_fitted(self)
        if self._results.validation is None:
            raise AttributeError("The error on unseen rows was not measured.")
        return np.sqrt(self._results.validation.mse)


def _variable(lower: str, upper: str) -> str:
    """price, from price_lower and price_upper."""
    stem = "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(lower, upper, strict=False)))
    cut = max(stem.rfind(mark) for mark in "_. -")
    return stem[:cut] if cut > 0 else f"{lower}..{upper}"


def _refuse_reversed(bounds: Floats, names: list[str]) -> None:
    for row, j in np.argwhere(bounds[:, ::2] > bounds[:, 1::2])[:1] * [1, 2]:
        raise InputError(
            f"In row {row_number(row)}, the lower bound {names[j]!r} ({bounds[row, j]:g}) exceeds the upper bound "
            f"{names[j + 1]!r} ({bounds[row, j + 1]:g}); correct that row, or the order of the columns."
        )
