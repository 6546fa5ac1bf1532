"""EffectClusterwiseRegressor."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from clusterwise._auto.fitting import EFFORTS
from clusterwise._base import arguments
from clusterwise._base.dask import fits_dask, predicts_dask
from clusterwise._base.fitting import Fit
from clusterwise._base.intervals import equal_tails
from clusterwise._base.method import Method
from clusterwise._base.regressor import TableRegressor
from clusterwise._core.notes import warn
from clusterwise._core.types import Floats
from clusterwise._core.words import listing
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column, Schema
from clusterwise._data.spelling import as_index
from clusterwise._data.training import check_lengths
from clusterwise._effect.description import with_effects
from clusterwise._effect.method import EffectMethod
from clusterwise._effect.reading import check_logs, driver_of, question_of, read_table
from clusterwise._effect.scoring import EffectScorer
from clusterwise._summary.derive import summarise_regression
from clusterwise._summary.describe import column_notes
from clusterwise.exceptions import InputError


class EffectClusterwiseRegressor(TableRegressor):
    """Heterogeneous treatment effects: segments of one column's effect, with every other column as a control.

        target = effect of the row's segment * driver + g(controls) + the group's intercept

    The default predictor estimates the treatment (`driver`) and the target from the controls, with cross-fitting. An
    effect is the slope between their residuals. It is causal only if the controls include every confounder.

    Parameters
    ----------
    driver : str or int
        The column whose effect is wanted: a number, or a treatment with up to 12 arms. The few values of a number are
        arms too, if a straight line does not fit them.
    n_clusters : "auto", int or range, default="auto"
        The numbers of segments allowed. "auto" is 1 to 8, and the most is 32.
    control : str or number, optional
        The arm that the others are compared with. By default it is the lowest number, the first in a categorical's
        order, or the first in the alphabet whatever the letter case. Naming it makes arms of a number's values.
    elasticity : bool, default=False
        Take logs of the target and the driver, which must be above 0. A driver with arms stays as it is.
        Predictions are still in the target's units.
    segments : dict, optional
        Rules of your own by name, such as `{"young": "age < 30"}`. The first match wins, and any other rows form a
        last segment.
    rule_columns : list, optional
        The columns that rules may use.
    effort : {"quick", "normal", "thorough"}, default="normal"
        Of the default predictor. More can lower the bias where the controls matter in intricate ways.
    validate : bool, default=True
        Also measure the error of `predict` on held-out rows, which `predict_interval` needs. The effects and their
        errors do not depend on it.
    cv : int, splitter or list of (train, test) rows, optional
        The folds of that error.
    missing : list or dict, optional
        Codes for a missing value, such as `[-1, "unknown"]`, in all columns or by column. A row whose target is one
        is left out.
    keep_wild : bool, default=False
        Fit cells such as 99999 as they are, where they would be taken for data entry errors or sentinel codes.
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
    arms_ : array of shape (arms,)
        The driver's values other than the control, in the order of the columns of `predict_effect`.
    p_value_ : float
        Of one effect for all rows, allowing for the search.

    References
    ----------
    P. M. Robinson (1988). Root-N-consistent semiparametric regression. Econometrica 56, 931-954.

    V. Chernozhukov and others (2018). Double/debiased machine learning for treatment and structural parameters. The
    Econometrics Journal 21, C1-C68.

    J. M. Robins, A. Rotnitzky and L. P. Zhao (1994). Estimation of regression coefficients when some regressors are
    not always observed. Journal of the American Statistical Association 89, 846-866.

    K. Borusyak, X. Jaravel and J. Spiess (2024). Revisiting event-study designs: robust and efficient estimation.
    Review of Economic Studies 91, 3253-3285.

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
        control: Any = None,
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
        self.control = control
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
            A column of X, or each row's group. A group has a fixed effect, and errors allow for dependence within it.
            The driver may vary within groups, be given to whole groups, or start at a different date in each.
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
        driver = driver_of(self.driver, self.control, X, table, elasticity)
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
        self._fit = _without_note_on_missing_driver(self._fit, driver.name)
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

    def _encode_controls(self, X: Any, groups: Any) -> Floats:
        """For effects and recommendations, X may lack the treatment. A placeholder column is added, and never read."""
        check_is_fitted(self)
        driver = self._model.driver
        names = Frame(X).names
        if self._schema.named and names is not None and driver.name not in names:
            stand_in = driver.states[0] if driver.states else self._schema.used[driver.column].low
            X = nw.from_native(X).with_columns(nw.lit(stand_in).alias(driver.name)).to_native()
        return self._encode(X, groups)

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

    @property
    def arms_(self) -> np.ndarray:
        check_is_fitted(self)
        if not self._model.driver.states:
            raise AttributeError("A driver that is a number has no arms.")
        return np.asarray(self._model.states[1:])

    def effect_table(self, level: float = 0.95, on: str = "all") -> pd.DataFrame:
        """For each segment and then "all": the mean effect's `estimate`, `std_error`, `lower`, `upper` and `n_rows`.

        Several arms have a row each, named in the column `arm`. The errors allow for the search that found the
        segments, and for dependence within groups or over time.

        Parameters
        ----------
        level : float, default=0.95
        on : {"all", "treated"}, default="all"
            The rows over which the effect is averaged. Where overlap is poor, "all" means those that could have had
            any arm. In a rollout, both mean the rows after their group's start.
        """
        check_is_fitted(self)
        level = arguments.share("level", level)
        effects = self._model.effects
        estimates = effects.estimates if arguments.one_of("on", on, ("all", "treated")) == "all" else effects.on_treated
        if not estimates:
            raise InputError(self._reason_for_refusal("an effect on the treated"))
        in_order = [each for segment in zip(*estimates, strict=True) for each in segment]
        figures = [(each.value, each.error, *each.limits(level)) for each in in_order]
        index = pd.Index([*range(self.n_clusters_), "all"], name="cluster").repeat(len(estimates))
        table = pd.DataFrame(figures, index, ["estimate", "std_error", "lower", "upper"])
        if len(estimates) > 1:
            table.insert(0, "arm", np.tile(self.arms_, self.n_clusters_ + 1))
        n_rows = [*(cluster.n_rows for cluster in self._results.clusters), self._results.n_rows]
        return table.assign(n_rows=np.repeat(n_rows, len(estimates)))

    def policy_table(self, cost: Any = 0, *, maximize: bool = True, level: float = 0.95) -> pd.DataFrame:
        """For "nobody", "everybody" or each arm, and "recommended": the `share` treated and the `gain` for each row.

        The gain is over treating nobody and net of the `cost`, with `lower` and `upper` limits. That of "recommended"
        is cross-validated, so it comes from rows that did not choose the rule. See `recommend` for the arguments.
        """
        check_is_fitted(self)
        model = self._model
        if model.gains is None:
            raise InputError(self._reason_for_refusal("a policy table"))
        table: pd.DataFrame = model.gains.table(
            model.driver, model.objective(cost, maximize), arguments.share("level", level)
        )
        # Cross-validation is pessimistic where the folds disagree, as a fold's effect is negatively correlated with
        # the other folds'. So the upper limit is at least that of the best policy that treats all rows alike.
        table.loc["recommended", "upper"] = table["upper"].iloc[[table["gain"].iloc[:-1].argmax(), -1]].max()
        return table

    def _reason_for_refusal(self, wanted: str) -> str:
        driver = self._model.driver
        if not driver.states:
            return f"{driver.name!r} is a number, and {wanted} needs arms; if it has a few values, name the control."
        return f"This model is from an older file, which lacks {wanted}; fit it again."

    def group_table(self, level: float = 0.95) -> pd.DataFrame:
        """For each group: its `cluster`, the `probability` of that, its own `estimate`, `lower`, `upper` and `n_rows`.

        A group's estimate is shrunk toward its segment's, the more so the less precise it is. Where rules divide
        its rows, `cluster` is their commonest segment and `probability` is its share of them.
        """
        check_is_fitted(self)
        groups = self._model.effects.groups
        if self._model.levels is None:
            raise InputError("This model has no groups; give fit the groups.")
        if groups is None:
            raise InputError(
                "A group has no effect of its own with several arms, in a rollout or where whole groups are treated; "
                "use effect_table."
            )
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
        """Each row's effect (n,), or (n, arms) for several arms.

        It is its segment's, blended with a smooth trend if held-out rows favour that, or a known group's own.

        Give `groups` here, and to the other predictions, if those of `fit` were no column of X. Without them every
        row counts as one of a new group.
        """
        encoded = self._encode_controls(X, groups)
        effects = self._in_blocks(self._model.effects, encoded)
        return effects if effects.shape[1] > 1 else effects[:, 0]

    @predicts_dask
    def recommend(self, X: Any, cost: Any = 0, *, maximize: bool = True, groups: Any = None) -> np.ndarray:
        """The best value of the driver for each row (n,). A data frame may lack the driver's column.

        Parameters
        ----------
        X : array or data frame of shape (n, p)
        cost : float or dict, default=0
            Of one treatment, or of one unit of a number, in the target's units. Arms may each have their own. With
            `elasticity` it is the cost of a unit sold, and the result is the price with the highest margin.
        maximize : bool, default=True
            False for a target that should fall, such as churn.
        groups : array of shape (n,), optional

        Returns
        -------
        array of shape (n,)
            Arms, or numbers within the range that the data cover for such a row.
        """
        encoded = self._encode_controls(X, groups)
        objective = self._model.objective(cost, maximize)
        return self._in_blocks(lambda block: self._model.recommend(block, objective), encoded)

    @predicts_dask
    def predict(self, X: Any, groups: Any = None) -> Floats:
        """Predict (n,) in the target's units. With the driver changed, that answers "what if"."""
        encoded = self._encode(X, groups)
        driver = self._model.driver
        # On the whole table, so that a refusal names the right row.
        is_unknown = np.isnan(driver(encoded)[:, 0]) & ~np.isnan(encoded[:, driver.column])
        if is_unknown.any() and not self._schema.used[driver.column].levels:
            warn(f"{driver.name!r} has values other than its arms {listing(driver.states)}, which count as missing.")
        return self._in_blocks(self._model.predict, encoded)

    @predicts_dask
    def predict_membership(self, X: Any, groups: Any = None) -> Floats:
        """Each row's memberships (n, K). They are 0 or 1 unless the groups fall into latent classes ("kinds")."""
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
        return self.predict_quantile(X, equal_tails(arguments.share("coverage", coverage)), groups)

    @predicts_dask
    def predict_quantile(self, X: Any, q: Any, groups: Any = None) -> Floats:
        """The value that a share `q` of new targets stays at or below: (n,) for a number, or (n, len(q))."""
        encoded = self._encode(X, groups)
        if not self._model.bounds.is_open:
            raise InputError("A target of two values has no interval or quantile; predict gives its probability.")
        return self._conformal_quantiles(Rows.of_inputs(encoded), q)

    def _widened(self, values: Floats, predictions: Floats, X: Floats, levels: Floats) -> Floats:
        """Add the uncertainty about a new group's intercept."""
        values = super()._widened(values, predictions, X, levels)
        model = self._model
        if model.levels is None:
            return values
        unknown = ndtri(levels) * model.levels.spread
        centre = predictions[:, None]
        wide = centre + unknown if model.smearing is None else centre * np.exp(unknown - model.levels.spread**2 / 2)
        is_new = model.levels.codes(X)[:, None] < 0
        return np.where(is_new & (np.sign(unknown) * (wide - values) > 0), wide, values)


def _without_note_on_missing_driver(fit: Fit, driver: str) -> Fit:
    """The usual note says that rows with a missing value are kept, but those without a treatment are not."""
    complete = tuple(replace(each, n_missing=0) if each.name == driver else each for each in fit.schema.columns)
    usual, right = (
        column_notes(schema, None, prints_dates=fit.model.rules is not None)
        for schema in (fit.schema, replace(fit.schema, columns=complete))
    )
    notes = [note for note in fit.results.notes if note not in usual] + right
    return replace(fit, results=replace(fit.results, notes=tuple(notes)))
