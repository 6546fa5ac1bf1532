"""clusterwise evaluate."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import clusterwise
from clusterwise import InputError
from clusterwise._cli.console import about, note, progress
from clusterwise._cli.options import (
    Columns,
    Decision,
    Flag,
    Reading,
    SavedModel,
    Showing,
    class_labels,
    find_columns,
    model_inputs,
    noting,
    text_width,
)
from clusterwise._cli.predict import labels_if_present, with_choice_sets

if TYPE_CHECKING:
    import pandas as pd

    from clusterwise.files import Table


def evaluate(
    model: SavedModel,
    data: Path,
    /,
    *,
    target: Columns = (),
    against: Path | None = None,
    group: str | None = None,
    weight: str | None = None,
    trials: str | None = None,
    decision: Decision = Decision(),
    json: Flag = False,
    report: Path | None = None,
    reading: Reading = Reading(),
) -> None:
    """Check a saved model on new rows: whether its error has grown, and which inputs have drifted.

    Parameters
    ----------
    data
        A table of rows that took no part in the fit. It may be larger than memory.
    target
        The column of outcomes. By default, the one from training if the table has it; without any, only the inputs
        are checked.
    against
        Another saved model of the same target, to be compared on the same rows.
    group
        A column of subjects or sites, within which errors are correlated. By default, the one from training.
    weight
        A column of row weights.
    trials
        For a binomial model, the column of trials. By default, the one from training.
    json
        Print the results as JSON.
    report
        Write a self-contained HTML page to this file.
    """
    paths = [model] if against is None else [model, against]
    for source in [*paths, data]:
        Showing(report=report).check(source)
    estimators = [clusterwise.load(path) for path in paths]
    summaries = [each.summary() for each in estimators]
    for path, summary in zip(paths, summaries, strict=True):
        if not summary.get("targets"):
            raise InputError(f"{path} is a clustering, and has no prediction to evaluate.")
    metadata = estimators[0].metadata_
    summary = summaries[0]
    trials = trials or metadata.get("trials")
    sets = next(filter(None, (each.get("choice_set_column") for each in summaries)), None)
    training_group = metadata.get("group") or summary.get("group_column")
    has_left_side = bool((getattr(estimators[0], "formula", None) or "").rpartition("~")[0].strip())
    by_name = all(hasattr(each, "feature_names_in_") for each in estimators)

    def arguments(table: "Table") -> dict[str, Any]:
        X = _inputs(table, summaries, by_name)
        piece: dict[str, Any] = {"X": X if sets is None else with_choice_sets(X, table, sets, training_group)}
        if group or training_group:
            piece["groups"] = labels_if_present(table, table.find(group) if group else training_group)
        if weight:
            piece["sample_weight"] = table.numbers(table.find(weight))
        names = find_columns(table, target) or _training_targets(table, summary)
        if names and not (has_left_side and set(names) <= set(X)):
            piece["y"] = _targets(table, names, summary)
        if names and summary.get("exposure"):
            piece["exposure"] = table.numbers(table.find(summary["exposure"]))
        if trials and (names or trials in table.names):
            piece["trials"] = table.numbers(table.find(trials))
        return piece

    def pieces() -> Iterator[dict[str, Any]]:
        printed: set[str] = set()
        # Pieces could divide a choice set.
        for table in reading.tables(data, metadata, whole=bool(sets)):
            with noting(table, printed):
                piece = arguments(table)
            yield piece

    with progress(), about(data):
        rival = None if against is None else estimators[1]
        result = clusterwise.evaluate(
            estimators[0], clusterwise.Stream([pieces]), against=rival, **decision.arguments()
        )
    if report is not None:
        result.write_report(report)
        note(f"Wrote the report to {report}.")
    print(result.to_json() if json else result.to_text(text_width()))


def _inputs(table: "Table", summaries: list[Any], by_name: bool) -> "pd.DataFrame":
    """The columns of either model. A level is also known by its value, so a reading as numbers serves both."""
    columns: dict[str, dict[str, Any]] = {}
    for summary in summaries:
        for column in summary["columns"]:
            known = columns.setdefault(column["name"], column)
            if known["kind"] in ("unused", "nominal") and column["kind"] != "unused":
                columns[column["name"]] = column
    X = model_inputs(table, list(columns.values()))
    # The left side of a formula, and the end of a curve, are among the columns that are no inputs.
    spare = [name for name, column in columns.items() if column["kind"] == "unused" and by_name]
    return X.drop(columns=spare).assign(
        **{name: _numbers_or_labels(table, name) for name in spare if name in table.names}
    )


def _numbers_or_labels(table: "Table", name: str) -> Any:
    try:
        return table.numbers(name)
    except InputError:
        return table.labels(name)


def _training_targets(table: "Table", summary: Any) -> list[str]:
    names = summary["targets"]
    return [table.find(name) for name in names] if all(map(table.has, names)) else []


def _targets(table: "Table", names: list[str], summary: Any) -> Any:
    """Labels stay text, even where they look like numbers."""
    import pandas as pd

    has_text_classes = any(isinstance(label, str) for label in summary.get("classes", ()))
    may_be_labels = summary["method"] in ("latent", "effect")

    def read(name: str) -> Any:
        if has_text_classes:
            return class_labels(table, name)
        return _numbers_or_labels(table, name) if may_be_labels else table.numbers(name)

    targets = pd.DataFrame({name: read(name) for name in names})
    return targets if len(names) > 1 else targets[names[0]]
