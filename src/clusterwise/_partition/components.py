"""Regression on a few components as a local model, and the choice of their number."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._parts.components import principal_axes
from clusterwise._parts.linear import Linear
from clusterwise._parts.local_model import LinearFit, Sample
from clusterwise._parts.splits import splits

Path = Callable[[Floats, Floats, int], tuple[Floats, Floats]]
_AS_WELL = 1.02


def pcr_path(A: Floats, B: Floats, most: int) -> tuple[Floats, Floats]:
    axes, squares = principal_axes(A, most)
    return axes, axes.T @ (A.T @ B) / squares[:, None]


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
