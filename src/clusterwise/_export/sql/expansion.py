"""How many names and constants an expression has once an engine has pasted in the steps that it uses."""

from collections.abc import Mapping

import sqlglot
from sqlglot import exp


def expanded_sizes(columns: list[str], sizes: Mapping[str, int], dialect: str) -> dict[str, int]:
    """By name, for a stage's `columns` in SQL. `sizes` are those of the stage before; any other column counts as 1."""
    parsed = sqlglot.parse_one(f"SELECT {', '.join(columns)}", dialect=dialect)
    return {column.alias_or_name: _size(column.unalias(), sizes) for column in parsed.expressions}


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
    """IN, BETWEEN, COALESCE and a CASE with a subject are short for tests that each repeat it."""
    if part is not node.this:
        return 1
    if isinstance(node, exp.In):
        return len(node.expressions)
    if isinstance(node, exp.Case):
        return len(node.args["ifs"])
    return 2 if isinstance(node, exp.Between | exp.Coalesce) else 1
