"""Dropping the terms that do not earn their place."""

from collections import defaultdict

import numpy as np

from clusterwise._auto.readable.source import Source
from clusterwise._auto.search.system import System
from clusterwise._auto.search.terms import Knot, Placed, Slope, Wave, Word
from clusterwise._core.types import Floats, Mask

# Prices are in noise variances, so each is the square of the t statistic that a term must reach.
KNOT_PRICE = 5.0  # a knot is the best of many places, so 2, which suits a given term, would keep too many
CHANGE_PRICE = 4.0
CURVED_CHANGE_PRICE = 8.0  # a column that has a curve and also changes its slope is hard to read
CURVE_PRICE = 5.0  # on top of its knots: a curve asks more of a reader than a slope
_WAVE_PRICE = 6.0
_WORD_PRICE = 2.0  # as for any given term
_MOST_SLOPE_PRICE = 5.0
_LEVELS_PRICE = 1.0  # in twice the log evidence, which has already paid for the number of levels
_CALENDAR_PRICE = 6.0  # nobody offered the weekdays or hours as a column, so they must be clearer
TERM_SHARE = 3e-4  # of the error: with many rows, a knot or a change must be useful as well as real
_EFFECT_VARIANCES = np.array([0.0, 1, 3, 10, 30, 100, 1e3, 1e4, 1e6])  # of true effects, in noise variances
_WORTH_KEEPING = 0.45  # the share of an estimate that is expected to be real


def slope_price(squares: Floats) -> float:
    """The t² above which a slope is mostly real, by empirical Bayes on all the slopes' t².

    Many weak slopes together show that each is real, so none is dropped. Beside a few strong ones, a weak one is noise.
    """
    variances = 1 + _EFFECT_VARIANCES

    def likelihoods(values: Floats) -> Floats:
        return np.exp(-np.minimum(values[:, None], 1e6) / (2 * variances)) / np.sqrt(variances)

    observed = likelihoods(squares)
    shares = np.full(len(variances), 1 / len(variances))
    # Two imagined useless slopes, so that a handful of columns cannot argue the price down.
    imagined = 2.0 * (_EFFECT_VARIANCES == 0)
    for _ in range(30):
        posteriors = observed * shares
        shares = (posteriors / posteriors.sum(axis=1, keepdims=True)).sum(axis=0) + imagined
    prices = np.linspace(0, _MOST_SLOPE_PRICE, 21)
    posteriors = likelihoods(prices) * shares
    real = posteriors @ (_EFFECT_VARIANCES / variances) / posteriors.sum(axis=1)
    return float(prices[real >= _WORTH_KEEPING].min(initial=_MOST_SLOPE_PRICE))


def prune(system: System, everything: bool) -> None:
    """Drop knots, waves, changes and idle nominal columns and, with `everything`, the shared slopes too."""
    kept = _useful_levels(system)
    if not kept.all():
        system.keep(kept)
        system.solve(tuning_steps=0, most_steps=1)
    noise = (
        _noise_by_term(system) if everything or system.unit is not None else np.full(len(system.terms), system.noise)
    )
    prices = _prices(system, noise, everything)
    kept = _eliminate(system, prices)
    if not kept.all():
        system.keep(kept)
        system.solve(tuning_steps=0, most_steps=1)


def _useful_levels(system: System) -> Mask:
    """The flags of a source stay if the evidence with them is clearly higher than without."""
    members = defaultdict(list)
    for position, placed in enumerate(system.terms):
        if placed.is_level:
            members[placed.family].append(position)
    kept = np.ones(len(system.terms), dtype=bool)
    for source, own in members.items():
        covariance = system.inverse[np.ix_(own, own)]
        coef = system.coef[own]
        fit = coef @ np.linalg.solve(covariance, coef) / system.noise
        complexity = -np.linalg.slogdet(covariance * system.penalties[own[0]])[1]
        is_column = isinstance(source, Source) and source.part == "value"
        kept[own] = fit - complexity > (_LEVELS_PRICE if is_column else _CALENDAR_PRICE)
    return kept


def _noise_by_term(system: System) -> Floats:
    """A term that rests on a few far or scattered rows meets more noise than the average one."""
    directions, leverage = system.influences()
    left_out_pull = system.pull / np.sqrt(1 - leverage)
    return np.maximum(system.noise_along(directions, left_out_pull), system.noise)


def _is_shared_slope(placed: Placed) -> bool:
    return placed.family == "slopes"


def _prices(system: System, noise: Floats, everything: bool) -> Floats:
    """What each term must gain. One that may not go has a price below 0."""
    curved = {placed.term.column for placed in system.terms if isinstance(placed.term, Knot)}
    slopes = np.array([_is_shared_slope(placed) for placed in system.terms])
    # Without the shrinkage, which would make every slope of a weak family look weaker still.
    determined = np.maximum(1 - system.penalties * system.inverse.diagonal(), 1e-12)
    squares = system.coef**2 / (system.inverse.diagonal() * determined * noise)
    for_slopes = slope_price(squares[slopes]) * determined if everything and slopes.any() else np.full(len(noise), -1.0)
    useful = TERM_SHARE * system.stake
    prices = np.full(len(noise), -1.0)
    for position, placed in enumerate(system.terms):
        term = placed.term
        if isinstance(term, Knot):
            prices[position] = max(KNOT_PRICE * noise[position], useful)
        elif isinstance(term, Word):
            prices[position] = _WORD_PRICE * noise[position]
        elif isinstance(term, Wave):
            prices[position] = max(_WAVE_PRICE * noise[position], useful)
        elif placed.region and not placed.is_intercept:
            price = CURVED_CHANGE_PRICE if isinstance(term, Slope) and term.column in curved else CHANGE_PRICE
            prices[position] = max(price * noise[position], useful)
        elif slopes[position] and not (isinstance(term, Slope) and term.column in curved):
            prices[position] = for_slopes[position] * noise[position]
    return prices


def _eliminate(system: System, prices: Floats) -> Mask:
    """Backward elimination, in which a curve's last knot must also pay for the curve."""
    column = np.array([placed.term.column if isinstance(placed.term, Knot) else -1 for placed in system.terms])
    n_knots = np.bincount(column + 1)
    kept = np.ones(len(prices), dtype=bool)
    coef = system.coef.copy()
    variances = system.inverse.diagonal().copy()
    removed = np.empty((len(prices), len(prices)))  # rows whose outer products have left the inverse
    for count in range(len(prices)):
        candidates = np.flatnonzero(kept & (prices > 0))
        if not len(candidates):
            break
        is_last = (column[candidates] >= 0) & (n_knots[column[candidates] + 1] == 1)
        price = prices[candidates] + is_last * CURVE_PRICE * system.noise
        worth = coef[candidates] ** 2 / np.maximum(variances[candidates], 1e-300) / price
        # Rounded, so that of two copies of a term the later one always goes.
        weakest = len(worth) - 1 - int(np.argmin(np.round(worth, 6)[::-1]))
        if worth[weakest] > 1:
            break
        j = candidates[weakest]
        pivot = system.inverse[j] - removed[:count, j] @ removed[:count]
        removed[count] = pivot / np.sqrt(max(pivot[j], 1e-300))
        coef -= pivot * coef[j] / max(pivot[j], 1e-300)
        variances -= removed[count] ** 2
        kept[j] = False
        n_knots[column[j] + 1] -= 1
    return kept
