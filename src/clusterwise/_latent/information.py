"""The observed information of a mixture of regressions, and the covariance of its estimates."""

from functools import partial

import numpy as np
from scipy.linalg import block_diag

from clusterwise._core.types import Floats, Integers
from clusterwise._latent.batch import Batch, Source
from clusterwise._latent.estimates import Names, places, shown_parameters
from clusterwise._latent.layout import HELD
from clusterwise._latent.likelihood import Likelihood
from clusterwise._latent.report import StandardErrors
from clusterwise._latent.structure import Structure
from clusterwise._parts.allocation.logit import logit_derivatives

_BLOCK = 1000  # rows whose scores fit in the cache
_MOST_PARAMETERS = 1500  # for standard errors, whose cost is their square times the rows
_FLAT = 1e-9  # of the information along the parameters' own axes: rounding leaves as much
_INVOLVED = 1e-4  # the squared share of a parameter in a flat direction that leaves it undetermined
_STEP = 1e-6  # for the slopes of the shown parameters, which are smooth


def standard_errors(
    structure: Structure, parameters: Floats, source: Source, names: Names, sandwich: bool
) -> StandardErrors:
    """By the delta method from the scaled parameters. A penalised estimate has none."""
    likelihood = structure.likelihood
    K = len(parameters)
    if likelihood.ridge or likelihood.lasso or parameters.size > _MOST_PARAMETERS:
        nothing = _in_raw_units(np.zeros((*parameters.shape, 0)), structure, parameters, np.zeros((K, K, 1)), names)
        coef, gate, shown = (np.full(each.shape[:-1], np.nan) for each in nothing)
        return StandardErrors(coef, gate, shown, None)
    information, *spread = source.total(
        partial(_information, likelihood=likelihood, parameters=parameters, sandwich=sandwich)
    )
    root, undetermined = _inverse_root(information + _prior_information(likelihood, K), _free(likelihood, parameters))
    if sandwich:
        values, vectors = np.linalg.eigh(root.T @ spread[0] @ root)
        root = root @ vectors * np.sqrt(np.maximum(values, 0))
    # Each undetermined parameter goes along as a column of its own, which marks whatever depends on it.
    columns = np.hstack([root, np.eye(parameters.size)[:, undetermined]]).reshape(*parameters.shape, -1)
    weight_slopes, weight_root = _weights(likelihood, parameters, source)
    coef, gate, shown = _in_raw_units(columns, structure, parameters, weight_slopes, names)
    rank = root.shape[1]
    roots = []
    for each in (coef, gate, shown):
        own = np.concatenate([each[..., :rank], np.zeros((*each.shape[:-1], K))], axis=-1)
        own[each[..., rank:].any(axis=-1)] = np.nan
        roots.append(own * np.sqrt(likelihood.weight_unit))
    roots[2][:, 0, rank:] += weight_root * np.sqrt(likelihood.weight_unit)
    listed = np.array([roots[place.kind][place.at] for place in places(structure, K, len(shown[0]))])
    coef, gate, shown = (np.linalg.norm(each, axis=-1) for each in roots)
    return StandardErrors(_positive(coef), _positive(gate), _positive(shown), listed @ listed.T)


def _positive(errors: Floats) -> Floats:
    """What was not estimated has no error."""
    return np.where(errors > 0, errors, np.nan)


def _free(likelihood: Likelihood, parameters: Floats) -> Integers:
    """The layout's numbers, with slopes of exactly 0 and extras at a limit held."""
    layout = likelihood.layout
    numbers = layout.numbers(len(parameters)).copy()
    numbers[:, : layout.n_coef][(parameters[:, : layout.n_coef] == 0) & layout.is_slope] = HELD
    numbers[:, layout.n_coef : -layout.n_gate][likelihood.at_limit(parameters)] = HELD
    return numbers


def _information(batch: Batch, likelihood: Likelihood, parameters: Floats, sandwich: bool) -> Floats:
    """The information and, for a `sandwich`, the sum of the squares of the units' scores after it."""
    parts = [batch] if batch.starts is not None else [batch[at : at + _BLOCK] for at in range(0, len(batch), _BLOCK)]
    return np.asarray(sum(_louis(part, likelihood, parameters, sandwich) for part in parts))


def _louis(batch: Batch, likelihood: Likelihood, parameters: Floats, sandwich: bool) -> Floats:
    """Louis's identity: what the data would tell if the classes were known, less the variance of that score.

    References: T. A. Louis (1982), Finding the observed information matrix when using the EM algorithm, Journal of
    the Royal Statistical Society B 44, 226-233.
    """
    K, width = parameters.shape
    c = likelihood.layout.n_gate
    component = likelihood.component(batch, parameters)
    shares = likelihood.posteriors(batch, parameters, component)
    mass = shares * batch.unit_weight
    own = np.zeros((K, width, width))
    own[:, :-c, :-c] = component.derivatives(mass, exact=True)[1]
    # The part of the gate's score that all classes have in common has no variance, and is left out.
    scores = np.empty((K, width, len(batch.G)))
    root = np.sqrt(mass)[:, None]
    np.multiply(component.scores(mass), root, out=scores[:, :-c])
    scores[:, -c:] = root * batch.G.T
    own -= np.array([each @ each.T for each in scores])
    scores *= np.sqrt(shares)[:, None]
    stacked = scores.reshape(K * width, -1)
    information = (stacked @ stacked.T).reshape(K, width, K, width)
    information[np.arange(K), :, np.arange(K)] += own
    G, mass = (batch.G, mass) if c > 1 else (np.ones((1, 1)), mass.sum(axis=1, keepdims=True))
    gate = logit_derivatives(np.ascontiguousarray(G), mass.T.copy(), parameters[:, -c:].T.copy())[2]
    information[:, -c:, :, -c:] += gate.reshape(K, c, K, c)
    if not sandwich:
        return information.reshape(1, K * width, -1)
    priors = np.exp(likelihood.log_priors(batch.G, parameters))
    scores[:, -c:] -= (priors * np.sqrt(batch.unit_weight))[:, None] * batch.G.T
    return np.array([information.reshape(K * width, -1), stacked @ stacked.T])


def _prior_information(likelihood: Likelihood, n_classes: int) -> Floats:
    layout = likelihood.layout
    others = layout.width - layout.n_coef
    information = np.kron(np.eye(n_classes), block_diag(likelihood.prior_precision, np.zeros((others, others))))
    gate = np.arange(len(information)).reshape(n_classes, -1)[:, -layout.n_gate :].ravel()
    information[np.ix_(gate, gate)] += likelihood.gate_precision(n_classes)
    return information


def _inverse_root(information: Floats, numbers: Integers) -> tuple[Floats, np.ndarray]:
    """A matrix whose square is the covariance of all entries, and which entries the data do not determine."""
    spread = (numbers.reshape(-1, 1) == np.unique(numbers[numbers != HELD])).astype(float)
    reduced = np.nan_to_num(spread.T @ information @ spread)
    scale = np.sqrt(np.abs(reduced.diagonal())) + 1e-150
    values, vectors = np.linalg.eigh(reduced / np.outer(scale, scale))
    solid = values > _FLAT
    root = vectors[:, solid] / np.sqrt(values[solid]) / scale[:, None]
    return spread @ root, spread @ ((vectors[:, ~solid] ** 2).sum(axis=1) > _INVOLVED) > 0


def _weights(likelihood: Likelihood, parameters: Floats, source: Source) -> tuple[Floats, Floats]:
    """The slopes (K, K, c) of the class weights by the gate, and a root of their covariance from sampling X."""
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
    """What small `changes` (K, width, any) of the parameters do to each of the three arrays of estimates."""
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
    for j, step in enumerate(_STEP * np.eye(layout.n_extras)):
        slopes[:, :, j] = (shown(extras + step) - shown(extras - step)) / (2 * _STEP)
    weights = np.einsum("kjc,jcr->kr", np.broadcast_to(weight_slopes, (K, K, layout.n_gate)), of_gate)
    return coef, gate, np.concatenate([weights[:, None], slopes @ changes[:, layout.n_coef : -layout.n_gate]], axis=1)
