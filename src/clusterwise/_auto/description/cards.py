"""A segment in words: a short name, what sets it apart, and its main effects."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from clusterwise._auto.portrait import Portrait
from clusterwise._auto.readable.model import Readable
from clusterwise._data.calendar import YEAR
from clusterwise._data.design import Design
from clusterwise._data.schema import Column
from clusterwise._parts.conditions import Condition
from clusterwise._parts.links import IDENTITY, LOG, Link
from clusterwise._summary.rule_text import level_text, value_text
from clusterwise._summary.words import brief, factor_text

_MOST_CONTRASTS = 3
_CLEAR_CONTRAST = 0.3  # standard deviations
_NO_SPREAD = 1e-9  # of a column's range: what rounding leaves of a deviation of 0
_MOST_EFFECTS = 4
_MOST_LEVELS_IN_A_NAME = 2


def segment_names(model: Readable, portrait: Portrait, columns: list[Column]) -> list[str]:
    names = [
        segment.name or _name(segment.paths[0], columns, _only_values(model.design, portrait, k, columns))
        for k, segment in enumerate(model.segments)
    ]
    n_alike = Counter(names)
    return [name if n_alike[name] == 1 else f"{name} ({names[: k + 1].count(name)})" for k, name in enumerate(names)]


def _only_values(design: Design, portrait: Portrait, k: int, columns: list[Column]) -> dict[int, float]:
    """The columns of numbers that have one value in all the segment's rows, as a flag does on one side of a rule."""
    values = {}
    for term, j in enumerate(design.column.tolist()):
        column = columns[j]
        is_whole_column = column.kind == "number" and not column.n_missing
        if is_whole_column and portrait.deviations[k, term] < _NO_SPREAD * (column.high - column.low):
            values[j] = float(portrait.means[k, term])
    return values


def _name(path: Sequence[Condition], columns: list[Column], only_values: dict[int, float]) -> str:
    phrases = []
    for j in dict.fromkeys(condition.column for condition in path):
        if j in only_values:
            phrases.append(f"{columns[j].name} = {only_values[j]:.6g}")
        else:
            phrases.append(_phrase([each for each in path if each.column == j], columns[j]))
    return ", ".join(phrases) or "all rows"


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


def contrasts(model: Readable, portrait: Portrait, k: int, columns: list[Column]) -> list[str]:
    """The terms whose mean in the segment lies farthest from that of all rows, where the rule does not say as much."""
    design = model.design
    only_values = _only_values(design, portrait, k, columns)
    ruled = {condition.column for path in model.segments[k].paths for condition in path}
    told_by_rule = [j for j in ruled if columns[j].levels or j in only_values]
    means = portrait.means[k]
    overall = np.sqrt(np.mean(portrait.deviations**2 + (portrait.means - design.fill) ** 2, axis=0))
    overall = np.where(design.level < 0, overall, 0.5)
    sizes = np.divide(np.abs(means - design.fill), overall, out=np.zeros(len(design)), where=overall > 0)
    sizes[(sizes < _CLEAR_CONTRAST) | np.isin(design.column, told_by_rule)] = 0
    sentences = []
    for term in _strongest(sizes, design, _MOST_CONTRASTS):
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
    return f"multiplies {subject if link == LOG else f'the odds of {subject}'} by {factor_text(factor)}"
