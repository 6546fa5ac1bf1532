"""Parallel work whose result does not depend on the number of workers."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_lock = threading.Lock()
_blas_limits: list[Any] = []


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    """Keep BLAS and OpenMP to one thread: our own workers fill the cores, and sums keep their order."""
    # The BLAS limit is global, so only the last thread to leave lifts it. OpenMP's is per thread.
    with _lock:
        _blas_limits.append(None if _blas_limits else _controller().select(user_api="blas").limit(limits=1))
    try:
        with _controller().select(user_api="openmp").limit(limits=1):
            yield
    finally:
        with _lock:
            limit = _blas_limits.pop()
            if limit is not None:
                limit.restore_original_limits()


def _call(function: Callable[[Item], Result], item: Item) -> Result:
    with single_threaded_libraries():
        return function(item)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None) -> list[Result]:
    """Apply a function to each item, on threads unless the caller has chosen another joblib backend."""
    tasks = list(items)
    if n_jobs == 1 or len(tasks) < 2:
        return [function(item) for item in tasks]
    return Parallel(n_jobs=n_jobs, prefer="threads")(delayed(_call)(function, item) for item in tasks)
