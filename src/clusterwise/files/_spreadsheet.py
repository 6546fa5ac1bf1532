"""A sheet of a workbook as cells, which keep the types that they have there."""

import datetime
import io
from itertools import islice
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from clusterwise._core.words import listing
from clusterwise._data.durations import as_clock
from clusterwise.exceptions import InputError
from clusterwise.files._header import find_header
from clusterwise.files._options import HEAD_ROWS, Options
from clusterwise.files._rows import data_rows
from clusterwise.files._table import Table

EXACT_WHOLE_NUMBERS = 10**15  # a spreadsheet keeps 15 digits
FIRST_EXCEL_DAY = (1900, 3, 1)  # it has no days before 1900, and miscounts those up to a leap day that never was
Grid = list[list[Any]]


def read_sheet(content: bytes, options: Options) -> Table:
    """An empty cell is None."""
    try:
        # From bytes, calamine goes by the content, so a workbook with the wrong extension is read too.
        sheet, notes = _chosen_sheet(CalamineWorkbook.from_filelike(io.BytesIO(content)), options.sheet)
    except CalamineError:
        raise InputError("It is not a spreadsheet, or it is damaged or protected; save it again.") from None
    n_empty, left = sheet.start or (0, 0)
    # With the empty rows at the top, so that the rows have the numbers that the sheet shows.
    grid: Grid = [[None] * sheet.width for _ in range(n_empty)]
    grid += [[_typed(cell) for cell in row] for row in sheet.to_python()]
    merged = _merged_ranges(sheet, len(grid), left)
    _fill_down(grid, merged)
    lines = iter(grid)
    top = options.top(lines)
    head = top + list(islice(lines, options.n_data_lines))[: n_empty + HEAD_ROWS]
    header = find_header([["" if cell is None else str(cell) for cell in row] for row in head], options, len(top))
    start = options.rows[0] - 1 if options.rows else options.n_skipped + header.n_rows
    _fill_across(grid, merged, header.names, start)
    body = pd.DataFrame(grid[start:][: options.n_data_lines], columns=range(len(header.names)), dtype=object)
    body.index += start + 1
    cells, row_notes = data_rows(body, header, {}, is_stated=options.n_data_lines is not None)
    for name in cells:
        cells[name] = _with_long_times(cells[name])
    return Table(cells, [*notes, *header.notes, *row_notes])


def _chosen_sheet(book: CalamineWorkbook, name: str | None) -> tuple[CalamineSheet, list[str]]:
    if name is not None:
        if name not in book.sheet_names:
            raise InputError(f"There is no sheet {name!r}; the sheets are {listing(book.sheet_names, 12)}.")
        return _sheet(book, name), []
    visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    sheets = [_sheet(book, each) for each in visible or book.sheet_names]
    long_sheets = [sheet for sheet in sheets if sheet.height > 1]
    chosen, *others = [sheet for sheet in long_sheets if sheet.width > 1] or long_sheets or sheets[:1]
    notes = []
    if others:
        notes.append(f"Read the sheet {chosen.name!r}, and not {listing(sheet.name for sheet in others)}.")
    if hidden := [each for each in book.sheet_names if each not in visible and each != chosen.name]:
        notes.append(f"Skipped the hidden {'sheets' if hidden[1:] else 'sheet'} {listing(hidden)}.")
    return chosen, notes


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # in OpenDocument files
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _typed(cell: Any) -> Any:
    """Calamine gives "" for an empty cell or an error, and a float for every number."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < EXACT_WHOLE_NUMBERS else cell
    return None if cell == "" else cell


def _with_long_times(column: pd.Series) -> pd.Series:
    """Calamine gives a time from 24:00 on as a date early in 1900."""
    dates = (cell for cell in column if isinstance(cell, datetime.date))
    if any((date.year, date.month, date.day) >= FIRST_EXCEL_DAY for date in dates):
        return column
    is_date = [isinstance(cell, datetime.date) for cell in column]
    times = column.copy()
    day_zero = pd.Timestamp("1899-12-31")
    times[is_date] = [as_clock((pd.Timestamp(cell) - day_zero).total_seconds()) for cell in column[is_date]]
    return times


def _merged_ranges(sheet: CalamineSheet, height: int, left: int) -> list[tuple[range, range]]:
    """The rows and columns of each in the grid, which starts at the column `left`."""
    try:
        corners = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        return []
    ranges = []
    for (first_row, first_column), (last_row, last_column) in corners:
        rows = range(first_row, min(last_row + 1, height))
        columns = range(first_column - left, min(last_column - left + 1, sheet.width))
        if rows and columns and columns.start >= 0:
            ranges.append((rows, columns))
    return ranges


def _fill_down(grid: Grid, merged: list[tuple[range, range]]) -> None:
    """Rows that hold nothing but the lower halves of merged cells are only there for their height."""
    blank = {row for rows, _ in merged for row in rows if all(cell is None for cell in grid[row])}
    for rows, columns in merged:
        for row in rows:
            if row not in blank:
                grid[row][columns.start] = grid[rows.start][columns.start]


def _fill_across(grid: Grid, merged: list[tuple[range, range]], names: list[str], start: int) -> None:
    """Only in the data: a title or a remark that spans the table must remain one cell."""
    for rows, columns in merged:
        for row in rows:
            if len(columns) > 1 and row >= start and sum(cell is not None for cell in grid[row]) > 1:
                for column in columns:
                    if names[column]:
                        grid[row][column] = grid[row][columns.start]
