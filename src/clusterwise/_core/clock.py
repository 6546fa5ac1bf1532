"""The clock for time limits. It stands still while a kernel is compiled or loaded."""

import threading
import time

from numba.core import event


class _Pauses(event.Listener):
    """Pauses overlap, as a kernel compiles those that it calls, and other threads wait for it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth = 0
        self._since = 0.0
        self._total = 0.0

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            if not self._depth:
                self._since = time.monotonic()
            self._depth += 1

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self._total += time.monotonic() - self._since

    def now(self) -> float:
        with self._lock:
            return (self._since if self._depth else time.monotonic()) - self._total


_PAUSES = _Pauses()
event.register("numba:compiler_lock", _PAUSES)


def now() -> float:
    """Seconds from an arbitrary origin."""
    return _PAUSES.now()
