"""LatentClassRegressor: its arguments, and fitting."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from clusterwise._base import arguments
from clusterwise._base.baseline import labels_baseline
from clusterwise._base.dask import fits_dask
from clusterwise._base.fitting import Fit, TrainingTable
from clusterwise._base.method import Method
from clusterwise._core.notes import warn
from clusterwise._data.chunks import Chunks
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._data.statistics import TableStatistics
from clusterwise._latent.censoring import censored_validation, event_flag_notes
from clusterwise._latent.design.terms import Roles
from clusterwise._latent.design.units import as_sampled
from clusterwise._latent.families.categorical import ConditionalLogit
from clusterwise._latent.families.joint import family_named, takes_several_targets
from clusterwise._latent.fitting.optimum import HELD_OUT_ROWS
from clusterwise._latent.model import Latent
from clusterwise._latent.plan import plan_of, refined, search_of
from clusterwise._latent.reading.missing import counts_notes
from clusterwise._latent.reading.reader import RowArguments, read_training
from clusterwise._latent.reading.request import poolable_columns
from clusterwise._latent.results.tables import LatentResults
from clusterwise._parts.loss import MULTINOMIAL
from clusterwise._parts.splits import N_FOLDS
from clusterwise.exceptions import InputError


class LatentClassRegressor(LatentResults):
    """A mixture of generalised linear models, by maximum likelihood.

    Parameters
    ----------
    n_clusters : "auto", int or range, default="auto"
        From a range, `criterion` chooses. "auto" tries 1 to 6, and stops when two in a row do not improve it.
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
        Subtracts `alpha` times half the sum of squares, or the sum of absolute values, of the standardised slopes.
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
        The number of short runs of EM. The best few continue to convergence.
    max_iter : int, default=1000
    tol : float, default=1e-8
        A run has converged when its last gain in log-likelihood per row, and the gain that its gradient predicts, are
        both below this.
    allocation : str, default="auto"
        Without concomitant columns, how memberships follow from X: as in `ClusterwiseRegressor`, less "stacking".
    rule, cv, validate, missing, keep_wild, random_state, n_jobs
        As in `ClusterwiseRegressor`. `validate` also adds "cv" to the table of criteria, and a row with several
        targets may lack some of them.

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
        The log-likelihood has all its constants and no penalty. The entropy is 1 if every row's class is certain.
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
    _numbered_by_labels = False  # classes are ordered by their posterior weight, or keep the user's numbers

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
        tol: float = 1e-08,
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
        self._reader = reader = training.reader
        poolable = poolable_columns(training.rows, training.roles)
        notes = counts_notes(reader.family, reader.levels, training.rows.trials) if trials is None else ()
        notes += (*training.notes, *event_flag_notes(training.rows))
        table = TrainingTable(training.schema, training.rows, training.targets, notes, poolable)
        planned = partial(self._planned, replace(training.roles, pooled=poolable), training.targets)
        return self._fit_table(table, planned, predicts=bool(training.schema.used))

    def _weighting_of(self, rows: Rows) -> str | None:
        """The reader has already decided this, before it rescaled any sampling weights."""
        return self._reader.weighting

    def _planned(self, roles: Roles, targets: list[str], schema: Schema, rows: Rows) -> Method:
        plan = plan_of(self.get_params(), roles, schema, targets, rows)
        fit, fit_fold = (partial(each.fit, n_jobs=self.n_jobs) for each in (plan, plan.lighter()))
        is_choice = isinstance(plan.roles.family, ConditionalLogit)  # sampling rows could split a choice set
        most_rows = len(rows) if is_choice else N_FOLDS * HELD_OUT_ROWS  # so that one fold holds out enough
        method = Method(fit, fit_fold, rescore=censored_validation, most_rows=most_rows, conformal=False)
        return replace(method, loss=MULTINOMIAL, baseline=labels_baseline) if self._loss.is_multinomial else method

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
        rows = self._reader.with_targets(rows, frame, RowArguments.of({key: data[key] for key in data.keys() - {"X"}}))
        if rows.skipped is None and self._reader.missing_values:  # all chunks need the same optional arrays
            return replace(rows, skipped=np.zeros(rows.Y.shape, dtype=bool))
        return rows

    def _without_missing_targets(self, data: dict[str, Any]) -> dict[str, Any]:
        """With several targets, the reader treats a value in `missing` as a skipped answer and keeps the row."""
        return data if self._reader.missing_values else super()._without_missing_targets(data)

    def _refitted(self, chunks: Chunks, statistics: TableStatistics) -> tuple[Latent, str]:
        search = search_of(self.get_params())
        rng = arguments.generator(self.random_state)
        self._reader = replace(self._reader, weighting=self._fit.weighting)
        if self._reader.weighting == "sampling":
            chunks = chunks.narrowed(as_sampled)
            statistics = replace(statistics, sample=as_sampled(statistics.sample))
        model = refined(self._model, chunks, statistics, search, self._names, self.penalty == "ridge", rng)
        return model, "EM then ran on all rows; a table of criteria is still the sample's."

    @property
    def _shows_spare_columns(self) -> bool:  # type: ignore[override]
        return self.formula is None
