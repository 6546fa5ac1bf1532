"""Winsorising of outlying targets, such as large losses, so that they count in the mean but do not decide the slopes.

As actuaries do, the model is fitted to winsorised targets, and the excess is spread evenly over all the rows.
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
from clusterwise._data.rows import QUICK_SAMPLE, Rows, dense_ranks
from clusterwise._parts.level_effects import level_codes

_SIGNIFICANCE = 0.01


@dataclass(frozen=True)
class Winsoriser:
    """A `share` of the totals is clipped to `low` and `high`. The `loading` adds the excess back to every rate."""

    low: float
    high: float
    loading: float = 0.0
    share: float = 0.0

    @classmethod
    def fit(cls, rows: Rows) -> "Winsoriser | None":
        """None if there are no outliers, or if the inputs predict them, as the model should then learn them."""
        totals = rows.y * exposure_of(rows)
        outliers = find_outliers(totals, rows.counts)
        if outliers is None or outliers.n_rows <= LONE_ROWS or outliers.n_values < LEAST_ROWS:
            return None
        is_outlier = outliers.fences.among(totals)
        if _one_input_predicts(rows, is_outlier) or _forest_predicts(rows, is_outlier):
            return None
        usual = totals[~is_outlier]
        return cls(float(usual.min()), float(usual.max())).loaded(Chunks.of(rows))

    def loaded(self, chunks: Chunks) -> "Winsoriser":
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
            f"{self.share:.2%} of the targets are outliers that the inputs do not predict. They count in "
            f"full in the errors, and add {self.loading:,.4g} to the predictions. "
            "The slopes are fitted to winsorised targets."
        )


def _one_input_predicts(rows: Rows, is_outlier: Mask) -> bool:
    """Whether the outliers are concentrated in a level, or toward an end or the middle of a numeric input."""
    weight = rows.relative_weight
    rate = np.average(is_outlier, weights=weight)
    chances = []
    for values, n_levels in zip(rows.X.T, rows.n_levels, strict=True):
        if n_levels:
            codes = level_codes(values, n_levels)
            expected = rate * sums_by(codes, weight)
            tails = stats.poisson.sf(sums_by(codes, is_outlier.astype(float)) - 1, expected)
            chances.append(tails.min() * np.count_nonzero(expected))
        else:
            ranks = stats.rankdata(np.nan_to_num(values, nan=-np.inf)) / len(values) - 0.5
            for score in (ranks, np.abs(ranks)):
                excess = score[is_outlier].mean() - np.average(score, weights=weight)
                chances.append(2 * stats.norm.sf(abs(excess) * np.sqrt(is_outlier.sum()) / (score.std() + 1e-12)))
    return bool(min(chances, default=1.0) * len(chances) < _SIGNIFICANCE)


def _forest_predicts(rows: Rows, is_outlier: Mask) -> bool:
    """Whether a forest, which finds interactions as the correction does, predicts the outliers out of bag."""
    others = np.random.default_rng(0).permutation(np.flatnonzero(~is_outlier))[:QUICK_SAMPLE]
    chosen = np.append(np.flatnonzero(is_outlier)[:QUICK_SAMPLE], others)
    ranks = np.column_stack([dense_ranks([values]) for values in rows.X[chosen].T])
    forest = sklearn.ensemble.RandomForestRegressor(
        40, min_samples_leaf=2, max_features=0.5, oob_score=True, random_state=0
    )
    chances = forest.fit(ranks, is_outlier[chosen], rows.weight[chosen]).oob_prediction_
    return bool(np.mean((is_outlier[chosen] - chances) ** 2) < 0.8 * is_outlier[chosen].var())
