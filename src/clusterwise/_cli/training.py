"""From a file's table and the options to the arguments of an estimator's `fit`."""

import re
from typing import TYPE_CHECKING, Any

from clusterwise import InputError
from clusterwise._cli.console import note
from clusterwise._cli.options import Fitting

if TYPE_CHECKING:
    from clusterwise.files import Table


def training_data(
    table: "Table",
    targets: list[str],
    fitting: Fitting,
    roles: dict[str, str | None],
    labelled: bool = False,
    only: list[str] | None = None,
) -> dict[str, Any]:
    """`roles` maps further arguments to their columns. A `labelled` target holds levels. `only` limits the inputs."""
    import pandas as pd

    special = {role: table.find(name) for role, name in roles.items() if name is not None}
    for name in {*special.values(), fitting.weight and table.find(fitting.weight)} & {*targets}:
        raise InputError(f"Column {name!r} is the target, so it cannot also weight, order or group the rows.")
    y = (
        table.frame(targets, targets).replace("", None)
        if labelled
        else pd.DataFrame({name: table.numbers(name) for name in targets})
    )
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
    arguments = {role: values.loc[source].reset_index(drop=True) for role, values in arguments.items()}
    # Time may itself explain the target. A group's name says nothing about new groups.
    taken = [*targets, *(name for role, name in special.items() if role != "times")]
    return {
        "X": fitting.inputs(table, taken, only),
        "sample_weight": fitting.weights(table).where(known, 0),
        **arguments,
    }


def _mentioned(table: "Table", text: str) -> list[str]:
    return [name for name in table.names if re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", text)]


def _terms(table: "Table", given: tuple[str, ...]) -> list[str]:
    """Names as the table spells them, and anything with brackets or operators as it is."""
    items = [
        item.strip()
        for value in given
        for item in ([value] if value in table.names else re.split(r",(?![^(]*\))", value))
    ]
    return [item if item in table.names or set(item) & set("()+*:^~") else table.find(item) for item in items]


def latent_data(
    model: Any,
    table: "Table",
    targets: list[str],
    fitting: Fitting,
    roles: dict[str, str | None],
    options: dict[str, Any],
) -> dict[str, Any]:
    """Also gives the model its lists of columns. A column that nothing mentions is not read."""
    lists = {role: _terms(table, options[role]) for role in ("features", "shared", "concomitant") if options[role]}
    model.set_params(**lists)
    offset = options["offset"] and _terms(table, (options["offset"],))[0]
    left, _, right = (model.formula or "").rpartition("~")
    responses = targets or _mentioned(table, left)
    if not responses:
        table.find(left.strip(" `"))
        raise InputError(f"The left side of the formula, {left.strip()!r}, must spell a column's name exactly.")
    wanted = None
    if "features" in lists or (right and not re.search(r"(?<![\w.`])\.(?![\w.`])", right)):
        wanted = _mentioned(
            table, " ".join([right, offset or "", *(item for items in lists.values() for item in items)])
        )
    roles = {**roles, "trials": options["trials"], "known": options["known"]}
    arguments = training_data(
        table, responses, fitting, roles, model.family == "multinomial" and len(responses) == 1, wanted
    )
    if not targets:
        arguments["X"] = arguments["X"].join(arguments.pop("y"))
    if model.formula:  # empty columns, so that a misspelt name is answered with the right one
        arguments["X"] = arguments["X"].reindex(columns=table.names if wanted is not None else None)
    return {**arguments, "offset": offset}
