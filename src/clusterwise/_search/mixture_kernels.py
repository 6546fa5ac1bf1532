"""The compiled loops of a mixture of regressions."""

import numpy as np

from clusterwise._core.compiled import kernel, weighted_posteriors
from clusterwise._core.types import Floats

_BLOCK = 512  # rows: a block's columns and posteriors stay in the processor's cache


@kernel
def add_grams(A: Floats, start: int, mass: Floats, grams: Floats) -> None:
    """Add to the upper triangles of `grams` (K, m, m) the columns of A (m, n) from `start`, weighted by `mass`.

    Four classes share each product, so the loop does more arithmetic than loading.
    """
    K, stop = len(mass), start + mass.shape[1]
    for k in range(0, K, 4):
        m0, m1, m2, m3 = mass[k], mass[min(k + 1, K - 1)], mass[min(k + 2, K - 1)], mass[min(k + 3, K - 1)]
        for a in range(len(A)):
            left = A[a, start:stop]
            for b in range(a, len(A)):
                right = A[b, start:stop]
                s0 = s1 = s2 = s3 = 0.0
                for i in range(len(left)):
                    product = left[i] * right[i]
                    s0, s1, s2, s3 = (
                        s0 + product * m0[i],
                        s1 + product * m1[i],
                        s2 + product * m2[i],
                        s3 + product * m3[i],
                    )
                for offset, total in enumerate((s0, s1, s2, s3)):
                    if k + offset < K:
                        grams[k + offset, a, b] += total


@kernel
def _mirrored(grams: Floats) -> Floats:
    for k in range(len(grams)):
        for a in range(grams.shape[1]):
            for b in range(a):
                grams[k, a, b] = grams[k, b, a]
    return grams


@kernel
def weighted_grams(A: Floats, mass: Floats) -> Floats:
    """(K, m, m): the cross-products of A (m, n) under each row of `mass` (K, n)."""
    grams = np.zeros((len(mass), len(A), len(A)))
    for start in range(0, A.shape[1], _BLOCK):
        block = np.empty((len(mass), min(_BLOCK, A.shape[1] - start)))
        for k in range(len(mass)):
            source, target = mass[k, start : start + _BLOCK], block[k]
            for i in range(len(target)):
                target[i] = source[i]
        add_grams(A, start, block, grams)
    return _mirrored(grams)


@kernel
def gaussian_scores(A: Floats, start: int, stop: int, contrasts: Floats, biases: Floats) -> Floats:
    """(K, stop - start): class k scores a row a with biases_k - (contrasts_k · a)² / 2."""
    scores = np.zeros((len(biases), stop - start))
    for k in range(len(biases)):
        own = scores[k]
        for j in range(len(A)):
            column, factor = A[j, start:stop], contrasts[k, j]
            for i in range(len(own)):
                own[i] += factor * column[i]
        for i in range(len(own)):
            own[i] = max(biases[k] - 0.5 * own[i] * own[i], -1e100)
    return scores


@kernel
def gaussian_pass(A: Floats, weight: Floats, contrasts: Floats, biases: Floats) -> tuple[float, Floats, Floats]:
    """A whole E-step in one pass: the log-likelihood, and each class's weight and cross-products."""
    (m, n), K = A.shape, len(biases)
    log_likelihood, masses, grams = 0.0, np.zeros(K), np.zeros((K, m, m))
    for start in range(0, n, _BLOCK):
        scores = gaussian_scores(A, start, min(start + _BLOCK, n), contrasts, biases)
        log_likelihood += weighted_posteriors(scores, weight[start : start + _BLOCK])
        for k in range(K):
            masses[k] += scores[k].sum()
        add_grams(A, start, scores, grams)
    return log_likelihood, masses, _mirrored(grams)


@kernel
def lasso(matrix: Floats, moments: Floats, penalties: Floats, start: Floats) -> Floats:
    """Minimise b'Mb / 2 - moments · b + penalties · |b| by coordinate descent."""
    coef = start.copy()
    for _ in range(500):
        largest = 0.0
        for j in range(len(coef)):
            pull = moments[j] - np.dot(matrix[j], coef) + matrix[j, j] * coef[j]
            new = np.sign(pull) * max(abs(pull) - penalties[j], 0.0) / matrix[j, j]
            largest, coef[j] = max(largest, abs(new - coef[j])), new
        if largest < 1e-10:
            break
    return coef
