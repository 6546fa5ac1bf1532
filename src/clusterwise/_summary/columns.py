"""What was done with each input column."""

from typing import Any

from clusterwise._core.notes import Note
from clusterwise._core.words import count, listing
from clusterwise._data.design import Design
from clusterwise._data.schema import MISSING_LEVEL, UNUSED_WORD, Schema
from clusterwise._data.zones import offset_text


def describe_columns(schema: Schema, design: Design | None) -> list[dict[str, Any]]:
    described: list[dict[str, Any]] = []
    position = {column.name: j for j, column in enumerate(schema.used)}
    for column in schema.columns:
        entry: dict[str, Any] = {"name": column.name, "kind": column.kind, "n_missing": column.n_missing}
        if words := [each.word for each in schema.extracts if each.source == column.name and each.word]:
            entry |= {
                "words": [word for word in words if word != UNUSED_WORD],
                "kind": "text" if column.is_unique else column.kind,
            }
        if column.kind == "nominal":
            entry["levels"] = list(column.levels)
        elif column.kind != "unused":
            entry["range"] = [column.low, column.high]
            if design is not None and position[column.name] in design.column:
                entry["fill"] = float(design.fill[design.column == position[column.name]][0])
        described.append(entry)
    return described


def column_notes(schema: Schema, design: Design | None, prints_dates: bool = False) -> list[Note]:
    """A model that `prints_dates` as such need not say how it counts them."""
    notes = [column.note for column in schema.columns if column.note and not (prints_dates and column.kind == "date")]
    for column in schema.columns:
        if column.was_number:
            notes.append(f"The numbers in column {column.name!r} are read as dates, YYYYMMDD.")
        elif column.utc_offset:
            notes.append(f"The times in column {column.name!r} are counted at UTC{offset_text(column.utc_offset)}.")
    of_unused = {column.note for column in schema.columns if column.is_unique and column not in schema.inputs}
    incomplete = [entry for entry in describe_columns(schema, design) if entry["n_missing"]]
    for entry in incomplete[:3]:
        treatment = "their rows are kept"
        if "levels" in entry:
            treatment = f"they count as {'one more' if MISSING_LEVEL in entry['levels'] else 'an average'} level"
        if "fill" in entry:
            treatment = f"any slope uses its mean, {entry['fill']:.6g}, in their place"
        notes.append(f"Column {entry['name']!r} has {count(entry['n_missing'], 'missing value')}; {treatment}.")
    if incomplete[3:]:
        notes.append(f"Values are also missing in {listing(entry['name'] for entry in incomplete[3:])}.")
    return [Note(text, "caveat" if text in of_unused else "housekeeping") for text in notes]
