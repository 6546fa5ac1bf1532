"""What a curve or a table reads: a column as it is, or a part of a date."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.calendar import FIRST_WEEKDAY, YEAR

HOUR_SLACK = 1e-6  # of an hour: a full hour, counted in days, may be rounded to just before it

Part = Literal["value", "is_missing", "day_of_year", "weekday", "hour"]


@dataclass(frozen=True)
class Source:
    column: int
    part: Part = "value"

    def __call__(self, X: Floats) -> Floats:
        values = X[:, self.column]
        if self.part == "is_missing":
            return np.isnan(values).astype(float)
        if self.part == "day_of_year":
            return values % YEAR
        if self.part == "weekday":
            return (np.floor(values) + FIRST_WEEKDAY) % 7
        if self.part == "hour":
            return np.floor(values * 24 + HOUR_SLACK) % 24
        return values
