"""Several methods on the same repeated folds."""

import json
import logging
import pickle
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import _safe_indexing, get_tags

from clusterwise._auto.estimator import AutoClusterwiseRegressor
from clusterwise._base import arguments, screening
from clusterwise._base.folds import with_folds
from clusterwise._base.regressor import TableRegressor
from clusterwise._core.types import Floats
from clusterwise._core.weighted import mean_square
from clusterwise._cplr.estimator import PreclusteredRegressor
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._data.space import Space
from clusterwise._data.training import read_targets, training_rows
from clusterwise._latent.estimator import LatentClassRegressor
from clusterwise._partition.estimator import ClusterwiseRegressor
from clusterwise._parts.foreign import fit_foreign
from clusterwise._parts.splits import Split, splits
from clusterwise._summary.text import figure
from clusterwise.exceptions import ClusterwiseWarning, InputError

log = logging.getLogger("clusterwise")

METHODS: dict[str, Callable[[], Any]] = {
    "linear": LinearRegression,
    "tree": lambda: GridSearchCV(
        DecisionTreeRegressor(),
        {"min_samples_leaf": [2, 5, 12, 30, 80]},
        scoring="neg_mean_squared_error",
        cv=KFold(3, shuffle=True, random_state=0),
    ),
    "boosting": HistGradientBoostingRegressor,
    "auto": AutoClusterwiseRegressor,
    "equations": lambda: AutoClusterwiseRegressor(correction=None),
    "cplr": PreclusteredRegressor,
    "clusterwise": ClusterwiseRegressor,
    "latent": LatentClassRegressor,
}


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` measured. It prints as text.

    Attributes
    ----------
    table : data frame
        For each method, best first: `mse`, its standard deviation over the folds, the median `seconds` of a fit, the
        model's `kilobytes` in memory, and both p-values against the best method.
    errors : data frame
        The MSE of each fold and method.
    tests : data frame
        For each pair of methods: the mean `difference`, the paired t-test's `p_value`, and the `corrected_p_value`
        of Nadeau and Bengio, which allows for the overlap of the training sets. Trust the second.
    """

    table: pd.DataFrame
    errors: pd.DataFrame
    tests: pd.DataFrame

    def to_text(self) -> str:
        shown = self.table.map(lambda value: "-" if np.isnan(value) else figure(float(f"{value:.4g}")))
        if self.table["mse"].max() >= 1e7:  # one notation for the whole column
            shown[["mse", "mse_sd"]] = self.table[["mse", "mse_sd"]].map("{:.3e}".format)
        shown.columns = pd.Index(["MSE", "spread", "seconds", "kB", "p", "corrected p"])
        return (
            f"Error on unseen rows, over the same {len(self.errors)} folds\n\n{shown.to_string(index_names=False)}\n\n"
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


def _candidates(methods: Any) -> dict[str, Any]:
    if not isinstance(methods, Mapping):
        listed = list(METHODS) if methods is None else list(methods) if isinstance(methods, list | tuple) else [methods]
        names = [each if isinstance(each, str) else type(each).__name__ for each in listed]
        methods = {
            name + f" {at + 1}" * (names.count(name) > 1): each
            for at, (name, each) in enumerate(zip(names, listed, strict=True))
        }
    built = {
        str(name): each if hasattr(each, "fit") else METHODS[arguments.one_of("A method", each, METHODS)]()
        for name, each in methods.items()
    }
    if not built:
        raise InputError("There is no method to compare; name at least one.")
    return built


def _run(method: Any, X: Any, rows: Rows, split: Split, seed: int, n_jobs: int | None) -> tuple[float, float, float]:
    """The error on the split's test rows, the seconds of the fit, and the model's kilobytes."""
    train = rows[split.train]
    test = rows[split.test]
    started = time.perf_counter()
    if any(isinstance(part, TableRegressor | Pipeline) for part in (method, *method.get_params().values())):
        known = _safe_indexing(X, split.train)
        new = _safe_indexing(X, split.test)
    else:
        space = Space.fit(train)
        method = (
            MultiOutputRegressor(method)
            if train.y.ndim > 1 and not get_tags(method).target_tags.multi_output
            else method
        )
        known = space(train.X)
        new = space(test.X)
    if isinstance(method, TableRegressor):
        model = clone(method).set_params(
            validate=False, **{"n_jobs": n_jobs} if "n_jobs" in method.get_params() else {}
        )
        model.fit(known, train.y, sample_weight=train.weight, groups=train.group, times=train.time)
    else:
        model = fit_foreign(method, known, train.y, train.weight, np.random.default_rng(seed))
    seconds = time.perf_counter() - started
    error = mean_square(test.y - np.reshape(model.predict(new), test.y.shape), test.weight)
    try:
        return error, seconds, len(pickle.dumps(model)) / 1000
    except (pickle.PicklingError, AttributeError, TypeError):
        return error, seconds, np.nan


def paired_tests(differences: Floats, test_share: float) -> tuple[float, float]:
    """The plain and the corrected p-value, for folds whose test rows are that share of their training rows."""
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
    n_folds: int = 5,
    n_repeats: int = 2,
    cv: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    times: Any = None,
    keep_wild: bool = False,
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
        levels as 0/1 columns and gaps filled.
    n_folds, n_repeats : int, default=5 and 2
    cv : int, splitter or list of (train, test) rows, optional
        In place of those two: that many folds once, or exactly these folds.
    sample_weight : array of shape (n,), optional
    groups : array of shape (n,), optional
        Rows of one group are held out together. Without groups, so are the copies of one record. This package's
        methods get them too, so the partitions and latent classes keep a group's rows in one cluster.
    times : array of shape (n,), optional
        The later half of the rows is cut into the folds, and each is predicted from all earlier rows, once.
    keep_wild : bool, default=False
        Also use the rows with a cell that would be taken for a slip or for a code for a gap.
    random_state : int or None, default=0
    n_jobs : int, default=-1
        For this package's methods. Fits run one after another, so that their times can be compared.
    """
    candidates = _candidates(methods)
    rng = arguments.generator(random_state)
    targets, values = read_targets(y, "compare", several=True)
    schema, rows = training_rows(X, values, sample_weight, "compare", groups, times)
    if keep_wild:
        candidates = {
            name: clone(method).set_params(keep_wild=True) if isinstance(method, TableRegressor) else method
            for name, method in candidates.items()
        }
    else:
        rows = _without_wild_rows(rows, schema, targets)
    if cv is None:
        folds = _folds(rows, arguments.whole("n_folds", n_folds, 2), arguments.whole("n_repeats", n_repeats, 1), rng)
    else:
        folds = _given_folds(rows, cv, rng)
    seed = int(rng.integers(2**31))
    results = {}
    for name, method in candidates.items():
        log.info(f"Cross-validating {name}")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ClusterwiseWarning)  # some held row is always new or far away
                results[name] = np.array([_run(method, X, rows, fold, seed, n_jobs) for fold in folds])
        except ValueError as error:
            if name == list(candidates)[-1] and not results:
                raise InputError(f"The method {name} failed: {error}") from error
            warnings.warn(f"The method {name} failed, and is left out: {error}", ClusterwiseWarning, stacklevel=2)
    order = sorted(results, key=lambda name: results[name][:, 0].mean())
    errors = pd.DataFrame({name: results[name][:, 0] for name in order})
    share = float(np.mean([len(fold.test) / len(fold.train) for fold in folds]))
    gaps = {(a, b): (errors[b] - errors[a]).to_numpy() for a, b in combinations(order, 2)}
    names = ["better", "worse", "difference", "p_value", "corrected_p_value"]
    tests = pd.DataFrame([(*pair, gap.mean(), *paired_tests(gap, share)) for pair, gap in gaps.items()], columns=names)
    costs = pd.DataFrame([np.median(results[name][:, 1:], axis=0) for name in order], order, ["seconds", "kilobytes"])
    against_best = tests[tests["better"] == order[0]].set_index("worse")[names[-2:]].astype(float)
    table = pd.DataFrame({"mse": errors.mean(), "mse_sd": errors.std()}).join([costs, against_best])
    return Comparison(table.rename_axis("method"), errors, tests)


def _without_wild_rows(rows: Rows, schema: Schema, targets: list[str]) -> Rows:
    """They get a weight of 0. Some methods are given X as it is, where a gap cannot be put in."""
    screen = screening.find_screen(rows, has_target=True)
    cells = screening.wild_cells(screen, rows)
    weight = rows.weight.copy()
    for each in cells:
        weight[each.rows] = 0
    if screen:
        found = "; ".join(screening.described(screen, cells, schema, targets))
        message = f"Left out with their rows, as they lie far from the rest of their columns: {found}."
        warnings.warn(message, ClusterwiseWarning, stacklevel=3)
    return replace(rows, weight=weight)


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
