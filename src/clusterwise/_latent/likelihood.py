"""The likelihood of a mixture of regressions, and the E-step: the sums over rows that an M-step needs."""

import operator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_softmax

from clusterwise._core.compiled import weighted_posteriors
from clusterwise._core.types import Floats, Mask
from clusterwise._latent.batch import Batch
from clusterwise._latent.components import Component
from clusterwise._latent.components.choices import Choices
from clusterwise._latent.components.independent import IMPOSSIBLE, IndependentRows
from clusterwise._latent.components.random_effects import RandomEffects
from clusterwise._latent.families.base import Family
from clusterwise._latent.families.categorical import ConditionalLogit
from clusterwise._latent.families.continuous import HALF_LOG_TAU, Gaussian
from clusterwise._latent.kernels import LEAST_POSTERIOR, gaussian_pass, gaussian_scores
from clusterwise._latent.layout import Layout
from clusterwise._latent.prior import STRENGTH, Geometry
from clusterwise._parts.allocation.logit import logit_derivatives
from clusterwise._parts.grams import weighted_grams

_LEAST_SHARE = 1e-30  # a smaller posterior adds nothing to any sum


@dataclass(frozen=True)
class Sums:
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

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*map(operator.add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Likelihood:
    """`limits` (2, extras) bound the extras. `n_random` terms have random effects. The penalties apply to slopes.

    `weight_unit` is the weight that counts as one row.
    """

    family: Family
    layout: Layout
    limits: Floats
    terms: Geometry
    gate_terms: Geometry
    n_random: int = 0
    proportions: Floats | None = None
    ridge: float = 0.0
    lasso: float = 0.0
    weight_unit: float = 1.0

    @property
    def is_least_squares(self) -> bool:
        return type(self.family) is Gaussian and not self.n_random

    @property
    def is_exchangeable(self) -> bool:
        """Whether renumbering the classes leaves the model as it is."""
        return not self.layout.constraints and self.proportions is None

    @cached_property
    def is_unitless(self) -> Mask:
        """Which predictors lie on the scale of a log or of log odds."""
        return np.concatenate([[part.has_unitless_predictors] * part.n_predictors for part in self.family.parts])

    @cached_property
    def prior_precision(self) -> Floats:
        """Of one class's coefficients."""
        return np.kron(np.diag(self.is_unitless), self.terms.gram) * STRENGTH * self.weight_unit

    def gate_precision(self, n_classes: int) -> Floats:
        """Of the whole gate, about its mean over the classes. Constant weights cannot separate, and have none."""
        strength = STRENGTH * self.weight_unit if self.layout.n_gate > 1 else 0.0
        return np.kron(np.eye(n_classes) - 1 / n_classes, self.gate_terms.gram) * strength

    def penalty(self, parameters: Floats) -> float:
        """What the objective lacks of the log-likelihood."""
        layout = self.layout
        coef = parameters[:, : layout.n_coef]
        penalty = 0.0 if self.is_least_squares else np.vdot(coef @ self.prior_precision, coef) / 2
        if layout.n_gate > 1:
            gate = parameters[:, -layout.n_gate :].ravel()
            penalty += gate @ self.gate_precision(len(parameters)) @ gate / 2
        if self.ridge or self.lasso:
            slopes = self.free_slopes(parameters)
            penalty += self.ridge / 2 * slopes @ slopes + self.lasso * np.abs(slopes).sum()
        return float(penalty)

    def free_slopes(self, parameters: Floats) -> Floats:
        """Those that classes share, once."""
        numbers = self.layout.numbers(len(parameters))[:, : self.layout.n_coef][:, self.layout.is_slope]
        slopes = parameters[:, : self.layout.n_coef][:, self.layout.is_slope]
        return slopes.ravel()[np.unique(numbers, return_index=True)[1]]

    def at_limit(self, parameters: Floats) -> Mask:
        """(K, extras)."""
        extras = self.layout.unpack(parameters)[1]
        return (extras <= self.limits[0] + 1e-9) | (extras >= self.limits[1] - 1e-9)

    def component(self, batch: Batch, parameters: Floats) -> Component:
        coef, extras, _ = self.layout.unpack(parameters)
        extras = np.clip(extras, *self.limits)
        if self.n_random:
            return RandomEffects(batch, coef, extras)
        if isinstance(self.family, ConditionalLogit):
            return Choices(batch, coef)
        return IndependentRows(self.family, batch, coef, extras)

    def log_priors(self, G: Floats, parameters: Floats) -> Floats:
        """(K, units), or (K, 1) without concomitant terms."""
        gate = parameters[:, -self.layout.n_gate :]
        return gate - np.logaddexp.reduce(gate) if self.layout.n_gate == 1 else log_softmax(gate @ G.T, axis=0)

    def log_joint(self, batch: Batch, parameters: Floats, component: Component | None = None) -> Floats:
        """(K, units)."""
        component = component or self.component(batch, parameters)
        scores = component.log_densities + self.log_priors(batch.G, parameters)
        if batch.known is not None:
            scores[(batch.known >= 0) & (batch.known != np.arange(len(scores))[:, None])] = -(IMPOSSIBLE**2)
        return np.ascontiguousarray(scores)

    def as_contrasts(self, batch: Batch, parameters: Floats) -> tuple[Floats, Floats] | None:
        """The arguments of the Gaussian kernels, where the model is plain enough for them."""
        is_plain = batch.starts is None and batch.known is None and self.layout.n_gate == 1
        if not (is_plain and self.is_least_squares and self.layout.n_predictors == 1):
            return None
        log_sigma = np.minimum(np.maximum(parameters[:, -2], self.limits[0]), self.limits[1])
        contrasts = -parameters[:, :-1]
        contrasts[:, -1] = 1
        biases = self.log_priors(batch.G, parameters)[:, 0] - log_sigma - HALF_LOG_TAU
        return np.ascontiguousarray(contrasts * np.exp(-log_sigma)[:, None]), biases

    def _scores(self, batch: Batch, parameters: Floats, component: Component | None = None) -> Floats:
        if plain := self.as_contrasts(batch, parameters):
            return gaussian_scores(batch.A, 0, len(batch), *plain)
        return self.log_joint(batch, parameters, component)

    def posteriors(self, batch: Batch, parameters: Floats, component: Component | None = None) -> Floats:
        """(K, units)."""
        scores = self._scores(batch, parameters, component)
        weighted_posteriors(scores, np.ones(scores.shape[1]))
        scores *= scores > LEAST_POSTERIOR
        return scores

    def log_likelihood(self, batch: Batch, parameters: Floats) -> float:
        return weighted_posteriors(self._scores(batch, parameters), batch.unit_weight)

    def log_likelihood_and_posteriors(self, batch: Batch, parameters: Floats) -> tuple[float, Floats]:
        scores = self._scores(batch, parameters)
        return weighted_posteriors(scores, batch.unit_weight), scores / batch.unit_weight

    def expected(self, batch: Batch, parameters: Floats, algorithm: str, rng: np.random.Generator | None) -> Sums:
        """The E-step. Classification and stochastic EM differ only in how posteriors become shares."""
        if algorithm == "em" and (plain := self.as_contrasts(batch, parameters)):
            log_likelihood, masses, grams = gaussian_pass(batch.A, batch.weight, *plain)
            return Sums(log_likelihood, masses, masses, grams)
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
        return self.sums(batch, parameters, shares, log_likelihood, component)

    def sums(
        self,
        batch: Batch,
        parameters: Floats,
        shares: Floats,
        log_likelihood: float = 0.0,
        component: Component | None = None,
    ) -> Sums:
        """For given `shares` (K, units) of the units in the classes."""
        mass = np.where(shares > _LEAST_SHARE, shares * batch.unit_weight, 0.0)
        row_mass = batch.row_mass(mass)
        parts: dict[str, Floats] = {}
        if self.layout.n_gate > 1:
            gate = parameters[:, -self.layout.n_gate :]
            _, parts["gate_gradient"], parts["gate_curvature"] = logit_derivatives(
                batch.G, mass.T.copy(), gate.T.copy()
            )
        if self.is_least_squares:
            parts["grams"] = weighted_grams(batch.A, row_mass)
        else:
            component = component or self.component(batch, parameters)
            parts["gradient"], parts["curvature"] = component.derivatives(mass, exact=False)
        return Sums(log_likelihood, mass.sum(axis=1), row_mass.sum(axis=1), **parts)
