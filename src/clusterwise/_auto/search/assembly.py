"""From the search's terms and coefficients to rules, equations, curves and tables in the user's units."""

import math
from collections import defaultdict

import numpy as np

from clusterwise._auto.readable.effects import Axis, Curve, Effect, Table
from clusterwise._auto.readable.model import Segment
from clusterwise._auto.readable.source import Source
from clusterwise._auto.search.estimate import Estimate
from clusterwise._auto.search.terms import YEAR_POINTS, Constant, Flag, Knot, Slope, Wave
from clusterwise._core.types import Floats
from clusterwise._data.calendar import YEAR
from clusterwise._data.design import Design
from clusterwise._parts.linear import Linear

_ROUNDING = 1e-9  # of the noise's standard deviation


def assemble(
    estimate: Estimate, design: Design, dates: tuple[int, ...], ends: Floats, covariance: Floats | None
) -> tuple[list[Segment], list[Effect]]:
    """`ends` (2, p) holds each column's range. A curve is 0 at its column's mean, so intercepts keep a meaning."""
    curves = [_curve(estimate, column, ends[:, column], column in dates) for column in sorted(estimate.curved)]
    level_tables = [table for table in estimate.tables if _is_of_levels(table, design)]
    shared = np.zeros(len(design) + 1)
    shared[-1] = estimate.start + sum(level for _, level in curves)
    for table in level_tables:
        shared += _level_equation(design, table.columns[0], table.effects[:-1])
    signs = np.array([estimate.monotone.get(column, 0) for column in design.column.tolist()])
    segments = []
    for paths, contains in zip(estimate.rules, estimate.contains.T, strict=True):
        to_raw = _to_raw(estimate, design, contains)
        raw = shared + to_raw @ estimate.coef
        # A slope that its constraint holds at 0 may be rounded to either side.
        coef = np.where(
            signs * raw[:-1] * (ends[1] - ends[0])[design.column] < _ROUNDING * np.sqrt(estimate.noise) * np.abs(signs),
            0,
            raw[:-1],
        )
        errors = None
        if covariance is not None:
            deviations = np.sqrt(np.maximum((to_raw @ covariance * to_raw).sum(axis=1), 0))
            errors = Linear(deviations[:-1], float(deviations[-1]))
        segments.append(Segment(paths, Linear(coef, float(raw[-1])), errors))
    other_tables = [table for table in estimate.tables if not _is_of_levels(table, design)]
    return segments, [*(curve for curve, _ in curves), *_calendar_and_gaps(estimate), *other_tables]


def _is_of_levels(table: Table, design: Design) -> bool:
    return len(table.axes) == 1 and table.columns[0] in design.known


def _level_equation(design: Design, column: int, effects: Floats) -> Floats:
    """The raw coefficients, then the intercept, that give the known levels of a column these effects."""
    known = design.known[column]
    of_reference = effects[known == design.reference[column]][0]
    equation = np.zeros(len(design) + 1)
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
        if not contains[placed.region]:
            continue
        if isinstance(term, Constant):
            own[-1] = 1
        elif isinstance(term, Slope) and (placed.region or term.column not in curved):
            own[:-1][design.column == term.column] = term.scale
            own[-1] = -term.mean * term.scale
        elif isinstance(term, Flag) and term.source.part == "value":
            column = term.source.column
            levels = design.known[column]
            effects = term(np.broadcast_to(levels[:, None], (len(levels), column + 1)))
            own[:] = _level_equation(design, column, effects)
    return to_raw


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
    # Within two years, a bend in time may be a season, so nothing is carried on from it.
    if not (is_date and high - low < 2 * YEAR):
        x, y = _carried_on(x, y)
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
