"""Errors on rows that took no part in fitting or tuning."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._local.linear import fit_linear
from clusterwise._selection.splits import Split, describe_splits, splits

_ENOUGH_UNSEEN_ROWS = 1000
_MOST_UNSEEN_ROWS = 12_000
_LEAST_ROWS = 10
_LEAST_UNSEEN_ROWS_IN_TENTHS = 300
_MOST_ROWS_FOR_TENTHS = 2500
_BASELINE_CELLS = 20_000_000


@dataclass(frozen=True)
class Rehearsal:
    """What a model that was fitted without a split's test rows predicts for them."""

    whole: Floats
    equations: Floats | None


def rehearsal_splits(rows: Rows, most_tenths: int, rng: np.random.Generator) -> list[Split]:
    """A rehearsal without a fifth of a smallish table would be clearly worse than the model, so it loses a tenth."""
    if len(rows) < _LEAST_ROWS:
        return []
    in_tenths = len(rows) * most_tenths // 10
    if in_tenths >= _LEAST_UNSEEN_ROWS_IN_TENTHS and len(rows) < _MOST_ROWS_FOR_TENTHS and rows.time is None:
        return splits(rows, min(_ENOUGH_UNSEEN_ROWS, in_tenths), rng, n_folds=10)
    found = splits(rows, _ENOUGH_UNSEEN_ROWS, rng)
    return [Split(split.train, split.test[:: 1 + len(split.test) // _MOST_UNSEEN_ROWS]) for split in found]


def linear_baseline(train: Rows, X: Floats) -> Floats:
    """The predictions of one linear model."""
    design = Design.fit(train)
    train = train.sample(max(_BASELINE_CELLS // max(len(design), 1), 10_000), np.random.default_rng(0))
    Z = design(train.X)
    scaling = Scaling.fit(Z, train.weight)
    equations = [fit_linear(scaling(Z), y, train.weight)[0] for y in train.Y.T]
    coef, intercept = np.column_stack([each.coef for each in equations]), [each.intercept for each in equations]
    blocks = np.array_split(X, 1 + len(X) * len(design) // _BASELINE_CELLS)
    return np.concatenate([scaling(design(block)) @ coef + intercept for block in blocks]).reshape(
        -1, *train.y.shape[1:]
    )


def validation_figures(rows: Rows, used: list[Split], rehearsals: list[Rehearsal]) -> dict[str, Any]:
    unseen = rows[np.concatenate([split.test for split in used])]

    def errors(predictions: list[Any]) -> Floats | None:
        if any(prediction is None for prediction in predictions):
            return None
        return (
            unseen.weight @ (unseen.Y - np.concatenate(predictions).reshape(unseen.Y.shape)) ** 2 / unseen.weight.sum()
        )

    by_target = {
        "mse": errors([rehearsal.whole for rehearsal in rehearsals]),
        "equations_mse": errors([rehearsal.equations for rehearsal in rehearsals]),
        "baseline_mse": errors([linear_baseline(rows[split.train], rows.X[split.test]) for split in used]),
        "variance": errors([np.tile(np.average(unseen.Y, axis=0, weights=unseen.weight), (len(unseen), 1))]),
    }
    figures = {"scheme": describe_splits(rows, used), "n_rows": len(unseen)}
    figures |= {key: None if values is None else float(values.mean()) for key, values in by_target.items()}
    if unseen.Y.shape[1] > 1:
        figures["by_target"] = {key: values.tolist() for key, values in by_target.items() if values is not None}
    return figures
