"""target = effect * (driver - its usual value) + what the controls give + the group's level, in logs if asked."""

from dataclasses import dataclass

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.design import Design
from clusterwise._effect.controls import Surface
from clusterwise._effect.effects import Effects, Rules
from clusterwise._effect.question import Driver
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.model import Model

_MOST_LOG = 700.0  # beyond it, exp overflows
_NEARLY_LOG = 0.1  # a power that makes errors relative, and keeps limits above 0


@dataclass(frozen=True)
class Levels:
    """Each known group's level, at its `usual` driver. A new one gets that `of_traits`, give or take `spread`."""

    values: Floats
    usual: Floats
    of_traits: Surface
    spread: float


@dataclass(frozen=True)
class EffectModel(Model):
    """`smearing` turns the exponential of a mean logarithm into a mean, and is None where the target is not logged.

    `names` are those of the user's own segments. The `design` has no terms, as there is no equation to print.
    """

    driver: Driver
    usual: float
    effects: Effects
    surface: Surface
    levels: Levels | None
    smearing: float | None
    names: tuple[str, ...]
    design: Design
    bounds: Bounds

    @property
    def equations(self) -> list[None]:
        return [None] * len(self.effects.segments)

    @property
    def rules(self) -> Rules | None:
        return None if self.effects.structure == "kinds" else self.effects.rules

    @property
    def is_recognisable(self) -> bool:
        return self.rules is not None

    @property
    def interval_root(self) -> float:
        return 1.0 if self.smearing is None else _NEARLY_LOG

    def membership(self, X: Floats) -> Floats:
        return self.effects.membership(X)

    def per_cluster(self, X: Floats) -> Floats:
        return self._predictions(X, self.effects.values[None])

    def predict(self, X: Floats) -> Floats:
        return self._predictions(X, self.effects(X)[:, None])[:, 0]

    def _predictions(self, X: Floats, effects: Floats) -> Floats:
        """For each column of `effects`. A missing driver counts as the usual one."""
        base, usual = self.surface(X), np.full(len(X), self.usual)
        if self.levels is not None and self.effects.groups is not None:
            codes = self.effects.groups.codes(X)
            of_new = self.levels.of_traits(X) + (0 if self.smearing is None else self.levels.spread**2 / 2)
            base = base + np.where(codes >= 0, self.levels.values[codes], of_new)
            usual = np.where(codes >= 0, self.levels.usual[codes], usual)
        scores = base[:, None] + effects * np.nan_to_num(self.driver(X) - usual)[:, None]
        return self.bounds(scores if self.smearing is None else self.smearing * np.exp(np.minimum(scores, _MOST_LOG)))
