"""The partial linear model: least squares, plus a Nadaraya-Watson smoother of its residuals over the nearest rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import ExtraTreeRegressor

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by, varying
from clusterwise._data.rows import dense_ranks
from clusterwise._parts.linear import Linear, fit_linear
from clusterwise._parts.local_model import Sample

# Functions of the distance over the bandwidth. Each is 0 at 1, so a tie for the last place changes nothing.
KERNELS: dict[str, Callable[[Floats], Floats]] = {
    "gaussian": lambda u: np.exp(-3 * u**2) - np.exp(-3),
    "tricube": lambda u: (1 - u**3) ** 3,
    "epanechnikov": lambda u: 1 - u**2,
    "triangular": lambda u: 1 - u,
    "uniform": lambda u: (u < 1 - 1e-9).astype(float),
}
METRICS = ("standard", "range", "relevance")
NEIGHBOUR_COUNTS = (1, 3, 5, 8, 12, 20, 32, 50, 80)
_MOST_POINTS = 50_000  # that a smoother stores, and that it predicts at once
_TUNING_ROWS = 1500  # each costs a neighbour search for every metric
TRIAL_ROWS = 4000  # enough to rank columns or clusterings; a fifth of them gives an MSE to about 5%
_N_TREES = 20  # enough to rank the columns


@dataclass(frozen=True)
class Smoother:
    """Distinct training points (m, d), already multiplied by `stretch`, with their mean residuals.

    `strength` (0 to 1) multiplies the local mean, and is low where the residuals are mostly noise.
    """

    points: Floats
    values: Floats
    weight: Floats
    stretch: Floats
    metric: str
    kernel: str
    n_neighbors: int
    strength: float

    @cached_property
    def _index(self) -> NearestNeighbors:
        return _index(self.points)

    def predict(self, Z: Floats) -> Floats:
        smooth = np.empty(len(Z))
        for start in range(0, len(Z), _MOST_POINTS):
            block = slice(start, start + _MOST_POINTS)
            queries = (Z[block] * self.stretch)[:, self.stretch > 0]
            distances, nearest = self._index.kneighbors(queries, min(self.n_neighbors + 1, len(self.points)))
            smooth[block] = _local_means(distances, nearest, self.values, self.weight, self.kernel)
        return self.strength * smooth


def _index(points: Floats) -> NearestNeighbors:
    # Beyond a few dimensions a tree visits nearly every point, and blocked products are quicker.
    return NearestNeighbors(algorithm="kd_tree" if points.shape[1] <= 6 else "brute").fit(points)


def _local_means(distances: Floats, nearest: Integers, values: Floats, weight: Floats, kernel: str) -> Floats:
    """The last neighbour of each row sets its bandwidth."""
    reach = distances / np.maximum(distances[:, -1:], 1e-300)
    shares = KERNELS[kernel](reach) * weight[nearest]
    return (shares * values[nearest]).sum(axis=1) / (shares.sum(axis=1) + 1e-6)


def _stretch(metric: str, Z: Floats, residuals: Floats, weight: Floats, rng: np.random.Generator) -> Floats:
    spread = np.where(varying(Z), Z.std(axis=0), 0)  # rounding gives a constant column a tiny spread
    if metric == "standard":
        return (spread > 0).astype(float)
    if metric == "range":
        return (spread > 0) / np.maximum(np.ptp(Z, axis=0), 1e-300)
    sample = rng.permutation(len(Z))[:TRIAL_ROWS]
    points = Z[sample].astype(np.float32)
    # Whole numbers make the trees' sums exact, so that rounding in the inputs cannot break their ties.
    target = np.round(residuals[sample] / residuals.std() * 256)
    counts = np.ceil(weight[sample] * 64)
    # Tree by tree: scikit-learn's forest empties the process's warning filters for a moment, under our other threads.
    seeds = np.random.RandomState(int(rng.integers(2**31))).randint(2**31 - 1, size=_N_TREES)
    trees = [ExtraTreeRegressor(min_samples_leaf=3, random_state=seed) for seed in seeds]
    importances = np.sum([tree.fit(points, target, counts).feature_importances_ for tree in trees], axis=0)
    return np.sqrt(importances / max(importances.sum(), 1e-300)) / np.where(spread > 0, spread, np.inf)


def fit_smoother(
    Z: Floats, residuals: Floats, weight: Floats, settings: "PartialLinear", rng: np.random.Generator
) -> Smoother | None:
    """Choose among the settings by leave-one-out error. Returns None where smoothing does not help."""
    if Z.shape[1] == 0 or residuals.std() == 0:
        return None
    if len(Z) > _MOST_POINTS:  # or a search in many dimensions would cost the square of the rows
        kept = np.sort(rng.choice(len(Z), _MOST_POINTS, replace=False))
        Z = Z[kept]
        residuals = residuals[kept]
        weight = weight[kept]
    point_of_row = dense_ranks(list(Z.T))
    point_weight = sums_by(point_of_row, weight)
    values = sums_by(point_of_row, weight * residuals) / point_weight
    points = Z[np.unique(point_of_row, return_index=True)[1]]
    if len(points) < 4:
        return None
    trial = np.sort(rng.permutation(len(Z))[:_TUNING_ROWS])
    trial_weight = weight[trial]
    own = point_of_row[trial]
    # To leave a row out, its point is replaced by a further one that holds the other rows at the same place, if any.
    remaining = point_weight[own] - trial_weight
    has_others = remaining > 1e-9 * trial_weight
    others = (values[own] * point_weight[own] - residuals[trial] * trial_weight) / np.where(has_others, remaining, 1.0)
    left_out = np.append(values, others), np.append(point_weight, remaining)
    best = None
    best_gain = 1e-3 * (trial_weight @ residuals[trial] ** 2)
    for metric in settings.metrics:
        stretch = _stretch(metric, Z, residuals, weight, rng)
        if not stretch.any():
            continue
        stretched = (points * stretch)[:, stretch > 0]
        distances, nearest = _index(stretched).kneighbors(
            stretched[own], min(max(settings.neighbour_counts) + 2, len(points))
        )
        is_own = nearest == own[:, None]
        nearest = np.where(is_own, len(values) + np.arange(len(own))[:, None], nearest)
        order = np.argsort(is_own & ~has_others[:, None], axis=1, kind="stable")[:, :-1]
        distances, nearest = np.take_along_axis(distances, order, 1), np.take_along_axis(nearest, order, 1)
        for kernel, n_neighbors in product(settings.kernels, settings.neighbour_counts):
            smooth = _local_means(distances[:, : n_neighbors + 1], nearest[:, : n_neighbors + 1], *left_out, kernel)
            agreement = trial_weight @ (smooth * residuals[trial])
            size = trial_weight @ smooth**2
            strength = float(np.clip(agreement / (size + 1e-300), 0, 1))
            gain = strength * (2 * agreement - strength * size)
            if gain > best_gain * (1 + 1e-6):
                best_gain = gain
                best = Smoother(stretched, values, point_weight, stretch, metric, kernel, n_neighbors, strength)
    return best


@dataclass(frozen=True)
class PartialLinearFit:
    equation: Linear
    smoother: Smoother | None

    @property
    def name(self) -> str:
        return "linear" if self.smoother is None else "partial linear"

    def predict(self, Z: Floats) -> Floats:
        linear = self.equation.predict(Z)
        return linear if self.smoother is None else linear + self.smoother.predict(Z)


@dataclass(frozen=True)
class PartialLinear:
    """The settings to choose among."""

    kernels: Sequence[str]
    neighbour_counts: Sequence[int]
    metrics: Sequence[str]
    penalty: float | None = None
    eliminate: bool = False

    def fit(self, sample: Sample, rng: np.random.Generator) -> PartialLinearFit:
        core = sample.membership >= sample.membership.max() / 2
        # A row that barely belongs would otherwise influence the equation as much as a certain member.
        weight = sample.weight * sample.membership
        weight /= weight.mean()
        equation, _ = fit_linear(
            sample.Z,
            sample.y,
            weight,
            penalty=self.penalty,
            toward=sample.overall,
            usable=varying(sample.Z[core]),
            eliminate=self.eliminate,
        )
        residuals = sample.y - equation.predict(sample.Z)
        if np.abs(residuals).max() <= 1e-9 * np.ptp(sample.y):
            return PartialLinearFit(equation, None)
        return PartialLinearFit(equation, fit_smoother(sample.Z, residuals, weight, self, rng))
