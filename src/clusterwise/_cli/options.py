"""Options that several commands share."""

import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

import clusterwise
from clusterwise import InputError
from clusterwise._cli.console import note, progress
from clusterwise.exceptions import all_or_faults

if TYPE_CHECKING:
    import pandas as pd

    from clusterwise.files import Table

_LONGEST_LIST = 200  # characters, of names in a message
_MISSING_BESIDE_REMARKS = 0.9  # of the rows; a fuller column may be data that has lost its name

Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Clusters = Annotated[str, Parameter(help="The number of groups, a range such as 2-8, or auto.")]
ModelPath = Annotated[Path | None, Parameter(help="Save the model to this file.")]
SavedModel = Annotated[Path, Parameter(help="A file from `clusterwise fit --out`.")]
DataPath = Annotated[Path, Parameter(help="A CSV, Excel, Parquet, JSON, SPSS, Stata or SAS file.")]
Columns = Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)]


FURTHER = Group("Further options", sort_key=2)


@Parameter(name="*", group=Group("Reading", sort_key=3))
@dataclass(frozen=True)
class Reading:
    sheet: str | None = None
    """The sheet to read. By default, the first visible one with a table."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for numbers such as 1,234."""
    date_order: Literal["dmy", "mdy"] | None = None
    """The order in dates such as 01/02/2024."""
    encoding: str | None = None
    """The encoding of the text, such as cp1250. By default, it is detected."""
    header: int | None = None
    """The line that holds the names, counted from 1."""
    rows: str | None = None
    """The first and last lines of data, such as 6-65, or 6- for all from line 6."""

    def _arguments(self) -> dict[str, Any]:
        if self.rows is None:
            return asdict(self)
        match = re.fullmatch(r"([0-9]{1,18})-([0-9]{0,18})", self.rows.strip())
        if match is None:
            raise InputError(f"--rows must be the first and last lines of data, such as 6-65, not {self.rows!r}.")
        return asdict(self) | {"rows": (int(match[1]), int(match[2]) if match[2] else None)}

    def read(self, path: Path) -> "Table":
        from clusterwise.files import read_table

        return read_table(path, **self._arguments())

    def parts(self, path: Path) -> list[Callable[[], Iterator["Table"]]]:
        from clusterwise.files import read_parts

        return read_parts(path, **self._arguments())

    def tables(self, path: Path, conventions: dict[str, Any], whole: bool = False) -> Iterator["Table"]:
        """The file in pieces or `whole`, read by the `conventions` of a model's training file."""
        from clusterwise.files import assumed_encoding

        reading = replace(self, encoding=self.encoding or assumed_encoding(path, conventions))
        for table in [reading.read(path)] if whole else (table for part in reading.parts(path) for table in part()):
            yield table.assuming(conventions)


@contextmanager
def noting(table: "Table", printed: set[str] | None = None) -> Iterator[None]:
    """Print the table's notes once its columns have been read, which adds to them. Skip those already `printed`."""
    printed = set() if printed is None else printed
    try:
        with table.numbering():
            yield
    finally:
        for message in table.notes:
            if message not in printed:
                note(f"Note: {message}")
        printed.update(table.notes)


@Parameter(name="*", group=Group("For a model of treatment effects", sort_key=1))
@dataclass(frozen=True)
class Decision:
    cost: Columns = ()
    """The cost of a treatment in the target's units, or ARM=COST once for each arm. With an elasticity, the cost of a
    unit sold. predict and export then add `recommended`, and evaluate gives the net gains."""
    minimize: Flag = False
    """With --cost, for a target that should fall, such as churn."""

    def arguments(self) -> dict[str, Any]:
        """The arguments `cost` and `maximize`, or none without --cost."""
        cost = self.cost
        if self.minimize and not cost:
            raise InputError("--minimize needs --cost, which may be 0.")
        try:
            by_arm = {item.rpartition("=")[0].strip(): float(item.rpartition("=")[2]) for item in cost}
        except ValueError:
            by_arm = {}
        if len(by_arm) != len(cost) or ("" in by_arm and len(cost) > 1):
            raise InputError(f"--cost must be a number, or ARM=COST once for each arm, not {' '.join(cost)!r}.")
        return {"cost": by_arm.get("", by_arm), "maximize": not self.minimize} if cost else {}


def class_labels(table: "Table", name: str) -> "pd.Series":
    """A target of labels as text, with "" for a missing one."""
    return table.labels(name).astype(object).where(~table.gaps(name), "")


def model_inputs(table: "Table", columns: list[dict[str, Any]]) -> "pd.DataFrame":
    """A fitted model's columns under the model's names, each read as it was in training."""
    import pandas as pd

    def read(name: str, kind: str) -> Any:
        if kind == "unused":
            return float("nan")
        reader = {"number": table.inputs, "date": table.dates}.get(kind, table.levels)
        return reader(table.find(name))

    absent = [column["name"] for column in columns if column["kind"] != "unused" and not table.has(column["name"])]
    if len(absent) > 1:
        needed, found = (shorten(", ".join(map(repr, names)), _LONGEST_LIST) for names in (absent, table.names))
        raise InputError(f"The model needs the columns {needed}; the table has {found}.")
    readers = {column["name"]: partial(read, column["name"], column["kind"]) for column in columns}
    return pd.DataFrame(all_or_faults(readers), table.cells.index)


@Parameter(name="*")
@dataclass(frozen=True)
class Inputs:
    drop: Columns = ()
    """Columns to leave out: names, a range (a..z) or a pattern ("nm*"). Repeat the option, or use commas."""
    nominal: Columns = ()
    """Columns whose values are labels, even where they look like numbers."""
    weight: Annotated[str | None, Parameter(group=FURTHER)] = None
    """A column of row weights."""
    weighting: Annotated[
        Literal["auto", "frequency", "sampling"], Parameter(show_choices=False, show_default=False, group=FURTHER)
    ] = "auto"
    """frequency for counts of rows, sampling for survey weights, or auto."""
    missing: Annotated[
        tuple[str, ...], Parameter(allow_leading_hyphen=True, negative=(), show_default=False, group=FURTHER)
    ] = ()
    """A code for a missing value, in all columns (--missing -1) or in one (--missing rating=9). Repeat the option."""
    keep_wild: Annotated[Flag, Parameter(group=FURTHER)] = False
    """Fit outliers and sentinel codes such as 99999 as they are."""
    seed: Annotated[int, Parameter(group=FURTHER)] = 0
    """The random seed."""
    jobs: Annotated[int, Parameter(group=FURTHER)] = -1
    """Cores to use; -1 is all. The result does not depend on it."""

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that every estimator takes."""
        return {
            "keep_wild": self.keep_wild,
            "weighting": self.weighting,
            "random_state": self.seed,
            "n_jobs": self.jobs,
        }

    def missing_values(self, table: "Table", arguments: dict[str, Any]) -> dict[str, list[str]] | None:
        """The argument `missing` for the X and y among these."""
        import pandas as pd

        if not self.missing:
            return None
        by_column: dict[str, list[str]] = {name: [] for name in table.names}
        for item in self.missing:
            name, _, value = item.rpartition("=")
            for each in find_columns(table, (name,)) if name else table.names:
                labels = table.value_labels.get(each, {}).items()
                by_column[each] += [value, *(label for code, label in labels if str(code) in (value, f"{value}.0"))]
        used = [*arguments["X"], *pd.DataFrame(arguments.get("y"))]
        return {name: values for name, values in by_column.items() if values and name in used}

    def check(self) -> None:
        if self.jobs == 0 or self.seed < 0:
            raise InputError("--jobs must not be 0." if self.jobs == 0 else "--seed must be 0 or more.")

    def frame(self, table: "Table", taken: Collection[str], only: Collection[str] | None = None) -> "pd.DataFrame":
        """The columns that are neither dropped nor `taken` for another role."""
        from clusterwise.files import identifier_names

        row_labels = [name for name in table.names[:1] if name == "(column 1)"]
        if row_labels:
            note("Note: The first column has no name, so it is taken for row labels and left out.")
        unnamed = [name for name in table.names[1:] if re.fullmatch(r"\(column \d+\)", name)]
        remarks = [name for name in unnamed if only is None and table.gaps(name).mean() > _MISSING_BESIDE_REMARKS]
        if remarks:
            note(f"Note: Left out {', '.join(remarks)}, with no name and few values, as remarks beside the table.")
        left_out = {
            *taken,
            *row_labels,
            *remarks,
            *find_columns(table, self.drop),
            self.weight and table.find(self.weight),
        }
        names = [name for name in table.names if name not in left_out]
        # A model with no terms still needs a table with its rows.
        names = names if only is None else [name for name in dict.fromkeys(only) if name not in left_out] or names[:1]
        if not names and only is not None and not only:
            return table.frame(table.names[:1], table.names[:1]).iloc[:, :0]
        if not names:
            raise InputError("There is no column to use as an input; check the delimiter and --drop.")
        frame = table.frame(names, find_columns(table, self.nominal))
        serials = identifier_names(frame) if only is None else []
        if serials and len(serials) < len(names):
            note(f"Note: Left out {', '.join(serials)}, as an identifier; rename a column to use it as an input.")
            return frame.drop(columns=serials)
        return frame

    def weights(self, table: "Table") -> "pd.Series":
        import pandas as pd

        name = self.weight and table.find(self.weight)
        return pd.Series(table.numbers(name) if name else 1.0, table.cells.index, name=name)


@Parameter(name="*", group=Group("Output", sort_key=0))
@dataclass(frozen=True)
class Showing:
    report: Path | None = None
    """Write a self-contained HTML report to this file."""
    json: Flag = False
    """Print the summary as JSON."""
    full: Flag = False
    """Print the whole summary, with every term."""

    def check(self, source: Path, out: Path | None = None) -> None:
        """Refuse unusable output paths before any work is done."""
        from clusterwise.files import check_output

        for path in filter(None, [out, self.report]):
            check_output(path, [source])
        if self.report is not None and self.report.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--report writes a web page, so end {self.report} in .html.")
        if out is not None and out.suffix.lower() in (".html", ".htm"):
            raise InputError(f"--out saves the model; use --report for the page {out}.")

    def show(self, model: Any, out: Path | None = None) -> None:
        if out is not None:
            with progress(spinner=False):
                model.save(out)
            note(f"Saved the model to {out}.")
        if self.report is not None:
            clusterwise.write_report(model, self.report)
            note(f"Wrote the report to {self.report}.")
        summary = model.summary()
        print(summary.to_json() if self.json else summary.to_text(self.full, text_width()))


def text_width() -> int:
    return min(max(shutil.get_terminal_size((100, 24)).columns, 60), 120)


def find_columns(table: "Table", given: tuple[str, ...]) -> list[str]:
    """The columns that a repeatable option names. A value lists names, ranges (a..z) and patterns (nm*)."""

    def expanded(name: str) -> list[str]:
        if name in table.names:
            return [name]
        if ".." in name:
            first, last = sorted(table.names.index(table.find(end.strip())) for end in name.split("..", 1))
            return table.names[first : last + 1]
        return [other for other in table.names if fnmatchcase(other, name.replace("[", "[[]"))] or [table.find(name)]

    names = [name for value in given for name in ([value] if value in table.names else value.split(","))]
    return list(dict.fromkeys(found for name in names for found in expanded(name.strip())))


def counts(flag: str, text: str) -> int | range | str:
    """Parse an option such as 4, 2-8 or auto."""
    if text == "auto":
        return text
    match = re.fullmatch(r"([1-9][0-9]{0,8})(?:-([1-9][0-9]{0,8}))?", text.strip())
    if match is None or int(match[2] or match[1]) < int(match[1]):
        raise InputError(f"{flag} must be a number, a range such as 2-8, or auto, not {text!r}.")
    return range(int(match[1]), int(match[2]) + 1) if match[2] else int(match[1])
