"""The model of three or more labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clusterwise._auto.model import Auto
from clusterwise._auto.shapley import shapley_values
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._data.design import Design
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.conditions import Paths
from clusterwise._parts.linear import Linear
from clusterwise._parts.links import LOGIT
from clusterwise._parts.loss import normalised
from clusterwise._parts.model import HeldOutPredictions, Model


@dataclass(frozen=True)
class Labels(Model):
    """Each of the `members` gives one label's probability against the rest, and those are scaled to sum to 1."""

    members: tuple[Auto, ...]
    bounds = Bounds()

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.members[0].design

    @property
    def rules(self) -> list[Paths]:
        return self.members[0].rules

    @property
    def stability(self) -> float | None:
        return self.members[0].stability

    @property
    def row_width(self) -> int:
        return self.members[0].row_width + len(self.members) * len(self.rules)

    @property
    def used_columns(self) -> set[int]:
        return {j for member in self.members for j in member.used_columns}

    @property
    def has_correction(self) -> bool:
        return any(member.has_correction for member in self.members)

    @property
    def equations(self) -> list[Linear]:
        return _side_by_side([member.equations for member in self.members])

    @property
    def standard_errors(self) -> list[Linear]:
        return _side_by_side([member.standard_errors for member in self.members])

    @property
    def importances(self) -> Floats:
        """The mean over the labels."""
        total = np.array([member.importances for member in self.members]).sum(axis=0)
        return np.asarray(total / (total.sum() or 1))

    def equation_names(self, targets: list[str]) -> list[str]:
        return targets * len(self.members)

    def membership(self, X: Floats) -> Floats:
        return self.members[0].membership(X)

    def per_cluster(self, X: Floats) -> Floats:
        return normalised(np.stack([member.per_cluster(X) for member in self.members], axis=-1))

    def predict(self, X: Floats) -> Floats:
        return normalised(np.column_stack([member.predict(X) for member in self.members]))

    def without_correction(self) -> "Labels":
        return Labels(tuple(member.without_correction() for member in self.members))

    def in_own_form(self, held: HeldOutPredictions) -> HeldOutPredictions:
        return held if self.has_correction or held.equations is None else replace(held, whole=held.equations)

    def reordered(self, order: Integers) -> "Labels":
        return Labels(tuple(member.reordered(order) for member in self.members))

    def notes(self) -> list[Note]:
        """Those of the member that has the most parts."""
        return max(self.members, key=lambda each: len(each.correction.parts) if each.correction else 0).notes()

    def contributions(self, X: Floats, target: int, on_link: bool = False) -> Floats:
        """A column moves a label's probability through every label's score.

        Its Shapley value in each score is weighted by the probability's mean slope in that score, along the straight
        path from the baseline (integrated gradients; Sundararajan, Taly and Yan, 2017).
        """
        if on_link:
            return self.members[target].contributions(X, 0, on_link)
        parts = np.stack([shapley_values(each.readable, each.portrait.background, X) for each in self.members], axis=-1)
        start = parts[:, 0]
        change = parts[:, 1:].sum(axis=1)
        slopes = np.zeros_like(start)
        for node, weight in zip(*np.polynomial.legendre.leggauss(64), strict=True):
            alone = LOGIT.inverse(start + (node + 1) / 2 * change)
            shares = normalised(alone)
            slopes += weight / 2 * shares[:, [target]] * (np.eye(len(self.members))[target] - shares) * (1 - alone)
        baseline = normalised(LOGIT.inverse(start))[:, target]
        return np.column_stack([self.predict(X)[:, target], baseline, np.einsum("npl,nl->np", parts[:, 1:], slopes)])


def _side_by_side(by_label: list[Sequence[Linear]]) -> list[Linear]:
    """For each segment, one equation with a column for each label."""
    return [
        Linear(np.column_stack([each.coef for each in own]), np.array([each.intercept for each in own]))
        for own in zip(*by_label, strict=True)
    ]
