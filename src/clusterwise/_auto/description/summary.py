"""What the default predictor adds to a regression's summary."""

from typing import Any

import numpy as np

from clusterwise._auto.description.cards import contrasts, main_effects, segment_names
from clusterwise._auto.description.shared import describe_effects, effect_name
from clusterwise._auto.description.tree import describe_tree
from clusterwise._auto.portrait import Portrait
from clusterwise._auto.readable.model import Readable, Segment
from clusterwise._data.schema import Column
from clusterwise._parts.links import IDENTITY, LOG
from clusterwise._summary.equations import describe_equation, term_names

_MOST_EFFECTS_NAMED = 3  # at the end of each equation


def with_readable_model(
    summary: dict[str, Any], readable: Readable, portrait: Portrait, columns: list[Column], subject: str, spread: float
) -> dict[str, Any]:
    """`subject` is what a prediction is, in the user's words."""
    stability = portrait.stability
    spread = spread if readable.link == IDENTITY else 1.0
    names = segment_names(readable, portrait, columns)
    clusters = []
    for k, (cluster, segment) in enumerate(zip(summary["clusters"], readable.segments, strict=True)):
        own = {
            "name": names[k],
            "equation": _equation(readable, segment, columns, subject, spread),
            "mean_target": float(portrait.target_means[k]),
            "recurrence": None if stability is None else float(stability.recurrences[k] / stability.n_refits),
            "differences": contrasts(readable, portrait, k, columns),
            "effects": main_effects(readable, portrait, k, columns, subject),
        }
        clusters.append(cluster | own)
    return summary | {
        "subject": subject,
        "clusters": clusters,
        "tree": describe_tree(readable.rules, columns),
        "link": readable.link.name,
        **describe_effects(readable, columns),
        "stability": None if stability is None else stability.index,
        "n_refits": 0 if stability is None else stability.n_refits,
        "standard_errors": "conditional on the segments and on the terms that were chosen",
    }


def _equation(model: Readable, segment: Segment, columns: list[Column], subject: str, spread: float) -> dict[str, Any]:
    left = subject
    if model.link != IDENTITY:
        left = f"log({subject})" if model.link == LOG else f"log odds({subject})"
    equation = describe_equation(segment.equation, model.design, columns, left, spread, dates_in_years=True)
    shared = [f"+ {effect_name(effect, columns)}" for effect in model.effects]
    equation["text"] = " ".join([equation["text"], *shared])
    equation["pieces"] += (
        shared if len(shared) <= _MOST_EFFECTS_NAMED else [f"+ {len(shared)} shared curves and tables"]
    )
    if model.link != IDENTITY:
        factors = {term: float(LOG.inverse(np.array(coef))) for term, coef in equation["coefficients"].items()}
        equation["multipliers" if model.link == LOG else "odds_ratios"] = factors
    if segment.errors is not None:
        errors = dict(zip(term_names(model.design, columns), segment.errors.coef.tolist(), strict=True))
        equation["intercept_error"] = float(segment.errors.intercept)
        equation["standard_errors"] = {term: errors[term] for term in equation["coefficients"]}
    return equation
