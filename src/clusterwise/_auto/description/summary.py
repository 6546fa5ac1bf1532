"""What the default predictor adds to a regression's summary."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clusterwise._auto.description.drivers import DriverWords, value_words
from clusterwise._auto.description.rules import RuleWords
from clusterwise._auto.description.shared import describe_effects, effect_name
from clusterwise._auto.portrait import Portrait
from clusterwise._auto.readable import Readable, Segment
from clusterwise._auto.terms import Line, Term
from clusterwise._core.types import Floats
from clusterwise._data.design import Design
from clusterwise._data.schema import Column
from clusterwise._parts.conditions import Paths
from clusterwise._parts.linear import Linear
from clusterwise._parts.links import IDENTITY, LOG
from clusterwise._summary.equations import describe_equation, term_names
from clusterwise._summary.words import brief

_MOST_NAMED = 3  # of the curves at the end of an equation, and of the means that set a segment apart
_CLEAR_CONTRAST = 0.3  # standard deviations


def with_readable_model(
    summary: dict[str, Any], readable: Readable, portrait: Portrait, columns: list[Column], subject: str, spread: float
) -> dict[str, Any]:
    """`subject` is what a prediction is, in the user's words."""
    stability = portrait.stability
    rules = RuleWords(readable, columns, portrait.binary)
    names = rules.names()
    words = DriverWords(readable, portrait, columns, subject)
    equations = _Equations(readable, columns, subject, spread if readable.link == IDENTITY else 1.0)
    clusters = []
    for k, (cluster, segment) in enumerate(zip(summary["clusters"], readable.segments, strict=True)):
        own = {
            "name": names[k],
            "rule": cluster["rule"] | rules.described(segment.rule),
            "equation": equations.of_segment(segment),
            **describe_effects(readable.own_effects(segment), columns),
            "mean_target": float(portrait.target_means[k]),
            "recurrence": None if stability is None else float(stability.recurrences[k] / stability.n_refits),
            "differences": _contrasts(readable, portrait, k, columns),
            "effects": words.of_segment(k),
        }
        clusters.append(cluster | own)
    return summary | {
        "subject": subject,
        "clusters": clusters,
        "columns": [entry | _reading(readable, columns, entry["name"]) for entry in summary["columns"]],
        "story": words.story(names),
        "splits": [rules.cut(cut) for cut in readable.cuts],
        "drivers": words.described(),
        "interactions": [
            {"rule": rules.described(rule), **equations.of_interaction(rule)} for rule in readable.interactions
        ],
        **equations.side_by_side(clusters),
        "tree": rules.tree(),
        "link": readable.link.name,
        **describe_effects(readable.effects(), columns),
        "stability": None if stability is None else stability.index,
        "n_refits": 0 if stability is None else stability.n_refits,
        "standard_errors": "conditional on the segments and on the terms that were chosen",
    }


def _reading(model: Readable, columns: list[Column], name: str) -> dict[str, Any]:
    """What a column's slopes take for a missing value, and which values its usual terms read as missing."""
    found: dict[str, Any] = {}
    for line in (term.basis for term in model.terms if isinstance(term.basis, Line)):
        if columns[line.source.column].name == name and line.source.part == "log":
            found |= {"log_fill": line.centre, "log_floor": line.source.floor}
        elif columns[line.source.column].name == name and line.source.without:
            found["fill"] = line.centre
    for far in (far for j, far in model.far_values.items() if columns[j].name == name):
        below, above = (float(end) if np.isfinite(end) else None for end in (far.low, far.high))
        found["far_values"] = {"codes": list(far.codes), "below": below, "above": above}
    return found


def _contrasts(model: Readable, portrait: Portrait, k: int, columns: list[Column]) -> list[str]:
    """The columns whose mean in the segment lies farthest from that of all rows, where the rule does not say as much."""
    design = model.design
    ruled = [each.column for path in model.rules[k] for each in path]
    told = [j for j in ruled if columns[j].levels or j in portrait.binary]
    overall = np.sqrt(np.mean(portrait.deviations**2 + (portrait.means - design.fill) ** 2, axis=0))
    sizes = np.abs(portrait.means[k] - design.fill) / np.where(
        design.level < 0, np.where(overall, overall, np.inf), 0.5
    )
    sentences: dict[str, str] = {}
    for term in np.argsort(-sizes, kind="stable"):
        column = columns[design.column[term]]
        own, of_all = portrait.means[k, term], design.fill[term]
        if sizes[term] < _CLEAR_CONTRAST or design.column[term] in told:
            continue
        if column.levels:
            text = f"is {value_words(design.level[term], column)} in {own:.0%} of rows, against {of_all:.0%}"
        else:
            pair = (
                [value_words(round(mean), column) for mean in (own, of_all)]
                if column.kind == "date"
                else _apart(own, of_all)
            )
            text = "averages {}, against {}".format(*pair)
        sentences.setdefault(column.name, f"{column.name} {text} overall.")
    return list(sentences.values())[:_MOST_NAMED]


def _apart(first: float, second: float) -> list[str]:
    """With enough digits to show their difference."""
    decimals = max(1 - int(np.floor(np.log10(abs(first - second)))), 0)
    return [
        brief(each) if abs(first - second) > 0.1 * abs(second) else f"{each:.{decimals}f}" for each in (first, second)
    ]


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
        in_short = shared if len(shared) <= _MOST_NAMED else [f"+ {len(shared)} shared curves and tables"]
        interactions = ["+ interactions"] if self.model.interactions else []
        return shared + interactions, in_short + interactions

    def of_interaction(self, rule: Paths) -> dict[str, Any]:
        effects = self.model.effects([rule])
        equation = self._described(self.model.equation([rule]), "added")
        equation["text"] = " ".join([equation["text"], *self._names(effects, "own ")])
        equation["pieces"] += self._names(effects, "own ")
        far = self.model.far_values.get(rule[0][0].column)
        is_far = far is not None and rule[0][0].threshold in (*far.codes, far.low, far.high)
        return {"equation": equation, **describe_effects(effects, self.columns), "of_far_values": is_far}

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
