"""How the records of each released format become those of the next, and at last today's objects."""

from collections.abc import Callable
from functools import partial
from typing import Any

from clusterwise._storage.migrations import from_1_to_2, from_2_to_3, from_3_to_4
from clusterwise._storage.records import Record, Steps

FORMAT_VERSION = 4


def restored(stored: Any, version: int) -> Any:
    """Today's objects, from the records that a file of this version holds."""
    migrations = {1: from_1_to_2.STEPS, 2: from_2_to_3.STEPS, 3: from_3_to_4.STEPS}
    for older in range(version, FORMAT_VERSION):
        stored = _mapped(stored, partial(_migrated, migrations[older]))
    return _mapped(stored, Record.build)


def _migrated(steps: Steps, record: Record) -> Record:
    step = steps.get(record.tag, steps["estimator"] if record.tag[0].isupper() else None)
    return record if step is None else step(record)


def _mapped(value: Any, function: Callable[[Record], Any]) -> Any:
    """Apply a function to every record, the inner ones first."""
    if isinstance(value, Record):
        return function(Record(value.tag, _mapped(value.values, function)))
    if isinstance(value, dict):
        return {key: _mapped(item, function) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_mapped(item, function) for item in value)
    return value
