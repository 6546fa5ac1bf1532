"""The inputs, and linear functions of a design's terms, as steps of a program."""

from functools import cache

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.design import Design
from clusterwise._data.schema import MISSING_LEVEL, Column
from clusterwise._data.trees import Tree, operands
from clusterwise._export.program import Expression, Program, cases, filled, total
from clusterwise._parts.linear import Linear


def _spellings(levels: tuple[str, ...]) -> dict[str, int]:
    """A database may hold the level 007 as 7 or 7.0, and True as true or 1."""
    codes = {level: code for code, level in enumerate(levels) if level != MISSING_LEVEL}
    for level, code in list(codes.items()):
        whole = level.removesuffix(".0")
        others = [str(int(whole)), f"{int(whole)}.0"] if whole.removeprefix("-").isdecimal() and len(whole) < 16 else []
        for other in {"True": ["true", "1"], "False": ["false", "0"]}.get(level, others):
            codes.setdefault(other, code)
    return codes


class ExportedTerms:
    """With `strict`, a missing number makes the result missing."""

    def __init__(self, program: Program, columns: list[Column], strict: bool = False) -> None:
        self.program = program
        self.columns = columns
        self.strict = strict
        self.value = cache(self._value)
        self._centred: dict[tuple[Expression, float], Expression] = {}

    def _value(self, j: int) -> Expression:
        """A number, or a level's position."""
        column = self.columns[j]
        if column.kind != "nominal":
            value = self.program.let("input", (column.kind, column.name))
            return self.program.let("input", cases([(("=", value, code), None) for code in column.gap_codes], value))
        gap = column.levels.index(MISSING_LEVEL) if MISSING_LEVEL in column.levels else None
        return self.program.let("input", ("level", column.name, _spellings(column.levels), gap))

    def formula(self, tree: Tree) -> Expression:
        if tree[0] in ("number", "name"):
            return tree[1] if tree[0] == "number" else self.value(tree[1])
        if tree[0] == "level":
            return cases([(("missing", self.value(tree[1])), None), (("=", self.value(tree[1]), tree[2]), 1.0)], 0.0)
        inside = [self.formula(operand) for operand in operands(tree)]
        if tree[0] == "pieces":
            return self._pieces(tree[1], tree[2], self.program.let("operand", inside[0]))
        match tree[1] if tree[0] == "call" else tree[0]:
            case "I":
                return inside[0]
            case "<" | "==" as sign:
                left, right = (self.program.let("operand", side) for side in inside)
                return cases([(("missing", ("+", left, right)), None), ((sign[0], left, right), 1.0)], 0.0)
            case "negative":
                return "-", 0.0, inside[0]
            case "log1p":
                return "log", ("+", 1.0, inside[0])
            case "log2" | "log10" as name:
                return "/", ("log", inside[0]), float(np.log(int(name[3:])))
            case name:
                return name, *inside

    @staticmethod
    def _pieces(breaks: tuple[float, ...], polynomials: tuple[tuple[float, ...], ...], x: Expression) -> Expression:
        values = []
        for start, coefficients in zip(breaks, polynomials, strict=True):
            value: Expression = coefficients[0]
            for coefficient in coefficients[1:]:
                value = "+", ("*", value, ("-", x, start)), coefficient
            values.append(value)
        return cases([(("<", x, end), value) for end, value in zip(breaks[1:], values, strict=False)], values[-1])

    def table(self, j: int, values: Floats, otherwise: float) -> Expression:
        return "table", self.value(j), [float(value) for value in values], float(otherwise)

    def linear(self, equation: Linear, design: Design) -> Expression:
        """About the terms' means, so that a missing number and an unknown level add nothing."""
        parts: list[Expression] = [float(equation.predict(design.fill))]
        for j in np.unique(design.column[equation.coef != 0]).tolist():
            own = np.flatnonzero(design.column == j)
            if j not in design.known:
                parts.append(
                    ("*", float(equation.coef[own[0]]), self._from_mean(j, design, float(design.fill[own[0]])))
                )
                continue
            effects = np.zeros(len(self.columns[j].levels))
            effects[design.level[own]] = equation.coef[own]
            effects[design.known[j]] -= equation.coef[own] @ design.fill[own]
            parts.append(self.table(j, effects, 0.0))
        return total(parts)

    def _from_mean(self, j: int, design: Design, mean: float) -> Expression:
        if self.strict:
            return "-", self.value(j), mean
        if (j, mean) not in self._centred:
            value = self.value(j) if j < len(self.columns) else self.formula(design.derived[j - len(self.columns)].tree)
            self._centred[j, mean] = self.program.let("term", filled(("-", value, mean), 0.0))
        return self._centred[j, mean]
