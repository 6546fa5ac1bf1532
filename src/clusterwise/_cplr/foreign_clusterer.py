"""Any scikit-learn clusterer as an allocation."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._parts.foreign import fit_foreign


@dataclass(frozen=True)
class ForeignAllocation:
    """`clusters` holds the estimator's own label, or column of probabilities, for each of our clusters."""

    design: Design
    scaling: Scaling
    estimator: Any
    clusters: Integers

    @classmethod
    def fit(cls, clusterer: Any, rows: Rows, rng: np.random.Generator) -> "ForeignAllocation":
        design = Design.fit(rows)
        scaling = Scaling.fit(design(rows.X), rows.weight)
        Z = scaling(design(rows.X))
        estimator = fit_foreign(clusterer, Z, None, rows.weight, rng)
        if hasattr(estimator, "predict_proba"):
            labels = estimator.predict_proba(Z).argmax(axis=1)
        elif hasattr(estimator, "predict"):
            labels = estimator.predict(Z)
        else:
            # The clusterer only labels its own rows, so new ones follow their neighbours.
            found = estimator.labels_
            if len(found) > len(Z):
                found = found[np.cumsum(rows.weight).astype(np.int64) - 1]
            estimator = KNeighborsClassifier(min(5, len(Z))).fit(Z, found)
            labels = estimator.predict_proba(Z).argmax(axis=1)
        return cls(design, scaling, estimator, np.unique(labels).astype(np.int64))

    def membership(self, X: Floats) -> Floats:
        Z = self.scaling(self.design(X))
        if hasattr(self.estimator, "predict_proba"):
            shares = self.estimator.predict_proba(Z)[:, self.clusters]
            shares[shares < 0.001] = 0
        else:
            shares = (self.estimator.predict(Z)[:, None] == self.clusters).astype(float)
        shares[~shares.any(axis=1)] = 1
        return shares / shares.sum(axis=1, keepdims=True)

    def reordered(self, order: Integers) -> "ForeignAllocation":
        return replace(self, clusters=self.clusters[order])
