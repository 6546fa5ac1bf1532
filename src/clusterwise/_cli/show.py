"""clusterwise show."""

import sys
from typing import Literal

import clusterwise
from clusterwise import InputError
from clusterwise._cli.options import SavedModel, Showing


def show(
    model: SavedModel, /, *, table: Literal["groups", "items"] | None = None, showing: Showing = Showing()
) -> None:
    """Print the summary of a saved model.

    Parameters
    ----------
    table
        Print a table as CSV instead: a row for each training group, or the answers of latent classes.
    """
    if table and showing != Showing():
        raise InputError("--table prints CSV in place of the summary; leave out --json, --full and --report.")
    showing.check(model)
    estimator = clusterwise.load(model)
    if table is None:
        showing.show(estimator)
        return
    from clusterwise.files import write_csv

    method = {"groups": "group_table", "items": "item_table"}[table]
    if not hasattr(estimator, method):
        raise InputError(f"{model} has no table of {table}; fit it with --method latent.")
    frame = getattr(estimator, method)()
    write_csv(frame.reset_index(allow_duplicates=True) if table == "groups" else frame, sys.stdout.buffer)
