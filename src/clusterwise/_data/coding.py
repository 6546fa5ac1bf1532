"""A formula's terms as the columns of R's model.matrix, with treatment contrasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.words import listing
from clusterwise._data import bases
from clusterwise._data.derived import Derived
from clusterwise._data.formula import Term
from clusterwise._data.schema import Column
from clusterwise._data.trees import (
    ONE,
    ZERO,
    Tree,
    evaluate,
    is_call,
    is_truth_valued,
    operands,
    with_operands,
    without_logic,
)
from clusterwise.exceptions import InputError

NOMINAL = ("factor", "as.factor", "C")
_MOST_DEGREE = 20  # beyond it, powers differ by less than rounding
_MOST_COLUMNS = 5000  # of one term; EM's steps cost their cube
# Each function's arguments after the first, in R's order.
_ARGUMENTS = {
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "intercept", "Boundary.knots"),
    "ns": ("df", "knots", "intercept", "Boundary.knots"),
    "scale": ("center", "scale"),
    "relevel": ("ref",),
}


def declared_nominal(factor: Tree) -> str | None:
    """The column in factor(k) or relevel(k, ...)."""
    if not is_call(factor, *NOMINAL, "relevel"):
        return None
    return str(factor[3][1]) if factor[3][0] == "name" else declared_nominal(factor[3])


@dataclass(frozen=True)
class Coder:
    """Codes terms on these columns. Knots and moments come from the rows `X`. `flags` name the Boolean columns."""

    columns: Sequence[Column]
    X: Floats
    weight: Floats
    flags: frozenset[str] = frozenset()

    def position(self, name: str) -> int:
        names = [column.name for column in self.columns]
        if name not in names:
            raise InputError(f"Column {name!r} is an identifier or free text, and cannot be a term.")
        return names.index(name)

    def coded(self, terms: Sequence[Term], intercept: bool) -> list[list[int | Derived]]:
        """Each term's columns: the position of a column of X that serves as it is, or computed ones.

        As in R, a factor loses its first level where the rest of its term lies within an earlier term. Without an
        intercept, the first such factor keeps it.
        """
        earlier: list[set[Tree]] = []
        present: set[frozenset[Tree]] = {frozenset(term) for term in terms} | ({frozenset()} if intercept else set())
        has_constant = intercept
        found: list[list[int | Derived]] = []
        for term in terms:
            options = []
            for factor in term:
                rest = frozenset(term) - {factor}
                levels = self._levels(factor)
                if levels is None:
                    options.append(self._numeric(factor, rest in present))
                    continue
                contrasted = not rest or any(rest <= other for other in earlier)
                columns = list(levels.values())
                options.append(columns[1:] if contrasted and has_constant else columns)
                has_constant = has_constant or contrasted
            earlier.append(set(term))
            found.append(self._as_in_table(term, options) or _products(options))
        return found

    def arithmetic(self, name: str, tree: Tree) -> Derived:
        """One number a row."""
        return Derived(name, without_logic(self._bound(tree, name)))

    def _as_in_table(self, term: Term, options: list[list[Derived]]) -> list[int | Derived]:
        """A plain nominal column is passed by position, as the design already codes its treatment contrasts."""
        factor = term[0][3] if is_call(term[0], *NOMINAL) else term[0]
        if len(term) > 1 or factor[0] != "name":
            return []
        j = self.position(factor[1])
        return [j] if len(options[0]) < len(self.columns[j].levels) else []

    def _levels(self, factor: Tree) -> dict[str, Derived] | None:
        """A 0/1 column for each level, by its label, the reference first; None for a factor that is numeric."""
        if is_call(factor, "relevel"):
            return self._releveled(factor)
        if is_call(factor, *NOMINAL):
            if len(operands(factor)) > 1:
                raise InputError(f"{factor[2]} takes only a column here; choose its first level with relevel().")
            return self._levels(factor[3]) or self._values_as_levels(factor)
        if factor[0] == "name" and (labels := self.columns[j := self.position(factor[1])].levels):
            return {label: Derived(f"[{factor[1]} = {label}]", ("level", j, code)) for code, label in enumerate(labels)}
        if is_truth_valued(factor) or (factor[0] == "name" and factor[1] in self.flags):
            true = self.arithmetic(_text(factor), factor)
            return {"FALSE": Derived(f"[not {true.name}]", ("-", ONE, true.tree)), "TRUE": true}
        return None

    def _values_as_levels(self, factor: Tree) -> dict[str, Derived]:
        value = self.arithmetic(factor[2], factor[3])
        name = factor[3][1] if factor[3][0] == "name" else factor[2]
        distinct = np.unique(self._seen(value)[0]).tolist()
        _check_width(len(distinct), factor[2])
        tests = {repr(each).removesuffix(".0"): ("==", value.tree, ("number", each)) for each in distinct}
        return {label: Derived(f"[{name} = {float(label):.15g}]", test) for label, test in tests.items()}

    def _releveled(self, factor: Tree) -> dict[str, Derived]:
        levels = self._levels(factor[3]) or self._values_as_levels(factor)
        reference = _options(factor).get("ref")
        if isinstance(reference, float) and reference in range(1, len(levels) + 1):
            reference = list(levels)[int(reference) - 1]  # a number counts the levels, as in R
        if not isinstance(reference, str) or reference not in levels:
            raise InputError(f"{factor[2]} needs ref to be one of {listing(levels)}, in quotes.")
        return {reference: levels[reference]} | levels

    def _numeric(self, factor: Tree, has_margin: bool) -> list[Derived]:
        if is_call(factor, "poly"):
            return self._polynomial(factor, has_margin)
        if is_call(factor, "bs", "ns"):
            return self._spline(factor)
        return [self.arithmetic(_text(factor), factor)]

    def _polynomial(self, factor: Tree, has_margin: bool) -> list[Derived]:
        """Raw powers are easier to read, and give R's model wherever the term without them is in the model too."""
        options = _options(factor)
        degree = _whole(factor, options.get("degree", 1.0), 1, _MOST_DEGREE)
        value = self.arithmetic(factor[2], factor[3])
        if options.get("raw", has_margin):
            name = _text(factor[3]) if factor[3][0] in ("name", "call") else f"({factor[2]})"
            powers = [Derived(f"I({name}^{k})", ("^", value.tree, ("number", float(k)))) for k in range(2, degree + 1)]
            return [Derived(name, value.tree), *powers]
        x, weight = self._seen(value)
        if len(np.unique(x)) <= degree:
            raise InputError(f"{factor[2]} needs more than {degree} distinct values; lower its degree.")
        return _numbered(factor, bases.orthogonal_polynomials(value.tree, x, weight, degree))

    def _spline(self, factor: Tree) -> list[Derived]:
        options = _options(factor)
        value = self.arithmetic(factor[2], factor[3])
        x, weight = self._seen(value)
        ends = np.sort(_numbers(factor, options.get("Boundary.knots", [x.min(), x.max()])))
        intercept = bool(options.get("intercept"))
        degree = _whole(factor, options.get("degree", 3.0), 1, _MOST_DEGREE)
        if len(ends) != 2 or ends[0] == ends[1]:
            raise InputError(f"{factor[2]} needs two different boundary knots, or a column that varies.")
        knots = _numbers(factor, options.get("knots", []))
        if "df" in options and "knots" not in options:
            without_knots = (degree if factor[1] == "bs" else 1) + intercept
            n_knots = _whole(factor, options["df"], without_knots, _MOST_COLUMNS) - without_knots
            inside = (ends[0] <= x) & (x <= ends[1])
            knots = bases.quantile_knots(x[inside], weight[inside], n_knots)
        if ((knots <= ends[0]) | (knots >= ends[1])).any():
            raise InputError(f"{factor[2]} has a knot at or beyond an end of its range; lower df, or give the knots.")
        if factor[1] == "bs":
            return _numbered(factor, bases.b_splines(value.tree, knots, ends, degree, intercept))
        return _numbered(factor, bases.natural_splines(value.tree, knots, ends, intercept))

    def _bound(self, tree: Tree, name: str) -> Tree:
        """With positions for names, codes for levels and numbers for moments."""
        match tree:
            case ("name", column):
                if self.columns[self.position(column)].levels:
                    raise InputError(f"{name} needs numbers, but column {column!r} is nominal.")
                return "name", self.position(column)
            case ("!=", left, right):
                return "!", self._bound(("==", left, right), name)
            case ("==", ("text" | "number", _) as label, ("name", _) as column):
                return self._bound(("==", column, label), name)
            case ("==", ("name", column), ("text" | "number", label)) if self.columns[self.position(column)].levels:
                return self._level(column, label if isinstance(label, str) else f"{label:.15g}", name)
            case ("in", value, ("call", "c", _, *choices)):
                tests = [self._bound(("==", value, choice), name) for choice in choices]
                return "<", ZERO, reduce(lambda first, second: ("+", first, second), tests)
            case ("call", "scale", *_):
                return self._scaled(tree)
        return with_operands(tree, lambda operand: self._bound(operand, name))

    def _level(self, column: str, label: str, name: str) -> Tree:
        levels = self.columns[self.position(column)].levels
        if label not in levels:
            raise InputError(f"{name} names the level {label!r}, but column {column!r} has {listing(levels)}.")
        return "level", self.position(column), levels.index(label)

    def _scaled(self, call: Tree) -> Tree:
        options = {"center": True, "scale": True} | _options(call)
        value = self.arithmetic(call[2], call[3])
        x, weight = self._seen(value)
        centre = np.average(x, weights=weight) if options["center"] is True else _numbers(call, options["center"])[0]
        spread = np.sqrt(weight @ (x - centre) ** 2 / max(weight.sum() - 1, 1))
        spread = spread if options["scale"] is True else _numbers(call, options["scale"])[0]
        return "/", ("-", value.tree, ("number", float(centre))), ("number", float(spread) or 1.0)

    def _seen(self, value: Derived) -> tuple[Floats, Floats]:
        """Its values in the rows that count, and their weights."""
        x = value(self.X)
        counted = ~np.isnan(x) & (self.weight > 0)
        if not counted.any():
            raise InputError(f"{value.name} is missing in every row; leave it out.")
        return x[counted], self.weight[counted]


def _text(factor: Tree) -> str:
    if factor[0] in ("name", "call"):
        return str(factor[1] if factor[0] == "name" else factor[2])
    return "(" + f" {factor[0]} ".join(str(each[1]) if not operands(each) else _text(each) for each in factor[1:]) + ")"


def _numbered(factor: Tree, trees: list[Tree]) -> list[Derived]:
    return [Derived(f"{factor[2]}{number}", tree) for number, tree in enumerate(trees, 1)]


def _products(options: list[list[Derived]]) -> list[int | Derived]:
    _check_width(int(np.prod([float(len(each)) for each in options])), "An interaction")
    products = [
        reduce(lambda a, b: Derived(f"{a.name}:{b.name}", ("*", a.tree, b.tree)), each) for each in product(*options)
    ]
    return [each.tree[1] if each.tree[0] == "name" else each for each in products]


def _check_width(n_columns: int, name: str) -> None:
    if n_columns > _MOST_COLUMNS:
        raise InputError(
            f"{name} would have {n_columns:,} columns, over the limit of {_MOST_COLUMNS:,}; use fewer levels."
        )


def _options(call: Tree) -> dict[str, Any]:
    """The constant arguments after the first, by keyword or by position."""
    known = _ARGUMENTS[call[1]]
    given = operands(call)[1:]
    options = {each[1][1]: _constant(call, each[2]) for each in given if each[0] == "="}
    unnamed = [_constant(call, each) for each in given if each[0] != "="]
    free = [name for name in known if name not in options]
    if options.keys() - set(known) or len(unnamed) > len(free):
        raise InputError(f"{call[2]} takes one column, and then only {listing(known)}.")
    return options | dict(zip(free, unnamed, strict=False))


def _constant(call: Tree, tree: Tree) -> Any:
    def refuse(name: str) -> Floats:
        raise InputError(f"{call[2]} takes one column, and constants after it, but {name!r} is not a constant.")

    if tree[0] in ("text", "number"):
        return tree[1]
    if tree in (("name", "T"), ("name", "F")):
        return tree[1] == "T"
    if is_call(tree, "c"):
        return [_constant(call, each) for each in operands(tree)]
    return float(evaluate(tree, refuse))


def _numbers(call: Tree, value: Any) -> Floats:
    values = np.ravel(value)
    if values.dtype.kind not in "fb" or not np.isfinite(values).all():
        raise InputError(f"{call[2]} needs numbers in place of {value!r}.")
    return values.astype(float)


def _whole(call: Tree, value: Any, least: int, most: int) -> int:
    if not isinstance(value, float) or value not in range(least, most + 1):
        raise InputError(f"{call[2]} needs a whole number from {least} to {most:,} in place of {value!r}.")
    return int(value)
