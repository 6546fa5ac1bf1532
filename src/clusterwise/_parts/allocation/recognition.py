"""Whether X alone can tell apart clusters that were found with the target."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats

_RECOGNISABLE = 0.4  # the share of the blind guess's mistakes that X must remove


@dataclass(frozen=True)
class Recognition:
    """How often X alone gives the cluster that the target gives, beside always guessing the largest."""

    accuracy: float
    blind_accuracy: float

    @classmethod
    def of(cls, membership: Floats, truth: Floats, weight: Floats) -> "Recognition":
        """`truth` holds each row's shares in the clusters, given its target."""
        share = weight / weight.sum()
        guessed = truth[np.arange(len(truth)), membership.argmax(axis=1)]
        return cls(float(share @ guessed), float((share @ truth).max()))

    @property
    def recognisable(self) -> bool:
        return self.accuracy - self.blind_accuracy >= _RECOGNISABLE * (1 - self.blind_accuracy)

    def as_data(self) -> dict[str, Any]:
        return {**asdict(self), "recognisable": self.recognisable}

    def notes(self) -> list[Note]:
        if self.recognisable:
            return []
        text = (
            f"The clusters cannot be recognised from X: it tells them apart for {self.accuracy:.0%} of rows, and "
            f"always guessing the largest gets {self.blind_accuracy:.0%}. One prediction may then fit no cluster; "
            "predict_per_cluster (predict --per-cluster) gives each cluster's answer."
        )
        return [Note(text)]
