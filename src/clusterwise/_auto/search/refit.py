"""Fitting a readable model's coefficients to all the rows, a chunk at a time, and their standard errors."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clusterwise._auto.readable import Readable
from clusterwise._auto.terms import Curve, EffectTable, Line, Term
from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._parts.cells import RandomEffect, by_table, cell_indicators
from clusterwise._parts.conditions import Paths, meets
from clusterwise._parts.linear import Linear
from clusterwise._parts.solver import Additive, Information, Objective, Solver, Totals

_CONVERGED = 0.05  # noise variances: a step that gains less moves no estimate by a quarter of its standard error


def _dense(model: Readable) -> list[tuple[Term, Floats]]:
    """The terms to fit, with their shapes, but for the tables that have a coefficient for each cell."""
    return [(term, term.shapes) for term in model.terms if term.penalty is not None and term.shapes is not None]


def _sparse(model: Readable) -> list[tuple[Term, EffectTable]]:
    fitted = [term for term in model.terms if term.penalty is not None and term.shapes is None]
    return [(term, term.basis) for term in fitted if isinstance(term.basis, EffectTable)]


def _values(model: Readable, X: Floats) -> Floats:
    """(coefficients, n), of the dense terms."""
    X = np.asfortranarray(X)
    masks = {condition: meets(condition, X) for condition in model.by_condition}
    return np.array([term.basis(X, shape) * masks[term.condition] for term, own in _dense(model) for shape in own])


class _Block:
    """Some rows, under a model."""

    def __init__(self, model: Readable, rows: Rows) -> None:
        tables = _sparse(model)
        self.values = _values(model, rows.X)
        self.indicators = cell_indicators(
            [table.cells(rows.X) for _, table in tables], [len(term.coef) for term, _ in tables], len(rows)
        )
        self.objective = Objective(model.loss, rows.y, rows.weight / model.unit_weight, rows.counts, model.censoring)
        self.score = model.score(rows.X)
        self.residual, self.curvature = self.objective.derivatives(self.score)


@dataclass(frozen=True)
class _Sums(Additive):
    totals: Totals
    information: Information


def _sums(model: Readable, rows: Rows) -> _Sums:
    block = _Block(model, rows)
    totals = Totals.of(block.objective, block.score, block.residual, block.curvature, block.values, block.indicators)
    return _Sums(totals, Information.of(block.curvature, block.values, block.indicators))


def _scatter(model: Readable, absorbed: Floats, rows: Rows) -> Floats:
    block = _Block(model, rows)
    influences = (block.values - (block.indicators.T @ absorbed).T) * block.residual
    if rows.group is None:
        return (influences / rows.counts) @ influences.T
    by_group = np.array([sums_by(rows.group, influence) for influence in influences])
    return by_group @ by_group.T


class Refit(Solver):
    """The `model` with its penalties, at the minimum on these rows and within its monotone constraints."""

    def __init__(self, model: Readable, chunks: Chunks) -> None:
        self.model = model
        self.chunks = chunks
        self.loss = model.loss
        self.is_quadratic = model.loss.is_quadratic and model.censoring.is_open
        self.coef = np.concatenate([term.coef for term, _ in _dense(model)])
        self.penalties = np.concatenate([np.asarray(term.penalty) for term, _ in _dense(model)])
        self.tables = [
            RandomEffect(table, np.zeros(0, np.int64), term.coef, np.asarray(term.penalty).item())
            for term, table in _sparse(model)
        ]
        self._evaluate()
        self.measure_noise()
        self.minimise(12, _CONVERGED * self.noise, exactly=True, rising=self._rising_pieces())

    def _evaluate(self) -> None:
        dense = [term for term, _ in _dense(self.model)]
        coef = dict(zip(dense, by_table(self.coef, [len(term.coef) for term in dense]), strict=True))
        coef |= {term: table.effects for (term, _), table in zip(_sparse(self.model), self.tables, strict=True)}
        self.model = replace(
            self.model, terms=tuple(replace(term, coef=coef.get(term, term.coef)) for term in self.model.terms)
        )
        sums = self.chunks.total_in_blocks(partial(_sums, self.model), len(self.coef))
        self.totals = sums.totals
        self.information = sums.information
        self._changed()

    def _rising_pieces(self) -> Floats | None:
        """(pieces, coefficients): the rise of each straight piece of a monotone column, in its sign."""
        pieces = []
        start = 0
        for term, shapes in _dense(self.model):
            is_banded = isinstance(term.basis, EffectTable) and not term.basis.axes[0].is_exact
            if (is_banded or isinstance(term.basis, Line | Curve)) and (
                sign := self.model.monotone.get(term.columns[0])
            ):
                heights = shapes[:, :-1] if is_banded else shapes  # the last cell is for missing values
                rises = sign * (shapes if isinstance(term.basis, Line) else np.diff(heights)).T
                after = len(self.coef) - start - len(shapes)
                pieces += [np.pad(rise / np.linalg.norm(rise), (start, after)) for rise in rises if rise.any()]
            start += len(shapes)
        return np.array(pieces) if pieces else None


class Uncertainty:
    """The sandwich covariance of a refit, given its terms. It allows for heteroscedasticity and for groups."""

    def __init__(self, refit: Refit) -> None:
        self.model = refit.model
        absorption = refit.absorption
        n = refit.totals.n_observations
        scatter = (
            refit.chunks.total(partial(_scatter, refit.model, absorption.absorbed)) * n / max(n - refit.degrees, 1)
        )
        # The prior's variance is added, or a strongly shrunken coefficient would look precise.
        self.covariance = absorption.inverse @ (scatter + refit.noise * np.diag(refit.penalties)) @ absorption.inverse
        # By table: the regression of each term on its cells, and the cells' conditional variances.
        absorbed = by_table(absorption.absorbed, refit.sizes)
        variances = by_table(refit.noise * absorption.solver.variances, refit.sizes)
        self.tables = list(zip(_sparse(refit.model), absorbed, variances, strict=True))

    def _errors(self, by_coefficient: Floats, further_variances: Floats) -> Floats:
        return np.sqrt(
            np.maximum((by_coefficient @ self.covariance * by_coefficient).sum(axis=1) + further_variances, 0)
        )

    def of_equation(self, conditions: tuple[Paths, ...]) -> Linear:
        model = self.model
        to_raw = np.zeros((model.equation_size, len(self.covariance)))
        variances = np.zeros(len(to_raw))
        start = 0
        for term, shapes in _dense(model):
            if term.condition in conditions and model.is_in_equation(term):
                model.add_to_equation(to_raw[:, start : start + len(shapes)], term, shapes.T)
            start += len(shapes)
        for (term, _), absorbed, own in self.tables:
            if term.condition in conditions and model.is_in_equation(term):
                model.add_to_equation(to_raw, term, -absorbed)
                # A level's effect is printed less the reference's, so their variances add up.
                differences = np.zeros(len(to_raw))
                model.add_to_equation(differences, term, own)
                differences[np.flatnonzero(model.design.column == term.columns[0])] += 2 * differences[-1]
                variances += differences
        errors = self._errors(to_raw, variances)
        return Linear(errors[:-1], float(errors[-1]))

    def of_heights(self, moved: Floats, centre: Floats, share: Floats) -> Floats:
        """The standard errors of the mean scores of some sets of rows (sets, n, p), less the `centre` of those."""
        X = np.concatenate(moved)
        by_coefficient = (_values(self.model, X).reshape(-1, *moved.shape[:2]) @ share).T
        by_coefficient -= centre @ by_coefficient
        variances = np.zeros(len(moved))
        for (_, table), absorbed, own in self.tables:
            cells, place = np.unique(table.cells(X), return_inverse=True)
            by_cell = np.array([sums_by(each, share, len(cells)) for each in place.reshape(moved.shape[:2])])
            by_cell -= centre @ by_cell
            by_coefficient -= by_cell @ absorbed[cells]
            variances += by_cell**2 @ own[cells]
        return self._errors(by_coefficient, variances)
