"""Principal axes, PLS and sparse PLS.

A path takes centred, weighted rows A (n, d) and targets B (n, q). It gives axes (d, a), whose scores are
orthogonal, and loadings (a, q), so that the first j of each make the coefficients of j components. It
stops at the rank.
"""

import numpy as np

from clusterwise._core.compiled import kernel
from clusterwise._core.types import Floats

_TIE = 1e-9  # a relative difference that rounding alone may leave between two copies of a column


def principal_axes(A: Floats, most: int, tolerance: float = 1e-13) -> tuple[Floats, Floats]:
    """Unit axes (d, a) and their sums of squares, from the smaller of the two cross-product matrices."""
    wide = A.shape[1] > len(A)
    squares, vectors = np.linalg.eigh(A @ A.T if wide else A.T @ A)
    kept = np.flatnonzero(squares > max(tolerance * squares[-1], 1e-20))[::-1][:most]
    axes = A.T @ vectors[:, kept] / np.sqrt(squares[kept]) if wide else vectors[:, kept]
    return axes * np.sign(axes[np.abs(axes).round(9).argmax(axis=0), np.arange(len(kept))]), squares[kept]


def pls_path(A: Floats, B: Floats, most: int, n_nonzero: int | None = None) -> tuple[Floats, Floats]:
    A = np.ascontiguousarray(A)
    B = np.ascontiguousarray(B)
    axes, loadings = _pls(A, B, min(most, *A.shape), n_nonzero or A.shape[1])
    return axes.T, loadings


@kernel
def _pls(A: Floats, B: Floats, most: int, n_nonzero: int) -> tuple[Floats, Floats]:
    """Only the cross-products with the targets are deflated, so a component costs two passes over A."""
    d = A.shape[1]
    q = B.shape[1]
    axes = np.zeros((most, d))
    directions = np.zeros((most, d))
    loadings = np.zeros((most, q))
    cross = np.dot(B.T, A)
    least_square = 1e-16 * np.dot(A.ravel(), A.ravel())
    least_link = 1e-26 * np.dot(cross.ravel(), cross.ravel())
    for a in range(most):
        weights = cross[0].copy() if q == 1 else np.dot(_leading(np.dot(cross, cross.T)), cross)
        if np.dot(weights, weights) <= least_link:
            return axes[:a], loadings[:a]
        if n_nonzero < d:
            soft_threshold(weights, n_nonzero)
        weights /= np.sqrt(np.dot(weights, weights)) + 1e-300
        for _ in range(2):  # the second round removes what rounding left of the earlier components
            weights -= np.dot(np.dot(directions, weights), axes)
        scores = np.dot(A, weights)
        square = np.dot(scores, scores)
        if square <= least_square:
            return axes[:a], loadings[:a]
        direction = np.dot(scores, A)
        loading = np.dot(scores, B)
        for j in range(d):
            axes[a, j] = weights[j]
            directions[a, j] = direction[j] / square
        for t in range(q):
            loadings[a, t] = loading[t] / square
            for j in range(d):
                cross[t, j] -= loadings[a, t] * direction[j]
    return axes, loadings


@kernel
def soft_threshold(weights: Floats, n_nonzero: int) -> None:
    """Keep the largest weights, each shrunk by the largest that is clearly smaller. Of tied ones, the first stay."""
    sizes = np.abs(weights)
    least = np.sort(sizes)[len(sizes) - n_nonzero]
    cut = 0.0
    n_tied_kept = n_nonzero
    for size in sizes:
        if size < least * (1 - _TIE):
            cut = max(cut, size)
        elif size > least * (1 + _TIE):
            n_tied_kept -= 1
    for j, size in enumerate(sizes):
        is_tied = abs(size - least) <= least * _TIE
        is_kept = n_tied_kept > 0 if is_tied else size > least
        if is_tied:
            n_tied_kept -= 1
        weights[j] = np.sign(weights[j]) * (size - cut) if is_kept else 0.0


@kernel
def _leading(matrix: Floats) -> Floats:
    """The first eigenvector of a small positive matrix, by squaring it until one direction is left."""
    for _ in range(40):
        matrix = matrix / (np.trace(matrix) + 1e-300)
        matrix = np.dot(matrix, matrix)
        if np.trace(matrix) > 1 - 1e-14:
            break
    return matrix[np.argmax(np.diag(matrix))].copy()
