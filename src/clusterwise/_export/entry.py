"""export."""

import json
import math
import warnings
from collections.abc import Sequence
from typing import Any

from clusterwise._base import arguments
from clusterwise._base.estimator import check_own
from clusterwise._core.words import listing
from clusterwise._export.models import program_of
from clusterwise._export.python import to_python
from clusterwise._export.sql import to_sql
from clusterwise._summary.equations import equations_of
from clusterwise.exceptions import ClusterwiseWarning, InputError

_MOST_KEPT = 100


def _left_out(model: Any, summary: dict[str, Any]) -> list[str]:
    """These go into comments, so they hold none of the user's text."""
    if summary["method"] == "functional":
        return ["A curve with a gap gets no prediction here; fill its gaps first."]
    smoothed = any("smoother" in cluster for cluster in summary["clusters"])
    if not (smoothed or summary.get("correction") or getattr(model._model, "repeats", None)):
        return []
    validation = summary["validation"]
    cost = "what that costs was not measured"
    if validation:
        whole, alone = (math.sqrt(validation[key]) for key in ("mse", "equations_mse"))
        cost = f"without it the RMSE on unseen rows is {alone:.4g}, and with it {whole:.4g}"
    return [f"The model's correction is left out, as smoothers hold training rows or are not equations: {cost}."]


def export(model: Any, to: str = "sql", *, table: str = "data", keep: Sequence[str] | None = None) -> str:
    """A fitted model's equations and memberships as text that runs without this package.

    A `ClusterwiseWarning`, and a comment in the text, say what is left out.

    Parameters
    ----------
    model : fitted estimator
    to : {"sql", "python", "json"}, default="sql"
    table : str, default="data"
        The table that the SQL reads. A dot parts it from its schema.
    keep : list of str, optional
        The columns that the SQL passes on, such as a key. By default, the model's inputs if there are under 100.
    """
    check_own(model)
    arguments.one_of("to", to, ("sql", "python", "json"))
    summary = model.summary()
    program = program_of(model)
    notes = _left_out(model, summary)
    for note in notes:
        warnings.warn(note, ClusterwiseWarning, stacklevel=2)
    inputs = {column.name: column.kind for column in model._schema.used}
    spelled = [column.name for column in model._schema.used if column.was_text]
    if spelled:
        message = (
            f"The export reads {listing(spelled)} only as plain numerals or ISO dates, so convert any other spelling."
        )
        warnings.warn(message, ClusterwiseWarning, stacklevel=2)
    if to == "sql":
        if len({name.lower() for name in inputs}) < len(inputs):
            raise InputError(
                "Two inputs' names differ only in case, which SQL cannot tell apart; rename one and refit."
            )
        kept = list(inputs) * (len(inputs) < _MOST_KEPT) if keep is None else [keep] if isinstance(keep, str) else keep
        return to_sql(program, table, kept, notes)
    if to == "python":
        return to_python(program, notes)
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
    return (
        json.dumps(content | {"steps": program.steps, "outputs": program.outputs}, ensure_ascii=False, allow_nan=False)
        + "\n"
    )
