"""The matrix `F` for a classifier or a smoother: standardised, with compressed tails and no missing values."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.lookup import interpolated
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling, quantiles, sums_by
from clusterwise._data.outliers import LONE_ROWS
from clusterwise._data.rows import LARGE_SAMPLE, Rows
from clusterwise._data.schema import LEAST_POOL
from clusterwise._parts.level_effects import level_codes, shrunk_means
from clusterwise._parts.splits import splits

_KNOTS = 48
_MOST_FLAGS_PER_COLUMN = 24
_ROWS_OF_A_SAFE_LEVEL = 200  # with fewer on average, a row's own target shows in its level's mean


@dataclass(frozen=True)
class NumberFeature:
    """A broken line through a number's values, flat beyond them. A missing number gives `fill`."""

    column: int
    knots: Floats
    heights: Floats
    fill: float

    def __call__(self, X: Floats) -> Floats:
        values = X[:, self.column]
        return np.where(np.isnan(values), self.fill, interpolated(values, self.knots, self.heights))


@dataclass(frozen=True)
class MissingFlag:
    column: int
    share: float

    def __call__(self, X: Floats) -> Floats:
        return np.isnan(X[:, self.column]) - self.share


@dataclass(frozen=True)
class LevelFeature:
    """A number for each level: a centred 0/1 flag or, if `is_score`, the level's mean target."""

    column: int
    table: Floats
    is_score: bool

    def __call__(self, X: Floats) -> Floats:
        return self.table[level_codes(X[:, self.column], len(self.table) - 1)]


@dataclass(frozen=True)
class Features:
    parts: tuple[NumberFeature | MissingFlag | LevelFeature, ...]

    @classmethod
    def fit(cls, rows: Rows, columns: Iterable[int] | None = None) -> "Features":
        parts: list[NumberFeature | MissingFlag | LevelFeature] = []
        sample = rows.sample(LARGE_SAMPLE, np.random.default_rng(0))
        for j in range(rows.X.shape[1]) if columns is None else columns:
            parts += _nominal_parts(j, rows) if rows.n_levels[j] else _numeric_parts(j, sample.X[:, j], sample.weight)
        return cls(tuple(parts) or (NumberFeature(0, np.zeros(1), np.zeros(1), 0.0),))

    def cross_fitted(self, F: Floats, rows: Rows, rng: np.random.Generator) -> Floats:
        """The `F` of the training rows, changed in place so that levels' mean targets come from other rows."""
        folds = splits(replace(rows, time=None), np.inf, rng)
        for position, part in enumerate(self.parts):
            if isinstance(part, LevelFeature) and part.is_score and len(rows) < _ROWS_OF_A_SAFE_LEVEL * len(part.table):
                for fold in folds:
                    F[fold.test, position] = _score(part.column, rows[fold.train])(rows.X[fold.test])
        return F

    def __getitem__(self, chosen: Integers) -> "Features":
        return Features(tuple(self.parts[position] for position in chosen))

    def __len__(self) -> int:
        return len(self.parts)

    def __call__(self, X: Floats) -> Floats:
        return np.array([part(X) for part in self.parts]).T


def _numeric_parts(j: int, column: Floats, weight: Floats) -> list[NumberFeature | MissingFlag]:
    """The value with its far tails compressed and, where that looks quite different, its rank."""
    known = ~np.isnan(column)
    parts: list[NumberFeature | MissingFlag] = (
        [MissingFlag(j, float(weight @ ~known / weight.sum()))] if 0 < known.mean() < 1 else []
    )
    values = column[known]
    weight = weight[known]
    distinct, position = np.unique(values, return_inverse=True)
    if len(distinct) < 2:
        return parts
    mass = sums_by(position, weight)
    ranks = (np.cumsum(mass) - mass / 2) / mass.sum()
    tails = 2.0 ** -np.arange(6, 14)
    at = np.searchsorted(ranks, np.concatenate([np.linspace(0, 1, _KNOTS), tails, 1 - tails]) - 1e-9)
    at = np.unique(np.minimum(at, len(distinct) - 1)) if len(distinct) > _KNOTS else np.arange(len(distinct))
    median = float(quantiles(values, weight, 0.5))
    knots = distinct[at]
    # Exports hold the knots, so none is a value that only a few rows have.
    spacings = np.diff(distinct, append=2 * distinct[-1] - distinct[-2])[at]
    knots = knots + 0.25 * spacings * (np.bincount(position)[at] < LEAST_POOL)
    tamed = np.arcsinh((knots - median) * Scaling.fit(values[:, None], weight).factor / 2)
    curves = []
    for heights in (tamed, ranks[at]):
        heights = Scaling.fit(interpolated(values, knots, heights)[:, None], weight)(heights)
        curves.append(NumberFeature(j, knots, heights, float(np.interp(median, knots, heights))))
    alike = np.average(
        np.prod([interpolated(values, knots, curve.heights) for curve in curves], axis=0), weights=weight
    )
    return [*curves[: 1 if alike > 0.97 else 2], *parts]


def _nominal_parts(j: int, rows: Rows) -> list[LevelFeature]:
    n_levels = int(rows.n_levels[j])
    codes = level_codes(rows.X[:, j], n_levels)
    counts = np.bincount(codes, minlength=n_levels + 1)[:-1]
    mass = sums_by(codes, rows.weight, n_levels + 1)[:-1]
    commonest = np.argsort(-counts, kind="stable")[:_MOST_FLAGS_PER_COLUMN]
    n_seen = np.count_nonzero(counts)
    parts = [_score(j, rows)] if n_seen > 2 else []
    for level in commonest[counts[commonest] >= LEAST_POOL] if n_seen > 2 else commonest[1:n_seen]:
        flag = np.append((np.arange(n_levels) == level) - mass[level] / mass.sum(), 0)
        parts.append(LevelFeature(j, flag if n_seen > 2 else 2 * flag, is_score=False))
    return parts


def _score(j: int, rows: Rows) -> LevelFeature:
    n_levels = int(rows.n_levels[j])
    weight = rows.relative_weight
    codes = level_codes(rows.X[:, j], n_levels)
    table = shrunk_means(codes, n_levels, rows.y - np.average(rows.y, weights=weight), weight)
    table[np.bincount(codes, minlength=n_levels + 1) <= LONE_ROWS] = 0
    table = Scaling.fit(table[codes, None], weight)(table)
    return LevelFeature(j, table, is_score=True)
