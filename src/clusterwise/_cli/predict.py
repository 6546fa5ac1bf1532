"""clusterwise predict."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import clusterwise
from clusterwise import InputError
from clusterwise._cli.console import about, note, progress
from clusterwise._cli.options import Flag, Reading

if TYPE_CHECKING:
    import pandas as pd

    from clusterwise.files import Table


def predict(
    model: Path,
    data: Path,
    /,
    *,
    out: Path | None = None,
    interval: float | None = None,
    explain: Flag = False,
    memberships: Flag = False,
    per_cluster: Flag = False,
    flag_outside: Flag = False,
    seen_groups: Flag = False,
    reading: Reading = Reading(),
) -> None:
    """Write a table's columns, then each row's prediction and cluster.

    Parameters
    ----------
    model
        A file from `clusterwise fit --out`.
    data
        A table with the model's input columns, in any order.
    out
        A .csv, .tsv, .csv.gz, .xlsx or .parquet file. By default, CSV goes to standard output.
    interval
        Add lower and upper limits with this coverage, such as 0.9.
    explain
        Add a baseline, each input's contribution and the correction, which sum to the prediction.
    memberships
        Add each cluster's membership.
    per_cluster
        Add what each cluster's model predicts.
    flag_outside
        Add a column that marks the rows far outside the training range.
    seen_groups
        For a latent class model with groups: a row of a group from training takes that group's class.
    """
    from clusterwise.files import check_output, write_csv, write_table

    if out is not None:
        check_output(out, [model, data], table=True)
    if interval is not None and not 0 < interval < 1:
        raise InputError(f"--interval must lie between 0 and 1, such as 0.9, not {interval:g}.")
    estimator = clusterwise.load(model)
    summary = estimator.summary()
    targets = summary.get("targets", [])
    if not targets and (interval or explain or per_cluster):
        raise InputError(f"{model} is a clustering, and has no prediction to bound, explain or give per cluster.")
    if seen_groups and (summary["method"] != "latent" or not estimator.metadata_.get("group") or explain):
        raise InputError("--seen-groups needs a latent class model that was fitted with groups, and no --explain.")
    with progress(), about(data):
        table = replace(reading.read(data), usual_decimal=estimator.metadata_.get("decimal"))
        X = _inputs(table, summary["columns"])
        group = table.find(estimator.metadata_["group"]) if seen_groups else None
        given = {"groups": table.frame([group], [group])[group]} if group else {}
        shares = estimator.predict_membership(X, **given)
        added = _by_target("prediction", targets, estimator.predict(X, **given)) if targets else {}
        added["cluster"] = shares.argmax(axis=1)
        if interval is not None:
            limits = estimator.predict_interval(X, interval, **given)
            added |= _by_target("lower", targets, limits[..., 0]) | _by_target("upper", targets, limits[..., 1])
        if memberships or explain:
            added |= {f"membership_{k}": column for k, column in enumerate(shares.T)}
        for k, answers in enumerate(estimator.predict_per_cluster(X).swapaxes(0, 1) if per_cluster else ()):
            added |= _by_target(f"prediction_{k}", targets, answers)
        for position, target in enumerate(targets if explain else ()):
            parts, suffix = estimator.explain(X, position), f"_{target}" * (len(targets) > 1)
            added[f"baseline{suffix}"] = parts.baseline
            added |= {f"contribution_{name}{suffix}": column for name, column in parts.contributions.items()}
            added[f"correction{suffix}"] = parts.correction
        if flag_outside:
            added["outside_range"] = estimator.outside_range(X)
    result = _beside(table.cells, added)
    if out is None:
        write_csv(result, sys.stdout.buffer)
    else:
        write_table(result, out, typed=data.suffix.lower() in (".parquet", ".pq"))
        note(f"Wrote {len(result):,} row{'s' * (len(result) > 1)} to {out}.")


def _by_target(label: str, targets: list[str], values: Any) -> dict[str, Any]:
    if len(targets) == 1:
        return {label: values.ravel()}
    return {f"{label}_{target}": column for target, column in zip(targets, values.T, strict=True)}


def _inputs(table: "Table", columns: list[dict[str, Any]]) -> "pd.DataFrame":
    """The model's columns under the model's names, each read as it was in training."""
    import pandas as pd

    inputs: dict[str, Any] = {}
    for column in columns:
        if column["kind"] == "unused":
            inputs[column["name"]] = float("nan")
            continue
        name = table.find(column["name"])
        inputs[column["name"]] = table.numbers(name) if column["kind"] == "number" else table.cells[name]
    return pd.DataFrame(inputs, table.cells.index)


def _beside(cells: "pd.DataFrame", added: dict[str, Any]) -> "pd.DataFrame":
    """The input's columns are never replaced: a new one with the same name gives way."""
    import pandas as pd

    renamed = {}
    for name, values in added.items():
        free = name
        while free in cells.columns:
            free += "_new"
        if free != name:
            note(f"Note: The table already has a column {name!r}, so the new one is {free!r}.")
        renamed[free] = values
    return pd.concat([cells, pd.DataFrame(renamed)], axis=1)
