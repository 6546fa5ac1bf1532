"""AutoClusterwiseClassifier."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from clusterwise._auto.base import AutoPredictor
from clusterwise._auto.labels.summary import with_labels
from clusterwise._base.dask import fits_dask, predicts_dask
from clusterwise._base.fitting import TrainingTable
from clusterwise._core.notes import Note
from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats
from clusterwise._core.words import listing
from clusterwise._data.extracts import by_origin
from clusterwise._data.frames import Frame
from clusterwise._data.labels import classes_of, indicators, plain_labels, read_labels
from clusterwise._data.missing_values import MissingValues
from clusterwise._data.rows import Rows
from clusterwise._data.training import name_of, training_rows
from clusterwise._parts.links import LOGIT
from clusterwise._parts.loss import LOG_LOSS, MULTINOMIAL, Loss
from clusterwise._summary.results import ClusterFacts
from clusterwise.exceptions import InputError

_NEAREST_CERTAINTY = 1e-15  # so that log odds are finite
_FEW_ROWS = 10
_COMMON_LABEL = 0.8  # of the rows: the other label is then likely to be the event of interest


class AutoClusterwiseClassifier(ClassifierMixin, AutoPredictor):
    """The default predictor for a target with two to 20 labels.

        log odds of a label = equation of the row's segment + curves + correction

    Two labels have one such model, of the second. With more, each label has one against the rest, all in the same
    segments, and their probabilities are scaled to sum to 1.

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
        For a column, 1 if the probability of the second label may only rise with it, or -1 if it may only fall.
        It is for two labels only.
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
        The equations, in raw units on the link's scale. `term_names_` names the terms. With three or more labels
        they are (K, labels, terms) and (K, labels).
    feature_importances_ : array of shape (p,)
        Each column's share of the readable model's mean absolute Shapley values.
    stability_ : float or None
        The mean adjusted Rand index between the segments and those of refits on 90% of the rows.
    classes_ : array of shape (labels,)
        The labels, sorted.

    References
    ----------
    A. Zeileis, T. Hothorn and K. Hornik (2008). Model-based recursive partitioning. Journal of Computational and
    Graphical Statistics 17, 492-514.

    Examples
    --------
    >>> import numpy as np
    >>> from clusterwise import AutoClusterwiseClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 2))
    >>> y = np.where(2 * X[:, 0] + rng.logistic(size=400) > 0, "yes", "no")
    >>> AutoClusterwiseClassifier(correction=None).fit(X, y).predict([[2, 0], [-2, 0]]).tolist()
    ['yes', 'no']
    """

    _title = "Clusterwise classification"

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
        self.effort = effort
        self.validate = validate
        self.cv = cv
        self.missing = missing
        self.keep_wild = keep_wild
        self.weighting = weighting
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def _loss(self) -> Loss:  # type: ignore[override]
        return MULTINOMIAL if len(self.classes_) > 2 else LOG_LOSS

    @fits_dask
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None) -> Self:
        """Fit the model and, with `validate`, measure it on held-out rows.

        Parameters
        ----------
        X : array or data frame of shape (n, p)
            Numbers, text, categories and dates, with or without missing values.
        y : array of shape (n,)
            Two to 20 labels, of any type.
        sample_weight : array of shape (n,), optional
            Counts of rows or sampling weights, as `weighting` says. A weight of 0 leaves the row out.
        groups : array of shape (n,), optional
            Rows of one group are held out together, so that errors describe new groups.
        times : array of shape (n,), optional
            Numbers or dates. The latest rows are held out, so that errors describe the future.

        Returns
        -------
        self
        """
        self._forget()
        target = name_of(y, "y")
        missing = MissingValues.read(self.missing, X, y)
        y, weight = missing.leaving_out(y, sample_weight)
        labels = read_labels(y, target)
        schema, rows = training_rows(
            X,
            np.zeros(len(labels)),
            weight,
            type(self).__name__,
            groups,
            times,
            missing=missing,
            takes_many_levels=True,
            takes_extracts=True,
        )
        self.classes_ = classes_of(labels[rows.weight > 0], target)
        if self.monotone and self._loss.is_multinomial:
            raise InputError(f"monotone is for two labels, and {target!r} has {len(self.classes_)}; leave it out.")
        if self._loss.is_multinomial and isinstance(self.terms, Mapping):
            fixed = [name for name, form in self.terms.items() if isinstance(form, Real) and form]
            if fixed:
                raise InputError(f"One slope of {fixed[0]!r} cannot hold for every label; give it the form 'linear'.")
        rows = replace(rows, y=indicators(labels, self.classes_))
        return self._fit_default(TrainingTable(schema, rows, [target], tuple(self._label_notes(rows))))

    def _label_notes(self, rows: Rows) -> Iterator[Note]:
        labels = plain_labels(self.classes_)
        if len(labels) == 2:
            if np.average(rows.y, weights=rows.weight) > _COMMON_LABEL:
                advice = f"To read of {labels[0]!r}, make the target true for it."
                yield Note(f"The chances and the lift are those of {labels[1]!r}, the later label. {advice}")
            return
        folded = [str(label).strip().casefold() for label in labels]
        if alike := [label for label, own in zip(labels, folded, strict=True) if folded.count(own) > 1]:
            yield Note(f"The labels {listing(alike, 4)} differ only in case or spaces, and are kept apart.", "warning")
        sizes = (rows.weight > 0) @ rows.Y
        if rare := [label for label, size in zip(labels, sizes, strict=True) if size < _FEW_ROWS]:
            yield Note(f"Fewer than {_FEW_ROWS} rows have {listing(rare, 4)}, so read that part as a rough guide.")

    def _of_label(self, position: int) -> Self:
        """Among three or more labels, the classifier of one against the rest."""
        own = copy.copy(self)
        own.classes_ = np.array([None, self.classes_[position]], dtype=object)
        clusters = tuple(ClusterFacts(each.n_rows, each.size, each.rule) for each in self._results.clusters)
        results = replace(self._results, clusters=clusters, target_spreads=(1.0,), validation=None)
        own._fit = replace(self._fit, model=self._model.members[position], results=results)
        return own

    @property
    def _subject(self) -> str:
        return f"{self._results.targets[0]} = {self.classes_[1]}"

    def _summarise(self) -> dict[str, Any]:
        summary = super()._summarise() | {"classes": plain_labels(self.classes_)}
        if not self._loss.is_multinomial:
            return summary
        names, totals = by_origin(self._schema.used, self._model.importances[None])
        by_label = [self._of_label(position)._summarise() for position in range(len(self.classes_))]
        return with_labels(summary, by_label, dict(zip(names, totals[0].tolist(), strict=True)))

    def _with_target(self, rows: Rows, frame: Frame, data: dict[str, Any]) -> Rows:
        target = self._results.targets[0]
        labels = read_labels(data.get("y"), target)
        is_strange = ~np.isin(labels, self.classes_) & (rows.weight > 0)
        if is_strange.any():
            row = int(np.argmax(is_strange))
            raise InputError(
                f"{target!r} is {labels.tolist()[row]!r} in row {row_number(row)}, but the model's labels are "
                f"{listing(self.classes_.tolist())}; correct that row or leave it out."
            )
        return replace(rows, y=indicators(labels, self.classes_))

    @predicts_dask
    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label (n,) of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    @predicts_dask
    def predict_proba(self, X: Any) -> Floats:
        """The probabilities (n, labels) of the `classes_`."""
        encoded = self._encode(X)
        probabilities = self._in_blocks(self._model.predict, encoded)
        return probabilities if probabilities.ndim > 1 else np.column_stack([1 - probabilities, probabilities])

    @predicts_dask
    def decision_function(self, X: Any) -> Floats:
        """The log odds (n,) of the second of two labels, or the log of each label's probability (n, labels)."""
        probabilities = self.predict_proba(X)
        if self._loss.is_multinomial:
            return np.log(probabilities)
        return LOGIT(np.clip(probabilities[:, 1], _NEAREST_CERTAINTY, 1 - _NEAREST_CERTAINTY))
