"""Large losses and the like, which stay in the mean and do not decide the slopes.

As actuaries do, the structure is fitted to capped targets, and the excess is spread evenly over all the rows.
"""

from dataclasses import dataclass, replace

import numpy as np
import sklearn
from scipy import stats

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._data.chunks import Chunks
from clusterwise._data.exposure import exposure_of
from clusterwise._data.outliers import LEAST_ROWS, LONE_ROWS, find_outliers
from clusterwise._data.rows import Rows, dense_ranks
from clusterwise._parts.level_effects import level_codes

_MOST_ROWS = 4000  # of each kind
_CHANCE = 0.01  # that inputs which say nothing about the far rows seem to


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
        totals = rows.y * exposure_of(rows)
        outliers = find_outliers(totals, rows.counts)
        if outliers is None or outliers.n_rows <= LONE_ROWS or outliers.n_values < LEAST_ROWS:
            return None
        is_far = outliers.fences.among(totals)
        if _one_input_tells(rows, is_far) or _inputs_tell(rows, is_far):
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


def _one_input_tells(rows: Rows, is_far: Mask) -> bool:
    """Whether the far rows crowd into a level, or toward an end or the middle of a number."""
    weight = rows.relative_weight
    rate = np.average(is_far, weights=weight)
    chances = []
    for values, n_levels in zip(rows.X.T, rows.n_levels, strict=True):
        if n_levels:
            codes = level_codes(values, n_levels)
            expected = rate * sums_by(codes, weight)
            tails = stats.poisson.sf(sums_by(codes, is_far.astype(float)) - 1, expected)
            chances.append(tails.min() * np.count_nonzero(expected))
        else:
            ranks = stats.rankdata(np.nan_to_num(values, nan=-np.inf)) / len(values) - 0.5
            for score in (ranks, np.abs(ranks)):
                excess = score[is_far].mean() - np.average(score, weights=weight)
                chances.append(2 * stats.norm.sf(abs(excess) * np.sqrt(is_far.sum()) / (score.std() + 1e-12)))
    return bool(min(chances, default=1.0) * len(chances) < _CHANCE)


def _inputs_tell(rows: Rows, is_far: Mask) -> bool:
    """Whether a forest, which finds interactions as the correction does, predicts far rows that it has not seen."""
    others = np.random.default_rng(0).permutation(np.flatnonzero(~is_far))[:_MOST_ROWS]
    chosen = np.append(np.flatnonzero(is_far)[:_MOST_ROWS], others)
    ranks = np.column_stack([dense_ranks([values]) for values in rows.X[chosen].T])
    forest = sklearn.ensemble.RandomForestRegressor(
        40, min_samples_leaf=2, max_features=0.5, oob_score=True, random_state=0
    )
    chances = forest.fit(ranks, is_far[chosen], rows.weight[chosen]).oob_prediction_
    return bool(np.mean((is_far[chosen] - chances) ** 2) < 0.8 * is_far[chosen].var())
