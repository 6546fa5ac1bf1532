"""Detecting separation: the coefficients that only the weak prior keeps finite.

At a true maximum, Newton's step on the likelihood alone is zero. Along a separated coefficient the likelihood nears its
limit exponentially, so that step stays of the order of 1 however far out it starts.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._latent.design.batch import BatchSource
from clusterwise._latent.design.structure import Structure
from clusterwise._latent.fitting.likelihood import ExpectedSums, Likelihood
from clusterwise._latent.fitting.problem import concave, newton_step
from clusterwise._latent.inference.estimates import raw_terms

# On the log scale. The step of a converged fit is a hundred times shorter, and at 4 a probability is 2%.
_LEAST_STEP = 0.02
_LEAST_SIZE = 4.0


class Separated(NamedTuple):
    """Raw terms of a class's equation or, without one, of the concomitant model."""

    cluster: int | None
    equation: int | None
    terms: list[int]


def separated(structure: Structure, parameters: Floats, source: BatchSource) -> list[Separated]:
    likelihood = structure.likelihood
    in_equations = likelihood.is_unitless.any() and not (likelihood.ridge or likelihood.lasso)
    in_gate = likelihood.layout.n_gate > 1 and len(parameters) > 1
    coef, _, gate = likelihood.layout.unpack(parameters)
    in_equations = in_equations and likelihood.terms.sizes(coef).max() > _LEAST_SIZE
    in_gate = in_gate and likelihood.gate_terms.sizes(gate - gate[:, None]).max() > _LEAST_SIZE
    if not (in_equations or in_gate):
        return []
    sums = source.total(partial(likelihood.expected, parameters=parameters, algorithm="em", rng=None))
    found = _in_equations(structure, parameters, sums) if in_equations else []
    if in_gate and (terms := _in_gate(likelihood, sums)):
        found.append(Separated(None, None, structure.gate[terms].tolist()))
    return found


def _in_equations(structure: Structure, parameters: Floats, sums: ExpectedSums) -> list[Separated]:
    likelihood = structure.likelihood
    layout = likelihood.layout
    n_coef = layout.n_coef
    prior_gradient, precision = likelihood.level_prior(parameters[:, :n_coef])
    gradient = sums.gradient[:, :n_coef] + prior_gradient
    curvature = sums.curvature[:, :n_coef, :n_coef] + precision + likelihood.prior_precision + 1e-12 * np.eye(n_coef)
    numbers = layout.numbers(len(parameters))[:, :n_coef]
    none = np.zeros(n_coef)
    step = newton_step(gradient, concave(curvature), numbers, parameters[:, :n_coef], none, none)
    coef = layout.unpack(parameters)[0]
    moves = (np.abs(step.reshape(coef.shape)) * likelihood.terms.reach > _LEAST_STEP) & (coef != 0)
    is_separated = moves.any(axis=2) & (likelihood.terms.sizes(coef) > _LEAST_SIZE) & likelihood.is_unitless
    terms = np.array(raw_terms(structure))
    found = []
    for k, m in np.argwhere(is_separated).tolist():
        slopes = moves[k, m] & layout.is_slope[: layout.n_terms]
        found.append(Separated(k, m, terms[slopes if slopes.any() else moves[k, m]].tolist()))
    return found


def _in_gate(likelihood: Likelihood, sums: ExpectedSums) -> list[int]:
    K, c = sums.gate_gradient.shape
    curvature = sums.gate_curvature + likelihood.gate_precision(K)
    step = np.linalg.lstsq(curvature, sums.gate_gradient.ravel(), rcond=1e-13)[0].reshape(K, c)
    return np.flatnonzero((np.ptp(step, axis=0) * likelihood.gate_terms.reach)[:-1] > _LEAST_STEP).tolist()
