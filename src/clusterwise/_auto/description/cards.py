"""A segment in words: a short name, what sets it apart, and its main effects."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from clusterwise._auto.portrait import Portrait
from clusterwise._auto.readable.model import Readable, Segment
from clusterwise._auto.readable.source import YEAR
from clusterwise._data.design import Design
from clusterwise._data.schema import Column
from clusterwise._parts.conditions import Condition
from clusterwise._parts.links import IDENTITY, LOG, Link
from clusterwise._summary.rule_text import level_text, value_text
from clusterwise._summary.words import brief

_MOST_CONTRASTS = 3
_CLEAR_CONTRAST = 0.3  # standard deviations
_MOST_EFFECTS = 4
_MOST_LEVELS_IN_A_NAME = 2


def segment_names(segments: Sequence[Segment], columns: list[Column]) -> list[str]:
    names = [segment.name or _name(segment.paths[0], columns) for segment in segments]
    n_alike = Counter(names)
    return [name if n_alike[name] == 1 else f"{name} ({names[: k + 1].count(name)})" for k, name in enumerate(names)]


def _name(path: Sequence[Condition], columns: list[Column]) -> str:
    ruled = dict.fromkeys(condition.column for condition in path)
    return ", ".join(_phrase([each for each in path if each.column == j], columns[j]) for j in ruled) or "all rows"


def _phrase(conditions: list[Condition], column: Column) -> str:
    last = conditions[-1]
    if column.levels:
        listed = last.operator == "in"
        inside = [level for code, level in enumerate(column.levels) if (code in last.levels) == listed]
        outside = [level for level in column.levels if level not in inside]
        if len(inside) <= _MOST_LEVELS_IN_A_NAME:
            return f"{column.name} {' or '.join(map(level_text, inside))}"
        if len(outside) <= _MOST_LEVELS_IN_A_NAME:
            return f"{column.name} not {' or '.join(map(level_text, outside))}"
        return f"{column.name} {level_text(inside[0])} and {len(inside) - 1} more"
    sides = {condition.operator[0] for condition in conditions} & {"<", ">"}
    if not sides:
        return f"{column.name} {last.operator}"
    low, middle, high = ("early", "middle", "late") if column.kind == "date" else ("low", "middle", "high")
    return f"{middle if len(sides) == 2 else low if '<' in sides else high} {column.name}"


def contrasts(design: Design, portrait: Portrait, k: int, columns: list[Column]) -> list[str]:
    """The terms whose mean in the segment lies farthest from that of all rows, one for each column."""
    means = portrait.means[k]
    overall = np.sqrt(np.mean(portrait.deviations**2 + (portrait.means - design.fill) ** 2, axis=0))
    overall = np.where(design.level < 0, overall, 0.5)
    sizes = np.divide(np.abs(means - design.fill), overall, out=np.zeros(len(design)), where=overall > 0)
    sentences = []
    for term in _strongest(sizes * (sizes >= _CLEAR_CONTRAST), design, _MOST_CONTRASTS):
        column = columns[design.column[term]]
        pair = means[term], design.fill[term]
        if column.levels:
            level = level_text(column.levels[design.level[term]])
            sentences.append(f"{column.name} is {level} in {pair[0]:.0%} of rows, against {pair[1]:.0%} overall.")
        else:
            own, of_all = (value_text(round(mean), column) if column.kind == "date" else brief(mean) for mean in pair)
            sentences.append(f"{column.name} averages {own}, against {of_all} overall.")
    return sentences


def _strongest(sizes: np.ndarray, design: Design, most: int) -> list[int]:
    by_column: dict[int, int] = {}
    for term in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
        by_column.setdefault(int(design.column[term]), term)
    return list(by_column.values())[:most]


def main_effects(model: Readable, portrait: Portrait, k: int, columns: list[Column], subject: str) -> list[str]:
    """The terms of the segment's equation that move its rows most, each with the other columns held still."""
    design = model.design
    coef = model.segments[k].equation.coef
    curved = {column for effect in model.effects for column in effect.columns}
    sentences = []
    for term in _strongest(np.abs(coef) * portrait.deviations[k], design, _MOST_EFFECTS):
        j = int(design.column[term])
        column = columns[j]
        step = 1.0
        if column.levels:
            level, reference = (level_text(column.levels[code]) for code in (design.level[term], design.reference[j]))
            cause = f"{column.name} = {level}, rather than {reference},"
        elif column.kind == "date":
            step = YEAR
            cause = f"Each year later in {column.name}"
        else:
            step = _readable_step(float(portrait.deviations[k, term]))
            cause = f"Each {step:,.15g} more in {column.name}"
        besides = ", besides its curve or table" if j in curved and column.kind != "date" else ""
        sentences.append(f"{cause} {_consequence(step * coef[term], model.link, subject)}{besides}.")
    return sentences


def _readable_step(deviation: float) -> float:
    """One unit, unless the column hardly spans one or spans hundreds."""
    if 0.2 <= deviation < 100:
        return 1.0
    return float(f"1e{math.floor(math.log10(deviation))}")


def _consequence(change: float, link: Link, subject: str) -> str:
    if link == IDENTITY:
        return f"{'raises' if change > 0 else 'lowers'} {subject} by {brief(abs(change))}"
    factor = float(LOG.inverse(np.array(change)))
    digits = min(max(3, 2 - math.floor(math.log10(abs(change)))), 12)
    return f"multiplies {subject if link == LOG else f'the odds of {subject}'} by {factor:.{digits}g}"
