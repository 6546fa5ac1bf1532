"""IntervalClusterwiseRegressor."""

from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clusterwise._base.dask import fits_dask
from clusterwise._base.method import Method
from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._partition.base import PartitionRegressor
from clusterwise._partition.interval.model import TO_CENTRE_AND_RANGE, IntervalModel, IntervalSpecification
from clusterwise._partition.interval.pairs import in_pairs
from clusterwise._partition.plan import PartitionPlan
from clusterwise._partition.specifications import Specification
from clusterwise._parts.model import Model
from clusterwise.exceptions import InputError


class IntervalClusterwiseRegressor(PartitionRegressor):
    """Clusters of interval-valued rows, each with a centre and a range model (de Carvalho, Saporta and Queiroz).

    X has a lower and an upper column for each variable: named alike, as price_min and price_max are, or else side by
    side. y and the prediction have shape (n, 2).

    Parameters
    ----------
    n_clusters : "auto", int or range, default="auto"
        "auto" is 1 to 5, as far as there are 10 rows for each.
    search, locality, allocation, rule, min_cluster_size, time_limit, effort, tol, choose_start, cv, validate, \
missing, keep_wild, weighting, random_state, n_jobs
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

    References
    ----------
    G. Saporta. Clusterwise methods: past and present.

    Examples
    --------
    >>> import numpy as np
    >>> from clusterwise import IntervalClusterwiseRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = np.sort(rng.normal(size=(100, 2)), axis=1)
    >>> IntervalClusterwiseRegressor(1, validate=False).fit(X, 3 * X).predict([[1, 2]]).round(1).tolist()
    [[3.0, 6.0]]
    """

    _name = "interval"
    _title = "Interval clusterwise regression"
    _rows_for_a_cluster = 10
    _automatic_allocations = ("stacking", "logistic", "centre", "density")
    _explainable = False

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
        effort: float | str = 1.0,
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
        self.missing = missing
        self.keep_wild = keep_wild
        self.weighting = weighting
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fits_dask
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None) -> Self:
        """Fit intervals X (n, 2 * variables) to intervals y (n, 2).

        The rows of one of the `groups` stay in one cluster, and are held out together.
        """
        self._forget()
        frame = Frame(X)
        table = self._read(X, y, sample_weight, groups, times, dict.fromkeys(frame.labels, "number"))
        if frame.n_columns % 2 or len(table.targets) != 2:
            raise InputError(
                f"Each interval is a lower and an upper column, but X has {frame.n_columns} columns and y has "
                f"{len(table.targets)}; give X an even number and y two."
            )
        targets = ["y_lower", "y_upper"] if table.targets == ["y0", "y1"] else table.targets
        _in_order(targets, table.rows.y)
        order = in_pairs(frame.labels)
        table = replace(
            table,
            schema=replace(table.schema, order=tuple(order)),
            rows=replace(table.rows, X=np.ascontiguousarray(table.rows.X[:, order])),
            targets=targets,
            complete=partial(_in_order, [frame.labels[position] for position in order]),
            has_paired_columns=True,
        )
        return self._fit_table(table, partial(self._interval_method, _variable(*targets)))

    def _specification(self, schema: Schema, rows: Rows) -> Specification:
        names = [column.name for column in schema.used]
        variables = [_variable(*pair) for pair in zip(names[::2], names[1::2], strict=True)]
        return IntervalSpecification(variables if len(set(variables)) == len(variables) else names[::2])

    def _interval_method(self, target: str, schema: Schema, rows: Rows) -> Method:
        def fit(plan: PartitionPlan, train: Rows, rng: np.random.Generator) -> Model:
            return IntervalModel(plan.fit(replace(train, y=train.y @ TO_CENTRE_AND_RANGE), rng, self.n_jobs), target)

        plan = self._plan(schema, rows)
        return Method(partial(fit, plan), partial(fit, plan.lighter()))

    def _encode(self, X: Any) -> Floats:
        encoded = super()._encode(X)
        return _in_order([column.name for column in self._schema.used], encoded)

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


def _in_order(names: list[str], bounds: Floats) -> Floats:
    """The bounds as they are, unless a lower one exceeds its upper one."""
    for row, j in np.argwhere(bounds[:, ::2] > bounds[:, 1::2])[:1] * [1, 2]:
        raise InputError(
            f"In row {row_number(row)}, the lower bound {names[j]!r} ({bounds[row, j]:g}) exceeds the upper bound "
            f"{names[j + 1]!r} ({bounds[row, j + 1]:g}); correct that row, or the order of the columns."
        )
    return bounds
