"""One linear model: the rival of every method, and a quick judge of rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._parts.linear import fit_linear

_BASELINE_CELLS = 20_000_000  # 160 MB
_ROUGH_ROWS = 5000  # they place a linear model well enough to judge rows by
_ROUGH_LEVELS = 30  # a column with as many would cost more than all the others, and may name entities


def linear_baseline(train: Rows) -> Callable[[Floats], Floats]:
    """One linear model, as a function from X to predictions (n, q)."""
    design = Design.fit(train)
    train = train.sample(max(_BASELINE_CELLS // max(len(design), 1), 10_000), np.random.default_rng(0))
    Z = design(train.X)
    scaling = Scaling.fit(Z, train.weight)
    answered = [train.weight_for(t) > 0 for t in range(train.Y.shape[1])]
    answered = [own if own.any() else ~own for own in answered]  # without any answer, the stand-ins must do
    equations = [
        fit_linear(scaling(Z[own]), y[own], train.weight[own])[0] for y, own in zip(train.Y.T, answered, strict=True)
    ]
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
