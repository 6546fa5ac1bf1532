"""Carrying the equations of a sample on to all the rows, through sums of cross-products over chunks."""

from dataclasses import replace
from typing import Any

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._cplr.model import Preclustered, shared_part
from clusterwise._cplr.partial_linear import PartialLinearFit
from clusterwise._cplr.smoother import fit_smoother
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._parts.grams import cluster_grams
from clusterwise._parts.linear import Linear, ridge_solve

_ANCHOR = 10.0  # rows that hold a cluster's slopes where the sample put them


def refit_equations(model: Preclustered, chunks: Chunks, sample: Rows) -> Preclustered:
    """The memberships stay."""
    unit = float(sample.weight.mean())
    # Taken out of the model, so that its smoothers do not travel to every worker.
    allocation = model.allocation
    design = model.own_design
    shared = model.shared
    scaling = model.scaling

    def grams(rows: Rows) -> Floats:
        mass = allocation.membership(rows.X) * rows.weight[:, None] / unit
        return cluster_grams(scaling(design(rows.X)), rows.Y - shared_part(shared, rows.X)[:, None], mass)

    totals = chunks.total_in_blocks(grams, len(design))
    Z = scaling(design(sample.X))
    sample = replace(sample, y=sample.y - shared_part(shared, sample.X))
    parts = zip(model.fits, totals, model.membership(sample.X).T, strict=True)
    return replace(model, fits=tuple(_partial_linear(fit, gram, Z, sample, share) for fit, gram, share in parts))


def _partial_linear(fit: Any, gram: Floats, Z: Floats, sample: Rows, share: Floats) -> PartialLinearFit:
    """The same terms and the same kind of smoother, on the residuals of the new equation."""
    coef = np.append(fit.equation.coef, fit.equation.intercept)
    used = np.append(np.flatnonzero(fit.equation.coef), len(coef) - 1)
    coef[used] = ridge_solve(gram[np.ix_(used, used)], gram[used, -1], _ANCHOR, toward=coef[used])
    equation = Linear(coef[:-1], float(coef[-1]))
    own = share > 0
    if fit.smoother is None or not own.any():
        return PartialLinearFit(equation, None)
    weight = (sample.weight * share)[own]
    smoother = fit_smoother(
        Z[own],
        sample.y[own] - equation.predict(Z[own]),
        weight / weight.mean(),
        kernels=[fit.smoother.kernel],
        neighbour_counts=[fit.smoother.n_neighbors],
        metrics=[fit.smoother.metric],
        rng=np.random.default_rng(0),
    )
    return PartialLinearFit(equation, smoother)
