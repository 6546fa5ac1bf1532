"""What kind of value each column holds, and the table as one float64 matrix.

In that matrix, called `X` below the estimators, a number is itself, a date is its days since 1970 on its
column's clock, and a level is its position in `Column.levels`. NaN is a missing number or an unknown level.
No target is looked at. Whatever is estimated from the rows is left to `Design`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Literal

import numpy as np
import pandas as pd

from clusterwise._core import notes
from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.words import listing, nearest_names
from clusterwise._data import date_numbers, dates, durations, letter_case, level_keys, spelling, zones
from clusterwise._data.calendar import place_in
from clusterwise._data.frames import Cells, Frame
from clusterwise._data.identifiers import are_long_codes, range_to_show
from clusterwise._data.missing_values import NONE_NAMED, MissingValues, with_missing
from clusterwise._data.units import quantities
from clusterwise._data.words import word_flags
from clusterwise.exceptions import InputError, all_or_faults

MAX_LEVELS = 2000  # for a method that gives each level a dense term
MAX_MAGNITUDE = 1e100  # beyond it, sums of squares overflow
MISSING_LEVEL = ""
UNUSED_WORD = "(unused word)"  # no text has it, as a word has no space
LEAST_POOL = 5  # rows; the usual minimum cell size in statistical disclosure control


@dataclass(frozen=True)
class Column:
    """Dates count on the clock `utc_offset` seconds east of UTC, or under daylight saving by its `clock_changes`.

    A column that `is_daily` held midnights in a zone, and counts whole days. One that `was_number` held YYYYMMDD.
    `missing` holds the values that the user named as missing. Numbers in text must be in the `unit`, where it is known.
    A level with `shortest_word` letters in a row is known in any case, unless that is 0.
    A column that `refuses_credits` does not take $5 CR for crores, as those of older model files do.

    A rare level has a placeholder among the `levels`. A fresh fit knows the `real_levels`, which are never saved.
    A loaded one finds such a level by the `digests` of its keys.
    """

    name: str
    kind: Literal["number", "date", "nominal", "unused"]
    levels: tuple[str, ...] = ()
    low: float = 0.0
    high: float = 0.0
    n_missing: int = 0
    note: str = ""
    day_first: bool | None = None
    was_text: bool = False
    missing: tuple[str, ...] = ()
    utc_offset: int = 0
    is_daily: bool = False
    was_number: bool = False
    clock_changes: zones.Changes = ()
    unit: str | None = None
    shortest_word: int = 0
    refuses_credits: bool = True
    real_levels: tuple[str, ...] = field(default=(), repr=False, compare=False)
    digests: dict[str, int] = field(default_factory=dict, hash=False)
    salt: str = ""

    @property
    def is_unique(self) -> bool:
        """Whether it was left out for having a new value in nearly every row, and not at the caller's wish."""
        return self.kind == "unused" and bool(self.note)

    @property
    def origin(self) -> str:
        """The name of the table's column that it is read from."""
        return self.name


@dataclass(frozen=True, kw_only=True)
class Extract(Column):
    """A column of X that is read out of the table's `source`: whether it has a `word`, or its weekday or hour."""

    source: str
    part: Literal["word", "weekday", "hour"]
    word: str = ""

    @property
    def is_unused(self) -> bool:
        return self.word == UNUSED_WORD

    @property
    def origin(self) -> str:
        return self.source


@dataclass(frozen=True)
class Schema:
    """`columns` are in the table's order. X has them so too, or else at the positions in `order`.

    The `extracts` follow them in X.
    """

    columns: tuple[Column, ...]
    named: bool
    order: tuple[int, ...] = ()
    extracts: tuple[Extract, ...] = ()

    @classmethod
    def infer(
        cls,
        frame: Frame,
        present: Mask,
        kinds: Mapping[str, str] | None = None,
        missing: MissingValues = NONE_NAMED,
    ) -> "Schema":
        """Classify the columns from the rows that are `present`. `kinds` may set "nominal", "number" or "unused".

        A formula computes with an "operand", so its numbers stay as they are even where they spell dates.
        """

        def column(position: int, name: str) -> Column:
            kind = (kinds or {}).get(name)
            if kind == "unused":
                return Column(name, "unused")
            cells = with_missing(frame.cells(position), missing[name])
            return replace(_column_of_kind(name, kind, cells, present), missing=missing[name])

        readers = {name: partial(column, position, name) for position, name in enumerate(frame.labels)}
        columns = tuple(all_or_faults(readers).values())
        return cls(columns, frame.names is not None)

    @property
    def used(self) -> list[Column]:
        """The columns of X."""
        return [*(self.columns[position] for position in self._used_positions), *self.extracts]

    @property
    def inputs(self) -> list[Column]:
        """The columns of the table that X is read from."""
        origins = {column.origin for column in self.used}
        return [column for column in self.columns if column.name in origins]

    @property
    def _used_positions(self) -> list[int]:
        return [at for at in self.order or range(len(self.columns)) if self.columns[at].kind != "unused"]

    @property
    def nominal(self) -> tuple[int, ...]:
        """Positions among the used columns."""
        return tuple(j for j, column in enumerate(self.used) if column.levels)

    @property
    def n_levels(self) -> Integers:
        """Per used column: its number of levels, or 0 where it is numeric."""
        return np.array([len(column.levels) for column in self.used], dtype=np.int64)

    def encode(self, frame: Frame, owner: str, warn: bool = True, order: Literal["C", "F"] = "C") -> Floats:
        X = np.empty((frame.n_rows, len(self.used)), order="F")
        unseen = []
        positions = self._positions(frame, owner)
        n_own = len(self._used_positions)
        for j, column in enumerate(self.used[:n_own]):
            if column.kind == "nominal":
                rows, cells = frame.distinct_cells(positions[column.name])
                codes, unknown = _level_codes(column, with_missing(cells, column.missing))
                X[:, j] = codes[rows]
                if unknown and not any(each.source == column.name for each in self.extracts):
                    unseen.append(f"{listing(unknown, 3)} in {column.name!r}")
            else:
                cells = with_missing(frame.cells(positions[column.name]), column.missing)
                X[:, j] = (_days if column.kind == "date" else _new_numbers)(column, cells, warn)
        if unseen and warn:
            message = (
                "Levels that training lacked, or had too rarely to keep, count as an average level in an equation, "
                f"and meet 'is not' in a rule: {'; '.join(unseen)}."
            )
            notes.warn(message)
        for j, values in enumerate(self.extracted(frame, X), n_own):
            X[:, j] = values
        return np.asarray(X, order=order)

    def extracted(self, frame: Frame, X: Floats) -> Iterator[Floats]:
        """Each extract's values, given the columns of X that come before them."""
        for (source, part), own in groupby(self.extracts, lambda each: (each.source, each.part)):
            if part == "word":
                rows, cells = frame.distinct_cells(self._positions(frame, "")[source])
                yield from (flags[rows] for flags in word_flags(cells.as_text(), [each.word for each in own]).T)
            else:
                yield place_in(part, X[:, [column.name for column in self.used].index(source)])

    def with_ranges(self, ends: Floats, missing_counts: Integers) -> "Schema":
        """With these lowest and highest values (2, p) of the numbers and dates, and as many missing values."""
        changed = {}
        for column, own, n_missing in zip(self.used, ends.T.tolist(), missing_counts.tolist(), strict=False):
            if not column.levels:
                low, high = range_to_show(column.name, *own) if column.kind == "number" else own
                changed[column.name] = replace(column, low=low, high=high, n_missing=n_missing)
        return replace(self, columns=tuple(changed.get(column.name, column) for column in self.columns))

    def outside(self, X: Floats) -> Mask:
        """(n, p): the cells that lie beyond the training range by more than half its width."""
        is_outside = np.zeros_like(X, dtype=bool)
        for j, column in enumerate(self.used):
            if margin := (column.high - column.low) / 2:
                is_outside[:, j] = (X[:, j] < column.low - margin) | (X[:, j] > column.high + margin)
        return is_outside

    def empty_columns(self, frame: Frame, X: Floats) -> list[Column]:
        """Those that are missing in every row of the table whose encoding is X. An unknown level is not missing."""

        def is_empty(column: Column, position: int, values: Floats) -> bool:
            is_known = ~np.isnan(values)
            if not column.levels:
                return not is_known.any()
            if MISSING_LEVEL in column.levels:
                return bool((values == column.levels.index(MISSING_LEVEL)).all())
            return (
                not is_known.any() and not _level_codes(column, with_missing(frame.cells(position), column.missing))[1]
            )

        positions = self._positions(frame, "")
        own = self.used[: len(self._used_positions)]
        empty = [column for j, column in enumerate(own) if is_empty(column, positions[column.name], X[:, j])]
        texts = [column for column in self.inputs if column.is_unique]
        return empty + [column for column in texts if (frame.cells(positions[column.name]).as_text() == "").all()]

    def _positions(self, frame: Frame, owner: str) -> dict[str, int]:
        """Where the frame has each of the `inputs`."""
        if self.named and frame.names is not None:
            position = {name: index for index, name in enumerate(frame.names)}
            absent = [column.name for column in self.inputs if column.name not in position]
            if absent:
                spare = [name for name in frame.names if all(name != column.name for column in self.columns)]
                hint = nearest_names(absent[0], spare or frame.names)
                raise InputError(f"The model needs {listing(absent)}, which the table lacks; {hint}")
            return position
        if frame.n_columns != len(self.columns):
            raise InputError(
                f"X has {frame.n_columns} features, but {owner} is expecting {len(self.columns)} features as input."
            )
        if frame.names is not None and set(frame.names) == {str(index) for index in range(frame.n_columns)}:
            return {column.name: frame.names.index(str(index)) for index, column in enumerate(self.columns)}
        return {column.name: index for index, column in enumerate(self.columns)}


def _column_of_kind(name: str, kind: str | None, cells: Cells, present: Mask) -> Column:
    if kind == "nominal":
        return _nominal_column(name, cells.as_text()[present], declared=True)
    if kind == "number" and cells.text is not None:
        numbers = spelling.Numbers.read(name, cells.text)
        if numbers.are_labels():
            numbers.check()
        numbers.check_units()
        return _with_spelling(_numeric_column(name, numbers.values[present], is_date=False), numbers)
    if kind != "number":
        found = _infer(name, cells, present)
        are_codes = cells.text is None and found.kind in ("nominal", "unused")
        is_operand = kind == "operand" and (found.was_number or are_codes)
        return _column_of_kind(name, "number", cells, present) if is_operand else found
    return _numeric_column(name, _numbers(name, cells)[present], is_date=False)


def _infer(name: str, cells: Cells, present: Mask) -> Column:
    if cells.moments is not None:
        return _date_column(name, cells.moments[present])
    if cells.text is None:
        if are_long_codes(name, _numbers(name, cells)[present]):
            return _nominal_column(name, cells.as_text()[present], declared=True)
        column = _column_of_numbers(name, _numbers(name, cells), present)
        return replace(column, unit=durations.DAYS if cells.is_duration else None)
    if not cells.is_categorical and not spelling.are_words(cells.text):
        if dates.looks_like_dates(cells.text):
            dates.check_short_months(name, cells.text)
            column = _date_column(name, dates.require_dates(name, cells.text)[present])
            is_iso = spelling.matches(cells.text, r"\d{4}-\d\d.*|").all()
            return replace(column, day_first=dates.day_comes_first(cells.text), was_text=not is_iso)
        numbers = spelling.numbers_if_any(name, cells.text)
        if numbers is not None and are_long_codes(name, numbers.values[present]):
            return _nominal_column(name, cells.text[present], declared=True)
        if numbers is not None:
            return _with_spelling(_column_of_numbers(name, numbers.values, present, was_text=True), numbers)
    return _nominal_column(name, cells.text[present], cells.is_categorical, cells.declared_order)


def _with_spelling(column: Column, numbers: spelling.Numbers) -> Column:
    if numbers.words.any():
        notes.warn(numbers.words_note())
    # A model file keeps the note, and a rare word may point to a person.
    sentences = [column.note, *numbers.quantities.notes(column.name), numbers.words_note(least_repeats=LEAST_POOL)]
    return replace(column, unit=numbers.unit, note=" ".join(filter(None, sentences[1:] if numbers.unit else sentences)))


def _date_column(name: str, moments: zones.Moments) -> Column:
    offset = moments.usual_offset()
    # Midnights all over the world are different hours on any one clock.
    if moments.are_midnights() and not (np.abs(moments.offsets - offset) > zones.DAYLIGHT_SAVING).any():
        column = _numeric_column(name, zones.whole_days(moments.on_clock(offset)), is_date=True)
        return replace(column, utc_offset=offset, is_daily=True)
    zone = moments.local_zone()
    if zone is not None and (changes := zones.changes_since(zone, float(np.nanmin(moments.days))))[1:]:
        column = _numeric_column(name, moments.on_changing_clock(changes), is_date=True)
        note = f"{column.note} Its times are local ones, with the daylight saving of {zone}."
        return replace(column, clock_changes=changes, note=note)
    return replace(_numeric_column(name, moments.on_clock(offset), is_date=True), utc_offset=offset)


def _column_of_numbers(name: str, values: Floats, present: Mask, was_text: bool = False) -> Column:
    if date_numbers.are_dates(name, values[present]):
        days = date_numbers.require_days(name, values)
        return replace(_numeric_column(name, days[present], is_date=True), was_number=True)
    return _numeric_column(name, values[present], is_date=False, was_text=was_text)


def _numeric_column(name: str, values: Floats, is_date: bool, was_text: bool = False) -> Column:
    seen = values[~np.isnan(values)]
    low, high = (float(seen.min()), float(seen.max())) if len(seen) else (0.0, 0.0)
    note = ""
    if is_date:
        note = f"Column {name!r} holds dates, and is used as days since 1970-01-01."
    elif was_text and len(seen):
        note = f"Column {name!r} is text that spells numbers, and is used as numbers."
    return Column(
        name, "date" if is_date else "number", (), low, high, len(values) - len(seen), note, was_text=was_text
    )


def _nominal_column(name: str, text: pd.Series, declared: bool, order: tuple[str, ...] = ()) -> Column:
    counts = text.value_counts()
    is_missing = counts.index.str.lower().isin(spelling.MISSING_WORDS)
    # Among codes such as EU and SA, "NA" is a place.
    if counts.index[~is_missing].str.fullmatch("[A-Z]{2,5}").all() and (counts.index[~is_missing].str.len() == 2).any():
        is_missing &= counts.index != "NA"
    n_missing = int(counts[is_missing].sum())
    spellings = counts[~is_missing].sort_index()
    shortest_word = letter_case.shortest_word(spellings.index)
    counts = letter_case.merged(spellings, shortest_word)
    singleton_share = (counts == 1).sum() / max(counts.sum(), 1)
    if len(counts) > 2 and singleton_share > (0.95 if declared else 0.7):
        note = f"Column {name!r} is left out: with a new value in nearly every row, it is an identifier or free text."
        return Column(name, "unused", note=note)
    note = ""
    if n_merged := len(spellings) - len(counts):
        note = f"In column {name!r}, labels that differ only in case are one level ({n_merged:,} merged)."
    labels = spelling.tidy(counts.index.to_series())
    if not declared and not spelling.are_words(labels):
        found = quantities(labels)
        numeral = ~np.isnan(spelling.spelled_numbers(found.numerals if found.unit else labels) * found.factors)
        if counts[numeral].sum() > counts[~numeral].sum() > 0:
            words = counts[~numeral]
            example = f" such as {words.idxmax()!r}" if words.max() >= LEAST_POOL else ""
            note = f"Column {name!r} mixes numbers with words{example}, so it is nominal. "
            note += "To use it as numbers, name those words in missing (--missing)."
    ordered = [level for level in dict.fromkeys(order) if level in counts.index] or spelling.in_natural_order(
        counts.index
    )
    levels = tuple(map(str, ordered))
    if n_missing:
        levels += (MISSING_LEVEL,)
    return Column(name, "nominal", levels, n_missing=n_missing, note=note, shortest_word=shortest_word)


def _days(column: Column, cells: Cells, warn: bool) -> Floats:
    name = column.name
    if cells.moments is not None:
        moments = cells.moments
    elif column.was_number and (cells.text is None or not dates.looks_like_dates(cells.text)):
        return date_numbers.require_days(name, _new_numbers(column, cells, warn))
    elif cells.numbers is None:
        moments = dates.require_dates(name, cells.text, column.day_first)
    elif np.isnan(cells.numbers).all():
        return cells.numbers
    else:
        raise InputError(f"Column {name!r} held dates in training, but now holds numbers.")
    if column.clock_changes:
        return moments.on_changing_clock(column.clock_changes)
    days = moments.on_clock(column.utc_offset)
    return zones.whole_days(days) if column.is_daily else days


def _new_numbers(column: Column, cells: Cells, warn: bool) -> Floats:
    """On the scale of training. Any other cell is a missing value."""
    if cells.text is None:
        return _numbers(column.name, cells) * (24 if cells.is_duration and column.unit in durations.UNITS else 1)
    numbers = spelling.Numbers.read(column.name, cells.text, unit=column.unit)
    if column.unit is None and numbers.unit in durations.UNITS:  # the plain numbers of training may count anything
        numbers = spelling.Numbers.read(column.name, cells.text, unit="")
    numbers.check_new_rows()
    if column.refuses_credits:
        numbers.check_credits()
    if warn and (message := numbers.unclear_times()):
        notes.warn(f"{message} The model took them for hours and minutes.")
    for note in numbers.quantities.limit_notes(column.name):
        notes.warn(note)
    if warn and numbers.words.any():
        notes.warn(numbers.words_note(is_training=False))
    return _finite(column.name, numbers.values)


def _numbers(name: str, cells: Cells) -> Floats:
    assert cells.numbers is not None
    if cells.is_date and not np.isnan(cells.numbers).all():
        raise InputError(f"Column {name!r} held numbers in training, but now holds dates.")
    return _finite(name, cells.numbers)


def _finite(name: str, values: Floats) -> Floats:
    too_large = np.abs(values) > MAX_MAGNITUDE
    if too_large.any():
        row = int(np.argmax(too_large))
        raise InputError(
            f"Column {name!r} has {values[row]} in row {row_number(row)}, which is infinite or too large; "
            "correct or empty that cell."
        )
    return values


def _level_codes(column: Column, cells: Cells) -> tuple[Floats, list[str]]:
    """Each row's position among the levels, and the labels that match none."""
    rows, labels = pd.factorize(cells.as_text())
    levels = column.real_levels or column.levels
    position = {level: float(index) for index, level in enumerate(levels)}
    codes = np.array([position.get(label, np.nan) for label in labels.tolist()])
    unmatched = np.isnan(codes)
    if not unmatched.any():
        return codes[rows], []
    by_key = level_keys.positions_by_key(levels, column.shortest_word)
    digests = {} if column.real_levels else column.digests
    codes[unmatched] = level_keys.look_up(labels[unmatched].tolist(), by_key, digests, column.salt)
    is_missing = unmatched & labels.str.lower().isin(spelling.MISSING_WORDS)
    for at in np.flatnonzero(is_missing):  # a hidden level, such as the region NA, is not a missing value
        is_missing[at] = level_keys.digest(f"={labels[at]}", column.salt) not in digests
    codes[is_missing] = position.get(MISSING_LEVEL, np.nan)
    return codes[rows], list(labels[np.isnan(codes) & ~is_missing])
