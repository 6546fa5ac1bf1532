"""One generalised linear model of dense terms and of tables of shrunken effects, all solved together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._parts.cells import Absorption, CellSolver, by_table, cell_gram, marks_of
from clusterwise._parts.level_effects import RandomEffect
from clusterwise._parts.loss import Loss

_MOST_STEPS = 30  # under a link a dozen are usual, and half as many without
_TUNING_STEPS = 8  # the penalties then move by too little to change a prediction
_CONVERGED = 0.05  # noise variances: a step that gains less moves no estimate by a quarter of its standard error
_PENALTIES = (1e-7, 1e7)  # in rows: the least only keeps copies of a column apart
_LEAST_LINKED_PENALTY = 0.02  # rows with one outcome would otherwise run to infinity
_MOST_HALVINGS = 12


@dataclass(frozen=True)
class MixedFit:
    """`coef` ends with the intercept, and `covariance` is its own. `degrees` counts the effective parameters."""

    coef: Floats
    covariance: Floats
    tables: list[RandomEffect]
    deviance: float
    degrees: float

    def score(self, Z: Floats, cells: Sequence[Integers]) -> Floats:
        effects = (table.effects[own] for table, own in zip(self.tables, cells, strict=True))
        return sum(effects, with_ones(Z) @ self.coef)


def fit_mixed(
    Z: Floats, tables: Sequence[RandomEffect], y: Floats, weight: Floats, loss: Loss, is_ridge: bool
) -> MixedFit:
    """Z is standardised. Each table's penalty follows the evidence and, with `is_ridge`, so does one for Z's terms."""
    A = with_ones(Z)
    sizes = [len(table.effects) for table in tables]
    marks = marks_of([table.cells for table in tables], sizes, len(y))
    coef = np.append(np.zeros(Z.shape[1]), loss.link(np.asarray(np.average(y, weights=weight))))
    effects = np.zeros(sum(sizes))
    family = np.repeat(np.arange(len(sizes) + 1), [Z.shape[1], *sizes])
    pull, curvature = (weight * each for each in loss.derivatives(y, A @ coef))
    row = curvature.mean()
    least = _PENALTIES[0] if loss.is_quadratic else _LEAST_LINKED_PENALTY
    penalties = row * np.array([1.0 if is_ridge else least, *[1.0] * len(sizes)])
    rounding = 1e-14 * (pull @ pull) / curvature.sum() + 1e-300

    def cost(coef: Floats, effects: Floats) -> tuple[float, float]:
        deviance = float(weight @ loss.deviance(y, loss.link.inverse(A @ coef + effects @ marks)))
        return deviance + penalties[family] @ np.append(coef[:-1], effects) ** 2, deviance

    for number in range(_MOST_STEPS):
        if number == 0 or not loss.is_quadratic:
            weighted = A * curvature[:, None]
            gram, cross, of_cells = A.T @ weighted, marks @ weighted, cell_gram(marks, curvature)
        own, of_effects = np.split(penalties[family], [Z.shape[1]])
        own = np.append(own, _PENALTIES[0] * row)
        absorption = Absorption(CellSolver(of_cells, sizes, penalties[1:]), cross, gram + np.diag(own))
        gradients = pull @ A - np.append(own[:-1] * coef[:-1], 0), marks @ pull - of_effects * effects
        step, cell_step = absorption.steps(*gradients)
        gain = gradients[0] @ step + gradients[1] @ cell_step
        before = cost(coef, effects)[0]
        for _ in range(0 if loss.is_quadratic else _MOST_HALVINGS):
            if cost(coef + step, effects + cell_step)[0] <= before:
                break
            step, cell_step = step / 2, cell_step / 2
        coef, effects = coef + step, effects + cell_step
        pull, curvature = (weight * each for each in loss.derivatives(y, A @ coef + effects @ marks))
        variances = np.append(absorption.inverse.diagonal()[:-1], absorption.cell_variances)
        determined = sums_by(family, 1 - penalties[family] * variances, len(penalties))
        spare_rows = max(len(y) - 1 - determined.sum(), 0.1 * len(y))
        noise = 1.0 if loss.family == "binomial" else pull @ pull / curvature.sum() * len(y) / spare_rows + rounding
        if gain < _CONVERGED * noise:
            break
        if number < _TUNING_STEPS:
            squares = sums_by(family, np.append(coef[:-1], effects) ** 2, len(penalties))
            tuned = np.clip(noise * np.maximum(determined, 1e-3) / (squares + 1e-200), least * row, _PENALTIES[1] * row)
            penalties = np.append(tuned[0] if is_ridge else penalties[0], tuned[1:])

    fitted = []
    for table, own, penalty in zip(tables, by_table(effects, sizes), penalties[1:], strict=True):
        table = replace(table, effects=own, penalty=float(penalty))
        fitted.append(replace(table, evidence=table.refitted(pull, curvature, noise, np.inf).evidence))
    return MixedFit(coef, noise * absorption.inverse, fitted, cost(coef, effects)[1], 1 + float(determined.sum()))
