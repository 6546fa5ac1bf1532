"""Large losses and the like, which stay in the mean and do not decide the slopes.

As actuaries do, the structure is fitted to capped targets, and the excess is spread evenly over all the rows.
"""

from dataclasses import dataclass, replace

import numpy as np
import sklearn
from scipy import stats

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Mask
from clusterwise._data.chunks import Chunks
from clusterwise._data.exposure import exposure_of
from clusterwise._data.outliers import LEAST_ROWS, LONE_ROWS, find_outliers, row_counts
from clusterwise._data.rows import Rows, dense_ranks

_MOST_ROWS = 4000  # of each kind
_CHANCE = 0.001  # that inputs which say nothing about the far rows seem to


@dataclass(frozen=True)
class Caps:
    """The `share` of totals beyond `low` and `high` are held there, and every rate gains the `loading`."""

    low: float
    high: float
    loading: float = 0.0
    share: float = 0.0

    @classmethod
    def fit(cls, rows: Rows) -> "Caps | None":
        """None without far targets, or where the inputs tell which rows have them: that is then the structure."""
        exposure = exposure_of(rows)
        totals = rows.y * exposure
        outliers = find_outliers(totals, row_counts((rows.weight / exposure).round(9)))
        if outliers is None or outliers.n_rows <= LONE_ROWS or outliers.n_values < LEAST_ROWS:
            return None
        is_far = outliers.fences.among(totals)
        if _inputs_tell(rows, is_far):
            return None
        usual = totals[~is_far]
        return cls(float(usual.min()), float(usual.max())).loaded(Chunks.of(rows))

    def loaded(self, chunks: Chunks) -> "Caps":
        """With the loading that keeps the mean of these rows."""
        weight, excess, n_rows, n_capped = chunks.total(self._sums)
        return replace(self, loading=float(excess / weight), share=float(n_capped / n_rows))

    def _sums(self, rows: Rows) -> Floats:
        excess = rows.y - self._capped(rows)
        counts = rows.weight / exposure_of(rows)
        return np.array([rows.weight.sum(), rows.weight @ excess, counts.sum(), counts @ (excess != 0)])

    def _capped(self, rows: Rows) -> Floats:
        exposure = exposure_of(rows)
        return np.clip(rows.y, self.low / exposure, self.high / exposure)

    def __call__(self, rows: Rows) -> Rows:
        return replace(rows, y=self._capped(rows) + self.loading)

    def note(self) -> Note:
        return Note(
            f"{self.share:.2%} of the targets lie far from the rest, and the inputs do not tell which. They count in "
            f"full in the errors, and add {self.loading:,.4g} to the predictions. The slopes are the other rows'."
        )


def _inputs_tell(rows: Rows, is_far: Mask) -> bool:
    """Whether a forest, which finds interactions as the correction does, ranks far rows that it has not seen high."""
    others = np.random.default_rng(0).permutation(np.flatnonzero(~is_far))[:_MOST_ROWS]
    chosen = np.append(np.flatnonzero(is_far)[:_MOST_ROWS], others)
    ranks = np.column_stack([dense_ranks([values]) for values in rows.X[chosen].T])
    forest = sklearn.ensemble.RandomForestRegressor(
        40, min_samples_leaf=2, max_features=0.5, oob_score=True, random_state=0
    )
    chances = forest.fit(ranks, is_far[chosen], rows.weight[chosen]).oob_prediction_
    test = stats.mannwhitneyu(chances[is_far[chosen]], chances[~is_far[chosen]], alternative="greater")
    return bool(test.pvalue < _CHANCE)
