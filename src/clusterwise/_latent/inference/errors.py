"""The standard errors and the covariance of a mixture's estimates, in the user's units."""

from functools import partial

import numpy as np

from clusterwise._core.types import Floats, Mask
from clusterwise._latent.design.batch import Batch, BatchSource
from clusterwise._latent.design.structure import Structure
from clusterwise._latent.fitting.likelihood import Likelihood
from clusterwise._latent.fitting.louis import free_directions, information, level_information, prior_information
from clusterwise._latent.inference.estimates import DIFFERENCE_STEP, RANK_TOLERANCE, Names, places, shown_parameters
from clusterwise._latent.results.report import StandardErrors

_MOST_PARAMETERS = 1500  # for standard errors, whose cost is their square times the rows
_INVOLVED = 1e-4  # a parameter is unidentified if its squared loading on flat directions exceeds this


def standard_errors(
    structure: Structure, parameters: Floats, source: BatchSource, names: Names, sandwich: bool
) -> StandardErrors:
    """By the delta method from the scaled parameters. A penalised estimate has none."""
    likelihood = structure.likelihood
    K = len(parameters)
    if likelihood.ridge or likelihood.lasso or parameters.size > _MOST_PARAMETERS:
        nothing = _in_raw_units(np.zeros((*parameters.shape, 0)), structure, parameters, np.zeros((K, K, 1)), names)
        coef, gate, shown = (np.full(each.shape[:-1], np.nan) for each in nothing)
        return StandardErrors(coef, gate, shown, None, None)
    found = source.total(partial(information, likelihood=likelihood, parameters=parameters, with_spread=sandwich))
    observed = found.complete - found.missing + prior_information(likelihood, parameters)
    root, undetermined = _inverse_root(observed, free_directions(likelihood, parameters))
    if sandwich:
        spread = found.spread + level_information(likelihood, parameters)  # the shrunken effects are random too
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
    coef, gate, shown = (np.linalg.norm(each, axis=-1) for each in roots)
    root[undetermined] = np.nan
    return StandardErrors(_positive(coef), _positive(gate), _positive(shown), listed @ listed.T, root)


def _positive(errors: Floats) -> Floats:
    """NaN for a parameter that was not estimated."""
    return np.where(errors > 0, errors, np.nan)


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
        weights = np.exp(likelihood.log_priors(np.ones((1, 1)), parameters))[:, 0]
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
