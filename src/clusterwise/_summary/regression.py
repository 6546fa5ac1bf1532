"""The summary of a regression, as plain data."""

from itertools import product
from typing import Any

from clusterwise._core.types import Integers
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._models.model import Model
from clusterwise._selection.bounds import Bounds
from clusterwise._summary.columns import column_notes, describe_columns
from clusterwise._summary.equations import describe_equation
from clusterwise._summary.rules import describe_clusters

_SUSPICIOUS_ERROR = 1e-12


def summarise_regression(
    model: Model,
    schema: Schema,
    rows: Rows,
    labels: Integers,
    targets: list[str],
    validation: dict[str, Any] | None,
) -> dict[str, Any]:
    present = rows.weight > 0
    rows, labels = (rows, labels) if present.all() else (rows[present], labels[present])
    equations = model.equations
    clusters = describe_clusters(rows.X, labels, rows.weight, len(equations), schema.used)
    names = model.equation_names(targets)
    spreads = rows.Y.std(axis=0).tolist() if names == targets else [1.0] * len(names)
    for cluster, equation in zip(clusters, equations, strict=True):
        parts = zip(equation.by_target(), names, spreads, strict=True) if equation else []
        described = [describe_equation(part, model.design, schema.used, name, spread) for part, name, spread in parts]
        for each, offset in product(described, model.offset_names()):
            each |= {"text": f"{each['text']} + {offset}", "pieces": [*each["pieces"], f"+ {offset}"]}
        cluster.update({"equations": described} if len(described) > 1 else {"equation": next(iter(described), None)})
        cluster.update(model.cluster_details(cluster["cluster"]))
    details = dict(model.details())
    if not (details.get("recognition") or {"recognisable": True})["recognisable"]:
        for cluster in clusters:
            cluster["rule"]["helps"] = False
    notes = details.pop("notes", []) + _validation_notes(validation) + _bound_notes(model.bounds)
    if n_absent := int((~present).sum()):
        notes.insert(0, f"Left out {n_absent:,} of {len(present):,} rows, which lack a target or have a weight of 0.")
    return {
        "target": ", ".join(targets),
        "targets": targets,
        "n_rows": len(rows),
        "n_clusters": len(clusters),
        "validation": validation,
        "clusters": clusters,
        "bounds": [model.bounds.low, model.bounds.high],
        **details,
        "columns": describe_columns(schema, model.design),
        "notes": notes + column_notes(schema, model.design),
    }


def _validation_notes(validation: dict[str, Any] | None) -> list[str]:
    if validation is None or validation["variance"] == 0:
        return []
    if validation["baseline_mse"] < _SUSPICIOUS_ERROR * validation["variance"]:
        return ["One linear model is exact here: check that no input column is computed from the target."]
    if validation["mse"] >= validation["variance"]:
        return ["On unseen rows the model does no better than the target's mean."]
    if validation["mse"] > 1.05 * validation["baseline_mse"]:
        return ["On unseen rows one linear model did better than this one."]
    return []


def _bound_notes(bounds: Bounds) -> list[str]:
    sides = {"at or above": bounds.low, "at or below": bounds.high}
    limits = [f"{side} {value:.6g}" for side, value in sides.items() if value is not None]
    return [f"Predictions are kept {' and '.join(limits)}."] if limits else []
