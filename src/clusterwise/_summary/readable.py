"""The parts of a summary that only a model with exact rules has, in words."""

import math
import re
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

import numpy as np

from clusterwise._core.words import count
from clusterwise._data.calendar import YEAR
from clusterwise._parts.links import LOG
from clusterwise._summary.words import MOST_TERMS, PARTLY_STABLE, STABLE, brief, factor_text, joined

_DUST = 1e-9  # of an effect's largest value: what rounding leaves of a 0


def shared_effects(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """The curves, seasons and tables of the summary, a segment or an interaction."""
    return [effect for kind in ("curves", "seasons", "tables") for effect in summary.get(kind, ())]


def segment_facts(summary: dict[str, Any], cluster: dict[str, Any]) -> list[str]:
    if "mean_target" not in cluster or summary["n_clusters"] == 1:
        return []
    mean = cluster["mean_target"]
    facts = [
        f"{summary['subject']} in {mean:.1%}." if "classes" in summary else f"Mean {summary['subject']} {brief(mean)}."
    ]
    if summary["family"] != "gaussian" and cluster.get("unseen_expected"):
        facts.append(
            f"Actual over expected on held-out rows {cluster['unseen_actual'] / cluster['unseen_expected']:.2f}."
        )
    return facts


def own_coefficients(summary: dict[str, Any]) -> list[list[str]]:
    """A row for the intercept and for each term that differs, with its coefficient in each cluster."""
    equations = [cluster["equation"] for cluster in summary["clusters"]]
    by_term: dict[str, list[str]] = {"intercept": [each["pieces"][0].rpartition(" = ")[2] for each in equations]}
    for k, pieces in enumerate(summary["own_pieces"]):
        for piece in pieces[1:]:
            coefficient, times, term = piece.partition(" * ")
            cells = by_term.setdefault(term if times else piece.removeprefix("+ "), ["0"] * len(equations))
            cells[k] = coefficient.replace(" ", "").removeprefix("+") if times else "its own"
    return [[term, *cells] for term, cells in by_term.items()]


def factor_pieces(summary: dict[str, Any], cluster: dict[str, Any] | None, most: int | None) -> list[str]:
    """Under a link, what one unit of each term multiplies by. Empty where there are more than `most` terms.

    They are those of a segment's own terms or, without a `cluster`, of the common ones.
    """
    equations = [each.get("equation") or {} for each in summary["clusters"]]
    equation = equations[cluster["cluster"] if cluster else 0]
    by_segment = [each.get("multipliers") or each.get("odds_ratios") or {} for each in equations]
    factors = {
        term: factor
        for term, factor in by_segment[cluster["cluster"] if cluster else 0].items()
        if all(math.isclose(factor, other.get(term, 1)) for other in by_segment) == (cluster is None)
        and not term.startswith("log(")  # its coefficient is an elasticity
    }
    if not factors or (most is not None and len(factors) > most):
        return []
    for name in (column["name"] for column in summary["columns"] if column["kind"] == "date"):
        if per_day := factors.pop(f"days({name})", None):
            factors[f"years({name})"] = float(LOG.inverse(YEAR * np.log(per_day)))
    label = "Multipliers per unit:" if "multipliers" in equation else "Odds ratios per unit:"
    return listed(label, [f"{term} {factor_text(factor)}" for term, factor in factors.items()])


def listed(label: str, items: list[str]) -> list[str]:
    """The pieces of one sentence."""
    return [label, *(f"{item};" for item in items[:-1]), f"{items[-1]}."]


def stability_sentence(summary: dict[str, Any]) -> str | None:
    index = summary["stability"] if "tree" in summary else None
    if index is None or (index == 1 and summary["n_clusters"] == 1):
        return None
    agreement = f"refits on 90% of the rows agree with them by {index:.2f} (adjusted Rand index)"
    if summary["n_clusters"] == 1:
        return "Some refits on 90% of the rows do find segments."
    if lost := [cluster["name"] for cluster in summary["clusters"] if cluster["recurrence"] == 0]:
        return f"The segments are uncertain: {agreement}, and none finds the segment {joined(lost, 2, 'or')}."
    if index < STABLE:
        return (
            f"Other rows would give {'quite' if index < PARTLY_STABLE else 'somewhat'} different segments: {agreement}."
        )
    if any(split["verdict"] == "requested" for split in summary["splits"]):
        return f"Not every split is supported by the data, though {agreement}."
    return f"The segments are stable: {agreement}."


def curves_title(summary: dict[str, Any]) -> str:
    where = " in every segment" if summary["n_clusters"] > 1 else ""
    if summary["link"] == "identity":
        return f"Added{where} (a curve runs straight between its points)"
    of_odds = " of the odds" if summary["link"] == "logit" else ""
    return f"Multipliers{of_odds}{where} (a curve's logarithm runs straight between its points)"


def far_values_note(summary: dict[str, Any]) -> list[str]:
    """One note for all the columns that have any."""
    phrases = []
    for column in summary["columns"]:
        if far := column.get("far_values"):
            values = [f"of {_plain(code, 15)}" for code in far["codes"]]
            values += [f"{side} {_plain(far[side], 6)}" for side in ("below", "above") if far[side] is not None]
            phrases.append(f"{column['name']!r} {joined(values, word='or')}")
    text = "Values far from the others have terms of their own, and count as missing in the column's usual terms: {}."
    return [text.format("; ".join(phrases))] if phrases else []


def interactions_sentence(summary: dict[str, Any]) -> str:
    rules = [each["rule"]["any_of"] for each in summary["interactions"] if not each["of_far_values"]]
    if not rules:
        return ""
    names = list(dict.fromkeys(condition["column"] for paths in rules for path in paths for condition in path))
    return f"Some effects also vary with {joined(names, 4)} ({count(len(rules), 'interaction')})."


def interaction_lines(summary: dict[str, Any], full: bool) -> list[list[str]]:
    """The pieces of a line for each interaction, and for each of its curves and tables."""
    return [
        line
        for each in summary["interactions"]
        for line in [_interaction(each, full), *effect_lines(summary, each, full, "own ")]
    ]


def _interaction(interaction: dict[str, Any], full: bool) -> list[str]:
    rule = interaction["rule"]
    conditions = re.split(" (?=AND |OR )", f"where {rule.get('full_text', rule['text']) if full else rule['text']}:")
    start, *terms = interaction["equation"]["pieces"]
    if full:
        start, *terms = re.split(r" (?=[+-] [0-9][0-9.e+-]* \* )", interaction["equation"]["text"])
    return [*conditions, start.removeprefix("added = "), *terms]


def effect_lines(summary: dict[str, Any], part: dict[str, Any], full: bool, prefix: str = "") -> list[list[str]]:
    """For each curve and table of the summary, a segment or an interaction, its name and then its points."""
    columns = {column["name"]: column for column in summary["columns"]}

    def height_text(height: float) -> str:
        digits = 8 if full else 4
        if summary["link"] == "identity":
            return _plain(height, digits)
        return f"\N{MULTIPLICATION SIGN}{_plain(float(LOG.inverse(np.array(height))), digits)}"

    lines = []
    for curve in part.get("curves", ()):
        points = _curve_points(curve, columns[curve["column"]], full)
        lines.append([f"{curve['name']}:", *(f"{x} → {height_text(y)};" for x, y in points)])
    for season in part.get("seasons", ()):
        days = list(zip(season["x"], _heights(season), strict=True))[:: 1 if full else 3]
        lines.append([f"{season['name']}:", *(f"{day_name(day)} → {height_text(y)};" for day, y in days)])
    for table in part.get("tables", ()):
        lines.append([f"{table['name']}:", *_table_cells(table, full, height_text)])
    return [[prefix + name, *points[:-1], *(last.removesuffix(";") for last in points[-1:])] for name, *points in lines]


def day_name(day_of_year: float) -> str:
    """As month and day, in a year that is no leap year."""
    day = date(2001, 1, 1) + timedelta(days=min(round(day_of_year), 364))
    return f"{day.day} {day:%b}"


def _curve_points(curve: dict[str, Any], column: dict[str, Any], full: bool) -> list[tuple[str, float]]:
    """In short, those within the column's range."""
    low, high = column["range"]
    margin = 0.02 * (high - low)
    points = list(zip(curve["x"], _heights(curve), strict=True))
    if not full:
        points = [(x, y) for x, y in points if low - margin <= x <= high + margin]
    if column["kind"] == "date":
        return [(str(np.datetime64(round(x), "D")), y) for x, y in points]
    return [(_plain(x, 10 if full else 6), y) for x, y in points]


def _heights(curve: dict[str, Any]) -> list[float]:
    negligible = _DUST * max(map(abs, curve["y"]))
    return [height if abs(height) > negligible else 0.0 for height in curve["y"]]


def _plain(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):.15g}"


def _table_cells(table: dict[str, Any], full: bool, height_text: Callable[[float], str]) -> list[str]:
    effects = np.array(table["effects"])
    if np.count_nonzero(effects) > MOST_TERMS + 1 and not full:
        ends = f"from {height_text(effects.min())} to {height_text(effects.max())}"
        return [f"{np.count_nonzero(effects):,} cells {ends}, in the full summary"]
    cells = []
    for cell in np.argwhere(effects).tolist():
        labels = [axis["labels"][position] for axis, position in zip(table["axes"], cell, strict=True)]
        cells.append(f"{' and '.join(labels)} → {height_text(effects[tuple(cell)])};")
    return cells
