"""Rows that repeat a training row's inputs exactly, in a table where such rows share their target too."""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows, fingerprints

_LEAST_REPEATS = 20
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Repeats:
    """For each distinct row of inputs, in the order of their fingerprints: its mean target and the trust in it."""

    fingerprints: np.ndarray
    means: Floats
    trust: Floats

    @classmethod
    def fit(cls, rows: Rows, held_error: float) -> "Repeats | None":
        """The part of the error on new rows that copies of a row have in common is an effect of that row."""
        # Only counts of copies, most of them 1, tell how alike copies are. Other weights say nothing.
        if (rows.weight % 1).any() or (rows.weight == 1).mean() < 0.5:
            return None
        prints, place = np.unique(fingerprints(rows.X), return_inverse=True)
        counts = sums_by(place, rows.weight)
        n_repeats = counts.sum() - len(counts)
        if n_repeats < max(_LEAST_REPEATS, _LEAST_SHARE * counts.sum()):
            return None
        means = sums_by(place, rows.weight * rows.y) / counts
        within = rows.weight @ (rows.y - means[place]) ** 2 / n_repeats
        if within >= held_error / 2:
            return None
        return cls(prints, means, 1 - within / (within + counts * (held_error - within)))

    def __call__(self, X: Floats, predictions: Floats) -> Floats:
        prints = fingerprints(X)
        at = np.minimum(np.searchsorted(self.fingerprints, prints), len(self.means) - 1)
        return predictions + (self.fingerprints[at] == prints) * self.trust[at] * (self.means[at] - predictions)
