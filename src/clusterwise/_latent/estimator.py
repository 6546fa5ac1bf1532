"""LatentClassRegressor."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from clusterwise._base import arguments
from clusterwise._base.dask import fits_dask
from clusterwise._base.validation import Procedure
from clusterwise._core.types import Integers
from clusterwise._data.chunks import Chunks
from clusterwise._data.coding import Coder
from clusterwise._data.design import Design
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.statistics import TableStatistics
from clusterwise._data.training import check_lengths, read_groups, training_rows
from clusterwise._latent.families import Gaussian, Multinomial
from clusterwise._latent.inference import LatentInference
from clusterwise._latent.inputs import (
    Request,
    named,
    read_known,
    read_offset,
    read_response,
    target_and_trials,
)
from clusterwise._latent.plan import CRITERIA, LatentPlan
from clusterwise._latent.structure import Roles
from clusterwise._parts.allocation.learned import LEARNERS
from clusterwise._parts.allocation.rule import RULES, Rule
from clusterwise._parts.model import Constant, Model
from clusterwise.exceptions import ClusterwiseWarning, InputError

_AUTO_CLASSES = 6


class LatentClassRegressor(LatentInference):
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
    weights_, sigma_ : arrays of shape (K,)
    log_likelihood_, n_parameters_, aic_, bic_, icl_, entropy_, n_iter_, converged_
        The log-likelihood has all its constants and no penalty. The entropy is 1 where no row is in doubt.
    criteria_ : data frame
        A row for each number of classes that was tried.
    """

    _method = "latent"
    _title = "Latent class regression"
    _numbered_by_labels = False  # but by their posteriors, or as the user knows them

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
        keep_wild: bool = False,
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
        self.keep_wild = keep_wild
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.family in ("gaussian", "multinomial") or type(self.family) in (
            Gaussian,
            Multinomial,
        )
        return tags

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
            Repeated measures: all the rows of a group belong to one class, and are held out together.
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
        groups = request.main.group if groups is None else groups
        self._group_column = groups if isinstance(groups, str) else None
        groups, trials, known = (named(frame, each) for each in (groups, trials, known))
        y, trials = target_and_trials(frame, request.main.response, self._family, y, trials)
        targets, values, extras = read_response(y, trials, self._family)
        kinds = request.kinds(frame.labels)
        self._schema, given = training_rows(X, values, sample_weight, type(self).__name__, groups, times, kinds)
        extras |= {} if isinstance(offset, str) else read_offset(offset, len(given))
        check_lengths(len(given), known=known)
        class_labels: list[str] = []
        if known is not None:
            extras["known"], class_labels = read_known(known)
        self._group_labels = None if groups is None else read_groups(groups)[1]
        self._class_labels = class_labels
        flags = frozenset(name for name in request.columns if frame.cells(frame.labels.index(name)).is_boolean)
        coder = Coder(self._schema.used, given.X, given.weight, flags)
        roles = self._checked(
            request.roles(self._family.for_targets(given.Y.shape[1]), coder), replace(given, extras=extras)
        )
        self._fit_table(replace(given, extras=extras), targets, partial(self._latent_procedure, roles))
        self._warn()
        return self

    def _checked(self, roles: Roles, given: Rows) -> Roles:
        for column in (*roles.derived, *roles.offsets):
            column(given.X)  # refuses an undefined value while the rows still have the user's numbers
        if given.Y.shape[1] > 1 and roles.family.is_location_scale and (roles.offsets or "offset" in given.extras):
            raise InputError("An offset needs a single target; subtract it from the targets instead.")
        penalty = arguments.one_of("penalty", self.penalty, (None, "ridge", "lasso"))
        alpha = arguments.nonnegative("alpha", self.alpha)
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
        if not self.converged_ and self.tol > 0:
            warnings.warn("EM had not converged; raise max_iter.", ConvergenceWarning, stacklevel=3)
        for note in self._results.notes:
            if note.kind == "warning":
                warnings.warn(note.text, ClusterwiseWarning, stacklevel=3)

    def _plan(self, roles: Roles, rows: Rows) -> LatentPlan:
        asked = self.n_clusters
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

    def _latent_procedure(self, roles: Roles, rows: Rows) -> Procedure:
        def fit(plan: LatentPlan, train: Rows, rng: np.random.Generator) -> Model:
            return self._flat_model(roles, train) or plan.fit(train, rng, self.n_jobs)

        plan = self._plan(roles, rows)
        return Procedure(partial(fit, plan), partial(fit, plan.lighter()), most_rows=5000, conformal=False)

    def _flat_model(self, roles: Roles, rows: Rows) -> Model | None:
        """One class with no slopes, so that a flat target still has a likelihood."""
        constant = Constant.if_flat(rows)
        if constant is None or not roles.family.is_location_scale:
            return None
        roles = Roles(roles.family, (), derived=roles.derived)
        flat = replace(rows, y=np.broadcast_to(constant.value, rows.y.shape), extras={})
        model = LatentPlan(roles, [1], self._search()).fit(flat, np.random.default_rng(0), 1)
        return replace(model, report=model.report | {"notes": constant.notes()})

    def check_refinable(self, grouped: bool = False) -> None:
        """Groups may span chunks, and stochastic EM would depend on them."""
        if grouped or "|" in (self.formula or "") or self.algorithm == "sem":
            raise InputError("Groups and stochastic EM need all the rows in memory; leave them out, or fit a sample.")

    def _with_target(self, rows: Rows, frame: Frame, data: dict[str, Any]) -> Rows:
        offset = None if isinstance(data.get("offset"), str) else data.get("offset")
        rows = self._observed(
            replace(rows, extras=self._offset(offset, len(rows))), frame, data.get("y"), data.get("trials")
        )
        return self._with_known(rows, frame, data.get("known"))

    def _refit(self, chunks: Chunks, statistics: TableStatistics) -> str:
        plan = LatentPlan(
            Roles(self._family, (), ridge=float(self.penalty == "ridge")), [self.n_clusters_], self._search()
        )
        structure = replace(self._model.structure, design=self._model.design.with_means(statistics.means))
        self._model = plan.refined(
            replace(self._model, structure=structure),
            chunks,
            statistics.sample,
            statistics.weight,
            arguments.generator(self.random_state),
        )
        return "EM then ran on all rows; a table of criteria is still the sample's."

    def _redescribe(self, sample: Rows, order: Integers) -> None:
        super()._redescribe(sample, order)
        self._warn()

    def _summarise(self) -> dict[str, Any]:
        summary = super()._summarise()
        for cluster, label in zip(summary["clusters"], self._class_labels, strict=False):
            cluster["known_as"] = label
        summary["estimates"] = self._estimates(self._model.parameters, summary.pop("standard_errors"))
        return summary
