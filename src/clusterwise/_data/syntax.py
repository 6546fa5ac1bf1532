"""Text in R's syntax as a tree: formulaic's tokenizer and parser, with R's table of operators.

Formulaic's own evaluation runs Python, and its rules for terms are not quite R's, so neither is used.
"""

import re
from collections.abc import Iterator
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize, tokens_to_ast
from formulaic.parser.types import Operator, OperatorResolver, Token

from clusterwise._data.trees import Tree, with_operands
from clusterwise.exceptions import InputError

# Deeper nesting, or a longer chain of operators, would pass Python's limit on recursion.
_MOST_BRACKETS = 60
_MOST_DEPTH = 200  # well within Python's limit on recursion
_MOST_CHARACTERS = 50_000  # over a thousand named columns

# From the loosest to the tightest, as in R's ?Syntax. A minus after ^ binds as tightly as ^ does.
_PRECEDENCE = (
    (",",),
    ("=",),
    ("~",),
    ("|", "||"),
    ("&",),
    ("!",),
    ("<", "<=", ">", ">=", "==", "!="),
    ("+", "-"),
    ("*", "/"),
    ("in",),
    (":",),
    ("negative",),
    ("^", "negative exponent"),
    ("brackets",),
)
_PREFIXES = ("!", "negative", "negative exponent", "brackets")
_SIGN = re.compile(r"^in$|\*\*|\|\||[<>=!]=|.")
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?L?")
_CONSTANTS = {"TRUE": True, "FALSE": False}
_QUOTED_OR_SPACED_CALL = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')|(?<=\w)\s+(?=\()""")


class _ROperators(OperatorResolver):
    @property
    def operators(self) -> list[Operator]:
        return [
            Operator(
                symbol,
                arity=1 if symbol in _PREFIXES else 2,
                precedence=rank,
                associativity="right" if symbol in (*_PREFIXES, "^") else "left",
                fixity="prefix" if symbol in _PREFIXES else "infix",
            )
            for rank, symbols in enumerate(_PRECEDENCE)
            for symbol in symbols
        ]


def parse(text: str) -> Tree:
    """Brackets around a bar stay, as ("random", terms, group), since (1 | id) differs from 1 | id."""
    if len(text) > _MOST_CHARACTERS or _nesting(text) > _MOST_BRACKETS:
        raise InputError(
            f"A formula can have at most {_MOST_CHARACTERS:,} characters and {_MOST_BRACKETS} nested brackets."
        )
    tidy = _QUOTED_OR_SPACED_CALL.sub(lambda found: found[1] or "", text).strip().removeprefix("~").strip()
    if not tidy or tidy[-1] in "+-*/:^~|,=<>&!":
        raise _unreadable(text, "at its end")
    try:
        return _parsed(tidy, 0)
    except FormulaicError:
        raise _unreadable(text, "as R would write it") from None


def in_arithmetic(tree: Tree) -> Tree:
    """Inside a function, a bracketed bar is a plain "or"."""
    inner = with_operands(tree, in_arithmetic)
    return ("|", *inner[1:]) if tree[0] == "random" else inner


def _nesting(text: str) -> int:
    depth = deepest = 0
    for bracket in re.findall(r"[()]", text):
        depth += 1 if bracket == "(" else -1
        deepest = max(deepest, depth)
    return deepest


def _unreadable(text: str, where: str) -> InputError:
    return InputError(
        f"The formula {text!r} cannot be read {where}; check its signs, and put odd names in `backticks`."
    )


def _parsed(text: str, depth: int) -> Tree:
    return _tree(tokens_to_ast(_tokens(text), _ROperators()), depth)


def _tokens(text: str) -> Iterator[Token]:
    """Formulaic's tokens, with runs of signs taken apart, and a mark on each bracket and leading minus."""
    before = "("  # the sign before the present token, or "" after an operand
    for token in _with_whole_exponents(list(tokenize(text))):
        if token.kind is not Token.Kind.OPERATOR:
            opens = token.kind is Token.Kind.CONTEXT and token.token == "("
            if opens:
                yield Token("brackets", kind="operator")
            yield token
            before = "(" if opens else ""
            continue
        for sign in _SIGN.findall(token.token):
            if sign == "+" and before:
                continue
            symbol = "^" if sign == "**" else sign
            if sign == "-" and before:
                symbol = "negative exponent" if before == "^" else "negative"
            yield Token(symbol, kind="operator")
            before = symbol


def _with_whole_exponents(tokens: list[Token]) -> list[Token]:
    """Formulaic cuts 1e-3 at its sign."""
    joined: list[Token] = []
    for token in tokens:
        joined.append(token)
        spelled = "".join(each.token for each in joined[-3:])
        if len(joined) >= 3 and joined[-2].token in ("+", "-") and _NUMBER.fullmatch(spelled):
            joined[-3:] = [Token(spelled, kind="value")]
    return joined


def _tree(node: Any, depth: int) -> Tree:
    if node is None or depth > _MOST_DEPTH:
        raise FormulaicError
    if isinstance(node, Token):
        return _leaf(node, depth)
    symbol = node.operator.symbol
    if symbol in ("+", ","):
        return _chain(node, depth)
    inside = [_tree(argument, depth + 1) for argument in node.args]
    if symbol == "brackets":
        return ("random", *inside[0][1:]) if inside[0][0] == "|" else inside[0]
    return symbol.removesuffix(" exponent"), *inside


def _chain(node: Any, depth: int) -> Tree:
    """A run of commas as one list, and a long sum as a balanced tree, so that neither is deep."""
    symbol = node.operator.symbol
    items = []
    while not isinstance(node, Token) and node.operator.symbol == symbol:
        node, last = node.args
        items.append(_tree(last, depth + 1))
    items.append(_tree(node, depth + 1))
    items.reverse()
    return (",", *items) if symbol == "," else _summed(items)


def _summed(items: list[Tree]) -> Tree:
    half = (len(items) + 1) // 2
    return items[0] if len(items) == 1 else ("+", _summed(items[:half]), _summed(items[half:]))


def _leaf(token: Token, depth: int) -> Tree:
    text = token.token
    opening = (token.source or "")[token.source_start or 0 :][:1]
    if opening == "`":
        return "name", text
    if token.kind is Token.Kind.PYTHON:
        call = re.fullmatch(r"([\w.]+)\((.*)\)", text, re.DOTALL)
        if call is None:
            raise FormulaicError
        inside = in_arithmetic(_parsed(call[2], depth + 1))
        return "call", call[1], text, *(inside[1:] if inside[0] == "," else [inside])
    if text[0] in "\"'":
        return "text", text[1:-1]
    if _NUMBER.fullmatch(text):
        return "number", float(text.removesuffix("L"))
    return ("number", _CONSTANTS[text]) if text in _CONSTANTS else ("name", text)
