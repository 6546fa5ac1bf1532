"""clusterwise export."""

from pathlib import Path
from typing import Literal

import clusterwise
from clusterwise._cli.console import about, note, progress
from clusterwise._cli.options import Columns


def export(
    model: Path,
    /,
    *,
    to: Literal["sql", "python", "json"],
    table: str = "data",
    keep: Columns = (),
    out: Path | None = None,
) -> None:
    """Write a model's equations and memberships as code that runs without this package.

    Parameters
    ----------
    model
        A file from `clusterwise fit --out`.
    to
        One SELECT, a Python module, or JSON.
    table
        The table that the SQL reads.
    keep
        A column that the SQL passes on, such as a key; repeat the option. By default, the model's inputs.
    out
        By default, the text goes to standard output.
    """
    from clusterwise.files import check_output, write_text

    if out is not None:
        check_output(out, [model])
    estimator = clusterwise.load(model)
    with progress(), about(model):
        text = clusterwise.export(estimator, to, table=table, keep=keep or None)
    if out is None:
        print(text, end="")
    else:
        write_text(text, out)
        note(f"Wrote {out}.")
