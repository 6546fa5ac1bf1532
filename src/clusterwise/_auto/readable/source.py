"""What a curve or a table reads: a column as it is, or a part of a date."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.calendar import Cycle, place_in

Part = Literal["value", "is_missing"] | Cycle


@dataclass(frozen=True)
class Source:
    column: int
    part: Part = "value"

    def __call__(self, X: Floats) -> Floats:
        values = X[:, self.column]
        if self.part == "is_missing":
            return np.isnan(values).astype(float)
        return values if self.part == "value" else place_in(self.part, values)
