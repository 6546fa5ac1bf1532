"""Parallel work whose result does not depend on the number of workers."""

import functools
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_CELLS = 1_000_000  # 8 MB at a time, which stay in the cache

_lock = threading.Lock()
_thread = threading.local()
_blas_limits: list[Any] = []


class cached_property(functools.cached_property[Result]):
    """Without the lock of Python 3.11, which all instances share, so that threads would wait for each other."""

    def __init__(self, function: Callable[[Any], Result]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


@functools.cache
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


@dataclass
class _Job:
    """One call of `parallel_map`, and the one that it serves."""

    parent: "_Job | None"
    abandoned: bool = False


def stop_if_abandoned() -> None:
    """Ctrl-C reaches only the main thread, so long loops call this to end their own thread's work too."""
    job = getattr(_thread, "job", None)
    while job is not None:
        if job.abandoned:
            raise KeyboardInterrupt
        job = job.parent


def _call(function: Callable[[Item], Result], item: Item, job: _Job) -> Result:
    outer = getattr(_thread, "job", None)
    _thread.job = job
    try:
        stop_if_abandoned()
        with single_threaded_libraries():
            return function(item)
    finally:
        _thread.job = outer


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None, local: bool = False
) -> list[Result]:
    """Apply a function to each item, on threads or, unless `local`, on the joblib backend that the caller chose."""
    tasks = list(items)
    job = _Job(getattr(_thread, "job", None))
    # Two levels of threads fill the cores, and a third would only multiply them.
    if n_jobs == 1 or len(tasks) < 2 or (job.parent and job.parent.parent):
        return [function(item) for item in tasks]
    try:
        # scikit-learn swaps the warning filters and swaps them back, which on several threads leaves the wrong ones.
        with warnings.catch_warnings() if job.parent is None else nullcontext():
            if not local:
                return Parallel(n_jobs=n_jobs, prefer="threads")(delayed(_call)(function, item, job) for item in tasks)
            # joblib would poll for the results, which takes as long as a prediction of ten thousand rows.
            with parallel_config("threading"):  # or a Dask backend would count its cluster's cores
                pool = ThreadPoolExecutor(effective_n_jobs(n_jobs))
            try:
                return list(pool.map(lambda item: _call(function, item, job), tasks))
            finally:
                pool.shutdown(wait=False)
    finally:
        job.abandoned = True


def in_blocks(function: Callable[[Any], np.ndarray], rows: Any, width: int, n_jobs: int | None = 1) -> np.ndarray:
    """Apply a row-wise function that makes `width` numbers of each row, without holding those of all the rows."""
    size = max(BLOCK_CELLS // width, 1)
    starts = range(0, len(rows), size)
    with single_threaded_libraries():
        return np.concatenate(parallel_map(lambda at: function(rows[at : at + size]), starts, n_jobs, local=True))
