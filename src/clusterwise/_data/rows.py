"""Training rows in a canonical form."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by


@dataclass(frozen=True)
class Rows:
    """Encoded inputs (n, p) and what goes with them. Weights count rows."""

    X: Floats
    y: Floats
    weight: Floats
    n_levels: Integers
    group: Integers | None = None
    time: Floats | None = None

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, chosen: Integers | Mask) -> "Rows":
        return replace(
            self,
            X=self.X[chosen],
            y=self.y[chosen],
            weight=self.weight[chosen],
            group=None if self.group is None else self.group[chosen],
            time=None if self.time is None else self.time[chosen],
        )

    @property
    def relative_weight(self) -> Floats:
        """The weights with a mean of 1, for penalties that should not depend on their unit."""
        return self.weight / self.weight.mean()

    @property
    def Y(self) -> Floats:
        """The targets as (n, q), however many there are."""
        return self.y.reshape(len(self), -1)

    def sample(self, most: int, rng: np.random.Generator) -> "Rows":
        if len(self) <= most:
            return self
        return self[np.sort(rng.choice(len(self), most, replace=False))]

    def canonical(self) -> tuple["Rows", Integers]:
        """Drop rows of weight 0, sort the rest and merge repeats; also give each row's new place, or -1.

        A fit then sees the same arrays whatever the order of the rows, and whether a row came twice or
        with a weight of 2. Copies of one row can no longer fall on both sides of a split either.
        """
        kept = np.flatnonzero(self.weight > 0)
        extras = [extra for extra in (self.group, self.time) if extra is not None]
        keys = [*self.X.T, *self.Y.T, *extras]
        ranks = dense_ranks([key[kept] for key in keys])
        representative = np.empty(ranks.max() + 1, dtype=np.int64)
        representative[ranks] = kept
        place = np.full(len(self), -1)
        place[kept] = ranks
        return replace(self[representative], weight=sums_by(ranks, self.weight[kept])), place


def dense_ranks(keys: list[np.ndarray]) -> Integers:
    """Each row's rank among the distinct rows, ordered by the first key, then the second, and so on."""
    ranks = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys:
        distinct, codes = np.unique(key, return_inverse=True)
        seen, ranks = np.unique(ranks * len(distinct) + codes, return_inverse=True)
        if len(seen) == len(ranks):
            break
    return ranks
