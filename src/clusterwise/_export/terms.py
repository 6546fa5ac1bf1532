"""The inputs, and linear functions of a design's terms, as steps of a program."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.calendar import FIRST_WEEKDAY, HOUR_SLACK, YEAR, Cycle
from clusterwise._data.cleaning import Cleaning
from clusterwise._data.design import Design
from clusterwise._data.missing_values import named_numbers
from clusterwise._data.outliers import OutlyingValues
from clusterwise._data.schema import MAX_MAGNITUDE, Column, Extract
from clusterwise._data.trees import Tree, operands
from clusterwise._export.cells import days_of, level_reader, number_reader, word_forms
from clusterwise._export.program import Expression, Program, broken_line, cases, filled, flag, total
from clusterwise._parts.features import LevelFeature, MissingFlag, NumberFeature
from clusterwise._parts.linear import Linear

_MOST_EXPONENT = float(np.log(MAX_MAGNITUDE))


class ExportedTerms:
    """With `strict`, a missing number makes the result missing."""

    def __init__(self, program: Program, columns: list[Column], cleaning: Cleaning, strict: bool = False) -> None:
        self.program = program
        self.columns = columns
        self.cleaning = cleaning
        self.strict = strict
        self.cell = cache(self._cell)
        self.value = cache(self._value)
        self._text = cache(self._text_of)
        self._derived: dict[str, Expression] = {}

    def _cell(self, j: int) -> Expression:
        """A number, or a level's name."""
        column = self.columns[j]
        stem = f"input {column.name}"
        if isinstance(column, Extract):
            return self._extract(column)
        if column.kind == "nominal":
            cell = self.program.let(stem, level_reader(column, self.cleaning.rare_levels.get(j, ())))
        else:
            wild = self.cleaning.inputs.get(j, OutlyingValues())
            is_date = column.kind == "date"
            codes = [*wild.codes, *named_numbers(column.missing, is_date).tolist()]
            cell = (
                days_of(self.program, column, codes)
                if is_date
                else self.program.let(stem, number_reader(column, codes))
            )
            fences = [(side, cell, fence) for side, fence in (("<", wild.low), (">", wild.high)) if np.isfinite(fence)]
            cell = self.program.let(stem, cases([(beyond, None) for beyond in fences], cell))
        if self.strict:
            self.program.faults.append(("missing", cell))
        return cell

    def _extract(self, column: Extract) -> Expression:
        if column.part != "word":
            return self.place_in(column.part, [each.name for each in self.columns].index(column.source))
        first, *others = (("has", self._text(column.source), form) for form in word_forms(column.word))
        return self.program.let(column.name, flag(("any", first, *others) if others else first))

    def _text_of(self, name: str) -> Expression:
        own = [each for each in self.columns if isinstance(each, Extract) and each.source == name]
        words = [form for each in own if not each.is_unused for form in word_forms(each.word)]
        return self.program.let(f"text of {name}", ("text", name, words))

    def place_in(self, cycle: Cycle, j: int) -> Expression:
        days = self.cell(j)
        number, period = {
            "day_of_year": (days, YEAR),
            "weekday": (("+", ("floor", days), float(FIRST_WEEKDAY)), 7.0),
            "hour": (("floor", ("+", ("*", days, 24.0), HOUR_SLACK)), 24.0),
        }[cycle]
        remainder = "-", number, ("*", period, ("floor", ("/", number, period)))
        return self.program.let(f"{cycle} of {self.columns[j].name}", remainder)

    def _value(self, j: int) -> Expression:
        """A number, or a level's position."""
        column = self.columns[j]
        if column.kind != "nominal":
            return self.cell(j)
        positions = {level: float(code) for code, level in enumerate(column.levels)}
        return self.program.let(f"code of {column.name}", ("table", self.cell(j), positions, None))

    def names(self, j: int, codes: Iterable[float]) -> list[str]:
        return [self.columns[j].levels[int(code)] for code in codes]

    def formula(self, tree: Tree) -> Expression:
        if tree[0] in ("number", "name"):
            return float(tree[1]) if tree[0] == "number" else self.value(tree[1])
        if tree[0] == "level":
            return cases([(("missing", self.value(tree[1])), None), (("=", self.value(tree[1]), tree[2]), 1.0)], 0.0)
        inside = [self.program.let("operand", self.formula(operand)) for operand in operands(tree)]
        if tree[0] == "pieces":
            return self._pieces(tree[1], tree[2], inside[0])
        return self._applied(tree[1] if tree[0] == "call" else tree[0], *inside)

    def _applied(self, function: str, x: Expression, y: Expression = None) -> Expression:
        unless = self.program.unless
        match function:
            case "I":
                return x
            case "<" | "==":
                return cases([(("missing", ("+", x, y)), None), ((function[0], x, y), 1.0)], 0.0)
            case "negative":
                return "-", 0.0, x
            case "log":
                return unless(("<=", x, 0.0), ("log", x))
            case "log1p":
                return self._applied("log", ("+", 1.0, x))
            case "log2" | "log10":
                return "/", self._applied("log", x), float(np.log(int(function[3:])))
            case "sqrt":
                return unless(("<", x, 0.0), ("sqrt", x))
            case "exp":
                return unless((">", x, _MOST_EXPONENT), cases([(("<", x, -_MOST_EXPONENT), 0.0)], ("exp", x)))
            case "/":
                return unless(("=", y, 0.0), ("/", x, y))
            case "^":
                is_complex = "all", ("<", x, 0.0), ("<", ("floor", y), y)
                is_infinite = "all", ("=", x, 0.0), ("<", y, 0.0)
                # Python takes any number to the power 0, and 1 to any power, for 1, even a missing one.
                return cases([(("missing", ("+", x, y)), None)], unless(("any", is_complex, is_infinite), ("^", x, y)))
        return (function, x) if y is None else (function, x, y)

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
        """`values` has one for each level, and `otherwise` is for an unknown level."""
        pairs = zip(self.columns[j].levels, values.tolist(), strict=True)
        listed = {level: value for level, value in pairs if value != otherwise}
        return ("table", self.cell(j), listed, float(otherwise)) if listed else float(otherwise)

    def feature(self, part: NumberFeature | MissingFlag | LevelFeature) -> Expression:
        if isinstance(part, LevelFeature):
            return self.table(part.column, part.table[:-1], part.table[-1])
        if isinstance(part, MissingFlag):
            return "-", flag(("missing", self.value(part.column))), part.share
        return broken_line(self.value(part.column), part.knots, part.heights, part.fill)

    def linear(self, equation: Linear, design: Design) -> Expression:
        """As it is printed. A missing number takes its mean, and an unknown level the mean effect."""
        parts: list[Expression] = [float(equation.intercept)]
        for j in np.unique(design.column[equation.coef != 0]).tolist():
            own = np.flatnonzero(design.column == j)
            coef = equation.coef[own]
            if j in design.known:
                average = float(coef @ design.fill[own])
                effects = np.full(len(self.columns[j].levels), average)
                effects[design.known[j]] = 0
                effects[design.level[own]] = coef
                parts.append(self.table(j, effects, average))
            else:
                parts.append(("*", float(coef[0]), filled(self._number(j, design), float(design.fill[own[0]]))))
        return total(parts)

    def _number(self, j: int, design: Design) -> Expression:
        if j < len(self.columns):
            return self.value(j)
        derived = design.derived[j - len(self.columns)]
        if derived.name not in self._derived:
            self._derived[derived.name] = self.program.let(f"term {derived.name}", self.formula(derived.tree))
        return self._derived[derived.name]
