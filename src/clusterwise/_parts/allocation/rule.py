"""How memberships become the weights of the clusters' answers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats
from clusterwise._data.rows import fingerprints

RULES = ("soft", "hard", "random")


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
