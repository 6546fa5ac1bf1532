"""A program as a Python module that needs only the standard library."""

from collections.abc import Sequence

from clusterwise._data.spelling import GAPS, GAPS_AMONG_NUMBERS
from clusterwise._export.program import Expression, Program

_PRELUDE = f"""
from datetime import datetime, timezone
from math import cos, exp, log, nan, sin, sqrt


def _text(cell):
    return "" if cell is None else str(cell).replace("\\xa0", " ").strip()


def _is_gap(cell):
    return _text(cell).lower() in {GAPS_AMONG_NUMBERS!a}


def _number(cell):
    return nan if _is_gap(cell) else float({{"true": 1, "false": 0}}.get(_text(cell).lower(), cell))


def _date(cell):
    if _is_gap(cell):
        return nan
    moment = datetime.fromisoformat(_text(cell) + "-01" * (len(_text(cell)) == 7))
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp() / 86400


def _level(cell, codes, gap):
    return codes.get(_text(cell), gap if _text(cell).lower() in {GAPS!a} else nan)


def _missing(value):
    return value != value


def _fill(value, otherwise):
    return otherwise if _missing(value) else value


def _floor(value):
    return value // 1


def _table(code, values, otherwise):
    return otherwise if _missing(code) else values[code]
"""


def _python(expression: Expression) -> str:
    match expression:
        case None:
            return "nan"
        case float():
            return f"({float(expression)!r})" if expression < 0 else repr(float(expression))
        case int() | list() | dict():
            return ascii(expression)
        case ("step", name):
            return str(name)
        case ("number" | "date" | "level" as reader, name, *parts):
            return f"_{reader}({', '.join([f'row[{name!a}]', *map(_python, parts)])})"
        case ("cases", *parts, otherwise):
            branches = (
                f"{_python(value)} if {_python(test)} else "
                for test, value in zip(parts[::2], parts[1::2], strict=True)
            )
            return f"({''.join(branches)}{_python(otherwise)})"
        case ("+" | "-" | "*" | "/" | "^" | "<" | ">" | ">=" | "=" | "all" | "any" as sign, *parts):
            return "({})".format(
                f" { {'all': 'and', 'any': 'or', '=': '==', '^': '**'}.get(sign, sign) } ".join(map(_python, parts))
            )
    function = "_" * (expression[0] in ("missing", "fill", "table", "floor")) + expression[0]
    return f"{function}({', '.join(map(_python, expression[1:]))})"


def to_python(program: Program, notes: Sequence[str]) -> str:
    answers = [f"scores[{name!a}]" for name in program.outputs if name.startswith("prediction")] or [
        "scores['cluster']"
    ]
    lines = [
        *(f"# {note}" for note in notes),
        _PRELUDE,
        "",
        "def score(row):",
        '    """The prediction, cluster and memberships of a row: a mapping from column names to cells."""',
        *(f"    {name} = {_python(expression)}" for name, expression in program.steps.items()),
        "    return {",
        *(f"        {name!a}: {_python(value)}," for name, value in program.outputs.items()),
        "    }\n\n",
        "def predict(row):",
        "    scores = score(row)",
        f"    return {', '.join(answers)}\n",
    ]
    return "\n".join(lines)
