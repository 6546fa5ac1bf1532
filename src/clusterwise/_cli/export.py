"""clusterwise export."""

import sys
from pathlib import Path
from typing import Literal

import clusterwise
from clusterwise._cli.console import about, note, progress
from clusterwise._cli.options import Columns, Flag, Reading, decision, nominal_inputs


def export(
    model: Path,
    /,
    *,
    to: Literal["sql", "python", "json", "onnx"],
    dialect: Literal["sqlite", "duckdb", "postgres", "mysql", "bigquery", "snowflake", "spark", "tsql"] | None = None,
    equations_only: Flag = False,
    table: str = "data",
    keep: Columns = (),
    names: Path | None = None,
    cost: Columns = (),
    minimize: Flag = False,
    out: Path | None = None,
    reading: Reading = Reading(),
) -> None:
    """Write a model as code that runs without this package, and predicts as the model does.

    Parameters
    ----------
    model
        A file from `clusterwise fit --out`.
    to
        One SELECT, a Python module, JSON, or an ONNX file.
    dialect
        Of the SQL; by default sqlite, which DuckDB runs too. Of the last four, only spark has been run.
    equations_only
        Leave out the default predictor's correction, or CPLR's smoothers.
    table
        The table that the SQL reads.
    keep
        A column that the SQL passes on, such as a key; repeat the option. By default, the model's inputs.
    names
        A table with the rare levels that the model file holds only as digests, such as the training table.
    cost
        For a model of one column's effect: the cost of a treatment in the target's units, or ARM=COST once for each
        arm. With an elasticity, the cost of a unit sold. It adds `recommended`.
    minimize
        With --cost, for a target that should fall, such as churn.
    out
        By default, it goes to standard output.
    """
    from clusterwise.files import check_output, write_text

    if out is not None:
        check_output(out, [model] if names is None else [model, names])
    elif to == "onnx" and sys.stdout.isatty():
        raise clusterwise.InputError("ONNX is not text; name a file with --out.")
    estimator = clusterwise.load(model)
    levels = None
    if names is not None:
        with about(names):
            known = reading.assuming(estimator.metadata_, names).read(names).assuming(estimator.metadata_)
            levels = nominal_inputs(known, estimator.summary())
    with progress(), about(model):
        code = clusterwise.export(
            estimator,
            to,
            dialect=dialect,
            equations_only=equations_only,
            table=table,
            keep=keep or None,
            names=levels,
            **decision(cost, minimize),
        )
    if out is None:
        sys.stdout.buffer.write(code if to == "onnx" else code.encode())
    else:
        write_text(code, out)
        note(f"Wrote {out}.")
