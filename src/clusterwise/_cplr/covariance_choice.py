"""Which of two clusterings of X serves the prediction better."""

from collections.abc import Sequence

import numpy as np

from clusterwise._cplr.model import fit_preclustered
from clusterwise._data.rows import Rows
from clusterwise._parts.allocation.protocol import Allocation
from clusterwise._parts.choice import simplest_that_does_as_well
from clusterwise._parts.local_model import LocalModel
from clusterwise._parts.splits import splits

_TRIAL_ROWS = 4000  # a fifth of them gives an MSE to about 5%, and the difference of two more closely
_HELD_ROWS = 200  # a small table is cheap to fit, but not five times for each clustering


def best_predicting(
    allocations: Sequence[Allocation], rows: Rows, local_model: LocalModel, rng: np.random.Generator, n_jobs: int | None
) -> int:
    """The first, unless another really beats it. They never saw a target, so only the local models are refitted."""
    sample = rows.sample(_TRIAL_ROWS, rng)
    folds = splits(sample, _HELD_ROWS, rng) if len(allocations) > 1 else []
    if not folds:
        return 0
    held = sample[np.concatenate([fold.test for fold in folds])]
    losses = []
    for allocation in allocations:
        models = (fit_preclustered(sample[fold.train], allocation, local_model, rng, n_jobs) for fold in folds)
        predictions = [model.predict(sample.X[fold.test]) for model, fold in zip(models, folds, strict=True)]
        losses.append(((held.y - np.concatenate(predictions)) / held.y.std().clip(1e-300)) ** 2)
    return simplest_that_does_as_well(np.column_stack(losses), held.weight)
