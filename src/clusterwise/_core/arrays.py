"""Small operations on matrices."""

import numpy as np

from clusterwise._core.types import Floats, Singles

_GRID = 1021.37  # steps per standard deviation; not round, so that round values do not lie on its edges


def with_ones(matrix: Floats) -> Floats:
    return np.column_stack([matrix, np.ones(len(matrix))])


def by_column(matrix: Floats) -> Floats:
    """With each column's values side by side in memory, as in any run of a Fortran-ordered matrix's rows."""
    return matrix if matrix.strides[0] == matrix.itemsize else np.asfortranarray(matrix)


def snapped(values: Floats) -> Singles:
    """Standardised values on a fine grid, as training would amplify the rounding that a change of units leaves."""
    return np.ascontiguousarray(np.round(values * _GRID) / _GRID, dtype=np.float32)
