"""The observed information of a mixture of regressions, and the covariance of its estimates."""

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._latent.likelihood import Batch, Likelihood
from clusterwise._parts.allocation.logit import logit_derivatives
from clusterwise._parts.grams import weighted_grams

_BLOCK = 2500  # rows whose scores fit in the cache


def observed_information(batch: Batch, likelihood: Likelihood, parameters: Floats) -> Floats:
    """Louis's identity: what the data would tell if the classes were known, less the variance of that score."""
    parts = [batch] if batch.starts is not None else [batch[at : at + _BLOCK] for at in range(0, len(batch.G), _BLOCK)]
    return np.asarray(sum(_information(part, likelihood, parameters) for part in parts))


def _information(batch: Batch, likelihood: Likelihood, parameters: Floats) -> Floats:
    K, width = parameters.shape
    m = likelihood.family.n_predictors
    d = likelihood.n_terms
    shares = likelihood.posteriors(batch, parameters)
    Z = batch.A[:d]
    mass = batch.of_rows(shares) * batch.weight
    units = shares * batch.unit_weight
    with np.errstate(all="ignore"):
        first, second = likelihood.family.derivatives(batch.y, *likelihood.theta(Z, batch.offset, parameters))
    places = [
        slice(i * d, (i + 1) * d) if i < m else slice(m * d + i - m, m * d + i - m + 1) for i in range(len(first))
    ]
    own = np.zeros((K, width, width))
    for (i, j), values in second.items():
        curvature = np.where(mass > 0, values, 0.0) * -mass
        block = (
            weighted_grams(Z, curvature)
            if j < m
            else (curvature @ Z.T if i < m else curvature.sum(axis=1)).reshape(K, -1, 1)
        )
        own[:, places[i], places[j]] = block
        own[:, places[j], places[i]] = block.swapaxes(1, 2)
    # The part of the gate's score that all classes have in common has no variance, and is left out.
    scores = np.empty((K, width, len(batch.G)))
    root = np.sqrt(units)[:, None]
    for i, values in enumerate(first):
        values = np.where(mass > 0, values, 0.0)[:, None]
        if batch.starts is None:
            np.multiply(values * root, Z if i < m else 1.0, out=scores[:, places[i]])
        else:
            scores[:, places[i]] = root * batch.of_units(values * Z if i < m else values)
    scores[:, -likelihood.n_gate :] = root * batch.G.T
    own -= np.array([each @ each.T for each in scores])
    scores *= np.sqrt(shares)[:, None]
    stacked = scores.reshape(K * width, -1)
    information = (stacked @ stacked.T).reshape(K, width, K, width)
    information[np.arange(K), :, np.arange(K)] += own
    c = likelihood.n_gate
    G, units = (batch.G, units) if c > 1 else (np.ones((1, 1)), units.sum(axis=1, keepdims=True))
    gate = logit_derivatives(G, units.T.copy(), parameters[:, -c:].T.copy())[2]
    information[:, -c:, :, -c:] += gate.reshape(K, c, K, c)
    return information.reshape(K * width, -1)


def class_covariances(information: Floats, free: Integers) -> Floats:
    """(K, width, width). Entries that are not free have 0, and those that the data do not determine have NaN."""
    kept = np.unique(free[free >= 0])
    spread = (free.reshape(-1, 1) == kept).astype(float)
    reduced = np.nan_to_num(spread.T @ information @ spread)
    scale = np.sqrt(np.abs(reduced.diagonal())) + 1e-150
    values, vectors = np.linalg.eigh(reduced / np.outer(scale, scale))
    solid = values > 1e-9
    factor = vectors[:, solid] / np.sqrt(values[solid]) / scale[:, None]
    undetermined = spread @ ((vectors[:, ~solid] ** 2).sum(axis=1) > 1e-4) > 0
    by_class = np.where(undetermined[:, None], np.nan, spread @ factor).reshape(*free.shape, -1)
    return by_class @ by_class.swapaxes(1, 2)
