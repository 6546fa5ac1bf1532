"""Letting each cluster pick its own kind of model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clusterwise._local.protocol import LocalFit, LocalModel, Sample
from clusterwise._selection.splits import N_FOLDS


@dataclass(frozen=True)
class BestOf:
    """The candidate with the least cross-validated error, in which a row counts by its membership."""

    candidates: Sequence[LocalModel]

    def fit(self, sample: Sample, rng: np.random.Generator) -> LocalFit:
        fold = rng.permutation(len(sample.y)) % N_FOLDS
        errors = np.zeros(len(self.candidates))
        for k in np.unique(fold) if len(fold) > 1 else ():
            train, test = sample[np.flatnonzero(fold != k)], sample[np.flatnonzero(fold == k)]
            for position, candidate in enumerate(self.candidates):
                residuals = test.y - candidate.fit(train, rng).predict(test.Z)
                errors[position] += (test.weight * test.membership) @ residuals**2
        return self.candidates[int(np.argmin(errors))].fit(sample, rng)
