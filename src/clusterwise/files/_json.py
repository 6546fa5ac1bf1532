"""JSON lines, or a JSON array of records, as cells."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from clusterwise.exceptions import InputError


def read_json(text: str) -> pd.DataFrame:
    """A key that a record lacks is a missing value."""
    records = _parsed(text, 1) if text.lstrip().startswith("[") else list(_lines(text))
    if not all(isinstance(record, dict) for record in records):
        raise InputError("It is neither a JSON array of records nor one record on each line; save it as one of those.")
    if len(records) == 1 and all(isinstance(value, dict | list) for value in records[0].values()):
        raise InputError("It holds one JSON object and no array of records; save the rows as one, or as JSON lines.")
    cells = pd.DataFrame([dict(_flat(record)) for record in records], dtype=object)
    return cells.where(cells.notna(), None)


def _lines(text: str) -> Iterator[Any]:
    return (_parsed(line, number) for number, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip())


def _parsed(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(f"Line {line} is not valid in a JSON array of records or in JSON lines; correct it.") from None


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A nested record gives columns such as address.town, and a list stays JSON text."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value
