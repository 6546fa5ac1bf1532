"""From the formula and lists of columns to each term's role, with the terms that the classes share by default."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from clusterwise._base import arguments
from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Mask
from clusterwise._core.weighted import Scaling
from clusterwise._core.words import nearest_names
from clusterwise._data import calendar_terms, trees
from clusterwise._data.coding import Coder, declared_nominal
from clusterwise._data.derived import Derived
from clusterwise._data.design import Design
from clusterwise._data.formula import Formula, Term
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL, Column, Schema
from clusterwise._data.syntax import in_arithmetic, parse
from clusterwise._data.trees import Tree
from clusterwise._latent.design import units
from clusterwise._latent.design.layout import FIXED
from clusterwise._latent.design.terms import INTERCEPT, INTERCEPT_NAME, Roles
from clusterwise._latent.families.base import Family
from clusterwise._latent.families.categorical import ConditionalLogit
from clusterwise._latent.fitting.shrinkage import SIGNIFICANCE, trends_of
from clusterwise._latent.model import Latent
from clusterwise._parts.shared_terms import SharedTerms, crowded_columns
from clusterwise.exceptions import InputError


@dataclass(frozen=True)
class RequestedTerms:
    """The terms of each role. Without a formula or `features`, `own` is None: every column that is not shared.

    `reserved` columns have another job, such as the target's. The intercept is the empty term.
    """

    own: tuple[Term, ...] | None
    shared: tuple[Term, ...]
    concomitant: tuple[Term, ...]
    zero: tuple[Term, ...]
    constraints: dict[Term, tuple[int, ...]]
    main: Formula
    reserved: frozenset[str]

    @classmethod
    def read(cls, names: list[str], params: Mapping[str, Any], offset: Any, others: Iterable[Any]) -> "RequestedTerms":
        """`params` are the estimator's. `others` are further arguments of `fit`, any of which may name a column."""
        text = params["formula"]
        if text is not None and (not isinstance(text, str) or params["features"] is not None):
            raise InputError("formula must be text such as 'y ~ x + z', and cannot be given with features.")
        offsets = _offsets(offset, names)
        reserved = {name for _, tree in offsets for name in trees.names_in(tree)}
        reserved |= {each for each in others if isinstance(each, str)}
        main = Formula(()) if text is None else Formula.read(text, [name for name in names if name not in reserved])
        main = _with_random(replace(main, offsets=main.offsets + offsets), params["random"], names)
        reserved |= {*filter(None, [main.group]), *(trees.names_in(main.response) if main.response else ())}
        free = [name for name in names if name not in reserved]
        own = None if text is None else main.terms
        if params["features"] is not None:
            own = _terms("features", params["features"], names, free)
        shared, concomitant, zero = (
            _terms(role, params[role], names, free) for role in ("shared", "concomitant", "zero_features")
        )
        constraints = _constraints(params["constraints"], names)
        request = cls(own, shared, concomitant, zero, constraints, main, frozenset(reserved))
        if absent := sorted(request.columns - set(names)):
            raise InputError(f"There is no column {absent[0]!r}; {nearest_names(absent[0], names)}")
        if leaks := sorted(request.columns & _outcomes(main.response)):
            raise InputError(f"Column {leaks[0]!r} is on both sides of the formula, so it would predict itself.")
        return request

    @property
    def _factors(self) -> list[Tree]:
        random = self.main.random.terms if self.main.random else ()
        terms = (*(self.own or ()), *self.shared, *self.concomitant, *self.zero, *random)
        return [factor for term in terms for factor in term]

    @property
    def columns(self) -> set[str]:
        offsets = [tree for _, tree in self.main.offsets]
        return {name for tree in (*self._factors, *offsets) for name in trees.names_in(tree)}

    def kinds(self, names: list[str]) -> dict[str, str]:
        """The column types that these terms imply."""
        spare = (self.reserved & set(names) if self.own is None else set(names)) - self.columns
        as_given = {name for factor in self._factors if not declared_nominal(factor) for name in trees.names_in(factor)}
        nominal = {declared_nominal(factor) or "" for factor in self._factors} - as_given
        arithmetic = [factor for factor in self._factors if factor[0] != "name"]
        operands = dict.fromkeys((name for factor in arithmetic for name in trees.names_in(factor)), "operand")
        return operands | dict.fromkeys(spare, "unused") | dict.fromkeys(nominal, "nominal")

    def roles(self, family: Family, frame: Frame, schema: Schema, rows: Rows) -> Roles:
        flags = frozenset(name for name in self.columns if frame.cells(frame.labels.index(name)).is_boolean)
        coder = Coder(schema.used, rows.X, rows.weight, flags)
        derived: dict[str, Derived] = {}

        def coded(terms: Sequence[Term], intercept: bool) -> dict[Term, list[int]]:
            """Each term's columns, whose coding depends on the other terms as in R."""
            ordered = sorted(dict.fromkeys(terms), key=len)
            found = dict(zip(ordered, coder.coded(ordered, intercept), strict=True))
            return {term: list(map(position, found[term])) for term in terms}

        def position(column: int | Derived) -> int:
            if isinstance(column, int):
                return column
            derived.setdefault(column.name, column)
            return len(coder.columns) + list(derived).index(column.name)

        def columns(terms: Sequence[Term], intercept: bool = True) -> tuple[int, ...]:
            return tuple(j for each in coded(terms, intercept).values() for j in each)

        own = self.own
        if own is None:
            own = tuple((("name", column.name),) for column in coder.columns if column.name not in self.reserved)
        # A choice has no intercept, but a factor still drops its first level, because only differences matter.
        is_choice = isinstance(family, ConditionalLogit)
        has_intercept = self.main.intercept and not is_choice
        slopes = coded([*own, *self.shared], self.main.intercept or is_choice)
        if not has_intercept and not slopes:
            raise InputError("A formula without an intercept needs at least one term.")
        shared = tuple(j for term in self.shared for j in slopes[term])
        by_term = {frozenset(term): slopes[term] for term in own if term not in self.shared}
        if has_intercept:
            by_term[frozenset()] = [INTERCEPT]
        if any(frozenset(term) not in by_term for term in self.constraints):
            raise InputError("Each key of constraints must be a term of the model that is not shared.")
        random = self.main.random or Formula((), intercept=False)
        roles = Roles(
            family,
            own=tuple(j for term in own for j in slopes[term] if j not in shared),
            shared=shared,
            concomitant=columns(self.concomitant),
            zero=columns(self.zero),
            random=columns(random.terms, random.intercept),
            derived=tuple(derived.values()),
            offsets=tuple(coder.arithmetic(text, tree) for text, tree in self.main.offsets),
            has_intercept=has_intercept,
            has_random_intercept=random.intercept,
            constraints=tuple((j, each) for term, each in self.constraints.items() for j in by_term[frozenset(term)]),
        )
        for column in (*roles.derived, *roles.offsets):
            column(rows.X)  # refuses an undefined value while the rows still have the user's numbers
        if self.own is not None or is_choice:
            return roles
        return with_shared_levels(roles, rows, [j for j, each in enumerate(schema.used) if each.name in self.columns])


def _offsets(offset: Any, names: list[str]) -> tuple[tuple[str, Tree], ...]:
    if not isinstance(offset, str):
        return ()
    return ((offset, ("name", offset) if offset in names else in_arithmetic(parse(offset))),)


def _with_random(main: Formula, random: Any, names: list[str]) -> Formula:
    """`random` is the inside of a formula's bracket, with or without its bar, or a list of columns."""
    if random is None:
        return main
    if main.random is not None:
        raise InputError("The random effects are given twice; keep those in the formula, or those in random.")
    if isinstance(random, str) and random not in names:
        inner = Formula.read(random, [])
    else:
        items = [each for each in np.ravel(np.array(random, dtype=object)) if each != "1"]
        inner = Formula(_terms("random", items, names, []))
    if main.group and inner.group not in (None, main.group):
        raise InputError(f"A model takes one grouping column, but this one has {main.group} and {inner.group}.")
    return replace(main, random=inner.random or inner, group=main.group or inner.group)


def _outcomes(response: Tree | None) -> set[str]:
    """The columns on the left of a formula, except the trials in cbind(successes, trials - successes)."""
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


def _constraints(given: Any, names: list[str]) -> dict[Term, tuple[int, ...]]:
    """Each class's label becomes the number of the first class that has it."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(each, list | tuple) and each for each in given.values()):
        raise InputError("constraints must give terms a label for each class, such as {'x': ['a', 'a', 0]}.")
    if len(set(map(len, given.values()))) > 1:
        raise InputError("Each constraint needs one label for each class, but their lengths differ.")
    constraints = {}
    for key, labels in given.items():
        for term in [()] if key == INTERCEPT_NAME else _terms("constraints", key, names, []):
            constraints[term] = tuple(FIXED if label in (0, "0") else labels.index(label) for label in labels)
    return constraints


def with_shared_levels(roles: Roles, rows: Rows, named: Collection[int]) -> Roles:
    """Give a column with many levels one effect per level, shared by the classes. `named` columns occur in an argument.

    The effects are shrunk toward the intercept, which must therefore be free. They are not shrunk beside random
    effects, because their variational bound assumes independent rows.
    """
    free = [j for j in roles.own if j not in dict(roles.constraints)]
    crowded = tuple(j for j in crowded_columns(rows) if j in free)
    may_shrink = roles.is_centred and not (roles.random or roles.has_random_intercept)
    return replace(
        roles,
        own=tuple(j for j in roles.own if j not in crowded),
        shared=roles.shared + crowded,
        takes_cycles=True,
        unasked=tuple(j for j in np.flatnonzero(rows.n_levels).tolist() if j in free and j not in named),
        shrunken=crowded if may_shrink else (),
    )


def poolable_columns(rows: Rows, roles: Roles) -> tuple[int, ...]:
    """The nominal columns whose rare levels may be treated as an average level.

    A pooled level is coded as NaN, so a column that also has missing values is excluded.
    """
    complete = [j for j in roles.unasked if not np.isnan(rows.X[:, j]).any()]
    return tuple(j for j in complete if not _slopes_hide_effects(rows[rows.weight > 0], j))


def _slopes_hide_effects(rows: Rows, j: int) -> bool:
    """Mundlak's test of whether the levels' effects correlate with an input. If so, pooling would bias its slope."""
    known, cells, sizes = np.unique(rows.X[:, j], return_inverse=True, return_counts=True)
    if sizes.min() >= LEAST_POOL:
        return False
    numbers = replace(rows, X=rows.X[:, rows.n_levels == 0], n_levels=rows.n_levels[rows.n_levels == 0])
    Z = Design.fit(numbers)(numbers.X)
    Z = Scaling.fit(Z, rows.weight)(Z)
    trends = trends_of(rows.X[:, j], known.astype(np.int64), Z, np.ones(len(rows)))
    n_trends = trends.shape[1]
    df = len(rows) - Z.shape[1] - n_trends - 1
    if not n_trends or df < 1:
        return False
    designs = with_ones(Z), with_ones(np.hstack([Z, trends[cells]]))
    plain, trended = (((rows.Y - A @ np.linalg.lstsq(A, rows.Y, rcond=None)[0]) ** 2).sum(axis=0) for A in designs)
    return bool(((plain - trended) / n_trends > stats.f.isf(SIGNIFICANCE, n_trends, df) * trended / df).any())


def is_one_of_many(design: Design, rows: Rows) -> Mask:
    """Which terms are indicators of a column with many levels, or of a date's seasonal cycle."""
    flags = [rows.X.shape[1] + at for at, each in enumerate(design.derived) if calendar_terms.is_flag(each)]
    return np.isin(design.column, [*crowded_columns(rows), *flags])


def with_cycles(roles: Roles, rows: Rows, columns: list[Column], model: Latent | None = None) -> Roles:
    """Add the seasonal terms of dates that are significant on the scale of the link.

    They are tested against one linear model or, with more power, in the residuals of a fitted `model`.
    """
    family = roles.family
    residuals = np.reshape(family.link(family.response(rows.Y, units.trials_of(rows))), (-1, len(rows))).T
    if model is not None:
        coef = model.structure.raw_coefficients(model.parameters)[:, : residuals.shape[1]]
        predictors = np.einsum("nd,kmd->nkm", with_ones(model.design(rows.X)), coef)
        residuals = residuals - np.einsum("nk,nkm->nm", model.posteriors(rows), predictors)
    found = SharedTerms.fit(rows, columns, residuals)
    new = tuple(each for each in found.design.derived if each not in roles.derived) if found else ()
    first = len(columns) + len(roles.derived)
    return replace(roles, derived=roles.derived + new, shared=(*roles.shared, *range(first, first + len(new))))
