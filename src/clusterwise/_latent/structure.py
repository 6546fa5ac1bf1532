"""Which terms play which part in a latent class regression, and their way from rows to batches and back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling
from clusterwise._data.derived import Derived
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._latent.families import Gaussian
from clusterwise._latent.family import Family
from clusterwise._latent.likelihood import Batch, Likelihood
from clusterwise._parts.linear import Linear, ridge_solve

_SCALING_ROWS = 6000
_BATCH_ROWS = 10_000  # off a power of two, at which the rows of an array would share cache lines
_WIDEST_EXTRA = 14.0
_FAINT = 1e-6  # of a column's variance, left by the columns before it
_CLEAR_T_STATISTIC = 4.0


@dataclass(frozen=True)
class Roles:
    """What the user asked for. Columns are positions in X, followed by the `derived` ones."""

    family: Family
    own: tuple[int, ...]
    shared: tuple[int, ...] = ()
    concomitant: tuple[int, ...] = ()
    derived: tuple[Derived, ...] = ()
    offsets: tuple[Derived, ...] = ()
    has_intercept: bool = True
    equal_extras: bool = False
    proportions: Floats | None = None
    ridge: float = 0.0
    lasso: float = 0.0


@dataclass(frozen=True)
class Structure:
    """`slopes`, `gate` and `aliased` are terms of the design. Both the terms and the targets are scaled."""

    likelihood: Likelihood
    design: Design
    scaling: Scaling
    slopes: Integers
    gate: Integers
    aliased: Integers
    target_scaling: Scaling
    offsets: tuple[Derived, ...]
    takes_offset: bool

    @classmethod
    def fit(cls, rows: Rows, roles: Roles) -> "Structure":
        """A sample will do for the scales, unless a rare term seems constant or redundant in it."""
        design = Design.fit(rows, roles.derived, from_first_level=True)
        structure = cls._fit(rows[:: 1 + len(rows) // _SCALING_ROWS], roles, design)
        complete = not len(structure.aliased) and len(structure.gate) == np.isin(design.column, roles.concomitant).sum()
        return structure if complete or len(rows) < _SCALING_ROWS else cls._fit(rows, roles, design)

    @classmethod
    def _fit(cls, rows: Rows, roles: Roles, design: Design) -> "Structure":
        raw = design(rows.X)
        weight = rows.relative_weight
        family = roles.family
        scaling = Scaling.fit(raw, weight)
        q = rows.Y.shape[1]
        target_scaling = Scaling.fit(rows.Y, weight) if family.is_location_scale else Scaling(np.zeros(q), np.ones(q))
        target_scaling = replace(target_scaling, factor=np.where(target_scaling.factor > 0, target_scaling.factor, 1))
        if not roles.has_intercept:
            scaling = Scaling(0 * scaling.centre, 1 / (np.sqrt(weight @ raw**2 / len(raw)) + 1e-300) * raw.any(axis=0))
            target_scaling = replace(target_scaling, centre=np.zeros(q))
        own, shared, gate = (
            np.flatnonzero(np.isin(design.column, role)) for role in (roles.own, roles.shared, roles.concomitant)
        )
        Z = scaling(raw)
        Y = target_scaling(rows.Y)
        working = np.reshape(family.link(family.response(Y, trials_of(rows))), (-1, len(Y)))
        slopes = np.append(own, shared)
        ridge = roles.ridge
        if len(rows) < 1.5 * len(slopes) + 1 and not (ridge or roles.lasso):
            ridge = float(len(slopes))  # a prior under which the slopes together could explain the whole target
        slopes = slopes[
            (scaling.factor[slopes] > 0) if ridge or roles.lasso else _independent(Z[:, slopes], working[0], weight)
        ]
        gate = gate[_independent(Z[:, gate], None, weight)]
        limits = np.tile([[-_WIDEST_EXTRA], [_WIDEST_EXTRA]], len(family.extras))
        if family.is_location_scale:
            limits[0] = np.log([_floor(Z[:, slopes], y) for y in Y.T])
        n_terms = len(slopes) + roles.has_intercept
        n_shared = int(np.isin(slopes, shared).sum())
        flags = roles.has_intercept, limits, roles.equal_extras, roles.proportions
        likelihood = Likelihood(family, n_terms, n_shared, len(gate) + 1, *flags, ridge, roles.lasso)
        aliased = np.setdiff1d(np.append(own, shared), slopes)
        return cls(
            likelihood, design, scaling, slopes, gate, aliased, target_scaling, roles.offsets, "offset" in rows.extras
        )

    def inputs(self, rows: Rows, n_spare: int = 0) -> tuple[Floats, Floats, Floats | float]:
        """The terms (terms + n_spare, n), the concomitant terms (n, c) and the offset."""
        raw = self.design(rows.X).T
        scaling = self.scaling
        A = np.ones((self.likelihood.n_terms + n_spare, len(rows)))
        G = np.ones((len(rows), len(self.gate) + 1))
        for targets, terms in ((A[self.likelihood.has_intercept :], self.slopes), (G.T, self.gate)):
            for target, j in zip(targets, terms, strict=False):
                np.multiply(raw[j] - scaling.centre[j], scaling.factor[j], out=target)
        offset = sum((np.nan_to_num(each(rows.X)) for each in self.offsets), rows.extras.get("offset", 0.0))
        return A, G, offset * self.target_scaling.factor[0]

    def batch(self, rows: Rows) -> Batch:
        """The rows of a group must lie together."""
        family = self.likelihood.family
        y = np.ascontiguousarray(family.response(self.target_scaling(rows.Y), trials_of(rows)))
        A, G, offset = self.inputs(rows, len(y) if isinstance(family, Gaussian) else 0)
        if isinstance(family, Gaussian):
            A[-len(y) :] = y - offset
        known = rows.extras["known"].astype(np.int64) if "known" in rows.extras else None
        if rows.group is None:
            return Batch(A, y, offset, rows.weight, G, None, known)
        starts = np.flatnonzero(np.diff(rows.group, prepend=-1))
        G = np.add.reduceat(G * rows.weight[:, None], starts) / np.add.reduceat(rows.weight, starts)[:, None]
        return Batch(
            A, y, offset, rows.weight, G, starts, None if known is None else np.maximum.reduceat(known, starts)
        )

    def batches(self, rows: Rows) -> Iterator[Batch]:
        """In the order of `by_group`."""
        cuts = np.arange(0, len(rows), _BATCH_ROWS)
        rows = rows if rows.group is None else rows[by_group(rows)]
        cuts = cuts if rows.group is None else np.unique(np.searchsorted(rows.group, rows.group[cuts]))
        for start, stop in zip(cuts, [*cuts[1:], len(rows)], strict=True):
            yield self.batch(rows[start:stop])

    @property
    def log_stretch(self) -> float:
        """What scaling the targets adds to a row's log density."""
        return -float(np.log(self.target_scaling.factor).sum())

    def to_raw(self, terms: Integers, bias_at: int | None) -> Floats:
        """The matrix that turns coefficients of these scaled terms into those of all raw terms, then the intercept."""
        matrix = np.zeros((len(self.design) + 1, len(terms)))
        matrix[terms, np.arange(len(terms))] = self.scaling.factor[terms]
        matrix[-1] = -self.scaling.centre[terms] * self.scaling.factor[terms]
        return (
            matrix
            if bias_at is None
            else np.insert(matrix, bias_at, np.arange(len(matrix)) == len(self.design), axis=1)
        )

    def raw_coefficients(self, parameters: Floats) -> Floats:
        """(K, predictors, raw terms + 1)."""
        coef = self.likelihood.unpack(parameters)[0]
        raw = coef @ self.to_raw(self.slopes, 0 if self.likelihood.has_intercept else None).T
        if self.likelihood.family.is_location_scale:
            raw /= self.target_scaling.factor[:, None]
            raw[:, :, -1] += self.target_scaling.centre
        return raw

    def raw_gate(self, parameters: Floats) -> Floats:
        """(K, raw terms + 1): the log odds of each class to the first."""
        gate = self.likelihood.unpack(parameters)[2]
        return (gate - gate[0]) @ self.to_raw(self.gate, len(self.gate)).T

    def raw_extras(self, parameters: Floats) -> Floats:
        extras = self.likelihood.unpack(parameters)[1]
        return extras - np.log(self.target_scaling.factor) if self.likelihood.family.is_location_scale else extras

    def equations(self, parameters: Floats, flat: bool) -> list[Linear]:
        lines = [Linear(raw[:, :-1].T, raw[:, -1]) for raw in self.raw_coefficients(parameters)]
        return [line.by_target()[0] for line in lines] if flat else lines


def trials_of(rows: Rows) -> Floats:
    return rows.extras.get("trials", np.ones(len(rows)))


def by_group(rows: Rows) -> Integers:
    return np.arange(len(rows)) if rows.group is None else np.argsort(rows.group, kind="stable")


def _independent(Z: Floats, y: Floats | None, weight: Floats) -> np.ndarray:
    """Which columns add to those before them. One that adds almost nothing stays only if the target needs it."""
    columns = np.column_stack([Z, np.zeros(len(Z)) if y is None else y - np.average(y, weights=weight)])
    left = columns.T * weight @ columns / len(Z)
    kept = np.zeros(Z.shape[1], dtype=bool)
    for j in range(len(kept)):
        needed = left[j, j] > 1e-12 and len(Z) * left[j, -1] ** 2 > _CLEAR_T_STATISTIC**2 * left[j, j] * left[-1, -1]
        kept[j] = left[j, j] > _FAINT or needed
        if kept[j]:
            left[j + 1 :, j + 1 :] -= np.outer(left[j + 1 :, j], left[j, j + 1 :] / left[j, j])
    return kept


def _floor(Z: Floats, y: Floats) -> float:
    """The standard deviation of rounding to the target's precision, kept within reach of one model's."""
    steps = np.diff(np.unique(y))
    A = with_ones(Z)
    spread = float((y - A @ ridge_solve(A.T @ A, A.T @ y, 1e-9 * len(y))).std())
    return max(float(np.clip(steps.min(initial=np.inf) / np.sqrt(12), 1e-4 * spread, spread / 2)), 1e-6)
