"""What the default predictor adds to a regression's summary."""

from typing import Any

import numpy as np

from clusterwise._auto.description.cards import contrasts, segment_names
from clusterwise._auto.description.drivers import DriverWords
from clusterwise._auto.description.shared import describe_effects, effect_name
from clusterwise._auto.description.tree import describe_tree
from clusterwise._auto.portrait import Portrait
from clusterwise._auto.readable.model import Readable, Segment
from clusterwise._core.types import Floats
from clusterwise._data.schema import Column
from clusterwise._parts.linear import Linear
from clusterwise._parts.links import IDENTITY, LOG
from clusterwise._summary.equations import describe_equation, term_names
from clusterwise._summary.results import ClusterRule
from clusterwise._summary.rule_text import describe_rule

_MOST_EFFECTS_NAMED = 3  # at the end of each equation


def with_readable_model(
    summary: dict[str, Any], readable: Readable, portrait: Portrait, columns: list[Column], subject: str, spread: float
) -> dict[str, Any]:
    """`subject` is what a prediction is, in the user's words."""
    stability = portrait.stability
    spread = spread if readable.link == IDENTITY else 1.0
    names = segment_names(readable, portrait, columns)
    words = DriverWords(readable, portrait.drivers, columns, subject)
    clusters = []
    for k, (cluster, segment) in enumerate(zip(summary["clusters"], readable.segments, strict=True)):
        own = {
            "name": names[k],
            "equation": _equation(readable, segment, columns, subject, spread),
            "mean_target": float(portrait.target_means[k]),
            "recurrence": None if stability is None else float(stability.recurrences[k] / stability.n_refits),
            "differences": contrasts(readable, portrait, k, columns),
            "effects": words.of_segment(k),
        }
        clusters.append(cluster | own)
    return summary | {
        "subject": subject,
        "clusters": clusters,
        "drivers": words.described(),
        "interactions": [_interaction(readable, each, columns, spread) for each in readable.interactions],
        **_equations_side_by_side(readable, columns, clusters, spread),
        "tree": describe_tree(readable.rules, columns),
        "link": readable.link.name,
        **describe_effects(readable, columns),
        "stability": None if stability is None else stability.index,
        "n_refits": 0 if stability is None else stability.n_refits,
        "standard_errors": "conditional on the segments and on the terms that were chosen",
    }


def _shared_terms(model: Readable, columns: list[Column]) -> tuple[list[str], list[str]]:
    """What follows the linear terms of every equation: in full, and in short."""
    shared = [f"+ {effect_name(effect, columns)}" for effect in model.effects]
    in_short = shared if len(shared) <= _MOST_EFFECTS_NAMED else [f"+ {len(shared)} shared curves and tables"]
    interactions = ["+ interactions"] if model.interactions else []
    return shared + interactions, in_short + interactions


def _interaction(model: Readable, interaction: Segment, columns: list[Column], spread: float) -> dict[str, Any]:
    rule = describe_rule(ClusterRule(interaction.paths, 1.0, 1.0, 1.0, helps=True), columns, is_exact=True)
    equation = describe_equation(interaction.equation, model.design, columns, "added", spread, dates_in_years=True)
    return {"rule": {key: rule[key] for key in ("text", "full_text", "any_of") if key in rule}, "equation": equation}


def _equations_side_by_side(
    model: Readable, columns: list[Column], clusters: list[dict[str, Any]], spread: float
) -> dict[str, Any]:
    """The pieces of the terms that are the same in all segments, and those of each segment's own."""
    differs = np.isin(model.design.column, list(model.differing_columns))

    def terms(coef: Floats) -> list[str]:
        equation = describe_equation(Linear(coef, 0.0), model.design, columns, "", spread, dates_in_years=True)
        return list(equation["pieces"][1:])

    common = terms(model.segments[0].equation.coef * ~differs)
    own = []
    for cluster, segment in zip(clusters, model.segments, strict=True):
        # The start is that of the whole equation, which has taken in the origins of dates.
        start = cluster["equation"]["pieces"][0]
        own.append([start, *terms(segment.equation.coef * differs)])
    return {"common_pieces": common + _shared_terms(model, columns)[1], "own_pieces": own}


def _equation(model: Readable, segment: Segment, columns: list[Column], subject: str, spread: float) -> dict[str, Any]:
    left = subject
    if model.link != IDENTITY:
        left = f"log({subject})" if model.link == LOG else f"log odds({subject})"
    equation = describe_equation(segment.equation, model.design, columns, left, spread, dates_in_years=True)
    in_full, in_short = _shared_terms(model, columns)
    equation["text"] = " ".join([equation["text"], *in_full])
    equation["pieces"] += in_short
    if model.link != IDENTITY:
        factors = {term: float(LOG.inverse(np.array(coef))) for term, coef in equation["coefficients"].items()}
        equation["multipliers" if model.link == LOG else "odds_ratios"] = factors
    if segment.errors is not None:
        errors = dict(zip(term_names(model.design, columns), segment.errors.coef.tolist(), strict=True))
        equation["intercept_error"] = float(segment.errors.intercept)
        equation["standard_errors"] = {term: errors[term] for term in equation["coefficients"]}
    return equation
