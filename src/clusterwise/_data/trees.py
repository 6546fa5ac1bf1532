"""Expressions as plain tuples, and their values. Nothing in them is ever run as code.

A tree is one of:

- ("name", key), ("number", value) or ("text", value);
- ("level", column, code), which is 1 in the rows of that level;
- ("call", function, text as typed, *arguments);
- ("pieces", breaks, polynomials, operand), a piecewise polynomial;
- (operator, *operands).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.words import listing
from clusterwise.exceptions import InputError

Tree = tuple[Any, ...]
ZERO: Tree = ("number", 0.0)
ONE: Tree = ("number", 1.0)

FUNCTIONS = {name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")}
FUNCTIONS["I"] = np.positive
_OPERATORS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "negative": np.negative,
    "<": np.less,
    "==": np.equal,
}
_TRUTH_VALUED = ("<", "<=", ">", ">=", "==", "!=", "&", "|", "!", "in")


def operands(tree: Tree) -> tuple[Tree, ...]:
    if tree[0] in ("name", "number", "text", "level"):
        return ()
    return tree[3:] if tree[0] in ("call", "pieces") else tree[1:]


def with_operands(tree: Tree, change: Callable[[Tree], Tree]) -> Tree:
    """The tree with each of its operands changed."""
    inside = operands(tree)
    return *tree[: len(tree) - len(inside)], *map(change, inside)


def names_in(tree: Tree) -> list[str]:
    """The columns that the tree reads. An argument with a keyword is a constant."""
    if tree[0] == "name":
        return [tree[1]]
    if tree[0] == "=":
        return []
    return [name for operand in operands(tree) for name in names_in(operand)]


def is_call(tree: Tree, *functions: str) -> bool:
    return tree[0] == "call" and tree[1] in functions


def is_truth_valued(tree: Tree) -> bool:
    return is_truth_valued(tree[3]) if is_call(tree, "I") and len(tree) == 4 else tree[0] in _TRUTH_VALUED


def without_logic(tree: Tree) -> Tree:
    """The same values from arithmetic, < and == alone, so that an export has fewer operations to know."""
    match with_operands(tree, without_logic):
        case (">", left, right):
            return "<", right, left
        case (">=", left, right):
            return "-", ONE, ("<", left, right)
        case ("<=", left, right):
            return "-", ONE, ("<", right, left)
        case ("!=", left, right):
            return "-", ONE, ("==", left, right)
        case ("!", value):
            return "==", value, ZERO
        case ("&", left, right):
            return "*", ("-", ONE, ("==", left, ZERO)), ("-", ONE, ("==", right, ZERO))
        case ("|", left, right):
            return "-", ONE, ("*", ("==", left, ZERO), ("==", right, ZERO))
        case ("number", value):
            return "number", float(value)
        case ("call", "as.numeric", _, value):
            return tuple(value)
        case other:
            return other


def evaluate(tree: Tree, column: Callable[[Any], Floats]) -> Any:
    """The values of a tree without logic. `column` gives those of a name.

    NaN stands for a missing value, so infinity marks one that is undefined.
    """
    match tree:
        case ("number", value):
            return value
        case ("name", key):
            return column(key)
        case ("level", key, code):
            codes = column(key)
            return np.where(np.isnan(codes), np.nan, codes == code)
        case ("pieces", breaks, polynomials, operand):
            return _piecewise(np.array(breaks), np.array(polynomials), evaluate(operand, column))
    function = FUNCTIONS.get(tree[1]) if tree[0] == "call" else _OPERATORS.get(tree[0])
    if function is None or function.nin != len(operands(tree)):
        shown = {"call": tree[2:3], "text": tree[1:]}.get(tree[0], tree)[0]
        raise InputError(
            f"A formula cannot compute {shown!r}; it knows arithmetic, comparisons and "
            f"{listing(FUNCTIONS, 12)} of one value."
        )
    inputs = [evaluate(operand, column) for operand in operands(tree)]
    with np.errstate(all="ignore"):
        result = function(*inputs)
        missing = np.isnan(sum(map(np.abs, inputs)))
    return np.where(missing, np.nan, np.where(np.isnan(result), np.inf, result))


def _piecewise(breaks: Floats, polynomials: Floats, x: Floats) -> Floats:
    """Piece i starts at breaks[i] and has powers of x - breaks[i], highest first. The outer pieces never end."""
    piece = np.searchsorted(breaks[1:], x, side="right")
    values = np.zeros(np.shape(x))
    with np.errstate(all="ignore"):
        for coefficients in polynomials.T:
            values = values * (x - breaks[piece]) + coefficients[piece]
    return np.where(np.isinf(x), np.inf, values)
