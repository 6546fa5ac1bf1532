"""A fit's results, from its model and the rows that it was given, and what was done with each column."""

from dataclasses import replace
from typing import Any

import numpy as np

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import mean_square
from clusterwise._core.words import count, listing
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import MISSING_LEVEL, UNUSED_WORD, Column, Schema
from clusterwise._data.zones import offset_text
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.conditions import Path
from clusterwise._parts.model import Model
from clusterwise._summary.results import ClusterFacts, ClusterRule, Results, Validation
from clusterwise._summary.rules import approximate_rules

_SUSPICIOUS_ERROR = 1e-12  # of the variance: no measured target is that exact
_CLEARLY_WORSE = 1.05  # less than this is within the noise of a thousand held-out rows


def describe_clustering(
    schema: Schema, rows: Rows, labels: Integers, n_clusters: int, design: Design | None
) -> Results:
    present = rows.weight > 0
    clusters = _clusters(schema.used, rows[present], labels[present], n_clusters)
    return Results(int(present.sum()), clusters, tuple(column_notes(schema, design)))


def describe_regression(
    model: Model, schema: Schema, rows: Rows, labels: Integers, targets: list[str], validation: Validation | None
) -> Results:
    notes: list[Note] = []
    present = rows.weight > 0
    if not present.all():
        rows = rows[present]
        labels = labels[present]
    # Where the inputs do not predict the cluster, no rule would be shown, so none is searched for.
    columns = schema.used if model.is_recognisable else []
    clusters = _clusters(columns, rows, labels, len(model.equations), model.rules)
    notes += model.notes()
    notes += _validation_notes(validation)
    notes += _bound_notes(model.bounds)
    notes += column_notes(schema, model.design, prints_dates=model.rules is not None)
    spreads = tuple(rows.Y.std(axis=0).tolist())
    return Results(len(rows), clusters, tuple(notes), tuple(targets), spreads, validation)


def absent_notes(rows: Rows) -> list[Note]:
    if rows.weight.all():
        return []
    counts = f"{(rows.weight == 0).sum():,} of {len(rows):,}"
    return [Note(f"Left out {counts} rows, which lack a target or have a weight of 0.")]


def with_held_out_errors(results: Results, unseen: Rows, actual: Floats, expected: Floats, labels: Integers) -> Results:
    """With each cluster's error, on the held-out rows that `labels` sends to it."""
    clusters = list(results.clusters)
    for k in np.unique(labels).tolist():
        weight = np.where(labels == k, unseen.weight, 0)
        clusters[k] = replace(
            clusters[k],
            unseen_mse=mean_square(actual - expected, weight),
            unseen_actual=float(np.average(actual, weights=weight)),
            unseen_expected=float(np.average(expected, weights=weight)),
        )
    return replace(results, clusters=tuple(clusters))


def _clusters(
    columns: list[Column], rows: Rows, labels: Integers, n_clusters: int, exact: list[tuple[Path, ...]] | None = None
) -> tuple[ClusterFacts, ...]:
    if exact is None:
        rules = approximate_rules(rows.X, labels, rows.weight, n_clusters, columns)
    else:
        rules = [ClusterRule(paths, agreement=1.0, precision=1.0, recall=1.0, helps=True) for paths in exact]
    return tuple(
        ClusterFacts(int((labels == k).sum()), float(rows.weight @ (labels == k)), rule) for k, rule in enumerate(rules)
    )


def _validation_notes(validation: Validation | None) -> list[Note]:
    if validation is None or not validation.variance.any():
        return []
    if figures := validation.censored:
        is_useless = figures["log_likelihood"] <= figures["null_log_likelihood"]
        return [Note("On held-out rows the model does no better than one without inputs.", "alarm")] * is_useless
    mse = validation.mse.mean()
    of_equations = mse if validation.equations_mse is None else validation.equations_mse.mean()
    baseline = validation.baseline_mse.mean()
    variance = validation.variance.mean()
    if validation.measures is not None:
        deviances = validation.measures.deviances
        mse, of_equations, baseline, variance = (deviances[name] for name in ("whole", "equations", "baseline", "null"))
    if baseline < _SUSPICIOUS_ERROR * variance:
        text = "One linear model is exact here: check that no input column is computed from the target."
    elif mse >= variance:
        text = "On held-out rows the model does no better than the target's mean."
    elif mse > _CLEARLY_WORSE * baseline:
        text = "On held-out rows one linear model did better than this one."
    elif mse > _CLEARLY_WORSE * of_equations:
        text = "On held-out rows the equations did better by themselves than with what is added to them."
    else:
        return []
    return [Note(text, "alarm")]


def _bound_notes(bounds: Bounds) -> list[Note]:
    sides = {"at or above": bounds.low, "at or below": bounds.high}
    limits = [f"{side} {float(f'{value:.6g}'):,.12g}" for side, value in sides.items() if value is not None]
    return [Note(f"Predictions are kept {' and '.join(limits)}.", "housekeeping")] if limits else []


def describe_columns(schema: Schema, design: Design | None) -> list[dict[str, Any]]:
    described: list[dict[str, Any]] = []
    position = {column.name: j for j, column in enumerate(schema.used)}
    for column in schema.columns:
        entry: dict[str, Any] = {"name": column.name, "kind": column.kind, "n_missing": column.n_missing}
        if words := [each.word for each in schema.extracts if each.source == column.name and each.word]:
            entry["words"] = [word for word in words if word != UNUSED_WORD]
            entry["kind"] = "text" if column.is_unique else column.kind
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
