"""Clusters that were found with the target, and an allocation that places new rows without it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from clusterwise._core.stored import stored
from clusterwise._core.types import Floats
from clusterwise._data.rows import fingerprints

RULES = ("soft", "hard", "random")
RECOGNISABLE = 0.4  # the share of the blind guess's mistakes that X must remove


@stored("rule")
@dataclass(frozen=True)
class Rule:
    """How memberships become the weights of the clusters' answers."""

    name: str = "soft"
    seed: int = 0

    def __call__(self, membership: Floats, X: Floats) -> Floats:
        if self.name == "soft":
            return membership
        chosen = membership.argmax(axis=1)
        if self.name == "random":
            # A hash of the row, so that its draw does not depend on the other rows. Copies draw afresh.
            prints = pd.Series(fingerprints(X))
            seeds = np.column_stack([X, prints.groupby(prints).cumcount(), np.full((len(X), 2), self.seed)])
            chosen = (fingerprints(seeds)[:, None] / 2.0**64 > membership.cumsum(axis=1)[:, :-1]).sum(axis=1)
        return np.eye(membership.shape[1])[chosen]


def recognition(membership: Floats, truth: Floats, weight: Floats) -> dict[str, Any]:
    """How often X alone gives the cluster that the target gives (`truth`, as shares), beside a blind guess."""
    share = weight / weight.sum()
    accuracy, blind = (
        float(share @ truth[np.arange(len(truth)), membership.argmax(axis=1)]),
        float((share @ truth).max()),
    )
    return {
        "accuracy": accuracy,
        "blind_accuracy": blind,
        "recognisable": accuracy - blind >= RECOGNISABLE * (1 - blind),
    }


def recognition_notes(figures: dict[str, Any] | None) -> list[str]:
    if figures is None or figures["recognisable"]:
        return []
    return [
        f"The clusters cannot be recognised from X: it tells them apart for {figures['accuracy']:.0%} of rows, and "
        f"always guessing the largest gets {figures['blind_accuracy']:.0%}. One prediction may then fit no cluster; "
        "predict_per_cluster (predict --per-cluster) gives each cluster's answer."
    ]
