"""The one EM loop. A problem supplies its two steps."""

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from clusterwise._core.parallel import stop_if_abandoned

Parameters = TypeVar("Parameters")
Statistics = TypeVar("Statistics")


class Problem(Protocol[Parameters, Statistics]):
    def expect(self, parameters: Parameters) -> tuple[float, Statistics]:
        """The objective, and sums over the rows that are all that the next step needs."""

    def maximise(self, statistics: Statistics) -> Parameters: ...


@dataclass(frozen=True)
class Run(Generic[Parameters, Statistics]):
    """The `statistics` and the last entry of `history` belong to `parameters`."""

    parameters: Parameters
    statistics: Statistics
    history: list[float]
    converged: bool


def run_em(
    problem: Problem[Parameters, Statistics], parameters: Parameters, max_iter: int, least_gain: float
) -> Run[Parameters, Statistics]:
    """Alternate the steps until an iteration changes the objective by less than `least_gain`."""
    objective, statistics = problem.expect(parameters)
    history = [objective]
    for _ in range(max_iter):
        stop_if_abandoned()
        parameters = problem.maximise(statistics)
        objective, statistics = problem.expect(parameters)
        history.append(objective)
        if abs(objective - history[-2]) < least_gain:
            return Run(parameters, statistics, history, converged=True)
    return Run(parameters, statistics, history, converged=False)
