"""export."""

import copy
import json
import math
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from clusterwise._base import arguments
from clusterwise._base.estimator import check_own
from clusterwise._base.rare_levels import hidden_levels, with_needed_names
from clusterwise._core.notes import warn
from clusterwise._core.words import count, listing
from clusterwise._data.durations import DAYS
from clusterwise._data.frames import Frame
from clusterwise._data.schema import LEAST_POOL, Column, Schema
from clusterwise._data.spelling import MISSING_AMONG_NUMBERS, MISSING_WORDS
from clusterwise._export.models import program_of
from clusterwise._export.program import Program
from clusterwise._export.python import to_python
from clusterwise._parts.model import Model
from clusterwise._summary.equations import equations_of
from clusterwise._summary.results import Validation
from clusterwise.exceptions import InputError

_MOST_KEPT = 100
_MOST_SQL_BYTES = 1_000_000  # longer statements are slow to plan, and some databases refuse them
_REMEDY = "equations_only=True (--equations-only)"


def export(
    model: Any,
    to: str = "sql",
    *,
    dialect: str | None = None,
    equations_only: bool = False,
    table: str = "data",
    keep: Sequence[str] | None = None,
    names: Any = None,
    cost: Any = None,
    maximize: bool = True,
) -> Any:
    """A fitted model as code that runs without this package, and gives what `predict` gives.

    A model of one column's effect gives `effect` and `cluster`, and no prediction.

    Parameters
    ----------
    model : fitted estimator
    to : {"sql", "python", "json", "onnx"}, default="sql"
    dialect : {"sqlite", "duckdb", "postgres", "mysql", "bigquery", "snowflake", "spark", "tsql"}, optional
        Of the SQL. The default is "sqlite", which DuckDB runs too. Of the last four, only "spark" has been run.
    equations_only : bool, default=False
        Leave out the default predictor's correction, or CPLR's smoothers. A comment says what that costs.
    table : str, default="data"
        The table that the SQL reads. It may be qualified, as in "schema.table".
    keep : list of str, optional
        The columns that the SQL passes on, such as a key. By default, the model's inputs if there are under 100.
    names : data frame, optional
        A table with the rare levels that a model file holds only as digests, such as the training table.
    cost : float or dict, optional
    maximize : bool, default=True
        With a cost, a model of one column's effect adds `recommended`, as its `recommend` gives it.

    Returns
    -------
    str, or bytes for ONNX

    Raises
    ------
    InputError
        If the export could not equal `predict`, would hold training rows, lacks the `names` of rare levels, or
        with a correction would be over 1 MB of SQL.
    """
    check_own(model)
    arguments.one_of("to", to, ("sql", "python", "json", "onnx"))
    arguments.one_of("equations_only", equations_only, (True, False))
    if dialect is not None and to != "sql":
        raise InputError(f"A dialect is for SQL; leave it out for {to}.")
    model = model._with_groups_in_x() if model._name == "effect" else copy.copy(model)
    hidden = model._schema
    named = with_needed_names(hidden, model._fit.cleaning.rare_levels, None if names is None else Frame(names))
    model._fit = replace(model._fit, schema=named)
    if (cost is not None and model._name != "effect") or (cost is None and not maximize):
        raise InputError("A recommendation needs both a cost and a model of one column's effect.")
    objective = None if cost is None else model._model.objective(cost, maximize)
    accuracy = _loss_of_accuracy(model._results.validation)
    is_corrected = isinstance(model._model, Model) and model._model.has_correction
    needs_whole_curves = model._name == "functional"
    exposure = None if getattr(model, "_exposure_position", None) is None else model._exposure
    program = program_of(
        model._fit, getattr(model, "classes_", None), equations_only, needs_whole_curves, exposure, objective
    )
    if is_corrected and model._model.holds_rows and not equations_only:
        raise InputError(
            f"This model's correction holds training rows, which are never exported; {_REMEDY} leaves it out, "
            f"and {accuracy}."
        )
    _check_rare_names(program, hidden, named)
    notes = []  # they go into comments, so they hold none of the user's text
    if needs_whole_curves:
        notes.append("A curve with a missing value gets no prediction here; impute its missing values first.")
        warn(notes[0])
    if equations_only and is_corrected:
        notes.append(f"The model's correction is left out, and {accuracy}.")
    inputs = {column.name: _kind_of(column) for column in model._schema.inputs}
    if exposure is not None:
        inputs[exposure] = "number"
    if to == "onnx":
        if find_spec("onnx") is None:
            raise InputError("An ONNX export needs the onnx package; install clusterwise[onnx].")
        from clusterwise._export.onnx import to_onnx

        return to_onnx(program, inputs, notes)
    if spelled := [column.name for column in model._schema.used if column.was_text]:
        warn(
            f"The export reads {listing(spelled)} only as plain numerals, ISO dates or times as H:MM:SS, "
            "so convert any other spelling."
        )
    if to == "python":
        return to_python(program, notes)
    if to == "json":
        return _json(program, model.summary(), inputs, notes)
    if durations := [column.name for column in model._schema.inputs if column.unit == DAYS]:
        warn(f"The SQL reads {listing(durations)} as a number of days, so divide it by one day before you store it.")
    if keep is None:
        keep = list(inputs) if len(inputs) < _MOST_KEPT else []
    from clusterwise._export.sql.query import to_sql  # sqlglot is slow to import

    sql = to_sql(program, dialect or "sqlite", table, [keep] if isinstance(keep, str) else keep, notes)
    size = len(sql.encode())
    if size > _MOST_SQL_BYTES and is_corrected and not equations_only:
        raise InputError(
            f"The whole model would be {size / 1e6:.2f} MB of SQL, over the limit of 1 MB; export it as Python or "
            f"ONNX, or leave out the correction with {_REMEDY}, and {accuracy}."
        )
    return sql


def _check_rare_names(program: Program, hidden: Schema, named: Schema) -> None:
    """An export matches levels by their names, so it needs and shows those that the model hides."""
    read = {step[1] for step in program.steps.values() if isinstance(step, tuple) and step[0] == "level"}
    for before, after in zip(hidden.columns, named.columns, strict=True):
        needed = hidden_levels(before) if before.name in read else set()
        if n_unknown := sum(before.levels[at] == after.levels[at] for at in needed):
            raise InputError(
                f"An export needs the names of {count(n_unknown, 'rare level')} of {before.name!r}, which the model "
                "file holds only as digests; give a table that has them, such as that of training, as names (--names)."
            )
        if needed:
            warn(
                f"The export names {count(len(needed), 'level')} of {before.name!r} with under {LEAST_POOL} "
                "observations; keep it as private as the table."
            )


def _kind_of(column: Column) -> str:
    if column.is_unique:
        return "nominal"
    return "number" if column.was_number else column.kind


def _loss_of_accuracy(validation: Validation | None) -> str:
    if validation is None or validation.equations_mse is None:
        return "what that costs was not measured"
    whole, alone = (math.sqrt(mse.mean()) for mse in (validation.mse, validation.equations_mse))
    return f"the RMSE on held-out rows goes from {whole:.4g} to {alone:.4g}"


def _json(program: Program, summary: dict[str, Any], inputs: dict[str, str], notes: list[str]) -> str:
    keys = ("name", "text", "intercept", "coefficients")
    clusters = [
        {
            "rule": cluster["rule"].get("full_text", cluster["rule"]["text"]),
            "share": cluster["share"],
            "equations": [{key: each[key] for key in keys} for each in equations_of(cluster)],
            **({"effect": cluster["effect"]} if "effect" in cluster else {}),
        }
        for cluster in summary["clusters"]
    ]
    content = {"method": summary["method"], "inputs": inputs, "left_out": notes, "clusters": clusters}
    content["gap_words"] = {"level": MISSING_WORDS, "number": MISSING_AMONG_NUMBERS, "date": MISSING_AMONG_NUMBERS}
    readers = {name: step for name, step in program.steps.items() if step[0] == "level"}
    content["caseless"] = {reader[1]: reader[-2] for reader in readers.values()}
    content["gap_codes"] = {reader[1]: reader[-1] for reader in readers.values()}
    steps = program.steps | {name: reader[:-2] for name, reader in readers.items()}
    content |= {"steps": steps, "outputs": program.outputs}
    return json.dumps(content, ensure_ascii=False, allow_nan=False) + "\n"
