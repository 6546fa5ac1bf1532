"""clusterwise fit."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from clusterwise import InputError
from clusterwise._cli.console import about, note, print_summary, progress
from clusterwise._cli.methods import AutoOptions, build_estimator
from clusterwise._cli.options import Columns, Flag, Reading, cluster_counts, find_columns

if TYPE_CHECKING:
    from clusterwise.files import Table


def fit(
    data: Path,
    /,
    *,
    target: str,
    method: Literal["auto", "cplr"] = "auto",
    clusters: str = "auto",
    drop: Columns = (),
    nominal: Columns = (),
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    seed: int = 0,
    jobs: int = -1,
    out: Path | None = None,
    json: Flag = False,
    full: Flag = False,
    auto: AutoOptions = AutoOptions(),
    reading: Reading = Reading(),
) -> None:
    """Find the groups in a table and one model for each.

    Parameters
    ----------
    data
        A CSV, TSV, gzip, Excel or Parquet file.
    target
        The column to predict.
    method
        auto predicts best, and cplr is clustered partial linear regression.
    clusters
        A number of clusters, a range such as 2-8, or auto.
    drop
        Columns to leave out. Repeat the option, or put commas between names.
    nominal
        Columns whose values are labels, even where they look like numbers.
    group
        A column of subjects, sites or the like. Errors are then measured on whole unseen groups.
    time
        A column of dates or numbers. Errors are then measured on the latest rows.
    weight
        A column of row weights.
    seed
        Fixes the result.
    jobs
        The cores to use; -1 is all. The result does not depend on it.
    out
        Save the model to this file.
    json
        Print the summary as JSON.
    full
        Print every cluster and every term.
    """
    from clusterwise.files import check_output

    if out is not None:
        check_output(out, [data])
    if jobs == 0 or seed < 0:
        raise InputError("--jobs must not be 0." if jobs == 0 else "--seed must be 0 or more.")
    model = build_estimator(method, cluster_counts(clusters), [auto]).set_params(random_state=seed, n_jobs=jobs)
    with progress(), about(data):
        roles = {"groups": group, "times": time, "sample_weight": weight}
        table = reading.read(data)
        model.fit(**_training_data(table, target, drop, nominal, roles))
    model.metadata_["decimal"] = table.known_decimal
    if out is not None:
        model.save(out)
        note(f"Saved the model to {out}.")
    print_summary(model.summary(), json, full)


def _training_data(
    table: "Table", target: str, drop: tuple[str, ...], nominal: tuple[str, ...], roles: dict[str, str | None]
) -> dict[str, Any]:
    """The arguments of `fit`."""
    import numpy as np
    import pandas as pd

    target = table.find(target)
    special = {role: table.find(name) for role, name in roles.items() if name is not None}
    row_labels = [name for name in table.names[:1] if name == "(column 1)"]
    if row_labels:
        note("Note: The first column has no name, so it is taken for row labels and left out.")
    # Time may itself explain the target. A group's name says nothing about new groups.
    left_out = {target, *row_labels, *find_columns(table, drop), special.get("groups"), special.get("sample_weight")}
    inputs = [name for name in table.names if name not in left_out]
    if not inputs:
        raise InputError(f"There is no column to predict {target!r} from; check the delimiter and --drop.")
    y = pd.Series(table.numbers(target), name=target)
    arguments = {"X": table.frame(inputs, find_columns(table, nominal)), "y": y}
    for role, name in special.items():
        arguments[role] = table.frame([name], nominal=[name] * (role == "groups"))[name]
    known = ~np.isnan(y.to_numpy())
    if not known.any():
        raise InputError(f"Column {target!r} has no values; choose another target.")
    if not known.all():
        note(f"Note: Left out {(~known).sum():,} of {len(y):,} rows, where {target!r} is missing.")
        # A weight of 0 leaves them out while messages still count the file's own rows.
        weight = pd.Series(table.numbers(special["sample_weight"]) if "sample_weight" in special else np.ones(len(y)))
        arguments["sample_weight"] = weight.where(known, 0).rename(special.get("sample_weight"))
        for role in {"y", "groups", "times"} & arguments.keys():
            arguments[role] = arguments[role].where(known, arguments[role][known].iloc[0])
    return arguments
