"""The format versions, and the way from an old record to today's object."""

from collections.abc import Callable
from typing import Any

from clusterwise._storage.entries import ENTRIES
from clusterwise._storage.migrations import from_1_to_2, from_2_to_3, from_3_to_4
from clusterwise._storage.records import Record, Steps, released_names

FORMAT_VERSION = 4
NAMES = {version: released_names(version) for version in range(1, FORMAT_VERSION)}
NAMES[FORMAT_VERSION] = {tag: entry.names for tag, entry in ENTRIES.items()}
_MIGRATIONS = {1: from_1_to_2.STEPS, 2: from_2_to_3.STEPS, 3: from_3_to_4.STEPS}  # each leads to the next version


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
