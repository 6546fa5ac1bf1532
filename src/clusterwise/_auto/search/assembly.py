"""From the search's terms and coefficients to rules, equations, curves and tables in the user's units."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from clusterwise._auto.readable.effects import Axis, Curve, Effect, Table
from clusterwise._auto.readable.model import Segment
from clusterwise._auto.readable.source import Source
from clusterwise._auto.search.estimate import Estimate
from clusterwise._auto.search.limits import trend_reach
from clusterwise._auto.search.place import merged
from clusterwise._auto.search.refit import Uncertainty
from clusterwise._auto.search.terms import YEAR_POINTS, Constant, Flag, Knot, LevelMean, Slope, Term, Wave, column_of
from clusterwise._core.types import Floats
from clusterwise._data.calendar import YEAR
from clusterwise._data.design import Design
from clusterwise._parts.conditions import Condition, Path
from clusterwise._parts.linear import Linear

_ROUNDING = 1e-9  # of the noise's standard deviation


def assemble(
    estimate: Estimate, design: Design, dates: tuple[int, ...], ends: Floats, uncertainty: Uncertainty | None
) -> tuple[list[Segment], list[Effect], list[Segment]]:
    """The segments, the curves and tables, and the interactions.

    `ends` (2, p) holds each column's range. A curve is 0 at its column's mean, so intercepts keep a meaning.
    """
    curves = [_curve(estimate, column, ends[:, column], column in dates) for column in sorted(estimate.curved)]
    shared = np.zeros(len(design) + 1)
    shared[-1] = estimate.start + sum(level for _, level in curves)
    absorbed = np.zeros((len(design) + 1, len(estimate.terms)))
    variances = np.zeros(len(design) + 1)
    other_tables = []
    for number, table in enumerate(estimate.tables):
        if not _is_of_levels(table, design):
            other_tables.append(table)
            continue
        shared += _level_equation(design, table.columns[0], table.effects[:-1])
        if uncertainty is not None:
            absorbed += _level_equation(design, table.columns[0], uncertainty.absorbed[number][:-1])
            own = _level_equation(design, table.columns[0], uncertainty.cell_variances[number][:-1])
            variances += own + 2 * own[-1] * np.append(design.column == table.columns[0], False)
    signs = np.array([estimate.monotone.get(column, 0) for column in design.column.tolist()])
    negligible = _ROUNDING * np.sqrt(estimate.noise) * np.abs(signs)

    def errors_of(to_raw: Floats, variances: Floats | float) -> Linear | None:
        if uncertainty is None:
            return None
        deviations = np.sqrt(np.maximum((to_raw @ uncertainty.covariance * to_raw).sum(axis=1) + variances, 0))
        return Linear(deviations[:-1], float(deviations[-1]))

    segments = []
    for piece in estimate.segments:
        to_raw = _to_raw(estimate, design, estimate.contains[:, piece.leaf])
        raw = shared + to_raw @ estimate.coef
        # A slope that its constraint holds at 0 may be rounded to either side.
        coef = np.where(signs * raw[:-1] * (ends[1] - ends[0])[design.column] < negligible, 0, raw[:-1])
        segments.append(Segment(piece.paths, Linear(coef, float(raw[-1])), errors_of(to_raw - absorbed, variances)))
    additions = _for_new_levels(estimate, design)
    for piece in estimate.interactions:
        inside, outside = (_to_raw(estimate, design, estimate.contains[:, k]) for k in (piece.leaf, piece.other_leaf))
        additions[piece.paths] = inside - outside
    interactions = []
    for paths, to_raw in additions.items():
        raw = to_raw @ estimate.coef
        interactions.append(Segment(paths, Linear(raw[:-1], float(raw[-1])), errors_of(to_raw, 0.0)))
    effects = [
        *(curve for curve, _ in curves),
        *_calendar_and_gaps(estimate),
        *merged(_with_means(other_tables, estimate)),
    ]
    return segments, effects, interactions


def _level_means(estimate: Estimate) -> list[tuple[int, LevelMean]]:
    return [(at, placed.term) for at, placed in enumerate(estimate.terms) if isinstance(placed.term, LevelMean)]


def _with_means(tables: list[Table], estimate: Estimate) -> list[Table]:
    """A table of codes takes in the means of inputs by code."""
    found = []
    for table in tables:
        own = [(at, term) for at, term in _level_means(estimate) if (term.axis.source.column,) == table.columns]
        found.append(replace(table, effects=table.effects + sum(estimate.coef[at] * term.means for at, term in own)))
    return found


def _for_new_levels(estimate: Estimate, design: Design) -> dict[tuple[Path, ...], Floats]:
    """A new level counts as one whose mean inputs are the row's own, in place of those of an average level."""
    additions: dict[tuple[Path, ...], Floats] = {}
    for at, term in _level_means(estimate):
        if term.may_guess:
            column = term.axis.source.column
            paths = ((Condition(column, "missing", takes_gaps=True),),)
            to_raw = additions.setdefault(paths, np.zeros((len(design) + 1, len(estimate.terms))))
            to_raw[:, at] = _raw_equation(term.of, design)
            to_raw[-1, at] -= design.shares(column) @ term.means[term.axis.cells(_levels_as_rows(design, column))]
    return additions


def _is_of_levels(table: Table, design: Design) -> bool:
    return len(table.axes) == 1 and table.columns[0] in design.known


def _level_equation(design: Design, column: int, effects: Floats) -> Floats:
    """The raw coefficients, then the intercept, that give the known levels of a column these effects."""
    known = design.known[column]
    of_reference = effects[known == design.reference[column]][0]
    equation = np.zeros((len(design) + 1, *effects.shape[1:]))
    own = np.flatnonzero(design.column == column)
    equation[own] = effects[np.searchsorted(known, design.level[own])] - of_reference
    equation[-1] = of_reference
    return equation


def _to_raw(estimate: Estimate, design: Design, contains: np.ndarray) -> Floats:
    """(raw terms + 1, terms): from the coefficients to one segment's equation, whose intercept comes last."""
    to_raw = np.zeros((len(design) + 1, len(estimate.terms)))
    curved = estimate.curved
    for own, placed in zip(to_raw.T, estimate.terms, strict=True):
        term = placed.term
        is_in_a_curve = isinstance(term, Slope) and not placed.region and term.column in curved
        if contains[placed.region] and not is_in_a_curve:
            own[:] = _raw_equation(term, design)
    return to_raw


def _raw_equation(term: Term, design: Design) -> Floats:
    """Zeros for a term that belongs to a curve or a table."""
    equation = np.zeros(len(design) + 1)
    column = column_of(term)
    if isinstance(term, Constant):
        equation[-1] = 1
    elif isinstance(term, Slope):
        equation[:-1][design.column == column] = term.scale
        equation[-1] = -term.mean * term.scale
    elif isinstance(term, Flag) and column in design.known and term.source.part == "value":
        equation = _level_equation(design, column, term(_levels_as_rows(design, column)))
    elif isinstance(term, LevelMean) and column in design.known:
        equation = _level_equation(design, column, term.means[term.axis.cells(_levels_as_rows(design, column))])
    return equation


def _levels_as_rows(design: Design, column: int) -> Floats:
    levels = design.known[column].astype(float)
    return np.broadcast_to(levels[:, None], (len(levels), column + 1))


def _curve(estimate: Estimate, column: int, ends: Floats, is_date: bool) -> tuple[Curve, float]:
    """A column's knots and shared slope as one curve, and the level that is taken out of it."""
    own = [
        (placed.term, coef)
        for placed, coef in zip(estimate.terms, estimate.coef, strict=True)
        if isinstance(placed.term, Knot | Slope) and placed.term.column == column and placed.region == 0
    ]
    stops = np.array(own[0][0].ends)
    low, high = np.where(np.isfinite(stops), stops, _rounded_outward(*ends.tolist()))
    x = np.unique([low, high, *(term.at for term, _ in own if isinstance(term, Knot))])

    def heights(values: Floats) -> Floats:
        X = np.broadcast_to(values[:, None], (len(values), column + 1))
        return np.sum([coef * term(X) for term, coef in own], axis=0)

    level = float(heights(np.array([np.nan]))[0])
    y = heights(x) - level
    x, y = _trend_carried_on(x, y) if is_date else _carried_on(x, y)
    inside = (x >= stops[0]) & (x <= stops[1])
    x = x[inside]
    y = y[inside]
    if sign := estimate.monotone.get(column):
        y = sign * np.maximum.accumulate(sign * y)  # against rounding
    is_corner = np.ones(len(x), dtype=bool)
    is_corner[1:-1] = np.abs(np.diff(np.diff(y) / np.diff(x))) * np.ptp(x) > _ROUNDING * np.ptp(y)
    is_corner |= np.isin(x, [low, high])
    return Curve(Source(column), x[is_corner], y[is_corner], 0.0), level


def _rounded_outward(low: float, high: float) -> tuple[float, float]:
    """By under a hundredth of their distance. They then read better, and are no row's own values."""
    decimals = 2 - math.floor(math.log10(high - low))
    step = 10.0**-decimals
    return round(math.floor(low / step) * step, decimals), round(math.ceil(high / step) * step, decimals)


def _carried_on(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Go on for one more width at each end, by the trend of that half, as the last piece may be a ripple."""
    width = x[-1] - x[0]
    points = np.linspace(x[0], x[-1], 65)
    heights = np.interp(points, x, y)
    first, last = (np.polyfit(np.linspace(0, 0.5, 33), half, 1)[0] for half in (heights[:33], heights[32:]))
    return np.array([x[0] - width, *x, x[-1] + width]), np.array([y[0] - first, *y, y[-1] + last])


def _trend_carried_on(days: Floats, y: Floats) -> tuple[Floats, Floats]:
    """At the pace of the nearest half of the span or, as a bend within a year may be a season, of a whole year."""
    span = days[-1] - days[0]
    stretch = min(max(span / 2, YEAR), span)
    first = (np.interp(days[0] + stretch, days, y) - y[0]) / stretch
    last = (y[-1] - np.interp(days[-1] - stretch, days, y)) / stretch
    reach = trend_reach(span)
    return np.array([days[0] - reach, *days, days[-1] + reach]), np.array(
        [y[0] - first * reach, *y, y[-1] + last * reach]
    )


def _calendar_and_gaps(estimate: Estimate) -> list[Effect]:
    cycles: dict[int, Floats] = defaultdict(lambda: np.zeros(len(YEAR_POINTS)))
    tables: dict[Source, Table] = {}
    for placed, coef in zip(estimate.terms, estimate.coef, strict=True):
        term = placed.term
        if isinstance(term, Wave):
            cycles[term.column] += coef * term.heights
        elif isinstance(term, Flag) and term.source.part != "value":
            axis = Axis(term.source, np.array(term.known), is_exact=True)
            table = tables.setdefault(term.source, Table((axis,), np.zeros(len(axis))))
            table.effects[:-1] += coef * term.scale * ((axis.points == term.level) - term.share)
    curves = [Curve(Source(column, "day_of_year"), YEAR_POINTS, heights, 0.0) for column, heights in cycles.items()]
    return [*curves, *tables.values()]
