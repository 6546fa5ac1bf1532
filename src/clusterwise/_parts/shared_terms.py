"""Terms that all clusters share: shrunken effects for a column of many levels, and the cycles of a date."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling
from clusterwise._data import calendar, calendar_terms
from clusterwise._data.derived import Derived
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._parts.cells import LEAST_EVIDENCE, RandomEffect
from clusterwise._parts.level_effects import LevelMeans, confounded_inputs, level_codes
from clusterwise._parts.linear import Linear
from clusterwise._parts.local_model import ROWS_PER_COEFFICIENT
from clusterwise._parts.loss import SQUARED_ERROR
from clusterwise._parts.mixed_model import UNSHRUNKEN, mixed_model
from clusterwise._parts.solver import Objective

REFITS = 3  # of the shared terms and the clusters by turns; the first brings nearly all the gain
_MOST_OWN_LEVELS = 20  # a term for each of more, in every cluster, is neither read nor well estimated
_LEAST_YEARS = 1.5  # a shorter stretch cannot tell a season from a trend
_LEAST_DATES = 20
_MOST_WAVES = 3  # in a year: they follow a peak of two months
_MOST_TERMS_BY_CLUSTER = 300  # of all clusters together; with more, they are fitted by turns alone
# Twice the log of the Bayes factor. Rows near in time are seldom independent, so a cycle must show more.
_CYCLE_EVIDENCE = 12.0


def may_share(columns: Sequence[Column]) -> bool:
    return any(column.kind == "date" or len(column.levels) > _MOST_OWN_LEVELS for column in columns)


def crowded_columns(rows: Rows) -> tuple[int, ...]:
    many = np.flatnonzero(rows.n_levels > _MOST_OWN_LEVELS).tolist()
    return tuple(j for j in many if len(np.unique(rows.X[:, j])) > _MOST_OWN_LEVELS)


def without_columns(rows: Rows, columns: Sequence[int]) -> Rows:
    """They become missing throughout, so that the others keep their places."""
    if not columns:
        return rows
    return replace(rows, X=np.where(np.isin(np.arange(rows.X.shape[1]), columns), np.nan, rows.X))


@dataclass(frozen=True)
class SharedTerms:
    """`coef` (terms, q) belongs to `design`, and adds 0 to an average row. Clusters leave `crowded` columns out."""

    design: Design
    coef: Floats
    crowded: tuple[int, ...]

    @classmethod
    def fit(
        cls, rows: Rows, columns: Sequence[Column], left: Floats | None = None, membership: Floats | None = None
    ) -> "SharedTerms | None":
        """To the targets or to what the clusters have `left` of them, beside a linear model of the other columns.

        With a `membership` (n, K), that model has slopes for each cluster, so that all are fitted together.
        """
        crowded = crowded_columns(rows) if columns else ()
        waves, cycles = _date_candidates(rows, columns)
        if not (crowded or waves or cycles):
            return None
        own_rows = without_columns(rows, crowded)
        raw = Design.fit(own_rows)(rows.X)
        Z = Scaling.fit(raw, rows.weight)(raw)
        A = Z
        if membership is not None and membership.shape[1] * Z.shape[1] <= _MOST_TERMS_BY_CLUSTER:
            A = np.hstack([Z, *(share[:, None] * with_ones(Z) for share in membership.T[1:])])
        tables = [_table(j, level_codes(rows.X[:, j], rows.n_levels[j]), rows.n_levels[j]) for j in crowded]
        tables += [_table(flags, _cells(flags, rows.X), len(flags)) for flags in cycles]
        targets = rows.Y if left is None else left
        objectives = [Objective(SQUARED_ERROR, y, rows.weight_in_observations, rows.counts) for y in targets.T]
        found = [_evident_effects(A, Z, waves, tables, rows.X, objective) for objective in objectives]
        derived = tuple(dict.fromkeys(key for effects in found for key in effects if isinstance(key, Derived)))
        if not (crowded or derived):
            return None
        design = Design.fit(rows, derived)
        design = design[np.flatnonzero(np.isin(design.column, crowded) | (design.column >= rows.X.shape[1]))]
        return cls(design, np.column_stack([_coefficients(design, effects) for effects in found]), crowded)

    def __call__(self, X: Floats) -> Floats:
        """(n, q)."""
        return self.design.times(X, self.coef) - self.design.fill @ self.coef

    def after(self, own: Design) -> Design:
        """The clusters' own terms, and then these."""
        shared = self.design
        column = np.append(own.column, shared.column)
        level = np.append(own.level, shared.level)
        return replace(shared, column=column, level=level, fill=np.append(own.fill, shared.fill))

    def added_to(self, own: Linear) -> Linear:
        coef = self.coef if own.coef.ndim > 1 else self.coef[:, 0]
        return Linear(np.concatenate([own.coef, coef]), own.intercept - self.design.fill @ coef)


def _date_candidates(rows: Rows, columns: Sequence[Column]) -> tuple[list[list[Derived]], list[list[Derived]]]:
    """Pairs of yearly waves, and sets of flags of which each row has one."""
    waves = []
    cycles = []
    for j, column in enumerate(columns):
        dates = np.unique(rows.X[~np.isnan(rows.X[:, j]), j]) if column.kind == "date" else np.zeros(0)
        if len(dates) < _LEAST_DATES:
            continue
        step = np.median(np.diff(dates))
        if np.ptp(dates) >= _LEAST_YEARS * calendar.YEAR:
            # A wave needs more than two dates in each of its periods.
            counts = [per_year for per_year in range(1, _MOST_WAVES + 1) if 2.5 * step < calendar.YEAR / per_year]
            waves += [calendar_terms.yearly_waves(column.name, j, per_year) for per_year in counts]
        if step < 7 and np.ptp(dates) >= 14:
            cycles.append(calendar_terms.weekday_flags(column.name, j))
        if (dates % 1).any() and np.ptp(dates) >= 2:
            cycles.append(calendar_terms.hour_flags(column.name, j))
    return waves, cycles


def _cells(flags: list[Derived], X: Floats) -> Integers:
    cells = np.full(len(X), len(flags))
    for position, flag in enumerate(flags):
        cells[flag(X) == 1] = position
    return cells


def _table(key: int | list[Derived], cells: Integers, n_cells: int) -> RandomEffect:
    """Its last cell takes the missing values."""
    return RandomEffect(key, cells, np.zeros(n_cells + 1))


def _evident_effects(
    A: Floats, Z: Floats, waves: list[list[Derived]], tables: list[RandomEffect], X: Floats, objective: Objective
) -> dict[int | Derived, Floats]:
    """Each column's effects of levels, and the coefficient of each term of a date, where the evidence is for them.

    They are fitted beside the terms A, which are made of the inputs Z.
    """
    model = mixed_model(A, tables, objective, is_ridge=A.shape[1] > len(A) / ROWS_PER_COEFFICIENT)
    for pair in waves:
        model.add(pair, [UNSHRUNKEN] * 2, np.nan_to_num([wave(X) for wave in pair]))
    model.solve()
    for pair in waves:
        own = np.array([term in pair for term in model.terms])
        wald = model.coef[own] @ np.linalg.solve(model.absorption.inverse[np.ix_(own, own)], model.coef[own])
        if wald < (_CYCLE_EVIDENCE + 2 * np.log(model.totals.n_observations)) * model.noise:
            model.drop(own)
    needed = [LEAST_EVIDENCE if isinstance(table.key, int) else _CYCLE_EVIDENCE for table in model.tables]
    model.set_tables(
        [table for table, own in zip(model.tables, needed, strict=True) if model.tried(table).evidence > own]
    )
    model.solve()
    for means in confounded_inputs(model, Z.T, [table for table in model.tables if isinstance(table.key, int)]):
        model.add([means], [UNSHRUNKEN], means.of_rows[None])
        model.solve(tuning_steps=3)
    effects: dict[int | Derived, Floats] = {}
    for table in model.tables:
        if isinstance(table.key, int):
            effects[table.key] = table.effects
        else:
            reference, *others = np.unique(table.cells[table.cells < len(table.key)]).tolist()
            effects |= {table.key[cell]: table.effects[cell] - table.effects[reference] for cell in others}
    for term, coef in zip(model.terms, model.coef, strict=True):
        if isinstance(term, LevelMeans):
            effects[term.table.key] = effects[term.table.key] + coef * term.means
    return {
        term: coef for term, coef in zip(model.terms, model.coef, strict=True) if isinstance(term, Derived)
    } | effects


def _coefficients(design: Design, effects: dict[int | Derived, Floats]) -> Floats:
    coef = np.zeros(len(design))
    for key, effect in effects.items():
        if isinstance(key, Derived):
            coef[len(design) - len(design.derived) + design.derived.index(key)] = effect
        else:
            own = design.column == key
            coef[own] = effect[design.level[own]] - effect[design.reference[key]]
    return coef
