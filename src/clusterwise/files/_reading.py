"""A whole file as a table."""

import os
from dataclasses import replace
from pathlib import Path

from clusterwise.exceptions import InputError
from clusterwise.files._json import read_json
from clusterwise.files._options import Options
from clusterwise.files._parquet import is_parquet, read_compressed_parquet, read_parquet
from clusterwise.files._source import TableSource
from clusterwise.files._spreadsheet import read_sheet
from clusterwise.files._statistical import read_statistical
from clusterwise.files._table import Table
from clusterwise.files._text import text_tables
from clusterwise.files._totals import without_subtotals, without_total

_FORMATS_WITH = {
    "sheet": ("spreadsheet",),
    "encoding": ("text", "JSON", "SPSS", "Stata", "SAS"),
    "header": ("text", "spreadsheet"),
    "rows": ("text", "spreadsheet"),
}


def checked_format(path: Path, options: Options) -> str:
    """The file's format, to which all the options must apply."""
    kind = "Parquet" if is_parquet(path) else TableSource.of(path).format
    for option, formats in _FORMATS_WITH.items():
        if getattr(options, option) is not None and kind not in formats:
            raise InputError(f"The option {option} does not apply to {kind} files; leave it out.")
    return kind


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    rows: tuple[int, int | None] | None = None,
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
    encoding : str, optional
        That of the text, such as "cp1250". By default it is detected, and a note names it unless it is Unicode.
    header : int, optional
        The line that holds the names, counted from 1 as an editor or a spreadsheet does.
    rows : (int, int or None), optional
        The first and the last line of data, counted likewise. None stands for the end of the table.

    Returns
    -------
    Table
        The rows of data, with notes on the rows that were skipped.

    Raises
    ------
    InputError
        If the file holds no table. The message names the cause.
    """
    options = Options(sheet, decimal, date_order, encoding, header, rows)
    kind = checked_format(Path(path), options)
    table = _read(Path(path), kind, options)
    if table is None or table.cells.empty:
        raise InputError("It has no rows.")
    table = replace(table, decimal=decimal, date_order=date_order)
    if kind in _FORMATS_WITH["rows"]:
        table = without_subtotals(table)
    if kind not in ("text", "spreadsheet", "Parquet") or options.n_data_lines:
        return table
    return without_total(without_total(table, -1), 0)


def _read(path: Path, kind: str, options: Options) -> Table | None:
    if is_parquet(path):
        return Table(read_parquet(path), [])
    source = TableSource.of(path)
    if kind == "text":
        return next(text_tables(source, options), None)
    if kind == "spreadsheet":
        return read_sheet(source.read(), options)
    if kind == "Parquet":
        return Table(read_compressed_parquet(source.read()), [])
    if kind == "JSON":
        with source.decoded(options.encoding) as (stream, notes):
            return Table(read_json(stream.read().removeprefix("\ufeff")), notes, encoding=stream.encoding)
    return read_statistical(source, options.encoding)
