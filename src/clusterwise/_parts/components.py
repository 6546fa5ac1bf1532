"""Regression on a few components: PCR, PLS and sparse PLS.

A path takes centred, weighted rows A (n, d) and targets B (n, q). It gives axes (d, a), whose scores are
orthogonal, and loadings (a, q), so that the first j of each make the coefficients of j components. It
stops at the rank.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clusterwise._core.compiled import kernel
from clusterwise._core.types import Floats
from clusterwise._parts.linear import Linear
from clusterwise._parts.local_model import LinearFit, Sample
from clusterwise._parts.splits import splits

Path = Callable[[Floats, Floats, int], tuple[Floats, Floats]]
_AS_WELL = 1.02
_TIE = 1e-9  # a relative difference that rounding alone may leave between two copies of a column


def principal_axes(A: Floats, most: int, tolerance: float = 1e-13) -> tuple[Floats, Floats]:
    """Unit axes (d, a) and their sums of squares, from the smaller of the two cross-product matrices."""
    wide = A.shape[1] > len(A)
    squares, vectors = np.linalg.eigh(A @ A.T if wide else A.T @ A)
    kept = np.flatnonzero(squares > max(tolerance * squares[-1], 1e-20))[::-1][:most]
    axes = A.T @ vectors[:, kept] / np.sqrt(squares[kept]) if wide else vectors[:, kept]
    return axes * np.sign(axes[np.abs(axes).round(9).argmax(axis=0), np.arange(len(kept))]), squares[kept]


def pcr_path(A: Floats, B: Floats, most: int) -> tuple[Floats, Floats]:
    axes, squares = principal_axes(A, most)
    return axes, axes.T @ (A.T @ B) / squares[:, None]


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


def cross_validated_errors(path: Path, sample: Sample, most: int, rng: np.random.Generator) -> Floats:
    """The error (most,) of each number of components."""
    errors = np.full(most, 1e-12)  # so that exact fits have ratios too
    for fold in splits(sample, np.inf, rng):
        A, B, centre, level = sample[fold.train].centred()
        axes, loadings = path(A, B, most)
        held = sample[fold.test]
        residuals = held.y - level
        scores = (held.Z - centre) @ axes
        for a in range(most):
            if a < len(loadings):
                residuals = residuals - np.outer(scores[:, a], loadings[a])
            errors[a] += held.weight @ (residuals**2).sum(axis=1)
    return errors


def best_count(path: Path, sample: Sample, most: int, rng: np.random.Generator) -> int:
    errors = cross_validated_errors(path, sample, most, rng)
    return 1 + int(np.argmax(errors <= _AS_WELL * errors.min()))


def taper(path: Path, sample: Sample, most: int, rng: np.random.Generator) -> Floats:
    """How much of each component to keep: the numbers that cross-validation cannot tell apart are averaged."""
    errors = cross_validated_errors(path, sample, most, rng)
    weights = (errors / errors.min()) ** (-len(sample.y) / 10) * 0.7 ** np.arange(most)
    axes, loadings = path(*sample.centred()[:2], most)
    sizes = [np.linalg.norm(axes[:, : a + 1] @ loadings[: a + 1]) for a in range(most)]
    # A component along a direction that the rows barely span would bring huge opposite coefficients.
    # On few rows it can win by chance, so it must win by more than the standard error of a mean square.
    is_close = errors <= (1 + np.sqrt(2 / len(sample))) * errors.min()
    unstable = np.array(sizes) > 10 * sizes[np.argmax(is_close)]
    weights[unstable | (weights < 0.02 * weights[~unstable].max())] = 0
    return np.trim_zeros(np.cumsum(weights[::-1])[::-1] / weights.sum())


@dataclass(frozen=True)
class Components:
    """With `own_count`, each cluster takes up to `n_components` by cross-validation on its own rows."""

    name: str
    path: Path
    n_components: int
    own_count: bool = False

    def fit(self, sample: Sample, rng: np.random.Generator) -> LinearFit:
        kept = taper(self.path, sample, self.n_components, rng) if self.own_count else np.ones(self.n_components)
        A, B, centre, level = sample.centred()
        # Exact zeros, so that a column that is constant here gets no coefficient.
        A[:, np.einsum("ij,ij->j", A, A) <= 1e-24 * sample.weight.sum() * centre**2] = 0
        axes, loadings = self.path(A, B, len(kept))
        coef = axes * kept[: len(loadings)] @ loadings
        return LinearFit(self.name, Linear(coef, level - centre @ coef), axes)
