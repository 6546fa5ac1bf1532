"""A whole file as a table."""

import os
from pathlib import Path

from clusterwise.exceptions import InputError
from clusterwise.files._parquet import is_parquet, read_parquet
from clusterwise.files._spreadsheet import is_spreadsheet, read_sheet
from clusterwise.files._table import DAY_FIRST, Table
from clusterwise.files._text import Layout, read_text
from clusterwise.files._totals import without_subtotals, without_total


def check_options(path: Path, sheet: str | None, decimal: str | None, date_order: str | None) -> None:
    if sheet is not None and not is_spreadsheet(path):
        raise InputError("Only a spreadsheet has sheets; leave that option out.")
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    if date_order not in (None, *DAY_FIRST):
        raise InputError(f"The order of dates must be 'dmy' or 'mdy', not {date_order!r}.")


def read_table(
    path: str | os.PathLike[str], *, sheet: str | None = None, decimal: str | None = None, date_order: str | None = None
) -> Table:
    """Read a table in the format that the extension names; any other extension means delimited text.

    Parameters
    ----------
    path : str or path
        A file, or a folder of Parquet files.
    sheet : str, optional
        A spreadsheet's sheet. By default, the first visible one that holds a table.
    decimal : {".", ","}, optional
        The decimal mark, which settles numbers such as 1,234.
    date_order : {"dmy", "mdy"}, optional
        Whether the day or the month comes first, which settles dates such as 01/02/2024.

    Returns
    -------
    Table
        The rows of data, with notes on the rows that were passed over.

    Raises
    ------
    InputError
        If the file holds no table. The message names the cause.
    """
    path = Path(path)
    check_options(path, sheet, decimal, date_order)
    delimiter = None
    notes: list[str] = []
    if is_parquet(path):
        cells = read_parquet(path)
    elif is_spreadsheet(path):
        cells, notes = read_sheet(path, sheet)
    else:
        layout, body = Layout.find(read_text(path))
        cells, row_notes = layout.cells(body)
        notes = layout.header.notes + row_notes
        delimiter = layout.dialect.delimiter
    if cells.empty:
        raise InputError("It has a header but no rows.")
    table = Table(cells, notes, delimiter, decimal, date_order=date_order)
    if not is_parquet(path):
        table = without_subtotals(table)
    return without_total(without_total(table, -1), 0)
