"""The summary as plain data, derived from a fit's results and its model."""

from typing import Any, get_args

from clusterwise._core.notes import Kind
from clusterwise._data.design import Design
from clusterwise._data.schema import Schema
from clusterwise._parts.loss import LOG_LOSS, lift
from clusterwise._parts.model import Model
from clusterwise._summary.describe import describe_columns
from clusterwise._summary.equations import describe_equation
from clusterwise._summary.results import Measures, Results, Validation
from clusterwise._summary.rule_text import describe_rule


def summarise(results: Results, schema: Schema, design: Design | None, has_exact_rules: bool = False) -> dict[str, Any]:
    """What every method's summary has."""
    total = sum(cluster.size for cluster in results.clusters)
    clusters = [
        {
            "cluster": number,
            "n_rows": cluster.n_rows,
            "size": int(cluster.size) if cluster.size % 1 == 0 else cluster.size,
            "share": cluster.size / total,
            "rule": describe_rule(cluster.rule, schema.used, has_exact_rules),
        }
        for number, cluster in enumerate(results.clusters)
    ]
    notes = sorted(results.notes, key=lambda note: get_args(Kind).index(note.kind))
    summary = {
        "n_rows": results.n_rows,
        "n_clusters": len(clusters),
        "clusters": clusters,
        "columns": describe_columns(schema, design),
        "notes": [note.text for note in notes],
        "alarms": [note.text for note in notes if note.kind == "alarm"],
        "assurances": [note.text for note in notes if note.kind == "assurance"],
        "housekeeping": [note.text for note in notes if note.kind == "housekeeping"],
    }
    if results.n_sample_rows is not None:
        summary["n_sample_rows"] = results.n_sample_rows
    return summary


def summarise_regression(results: Results, schema: Schema, model: Model) -> dict[str, Any]:
    summary = summarise(results, schema, model.design, model.rules is not None)
    described = zip(summary["clusters"], results.clusters, _equations(results, schema, model), strict=True)
    for cluster, facts, equations in described:
        if len(equations) > 1:
            cluster["equations"] = equations
        else:
            cluster["equation"] = equations[0] if equations else None
        cluster.update(model.cluster_details(cluster["cluster"]))
        cluster["unseen_mse"] = facts.unseen_mse
        if facts.unseen_actual is not None:
            cluster["unseen_actual"] = facts.unseen_actual
            cluster["unseen_expected"] = facts.unseen_expected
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
    errors = {name: getattr(validation, name) for name in ("mse", "equations_mse", "baseline_mse", "variance")}
    figures: dict[str, Any] = {"scheme": validation.scheme, "n_rows": validation.n_rows}
    for name, values in errors.items():
        figures[name] = None if values is None else float(values.mean())
    if len(validation.mse) > 1 and validation.measures is None:
        figures["by_target"] = {name: values.tolist() for name, values in errors.items() if values is not None}
    if validation.measures is not None:
        figures |= _measures(validation.measures)
    figures["intervals"] = {name: list(ends) for name, ends in validation.intervals.items()}
    figures |= validation.censored
    return figures | {kind: _validation(errors) for kind, errors in validation.novel.items()}


def _measures(measures: Measures) -> dict[str, Any]:
    """Named as the MSEs are: the whole model's figure has no prefix."""
    by_measure = {"deviance": measures.deviances}
    if measures.aucs or measures.confusions:
        by_measure["log_loss"] = {name: LOG_LOSS.as_measure(each) for name, each in measures.deviances.items()}
    by_measure["auc"] = measures.aucs
    by_measure["accuracy"] = {model: float(shares.trace()) for model, shares in measures.confusions.items()}
    figures: dict[str, Any] = {
        f"{model}_{measure}".removeprefix("whole_"): value
        for measure, values in by_measure.items()
        for model, value in values.items()
    }
    bands = [dict(zip(("share", "expected", "actual"), band, strict=True)) for band in measures.calibration.tolist()]
    if measures.confusions:
        return figures | {"calibration": bands, "confusions": measures.confusions["whole"].tolist()}
    return figures | {"calibration": bands, **lift(measures.calibration)}
