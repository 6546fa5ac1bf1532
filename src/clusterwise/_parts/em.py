"""The one EM loop. A problem supplies its two steps."""

import itertools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from clusterwise._core.parallel import stop_if_abandoned

Parameters = TypeVar("Parameters")
Statistics = TypeVar("Statistics")


class Problem(Protocol[Parameters, Statistics]):
    def expect(self, parameters: Parameters) -> tuple[float, Statistics]:
        """The objective, and sums over the rows that are all that the next step needs."""

    def maximise(self, statistics: Statistics) -> Parameters: ...


@dataclass(frozen=True)
class Run(Generic[Parameters, Statistics]):
    """The `statistics` and the `objective` belong to `parameters`."""

    parameters: Parameters
    statistics: Statistics
    objective: float
    history: list[float]
    converged: bool


class Point(NamedTuple):
    parameters: Any
    objective: float
    statistics: Any


Step = Callable[[Problem, Point], list[Point]]


def point_at(problem: Problem, parameters: Any) -> Point:
    return Point(parameters, *problem.expect(parameters))


def plain_step(problem: Problem, point: Point) -> list[Point]:
    return [point_at(problem, problem.maximise(point.statistics))]


def reported(step: Step) -> Step:
    """For steps that take long enough to be worth a line of progress."""
    numbers = itertools.count(1)

    def reporting(problem: Problem, point: Point) -> list[Point]:
        logging.getLogger("clusterwise").info(f"Refining on all rows, step {next(numbers)}")
        return step(problem, point)

    return reporting


def run_em(
    problem: Problem[Parameters, Statistics],
    parameters: Parameters,
    max_iter: int,
    least_gain: float,
    step: Step = plain_step,
    keep_best: bool = False,
) -> Run[Parameters, Statistics]:
    """Take steps until one changes the objective by less than `least_gain`. A run that wanders can `keep_best`."""
    kept = point = point_at(problem, parameters)
    history = [point.objective]
    converged = False
    while len(history) <= max_iter and not converged:
        stop_if_abandoned()
        passed = step(problem, point)[: max_iter + 1 - len(history)]
        converged = abs(passed[-1].objective - point.objective) < least_gain
        point = passed[-1]
        history += [each.objective for each in passed]
        kept = kept if keep_best and kept.objective > point.objective else point
    return Run(kept.parameters, kept.statistics, kept.objective, history, converged)
