"""A column of dates as the days that the model counts."""

from itertools import pairwise

from clusterwise._data import date_numbers, zones
from clusterwise._data.named_gaps import named_numbers
from clusterwise._data.schema import Column
from clusterwise._export.program import Expression, Program, cases, flag

DAYS_TO_1970 = 719469  # from the eve of 1 March of the year 0
_CHANGES_IN_A_ROW = 16


def days_of(program: Program, column: Column, codes: list[float]) -> Expression:
    """The days in `codes` are gaps."""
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
    """The cell is read on each of the clocks, and the instant picks one. A time without a zone is the same on all."""
    offsets = dict.fromkeys([0, *(offset for _, offset in changes)])
    days = {offset: program.let(f"input {name}", ("date", name, [], offset)) for offset in offsets}

    def search(among: zones.Changes) -> Expression:
        """By halves, down to a few: SQL Server nests only ten CASEs."""
        if len(among) <= _CHANGES_IN_A_ROW:
            tests = [(("<", days[0], end / zones.DAY), days[offset]) for (_, offset), (end, _) in pairwise(among)]
            return cases(tests, days[among[-1][1]])
        middle = len(among) // 2
        return cases([(("<", days[0], among[middle][0] / zones.DAY), search(among[:middle]))], search(among[middle:]))

    return search(changes)


def _whole(value: Expression, divisor: float) -> Expression:
    return "floor", ("/", value, divisor)


def _from_number(program: Program, number: Expression) -> Expression:
    """A number that is no YYYYMMDD is a fault."""
    year = program.let("year", _whole(number, 10_000.0))
    month = program.let("month", ("-", _whole(number, 100.0), ("*", 100.0, year)))
    day = program.let("day", ("-", number, ("*", 100.0, _whole(number, 100.0))))
    eve = _eve(program, year, month)
    length = "-", _eve(program, year, ("+", month, 1.0)), eve
    limits = ((number, date_numbers.FIRST, date_numbers.LAST), (month, 1.0, 12.0), (day, 1.0, length))
    outside = [test for value, low, high in limits for test in (("<", value, low), (">", value, high))]
    program.faults.append(("any", *outside, (">", day, ("floor", day))))
    return "+", eve, day


def _eve(program: Program, year: Expression, month: Expression) -> Expression:
    """The day before the month's first. Years are counted from March, so that a leap day ends them."""
    years = program.let("years", ("-", year, flag(("<", month, 3.0))))
    months = "+", month, cases([(("<", month, 3.0), 9.0)], -3.0)
    leap_days = "+", ("-", _whole(years, 4.0), _whole(years, 100.0)), _whole(years, 400.0)
    within_year = _whole(("+", ("*", 153.0, months), 2.0), 5.0)
    return program.let("eve", ("+", ("*", 365.0, years), leap_days, within_year, -float(DAYS_TO_1970)))
