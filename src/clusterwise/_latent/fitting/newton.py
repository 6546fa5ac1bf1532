"""One Newton step for all classes at once, within their ties and under a penalty."""

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._latent.design.layout import HELD
from clusterwise._latent.fitting.kernels import add_tied, lasso

_FLATTEST = 1e-10  # of the curvature along a parameter's own axis


def newton_step(
    gradient: Floats, curvature: Floats, numbers: Integers, values: Floats, ridge: Floats, sparsity: Floats
) -> Floats:
    """The change (K, w) in `values` that maximises the classes' quadratics.

    Entries with equal `numbers` move together, and those that are HELD stay. `ridge` and `sparsity` (w,) are the
    penalties on half the square and on the size of each free parameter.
    """
    free = numbers != HELD
    is_tied = np.bincount(numbers[free]).max(initial=0) > 1
    if not (is_tied or sparsity.any()):
        if ridge.any():
            gradient = gradient - ridge * values
            curvature = curvature + np.diag(ridge)
        if not free.all():
            gradient = gradient * free
            curvature = np.where(free[:, :, None] & free[:, None], curvature, np.eye(free.shape[1]))
        return np.asarray(np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0], dtype=float)
    kept, first = np.unique(numbers[free], return_index=True)
    places = np.searchsorted(kept, numbers)
    start, ridge, sparsity = (np.broadcast_to(each, free.shape)[free][first] for each in (values, ridge, sparsity))
    joint = np.diag(ridge)
    pull = -ridge * start
    add_tied(np.ascontiguousarray(gradient), np.ascontiguousarray(curvature), np.where(free, places, HELD), pull, joint)
    step = np.zeros(free.shape)
    if sparsity.any():
        # From each entry's own value, so that a coefficient of 0 comes out exactly.
        step[free] = lasso(joint, pull + joint @ start, sparsity, start)[places[free]] - values[free]
    else:
        step[free] = np.linalg.solve(joint, pull)[places[free]]
    return step


def concave(curvature: Floats) -> Floats:
    """Each class's curvature (K, w, w), turned over in the directions in which the likelihood bends upward."""
    try:
        np.linalg.cholesky(curvature)
    except np.linalg.LinAlgError:
        scale = np.sqrt(np.abs(np.einsum("kjj->kj", curvature))) + 1e-100
        scale = scale[:, :, None] * scale[:, None]
        bends, directions = np.linalg.eigh(curvature / scale)
        return directions * np.maximum(np.abs(bends), _FLATTEST)[:, None] @ directions.swapaxes(1, 2) * scale
    return curvature
