"""R's model formulas, parsed into plain tuples. Nothing in them is ever run as code.

A tree is ("name", key), ("number", value), ("level", column, code), ("call", function, text, *arguments) or
(operator, *operands).
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.words import listing
from clusterwise.exceptions import InputError

Tree = tuple[Any, ...]
Term = tuple[Tree, ...]

_TOKEN = re.compile(
    r"\s*(?:(?P<number>\d+\.?\d*(?:[eE][+-]?\d+)?|\.\d+)|`(?P<quoted>[^`]+)`|(?P<name>[\w.]+)|(?P<sign>\*\*|\S))"
)
_STRENGTH = {"~": 1, "=": 1, "|": 2, "+": 3, "-": 3, "*": 4, "/": 4, ":": 5, "^": 7}
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power, "negative": np.negative}
_FUNCTIONS = {name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")}
_FUNCTIONS["I"] = np.positive
_MOST_CHARACTERS, _MOST_TERMS = 5000, 500
NOMINAL = ("factor", "as.factor", "C")


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.tokens, self.at = text, list(_TOKEN.finditer(text)), 0

    def refuse(self) -> InputError:
        place = repr(self.tokens[self.at][0].strip()) if self.at < len(self.tokens) else "its end"
        return InputError(
            f"The formula {self.text!r} cannot be read at {place}; it takes arithmetic, and odd names in `backticks`."
        )

    @property
    def sign(self) -> str:
        return (self.tokens[self.at]["sign"] or "").replace("**", "^") if self.at < len(self.tokens) else ""

    def takes(self, sign: str) -> bool:
        found = self.sign == sign
        self.at += found
        return found

    def expression(self, least: int = 0) -> Tree:
        left = self.operand()
        while _STRENGTH.get(sign := self.sign, -1) > least:
            self.at += 1
            left = sign, left, self.expression(_STRENGTH[sign] - (sign == "^"))
        return left

    def operand(self) -> Tree:
        if self.takes("-"):
            return "negative", self.expression(6)
        if self.takes("("):
            return self.closed(self.expression())
        if self.sign or self.at == len(self.tokens):
            raise self.refuse()
        token, self.at = self.tokens[self.at], self.at + 1
        if token["number"]:
            return "number", float(token["number"])
        if not self.takes("("):
            return "name", token["name"] or token["quoted"]
        arguments = [self.expression()]
        while self.takes(","):
            arguments.append(self.expression())
        self.closed(())
        return "call", token["name"], self.text[token.start() : self.tokens[self.at - 1].end()].strip(), *arguments

    def closed(self, inside: Tree) -> Tree:
        if not self.takes(")"):
            raise self.refuse()
        return inside


def parse(text: str) -> Tree:
    parser = _Parser(text.strip().removeprefix("~").strip())
    if len(text) > _MOST_CHARACTERS or text.count("(") > 200:
        raise InputError(f"A formula can have at most {_MOST_CHARACTERS:,} characters and 200 brackets.")
    tree = parser.expression()
    if parser.at < len(parser.tokens):
        raise parser.refuse()
    return tree


def operands(tree: Tree) -> tuple[Tree, ...]:
    return () if tree[0] in ("name", "number", "level") else tree[3:] if tree[0] == "call" else tree[1:]


def names_in(tree: Tree) -> list[str]:
    inside = operands(tree)[:1] if is_call(tree, "poly") else operands(tree)
    return [tree[1]] if tree[0] == "name" else [name for operand in inside for name in names_in(operand)]


def is_call(tree: Tree, *functions: str) -> bool:
    return tree[0] == "call" and tree[1] in functions


def renamed(tree: Tree, key_of: Callable[[str], Any]) -> Tree:
    if tree[0] == "name":
        return "name", key_of(tree[1])
    inside = operands(tree)
    return *tree[: len(tree) - len(inside)], *(renamed(operand, key_of) for operand in inside)


def evaluate(tree: Tree, column: Callable[[Any], Floats]) -> Any:
    """`column` gives the values of a name."""
    if tree[0] == "number":
        return tree[1]
    if tree[0] in ("name", "level"):
        values = column(tree[1])
        return values if tree[0] == "name" else np.where(np.isnan(values), np.nan, values == tree[2])
    function = _FUNCTIONS.get(tree[1]) if tree[0] == "call" else _ARITHMETIC.get(tree[0])
    if function is None or function.nin != len(operands(tree)):
        shown = tree[2] if tree[0] == "call" else tree[0]
        raise InputError(
            f"A formula cannot compute {shown!r}; it knows arithmetic and {listing(_FUNCTIONS, 12)} of one value."
        )
    with np.errstate(all="ignore"):
        inputs = [evaluate(operand, column) for operand in operands(tree)]
        result = function(*inputs)
        # Infinity marks what is undefined, as NaN stands for a missing value.
        return np.where(np.isnan(result) & ~np.isnan(sum(map(np.abs, inputs))), np.inf, result)


@dataclass(frozen=True)
class Formula:
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[tuple[str, Tree], ...] = ()
    response: Tree | None = None
    group: str | None = None

    @classmethod
    def read(cls, text: str, names: list[str]) -> "Formula":
        """A dot stands for those of `names` that have no other role."""
        tree, response, group = parse(text), None, None
        if tree[0] == "~":
            _, response, tree = tree
        if tree[0] == "|" and tree[2][0] == "name":
            tree, group = tree[1], tree[2][1]
        taken = {group, *(names_in(response) if response else ())}
        terms = _expand(tree, [(("name", name),) for name in names if name not in taken])
        offsets = tuple((term[0][2].partition("(")[2][:-1], term[0][3]) for term in terms if is_call(term[0], "offset"))
        kept = sorted((term for term in terms if term[0][0] != "number" and not is_call(term[0], "offset")), key=len)
        return cls(tuple(kept), (("number", 0.0),) not in terms, offsets, response, group)


def _expand(tree: Tree, everything: list[Term]) -> list[Term]:
    """The products that the operators of a formula stand for. The number 0 stands for no intercept."""
    if tree == ("name", "."):
        return everything
    if tree == ("negative", ("number", 1.0)):
        return [(("number", 0.0),)]
    if is_call(tree, "poly") and len(tree) > 4 and tree[3][0] == "name" and tree[4][0] == "number":
        powers = range(2, min(int(tree[4][1]), 20) + 1)
        return [
            (tree[3],),
            *((("call", "I", f"I({tree[3][1]}^{k})", ("^", tree[3], ("number", float(k)))),) for k in powers),
        ]
    if tree[0] in ("name", "call") or tree in (("number", 0.0), ("number", 1.0)):
        return [(tree,)]
    if tree[0] == "^" and tree[2][0] == "number":
        return reduce(_crossed, [_expand(tree[1], everything)] * min(max(int(tree[2][1]), 1), 10))
    if tree[0] not in ("+", "-", "*", ":"):
        raise InputError("A formula joins terms with +, -, *, : and ^; put arithmetic inside I().")
    left, right = (_expand(operand, everything) for operand in tree[1:])
    if tree[0] == "-":
        removed = [set(term) for term in right]
        return [term for term in left if set(term) not in removed] + [(("number", 0.0),)] * (
            {("number", 1.0)} in removed
        )
    return _distinct(left + right) if tree[0] == "+" else _crossed(left, right, margins=tree[0] == "*")


def _crossed(left: list[Term], right: list[Term], margins: bool = True) -> list[Term]:
    return _distinct((left + right) * margins + [tuple(dict.fromkeys(a + b)) for a, b in product(left, right)])


def _distinct(terms: list[Term]) -> list[Term]:
    distinct: dict[frozenset[Tree], Term] = {}
    for term in terms:
        distinct.setdefault(frozenset(term), term)
    if len(distinct) > _MOST_TERMS:
        raise InputError(f"The formula has over {_MOST_TERMS} terms; use fewer interactions.")
    return list(distinct.values())
