"""The two steps of EM for a mixture of generalised linear models."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Protocol

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._latent.families import Gaussian
from clusterwise._latent.kernels import lasso
from clusterwise._latent.likelihood import Batch, Likelihood, Sums

ALGORITHMS = ("em", "cem", "sem")
_JITTER = 1e-11  # of the curvature: it settles the coefficients that a class's rows leave open


class Source(Protocol):
    def total(self, function: Callable[[Batch], Any]) -> Any:
        """The sum of the function over all the batches."""


@dataclass(frozen=True)
class InMemory:
    batches: Sequence[Batch]

    def total(self, function: Callable[[Batch], Any]) -> Any:
        return reduce(operator.add, map(function, self.batches))


@dataclass(frozen=True)
class MixtureProblem:
    likelihood: Likelihood
    source: Source
    algorithm: str = "em"
    rng: np.random.Generator | None = None

    def expect(self, parameters: Floats) -> tuple[float, tuple[Floats, Sums]]:
        expected = partial(self.likelihood.expected, parameters=parameters, algorithm=self.algorithm, rng=self.rng)
        sums = self.source.total(expected)
        return float(sums.objective) - self.likelihood.penalty(parameters), (parameters, sums)

    def maximise(self, statistics: tuple[Floats, Sums]) -> Floats:
        """Exact for the Gaussian family and for class weights, and one Newton step for the rest."""
        parameters, sums = statistics
        likelihood = self.likelihood
        _, extras, gate = likelihood.unpack(parameters)
        extras = np.clip(extras, *likelihood.limits)
        flat = parameters[:, : likelihood.n_coef]
        if isinstance(likelihood.family, Gaussian):
            flat, extras = self._gaussian(flat, extras, sums)
        else:
            flat = self._solve(sums.matrix, sums.gradient + (sums.matrix @ flat[:, :, None])[:, :, 0], flat)
            step = self._pooled(sums.extra_gradient) / (np.abs(self._pooled(sums.extra_curvature)) + 1e-12)
            extras = extras + np.clip(step, -1, 1)
        return np.hstack([flat, np.clip(extras, *likelihood.limits), self._gate(gate, sums)])

    def _pooled(self, values: Floats) -> Floats:
        return np.broadcast_to(values.sum(axis=0), values.shape) if self.likelihood.equal_extras else values

    def _gaussian(self, flat: Floats, log_sigma: Floats, sums: Sums) -> tuple[Floats, Floats]:
        K, q = log_sigma.shape
        d = self.likelihood.n_terms
        inputs = sums.matrix[:, :d, :d]
        cross = sums.matrix[:, d:, :d]
        precision = np.exp(-2 * log_sigma)
        matrix = (precision[:, :, None] * np.eye(q))[:, :, None, :, None] * inputs[:, None, :, None, :]
        flat = self._solve(matrix.reshape(K, q * d, -1), (cross * precision[:, :, None]).reshape(K, -1), flat)
        coef = flat.reshape(K, q, d)
        errors = sums.matrix.diagonal(axis1=1, axis2=2)[:, d:] + ((coef @ inputs - 2 * cross) * coef).sum(axis=2)
        variances = self._pooled(np.maximum(errors, 0) + 1e-200) / self._pooled(sums.rows[:, None] + 1e-200)
        return flat, 0.5 * np.log(variances)

    def _solve(self, matrix: Floats, moments: Floats, start: Floats) -> Any:
        """The coefficients that maximise each class's quadratic, less the penalties."""
        likelihood = self.likelihood
        slope = self.likelihood.is_slope
        each = np.arange(matrix.shape[1])
        matrix, moments = (own.copy() if np.isfinite(own).all() else np.nan_to_num(own) for own in (matrix, moments))
        diagonal = np.einsum("kjj->kj", matrix)  # a view
        diagonal += (_JITTER * diagonal.mean(axis=1, keepdims=True) + 1e-12) * (1e-3 + slope)
        for k, j in likelihood.dropped:
            held = each[j :: likelihood.n_terms]
            matrix[k, held] = 0
            matrix[k, :, held] = 0
            matrix[k, held, held] = 1
            moments[k, held] = 0
        if not (likelihood.n_shared or likelihood.lasso):
            diagonal += likelihood.ridge * slope
            return np.linalg.solve(matrix, moments[:, :, None])[:, :, 0]
        numbers = likelihood.free(len(matrix))[:, : likelihood.n_coef]
        _, first, numbers = np.unique(numbers, return_index=True, return_inverse=True)
        joint = np.zeros((len(first),) * 2)
        right = np.zeros(len(first))
        slopes = np.tile(slope, len(matrix))[first]
        for own, block, moment in zip(numbers.reshape(start.shape), matrix, moments, strict=True):
            joint[np.ix_(own, own)] += block
            right[own] += moment
        joint += np.diag(likelihood.ridge * slopes)
        if likelihood.lasso:
            return lasso(joint, right, likelihood.lasso * slopes, start.ravel()[first])[numbers].reshape(start.shape)
        return np.linalg.solve(joint, right)[numbers].reshape(start.shape)

    def _gate(self, gate: Floats, sums: Sums) -> Floats:
        if self.likelihood.proportions is not None:
            return np.log(self.likelihood.proportions)[:, None]
        if self.likelihood.n_gate == 1:
            return np.log(sums.units / sums.units.sum() + 1e-12)[:, None]
        damping = 1e-9 * sums.units.sum() * np.eye(gate.size)
        step = np.linalg.solve(sums.gate_information + damping, sums.gate_gradient.ravel()).reshape(gate.shape)
        return gate + step / max(np.abs(step).max() / 4, 1)
