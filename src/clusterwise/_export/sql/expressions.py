"""Expressions as SQL. Arithmetic and CASE are the same in every dialect."""

import sys
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Any

from clusterwise._export.program import Expression, Program, branches_of, cases, in_groups, total
from clusterwise._export.sql import spark
from clusterwise._export.sql.engines import Engine

_COMPARISONS = ("<", "<=", ">", ">=", "=")
_PRECEDENCE = {"any": 0, "all": 1, **dict.fromkeys(_COMPARISONS, 2), "+": 3, "-": 3, "*": 4, "/": 4}
_FUNCTIONS = {"fill": "COALESCE", "log": "LN", "^": "POWER"}
_LONGEST_LINE = 100


class Writer:
    """`names` has each step's column. A long CASE gets a line for each branch, unless it is within another."""

    def __init__(self, engine: Engine, names: Mapping[str, str]) -> None:
        self.engine = engine
        self.names = names
        self._depth = 0
        self._literal = cache(engine.literal)

    def number(self, value: float, is_compared: bool = False) -> str:
        """With an exponent, so that arithmetic does not take it for a decimal of limited digits."""
        text = repr(float(value))
        # A short decimal becomes the nearest double in every database.
        is_plain = not self.engine.has_double_literals or (is_compared and len(text) <= sys.float_info.dig)
        return text if is_plain or "e" in text else f"{text}e0"

    def __call__(self, expression: Expression) -> str:
        match expression:
            case None:
                return self.engine.as_double("NULL")
            case bool():
                return str(int(expression)) if self.engine.dialect == "tsql" else str(expression).upper()
            case int():
                return str(expression)
            case float():
                return self.number(expression)
            case str():
                return self._literal(expression)
            case ("step", name):
                return self.names[name]
            case ("missing" | "known" as test, value):
                return f"{self._operand(value, '=')} IS {'NULL' if test == 'missing' else 'NOT NULL'}"
            case ("in" | "not in" as test, level, []):
                return "1 = 0" if test == "in" else self(("known", level))
            case ("in" | "not in" as test, level, names):
                return f"{self(level)} {test.upper()} ({', '.join(map(self, names))})"
            case ("has", text, word):  # LIKE would need escapes, and follows the collation
                return f"REPLACE({self(text)}, {self(f' {word} ')}, '') <> {self(text)}"
            case ("table", level, values, otherwise):
                return self._case(list(values.items()), otherwise, level)
            case ("label", position, labels):
                return self._case(list(enumerate(labels)), None, position)
            case ("cases", *parts, otherwise):
                return self._case(list(branches_of(parts)), otherwise)
            case ("network", layers, *features):
                return spark.network(layers, list(map(self, features)))
            case ("trees", roots, *features):
                return spark.trees(roots, list(map(self, features)))
            case ("line", value, x, y):
                return self(_broken_line(value, x, y))
            case (sign, left, float(right)) if sign in _COMPARISONS:
                return f"{self._operand(left, sign)} {sign} {self.number(right, is_compared=True)}"
            case ("+", first, *others):
                addends = (self._operand(other, "+") for other in others)
                signed = (f"- {addend[1:]}" if addend.startswith("-") else f"+ {addend}" for addend in addends)
                return " ".join([self._operand(first, "+"), *signed])
            case ("all" | "any", only):
                return self(only)
        operation, *parts = expression
        if operation in _PRECEDENCE:
            sign = {"all": "AND", "any": "OR"}.get(operation, operation)
            return f" {sign} ".join(self._operand(part, operation) for part in parts)
        holes = ", ".join(f"{{{position}}}" for position in range(len(parts)))
        return self.engine.translated(f"{_FUNCTIONS.get(operation, operation.upper())}({holes})", *map(self, parts))

    def _operand(self, expression: Expression, operation: str) -> str:
        is_looser = isinstance(expression, tuple) and _PRECEDENCE.get(expression[0], 9) <= _PRECEDENCE[operation]
        return f"({self(expression)})" if is_looser else self(expression)

    def _case(self, branches: list[tuple[Any, Expression]], otherwise: Expression, subject: Expression = None) -> str:
        self._depth += 1
        parts = [f"WHEN {self(test)} THEN {self(value)}" for test, value in branches]
        if otherwise is not None:
            parts.append(f"ELSE {self(otherwise)}")
        start = "CASE" if subject is None else f"CASE {self(subject)}"
        self._depth -= 1
        if self._depth or sum(map(len, parts)) < _LONGEST_LINE:
            return " ".join([start, *parts, "END"])
        return "\n      ".join([start, *parts]) + "\n    END"


def _broken_line(value: Expression, x: list[float], y: list[float]) -> Expression:
    pieces = [
        (("<", value, x1), ("+", y0, ("*", (y1 - y0) / (x1 - x0), ("+", value, -x0))))
        for (x0, y0), (x1, y1) in pairwise(zip(x, y, strict=True))
        if x1 > x0
    ]
    return cases([(("<", value, x[0]), y[0]), *pieces, ((">=", value, x[-1]), y[-1])], None)


def in_arithmetic(program: Program) -> Program:
    """The same program, with its networks and trees written out as steps."""
    written = Program(dict(program.steps), program.outputs)
    order: dict[str, Expression] = {}
    for name, expression in program.steps.items():
        n_before = len(written.steps)
        if expression[0] == "network":
            expression = _network(expression[1], list(expression[2:]), written)
        elif expression[0] == "trees":
            trees = [_tree(tree, expression[2:]) for tree in expression[1]]
            expression = total([written.let("some trees", total(group)) for group in in_groups(trees)])
        order |= dict(list(written.steps.items())[n_before:])
        order[name] = expression
    return Program(order, program.outputs)


def _network(layers: list[Any], units: list[Expression], program: Program) -> Expression:
    def sums(layer: list[list[float]]) -> list[Expression]:
        return [total([own[-1], *(("*", *pair) for pair in zip(own, units, strict=False))]) for own in layer]

    for layer in layers[:-1]:
        inputs = [program.let("s", each) for each in sums(layer)]
        units = [
            program.let("u", ("*", 0.5, u, ("+", 1.0, ("/", u, ("sqrt", ("+", 1.0, ("*", u, u))))))) for u in inputs
        ]
    return sums(layers[-1])[0]


def _n_leaves(node: Any) -> int:
    return _n_leaves(node[2]) + _n_leaves(node[3]) if isinstance(node, list) else 1


def _tree(node: Any, features: tuple[Expression, ...]) -> Expression:
    """Only the smaller side of a split is nested, which keeps the depth within the ten that SQL Server allows."""
    branches = []
    while isinstance(node, list):
        feature, threshold, up_to, above = node
        sign, nested, node = ("<=", up_to, above) if _n_leaves(up_to) <= _n_leaves(above) else (">", above, up_to)
        branches.append(((sign, features[feature], threshold), _tree(nested, features)))
    return cases(branches, node)
