"""Whether the segments come back when the search is run on nine tenths of the rows."""

from dataclasses import dataclass, replace

import numpy as np
import sklearn

from clusterwise._auto.request import Request
from clusterwise._auto.search.fit import search_rules
from clusterwise._base.method import HeldOut
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Integers
from clusterwise._data.rows import Rows
from clusterwise._parts.conditions import EVERYWHERE, Paths, segment_of
from clusterwise._parts.splits import splits

_SAME_SEGMENT = 0.8  # the rows that two segments share, over the rows in either
_NINE_TENTHS = 0.87  # or more, as whole groups make a tenth uneven


@dataclass(frozen=True)
class Stability:
    """The mean adjusted Rand `index` against the refits, and for each segment the number of refits that have it too."""

    index: float
    n_refits: int
    recurrences: Integers

    def reordered(self, order: Integers) -> "Stability":
        return replace(self, recurrences=self.recurrences[order])


def by_target(rows: Rows) -> list[Rows]:
    """The rows with each of their targets alone. Each label of several is such a target, of 0 or 1."""
    return [replace(rows, y=np.ascontiguousarray(y)) for y in rows.Y.T]


def measure_stability(
    rules: list[Paths], rows: Rows, request: Request, held: HeldOut, least_refits: int, n_jobs: int | None
) -> Stability:
    """The validation's own fits count, where those were to nine tenths drawn at random."""
    refits = []
    if held.trained_share >= _NINE_TENTHS and rows.time is None and not isinstance(rows.cv, np.ndarray):
        refits = [each.rules or [EVERYWHERE] for each in held.by_fold]
    rng = np.random.default_rng(0)
    folds = splits(replace(rows, time=None, cv=None), np.inf, rng, n_folds=10)[: max(least_refits - len(refits), 0)]
    refits += parallel_map(lambda fold: search_rules(by_target(rows[fold.train]), request), folds, n_jobs)
    X = rows.sample(10_000, rng).X  # they place a share to about 1%
    labels = segment_of(rules, X)
    others = [segment_of(refit, X) for refit in refits]
    index = float(np.mean([sklearn.metrics.adjusted_rand_score(labels, other) for other in others]))
    recurrences = np.zeros(len(rules), np.int64)
    for other in others:
        shared = np.eye(len(rules))[labels].T @ np.eye(other.max() + 1)[other]
        either = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
        recurrences += (shared / np.maximum(either, 1)).max(axis=1) >= _SAME_SEGMENT
    return Stability(index, len(refits), recurrences)
