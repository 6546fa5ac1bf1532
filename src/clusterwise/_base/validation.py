"""Errors on rows that took no part in fitting or tuning."""

import logging
import numbers
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import sklearn

from clusterwise._base import arguments
from clusterwise._base.baseline import linear_baseline
from clusterwise._base.cleaning import CleaningRules
from clusterwise._base.measures import error_intervals, measure
from clusterwise._base.method import HeldOut, Method
from clusterwise._core.types import Floats
from clusterwise._data.rows import TESTS, TRAINS, Rows
from clusterwise._parts.loss import Loss
from clusterwise._parts.model import HeldOutPredictions, Model
from clusterwise._parts.splits import Split, describe_splits, splits
from clusterwise._summary.results import Validation
from clusterwise.exceptions import InputError

log = logging.getLogger("clusterwise")

_MOST_HELD_OUT_ROWS = 12_000  # more would cost time, and no longer change the third digit much
_LEAST_ROWS = 10  # two for each fold
_LEAST_HELD_OUT_ROWS = 300  # they give a normal target's MSE to 8%


def with_folds(rows: Rows, cv: Any) -> Rows:
    """With the argument `cv`, which every split of the rows then follows.

    A splitter is asked once, about the rows in the user's order, as its folds may depend on that order.
    """
    if cv is None:
        return rows
    if isinstance(cv, numbers.Number):
        return replace(rows, cv=arguments.whole("cv", cv, 2))
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(f"cv must be a number of folds, a splitter or a list of (train, test) rows, not {cv!r}.")
    try:
        roles = [
            _roles(len(rows), *pair) for pair in sklearn.model_selection.check_cv(cv).split(rows.X, rows.y, rows.group)
        ]
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"cv cannot split these {len(rows):,} rows: {error}") from None
    if not any((each == TRAINS).sum() > 1 and TESTS in each for each in roles):
        raise InputError("cv gives no fold with two rows to train on and one to test.")
    return replace(rows, cv=np.column_stack(roles))


def _roles(n_rows: int, train: Any, test: Any) -> np.ndarray:
    roles = np.zeros(n_rows, np.int8)
    roles[train] = TRAINS
    if roles[test].any():
        raise ValueError("a fold tests rows that it trains on.")
    roles[test] = TESTS
    return roles


def validation_splits(rows: Rows, method: Method, rng: np.random.Generator) -> list[Split]:
    """A fit without a fifth of a smallish table would be clearly worse than the model, so it loses a tenth."""
    if len(rows) < _LEAST_ROWS:
        return []
    needed = max(informative_rows(rows, method.loss), _LEAST_HELD_OUT_ROWS)
    in_tenths = len(rows) * method.most_folds // 10
    fewest, most = method.rows_in_tenths
    if fewest <= len(rows) < most and in_tenths >= needed and rows.time is None:
        found = splits(rows, max(min(method.enough_rows, in_tenths), needed), rng, n_folds=10)
    else:
        found = splits(rows, max(min(method.enough_rows, 2 * in_tenths), needed), rng)
    n_tested = int(max(_MOST_HELD_OUT_ROWS, 2 * needed))
    return [Split(split.train, split.test[:: 1 + len(split.test) // n_tested]) for split in found]


def informative_rows(rows: Rows, loss: Loss) -> float:
    """As many as measure the target's variance well. With rare events, they hold a hundred of those."""
    if loss.is_multinomial:  # a rare label among several hardly moves their log loss
        return 0.0
    centred = rows.Y - np.average(rows.Y, axis=0, weights=rows.weight)
    squares = (centred / (np.abs(centred).max(axis=0) + 1e-300)) ** 2
    variance = np.average(squares, axis=0, weights=rows.weight)
    kurtosis = np.average(squares**2, axis=0, weights=rows.weight) / (variance**2 + 1e-300)
    # Each fold costs a whole fit. A skewed amount is spared some, but events must also give an AUC and a lift.
    precision = 0.15 if loss.is_gaussian else 0.1  # the standard error of the reported error, as a share of it
    return float((kurtosis.max() - 1) / precision**2)


class FoldResult(NamedTuple):
    """The held-out rows' inputs as the fold's model saw them, and what it and the baseline predicted."""

    X: Floats
    predictions: HeldOutPredictions
    baseline: Floats


@dataclass(frozen=True)
class Validator:
    """Repeats the whole of a fit without each fold: the cleaning of the inputs, and then the method."""

    method: Method
    rules: CleaningRules
    complete: Callable[[Floats], Floats]

    def jobs(self, rows: Rows, folds: list[Split], rngs: list[np.random.Generator]) -> list[Callable[[], Any]]:
        def job(number: int) -> FoldResult:
            log.info(f"Measuring the error on held-out rows ({number + 1} of {len(folds)})")
            return self._predict(rows[folds[number].train], rows[folds[number].test].without_target(), rngs[number])

        return [partial(job, number) for number in range(len(folds))]

    def _predict(self, train: Rows, test: Rows, rng: np.random.Generator) -> FoldResult:
        cleaning = self.rules.fit_inputs(train, test.X)
        train, test = (replace(part, X=self.complete(cleaning.of_inputs(part.X))) for part in (train, test))
        model = self.method.fit_fold(train, rng)
        baseline = self.method.baseline(train) if self.method.baseline else linear_baseline(train, model.fitted_loss)
        return FoldResult(test.X, model.predict_held_out(test), baseline(test.X).reshape(test.y.shape))

    def held_out(self, model: Model, rows: Rows, folds: list[Split], fitted: Iterable[FoldResult]) -> HeldOut:
        """It takes one result for each fold from those `fitted`."""
        results = list(islice(fitted, len(folds)))
        positions = np.concatenate([fold.test for fold in folds])
        held_out = replace(rows[positions], X=np.vstack([each.X for each in results]), cv=None)
        by_fold = [model.in_own_form(each.predictions) for each in results]
        whole = np.concatenate([each.whole for each in by_fold])
        readable = [each.equations for each in by_fold if each.equations is not None]
        equations = np.concatenate(readable) if len(readable) == len(folds) else None
        baseline = np.concatenate([each.baseline for each in results])
        # The trace is for a target that every held-out row skipped.
        weights = np.column_stack([held_out.weight_for(t) for t in range(held_out.Y.shape[1])]) + 1e-300

        def mse(predictions: Floats) -> Floats:
            return np.average((held_out.Y - predictions.reshape(len(predictions), -1)) ** 2, axis=0, weights=weights)

        loss = self.method.loss
        named = {"whole": whole, "equations": whole if equations is None else equations, "baseline": baseline}
        errors = Validation(
            scheme=describe_splits(rows, folds),
            n_rows=round(held_out.counts.sum()),
            mse=mse(whole),
            equations_mse=None if equations is None else mse(equations),
            baseline_mse=mse(baseline),
            variance=mse(np.average(held_out.Y, axis=0, weights=weights)[None]),
            measures=None if loss.is_gaussian else measure(held_out, named, loss),
            intervals=error_intervals(held_out, whole, equations, loss),
        )
        return HeldOut(held_out, whole, errors, by_fold, len(folds[0].train) / len(rows), positions)
