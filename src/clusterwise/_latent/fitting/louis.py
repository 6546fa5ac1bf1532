"""Louis's identity: the observed information is the complete-data information minus the missing information.

The latter is the variance of the score over a unit's possible classes. The identity gives the standard errors, and
accelerates EM by turning its step into Newton's.

References: T. A. Louis (1982), Finding the observed information matrix when using the EM algorithm, Journal of the
Royal Statistical Society B 44, 226-233.
"""

import numpy as np
from scipy.linalg import eigh

from clusterwise._core.types import Floats
from clusterwise._latent.design.batch import Batch
from clusterwise._latent.design.layout import FIXED
from clusterwise._latent.fitting.kernels import louis_sums
from clusterwise._latent.fitting.likelihood import Likelihood
from clusterwise._parts.allocation.logit import logit_derivatives

_MOST_ACCELERATED = 300  # parameters; with more, the information costs as much as the steps that it saves
_MOST_ACCELERATION = 20.0  # a sample cannot measure a direction in which over 95% of the information is missing


def information(batch: Batch, likelihood: Likelihood, parameters: Floats, with_spread: bool = False) -> Floats:
    """The complete and the missing information about all entries of the parameters, as a stack of square matrices.

    With `with_spread`, a third matrix sums the outer products of the units' scores.
    """
    if not with_spread and (plain := likelihood.as_contrasts(batch, parameters)):
        return _of_least_squares(batch, parameters, *plain)
    K, width = parameters.shape
    c = likelihood.layout.n_gate
    component = likelihood.component(batch, parameters)
    shares = likelihood.posteriors(batch, parameters, component)
    mass = shares * batch.unit_weight
    G, gate_mass = (batch.G, mass) if c > 1 else (np.ones((1, 1)), mass.sum(axis=1, keepdims=True))
    complete = _complete(component.derivatives(mass, exact=True)[1], G, gate_mass, parameters)
    # The part of the gate's score that all classes have in common has no variance, and is left out.
    scores = np.empty((K, width, len(batch.G)))
    root = np.sqrt(mass)[:, None]
    np.multiply(component.scores(mass), root, out=scores[:, :-c])
    scores[:, -c:] = root * batch.G.T
    squares = _block_diagonal(scores @ scores.swapaxes(1, 2))
    scores *= np.sqrt(shares)[:, None]
    means = scores.reshape(K * width, -1)  # a view
    missing = squares - means @ means.T
    if not with_spread:
        return np.array([complete, missing])
    priors = np.exp(likelihood.log_priors(batch.G, parameters))
    scores[:, -c:] -= (priors * np.sqrt(batch.unit_weight))[:, None] * batch.G.T
    if batch.sampling_weight is not None:  # a sampling weight enters squared, and a frequency weight only once
        scores *= np.sqrt(batch.sampling_weight)
    return np.array([complete, missing, means @ means.T])


def _of_least_squares(batch: Batch, parameters: Floats, contrasts: Floats, biases: Floats) -> Floats:
    """With z a row's standardised residual, its score in a class is a linear map of (z × its column of A, 1)."""
    K, m = contrasts.shape
    d = m - 1
    grams, with_ones, covariances = louis_sums(batch.A, batch.weight, contrasts, biases)
    variances = np.empty((K, m + 1, K, m + 1))
    variances[:, m, :, m] = covariances[:, :K]
    variances[:, :m, :, m] = with_ones.swapaxes(1, 2)
    variances[:, m, :, :m] = with_ones.swapaxes(0, 1)
    first, second = np.triu_indices(K)
    variances[first, :m, second, :m] = variances[second, :m, first, :m] = grams[:-K]

    inverse_sigma = contrasts[:, -1, None, None]
    maps = np.zeros((K, m + 1, m + 1))
    maps[:, :d, :d] = np.eye(d) * inverse_sigma
    maps[:, d, :m] = contrasts
    maps[:, d:, m] = -1, 1
    linear = maps[:, :m, :m]
    curvature = linear @ grams[-K:] @ linear.swapaxes(1, 2)
    curvature[:, d] *= 2
    curvature[:, :d, d] *= 2
    to_scores = _block_diagonal(maps)
    missing = to_scores @ variances.reshape(parameters.size, -1) @ to_scores.T
    return np.array([_complete(curvature, np.ones((1, 1)), covariances[:, K:], parameters), missing])


def _complete(curvature: Floats, G: Floats, mass: Floats, parameters: Floats) -> Floats:
    """The complete-data information, from each class's `curvature`, the gate's terms and the classes' `mass`."""
    K, width = parameters.shape
    c = G.shape[1]
    matrix = np.zeros((K, width, K, width))
    matrix[np.arange(K), :-c, np.arange(K), :-c] = curvature
    gate = logit_derivatives(np.ascontiguousarray(G), mass.T.copy(), parameters[:, -c:].T.copy())[2]
    matrix[:, -c:, :, -c:] = gate.reshape(K, c, K, c)
    return matrix.reshape(K * width, -1)


def _block_diagonal(blocks: Floats) -> Floats:
    K, width, _ = blocks.shape
    return (np.eye(K)[:, None, :, None] * blocks[:, :, None]).reshape(K * width, -1)


def _in_each_class(of_coef: Floats, parameters: Floats) -> Floats:
    return _block_diagonal(np.array([np.pad(of_coef, (0, parameters.shape[1] - len(of_coef)))] * len(parameters)))


def level_information(likelihood: Likelihood, parameters: Floats) -> Floats:
    """The information in the prior of shrunken effects."""
    return _in_each_class(likelihood.level_prior(parameters[:, : likelihood.layout.n_coef])[1], parameters)


def prior_information(likelihood: Likelihood, parameters: Floats) -> Floats:
    layout = likelihood.layout
    n_classes = len(parameters)
    matrix = level_information(likelihood, parameters) + _in_each_class(likelihood.prior_precision, parameters)
    gate = np.arange(len(matrix)).reshape(n_classes, -1)[:, -layout.n_gate :].ravel()
    matrix[np.ix_(gate, gate)] += likelihood.gate_precision(n_classes)
    return matrix


def free_directions(likelihood: Likelihood, parameters: Floats) -> Floats:
    """(entries, free parameters): 1 where an entry is that parameter. Slopes of 0 and extras at a bound are fixed."""
    layout = likelihood.layout
    numbers = layout.numbers(len(parameters)).copy()
    numbers[:, : layout.n_coef][(parameters[:, : layout.n_coef] == 0) & layout.is_slope] = FIXED
    numbers[:, layout.n_coef : -layout.n_gate][likelihood.at_limit(parameters)] = FIXED
    return (numbers.reshape(-1, 1) == np.unique(numbers[numbers != FIXED])).astype(float)


def acceleration_of(sample: Batch, likelihood: Likelihood, parameters: Floats) -> Floats | None:
    """The matrix that turns a step of EM into Newton's, estimated from a sample near the optimum."""
    if len(parameters) == 1 or parameters.size > _MOST_ACCELERATED or likelihood.is_penalised:
        return None
    complete, missing = information(sample, likelihood, parameters)
    free = free_directions(likelihood, parameters)
    complete += prior_information(likelihood, parameters)
    try:
        missing_shares, directions = eigh(free.T @ missing @ free, free.T @ complete @ free)
    except ValueError:  # the sample does not identify some parameter
        return None
    further = 1 / np.clip(1 - missing_shares, 1 / _MOST_ACCELERATION, 1) - 1
    directions = free @ directions
    return np.eye(parameters.size) + directions * further @ directions.T @ complete
