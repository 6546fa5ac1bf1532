"""What matters most, and where it differs, as the rows of tables."""

import math
from typing import Any

from clusterwise._summary.words import brief, factor_text

_MOST_DRIVERS = 6
FEW_DRIVERS = 3  # in a sentence, or for each of several labels
LEAST_IMPORTANCE = 0.01
_LEAST_DIFFERENCE = 0.05  # of the largest effect


def leading_drivers(summary: dict[str, Any], most: int = _MOST_DRIVERS) -> list[dict[str, Any]]:
    """The most important columns. Of those that can only change together, the first gets the importance of all."""
    leaders: list[dict[str, Any]] = []
    for driver in summary.get("drivers", ()):
        for each in leaders:
            if driver["column"] in each["moves_with"] and each["column"] in driver["moves_with"]:
                each["importance"] += driver["importance"]
                break
        else:
            leaders.append(dict(driver))
    leaders.sort(key=lambda each: -each["importance"])
    return [each for each in leaders[:most] if each["importance"] >= LEAST_IMPORTANCE]


def effect_text(effect: float, link: str) -> str:
    if link == "identity":
        return f"{'-' if effect < 0 else '+' * (effect > 0)}{brief(abs(effect))}"
    return f"\N{MULTIPLICATION SIGN}{factor_text(math.exp(min(effect, 700)))}"


def differing_drivers(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """The columns whose effects differ between segments, the headline one first. Linked columns count once."""
    found: list[dict[str, Any]] = []
    first = (summary.get("story") or {}).get("column")
    for driver in sorted(summary.get("drivers", ()), key=lambda driver: driver["column"] != first):
        effects = [own["effect"] for own in driver["by_cluster"] if own]
        is_unlike = bool(effects) and max(effects) - min(effects) > _LEAST_DIFFERENCE * max(map(abs, effects))
        is_told = any(driver["column"] in each["moves_with"] for each in found)
        if driver["differs"] and not is_told and (is_unlike or driver["column"] == first):
            found.append(driver)
    return found


def differences(summary: dict[str, Any], full: bool) -> list[list[str]]:
    """For each column whose effect differs: its change, and that change's effect in each segment."""
    rows = []
    for driver in differing_drivers(summary)[: None if full else _MOST_DRIVERS]:
        change = next(own["change"] for own in driver["by_cluster"] if own)
        cells = [_cell(own, change, summary["link"]) for own in driver["by_cluster"]]
        rows.append([f"{driver['column']} {change}", *cells])
    return rows


def _cell(contrast: dict[str, Any] | None, change: str, link: str) -> str:
    """A cluster whose rows lack the usual values gives its own."""
    if contrast is None:
        return "-"
    text = effect_text(contrast["effect"], link)
    return text if contrast["change"] == change else f"{text} ({contrast['change']})"


def effect_of(summary: dict[str, Any]) -> str:
    return f"the odds of {summary['subject']}" if summary["link"] == "logit" else str(summary["subject"])
