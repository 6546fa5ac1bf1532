"""From format 1, which stored the summary dictionary, to format 2, which stores the results behind it."""

from typing import Any

import numpy as np

from clusterwise._storage.records import Record, Steps


def _estimator(old: Record) -> Record:
    old = old.changed(keep_wild=False)
    if "validate" in old.values:
        old = old.changed(cv=None)
    if "validate" in old.values and "search" in old.values:
        old = old.changed(tol=0.0, choose_start="sse")
    if "_summary" not in old.values:  # an unfitted part of another estimator
        return old
    summary = old["_summary"]
    columns = [column for column in old["_schema"]["columns"] if column["kind"] != "unused"]
    results = Record.of(
        "results",
        n_rows=summary["n_rows"],
        clusters=tuple(_cluster(cluster, columns) for cluster in summary["clusters"]),
        notes=tuple(map(_note, summary["notes"])),
        targets=tuple(summary.get("targets", ())),
        target_spreads=_target_spreads(summary),
        validation=_validation(summary.get("validation")),
        n_sample_rows=summary.get("n_sample_rows"),
    )
    return old.changed("_summary", "_sketch", _results=results, _plot_data=old["_sketch"])


def _note(text: str) -> Record:
    """Format 1 told the kind of a note by its first words."""
    is_assurance = text.startswith(("The partition is stable", "It is proved"))
    return Record.of("note", text=text, kind="assurance" if is_assurance else "caveat")


def _cluster(cluster: dict[str, Any], columns: list[Record]) -> Record:
    rule = cluster["rule"]
    paths = tuple(tuple(_condition(condition, columns) for condition in path) for path in rule["any_of"])
    figures = {name: rule[name] for name in ("agreement", "precision", "recall", "helps")}
    return Record.of(
        "cluster_facts",
        n_rows=cluster["n_rows"],
        size=float(cluster["size"]),
        rule=Record.of("cluster_rule", paths=paths, **figures),
        unseen_mse=cluster.get("unseen_mse"),
        unseen_actual=None,
        unseen_expected=None,
    )


def _condition(condition: dict[str, Any], columns: list[Record]) -> Record:
    position = [column["name"] for column in columns].index(condition["column"])
    threshold = 0.0
    levels: tuple[int, ...] = ()
    if condition["operator"] == "in":
        levels = tuple(map(columns[position]["levels"].index, condition["value"]))
    elif condition["operator"] != "missing":
        threshold = condition["value"]
    return Record.of(
        "condition",
        column=position,
        operator=condition["operator"],
        threshold=threshold,
        levels=levels,
        takes_gaps=condition["operator"] == "missing",
    )


def _validation(figures: dict[str, Any] | None) -> Record | None:
    if figures is None:
        return None
    errors = {}
    for name in ("mse", "equations_mse", "baseline_mse", "variance"):
        values = figures.get("by_target", figures).get(name)
        errors[name] = None if values is None else np.atleast_1d(np.array(values, dtype=float))
    return Record.of(
        "validation", scheme=figures["scheme"], n_rows=figures["n_rows"], novel={}, measures=None, **errors
    )


def _target_spreads(summary: dict[str, Any]) -> tuple[float, ...]:
    """They set the digits of the printed equations. A spread of 0, where none is known, prints every digit."""
    validation = _validation(summary.get("validation"))
    if validation is None:
        return (0.0,) * len(summary.get("targets", ()))
    return tuple(np.sqrt(validation["variance"]).tolist())


def _auto_estimator(old: Record) -> Record:
    """Its arguments become those that come nearest to it on a new fit."""
    arguments = {"curves": False, "segments": None, "rule_columns": None, "monotone": None}
    loss = Record.of("loss", family="gaussian", link=Record.of("link", name="identity"), power=0.0)
    return _estimator(old).changed(**arguments, family="gaussian", power=1.5, link="identity", _loss=loss)


def _intervals(old: Record) -> Record:
    """Format 1 stored every error in order, and took the first one with enough weight up to it."""
    ends = np.cumsum(old["weight"]) / old["weight"].sum() / (1 - 1e-12)
    levels = np.column_stack([np.nextafter(np.append(0, ends[:-1]), 1), ends]).ravel()
    sizes = np.repeat(old["scores"], 2)
    return old.changed("scores", "weight", levels=levels, sizes=sizes, n_errors=len(ends), root=1.0)


def _setting(figures: dict[str, Any]) -> Record:
    names = ("n_clusters", "n_components", "max_passes", "locality")
    return Record("setting", {name: figures[name] for name in names})


def _recognition(figures: dict[str, Any] | None) -> Record | None:
    if figures is None:
        return None
    return Record.of("recognition", accuracy=figures["accuracy"], blind_accuracy=figures["blind_accuracy"])


def _partitioned(old: Record) -> Record:
    report = old["report"]
    training = Record.of(
        "training_fit",
        sse=np.array([cluster["sse"] for cluster in report["clusters"]]),
        r2=np.array([np.atleast_1d(cluster["training_r2"]) for cluster in report["clusters"]]),
        mse=report["training"]["mse"],
    )
    selection = tuple(
        Record.of(
            "setting_errors", setting=_setting(row), allocation=row["allocation"], by_allocation=row["by_allocation"]
        )
        for row in report["selection"]
    )
    proof = None
    if "proved" in report:
        proof = Record.of("proof_result", lower_bound=report["lower_bound"], is_complete=report["proved"])
    typed = Record.of(
        "partition_report",
        setting=_setting(report),
        search=report["search"],
        allocation=report["allocation"],
        training=training,
        selection=selection,
        stability=tuple(report["stability"]["resamples"]) if report["stability"] else (),
        recognition=_recognition(report["recognition"]),
        proof=proof,
        flat_reason=None,
    )
    return old.changed(report=typed, shared=None, lifts=())


def _likelihood(old: Record) -> Record:
    """Format 1 put the shared terms last. It kept no Gram matrix, so the terms are taken to be orthogonal."""
    family = old["family"]
    n_predictors = family.values.get("n_targets", family.values.get("n_levels", 2) - 1)
    own, shared = 1, 2
    layout = Record.of(
        "latent_layout",
        roles=((own,) * (old["n_terms"] - old["n_shared"]) + (shared,) * old["n_shared"],) * n_predictors,
        has_intercept=old["has_intercept"],
        n_extras=old["limits"].shape[1],
        n_gate=old["n_gate"],
        equal_extras=old["equal_extras"],
        has_fixed_weights=old["proportions"] is not None,
        constraints=(),
        dropped=old["dropped"],
    )
    terms, gate_terms = (
        Record.of("term_geometry", gram=np.eye(old[size]), jumps=np.zeros(old[size])) for size in ("n_terms", "n_gate")
    )
    moved = ("n_terms", "n_shared", "n_gate", "has_intercept", "equal_extras", "dropped")
    return old.changed(
        *moved, layout=layout, terms=terms, gate_terms=gate_terms, n_random=0, weight_unit=1.0, shrunken=()
    )


def _latent_structure(old: Record) -> Record:
    """Format 1 imputed every missing value."""
    return old.changed(random=np.zeros(0, np.int64), required=np.zeros(0, np.int64))


def _latent_report(old: dict[str, Any]) -> Record:
    selection = old["selection"]
    n_classes = len(old["clusters"])
    (chosen,) = (row for row in selection if row["n_clusters"] == n_classes)
    errors = Record.of(
        "standard_errors",
        coefficients=np.array(old["standard_errors"]["coefficients"], dtype=float),
        gate=np.array(old["standard_errors"]["concomitant"], dtype=float),
        parameters=np.full((n_classes, 1 + len(old["clusters"][0]["parameters"])), np.nan),
        covariance=None,
    )
    return Record.of(
        "latent_report",
        criteria=Record("latent_criteria", {name: old.get(name, value) for name, value in chosen.items()}),
        selection=tuple(Record("latent_criteria", row) for row in selection),
        classes=tuple(Record("latent_class", cluster) for cluster in old["clusters"]),
        errors=errors,
        is_sandwich=False,
        recognition=_recognition(old["recognition"]),
        notes=tuple(map(_note, old["notes"])),
        **{name: old[name] for name in ("criterion", "entropy", "allocation", "n_iter", "converged")},
    )


def _latent(old: Record) -> Record:
    report = _latent_report(old["report"])
    likelihood = old["structure"]["likelihood"].changed(weight_unit=report["criteria"]["weight_unit"])
    groups = None
    if old["group_posteriors"] is not None:
        groups = Record.of("latent_groups", posteriors=old["group_posteriors"], effects=None, covariances=None)
    structure = old["structure"].changed(likelihood=likelihood)
    return old.changed("group_posteriors", structure=structure, groups=groups, report=report)


def _latent_estimator(old: Record) -> Record:
    old = old.changed(link=None, zero_features=None, random=None, constraints=None, standard_errors="observed")
    if "_summary" not in old.values:
        return old
    structure = old["_model"]["structure"]
    family = structure["likelihood"]["family"]
    targets = old["_summary"]["targets"]
    levels: tuple[tuple[str, ...], ...] = ()
    if family.tag == "multinomial_family":
        levels = (tuple(targets),)
    elif family.tag == "binomial_family" and " = " in targets[0]:  # only the target's name kept the label of success
        levels = ((targets[0].rpartition(" = ")[2],),)
    reader = Record.of(
        "latent_reader",
        family=family,
        formula=old["formula"],
        levels=levels,
        group_column=old["_group_column"],
        group_labels=old["_group_labels"],
        class_labels=[cluster["known_as"] for cluster in old["_summary"]["clusters"] if "known_as" in cluster],
        takes_offset=structure["takes_offset"],
        set_column=None,
        sets_repeat=False,
        takes_censoring=False,
    )
    return _estimator(old).changed("_group_column", "_group_labels", _reader=reader)


STEPS: Steps = {
    "estimator": _estimator,
    "column": lambda old: old.changed(gap_codes=(), utc_offset=0, is_daily=False, was_number=False),
    "intervals": _intervals,
    "AutoClusterwiseRegressor": _auto_estimator,
    "classes": lambda old: old.changed(correlations=None),
    "points": lambda old: old.changed(counts=None),
    "clustering": lambda old: old.changed(cap=None),
    "preclustered": lambda old: old.changed(remarks=(), shared=None),
    "BayesianClustering": lambda old: _estimator(old).changed(covariance="diag"),
    "linear_fit": lambda old: old.changed(penalised=old["name"] == "ridge"),
    "zero_inflated_family": lambda old: old.changed(has_zero_equation=False),
    "likelihood": _likelihood,
    "latent_structure": _latent_structure,
    "latent": _latent,
    "partitioned": _partitioned,
    "FunctionalClusterwiseRegressor": lambda old: _estimator(old).changed(_times=np.array(old["_summary"]["grid"])),
    "MultiblockClusterwiseRegressor": lambda old: _estimator(old).changed(_blocks=old["_summary"]["blocks"]),
    "LatentClassRegressor": _latent_estimator,
}
