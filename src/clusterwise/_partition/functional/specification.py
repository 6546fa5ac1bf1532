"""Functional PLS and PCR (Preda and Saporta): the target is the integral of a coefficient function times the curve."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling
from clusterwise._data.curves import local_quadratics, quadrature
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.space import Space
from clusterwise._partition.specifications import OnComponents
from clusterwise._parts.components import principal_axes
from clusterwise._parts.local_model import Sample

_MOST_AXES = 150


@dataclass(frozen=True)
class Functional(OnComponents):
    """In its coordinates, the dot product of two rows is the integral of the product of their curves."""

    grid: Floats = field(kw_only=True)
    window: int = 0
    derivative: int = 0

    def space(self, rows: Rows) -> Space:
        design = Design.fit(rows)
        operator = sparse.diags_array(np.sqrt(quadrature(self.grid)))
        if self.window:
            operator = local_quadratics(self.grid, self.window, self.derivative).T @ operator
        curves = (design(rows.X) - design.fill) @ operator * np.sqrt(rows.weight / rows.weight.sum())[:, None]
        size = float(np.linalg.norm(curves)) or 1.0
        axes = principal_axes(curves / size, _MOST_AXES, tolerance=1e-15)[0]
        basis = operator @ axes / size if axes.size else np.zeros((len(design), 1))
        return Space(design, Scaling(design.fill, np.ones(len(design))), basis=basis)

    def locations(self, sample: Sample, view: Floats, n_components: int | None) -> Floats:
        """Curves are near each other if one model predicts alike for them, whatever else they differ in."""
        A, B, _, _ = sample.centred()
        axes, loadings = self.path(A, B, n_components or 1)
        return sample.Z @ (axes @ loadings)
