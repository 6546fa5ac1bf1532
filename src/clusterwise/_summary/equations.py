"""Equations in the user's own units and column names."""

import math
from typing import Any

import numpy as np

from clusterwise._data.calendar import YEAR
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
    equation: Linear, design: Design, columns: list[Column], target: str, spread: float, dates_in_years: bool = False
) -> dict[str, Any]:
    """The text has as many digits as it takes to reproduce the model's numbers.

    The `pieces` are that text's terms, with those of a column of many levels gathered into one. With
    `dates_in_years` the text counts a date from the New Year before its first value, while `coefficients` stay per day.
    """
    names = term_names(design, columns)
    columns = design.columns(columns)
    allowed = _ROUNDING_ALLOWED * spread
    intercept = float(equation.intercept)
    terms = []
    pieces: list[str] = []
    n_terms = np.bincount(design.column, equation.coef != 0)
    for term in np.flatnonzero(equation.coef):
        coef = float(equation.coef[term])
        column = columns[design.column[term]]
        name = names[term]
        reach = 1.0 if column.levels else max(abs(column.low), abs(column.high))
        reach = reach if np.isfinite(reach) else 10 * abs(design.fill[term]) + 10
        if dates_in_years and column.kind == "date":
            origin = np.datetime64(math.floor(column.low), "D").astype("datetime64[Y]").astype("datetime64[D]")
            intercept += coef * origin.astype(float)
            coef *= YEAR
            name = f"years({column.name} since {origin})"
            reach = (column.high - origin.astype(float)) / YEAR
        terms.append(f"{'-' if coef < 0 else '+'} {_rounded(abs(coef), reach, allowed)} * {name}")
        n_own = n_terms[design.column[term]]
        piece = terms[-1] if n_own <= _MOST_LEVELS else f"+ effect of {column.name} ({n_own:.0f} levels)"
        if piece not in pieces[-1:]:
            pieces.append(piece)
    start = f"{target} = {_rounded(intercept, 1.0, allowed)}"
    return {
        "name": target,
        "text": " ".join([start, *terms]),
        "pieces": [start, *pieces],
        "intercept": float(equation.intercept),
        "coefficients": {names[term]: float(equation.coef[term]) for term in np.flatnonzero(equation.coef)},
    }


def equations_of(cluster: dict[str, Any]) -> list[dict[str, Any]]:
    """A summarised cluster's equation for each target."""
    return [cluster["equation"]] if cluster.get("equation") else cluster.get("equations", [])


def _rounded(value: float, reach: float, allowed: float) -> str:
    size = abs(value) * reach
    needed = math.ceil(math.log10(size / allowed)) if size > 0 and allowed > 0 else 15
    digits = min(max(needed, _LEAST_DIGITS), 15)
    return f"{float(f'{value:.{digits}g}'):.15g}"
