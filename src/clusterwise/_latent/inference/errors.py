"""The standard errors of a mixture's estimates in the user's units, and the separation that invalidates them."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from clusterwise._core.types import Floats, Mask
from clusterwise._latent.design.batch import Batch, BatchSource
from clusterwise._latent.design.layout import RANK_TOLERANCE
from clusterwise._latent.design.structure import Structure
from clusterwise._latent.families.base import DIFFERENCE_STEP
from clusterwise._latent.fitting.likelihood import ExpectedSums, Likelihood
from clusterwise._latent.fitting.louis import free_directions, information, level_information, prior_information
from clusterwise._latent.fitting.problem import concave, newton_step
from clusterwise._latent.inference.estimates import Names, places, raw_terms, shown_parameters
from clusterwise._latent.model import StandardErrors

_MOST_PARAMETERS = 1500  # for standard errors, whose cost is their square times the rows
_INVOLVED = 1e-4  # a parameter is unidentified if its squared loading on flat directions exceeds this
# On the log scale. The step of a converged fit is a hundred times shorter, and at 4 a probability is 2%.
_LEAST_STEP = 0.02
_LEAST_SIZE = 4.0


def standard_errors(
    structure: Structure, parameters: Floats, source: BatchSource, names: Names, sandwich: bool
) -> StandardErrors:
    """By the delta method from the scaled parameters. A penalised estimate has none."""
    likelihood = structure.likelihood
    K = len(parameters)
    if likelihood.is_penalised or parameters.size > _MOST_PARAMETERS:
        nothing = _in_raw_units(np.zeros((*parameters.shape, 0)), structure, parameters, np.zeros((K, K, 1)), names)
        coef, gate, shown = (np.full(each.shape[:-1], np.nan) for each in nothing)
        return StandardErrors(coef, gate, shown, None, None)
    of_batch = partial(information, likelihood=likelihood, parameters=parameters, with_spread=sandwich)
    complete, missing, *spreads = source.total(of_batch)
    observed = complete - missing + prior_information(likelihood, parameters)
    root, undetermined = _inverse_root(observed, free_directions(likelihood, parameters))
    if sandwich:
        spread = spreads[0] + level_information(likelihood, parameters)  # the shrunken effects are random too
        values, vectors = np.linalg.eigh(root.T @ spread @ root)
        root = root @ vectors * np.sqrt(np.maximum(values, 0))
    # Each unidentified parameter is transformed as an extra column, which marks the estimates that depend on it.
    columns = np.hstack([root, np.eye(parameters.size)[:, undetermined]]).reshape(*parameters.shape, -1)
    weight_slopes, weight_root = _weights(likelihood, parameters, source)
    coef, gate, shown = _in_raw_units(columns, structure, parameters, weight_slopes, names)
    rank = root.shape[1]
    roots = []
    for each in (coef, gate, shown):
        own = np.concatenate([each[..., :rank], np.zeros((*each.shape[:-1], K))], axis=-1)
        own[each[..., rank:].any(axis=-1)] = np.nan
        roots.append(own)
    roots[2][:, 0, rank:] += weight_root * np.sqrt(likelihood.weight_unit)
    listed = np.array([roots[place.kind][place.at] for place in places(structure, K, len(shown[0]))])
    errors = (np.linalg.norm(each, axis=-1) for each in roots)
    coef, gate, shown = (np.where(each > 0, each, np.nan) for each in errors)  # 0 means that it was not estimated
    root[undetermined] = np.nan
    return StandardErrors(coef, gate, shown, listed @ listed.T, root)


def _inverse_root(observed: Floats, free: Floats) -> tuple[Floats, Mask]:
    """A square root of the covariance of all entries, and which entries are not identified."""
    reduced = np.nan_to_num(free.T @ observed @ free)
    scale = np.sqrt(np.abs(reduced.diagonal())) + 1e-150
    values, vectors = np.linalg.eigh(reduced / np.outer(scale, scale))
    solid = values > RANK_TOLERANCE
    root = vectors[:, solid] / np.sqrt(values[solid]) / scale[:, None]
    return free @ root, free @ ((vectors[:, ~solid] ** 2).sum(axis=1) > _INVOLVED) > 0


def _weights(likelihood: Likelihood, parameters: Floats, source: BatchSource) -> tuple[Floats, Floats]:
    """The derivatives (K, K, c) of the class weights by the gate, and a root of their covariance from sampling X."""
    K = len(parameters)
    if likelihood.layout.n_gate == 1:
        weights = softmax(parameters[:, -1])
        return (np.diag(weights) - np.outer(weights, weights))[:, :, None], np.zeros((K, K))

    def products(batch: Batch) -> Floats:
        priors = np.exp(likelihood.log_priors(batch.G, parameters))
        return (priors[:, None] * priors * batch.unit_weight) @ batch.G

    pairs = source.total(products)
    total = pairs[:, :, -1].sum()  # the last concomitant term is 1
    pairs = pairs / total
    means = pairs.sum(axis=1)
    values, vectors = np.linalg.eigh(pairs[:, :, -1] - np.outer(means[:, -1], means[:, -1]))
    return np.eye(K)[:, :, None] * means - pairs, vectors * np.sqrt(np.maximum(values, 0) / total)


def _in_raw_units(
    changes: Floats, structure: Structure, parameters: Floats, weight_slopes: Floats, names: Names
) -> tuple[Floats, Floats, Floats]:
    """Apply the Jacobian of the three arrays of reported estimates to `changes` (K, width, any) of the parameters."""
    layout = structure.likelihood.layout
    K = len(parameters)
    of_coef = changes[:, : layout.n_coef].reshape(K, layout.n_predictors, layout.n_terms, changes.shape[2])
    of_gate = changes[:, -layout.n_gate :]
    coef = structure.slopes_to_raw @ of_coef / structure.predictor_scaling.factor[:, None, None]
    gate = structure.gate_to_raw @ (of_gate - of_gate[0])
    extras = layout.unpack(parameters)[1]

    def shown(values: Floats) -> Floats:
        return np.array([list(each.values()) for each in shown_parameters(structure, values, names)])

    slopes = np.zeros((*shown(extras).shape, layout.n_extras))
    for j, step in enumerate(DIFFERENCE_STEP * np.eye(layout.n_extras)):
        slopes[:, :, j] = (shown(extras + step) - shown(extras - step)) / (2 * DIFFERENCE_STEP)
    weights = np.einsum("kjc,jcr->kr", np.broadcast_to(weight_slopes, (K, K, layout.n_gate)), of_gate)
    return coef, gate, np.concatenate([weights[:, None], slopes @ changes[:, layout.n_coef : -layout.n_gate]], axis=1)


class Separated(NamedTuple):
    """Raw terms of a class's equation or, without one, of the concomitant model."""

    cluster: int | None
    equation: int | None
    terms: list[int]


def separated(structure: Structure, parameters: Floats, source: BatchSource) -> list[Separated]:
    """The coefficients that only the weak prior keeps finite.

    At a true maximum, Newton's step on the likelihood alone is zero. Along a separated coefficient the likelihood nears
    its limit exponentially, so that step stays of the order of 1 however far out it starts.
    """
    likelihood = structure.likelihood
    in_equations = likelihood.is_unitless.any() and not likelihood.is_penalised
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
