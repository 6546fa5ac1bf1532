"""Small pieces of wording for messages and notes."""

import difflib
from collections.abc import Iterable, Sequence


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def listing(items: Iterable[object], most: int = 5) -> str:
    """'a', 'b' and 3 more."""
    shown = [repr(item) for item in items]
    if len(shown) > most:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def nearest_names(name: str, names: Sequence[str]) -> str:
    """A clause that offers the names most like `name`, or the first few where none is."""
    by_folded = {other.casefold(): other for other in names}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=3, cutoff=0.6)
    if close:
        return f"did you mean {' or '.join(repr(by_folded[match]) for match in close)}?"
    return f"the columns are {listing(names, 12)}."
