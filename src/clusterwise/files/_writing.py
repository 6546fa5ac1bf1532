"""Writing a table so that text stays text."""

import gzip
import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from clusterwise._core.atomic import atomic_write
from clusterwise._data import spelling
from clusterwise._data.frames import cells_of
from clusterwise.exceptions import InputError
from clusterwise.files._parquet import PARQUET

_DELIMITER_OF = {".csv": ",", ".txt": ",", ".tsv": "\t"}
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767


def check_output(
    path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = (), *, table: bool = False
) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace an input."""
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


def _delimiter(path: Path) -> str | None:
    return _DELIMITER_OF.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def write_table(
    frames: pd.DataFrame | Iterable[pd.DataFrame], path: str | os.PathLike[str], *, typed: bool = False
) -> None:
    """Write a frame, or its pieces, in the format that the extension names. An older file survives a failure.

    Text that spells plain numbers becomes numbers in Excel and Parquet, unless the frame is already `typed`. In
    Parquet it stays text if there are several pieces, as a later one might hold a word.
    """
    check_output(path, table=True)
    suffix, delimiter = Path(path).suffix.lower(), _delimiter(Path(path))
    pieces = iter([frames] if isinstance(frames, pd.DataFrame) else frames)
    with atomic_write(path) as stream:
        if suffix == ".xlsx":
            _write_excel(pieces, stream, typed)
        elif delimiter is None:
            _write_parquet(pieces, stream, typed)
        elif suffix == ".gz":
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                write_csv(pieces, packed, delimiter)  # type: ignore[arg-type]
        else:
            write_csv(pieces, stream, delimiter)


def write_csv(frames: pd.DataFrame | Iterable[pd.DataFrame], stream: IO[bytes], delimiter: str = ",") -> None:
    """Write UTF-8. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    for number, frame in enumerate([frames] if isinstance(frames, pd.DataFrame) else frames):
        safe = frame.apply(lambda column: column if cells_of(column).text is None else _defused(column))
        header = list(_defused(pd.Series(frame.columns))) if number == 0 else False
        safe.to_csv(stream, sep=delimiter, header=header, index=False, lineterminator="\n", encoding="utf-8")


def _defused(column: pd.Series) -> pd.Series:
    text = column.astype(spelling.TEXT).fillna("")
    risky = text.str.match(r"\s*(?:[=@]|[+-]+[^+-])").to_numpy(dtype=bool, copy=True)
    suspects = spelling.tidy(text[risky])
    risky[risky] = np.isnan(spelling.spelled_numbers(suspects)) & np.isnan(spelling.spelled_numbers(suspects, ","))
    return text.mask(risky, "'" + text)


def _restored(column: pd.Series) -> pd.Series:
    """For a typed format: plain numerals as numbers, and anything else, such as 007, as it was typed."""
    text = cells_of(column).text
    if text is None or isinstance(column.dtype, pd.CategoricalDtype):
        return column.infer_objects()
    plain = text.str.fullmatch(r"(?:-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][+-][0-9]{1,2})?)?")
    if plain.all() and (text != "").any():
        return pd.to_numeric(text.replace("", pd.NA)).set_axis(column.index)
    return column.astype(spelling.TEXT)


def _write_parquet(pieces: Iterator[pd.DataFrame], stream: IO[bytes], typed: bool) -> None:
    head = list(islice(pieces, 2))
    first = pa.Table.from_pandas(head[0] if typed or head[1:] else head[0].apply(_restored), preserve_index=False)
    schema = pa.schema(
        [field.with_type(pa.string()) if field.type == pa.null() else field for field in first.schema],
        first.schema.metadata,
    )
    with pyarrow.parquet.ParquetWriter(stream, schema) as writer:
        writer.write_table(first.cast(schema))
        for piece in chain(head[1:], pieces):
            writer.write_table(pa.Table.from_pandas(piece, schema, preserve_index=False))


def _write_excel(pieces: Iterator[pd.DataFrame], stream: IO[bytes], is_typed: bool) -> None:
    frames: list[pd.DataFrame] = []
    for piece in pieces:
        frames.append(piece)
        if sum(map(len, frames)) > _EXCEL_ROWS or piece.shape[1] > _EXCEL_COLUMNS:
            raise InputError("The table is larger than an Excel sheet; write .csv or .parquet.")
    typed = pd.concat(frames, ignore_index=True)
    typed = typed.infer_objects() if is_typed else typed.apply(_restored)
    for name in typed:
        if isinstance(typed[name].dtype, pd.DatetimeTZDtype):  # Excel has no time zones
            typed[name] = typed[name].astype(spelling.TEXT)
        elif typed[name].dtype == spelling.TEXT and (typed[name].str.len() > _EXCEL_CHARACTERS).any():
            raise InputError(f"Column {name!r} has more text than an Excel cell holds; write .csv or .parquet.")
    with pd.ExcelWriter(stream, engine="xlsxwriter") as writer:
        sheet = writer.book.add_worksheet("Sheet1")
        # Left to itself, the writer turns text that starts with = or {= into formulas.
        sheet.add_write_handler(
            str, lambda sheet, row, column, text, *_: sheet.write_string(row, column, text) if text else 0
        )
        typed.to_excel(writer, sheet_name="Sheet1", index=False)


def write_text(text: str, path: str | os.PathLike[str]) -> None:
    """Write UTF-8. An older file survives a failure."""
    with atomic_write(path) as stream:
        stream.write(text.encode())
