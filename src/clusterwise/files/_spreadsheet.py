"""A sheet of a workbook as cells, which keep the types that they have there."""

import io
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, MergedCellsNotSupported, SheetVisibleEnum

from clusterwise._core.words import listing
from clusterwise.exceptions import InputError
from clusterwise.files._rows import HEAD_ROWS, Header, data_rows, find_header

EXACT_WHOLE_NUMBERS = 10**15  # a spreadsheet keeps 15 digits
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
Grid = list[list[Any]]


def is_spreadsheet(path: Path) -> bool:
    return path.suffix.lower() in _SPREADSHEETS


def read_sheet(path: Path, name: str | None) -> tuple[pd.DataFrame, list[str]]:
    """The cells, with None for an empty one, and notes on what was passed over."""
    try:
        # From bytes, calamine goes by the content, so a workbook with the wrong extension is read too.
        sheet, notes = _chosen_sheet(CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())), name)
    except CalamineError:
        raise InputError("It is not a spreadsheet, or it is damaged or protected; save it again.") from None
    grid = [[_typed(cell) for cell in row] for row in sheet.to_python()]
    merged = _merged_ranges(sheet, grid)
    _fill_down(grid, merged)
    header = find_header([["" if cell is None else str(cell) for cell in row] for row in grid[:HEAD_ROWS]])
    _fill_across(grid, merged, header)
    body = pd.DataFrame(grid[header.n_rows :], columns=range(len(header.names)), dtype=object)
    cells, row_notes = data_rows(body, header)
    return cells, [*notes, *header.notes, *row_notes]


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
        notes.append(f"Passed over the hidden {'sheets' if hidden[1:] else 'sheet'} {listing(hidden)}.")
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


def _merged_ranges(sheet: CalamineSheet, grid: Grid) -> list[tuple[range, range]]:
    """The rows and columns of each in the grid, which starts at the first cell that holds something."""
    try:
        corners = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        return []
    top, left = sheet.start or (0, 0)
    ranges = []
    for (first_row, first_column), (last_row, last_column) in corners:
        rows = range(first_row - top, min(last_row - top + 1, len(grid)))
        columns = range(first_column - left, min(last_column - left + 1, sheet.width))
        if rows and columns and rows.start >= 0 and columns.start >= 0:
            ranges.append((rows, columns))
    return ranges


def _fill_down(grid: Grid, merged: list[tuple[range, range]]) -> None:
    """Rows that hold nothing but the lower halves of merged cells are only there for their height."""
    blank = {row for rows, _ in merged for row in rows if all(cell is None for cell in grid[row])}
    for rows, columns in merged:
        for row in rows:
            if row not in blank:
                grid[row][columns.start] = grid[rows.start][columns.start]


def _fill_across(grid: Grid, merged: list[tuple[range, range]], header: Header) -> None:
    """Only in the data: a title or a remark that spans the table must remain one cell."""
    for rows, columns in merged:
        for row in rows:
            if len(columns) > 1 and row >= header.n_rows and sum(cell is not None for cell in grid[row]) > 1:
                for column in columns:
                    if header.names[column]:
                        grid[row][column] = grid[row][columns.start]
