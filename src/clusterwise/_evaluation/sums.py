"""Weighted means and random samples that can be merged across the pieces of a table."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by


class Mean(NamedTuple):
    """A weighted mean, its standard error, its total weight, and the number of rows or groups that it rests on."""

    value: float
    error: float
    weight: float
    n_units: int


@dataclass(frozen=True)
class Means:
    """Weighted means by name, with cluster-robust standard errors.

    A group may span several pieces, so its sums are kept in `by_group`. `moments` (6, names) are of the ungrouped rows.
    """

    names: tuple[Hashable, ...]
    moments: Floats
    by_group: pd.DataFrame | None

    @classmethod
    def of(
        cls, measures: Mapping[Hashable, tuple[Floats, Floats]], groups: np.ndarray | None, count: Floats
    ) -> "Means":
        """Each measure has its rows' values and weights. A row stands for its `count` of observations."""
        if groups is None:
            moments = [_moments(weight * values, weight, count) for values, weight in measures.values()]
            return cls(tuple(measures), np.column_stack(moments), None)
        codes, labels = pd.factorize(groups)
        sums = [sums_by(codes, each) for values, weight in measures.values() for each in (weight * values, weight)]
        return cls(tuple(measures), np.zeros((6, len(measures))), pd.DataFrame(np.column_stack(sums), labels))

    def __add__(self, other: "Means") -> "Means":
        tables = [each.by_group for each in (self, other) if each.by_group is not None]
        by_group = pd.concat(tables).groupby(level=0, sort=False).sum() if tables else None
        return Means(self.names, self.moments + other.moments, by_group)

    @cached_property
    def _all_moments(self) -> Floats:
        if self.by_group is None:
            return self.moments
        sums = self.by_group.to_numpy()
        return self.moments + _moments(sums[:, ::2], sums[:, 1::2])

    def effective_size(self, name: Hashable) -> float:
        """Kish's effective number of observations, or of groups."""
        moments = self._all_moments[:, self.names.index(name)]
        return float(moments[1] ** 2 / moments[4])

    def get(self, name: Hashable) -> Mean | None:
        """None where no row counts."""
        if name not in self.names:
            return None
        total, weight, squares, products, squared_weights, n_units = self._all_moments[:, self.names.index(name)]
        if not n_units:
            return None
        # The errors of a choice set sum to 0, so a tiny total is only rounding.
        mean = total / weight if total**2 > 1e-24 * squares else 0.0
        scatter = max(squares - 2 * mean * products + mean**2 * squared_weights, 0)
        error = np.sqrt(scatter * n_units / (n_units - 1)) / weight if n_units > 1 else np.inf
        return Mean(float(mean), float(error), float(weight), int(n_units))

    def __getitem__(self, name: Hashable) -> Mean:
        mean = self.get(name)
        assert mean is not None
        return mean


def _moments(totals: Floats, weight: Floats, count: Floats | float = 1.0) -> Floats:
    squares = totals**2 / count, totals * weight / count, weight**2 / count
    return np.array([each.sum(axis=0) for each in (totals, weight, *squares, count * (weight > 0))])


@dataclass(frozen=True)
class Reservoir:
    """A uniform sample of all the pieces: the `most` rows with the lowest random `keys`."""

    keys: Floats
    arrays: dict[str, np.ndarray]
    most: int

    @classmethod
    def of(cls, keys: Floats, arrays: Mapping[str, np.ndarray], most: int) -> "Reservoir":
        kept = np.argsort(keys, kind="stable")[:most]
        return cls(keys[kept], {name: values[kept] for name, values in arrays.items()}, most)

    def __add__(self, other: "Reservoir") -> "Reservoir":
        arrays = {name: np.concatenate([values, other.arrays[name]]) for name, values in self.arrays.items()}
        return Reservoir.of(np.append(self.keys, other.keys), arrays, self.most)


def midranks(values: np.ndarray, weight: Floats) -> Floats:
    """The share of the weight below each value, plus half of that at it."""
    position = np.unique(values, return_inverse=True)[1]
    mass = sums_by(position, weight)
    return ((np.cumsum(mass) - mass / 2) / mass.sum())[position]
