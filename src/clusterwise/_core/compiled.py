"""How kernels are compiled, and the arithmetic that they share."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache

from clusterwise._core.types import Floats

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
# A kernel holds its own copy of those that it calls, optimised once more and so with sums in another order. From the
# cache it runs that copy, but when freshly compiled it runs the original. Inlining leaves no call to resolve.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH, "forceinline": True}


@cache
def _say_why_it_is_slow() -> None:
    logging.getLogger("clusterwise").info("Compiling, which only a first run needs")


@cache
def _hash_of_kernels(package: Path = Path(__file__).parents[1]) -> str:
    """Of every source file that names this module, which includes this one."""
    sources = (path.read_bytes() for path in sorted(package.rglob("*.py")))
    return hashlib.sha256(b"".join(source for source in sources if b"clusterwise._core.compiled" in source)).hexdigest()


class _DispensableCache(FunctionCache):
    """A full disk or a damaged file costs a compilation, and not the fit."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba checks only the function's own file, but the machine code also holds the kernels that it calls.
        self._cache_file._source_stamp = (self._cache_file._source_stamp, _hash_of_kernels())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            if (loaded := super().load_overload(sig, target_context)) is None:
                _say_why_it_is_slow()
            return loaded
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # saving reads the index again, which may still be damaged
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, and keep the machine code on disk."""
    compiled: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # numba found no folder that it may write to
        compiled._cache = _DispensableCache(function)  # as cache=True does, which takes no class of ours
    return compiled


@kernel
def exp_nonpositive(x: float) -> float:
    """exp(x) for x <= 0, to 1e-13 relative and without a library call, so that loops vectorise.

    Below -200 it returns exp(-200), which keeps later products clear of the slow subnormal numbers.
    """
    x = x if x > -200.0 else -200.0
    power = np.floor(x * 1.4426950408889634 + 0.5)
    r = x - power * 0.6931471805599453
    series = 1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800))
    series = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * series)))
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * series))))
    # Processors convert to 32 bits several numbers at a time, but to 64 bits only one.
    return series * np.int64((np.int64(np.int32(power)) + 1023) << 52).view(np.float64)


@kernel
def log_positive(x: float) -> float:
    """log(x) for a finite x above 1e-307, to rounding and without a library call, so that loops vectorise."""
    bits = np.float64(x).view(np.int64)
    power = (bits - 0x3FE6A09E667F3BCD) >> 52  # the bits of the root of 1/2, so that what is left lies near 1
    left = np.int64(bits - (power << 52)).view(np.float64)
    s = (left - 1.0) / (left + 1.0)
    t = s * s
    series = 1 / 11 + t * (1 / 13 + t * (1 / 15 + t * (1 / 17 + t * (1 / 19))))
    series = 1.0 + t * (1 / 3 + t * (1 / 5 + t * (1 / 7 + t * (1 / 9 + t * series))))
    return np.int32(power) * 0.6931471805599453 + 2.0 * s * series


@kernel
def weighted_posteriors(scores: Floats, weight: Floats) -> float:
    """Turn log joint densities (K, n) into posteriors times `weight` (n,), in place.

    Returns the weighted log-likelihood.
    """
    n_classes, n = scores.shape
    top = scores[0].copy()
    total = np.zeros(n)
    for k in range(1, n_classes):
        for i in range(n):
            top[i] = scores[k, i] if scores[k, i] > top[i] else top[i]
    for k in range(n_classes):
        for i in range(n):
            share = exp_nonpositive(scores[k, i] - top[i])
            scores[k, i] = share
            total[i] += share
    log_likelihood = 0.0
    for i in range(n):
        log_likelihood += weight[i] * (top[i] + log_positive(total[i]))
    for i in range(n):
        total[i] = weight[i] / total[i]
    for k in range(n_classes):
        for i in range(n):
            scores[k, i] *= total[i]
    return log_likelihood


@kernel
def invert(matrix: np.ndarray) -> None:
    """Gauss-Jordan elimination in place, which needs no pivoting for a positive definite matrix."""
    m = len(matrix)
    pivot_row = np.empty(m, matrix.dtype)
    for k in range(m):
        scale = np.float32(1) / matrix[k, k]
        for j in range(m):
            pivot_row[j] = matrix[k, j] * scale
        for i in range(m):
            row = matrix[i]
            factor = row[k]
            for j in range(m):
                row[j] -= factor * pivot_row[j]
            row[k] = -factor * scale
        for j in range(m):
            matrix[k, j] = pivot_row[j]
        matrix[k, k] = scale
