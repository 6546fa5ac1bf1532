"""What a method hands to the one fit: how to fit rows, and how to describe the result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._data.rows import Rows
from clusterwise._parts.loss import SQUARED_ERROR, Loss
from clusterwise._parts.model import HeldOutPredictions, Model
from clusterwise._summary.results import Validation

Describer = Callable[[Any, Rows, "HeldOut | None", np.random.Generator], tuple[Model, list[Note]]]


@dataclass(frozen=True)
class HeldOut:
    """The rows that were held out, what was predicted for them, the errors, and what each fold's model gave.

    `positions` are those of the held-out rows among the rows that were divided.
    """

    rows: Rows
    predictions: Floats
    errors: Validation
    by_fold: list[HeldOutPredictions]
    trained_share: float
    positions: Integers

    @property
    def residuals(self) -> Floats:
        """(n, q)."""
        return self.rows.Y - self.predictions.reshape(self.rows.Y.shape)


@dataclass(frozen=True)
class Method:
    """`fit` takes all the rows, and `fit_fold` a fold's, on which it may take less care.

    `finish` makes the model from what `fit` gave, and may build on the work of the folds.
    `describe` gives the model with whatever else the rows show about it, and notes on that.
    `rescore` adds the method's own measures to the held-out errors.
    Up to `most_folds` folds of a sample of `most_rows` rows are fitted, until `enough_rows` are held out; more only
    for rare events. They are tenths for numbers of `rows_in_tenths`, and else fifths. A method with intervals of its
    own is not `conformal`. Errors are also measured by the `loss`. A `baseline` takes the place of one linear model.
    """

    fit: Callable[[Rows, np.random.Generator], Any]
    fit_fold: Callable[[Rows, np.random.Generator], Model]
    describe: Describer = lambda model, *_: (model, [])
    finish: Callable[[Any, list[HeldOutPredictions], np.random.Generator], Model] = lambda model, *_: model
    rescore: Callable[[HeldOut], Validation] = lambda held: held.errors
    most_folds: int = 5
    most_rows: int = 200_000
    conformal: bool = True
    enough_rows: int = 1000  # they give an MSE to about 5%
    rows_in_tenths: tuple[float, float] = (600, 2500)  # fewer are too few; with more, a fifth hardly matters
    loss: Loss = SQUARED_ERROR
    least_rows_for_threads: int = 0
    baseline: Callable[[Rows], Callable[[Floats], Floats]] | None = None
