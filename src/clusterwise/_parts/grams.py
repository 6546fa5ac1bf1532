"""Weighted cross-products, which are all that a linear cluster needs of its rows."""

import numpy as np

from clusterwise._core.arrays import with_ones
from clusterwise._core.compiled import kernel
from clusterwise._core.types import Floats

BLOCK = 512  # rows: a block's columns and weights stay in the processor's cache


@kernel
def add_grams(A: Floats, start: int, mass: Floats, grams: Floats) -> None:
    """Add to the upper triangles of `grams` (K, m, m) the columns of A (m, n) from `start`, weighted by `mass`.

    Four classes share each of two products, so the loop does more arithmetic than loading.
    """
    K = len(mass)
    stop = start + mass.shape[1]
    for k in range(0, K, 4):
        m0 = mass[k]
        m1 = mass[min(k + 1, K - 1)]
        m2 = mass[min(k + 2, K - 1)]
        m3 = mass[min(k + 3, K - 1)]
        for a in range(len(A)):
            left = A[a, start:stop]
            for b in range(a, len(A), 2):
                right = A[b, start:stop]
                beside = A[min(b + 1, len(A) - 1), start:stop]
                s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = 0.0
                for i in range(len(left)):
                    product = left[i] * right[i]
                    s0 = s0 + product * m0[i]
                    s1 = s1 + product * m1[i]
                    s2 = s2 + product * m2[i]
                    s3 = s3 + product * m3[i]
                    product = left[i] * beside[i]
                    t0 = t0 + product * m0[i]
                    t1 = t1 + product * m1[i]
                    t2 = t2 + product * m2[i]
                    t3 = t3 + product * m3[i]
                for offset, totals in enumerate(((s0, t0), (s1, t1), (s2, t2), (s3, t3))):
                    if k + offset < K:
                        grams[k + offset, a, b] += totals[0]
                        if b + 1 < len(A):
                            grams[k + offset, a, b + 1] += totals[1]


@kernel
def mirrored(grams: Floats) -> Floats:
    for k in range(len(grams)):
        for a in range(grams.shape[1]):
            for b in range(a):
                grams[k, a, b] = grams[k, b, a]
    return grams


@kernel
def weighted_grams(A: Floats, mass: Floats) -> Floats:
    """(K, m, m): the cross-products of A (m, n) under each row of `mass` (K, n)."""
    grams = np.zeros((len(mass), len(A), len(A)))
    for start in range(0, A.shape[1], BLOCK):
        block = np.empty((len(mass), min(BLOCK, A.shape[1] - start)))
        for k in range(len(mass)):
            source = mass[k, start : start + BLOCK]
            target = block[k]
            for i in range(len(target)):
                target[i] = source[i]
        add_grams(A, start, block, grams)
    return mirrored(grams)


def cluster_grams(Z: Floats, Y: Floats, mass: Floats) -> Floats:
    """(K, m, m), of [Z, 1, Y] under `mass` (n, K)."""
    return weighted_grams(np.ascontiguousarray(np.hstack([with_ones(Z), Y]).T), np.ascontiguousarray(mass.T))
