"""Gaussian rows whose group has its own intercept or slopes: a linear mixed model in each class.

A group's targets have the covariance sigma² U, where U = I + W L L' W' and L is lower triangular. The extras are
log sigma and then L, whose entries may take any value, so a variance of 0 needs no bound. With S = W'W and
B = L (I + L'SL)⁻¹ L', Woodbury's identity gives U⁻¹ = I - W B W', and only matrices of the size of L are inverted.

References: N. M. Laird and J. H. Ware (1982), Random-effects models for longitudinal data, Biometrics 38, 963-974;
G. Verbeke and E. Lesaffre (1996), A linear mixed-effects model with heterogeneity in the random-effects population,
Journal of the American Statistical Association 91, 217-221.
"""

from functools import cache, cached_property

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._latent.design.batch import Batch
from clusterwise._latent.families.continuous import HALF_LOG_TAU
from clusterwise._parts.grams import weighted_grams


@cache
def triangle(n_random: int) -> tuple[Integers, Integers]:
    """The rows and the columns of the entries of L, in their order among the extras."""
    rows, columns = np.tril_indices(n_random)
    return rows, columns


def factors_of(extras: Floats, n_random: int) -> Floats:
    """(K, q, q): each class's L."""
    factors = np.zeros((len(extras), n_random, n_random))
    factors[:, *triangle(n_random)] = extras[:, 1:]
    return factors


def _product(left: Floats, right: Floats) -> Floats:
    """Multiply each group's matrices (..., a, b, groups). With the groups last, this is far quicker than `@`."""
    return np.einsum("...abg,...bcg->...acg", left, right)


def _inverted(matrices: Floats) -> tuple[Floats, Floats]:
    """The inverses and log determinants of matrices (K, q, q, groups) with eigenvalues of at least 1."""
    inverses = matrices.copy()
    log_determinants = np.zeros(matrices[:, 0, 0].shape)
    for j in range(matrices.shape[1]):
        pivot = np.maximum(inverses[:, j, j], 1)
        log_determinants += np.log(pivot)
        column = inverses[:, :, j].copy()
        inverses[:, :, j] = 0
        inverses[:, j, j] = 1
        row = inverses[:, j] / pivot[:, None]
        inverses -= column[:, :, None] * row[:, None]
        inverses[:, j] = row
    return inverses, log_determinants


class RandomEffects:
    """Arrays have the classes first and the groups last."""

    def __init__(self, batch: Batch, coef: Floats, extras: Floats) -> None:
        assert batch.W is not None
        self.batch = batch
        self.Z = batch.A[:-1]
        self.counts, self.S, with_A = batch.random_products
        self.WZ = with_A[:, :-1]
        self.log_sigma = extras[:, :1]
        self.precision = np.exp(-2 * self.log_sigma)
        self.L = factors_of(extras, len(batch.W))
        L = self.L
        inner = np.einsum("kba,kbcg->kacg", L, np.einsum("bdg,kdc->kbcg", self.S, L)) + np.eye(len(batch.W))[..., None]
        inverses, self.log_determinants = _inverted(inner)
        self.B = np.einsum("kab,kbcg->kacg", L, np.einsum("kbdg,kcd->kbcg", inverses, L))
        marginal = batch.A[-1] - coef[:, 0] @ self.Z
        moments = with_A[:, -1] - np.einsum("kd,adg->kag", coef[:, 0], self.WZ)
        self.effects = np.einsum("kabg,kbg->kag", self.B, moments)
        self.residuals = marginal - np.einsum("kan,an->kn", batch.of_rows(self.effects), batch.W)
        self.squares = batch.of_units(marginal * self.residuals) * self.precision
        self.u = moments - np.einsum("abg,kbg->kag", self.S, self.effects)  # W'U⁻¹r

    @property
    def log_densities(self) -> Floats:
        return -self.counts * (self.log_sigma + HALF_LOG_TAU) - (self.log_determinants + self.squares) / 2

    @property
    def effect_covariances(self) -> Floats:
        """(K, q, q, groups): the posterior covariance of a group's `effects`, given its targets and class."""
        return self.B / self.precision[:, :, None, None]

    @cached_property
    def _P(self) -> Floats:
        """W'U⁻¹W."""
        return self.S - _product(self.S, _product(self.B, self.S))

    @cached_property
    def _by_covariance(self) -> Floats:
        """Twice each group's gradient by L L'."""
        return self.precision[:, :, None, None] * self.u[:, :, None] * self.u[:, None] - self._P

    def scores(self, mass: Floats) -> Floats:
        by_coef = self.batch.of_units(self.residuals[:, None] * self.Z) * self.precision[:, None]
        by_factor = np.einsum("kabg,kbc->kacg", self._by_covariance, self.L)[:, *triangle(self.L.shape[1])]
        return np.concatenate([by_coef, (self.squares - self.counts)[:, None], by_factor], axis=1)

    def derivatives(self, mass: Floats, exact: bool) -> tuple[Floats, Floats]:
        K, q = self.L.shape[:2]
        d = len(self.Z)
        rows, columns = triangle(q)
        row_mass = self.batch.row_mass(mass)
        precise = (mass * self.precision)[:, None, None]
        by_covariance = np.einsum("kg,kabg->kab", mass, self._by_covariance)
        by_coef = (row_mass * self.residuals) @ self.Z.T * self.precision
        squares = (mass * self.squares).sum(axis=1)
        gradient = np.column_stack([by_coef, squares - mass @ self.counts, (by_covariance @ self.L)[:, rows, columns]])

        # changes[k, a] is the derivative of L L' by entry a of L.
        half = np.eye(q)[rows][None, :, :, None] * self.L.swapaxes(1, 2)[:, columns, None, :]
        changes = half + half.swapaxes(2, 3)
        moved = changes.swapaxes(1, 2) @ self.u[:, None]
        shrunk = _product(self.B, self.WZ)
        solved = self.WZ - _product(self.S, shrunk)  # W'U⁻¹Z

        def summed(left: Floats, right: Floats) -> Floats:
            """Over the groups, of left'right times the mass and the precision."""
            return ((left * precise) @ right.swapaxes(2, 3)).sum(axis=1)

        flat = self._P.reshape(K, q * q, -1)
        pairs = ((flat * mass[:, None]) @ flat.swapaxes(1, 2)).reshape(K, q, q, q, q)
        traces = np.einsum("kaim,kbmi->kab", np.einsum("kijlm,kajl->kaim", pairs, changes), changes)
        curvatures = by_covariance[:, rows[:, None], rows] * (columns[:, None] == columns)
        upper = np.zeros((K, gradient.shape[1], gradient.shape[1]))
        upper[:, :d, :d] = weighted_grams(self.Z, row_mass * self.precision) - summed(self.WZ, shrunk)
        upper[:, :d, d] = 2 * by_coef
        upper[:, :d, d + 1 :] = summed(solved, moved)
        upper[:, d, d] = 2 * squares
        upper[:, d, d + 1 :] = summed(self.u[:, :, None], moved)[:, 0]
        upper[:, d + 1 :, d + 1 :] = summed(moved, _product(self._P, moved)) - traces / 2 - curvatures
        return gradient, np.triu(upper) + np.triu(upper, 1).swapaxes(1, 2)
