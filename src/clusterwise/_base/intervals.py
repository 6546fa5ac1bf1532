"""Conformal intervals: errors on unseen rows, each divided by a spread that depends on the row."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling, quantiles
from clusterwise._data.rows import Rows
from clusterwise._parts.choice import advantage
from clusterwise._parts.features import Features
from clusterwise._parts.local_model import Points, Smooth
from clusterwise._parts.splits import splits
from clusterwise._parts.trees import Boosting

_MOST_ROWS = 10_000
_LEAST_ROWS_FOR_A_SPREAD = 60
_MOST_FEATURES = 64
_LEAST_ROOT = 0.3  # of the typical one, so that no interval collapses
_TREES = Boosting(rate=0.04, most_rounds=8, n_leaves=6, least_weight=12)


@dataclass(frozen=True)
class Spread:
    """Trees that predict the square root of an error's size, over its mean, from the row and its prediction."""

    features: Features
    scaling: Scaling
    members: tuple[Smooth, ...]

    def inputs(self, X: Floats, predictions: Floats) -> Floats:
        return np.column_stack([self.features(X), self.scaling(predictions)])

    def __call__(self, X: Floats, predictions: Floats) -> Floats:
        F = self.inputs(X, predictions)
        return _relative_spread(np.mean([member.predict(F) for member in self.members], axis=0))


def _relative_spread(excess: Floats) -> Floats:
    return np.maximum(1 + excess, _LEAST_ROOT) ** 2


@dataclass(frozen=True)
class Intervals:
    """For one target. `scores` are the sizes of the unseen rows' errors over their spreads."""

    spread: Spread | None
    scores: Floats
    weight: Floats

    @classmethod
    def fit(cls, unseen: Rows, predictions: Floats, rng: np.random.Generator) -> "Intervals":
        kept = np.sort(rng.permutation(len(unseen))[:_MOST_ROWS])
        sizes = np.abs(unseen.y - predictions)[kept]
        spread, relative = _cross_fitted(replace(unseen[kept], y=predictions[kept], time=None), sizes, rng)
        order = np.argsort(sizes / relative, kind="stable")
        return cls(spread, (sizes / relative)[order], unseen.weight[kept][order])

    @property
    def most_coverage(self) -> float:
        return len(self.scores) / (len(self.scores) + 1)

    def __call__(self, X: Floats, predictions: Floats, coverage: float) -> Floats:
        half = quantiles(self.scores, self.weight, coverage / self.most_coverage)
        half = half * (1.0 if self.spread is None else self.spread(X, predictions))
        return np.column_stack([predictions - half, predictions + half])


def intervals_by_target(unseen: Rows, predictions: Floats, rng: np.random.Generator) -> tuple[Intervals, ...]:
    pairs = zip(unseen.Y.T, predictions.reshape(len(unseen), -1).T, strict=True)
    return tuple(Intervals.fit(replace(unseen, y=y), predicted, rng) for y, predicted in pairs)


def _cross_fitted(rows: Rows, sizes: Floats, rng: np.random.Generator) -> tuple[Spread | None, Floats]:
    """The spread, and each row's value of it from trees that have not seen that row.

    The target of `rows` is the prediction, so the features know nothing of the errors.
    """
    folds = splits(rows, np.inf, rng) if len(rows) >= _LEAST_ROWS_FOR_A_SPREAD else []
    if len(folds) < 2 or not sizes.any():
        return None, np.ones(len(rows))
    features = Features.fit(rows)
    weight = rows.relative_weight
    scaling = Scaling.fit(rows.y[:, None], weight)
    if len(features) > _MOST_FEATURES:
        links = np.abs((weight * scaling(rows.y)) @ features(rows.X)).round(6)
        features = features[np.sort(np.argsort(-links, kind="stable")[:_MOST_FEATURES])]
    F = Spread(features, scaling, ()).inputs(rows.X, rows.y)
    excess = np.sqrt(sizes) / np.average(np.sqrt(sizes), weights=weight) - 1
    members = []
    held = np.zeros(len(rows))
    train, test = (Points(F[part], excess[part], weight[part]) for part in (folds[0].train, folds[0].test))
    trial = _TREES.trial(train, test, rng)
    setting = int(np.argmin([test.error(column) for column in trial.predictions.T]))
    for fold in folds:
        members += _TREES.refit(Points(F[fold.train], excess[fold.train], weight[fold.train]), setting, [], rng)
        held[fold.test] = members[-1].predict(F[fold.test])
    if advantage((excess - held) ** 2, excess**2, weight) < 0.5:
        return None, np.ones(len(rows))
    return Spread(features, scaling, tuple(members)), _relative_spread(held)
