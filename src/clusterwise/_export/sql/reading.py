"""Reading cells in SQL, in a chain of common table expressions.

The type of a column is unknown, so each cell is read from its text.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from clusterwise._data.letter_case import folded
from clusterwise._data.schema import MAX_MAGNITUDE
from clusterwise._data.spelling import MISSING_AMONG_NUMBERS, MISSING_WORDS
from clusterwise._export.cells import DAYS_TO_1970, SPACES
from clusterwise._export.program import Expression, in_groups
from clusterwise._export.sql.expressions import Writer

_ZONE_LENGTH = (
    "CASE WHEN LENGTH({0}) < 17 THEN 0 WHEN {0} LIKE '%z' THEN 1 WHEN {0} LIKE '%utc' THEN 3 "
    "WHEN {0} LIKE '%:__%+__:__' OR {0} LIKE '%:__%-__:__' THEN 6 WHEN {0} LIKE '%:__%+____' OR {0} LIKE '%:__%-____' "
    "THEN 5 WHEN {0} LIKE '%:__%+__' OR {0} LIKE '%:__%-__' THEN 3 ELSE 0 END"
)
# The zone as +HHMM, and the rest as YYYY-MM-DD HH:MM:SS.S with any more digits.
_ZONE = (
    "CASE WHEN {1} = 0 OR {0} LIKE '%z' OR {0} LIKE '%utc' THEN '+0000' "
    "WHEN {1} = 3 THEN SUBSTRING({0}, LENGTH({0}) - 2, 3) || '00' "
    "WHEN {1} = 5 THEN SUBSTRING({0}, LENGTH({0}) - 4, 5) "
    "ELSE SUBSTRING({0}, LENGTH({0}) - 5, 3) || SUBSTRING({0}, LENGTH({0}) - 1, 2) END"
)
_IN_FULL = (
    "CASE WHEN LENGTH({0}) IN (7, 10, 16, 19) THEN {0} || SUBSTRING('0000-01-01 00:00:00.0', LENGTH({0}) + 1, 21) "
    "ELSE {0} END"
)
_SECONDS_EAST = (
    "CASE WHEN {1} IS NOT NULL THEN CASE WHEN {0} LIKE '-%' THEN -60 ELSE 60 END "
    "* (60 * CAST(SUBSTRING({0}, 2, 2) AS DOUBLE) + CAST(SUBSTRING({0}, 4, 2) AS DOUBLE)) END"
)
# A time with four digits for the hours.
_PADDED_TIME = (
    "CASE WHEN {0} LIKE '0:_:__' THEN '0000:0' || SUBSTRING({0}, 3, 4) WHEN {0} LIKE '_:%' THEN '000' || {0} "
    "WHEN {0} LIKE '__:%' THEN '00' || {0} WHEN {0} LIKE '___:%' THEN '0' || {0} ELSE {0} END"
)


@dataclass
class Stages:
    """Each column's SQL, the columns that it uses, and its stage in the chain, which follows all of theirs."""

    _sql: dict[str, str] = field(default_factory=dict)
    _uses: dict[str, set[str]] = field(default_factory=dict)
    _stage: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return 1 + max(self._stage.values(), default=0)

    def add(self, name: str, sql: str, uses: Iterable[str] = (), earliest: int = 0) -> str:
        self._sql[name] = sql
        self._uses[name] = set(uses)
        self._stage[name] = max([earliest, *(self._stage[other] + 1 for other in self._uses[name])])
        return name

    def backwards(self, needed: set[str]) -> Iterator[tuple[list[str], list[str]]]:
        """From the last stage to the first: the columns that it carries on, and the SQL of those that it computes."""
        for stage in reversed(range(len(self))):
            own = [name for name in self._sql if name in needed and self._stage[name] == stage]
            needed = needed - set(own)
            yield [name for name in self._sql if name in needed], [f"{self._sql[name]} AS {name}" for name in own]
            needed = needed.union(*(self._uses[name] for name in own))


class CellReader:
    """Adds the steps that read each input. Each of the `checks` is a test that a cell is readable, with its columns."""

    def __init__(self, stages: Stages, write: Writer) -> None:
        self.checks: list[tuple[str, list[str]]] = []
        self._stages = stages
        self._write = write
        self._engine = write.engine

    def read(self, step: str, reader: Expression) -> None:
        kind, column, *details = reader
        # Without the table's name, SQLite would take a column that it cannot find for a string.
        source = f"source.{self._engine.name(column)}"
        stem = f"cw_{step}"
        spelled = self._engine.as_text(source)
        if kind == "date" and self._engine.date_text:
            spelled = self._engine.date_text.format(source)
        spaced = f"REPLACE({spelled}, {self._write(chr(0xA0))}, ' ')"
        text = f"COALESCE(TRIM({spaced}), '')"
        text = self._stages.add(f"{stem}__text", text if kind in ("level", "text") else f"LOWER({text})")
        if kind == "level":
            self._level(self._write.names[step], stem, text, *details)
            return
        if kind == "text":
            small = self._folded(stem, text, details[0])
            self._stages.add(self._write.names[step], self._engine.translated("' ' || {0} || ' '", small), [small])
            self.checks.append((f"{text} = '' OR NOT ({self._has_odd_space(text)})", [text]))
            return
        if kind == "date":
            value = self._days(stem, text, details[1])
        elif kind == "hours":
            value = self._hours(stem, text, details[1])
        else:
            cell = self._stages.add(f"{stem}__cell", source) if self._engine.text_is_rounded else None
            value = self._number(stem, text, cell)
        is_read = f"ABS({value}) <= {self._write(MAX_MAGNITUDE)}"
        self.checks.append((f"{is_read} OR {text} IN ({self._listed(MISSING_AMONG_NUMBERS)})", [text, value]))
        codes = f" AND {value} NOT IN ({self._listed(map(float, details[0]))})" if details[0] else ""
        self._stages.add(self._write.names[step], f"CASE WHEN {is_read}{codes} THEN {value} END", [value])

    def _listed(self, values: Iterable[str | float]) -> str:
        return ", ".join(map(self._write, values))

    def _number(self, stem: str, text: str, cell: str | None = None) -> str:
        """`text` is in lower case. The `cell` itself is cast where that is safe, as it has all its digits."""
        engine = self._engine
        value = engine.as_double(text)
        if cell:
            exact = engine.cell_number.format(cell) if engine.cell_number else engine.as_double(cell)
            value = f"CASE WHEN {engine.as_text(cell)} = {text} THEN {exact} ELSE {value} END"
        truths = f"WHEN {text} = 'true' THEN 1 WHEN {text} = 'false' THEN 0"
        sql = f"CASE WHEN {engine.is_numeral(text)} THEN {value} {truths} END"
        return self._stages.add(f"{stem}__number", sql, [text, cell] if cell else [text])

    def _level(
        self,
        name: str,
        stem: str,
        text: str,
        spellings: dict[str, Any],
        numbers: dict[str, float],
        if_missing: str | None,
        caseless: dict[str, str],
        missing_codes: list[float],
    ) -> None:
        write = self._write
        others = defaultdict(list)
        for spelling, level in spellings.items():
            if spelling != level:
                others[level].append(spelling)
        levels = self._listed(filter(None, dict.fromkeys(spellings.values()))) or "NULL"
        branches = [f"WHEN {text} IN ({levels}) THEN {text}"]
        for level, each in others.items():
            branches.append(f"WHEN {text} IN ({self._listed(each)}) THEN {'NULL' if level is None else write(level)}")
        if if_missing is not None:
            branches.append(f"WHEN LOWER({text}) IN ({self._listed(MISSING_WORDS)}) THEN {write(if_missing)}")
        sources = [text]
        if caseless:
            sources.append(key := self._folded(stem, text, caseless))
            branches += [f"WHEN {key} = {write(spelling)} THEN {write(level)}" for spelling, level in caseless.items()]
        uses = [text]
        is_ambiguous = self._has_odd_space(text)
        if numbers or missing_codes:
            lower = self._stages.add(f"{stem}__lower", f"LOWER({text})", [text])
            value = self._number(stem, lower)
            branches += [f"WHEN {value} = {write(number)} THEN {write(level)}" for level, number in numbers.items()]
            branches += [f"WHEN {value} = {write(code)} THEN {write(if_missing)}" for code in missing_codes]
            has_digit = " OR ".join(f"{lower} LIKE '%{digit}%'" for digit in range(10))
            has_letter = " OR ".join(f"{lower} LIKE '%{letter}%'" for letter in "abcdfghijklmnopqrstuvwxyz")
            is_ambiguous += f" OR ({value} IS NULL AND ({has_digit}) AND NOT ({has_letter}))"
            uses += [lower, value]
            sources.append(value)
        self._stages.add(name, f"CASE {' '.join(branches)} END", sources)
        self.checks.append((f"{name} IS NOT NULL OR {text} = '' OR NOT ({is_ambiguous})", [name, *uses]))

    def _has_odd_space(self, text: str) -> str:
        """Whether it starts or ends with a tab, a carriage return or the like, which TRIM leaves."""
        ends = (
            self._engine.translated("UNICODE({0})", text),
            self._engine.translated("UNICODE(SUBSTRING({0}, LENGTH({0}), 1))", text),
        )
        return " OR ".join(f"{end} IN ({', '.join(map(str, SPACES))})" for end in ends)

    def _folded(self, stem: str, text: str, keys: Iterable[str]) -> str:
        """SQLite's LOWER knows only ASCII, so the other capitals of these keys' letters are replaced first."""
        letters = set("".join(keys))
        capitals = {form for letter in letters for form in (letter.upper(), letter.title())} | {"İ", "ς", "ẞ"}
        replaced = sorted(each for each in capitals if not each.isascii() and each != folded(each) in letters)
        small = {capital: folded(capital) for capital in replaced} | ({"I\u0307": "i"} if "i" in letters else {})
        for number, group in enumerate(in_groups(list(small))):
            sql = text
            for capital in group:
                sql = f"REPLACE({sql}, {self._write(capital)}, {self._write(small[capital])})"
            text = self._stages.add(f"{stem}__small_{number}", sql, [text])
        return self._stages.add(f"{stem}__folded", f"LOWER({text})", [text])

    def _add(self, stem: str, part: str, template: str, *uses: str) -> str:
        """Add a step in standard SQL, whose {0}, {1} and so on are the steps that it `uses`."""
        return self._stages.add(f"{stem}__{part}", self._engine.translated(template, *uses), uses)

    def _fields(self, stem: str, text: str, layout: str, *zone: str) -> list[str]:
        """The numbers in a `text` such as "2020-03-01", whose `layout` is then "yyyy-mm-dd". They are NULL otherwise.

        The layout ends with seconds, which are followed by a point and any number of digits. A `zone` is +HHMM.
        """
        spans = [(field.start() + 1, len(field[0])) for field in re.finditer("[a-z]+", layout)]
        digits = [f"SUBSTRING({{0}}, {start}, {length})" for start, length in [*spans, (len(layout) + 2, 99)]]
        joined = self._engine.translated(" || ".join(digits + ["SUBSTRING({1}, 2, 4)"] * len(zone)), text, *zone)
        is_valid = f"{text} LIKE '{re.sub('[a-z]', '_', layout)}._%' AND {self._engine.is_digits(f'({joined})')}"
        valid = self._stages.add(f"{stem}__valid", f"CASE WHEN {is_valid} THEN {text} END", [text, *zone])
        spans[-1] = spans[-1][0], 12  # the seconds, down to nanoseconds
        return [
            self._add(stem, f"field_{start}", f"CAST(SUBSTRING({{0}}, {start}, {length}) AS DOUBLE)", valid)
            for start, length in spans
        ]

    def _hours(self, stem: str, text: str, minutes_first: int) -> str:
        add = partial(self._add, stem)
        completed = "'0:' || {0}" if minutes_first else "{0} || ':00'"
        long = add("long", f"CASE WHEN {{0}} LIKE '%:%:%' THEN {{0}} WHEN {{0}} LIKE '%:__' THEN {completed} END", text)
        padded = add("padded", _PADDED_TIME, long)
        full = add("full", "CASE WHEN LENGTH({0}) = 10 THEN {0} || '.0' ELSE {0} END", padded)
        hour, minute, second = self._fields(stem, full, "hhhh:mm:ss")
        sql = f"CASE WHEN {minute} < 60 AND {second} < 60 THEN (3600 * {hour} + 60 * {minute} + {second}) / 3600 END"
        return self._stages.add(f"{stem}__hours", sql, [hour, minute, second])

    def _days(self, stem: str, text: str, utc_offset: int) -> str:
        """Days since 1970 on that clock. It uses arithmetic, as databases fail or guess on casting an invalid date."""
        add = partial(self._add, stem)
        zone_length = add("zone_length", _ZONE_LENGTH, text)
        zone = add("zone", _ZONE, text, zone_length)
        local = add("local", "TRIM(REPLACE(SUBSTRING({0}, 1, LENGTH({0}) - {1}), 't', ' '))", text, zone_length)
        year, month, day, hour, minute, second = self._fields(
            stem, add("full", _IN_FULL, local), "yyyy-mm-dd hh:mm:ss", zone
        )
        ahead = f" - CASE WHEN {{2}} = 0 THEN 0 ELSE {utc_offset} END" if utc_offset else ""
        east = add("east", _SECONDS_EAST + ahead, zone, year, zone_length)
        # Counted from March, so that a leap day ends the year.
        years = f"({year} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)"
        months = f"({month} + CASE WHEN {month} < 3 THEN 9 ELSE -3 END)"
        leap_days = f"FLOOR({years} / 4) - FLOOR({years} / 100) + FLOOR({years} / 400)"
        days = f"365 * {years} + {leap_days} + FLOOR((153 * {months} + 2) / 5) + {day} - {DAYS_TO_1970}"
        multiple = {n: f"FLOOR({year} / {n}) * {n} = {year}" for n in (4, 100, 400)}
        is_leap = f"{multiple[4]} AND (NOT {multiple[100]} OR {multiple[400]})"
        last_day = (
            f"CASE WHEN {month} IN (4, 6, 9, 11) THEN 30 WHEN {month} <> 2 THEN 31 WHEN {is_leap} THEN 29 ELSE 28 END"
        )
        is_real = (
            f"{month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND {last_day} "
            f"AND {hour} < 24 AND {minute} < 60 AND {second} < 60"
        )
        seconds = f"({days}) * 86400 + {hour} * 3600 + {minute} * 60 - {east} + {second}"
        sql = f"CASE WHEN {is_real} THEN ({seconds}) / 86400 END"
        return self._stages.add(f"{stem}__days", sql, [year, month, day, hour, minute, second, east])
