"""The options that belong to one method, and the estimator that they make."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal

from cyclopts import Parameter

import clusterwise
from clusterwise import InputError


@dataclass(frozen=True)
class MethodOptions:
    methods: ClassVar[tuple[str, ...]]

    @property
    def given(self) -> dict[str, Any]:
        defaults = asdict(type(self)())
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}


@Parameter(name="*", group="With --method auto")
@dataclass(frozen=True)
class AutoOptions(MethodOptions):
    methods: ClassVar = ("auto",)
    effort: Literal["quick", "normal", "thorough"] = "normal"
    """Trades time for accuracy."""
    correction: Literal["auto", "none"] = "auto"
    """With none, the equations are the whole model and no training row is stored."""


def build_estimator(method: str, n_clusters: int | range | str, options: Sequence[MethodOptions]) -> Any:
    given: dict[str, Any] = {}
    for group in options:
        if group.given and method not in group.methods:
            flag = next(iter(group.given)).replace("_", "-")
            raise InputError(f"--{flag} belongs to --method {' or '.join(group.methods)}, not to {method}.")
        given |= group.given
    if method == "cplr":
        return clusterwise.PreclusteredRegressor(
            None if n_clusters == "auto" else clusterwise.BayesianClustering(n_clusters)
        )
    if "correction" in given:
        given["correction"] = None
    return clusterwise.AutoClusterwiseRegressor(n_clusters, **given)
