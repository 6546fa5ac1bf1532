"""Columns that a formula computes from the table's own."""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats
from clusterwise._data.schema import MAX_MAGNITUDE
from clusterwise._data.trees import Tree, evaluate
from clusterwise.exceptions import InputError


@dataclass(frozen=True)
class Derived:
    """The names in `tree` are positions in X."""

    name: str
    tree: Tree

    def __call__(self, X: Floats) -> Floats:
        values = np.broadcast_to(evaluate(self.tree, lambda j: X[:, j]), len(X))
        undefined = np.abs(values) > MAX_MAGNITUDE
        if undefined.any():
            raise InputError(
                f"{self.name} is undefined or too large in row {row_number(np.argmax(undefined))}; correct that row."
            )
        return values
