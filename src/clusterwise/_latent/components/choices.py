"""Choices from sets of alternatives: the conditional logit."""

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._latent.design.batch import Batch
from clusterwise._parts.grams import weighted_grams


def log_shares_in_sets(utilities: Floats, starts: Integers) -> Floats:
    """The log softmax of the utilities (K, n) within each run of rows."""
    sizes = np.diff(starts, append=utilities.shape[1])
    below_best = utilities - np.repeat(np.maximum.reduceat(utilities, starts, axis=1), sizes, axis=1)
    return below_best - np.repeat(np.log(np.add.reduceat(np.exp(below_best), starts, axis=1)), sizes, axis=1)


class Choices:
    """All the rows of a set have one weight."""

    def __init__(self, batch: Batch, coef: Floats) -> None:
        assert batch.set_starts is not None
        self.batch = batch
        self.starts = batch.set_starts
        self.log_shares = log_shares_in_sets(coef[:, 0] @ batch.A + batch.offset, self.starts)
        self.n_chosen = np.add.reduceat(batch.y, self.starts)

    @property
    def log_densities(self) -> Floats:
        return self.batch.of_units(self.batch.y * self.log_shares)

    def _expected_choices(self, shares: Floats) -> Floats:
        return shares * np.repeat(self.n_chosen, np.diff(self.starts, append=len(self.batch)))

    def derivatives(self, mass: Floats, exact: bool) -> tuple[Floats, Floats]:
        Z = self.batch.A
        mass = self.batch.row_mass(mass)
        shares = np.exp(self.log_shares)
        expected = self._expected_choices(shares)
        set_means = np.add.reduceat(shares[:, None] * Z, self.starts, axis=2)
        set_mass = mass[:, None, self.starts] * self.n_chosen
        curvature = weighted_grams(Z, mass * expected) - (set_means * set_mass) @ set_means.swapaxes(1, 2)
        return (mass * (self.batch.y - expected)) @ Z.T, curvature

    def scores(self, mass: Floats) -> Floats:
        surprise = self.batch.y - self._expected_choices(np.exp(self.log_shares))
        return self.batch.of_units(surprise[:, None] * self.batch.A)
