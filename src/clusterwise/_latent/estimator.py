"""LatentClassRegressor."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._base.baseline import labels_baseline
from clusterwise._base.dask import fits_dask, predicts_dask
from clusterwise._base.fitting import Fit, TrainingTable
from clusterwise._base.intervals import equal_tails
from clusterwise._base.method import Method
from clusterwise._base.novelty import widened
from clusterwise._base.regressor import TableRegressor
from clusterwise._core.notes import warn
from clusterwise._core.parallel import single_threaded_libraries
from clusterwise._core.types import Floats, Integers
from clusterwise._data.chunks import Chunks
from clusterwise._data.frames import Frame
from clusterwise._data.named_gaps import NamedGaps
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._data.statistics import TableStatistics
from clusterwise._data.training import check_lengths, read_weights
from clusterwise._latent.censoring import censored_validation, event_flag_notes
from clusterwise._latent.design.terms import Roles
from clusterwise._latent.families.categorical import ConditionalLogit, Multinomial, Ordinal
from clusterwise._latent.families.continuous import Gaussian, StudentT
from clusterwise._latent.families.named import family_named, takes_several_targets
from clusterwise._latent.inference.estimates import COEFFICIENT, GATE, PARAMETER, Estimates, Names
from clusterwise._latent.inference.outcomes import outcome_table
from clusterwise._latent.inference.resampling import bootstrap_draws, ratio_test
from clusterwise._latent.model import Latent
from clusterwise._latent.plan import refined
from clusterwise._latent.reading.reader import Reader, RowArguments, read_training
from clusterwise._latent.reading.settings import plan_of, search_of
from clusterwise._latent.reading.sharing import poolable_columns
from clusterwise._latent.reading.skipped import counts_notes
from clusterwise._latent.reading.weighting import as_sampled
from clusterwise._latent.results import attributes
from clusterwise._latent.results.contributions import contributions
from clusterwise._latent.results.group_table import group_table
from clusterwise._latent.results.profiles import Item, as_records, item_table, named_items, residual_table
from clusterwise._latent.scoring import LatentScorer
from clusterwise._parts.loss import MULTINOMIAL, SQUARED_ERROR, Loss
from clusterwise._summary.explanation import Explanation
from clusterwise.exceptions import InputError

_VALIDATION_ROWS = 5000  # about what a search looks at anyway


def _fitted(read: Callable[[Latent], Any]) -> Any:
    """An attribute that is read from the model."""

    def value(estimator: "LatentClassRegressor") -> Any:
        check_is_fitted(estimator)
        return read(estimator._model)

    return property(value)


class LatentClassRegressor(TableRegressor):
    """A mixture of generalised linear models, by maximum likelihood.

    Parameters
    ----------
    n_clusters : "auto", int or range, default="auto"
        Several are chosen among by `criterion`. "auto" goes from 1 up to 6, until two in a row have lost.
    family : str, Family or a list with one for each target, default="gaussian"
        "gaussian", "student_t", "censored", "gamma", "poisson", "negative_binomial", "zero_inflated_poisson",
        "zero_inflated_negative_binomial", "binomial", "bernoulli", "multinomial", "ordinal" or "conditional_logit",
        or an instance from `clusterwise.families`.
    link : {"identity", "log", "inverse", "logit", "probit", "cloglog"}, optional
        In place of the family's own.
    features, shared, concomitant, zero_features : lists of columns, optional
        The columns with a coefficient in each class, with one for all classes, that the class weights depend on, and
        that the share of certain zeros depends on. An item is a name, a position or a term such as "log(x)".
        `features` defaults to every column that is not shared.
    formula : str, optional
        In place of `features`, as in R: "y ~ x + I(x^2) | subject". With a left side, `fit` needs only X.
    random : str or list of columns, optional
        Each group's random effects, such as "1" or "1 + t". A formula can hold them too, as "(1 + t | subject)".
    constraints : dict, optional
        For a term, a label in each class, as {"x": ["a", "a", 0]}. Equal labels tie classes, and 0 leaves it out.
    equal_variances : bool, "auto" or None, default=None
        All classes share their sigma and random effects' covariance, or whatever else the family has besides its mean.
        With "auto" the `criterion` chooses. None is "auto" where it also chooses among growth mixtures, and else False.
    proportions : list of float, optional
        Fixed class weights.
    penalty : {None, "ridge", "lasso"}, default=None
        The log-likelihood loses `alpha` times half the squares, or the sizes, of the standardised slopes.
    alpha : float or "cv", default=1.0
    standard_errors : {"observed", "sandwich"}, default="observed"
        Sandwich errors also hold where the family is wrong, or the rows of a group are correlated.
    weighting : {"auto", "frequency", "sampling"}, default="auto"
        Whether `sample_weight` counts equal rows, or comes from a survey's design. "auto" takes weights for counts only
        where they look like counts. Sampling weights are scaled to the sample, count once for a group, and get
        sandwich errors.
    algorithm : {"em", "cem", "sem"}, default="em"
        EM, classification EM or stochastic EM.
    criterion : {"bic", "adjusted_bic", "aic", "icl", "cv"}, default="bic"
        Its sample size is the number of groups, or else of choice sets or of rows.
    n_init : int, default=40
        Short runs, of which the best few go on to the end.
    max_iter : int, default=1000
    tol : float, default=1e-8
        A run has converged when its last step, and its gradient, promise less log-likelihood than this per row.
    allocation : str, default="auto"
        Without concomitant columns, how memberships follow from X: as in `ClusterwiseRegressor`, less "stacking".
    rule : {"soft", "hard", "random"}, default="soft"
    cv : int, splitter or list of (train, test) rows, optional
        The folds of the validation, and of every choice that is made on held rows. All of them are used.
    validate : bool, default=True
        Also measure errors on held-out rows, for the summary and the table of criteria. A model without inputs has
        only the latter.
    missing : list or dict, optional
        Values that mean a gap, such as `[-1, "unknown"]`, in all columns or by column. A row whose target is one
        is left out, unless it has other targets.
    keep_wild : bool, default=False
        Fit cells such as 99999 as they are, where they would be taken for slips or for codes for a gap.
    random_state : int or None, default=0
    n_jobs : int, default=-1

    Attributes
    ----------
    n_clusters_ : int
    labels_ : array of shape (n,)
        Each training row's likeliest class, given its target.
    coef_, intercept_, coef_se_, intercept_se_ : arrays of shapes (K, terms) and (K,)
        On the scale of the link, with their standard errors. Several equations a class add an axis after K.
    concomitant_coef_, concomitant_intercept_ : arrays of shapes (K, terms) and (K,)
        The log odds of each class to class 0.
    weights_, sigma_, weights_se_, sigma_se_ : arrays of shape (K,)
    random_covariance_ : array of shape (K, q, q)
    covariance_ : data frame
        Of the estimates in `coefficient_table` and `parameter_table`.
    log_likelihood_, n_parameters_, aic_, bic_, icl_, entropy_, alpha_, n_iter_, converged_
        The log-likelihood has all its constants and no penalty. The entropy is 1 where no row is in doubt.
    criteria_ : data frame
        A row for each number of classes that was tried, with its criteria, entropy, any G², and how many starts
        reached its optimum.

    References
    ----------
    W. S. DeSarbo and W. L. Cron (1988). A maximum likelihood methodology for clusterwise linear regression. Journal
    of Classification 5, 249-282. M. Wedel and W. S. DeSarbo (1995). A mixture likelihood approach for generalized
    linear models. Journal of Classification 12, 21-55.

    Examples
    --------
    >>> import numpy as np
    >>> from clusterwise import LatentClassRegressor
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(1, 3, (300, 1))
    >>> y = np.where(np.arange(300) % 3, 2, -1) * x[:, 0] + 0.1 * rng.normal(size=300)
    >>> LatentClassRegressor(2).fit(x, y).coef_.round(1).tolist()
    [[2.0], [-1.0]]
    """

    _name = "latent"
    _title = "Latent class regression"
    _numbered_by_labels = False  # but by their posteriors, or as the user knows them
    _reader: Reader

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        family: Any = "gaussian",
        link: str | None = None,
        features: Any = None,
        concomitant: Any = None,
        shared: Any = None,
        zero_features: Any = None,
        formula: str | None = None,
        random: Any = None,
        constraints: dict[Any, Any] | None = None,
        equal_variances: bool | str | None = None,
        proportions: Any = None,
        penalty: str | None = None,
        alpha: float | str = 1.0,
        standard_errors: str = "observed",
        weighting: str = "auto",
        algorithm: str = "em",
        criterion: str = "bic",
        n_init: int = 40,
        max_iter: int = 1000,
        tol: float = 1e-8,
        allocation: str = "auto",
        rule: str = "soft",
        cv: Any = None,
        validate: bool = True,
        missing: Any = None,
        keep_wild: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.family = family
        self.link = link
        self.features = features
        self.concomitant = concomitant
        self.shared = shared
        self.zero_features = zero_features
        self.formula = formula
        self.random = random
        self.constraints = constraints
        self.equal_variances = equal_variances
        self.proportions = proportions
        self.penalty = penalty
        self.alpha = alpha
        self.standard_errors = standard_errors
        self.weighting = weighting
        self.algorithm = algorithm
        self.criterion = criterion
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.allocation = allocation
        self.rule = rule
        self.cv = cv
        self.validate = validate
        self.missing = missing
        self.keep_wild = keep_wild
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = takes_several_targets(self.family)
        return tags

    @fits_dask
    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
        trials: Any = None,
        known: Any = None,
        times: Any = None,
        choice_sets: Any = None,
        censoring: Any = None,
    ) -> Self:
        """Fit the mixture. `groups`, `offset`, `trials`, `known`, `choice_sets` and `censoring` may name a column of X.

        Parameters
        ----------
        X : array or data frame of shape (n, p)
        y : array of shape (n,) or (n, q)
            For the binomial family, the successes. For the multinomial, labels or a column of counts per level. A row
            may lack some of several targets.
        sample_weight, trials, times : arrays of shape (n,), optional
        groups : array of shape (n,), optional
            Repeated measures: all the rows of a group belong to one class, and are held out together.
        offset : array of shape (n,) or str, optional
            Added to the linear predictor. Text, such as "log(hours)", is computed from X at prediction too.
        known : array of shape (n,), optional
            A row's class where it is known, and -1 or a missing value elsewhere. The classes keep those numbers.
        choice_sets : array of shape (n,), optional
            For a conditional logit, the set that each alternative is in. In each set, y is 1 for one row.
        censoring : array of shape (n,), optional
            For the censored family: 1 where the true value lies above y, -1 where it lies below, and else 0.

        Returns
        -------
        self
        """
        self._forget()
        given = RowArguments(y, sample_weight, groups, offset, trials, known, times, choice_sets, censoring)
        training = read_training(X, given, self.get_params())
        self._reader = training.reader
        poolable = poolable_columns(training.rows, training.roles)
        reader = training.reader
        notes = counts_notes(reader.family, reader.levels, training.rows.trials) if trials is None else ()
        notes += (*training.notes, *event_flag_notes(training.rows))
        table = TrainingTable(training.schema, training.rows, training.targets, notes, poolable)
        planned = partial(self._planned, replace(training.roles, pooled=poolable), training.targets)
        return self._fit_table(table, planned, predicts=bool(training.schema.used))

    def _weighting_of(self, rows: Rows) -> str | None:
        """The reader has decided it, before it scaled any sampling weights."""
        return self._reader.weighting

    def _planned(self, roles: Roles, targets: list[str], schema: Schema, rows: Rows) -> Method:
        plan = plan_of(self.get_params(), roles, schema, targets, rows)
        fit, fit_fold = (partial(each.fit, n_jobs=self.n_jobs) for each in (plan, plan.lighter()))
        is_choice = isinstance(plan.roles.family, ConditionalLogit)  # a sample of rows could cut a set
        most_rows = len(rows) if is_choice else _VALIDATION_ROWS
        method = Method(fit, fit_fold, rescore=censored_validation, most_rows=most_rows, conformal=False)
        return replace(method, loss=MULTINOMIAL, baseline=labels_baseline) if self._loss.is_multinomial else method

    @property
    def _loss(self) -> Loss:  # type: ignore[override]
        """One nominal or ordinal target is measured as a classifier's labels are."""
        return MULTINOMIAL if type(self._reader.family) in (Multinomial, Ordinal) else SQUARED_ERROR

    def _for_storage(self) -> Self:
        stored = super()._for_storage()
        stored._reader = self._reader.for_storage()
        return stored

    def _keep(self, fit: Fit) -> Self:
        if not fit.model.reported.converged and self.tol > 0:
            warn("EM had not converged; raise max_iter.", ConvergenceWarning)
        return super()._keep(fit)

    def check_refinable(self, grouped: bool = False) -> None:
        """Groups and choice sets may span chunks, and stochastic EM would depend on them."""
        has_units = grouped or "|" in (self.formula or "") or self.random is not None
        if has_units or isinstance(family_named(self.family), ConditionalLogit) or self.algorithm == "sem":
            raise InputError(
                "Groups, choice sets and stochastic EM need all the rows in memory; leave them out, or fit a sample."
            )

    def _with_target(self, rows: Rows, frame: Frame, data: dict[str, Any]) -> Rows:
        return self._reader.chunk(rows, frame, RowArguments.of({name: data[name] for name in data.keys() - {"X"}}))

    def _without_named_gaps(self, data: dict[str, Any]) -> dict[str, Any]:
        """Among several targets, the reader takes such a value for a skipped one."""
        return data if self._reader.named_gaps else super()._without_named_gaps(data)

    def _refitted(self, chunks: Chunks, statistics: TableStatistics) -> tuple[Latent, str]:
        search = search_of(self.get_params())
        rng = arguments.generator(self.random_state)
        self._reader = replace(self._reader, weighting=self._fit.weighting)
        if self._reader.weighting == "sampling":
            chunks = chunks.narrowed(as_sampled)
            statistics = replace(statistics, sample=as_sampled(statistics.sample))
        model = refined(self._model, chunks, statistics, search, self._names, self.penalty == "ridge", rng)
        return model, "EM then ran on all rows; a table of criteria is still the sample's."

    def _summarise(self) -> dict[str, Any]:
        summary = super()._summarise()
        for cluster, label in zip(summary["clusters"], self._reader.class_labels, strict=False):
            cluster["known_as"] = label
        estimates = self._estimates
        structure = self._model.structure
        if not self._schema.used or (len(structure.gate) and not len(structure.slopes)):
            summary["title"] = "Latent class analysis"
            summary["items"] = as_records(self.item_table())
        return summary | {
            "bivariate_residuals": as_records(self.bivariate_residuals()),
            "estimates": estimates.records(COEFFICIENT, GATE),
            "parameter_estimates": estimates.records(PARAMETER),
            "wald_tests": estimates.wald_tests(),
            "group_column": self._reader.group_column,
            "choice_set_column": self._reader.set_column,
        }

    def _scorer(self) -> LatentScorer:
        return LatentScorer(self, self._fit, self._loss)

    def _on_new_rows(self, function: Callable[..., Floats], X: Any, given: RowArguments, **options: Any) -> Floats:
        encoded = self._encode(X)
        rows = self._reader.new_rows(encoded, Frame(X), given)
        return self._by_rows(partial(function, self._model, **options), rows)

    def _by_rows(self, function: Callable[[Rows], Floats], rows: Rows) -> Floats:
        """A block could cut a choice set."""
        return function(rows) if self._model.is_choice else self._in_blocks(function, rows)

    def _observed_rows(self, X: Any, given: RowArguments) -> Rows:
        encoded = self._encode(X)
        return self._reader.observed_rows(encoded, Frame(X), given)

    @predicts_dask
    def predict(
        self, X: Any, offset: Any = None, trials: Any = None, groups: Any = None, choice_sets: Any = None
    ) -> Floats:
        """The mean of the target, from X alone. Without `trials`, a binomial or multinomial mean is a probability.

        With `groups`, a row of a group from training takes that group's posterior and random effects.
        """
        given = RowArguments(groups=groups, offset=offset, trials=trials, choice_sets=choice_sets)
        return self._on_new_rows(Latent.predictions, X, given)

    @predicts_dask
    def predict_membership(self, X: Any, groups: Any = None, choice_sets: Any = None) -> Floats:
        """Each row's memberships (n, K), from X alone. They sum to 1."""
        return self._on_new_rows(Latent.shares, X, RowArguments(groups=groups, offset=0, choice_sets=choice_sets))

    @predicts_dask
    def predict_per_cluster(self, X: Any, offset: Any = None, trials: Any = None, choice_sets: Any = None) -> Floats:
        """Each class's mean (n, K)."""
        return self._on_new_rows(Latent.means, X, RowArguments(offset=offset, trials=trials, choice_sets=choice_sets))

    @predicts_dask
    def predict_interval(
        self, X: Any, coverage: float = 0.9, offset: Any = None, trials: Any = None, groups: Any = None
    ) -> Floats:
        """The quantiles (n, 2) of the predicted mixture that leave equal tails."""
        return self.predict_quantile(X, equal_tails(arguments.share("coverage", coverage)), offset, trials, groups)

    @predicts_dask
    def predict_quantile(self, X: Any, q: Any, offset: Any = None, trials: Any = None, groups: Any = None) -> Floats:
        """The quantiles of the predicted mixture: (n,) for a number `q`, and (n, len(q)) for a list."""
        given = RowArguments(groups=groups, offset=offset, trials=trials)
        values = self._on_new_rows(self._quantiles, X, given, levels=arguments.shares("q", q))
        return values if np.ndim(q) else values[..., 0]

    def _quantiles(self, model: Latent, rows: Rows, levels: Floats) -> Floats:
        values = np.stack([model.quantile(rows, level) for level in levels], axis=-1)
        if self._fit.novelties and type(model.structure.likelihood.family) in (Gaussian, StudentT):
            return widened(values, model.predictions(rows), self._fit.novelties, rows.X, levels)
        return values

    def explain(self, X: Any, target: int = 0, offset: Any = None, choice_sets: Any = None) -> Explanation:
        """One baseline, and each input's contribution in the target's units. They add up to the prediction."""
        encoded = self._encode(X)
        if target not in range(len(self._results.targets)):
            raise InputError(f"target must be a position from 0 to {len(self._results.targets) - 1}, not {target!r}.")
        rows = self._reader.new_rows(encoded, Frame(X), RowArguments(offset=offset, choice_sets=choice_sets))
        parts = self._by_rows(partial(contributions, self._model, target=target), rows)
        prediction = self._by_rows(self._model.predictions, rows).reshape(len(rows), -1)[:, target]
        index = X.index if isinstance(X, pd.DataFrame) else None
        table = pd.DataFrame(parts[:, 1:], index, [*self._names.inputs, "offset"][: parts.shape[1] - 1])
        return Explanation(self._by_rows(self._model.shares, rows), parts[:, 0], table, np.zeros(len(rows)), prediction)

    def posterior(
        self, X: Any, y: Any = None, groups: Any = None, offset: Any = None, trials: Any = None, **data: Any
    ) -> Floats:
        """Each row's class probabilities (n, K) once its target is known. This is not a prediction."""
        rows = self._observed_rows(
            X, RowArguments.of({"y": y, "groups": groups, "offset": offset, "trials": trials, **data})
        )
        with single_threaded_libraries():
            return self._model.posteriors(rows)

    def log_density(self, X: Any, y: Any = None, offset: Any = None, trials: Any = None, **data: Any) -> Floats:
        """The log of the predictive density (n,) at each row's value of y."""
        rows = self._observed_rows(X, RowArguments.of({"y": y, "offset": offset, "trials": trials, **data}))
        return self._by_rows(self._model.log_density, rows)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, trials: Any = None, **data: Any
    ) -> float:
        """R² of the predictions. Counts out of trials are scored as shares. `data` takes `choice_sets` and `groups`."""
        check_is_fitted(self)
        censoring = 0 if self._reader.takes_censoring else None
        given = RowArguments.of({"y": y, "offset": offset, "trials": trials, "censoring": censoring, **data})
        rows = self._observed_rows(X, given)
        check_lengths(len(rows), sample_weight=sample_weight)
        rows = replace(rows, weight=read_weights(sample_weight, len(rows)))
        predictions = self._model.predict_held(rows.without_target()).whole.reshape(rows.Y.shape)
        answered = [t for t in range(rows.Y.shape[1]) if rows.weight_for(t).any()]
        scores = [r2_score(rows.Y[:, t], predictions[:, t], sample_weight=rows.weight_for(t)) for t in answered]
        return float(np.mean(scores))

    def simulate(
        self, X: Any, groups: Any = None, offset: Any = None, trials: Any = None, random_state: Any = None, **data: Any
    ) -> tuple[Floats, Integers]:
        """Draw a class for each row or group, and a target from it. Returns the targets and the classes."""
        encoded = self._encode(X)
        given = RowArguments.of({"groups": groups, "offset": offset, "trials": trials, **data})
        rows = self._reader.rows_to_simulate(encoded, Frame(X), given)
        return self._model.simulate(rows, arguments.generator(random_state))

    def coefficient_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient with its standard error, z, p-value and Wald interval."""
        return self._estimates.table(arguments.share("level", level), COEFFICIENT, GATE)

    def parameter_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each class's weight, and its sigma or the like, with standard errors, and intervals within their range."""
        return self._estimates.table(arguments.share("level", level), PARAMETER)

    def item_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each class's probability of each level of each target, or its mean, with standard errors and intervals.

        Where the model has inputs, they are taken at their averages.
        """
        items = self._items
        return item_table(self._model, items, arguments.share("level", level))

    def bivariate_residuals(self) -> pd.DataFrame:
        """For each pair of categorical targets, the association that the classes leave: Pearson's X² over its df."""
        items = self._items
        return residual_table(self._model, items)

    def classification_table(self) -> pd.DataFrame:
        """For a member of each class (a row), the probability of being assigned to each (a column)."""
        check_is_fitted(self)
        table = self._model.reported.classification
        if table is None:
            raise InputError("This model was saved without a classification table; fit it again.")
        shares = table / (table.sum(axis=1, keepdims=True) + 1e-300)
        return pd.DataFrame(shares).rename_axis(index="cluster", columns="assigned")

    def group_table(self) -> pd.DataFrame:
        """Each training group's likeliest class, its probability, those of all classes, and any random effects."""
        names = self._names
        return group_table(self._model, self._reader, names)

    def outcome_table(self, X: Any, y: Any = None, *, outcome: Any, level: float = 0.95, **data: Any) -> pd.DataFrame:
        """Each class's mean of an outcome, or its shares of the outcome's labels, corrected for misclassification.

        `outcome` has a value or a gap for each row, or names a column of X, to which `missing` then applies. `data`
        takes the further arguments of `fit`. Every row also has the Wald `statistic`, `df` and `p_value` of the test
        that the classes do not differ.
        """
        rows = self._rows_again(X, y, data)
        if self._reader.weighting is not None and data.get("sample_weight") is None:
            raise InputError("The model was fitted with weights; give sample_weight again.")
        named_gaps: tuple[str, ...] = ()
        if isinstance(outcome, str):
            named_gaps = NamedGaps.read(self.missing, X, y)[outcome]
            outcome = Frame(X).column(outcome)
        check_lengths(len(rows), outcome=np.asarray(outcome))
        with single_threaded_libraries():
            return outcome_table(self._model, rows, outcome, named_gaps, arguments.share("level", level))

    def wald_test(self, term: str, equation: str | None = None) -> dict[str, Any]:
        """Test that a term, or all those of a column, has one coefficient in all classes, in one equation or all.

        Returns the chi-squared `statistic`, its `df` and its `p_value`.
        """
        return self._estimates.wald_test(term, equation)

    def bootstrap(
        self, X: Any, y: Any = None, n_resamples: int = 200, level: float = 0.95, **data: Any
    ) -> pd.DataFrame:
        """The coefficients with bootstrap standard errors and percentile intervals. Classes are matched first.

        Give the training data again; `data` takes the further arguments of `fit`.
        """
        rows = self._training_rows_again(X, y, data)
        tail = (1 - arguments.share("level", level)) / 2
        rngs = arguments.generator(self.random_state).spawn(arguments.whole("n_resamples", n_resamples, 2))
        draws = bootstrap_draws(self._model, rows, search_of(self.get_params()), rngs, self.n_jobs)
        lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0)
        table = pd.DataFrame(self._estimates.records(COEFFICIENT, GATE))
        return table.assign(std_error=draws.std(axis=0, ddof=1), lower=lower, upper=upper)

    def likelihood_ratio_test(self, X: Any, y: Any = None, n_resamples: int = 99, **data: Any) -> dict[str, Any]:
        """Test this number of classes against one more, on targets simulated from this model.

        Give the training data as for `bootstrap`. Returns the `statistic`, its `p_value`, the `simulated` ones, and
        whether the larger fit is `sound`. If it is not, a warning says so.
        """
        rows = self._training_rows_again(X, y, data)
        rngs = arguments.generator(self.random_state).spawn(1 + arguments.whole("n_resamples", n_resamples, 1))
        return ratio_test(self._model, rows, search_of(self.get_params()), rngs, self.n_jobs)

    def _training_rows_again(self, X: Any, y: Any, data: dict[str, Any]) -> Rows:
        return self._rows_again(X, y, data).canonical()[0]

    def _rows_again(self, X: Any, y: Any, data: dict[str, Any]) -> Rows:
        """In the user's order, and cleaned as in training."""
        check_is_fitted(self)
        data = self._without_named_gaps({"X": X, "y": y, **data})
        rows = self._observed_rows(data.pop("X"), RowArguments.of(data))
        self._reader.check_as_in_training(rows)
        return self._fit.cleaning(rows)

    @property
    def _items(self) -> list[Item]:
        check_is_fitted(self)
        return named_items(self._reader, list(self._results.targets))

    @property
    def _shows_spare_columns(self) -> bool:  # type: ignore[override]
        return self.formula is None

    @property
    def _names(self) -> Names:
        check_is_fitted(self)
        return Names.of(self._model.structure, self._schema.used, list(self._results.targets))

    @property
    def _estimates(self) -> Estimates:
        names = self._names
        return Estimates(self._model, names)

    @property
    def covariance_(self) -> pd.DataFrame:
        return self._estimates.covariance()

    @property
    def coef_se_(self) -> Floats:
        check_is_fitted(self)
        return self._by_input(attributes.coefficient_errors(self._model)[..., :-1], np.nan)

    @property
    def concomitant_coef_(self) -> Floats:
        check_is_fitted(self)
        return self._by_input(attributes.gate(self._model)[:, :-1])

    @property
    def levels_(self) -> list[str]:
        """The names of the columns of the prediction."""
        check_is_fitted(self)
        return list(self._results.targets)

    intercept_se_ = _fitted(lambda model: attributes.coefficient_errors(model)[..., -1])
    concomitant_intercept_ = _fitted(lambda model: attributes.gate(model)[:, -1])
    weights_ = _fitted(attributes.weights)
    weights_se_ = _fitted(attributes.weight_errors)
    sigma_ = _fitted(attributes.sigma)
    sigma_se_ = _fitted(attributes.sigma_errors)
    random_covariance_ = _fitted(attributes.random_covariance)
    criteria_ = _fitted(attributes.criteria_table)
    alpha_ = _fitted(lambda model: model.structure.likelihood.ridge or model.structure.likelihood.lasso)
    log_likelihood_ = _fitted(attrgetter("report.criteria.log_likelihood"))
    n_parameters_ = _fitted(attrgetter("report.criteria.n_parameters"))
    aic_ = _fitted(attrgetter("report.criteria.aic"))
    bic_ = _fitted(attrgetter("report.criteria.bic"))
    icl_ = _fitted(attrgetter("report.criteria.icl"))
    entropy_ = _fitted(attrgetter("report.entropy"))
    n_iter_ = _fitted(attrgetter("report.n_iter"))
    converged_ = _fitted(attrgetter("report.converged"))
