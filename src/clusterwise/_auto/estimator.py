"""AutoClusterwiseRegressor."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from clusterwise._auto.base import AutoPredictor
from clusterwise._auto.request import check_range, family_loss
from clusterwise._auto.scoring import ExposureScorer
from clusterwise._base.dask import fits_dask, predicts_dask
from clusterwise._base.regressor import TableRegressor
from clusterwise._core.types import Floats
from clusterwise._data.exposure import position_of_exposure, read_exposure, with_exposure
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.training import name_of
from clusterwise.exceptions import InputError


class AutoClusterwiseRegressor(AutoPredictor, TableRegressor):
    """Exact rules, an equation for each, shared curves, and a correction for what those leave.

        link(prediction) = equation of the row's segment + curves + correction

    Parameters
    ----------
    n_clusters : "auto", int or range, default="auto"
        The numbers of segments allowed. "auto" is 1 to 8, and the most is 32.
    correction : "auto" or None, default="auto"
        "auto" adds boosted trees and a small network, as far as they help on held-out rows. With None the rules,
        equations and curves are the whole model.
    curves : bool, default=True
        With False there are no curves, tables, calendar effects or interactions, so `coef_` and `intercept_` are the
        readable model.
    segments : dict, optional
        Rules of your own by name, such as `{"young": "age < 30 and region in ('N', 'S')"}`. The first match wins, and
        any other rows form a last segment.
    rule_columns : list, optional
        The columns that rules may use.
    terms : dict, optional
        A form for each column named, which then enters the whole model in no other way: "linear", "log", "curve",
        "by_segment", a number for its slope, a list of the edges of its bands, or a dictionary of lists of levels to
        merge. An edge belongs to the band below it.
    monotone : dict, optional
        For a column, 1 if the prediction may only rise with it, or -1 if it may only fall.
    family : {"gaussian", "poisson", "gamma", "tweedie"}, default="gaussian"
        For measurements, counts, positive amounts, or amounts that are often 0. The last three have a log link.
    power : float, default=1.5
        Of the Tweedie family, between 1 and 2.
    link : {"auto", "identity", "log"}, default="auto"
        For the Gaussian family, "auto" takes the log where that clearly predicts better, unless `curves` is False.
    exposure : str or int, optional
        The column of X that y is a total over, such as years insured. It is no input, and `predict` gives totals, so
        that any scorer or pipeline compares like with like.
    effort : {"quick", "normal", "thorough"}, default="normal"
        Trades time for accuracy.
    validate : bool, default=True
        Also measure the error on held-out rows, and `stability_`.
    cv : int, splitter or list of (train, test) rows, optional
        The folds of that error.
    missing : list or dict, optional
        Values that mean missing, such as `[-1, "unknown"]`, in all columns or by column. A row whose target is one
        is left out.
    keep_wild : bool, default=False
        Fit cells such as 99999 as they are, where they would be taken for data entry errors or sentinel codes.
    weighting : {"auto", "frequency", "sampling"}, default="auto"
        Whether `sample_weight` counts equal rows, or comes from a survey's design and leaves each row one observation.
        "auto" takes weights for counts only where they look like counts.
    random_state : int or None, default=0
        It affects the correction and the validation. The readable model does not depend on it.
    n_jobs : int, default=-1
        Threads; -1 is one per core. The result does not depend on it.

    Attributes
    ----------
    n_clusters_ : int
    labels_ : array of shape (n,)
        Each training row's segment. Segments are numbered by falling size.
    segments_ : dict
        Each segment's name and rule. `segments=model.segments_` keeps the segments in another fit.
    coef_, intercept_ : arrays of shapes (K, terms) and (K,)
        The equations, in raw units on the link's scale. `term_names_` names the terms.
    feature_importances_ : array of shape (p,)
        Each column's share of the readable model's mean absolute Shapley values.
    stability_ : float or None
        The mean adjusted Rand index between the segments and those of refits on 90% of the rows.

    References
    ----------
    A. Zeileis, T. Hothorn and K. Hornik (2008). Model-based recursive partitioning. Journal of Computational and
    Graphical Statistics 17, 492-514.

    Examples
    --------
    >>> import numpy as np
    >>> from clusterwise import AutoClusterwiseRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (400, 2))
    >>> y = np.where(X[:, 0] < 6, 2, -1) * X[:, 1] + 0.1 * rng.normal(size=400)
    >>> model = AutoClusterwiseRegressor(correction=None).fit(X, y)
    >>> model.coef_[:, 1].round(1).tolist()
    [2.0, -1.0]
    """

    _title = "Clusterwise regression"
    _exposure: str | None = None
    _exposure_position: int | None = None  # where it is a column of X

    def __init__(
        self,
        n_clusters: Any = "auto",
        *,
        correction: str | None = "auto",
        curves: bool = True,
        segments: Mapping[str, str] | None = None,
        rule_columns: Any = None,
        terms: Mapping[Any, Any] | None = None,
        monotone: Mapping[Any, int] | None = None,
        family: str = "gaussian",
        power: float = 1.5,
        link: str = "auto",
        exposure: str | int | None = None,
        effort: str = "normal",
        validate: bool = True,
        cv: Any = None,
        missing: Any = None,
        keep_wild: bool = False,
        weighting: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.correction = correction
        self.curves = curves
        self.segments = segments
        self.rule_columns = rule_columns
        self.terms = terms
        self.monotone = monotone
        self.family = family
        self.power = power
        self.link = link
        self.exposure = exposure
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
        tags.target_tags.positive_only = self.family != "gaussian" or self.link == "log"
        return tags

    @fits_dask
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None, exposure: Any = None
    ) -> Self:
        """Fit the model and, with `validate`, measure its error on held-out rows.

        Parameters
        ----------
        X : array or data frame of shape (n, p)
            Numbers, text, categories and dates, with or without missing values.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            Counts of rows or sampling weights, as `weighting` says. A weight of 0 leaves the row out.
        groups : array of shape (n,), optional
            Rows of one group are held out together, so that errors describe new groups.
        times : array of shape (n,), optional
            Numbers or dates. The latest rows are held out, so that errors describe the future.
        exposure : array of shape (n,) or str, optional
            What y is a total over, or its column of X. The model is then of y per unit of exposure.

        Returns
        -------
        self
        """
        self._forget()
        self._loss = family_loss(self.family, self.power, self.link)
        if exposure is not None and self.exposure is not None:
            raise InputError("The estimator already names its exposure; give fit none.")
        named = exposure if isinstance(exposure, str) else self.exposure
        self._exposure_position = None
        kinds = None
        if named is not None:
            frame = Frame(X)
            self._exposure_position = position_of_exposure(frame, named)
            exposure = frame.column(frame.labels[self._exposure_position])
            kinds = {exposure.name: "unused"}
        self._exposure = None if exposure is None else name_of(exposure, "exposure")
        table = self._read(X, y, sample_weight, groups, times, kinds)
        check_range(table.rows, self._loss, table.targets[0])
        rows = with_exposure(table.rows, exposure)
        if not rows.weight.any():
            raise InputError("Every row has an exposure of 0; give at least one row an exposure.")
        return self._fit_default(replace(table, rows=rows), may_choose_link=self.link == "auto" and bool(self.curves))

    @property
    def _subject(self) -> str:
        target = self._results.targets[0]
        return target if self._exposure is None else f"{target} / {self._exposure}"

    def _summarise(self) -> dict[str, Any]:
        return super()._summarise() | {"exposure": self._exposure}

    def _with_target(self, rows: Rows, frame: Frame, data: dict[str, Any]) -> Rows:
        exposure = self._given_exposure(frame, data.get("exposure"))
        if (exposure is None) != (self._exposure is None):
            raise InputError("Give these rows an exposure if fit had one, and none otherwise.")
        rows = super()._with_target(rows, frame, data)
        check_range(rows, self._loss, self._results.targets[0])
        return with_exposure(rows, exposure)

    @predicts_dask
    def predict(self, X: Any, exposure: Any = None) -> Floats:
        """Predict (n,) from X alone: the total over `exposure`, or over the model's column of X, or else the rate."""
        encoded = self._encode(X)
        return self._in_blocks(self._model.predict, encoded) * self._new_exposure(X, exposure, len(encoded))

    @predicts_dask
    def predict_interval(self, X: Any, coverage: float = 0.9, exposure: Any = None) -> Floats:
        """Lower and upper limits (n, 2) that hold that share of new targets, wider where errors are larger.

        They are conformal intervals from the held-out errors, and wider for a new entity or a later date
        where the training rows showed that those matter. They are for the same total as `predict`.
        """
        return self._over_exposure(partial(self._conformal_limits, coverage=coverage), X, exposure)

    @predicts_dask
    def predict_quantile(self, X: Any, q: Any, exposure: Any = None) -> Floats:
        """The value that a share `q` of new targets stays at or below: (n,) for a number, and (n, len(q)) for a list.

        Quantiles never cross, and come from the same errors as `predict_interval`. They are for the same total.
        """
        return self._over_exposure(partial(self._conformal_quantiles, q=q), X, exposure)

    def _over_exposure(self, of_rows: Callable[[Rows], Floats], X: Any, exposure: Any) -> Floats:
        """A row without any exposure gets 0."""
        encoded = self._encode(X)
        exposure = self._new_exposure(X, exposure, len(encoded))
        rows = replace(Rows.of_inputs(encoded), exposure=np.where(exposure > 0, exposure, 1))
        return (of_rows(rows).T * (exposure > 0)).T

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """R² of the predictions. Where y is a total, give its `exposure`."""
        return self._r2(self.predict(X, exposure=exposure), X, y, sample_weight)

    def _scorer(self) -> ExposureScorer:
        return ExposureScorer(self, self._fit, self._loss)

    def _given_exposure(self, frame: Frame, exposure: Any) -> Any:
        """The values, where it is the name of a column or the model has one."""
        if isinstance(exposure, str):
            return frame.column(exposure)
        if exposure is not None or self._exposure_position is None:
            return exposure
        if not (self._schema.named and frame.names):
            return frame.column(frame.labels[self._exposure_position])
        if self._exposure not in frame.names:
            raise InputError(f"The table lacks the exposure {self._exposure!r}; add it, or give exposure=1 for rates.")
        return frame.column(self._exposure)

    def _new_exposure(self, X: Any, exposure: Any, n_rows: int) -> Floats:
        if self._exposure is not None:
            exposure = self._given_exposure(Frame(X), exposure)
        if exposure is None:
            return np.ones(n_rows)
        if self._exposure is None:
            raise InputError("The model was fitted without an exposure; give one to fit too, or none here.")
        return read_exposure(exposure, n_rows)
