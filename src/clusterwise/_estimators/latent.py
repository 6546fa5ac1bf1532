"""LatentClassRegressor."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from clusterwise._allocation.learned import LEARNERS
from clusterwise._core.parallel import parallel_map, single_threaded_libraries
from clusterwise._core.stored import stored
from clusterwise._core.types import Floats, Integers
from clusterwise._data.chunks import Chunks
from clusterwise._data.design import Design
from clusterwise._data.formula import Formula
from clusterwise._data.frames import Frame, cells_of
from clusterwise._data.rows import Rows
from clusterwise._data.training import check_lengths, finite_numbers, read_groups, read_weights, training_rows
from clusterwise._estimators import arguments
from clusterwise._estimators.large import Census, fits_dask, predicts_dask
from clusterwise._estimators.latent_inputs import (
    Request,
    formula_target,
    read_known,
    read_response,
    read_trials,
)
from clusterwise._estimators.regressor import Fitter, TableRegressor
from clusterwise._local.families import FAMILIES, Gaussian, Multinomial
from clusterwise._local.family import Family
from clusterwise._models.allocated import RULES, Rule
from clusterwise._models.latent import Latent
from clusterwise._models.latent_plan import CRITERIA, LatentPlan
from clusterwise._models.latent_report import FEW_POINTS
from clusterwise._models.latent_resampling import bootstrap_parameters, likelihood_ratio, simulated
from clusterwise._models.latent_structure import Roles
from clusterwise._models.model import Constant, Model
from clusterwise._search.mixture import ALGORITHMS
from clusterwise._search.mixture_starts import MixtureSearch
from clusterwise._summary.estimates import estimates_table, with_intervals
from clusterwise.exceptions import ClusterwiseWarning, InputError

_AUTO_CLASSES = 6


@stored("LatentClassRegressor")
class LatentClassRegressor(TableRegressor):
    """A mixture of generalised linear models, by maximum likelihood (DeSarbo and Cron; Wedel and DeSarbo).

    Parameters
    ----------
    n_clusters : "auto", int or range, default="auto"
        Several are chosen among by `criterion`. "auto" goes from 1 up to 6, until two in a row have lost.
    family : str or Family, default="gaussian"
        "gaussian", "student_t", "gamma", "poisson", "negative_binomial", "zero_inflated_poisson", "binomial" or
        "multinomial", or an instance from `clusterwise.families`.
    features, shared, concomitant : lists of columns, optional
        The columns with a coefficient in each class, with one for all classes, and that the class weights depend
        on. An item is a name, a position or a term such as "log(x)". `features` defaults to every column that is
        not shared.
    formula : str, optional
        In place of `features`, as in R: "y ~ x + I(x^2) | subject". With a left side, `fit` needs only X.
    equal_variances : bool, default=False
        All classes share their sigma, or whatever else the family has besides its mean.
    proportions : list of float, optional
        Fixed class weights.
    penalty : {None, "ridge", "lasso"}, default=None
        The log-likelihood loses `alpha` times half the squares, or the sizes, of the standardised slopes.
    alpha : float, default=1.0
    algorithm : {"em", "cem", "sem"}, default="em"
        EM, classification EM or stochastic EM.
    criterion : {"bic", "aic", "icl", "cv"}, default="bic"
    n_init : int, default=40
        Short runs, of which the best few go on to the end.
    max_iter : int, default=1000
    tol : float, default=1e-8
        A run ends when it gains less log-likelihood than this per row.
    allocation : str, default="auto"
        Without concomitant columns, how memberships follow from X: as in `ClusterwiseRegressor`, less "stacking".
    rule : {"soft", "hard", "random"}, default="soft"
    validate : bool, default=True
        Also measure errors on held-out rows, for the summary and the table of criteria.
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
    weights_, sigma_ : arrays of shape (K,)
    log_likelihood_, n_parameters_, aic_, bic_, icl_, entropy_, n_iter_, converged_
        The log-likelihood has all its constants and no penalty. The entropy is 1 where no row is in doubt.
    criteria_ : data frame
        A row for each number of classes that was tried.
    """

    _method = "latent"
    _title = "Latent class regression"
    _stored: ClassVar[tuple[str, ...]] = (*TableRegressor._stored, "_group_labels", "_needs_offset")
    _conformal = False
    _numbered_by_labels = False  # but by their posteriors, or as the user knows them
    _most_rehearsal_rows = 5000
    _model: Latent

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        family: Any = "gaussian",
        features: Any = None,
        concomitant: Any = None,
        shared: Any = None,
        formula: str | None = None,
        equal_variances: bool = False,
        proportions: Any = None,
        penalty: str | None = None,
        alpha: float = 1.0,
        algorithm: str = "em",
        criterion: str = "bic",
        n_init: int = 40,
        max_iter: int = 1000,
        tol: float = 1e-8,
        allocation: str = "auto",
        rule: str = "soft",
        validate: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.family = family
        self.features = features
        self.concomitant = concomitant
        self.shared = shared
        self.formula = formula
        self.equal_variances = equal_variances
        self.proportions = proportions
        self.penalty = penalty
        self.alpha = alpha
        self.algorithm = algorithm
        self.criterion = criterion
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.allocation = allocation
        self.rule = rule
        self.validate = validate
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.family in ("gaussian", "multinomial") or type(self.family) in (
            Gaussian,
            Multinomial,
        )
        return tags

    @property
    def _family(self) -> Family:
        return (
            self.family
            if isinstance(self.family, Family)
            else FAMILIES[arguments.one_of("family", self.family, FAMILIES)]
        )

    def _request(self, frame: Frame, offset: Any = None, *others: Any) -> Request:
        lists = {"features": self.features, "shared": self.shared, "concomitant": self.concomitant}
        return Request.read(frame.labels, self.formula, lists, offset, others)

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
    ) -> Self:
        """Fit the mixture. `groups`, `offset`, `trials` and `known` may also name a column of X.

        Parameters
        ----------
        X : array or data frame of shape (n, p)
        y : array of shape (n,) or (n, q)
            For the binomial family, the successes. For the multinomial, labels or a column of counts per level.
        sample_weight : array of shape (n,), optional
        groups : array of shape (n,), optional
            Repeated measures: all the rows of a group belong to one class.
        offset : array of shape (n,) or str, optional
            Added to the linear predictor. Text, such as "log(hours)", is computed from X at prediction too.
        trials : array of shape (n,), optional
        known : array of shape (n,), optional
            A row's class where it is known, and -1 or a missing value elsewhere. The classes keep those numbers.
        times : array of shape (n,), optional
        """
        self._forget()
        frame = Frame(X)
        request = self._request(frame, offset, groups, trials, known)
        groups, trials, known = (
            _named(frame, each) for each in (request.main.group if groups is None else groups, trials, known)
        )
        if y is None:
            y, counted = formula_target(frame, request.main.response, self._family)
            trials = trials if counted is None else counted
        targets, values, extras = read_response(y, trials, self._family)
        kinds = request.kinds(frame.labels, only_named=self.formula is not None)
        self._schema, given = training_rows(X, values, sample_weight, type(self).__name__, groups, times, kinds)
        self._needs_offset = offset is not None and not isinstance(offset, str)
        extras |= self._offset(offset, len(given)) if self._needs_offset else {}
        check_lengths(len(given), known=known)
        class_labels: list[str] = []
        if known is not None:
            extras["known"], class_labels = read_known(known)
        self._group_labels = None if groups is None else read_groups(groups)[1]
        self._roles = self._checked(request.roles(self._family.for_targets(given.Y.shape[1]), self._schema.used), given)
        try:
            self._fit_table(replace(given, extras=extras), targets)
        finally:
            del self._roles
        self._complete_summary(class_labels)
        return self

    def _checked(self, roles: Roles, given: Rows) -> Roles:
        for column in (*roles.derived, *roles.offsets):
            column(given.X)  # refuses an undefined value while the rows still have the user's numbers
        if given.Y.shape[1] > 1 and roles.family.is_location_scale and (roles.offsets or self._needs_offset):
            raise InputError("An offset needs a single target; subtract it from the targets instead.")
        penalty, alpha = (
            arguments.one_of("penalty", self.penalty, (None, "ridge", "lasso")),
            arguments.nonnegative("alpha", self.alpha),
        )
        proportions = None
        if self.proportions is not None:
            proportions = np.array([arguments.nonnegative("A proportion", each) for each in np.ravel(self.proportions)])
            if roles.concomitant or not proportions.all() or abs(proportions.sum() - 1) > 0.02:
                raise InputError("proportions must be positive and sum to 1, and cannot be given with concomitant.")
        return replace(
            roles,
            equal_extras=arguments.one_of("equal_variances", self.equal_variances, (True, False)),
            proportions=None if proportions is None else proportions / proportions.sum(),
            ridge=alpha * (penalty == "ridge"),
            lasso=alpha * (penalty == "lasso"),
        )

    def _warn(self) -> None:
        if not self._summary["converged"] and self.tol > 0:
            warnings.warn("EM had not converged; raise max_iter.", ConvergenceWarning, stacklevel=3)
        for note in self._summary["notes"]:
            if note.startswith(FEW_POINTS):
                warnings.warn(note, ClusterwiseWarning, stacklevel=3)

    def _search(self) -> MixtureSearch:
        return MixtureSearch(
            arguments.one_of("algorithm", self.algorithm, ALGORITHMS),
            arguments.whole("n_init", self.n_init, 1),
            arguments.whole("max_iter", self.max_iter, 1),
            arguments.nonnegative("tol", self.tol),
        )

    def _plan(self, rows: Rows) -> LatentPlan:
        roles, asked = self._roles, self.n_clusters
        n_own = int(np.isin(Design.fit(rows[:: 1 + len(rows) // 5000], roles.derived).column, roles.own).sum())
        n_groups = None if rows.group is None else len(np.unique(rows.group))
        if roles.proportions is not None:
            if not arguments.is_auto(asked) and asked != len(roles.proportions):
                raise InputError(f"There are {len(roles.proportions)} proportions, so n_clusters must be that number.")
            asked = len(roles.proportions)
        # Counts repeat, so a few distinct rows can stand for many.
        n_rows = max(len(rows), int(rows.weight.sum())) if roles.family.is_discrete else len(rows)
        rows_each = 3 if roles.ridge or roles.lasso else n_own + 1 + len(roles.family.extras[:1])
        sizes = arguments.cluster_counts(asked, _AUTO_CLASSES, n_rows, rows_each, n_groups)
        n_known = int(rows.extras["known"].max()) + 1 if "known" in rows.extras else 0
        if max(sizes) < n_known:
            raise InputError(
                f"The known classes are numbered from 0 to {n_known - 1}, so ask for {n_known} clusters or more."
            )
        return LatentPlan(
            roles,
            [size for size in sizes if size >= n_known],
            self._search(),
            arguments.one_of("criterion", self.criterion, CRITERIA),
            arguments.one_of("allocation", self.allocation, ("auto", *LEARNERS)),
            Rule(
                arguments.one_of("rule", self.rule, RULES), int(arguments.generator(self.random_state).integers(2**31))
            ),
            stops_early=arguments.is_auto(asked),
            cross_validates=bool(self.validate),
        )

    def _fitter(self, rows: Rows) -> Fitter:
        plan = self._plan(rows)
        return lambda train, rng, rehearsal: (plan.lighter() if rehearsal else plan).fit(train, rng, self.n_jobs)

    def _flat_model(self, rows: Rows) -> Model | None:
        """One class with no slopes, so that a flat target still has a likelihood."""
        constant = Constant.if_flat(rows)
        if constant is None or not self._roles.family.is_location_scale:
            return None
        roles = Roles(self._roles.family, (), derived=self._roles.derived)
        flat = replace(rows, y=np.broadcast_to(constant.value, rows.y.shape), extras={})
        model = LatentPlan(roles, [1], self._search()).fit(flat, np.random.default_rng(0), 1)
        return replace(model, report=model.report | constant.details())

    def check_refinable(self, grouped: bool = False) -> None:
        """Groups may span chunks, and stochastic EM would depend on them."""
        if grouped or "|" in (self.formula or "") or self.algorithm == "sem":
            raise InputError("Groups and stochastic EM need all the rows in memory; leave them out, or fit a sample.")

    def _with_target(self, rows: Rows, frame: Frame, data: dict[str, Any]) -> Rows:
        offset = None if isinstance(data.get("offset"), str) else data.get("offset")
        rows = self._observed(
            replace(rows, extras=self._offset(offset, len(rows))), frame, data.get("y"), data.get("trials")
        )
        if data.get("known") is not None:
            labels = [cluster["known_as"] for cluster in self._summary["clusters"] if "known_as" in cluster]
            codes, own = read_known(_named(frame, data["known"]))
            rows.extras["known"] = np.append(pd.Index(labels).get_indexer(own), -1)[codes.astype(np.int64)].astype(
                float
            )
        return rows

    def _refit(self, chunks: Chunks, census: Census) -> str:
        plan = LatentPlan(
            Roles(self._family, (), ridge=float(self.penalty == "ridge")), [self.n_clusters_], self._search()
        )
        self._model = plan.refined(
            self._model, chunks, census.sample, census.weight, arguments.generator(self.random_state)
        )
        return "EM then ran on all rows; a table of criteria is still the sample's."

    def _redescribe(self, sample: Rows, order: Integers) -> None:
        labels = [cluster["known_as"] for cluster in self._summary["clusters"] if "known_as" in cluster]
        super()._redescribe(sample, order)
        self._complete_summary(labels)

    def _complete_summary(self, class_labels: list[str]) -> None:
        for cluster, label in zip(self._summary["clusters"], class_labels, strict=False):
            cluster["known_as"] = label
        self._summary["estimates"] = self._estimates(self._model.parameters, self._summary.pop("standard_errors"))
        self._warn()

    def _offset(self, offset: Any, n: int) -> dict[str, Floats]:
        if offset is None and self._needs_offset:
            raise InputError("The model was fitted with an offset; give one for these rows too, or offset=0.")
        offset = np.full(n, offset) if offset is not None and np.ndim(offset) == 0 else offset
        check_lengths(n, offset=offset)
        return {} if offset is None else {"offset": finite_numbers("offset", offset)}

    def _new_rows(self, X: Any, offset: Any = None, trials: Any = None, groups: Any = None) -> Rows:
        """Groups get their codes from training, and -1 if they are new."""
        rows = Rows.of_inputs(self._encode(X))
        extras = self._offset(offset, len(rows))
        if trials is not None:
            if not self._family.has_trials:
                raise InputError("trials belong to the binomial and multinomial families.")
            extras["trials"] = read_trials(_named(Frame(X), trials), len(rows))
        if groups is not None:
            if self._group_labels is None:
                raise InputError("The model was fitted without groups, so it knows none.")
            groups = _named(Frame(X), groups)
            check_lengths(len(rows), groups=groups)
            groups = pd.Index(self._group_labels).get_indexer(cells_of(np.asarray(groups)).as_text())
        return replace(rows, extras=extras, group=groups)

    def _observed_rows(
        self, X: Any, y: Any, offset: Any, trials: Any, groups: Any = None, sample_weight: Any = None
    ) -> Rows:
        rows = self._new_rows(X, offset)
        check_lengths(len(rows), sample_weight=sample_weight)
        return self._observed(replace(rows, weight=read_weights(sample_weight, len(rows))), Frame(X), y, trials, groups)

    def _observed(self, rows: Rows, frame: Frame, y: Any, trials: Any, groups: Any = None) -> Rows:
        main = Formula.read(self.formula, frame.labels) if self.formula else Formula(())
        groups, trials = (_named(frame, each) for each in (main.group if groups is None else groups, trials))
        if y is None:
            y, counted = formula_target(frame, main.response, self._family)
            trials = trials if counted is None else counted
        _, values, extras = read_response(y, trials, self._family, self._summary["targets"])
        check_lengths(len(rows), y=values, groups=groups)
        if values.reshape(len(values), -1).shape[1] != len(self._summary["targets"]):
            raise InputError(f"y must have the {len(self._summary['targets'])} columns that it had in training.")
        group = None if groups is None else read_groups(groups)[0]
        return replace(rows, y=values, group=group, extras=rows.extras | extras)

    @predicts_dask
    def predict(self, X: Any, offset: Any = None, trials: Any = None, groups: Any = None) -> Floats:
        """The mean of the target, from X alone. Without `trials`, a binomial or multinomial mean is a probability.

        With `groups`, a row of a group from training takes that group's posterior as its memberships.
        """
        rows = self._new_rows(X, offset, trials, groups)
        return self._in_blocks(self._model.predictions, rows)

    @predicts_dask
    def predict_membership(self, X: Any, groups: Any = None) -> Floats:
        """Each row's memberships (n, K), from X alone. They sum to 1."""
        rows = self._new_rows(X, 0, None, groups)
        return self._in_blocks(self._model.shares, rows)

    @predicts_dask
    def predict_per_cluster(self, X: Any, offset: Any = None, trials: Any = None) -> Floats:
        """Each class's mean (n, K)."""
        rows = self._new_rows(X, offset, trials)
        return self._in_blocks(self._model.means, rows)

    @predicts_dask
    def predict_interval(
        self, X: Any, coverage: float = 0.9, offset: Any = None, trials: Any = None, groups: Any = None
    ) -> Floats:
        """The quantiles (n, 2) of the predicted mixture that leave equal tails."""
        rows, tail = self._new_rows(X, offset, trials, groups), (1 - arguments.share("coverage", coverage)) / 2
        return self._in_blocks(
            lambda part: np.stack([self._model.quantile(part, level) for level in (tail, 1 - tail)], -1), rows
        )

    def posterior(self, X: Any, y: Any = None, groups: Any = None, offset: Any = None, trials: Any = None) -> Floats:
        """Each row's class probabilities (n, K) once its target is known. This is not a prediction."""
        rows = self._observed_rows(X, y, offset, trials, groups)
        with single_threaded_libraries():
            return self._model.posteriors(rows)

    def log_density(self, X: Any, y: Any = None, offset: Any = None, trials: Any = None) -> Floats:
        """The log of the predictive density (n,) at each row's value of y."""
        rows = replace(self._observed_rows(X, y, offset, trials), group=None)
        return self._in_blocks(self._model.log_density, rows)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, trials: Any = None) -> float:
        """R² of the predictions. Counts out of trials are scored as shares."""
        rows = self._observed_rows(X, y, offset, trials)
        return float(r2_score(rows.y, self._model.rehearse(rows.without_target()).whole, sample_weight=sample_weight))

    def simulate(
        self, X: Any, groups: Any = None, offset: Any = None, trials: Any = None, random_state: Any = None
    ) -> tuple[Floats, Integers]:
        """Draw a class for each row or group, and a target from it. Returns the targets and the classes."""
        rows = self._new_rows(X, offset, trials)
        check_lengths(len(rows), groups=(groups := _named(Frame(X), groups)))
        return self._model.simulate(
            replace(rows, group=None if groups is None else read_groups(groups)[0]), arguments.generator(random_state)
        )

    def _estimates(self, parameters: Floats, errors: dict[str, Any]) -> list[dict[str, Any]]:
        names = self._model.equation_names(self._summary["targets"])
        return estimates_table(self._model.structure, parameters, errors, self.term_names_, names)

    def coefficient_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each estimate with its standard error, z, p-value and Wald interval, from the observed information."""
        return with_intervals(self._fact("estimates"), arguments.share("level", level))

    def bootstrap(
        self, X: Any, y: Any = None, n_resamples: int = 200, level: float = 0.95, **data: Any
    ) -> pd.DataFrame:
        """The same estimates with bootstrap standard errors and percentile intervals. Classes are matched first.

        Give the training data again; `data` takes its `sample_weight`, `groups`, `offset` and `trials`.
        """
        rows, tail = self._resampling_rows(X, y, data), (1 - arguments.share("level", level)) / 2
        search = replace(self._search(), n_init=-(-self.n_init // 10), tol=max(self.tol, 1e-7))
        rngs = arguments.generator(self.random_state).spawn(arguments.whole("n_resamples", n_resamples, 2))
        found = parallel_map(lambda rng: bootstrap_parameters(self._model, rows, search, rng), rngs, self.n_jobs)
        draws = np.array([[row["estimate"] for row in self._estimates(parameters, {})] for parameters in found])
        lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0)
        return pd.DataFrame(self._fact("estimates")).assign(
            std_error=draws.std(axis=0, ddof=1), lower=lower, upper=upper
        )

    def likelihood_ratio_test(self, X: Any, y: Any = None, n_resamples: int = 99, **data: Any) -> dict[str, Any]:
        """Test this number of classes against one more, on targets simulated from this model.

        Give the training data as for `bootstrap`. Returns the `statistic`, its `p_value` and the `simulated` ones.
        """
        rows, model = self._resampling_rows(X, y, data), self._model
        if self.proportions is not None:
            raise InputError("With fixed proportions there is no model of one more class.")
        search = replace(self._search(), n_init=-(-self.n_init // 5), tol=max(self.tol, 1e-6))
        first, *rngs = arguments.generator(self.random_state).spawn(1 + arguments.whole("n_resamples", n_resamples, 1))
        statistic = likelihood_ratio(model, rows, search, first)
        null = np.array(
            parallel_map(
                lambda rng: likelihood_ratio(model, simulated(model, rows, rng), search, rng), rngs, self.n_jobs
            )
        )
        return {
            "statistic": statistic,
            "p_value": float(1 + (null >= statistic).sum()) / (1 + len(null)),
            "simulated": null,
        }

    def _resampling_rows(self, X: Any, y: Any, data: dict[str, Any]) -> Rows:
        rows = self._observed_rows(X, y, **{"offset": None, "trials": None, **data})
        if rows.group is None and self._group_labels is not None:
            raise InputError("The model was fitted with groups; give them again.")
        return rows.canonical()[0]

    @property
    def _explainable(self) -> bool:
        return self._family.is_location_scale and not self._needs_offset

    @property
    def weights_(self) -> Floats:
        return np.array([cluster["weight"] for cluster in self._fact("clusters")])

    @property
    def sigma_(self) -> Floats:
        check_is_fitted(self)
        if not self._family.is_location_scale:
            raise AttributeError("Only the Gaussian and Student t families have a sigma.")
        return np.exp(self._model.structure.raw_extras(self._model.parameters)).reshape(-1, *self._model.target_shape)

    @property
    def criteria_(self) -> pd.DataFrame:
        return pd.DataFrame(self._fact("selection")).set_index("n_clusters")

    def _errors_of(self, terms: list[str]) -> Floats:
        rows = {(row["cluster"], row["equation"], row["term"]): row["std_error"] for row in self._fact("estimates")}
        names, classes = self._model.equation_names(self._summary["targets"]), range(self.n_clusters_)
        errors = [
            [[rows.get((k, name, term), rows.get((None, name, term))) for term in terms] for name in names]
            for k in classes
        ]
        return np.array(errors, dtype=float).reshape(*self.intercept_.shape, -1)

    coef_se_ = property(lambda self: self._errors_of(self.term_names_))
    intercept_se_ = property(lambda self: self._errors_of(["(intercept)"])[..., 0])
    concomitant_coef_ = property(lambda self: self._model.structure.raw_gate(self._model.parameters)[:, :-1])
    concomitant_intercept_ = property(lambda self: self._model.structure.raw_gate(self._model.parameters)[:, -1])
    log_likelihood_ = property(lambda self: self._fact("log_likelihood"))
    n_parameters_ = property(lambda self: self._fact("n_parameters"))
    aic_ = property(lambda self: self._fact("aic"))
    bic_ = property(lambda self: self._fact("bic"))
    icl_ = property(lambda self: self._fact("icl"))
    entropy_ = property(lambda self: self._fact("entropy"))
    n_iter_ = property(lambda self: self._fact("n_iter"))
    converged_ = property(lambda self: self._fact("converged"))


def _named(frame: Frame, values: Any) -> Any:
    return frame.column(values) if isinstance(values, str) else values
