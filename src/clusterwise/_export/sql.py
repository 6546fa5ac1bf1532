"""A program as one SELECT, in the SQL that SQLite and DuckDB have in common."""

from collections.abc import Sequence

from clusterwise._data.spelling import GAPS, GAPS_AMONG_NUMBERS
from clusterwise._export.program import Expression, Program, cases, steps_in, total

_UNREADABLE = "A row gets NULL if a number in it is not a plain numeral, or a date is not YYYY-MM-DD."
# An offset keeps a planner from pasting a step into each of its uses, which multiplies at every stage.
_FENCE = "LIMIT 1000000000000000 OFFSET 0"


def _name(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _text(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def _cell(operation: str, name: str) -> tuple[str, str, str]:
    """The cell, its text without padding, and whether it is a gap."""
    # Without the table's name, SQLite would take a column that it cannot find for a string.
    cell = f"source.{_name(name)}"
    text = f"TRIM(REPLACE(CAST({cell} AS TEXT), '\u00a0', ' '), ' \t')"
    gaps = ", ".join(map(_text, GAPS if operation == "level" else GAPS_AMONG_NUMBERS))
    return cell, text, f"LOWER(COALESCE({text}, '')) IN ({gaps})"


def _readable(operation: str, name: str) -> str:
    """SQLite would read any other text as 0."""
    text = _cell(operation, name)[1]
    if operation == "date":
        return f"({text} LIKE '____-__%' AND LTRIM(SUBSTR({text}, 1, 10), '0123456789-') = '')"
    return f"(LTRIM({text}, '0123456789+-.eE') = '')"


def _input(operation: str, name: str, codes: dict[str, int] | None = None, gap: int | None = None) -> str:
    cell, text, is_gap = _cell(operation, name)
    if operation == "level":
        known = "".join(f"WHEN {_text(level)} THEN {code} " for level, code in (codes or {}).items())
        otherwise = f"CASE WHEN {is_gap} THEN {_sql(gap)} END"
        return f"CASE {text} {known}ELSE {otherwise} END" if known else otherwise
    if operation == "number":
        truth = f"WHEN LOWER({text}) = 'true' THEN 1 WHEN LOWER({text}) = 'false' THEN 0"
        value = f"WHEN {_readable(operation, name)} THEN CAST({cell} AS DOUBLE PRECISION)"
        return f"CASE WHEN {is_gap} THEN NULL {truth} {value} END"

    def field(start: int, length: int = 2, within: str = text) -> str:
        return f"CAST('0' || SUBSTR({within}, {start}, {length}) AS DOUBLE PRECISION)"

    # Counted from March, so that a leap day ends the year.
    early = f"CASE WHEN {field(6)} < 3 THEN 1 ELSE 0 END"
    years = f"({field(1, 4)} - {early})"
    months = f"({field(6)} - 3 + 12 * {early})"
    leap_days = f"FLOOR({years} / 4) - FLOOR({years} / 100) + FLOOR({years} / 400)"
    day = f"CASE WHEN LENGTH({text}) < 10 THEN 1 ELSE {field(9)} END"
    days = f"365 * {years} + {leap_days} + FLOOR((153 * {months} + 2) / 5) + {day} - 719469"
    zone = f"LTRIM(SUBSTR({text}, 20), '0123456789.')"
    east = f"CASE SUBSTR({zone}, 1, 1) WHEN '+' THEN 1 WHEN '-' THEN -1 ELSE 0 END"
    shift = f"{east} * ({field(2, 2, zone)} + {field(5, 2, zone)} / 60)"
    hours = f"{field(12)} + ({field(15)} + {field(18)} / 60) / 60 - {shift}"
    return f"CASE WHEN {_readable(operation, name)} THEN {days} + ({hours}) / 24 END"


def _sql(expression: Expression) -> str:
    match expression:
        case None:
            return "NULL"
        case int():
            return str(expression)
        case float():  # with an exponent, so that it is not read as a decimal of limited digits
            literal = repr(float(expression))
            return (literal if "e" in literal else f"{literal}e0").join(
                "()" if expression < 0 or literal[0] == "-" else ("", "")
            )
        case ("step", name):
            return f"cw_{name}"
        case ("number" | "date" | "level", *_):
            return _input(*expression)
        case ("unreadable", operation, name):
            _, text, is_gap = _cell(operation, name)
            return f"NOT ({is_gap} OR LOWER({text}) IN ('true', 'false') OR {_readable(operation, name)})"
        case ("missing", value):
            return f"{_sql(value)} IS NULL"
        case ("table", code, values, otherwise):
            branches = " ".join(f"WHEN {position} THEN {_sql(value)}" for position, value in enumerate(values))
            return f"CASE {_sql(code)} {branches} ELSE {_sql(otherwise)} END"
        case ("cases", *parts, otherwise):
            branches = " ".join(
                f"WHEN {_sql(test)} THEN {_sql(value)}" for test, value in zip(parts[::2], parts[1::2], strict=True)
            )
            return f"CASE {branches} ELSE {_sql(otherwise)} END"
        case ("+" | "-" | "*" | "/" | "<" | ">" | ">=" | "=" | "all" | "any" as sign, *parts):
            return "({})".format(f" { {'all': 'AND', 'any': 'OR'}.get(sign, sign) } ".join(map(_sql, parts)))
    function = {"fill": "COALESCE", "log": "LN", "^": "POWER"}.get(expression[0], expression[0].upper())
    return f"{function}({', '.join(map(_sql, expression[1:]))})"


def to_sql(program: Program, table: str, kept: Sequence[str], notes: Sequence[str]) -> str:
    """Each stage computes the steps whose parts are ready, and carries on only what is still needed."""
    inputs = [step for step in program.steps.values() if step[0] in ("number", "date")]
    program = Program(dict(program.steps), program.outputs)
    faults = program.let("faults", total([cases([(("unreadable", *step), 1)], 0) for step in inputs]))
    program.outputs = {name: cases([(("=", faults, 0), value)], None) for name, value in program.outputs.items()}
    taken = {name.lower() for name in program.outputs}
    uses = {name: steps_in(expression) for name, expression in program.steps.items()}
    stage_of = dict[str, int]()
    for name, used in uses.items():
        stage_of[name] = 1 + max((stage_of[other] for other in used), default=-1)
    needed = set().union(*map(steps_in, program.outputs.values()))
    stages = []
    for stage in range(max(stage_of.values(), default=0), -1, -1):
        own = [name for name in program.steps if name in needed and stage_of[name] == stage]
        needed -= set(own)
        columns = [f"{f'source.{_name(name)} AS ' * (stage == 0)}cw_kept_{j}" for j, name in enumerate(kept)]
        columns += [f"cw_{name}" for name in program.steps if name in needed]
        columns += [f"{_sql(program.steps[name])} AS cw_{name}" for name in own]
        source = f"cw_stage_{stage - 1}" if stage else f"{'.'.join(map(_name, table.split('.')))} AS source"
        listed = ",\n    ".join(columns or ["1 AS cw_row"])
        stages.append(f"  cw_stage_{stage} AS (SELECT\n    {listed}\n  FROM {source} {_FENCE})")
        needed = needed.union(*(uses[name] for name in own))
    outputs = [f"cw_kept_{j} AS {_name(name + '_given' * (name.lower() in taken))}" for j, name in enumerate(kept)]
    outputs += [f"{_sql(value)} AS {_name(name)}" for name, value in program.outputs.items()]
    lines = [
        "SELECT",
        *(f"  -- {note}" for note in [*notes, _UNREADABLE]),
        ",\n".join(f"  {output}" for output in outputs),
        "FROM (WITH",
    ]
    return "\n".join([*lines, ",\n".join(stages[::-1]), f"  SELECT * FROM cw_stage_{len(stages) - 1}", ") AS scored\n"])
