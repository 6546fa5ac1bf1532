"""Large losses and the like, which stay in the mean and do not decide the slopes.

As actuaries do, the structure is fitted to capped targets, and the excess is spread evenly over all the rows.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._data.chunks import Chunks
from clusterwise._data.exposure import exposure_of
from clusterwise._data.outliers import LEAST_ROWS, LONE_ROWS, find_outliers, row_counts
from clusterwise._data.rows import Rows
from clusterwise._parts.level_effects import level_codes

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
            f"{self.share:.2%} of the targets lie far from the rest, and no one input tells which. They count in full "
            f"in the errors, and add {self.loading:,.4g} to the predictions. The slopes are those of the other rows."
        )


def _inputs_tell(rows: Rows, is_far: Mask) -> bool:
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
