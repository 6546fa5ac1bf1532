"""From LatentClassRegressor's lists of columns, formula and arrays to roles and rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from clusterwise._base import arguments
from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats
from clusterwise._core.words import nearest_names
from clusterwise._data import trees
from clusterwise._data.coding import Coder, declared_nominal
from clusterwise._data.derived import Derived
from clusterwise._data.formula import Formula, Term
from clusterwise._data.frames import Frame, cells_of
from clusterwise._data.spelling import GAPS, in_natural_order, spelled_numbers
from clusterwise._data.syntax import in_arithmetic, parse
from clusterwise._data.training import check_lengths, finite_numbers, name_of, read_targets
from clusterwise._data.trees import Tree
from clusterwise._latent.families import Binomial, Multinomial
from clusterwise._latent.family import Family
from clusterwise._latent.structure import Roles
from clusterwise.exceptions import InputError

_MOST_LEVELS = 50


def computed(frame: Frame, tree: Tree, name: str) -> pd.Series:
    if tree[0] == "name":
        return frame.column(tree[1])
    values = trees.evaluate(trees.without_logic(tree), lambda column: finite_numbers(column, frame.column(column)))
    return pd.Series(np.broadcast_to(values, frame.n_rows), name=tree[2] if tree[0] == "call" else name)


@dataclass(frozen=True)
class Request:
    """The terms of each role. Without a formula or `features`, `own` is None: every column that is not shared."""

    own: tuple[Term, ...] | None
    shared: tuple[Term, ...]
    concomitant: tuple[Term, ...]
    main: Formula
    reserved: frozenset[str]

    @classmethod
    def read(cls, names: list[str], text: Any, lists: dict[str, Any], offset: Any, others: Sequence[Any]) -> "Request":
        """`others` are further arguments of `fit`, any of which may name a column."""
        if text is not None and (not isinstance(text, str) or lists["features"] is not None):
            raise InputError("formula must be text such as 'y ~ x + z', and cannot be given with features.")
        offsets = (
            ((offset, ("name", offset) if offset in names else in_arithmetic(parse(offset))),)
            if isinstance(offset, str)
            else ()
        )
        reserved = {name for _, tree in offsets for name in trees.names_in(tree)} | {
            each for each in others if isinstance(each, str)
        }
        main = Formula(()) if text is None else Formula.read(text, [name for name in names if name not in reserved])
        if main.random is not None:
            raise InputError("Random effects are not available; write y ~ x | group for a class per group.")
        reserved |= {*filter(None, [main.group]), *(trees.names_in(main.response) if main.response else ())}
        free = [name for name in names if name not in reserved]
        listed, shared, concomitant = (_terms(role, given, names, free) for role, given in lists.items())
        own = main.terms if text is not None else listed if lists["features"] is not None else None
        request = cls(own, shared, concomitant, replace(main, offsets=main.offsets + offsets), frozenset(reserved))
        if absent := sorted(request.columns - set(names)):
            raise InputError(f"There is no column {absent[0]!r}; {nearest_names(absent[0], names)}")
        if leaks := sorted(request.columns & _outcomes(main.response)):
            raise InputError(f"Column {leaks[0]!r} is on both sides of the formula, so it would predict itself.")
        return request

    @property
    def _factors(self) -> list[Tree]:
        return [factor for term in (*(self.own or ()), *self.shared, *self.concomitant) for factor in term]

    @property
    def columns(self) -> set[str]:
        return {
            name for tree in (*self._factors, *(tree for _, tree in self.main.offsets)) for name in trees.names_in(tree)
        }

    def kinds(self, names: list[str]) -> dict[str, str]:
        spare = (self.reserved & set(names) if self.own is None else set(names)) - self.columns
        as_given = {name for factor in self._factors if not declared_nominal(factor) for name in trees.names_in(factor)}
        nominal = {declared_nominal(factor) or "" for factor in self._factors} - as_given
        return dict.fromkeys(spare, "unused") | dict.fromkeys(nominal, "nominal")

    def roles(self, family: Family, coder: Coder) -> Roles:
        derived: dict[str, Derived] = {}
        own = self.own
        if own is None:
            own = tuple((("name", column.name),) for column in coder.columns if column.name not in self.reserved)

        def positions(terms: Sequence[Term], context: Sequence[Term], intercept: bool) -> list[int]:
            ordered = sorted(dict.fromkeys(context), key=len)
            coded = dict(zip(ordered, coder.coded(ordered, intercept), strict=True))
            found = []
            for each in (each for term in terms for each in coded[term]):
                if isinstance(each, Derived):
                    derived.setdefault(each.name, each)
                found.append(each if isinstance(each, int) else len(coder.columns) + list(derived).index(each.name))
            return found

        slopes, shared = (positions(terms, [*own, *self.shared], self.main.intercept) for terms in (own, self.shared))
        gate = positions(self.concomitant, self.concomitant, True)
        if not self.main.intercept and not slopes + shared:
            raise InputError("A formula without an intercept needs at least one term.")
        offsets = tuple(coder.arithmetic(text, tree) for text, tree in self.main.offsets)
        parts = tuple(j for j in slopes if j not in shared), tuple(shared), tuple(gate)
        return Roles(family, *parts, tuple(derived.values()), offsets, self.main.intercept)


def _outcomes(response: Tree | None) -> set[str]:
    """The columns on the left of a formula, less the trials in cbind(successes, trials - successes)."""
    if response is None:
        return set()
    sides = trees.operands(response)
    counted = trees.is_call(response, "cbind") and len(sides) == 2 and sides[1][0] == "-" and sides[1][2] == sides[0]
    return set(trees.names_in(sides[0] if counted else response))


def _terms(role: str, given: Any, names: list[str], free: list[str]) -> tuple[Term, ...]:
    """Each item is a column's name or position, or the right side of a formula."""
    items = arguments.columns(role, given, names, may_be_term=lambda item: bool(set(item) & set("()+*:^~")))
    return tuple(
        term for item in items for term in ([(("name", item),)] if item in names else Formula.read(item, free).terms)
    )


def target_and_trials(frame: Frame, response: Tree | None, family: Family, y: Any, trials: Any) -> tuple[Any, Any]:
    """Those that were given, or else those on the left of the formula. The two must not disagree."""
    if response is None or (y is not None and not set(trees.names_in(response)) <= set(frame.labels)):
        return y, trials
    own, counted = _formula_target(frame, response, family)
    if y is not None and not np.array_equal(np.asarray(y).astype(str), own.astype(str)) and not _same_numbers(y, own):
        raise InputError("y is not what the left side of the formula gives; leave one of them out.")
    return own, trials if counted is None else counted


def _same_numbers(y: Any, own: Any) -> bool:
    numbers = [cells_of(np.ravel(each)).numbers for each in (y, own)]
    return (
        numbers[0] is not None
        and numbers[1] is not None
        and np.size(y) == own.size
        and np.allclose(numbers[0], numbers[1])
    )


def _formula_target(frame: Frame, response: Tree, family: Family) -> tuple[Any, Any]:
    if not trees.is_call(response, "cbind"):
        return computed(frame, response, "y"), None
    columns = [computed(frame, tree, f"y{j}") for j, tree in enumerate(trees.operands(response))]
    if isinstance(family, Binomial) and len(columns) == 2:
        return columns[0], sum(finite_numbers(str(column.name), column) for column in columns)
    return pd.concat(columns, axis=1), None


def read_response(
    y: Any, trials: Any, family: Family, levels: list[str] | None = None
) -> tuple[list[str], Floats, dict[str, Floats]]:
    """The targets' names, their values, and the trials as an extra. Counts out of trials become shares."""
    if trials is not None and not isinstance(family, Binomial):
        raise InputError("trials belong to the binomial family; a multinomial target holds labels or counts.")
    if y is not None and type(family) is Multinomial and np.asarray(y).ndim == 1:
        text = cells_of(np.asarray(y)).as_text()
        levels = levels or in_natural_order(set(text) - {""})
        if not text.isin(levels).all() or not 2 <= len(levels) <= _MOST_LEVELS:
            odd = (
                f"row {row_number(np.argmin(text.isin(levels)))} has a missing or new one"
                if not text.isin(levels).all()
                else f"it has {len(levels):,}"
            )
            raise InputError(f"{name_of(y, 'y')!r} must hold 2 to {_MOST_LEVELS} known levels, but {odd}.")
        return levels, np.column_stack([text == level for level in levels]).astype(float), {}
    if y is not None and isinstance(family, Binomial) and (text := cells_of(np.ravel(y)).text) is not None:
        labels = in_natural_order(set(text) - {""})
        if len(labels) <= 2 and np.isnan(spelled_numbers(text)).all():
            success = levels[0].rpartition(" = ")[2] if levels else labels[-1]
            y = pd.Series(np.where(text == "", np.nan, text == success), name=f"{name_of(y, 'y')} = {success}")
    targets, values = read_targets(y, "LatentClassRegressor", several=True)
    Y, counts = values.reshape(len(values), -1), np.ones(len(values))
    if family.has_trials:
        counts = read_trials(trials, len(Y)) if isinstance(family, Binomial) else read_trials(Y.sum(axis=1), len(Y))
        values = (values.T / counts).T
    family = family.for_targets(Y.shape[1])
    allowed = np.reshape(family.allows(family.response(values.reshape(Y.shape), counts)), (-1, len(Y))).all(axis=0)
    if not allowed.all():
        row, remedy = (
            int(np.argmin(allowed)),
            "give the trials" if isinstance(family, Binomial) and trials is None else "correct that row",
        )
        raise InputError(
            f"{targets[0]!r} has {Y[row, 0]:g} in row {row_number(row)}, which the family {type(family).__name__} "
            f"cannot produce; {remedy}, or choose another family."
        )
    return targets, values, {"trials": counts} if family.has_trials else {}


def read_trials(trials: Any, n: int) -> Floats:
    counts = np.full(n, 1.0 if trials is None else trials) if np.ndim(trials) == 0 else trials
    check_lengths(n, trials=counts)
    counts = finite_numbers(name_of(trials, "trials"), counts)
    wrong = (counts < 1) | (counts % 1 != 0)
    if wrong.any():
        raise InputError(
            f"Row {row_number(np.argmax(wrong))} has {counts[wrong][0]:g} trials; give a whole number of 1 or more."
        )
    return counts


def read_known(known: Any) -> tuple[Floats, list[str]]:
    """Each row's class or -1, and the classes' labels. Whole numbers that include 0 are the classes' own numbers."""
    cells = cells_of(np.asarray(known))
    if cells.numbers is not None:
        codes = np.nan_to_num(cells.numbers, nan=-1)
        if ((codes >= -1) & (codes % 1 == 0) & (codes < 1000)).all() and (codes == 0).any():
            return codes, [str(k) for k in range(int(codes.max()) + 1)]
    text = cells.as_text()
    labels = in_natural_order(set(text[~text.str.lower().isin([*GAPS, "-1"])]))
    return pd.Index(labels, dtype=object).get_indexer(text).astype(float), labels


def read_offset(offset: Any, n: int) -> dict[str, Floats]:
    offset = np.full(n, offset) if offset is not None and np.ndim(offset) == 0 else offset
    check_lengths(n, offset=offset)
    return {} if offset is None else {"offset": finite_numbers("offset", offset)}


def named(frame: Frame, values: Any) -> Any:
    """An argument of `fit` that may be the name of a column."""
    return frame.column(values) if isinstance(values, str) else values
