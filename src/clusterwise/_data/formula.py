"""What the operators of an R formula mean: its terms, intercept, offsets, group and random effects."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

from clusterwise._data.syntax import in_arithmetic, parse
from clusterwise._data.trees import ONE, ZERO, Tree, names_in, with_operands
from clusterwise.exceptions import InputError

Term = tuple[Tree, ...]  # the factors of a product

_MOST_TERMS = 2000  # (a + b + ...)^k grows so fast that a typing error would fill the memory


@dataclass(frozen=True)
class Formula:
    """`random` holds the terms of (1 + t | group), and `offsets` each offset's text and tree."""

    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[tuple[str, Tree], ...] = ()
    response: Tree | None = None
    group: str | None = None
    random: "Formula | None" = None

    @classmethod
    def read(cls, text: str, names: Sequence[str]) -> "Formula":
        """A dot stands for those of `names` that have no other role."""
        right = parse(text)
        response = None
        if right[0] == "~":
            response = in_arithmetic(right[1])
            right = right[2]
        groups = set(_random_groups(right[1] if right[0] == "|" else right))
        if right[0] == "|":
            groups.add(_group_name(right[2]))
            right = right[1]
        if len(groups) > 1:
            raise InputError(f"A formula takes one grouping column, but this one has {' and '.join(sorted(groups))}.")
        taken = {*groups, *(names_in(response) if response else ())}
        expansion = _Expansion([name for name in names if name not in taken])
        terms = expansion.ordered_terms(right)
        if len(expansion.random) > 1:
            raise InputError("A formula takes one bracket of random effects; join them, as in (1 + t | id).")
        random = None
        if expansion.random:
            inner = _Expansion([])
            random = cls(inner.ordered_terms(expansion.random[0]), inner.intercept)
        return cls(terms, expansion.intercept, tuple(expansion.offsets), response, min(groups, default=None), random)


def _group_name(tree: Tree) -> str:
    if tree[0] != "name":
        raise InputError("After a bar, a formula takes the name of one grouping column.")
    return str(tree[1])


def _random_groups(tree: Tree) -> list[str]:
    if tree[0] == "random":
        return [_group_name(tree[2])]
    return [name for side in tree[1:] for name in _random_groups(side)] if tree[0] in ("+", "-") else []


@dataclass
class _Expansion:
    """One walk over a right side. As in R, the last 0 or 1 that it meets decides the intercept, wherever it stands."""

    free_names: Sequence[str]
    intercept: bool = True
    offsets: list[tuple[str, Tree]] = field(default_factory=list)
    random: list[Tree] = field(default_factory=list)
    _spellings: dict[Tree, Tree] = field(default_factory=dict)

    def ordered_terms(self, tree: Tree) -> tuple[Term, ...]:
        return tuple(sorted(self._terms(tree, removing=False), key=len))

    def _terms(self, tree: Tree, removing: bool) -> list[Term]:
        match tree:
            case ("name", "."):
                return [(("name", name),) for name in self.free_names]
            case ("number", _) if tree in (ZERO, ONE):
                self.intercept = (tree == ONE) != removing
                return []
            case ("call", "offset", text, value):
                self.offsets.append((text.partition("(")[2][:-1], value))
                return []
            case ("name" | "call", *_):
                # log(a) and log( a ) are one factor.
                return [(self._spellings.setdefault(_without_spelling(tree), tree),)]
            case ("random", terms, _):
                self.random.append(terms)
                return []
            case ("negative", removed):
                self._terms(removed, not removing)
                return []
            case ("-", left, right):
                kept = self._terms(left, removing)
                gone = set(map(frozenset, self._terms(right, not removing)))
                return [term for term in kept if frozenset(term) not in gone]
            case ("^", base, ("number", power)) if power >= 1 and power % 1 == 0:
                terms = crossed = self._terms(base, removing)
                for _ in range(min(int(power), len(terms)) - 1):
                    crossed = _products(terms, crossed)
                return crossed
            case ("+" | "*" | ":" | "/" | "in" as sign, left, right):
                return _joined(sign, self._terms(left, removing), self._terms(right, removing))
            case ("||", *_):
                raise InputError("Random effects are always correlated here; write one bar, as in (1 + t | id).")
        raise InputError("A formula joins terms with +, -, *, /, : and ^; put arithmetic and comparisons inside I().")


def _without_spelling(tree: Tree) -> Tree:
    bare = with_operands(tree, _without_spelling)
    return (*bare[:2], "", *bare[3:]) if tree[0] == "call" else bare


def _joined(sign: str, left: list[Term], right: list[Term]) -> list[Term]:
    if sign == "+":
        return _distinct(left + right)
    if sign == ":":
        return _products(left, right)
    if sign == "*":
        return _distinct(left + right + _products(left, right))
    if sign == "/":
        return _distinct(left + _products([_all_factors(left)], right))
    return _products(left, [_all_factors(right)])


def _all_factors(terms: list[Term]) -> Term:
    return tuple(dict.fromkeys(factor for term in terms for factor in term))


def _products(left: list[Term], right: list[Term]) -> list[Term]:
    _check_count(len(left) * len(right) // 100)  # before they are built; most of a power's products coincide
    return _distinct([_all_factors([first, second]) for first, second in product(left, right)])


def _distinct(terms: list[Term]) -> list[Term]:
    distinct: dict[frozenset[Tree], Term] = {}
    for term in terms:
        distinct.setdefault(frozenset(term), term)
    _check_count(len(distinct))
    return list(distinct.values())


def _check_count(n_terms: int) -> None:
    if n_terms > _MOST_TERMS:
        raise InputError(f"The formula has over {_MOST_TERMS:,} terms; use fewer interactions.")
