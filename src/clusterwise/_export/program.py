"""A straight-line program: named steps, each an expression of the inputs and of earlier steps.

An expression is a number, None for a missing value, or a tuple that starts with its operation. Lists, dictionaries and
text within one are data. docs/export.md lists the operations. Arithmetic on a missing value is missing, and a
comparison with one is false.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from clusterwise._parts.links import CLOGLOG, IDENTITY, INVERSE, LOG, LOG_RANGE, LOGIT, Link
from clusterwise.exceptions import InputError

Expression = Any

READERS = ("number", "hours", "date", "level", "text")
_LONGEST_STEM = 40  # so that no database cuts a step's name
_LONGEST_SUM = 30  # a long chain would pass the depth that a parser allows
# PostgreSQL fails on overflow and underflow. Two probabilities of exp(-200) times the least mean do not underflow.
_MOST_LOG_ODDS = 200.0


@dataclass
class Program:
    """A row that meets any of the `faults` gets no outputs: the model would refuse it, or the steps cannot read it."""

    steps: dict[str, Expression] = field(default_factory=dict)
    outputs: dict[str, Expression] = field(default_factory=dict)
    faults: list[Expression] = field(default_factory=list)
    _uses_of_stem: Counter[str] = field(default_factory=Counter)

    def let(self, stem: str, expression: Expression) -> Expression:
        """Name a step. The stem may be the user's text, of which only plain letters and digits remain."""
        if not isinstance(expression, tuple) or expression[0] == "step":
            return expression
        stem = re.sub("[^a-z0-9]+", "_", stem.lower())[:_LONGEST_STEM].strip("_")
        name = stem
        while name in self.steps:
            self._uses_of_stem[stem] += 1
            name = f"{stem}_{self._uses_of_stem[stem]}"
        self.steps[name] = expression
        return "step", name

    def unless(self, fault: Expression, value: Expression) -> Expression:
        """A value that is undefined where `fault` holds, and is not computed there."""
        self.faults.append(fault)
        return cases([(fault, None)], value)

    def finish(self, outputs: dict[str, Expression]) -> None:
        """Set the outputs, and drop the steps that they do not need."""
        if self.faults:
            n_faults = self.let("faults", total([flag(fault) for fault in self.faults]))
            outputs = {name: cases([(("=", n_faults, 0), value)], None) for name, value in outputs.items()}
        self.outputs = outputs
        needed = steps_in(*outputs.values())
        for name, expression in reversed(self.steps.items()):
            if name in needed:
                needed |= steps_in(expression)
        self.steps = {name: expression for name, expression in self.steps.items() if name in needed}

    def best(self, scores: Sequence[Expression]) -> Expression:
        """The position of the first of the largest scores."""
        branches = [
            (("all", *((">=", score, other) for other in scores[k + 1 :])), k) for k, score in enumerate(scores[:-1])
        ]
        return self.let("best", cases(branches, len(scores) - 1))

    def softmax(self, scores: Sequence[Expression]) -> list[Expression]:
        scores = [self.let("score", score) for score in scores]
        top = self.let("top", picked(self.best(scores), scores))
        logs = [("-", score, top) for score in scores]
        return self.shares([cases([(("<", log, -_MOST_LOG_ODDS), 0.0)], ("exp", log)) for log in logs])

    def shares(self, weights: Sequence[Expression]) -> list[Expression]:
        weights = [self.let("weight", weight) for weight in weights]
        whole = self.let("total", total(weights))
        return [self.let("share", ("/", weight, whole)) for weight in weights]


def in_groups(parts: Sequence[Expression]) -> list[Sequence[Expression]]:
    return [parts[at : at + _LONGEST_SUM] for at in range(0, len(parts), _LONGEST_SUM)]


def total(parts: Sequence[Expression]) -> Expression:
    parts = [part for part in parts if part != 0]
    if len(parts) > _LONGEST_SUM:
        return total([total(group) for group in in_groups(parts)])
    return ("+", *parts) if len(parts) > 1 else parts[0] if parts else 0.0


def cases(branches: Sequence[tuple[Expression, Expression]], otherwise: Expression) -> Expression:
    return ("cases", *(part for branch in branches for part in branch), otherwise) if branches else otherwise


def branches_of(parts: Sequence[Expression]) -> Iterable[tuple[Expression, Expression]]:
    return zip(parts[::2], parts[1::2], strict=True)


def picked(position: Expression, values: Sequence[Expression]) -> Expression:
    if all(value == values[0] for value in values):
        return values[0]
    return cases([(("=", position, k), value) for k, value in enumerate(values[:-1])], values[-1])


def flag(condition: Expression, value: float = 1.0) -> Expression:
    return cases([(condition, value)], 0.0)


def filled(value: Expression, fill: Expression) -> Expression:
    return "fill", value, fill


def clipped(value: Expression, low: float | None, high: float | None) -> Expression:
    limits = [(side, limit) for side, limit in (("<", low), (">", high)) if limit is not None and math.isfinite(limit)]
    return cases([((side, value, float(limit)), float(limit)) for side, limit in limits], value)


def broken_line(value: Expression, x: Iterable[float], y: Iterable[float], if_missing: float) -> Expression:
    """Through the points (x, y), and flat beyond them."""
    return filled(("line", value, list(map(float, x)), list(map(float, y))), float(if_missing))


def steps_in(*expressions: Expression) -> set[str]:
    found = set()
    pending = list(expressions)
    while pending:
        match pending.pop():
            case tuple(("step", name)):
                found.add(name)
            case tuple(parts):
                pending += parts[1:]
    return found


def inverse(link: Link, score: Expression, program: Program) -> Expression:
    """The mean that a linear predictor gives under a link."""
    if link == IDENTITY:
        return score
    score = program.let("score", score)
    if link == INVERSE:
        return program.unless(("=", score, 0.0), ("/", 1.0, score))
    if link == LOG:
        return "exp", clipped(score, *LOG_RANGE)
    if link == LOGIT:
        return "/", 1.0, ("+", 1.0, ("exp", ("-", 0.0, clipped(score, -_MOST_LOG_ODDS, _MOST_LOG_ODDS))))
    if link == CLOGLOG:
        return "-", 1.0, inverse(LOG, ("-", 0.0, inverse(LOG, score, program)), program)
    raise InputError(f"The {link.name} link needs the normal distribution function, so it cannot be exported.")


def indicators(cluster: Expression, n_clusters: int) -> list[Expression]:
    return [flag(("=", cluster, k)) for k in range(n_clusters)]
