"""A least squares equation plus a kernel smoother of its residuals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import varying
from clusterwise._cplr.smoother import Smoother, fit_smoother
from clusterwise._parts.linear import Linear, fit_linear
from clusterwise._parts.local_model import Sample


@dataclass(frozen=True)
class PartialLinearFit:
    equation: Linear
    smoother: Smoother | None

    @property
    def name(self) -> str:
        return "linear" if self.smoother is None else "partial linear"

    def predict(self, Z: Floats) -> Floats:
        linear = self.equation.predict(Z)
        return linear if self.smoother is None else linear + self.smoother.predict(Z)


@dataclass(frozen=True)
class PartialLinear:
    """The settings to choose among."""

    kernels: Sequence[str]
    neighbour_counts: Sequence[int]
    metrics: Sequence[str]
    penalty: float | None
    eliminate: bool

    def fit(self, sample: Sample, rng: np.random.Generator) -> PartialLinearFit:
        core = sample.membership >= sample.membership.max() / 2
        # A row that barely belongs would otherwise bend the equation as much as a sure member.
        weight = sample.weight * sample.membership
        weight /= weight.mean()
        equation, _ = fit_linear(
            sample.Z,
            sample.y,
            weight,
            penalty=self.penalty,
            toward=sample.overall,
            usable=varying(sample.Z[core]),
            eliminate=self.eliminate,
        )
        residuals = sample.y - equation.predict(sample.Z)
        if np.abs(residuals).max() <= 1e-9 * np.ptp(sample.y):
            return PartialLinearFit(equation, None)
        smoother = fit_smoother(
            sample.Z,
            residuals,
            weight,
            kernels=self.kernels,
            neighbour_counts=self.neighbour_counts,
            metrics=self.metrics,
            rng=rng,
        )
        return PartialLinearFit(equation, smoother)
