"""clusterwise fit."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from clusterwise import InputError
from clusterwise._cli import methods
from clusterwise._cli.console import about, note, progress
from clusterwise._cli.options import Fitting, Reading, Showing, counts, find_columns

if TYPE_CHECKING:
    from clusterwise.files import Table


def fit(
    data: Path,
    /,
    *,
    target: Annotated[tuple[str, ...], Parameter(negative=())],
    method: Literal["auto", "cplr", "clusterwise"] = "auto",
    group: str | None = None,
    time: str | None = None,
    fitting: Fitting = Fitting(),
    showing: Showing = Showing(),
    auto: methods.AutoOptions = methods.AutoOptions(),
    partition: methods.PartitionOptions = methods.PartitionOptions(),
    allocation: methods.AllocationOptions = methods.AllocationOptions(),
    reading: Reading = Reading(),
) -> None:
    """Find the groups in a table and one model for each.

    Parameters
    ----------
    data
        A CSV, TSV, gzip, Excel or Parquet file.
    target
        The column to predict. Some methods take several.
    method
        auto predicts best, cplr is clustered partial linear regression, and clusterwise is the partition
        with the least squared error.
    group
        A column of subjects, sites or the like. Errors are measured on whole unseen groups, and with
        --method clusterwise a group stays in one cluster.
    time
        A column of dates or numbers. Errors are then measured on the latest rows.
    """
    fitting.check(data)
    given = methods.chosen_options(method, [auto, partition, allocation])
    model = methods.build_estimator(method, counts("--clusters", fitting.clusters), given)
    model.set_params(random_state=fitting.seed, n_jobs=fitting.jobs)
    with progress(), about(data):
        table = reading.read(data)
        targets = find_columns(table, target)
        if len(targets) > 1 and not model.__sklearn_tags__().target_tags.multi_output:
            raise InputError(f"--method {method} predicts one column; give one --target, or another method.")
        model.fit(**_training_data(table, targets, fitting, {"groups": group, "times": time}))
    fitting.save(model, table)
    showing.show(model)


def _training_data(
    table: "Table", targets: list[str], fitting: Fitting, roles: dict[str, str | None]
) -> dict[str, Any]:
    """The arguments of `fit`."""
    import pandas as pd

    special = {role: table.find(name) for role, name in roles.items() if name is not None}
    y = pd.DataFrame({name: table.numbers(name) for name in targets})
    known, label = y.notna().all(axis=1), " or ".join(map(repr, targets))
    if not known.any():
        raise InputError(f"Every row lacks {label}; choose another target.")
    if not known.all():
        note(f"Note: Left out {(~known).sum():,} of {len(y):,} rows, where {label} is missing.")
    arguments = {"y": y if len(targets) > 1 else y[targets[0]]}
    for role, name in special.items():
        arguments[role] = table.frame([name], nominal=[name] * (role == "groups"))[name]
    # A weight of 0 leaves a row out while messages still count the file's own rows. Its cells are placeholders.
    source = known.index.where(known, known.idxmax())
    arguments = {role: values.loc[source] for role, values in arguments.items()}
    # Time may itself explain the target. A group's name says nothing about new groups.
    taken = [*targets, *(name for role, name in special.items() if role != "times")]
    return {"X": fitting.inputs(table, taken), "sample_weight": fitting.weights(table).where(known, 0), **arguments}
