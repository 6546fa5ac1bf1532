"""The effects in the summary, as data and in sentences."""

import math
from typing import Any

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.words import count
from clusterwise._data.schema import Column
from clusterwise._effect.effects import SIGNIFICANCE, Effects, Estimate, GroupEffects
from clusterwise._effect.model import EffectModel
from clusterwise._summary.rule_text import rule_text

_LEVEL = 0.95
_MOST_DECIMALS = 7  # beyond them, an exponent reads better
_N_EXTREMES = 5  # groups at each end; group_table has them all


def with_effects(
    summary: dict[str, Any], model: EffectModel, columns: list[Column], event: str | None, is_chosen: bool
) -> dict[str, Any]:
    """`event` is the word that counts as 1 in a target of two. The number of segments `is_chosen`, or was given."""
    effects = model.effects
    wording = _Wording(model, summary["target"], event)
    for k, (cluster, estimate) in enumerate(zip(summary["clusters"], effects.segments, strict=True)):
        del cluster["equation"]
        where = "Over all rows" if len(effects.segments) == 1 else f"Where {cluster['rule']['text']}"
        if effects.groups is not None:
            cluster["n_groups"] = int((_labels(effects.groups) == k).sum())
        if effects.structure == "kinds":
            where = f"In the {count(cluster['n_groups'], 'group')} of cluster {k}"
        if model.names:
            cluster["name"] = model.names[k]
        cluster["effect"] = _described(estimate, f"{where}, {wording.claim(estimate)}.")
    summary |= {
        "driver": model.driver.name,
        "elasticity": model.smearing is not None,
        "measure": wording.measure,
        "structure": effects.structure,
        "p_value": effects.p_value,
        "effect": _described(effects.overall, f"On average over all rows, {wording.claim(effects.overall)}."),
        "groups": None if effects.groups is None else _groups(effects, effects.groups, columns),
    }
    held = "the other columns" if effects.groups is None else "the other columns and each group's own level"
    summary["caution"] = (
        f"This is a cause only if {held} hold all that moves both {model.driver.name} and {summary['target']}, "
        f"and no column is itself a result of {model.driver.name}."
    )
    return summary | {"verdict": _verdict(summary, bool(model.names), is_chosen)}


def _described(estimate: Estimate, text: str) -> dict[str, Any]:
    lower, upper = estimate.limits(_LEVEL)
    return {"estimate": estimate.value, "std_error": estimate.error, "lower": lower, "upper": upper, "text": text}


def _labels(groups: GroupEffects) -> Floats:
    return np.where(groups.n_rows > 0, groups.probabilities.argmax(axis=1), -1)


def _groups(effects: Effects, groups: GroupEffects, columns: list[Column]) -> dict[str, Any]:
    known = np.flatnonzero(groups.n_rows)
    ranked = known[np.argsort(groups.values[known], kind="stable")]
    n_shown = 0 if effects.structure == "one effect" else min(_N_EXTREMES, len(ranked) // 2)

    def listed(codes: np.ndarray) -> list[dict[str, Any]]:
        return [{"group": columns[groups.column].levels[g], "estimate": float(groups.values[g])} for g in codes]

    placement = [
        {"rule": rule_text(paths, columns, is_exact=True), "shares": shares.tolist()}
        for paths, shares in zip(effects.rules, effects.shares, strict=True)
    ]
    return {
        "column": columns[groups.column].name,
        "n_groups": len(known),
        "spread": groups.spread,
        "persists_along": None if groups.time is None else columns[groups.time].name,
        "lowest": listed(ranked[:n_shown]),
        "highest": listed(ranked[::-1][:n_shown]),
        "placement": placement if effects.structure == "kinds" else [],
    }


def _verdict(summary: dict[str, Any], has_own_rules: bool, is_chosen: bool) -> str:
    p_value, groups = summary["p_value"], summary["groups"]
    test = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    if groups is None and not has_own_rules:
        test += ", allowing for the search"
    if p_value >= SIGNIFICANCE:
        between = "the groups" if groups else "the segments" if has_own_rules else "rows"
        asked = " The segments are only those that were asked for." if summary["n_clusters"] > 1 else ""
        return f"Nothing shows that the effect differs between {between} ({test}).{'' if has_own_rules else asked}"
    if groups is None:
        return f"The effect differs between {'the segments' if summary['n_clusters'] > 1 else 'rows'} ({test})."
    spread = f"a standard deviation of about {groups['spread']:.2g}"
    shape = f"Each has its own estimate, and their effects have {spread}."
    if summary["n_clusters"] > 1:
        how = "by rules on their traits" if summary["structure"] == "rules" else "by their own rows"
        verb = "fall" if is_chosen and not has_own_rules else "are cut"
        shape = f"They {verb} into {summary['n_clusters']} segments {how}, within which effects have {spread}."
    elif is_chosen:
        shape = f"No segments describe them better than a continuum, with {spread}, so each has its own estimate."
    return f"The effect differs between the {groups['n_groups']:,} groups ({test}). {shape}"


class _Wording:
    """Changes of the target in its own units, in percentage points of a probability, or in percent."""

    def __init__(self, model: EffectModel, target: str, event: str | None) -> None:
        self.driver = model.driver
        self.is_relative = model.smearing is not None
        self.is_probability = not model.bounds.is_open
        self.target = f"the chance that {target} is {event or 1}" if self.is_probability else target

    @property
    def measure(self) -> str:
        """What an estimate is."""
        driver = self.driver
        if driver.is_logged:
            return f"elasticity of {self.target} to {driver.name}"
        subject = f"log {self.target}" if self.is_relative else self.target
        if driver.states:
            return f"change in {subject} from {driver.name} = {driver.states[0]} to {driver.states[1]}"
        return f"change in {subject} for 1 more in {driver.name}"

    def claim(self, estimate: Estimate) -> str:
        driver = self.driver
        cause = f"each 1{'%' if driver.is_logged else ''} more in {driver.name}"
        if driver.states:
            cause = f"{driver.name} = {driver.states[1]} rather than {driver.states[0]}"
        value, low, high = (self._change(each) for each in (estimate.value, *estimate.limits(_LEVEL)))
        form = _number_format(value, (high - low) / 2)
        unit = "%" if self.is_relative else " percentage points" if self.is_probability else ""
        if low <= 0 <= high:
            limits = f"{low:+{form}} to {high:+{form}}{unit}"
            return f"{cause} goes with no clear change in {self.target} ({limits})"
        near, far = sorted([abs(low), abs(high)])
        size = f"{abs(value):{form}}{unit} {'more' if value > 0 else 'less'}"
        if self.is_probability:
            size = f"a {'rise' if value > 0 else 'fall'} of {abs(value):{form}}{unit} in"
        return f"{cause} goes with {size} {self.target} ({near:{form}} to {far:{form}})"

    def _change(self, effect: float) -> float:
        if self.is_relative:
            return 100 * math.expm1(min(effect * (math.log(1.01) if self.driver.is_logged else 1), 100))
        return 100 * effect if self.is_probability else effect


def _number_format(value: float, half_width: float) -> str:
    """Enough to show the interval's half width to one digit or two, and at most about six digits of the value."""
    shown = max(half_width, 1e-5 * abs(value))
    decimals = max(-math.floor(math.log10(shown / 5)), 0) if shown else 0
    return f",.{decimals}f" if decimals <= _MOST_DECIMALS else ".3g"
