"""The rules, the effects and the recommendation of one column as steps of a program."""

import numpy as np

from clusterwise._auto.model import Auto
from clusterwise._core.types import Floats
from clusterwise._data.cleaning import Cleaning
from clusterwise._effect.controls import NuisanceModel
from clusterwise._effect.effects import GroupEffects
from clusterwise._effect.model import EffectModel
from clusterwise._effect.policy import Payoff, TreatmentRange
from clusterwise._effect.trend import SmoothEffect
from clusterwise._export import default
from clusterwise._export.program import Expression, cases, clipped, picked
from clusterwise._export.terms import ExportedTerms


def effect_outputs(model: EffectModel, objective: Payoff | None, terms: ExportedTerms) -> dict[str, Expression]:
    effects, program = model.effects, terms.program
    rule = default.segment_of(effects.rules, terms)
    by_arm = [picked(rule, values.tolist()) for values in (effects.shares @ effects.values).T]
    shares = [picked(rule, share.tolist()) for share in effects.shares.T]
    for arm, trend in enumerate(effects.trends):
        by_arm[arm] = "+", ("*", 1 - trend.share, by_arm[arm]), ("*", trend.share, _trend(trend, terms))
    if (groups := effects.groups) is not None and groups.offsets is not None:
        by_arm = [("+", by_arm[0], _of_group(groups, groups.offsets, 0.0, terms))]
    elif groups is not None:
        by_arm = [_of_group(groups, groups.values, by_arm[0], terms)]
        shares = [_of_group(groups, *pair, terms) for pair in zip(groups.probabilities.T, shares, strict=True)]
    by_arm = [program.let("effect", effect) for effect in by_arm]
    shares = [program.let("share", share) for share in shares]
    names = ["effect"] if len(by_arm) == 1 else [f"effect_{state}" for state in model.driver.states[1:]]
    outputs = dict(zip(names, by_arm, strict=True))
    if objective is not None:
        outputs["recommended"] = _recommended(model, by_arm, objective, terms)
    return outputs | {"cluster": program.best(shares)} | {f"membership_{k}": share for k, share in enumerate(shares)}


def _trend(trend: SmoothEffect, terms: ExportedTerms) -> Expression:
    let = terms.program.let
    summed: Expression = 0.0
    products: Expression = 0.0
    for curve in trend.curves:
        height = let("curve", terms.feature(curve))
        products = let("products", ("+", products, ("*", summed, height)))
        summed = let("curves", ("+", summed, height))
    return "+", trend.mean, summed, ("*", trend.interaction, products)


def _recommended(model: EffectModel, effects: list[Expression], objective: Payoff, terms: ExportedTerms) -> Expression:
    let = terms.program.let
    costs = objective.costs.tolist()
    gains = [
        let("gain", ("-", ("*", float(objective.sign), each), cost)) for each, cost in zip(effects, costs, strict=True)
    ]
    if model.support is None:
        return "label", terms.program.best([0.0, *gains]), model.states.tolist()
    low, high = _supported_range(model.support, terms)
    if not model.driver.is_logged:
        return cases([((">", gains[0], 0.0), high)], low)
    low, high = let("lowest price", ("exp", low)), let("highest price", ("exp", high))
    elasticity = effects[0]
    # The divisor is guarded too, as some engines evaluate every branch.
    divisor = cases([(("<", elasticity, -1.0), ("+", 1.0, elasticity))], -1.0)
    peak = let("best price", ("/", ("*", costs[0], elasticity), divisor))
    return cases([((">=", elasticity, -1.0), high), (("<", peak, low), low), ((">", peak, high), high)], peak)


def _supported_range(support: TreatmentRange, terms: ExportedTerms) -> list[Expression]:
    offset: Expression = float(support.offsets[-1])
    if support.column is not None:
        offset = terms.table(support.column, support.offsets[:-1], offset)
    let = terms.program.let
    usual = let("usual", ("+", _surface(support.usual, terms), offset))
    return [let("limit", clipped(let("reach", ("+", usual, reach)), *support.ends)) for reach in support.reach.tolist()]


def _surface(surface: NuisanceModel, terms: ExportedTerms) -> Expression:
    """A model of the controls. It has no correction, and numbers its own columns from 0."""
    if not isinstance(surface.model, Auto):
        return float(surface(np.zeros((1, len(terms.columns))))[0])
    own = ExportedTerms(terms.program, [terms.columns[j] for j in surface.columns], Cleaning())
    own.cell = lambda at: terms.cell(surface.columns[at])  # type: ignore[assignment]
    return default.prediction(surface.model, default.segment_of(surface.model.readable.rules, own), own)


def _of_group(groups: GroupEffects, values: Floats, if_new: Expression, terms: ExportedTerms) -> Expression:
    is_known = "=", terms.table(groups.column, (groups.n_rows > 0).astype(float), 0.0), 1.0
    return cases([(is_known, terms.table(groups.column, values, 0.0))], if_new)
