"""EM steps for parameters in an array: one that never falls, and one that is accelerated."""

import numpy as np

from clusterwise._parts.em import Point, Problem, plain_step, point_at

_HALVINGS = 12
_LONGEST_LEAP = 200.0


def rising_step(problem: Problem, point: Point) -> list[Point]:
    """For parameters in an array, whose M-step is one Newton step and so may overshoot."""
    parameters = problem.maximise(point.statistics)
    for _ in range(_HALVINGS):
        reached = point_at(problem, parameters)
        if reached.objective >= point.objective - 1e-13 * abs(point.objective):
            return [reached]
        parameters = (parameters + point.parameters) / 2
    return [point]


def accelerated_step(problem: Problem, point: Point, negligible: float = 0.0) -> list[Point]:
    """SQUAREM (Varadhan and Roland): leap along the curve of two steps, and keep the leap only if it gains."""
    (first,) = rising_step(problem, point)
    if first.objective - point.objective < negligible:
        return [first]
    change = first.parameters - point.parameters
    bend = problem.maximise(first.statistics) - first.parameters - change
    length = min(np.linalg.norm(change) / (np.linalg.norm(bend) + 1e-300), _LONGEST_LEAP)
    for leap in (length, length**0.5):
        if leap > 1.2:
            (landed,) = plain_step(problem, point_at(problem, point.parameters + 2 * leap * change + leap**2 * bend))
            if landed.objective >= first.objective:
                return [first, first, landed]
    return [first, *rising_step(problem, first)]
