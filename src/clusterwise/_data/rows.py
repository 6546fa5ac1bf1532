"""Training rows in a canonical form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._data.repeats import look_like_counts, observations

# A number of folds, or the role (n, folds) of each row in each of a splitter's folds.
Folds = int | np.ndarray | None
TRAINS = 1
TESTS = 2
LARGE_SAMPLE = 40_000  # rows for quantiles and descriptions; they estimate a share to a quarter of a percent
QUICK_SAMPLE = 5000  # rows for an auxiliary fit or test; they estimate a share to under 1%

_MOST_PIECES = 20_000  # of equal rows; more would slow a fit and hardly change its folds
_ENOUGH_GROUPS = 100  # for a sample of whole groups to stand for the table


_OPTIONAL = (
    "group",
    "time",
    "exposure",
    "offset",
    "choice_set",
    "alternative",
    "trials",
    "known",
    "censoring",
    "sampling_weight",
    "skipped",
    "count",
)


@dataclass(frozen=True)
class Rows:
    """Encoded inputs (n, p) and what goes with them.

    A row's `weight` is its part in every sum, and its `count` the number of independent observations that it is.

    A total is over an `exposure`, and successes are out of `trials`. `known` is a row's class or -1, and `censoring`
    the side on which its true target lies. An `alternative` is numbered so that its equals in a `choice_set` stay
    apart. With `set_is_unit` there were no groups, and each choice set stands in for one.

    A `sampling_weight` is that of one row, group or choice set, and stays so when repeats are merged. Where a target
    is `skipped` (n, q), y holds a placeholder.
    """

    X: Floats
    y: Floats
    weight: Floats
    n_levels: Integers
    group: Integers | None = None
    time: Floats | None = None
    cv: Folds = None
    exposure: Floats | None = None
    offset: Floats | None = None
    choice_set: Floats | None = None
    alternative: Floats | None = None
    trials: Floats | None = None
    known: Floats | None = None
    censoring: Floats | None = None
    set_is_unit: bool = False
    sampling_weight: Floats | None = None
    skipped: Mask | None = None
    count: Floats | None = None

    @classmethod
    def of_inputs(cls, X: Floats) -> "Rows":
        """New rows, which have no target."""
        return cls(X, np.full(len(X), np.nan), np.ones(len(X)), np.zeros(X.shape[1], np.int64))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """Without their groups and times, whose codes belong to each part."""
        first = replace(parts[0], group=None, time=None, cv=None)
        names = ("X", "y", "weight", *first._optional)
        arrays: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return replace(first, **arrays)

    @property
    def _optional(self) -> dict[str, Any]:
        """Those of the optional arrays that are present."""
        return {name: values for name in _OPTIONAL if (values := getattr(self, name)) is not None}

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, chosen: Integers | Mask | slice) -> "Rows":
        by_number = isinstance(chosen, np.ndarray) and chosen.dtype != bool
        return replace(
            self,
            X=self.X.take(chosen, axis=0) if by_number else self.X[chosen],  # type: ignore[arg-type]
            y=self.y[chosen],
            weight=self.weight[chosen],
            cv=folds_of(self.cv, chosen),
            **{name: values[chosen] for name, values in self._optional.items()},
        )

    @property
    def relative_weight(self) -> Floats:
        """The weights with a mean of 1, for penalties that should not depend on their unit."""
        return self.weight / self.weight.mean()

    @property
    def counts(self) -> Floats:
        """The number of independent observations that each row stands for."""
        return np.ones(len(self)) if self.count is None else self.count

    @property
    def weight_in_observations(self) -> Floats:
        """The weights, scaled so that they sum to the number of observations."""
        return self.weight * (self.counts.sum() / self.weight.sum())

    @property
    def Y(self) -> Floats:
        """The targets as (n, q), however many there are."""
        return self.y if self.y.ndim > 1 else self.y[:, None]

    def weight_for(self, target: int) -> Floats:
        """The weights, with 0 where that target was skipped."""
        return self.weight if self.skipped is None else self.weight * ~self.skipped[:, target]

    def sample(self, most: int, rng: np.random.Generator) -> "Rows":
        return self if len(self) <= most else self[self.sample_positions(most, rng)]

    def sample_positions(self, most: int, rng: np.random.Generator) -> Integers:
        if len(self) <= most:
            return np.arange(len(self))
        if self.group is not None:
            order = rng.permutation(self.group.max() + 1)
            whole = order[np.cumsum(np.bincount(self.group)[order]) <= most]
            if len(whole) >= _ENOUGH_GROUPS:
                return np.flatnonzero(np.isin(self.group, whole))
        return np.sort(rng.choice(len(self), most, replace=False))

    def prints(self) -> np.ndarray:
        """A hash of each row's inputs and targets."""
        return fingerprints(np.hstack([self.X, self.Y]))

    def without_target(self) -> "Rows":
        return replace(self, y=np.full_like(self.y, np.nan))

    def weighting(self, asked: str = "auto") -> str | None:
        """Whether the weights are "frequency" or "sampling" weights, or None if they only leave rows out."""
        if np.isin(self.weight, (0, 1)).all():
            return None
        if asked != "auto":
            return asked
        present = self[self.weight > 0]
        columns = present._columns
        return "frequency" if look_like_counts(columns, dense_ranks(columns), present.weight) else "sampling"

    def records(self, weighting: str | None) -> Floats:
        """The number of times that each row was recorded."""
        return (self.weight > 0).astype(float) if weighting == "sampling" else self.weight

    def counted(self, weighting: str | None) -> "Rows":
        """With their counts. Equal rows are separate observations if chance explains them, and else share one."""
        kept = np.flatnonzero(self.weight > 0)
        columns = (self if len(kept) == len(self) else self[kept])._columns
        distinct = dense_ranks(columns)
        records = self.records(weighting)[kept]
        copies = sums_by(distinct, records)
        first = np.empty(len(copies), dtype=np.int64)
        first[distinct] = np.arange(len(kept))
        found = np.ones(len(copies))
        if copies.max() > 1:
            found = observations([each[first] for each in columns], self.X.shape[1], copies)
        count = np.zeros(len(self))
        count[kept] = records * found[distinct] / copies[distinct]
        if weighting == "sampling" and found.max() > 1 and self.sampling_weight is None:
            # Standard errors depend on each observation's own weight, which merging must not average away.
            return replace(self, count=count, sampling_weight=self.weight)
        return replace(self, count=count)

    @property
    def _columns(self) -> list[np.ndarray]:
        """All that was recorded of a row, with the inputs first."""
        others = (values for name, values in self._optional.items() if name not in ("count", "sampling_weight"))
        return [column for values in (self.X, self.Y, *others) for column in np.atleast_2d(values.T)]

    def merged(self) -> tuple["Rows", Integers]:
        """Drop rows of weight 0, sort the rest and merge repeats; also give each row's new place, or -1."""
        if self.count is None:
            return self.counted(self.weighting()).merged()
        kept = np.flatnonzero(self.weight > 0)
        keys = self._columns if self.sampling_weight is None else [*self._columns, self.sampling_weight]
        ranks = dense_ranks(key[kept] for key in keys)
        representative = np.empty(ranks.max() + 1, dtype=np.int64)
        representative[ranks] = kept
        place = np.full(len(self), -1)
        place[kept] = ranks
        count = np.maximum(sums_by(ranks, self.count[kept]).round(), 1)
        return replace(self[representative], weight=sums_by(ranks, self.weight[kept]), count=count), place

    def canonical(self) -> tuple["Rows", Integers]:
        """The `merged` rows, with those of several observations divided again so that folds can separate them.

        A fit then sees the same arrays whatever the order of the rows, and whether a row came twice or with a weight
        of 2. Copies of one observation cannot fall on both sides of a split. Separate observations must be able to,
        because holding all of them out together would hide their outcome from the fit.
        """
        rows, place = self.merged()
        total = rows.counts
        if total.max() == 1 or not rows.X.size or not np.ptp(rows.Y):  # without a prediction there are no folds
            return rows, place
        n_pieces = np.ceil(total / max(total.sum() / _MOST_PIECES, 1)).astype(np.int64)
        starts = np.cumsum(n_pieces) - n_pieces
        row = np.repeat(np.arange(len(rows)), n_pieces)
        count = (total[row] + np.arange(len(row)) - starts[row]) // n_pieces[row].astype(float)
        pieces = replace(rows[row], weight=(rows.weight / total)[row] * count, count=count)
        return pieces, np.where(place < 0, -1, starts[place])


def folds_of(cv: Folds, chosen: Integers | Mask | slice) -> Folds:
    return cv[chosen] if isinstance(cv, np.ndarray) else cv


def dense_ranks(keys: Iterable[np.ndarray]) -> Integers:
    """Each row's rank among the distinct rows, ordered by the first key, then the second, and so on."""
    ranks = np.zeros(0, dtype=np.int64)
    order = ranks
    for key in keys:
        if len(ranks) and not _breaks_ties(key[order], ranks[order]):
            continue
        distinct, codes = np.unique(key, return_inverse=True)
        seen, ranks = np.unique(ranks * len(distinct) + codes, return_inverse=True) if len(ranks) else (distinct, codes)
        if len(seen) == len(ranks):
            break
        order = np.argsort(ranks)
    return ranks


def _breaks_ties(key: np.ndarray, ranks: Integers) -> bool:
    """Whether the key differs among rows of equal rank. Both arrays are sorted by rank."""
    return bool(((key[1:] != key[:-1]) & (ranks[1:] == ranks[:-1])).any())


def fingerprints(X: Floats) -> np.ndarray:
    """A 64-bit hash of each row."""
    prints = np.zeros(len(X), dtype=np.uint64)
    for column in X.T:
        prints = (prints ^ np.nan_to_num(column + 0.0, nan=np.inf).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        prints ^= prints >> np.uint64(29)
    return prints
