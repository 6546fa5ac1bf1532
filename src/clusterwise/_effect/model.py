"""target = effects @ (treatment - its mean) + g(controls) + the group's intercept, in logarithms if asked."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.design import Design
from clusterwise._data.spelling import as_index
from clusterwise._effect.controls import NuisanceModel
from clusterwise._effect.effects import Effects, Grouped, Rules
from clusterwise._effect.policy import Gains, Payoff, TreatmentRange
from clusterwise._effect.question import Treatment
from clusterwise._effect.residuals import Balance
from clusterwise._effect.rollout import EventStudy
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.links import LOG
from clusterwise._parts.model import Model
from clusterwise.exceptions import InputError

_NEARLY_LOG = 0.1  # a Box-Cox power that makes the errors relative, and keeps the intervals above 0


@dataclass(frozen=True)
class GroupIntercepts(Grouped):
    """Each group's intercept at its mean treatment, which is `usual` (groups, arms).

    A new group's intercept is predicted by `of_traits`, with the standard deviation `spread`.
    """

    values: Floats
    usual: Floats
    of_traits: NuisanceModel
    spread: float


@dataclass(frozen=True)
class Diagnostics:
    """What the fit found out about the design.

    The errors treat the levels or periods of the column `clustered_by` as units, if it is one that the fit chose.
    `without_overlap` is the share of rows with next to no chance of some arm, if the effects leave such rows out.
    """

    treats_whole_groups: bool = False
    clustered_by: int | None = None
    without_overlap: float = 0.0
    balance: Balance | None = None
    event_study: EventStudy | None = None


@dataclass(frozen=True)
class EffectModel(Model):
    """`smearing` is Duan's factor for a prediction in logarithms, and None if the target is not logged.

    `names` are those of the user's own segments. The `design` has no terms, as there is no equation to print. A
    treatment with arms has `gains`, and a continuous one has a `support`.
    """

    driver: Treatment
    usual: Floats
    effects: Effects
    surface: NuisanceModel
    levels: GroupIntercepts | None
    smearing: float | None
    names: tuple[str, ...]
    design: Design
    bounds: Bounds
    diagnostics: Diagnostics | None = None
    gains: Gains | None = None
    support: TreatmentRange | None = None

    @property
    def equations(self) -> list[None]:
        return [None] * self.effects.shares.shape[1]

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
        base, usual = self.at_usual_driver(X)
        return self._in_target_units(base[:, None] + np.nan_to_num(self.driver(X) - usual) @ self.effects.values.T)

    def predict(self, X: Floats) -> Floats:
        """A missing treatment is imputed by its mean."""
        base, usual = self.at_usual_driver(X)
        return self._in_target_units(base + (self.effects(X) * np.nan_to_num(self.driver(X) - usual)).sum(axis=1))

    def at_usual_driver(self, X: Floats) -> tuple[Floats, Floats]:
        """Each row's score at its group's mean treatment, and that mean."""
        if self.levels is None:
            return self.surface(X), self.usual
        codes = self.levels.codes(X)
        of_new = self.levels.of_traits(X) + (0 if self.smearing is None else self.levels.spread**2 / 2)
        base = self.surface(X) + np.where(codes >= 0, self.levels.values[codes], of_new)
        return base, np.where(codes[:, None] >= 0, self.levels.usual[codes], self.usual)

    def _in_target_units(self, scores: Floats) -> Floats:
        return self.bounds(scores if self.smearing is None else self.smearing * LOG.inverse(scores))

    def objective(self, cost: Any, maximize: Any) -> Payoff:
        if not self.driver.states and self.support is None:
            raise InputError("This model is from an older file, which lacks the driver's range; fit it again.")
        return Payoff.read(cost, maximize, self.driver, self.smearing is not None)

    def recommend(self, X: Floats, objective: Payoff) -> np.ndarray:
        if self.support is not None:
            return self.support.best_values(X, self.effects(X), objective, self.driver.is_logged)
        return self.states[objective.best_arms(self.effects(X))]

    @property
    def states(self) -> np.ndarray:
        """The control and the arms, as numbers if the user's were."""
        index = as_index(self.driver.states, self.driver.name)
        is_fractional = self.driver == self.driver.with_arms(self.driver.codes) and index.dtype.kind != "i"
        return np.array(self.driver.codes) if is_fractional else index.to_numpy()
