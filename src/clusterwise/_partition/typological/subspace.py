"""An affine principal subspace as a local model: it predicts a row by its projection."""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._parts.components import principal_axes
from clusterwise._parts.local_model import Sample


@dataclass(frozen=True)
class SubspaceFit:
    """Unit `axes` (d, a), with the variance along each and the variance that they leave."""

    centre: Floats
    axes: Floats
    variances: Floats
    leftover: float
    name = "subspace"
    equation = None

    def scores(self, Z: Floats) -> Floats:
        return (Z - self.centre) @ self.axes

    def predict(self, Z: Floats) -> Floats:
        return self.centre + self.scores(Z) @ self.axes.T

    def squared_distances(self, Z: Floats) -> Floats:
        return ((Z - self.predict(Z)) ** 2).sum(axis=1)

    def log_density(self, Z: Floats) -> Floats:
        """Of the normal distribution with these variances, and the leftover spread evenly over other directions."""
        n_others = Z.shape[1] - len(self.variances)
        noise = self.leftover / max(n_others, 1) + 1e-6
        along = np.maximum(self.variances, noise)
        squares = self.scores(Z) ** 2 @ (1 / along) + self.squared_distances(Z) / noise
        return -0.5 * (squares + np.log(2 * np.pi * along).sum() + n_others * np.log(2 * np.pi * noise))


@dataclass(frozen=True)
class Subspace:
    n_components: int

    def fit(self, sample: Sample, rng: np.random.Generator) -> SubspaceFit:
        A, _, centre, _ = sample.centred()
        axes, squares = principal_axes(A, self.n_components)
        total = sample.weight.sum()
        return SubspaceFit(centre, axes, squares / total, max(float(np.vdot(A, A) - squares.sum()), 0) / total)
