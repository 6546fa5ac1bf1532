"""Where the databases differ. sqlglot writes names, text, types and functions; the rest is listed here."""

from dataclasses import dataclass
from functools import cache

import sqlglot
from sqlglot import exp

from clusterwise._export.cells import NUMERAL

# A LIMIT keeps the planner from inlining a step at each of its uses, which would multiply at every stage.
_LIMIT = " LIMIT 1000000000000000 OFFSET 0"
_NUMERAL_BY_GLOBS = (
    "(LTRIM({0}, '0123456789+-.e') = '' AND LTRIM({0}, '+-.') GLOB '[0-9]*' AND NOT ({0} GLOB '*[-+.0-9][-+]*' "
    "OR {0} GLOB '*.*.*' OR {0} GLOB '*e*[.e]*' OR {0} GLOB '*[-+e]'))"
)

# Spark writes a TIMESTAMP on the session's clock and without its zone. TIMESTAMP_NTZ has none, and stays as it is.
_WITH_SPARKS_ZONE = (
    "CASE WHEN TYPEOF({0}) = 'timestamp' THEN DATE_FORMAT(CAST({0} AS TIMESTAMP), 'yyyy-MM-dd HH:mm:ss.SSSSSSxxx') "
    "ELSE CAST({0} AS STRING) END"
)


@dataclass(frozen=True)
class Engine:
    """`text` makes text of a cell, to be compared letter for letter. `matches` tests text against a whole `{pattern}`.

    An engine without patterns has its own tests for a `numeral` and for `digits`. With `text_is_rounded`, a number's
    text may lack digits. With `has_double_literals`, an exponent makes a literal a double.
    `date_text` and `cell_number` replace the plain casts of a cell. With `has_lambdas`, networks and trees are data.
    `most_terms` limits an expression once every step that it uses has been pasted into it.
    """

    dialect: str
    text: str = ""
    date_text: str = ""
    cell_number: str = ""
    matches: str = ""
    numeral: str = ""
    digits: str = ""
    fence: str = ""
    text_is_rounded: bool = False
    has_double_literals: bool = True
    has_lambdas: bool = False
    most_terms: int | None = None
    most_bytes: int | None = None
    longest_name: int = 255
    most_columns: int = 10_000
    most_stages: int = 10_000

    def name(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(self.dialect)

    def literal(self, text: str) -> str:
        return (exp.National(this=text) if self.dialect == "tsql" else exp.Literal.string(text)).sql(self.dialect)

    def translated(self, template: str, *parts: str) -> str:
        """Standard SQL in this dialect, with the `parts`, which already are, for {0}, {1} and so on."""
        return _translated(template, len(parts), self.dialect).format(*parts)

    def as_text(self, cell: str) -> str:
        return self.text.format(cell) if self.text else self.translated("CAST({0} AS TEXT)", cell)

    def as_double(self, value: str) -> str:
        return self.translated("CAST({0} AS DOUBLE)", value)

    def is_numeral(self, text: str) -> str:
        return (self.numeral or self.matches).format(text, pattern=NUMERAL)

    def is_digits(self, text: str) -> str:
        return (self.digits or self.matches).format(text, pattern="[0-9]+")


@cache
def _translated(template: str, n_parts: int, dialect: str) -> str:
    holes = [f"hole_{position}_" for position in range(n_parts)]
    translated = sqlglot.transpile(template.format(*holes), write=dialect)[0]
    for position, hole in enumerate(holes):
        translated = translated.replace(hole, f"{{{position}}}")
    return translated


ENGINES = {
    # In sqlglot's neutral dialect, so that DuckDB runs it too: there, SQLite's REAL is single precision.
    "sqlite": Engine(
        "",
        text='CAST({0} AS TEXT) COLLATE "binary"',
        numeral=_NUMERAL_BY_GLOBS,
        digits="LTRIM({0}, '0123456789') = ''",
        fence=_LIMIT,
        text_is_rounded=True,
        most_columns=2000,
    ),
    "duckdb": Engine(
        "duckdb",
        text='CAST({0} AS TEXT) COLLATE "binary"',
        matches="REGEXP_FULL_MATCH({0}, '{pattern}')",
        fence=_LIMIT,
        text_is_rounded=True,
    ),
    "postgres": Engine(
        "postgres",
        text='CAST({0} AS TEXT) COLLATE "C"',
        matches="{0} ~ '^({pattern})$'",
        fence=" OFFSET 0",
        has_double_literals=False,
        longest_name=63,
        most_columns=1664,
    ),
    "mysql": Engine(
        "mysql",
        text="CONVERT({0} USING utf8mb4) COLLATE utf8mb4_bin",
        matches="{0} REGEXP '^({pattern})$'",
        fence=_LIMIT,
        longest_name=64,
        most_columns=2500,
        most_stages=60,
    ),
    "bigquery": Engine(
        "bigquery",
        text="COLLATE(CAST({0} AS STRING), '')",
        matches="REGEXP_CONTAINS({0}, '^({pattern})$')",
        most_bytes=1_000_000,
    ),
    "snowflake": Engine(
        "snowflake",
        text="COLLATE(CAST({0} AS VARCHAR), '')",  # the empty name removes a column's collation
        matches="REGEXP_LIKE({0}, '{pattern}')",
        cell_number="CAST(TO_VARIANT({0}) AS DOUBLE)",  # a BOOLEAN has no cast to DOUBLE, even in a branch not taken
        text_is_rounded=True,
    ),
    "spark": Engine("spark", date_text=_WITH_SPARKS_ZONE, matches="{0} RLIKE '^({pattern})$'", has_lambdas=True),
    "tsql": Engine(
        "tsql",
        text="CONVERT(NVARCHAR(4000), {0}, 126) COLLATE Latin1_General_100_BIN2",
        numeral="({0} LIKE '%[0-9]%' AND {0} NOT LIKE '%[^-+.0-9e]%' AND TRY_CAST({0} AS FLOAT) IS NOT NULL)",
        digits="{0} NOT LIKE '%[^0-9]%'",
        text_is_rounded=True,
        most_terms=65_535,
        longest_name=128,
        most_columns=4096,
    ),
}
