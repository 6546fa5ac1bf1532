"""The E-step and M-step for a mixture of regressions, and the safeguarded and accelerated steps built on them."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from clusterwise._core.types import Floats, Integers
from clusterwise._latent.components.random_effects import factors_of, triangle
from clusterwise._latent.design.batch import BatchSource
from clusterwise._latent.design.layout import FIXED, RANK_TOLERANCE
from clusterwise._latent.fitting.kernels import add_tied, lasso, least_squares_step
from clusterwise._latent.fitting.likelihood import ExpectedSums, Likelihood
from clusterwise._parts.em import Point, Problem, plain_step, point_at

_JITTER = 1e-11  # a ridge, relative to the curvature, for coefficients that a class's rows do not determine
# The limit on a Newton step, on the log scale. Far from the optimum the likelihood is flat, and the step is unbounded.
_LONGEST_STEP = 4.0
_HALVINGS = 12  # of a step that lowers the objective
REFIT_TOL = 1e-7  # per row: the precision of an auxiliary fit, such as a start, a variance or a resample
_LONGEST_LEAP = 200.0  # the largest step length of SQUAREM


class Expectation(NamedTuple):
    parameters: Floats
    sums: ExpectedSums


@dataclass(frozen=True)
class LatentProblem:
    likelihood: Likelihood
    source: BatchSource
    algorithm: str = "em"
    rng: np.random.Generator | None = None

    def expect(self, parameters: Floats) -> tuple[float, Expectation]:
        expected = partial(self.likelihood.expected, parameters=parameters, algorithm=self.algorithm, rng=self.rng)
        sums = self.source.total(expected)
        return float(sums.log_likelihood) - self.likelihood.penalty(parameters), Expectation(parameters, sums)

    def maximise(self, statistics: Expectation) -> Floats:
        """Exact for least squares and for constant class weights, and one Newton step for the rest."""
        parameters, sums = statistics
        layout = self.likelihood.layout
        coef = parameters[:, : layout.n_coef]
        extras = self.likelihood.within_limits(parameters[:, layout.n_coef : -layout.n_gate])
        improve = self._least_squares if self.likelihood.is_least_squares else self._newton
        coef, extras = improve(coef, extras, sums)
        gate = self._gate(parameters[:, -layout.n_gate :], sums)
        return np.concatenate([coef, self.likelihood.within_limits(extras), gate], axis=1)

    def expected_gain(self, statistics: Expectation) -> float:
        """Newton's decrement: half the gradient times the next step. It vanishes only with the gradient.

        It tells convergence from a failed step, which also leaves the objective unchanged.
        """
        parameters, sums = statistics
        likelihood = self.likelihood
        layout = likelihood.layout
        following = self.maximise(statistics)
        coef, extras, _ = layout.unpack(parameters)
        by_component = sums.gradient
        if likelihood.is_least_squares:
            by_coef = self._normal_equations(coef.reshape(len(coef), -1), extras, sums)[0]
            by_sigma = self._squared_errors(coef, sums) * np.exp(-2 * extras) - sums.rows[:, None]
            by_component = np.hstack([by_coef, by_sigma])
        by_gate = sums.gate_gradient
        if layout.n_gate == 1:
            by_gate = (sums.units - sums.units.sum() * softmax(parameters[:, -1]))[:, None]
        gain = np.vdot(np.hstack([by_component, by_gate]), following - parameters)
        return float(gain - likelihood.penalty(following) + likelihood.penalty(parameters)) / 2

    def _pooled(self, values: Floats) -> Floats:
        is_pooled = self.likelihood.layout.equal_extras
        return np.broadcast_to(values.sum(axis=0), values.shape) if is_pooled else values

    def _least_squares(self, coef: Floats, log_sigma: Floats, sums: ExpectedSums) -> tuple[Floats, Floats]:
        likelihood = self.likelihood
        layout = likelihood.layout
        if layout.is_plain and not likelihood.is_penalised:
            coef, errors = least_squares_step(sums.grams, coef.copy(), log_sigma, layout.is_slope, _JITTER)
        else:
            gradient, curvature = self._normal_equations(coef, log_sigma, sums)
            self._add_priors(gradient, curvature, coef)
            numbers = layout.numbers(len(coef))[:, : layout.n_coef]
            coef = coef + newton_step(gradient, curvature, numbers, coef, *self._penalties[:, : layout.n_coef])
            errors = self._squared_errors(coef.reshape(*log_sigma.shape, -1), sums)
        variances = self._pooled(errors + 1e-200) / self._pooled(sums.rows[:, None] + 1e-200)
        return coef, 0.5 * np.log(variances)

    def _normal_equations(self, coef: Floats, log_sigma: Floats, sums: ExpectedSums) -> tuple[Floats, Floats]:
        """The gradient and the curvature, with a block for each target."""
        K, q = log_sigma.shape
        d = self.likelihood.layout.n_terms
        precision = np.exp(-2 * log_sigma)[:, :, None]
        inputs = sums.grams[:, :d, :d]
        gradient = (sums.grams[:, d:, :d] - coef.reshape(K, q, d) @ inputs) * precision
        blocks = precision * inputs if q == 1 else np.einsum("kst,kab->ksatb", precision * np.eye(q), inputs)
        return gradient.reshape(K, -1), blocks.reshape(K, q * d, q * d)

    @staticmethod
    def _squared_errors(coef: Floats, sums: ExpectedSums) -> Floats:
        d = coef.shape[2]
        fitted = ((coef @ sums.grams[:, :d, :d] - 2 * sums.grams[:, d:, :d]) * coef).sum(axis=2)
        return np.maximum(sums.grams.diagonal(axis1=1, axis2=2)[:, d:] + fitted, 0)

    def _newton(self, coef: Floats, extras: Floats, sums: ExpectedSums) -> tuple[Floats, Floats]:
        likelihood = self.likelihood
        n_coef = likelihood.layout.n_coef
        gradient, curvature = (_finite(each) for each in (sums.gradient, sums.curvature))
        gradient[:, :n_coef] -= coef @ likelihood.prior_precision
        curvature[:, :n_coef, :n_coef] += likelihood.prior_precision
        self._add_priors(gradient[:, :n_coef], curvature[:, :n_coef, :n_coef], coef)
        numbers = likelihood.layout.numbers(len(coef))[:, : gradient.shape[1]].copy()
        longest = self._longest_extra_steps(extras)
        if extras.size:
            slope = self._pooled(gradient[:, n_coef:])
            is_at_bound = np.where(slope > 0, extras >= likelihood.limits[1], extras <= likelihood.limits[0])
            numbers[:, n_coef:][is_at_bound] = FIXED
            # A flat direction, such as the negative binomial size of Poisson counts, must not shorten the other steps.
            curvatures = np.einsum("kjj->kj", curvature)[:, n_coef:]  # a view
            least = np.abs(slope) / longest / (len(coef) if likelihood.layout.equal_extras else 1) + 1e-12
            curvatures[:] = np.maximum(np.abs(curvatures), least)
        values = np.hstack([coef, extras])
        step = newton_step(gradient, concave(curvature), numbers, values, *self._penalties)
        values = values + step / self._excess(step, longest)
        return values[:, :n_coef], values[:, n_coef:]

    def _longest_extra_steps(self, extras: Floats) -> Floats:
        longest = np.ones(extras.shape)  # a factor of e
        if n_random := self.likelihood.n_random:
            # A random effect's spread changes by about half of itself at most, so as not to jump to the saddle at 0.
            spreads = np.linalg.norm(factors_of(extras, n_random), axis=2)
            longest[:, 1:] = 0.25 + spreads[:, triangle(n_random)[0]] / 2
        return longest

    def _excess(self, step: Floats, longest_extra: Floats) -> Floats:
        """How many times too long each class's step is, or 1. Classes with ties are shortened alike."""
        layout = self.likelihood.layout
        by_predictor = step[:, : layout.n_coef].reshape(len(step), layout.n_predictors, layout.n_terms)
        by_coef = self.likelihood.terms.sizes(by_predictor) * self.likelihood.is_unitless / _LONGEST_STEP
        by_extra = np.abs(step[:, layout.n_coef :]) / (2 * longest_extra)
        excess = np.hstack([by_coef, by_extra]).max(axis=1, initial=1, keepdims=True)
        return np.full_like(excess, excess.max()) if layout.has_ties else excess

    def _add_priors(self, gradient: Floats, curvature: Floats, coef: Floats) -> None:
        """Add a tiny ridge penalty, mostly on the slopes, and the prior of any shrunken effects, in place."""
        diagonal = np.einsum("kjj->kj", curvature)  # a view
        size = _JITTER * np.abs(diagonal).sum(axis=1, keepdims=True) / diagonal.shape[1] + 1e-12
        jitter = size * (1e-3 + self.likelihood.layout.is_slope)
        diagonal += jitter
        gradient -= jitter * coef
        if self.likelihood.shrunken:  # only now, as a tight prior would inflate the ridge penalty
            prior_gradient, precision = self.likelihood.level_prior(coef)
            gradient += prior_gradient
            curvature += precision

    @cached_property
    def _penalties(self) -> Floats:
        """The ridge and the lasso penalty on each coefficient and extra."""
        layout = self.likelihood.layout
        is_slope = np.append(layout.is_slope, np.zeros(layout.n_extras)).astype(float)
        return np.outer([self.likelihood.ridge, self.likelihood.lasso], is_slope)

    def _gate(self, gate: Floats, sums: ExpectedSums) -> Floats:
        likelihood = self.likelihood
        if likelihood.proportions is not None:
            return np.log(likelihood.proportions)[:, None]
        if likelihood.layout.n_gate == 1:
            return np.log(sums.units / sums.units.sum() + _JITTER)[:, None]  # keeps an empty class finite
        prior = likelihood.gate_precision(len(gate))
        damping = _JITTER * sums.units.sum() * np.eye(gate.size)  # adding one row to all classes changes nothing
        curvature = _finite(sums.gate_curvature) + prior + damping
        step = np.linalg.solve(curvature, _finite(sums.gate_gradient).ravel() - prior @ gate.ravel())
        step = step.reshape(gate.shape) - step.reshape(gate.shape).mean(axis=0)
        return gate + step / max(likelihood.gate_terms.sizes(step).max() / _LONGEST_STEP, 1)


def _finite(values: Floats) -> Floats:
    """A finite copy. An extrapolation that overflowed is rejected later, but its M-step must not raise."""
    return values.copy() if np.abs(values).max(initial=0) < 1e100 else np.clip(np.nan_to_num(values), -1e100, 1e100)


def newton_step(
    gradient: Floats, curvature: Floats, numbers: Integers, values: Floats, ridge: Floats, sparsity: Floats
) -> Floats:
    """The change (K, w) in `values` that maximises the classes' quadratics.

    Entries with equal `numbers` move together, and those that are FIXED stay. `ridge` and `sparsity` (w,) are the
    ridge and lasso penalties on each free parameter.
    """
    free = numbers != FIXED
    is_tied = np.bincount(numbers[free]).max(initial=0) > 1
    if not (is_tied or sparsity.any()):
        if ridge.any():
            gradient = gradient - ridge * values
            curvature = curvature + np.diag(ridge)
        if not free.all():
            gradient = gradient * free
            curvature = np.where(free[:, :, None] & free[:, None], curvature, np.eye(free.shape[1]))
        return np.asarray(np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0], dtype=float)
    kept, first = np.unique(numbers[free], return_index=True)
    places = np.searchsorted(kept, numbers)
    start, ridge, sparsity = (np.broadcast_to(each, free.shape)[free][first] for each in (values, ridge, sparsity))
    joint = np.diag(ridge)
    joint_gradient = -ridge * start
    gradient, curvature = map(np.ascontiguousarray, (gradient, curvature))
    add_tied(gradient, curvature, np.where(free, places, FIXED), joint_gradient, joint)
    step = np.zeros(free.shape)
    if sparsity.any():
        # From each entry's own value, so that a coefficient of 0 comes out exactly.
        step[free] = lasso(joint, joint_gradient + joint @ start, sparsity, start)[places[free]] - values[free]
    else:
        step[free] = np.linalg.solve(joint, joint_gradient)[places[free]]
    return step


def concave(curvature: Floats) -> Floats:
    """Each class's curvature (K, w, w), made positive definite by flipping its negative eigenvalues."""
    try:
        np.linalg.cholesky(curvature)
    except np.linalg.LinAlgError:
        scale = np.sqrt(np.abs(np.einsum("kjj->kj", curvature))) + 1e-100
        scale = scale[:, :, None] * scale[:, None]
        curvatures, directions = np.linalg.eigh(curvature / scale)
        return directions * np.maximum(np.abs(curvatures), RANK_TOLERANCE)[:, None] @ directions.swapaxes(1, 2) * scale
    return curvature


def rising_step(problem: Problem, point: Point) -> list[Point]:
    """An EM step with step halving, since an M-step that is one Newton step may overshoot."""
    parameters = problem.maximise(point.statistics)
    for _ in range(_HALVINGS):
        reached = point_at(problem, parameters)
        if reached.objective >= point.objective - 1e-13 * abs(point.objective):
            return [reached]
        parameters = (parameters + point.parameters) / 2
    return [point]


def accelerated_step(problem: Problem, point: Point, negligible: float = 0.0) -> list[Point]:
    """SQUAREM (Varadhan and Roland): extrapolate from two steps, and keep the result only if it is better."""
    (first,) = rising_step(problem, point)
    if first.objective - point.objective < negligible:
        return [first]
    change = first.parameters - point.parameters
    bend = problem.maximise(first.statistics) - first.parameters - change
    length = min(np.linalg.norm(change) / (np.linalg.norm(bend) + 1e-300), _LONGEST_LEAP)
    for leap in (length, length**0.5):
        if leap > 1.2:
            (landed,) = plain_step(problem, point_at(problem, point.parameters + 2 * leap * change + leap**2 * bend))
            if landed.objective >= first.objective:
                return [first, first, landed]
    return [first, *rising_step(problem, first)]
