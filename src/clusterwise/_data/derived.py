"""Columns that a formula computes from the table's own."""

from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats
from clusterwise._data import formula
from clusterwise._data.formula import Term, Tree
from clusterwise._data.schema import MAX_MAGNITUDE, Column
from clusterwise.exceptions import InputError


@dataclass(frozen=True)
class Derived:
    """The names in `tree` are positions in X."""

    name: str
    tree: Tree

    def __call__(self, X: Floats) -> Floats:
        values = np.broadcast_to(formula.evaluate(self.tree, lambda j: X[:, j]), len(X))
        undefined = np.abs(values) > MAX_MAGNITUDE
        if undefined.any():
            raise InputError(
                f"{self.name} is undefined or too large in row {row_number(np.argmax(undefined))}; correct that row."
            )
        return values


def plain_name(factor: Tree) -> str | None:
    """The column that a factor stands for as it is."""
    tree = factor[3] if formula.is_call(factor, *formula.NOMINAL) else factor
    return tree[1] if tree[0] == "name" else None


def position(name: str, columns: list[Column]) -> int:
    names = [column.name for column in columns]
    if name not in names:
        raise InputError(f"Column {name!r} is an identifier or free text, and cannot be a term.")
    return names.index(name)


def arithmetic(name: str, tree: Tree, columns: list[Column]) -> Derived:
    def numeric(column: str) -> int:
        if columns[position(column, columns)].levels:
            raise InputError(f"{name} needs numbers, but column {column!r} is nominal.")
        return position(column, columns)

    return Derived(name, formula.renamed(tree, numeric))


def derive(term: Term, others: list[Term], columns: list[Column]) -> list[Derived]:
    """One product for each combination of levels. As in R, a first level is left out where the rest is a term."""
    options = []
    for factor in term:
        name = plain_name(factor)
        if name is None or not columns[j := position(name, columns)].levels:
            options.append([arithmetic(name or factor[2], factor, columns)])
            continue
        first = int(set(term) - {factor} in [set(other) for other in others])
        levels = list(enumerate(columns[j].levels))[first:]
        options.append([Derived(f"[{name} = {level}]", ("level", j, code)) for code, level in levels])
    return [
        reduce(lambda a, b: Derived(f"{a.name}:{b.name}", ("*", a.tree, b.tree)), each) for each in product(*options)
    ]
