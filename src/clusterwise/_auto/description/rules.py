"""Rules in words: the segments' names, the tree of questions, and the evidence for each cut."""

from dataclasses import dataclass, replace
from typing import Any

from clusterwise._auto.readable import Readable, TestedCut
from clusterwise._auto.segments import can_hold, levels_meeting
from clusterwise._data.schema import Column
from clusterwise._parts.conditions import EVERYWHERE, Path, Paths, merged
from clusterwise._summary.results import ClusterRule
from clusterwise._summary.rule_text import describe_rule, level_text, rule_text
from clusterwise._summary.words import brief, joined, percent


@dataclass(frozen=True)
class RuleWords:
    """The `binary` columns hold two numbers, so a rule on one of them names a value and no threshold."""

    model: Readable
    columns: list[Column]
    binary: tuple[int, ...]

    def text(self, paths: Paths) -> str:
        return rule_text(paths, self.columns, is_exact=True, binary=self.binary)

    def described(self, paths: Paths) -> dict[str, Any]:
        rule = describe_rule(ClusterRule(paths, 1.0, 1.0, 1.0, helps=True), self.columns, True, self.binary)
        return {key: rule[key] for key in ("text", "full_text", "any_of") if key in rule}

    def name(self, path: Path) -> str:
        """Unlike a rule, it lists the known levels that belong, if they are few or fewer than the others."""
        phrases = []
        for condition in path:
            column = self.columns[condition.column]
            levels = [level_text(level) for level in levels_meeting(condition, column)]
            if 0 < len(levels) <= max(3, len(column.levels) / 2):
                phrases.append(f"{column.name} = {joined(levels, 2, 'or')}")
            else:
                phrases.append(self.text(((condition,),)))
        return " and ".join(phrases) or "all rows"

    def names(self) -> list[str]:
        names = [segment.name or " or ".join(map(self.name, segment.rule)) for segment in self.model.segments]
        return [own if names.count(own) == 1 else f"{own} ({names[: k + 1].count(own)})" for k, own in enumerate(names)]

    def tree(self, answers: Path = ()) -> dict[str, Any]:
        """A node is {"cluster": k}, or a "question" with a node for "yes" and one for "no"."""
        leaves = [(k, path) for k, rule in enumerate(self.model.rules) for path in rule]
        leaves = [(k, path) for k, path in leaves if can_hold((*answers, *path), self.columns)]
        if len({k for k, _ in leaves}) == 1:
            return {"cluster": leaves[0][0]}
        costs = {}
        for each in dict.fromkeys(each for _, path in leaves for each in path):
            asked = each.negated() if each.operator in (">", ">=", "not in") else each
            sides = asked, asked.negated()
            sizes = [sum(can_hold((*answers, *path, side), self.columns) for _, path in leaves) for side in sides]
            costs[sides] = min(sizes) == 0, sum(sizes), max(sizes)  # through few leaves, and then evenly
        yes, no = min(costs, key=costs.__getitem__)
        return {"question": self.text(((yes,),)), "yes": self.tree((*answers, yes)), "no": self.tree((*answers, no))}

    def cut(self, cut: TestedCut) -> dict[str, Any]:
        return {
            "rule": self.described(tuple(merged((*path, cut.condition)) for path in cut.within)),
            "p_value": cut.p_value,
            "gain": cut.gain,
            "differ": [self.columns[j].name for j in cut.differing],
            "slopes": cut.slopes and list(cut.slopes),
            "kept": cut.verdict in ("significant", "requested"),
            "verdict": cut.verdict,
            "text": self._evidence(cut),
        }

    def _evidence(self, cut: TestedCut) -> str:
        place = self.name((replace(cut.condition, takes_gaps=False),))
        if cut.within != EVERYWHERE:
            place += f", among the rows where {' or '.join(map(self.name, cut.within))}"
        names = [self.columns[j].name for j in cut.differing]
        effect = f"the effects of {joined(names, 3)} differ" if names[1:] else f"the effect of {''.join(names)} differs"
        p = "p < 0.001" if cut.p_value < 0.001 else f"p = {cut.p_value:.2g}"
        allowed = "p near 1" if cut.p_value > 0.99 else p
        chance = f"no effect differs beyond chance ({allowed}, allowing for all the cuts tried)"
        gain = f"{percent(cut.gain)} of the error"
        sentence = {
            "significant": f"Split at {place}: {effect} ({p}), which explains {gain}.",
            "requested": f"Split at {place}, only to reach the number asked for: {chance}.",
            "chance": f"Not split at {place}, the best candidate: {chance}.",
            "smooth": f"Not split at {place}: {effect} ({p}), but not at one clear threshold.",
            "small": f"Not split at {place}: {effect} ({p}), but that explains only {gain}.",
            "not requested": f"Not split at {place}, as no more segments were asked for, though {effect} ({p}).",
        }[cut.verdict]
        if cut.slopes is None or cut.verdict == "significant":  # the segments' own effects say more
            return sentence
        scale = {"identity": "", "log": " on the log scale", "logit": " in log odds"}[self.model.link.name]
        there, elsewhere = map(brief, cut.slopes)
        return f"{sentence} The mean slope of {names[0]}{scale} is {there} there, and {elsewhere} on the other side."
