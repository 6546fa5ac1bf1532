"""What every fitted clusterwise regression offers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import MAX_LEVELS, Column
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.conditions import Path
from clusterwise._parts.linear import Linear
from clusterwise._parts.loss import SQUARED_ERROR, Loss


@dataclass(frozen=True)
class HeldOutPredictions:
    """What a model predicts for held-out rows, as a whole and by its readable part, and any exact `rules` it has."""

    whole: Floats
    equations: Floats | None
    rules: list[tuple[Path, ...]] | None = None
    trials: tuple[Any, ...] = ()  # whatever of its fit the fit to all the rows can build on


SPARE_WIDTH = 50  # for memberships, scores and the like


class Model(ABC):
    """A model that `has_correction` adds something unreadable to its equations, which may be one that `holds_rows`."""

    design: Design
    bounds: Bounds

    @property
    def has_correction(self) -> bool:
        return self.holds_rows

    @property
    def holds_rows(self) -> bool:
        return False

    @property
    def used_columns(self) -> Collection[int]:
        """The columns of X whose words a prediction may depend on."""
        return range(len(self.design.reference))

    @property
    def is_refinable(self) -> bool:
        """If not, `refine` starts from a new fit."""
        return True

    @property
    def row_width(self) -> int:
        """About how many numbers a prediction makes of each row. Beyond the limit, levels are looked up."""
        return int(np.minimum(np.bincount(self.design.column), MAX_LEVELS).sum()) + SPARE_WIDTH

    @property
    def fitted_loss(self) -> Loss:
        """Its link is the one that a fair rival gets too."""
        return SQUARED_ERROR

    @property
    def interval_root(self) -> float:
        """The power of the target on whose scale intervals are symmetric."""
        return 1.0

    @property
    def standard_errors(self) -> Sequence[Linear] | None:
        """Of the `equations`."""
        return None

    @property
    def stability(self) -> float | None:
        """The mean adjusted Rand index between exact segments and those of refits."""
        return None

    @abstractmethod
    def membership(self, X: Floats) -> Floats:
        """(n, K)."""

    @abstractmethod
    def per_cluster(self, X: Floats) -> Floats:
        """(n, K) or, for several targets, (n, K, q)."""

    @property
    @abstractmethod
    def equations(self) -> Sequence[Linear | None]:
        """Each cluster's equation on the raw terms of `design`, where it has one."""

    @property
    def rules(self) -> list[tuple[Path, ...]] | None:
        """Each cluster's paths, where those are what decides its rows."""
        return None

    def blend(self, X: Floats) -> Floats:
        """(n, K): what each cluster's answer counts for in the prediction."""
        return self.membership(X)

    def predict(self, X: Floats) -> Floats:
        return np.einsum("nk,nk...->n...", self.blend(X), self.per_cluster(X))

    def equations_alone(self, X: Floats) -> Floats | None:
        """What the readable part predicts, where the model has another part too."""
        return None

    def without_correction(self) -> "Model":
        return self

    def contributions(self, X: Floats, target: int, on_link: bool = False) -> Floats:
        """(n, 2 + p): the prediction, a baseline, and what each column adds to the equations by not being average."""
        design = self.design
        equations = [equation.by_target()[target] for equation in self.equations if equation is not None]
        blend = self.blend(X)
        parts = np.zeros((2 + len(design.reference), len(X)))
        parts[0] = self.predict(X).reshape(len(X), -1)[:, target]
        parts[1] = blend @ [equation.predict(design.fill) for equation in equations]
        coef = np.column_stack([equation.coef for equation in equations])
        for j in np.unique(design.column[coef.any(axis=1)]).tolist():
            own = coef * (design.column == j)[:, None]
            parts[2 + j] = (blend * (design.times(X, own) - design.fill @ own)).sum(axis=1)
        return parts.T

    def training_labels(self) -> Integers | None:
        """The training rows' clusters, where those were found with the target."""
        return None

    def labels_of(self, rows: Rows) -> Integers:
        """The clusters that these rows would have had in training."""
        return self.membership(rows.X).argmax(axis=1)

    def reordered(self, order: Integers) -> "Model":
        """With the clusters in this order. A model of one cluster has nothing to do."""
        return self

    def cluster_details(self, cluster: int) -> dict[str, Any]:
        """Plain data for the summary."""
        return {}

    def details(self) -> dict[str, Any]:
        return {}

    def summarised(self, summary: dict[str, Any], columns: list[Column], subject: str, spread: float) -> dict[str, Any]:
        """The summary with what needs the user's names. `subject` is what a prediction is, and `spread` its scale."""
        return summary

    def notes(self) -> list[Note]:
        return []

    @property
    def is_recognisable(self) -> bool:
        """Whether X alone tells the clusters apart, so that a rule can describe them."""
        return True

    def equation_names(self, targets: list[str]) -> list[str]:
        """The left side of each equation."""
        return targets

    def offset_names(self, equation: int) -> list[str]:
        """What that equation of each cluster adds, with a coefficient of 1."""
        return []

    def in_own_form(self, held: HeldOutPredictions) -> HeldOutPredictions:
        """What a fold's model would have predicted with only the kinds of part that this one has."""
        return held

    def predict_held_out(self, rows: Rows) -> HeldOutPredictions:
        return HeldOutPredictions(self.predict(rows.X), self.equations_alone(rows.X))


@dataclass(frozen=True)
class Constant(Model):
    """For a target with nothing to explain."""

    design: Design
    value: Floats
    reason: str
    bounds: Bounds = Bounds()

    @classmethod
    def if_flat(cls, rows: Rows) -> "Constant | None":
        if len(np.unique(rows.Y[:20], axis=0)) > 2:
            return None
        value = np.asarray(np.median(rows.y, axis=0))
        odd = (value != rows.Y).any(axis=1)
        if not odd.any():
            return cls(Design.fit(rows), value, "The target is constant")
        alone = odd.sum() == 1 and rows.weight[odd][0] <= max(1.0, float(np.median(rows.weight)))
        if alone and rows.weight[odd][0] <= 0.1 * rows.weight.sum():
            return cls(Design.fit(rows), value, "The target is constant but for one row")
        return None

    def membership(self, X: Floats) -> Floats:
        return np.ones((len(X), 1))

    @property
    def rules(self) -> list[tuple[Path, ...]]:
        return [((),)]

    def per_cluster(self, X: Floats) -> Floats:
        return np.full((len(X), 1, *self.value.shape), self.value)

    @property
    def equations(self) -> list[Linear]:
        return [Linear(np.zeros((len(self.design), *self.value.shape)), self.value[()])]

    def notes(self) -> list[Note]:
        shown = ", ".join(f"{value:g}" for value in self.value.ravel())
        return [Note(f"{self.reason}, so there is one cluster and it predicts {shown}.")]
