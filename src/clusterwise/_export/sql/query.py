"""The whole SELECT: stages that read the cells, stages that compute the model, and the outputs."""

from collections.abc import Sequence

from clusterwise._export.program import READERS, Expression, Program, in_groups, steps_in
from clusterwise._export.sql.engines import ENGINES, Engine
from clusterwise._export.sql.expressions import Writer, in_arithmetic
from clusterwise._export.sql.reading import Reader
from clusterwise._export.sql.stages import Stages
from clusterwise.exceptions import InputError

_UNREADABLE = (
    "A row gets NULL if a number in it is not a plain numeral, a time is not H:MM:SS, "
    "or a date is not YYYY-MM-DD and a 24-hour time."
)


def to_sql(program: Program, dialect: str, table: str, kept: Sequence[str], notes: Sequence[str]) -> str:
    engine = ENGINES[dialect]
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
    chain = _chain(stages, needed, n_reading_stages, table, dialect)
    select = "\n".join(["SELECT", *(f"  -- {note}" for note in [*notes, _UNREADABLE]), "  "])
    select += ",\n  ".join([*passed, *outputs])
    last = f"cw_stage_{len(stages) - 1}"
    if dialect == "tsql":  # which has no WITH inside a query
        return f"WITH\n{chain}\n{select}\nFROM {last}\n"
    return f"{select}\nFROM (WITH\n{chain}\n  SELECT * FROM {last}\n) AS scored\n"


def _read(inputs: dict[str, Expression], stages: Stages, write: Writer) -> list[str]:
    """Returns the columns that count a row's unreadable cells."""
    reader = Reader(stages, write)
    for step, expression in inputs.items():
        reader.read(step, expression)
    counts = []
    for number, checks in enumerate(in_groups(reader.checks)):
        sql = "\n      + ".join(f"CASE WHEN {is_read} THEN 0 ELSE 1 END" for is_read, _ in checks)
        counts.append(stages.add(f"cw_unread__{number}", sql, (name for _, uses in checks for name in uses)))
    return counts


def _output(expression: Expression, unread: list[str], write: Writer) -> str:
    return f"CASE WHEN {' + '.join(unread)} = 0 THEN {write(expression)} END" if unread else write(expression)


def _chain(stages: Stages, needed: set[str], n_reading_stages: int, table: str, dialect: str) -> str:
    engine = ENGINES[dialect]
    selects = []
    for number, (carried, computed) in enumerate(reversed(list(stages.backwards(needed)))):
        if len(carried) + len(computed) > engine.most_columns or number >= engine.most_stages:
            raise InputError(
                f"This model needs more columns or steps than {dialect} allows; export it as Python or ONNX."
            )
        source = f"cw_stage_{number - 1}" if number else f"{'.'.join(map(engine.name, table.split('.')))} AS source"
        columns = [", ".join(carried), *computed] if carried else computed
        listed = ",\n    ".join(columns or ["1 AS cw_row"])
        heading = {0: "  -- Reading the cells.\n", n_reading_stages: "\n  -- The model.\n"}.get(number, "")
        selects.append(f"{heading}  cw_stage_{number} AS (SELECT\n    {listed}\n  FROM {source}{engine.fence})")
    return ",\n".join(selects)


def _cut(name: str, n_bytes: int) -> str:
    return name.encode()[:n_bytes].decode(errors="ignore")


def _as_compared(name: str, engine: Engine) -> str:
    """PostgreSQL cuts a long name without a word, where the others refuse it."""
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
    """One that the database holds in full, and that no earlier column has."""
    is_output = name.startswith("prediction_")
    free = _cut(name, engine.longest_name) if is_output else name
    n_tries = 0
    while _as_compared(free, engine) in taken:
        n_tries += 1
        suffix = "_given" if n_tries == 1 and not is_output else f"_{n_tries + 1}"
        free = _cut(name, engine.longest_name - len(suffix)) + suffix
    taken.add(_as_compared(free, engine))
    return engine.name(free)
