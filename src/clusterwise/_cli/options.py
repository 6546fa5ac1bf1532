"""Options that several commands share."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from clusterwise import InputError
from clusterwise._cli.console import note

if TYPE_CHECKING:
    from clusterwise.files import Table

Flag = Annotated[bool, Parameter(negative=())]
Columns = Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)]


@Parameter(name="*", group="Reading")
@dataclass(frozen=True)
class Reading:
    sheet: str | None = None
    """The sheet of a spreadsheet. By default, the first that holds a table."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a file whose numbers (1,234) leave it unclear."""

    def read(self, path: Path) -> "Table":
        from clusterwise.files import read_table

        table = read_table(path, sheet=self.sheet, decimal=self.decimal)
        for message in table.notes:
            note(f"Note: {message}")
        return table


def find_columns(table: "Table", given: tuple[str, ...]) -> list[str]:
    """The columns that a repeatable option names. A value is one name, or several with commas between."""
    names = [name for value in given for name in ([value] if value in table.names else value.split(","))]
    return list(dict.fromkeys(table.find(name.strip()) for name in names))


def cluster_counts(text: str) -> int | range | str:
    """4, 2-8 or auto."""
    if text == "auto":
        return text
    match = re.fullmatch(r"([1-9][0-9]{0,8})(?:-([1-9][0-9]{0,8}))?", text.strip())
    if match is None or int(match[2] or match[1]) < int(match[1]):
        raise InputError(f"--clusters must be a number, a range such as 2-8, or auto, not {text!r}.")
    return range(int(match[1]), int(match[2]) + 1) if match[2] else int(match[1])
