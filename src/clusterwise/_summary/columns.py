"""What was done with each input column."""

from typing import Any

import numpy as np

from clusterwise._core.notes import Note
from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats
from clusterwise._core.words import count, listing
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._data.wild import beyond, tame_limits


def describe_columns(schema: Schema, design: Design | None) -> list[dict[str, Any]]:
    described: list[dict[str, Any]] = []
    position = {column.name: j for j, column in enumerate(schema.used)}
    for column in schema.columns:
        entry: dict[str, Any] = {"name": column.name, "kind": column.kind, "n_missing": column.n_missing}
        if column.kind == "nominal":
            entry["levels"] = list(column.levels)
        elif column.kind != "unused":
            entry["range"] = [column.low, column.high]
            if design is not None and position[column.name] in design.column:
                entry["fill"] = float(design.fill[design.column == position[column.name]][0])
        described.append(entry)
    return described


def column_notes(schema: Schema, design: Design | None) -> list[Note]:
    notes = [column.note for column in schema.columns if column.note]
    gappy = [entry for entry in describe_columns(schema, design) if entry["n_missing"]]
    for entry in gappy[:3]:
        treatment = "they count as one more level" if entry["kind"] == "nominal" else "their rows are kept"
        if "fill" in entry:
            treatment = f"the equations use its mean, {entry['fill']:.6g}, in their place"
        notes.append(f"Column {entry['name']!r} has {count(entry['n_missing'], 'missing value')}; {treatment}.")
    if gappy[3:]:
        notes.append(f"Values are also missing in {listing(entry['name'] for entry in gappy[3:])}.")
    return [Note(text) for text in notes]


def wild_notes(rows: Rows, schema: Schema, targets: list[str], ends: Floats | None = None) -> list[Note]:
    """Of the user's own rows or, where they are only a sample, of the `ends` of all the inputs and targets."""
    present = rows.weight > 0
    cells = np.hstack([rows.X, rows.Y]) if targets else rows.X
    limits = tame_limits(cells[present])
    if ends is None:
        wild = beyond(cells, limits) & present[:, None]
    else:
        cells = ends[:, : cells.shape[1]]
        wild = beyond(cells, limits)
    wild[:, np.flatnonzero(schema.n_levels)] = False
    names = [*(column.name for column in schema.used), *targets]
    found = []
    for j in np.flatnonzero(wild.any(axis=0))[:3]:
        row = np.argmax(wild[:, j])
        where = f" in row {row_number(row)}" if ends is None else ""
        found.append(f"{names[j]!r} has {cells[row, j]:g}{where}")
    if not found:
        return []
    return [Note(f"Far from the rest of their columns, so check them: {'; '.join(found)}.")]
