"""Reasoning about conditions by trying them on one value of every kind that they can tell apart."""

from collections.abc import Iterable

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.schema import Column
from clusterwise._parts.conditions import Condition


def probes_for(conditions: Iterable[Condition], columns: list[Column]) -> Floats:
    """(n, p): each column's values on their own, followed by gaps."""
    values: list[list[float]] = [[] for _ in columns]
    for condition in conditions:
        at = condition.threshold
        levels = range(len(columns[condition.column].levels))
        values[condition.column] += levels or [np.nextafter(at, -np.inf), at, np.nextafter(at, np.inf)]
    distinct = [np.unique(own) for own in values]
    probes = np.full((max(map(len, distinct)) + 1, len(columns)), np.nan)
    for j, own in enumerate(distinct):
        probes[: len(own), j] = own
    return probes
