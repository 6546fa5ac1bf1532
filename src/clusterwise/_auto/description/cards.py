"""A segment in words: a short name, and what sets it apart."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np

from clusterwise._auto.portrait import Portrait
from clusterwise._auto.readable import Readable
from clusterwise._data.design import Design
from clusterwise._data.schema import Column
from clusterwise._parts.conditions import Condition
from clusterwise._summary.rule_text import level_text, value_text
from clusterwise._summary.words import brief

_MOST_CONTRASTS = 3
_CLEAR_CONTRAST = 0.3  # standard deviations
_NO_SPREAD = 1e-9  # of a column's range: what rounding leaves of a deviation of 0
_MOST_LEVELS_IN_A_NAME = 2


def segment_names(model: Readable, portrait: Portrait, columns: list[Column]) -> list[str]:
    """Segments that "low", "middle" and "high" would not tell apart are named by their thresholds."""

    def name(k: int, is_precise: bool) -> str:
        segment = model.segments[k]
        only_values = _only_values(model.design, portrait, k, columns)
        others = ", or others" if segment.rule[1:] else ""
        return segment.name or _name(segment.rule[0], columns, only_values, is_precise) + others

    rough = [name(k, is_precise=False) for k in range(len(model.segments))]
    names = [name(k, is_precise=rough.count(own) > 1) for k, own in enumerate(rough)]
    return [own if names.count(own) == 1 else f"{own} ({names[: k + 1].count(own)})" for k, own in enumerate(names)]


def _only_values(design: Design, portrait: Portrait, k: int, columns: list[Column]) -> dict[int, float]:
    """The columns of numbers that have one value in all the segment's rows, as a flag does on one side of a rule."""
    values = {}
    for term, j in enumerate(design.column.tolist()):
        column = columns[j]
        is_whole_column = column.kind == "number" and not column.n_missing
        if is_whole_column and portrait.deviations[k, term] < _NO_SPREAD * (column.high - column.low):
            values[j] = float(portrait.means[k, term])
    return values


def _name(path: Sequence[Condition], columns: list[Column], only_values: dict[int, float], is_precise: bool) -> str:
    phrases = []
    for j in dict.fromkeys(condition.column for condition in path):
        if j in only_values:
            phrases.append(f"{columns[j].name} = {only_values[j]:.6g}")
        else:
            phrases.append(_phrase([each for each in path if each.column == j], columns[j], is_precise))
    return ", ".join(phrases) or "all rows"


def _phrase(conditions: list[Condition], column: Column, is_precise: bool) -> str:
    last = conditions[-1]
    if column.levels:
        is_inside = np.isin(np.arange(len(column.levels)), last.levels) == (last.operator == "in")
        inside = list(compress(column.levels, is_inside))
        outside = list(compress(column.levels, ~is_inside))
        if len(inside) <= _MOST_LEVELS_IN_A_NAME:
            return f"{column.name} {' or '.join(map(level_text, inside))}"
        if len(outside) <= _MOST_LEVELS_IN_A_NAME:
            return f"{column.name} not {' or '.join(map(level_text, outside))}"
        return f"{column.name} {level_text(inside[0])} and {len(inside) - 1} more"
    sides = {condition.operator[0] for condition in conditions} & {"<", ">"}
    if not sides:
        return f"{column.name} {last.operator}"
    if is_precise:
        ends = [
            f"{each.operator} {value_text(each.threshold, column)}" for each in conditions if each.operator[0] in sides
        ]
        return f"{column.name} {' and '.join(ends)}"
    low, middle, high = ("early", "middle", "late") if column.kind == "date" else ("low", "middle", "high")
    return f"{middle if len(sides) == 2 else low if '<' in sides else high} {column.name}"


def contrasts(model: Readable, portrait: Portrait, k: int, columns: list[Column]) -> list[str]:
    """The terms whose mean in the segment lies farthest from that of all rows, where the rule does not say as much."""
    design = model.design
    only_values = _only_values(design, portrait, k, columns)
    ruled = {condition.column for path in model.segments[k].rule for condition in path}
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
            own, of_all = (value_text(round(mean), column) for mean in pair) if column.kind == "date" else _apart(*pair)
            sentences.append(f"{column.name} averages {own}, against {of_all} overall.")
    return sentences


def _apart(first: float, second: float) -> tuple[str, str]:
    """With enough digits to show their difference."""
    if abs(first - second) > 0.1 * abs(second):
        return brief(first), brief(second)
    decimals = max(1 - math.floor(math.log10(abs(first - second))), 0)
    return f"{first:.{decimals}f}", f"{second:.{decimals}f}"


def _strongest(sizes: np.ndarray, design: Design, most: int) -> list[int]:
    by_column: dict[int, int] = {}
    for term in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
        by_column.setdefault(int(design.column[term]), term)
    return list(by_column.values())[:most]
