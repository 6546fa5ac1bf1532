"""export."""

import copy
import json
import math
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from clusterwise._base import arguments
from clusterwise._base.estimator import check_own
from clusterwise._base.rare_levels import without_rare_names
from clusterwise._core.words import listing
from clusterwise._data.spelling import GAPS, GAPS_AMONG_NUMBERS
from clusterwise._export.models import has_correction, holds_rows, program_of
from clusterwise._export.program import Program
from clusterwise._export.python import to_python
from clusterwise._export.sql.engines import ENGINES
from clusterwise._export.sql.query import to_sql
from clusterwise._summary.equations import equations_of
from clusterwise.exceptions import ClusterwiseWarning, InputError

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
) -> Any:
    """A fitted model as code that runs without this package, and gives what `predict` gives.

    Parameters
    ----------
    model : fitted estimator
    to : {"sql", "python", "json", "onnx"}, default="sql"
    dialect : {"sqlite", "duckdb", "postgres", "mysql", "bigquery", "snowflake", "spark", "tsql"}, optional
        Of the SQL. The default is "sqlite", which DuckDB runs too. The last four are checked by parsing only.
    equations_only : bool, default=False
        Leave out the default predictor's correction, or CPLR's smoothers. A comment says what that costs.
    table : str, default="data"
        The table that the SQL reads. A dot parts it from its schema.
    keep : list of str, optional
        The columns that the SQL passes on, such as a key. By default, the model's inputs if there are under 100.

    Returns
    -------
    str, or bytes for ONNX

    Raises
    ------
    InputError
        If the export could not equal `predict`, would hold training rows, or
        with a correction would be over 1 MB of SQL.
    """
    check_own(model)
    arguments.one_of("to", to, ("sql", "python", "json", "onnx"))
    arguments.one_of("equations_only", equations_only, (True, False))
    if dialect is not None and to != "sql":
        raise InputError(f"A dialect is for SQL; leave it out for {to}.")
    dialect = arguments.one_of("dialect", "sqlite" if dialect is None else dialect, ENGINES)
    model = copy.copy(model)
    model._schema = without_rare_names(model._schema)
    summary = model.summary()
    program = program_of(model, summary, equations_only)
    if holds_rows(model._model) and not equations_only:
        raise InputError(
            f"This model's correction holds training rows, which are never exported; {_REMEDY} leaves it out, "
            f"and {_cost(summary)}."
        )
    notes = _notes(model, summary, equations_only)
    inputs = {column.name: "number" if column.was_number else column.kind for column in model._schema.used}
    if to == "onnx":
        return _onnx(program, inputs, notes)
    _warn_of_spellings(model)
    if to == "python":
        return to_python(program, notes)
    if to == "json":
        return _json(program, summary, inputs, notes)
    if keep is None:
        keep = list(inputs) if len(inputs) < _MOST_KEPT else []
    sql = to_sql(program, dialect, table, [keep] if isinstance(keep, str) else keep, notes)
    size = len(sql.encode())
    if size > _MOST_SQL_BYTES and has_correction(model._model) and not equations_only:
        raise InputError(
            f"The whole model would be {size / 1e6:.2f} MB of SQL, over the limit of 1 MB; export it as Python or "
            f"ONNX, or leave out the correction with {_REMEDY}, and {_cost(summary)}."
        )
    return sql


def _cost(summary: dict[str, Any]) -> str:
    validation = summary["validation"]
    if not validation or validation.get("equations_mse") is None:
        return "what that costs was not measured"
    whole, alone = (math.sqrt(validation[key]) for key in ("mse", "equations_mse"))
    return f"the RMSE on unseen rows goes from {whole:.4g} to {alone:.4g}"


def _notes(model: Any, summary: dict[str, Any], equations_only: bool) -> list[str]:
    """These go into comments, so they hold none of the user's text."""
    if summary["method"] == "functional":
        note = "A curve with a gap gets no prediction here; fill its gaps first."
        warnings.warn(note, ClusterwiseWarning, stacklevel=3)
        return [note]
    if equations_only and has_correction(model._model):
        return [f"The model's correction is left out, and {_cost(summary)}."]
    return []


def _warn_of_spellings(model: Any) -> None:
    if spelled := [column.name for column in model._schema.used if column.was_text]:
        message = (
            f"The export reads {listing(spelled)} only as plain numerals or ISO dates, so convert any other spelling."
        )
        warnings.warn(message, ClusterwiseWarning, stacklevel=3)


def _onnx(program: Program, inputs: dict[str, str], notes: list[str]) -> bytes:
    if find_spec("onnx") is None:
        raise InputError("An ONNX export needs the onnx package; install clusterwise[onnx].")
    from clusterwise._export.onnx import to_onnx

    return to_onnx(program, inputs, notes)


def _json(program: Program, summary: dict[str, Any], inputs: dict[str, str], notes: list[str]) -> str:
    keys = ("name", "text", "intercept", "coefficients")
    clusters = [
        {
            "rule": cluster["rule"]["text"],
            "share": cluster["share"],
            "equations": [{key: each[key] for key in keys} for each in equations_of(cluster)],
        }
        for cluster in summary["clusters"]
    ]
    content = {"method": summary["method"], "inputs": inputs, "left_out": notes, "clusters": clusters}
    content["gap_words"] = {"level": GAPS, "number": GAPS_AMONG_NUMBERS, "date": GAPS_AMONG_NUMBERS}
    content |= {"steps": program.steps, "outputs": program.outputs}
    return json.dumps(content, ensure_ascii=False, allow_nan=False) + "\n"
