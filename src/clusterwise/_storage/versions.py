"""The format versions, and the way from an old record to today's object."""

from collections.abc import Callable
from typing import Any

from clusterwise._storage import format_1, format_2, format_3, from_1_to_2
from clusterwise._storage.records import Record, Steps

FORMAT_VERSION = 3
ENTRIES = format_3.ENTRIES
NAMES: dict[int, dict[str, set[str]]] = {
    1: {tag: set(names.split()) for tag, names in format_1.NAMES.items()},
    2: {tag: set(names.split()) for tag, names in format_2.NAMES.items()},
    3: {tag: entry.names for tag, entry in ENTRIES.items()},
}
# For each version but the last: how a record with each changed tag becomes one of the next version.
_MIGRATIONS: dict[int, Steps] = {1: from_1_to_2.STEPS, 2: format_3.FROM_FORMAT_2}


def restored(stored: Any, version: int) -> Any:
    """Today's objects, from the records that a file of this version holds."""
    for older in range(version, FORMAT_VERSION):
        stored = _migrated(stored, _MIGRATIONS[older])
    return _mapped(stored, lambda record: ENTRIES[record.tag].build(record))


def _migrated(stored: Any, steps: Steps) -> Any:
    return _mapped(stored, lambda record: steps[record.tag](record) if record.tag in steps else record)


def _mapped(value: Any, function: Callable[[Record], Any]) -> Any:
    """Apply a function to every record, the inner ones first."""
    if isinstance(value, Record):
        return function(Record(value.tag, _mapped(value.values, function)))
    if isinstance(value, dict):
        return {key: _mapped(item, function) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_mapped(item, function) for item in value)
    return value
