"""Keeping the printed model true where rare levels are predicted as unknown ones."""

from dataclasses import replace

import numpy as np

from clusterwise._auto.readable.model import Readable
from clusterwise._parts.linear import Linear


def named_levels(model: Readable, j: int) -> set[int]:
    """The levels of column j that a rule or a table names, or that an equation measures the others from."""
    conditions = [each for paths in model.rules for path in paths for each in path if each.column == j]
    named = {level for condition in conditions for level in condition.levels}
    if any(segment.equation.coef[model.design.column == j].any() for segment in model.segments):
        named.add(int(model.design.reference[j]))
    is_tabled = any(j in effect.columns for effect in model.effects)
    return named | set(model.design.known[j].tolist()) if is_tabled else named


def with_average_effects(model: Readable, j: int, levels: list[int]) -> Readable:
    """With the mean effect of the column's other levels for each of these, which is what an unknown level gets."""
    design = model.design
    is_rare = (design.column == j) & np.isin(design.level, levels)
    is_other = (design.column == j) & ~is_rare
    segments = []
    for segment in model.segments:
        coef = segment.equation.coef.copy()
        coef[is_rare] = design.fill[is_other] @ coef[is_other] / (1 - design.fill[is_rare].sum())
        segments.append(replace(segment, equation=Linear(coef, segment.equation.intercept)))
    return replace(model, segments=tuple(segments))
