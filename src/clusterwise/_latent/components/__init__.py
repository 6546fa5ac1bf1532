"""The density of a unit within a class: of independent rows, of rows with random effects, of choices or of answers.

Each is evaluated on a batch at given coefficients and extras. Its derivatives are by those two, side by side.
"""

from typing import Protocol

from clusterwise._core.types import Floats


class Component(Protocol):
    @property
    def log_densities(self) -> Floats:
        """(K, units)."""

    def derivatives(self, mass: Floats, exact: bool) -> tuple[Floats, Floats]:
        """The gradient (K, w) and the curvature (K, w, w), which is minus the Hessian, of the log densities.

        Each unit is weighted by `mass` (K, units). Unless `exact`, the curvature may be approximate.
        """

    def scores(self, mass: Floats) -> Floats:
        """(K, w, units): each unit's gradient. Where it has no `mass`, any finite value will do."""
