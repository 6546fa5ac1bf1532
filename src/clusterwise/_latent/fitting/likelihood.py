"""The likelihood of a mixture of regressions, and the E-step: the sums over rows that an M-step needs."""

import operator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import hadamard
from scipy.special import log_softmax, roots_hermitenorm

from clusterwise._core.compiled import weighted_posteriors
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._latent.components import Component
from clusterwise._latent.components.independent import (
    IMPOSSIBLE,
    Answers,
    Choices,
    IndependentRows,
    ItemStack,
    log_mixture_density,
    stacks_of,
)
from clusterwise._latent.components.random_effects import RandomEffects
from clusterwise._latent.design.batch import Batch
from clusterwise._latent.design.layout import ParameterLayout
from clusterwise._latent.families.base import Family
from clusterwise._latent.families.categorical import ConditionalLogit
from clusterwise._latent.families.continuous import HALF_LOG_TAU, Gaussian
from clusterwise._latent.families.joint import without_skipped
from clusterwise._latent.fitting.kernels import LEAST_POSTERIOR, gaussian_pass, gaussian_scores
from clusterwise._latent.fitting.shrinkage import ShrunkenLevels
from clusterwise._parts.allocation.logit import logit_derivatives

# A weak prior keeps separated coefficients finite. It is Zellner's g-prior on logs and log odds, so it does not depend
# on the coding of the terms. With this precision, an estimate from 100 rows moves by about a millionth of itself.
_PRIOR_PRECISION = 1e-4
_NODES = 9  # of Gauss-Hermite quadrature, which then reaches beyond four standard deviations


@dataclass(frozen=True)
class Geometry:
    """The mean cross-products of scaled terms, and the `jumps` between the values of two-valued ones (else 0)."""

    gram: Floats
    jumps: Floats

    @classmethod
    def of(cls, A: Floats, weight: Floats) -> "Geometry":
        """A is (terms, n)."""
        low = A.min(axis=1, keepdims=True)
        high = A.max(axis=1, keepdims=True)
        has_two_values = ((low == A) | (high == A)).all(axis=1)
        return cls(A * weight @ A.T / weight.sum(), np.where(has_two_values, (high - low)[:, 0], 0.0))

    @property
    def reach(self) -> Floats:
        """What a coefficient of 1 adds between a term's two values, or else per standard deviation."""
        return np.where(self.jumps > 0, self.jumps, 1.0)

    def sizes(self, coef: Floats) -> Floats:
        """How far coefficients (..., terms) move a predictor: as a root mean square, or on a rare level's rows."""
        overall = np.sqrt(np.abs((coef @ self.gram * coef).sum(axis=-1)))
        return np.maximum(overall, np.abs(coef * self.jumps).max(axis=-1))


@dataclass(frozen=True)
class ExpectedSums:
    """The log-likelihood and, per class, the weight of its units and of its rows.

    Least squares needs only the `grams` of A. Any other component gives its `gradient` and `curvature`.
    """

    log_likelihood: float
    units: Floats
    rows: Floats
    grams: Any = 0.0
    gradient: Any = 0.0
    curvature: Any = 0.0
    gate_gradient: Any = 0.0
    gate_curvature: Any = 0.0

    def __add__(self, other: "ExpectedSums") -> "ExpectedSums":
        return ExpectedSums(*map(operator.add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Likelihood:
    """`limits` (2, extras) bound the extras. `n_random` terms have random effects. The penalties apply to slopes.

    `weight_unit` is the design effect of any sampling weights. The effects of `shrunken` levels are integrated out.
    """

    family: Family
    layout: ParameterLayout
    limits: Floats
    terms: Geometry
    gate_terms: Geometry
    n_random: int = 0
    proportions: Floats | None = None
    ridge: float = 0.0
    lasso: float = 0.0
    weight_unit: float = 1.0
    shrunken: tuple[ShrunkenLevels, ...] = ()

    @property
    def is_least_squares(self) -> bool:
        return type(self.family) is Gaussian and not self.n_random

    @property
    def is_exchangeable(self) -> bool:
        """Whether renumbering the classes leaves the model as it is."""
        return not self.layout.constraints and self.proportions is None

    @property
    def is_penalised(self) -> bool:
        return bool(self.ridge or self.lasso)

    @cached_property
    def is_unitless(self) -> Mask:
        """Which predictors lie on the scale of a log or of log odds."""
        return np.concatenate([[part.has_unitless_predictors] * part.n_predictors for part in self.family.parts])

    @cached_property
    def item_stacks(self) -> tuple[ItemStack, ...]:
        """Empty unless this is a model of categorical items without inputs."""
        return () if self.layout.is_slope.any() else stacks_of(self.family)

    @cached_property
    def prior_precision(self) -> Floats:
        """The weak prior's precision matrix for one class's coefficients."""
        return np.kron(np.diag(self.is_unitless), self.terms.gram) * _PRIOR_PRECISION * self.weight_unit

    def gate_precision(self, n_classes: int) -> Floats:
        """The same for the gate, centred over the classes. Constant weights cannot separate, and have no prior."""
        strength = _PRIOR_PRECISION * self.weight_unit if self.layout.n_gate > 1 else 0.0
        return np.kron(np.eye(n_classes) - 1 / n_classes, self.gate_terms.gram) * strength

    def penalty(self, parameters: Floats) -> float:
        """The log-likelihood minus the objective."""
        layout = self.layout
        coef = parameters[:, : layout.n_coef]
        penalty = 0.0 if self.is_least_squares else np.vdot(coef @ self.prior_precision, coef) / 2
        if layout.n_gate > 1:
            gate = parameters[:, -layout.n_gate :].ravel()
            penalty += gate @ self.gate_precision(len(parameters)) @ gate / 2
        if self.is_penalised:
            numbers = layout.numbers(len(parameters))[:, : layout.n_coef][:, layout.is_slope]
            slopes = coef[:, layout.is_slope].ravel()[np.unique(numbers, return_index=True)[1]]  # a shared one once
            penalty += self.ridge / 2 * slopes @ slopes + self.lasso * np.abs(slopes).sum()
        return float(penalty) + self.divergence(parameters)

    def divergence(self, parameters: Floats) -> float:
        """The Kullback-Leibler term that shrunken effects subtract in the variational bound."""
        return self.weight_unit * sum(each.divergence(self.layout.unpack(parameters)[0][0]) for each in self.shrunken)

    def level_prior(self, coef: Floats) -> tuple[Floats, Floats]:
        """Each class's share of the gradient and the curvature that shrunken effects add. `coef` is (K, any)."""
        gradient = np.zeros((self.layout.n_predictors, self.layout.n_terms))
        for each in self.shrunken:
            gradient[: len(each.variances), each.terms] = each.gradient(coef[0].reshape(gradient.shape))
        share = self.weight_unit / len(coef)
        return share * gradient.ravel(), share * self._level_precision

    @cached_property
    def _level_precision(self) -> Floats:
        precision = np.zeros((self.layout.n_predictors, self.layout.n_terms) * 2)
        for each in self.shrunken:
            for m, variance in enumerate(each.variances):
                precision[m, each.terms[:, None], m, each.terms] = each.centring / variance
        return precision.reshape(self.layout.n_coef, -1)

    def cells(self, X: Floats) -> tuple[Integers, ...]:
        return tuple(each.cells(X) for each in self.shrunken)

    def _level_moments(self, cells: tuple[Integers, ...], is_new: bool = False) -> Floats:
        """(2, predictors, n): the posterior variance of each row's shrunken effects, and their mean correction."""
        pairs = zip(self.shrunken, cells, strict=True)
        return np.sum([each.moments(at, is_new) for each, at in pairs], axis=0)

    @cached_property
    def _signs(self) -> Floats:
        """(points, predictors, 1), with means of 0 and no correlation."""
        M = self.family.n_mean_predictors
        return np.asarray(hadamard(2 ** M.bit_length())[:, 1 : M + 1, None], dtype=float)

    def predictive(self, theta: list[Floats], cells: tuple[Integers, ...]) -> list[tuple[float, list[Floats]]]:
        """The predictive distribution of new rows, as quadrature nodes of `theta` over their levels' effects."""
        if not cells:
            return [(1.0, theta)]
        variances, corrections = self._level_moments(cells, is_new=True)
        M = len(variances)
        if self.is_least_squares:
            return [(1.0, [*theta[:M], *(0.5 * np.log(np.exp(2 * theta[M + m]) + variances[m]) for m in range(M))])]
        nodes, weights = roots_hermitenorm(_NODES)
        directions = self._signs[: 1 if M == 1 else None] * np.sqrt(variances)  # the nodes are symmetric
        return [
            (weight, [*map(np.add, theta, node * direction - corrections), *theta[M:]])
            for node, weight in zip(nodes, weights / weights.sum() / len(directions), strict=True)
            for direction in directions
        ]

    def within_limits(self, extras: Floats) -> Floats:
        return np.minimum(np.maximum(extras, self.limits[0]), self.limits[1])  # quicker than clip for so few

    def at_limit(self, parameters: Floats) -> Mask:
        """(K, extras)."""
        extras = self.layout.unpack(parameters)[1]
        return (extras <= self.limits[0] + 1e-9) | (extras >= self.limits[1] - 1e-9)

    def component(self, batch: Batch, parameters: Floats) -> Component:
        coef, extras, _ = self.layout.unpack(parameters)
        if self.n_random:
            return RandomEffects(batch, coef, self.within_limits(extras))
        if isinstance(self.family, ConditionalLogit):
            return Choices(batch, coef)
        if batch.answers is not None:
            return Answers(self.item_stacks, batch, np.hstack([coef[:, :, 0], self.within_limits(extras)]))
        return self.independent_rows(batch, parameters)

    def independent_rows(self, batch: Batch, parameters: Floats) -> IndependentRows:
        coef, extras, _ = self.layout.unpack(parameters)
        shifts = None
        if batch.cells:  # sigma points with the effects' posterior mean and covariance, which integrate a cubic exactly
            variances, corrections = self._level_moments(batch.cells)
            shifts = self._signs * np.sqrt(variances) - corrections
        return IndependentRows(self.family, batch, coef, self.within_limits(extras), shifts)

    def log_priors(self, G: Floats, parameters: Floats) -> Floats:
        """(K, units), or (K, 1) without concomitant terms."""
        gate = parameters[:, -self.layout.n_gate :]
        return gate - np.logaddexp.reduce(gate) if self.layout.n_gate == 1 else log_softmax(gate @ G.T, axis=0)

    def log_joint(self, batch: Batch, parameters: Floats, component: Component | None = None) -> Floats:
        """(K, units)."""
        return self._joint(batch, parameters, (component or self.component(batch, parameters)).log_densities)

    def _joint(self, batch: Batch, parameters: Floats, log_densities: Floats) -> Floats:
        scores = log_densities + self.log_priors(batch.G, parameters)
        if batch.known is not None:
            scores[(batch.known >= 0) & (batch.known != np.arange(len(scores))[:, None])] = -(IMPOSSIBLE**2)
        return np.ascontiguousarray(scores)

    def as_contrasts(self, batch: Batch, parameters: Floats) -> tuple[Floats, Floats] | None:
        """The arguments of the Gaussian kernels, where the model is plain enough for them."""
        is_plain = batch.starts is None and batch.known is None and self.layout.n_gate == 1 and not batch.cells
        if not (is_plain and self.is_least_squares and self.layout.n_predictors == 1):
            return None
        log_sigma = self.within_limits(parameters[:, -2])
        contrasts = -parameters[:, :-1]
        contrasts[:, -1] = 1
        biases = self.log_priors(batch.G, parameters)[:, 0] - log_sigma - HALF_LOG_TAU
        return np.ascontiguousarray(contrasts * np.exp(-log_sigma)[:, None]), biases

    def scores(self, batch: Batch, parameters: Floats, component: Component | None = None) -> Floats:
        if plain := self.as_contrasts(batch, parameters):
            return gaussian_scores(batch.A, 0, len(batch), *plain)
        return self.log_joint(batch, parameters, component)

    def posteriors(self, batch: Batch, parameters: Floats, component: Component | None = None) -> Floats:
        """(K, units)."""
        scores = self.scores(batch, parameters, component)
        weighted_posteriors(scores, np.ones(scores.shape[1]))
        scores *= scores > LEAST_POSTERIOR
        return scores

    def log_likelihood(self, batch: Batch, parameters: Floats) -> float:
        return weighted_posteriors(self.scores(batch, parameters), batch.unit_weight)

    def held_out_log_likelihood(self, batch: Batch, parameters: Floats) -> float:
        """The log-likelihood of rows that took no part in estimating any shrunken effects."""
        if not batch.cells:
            return self.log_likelihood(batch, parameters)
        (theta,) = self.independent_rows(replace(batch, cells=()), parameters).points
        family = without_skipped(self.family, batch.answered)
        by_row = log_mixture_density(family, batch.y, self.predictive(theta, batch.cells))
        return weighted_posteriors(self._joint(batch, parameters, batch.of_units(by_row)), batch.unit_weight)

    def expected(
        self, batch: Batch, parameters: Floats, algorithm: str, rng: np.random.Generator | None
    ) -> ExpectedSums:
        """The E-step. Classification and stochastic EM differ only in how posteriors become shares."""
        if algorithm == "em" and (plain := self.as_contrasts(batch, parameters)):
            log_likelihood, masses, grams = gaussian_pass(batch.A, batch.weight, *plain)
            return ExpectedSums(log_likelihood, masses, masses, grams)
        component = self.component(batch, parameters)
        scores = self.log_joint(batch, parameters, component)
        one_class_each = np.eye(len(scores))
        if algorithm == "cem":
            log_likelihood = float(batch.unit_weight @ scores.max(axis=0))
            shares = one_class_each[:, scores.argmax(axis=0)]
        elif algorithm == "sem" and rng is not None:
            shares = one_class_each[:, (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)]
            log_likelihood = weighted_posteriors(scores, batch.unit_weight)
        else:
            log_likelihood = weighted_posteriors(scores, batch.unit_weight)
            shares = scores / batch.unit_weight
        return replace(self.sums(batch, parameters, shares, component), log_likelihood=log_likelihood)

    def sums(
        self, batch: Batch, parameters: Floats, shares: Floats, component: Component | None = None
    ) -> ExpectedSums:
        """For given `shares` (K, units) of the units in the classes. The log-likelihood is left at 0."""
        mass = np.where(shares > LEAST_POSTERIOR, shares * batch.unit_weight, 0.0)
        row_mass = batch.row_mass(mass)
        parts: dict[str, Floats] = {}
        if self.layout.n_gate > 1:
            gate = parameters[:, -self.layout.n_gate :].T.copy()
            _, parts["gate_gradient"], parts["gate_curvature"] = logit_derivatives(batch.G, mass.T.copy(), gate)
        if self.is_least_squares:
            parts["grams"] = batch.grams(row_mass, len(batch.A))
            if batch.cells:  # an effect's posterior variance adds to each squared error
                targets = np.arange(self.layout.n_terms, len(batch.A))
                variances = self._level_moments(batch.cells)[0] * (1.0 if batch.answered is None else batch.answered)
                parts["grams"][:, targets, targets] += row_mass @ variances.T
            if batch.answered is not None:
                self._expect_skipped(parts["grams"], batch, parameters, row_mass)
        else:
            component = component or self.component(batch, parameters)
            parts["gradient"], parts["curvature"] = component.derivatives(mass, exact=False)
        return ExpectedSums(0.0, mass.sum(axis=1), row_mass.sum(axis=1), **parts)

    def _expect_skipped(self, grams: Floats, batch: Batch, parameters: Floats, row_mass: Floats) -> None:
        """Replace each placeholder's cross-products by their expectation in each class, in place."""
        assert batch.answered is not None
        coef, log_sigma, _ = self.layout.unpack(parameters)
        d = self.layout.n_terms
        for t, answered in enumerate(batch.answered):
            Z = batch.A[:d, ~answered]
            placeholders = batch.A[d + t, ~answered]
            mass = row_mass[:, ~answered]
            means = coef[:, t] @ Z
            grams[:, d + t, :d] += (mass * (means - placeholders)) @ Z.T
            grams[:, :d, d + t] = grams[:, d + t, :d]
            grams[:, d + t, d + t] += (mass * (means**2 + np.exp(2 * log_sigma[:, [t]]) - placeholders**2)).sum(axis=1)
