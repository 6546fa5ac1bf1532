"""A program as a Python module that needs only the standard library."""

import inspect
import re
from collections.abc import Sequence

from clusterwise._export import standalone
from clusterwise._export.program import READERS, Expression, Program, branches_of

_SIGNS = {sign: sign for sign in ("+", "-", "*", "/", "<", "<=", ">", ">=", "in")}
_SIGNS |= {"^": "**", "=": "==", "all": "and", "any": "or"}
_LONGEST_INLINE = 100  # characters of data; more is built once, and not for each row


def _prelude() -> str:
    """With the values of the constants that it imports from this package."""

    def constants(imported: re.Match[str]) -> str:
        return "\n".join(f"{name} = {getattr(standalone, name)!a}" for name in imported[1].split(", "))

    source = inspect.getsource(standalone).partition("\n")[2]
    return re.sub(r"^from clusterwise\S+ import (.+)$", constants, source, flags=re.MULTILINE)


class _Writer:
    def __init__(self) -> None:
        self.data: list[str] = []

    def __call__(self, expression: Expression) -> str:
        match expression:
            case None:
                return "nan"
            case float():
                return f"({float(expression)!r})" if expression < 0 else repr(float(expression))
            case int() | str():
                return ascii(expression)
            case list() | dict():
                return self._constant(ascii(expression))
            case ("step", name):
                return str(name)
            case ("cases", *parts, otherwise):
                branches = (f"{self(value)} if {self(test)} else " for test, value in branches_of(parts))
                return f"({''.join(branches)}{self(otherwise)})"
            case ("not in", level, names):
                return f"(_known({self(level)}) and {self(level)} not in {self(names)})"
        operation, *parts = expression
        arguments = list(map(self, parts))
        if operation in _SIGNS:
            return f"({f' {_SIGNS[operation]} '.join(arguments)})"
        if operation in READERS:
            arguments.insert(0, "row")
        helper = f"_{operation}"
        return f"{helper if hasattr(standalone, helper) else operation}({', '.join(arguments)})"

    def _constant(self, literal: str) -> str:
        if len(literal) <= _LONGEST_INLINE:
            return literal
        name = f"_DATA_{len(self.data)}"
        self.data.append(f"{name} = {literal}")
        return name


def to_python(program: Program, notes: Sequence[str]) -> str:
    write = _Writer()
    answers = [name for name in program.outputs if name.startswith("prediction")] or ["cluster"]
    functions = [
        "def score(row):",
        '    """The prediction, cluster and memberships of a row: a mapping from column names to cells."""',
        *(f"    {name} = {write(expression)}" for name, expression in program.steps.items()),
        "    return {",
        *(f"        {name!a}: {write(value)}," for name, value in program.outputs.items()),
        "    }\n\n",
        "def predict(row):",
        "    scores = score(row)",
        f"    return {', '.join(f'scores[{name!a}]' for name in answers)}\n\n",
    ]
    return "\n".join([*(f"# {note}" for note in notes), _prelude(), "", *functions, *write.data, ""]).lstrip()
