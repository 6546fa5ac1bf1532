"""Messages name a row as the user counts it, also where the code sees only a piece or a sample of the table."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from clusterwise._core.types import Integers

_places: ContextVar[range | Integers | None] = ContextVar("places", default=None)


@contextmanager
def rows_at(places: range | Integers | None) -> Iterator[None]:
    """The rows at hand lie at these places of the whole table, counted from 0."""
    token = _places.set(places)
    try:
        yield
    finally:
        _places.reset(token)


def row_number(position: Any) -> int:
    places = _places.get()
    return int(position if places is None else places[position]) + 1
