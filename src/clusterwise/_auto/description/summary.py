"""What the default predictor adds to a regression's summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clusterwise._auto.description.drivers import DriverWords, value_words
from clusterwise._auto.description.rules import RuleWords
from clusterwise._auto.drivers.model import Drivers
from clusterwise._auto.readable import Readable, Segment
from clusterwise._auto.segment_statistics import SegmentStatistics
from clusterwise._auto.terms import Axis, Curve, EffectTable, Line, Term
from clusterwise._data.calendar import WEEKDAYS
from clusterwise._data.design import Design
from clusterwise._data.schema import Column, Extract
from clusterwise._parts.conditions import Paths, columns_of
from clusterwise._parts.linear import Linear
from clusterwise._parts.links import IDENTITY, LOG
from clusterwise._summary.equations import describe_equation, term_names

_MOST_NAMED = 3  # of the curves at the end of an equation, and of the means that set a segment apart
_CLEAR_CONTRAST = 0.3  # standard deviations


def with_readable_model(
    summary: dict[str, Any],
    readable: Readable,
    portrait: SegmentStatistics,
    columns: list[Column],
    subject: str,
    spread: float,
) -> dict[str, Any]:
    """`subject` is what a prediction is, in the user's words."""
    stability = portrait.stability
    rules = RuleWords(readable, columns, portrait.binary)
    names = rules.names()
    words = DriverWords(readable, portrait.drivers or Drivers(np.empty(0), (), None), columns, subject)
    equations = _Equations(readable, columns, subject, spread if readable.link == IDENTITY else 1.0)
    clusters = []
    for k, (cluster, segment) in enumerate(zip(summary["clusters"], readable.segments, strict=True)):
        own = {
            "name": names[k],
            "rule": cluster["rule"] | rules.described(segment.rule),
            "equation": equations.of_segment(segment),
            **_effects(readable.own_effects(segment), columns),
            "mean_target": float(portrait.target_means[k]),
            "recurrence": None if stability is None else float(stability.recurrences[k] / stability.n_refits),
            "differences": _contrasts(readable, portrait, k, columns),
            "effects": words.of_segment(k),
        }
        clusters.append(cluster | own)
    interactions = [{"rule": rules.described(rule), **equations.of_interaction(rule)} for rule in readable.interactions]
    return summary | {
        "subject": subject,
        "clusters": clusters,
        "columns": [entry | _reading(readable, columns, entry["name"]) for entry in summary["columns"]],
        "story": words.story(names, portrait.target_means),
        "splits": [rules.cut(cut) for cut in readable.cuts],
        "drivers": words.described(),
        "given_terms": [
            {"column": columns[j].name, "form": form.kind, "text": form.in_words(columns[j])}
            for j, form in readable.forms.items()
        ],
        "interactions": interactions,
        **equations.side_by_side(clusters),
        "tree": rules.tree(),
        "link": readable.link.name,
        **_effects(readable.effects(), columns),
        "stability": None if stability is None else stability.index,
        "n_refits": 0 if stability is None else stability.n_refits,
        "standard_errors": "conditional on the segments and on the terms that were chosen",
    }


def _reading(model: Readable, columns: list[Column], name: str) -> dict[str, Any]:
    """What a column's logarithm takes for a missing value, and which values its usual terms read as missing."""
    found: dict[str, Any] = {}
    for line in (term.basis for term in model.terms if isinstance(term.basis, Line)):
        if columns[line.source.column].name == name and line.source.part == "log":
            found |= {"log_fill": line.centre, "log_floor": line.source.floor}
    for far in (far for j, far in model.far_values.items() if columns[j].name == name):
        below, above = (float(end) if np.isfinite(end) else None for end in (far.low, far.high))
        found["far_values"] = {"codes": list(far.codes), "below": below, "above": above}
    return found


def _contrasts(model: Readable, portrait: SegmentStatistics, k: int, columns: list[Column]) -> list[str]:
    """The columns whose mean in the segment lies farthest from that of all rows, unless the rule says as much."""
    design = model.design
    told = [j for j in columns_of(model.rules[k]) if columns[j].levels or j in portrait.binary]
    told += [j for j, column in enumerate(columns) if isinstance(column, Extract) and column.is_unused]
    overall = np.sqrt(np.mean(portrait.deviations**2 + (portrait.means - design.fill) ** 2, axis=0))
    distances = np.where(np.isclose(portrait.means[k], design.fill, atol=0), 0, np.abs(portrait.means[k] - design.fill))
    sizes = distances / np.where(design.level < 0, overall + 1e-300, 0.5) * ~np.isin(design.column, told)
    sentences: dict[str, str] = {}
    for term in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= _CLEAR_CONTRAST)]:
        column = columns[design.column[term]]
        own, of_all = portrait.means[k, term], design.fill[term]
        if column.levels:
            text = f"is {value_words(design.level[term], column)} in {own:.0%} of rows, against {of_all:.0%}"
        elif column.kind == "date":
            text = f"averages {value_words(round(own), column)}, against {value_words(round(of_all), column)}"
        else:
            digits = max(3, 2 + int(np.log10(abs(of_all / (own - of_all)) + 1)))  # enough to show the difference
            text = f"averages {float(f'{own:.{digits}g}'):,.15g}, against {float(f'{of_all:.{digits}g}'):,.15g}"
        sentences.setdefault(column.name, f"{column.name} {text} overall.")
    return list(sentences.values())[:_MOST_NAMED]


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

    def _described(self, equation: Linear, left: str, own: Sequence[Term] = ()) -> dict[str, Any]:
        """With the names of its `own` curves and tables."""
        described = describe_equation(equation, self.design, self.columns, left, self.spread, dates_in_years=True)
        names = [f"+ own {_name(effect, self.columns)}" for effect in own]
        return described | {"text": " ".join([described["text"], *names]), "pieces": described["pieces"] + names}

    def _shared(self, in_short: bool) -> list[str]:
        """What follows the terms of every equation."""
        names = [f"+ {_name(effect, self.columns)}" for effect in self.model.effects()]
        if in_short and len(names) > _MOST_NAMED:
            names = [f"+ {len(names)} shared curves and tables"]
        return [*names, "+ interactions"] if self.model.interactions else names

    def of_interaction(self, rule: Paths) -> dict[str, Any]:
        effects = self.model.effects([rule])
        far = self.model.far_values.get(rule[0][0].column)
        is_far = far is not None and rule[0][0].threshold in (*far.codes, far.low, far.high)
        equation = self._described(self.model.equation([rule]), "added", effects)
        return {"equation": equation, "of_far_values": is_far, **_effects(effects, self.columns)}

    def of_segment(self, segment: Segment) -> dict[str, Any]:
        model = self.model
        left = {"identity": "{}", "log": "log({})", "logit": "log odds({})"}[model.link.name].format(self.subject)
        equation = self._described(model.equation(segment.conditions), left, model.own_effects(segment))
        equation["text"] = " ".join([equation["text"], *self._shared(in_short=False)])
        equation["pieces"] += self._shared(in_short=True)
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
        common = self._described(Linear(coef[0] * ~differs, 0.0), "")["pieces"][1:]
        own = []
        for cluster, segment, row in zip(clusters, segments, coef, strict=True):
            terms = self._described(Linear(row * differs, 0.0), "", self.model.own_effects(segment))["pieces"][1:]
            own.append([cluster["equation"]["pieces"][0], *terms])  # whose start has taken in the origins of dates
        return {"common_pieces": common + self._shared(in_short=True), "own_pieces": own}


def _name(effect: Term, columns: list[Column]) -> str:
    functions = {"day_of_year": "season", "weekday": "weekday", "hour": "hour", "is_missing": "gap"}
    function = functions.get(effect.basis.sources[0].part, "curve" if isinstance(effect.basis, Curve) else "table")
    return f"{function}({', '.join(columns[j].name for j in effect.columns)})"


def _effects(effects: list[Term], columns: list[Column]) -> dict[str, Any]:
    """Without seasons or tables there is no key for them."""
    described: dict[str, Any] = {"curves": []}
    for effect in effects:
        named = {"name": _name(effect, columns)}
        match effect.basis:
            case EffectTable(axes) as table:
                heights = effect.heights.reshape(table.shape).tolist()
                cells = {"axes": [_axis(axis, columns[axis.source.column]) for axis in axes], "effects": heights}
                described.setdefault("tables", []).append(named | cells)
            case Curve(source, x):
                points = {"column": columns[source.column].name, "x": x.tolist(), "y": effect.heights.tolist()}
                described.setdefault("curves" if source.part == "value" else "seasons", []).append(named | points)
    return described


def _axis(axis: Axis, column: Column) -> dict[str, Any]:
    """It has a label for each cell, the last being for the rest."""
    part, points = axis.source.part, axis.points.tolist()
    labels = [
        WEEKDAYS[int(at)] if part == "weekday" else f"{at:02.0f}:00" if part == "hour" else "missing" for at in points
    ]
    if part == "value":
        labels = [value_words(at, column) for at in points]
    described = {"column": column.name, "part": part}
    if axis.is_exact:
        values = [column.levels[int(at)] for at in points] if column.levels else points
        return described | {"values": values, "labels": [*labels, "present" if part == "is_missing" else "other"]}
    ranges = [*(f"up to {label}" for label in labels), f"over {labels[-1]}", "missing"]
    return described | {"upper_ends": points, "labels": ranges}
