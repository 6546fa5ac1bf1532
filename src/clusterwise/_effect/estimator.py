"""EffectClusterwiseRegressor."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from clusterwise._auto.fitting import EFFORTS
from clusterwise._base import arguments
from clusterwise._base.dask import fits_dask, predicts_dask
from clusterwise._base.fitting import Fit
from clusterwise._base.method import Method
from clusterwise._base.regressor import TableRegressor
from clusterwise._core.types import Floats
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column, Schema
from clusterwise._data.spelling import as_index
from clusterwise._data.training import check_lengths
from clusterwise._effect.description import with_effects
from clusterwise._effect.method import EffectMethod
from clusterwise._effect.reading import check_logs, driver_of, question_of, read_table
from clusterwise._effect.scoring import EffectScorer
from clusterwise._summary.columns import column_notes
from clusterwise._summary.derive import summarise_regression
from clusterwise.exceptions import InputError


class EffectClusterwiseRegressor(TableRegressor):
    """Who responds how: segments of one column's effect, with every other column as a control.

        target = effect of the row's segment * driver + g(controls) + the group's own level

    The default predictor takes from the driver and the target what the controls predict, on rows that it has not seen.
    An effect is the slope between what is left. It is a cause only if the controls hold all that moves both.

    Parameters
    ----------
    driver : str or int
        The column whose effect is wanted: a number, or two values. Of two words, the effect is that of the later in
        the alphabet, or in a categorical's own order.
    n_clusters : "auto", int or range, default="auto"
        The numbers of segments allowed. "auto" is 1 to 8, and the most is 32.
    elasticity : bool, default=False
        Take logs of the target and the driver, which must be above 0. A driver of 0 and 1, or of two words, stays
        as it is. Predictions are still in the target's units.
    segments : dict, optional
        Rules of your own by name, such as `{"young": "age < 30"}`. The first match wins, and any other rows form a
        last segment.
    rule_columns : list, optional
        The columns that rules may use. With groups, they must be constant within each group.
    effort : {"quick", "normal", "thorough"}, default="normal"
        Of the default predictor. More can lower the bias where the controls matter in intricate ways.
    validate : bool, default=True
        Also measure the error of `predict` on held-out rows, which `predict_interval` needs. The effects and their
        errors do not depend on it.
    cv : int, splitter or list of (train, test) rows, optional
        The folds of that error.
    missing : list or dict, optional
        Values that mean a gap, such as `[-1, "unknown"]`, in all columns or by column. A row whose target is one
        is left out.
    keep_wild : bool, default=False
        Fit cells such as 99999 as they are, where they would be taken for slips or for codes for a gap.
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
        Each training row's segment. Segments are numbered by falling size.
    p_value_ : float
        Of one effect for all rows, allowing for the search.

    References
    ----------
    P. M. Robinson (1988). Root-N-consistent semiparametric regression. Econometrica 56, 931-954.

    V. Chernozhukov and others (2018). Double/debiased machine learning for treatment and structural parameters. The
    Econometrics Journal 21, C1-C68.

    A. Zeileis, T. Hothorn and K. Hornik (2008). Model-based recursive partitioning. Journal of Computational and
    Graphical Statistics 17, 492-514.

    S. Bonhomme and E. Manresa (2015). Grouped patterns of heterogeneity in panel data. Econometrica 83, 1147-1184.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from clusterwise import EffectClusterwiseRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"age": rng.integers(18, 80, 2000)})
    >>> X["price"] = X["age"] / 20 + rng.normal(size=2000)
    >>> y = np.sqrt(X["age"]) + np.where(X["age"] <= 40, -2, -1) * X["price"] + 0.3 * rng.normal(size=2000)
    >>> model = EffectClusterwiseRegressor("price").fit(X, y)
    >>> [cluster["rule"]["text"] for cluster in model.summary()["clusters"]]
    ['age > 40', 'age <= 40']
    >>> model.effect_table().loc[[0, 1], "estimate"].round(1).tolist()
    [-1.0, -2.0]
    """

    _name = "effect"
    _title = "Effect"
    _event: str | None = None
    _outer_groups: Column | None = None
    """The groups, where they are no column of X. The model reads them as one more."""

    def __init__(
        self,
        driver: str | int | None = None,
        n_clusters: Any = "auto",
        *,
        elasticity: bool = False,
        segments: Mapping[str, str] | None = None,
        rule_columns: Any = None,
        effort: str = "normal",
        validate: bool = True,
        cv: Any = None,
        missing: Any = None,
        keep_wild: bool = False,
        weighting: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.driver = driver
        self.n_clusters = n_clusters
        self.elasticity = elasticity
        self.segments = segments
        self.rule_columns = rule_columns
        self.effort = effort
        self.validate = validate
        self.cv = cv
        self.missing = missing
        self.keep_wild = keep_wild
        self.weighting = weighting
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.elasticity is True
        return tags

    @fits_dask
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None) -> Self:
        """Find the segments and their effects.

        Parameters
        ----------
        X : array or data frame of shape (n, p)
            The driver and the controls: numbers, text, categories and dates, with or without missing values.
        y : array of shape (n,)
            Numbers, or two labels. Effects on 0 and 1 or on two labels are differences of probability.
        sample_weight : array of shape (n,), optional
            Counts of rows or sampling weights, as `weighting` says. The errors count equal rows as separate
            observations only where rows coincide by chance.
        groups : str or array of shape (n,), optional
            A column of X, or each row's group. A group has its own level and effect, its rows share a segment, and
            errors allow for dependence within it.
        times : array of shape (n,), optional
            Numbers or dates. The latest rows are held out, so that the error of `predict` describes the future.

        Returns
        -------
        self
        """
        self._forget()
        elasticity = bool(arguments.one_of("elasticity", self.elasticity, (True, False)))
        effort = EFFORTS[arguments.one_of("effort", self.effort, EFFORTS)]
        table, group_name, self._event = read_table(
            X, y, sample_weight, groups, times, self.missing, type(self).__name__
        )
        driver = driver_of(self.driver, table, elasticity)
        if elasticity:
            check_logs(table, driver)

        def method_for(schema: Schema, rows: Rows) -> Method:
            question = question_of(self, schema, rows, driver, group_name, elasticity)
            return EffectMethod(question, effort, self.n_jobs).method()

        used = table.schema.used
        controls = tuple(j for j in table.schema.nominal if used[j].name not in (driver.name, group_name))
        self._outer_groups = None
        # The user's own rules may name any level.
        self._fit_table(replace(table, poolable=() if self.segments else controls), method_for)
        self._fit = _without_note_on_gaps(self._fit, driver.name)
        *columns, last = self._schema.columns
        if len(columns) == Frame(X).n_columns:
            self._outer_groups = last
            self._fit = replace(self._fit, schema=replace(self._schema, columns=tuple(columns)))
        return self

    @property
    def _model_schema(self) -> Schema:
        """With every column that the model reads."""
        outer = () if self._outer_groups is None else (self._outer_groups,)
        return replace(self._schema, columns=self._schema.columns + outer)

    def _with_groups_in_x(self) -> Self:
        """A copy that reads any groups from a column, as an export must."""
        other = copy.copy(self)
        other._fit = replace(self._fit, schema=self._model_schema)
        other._outer_groups = None
        return other

    def _encode(self, X: Any, groups: Any = None) -> Floats:
        encoded = super()._encode(X)
        if self._outer_groups is None:
            if groups is not None:
                raise InputError("This model has no groups, or reads them from their column of X; leave groups out.")
            return encoded
        codes = np.full(len(encoded), np.nan)
        if groups is not None:
            check_lengths(len(encoded), groups=groups)
            schema = Schema((self._outer_groups,), named=False)
            codes = schema.encode(Frame(pd.DataFrame(np.asarray(groups))), type(self).__name__)[:, 0]
        return np.column_stack([encoded, codes])

    def _scorer(self) -> EffectScorer:
        return EffectScorer(self, self._fit)

    def _try_out(self, encoded: Floats) -> None:
        super()._try_out(np.full((1, len(self._model_schema.used)), np.nan))

    def _summarise(self) -> dict[str, Any]:
        schema = self._model_schema
        summary = summarise_regression(self._results, schema, self._model)
        summary["title"] = f"Effect of {self._model.driver.name} on {summary['target']}"
        summary["columns"] = summary["columns"][: self.n_features_in_]
        return with_effects(summary, self._model, schema.used, self._event, arguments.is_auto(self.n_clusters))

    @property
    def p_value_(self) -> float:
        check_is_fitted(self)
        return float(self._model.effects.p_value)

    def effect_table(self, level: float = 0.95) -> pd.DataFrame:
        """For each segment and then "all": the mean effect's `estimate`, `std_error`, `lower`, `upper` and `n_rows`.

        The errors allow for the search that found the segments, and for dependence within groups.
        """
        check_is_fitted(self)
        level = arguments.share("level", level)
        effects = self._model.effects
        figures = [(each.value, each.error, *each.limits(level)) for each in (*effects.segments, effects.overall)]
        index = pd.Index([*range(self.n_clusters_), "all"], name="cluster")
        table = pd.DataFrame(figures, index, ["estimate", "std_error", "lower", "upper"])
        return table.assign(n_rows=[*(cluster.n_rows for cluster in self._results.clusters), self._results.n_rows])

    def group_table(self, level: float = 0.95) -> pd.DataFrame:
        """For each group: its `cluster`, the `probability` of that, its own `estimate`, `lower`, `upper` and `n_rows`.

        A group's estimate is drawn toward its segment's, the more so the less its own rows tell.
        """
        check_is_fitted(self)
        groups = self._model.effects.groups
        if groups is None:
            raise InputError("This model has no groups; give fit the groups.")
        half = ndtri((1 + arguments.share("level", level)) / 2) * groups.errors
        column = self._model_schema.used[groups.column]
        figures = {
            "cluster": groups.probabilities.argmax(axis=1),
            "probability": groups.probabilities.max(axis=1),
            "estimate": groups.values,
            "lower": groups.values - half,
            "upper": groups.values + half,
            "n_rows": groups.n_rows,
        }
        return pd.DataFrame(figures, as_index(column.real_levels or column.levels, column.name))[groups.n_rows > 0]

    @predicts_dask
    def predict_effect(self, X: Any, groups: Any = None) -> Floats:
        """Each row's effect (n,): its segment's, or a known group's own.

        Give `groups` here, and to the other predictions, if those of `fit` were no column of X. Without them every
        row counts as one of a new group.
        """
        encoded = self._encode(X, groups)
        return self._in_blocks(self._model.effects, encoded)

    @predicts_dask
    def predict(self, X: Any, groups: Any = None) -> Floats:
        """Predict (n,) in the target's units. With the driver changed, that answers "what if"."""
        encoded = self._encode(X, groups)
        self._model.driver(encoded)  # so that a refusal counts rows in the whole table, and not in a block
        return self._in_blocks(self._model.predict, encoded)

    @predicts_dask
    def predict_membership(self, X: Any, groups: Any = None) -> Floats:
        """Each row's memberships (n, K). They are 0 or 1 unless groups fall into kinds that no rule tells."""
        encoded = self._encode(X, groups)
        return self._in_blocks(self._model.membership, encoded)

    @predicts_dask
    def predict_per_cluster(self, X: Any, groups: Any = None) -> Floats:
        """What each row's prediction would be (n, K) with each segment's effect."""
        encoded = self._encode(X, groups)
        return self._in_blocks(self._model.per_cluster, encoded)

    @predicts_dask
    def predict_interval(self, X: Any, coverage: float = 0.9, groups: Any = None) -> Floats:
        """Lower and upper limits (n, 2) that hold that share of new targets. They are wider for a new group."""
        encoded = self._encode(X, groups)
        model = self._model
        if not model.bounds.is_open:
            raise InputError("A target of two values has no interval; predict gives its probability.")
        limits = self._conformal_limits(Rows.of_inputs(encoded), coverage)
        if model.levels is None:
            return limits
        is_new = model.effects.groups.codes(encoded) < 0
        unknown = np.array([-1, 1]) * ndtri((1 + coverage) / 2) * model.levels.spread
        centre = self._in_blocks(model.predict, encoded)[:, None]
        wide = centre + unknown if model.smearing is None else centre * np.exp(unknown - model.levels.spread**2 / 2)
        wide = np.column_stack([np.minimum(limits, wide)[:, 0], np.maximum(limits, wide)[:, 1]])
        return np.where(is_new[:, None], wide, limits)


def _without_note_on_gaps(fit: Fit, driver: str) -> Fit:
    """The usual note says that such rows are kept, which is not so of the driver's."""
    complete = tuple(replace(each, n_missing=0) if each.name == driver else each for each in fit.schema.columns)
    usual, right = (
        column_notes(schema, None, prints_dates=fit.model.rules is not None)
        for schema in (fit.schema, replace(fit.schema, columns=complete))
    )
    notes = [note for note in fit.results.notes if note not in usual] + right
    return replace(fit, results=replace(fit.results, notes=tuple(notes)))
