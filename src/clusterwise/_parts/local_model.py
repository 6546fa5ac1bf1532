"""Local models: the rows that one is given, what it returns, and least squares as the plainest of them."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import varying
from clusterwise._data.rows import Folds, Rows, folds_of
from clusterwise._parts.linear import Linear, fit_linear, ridge_solve

ROWS_PER_COEFFICIENT = 2  # with fewer, least squares follows the noise
_COLLINEAR = 1e-3  # the least singular value of standardised columns, per root row


@dataclass(frozen=True)
class Sample:
    """A cluster's rows: standardised terms (n, d), and each row's membership of that cluster.

    `overall` holds the coefficients of one equation for all rows, where there are other clusters.
    """

    Z: Floats
    y: Floats
    weight: Floats
    membership: Floats
    overall: Floats | None = None
    group: Integers | None = None
    time: Floats | None = None
    cv: Folds = None

    @classmethod
    def whole(cls, Z: Floats, y: Floats, weight: Floats) -> "Sample":
        return cls(Z, y, weight, np.ones(len(Z)))

    @classmethod
    def of(cls, rows: Rows, Z: Floats, y: Floats, weight: Floats) -> "Sample":
        """With the groups, times and folds of `rows`, for a model that cross-validates."""
        return cls(Z, y, weight, np.ones(len(Z)), group=rows.group, time=rows.time, cv=rows.cv)

    def __len__(self) -> int:
        return len(self.Z)

    def centred(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Z and the targets (n, q), centred and multiplied by the roots of the weights; then their means."""
        share = self.weight / self.weight.sum()
        root = np.sqrt(self.weight)[:, None]
        centre = share @ self.Z
        level = share @ self.y
        return (self.Z - centre) * root, (self.y - level) * root, centre, level

    def __getitem__(self, chosen: Integers) -> "Sample":
        return Sample(
            self.Z.take(chosen, axis=0),
            self.y.take(chosen, axis=0),
            self.weight[chosen],
            self.membership[chosen],
            self.overall,
            None if self.group is None else self.group[chosen],
            None if self.time is None else self.time[chosen],
            folds_of(self.cv, chosen),
        )


class LocalFit(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def equation(self) -> Linear | None:
        """The readable part of the model, if it has one."""

    def predict(self, Z: Floats) -> Floats: ...


class LocalModel(Protocol):
    def fit(self, sample: Sample, rng: np.random.Generator) -> LocalFit: ...


@dataclass(frozen=True)
class LinearFit:
    """`axes` (d, a) turn centred rows into the scores of the model's components, if it has any."""

    name: str
    equation: Linear
    axes: Floats | None = None
    extras: dict[str, Any] = field(default_factory=dict)
    penalised: bool = False

    def predict(self, Z: Floats) -> Floats:
        return self.equation.predict(Z)


@dataclass(frozen=True)
class LeastSquares:
    """`penalty` multiplies the squared slopes. A column that is constant in the cluster gets none."""

    penalty: float = 0.0

    def fit(self, sample: Sample, rng: np.random.Generator) -> LinearFit:
        A, B, centre, level = sample.centred()
        gram = A.T @ A
        coef = np.zeros((A.shape[1], B.shape[1]))
        active = gram.diagonal() > 1e-24 * sample.weight.sum() * (centre**2 + 1e-6)
        gram = gram[np.ix_(active, active)]
        # The normal equations are several times quicker, but lose too many digits near collinearity.
        if self.penalty or (active.any() and np.linalg.eigvalsh(gram)[0] > 1e-6 * gram.trace()):
            coef[active] = ridge_solve(gram, (A.T @ B)[active], self.penalty)
        elif active.any():
            coef[active] = np.linalg.lstsq(A[:, active], B, rcond=1e-8)[0]
        equation = Linear(coef, level - centre @ coef)
        if self.penalty:
            return LinearFit("ridge", equation, penalised=True)
        return LinearFit("least squares", equation)


@dataclass(frozen=True)
class Guarded:
    """Least squares, but ridge by leave-one-out for a cluster with too few rows or collinear columns."""

    def fit(self, sample: Sample, rng: np.random.Generator) -> LinearFit:
        A = sample.centred()[0][:, varying(sample.Z)]
        if len(A) >= ROWS_PER_COEFFICIENT * (A.shape[1] + 1):
            squares = np.linalg.eigvalsh(A.T @ A) / sample.weight.sum()
            if squares.min(initial=1) > _COLLINEAR**2:
                return LeastSquares().fit(sample, rng)
        lines = [fit_linear(sample.Z, y, sample.weight)[0] for y in sample.y.T]
        coef = np.column_stack([line.coef for line in lines])
        intercept = np.array([line.intercept for line in lines])
        return LinearFit("ridge", Linear(coef, intercept), penalised=True)
