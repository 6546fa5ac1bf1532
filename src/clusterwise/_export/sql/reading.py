"""Reading cells in SQL. A column's type is unknown, so each cell goes by its text."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from clusterwise._data.letter_case import folded
from clusterwise._data.schema import MAX_MAGNITUDE
from clusterwise._data.spelling import GAPS, GAPS_AMONG_NUMBERS
from clusterwise._export.cells import SPACES
from clusterwise._export.dates import DAYS_TO_1970
from clusterwise._export.program import Expression, in_groups
from clusterwise._export.sql.expressions import Writer
from clusterwise._export.sql.stages import Stages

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
_LOCAL = "TRIM(REPLACE(SUBSTRING({0}, 1, LENGTH({0}) - {1}), 't', ' '))"
_IN_FULL = (
    "CASE WHEN LENGTH({0}) IN (7, 10, 16, 19) THEN {0} || SUBSTRING('0000-01-01 00:00:00.0', LENGTH({0}) + 1, 21) "
    "ELSE {0} END"
)
_DIGITS = (
    "SUBSTRING({0}, 1, 4) || SUBSTRING({0}, 6, 2) || SUBSTRING({0}, 9, 2) || SUBSTRING({0}, 12, 2) || "
    "SUBSTRING({0}, 15, 2) || SUBSTRING({0}, 18, 2) || SUBSTRING({0}, 21, 99) || SUBSTRING({1}, 2, 4)"
)
_SECONDS_EAST = (
    "CASE WHEN {1} IS NOT NULL THEN CASE WHEN {0} LIKE '-%' THEN -60 ELSE 60 END "
    "* (60 * CAST(SUBSTRING({0}, 2, 2) AS DOUBLE) + CAST(SUBSTRING({0}, 4, 2) AS DOUBLE)) END"
)
# A time as HHHH:MM:SS.S with any more digits.
_PADDED_TIME = (
    "CASE WHEN {0} LIKE '0:_:__' THEN '0000:0' || SUBSTRING({0}, 3, 4) WHEN {0} LIKE '_:%' THEN '000' || {0} "
    "WHEN {0} LIKE '__:%' THEN '00' || {0} WHEN {0} LIKE '___:%' THEN '0' || {0} ELSE {0} END"
)
_WITH_FRACTION = "CASE WHEN LENGTH({0}) = 10 THEN {0} || '.0' ELSE {0} END"
_TIME_DIGITS = "SUBSTRING({0}, 1, 4) || SUBSTRING({0}, 6, 2) || SUBSTRING({0}, 9, 2) || SUBSTRING({0}, 12, 99)"
_TIME_FIELDS = {"hour": (1, 4), "minute": (6, 2), "second": (9, 12)}
_LAST_CODE = "UNICODE(SUBSTRING({0}, LENGTH({0}), 1))"
_FIELDS = {"year": (1, 4), "month": (6, 2), "day": (9, 2), "hour": (12, 2), "minute": (15, 2), "second": (18, 12)}


class Reader:
    """Adds the steps that read each input. `checks` hold where a cell could be read, and list what they use."""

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
        spelled = self._engine.date_as_text(source) if kind == "date" else self._engine.as_text(source)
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
        self.checks.append((f"{is_read} OR {text} IN ({self._listed(GAPS_AMONG_NUMBERS)})", [text, value]))
        codes = f" AND {value} NOT IN ({self._listed(map(float, details[0]))})" if details[0] else ""
        self._stages.add(self._write.names[step], f"CASE WHEN {is_read}{codes} THEN {value} END", [value])

    def _listed(self, values: Iterable[str | float]) -> str:
        return ", ".join(map(self._write, values))

    def _number(self, stem: str, text: str, cell: str | None = None) -> str:
        """`text` is in lower case. The `cell` itself is cast where that is safe, as it has all its digits."""
        engine = self._engine
        value = engine.as_double(text)
        if cell:
            value = f"CASE WHEN {engine.as_text(cell)} = {text} THEN {engine.cell_as_double(cell)} ELSE {value} END"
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
        gap: str | None,
        caseless: dict[str, str],
        gap_codes: list[float],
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
        if gap is not None:
            branches.append(f"WHEN LOWER({text}) IN ({self._listed(GAPS)}) THEN {write(gap)}")
        sources = [text]
        if caseless:
            sources.append(key := self._folded(stem, text, caseless))
            branches += [f"WHEN {key} = {write(spelling)} THEN {write(level)}" for spelling, level in caseless.items()]
        uses = [text]
        is_doubtful = self._has_odd_space(text)
        if numbers or gap_codes:
            lower = self._stages.add(f"{stem}__lower", f"LOWER({text})", [text])
            value = self._number(stem, lower)
            branches += [f"WHEN {value} = {write(number)} THEN {write(level)}" for level, number in numbers.items()]
            branches += [f"WHEN {value} = {write(code)} THEN {write(gap)}" for code in gap_codes]
            has_digit = " OR ".join(f"{lower} LIKE '%{digit}%'" for digit in range(10))
            has_letter = " OR ".join(f"{lower} LIKE '%{letter}%'" for letter in "abcdfghijklmnopqrstuvwxyz")
            is_doubtful += f" OR ({value} IS NULL AND ({has_digit}) AND NOT ({has_letter}))"
            uses += [lower, value]
            sources.append(value)
        self._stages.add(name, f"CASE {' '.join(branches)} END", sources)
        self.checks.append((f"{name} IS NOT NULL OR {text} = '' OR NOT ({is_doubtful})", [name, *uses]))

    def _has_odd_space(self, text: str) -> str:
        """Whether it starts or ends with a tab, a carriage return or the like, which TRIM leaves."""
        ends = self._engine.translated("UNICODE({0})", text), self._engine.translated(_LAST_CODE, text)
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

    def _hours(self, stem: str, text: str, minutes_first: int) -> str:
        engine = self._engine

        def add(part: str, template: str, use: str) -> str:
            return self._stages.add(f"{stem}__{part}", engine.translated(template, use), [use])

        completed = "'0:' || {0}" if minutes_first else "{0} || ':00'"
        long = add("long", f"CASE WHEN {{0}} LIKE '%:%:%' THEN {{0}} WHEN {{0}} LIKE '%:__' THEN {completed} END", text)
        full = add("full", _WITH_FRACTION, add("padded", _PADDED_TIME, long))
        digits = engine.is_digits(f"({engine.translated(_TIME_DIGITS, full)})")
        sql = f"CASE WHEN {full} LIKE '____:__:__._%' AND {digits} THEN {full} END"
        time = self._stages.add(f"{stem}__time", sql, [full])
        hour, minute, second = (
            add(part, f"CAST(SUBSTRING({{0}}, {start}, {length}) AS DOUBLE)", time)
            for part, (start, length) in _TIME_FIELDS.items()
        )
        sql = f"CASE WHEN {minute} < 60 AND {second} < 60 THEN (3600 * {hour} + 60 * {minute} + {second}) / 3600 END"
        return self._stages.add(f"{stem}__hours", sql, [hour, minute, second])

    def _days(self, stem: str, text: str, utc_offset: int) -> str:
        """Since 1970, on that clock. By arithmetic, as databases fail or guess where they cast a wrong date."""
        engine = self._engine

        def add(part: str, template: str, *uses: str) -> str:
            return self._stages.add(f"{stem}__{part}", engine.translated(template, *uses), uses)

        zone_length = add("zone_length", _ZONE_LENGTH, text)
        zone = add("zone", _ZONE, text, zone_length)
        full = add("full", _IN_FULL, add("local", _LOCAL, text, zone_length))
        digits = engine.is_digits(f"({engine.translated(_DIGITS, full, zone)})")
        sql = f"CASE WHEN {full} LIKE '____-__-__ __:__:__._%' AND {digits} THEN {full} END"
        iso = self._stages.add(f"{stem}__iso", sql, [full, zone])
        year, month, day, hour, minute, second = (
            add(part, f"CAST(SUBSTRING({{0}}, {start}, {length}) AS DOUBLE)", iso)
            for part, (start, length) in _FIELDS.items()
        )
        ahead = f" - CASE WHEN {{2}} = 0 THEN 0 ELSE {utc_offset} END" if utc_offset else ""
        east = add("east", _SECONDS_EAST + ahead, zone, iso, zone_length)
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
