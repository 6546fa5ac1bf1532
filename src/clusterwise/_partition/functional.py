"""Functional PLS and PCR (Preda and Saporta): the target is the integral of a coefficient function times the curve."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._base.dask import fits_dask, predicts_dask
from clusterwise._base.scoring import Scorer
from clusterwise._core.notes import Note, warn
from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats, Mask
from clusterwise._core.weighted import Scaling
from clusterwise._core.words import count, listing
from clusterwise._data.chunks import Arguments
from clusterwise._data.curves import are_mostly_missing, checked_grid, filled, local_quadratics, quadrature
from clusterwise._data.design import Design
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._data.space import Space
from clusterwise._partition.base import PartitionRegressor
from clusterwise._partition.specifications import PATHS, OnComponents, Specification
from clusterwise._parts.components import principal_axes
from clusterwise._parts.local_model import Sample
from clusterwise._summary.equations import equations_of
from clusterwise.exceptions import InputError

_MOST_AXES = 150
_DERIVATIVE_WINDOW = 5  # the shortest in which a quadratic smooths at all


@dataclass(frozen=True)
class Functional(OnComponents):
    """In its coordinates, the dot product of two rows is the integral of the product of their curves."""

    grid: Floats = field(kw_only=True)
    window: int = 0
    derivative: int = 0

    def space(self, rows: Rows) -> Space:
        design = Design.fit(rows)
        operator = sparse.diags_array(np.sqrt(quadrature(self.grid)))
        if self.window:
            operator = local_quadratics(self.grid, self.window, self.derivative).T @ operator
        curves = (design(rows.X) - design.fill) @ operator * np.sqrt(rows.weight / rows.weight.sum())[:, None]
        size = float(np.linalg.norm(curves)) or 1.0
        axes = principal_axes(curves / size, _MOST_AXES, tolerance=1e-15)[0]
        basis = operator @ axes / size if axes.size else np.zeros((len(design), 1))
        return Space(design, Scaling(design.fill, np.ones(len(design))), basis=basis)

    def locations(self, sample: Sample, view: Floats, n_components: int | None) -> Floats:
        """Curves are near each other if one model predicts alike for them, whatever else they differ in."""
        A, B, _, _ = sample.centred()
        axes, loadings = self.path(A, B, n_components or 1)
        return sample.Z @ (axes @ loadings)


class _ForecastScorer(Scorer):
    """With a horizon, the targets are the end of the curves, where X has it."""

    def _completed(self, frame: Frame, data: Arguments) -> Arguments:
        names = self.fit.results.targets
        if "y" in data or not set(names) <= set(frame.labels):
            return data
        return data | {"y": pd.concat([frame.column(name) for name in names], axis=1)}


class FunctionalClusterwiseRegressor(PartitionRegressor):
    """Clusters of curves, each with its own coefficient function (Preda and Saporta).

        y = intercept_k + integral of beta_k(t) X(t) dt

    Each row of X is a curve, and its missing values are interpolated linearly. The target may have several columns.

    Parameters
    ----------
    grid : array of shape (p,), optional
        The time or wavelength of each column, even or not. By default the columns' labels if they are numbers
        in order, and otherwise even steps from 0 to 1.
    n_clusters : "auto", int or range, default="auto"
        "auto" is 1 to 5, as far as there are 25 curves for each.
    n_components : "auto", int or range, default="auto"
        With "auto", each cluster has its own number.
    local_model : {"pls", "pcr"}, default="pls"
    smoothing : int, optional
        Smooth the curves first, by local quadratics through this many points (Savitzky-Golay).
    derivative : {0, 1, 2}, default=0
        Regress on this derivative of those quadratics, through 5 points unless `smoothing` is given.
    horizon : int, optional
        The target is the rest of the curve: this many last columns of X. `fit` then takes no y.
    search, locality, allocation, rule, min_cluster_size, time_limit, effort, tol, choose_start, cv, validate, \
missing, keep_wild, weighting, random_state, n_jobs
        As in `ClusterwiseRegressor`, without the exact search.
        Here `locality` keeps together the curves for which one model predicts alike, and is chosen on held-out rows.

    Attributes
    ----------
    grid_ : array of shape (p,)
    beta_ : array of shape (K, p), or (K, q, p)
        The coefficient functions, for the curves as they were given. `coef_` is this times each point's width.
    n_clusters_, labels_, coef_, intercept_, n_components_, sse_, allocation_, cv_results_, stability_

    References
    ----------
    G. Saporta. Clusterwise methods: past and present.

    Examples
    --------
    >>> import numpy as np
    >>> from clusterwise import FunctionalClusterwiseRegressor
    >>> rng = np.random.default_rng(0)
    >>> curves = rng.normal(size=(100, 20)).cumsum(axis=1)
    >>> model = FunctionalClusterwiseRegressor(n_clusters=1, validate=False).fit(curves, curves.mean(axis=1))
    >>> model.beta_.shape
    (1, 20)
    """

    _name = "functional"
    _title = "Functional clusterwise regression"
    _rows_for_a_cluster = 25
    _automatic_localities = (0.0, 1.0)
    _automatic_allocations = ("prior", "logistic", "components", "density")

    def __init__(
        self,
        grid: Any = None,
        n_clusters: Any = "auto",
        n_components: Any = "auto",
        *,
        local_model: str = "pls",
        smoothing: int | None = None,
        derivative: int = 0,
        horizon: int | None = None,
        locality: Any = "auto",
        search: str = "vns",
        effort: float | str = 1.0,
        time_limit: float | None = None,
        min_cluster_size: int | None = None,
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
        self.grid = grid
        self.n_clusters = n_clusters
        self.n_components = n_components
        self.local_model = local_model
        self.smoothing = smoothing
        self.derivative = derivative
        self.horizon = horizon
        self.locality = locality
        self.search = search
        self.effort = effort
        self.time_limit = time_limit
        self.min_cluster_size = min_cluster_size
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

    @fits_dask
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, times: Any = None) -> Self:
        """Fit curves X (n, p) to y or, with a `horizon`, to their own last points.

        The rows of one of the `groups` stay in one cluster, and are held out together.
        """
        self._forget()
        frame = Frame(X)
        future = []
        if self.horizon is not None:
            if y is not None or arguments.whole("horizon", self.horizon, 1) >= frame.n_columns:
                raise InputError("With a horizon the target is the end of X; give no y, and more columns than that.")
            future = frame.labels[-self.horizon :]
            y = pd.concat([frame.column(name) for name in future], axis=1)
        kinds = dict.fromkeys(frame.labels, "number") | dict.fromkeys(future, "unused")
        table = self._read(X, y, sample_weight, groups, times, kinds)
        if n_incomplete := np.isnan(table.rows.X).any(axis=1).sum():
            note = Note(f"Missing values in {n_incomplete:,} of the curves are interpolated linearly.")
            table = replace(table, notes=(note,))
        self._times = grid = self._grid(table.schema)
        return self._fit_table(replace(table, complete=lambda curves: filled(curves, grid)))

    def _scorer(self) -> Scorer:
        return _ForecastScorer(self, self._fit) if self.horizon else super()._scorer()

    def _grid(self, schema: Schema) -> Floats:
        p = len(schema.columns)
        labels = pd.to_numeric(pd.Series([column.name for column in schema.columns]), errors="coerce")
        in_order = labels.is_monotonic_increasing or labels.is_monotonic_decreasing
        if self.grid is not None:
            grid = checked_grid(self.grid)
        elif labels.is_unique and in_order and labels.notna().all():
            grid = labels.to_numpy(float)
        else:
            grid = np.linspace(0, 1, p)
        if len(grid) != p:
            raise InputError(f"The grid has {len(grid):,} points, but X has {p:,} columns; give one for each.")
        return grid[: len(schema.used)]

    def _specification(self, schema: Schema, rows: Rows) -> Specification:
        name = arguments.one_of("local_model", self.local_model, ("pls", "pcr"))
        grid = self._times
        derivative = arguments.whole("derivative", self.derivative, 0)
        window = _DERIVATIVE_WINDOW if derivative else 0
        if self.smoothing is not None:
            window = arguments.whole("smoothing", self.smoothing, 3)
        if derivative > 2 or window > len(grid):
            raise InputError("derivative can be at most 2, and smoothing at most the number of points of a curve.")
        counts = arguments.component_counts(self.n_components)
        title = f"functional {name.upper()}"
        return Functional(title, PATHS[name], counts, window=window, derivative=derivative, grid=grid)

    def _summarise(self) -> dict[str, Any]:
        summary = super()._summarise()
        grid = self._times
        for cluster, betas in zip(summary["clusters"], self.beta_, strict=True):
            for equation, beta in zip(equations_of(cluster), np.atleast_2d(betas), strict=True):
                peak = f"where β is strongest at t = {grid[np.abs(beta).round(9).argmax()]:.4g}"
                equation |= {"beta": beta.tolist(), "pieces": [equation["pieces"][0], "+ ∫ β(t) X(t) dt,", peak]}
        return summary | {"grid": grid.tolist()}

    def _encode(self, X: Any) -> Floats:
        curves = super()._encode(self._at_full_width(X))
        if rows := list(map(row_number, np.flatnonzero(are_mostly_missing(curves, self.grid_)))):
            warn(f"Over half missing, and so less reliable: {count(len(rows), 'curve')} (row {listing(rows)}).")
        return filled(curves, self.grid_)

    @predicts_dask
    def outside_range(self, X: Any) -> Mask:
        """Flag (n,) the curves that are over half missing, or beyond the training range by over half its width."""
        check_is_fitted(self)
        curves = self._schema.encode(Frame(self._at_full_width(X)), type(self).__name__, warn=False)
        return np.asarray(self._schema.outside(curves).any(axis=1) | are_mostly_missing(curves, self.grid_))

    def _at_full_width(self, X: Any) -> Any:
        """An array may lack the columns of the horizon."""
        X = np.array(X, dtype=float) if isinstance(X, list) else X
        is_array = isinstance(X, np.ndarray) and X.ndim == 2
        if self.horizon and is_array and X.shape[1] + self.horizon == self.n_features_in_:
            return np.pad(X, [(0, 0), (0, self.horizon)])
        return X

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R² of the predictions of y or, with a `horizon`, of the end of X."""
        if y is None and self.horizon:
            y = np.asarray(X, dtype=float)[:, -self.horizon :]
        return super().score(X, y, sample_weight)

    @property
    def grid_(self) -> Floats:
        check_is_fitted(self)
        return self._times.copy()

    @property
    def beta_(self) -> Floats:
        return self.coef_ / quadrature(self.grid_)
