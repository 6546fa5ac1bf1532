"""Writing a table so that text stays text."""

import csv
import datetime
import gzip
import io
import math
import os
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from numbers import Integral, Real
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from clusterwise._core.atomic import atomic_write, check_writable
from clusterwise._data import spelling
from clusterwise._data.frames import cells_of
from clusterwise.exceptions import InputError
from clusterwise.files._parquet import PARQUET, row_groups
from clusterwise.files._spreadsheet import EXACT_WHOLE_NUMBERS, FIRST_EXCEL_DAY

_DELIMITER_OF = {".csv": ",", ".txt": ",", ".tsv": "\t"}
_EXCEL_FORMATS = {"date": "yyyy-mm-dd", "time": "yyyy-mm-dd hh:mm:ss", "duration": "[h]:mm:ss"}
_EXCEL_ROWS = 1_048_575  # the format's limit, less a row for the header
_EXCEL_COLUMNS = 16_384  # the format's limit
_EXCEL_CHARACTERS = 32_767  # the format's limit for a cell
_ARROW_EXPONENTS = 1e10  # from here on Arrow writes an exponent, which would disguise an account number
_GZIP_LEVEL = 6  # that of the gzip program; Python's default of 9 is much slower for little gain


def check_output(
    path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = (), *, table: bool = False
) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace an input.

    Parameters
    ----------
    path : str or path
        The output.
    inputs : iterable of str or path
        The files and folders that the work reads.
    table : bool
        Whether the output is a table, whose extension must then name a format.
    """
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file.")
    if not path.resolve().parent.is_dir():
        raise InputError(f"The folder of {path} does not exist; create it first.")
    for source in inputs:
        if Path(source).is_dir() and Path(source).resolve() in path.resolve().parents:
            raise InputError(f"{path} would become part of the input folder {source}; write it elsewhere.")
        if path.exists() and Path(source).exists() and path.samefile(source):
            raise InputError(f"Writing {path} would overwrite the input {source}; choose another name.")
    names_a_table = _delimiter(path) is not None or path.suffix.lower() in (".xlsx", *PARQUET)
    if table and not names_a_table:
        raise InputError(f"Cannot tell a format from {path}; end it in .csv, .tsv, .csv.gz, .xlsx or .parquet.")
    if names_a_table and not table:
        raise InputError(f"{path} is the name of a table, and this output is not one; choose another extension.")
    try:
        check_writable(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}); choose another name or folder.") from None


def _delimiter(path: Path) -> str | None:
    return _DELIMITER_OF.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def write_table(
    frames: pd.DataFrame | Iterable[pd.DataFrame],
    path: str | os.PathLike[str],
    *,
    typed: bool = False,
    source: str | os.PathLike[str] | None = None,
    delimiter: str = ",",
    decimal: str = ".",
) -> None:
    """Write a table in the format that the extension names. A failure leaves an existing file unchanged.

    Parameters
    ----------
    frames : pandas.DataFrame or iterable of them
        The table, or its pieces.
    path : str or path
        It ends in .csv, .txt or .tsv, perhaps with .gz, or in .xlsx or .parquet.
    typed : bool
        Whether text is to stay text. Otherwise, text that spells plain numbers becomes numbers in Excel and Parquet,
        though not in Parquet from several pieces, as a later one might hold a word.
    source : str or path, optional
        The Parquet file or folder that the rows came from. In Parquet, its columns keep their types.
    delimiter : str
        For .csv and .txt.
    decimal : {".", ","}
        The decimal mark of the numbers in a text file, and of the text in `frames`.
    """
    check_output(path, table=True)
    suffix = Path(path).suffix.lower()
    named_delimiter = _delimiter(Path(path))
    if named_delimiter == "\t":
        delimiter = named_delimiter
    pieces = _pieces(frames)
    with atomic_write(path) as stream:
        if suffix == ".xlsx":
            _write_excel(pieces, stream, typed, decimal)
        elif named_delimiter is None:
            _write_parquet(pieces, stream, typed, decimal, [] if source is None else row_groups(Path(source))[1])
        elif suffix == ".gz":
            with gzip.GzipFile("", "wb", _GZIP_LEVEL, stream, mtime=0) as packed:
                write_csv(pieces, cast(IO[bytes], packed), delimiter, decimal)
        else:
            write_csv(pieces, stream, delimiter, decimal)


def write_csv(
    frames: pd.DataFrame | Iterable[pd.DataFrame], stream: IO[bytes], delimiter: str = ",", decimal: str = "."
) -> None:
    """Write a table as UTF-8 text. Text that a spreadsheet would run as a formula gets an apostrophe in front.

    Parameters
    ----------
    frames : pandas.DataFrame or iterable of them
        The table, or its pieces.
    stream : binary file
        Where it goes.
    delimiter : str
        What stands between the cells.
    decimal : {".", ","}
        The decimal mark of the columns of floats.
    """
    for number, frame in enumerate(_pieces(frames)):
        names = _with_formulas_escaped(pd.Series(frame.columns))
        safe = frame.apply(_for_csv, decimal=decimal)
        texts = [names, *(column for _, column in safe.items() if column.dtype == spelling.TEXT)]
        # The csv module quotes only the line end that it writes, but readers also end a line at a carriage return.
        has_return = any(text.str.contains("\r", regex=False).any() for text in texts)
        safe.to_csv(
            stream,
            sep=delimiter,
            header=list(names) if number == 0 else False,
            index=False,
            quoting=csv.QUOTE_ALL if has_return else csv.QUOTE_MINIMAL,
            lineterminator="\n",
            encoding="utf-8",
        )


def _pieces(frames: pd.DataFrame | Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    return iter([frames] if isinstance(frames, pd.DataFrame) else frames)


def _for_csv(column: pd.Series, decimal: str) -> pd.Series:
    if column.dtype.kind != "f":
        return column if cells_of(column).text is None else _with_formulas_escaped(column)
    if column.dtype == np.float64 and not (column.abs() >= _ARROW_EXPONENTS).any():
        # Arrow formats floats ten times as fast as pandas does, and as exactly.
        text = pd.Series(pa.array(column).cast(pa.string()), column.index, spelling.TEXT)
    else:
        text = column.astype(spelling.TEXT)
    return text.str.replace(".", decimal, regex=False)


def _with_formulas_escaped(column: pd.Series) -> pd.Series:
    text = column.astype(spelling.TEXT).fillna("")
    risky = text.str.match(r"\s*(?:[=@]|[+-]+[^+-])").to_numpy(dtype=bool, copy=True)
    suspects = spelling.tidy(text[risky])
    risky[risky] = np.isnan(spelling.spelled_numbers(suspects)) & np.isnan(spelling.spelled_numbers(suspects, ","))
    return text.mask(risky, "'" + text)


def _with_numbers_parsed(column: pd.Series, decimal: str) -> pd.Series:
    """For a typed format: plain numerals as numbers, and anything else, such as 007, as it was typed."""
    text = cells_of(column).text
    if text is None or isinstance(column.dtype, pd.CategoricalDtype):
        return column.infer_objects()
    plain = text.str.fullmatch(rf"(?:-?(?:0|[1-9][0-9]{{0,14}})(?:[{decimal}][0-9]+)?(?:[eE][+-][0-9]{{1,2}})?)?")
    if plain.all() and (text != "").any():
        return pd.to_numeric(text.str.replace(decimal, ".", regex=False).replace("", pd.NA)).set_axis(column.index)
    return column.astype(spelling.TEXT)


def _write_parquet(
    pieces: Iterator[pd.DataFrame], stream: IO[bytes], typed: bool, decimal: str, fields: Iterable[pa.Field]
) -> None:
    """The types that the source's `fields` lack come from the first piece."""
    head = list(islice(pieces, 2))
    frame = head[0] if typed or len(head) > 1 else head[0].apply(_with_numbers_parsed, decimal=decimal)
    first = pa.Table.from_pandas(frame, preserve_index=False)
    guessed = [field.with_type(pa.string()) if field.type == pa.null() else field for field in first.schema]
    known = {field.name: field for field in fields}
    schema = pa.schema([known.get(field.name, field) for field in guessed], _pandas_metadata(first.schema, known))
    with pyarrow.parquet.ParquetWriter(stream, schema) as writer:
        for piece in chain([frame], head[1:], pieces):
            columns = [_as_arrow(piece.iloc[:, j], field) for j, field in enumerate(schema)]
            writer.write_table(pa.Table.from_arrays(columns, schema=schema))


def _pandas_metadata(schema: pa.Schema, known: dict[str, pa.Field]) -> dict[bytes, bytes] | None:
    """Pandas cannot read back its own names for the types of lists and records."""
    return None if any(pa.types.is_nested(field.type) for field in known.values()) else schema.metadata


def _as_arrow(column: pd.Series, field: pa.Field) -> pa.Array:
    """In a column that can have no null, NaN is a value."""
    return pa.array(column, field.type, from_pandas=field.nullable)


def _write_excel(pieces: Iterator[pd.DataFrame], stream: IO[bytes], typed: bool, decimal: str) -> None:
    import xlsxwriter  # only here, so that other formats do without it

    frames: list[pd.DataFrame] = []
    for piece in pieces:
        frames.append(piece)
        if sum(map(len, frames)) > _EXCEL_ROWS or piece.shape[1] > _EXCEL_COLUMNS:
            raise InputError("The table is larger than an Excel sheet; write .csv or .parquet.")
    frame = pd.concat(frames, ignore_index=True).apply(_for_excel)
    frame = frame.infer_objects() if typed else frame.apply(_with_numbers_parsed, decimal=decimal)
    for name, column in frame.items():
        if column.dtype == spelling.TEXT and (column.str.len() > _EXCEL_CHARACTERS).any():
            raise InputError(f"Column {name!r} has more text than an Excel cell holds; write .csv or .parquet.")
    # Built in memory, so that a full disk fails in our own write, and not as an error of the writer's own kind.
    workbook = io.BytesIO()
    with xlsxwriter.Workbook(workbook, {"in_memory": True}) as book:
        sheet = book.add_worksheet("Sheet1")
        formats = {kind: book.add_format({"num_format": shown}) for kind, shown in _EXCEL_FORMATS.items()}
        for position, (name, column) in enumerate(frame.items()):
            sheet.write_string(0, position, str(name))
            for row, cell in zip((column.dropna().index + 1).tolist(), column.dropna().tolist(), strict=True):
                _write_cell(sheet, row, position, cell, formats)
    stream.write(workbook.getbuffer())


def _write_cell(sheet: Any, row: int, position: int, cell: Any, formats: dict[str, Any]) -> None:
    """By its type, as the writer itself would turn text that starts with = into a formula."""
    match cell:
        case bool():
            sheet.write_boolean(row, position, cell)
        case float() | int() | Real() | Decimal() if math.isfinite(cell):
            sheet.write_number(row, position, float(cell))
        case datetime.timedelta():
            sheet.write_number(row, position, cell / datetime.timedelta(days=1), formats["duration"])
        case datetime.date():
            sheet.write_datetime(
                row, position, cell, formats["time" if isinstance(cell, datetime.datetime) else "date"]
            )
        case _ if text := str(cell):
            sheet.write_string(row, position, text)


def _for_excel(column: pd.Series) -> pd.Series:
    """As text, what Excel would change: times with a zone, early dates, and numbers of more digits than it keeps."""
    if column.dtype.kind in "iuOM" and not isinstance(column.dtype, pd.StringDtype):
        cells = column.astype(object)
        if any(map(_is_beyond_excel, cells.dropna())):
            return cells.map(str, na_action="ignore").astype(spelling.TEXT)
    return column


def _is_beyond_excel(cell: object) -> bool:
    if getattr(cell, "tzinfo", None) is not None:
        return True
    if isinstance(cell, datetime.date):
        return (cell.year, cell.month, cell.day) < FIRST_EXCEL_DAY or cell.year > datetime.MAXYEAR
    return isinstance(cell, Integral | Decimal) and abs(float(cell)) >= EXACT_WHOLE_NUMBERS


def write_text(text: str | bytes, path: str | os.PathLike[str]) -> None:
    """Write text as UTF-8, or bytes as they are. If writing fails, an existing file is left unchanged."""
    with atomic_write(path) as stream:
        stream.write(text if isinstance(text, bytes) else text.encode())
