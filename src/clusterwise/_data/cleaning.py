"""The one step between a table's rows and a model. It is learned in training, and is stored with the model."""

from dataclasses import dataclass, field, replace

import numpy as np

from clusterwise._core.types import Floats, Mask
from clusterwise._data.outliers import OutlyingValues
from clusterwise._data.rows import Rows


@dataclass(frozen=True)
class Cleaning:
    """By position: the `inputs` that become missing, the `targets` that leave a row out, and the pooled levels.

    A pooled level counts as an unknown one, so a saved model and an export need no name for it.
    """

    inputs: dict[int, OutlyingValues] = field(default_factory=dict)
    targets: dict[int, OutlyingValues] = field(default_factory=dict)
    rare_levels: dict[int, tuple[int, ...]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.inputs or self.targets or self.rare_levels)

    def of_inputs(self, X: Floats) -> Floats:
        if not (self.inputs or self.rare_levels):
            return X
        X = X.copy(order="K")
        for j, outlying in self.inputs.items():
            X[outlying.among(X[:, j]), j] = np.nan
        for j, levels in self.rare_levels.items():
            X[np.isin(np.fmax(X[:, j], -1).astype(np.int64), levels, kind="table"), j] = np.nan
        return X

    def leaves_out(self, rows: Rows) -> Mask:
        found = np.zeros(len(rows), dtype=bool)
        for t, outlying in self.targets.items():
            found |= outlying.among(rows.Y[:, t])
        return found

    def __call__(self, rows: Rows) -> Rows:
        """A row that is left out keeps its place, with a weight of 0 and another row's target."""
        rows = replace(rows, X=self.of_inputs(rows.X))
        if not self.targets:
            return rows
        left_out = self.leaves_out(rows)
        y = rows.y.copy()
        y[left_out] = y[np.argmin(left_out)]
        return replace(rows, y=y, weight=np.where(left_out, 0, rows.weight))

    def kept(self, rows: Rows) -> Rows:
        """Without the rows that are left out."""
        return self(rows)[~self.leaves_out(rows)]
