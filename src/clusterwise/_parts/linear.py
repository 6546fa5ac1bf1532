"""Weighted least squares by SVD, with shrinkage and variable elimination."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterwise._core.types import Floats, Mask
from clusterwise._core.weighted import CLEAR_Z, Scaling, varying
from clusterwise._data.space import Space

# Penalties are in rows of a standardised column.
_PENALTIES = np.concatenate([[0.0], np.logspace(-2, 5, 15)])
_FAINT_VARIANCE = 1e-3


@dataclass(frozen=True)
class Linear:
    """`coef` is (d,) with a number for an intercept or, for several targets, (d, q) with q intercepts."""

    coef: Floats
    intercept: Any

    def predict(self, Z: Floats) -> Floats:
        return Z @ self.coef + self.intercept

    def unscaled(self, scaling: Scaling) -> "Linear":
        """The same equation on the columns as they were before scaling."""
        coef = (self.coef.T * scaling.factor).T
        return Linear(coef, self.intercept - scaling.centre @ coef)

    def on_raw_terms(self, space: Space) -> "Linear":
        return Linear(space.on_terms(self.coef), self.intercept).unscaled(space.scaling)

    def by_target(self) -> list["Linear"]:
        if self.coef.ndim == 1:
            return [self]
        return [Linear(coef, float(intercept)) for coef, intercept in zip(self.coef.T, self.intercept, strict=True)]


def ridge_solve(gram: Floats, moments: Floats, penalty: float | Floats, toward: float | Floats = 0.0) -> Floats:
    """The b with the least b'Gb - 2 b'm + sum(penalty (b - toward)²), for the cross-products G and m."""
    penalties = np.broadcast_to(penalty, len(gram))
    return np.linalg.solve(gram + np.diag(penalties), (moments.T + penalties * toward).T)


def fit_linear(
    Z: Floats,
    y: Floats,
    weight: Floats,
    *,
    penalty: float | None = None,
    toward: Floats | None = None,
    usable: Mask | None = None,
    eliminate: bool = False,
) -> tuple[Linear, Floats]:
    """Minimise the weighted squared error plus `penalty` times the squared distance to `toward`.

    The columns of Z (n, d) are standardised. With no penalty given, it is 0 unless another lowers the
    leave-one-out error by 1%. Columns that are constant or not `usable` get no coefficient. Also returns
    the leave-one-out residuals.
    """
    active = varying(Z) if usable is None else varying(Z) & usable
    prior = np.zeros(Z.shape[1]) if toward is None else toward
    weight = weight / weight.mean()
    fit = _RidgePath(Z[:, active], y, weight, prior[active])
    chosen = fit.best_penalty() if penalty is None else penalty
    if eliminate and active.any():
        active[active] = fit.needed_columns(chosen)
        fit = _RidgePath(Z[:, active], y, weight, prior[active])
    coef = np.zeros(Z.shape[1])
    coef[active] = fit.coef(chosen)
    intercept = float(weight @ (y - Z @ coef) / weight.sum())
    return Linear(coef, intercept), fit.left_out_residuals(np.array([chosen]))[:, 0]


def best_penalty(Z: Floats, Y: Floats, weight: Floats) -> float:
    """The ridge penalty with the least leave-one-out error over the targets (n, q), for weights of mean 1."""
    paths = (_RidgePath(Z, y, weight / weight.mean(), np.zeros(Z.shape[1])) for y in Y.T[:5])
    errors = sum(weight @ path.left_out_residuals(_PENALTIES[1:]) ** 2 for path in paths)
    return float(_PENALTIES[1 + np.argmin(errors)])


class _RidgePath:
    """One SVD, from which the fit for any penalty follows."""

    def __init__(self, Z: Floats, y: Floats, weight: Floats, prior: Floats) -> None:
        n = len(y)
        self.weight = weight
        self.root = np.sqrt(weight)
        self.prior = prior
        target = y - Z @ prior
        self.target = (target - weight @ target / n) * self.root
        self.matrix = (Z - weight @ Z / n) * self.root[:, None]
        left, singular, right = np.linalg.svd(self.matrix, full_matrices=False)
        effects = left.T @ self.target
        spanned = singular > 1e-9 * singular.max(initial=0.0)
        spare_rows = n - 1 - spanned.sum()
        unexplained = self.target - left[:, spanned] @ effects[spanned]
        noise = unexplained @ unexplained / spare_rows if spare_rows > 0 else np.inf
        # Near-collinear columns would get huge opposite coefficients from noise alone.
        faint = singular**2 < _FAINT_VARIANCE * n
        kept = spanned & (~faint | (effects**2 > CLEAR_Z**2 * noise))
        self.left = left[:, kept]
        self.singular = singular[kept]
        self.right = right[kept]
        self.effects = effects[kept]

    def coef(self, penalty: float) -> Floats:
        return self.prior + (self.effects * self.singular / (self.singular**2 + penalty)) @ self.right

    def left_out_residuals(self, penalties: Floats) -> Floats:
        """(n, number of penalties)."""
        shrink = self.singular[:, None] ** 2 / (self.singular[:, None] ** 2 + penalties)
        residuals = self.target[:, None] - self.left @ (shrink * self.effects[:, None])
        freedom = 1 - self.left**2 @ shrink - (self.weight / len(self.weight))[:, None]
        # A row that the fit must pass through says nothing about itself, so it counts as unexplained.
        left_out = np.where(freedom > 1e-8, residuals / np.maximum(freedom, 1e-8), self.target[:, None])
        return left_out / self.root[:, None]

    def best_penalty(self) -> float:
        errors = self.weight @ self.left_out_residuals(_PENALTIES) ** 2
        interpolates = len(self.singular) >= len(self.target) - 1
        if errors[0] <= 1.01 * errors.min() and not interpolates:
            return 0.0
        return float(_PENALTIES[1 + np.argmin(errors[1:])])

    def needed_columns(self, penalty: float) -> Mask:
        """Backward elimination: drop the cheapest column for as long as that lowers BIC."""
        n, d = self.matrix.shape
        penalty = max(penalty, 1e-8 * n)
        inverse = np.linalg.inv(self.matrix.T @ self.matrix + penalty * np.eye(d))
        shift = inverse @ (self.matrix.T @ self.target)
        residuals = self.target - self.matrix @ shift
        fitted_degrees = d - penalty * np.trace(inverse)
        threshold = np.log(n) * (residuals @ residuals) / max(n - 1 - fitted_degrees, 1.0)
        coef = self.prior + shift
        needed = np.ones(d, dtype=bool)
        while needed.any():
            costs = np.where(needed, coef**2 / np.where(needed, inverse.diagonal(), 1.0), np.inf)
            # Rounded, so that of two copies of a column the later one always goes.
            j = d - 1 - int(np.argmin(np.round(costs / max(threshold, 1e-100), 4)[::-1]))
            if costs[j] > threshold:
                break
            pivot = inverse[:, j] / inverse[j, j]
            coef = coef - pivot * coef[j]
            inverse = inverse - np.outer(pivot, inverse[j])
            needed[j] = False
        return needed
