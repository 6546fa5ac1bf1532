"""The steps that read a column of levels, numbers or dates.

An export accepts only the spellings that it is sure to read as the model does.
"""

import math
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import Final

import pandas as pd

from clusterwise._base.rare_levels import mistakable_names
from clusterwise._data import date_numbers, durations, letter_case, spelling, zones
from clusterwise._data.missing_values import named_numbers
from clusterwise._data.schema import MISSING_LEVEL, Column
from clusterwise._export.program import Expression, Program, cases, flag

# The patterns are for lower case. They have no backslash, on which databases disagree.
# The exponent stays where no cast overflows or underflows.
NUMERAL = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e([+]?0?[0-9]?[0-9]|-[0-2]?[0-9]?[0-9]))?"
# Such as $7 or 1,000, which the model may match to a level by its value.
FORMATTED_NUMBER = "[^a-df-z]*[0-9][^a-df-z]*"
_FORMS: Final = ("NFC", "NFD")  # composed and decomposed accents
SPACES = [code for code in range(0x3001) if chr(code).isspace()]
DAYS_TO_1970 = 719469  # from the last day of February of the year 0
_MOST_BRANCHES = 16


def level_reader(column: Column, rare: Sequence[int]) -> Expression:
    unknown = {column.levels[level] for level in rare}
    levels = [level for level in column.levels if level != MISSING_LEVEL and level not in unknown]
    pooled_names = mistakable_names(column, rare)
    spellings: dict[str, str | None] = {level: level for level in levels} | dict.fromkeys(pooled_names)
    for level in levels:
        for form in _FORMS:
            spellings.setdefault(unicodedata.normalize(form, level), level)
    names = pd.Series([*levels, *pooled_names], dtype=object)
    values = pd.Series(spelling.spelled_numbers(spelling.tidy(names)), names).drop_duplicates(keep=False)
    numbers = {level: value for level, value in values.items() if math.isfinite(value) and level not in unknown}
    if_missing = MISSING_LEVEL if MISSING_LEVEL in column.levels and MISSING_LEVEL not in unknown else None
    spellings |= dict.fromkeys(column.missing, if_missing)
    missing_codes = [] if if_missing is None else named_numbers(column.missing).tolist()
    known = letter_case.caseless(column.levels, column.shortest_word).items()
    caseless = {
        unicodedata.normalize(form, key): level for key, level in known if level not in unknown for form in _FORMS
    }
    return "level", column.name, spellings, numbers, if_missing, caseless, missing_codes


def word_forms(word: str) -> list[str]:
    """In lower case, with each form of its accents."""
    return list(dict.fromkeys(unicodedata.normalize(form, letter_case.key(word)) for form in _FORMS))


def number_reader(column: Column, codes: list[float]) -> Expression:
    if column.unit in durations.UNITS:
        return "hours", column.name, codes, int(column.unit == durations.MINUTES_FIRST)
    return "number", column.name, codes


def days_of(program: Program, column: Column, codes: list[float]) -> Expression:
    """Days since 1970. Those in `codes` are missing."""
    stem = f"input {column.name}"
    if column.was_number:
        days = _from_number(
            program,
            program.let(
                stem, ("number", column.name, [*date_numbers.NO_DATE, *named_numbers(column.missing).tolist()])
            ),
        )
    elif column.clock_changes:
        days = _on_changing_clock(program, column.name, column.clock_changes)
    elif column.is_daily:
        days = "floor", ("+", program.let(stem, ("date", column.name, [], column.utc_offset)), zones.MIDNIGHT_SLACK)
    else:
        return program.let(stem, ("date", column.name, codes, column.utc_offset))
    days = program.let(f"days of {column.name}", days)
    return program.let(f"days of {column.name}", cases([(("=", days, code), None) for code in codes], days))


def _on_changing_clock(program: Program, name: str, changes: zones.Changes) -> Expression:
    """For daylight saving: the cell is read at each UTC offset, and the instant selects the one in force."""
    offsets = dict.fromkeys([0, *(offset for _, offset in changes)])
    days = {offset: program.let(f"input {name}", ("date", name, [], offset)) for offset in offsets}

    def search(among: zones.Changes) -> Expression:
        """A binary search, which stops early because SQL Server nests only ten CASEs."""
        if len(among) <= _MOST_BRANCHES:
            tests = [(("<", days[0], end / zones.DAY), days[offset]) for (_, offset), (end, _) in pairwise(among)]
            return cases(tests, days[among[-1][1]])
        middle = len(among) // 2
        return cases([(("<", days[0], among[middle][0] / zones.DAY), search(among[:middle]))], search(among[middle:]))

    return search(changes)


def _quotient(value: Expression, divisor: float) -> Expression:
    return "floor", ("/", value, divisor)


def _from_number(program: Program, number: Expression) -> Expression:
    """From YYYYMMDD. Any other number makes the row invalid."""
    year = program.let("year", _quotient(number, 10_000.0))
    month = program.let("month", ("-", _quotient(number, 100.0), ("*", 100.0, year)))
    day = program.let("day", ("-", number, ("*", 100.0, _quotient(number, 100.0))))
    start = _days_before_month(program, year, month)
    length = "-", _days_before_month(program, year, ("+", month, 1.0)), start
    limits = ((number, date_numbers.FIRST, date_numbers.LAST), (month, 1.0, 12.0), (day, 1.0, length))
    outside = [test for value, low, high in limits for test in (("<", value, low), (">", value, high))]
    program.faults.append(("any", *outside, (">", day, ("floor", day))))
    return "+", start, day


def _days_before_month(program: Program, year: Expression, month: Expression) -> Expression:
    """Since 1970. Years are counted from March, so that a leap day ends them."""
    years = program.let("years", ("-", year, flag(("<", month, 3.0))))
    months = "+", month, cases([(("<", month, 3.0), 9.0)], -3.0)
    leap_days = "+", ("-", _quotient(years, 4.0), _quotient(years, 100.0)), _quotient(years, 400.0)
    within_year = _quotient(("+", ("*", 153.0, months), 2.0), 5.0)
    return program.let("start", ("+", ("*", 365.0, years), leap_days, within_year, -float(DAYS_TO_1970)))
