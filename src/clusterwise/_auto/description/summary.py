"""What the default predictor adds to a regression's summary."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clusterwise._auto.description.cards import contrasts, segment_names
from clusterwise._auto.description.drivers import DriverWords
from clusterwise._auto.description.shared import describe_effects, effect_name
from clusterwise._auto.description.splits import describe_cut, exact_rule
from clusterwise._auto.description.tree import describe_tree
from clusterwise._auto.portrait import Portrait
from clusterwise._auto.readable import Readable, Segment
from clusterwise._auto.terms import Term
from clusterwise._core.types import Floats
from clusterwise._data.design import Design
from clusterwise._data.schema import Column
from clusterwise._parts.conditions import Paths
from clusterwise._parts.linear import Linear
from clusterwise._parts.links import IDENTITY, LOG
from clusterwise._summary.equations import describe_equation, term_names

_MOST_EFFECTS_NAMED = 3  # at the end of each equation


def with_readable_model(
    summary: dict[str, Any], readable: Readable, portrait: Portrait, columns: list[Column], subject: str, spread: float
) -> dict[str, Any]:
    """`subject` is what a prediction is, in the user's words."""
    stability = portrait.stability
    names = segment_names(readable, portrait, columns)
    words = DriverWords(readable, portrait.drivers, columns, subject)
    equations = _Equations(readable, columns, subject, spread if readable.link == IDENTITY else 1.0)
    clusters = []
    for k, (cluster, segment) in enumerate(zip(summary["clusters"], readable.segments, strict=True)):
        own = {
            "name": names[k],
            "equation": equations.of_segment(segment),
            **describe_effects(readable.own_effects(segment), columns),
            "mean_target": float(portrait.target_means[k]),
            "recurrence": None if stability is None else float(stability.recurrences[k] / stability.n_refits),
            "differences": contrasts(readable, portrait, k, columns),
            "effects": words.of_segment(k),
        }
        clusters.append(cluster | own)
    return summary | {
        "subject": subject,
        "clusters": clusters,
        "splits": [describe_cut(cut, columns) for cut in readable.cuts],
        "drivers": words.described(),
        "interactions": [equations.of_interaction(rule) for rule in readable.interactions],
        **equations.side_by_side(clusters),
        "tree": describe_tree(readable.rules, columns),
        "link": readable.link.name,
        **describe_effects(readable.effects(), columns),
        "stability": None if stability is None else stability.index,
        "n_refits": 0 if stability is None else stability.n_refits,
        "standard_errors": "conditional on the segments and on the terms that were chosen",
    }


@dataclass(frozen=True)
class _Equations:
    """`spread` is the scale of the score, which sets the printed digits."""

    model: Readable
    columns: list[Column]
    subject: str
    spread: float

    @cached_property
    def design(self) -> Design:
        return self.model.printed_design([column.name for column in self.columns])

    def _described(self, equation: Linear, left: str) -> dict[str, Any]:
        return describe_equation(equation, self.design, self.columns, left, self.spread, dates_in_years=True)

    def _names(self, effects: list[Term], prefix: str = "") -> list[str]:
        return [f"+ {prefix}{effect_name(effect, self.columns)}" for effect in effects]

    @cached_property
    def _shared(self) -> tuple[list[str], list[str]]:
        """What follows the terms of every equation: in full, and in short."""
        shared = self._names(self.model.effects())
        in_short = shared if len(shared) <= _MOST_EFFECTS_NAMED else [f"+ {len(shared)} shared curves and tables"]
        interactions = ["+ interactions"] if self.model.interactions else []
        return shared + interactions, in_short + interactions

    def of_interaction(self, rule: Paths) -> dict[str, Any]:
        effects = self.model.effects([rule])
        equation = self._described(self.model.equation([rule]), "added")
        equation["text"] = " ".join([equation["text"], *self._names(effects, "own ")])
        equation["pieces"] += self._names(effects, "own ")
        return {"rule": exact_rule(rule, self.columns), "equation": equation, **describe_effects(effects, self.columns)}

    def of_segment(self, segment: Segment) -> dict[str, Any]:
        model = self.model
        left = self.subject
        if model.link != IDENTITY:
            left = f"log({left})" if model.link == LOG else f"log odds({left})"
        equation = self._described(model.equation(segment.conditions), left)
        own = self._names(model.own_effects(segment), "own ")
        in_full, in_short = self._shared
        equation["text"] = " ".join([equation["text"], *own, *in_full])
        equation["pieces"] += own + in_short
        if model.link != IDENTITY:
            factors = {term: float(LOG.inverse(np.array(coef))) for term, coef in equation["coefficients"].items()}
            equation["multipliers" if model.link == LOG else "odds_ratios"] = factors
        if errors := segment.errors:
            by_term = dict(zip(term_names(self.design, self.columns), errors.coef.tolist(), strict=True))
            equation["intercept_error"] = float(errors.intercept)
            equation["standard_errors"] = {term: by_term[term] for term in equation["coefficients"]}
        return equation

    def side_by_side(self, clusters: list[dict[str, Any]]) -> dict[str, Any]:
        """The pieces of the terms that are the same in all segments, and those of each segment's own."""
        segments = self.model.segments
        coef = np.array([self.model.equation(segment.conditions).coef for segment in segments])
        differs = np.isin(self.design.column, self.design.column[np.ptp(coef, axis=0) > 1e-9 * np.abs(coef[0])])

        def pieces(coef: Floats) -> list[str]:
            return list(self._described(Linear(coef, 0.0), "")["pieces"][1:])

        # The start is that of the whole equation, which has taken in the origins of dates.
        own = [
            [
                cluster["equation"]["pieces"][0],
                *pieces(row * differs),
                *self._names(self.model.own_effects(segment), "own "),
            ]
            for cluster, segment, row in zip(clusters, segments, coef, strict=True)
        ]
        return {"common_pieces": pieces(coef[0] * ~differs) + self._shared[1], "own_pieces": own}
