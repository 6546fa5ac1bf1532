"""clusterwise predict."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import clusterwise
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
    memberships: Flag = False,
    per_cluster: Flag = False,
    flag_outside: Flag = False,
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
    memberships
        Add each cluster's membership.
    per_cluster
        Add what each cluster's model predicts.
    flag_outside
        Add a column that marks the rows far outside the training range.
    """
    from clusterwise.files import check_output, write_csv, write_table

    if out is not None:
        check_output(out, [model, data], table=True)
    estimator = clusterwise.load(model)
    with progress(), about(data):
        table = reading.read(data)
        X = _inputs(table, estimator.summary()["columns"])
        shares = estimator.predict_membership(X)
        added = {"prediction": estimator.predict(X)} if hasattr(estimator, "predict_per_cluster") else {}
        added["cluster"] = shares.argmax(axis=1)
        if memberships:
            added |= {f"membership_{k}": column for k, column in enumerate(shares.T)}
        if per_cluster and "prediction" in added:
            added |= {f"prediction_{k}": column for k, column in enumerate(estimator.predict_per_cluster(X).T)}
        if flag_outside:
            added["outside_range"] = estimator.outside_range(X)
    result = _beside(table.cells, added)
    if out is None:
        write_csv(result, sys.stdout.buffer)
    else:
        write_table(result, out)
        note(f"Wrote {len(result):,} rows to {out}.")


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
    return pd.DataFrame(inputs)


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
