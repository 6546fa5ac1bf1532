"""The evidence for each cut, as plain data and in a sentence."""

from typing import Any

from clusterwise._auto.readable import TestedCut
from clusterwise._data.schema import Column
from clusterwise._parts.conditions import EVERYWHERE, Paths, merged
from clusterwise._summary.results import ClusterRule
from clusterwise._summary.rule_text import describe_rule, rule_text
from clusterwise._summary.words import joined


def exact_rule(paths: Paths, columns: list[Column]) -> dict[str, Any]:
    rule = describe_rule(ClusterRule(paths, 1.0, 1.0, 1.0, helps=True), columns, is_exact=True)
    return {key: rule[key] for key in ("text", "full_text", "any_of") if key in rule}


def describe_cut(cut: TestedCut, columns: list[Column]) -> dict[str, Any]:
    return {
        "rule": exact_rule(tuple(merged((*path, cut.condition)) for path in cut.within), columns),
        "p_value": cut.p_value,
        "gain": cut.gain,
        "differ": [columns[j].name for j in cut.differing],
        "kept": cut.verdict in ("significant", "requested"),
        "text": _sentence(cut, columns),
    }


def _sentence(cut: TestedCut, columns: list[Column]) -> str:
    place = rule_text([(cut.condition,)], columns, is_exact=True)
    if cut.within != EVERYWHERE:
        place += f", among the rows where {rule_text(cut.within, columns, is_exact=True)}"
    names = joined([columns[j].name for j in cut.differing], 3) if cut.differing else ""
    effect = f"the effects of {names} differ" if cut.differing[1:] else f"the effect of {names} differs"
    p = "p < 0.001" if cut.p_value < 0.001 else f"p = {cut.p_value:.2g}"
    gain = f"{100 * cut.gain:.2g}% of the error"
    return {
        "significant": f"Split at {place}: {effect} ({p}), which explains {gain}.",
        "requested": f"Split at {place}, only to reach the number asked for: no effect differs beyond chance ({p}).",
        "chance": f"Not split at {place}, the best candidate: no effect differs beyond chance ({p}).",
        "smooth": f"Not split at {place}: {effect} ({p}), but not at one clear threshold.",
        "small": f"Not split at {place}: {effect} ({p}), but that explains only {gain}.",
        "not requested": f"Not split at {place}, as no more segments were asked for, though {effect} ({p}).",
    }[cut.verdict]
