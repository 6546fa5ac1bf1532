"""clusterwise export."""

import sys
from pathlib import Path
from typing import Any, Literal

import clusterwise
from clusterwise._cli.console import about, note, progress
from clusterwise._cli.options import Columns, Decision, Flag, Reading, SavedModel, model_inputs


def export(
    model: SavedModel,
    /,
    *,
    to: Literal["sql", "python", "json", "onnx"],
    dialect: Literal["sqlite", "duckdb", "postgres", "mysql", "bigquery", "snowflake", "spark", "tsql"] | None = None,
    equations_only: Flag = False,
    table: str = "data",
    keep: Columns = (),
    names: Path | None = None,
    decision: Decision = Decision(),
    out: Path | None = None,
    reading: Reading = Reading(),
) -> None:
    """Write a model as code that runs without this package, and predicts as the model does.

    Parameters
    ----------
    to
        The format: one SQL SELECT, a Python module, JSON, or an ONNX file.
    dialect
        The SQL dialect; by default sqlite, which DuckDB runs too. bigquery, snowflake and tsql are untested.
    equations_only
        Leave out the default predictor's correction, or CPLR's smoothers.
    table
        The table that the SQL reads.
    keep
        A column that the SQL passes on, such as a key; repeat the option. By default, the model's inputs.
    names
        A table with the rare levels that the model file holds only as digests, such as the training table.
    out
        The file to write. By default, standard output.
    """
    from clusterwise.files import check_output, write_text

    if out is not None:
        check_output(out, [model] if names is None else [model, names])
    elif to == "onnx" and sys.stdout.isatty():
        raise clusterwise.InputError("ONNX is not text; name a file with --out.")
    estimator = clusterwise.load(model)
    levels = None if names is None else _nominal_inputs(estimator, names, reading)
    with progress(), about(model):
        code = clusterwise.export(
            estimator,
            to,
            dialect=dialect,
            equations_only=equations_only,
            table=table,
            keep=keep or None,
            names=levels,
            **decision.arguments(),
        )
    if out is None:
        sys.stdout.buffer.write(code if to == "onnx" else code.encode())
    else:
        write_text(code, out)
        note(f"Wrote {out}.")


def _nominal_inputs(estimator: Any, path: Path, reading: Reading) -> Any:
    """Those of the model's nominal columns that the file has, as a data frame."""
    summary = estimator.summary()
    columns = [column for column in summary["columns"] if column["kind"] == "nominal"]
    if groups := summary.get("groups"):
        columns.append({"name": groups["column"], "kind": "nominal"})
    with about(path):
        (table,) = reading.tables(path, estimator.metadata_, whole=True)
        return model_inputs(table, [column for column in columns if table.has(column["name"])])
