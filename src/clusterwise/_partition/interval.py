"""Centre and range regression of interval-valued data (de Carvalho, Saporta and Queiroz)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from operator import attrgetter
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clusterwise._base.dask import fits_dask
from clusterwise._base.method import Method
from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling, mean_square
from clusterwise._data.derived import Derived
from clusterwise._data.design import Design
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._data.space import Space
from clusterwise._partition.base import PartitionRegressor
from clusterwise._partition.model import Partitioned
from clusterwise._partition.plan import PartitionPlan
from clusterwise._partition.specifications import Specification
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.linear import Linear, best_penalty
from clusterwise._parts.local_model import ROWS_PER_COEFFICIENT, LeastSquares, LinearFit, LocalModel, Sample
from clusterwise._parts.model import Model
from clusterwise.exceptions import InputError

_UPPER_OF = {
    **{"lower": "upper", "low": "high", "lo": "hi", "min": "max", "minimum": "maximum", "inf": "sup"},
    **{"lb": "ub", "lwr": "upr", "l": "u", "left": "right", "from": "to", "start": "end"},
}


def in_pairs(names: Sequence[str]) -> list[int]:
    """The columns' positions, with each lower end before its upper one.

    Names that differ in one word, as a_min and a_max do, are a pair. The other columns must stand side by side.
    """
    word_pattern = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_A-Za-z]+"  # splits at punctuation and in camel case
    words = [tuple(word.lower() for word in re.findall(word_pattern, name)) for name in names]
    free = {own: position for position, own in enumerate(words) if words.count(own) == 1}
    pairs = []
    # From the last word back, so that min_heat_lower goes with min_heat_upper, and not with max_heat_lower.
    for back in range(1, max(map(len, words)) + 1):
        for own in [own for own in free if len(own) >= back and own[-back] in _UPPER_OF]:
            partner = (*own[:-back], _UPPER_OF[own[-back]], *own[len(own) - back + 1 :])
            if own in free and partner in free:
                pairs.append((free.pop(own), free.pop(partner)))
    rest = sorted(set(range(len(names))).difference(*pairs))
    for lower, upper in zip(rest[::2], rest[1::2], strict=True):
        is_same_end = any(words[lower][-1:] == words[upper][-1:] == (end,) for end in ("lower", "upper", "min", "max"))
        if upper != lower + 1 or is_same_end:
            raise InputError(
                f"It is unclear which column is the other end of {names[lower]!r}; name the two ends alike, "
                "as in price_lower and price_upper."
            )
        pairs.append((lower, upper))
    return [position for pair in sorted(pairs, key=min) for position in pair]


@dataclass(frozen=True)
class CentreAndRange:
    """Terms and targets alternate between centres and half-ranges. Each target is regressed on its own kind."""

    penalties: tuple[float, ...]

    def fit(self, sample: Sample, rng: np.random.Generator) -> LinearFit:
        coef = np.zeros((sample.Z.shape[1], 2))
        intercept = np.zeros(2)
        for kind, penalty in enumerate(self.penalties):
            own = Sample.whole(sample.Z[:, kind::2], sample.y[:, [kind]], sample.weight)
            line = LeastSquares(penalty).fit(own, rng).equation
            coef[kind::2, kind] = line.coef[:, 0]
            intercept[kind] = line.intercept[0]
        return LinearFit("centre and range", Linear(coef, intercept))


@dataclass(frozen=True)
class IntervalSpecification(Specification):
    names: list[str]

    def space(self, rows: Rows) -> Space:
        derived = [
            Derived(f"{kind}({name})", ("/", (sign, ("name", 2 * j + 1), ("name", 2 * j)), ("number", 2.0)))
            for j, name in enumerate(self.names)
            for kind, sign in (("centre", "+"), ("half_range", "-"))
        ]
        design = Design.fit(rows, tuple(derived))[np.arange(len(derived), 2 * len(derived))]
        raw = design(rows.X)
        scaling = Scaling.fit(raw, rows.weight)
        # Intervals of one width have half-ranges that differ by the rounding of their bounds alone.
        real = np.ptp(raw, axis=0) > 1e-12 * np.abs(raw[:, ::2]).max(axis=0).repeat(2)
        return Space(design, Scaling(scaling.centre, scaling.factor * real))

    def target_scaling(self, rows: Rows) -> Scaling:
        """One unit for both, as their squared residuals are added."""
        centre = np.average(rows.y, axis=0, weights=rows.weight)
        return Scaling(centre, np.full(2, 1 / (np.sqrt(mean_square(rows.y - centre, rows.weight)) or 1.0)))

    def models(self, sample: Sample, n_clusters: int, n_components: int | None) -> tuple[LocalModel, LocalModel]:
        crowded = len(sample.y) < n_clusters * ROWS_PER_COEFFICIENT * (len(self.names) + 1)
        penalties = (
            best_penalty(sample.Z[:, k::2], sample.y[:, [k]], sample.weight) if crowded else 0.0 for k in range(2)
        )
        model = CentreAndRange(tuple(penalties))
        return model, model

    def usual_rows(self, n_terms: int, n_components: int | None) -> int:
        return len(self.names) + 2


def _of_inner(name: str) -> Any:
    return property(attrgetter(f"inner.{name}"))


@dataclass(frozen=True)
class IntervalModel(Model):
    """`inner` predicts centres and half-ranges, and this the bounds."""

    inner: Partitioned
    target: str
    bounds: Bounds = Bounds()

    design = _of_inner("design")
    equations = _of_inner("equations")
    membership = _of_inner("membership")
    blend = _of_inner("blend")
    training_labels = _of_inner("training_labels")
    details = _of_inner("details")
    notes = _of_inner("notes")
    is_recognisable = _of_inner("is_recognisable")
    report = _of_inner("report")

    def equation_names(self, targets: list[str]) -> list[str]:
        return [f"centre({self.target})", f"half_range({self.target})"]

    def per_cluster(self, X: Floats) -> Floats:
        answers = self.inner.per_cluster(X)
        return answers[..., :1] + np.maximum(answers[..., 1:], 0) * [-1, 1]

    def cluster_details(self, cluster: int) -> dict[str, Any]:
        centre_r2, range_r2 = self.report.training.r2[cluster].tolist()
        return self.inner.cluster_details(cluster) | {"centre_r2": centre_r2, "range_r2": range_r2}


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
        Of the lower and the upper bound, on held-out rows.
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
            centres_and_half_ranges = train.y @ np.array([[1, -1], [1, 1]]) / 2
            return IntervalModel(plan.fit(replace(train, y=centres_and_half_ranges), rng, self.n_jobs), target)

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
            raise AttributeError("The held-out error was not measured.")
        return np.sqrt(self._results.validation.mse)


def _variable(lower: str, upper: str) -> str:
    """The common stem of two names, such as price for price_lower and price_upper."""
    stem = "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(lower, upper, strict=False)))
    cut = max(stem.rfind(mark) for mark in "_. -")
    return stem[:cut] if cut > 0 else f"{lower}..{upper}"


def _in_order(names: list[str], bounds: Floats) -> Floats:
    """Return the bounds, after checking that no lower one exceeds its upper one."""
    for row, j in np.argwhere(bounds[:, ::2] > bounds[:, 1::2])[:1] * [1, 2]:
        raise InputError(
            f"In row {row_number(row)}, the lower bound {names[j]!r} ({bounds[row, j]:g}) exceeds the upper bound "
            f"{names[j + 1]!r} ({bounds[row, j + 1]:g}); correct that row, or the order of the columns."
        )
    return bounds
