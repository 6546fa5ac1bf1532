"""A file's format and its bytes or text, which may be packed with gzip or in a zip archive."""

import gzip
import io
import math
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import charset_normalizer

from clusterwise._core.words import listing
from clusterwise.exceptions import InputError
from clusterwise.files._parquet import PARQUET

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".tab", ".dat", ".data"], "text"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"], "spreadsheet"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "JSON"),
    **dict.fromkeys([".sav", ".zsav"], "SPSS"),
    **dict.fromkeys([".sas7bdat", ".xpt"], "SAS"),
    **dict.fromkeys(PARQUET, "Parquet"),
    ".dta": "Stata",
}
_NO_TABLE = re.compile(r"(?i)\..*|(?:read.?me|licen[cs]e)(?:\.txt|\.md)?")  # names in a zip archive
_MOST_UNPACKED_BYTES = 2 * 10**9
_GZIP_RATIO = 5  # on the high side for tables, so that a borderline file is streamed
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1251", "cp932", "cp949", "gb18030"]  # more would garble Western text
_FOREIGN_WORD = re.compile(r"\b[^\W\d\x00-\x7f²³]{2,}\b")  # a Western word has some letter without an accent


@dataclass(frozen=True)
class TableSource:
    """`suffix` and `size` are those of the unpacked file, and `member` is its name in a zip archive."""

    path: Path
    suffix: str
    size: int
    member: str | None = None

    @classmethod
    def of(cls, path: Path) -> "TableSource":
        size = path.stat().st_size
        suffix = path.suffix.lower()
        if suffix == ".gz":
            return cls(path, Path(path.stem).suffix.lower(), size * _GZIP_RATIO)
        if suffix != ".zip":
            return cls(path, suffix, size)
        with _unpacking(), zipfile.ZipFile(path) as archive:
            member = _only_table(archive)
        return cls(path, Path(member.filename).suffix.lower(), member.file_size, member.filename)

    @property
    def format(self) -> str:
        if self.suffix == ".xls":  # many programs export text under this name
            with self.open() as stream:
                return "spreadsheet" if b"\0\0" in stream.read(512) else "text"
        return _FORMATS.get(self.suffix, "text")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _unpacking():
            if self.member is not None:
                with zipfile.ZipFile(self.path) as archive, archive.open(self.member) as stream:
                    yield stream
            else:
                with gzip.open(self.path) if self.path.suffix.lower() == ".gz" else self.path.open("rb") as file:
                    yield cast(IO[bytes], file)

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    @contextmanager
    def decoded(self, encoding: str | None) -> Iterator[tuple[io.TextIOWrapper, list[str]]]:
        """The text with its own line ends, and a note on an encoding that is a guess."""
        with self.open() as stream:
            name = encoding or _encoding(stream)
            notes = []
            if not encoding and not name.startswith("utf"):
                notes.append(f"Read the text as {name}; if its letters look wrong, give the right --encoding.")
            try:
                yield io.TextIOWrapper(stream, name, newline=""), notes
            except UnicodeError:
                raise InputError(f"It is not text in {name}; give its --encoding, or save it in UTF-8.") from None


def assumed_encoding(path: str | os.PathLike[str], conventions: Mapping[str, Any]) -> str | None:
    """Return the encoding in another table's `conventions`, unless this file is in Unicode or is not text."""
    usual: str | None = conventions.get("encoding")
    if usual is None or Path(path).is_dir() or (source := TableSource.of(Path(path))).format not in ("text", "JSON"):
        return None
    with source.open() as stream:
        return None if _encoding(stream).startswith("utf") else usual


def _encoding(stream: IO[bytes]) -> str:
    """From the first lines that are not ASCII, as only those tell the encodings apart."""
    runs = iter(lambda: stream.read(2**20) + stream.readline(), b"")
    lines = next((run for run in runs if not run.isascii()), b"").splitlines(keepends=True)
    sample = b"".join(line for line in lines if not line.isascii())
    if sample.startswith((b"\xff\xfe", b"\xfe\xff")):  # UTF-16 cannot be cut into lines as bytes
        sample = sample[:2]
    stream.seek(0)
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
    texts = {name: str(match) for match in matches for name in match.could_be_from_charset}
    # The library ranks encodings by likeness to prose, and would take a column of £ or µm for Japanese.
    is_western = "cp1252" in texts and not _FOREIGN_WORD.search(texts["cp1252"])
    preferred = ["utf_8", "utf_16", "cp1252"] if is_western else ["utf_8", "utf_16"]
    return next((name for name in [*preferred, *texts] if name in texts), "utf_8")


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError) as error:
        raise InputError(
            f"It cannot be unpacked ({error}); unpack it with another program, or save it again."
        ) from None


def _only_table(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    files = [
        each for each in archive.infolist() if not (each.is_dir() or _NO_TABLE.fullmatch(Path(each.filename).name))
    ]
    tables = [each for each in files if Path(each.filename).suffix.lower() in _FORMATS] or files
    if len(tables) != 1:
        names = listing([each.filename for each in tables], 12) if tables else "no table"
        raise InputError(f"The archive must hold one table, but it holds {names}; unpack the one that you want.")
    table = tables[0]
    if table.flag_bits & 1:
        raise InputError("The archive has a password; unpack it first.")
    if table.file_size > _MOST_UNPACKED_BYTES:
        raise InputError(
            f"It unpacks to {table.file_size:,} bytes, over the limit of {_MOST_UNPACKED_BYTES:,}; unpack it first."
        )
    return table
