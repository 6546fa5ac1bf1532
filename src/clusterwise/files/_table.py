"""A file's table: its cells as typed, and its columns as numbers, dates or text."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from clusterwise._core.numbering import rows_at
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.words import nearest_names
from clusterwise._data import dates, durations, spelling
from clusterwise._data.frames import Cells, cells_of
from clusterwise._data.identifiers import IDENTIFIER
from clusterwise._data.rows import QUICK_SAMPLE
from clusterwise._data.schema import LEAST_POOL
from clusterwise._data.units import quantities
from clusterwise.exceptions import InputError, all_or_faults
from clusterwise.files._options import DAY_FIRST

_BARE_ACCOUNTING_ZERO = " -   "  # as Excel saves it, where the format has no currency sign


@dataclass(frozen=True)
class Table:
    """A table as it was read from a file.

    Attributes
    ----------
    cells : pandas.DataFrame
        The file's cells as they were typed.
    notes : list of str
        What the reader skipped. Reading a column adds the conventions by which it was read.
    delimiter, encoding : str or None
        Those of a text file.
    decimal, usual_decimal : str or None
        The decimal mark to use, and the one to use where the file is ambiguous.
    places : range, array or None
        Of a piece or a sample, the rows' positions in the file.
    date_order : {"dmy", "mdy"} or None
        The order of day and month for the columns in which it is ambiguous.
    formats : dict
        The unit or the order of day and month of each column that has been read with one.
    value_labels : dict
        By column, the label of each code in a file of SPSS or Stata.
    codes : dict
        The same, with the codes as text, for the common levels of the columns that have been read.
    """

    cells: pd.DataFrame
    notes: list[str]
    delimiter: str | None = None
    decimal: str | None = None
    usual_decimal: str | None = None
    places: range | Integers | None = None
    date_order: str | None = None
    formats: dict[str, str] = field(default_factory=dict)
    value_labels: dict[str, dict[Any, str]] = field(default_factory=dict)
    codes: dict[str, dict[str, str]] = field(default_factory=dict)
    encoding: str | None = None

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return list(self.cells.columns)

    @property
    def empty_names(self) -> list[str]:
        """The names of the columns that hold only missing values."""
        return [name for name in self.names if self.gaps(name).all()]

    @property
    def known_decimal(self) -> str | None:
        """The decimal mark that was given, or the only one that the cells show."""
        return self.decimal or _only(self._decimal_marks_seen)

    @property
    def conventions(self) -> dict[str, Any]:
        """How the columns were read so far, as plain data for `assuming`."""
        encoding = None if (self.encoding or "utf").lower().startswith("utf") else self.encoding
        found = {"decimal": self.known_decimal, "formats": dict(self.formats)}
        return found | {key: value for key, value in {"codes": dict(self.codes), "encoding": encoding}.items() if value}

    def assuming(self, conventions: Mapping[str, Any]) -> "Table":
        """Read this table by the `conventions` of another, such as a model's training table.

        Those give the units and the labels of codes. They also settle an ambiguous decimal mark or order of dates.
        """
        return replace(
            self,
            usual_decimal=self.usual_decimal or conventions.get("decimal"),
            formats=self.formats | conventions.get("formats", {}),
            codes=self.codes | conventions.get("codes", {}),
        )

    def numbering(self) -> AbstractContextManager[None]:
        """Return a context in which messages number these rows as in the whole file."""
        return rows_at(self.places)

    def find(self, name: str) -> str:
        """Return a column's name as the table spells it, ignoring case and spacing, or raise `InputError`."""
        if name in self.cells.columns:
            return name
        matches = [other for other in self.names if _folded(other) == _folded(name)]
        if len(matches) != 1:
            hint = f"did you mean {' or '.join(map(repr, matches))}?" if matches else nearest_names(name, self.names)
            raise InputError(f"There is no column {name!r}; {hint}")
        return matches[0]

    def has(self, name: str) -> bool:
        """Tell whether `find` would find the column."""
        return name in self.cells.columns or sum(_folded(other) == _folded(name) for other in self.names) == 1

    def gaps(self, name: str) -> Mask:
        """Return a flag for each row: whether its cell would be a missing value in a numeric column."""
        cells = cells_of(self.cells[name])
        return np.isnan(cells.numbers) if cells.numbers is not None else spelling.are_missing(cells.text)

    def frame(self, columns: Sequence[str] | None = None, nominal: Collection[str] = ()) -> pd.DataFrame:
        """Convert columns to numbers, dates or text, according to their content.

        Parameters
        ----------
        columns : sequence of str, optional
            By default, all.
        nominal : collection of str
            Those that become categories, whatever they hold.

        Returns
        -------
        pandas.DataFrame
            Ready for an estimator.

        Raises
        ------
        InputError
            One error names all the columns that are at fault.
        """
        names = self.names if columns is None else columns
        readers = {name: partial(self.labels if name in nominal else self._column, name) for name in names}
        return pd.DataFrame(all_or_faults(readers))

    def numbers(self, name: str) -> Floats:
        """Read a numeric column. Missing values and stray words are NaN, and times in text are hours."""
        cells = self._cells(name)
        if cells.is_categorical and name in self.value_labels:
            self._note([f"Column {name!r} is used as numbers, by the codes of its labels."])
            codes = {label: code for code, label in self.value_labels[name].items()}
            cells = cells_of(self.cells[name].astype(object).map(lambda label: codes.get(label, label)))
        if cells.is_date:
            raise InputError(f"Column {name!r} must hold numbers, but it holds dates.")
        if cells.numbers is not None:
            return cells.numbers
        numbers = self._read(name, cells.text)
        if numbers.are_labels():
            numbers.check()
        numbers.check_units()
        return self._record_conventions(numbers, is_training=False)

    def inputs(self, name: str) -> pd.Series | Floats:
        """Read a numeric column for a fitted model. Times stay as text, because the model knows their unit."""
        cells = self._cells(name)
        if cells.text is None or name in self.value_labels:
            return pd.to_timedelta(self._typed(name)) if cells.is_duration else self.numbers(name)
        usual = self.formats.get(_folded(name))
        if usual in durations.UNITS or (usual is None and durations.has_times(cells.text)):
            return cells.text
        numbers = self._read(name, cells.text)
        if usual is not None and np.isnan(numbers.values).all() and (unit := quantities(cells.text).unit):
            raise InputError(
                f"Column {name!r} is in {unit} here, but was in {usual or 'no unit'} before; "
                "convert it to plain numbers on the earlier scale."
            )
        if numbers.credits.any():  # the model knows whether it has taken CR for crores
            return cells.text
        numbers.check_new_rows()
        return self._record_conventions(numbers, is_training=False)

    def dates(self, name: str) -> pd.Series:
        """Read a date column for a fitted model. If the order of day and month is not known, the model decides it."""
        text = self._cells(name).text
        if text is not None:
            dates.check_half_converted(name, text, self._typed_rows(name))
        day_first = self._stated_day_first(name)
        if text is None or day_first is None or not dates.year_last(text).any():
            return self.cells[name]
        return dates.require_dates(name, text, day_first).as_series()

    def levels(self, name: str) -> pd.Series:
        """Read a nominal column for a fitted model, with value labels from this file or from training for its codes."""
        column = self.cells[name]
        if name in self.value_labels:
            column = column if column.dtype == "category" else labelled(column, self.value_labels[name])
            sizes = column.value_counts()
            common = {
                code: label for code, label in self.value_labels[name].items() if sizes.get(label, 0) >= LEAST_POOL
            }
            self.codes[_folded(name)] = {str(code).removesuffix(".0"): label for code, label in common.items()}
        elif labels := self.codes.get(_folded(name)):
            text = cells_of(column).as_text()
            if not text.isin(labels.values()).all():  # labels may be numerals themselves
                return text.str.removesuffix(".0").map(labels).fillna(text)
        return column

    def labels(self, name: str) -> pd.Series:
        """Read a column as categories of text, whatever it holds."""
        return cells_of(self.levels(name)).as_text().astype("category").rename(name)

    def _column(self, name: str) -> pd.Series | Floats:
        cells = self._cells(name)
        column = self.cells[name]
        if cells.is_duration:
            self.formats[_folded(name)] = durations.DAYS
        if cells.numbers is not None and column.dtype == object:
            return cells.numbers if cells.moments is None else cells.moments.as_series()
        if cells.text is None or cells.is_categorical:
            return self.levels(name) if cells.is_categorical else column
        if dates.looks_like_dates(cells.text):
            return self._date_column(name, cells.text)
        numbers = spelling.numbers_if_any(name, self._respelled(name, cells.text), self._decimal_mark)
        if numbers is None:
            return cells.text
        if numbers.unit in durations.UNITS:  # they stay text, from which the estimator learns to read later rows
            self.formats[_folded(name)] = numbers.unit
            return cells.text
        return self._record_conventions(numbers, is_training=True)

    def _read(self, name: str, text: pd.Series) -> spelling.Numbers:
        unit = self.formats.get(_folded(name))
        return spelling.Numbers.read(name, self._respelled(name, text), self._decimal_mark, unit)

    def _cells(self, name: str) -> Cells:
        return cells_of(self._typed(name))

    def _typed(self, name: str) -> pd.Series:
        """In a sheet, a word such as n/a leaves the other cells their type."""
        column = self.cells[name]
        if self._typed_rows(name).any() and (text := cells_of(column).text) is not None:
            return column.mask(spelling.are_missing(text), None)
        return column

    def _typed_rows(self, name: str) -> Mask:
        """The cells of a sheet that hold a number or a date, and not text."""
        column = self.cells[name]
        if column.dtype != object or pd.api.types.infer_dtype(column) == "string":
            return np.zeros(len(column), dtype=bool)
        return np.array([not isinstance(cell, str) for cell in column]) & column.notna().to_numpy()

    def _respelled(self, name: str, text: pd.Series) -> pd.Series:
        """The text, with a sheet's typed decimals and accounting zeros rewritten so that they are unambiguous."""
        column = self.cells[name]
        if (typed := self._typed_rows(name)).any():
            # With an exponent and no mark, 1.125 is the same under either decimal mark, and is evidence for neither.
            fractions = typed & spelling.matches(text, r"-?\d+\.\d+(?:e.*)?")
            text = text.copy()
            text[fractions] = [_without_mark(cell) for cell in text[fractions]]
        elif self.delimiter and (zeros := column == _BARE_ACCOUNTING_ZERO).any():
            is_aligned = column[~zeros].str.endswith("  ").any()
            text = text if is_aligned else text.mask(zeros.to_numpy(dtype=bool), "0")
        return text

    def _record_conventions(self, numbers: spelling.Numbers, is_training: bool) -> Floats:
        if numbers.unit is not None:
            self.formats.setdefault(_folded(numbers.name), numbers.unit)
        self._note(numbers.quantities.notes(numbers.name))
        if numbers.words.any() and numbers.words_note() not in self.notes:
            self._note([numbers.words_note(is_training)])
        return numbers.values

    def _note(self, notes: list[str]) -> None:
        self.notes.extend(note for note in notes if note not in self.notes)

    def _decimal_mark(self, name: str, numerals: pd.Series) -> str:
        """The mark is inferred from the column itself, then from the other columns, and then from the delimiter."""
        if self.decimal is not None:
            return self.decimal
        mark, ambiguous = spelling.decimal_evidence(numerals)
        if mark is not None or ambiguous is None:
            return mark or "."
        if known := self.known_decimal or self.usual_decimal:
            return known
        if "." in ambiguous and self.delimiter != ";" and not self._decimal_marks_seen:
            return "."
        raise InputError(
            f"In column {name!r}, {ambiguous!r} could be a decimal or have a thousands mark; "
            "give the decimal mark with --decimal."
        )

    def _date_column(self, name: str, text: pd.Series) -> pd.Series:
        """Dates that prove their order stay text, from which the estimator learns it for later rows."""
        dates.check_short_months(name, text)
        dates.check_half_converted(name, text, self._typed_rows(name))
        if not dates.year_last(text).any():
            dates.require_dates(name, text)  # so that its faults are reported with those of the other columns
            return text
        proven = dates.proven_day_first(text)
        day_first = self._likely_day_first(name, text) if proven is None else proven
        moments = dates.require_dates(name, text, day_first)
        if day_first is None:
            return text
        self.formats[_folded(name)] = "dmy" if day_first else "mdy"
        if proven is not None:
            return text
        if self.date_order is None:
            self._note([f"The dates in column {name!r} are read with the {'day' if day_first else 'month'} first."])
        return moments.as_series()

    def _likely_day_first(self, name: str, text: pd.Series) -> bool | None:
        """The order that was given or that other columns prove, or else one that makes a monthly series."""
        choices = (self._stated_day_first(name), _only(self._date_orders_seen), dates.day_comes_first(text))
        return next((choice for choice in choices if choice is not None), None)

    def _stated_day_first(self, name: str) -> bool | None:
        return DAY_FIRST.get(self.date_order or self.formats.get(_folded(name), ""))

    @cached_property
    def _first_text(self) -> list[pd.Series]:
        """The first cells that were typed as text, by column."""
        head = replace(self, cells=self.cells.head(QUICK_SAMPLE))
        texts = {name: cells_of(head.cells[name]).text for name in self.names}
        return [text[~head._typed_rows(name)] for name, text in texts.items() if text is not None]

    @cached_property
    def _decimal_marks_seen(self) -> set[str | None]:
        return {spelling.decimal_evidence(quantities(text).numerals)[0] for text in self._first_text} - {None}

    @cached_property
    def _date_orders_seen(self) -> set[bool | None]:
        return {dates.proven_day_first(text) for text in self._first_text if dates.looks_like_dates(text)} - {None}


def identifier_names(frame: pd.DataFrame) -> list[str]:
    """List the columns of a frame that have a name such as order_id, and a distinct integer or label in each row."""
    named = [frame[name] for name in frame if IDENTIFIER.fullmatch(name) and frame[name].is_unique]
    return [str(column.name) for column in named if column.dtype.kind != "f" or not (column % 1 > 0).any()]


def labelled(column: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """Categories in the order of their codes. A code without a label stands for itself."""
    names = {code: labels.get(code, str(code).removesuffix(".0")) for code in sorted(column.dropna().unique())}
    return column.map(names).astype(pd.CategoricalDtype(list(dict.fromkeys(names.values()))))


def _only(values: set[Any]) -> Any:
    return next(iter(values)) if len(values) == 1 else None


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def _without_mark(numeral: str) -> str:
    digits, _, exponent = numeral.partition("e")
    whole, fraction = digits.split(".")
    return f"{whole}{fraction}e{int(exponent or 0) - len(fraction)}"
