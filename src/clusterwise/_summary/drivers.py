"""What matters most, and where it differs, as the rows of tables."""

import math
from typing import Any

from clusterwise._summary.words import brief, factor_text

_MOST_DRIVERS = 6
_LEAST_IMPORTANCE = 0.01
_MOST_DIFFERENCES = 5


def leading_drivers(summary: dict[str, Any], most: int = _MOST_DRIVERS) -> list[dict[str, Any]]:
    """Columns that move each other tell one story. The first tells it, and has the importance of all."""
    stories: list[dict[str, Any]] = []
    for driver in summary.get("drivers", ()):
        told = [
            each
            for each in stories
            if driver["column"] in each["moves_with"] and each["column"] in driver["moves_with"]
        ]
        if told:
            told[0]["importance"] += driver["importance"]
        else:
            stories.append(dict(driver))
    stories.sort(key=lambda story: -story["importance"])
    return [story for story in stories[:most] if story["importance"] >= _LEAST_IMPORTANCE]


def effect_text(effect: float, link: str) -> str:
    if link == "identity":
        return f"{'-' if effect < 0 else '+'}{brief(abs(effect))}"
    return f"\N{MULTIPLICATION SIGN}{factor_text(math.exp(min(effect, 700)))}"


def differences(summary: dict[str, Any], full: bool) -> list[list[str]]:
    """For each column whose terms differ: its change, and that change's effect in each cluster."""
    rows = []
    for driver in summary.get("drivers", ()):
        if driver["differs"] and any(driver["by_cluster"]):
            cells = [_cell(own, driver["change"], summary["link"]) for own in driver["by_cluster"]]
            if len(set(cells)) > 1:  # it may be another pair of levels that differs
                rows.append([f"{driver['column']} {driver['change']}", *cells])
    return rows[: None if full else _MOST_DIFFERENCES]


def _cell(contrast: dict[str, Any] | None, change: str, link: str) -> str:
    """A cluster whose rows lack the usual values gives its own."""
    if contrast is None:
        return "-"
    text = effect_text(contrast["effect"], link)
    return text if contrast["change"] == change else f"{text} ({contrast['change']})"


def effect_of(summary: dict[str, Any]) -> str:
    return f"the odds of {summary['subject']}" if summary["link"] == "logit" else str(summary["subject"])
