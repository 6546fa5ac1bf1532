"""A straight-line program: named steps, each an expression of the inputs and of earlier steps.

An expression is a number, None for a missing value, or a tuple that starts with its operation. docs/export.md
lists the operations. Arithmetic on a missing value is missing, and a comparison with one is false.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Expression = Any


@dataclass
class Program:
    steps: dict[str, Expression] = field(default_factory=dict)
    outputs: dict[str, Expression] = field(default_factory=dict)

    def let(self, stem: str, expression: Expression) -> Expression:
        if not isinstance(expression, tuple) or expression[0] == "step":
            return expression
        name = f"{stem}_{len(self.steps)}"
        self.steps[name] = expression
        return "step", name

    def best(self, scores: Sequence[Expression]) -> Expression:
        """The position of the first of the largest scores."""
        branches = [
            (("all", *((">=", score, other) for other in scores[k + 1 :])), k) for k, score in enumerate(scores[:-1])
        ]
        return self.let("best", cases(branches, len(scores) - 1))

    def softmax(self, scores: Sequence[Expression]) -> list[Expression]:
        scores = [self.let("score", score) for score in scores]
        best = self.best(scores)
        top = self.let("top", cases([(("=", best, k), score) for k, score in enumerate(scores[:-1])], scores[-1]))
        return self.shares([("exp", clipped(("-", score, top), -700.0, None)) for score in scores])

    def shares(self, weights: Sequence[Expression]) -> list[Expression]:
        weights = [self.let("weight", weight) for weight in weights]
        whole = self.let("total", total(weights))
        return [self.let("share", ("/", weight, whole)) for weight in weights]


def total(parts: Sequence[Expression]) -> Expression:
    """In nested groups, as a long chain would pass the depth that a parser allows."""
    if len(parts) > 30:
        return total([total(parts[at : at + 30]) for at in range(0, len(parts), 30)])
    return ("+", *parts) if len(parts) > 1 else parts[0] if parts else 0.0


def cases(branches: Sequence[tuple[Expression, Expression]], otherwise: Expression) -> Expression:
    return ("cases", *(part for branch in branches for part in branch), otherwise) if branches else otherwise


def filled(value: Expression, fill: Expression) -> Expression:
    return "fill", value, fill


def clipped(value: Expression, low: float | None, high: float | None) -> Expression:
    limits = [((side, value, limit), limit) for side, limit in (("<", low), (">", high)) if limit is not None]
    return cases(limits, value)


def broken_line(value: Expression, x: Sequence[float], y: Sequence[float], gap: float) -> Expression:
    """Through the points (x, y), and flat beyond them."""
    pieces = [
        (("<", value, x[i + 1]), ("+", y[i], ("*", (y[i + 1] - y[i]) / (x[i + 1] - x[i]), ("-", value, x[i]))))
        for i in range(len(x) - 1)
    ]
    return cases([(("missing", value), gap), (("<", value, x[0]), y[0]), *pieces], y[-1])


def steps_in(expression: Expression) -> set[str]:
    if not isinstance(expression, tuple):
        return set()
    return {expression[1]} if expression[0] == "step" else set().union(*map(steps_in, expression[1:]))
