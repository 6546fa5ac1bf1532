"""Errors on rows that took no part in fitting or tuning."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clusterwise._base.measures import measure
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._parts.linear import fit_linear
from clusterwise._parts.loss import SQUARED_ERROR, Loss
from clusterwise._parts.model import HeldPredictions, Model
from clusterwise._parts.splits import Split, describe_splits, splits
from clusterwise._summary.results import Validation

log = logging.getLogger("clusterwise")

Fitter = Callable[[Rows, np.random.Generator], Model]

_ENOUGH_UNSEEN_ROWS = 1000  # they give an MSE to about 5%
_MOST_UNSEEN_ROWS = 12_000  # more would cost time, and no longer change the third digit much
_LEAST_ROWS = 10  # two for each fold
_LEAST_UNSEEN_ROWS_IN_TENTHS = 300  # with fewer, the figure's noise outweighs what tenths take off its bias
_MOST_ROWS_FOR_TENTHS = 2500  # beyond it, a fifth fewer rows hardly changes the error
_BASELINE_CELLS = 20_000_000  # 160 MB
_ROUGH_ROWS = 5000  # they place a linear model well enough to judge rows by
_ROUGH_LEVELS = 30  # a column with as many would cost more than all the others, and may name entities


@dataclass(frozen=True)
class Procedure:
    """How a method fits all the rows, and a fold's training rows, on which it may take less care.

    At most `most_folds` folds of a sample of `most_rows` rows are fitted, until `enough_rows` are held out. They are
    tenths up to `most_rows_in_tenths`, and else fifths. A method with intervals of its own is not `conformal`. Errors
    are also measured by the `loss`, against a `baseline` that is by default one linear model.
    """

    fit: Fitter
    fit_fold: Fitter
    most_folds: int = 5
    most_rows: int = 200_000
    conformal: bool = True
    enough_rows: int = _ENOUGH_UNSEEN_ROWS
    most_rows_in_tenths: float = _MOST_ROWS_FOR_TENTHS
    loss: Loss = SQUARED_ERROR
    baseline: Callable[[Rows], Callable[[Floats], Floats]] | None = None


@dataclass(frozen=True)
class HeldOut:
    """The rows that were held out, what was predicted for them, the errors, and what each fold's model gave."""

    rows: Rows
    predictions: Floats
    errors: Validation
    by_fold: list[HeldPredictions]
    trained_share: float


def fit_and_validate(
    procedure: Procedure,
    rows: Rows,
    validate: bool,
    split_rng: np.random.Generator,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[Model, HeldOut | None]:
    """The model of all the rows and, beside it, the whole procedure again without each fold."""
    sample = rows.sample(procedure.most_rows, split_rng)
    folds = _validation_splits(sample, procedure, split_rng) if validate else []
    model_rng, *fold_rngs = rng.spawn(1 + len(folds))

    def fit_all() -> Model:
        log.info("Fitting all rows")
        return procedure.fit(rows, model_rng)

    def fit_fold(number: int) -> HeldPredictions:
        log.info(f"Measuring the error on unseen rows ({number + 1} of {len(folds)})")
        return predict_fold(procedure, sample, folds[number], fold_rngs[number])

    jobs: list[Callable] = [fit_all, *(partial(fit_fold, number) for number in range(len(folds)))]
    model, *by_fold = parallel_map(lambda job: job(), jobs, n_jobs)
    return model, held_out(procedure, sample, folds, list(map(model.in_own_form, by_fold))) if folds else None


def predict_fold(procedure: Procedure, rows: Rows, fold: Split, rng: np.random.Generator) -> HeldPredictions:
    return procedure.fit_fold(rows[fold.train], rng).predict_held(rows[fold.test].without_target())


def _validation_splits(rows: Rows, procedure: Procedure, rng: np.random.Generator) -> list[Split]:
    """A fit without a fifth of a smallish table would be clearly worse than the model, so it loses a tenth."""
    if len(rows) < _LEAST_ROWS:
        return []
    in_tenths = len(rows) * procedure.most_folds // 10
    if in_tenths >= _LEAST_UNSEEN_ROWS_IN_TENTHS and len(rows) < procedure.most_rows_in_tenths and rows.time is None:
        found = splits(rows, min(procedure.enough_rows, in_tenths), rng, n_folds=10)
    else:
        found = splits(rows, procedure.enough_rows, rng)
    return [Split(split.train, split.test[:: 1 + len(split.test) // _MOST_UNSEEN_ROWS]) for split in found]


def held_out(procedure: Procedure, rows: Rows, folds: list[Split], by_fold: list[HeldPredictions]) -> HeldOut:
    unseen = replace(rows, cv=None)[np.concatenate([fold.test for fold in folds])]

    def mse(predictions: Floats) -> Floats:
        return np.average((unseen.Y - predictions.reshape(len(predictions), -1)) ** 2, axis=0, weights=unseen.weight)

    whole = np.concatenate([each.whole for each in by_fold])
    readable = [each.equations for each in by_fold if each.equations is not None]
    equations = np.concatenate(readable) if len(readable) == len(folds) else None
    fit_baseline = procedure.baseline or linear_baseline
    baseline = np.concatenate([fit_baseline(rows[fold.train])(rows.X[fold.test]) for fold in folds])
    measures = None
    if procedure.loss.family != "gaussian":
        predictions = {"whole": whole, "equations": whole if equations is None else equations, "baseline": baseline}
        measures = measure(unseen, predictions, procedure.loss)
    errors = Validation(
        scheme=describe_splits(rows, folds),
        n_rows=len(unseen),
        mse=mse(whole),
        equations_mse=None if equations is None else mse(equations),
        baseline_mse=mse(baseline),
        variance=mse(np.average(unseen.Y, axis=0, weights=unseen.weight)[None]),
        measures=measures,
    )
    return HeldOut(unseen, whole, errors, by_fold, len(folds[0].train) / len(rows))


def linear_baseline(train: Rows) -> Callable[[Floats], Floats]:
    """One linear model, as a function from X to predictions (n, q)."""
    design = Design.fit(train)
    train = train.sample(max(_BASELINE_CELLS // max(len(design), 1), 10_000), np.random.default_rng(0))
    Z = design(train.X)
    scaling = Scaling.fit(Z, train.weight)
    equations = [fit_linear(scaling(Z), y, train.weight)[0] for y in train.Y.T]
    coef = np.column_stack([each.coef for each in equations])
    intercept = [each.intercept for each in equations]

    def predict(X: Floats) -> Floats:
        blocks = np.array_split(X, 1 + len(X) * len(design) // _BASELINE_CELLS)
        return np.concatenate([scaling(design(block)) @ coef + intercept for block in blocks])

    return predict


def rough_baseline(rows: Rows, rng: np.random.Generator, without: Sequence[int] = ()) -> Callable[[Floats], Floats]:
    """A quick linear model, which ignores these columns and those with many levels."""
    sample = rows.sample(_ROUGH_ROWS, rng)
    ignored = (rows.n_levels >= _ROUGH_LEVELS) | np.isin(np.arange(len(rows.n_levels)), without)
    return linear_baseline(replace(sample, X=np.where(ignored, np.nan, sample.X)))
