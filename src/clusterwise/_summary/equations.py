"""Equations in the user's own units and column names."""

import math
from typing import Any

import numpy as np

from clusterwise._data.design import Design
from clusterwise._data.schema import Column
from clusterwise._parts.linear import Linear
from clusterwise._summary.rule_text import level_text

_LEAST_DIGITS = 4
_MOST_LEVELS = 12
_ROUNDING_ALLOWED = 1e-4  # per term, as a share of the target's standard deviation


def term_names(design: Design, columns: list[Column]) -> list[str]:
    """A number by its column's name, a date as days(name), and a level as [name = level]."""
    names = []
    columns = design.columns(columns)
    for j, level in zip(design.column, design.level, strict=True):
        column = columns[j]
        if level >= 0:
            names.append(f"[{column.name} = {level_text(column.levels[level])}]")
        else:
            names.append(f"days({column.name})" if column.kind == "date" else column.name)
    return names


def describe_equation(
    equation: Linear, design: Design, columns: list[Column], target: str, spread: float
) -> dict[str, Any]:
    """The text has as many digits as it takes to reproduce the model's numbers.

    The `pieces` are that text's terms, with those of a column of many levels gathered into one.
    """
    names = term_names(design, columns)
    columns = design.columns(columns)
    allowed = _ROUNDING_ALLOWED * spread
    whole = [f"{target} = {_rounded(equation.intercept, 1.0, allowed)}"]
    pieces = whole.copy()
    coefficients = {}
    n_terms = np.bincount(design.column, equation.coef != 0)
    for term in np.flatnonzero(equation.coef):
        coef = float(equation.coef[term])
        j = design.column[term]
        reach = 1.0 if columns[j].levels else max(abs(columns[j].low), abs(columns[j].high))
        reach = reach if np.isfinite(reach) else 10 * abs(design.fill[term]) + 10
        whole.append(f"{'-' if coef < 0 else '+'} {_rounded(abs(coef), reach, allowed)} * {names[term]}")
        piece = whole[-1] if n_terms[j] <= _MOST_LEVELS else f"+ effect of {columns[j].name} ({n_terms[j]:.0f} levels)"
        pieces += [piece] * (piece != pieces[-1])
        coefficients[names[term]] = coef
    return {
        "name": target,
        "text": " ".join(whole),
        "pieces": pieces,
        "intercept": float(equation.intercept),
        "coefficients": coefficients,
    }


def equations_of(cluster: dict[str, Any]) -> list[dict[str, Any]]:
    """A summarised cluster's equation for each target."""
    return [cluster["equation"]] if cluster.get("equation") else cluster.get("equations", [])


def _rounded(value: float, reach: float, allowed: float) -> str:
    size = abs(value) * reach
    needed = math.ceil(math.log10(size / allowed)) if size > 0 and allowed > 0 else 15
    digits = min(max(needed, _LEAST_DIGITS), 15)
    return f"{float(f'{value:.{digits}g}'):.15g}"
