"""Letting each cluster pick its own kind of model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clusterwise._parts.local_model import LocalFit, LocalModel, Sample
from clusterwise._parts.splits import splits


@dataclass(frozen=True)
class BestOf:
    """The candidate with the least cross-validated error, in which a row counts by its membership."""

    candidates: Sequence[LocalModel]

    def fit(self, sample: Sample, rng: np.random.Generator) -> LocalFit:
        errors = np.zeros(len(self.candidates))
        for fold in splits(sample, np.inf, rng):
            train = sample[fold.train]
            test = sample[fold.test]
            for position, candidate in enumerate(self.candidates):
                residuals = test.y - candidate.fit(train, rng).predict(test.Z)
                errors[position] += (test.weight * test.membership) @ residuals**2
        return self.candidates[int(np.argmin(errors))].fit(sample, rng)
