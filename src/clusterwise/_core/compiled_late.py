"""Kernels for predicting, which must not make a command that predicts a few rows wait for numba."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

MANY_ROWS = 1000  # fewer are not worth the half second that numba takes to load


def is_loaded() -> bool:
    return "numba" in sys.modules


def is_worth_compiling(n_rows: int) -> bool:
    return n_rows >= MANY_ROWS or is_loaded()


@cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    from clusterwise._core.compiled import kernel

    return kernel(function)
