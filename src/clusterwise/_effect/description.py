"""The effects in the summary, as data and in sentences."""

import math
from typing import Any

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.words import count
from clusterwise._data.schema import LEAST_POOL, Column
from clusterwise._effect.effects import Effects, GroupEffects
from clusterwise._effect.evidence import CONFIDENCE, SIGNIFICANCE, STRICT_SIGNIFICANCE, Estimate
from clusterwise._effect.model import Diagnostics, EffectModel
from clusterwise._effect.residuals import Balance
from clusterwise._effect.rollout import EventStudy
from clusterwise._summary.rule_text import rule_text

_MOST_DECIMALS = 7  # beyond them, an exponent reads better
_N_EXTREMES = 5  # groups at each end; group_table has them all


def with_effects(
    summary: dict[str, Any], model: EffectModel, columns: list[Column], event: str | None, is_chosen: bool
) -> dict[str, Any]:
    """`event` is the word that counts as 1 in a target of two. The number of segments `is_chosen`, or was given."""
    effects = model.effects
    wording = _Wording(model, summary["target"], event)
    diagnostics = model.diagnostics or Diagnostics()
    for k, cluster in enumerate(summary["clusters"]):
        del cluster["equation"]
        where = "Over all rows" if summary["n_clusters"] == 1 else f"Where {cluster['rule']['text']}"
        if effects.groups is not None and effects.groups.offsets is None:
            cluster["n_groups"] = int((_labels(effects.groups) == k).sum())
        if effects.structure == "kinds":
            where = f"In the {count(cluster['n_groups'], 'group')} of segment {k}"
        if model.names:
            cluster["name"] = model.names[k]
        cluster["effect"] = wording.described(where, [arm[k] for arm in effects.estimates])
    driver = model.driver
    summary |= {
        "driver": driver.name,
        "arms": list(driver.states[1:]),
        "control": driver.states[0] if driver.states else None,
        "elasticity": model.smearing is not None,
        "measure": wording.measure,
        "structure": effects.structure,
        "p_value": effects.p_value,
        "effect": _headline(effects, diagnostics, wording),
        "groups": None if effects.groups is None else _groups(effects, effects.groups, columns),
        "without_overlap": diagnostics.without_overlap,
        "design": _design(model, diagnostics, columns),
        "balance": None if diagnostics.balance is None else _balance(diagnostics.balance, columns),
        "event_study": None if diagnostics.event_study is None else _event_study(diagnostics.event_study, columns),
    }
    held = "the other columns"
    if model.levels is not None and not diagnostics.treats_whole_groups:
        held += " and the groups' fixed effects"
    condition = f"{held} capture every confounder of {driver.name} and {summary['target']}"
    if diagnostics.event_study is not None:
        condition = f"{summary['target']} would have moved in parallel in all groups had {driver.name} not changed"
    summary["caution"] = f"The effect is causal only if {condition}, and no column is itself affected by {driver.name}."
    return summary | {"verdict": _verdict(summary, bool(model.names), is_chosen)}


def _headline(effects: Effects, diagnostics: Diagnostics, wording: "_Wording") -> dict[str, Any]:
    overall = [arm[-1] for arm in effects.estimates]
    if diagnostics.event_study is not None:
        return wording.described("On average over the treated rows, from each group's start on", overall)
    if not diagnostics.without_overlap:
        return wording.described("On average over all rows", overall)
    which = "either value" if len(overall) == 1 else "any value"
    headline = wording.described(f"Among rows that could have had {which} of {wording.driver.name}", overall)
    on_treated = wording.described("On the treated rows", [arm[-1] for arm in effects.on_treated])
    return headline | {"text": f"{headline['text']} {on_treated['text']}"}


def _design(model: EffectModel, diagnostics: Diagnostics, columns: list[Column]) -> list[str]:
    """Sentences on how the rows were compared."""
    name = model.driver.name
    sentences = []
    if diagnostics.without_overlap:
        sentences.append(
            f"Overlap is poor: {diagnostics.without_overlap:.0%} of the rows had next to no chance of some value of "
            f"{name}. The estimates and gains leave them out, and what is recommended for them is extrapolated."
        )
    if diagnostics.treats_whole_groups:
        sentences.append(f"{name} never varies within a group, so the groups are the observations.")
    if diagnostics.clustered_by is not None:
        sentences.append(
            f"Rows close in time are alike, so errors are clustered by {columns[diagnostics.clustered_by].name}."
        )
    if (rollout := diagnostics.event_study) is not None:
        time = columns[rollout.time].name
        sentences.append(f"Groups change {name} once, by {time}, so each is compared with those that have not yet.")
        if rollout.n_left_out:
            sentences.append(f"That leaves out {count(rollout.n_left_out, 'row')} with no such comparison.")
        if rollout.p_value < STRICT_SIGNIFICANCE:
            sentences.append(
                f"The groups were drifting apart before they started ({_p_text(rollout.p_value)}), so part or all of "
                "this effect may be that drift."
            )
    if model.effects.trends:
        sentences.append(
            "Each row's effect blends its segment's with a smooth trend, which did better on held-out rows."
        )
    return sentences


def _balance(balance: Balance, columns: list[Column]) -> dict[str, Any]:
    return {
        "columns": [columns[j].name for j in balance.columns],
        "before": balance.before.tolist(),
        "after": balance.after.tolist(),
        "propensities": balance.propensities.tolist(),
    }


def _event_study(study: EventStudy, columns: list[Column]) -> dict[str, Any]:
    lower, upper = study.limits.T.tolist()
    figures = {"lag": study.lags.tolist(), "estimate": study.values.tolist(), "lower": lower, "upper": upper}
    return {"column": columns[study.time].name, "p_value": study.p_value, **figures}


def figures_of(estimate: Estimate) -> dict[str, Any]:
    lower, upper = estimate.limits(CONFIDENCE)
    return {"estimate": estimate.value, "std_error": estimate.error, "lower": lower, "upper": upper}


def _labels(groups: GroupEffects) -> Floats:
    return np.where(groups.n_rows > 0, groups.probabilities.argmax(axis=1), -1)


def _groups(effects: Effects, groups: GroupEffects, columns: list[Column]) -> dict[str, Any]:
    known = np.flatnonzero(groups.n_rows)
    ranked = known[np.argsort(groups.values[known], kind="stable")]
    n_shown = 0 if effects.structure == "one effect" else min(_N_EXTREMES, len(ranked) // 2)

    def listed(codes: np.ndarray) -> list[dict[str, Any]]:
        named = codes[groups.n_rows[codes] >= LEAST_POOL]  # the name of a smaller group is hidden
        return [{"group": columns[groups.column].levels[g], "estimate": float(groups.values[g])} for g in named]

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


def _p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def _verdict(summary: dict[str, Any], has_own_rules: bool, is_chosen: bool) -> str:
    p_value = summary["p_value"]
    groups = summary["groups"] if "n_groups" in summary["clusters"][0] else None
    test = _p_text(p_value)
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
            arm = driver.states[1] if len(driver.states) == 2 else "each arm"
            return f"change in {subject} from {driver.name} = {driver.states[0]} to {arm}"
        return f"change in {subject} for 1 more in {driver.name}"

    def described(self, where: str, estimates: list[Estimate]) -> dict[str, Any]:
        """The sentence on these rows, with the figures of one effect or else those of several `arms`."""
        text = f"{where}, {'; '.join(self._claim(each, arm) for arm, each in enumerate(estimates, 1))}."
        figures = [figures_of(each) for each in estimates]
        if len(figures) == 1:
            return figures[0] | {"text": text}
        return {
            "arms": [{"arm": arm} | each for arm, each in zip(self.driver.states[1:], figures, strict=True)],
            "text": text,
        }

    def _claim(self, estimate: Estimate, arm: int) -> str:
        driver = self.driver
        cause = f"each 1{'%' if driver.is_logged else ''} more in {driver.name}"
        if driver.states:
            cause = f"{driver.name} = {driver.states[arm]} rather than {driver.states[0]}"
        value, low, high = (self._change(each) for each in (estimate.value, *estimate.limits(CONFIDENCE)))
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
