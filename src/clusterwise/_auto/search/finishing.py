"""From the search's features to the model's terms, and what the model does beyond the rows that it has seen."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from clusterwise._auto.readable import Readable
from clusterwise._auto.request import Request
from clusterwise._auto.search.candidates import rounded_outward
from clusterwise._auto.search.search import Search
from clusterwise._auto.terms import Curve, EffectTable, Line, Term
from clusterwise._core.types import Floats
from clusterwise._core.weighted import mean_square
from clusterwise._data.calendar import YEAR
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.conditions import Condition, roundest
from clusterwise._parts.links import IDENTITY, LOG

_TAIL_ROWS = (10, 40)  # the fewest and the most extreme rows on which a curve's extrapolation is tested
_LONG_TAIL = 0.3  # of the way from the median to the tail's start
_LEAST_REACH = 3 * YEAR  # of a trend; plans seldom look farther ahead
_MOST_OVERSHOOT = 1.1  # times the highest target
_CLEAR_CEILING = 0.05  # of the error
NEARLY_EXACT = 0.02  # equations that leave a smaller share of the variance are trusted beyond the data


def terms_of(search: Search) -> list[Term]:
    """The features of one basis and region make one term. So do a column's knots and its line."""
    model = search.model
    curves = {(feature.source, region) for feature, region in model.terms if feature.kind == "knot"}
    groups: dict[Hashable, list[int]] = {}
    for at, (feature, region) in enumerate(model.terms):
        is_curved = (feature.source, region) in curves and not isinstance(feature.basis, EffectTable)
        groups.setdefault((feature.source if is_curved else feature.basis, region), []).append(at)
    terms = []
    for own in groups.values():
        first, region = model.terms[own[0]]
        term = Term(first.basis, model.coef[own], search.rule(region), penalty=model.penalties[own])
        features = [model.terms[at].feature for at in own]
        knots = [each.basis.x for each in features if each.kind == "knot" and isinstance(each.basis, Curve)]
        if knots:
            x = np.unique(np.concatenate(knots))
            shapes = [each.basis.at(x, each.shape) for each in features if isinstance(each.basis, Line | Curve)]
            terms.append(
                _with_ends(search, region, replace(term, basis=Curve(first.source, x), shapes=np.array(shapes)))
            )
        else:
            terms.append(replace(term, shapes=np.array([each.shape for each in features])))
    terms += [Term(table.key, table.effects, penalty=np.array([table.penalty])) for table in model.tables]
    for (feature, _), coef in zip(model.terms, model.coef, strict=True):
        if guess := search.guesses.get(feature):
            # A new level counts as one whose mean input is the row's own.
            terms.append(
                Term(guess.basis, coef * guess.shape, ((Condition(feature.column, "missing", takes_gaps=True),),))
            )
    return terms + search.candidates.fixed


def _with_ends(search: Search, region: int, term: Term) -> Term:
    """Extrapolate a curve for a limited distance, or flatten it where a long tail does not confirm its slope."""
    curve = term.basis
    assert isinstance(curve, Curve) and term.shapes is not None
    values = np.where(search.masks[region], curve.source(search.X), np.nan)
    if not np.fmin.reduce(values) < np.fmax.reduce(values):
        return term
    is_date = curve.source.column in search.request.dates
    stops = [None if is_date else _tail_start(search, term, values, side) for side in (-1, 1)]
    ends = rounded_outward(np.nanmin(values), np.nanmax(values))
    low, high = (end if stop is None else stop for stop, end in zip(stops, ends, strict=True))
    inner = np.unique([low, high, *curve.x[1:-1].clip(low, high)])
    # The trend is that of the nearest half, as the last piece may be a ripple. For dates, it spans a whole season.
    span = ends[1] - ends[0]
    stretch = min(max(span / 2, YEAR), span) if is_date else span / 2
    reach = _trend_reach(span) if is_date else span

    def heights(shape: Floats) -> Floats:
        at = partial(curve.at, heights=shape)
        outer, nearer = at(np.array([low, high])), at(np.array([low + stretch, high - stretch]).clip(low, high))
        beyond = outer + (outer - nearer) * reach / stretch
        return np.array([beyond[0], *at(inner), beyond[1]])

    kept = slice(0 if stops[0] is None else 1, None if stops[1] is None else -1)
    x = np.array([low - reach, *inner, high + reach])[kept]
    return replace(term, basis=Curve(curve.source, x), shapes=np.array([heights(shape)[kept] for shape in term.shapes]))


def _tail_start(search: Search, term: Term, values: Floats, side: int) -> float | None:
    """Where the curve should turn flat on that side, if anywhere."""
    assert isinstance(term.basis, Curve)
    model = search.model
    known = np.flatnonzero(~np.isnan(values))
    outward = known[np.argsort(values[known], kind="stable")][::side]
    n_tail = int(np.clip(len(outward) / 200, *_TAIL_ROWS))
    if len(outward) < 20 * n_tail:
        return None
    median, inner, neighbour, start, extreme = values[
        outward[[len(outward) // 2, -3 * n_tail, -2 * n_tail, -n_tail - 1, -1]]
    ]
    if start == median or abs(extreme - start) <= _LONG_TAIL * abs(start - median):
        return None
    tail = outward[-n_tail:]
    at_median, at_inner, at_start = term.basis.at(np.array([median, inner, start]), term.heights)
    rises = term.basis.at(values[tail], term.heights) - at_start
    signal = model.curvature[tail] @ rises**2 + model.residual[tail] @ rises
    scatter = np.square(model.residual[tail] * rises).sum() + model.noise * model.curvature[tail] @ rises**2
    turns_back = rises[-1] * (at_inner - at_median) < 0
    if not turns_back and signal >= 3 * np.sqrt(scatter):
        return None
    return roundest(min(start, neighbour), max(start, neighbour)) if neighbour != start else float(start)


def _trend_reach(span: float) -> float:
    return max(span, _LEAST_REACH)


def as_printed(model: Readable) -> Readable:
    """An unknown level gets the mean effect of the known ones, and a slope that its constraint holds is exactly 0."""
    terms = []
    for term in model.terms:
        if isinstance(term.basis, EffectTable) and model.is_in_equation(term):
            shares = model.design.shares(term.columns[0])
            if term.shapes is None:
                term = replace(term, coef=np.append(term.coef[:-1], term.coef[:-1] @ shares))
            else:
                term = replace(term, shapes=np.column_stack([term.shapes[:, :-1], term.shapes[:, :-1] @ shares]))
        elif isinstance(term.basis, Line) and (sign := model.monotone.get(term.columns[0])):
            term = replace(term, coef=term.coef * (sign * term.coef > 1e-9 * np.abs([*model.terms[0].coef, 1]).max()))
        terms.append(term)
    return replace(model, terms=tuple(terms))


def prediction_bounds(
    model: Readable, sample: Rows, request: Request, targets: Floats, optimism: Floats | float
) -> Bounds:
    """`targets` span those of all the rows. No bound stops a trend, short of the end where a target is censored."""
    lowest = float(targets.min())
    highest = float(targets.max())
    fall, rise = _trend(model, sample, request.dates)
    if request.family.link != IDENTITY:
        return Bounds()
    if model.link == LOG:  # the search chose the log link, so we must keep its extrapolation from exploding
        left_out = np.minimum(LOG.inverse(model.score(sample.X) - optimism), _MOST_OVERSHOOT * highest)
        return Bounds(
            None, (_best_ceiling(left_out, sample) or _MOST_OVERSHOOT * highest) * float(LOG.inverse(np.array(rise)))
        )
    predictions = model.score(sample.X)
    overshot = Bounds.fit(sample.y, sample.weight, predictions, (lowest, highest))
    low = model.censoring.low if model.censoring.low is not None or fall else overshot.low
    high = model.censoring.high if model.censoring.high is not None or rise else overshot.high
    if low is None and lowest >= 0 and not _runs_on(model, sample, predictions):
        low = 0.0
    return Bounds(low, high)


def _best_ceiling(predictions: Floats, rows: Rows) -> float | None:
    """The mean target of the rows with the few highest predictions, if a ceiling there clearly helps."""
    top = np.argsort(-predictions, kind="stable")[:100]
    weight = rows.weight[top]
    ceilings = np.maximum(np.cumsum(weight * rows.y[top]) / np.cumsum(weight), predictions[top[-1]])
    bounded = np.minimum(predictions[top], ceilings[:, None])
    gains = ((rows.y - predictions)[top] ** 2 - (rows.y[top] - bounded) ** 2) @ weight
    is_clear = gains.max() > _CLEAR_CEILING * rows.weight @ (rows.y - predictions) ** 2
    # A few rows place it, so the highest ceiling that does nearly as well is the safer one.
    return float(ceilings[gains >= 0.8 * gains.max()].max()) if is_clear else None


def _trend(model: Readable, rows: Rows, dates: tuple[int, ...]) -> tuple[float, float]:
    """How far a score can fall and rise, from the last date to the end of the trend's reach."""
    X = rows.sample(500, np.random.default_rng(0)).X  # enough to meet every segment
    changes = np.zeros(len(X))
    for j in dates:
        first, last = np.fmin.reduce(rows.X[:, j]), np.fmax.reduce(rows.X[:, j])
        later = np.where(np.arange(X.shape[1]) == j, last + _trend_reach(last - first), X)
        edges = np.where(np.arange(X.shape[1]) == j, [[first], [last]], [[-np.inf], [np.inf]])
        changes += model.score_beyond(later, edges)
    return max(-float(changes.min()), 0.0), max(float(changes.max()), 0.0)


def _runs_on(model: Readable, rows: Rows, predictions: Floats) -> bool:
    """Whether the data show a line that goes on below zero: straight, all but exact, and not of counts."""
    variance = mean_square(rows.y - np.average(rows.y, weights=rows.weight), rows.weight)
    error = mean_square(rows.y - predictions, rows.weight)
    is_straight = all(map(model.is_in_equation, model.terms))
    return error < 1e-12 * variance or (error < NEARLY_EXACT * variance and is_straight and bool((rows.y % 1).any()))


def balancing_shift(model: Readable, score: Callable[[Floats], Floats], unit: float, chunks: Chunks) -> float:
    """What to add to every score, at most one `unit` either way, for the weighted mean to be the target's."""
    # Tried together in one pass over the rows. On the link's scale the mean is all but straight between them.
    shifts = unit * np.concatenate([-np.geomspace(1, 1e-3, 7), [0], np.geomspace(1e-3, 1, 7)])
    totals = chunks.total_in_blocks(partial(_shifted_totals, model, score, shifts), 100)
    means = model.link(totals[1:] / totals[0])
    return float(np.interp(means[0], means[1:], shifts))


def _shifted_totals(model: Readable, score: Callable[[Floats], Floats], shifts: Floats, rows: Rows) -> Floats:
    means = model.mean(score(rows.X)[:, None] + shifts)
    return np.concatenate([[rows.weight.sum(), rows.weight @ rows.y], rows.weight @ means])
