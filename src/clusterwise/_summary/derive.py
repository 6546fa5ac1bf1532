"""The summary as plain data, derived from a fit's results and its model."""

from typing import Any

from clusterwise._data.design import Design
from clusterwise._data.schema import Schema
from clusterwise._parts.model import Model
from clusterwise._summary.columns import describe_columns
from clusterwise._summary.equations import describe_equation
from clusterwise._summary.results import Results, Validation
from clusterwise._summary.rule_text import describe_rule


def summarise(results: Results, schema: Schema, design: Design | None) -> dict[str, Any]:
    """What every method's summary has."""
    total = sum(cluster.size for cluster in results.clusters)
    clusters = [
        {
            "cluster": number,
            "n_rows": cluster.n_rows,
            "size": int(cluster.size) if cluster.size % 1 == 0 else cluster.size,
            "share": cluster.size / total,
            "rule": describe_rule(cluster.rule, schema.used),
        }
        for number, cluster in enumerate(results.clusters)
    ]
    summary = {
        "n_rows": results.n_rows,
        "n_clusters": len(clusters),
        "clusters": clusters,
        "columns": describe_columns(schema, design),
        "notes": [note.text for note in results.notes],
        "assurances": [note.text for note in results.notes if note.kind == "assurance"],
    }
    if results.n_sample_rows is not None:
        summary["n_sample_rows"] = results.n_sample_rows
    return summary


def summarise_regression(results: Results, schema: Schema, model: Model) -> dict[str, Any]:
    summary = summarise(results, schema, model.design)
    described = zip(summary["clusters"], results.clusters, _equations(results, schema, model), strict=True)
    for cluster, facts, equations in described:
        if len(equations) > 1:
            cluster["equations"] = equations
        else:
            cluster["equation"] = equations[0] if equations else None
        cluster.update(model.cluster_details(cluster["cluster"]))
        cluster["unseen_mse"] = facts.unseen_mse
    return {
        "target": ", ".join(results.targets),
        "targets": list(results.targets),
        "validation": None if results.validation is None else _validation(results.validation),
        "bounds": [model.bounds.low, model.bounds.high],
        **summary,
        **model.details(),
    }


def _equations(results: Results, schema: Schema, model: Model) -> list[list[dict[str, Any]]]:
    """By cluster, then by target."""
    names = model.equation_names(list(results.targets))
    in_target_units = names == list(results.targets)
    spreads = results.target_spreads if in_target_units else [1.0] * len(names)
    by_cluster = []
    for equation in model.equations:
        parts = [] if equation is None else zip(equation.by_target(), names, spreads, strict=True)
        described = [describe_equation(part, model.design, schema.used, name, spread) for part, name, spread in parts]
        for number, each in enumerate(described):
            offsets = [f"+ {offset}" for offset in model.offset_names(number)]
            each["text"] = " ".join([each["text"], *offsets])
            each["pieces"] += offsets
        by_cluster.append(described)
    return by_cluster


def _validation(validation: Validation) -> dict[str, Any]:
    errors = {
        "mse": validation.mse,
        "equations_mse": validation.equations_mse,
        "baseline_mse": validation.baseline_mse,
        "variance": validation.variance,
    }
    figures: dict[str, Any] = {"scheme": validation.scheme, "n_rows": validation.n_rows}
    for name, values in errors.items():
        figures[name] = None if values is None else float(values.mean())
    if len(validation.mse) > 1:
        figures["by_target"] = {name: values.tolist() for name, values in errors.items() if values is not None}
    return figures | {kind: _validation(errors) for kind, errors in validation.novel.items()}
