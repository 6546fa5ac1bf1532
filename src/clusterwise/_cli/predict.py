"""clusterwise predict."""

import logging
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import clusterwise
from clusterwise import InputError
from clusterwise._cli.console import about, note, progress
from clusterwise._cli.options import Decision, Flag, Reading, SavedModel, model_inputs, noting

if TYPE_CHECKING:
    import pandas as pd

    from clusterwise.files import Table


def predict(
    model: SavedModel,
    data: Path,
    /,
    *,
    out: Path | None = None,
    interval: float | None = None,
    quantile: Annotated[tuple[float, ...], Parameter(negative=(), show_default=False)] = (),
    explain: Flag = False,
    memberships: Flag = False,
    per_cluster: Flag = False,
    flag_outside: Flag = False,
    seen_groups: bool = True,
    trials: str | None = None,
    decision: Decision = Decision(),
    reading: Reading = Reading(),
) -> None:
    """Predict a table's rows, and write the table with the columns prediction and cluster added.

    A classifier adds the probability of the second of two labels, or of each of more. A model with an exposure adds
    the rate, and a model of treatment effects adds each row's effect.

    Parameters
    ----------
    data
        A table with the model's input columns, in any order.
    out
        A .csv, .tsv, .csv.gz, .xlsx or .parquet file. By default, CSV goes to standard output. Text keeps the
        input's delimiter and decimal mark.
    interval
        Add a prediction interval with this coverage, such as 0.9.
    quantile
        Add the value that this share of targets stays at or below, such as 0.9. Repeat it for several.
    explain
        Add a baseline, each input's contribution and the correction, which sum to the prediction, probability or rate.
    memberships
        Add the row's probability of belonging to each cluster.
    per_cluster
        Add what each cluster's model predicts.
    flag_outside
        Add a column that marks the rows far outside the training range.
    seen_groups
        For a latent class model, where the table has the column of groups: a row of a group from training takes that
        group's class and random effects. With --no-seen-groups or --explain, every row is predicted as a new group's.
    trials
        For a binomial model, the column of trials for intervals and quantiles. By default, the one from training.
    """
    for flag, share in [("--interval", interval), *(("--quantile", each) for each in quantile)]:
        if share is not None and not 0 < share < 1:
            raise InputError(f"{flag} must lie between 0 and 1, such as 0.9, not {share:g}.")
    import numpy as np

    from clusterwise.files import check_output, is_parquet, write_csv, write_table

    if out is not None:
        check_output(out, [model, data], table=True)
    estimator = clusterwise.load(model)
    summary = estimator.summary()
    targets = summary.get("targets", [])
    if not targets and (interval or quantile or explain or per_cluster):
        raise InputError(f"{model} is a clustering, and has no prediction to bound, explain or give per cluster.")
    if (interval or quantile) and "classes" in summary:
        raise InputError(f"{model} is a classifier, so it gives a probability in place of an interval or a quantile.")
    outcomes = summary["classes"] if "labels" in summary else targets  # those that have an equation
    deciding = decision.arguments()
    if deciding and "driver" not in summary:
        raise InputError(f"--cost is for a model of treatment effects, which {model} is not.")
    group = None
    if seen_groups and summary["method"] == "latent":
        group = estimator.metadata_.get("group") or summary.get("group_column")

    def new_columns(table: "Table") -> dict[str, Any]:
        if deciding and not table.has(summary["driver"]):  # rows that have not been treated yet
            others = [each for each in summary["columns"] if each["name"] != summary["driver"]]
            return _effect_columns(estimator, model_inputs(table, others), deciding)
        X = model_inputs(table, summary["columns"])
        if summary.get("choice_set_column"):
            X = with_choice_sets(X, table, summary["choice_set_column"], estimator.metadata_.get("group"))
        groups = labels_if_present(table, group) if group and not explain else None
        if group and groups is None and not sizes:
            reason = "With --explain" if explain else f"As the table has no column {group!r}"
            note(f"Note: {reason}, every row is predicted as a new group's.")
        given = {} if groups is None else {"groups": groups}
        shares = estimator.predict_membership(X, **given)
        if summary.get("exposure") in table.names:
            given = {"exposure": table.numbers(summary["exposure"])}
        elif summary.get("exposure") and not sizes:
            note(f"Note: The table has no column {summary['exposure']!r}, so each prediction is for one unit of it.")
        if summary.get("exposure"):
            given.setdefault("exposure", 1.0)
        added = _by_target("prediction", targets, estimator.predict(X, **given)) if targets else {}
        added["cluster"] = shares.argmax(axis=1)
        if "driver" in summary:
            added |= _effect_columns(estimator, X, deciding)
        if "classes" in summary:
            added |= _by_target("probability", outcomes, estimator.predict_proba(X)[:, -len(outcomes) :])
        if summary.get("exposure") in table.names:
            added["rate"] = estimator.predict(X, exposure=1.0)
        counts = np.ones(len(X))
        if summary.get("family") == "binomial" and (interval or quantile):
            if counted := trials or estimator.metadata_.get("trials"):
                counts = table.numbers(table.find(counted))
            given = given | {"trials": counts}
        if interval is not None:
            lower, upper = estimator.predict_interval(X, interval, **given).T / counts
            added |= _by_target("lower", targets, lower.T) | _by_target("upper", targets, upper.T)
        if quantile:
            for level, values in zip(
                quantile, estimator.predict_quantile(X, quantile, **given).T / counts, strict=True
            ):
                added |= _by_target(f"quantile_{level:g}", targets, values.T)
        if memberships or explain:
            added |= {f"membership_{k}": column for k, column in enumerate(shares.T)}
        for k, answers in enumerate(estimator.predict_per_cluster(X).swapaxes(0, 1) if per_cluster else ()):
            added |= _by_target(f"prediction_{k}", outcomes, answers)
        for position, target in enumerate(outcomes if explain else ()):
            parts, suffix = estimator.explain(X, position), f"_{target}" * (len(outcomes) > 1)
            added[f"baseline{suffix}"] = parts.baseline
            added |= {f"contribution_{name}{suffix}": column for name, column in parts.contributions.items()}
            added[f"correction{suffix}"] = parts.correction
        if flag_outside:
            added["outside_range"] = estimator.outside_range(X)
        return added

    sizes: list[int] = []

    def results(tables: Iterator["Table"]) -> Iterator["pd.DataFrame"]:
        printed: set[str] = set()
        for table in tables:
            with noting(table, printed):
                added = new_columns(table)
            yield _with_new_columns(table.cells, added, quiet=bool(sizes))
            sizes.append(len(table.cells))
            if len(sizes) % 10 == 0:
                logging.getLogger("clusterwise").info(f"Predicted {sum(sizes):,} rows")

    with progress(spinner=out is not None), about(data):
        # Pieces could divide a choice set.
        tables = reading.tables(data, estimator.metadata_, whole=bool(summary.get("choice_set_column")))
        first = next(tables)
        delimiter, decimal = _delimiter_and_decimal(first, data, out)
        frames = results(chain([first], tables))
        if out is None:
            write_csv(frames, sys.stdout.buffer, delimiter, decimal)
        else:
            source = data if is_parquet(data) else None
            write_table(frames, out, typed=source is not None, source=source, delimiter=delimiter, decimal=decimal)
    if out is not None:
        note(f"Wrote {sum(sizes):,} row{'s' * (sum(sizes) > 1)} to {out}.")


def _delimiter_and_decimal(table: "Table", data: Path, out: Path | None) -> tuple[str, str]:
    """The input's delimiter and decimal mark, so that the new columns open wherever the old ones did."""
    if table.delimiter is None:
        return ",", "."
    # Between commas, the decimal comma of a training file would be a surprise.
    decimal = table.known_decimal or (table.usual_decimal if table.delimiter != "," else None) or "."
    # Spaces cannot delimit an empty cell, and a user who converts a .tsv or .txt file to .csv expects no tabs.
    converts = out is not None and ".csv" in out.name.lower() and ".csv" not in data.name.lower()
    if table.delimiter == " " or (table.delimiter == "\t" and converts):
        return (";" if decimal == "," else ","), decimal
    return table.delimiter, decimal


def labels_if_present(table: "Table", name: str) -> "pd.Series | None":
    return table.labels(table.find(name)) if table.has(name) else None


def with_choice_sets(X: "pd.DataFrame", table: "Table", sets: str, group: str | None) -> "pd.DataFrame":
    """With the columns that tell the sets apart, under the names that they had in training."""
    found = {name: table.find(name) for name in ([sets, group] if group and group in table.names else [sets])}
    return X.assign(**{name: table.labels(column) for name, column in found.items()})


def _effect_columns(estimator: Any, X: "pd.DataFrame", deciding: dict[str, Any]) -> dict[str, Any]:
    columns = _by_target("effect", estimator.summary()["arms"] or [""], estimator.predict_effect(X))
    return columns | {"recommended": estimator.recommend(X, **deciding)} if deciding else columns


def _by_target(label: str, targets: list[str], values: Any) -> dict[str, Any]:
    if len(targets) == 1:
        return {label: values.ravel()}
    return {f"{label}_{target}": column for target, column in zip(targets, values.T, strict=True)}


def _with_new_columns(cells: "pd.DataFrame", added: dict[str, Any], quiet: bool) -> "pd.DataFrame":
    """The input's columns are never replaced: a new one with the same name gets a suffix."""
    import pandas as pd

    renamed = {}
    for name, values in added.items():
        free = name
        while free in cells.columns:
            free += "_new"
        if free != name and not quiet:
            note(f"Note: The table already has a column {name!r}, so the new one is {free!r}.")
        renamed[free] = values
    return pd.concat([cells, pd.DataFrame(renamed)], axis=1)
