"""The errors and the warning that the package raises."""

from collections.abc import Callable, Mapping
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_MOST_FAULTS = 20  # about a screenful; further columns are only named


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the remedy."""


class ModelFileError(InputError):
    """A model cannot be written to a file or read from one."""


class ClusterwiseWarning(UserWarning):
    """The result stands, but something about the input deserves a look."""


def all_or_faults(readers: Mapping[_Key, Callable[[], _Value]]) -> dict[_Key, _Value]:
    """Call each column's reader, or raise one error with every fault, so that one round of mending is enough."""
    results = {}
    faults = {}
    for name, read in readers.items():
        try:
            results[name] = read()
        except InputError as fault:
            faults[name] = str(fault)
    if not faults:
        return results
    sentences = list(dict.fromkeys(list(faults.values())[:_MOST_FAULTS]))
    if others := list(faults)[_MOST_FAULTS:]:
        sentences.append(f"Also at fault: {', '.join(map(repr, others))}.")
    raise InputError(" ".join(sentences))
