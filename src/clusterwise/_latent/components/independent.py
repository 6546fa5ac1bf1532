"""Rows that are independent within a class: a generalised linear model."""

from functools import cached_property
from typing import Any

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._latent.batch import Batch
from clusterwise._latent.families.base import Derivatives, Family
from clusterwise._parts.grams import weighted_grams

IMPOSSIBLE = -1e100  # a log density that sums and compares, as minus infinity would not


def theta_of(family: Family, A: Floats, offset: Floats | float, coef: Floats, extras: Floats) -> list[Floats]:
    """The family's parameters, each (K, n) or (K, 1), for the terms at the top of A."""
    predictors = coef.swapaxes(0, 1) @ A[: coef.shape[2]]
    if np.ndim(offset) or offset:
        predictors[: family.n_mean_predictors] += offset
    return [*predictors, *extras.T[: len(family.extras), :, None]]


class IndependentRows:
    def __init__(self, family: Family, batch: Batch, coef: Floats, extras: Floats) -> None:
        self.family = family
        self.batch = batch
        self.Z = batch.A[: coef.shape[2]]
        self.theta = theta_of(family, batch.A, batch.offset, coef, extras)
        n_predictors, n_terms = coef.shape[1:]
        ends = np.cumsum([0, *[n_terms] * n_predictors, *[1] * extras.shape[1]]).tolist()
        self.places = list(map(slice, ends[:-1], ends[1:]))  # of each parameter in theta, among the derivatives

    @property
    def log_densities(self) -> Floats:
        with np.errstate(all="ignore"):
            return self.batch.of_units(np.fmax(self.family.log_density(self.batch.y, *self.theta), IMPOSSIBLE))

    @cached_property
    def _by_theta(self) -> Derivatives:
        with np.errstate(all="ignore"):
            return self.family.derivatives(self.batch.y, *self.theta)

    def derivatives(self, mass: Floats, exact: bool) -> tuple[Floats, Floats]:
        first, second = self._by_theta
        n_predictors = self.family.n_predictors
        mass = self.batch.row_mass(mass)
        counts = mass > 0

        def weighted(values: Any) -> Floats:
            return np.multiply(mass, values, out=np.zeros(mass.shape), where=counts)

        def summed(values: Floats, i: int) -> Floats:
            return values @ self.Z.T if i < n_predictors else values.sum(axis=1, keepdims=True)

        with np.errstate(all="ignore"):
            gradient = np.hstack([summed(weighted(values), i) for i, values in enumerate(first)])
            curvature = np.zeros((*gradient.shape, gradient.shape[1]))
            for (i, j), values in second.items():
                bends = weighted(-values)
                if i == j < n_predictors and not exact:
                    # A row that bends the wrong way, as a far outlier of Student's t does, counts as flat.
                    np.maximum(bends, 0, out=bends)
                block = weighted_grams(self.Z, bends) if j < n_predictors else summed(bends, i)[:, :, None]
                curvature[:, self.places[i], self.places[j]] = block
                curvature[:, self.places[j], self.places[i]] = block.swapaxes(1, 2)
        return gradient, curvature

    def scores(self, mass: Floats) -> Floats:
        counts = self.batch.of_rows(mass) > 0
        scores = np.empty((len(mass), self.places[-1].stop, mass.shape[1]))
        for i, values in enumerate(self._by_theta[0]):
            values = np.where(counts, values, 0.0)[:, None]
            scores[:, self.places[i]] = self.batch.of_units(values * self.Z if i < self.family.n_predictors else values)
        return scores
