"""The compiled loops of a mixture of regressions."""

import numpy as np

from clusterwise._core.compiled import kernel, weighted_posteriors
from clusterwise._core.types import Floats
from clusterwise._parts.grams import BLOCK, add_grams, mirrored


@kernel
def gaussian_scores(A: Floats, start: int, stop: int, contrasts: Floats, biases: Floats) -> Floats:
    """(K, stop - start): class k scores a row a with biases_k - (contrasts_k · a)² / 2."""
    scores = np.zeros((len(biases), stop - start))
    for k in range(len(biases)):
        own = scores[k]
        for j in range(len(A)):
            column = A[j, start:stop]
            factor = contrasts[k, j]
            for i in range(len(own)):
                own[i] += factor * column[i]
        for i in range(len(own)):
            own[i] = max(biases[k] - 0.5 * own[i] * own[i], -1e100)
    return scores


@kernel
def gaussian_pass(A: Floats, weight: Floats, contrasts: Floats, biases: Floats) -> tuple[float, Floats, Floats]:
    """A whole E-step in one pass: the log-likelihood, and each class's weight and cross-products."""
    m, n = A.shape
    K = len(biases)
    log_likelihood = 0.0
    masses = np.zeros(K)
    grams = np.zeros((K, m, m))
    for start in range(0, n, BLOCK):
        scores = gaussian_scores(A, start, min(start + BLOCK, n), contrasts, biases)
        log_likelihood += weighted_posteriors(scores, weight[start : start + BLOCK])
        for k in range(K):
            masses[k] += scores[k].sum()
        add_grams(A, start, scores, grams)
    return log_likelihood, masses, mirrored(grams)


@kernel
def lasso(matrix: Floats, moments: Floats, penalties: Floats, start: Floats) -> Floats:
    """Minimise b'Mb / 2 - moments · b + penalties · |b| by coordinate descent."""
    coef = start.copy()
    for _ in range(500):
        largest = 0.0
        for j in range(len(coef)):
            pull = moments[j] - np.dot(matrix[j], coef) + matrix[j, j] * coef[j]
            new = np.sign(pull) * max(abs(pull) - penalties[j], 0.0) / matrix[j, j]
            largest = max(largest, abs(new - coef[j]))
            coef[j] = new
        if largest < 1e-10:
            break
    return coef
