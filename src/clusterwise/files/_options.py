"""The options that settle what a file's content leaves ambiguous."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from typing import TypeVar

from clusterwise.exceptions import InputError

DAY_FIRST = {"dmy": True, "mdy": False}
HEAD_ROWS = 100  # in which the header is looked for; exports put some dozens of lines of details above it
Line = TypeVar("Line")


@dataclass(frozen=True)
class Options:
    """The arguments of `read_table`."""

    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    header: int | None = None
    rows: tuple[int, int | None] | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, *DAY_FIRST):
            raise InputError(f"The order of dates must be 'dmy' or 'mdy', not {self.date_order!r}.")
        try:
            "".encode(self.encoding or "utf_8")
        except LookupError:
            raise InputError(f"There is no encoding {self.encoding!r}; give a name such as cp1250.") from None
        if self.header is not None and not _is_line(self.header, 1):
            raise InputError(f"The header must be the number of a line, from 1, not {self.header!r}.")
        match self.rows:
            case None:
                pass
            case (first, last) if _is_line(first, (self.header or 0) + 1) and (last is None or _is_line(last, first)):
                pass
            case _:
                raise InputError(f"The rows must be a first and a last line below the header, not {self.rows!r}.")

    @property
    def n_data_lines(self) -> int | None:
        """Known if the user has said where the table ends."""
        return self.rows[1] - self.rows[0] + 1 if self.rows and self.rows[1] else None

    @property
    def n_skipped(self) -> int:
        """The lines that are not looked at. The one above the header may name groups of columns."""
        return max((self.header or 0) - 2, 0)

    def top(self, lines: Iterator[Line]) -> list[Line]:
        """Consume the lines above the data, as far as the options tell, and return those that may hold the names."""
        end = self.rows[0] - 1 if self.rows else self.n_skipped
        kept = range(self.n_skipped, self.n_skipped + HEAD_ROWS // 2)
        return [line for number, line in enumerate(islice(lines, end)) if number in kept]


def _is_line(number: object, least: int) -> bool:
    return isinstance(number, Integral) and least <= int(number) < 2**63
