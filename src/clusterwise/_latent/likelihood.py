"""The likelihood of a mixture of generalised linear models, and the sums over rows that its EM needs.

The parameters are one array with a row per class: each predictor's coefficients, the family's extras, and the
weights of the gate.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_softmax

from clusterwise._core.compiled import weighted_posteriors
from clusterwise._core.types import Floats, Integers
from clusterwise._latent.families import Gaussian
from clusterwise._latent.family import Family
from clusterwise._latent.kernels import gaussian_pass, gaussian_scores
from clusterwise._parts.allocation.logit import logit_derivatives
from clusterwise._parts.grams import weighted_grams

_IMPOSSIBLE = -1e100


@dataclass(frozen=True)
class Batch:
    """Some rows, which lie along the last axis. A unit is a row, or the run of rows from one of `starts` on.

    `A` holds the terms and, for the Gaussian family, the targets less the offset below them. `G` (units, c) ends
    in a column of ones. `known` is a unit's class, or -1.
    """

    A: Floats
    y: Floats
    offset: Floats | float
    weight: Floats
    G: Floats
    starts: Integers | None = None
    known: Integers | None = None

    def __getitem__(self, rows: slice) -> "Batch":
        """Only where each row is a unit."""
        offset = self.offset if isinstance(self.offset, float) else self.offset[rows]
        known = self.known
        return Batch(
            self.A[:, rows].copy(),
            self.y[..., rows],
            offset,
            self.weight[rows],
            self.G[rows],
            None,
            None if known is None else known[rows],
        )

    @property
    def unit_weight(self) -> Floats:
        """In a group, a row's weight counts copies of the row and not of the group."""
        return self.weight if self.starts is None else np.ones(len(self.starts))

    def of_units(self, values: Floats) -> Floats:
        return values if self.starts is None else np.add.reduceat(values * self.weight, self.starts, axis=-1)

    def of_rows(self, values: Floats) -> Floats:
        return (
            values if self.starts is None else np.repeat(values, np.diff(self.starts, append=len(self.weight)), axis=-1)
        )


@dataclass(frozen=True)
class Sums:
    """Per class. The Gaussian family needs only `matrix`, the cross-products of A; for others it is the curvature."""

    objective: float
    units: Floats
    rows: Floats
    matrix: Floats
    gradient: Any = 0.0
    extra_gradient: Any = 0.0
    extra_curvature: Any = 0.0
    gate_gradient: Any = 0.0
    gate_information: Any = 0.0

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


@dataclass(frozen=True)
class Likelihood:
    """Of `n_terms`, an intercept comes first and the `n_shared` that all classes share come last.

    `limits` (2, extras) bound the extras. The penalties apply to slopes. A `dropped` class and term is held at 0.
    """

    family: Family
    n_terms: int
    n_shared: int
    n_gate: int
    has_intercept: bool
    limits: Floats
    equal_extras: bool = False
    proportions: Floats | None = None
    ridge: float = 0.0
    lasso: float = 0.0
    dropped: tuple[tuple[int, int], ...] = ()

    @property
    def n_coef(self) -> int:
        return self.family.n_predictors * self.n_terms

    @cached_property
    def is_slope(self) -> np.ndarray:
        return np.tile(np.arange(self.n_terms) >= self.has_intercept, self.family.n_predictors)

    def unpack(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """Views of the coefficients (K, predictors, terms), the extras (K, s) and the gate (K, c)."""
        coef = parameters[:, : self.n_coef].reshape(len(parameters), -1, self.n_terms)
        return coef, parameters[:, self.n_coef : -self.n_gate], parameters[:, -self.n_gate :]

    def free(self, n_classes: int) -> Integers:
        """For each entry of the parameters, the number of the free parameter that it is, or -1."""
        width = self.n_coef + len(self.family.extras) + self.n_gate
        numbers = np.arange(n_classes * width).reshape(n_classes, width)
        tied = np.zeros(width, dtype=bool)
        tied[: self.n_coef] = np.tile(np.arange(self.n_terms) >= self.n_terms - self.n_shared, self.family.n_predictors)
        tied[self.n_coef : -self.n_gate] = self.equal_extras
        numbers[:, tied] = numbers[0, tied]
        numbers[: 1 if self.proportions is None else None, -self.n_gate :] = -1
        return np.unique(numbers, return_inverse=True)[1].reshape(numbers.shape) - 1

    def penalty(self, parameters: Floats) -> float:
        if not (self.ridge or self.lasso):
            return 0.0
        numbers = self.free(len(parameters))[:, : self.n_coef][:, self.is_slope]
        slopes = parameters[:, : self.n_coef][:, self.is_slope].ravel()[np.unique(numbers, return_index=True)[1]]
        return float(self.ridge / 2 * slopes @ slopes + self.lasso * np.abs(slopes).sum())

    def theta(self, Z: Floats, offset: Floats | float, parameters: Floats) -> list[Floats]:
        """The family's parameters, each (K, n) or (K, 1), for the terms Z (terms or more, n)."""
        coef, extras, _ = self.unpack(parameters)
        predictors = [each @ Z[: self.n_terms] + offset for each in coef.swapaxes(0, 1)]
        return [*predictors, *np.clip(extras, *self.limits).T[:, :, None]]

    def log_priors(self, G: Floats, parameters: Floats) -> Floats:
        gate = parameters[:, -self.n_gate :]
        return gate - np.logaddexp.reduce(gate) if self.n_gate == 1 else log_softmax(gate @ G.T, axis=0)

    def log_densities(self, batch: Batch, theta: list[Floats]) -> Floats:
        """(K, units)."""
        with np.errstate(all="ignore"):
            return batch.of_units(np.fmax(self.family.log_density(batch.y, *theta), _IMPOSSIBLE))

    def log_joint(self, batch: Batch, parameters: Floats, theta: list[Floats] | None = None) -> Floats:
        """(K, units)."""
        theta = theta or self.theta(batch.A, batch.offset, parameters)
        scores = self.log_densities(batch, theta) + self.log_priors(batch.G, parameters)
        if batch.known is not None:
            scores[(batch.known >= 0) & (batch.known != np.arange(len(scores))[:, None])] = 1e100 * _IMPOSSIBLE
        return np.ascontiguousarray(scores)

    def _as_contrasts(self, batch: Batch, parameters: Floats) -> tuple[Floats, Floats] | None:
        """The arguments of the Gaussian kernels, where the model is plain enough for them."""
        if batch.starts is not None or batch.known is not None or self.n_gate > 1 or self.family != Gaussian(1):
            return None
        log_sigma = parameters[:, -2].clip(*self.limits)
        contrasts = -parameters[:, :-1]
        contrasts[:, -1] = 1
        biases = self.log_priors(batch.G, parameters)[:, 0] - log_sigma - 0.5 * np.log(2 * np.pi)
        return np.ascontiguousarray(contrasts * np.exp(-log_sigma)[:, None]), biases

    def posteriors(self, batch: Batch, parameters: Floats) -> Floats:
        """(K, units)."""
        if plain := self._as_contrasts(batch, parameters):
            scores = gaussian_scores(batch.A, 0, len(batch.weight), *plain)
        else:
            scores = self.log_joint(batch, parameters)
        weighted_posteriors(scores, np.ones(scores.shape[1]))
        scores *= scores > 1e-80
        return scores

    def expected(self, batch: Batch, parameters: Floats, algorithm: str, rng: np.random.Generator | None) -> Sums:
        """The E-step. Classification and stochastic EM differ only in how posteriors become weights."""
        if algorithm == "em" and (plain := self._as_contrasts(batch, parameters)):
            objective, masses, grams = gaussian_pass(batch.A, batch.weight, *plain)
            return Sums(objective, masses, masses, grams)
        theta = self.theta(batch.A, batch.offset, parameters)
        scores = self.log_joint(batch, parameters, theta)
        weight = batch.unit_weight
        if algorithm == "cem":
            objective = weight @ scores.max(axis=0)
            scores = np.eye(len(scores))[:, scores.argmax(axis=0)]
        else:
            drawn = (
                None if algorithm == "em" or rng is None else (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)
            )
            objective = weighted_posteriors(scores, weight)
            scores = scores / weight if drawn is None else np.eye(len(scores))[:, drawn]
        return self.sums(batch, parameters, scores, objective, theta)

    def sums(
        self,
        batch: Batch,
        parameters: Floats,
        shares: Floats,
        objective: float = 0.0,
        theta: list[Floats] | None = None,
    ) -> Sums:
        """For given `shares` (K, units) of the units in the classes."""
        units = shares * batch.unit_weight
        mass = np.ascontiguousarray(batch.of_rows(shares * (shares > 1e-30)) * batch.weight)
        gate: tuple[Any, ...] = 0.0, 0.0
        if self.n_gate > 1:
            gate = logit_derivatives(batch.G, units.T.copy(), parameters[:, -self.n_gate :].T.copy())[1:]
        if isinstance(self.family, Gaussian):
            return Sums(objective, units.sum(axis=1), mass.sum(axis=1), weighted_grams(batch.A, mass), 0, 0, 0, *gate)
        K, m = (len(mass), self.family.n_predictors)
        d = self.n_terms
        with np.errstate(all="ignore"):
            first, second = self.family.derivatives(batch.y, *(theta or self.theta(batch.A, batch.offset, parameters)))

            def weighted(values: Any) -> Floats:
                return np.where(mass > 0, mass * values, 0.0)

            matrix = np.zeros((K, m, d, m, d))
            for i, j in (pair for pair in second if pair[1] < m):
                # A row that bends the wrong way, as a far outlier of Student's t does, counts as flat.
                curvature = np.maximum(weighted(-second[i, j]), 0 if i == j else -np.inf)
                matrix[:, i, :, j] = matrix[:, j, :, i] = weighted_grams(batch.A, curvature)
            gradient = np.hstack([weighted(each) @ batch.A.T for each in first[:m]])
            extras = [[weighted(each).sum(axis=1) for each in (first[i], -second[i, i])] for i in range(m, len(first))]
        pull, bend = np.array(extras).reshape(-1, 2, K).transpose(1, 2, 0)
        return Sums(
            objective, units.sum(axis=1), mass.sum(axis=1), matrix.reshape(K, m * d, -1), gradient, pull, bend, *gate
        )
