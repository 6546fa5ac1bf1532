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
        """The gradient (K, w) and minus the Hessian (K, w, w), of the log densities times `mass` (K, units).

        Unless `exact`, the second need only be near enough to step by.
        """

    def scores(self, mass: Floats) -> Floats:
        """(K, w, units): each unit's gradient. Where it has no `mass`, any finite value will do."""
