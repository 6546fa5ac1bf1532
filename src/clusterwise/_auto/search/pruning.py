"""Backward elimination of the features that gain less than their complexity cost.

Costs are in noise variances, so each is the square of the t statistic that a feature must reach.
"""

from collections import Counter

import numpy as np

from clusterwise._auto.search.candidates import Placed
from clusterwise._auto.terms import Source
from clusterwise._core.types import Floats, Mask
from clusterwise._parts.mixed_model import MixedModel

# A knot is the best of many places, so 2, which suits a given feature, would keep too many.
COSTS = {"knot": 5.0, "wave": 6.0, "word": 2.0, "departure": 4.0}
CURVE_COST = 5.0  # on top of its knots: a curve asks more of a reader than a slope
# In twice the log evidence, which already allows for the number of levels. Weekdays and hours are
# derived by us and not given by the user, so they need more evidence.
_LEVELS_COSTS = {"value": 1.0, "weekday": 6.0, "hour": 6.0}
_TERM_SHARE = 3e-4  # of the error: with many rows, a knot or a departure must be useful as well as real
_WORTH_KEEPING = 0.45  # the share of an estimate that is expected to be real


def cost_of(kind: str, model: MixedModel, noise: float | None = None) -> float:
    """In deviance."""
    cost = COSTS[kind] * (noise or model.noise)
    return cost if kind == "word" else max(cost, _TERM_SHARE * model.relevant_deviance)


def slope_cost(squares: Floats) -> float:
    """The t² above which a slope is mostly real, by empirical Bayes on all the slopes' t².

    Many weak slopes together show that each is real, so none is dropped. Beside a few strong ones, a weak one is noise.
    """
    of_effects = np.array([0.0, 1, 3, 10, 30, 100, 1e3, 1e4, 1e6])
    variances = 1 + of_effects

    def likelihoods(values: Floats) -> Floats:
        return np.exp(-np.minimum(values[:, None], 1e6) / (2 * variances)) / np.sqrt(variances)

    observed = likelihoods(squares)
    shares = np.full(len(variances), 1 / len(variances))
    # A prior of two irrelevant slopes, so that a handful of columns cannot lower the threshold much.
    imagined = 2.0 * (of_effects == 0)
    for _ in range(30):
        posteriors = observed * shares
        shares = (posteriors / posteriors.sum(axis=1, keepdims=True)).sum(axis=0) + imagined
    costs = np.linspace(0, COSTS["knot"], 21)
    posteriors = likelihoods(costs) * shares
    real = posteriors @ (of_effects / variances) / posteriors.sum(axis=1)
    return float(costs[real >= _WORTH_KEEPING].min(initial=costs[-1]))


def prune(model: MixedModel, everything: bool = False) -> None:
    """Drop knots, waves, words, departures and weak nominal columns and, with `everything`, shared slopes too."""
    model.drop(_irrelevant_levels(model))
    noise = np.full(len(model.terms), model.noise)
    if everything or model.unit is not None:
        # A feature that rests on a few far or scattered rows meets more noise than the average one.
        directions, leverage = model.influences()
        noise = np.maximum(model.noise_along(directions, model.residual / np.sqrt(1 - leverage)), noise)
    model.drop(_eliminated(model, _costs(model, noise, everything)))


def _irrelevant_levels(model: MixedModel) -> Mask:
    """The flags of a source stay if the evidence with them is clearly higher than without."""
    is_irrelevant = np.zeros(len(model.terms), dtype=bool)
    for source in {family for family in model.families if isinstance(family, Source)}:
        own = np.array([family == source for family in model.families])
        covariance = model.absorption.inverse[np.ix_(own, own)]
        fit = model.coef[own] @ np.linalg.solve(covariance, model.coef[own]) / model.noise
        complexity = -np.linalg.slogdet(covariance * model.penalty(source))[1]
        is_irrelevant[own] = fit - complexity <= _LEVELS_COSTS[source.part]
    return is_irrelevant


def _curve_of(placed: Placed) -> tuple[Source, int]:
    return placed.feature.source, placed.region


def _costs(model: MixedModel, noise: Floats, everything: bool) -> Floats:
    """What each feature must gain. One that must stay has a cost below 0."""
    curves = {_curve_of(placed) for placed in model.terms if placed.feature.kind == "knot"}
    are_slopes = np.array([family == "slope" for family in model.families])
    # Without the shrinkage, which would make every slope of a weak family look weaker still.
    determined = np.maximum(model.determined[: len(noise)], 1e-12)
    squares = model.coef**2 / (model.absorption.inverse.diagonal() * determined * noise)
    of_slopes = slope_cost(squares[are_slopes]) if everything and are_slopes.any() else -1.0
    costs = np.full(len(noise), -1.0)
    for at, (placed, family) in enumerate(zip(model.terms, model.families, strict=True)):
        kind = "departure" if family == "departure" else placed.feature.kind
        if kind in COSTS and not placed.feature.is_given:
            costs[at] = cost_of(kind, model, noise[at])
        elif family == "slope" and _curve_of(placed) not in curves:
            costs[at] = of_slopes * determined[at] * noise[at]
    return costs


def _eliminated(model: MixedModel, costs: Floats) -> Mask:
    """A curve's last knot must also gain the curve's own cost."""
    curves = [_curve_of(placed) if placed.feature.kind == "knot" else None for placed in model.terms]
    sizes = Counter(curves)
    curve = np.array([0 if each is None else 1 + list(sizes).index(each) for each in curves])
    n_knots = np.array([0, *sizes.values()])
    inverse = model.absorption.inverse
    is_gone = np.zeros(len(costs), dtype=bool)
    coef = model.coef.copy()
    variances = inverse.diagonal().copy()
    removed = np.empty((len(costs), len(costs)))  # rows whose outer products have left the inverse
    for count in range(np.count_nonzero(costs > 0)):
        candidates = np.flatnonzero(~is_gone & (costs > 0))
        cost = costs[candidates] + (n_knots[curve[candidates]] == 1) * CURVE_COST * model.noise
        worth = coef[candidates] ** 2 / np.maximum(variances[candidates], 1e-300) / cost
        # Rounded, so that of two copies of a feature the later one always goes.
        weakest = len(worth) - 1 - int(np.argmin(np.round(worth, 6)[::-1]))
        if worth[weakest] > 1:
            break
        j = candidates[weakest]
        pivot = inverse[j] - removed[:count, j] @ removed[:count]
        removed[count] = pivot / np.sqrt(max(pivot[j], 1e-300))
        coef -= pivot * coef[j] / max(pivot[j], 1e-300)
        variances -= removed[count] ** 2
        is_gone[j] = True
        n_knots[curve[j]] -= 1
    return is_gone
