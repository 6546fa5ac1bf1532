"""Checks of the estimators' arguments."""

import numbers
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from clusterwise._core.words import count, nearest_names
from clusterwise.exceptions import InputError

MAX_CLUSTERS = 1000  # so that an endless range is refused, not listed


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def whole(name: str, value: Any, least: int) -> int:
    if not _is_whole(value) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def nonnegative(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"{name} must be a number of at least 0, not {value!r}.")
    return float(value)


def share(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as 0.9, not {value!r}.")
    return float(value)


def shares(name: str, value: Any) -> np.ndarray:
    """One or several."""
    several = np.ndim(value) == 1
    return np.array([share(name, each) for each in (value if several and len(value) else [value])])


def one_of(name: str, value: Any, options: Collection[Any]) -> Any:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def candidates(value: Any, automatic: Sequence[Any], check: Callable[[Any], Any]) -> list[Any]:
    """The values to choose among: those for "auto", or one value or several, each of them checked."""
    if is_auto(value):
        return list(automatic)
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return [check(each) for each in (list(islice(value, MAX_CLUSTERS)) if several else []) or [value]]


def columns(role: str, given: Any, names: list[str], may_be_term: Callable[[str], bool] = lambda _: False) -> list[str]:
    """The names of one column or several, each given by name or by position."""
    if isinstance(given, slice):
        return names[given]
    items = (
        [] if given is None else list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    )
    for at, item in enumerate(items):
        items[at] = item = names[item] if _is_whole(item) and -len(names) <= item < len(names) else item
        if not isinstance(item, str):
            raise InputError(f"{role} must list columns by name or by position, but has {item!r}.")
        if item not in names and not may_be_term(item):
            raise InputError(f"There is no column {item!r}; {nearest_names(item, names)}")
    return [str(item) for item in items]


def component_counts(n_components: Any) -> list[int] | None:
    """None stands for "auto"."""
    return sorted(set(candidates(n_components, (), lambda value: whole("n_components", value, 1)))) or None


def cluster_counts(
    n_clusters: Any, most_by_default: int, n_rows: int, rows_each: int, n_groups: int | None = None
) -> list[int]:
    """The numbers of clusters to choose among, less those that the rows cannot carry."""
    if is_auto(n_clusters):
        n_clusters = range(1, most_by_default + 1)
    asked = n_clusters if isinstance(n_clusters, Iterable) else [n_clusters]
    counts = list(islice(asked, MAX_CLUSTERS + 1))
    if not counts or not all(_is_whole(k) and k >= 1 for k in counts):
        raise InputError(f"n_clusters must be 'auto', a positive whole number or a range of them, not {n_clusters!r}.")
    most = min(max(n_rows // rows_each, 1), n_groups or MAX_CLUSTERS, MAX_CLUSTERS)
    if min(counts) > most:
        grouped = "" if n_groups is None else f" in {count(n_groups, 'group')}"
        raise InputError(
            f"{count(n_rows, 'distinct row')} (n_samples={n_rows}){grouped} cannot carry {min(counts)} clusters; "
            f"the largest number that works is {most}."
        )
    return sorted({int(k) for k in counts if k <= most})


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    elif isinstance(random_state, np.random.Generator):
        random_state = random_state.integers(2**31)
    elif random_state is not None:
        whole("random_state", random_state, 0)
    return np.random.default_rng(random_state)
