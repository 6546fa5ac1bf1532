"""`compare`, and the `Comparison` that it returns."""

import json
import logging
import pickle
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone, is_classifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from clusterwise._auto.request import check_range, family_loss
from clusterwise._base import arguments
from clusterwise._base.cleaning import CleaningRules
from clusterwise._base.cleaning_notes import cleaning_notes
from clusterwise._base.predictor import TablePredictor
from clusterwise._base.validation import with_folds
from clusterwise._comparison.methods import candidates_of
from clusterwise._core.notes import warn
from clusterwise._core.types import Floats
from clusterwise._data.cleaning import Cleaning
from clusterwise._data.exposure import as_rates, with_exposure
from clusterwise._data.labels import classes_of, read_labels
from clusterwise._data.missing_values import MissingValues
from clusterwise._data.repeats import WEIGHTINGS
from clusterwise._data.rows import Rows
from clusterwise._data.space import Space
from clusterwise._data.training import name_of, read_targets, training_rows
from clusterwise._parts.foreign import fit_foreign
from clusterwise._parts.loss import LOG_LOSS, MULTINOMIAL, Loss
from clusterwise._parts.splits import Split, splits
from clusterwise._summary.words import figure
from clusterwise.exceptions import ClusterwiseWarning, InputError

_HEADINGS = {
    "mse": "MSE",
    "mse_sd": "spread",
    "deviance": "deviance",
    "deviance_sd": "spread",
    "log_loss": "log loss",
    "auc": "AUC",
    "accuracy": "accuracy",
    "lift": "lift",
    "actual_over_expected": "A/E",
    "seconds": "seconds",
    "kilobytes": "kB",
    "p_value": "p",
    "corrected_p_value": "corrected p",
}
log = logging.getLogger("clusterwise")


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` measured. It prints as text.

    Attributes
    ----------
    table : data frame
        For each method, best first: `mse`, its standard deviation over the folds, the median `seconds` of a fit, the
        model's `kilobytes` in memory, and both p-values against the best method. With a family, the error is the
        `deviance`, followed by `mse`, `lift`, `actual_over_expected` and, for two labels, `log_loss` and `auc`.
        Three or more labels have `log_loss` and `accuracy` after the `deviance`.
    errors : data frame
        The error of each fold and method.
    tests : data frame
        For each pair of methods: the mean `difference`, the paired t-test's `p_value`, and the `corrected_p_value`
        of Nadeau and Bengio, which allows for the overlap of the training sets. Trust the second.
    """

    table: pd.DataFrame
    errors: pd.DataFrame
    tests: pd.DataFrame

    def to_text(self) -> str:
        shown = self.table.map(lambda value: "-" if np.isnan(value) else figure(float(f"{value:.4g}")))
        if "mse_sd" in shown and self.table["mse"].max() >= 1e7:  # one notation for the whole column
            shown[["mse", "mse_sd"]] = self.table[["mse", "mse_sd"]].map("{:.3e}".format)
        shown.columns = shown.columns.map(_HEADINGS)
        return (
            f"Held-out error over the same {len(self.errors)} folds\n\n{shown.to_string(index_names=False)}\n\n"
            "The p-values compare each method with the best. Trust the corrected one: the plain t-test\n"
            "ignores that the folds share training rows."
        )

    def to_json(self) -> str:
        frames = {"methods": self.table.reset_index(), "tests": self.tests, "errors": self.errors}
        return json.dumps(
            {key: frame.astype(object).where(frame.notna(), None).to_dict("records") for key, frame in frames.items()},
            indent=2,
        )

    __str__ = __repr__ = to_text


def _run(
    method: Any, X: Any, rows: Rows, split: Split, rules: CleaningRules, loss: Loss, seed: int, n_jobs: int | None
) -> dict[str, float | None]:
    """The measures of the split's test rows, the seconds of the fit, and the model's kilobytes."""
    train = rows[split.train]
    test = rows[split.test]
    started = time.perf_counter()
    if any(isinstance(part, TablePredictor | Pipeline) for part in (method, *method.get_params().values())):
        known = _safe_indexing(X, split.train)
        new = _safe_indexing(X, split.test)
    else:
        cleaning = rules.fit_inputs(train, test.X)
        train = cleaning(train)
        test = cleaning(test)
        space = Space.fit(train)
        method = (
            MultiOutputRegressor(method)
            if train.y.ndim > 1 and not get_tags(method).target_tags.multi_output
            else method
        )
        known = space(train.X)
        new = space(test.X)
    if isinstance(method, TablePredictor):
        model = clone(method).set_params(
            validate=False, **{"n_jobs": n_jobs} if "n_jobs" in method.get_params() else {}
        )
        model.fit(known, train.y, sample_weight=train.weight, groups=train.group, times=train.time)
    else:
        model = fit_foreign(method, known, train.y, train.weight, np.random.default_rng(seed))
    seconds = time.perf_counter() - started
    actual = test.y
    if loss.is_multinomial:  # a fold's model may lack a label
        flags = np.eye(int(rows.y.max()) + 1)
        actual, predictions = flags[actual.astype(int)], model.predict_proba(new) @ flags[model.classes_.astype(int)]
    elif is_classifier(model):
        predictions = model.predict_proba(new)[:, 1]
    else:
        predictions = np.reshape(model.predict(new), actual.shape)
    try:
        kilobytes = len(pickle.dumps(model)) / 1000
    except (pickle.PicklingError, AttributeError, TypeError):
        kilobytes = np.nan
    return {**loss.measures(actual, predictions, test.weight), "seconds": seconds, "kilobytes": kilobytes}


def paired_tests(differences: Floats, test_share: float) -> tuple[float, float]:
    """The p-values of the paired t-test and of its correction by Nadeau and Bengio (2003).

    `test_share` is the ratio of a fold's test rows to its training rows.
    """
    n = len(differences)
    mean = abs(differences.mean())
    variance = differences.var(ddof=1) + 1e-300
    plain, corrected = (2 * stats.t.sf(mean / np.sqrt(variance * (1 / n + extra)), n - 1) for extra in (0, test_share))
    return float(plain), float(corrected)


def compare(
    X: Any,
    y: Any,
    methods: Any = None,
    *,
    family: str = "gaussian",
    power: float = 1.5,
    exposure: Any = None,
    n_folds: int = 5,
    n_repeats: int = 2,
    cv: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    times: Any = None,
    missing: Any = None,
    keep_wild: bool = False,
    weighting: str = "auto",
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> Comparison:
    """Cross-validate several methods on the same folds. All that a method learns, it learns within a fold.

    Parameters
    ----------
    X, y : as for `fit`
    methods : list or dict, optional
        Names ("linear", "tree", "boosting", "auto", "equations", "cplr", "clusterwise", "latent") and estimators;
        by default all those names. A method that fails is left out with a warning. A `Pipeline`, or whatever wraps
        one, gets X as it is. Another library's estimator gets standardised columns, with
        one-hot levels and imputed missing values.
    family : {"gaussian", "poisson", "gamma", "tweedie", "binomial", "multinomial"}, default="gaussian"
        The deviance that methods are judged by. With any but the first, the names are "linear" (a generalised linear
        model), "tree", "boosting", "auto" and "equations", each fitted under that family. The last two are for labels.
    power : float, default=1.5
        Of the Tweedie family.
    exposure : array of shape (n,), optional
        Every method then learns y over the exposure, weighted by it.
    n_folds, n_repeats : int, default=5 and 2
    cv : int, splitter or list of (train, test) rows, optional
        In place of those two: that many folds once, or exactly these folds.
    sample_weight : array of shape (n,), optional
    groups : array of shape (n,), optional
        Rows of one group are held out together. Without groups, so are the copies of one record. This package's
        methods get them too, so the partitions and latent classes keep a group's rows in one cluster.
    times : array of shape (n,), optional
        The later half of the rows is cut into the folds, and each is predicted from all earlier rows, once.
    missing, keep_wild, weighting
        As for the estimators. They do not change the inputs of a `Pipeline`.
    random_state : int or None, default=0
    n_jobs : int, default=-1
        For this package's methods. Fits run one after another, so that their times can be compared.
    """
    rng = arguments.generator(random_state)
    missing = MissingValues.read(missing, X, y)
    y, sample_weight = missing.leaving_out(y, sample_weight)
    if family in ("binomial", "multinomial"):
        targets = [name_of(y, "y")]
        labels = read_labels(y, targets[0])
        classes = classes_of(labels, targets[0])
        loss = MULTINOMIAL if len(classes) > 2 else LOG_LOSS
        values = np.searchsorted(classes, labels).astype(float)
    else:
        loss = family_loss(family, power, "auto")
        targets, values = read_targets(y, "compare", several=loss.is_gaussian and exposure is None)
    candidates = candidates_of(methods, loss)
    schema, rows = training_rows(X, values, sample_weight, "compare", groups, times, missing=missing)
    check_range(rows, loss, targets[0])
    rows = with_exposure(rows, exposure)
    rows = rows.counted(rows.weighting(arguments.one_of("weighting", weighting, WEIGHTINGS)))
    rules = CleaningRules(guesses=not keep_wild)
    left_out = Cleaning(targets=rules.fit(rows).targets)
    for note in cleaning_notes(left_out, rows, schema.used, targets):
        warn(note.text)
    rows = as_rates(left_out(rows))
    named = {column.name: column.missing for column in schema.columns if column.missing}
    candidates = {name: _with_cleaning(method, keep_wild, weighting, named) for name, method in candidates.items()}
    if cv is None:
        folds = _folds(rows, arguments.whole("n_folds", n_folds, 2), arguments.whole("n_repeats", n_repeats, 1), rng)
    else:
        folds = _given_folds(rows, cv, rng)
    seed = int(rng.integers(2**31))
    results = {}
    for name, method in candidates.items():
        log.info(f"Cross-validating {name}")
        try:
            # Some held-out row is always new or out of range, which would raise a warning.
            with warnings.catch_warnings(action="ignore", category=ClusterwiseWarning), _without_progress():
                by_fold = [_run(method, X, rows, fold, rules, loss, seed, n_jobs) for fold in folds]
            results[name] = pd.DataFrame(by_fold, dtype=float)
        except ValueError as error:
            if name == list(candidates)[-1] and not results:
                raise InputError(f"The method {name} failed: {error}") from error
            warn(f"The method {name} failed, and is left out: {error}")
    return _comparison(results, folds)


@contextmanager
def _without_progress() -> Iterator[None]:
    """The fit of every fold would log the same steps again."""
    level = log.level
    log.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        log.setLevel(level)


def _with_cleaning(method: Any, keep_wild: bool, weighting: str, missing: dict[str, tuple[str, ...]]) -> Any:
    """Pass `compare`'s cleaning arguments to one of our estimators, unless it has its own."""
    if not isinstance(method, TablePredictor):
        return method
    own = method.missing if method.missing is not None else missing or None
    weighting = weighting if method.weighting == "auto" else method.weighting
    return clone(method).set_params(keep_wild=keep_wild or method.keep_wild, weighting=weighting, missing=own)


def _comparison(results: dict[str, pd.DataFrame], folds: list[Split]) -> Comparison:
    """`results` has each method's measures by fold."""
    order = sorted(results, key=lambda name: results[name].iloc[:, 0].mean())
    errors = pd.DataFrame({name: results[name].iloc[:, 0] for name in order})
    share = float(np.mean([len(fold.test) / len(fold.train) for fold in folds]))
    differences = {(a, b): (errors[b] - errors[a]).to_numpy() for a, b in combinations(order, 2)}
    names = ["better", "worse", "difference", "p_value", "corrected_p_value"]
    by_pair = [(*pair, each.mean(), *paired_tests(each, share)) for pair, each in differences.items()]
    tests = pd.DataFrame(by_pair, columns=names)
    table = pd.DataFrame({name: results[name].mean() for name in order}).T
    table.insert(1, f"{table.columns[0]}_sd", errors.std())
    for cost in ("seconds", "kilobytes"):
        table[cost] = [results[name][cost].median() for name in order]
    against_best = tests[tests["better"] == order[0]].set_index("worse")[names[-2:]].astype(float)
    return Comparison(table.join(against_best).rename_axis("method"), errors, tests)


def _given_folds(rows: Rows, cv: Any, rng: np.random.Generator) -> list[Split]:
    divided = with_folds(rows, cv)
    if isinstance(divided.cv, int):
        return _folds(rows, divided.cv, 1, rng)
    present = np.flatnonzero(rows.weight > 0)
    found = splits(divided[present], np.inf, rng)
    if len(found) < 2:
        raise InputError("A comparison needs two folds or more, but cv gives one.")
    return [Split(present[split.train], present[split.test]) for split in found]


def _folds(rows: Rows, n_folds: int, n_repeats: int, rng: np.random.Generator) -> list[Split]:
    distinct, place = rows.canonical()
    present = np.flatnonzero(place >= 0)
    # Rows that coincide by chance come back from `canonical` in pieces, and need not stay together.
    units = place if len(distinct) == len(np.unique(place[present])) else np.arange(len(rows))
    grouped = replace(rows, group=units if rows.group is None else rows.group)[present]
    if len(np.unique(grouped.group)) < n_folds or len(present) < 2 * n_folds:  # type: ignore[arg-type]
        raise InputError(f"There are too few rows or groups for {n_folds} folds; use fewer.")
    if rows.time is None:
        found = [split for _ in range(n_repeats) for split in splits(grouped, np.inf, rng, n_folds)]
    elif len(found := splits(grouped, np.inf, rng, 2 * n_folds)) < 2:
        raise InputError("There are too few distinct times to test on two of them; leave the times out.")
    return [Split(present[split.train], present[split.test]) for split in found]
