"""The whole SELECT: stages that read the cells, stages that compute the model, and the outputs."""

import re
from collections.abc import Mapping, Sequence

import sqlglot
from sqlglot import exp

from clusterwise._base import arguments
from clusterwise._export.program import READERS, Expression, Program, in_groups, steps_in
from clusterwise._export.sql.engines import ENGINES, Engine
from clusterwise._export.sql.expressions import Writer, in_arithmetic
from clusterwise._export.sql.reading import CellReader, Stages
from clusterwise.exceptions import InputError

_UNREADABLE = (
    "A row gets NULL if a number in it is not a plain numeral, a time is not H:MM:SS, "
    "or a date is not YYYY-MM-DD and a 24-hour time."
)
_NEEDS_PARSING = r""" IN \(| BETWEEN |COALESCE|CASE (?!WHEN)|['"\[]"""  # repeated operands, and quoted text or names
_MOST_STORED_COLUMNS = 960  # doubles that fit in SQL Server's row of 8,060 bytes, with room for kept text


def to_sql(program: Program, dialect: str, table: str, kept: Sequence[str], notes: Sequence[str]) -> str:
    engine = ENGINES[arguments.one_of("dialect", dialect, ENGINES)]
    if not engine.has_lambdas:
        program = in_arithmetic(program)
    inputs = {step: reader for step, reader in program.steps.items() if reader[0] in READERS}
    last_reading = {reader[1]: step for step, reader in inputs.items()}  # a column may be read on several clocks
    _check_distinct(list(last_reading), engine)
    names = {step: f"cw_{step}" for step in program.steps}
    names |= {
        step: engine.name(column) for column, step in last_reading.items() if not column.lower().startswith("cw_")
    }
    write = Writer(engine, names)
    stages = Stages()
    carried = [stages.add(f"cw_kept__{j}", f"source.{engine.name(name)}") for j, name in enumerate(kept)]
    unread = _read(inputs, stages, write)
    n_reading_stages = len(stages)
    for step, expression in program.steps.items():
        if step not in inputs:
            stages.add(names[step], write(expression), map(names.__getitem__, steps_in(expression)), n_reading_stages)
    taken: set[str] = set()
    outputs = [
        f"{_output(expression, unread, write)} AS {_free_name(name, taken, engine)}"
        for name, expression in program.outputs.items()
    ]
    passed = [f"{column} AS {_free_name(name, taken, engine)}" for column, name in zip(carried, kept, strict=True)]
    needed = {*carried, *unread, *(names[step] for step in steps_in(*program.outputs.values()))}
    selects = _selects(stages, needed, dialect)
    final = [*passed, *outputs]
    select = "\n".join(["SELECT", *(f"  -- {note}" for note in [*notes, _UNREADABLE]), "  "]) + ",\n  ".join(final)
    source = f"{'.'.join(map(engine.name, table.split('.')))} AS source"
    headings = {0: "  -- Reading the cells.\n", n_reading_stages: "\n  -- The model.\n"}
    last = f"cw_stage_{len(selects) - 1}"
    if engine.most_terms is not None:
        sql = _in_statements(selects, _stored_stages([*selects, final], dialect), select, source, headings, engine)
    else:
        chain = _chain(selects, range(len(selects)), source, headings, engine)
        sql = f"{select}\nFROM (WITH\n{chain}\n  SELECT * FROM {last}\n) AS scored\n"
    if engine.most_bytes is not None and len(sql.encode()) > engine.most_bytes:
        raise _too_large("a longer query", dialect)
    return sql


def _read(inputs: dict[str, Expression], stages: Stages, write: Writer) -> list[str]:
    """Returns the columns that count a row's unreadable cells."""
    reader = CellReader(stages, write)
    for step, expression in inputs.items():
        reader.read(step, expression)
    counts = []
    for number, checks in enumerate(in_groups(reader.checks)):
        sql = "\n      + ".join(f"CASE WHEN {is_read} THEN 0 ELSE 1 END" for is_read, _ in checks)
        counts.append(stages.add(f"cw_unread__{number}", sql, (name for _, uses in checks for name in uses)))
    return counts


def _output(expression: Expression, unread: list[str], write: Writer) -> str:
    return f"CASE WHEN {' + '.join(unread)} = 0 THEN {write(expression)} END" if unread else write(expression)


def _too_large(need: str, dialect: str) -> InputError:
    return InputError(
        f"This model needs {need} than {dialect} allows; export it as Python or ONNX, or leave out any correction "
        "with equations_only=True (--equations-only)."
    )


def _selects(stages: Stages, needed: set[str], dialect: str) -> list[list[str]]:
    """Each stage's columns in SQL."""
    engine = ENGINES[dialect]
    selects = [[*carried, *computed] or ["1 AS cw_row"] for carried, computed in stages.backwards(needed)][::-1]
    if max(map(len, selects)) > engine.most_columns or len(selects) > engine.most_stages:
        raise _too_large("more columns or steps", dialect)
    return selects


def _listed(columns: list[str]) -> str:
    """The columns that are only carried on share a line."""
    carried = ", ".join(column for column in columns if " AS " not in column)
    return ",\n    ".join(filter(None, [carried, *(column for column in columns if " AS " in column)]))


def _chain(selects: list[list[str]], numbers: range, source: str, headings: dict[int, str], engine: Engine) -> str:
    links = []
    for number in numbers:
        link = f"cw_stage_{number} AS (SELECT\n    {_listed(selects[number])}\n  FROM {source}{engine.fence})"
        links.append(f"{headings.get(number, '')}  {link}")
        source = f"cw_stage_{number}"
    return ",\n".join(links)


def _stored_stages(selects: list[list[str]], dialect: str) -> list[int]:
    """The stages that must become temporary tables, to keep later expressions within the engine's limit."""
    engine = ENGINES[dialect]
    assert engine.most_terms is not None
    stored = []
    sizes: dict[str, int] = {}
    for number, columns in enumerate(selects):
        sizes = _inlined_sizes(columns, sizes, engine.dialect)
        if max(sizes.values()) > engine.most_terms:
            sizes = _inlined_sizes(columns, {}, engine.dialect)
            if max(sizes.values()) > engine.most_terms or len(selects[number - 1]) > _MOST_STORED_COLUMNS:
                raise _too_large("longer expressions or wider tables", dialect)
            stored.append(number - 1)
    return stored


def _in_statements(
    selects: list[list[str]], stored: list[int], select: str, source: str, headings: dict[int, str], engine: Engine
) -> str:
    """For SQL Server, which has no WITH inside a query. Without `stored` stages it is one SELECT."""
    tables = [f"#cw_stage_{number}" for number in stored]
    statements = []
    first = 0
    for number, table in zip(stored, tables, strict=True):
        chain = _chain(selects, range(first, number + 1), source, headings, engine)
        statements.append(f"WITH\n{chain}\nSELECT * INTO {table} FROM cw_stage_{number}")
        first, source = number + 1, table
    if first < len(selects):
        chain = _chain(selects, range(first, len(selects)), source, headings, engine)
        select, source = f"WITH\n{chain}\n{select}", f"cw_stage_{len(selects) - 1}"
    statements.append(f"{select}\nFROM {source}")
    if not stored:
        return f"{statements[0]}\n"
    note = "As one SELECT, an expression would exceed SQL Server's limit, so some steps use temporary tables."
    drops = [f"DROP TABLE IF EXISTS {table}" for table in tables]
    return ";\n".join([f"-- {note}\nSET NOCOUNT ON", *drops, *statements, *drops, ""])


def _cut(name: str, n_bytes: int) -> str:
    return name.encode()[:n_bytes].decode(errors="ignore")


def _as_compared(name: str, engine: Engine) -> str:
    """PostgreSQL silently truncates a long name, where the others refuse it."""
    return (_cut(name, engine.longest_name) if engine.dialect == "postgres" else name).lower()


def _check_distinct(names: list[str], engine: Engine) -> None:
    seen: dict[str, str] = {}
    for name in names:
        other = seen.setdefault(_as_compared(name, engine), name)
        if other != name:
            raise InputError(
                f"SQL cannot tell {other!r} from {name!r}, as they differ only in case or far from the start; "
                "rename one and refit."
            )


def _free_name(name: str, taken: set[str], engine: Engine) -> str:
    """A name that the database does not truncate, and that no earlier column has."""
    is_output = name.startswith("prediction_")
    free = _cut(name, engine.longest_name) if is_output else name
    n_tries = 0
    while _as_compared(free, engine) in taken:
        n_tries += 1
        suffix = "_given" if n_tries == 1 and not is_output else f"_{n_tries + 1}"
        free = _cut(name, engine.longest_name - len(suffix)) + suffix
    taken.add(_as_compared(free, engine))
    return engine.name(free)


def _inlined_sizes(columns: list[str], sizes: Mapping[str, int], dialect: str) -> dict[str, int]:
    """The number of names and constants in each of a stage's `columns`, once the earlier steps are inlined.

    `sizes` are those of the stage before. Any other column counts as 1.
    """
    found = {}
    for column in columns:
        if re.search(_NEEDS_PARSING, column):
            parsed = sqlglot.parse_one(f"SELECT {column}", dialect=dialect).expressions[0]
            found[parsed.alias_or_name] = _size(parsed.unalias(), sizes)
        else:  # networks and trees are plain arithmetic, and parsing them would take seconds
            sql, _, name = column.rpartition(" AS ")
            found[name] = sum(sizes.get(term, 1) for term in re.findall(r"cw_\w+|\d[\w.]*|NULL", sql or name))
    return found


def _size(root: exp.Expr, sizes: Mapping[str, int]) -> int:
    total = 0
    pending = [(root, 1)]
    while pending:
        node, n_copies = pending.pop()
        if isinstance(node, exp.Column):
            total += n_copies * (1 if node.table else sizes.get(node.name, 1))
        elif isinstance(node, exp.Literal | exp.National | exp.Null):
            total += n_copies
        else:
            pending += [(part, n_copies * _n_copies(node, part)) for part in node.iter_expressions()]
    return total


def _n_copies(node: exp.Expr, part: exp.Expr) -> int:
    """IN, BETWEEN, COALESCE and a simple CASE expand to several tests, each of which repeats the operand."""
    if part is not node.this:
        return 1
    if isinstance(node, exp.In):
        return len(node.expressions)
    if isinstance(node, exp.Case):
        return len(node.args["ifs"])
    return 2 if isinstance(node, exp.Between | exp.Coalesce) else 1
