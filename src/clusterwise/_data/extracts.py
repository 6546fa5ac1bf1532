"""Feature extraction: the words of names, and the weekday and hour of dates."""

from dataclasses import replace

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats
from clusterwise._data.calendar import WEEKDAYS, calendar_parts
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL, Column, Extract, Schema
from clusterwise._data.words import common_words

_MOST_WORDS = 300  # in all


def with_extracts(schema: Schema, rows: Rows, frame: Frame) -> tuple[Schema, Rows]:
    """They become further columns of X. The target is not used."""
    present = rows.weight > 0
    columns = list(schema.columns)
    words: list[Extract] = []
    for position, column in enumerate(schema.columns):
        if column.kind == "nominal" or column.is_unique:
            text = frame.cells(position).as_text()[present]
            found = common_words(text, LEAST_POOL)[: _MOST_WORDS - len(words)]
            words += [_word(column, word) for word in found]
            if found and column.is_unique:
                note = f"Column {column.name!r} has a new value in nearly every row, so only its common words count."
                columns[position] = replace(column, note=note, n_missing=int((text == "").sum()))
    cycles = [
        _cycle(column, part)
        for column, days in zip(schema.used, rows.X.T, strict=True)
        if column.kind == "date"
        for part in calendar_parts(days[present])
        if part != "day_of_year"
    ]
    taken = {column.name for column in columns}
    extracts = tuple(each for each in (*words, *cycles) if each.name not in taken)
    if not extracts:
        return schema, rows
    schema = replace(schema, columns=tuple(columns), extracts=extracts)
    X = np.column_stack([rows.X, *schema.extracted(frame, rows.X)])
    return schema, replace(rows, X=X, n_levels=schema.n_levels)


def _word(column: Column, word: str) -> Extract:
    return Extract(f'[{column.name} has "{word}"]', "number", high=1.0, source=column.name, part="word", word=word)


def _cycle(column: Column, part: str) -> Extract:
    if part == "weekday":
        return Extract(f"weekday({column.name})", "nominal", WEEKDAYS, source=column.name, part="weekday")
    return Extract(f"hour({column.name})", "number", high=23.0, source=column.name, part="hour")


def by_origin(columns: list[Column], values: Floats) -> tuple[list[str], Floats]:
    """The table's columns, and for each the sum of the `values` (n, columns) of all that is read from it."""
    positions, names = pd.factorize(pd.Series([column.origin for column in columns], dtype=object))
    totals = np.zeros((len(names), len(values)))
    np.add.at(totals, positions, values.T)
    return list(names), totals.T
