"""Growing the tree of segments, best cut first."""

import math
from dataclasses import replace

import numpy as np

from clusterwise._auto.search.cuts import Cut, CutFinder
from clusterwise._auto.search.pruning import prune
from clusterwise._auto.search.regions import MOST_CONDITIONS, GivenSegments, Tree
from clusterwise._auto.search.revision import move_cuts
from clusterwise._auto.search.search import Search
from clusterwise._auto.search.terms import Constant, Knot, Placed, Slope, Term, column_of
from clusterwise._core.parallel import stop_if_abandoned
from clusterwise._data.calendar import YEAR

_MOST_CHANGING_TERMS = 64  # the screening's cost is their number times the columns'
_STRONG_CUT = 0.05  # of the error
_CLOSE_RIVAL = 0.6  # of the gain
_FIRST_MARGIN = 0.5  # of the gain: with that much to spare, half the rows would pay for the cut too
_RAMP = 0.08  # of the rows: knots this near a new cut were only imitating its step


def take_segments(search: Search, regions: GivenSegments) -> None:
    search.divide(regions)
    terms = _changing_terms(search)
    search.add([Placed(term, 1 + k) for k in range(len(regions.rules)) for term in terms])
    search.system.solve(tuning_steps=3)
    prune(search.system, everything=False)


def grow_tree(search: Search, least_share: float, is_half: bool = False) -> None:
    """Split the leaf that gains most, for as long as that clearly earns its place.

    It must gain the `least_share` of the error. A half-sample is asked only where the cuts lie, so it pays half price.
    """
    terms = _changing_terms(search)
    values = np.column_stack([term(search.X) for term in terms])
    finder = CutFinder(
        search.X,
        search.grid,
        _rule_positions(search),
        search.design.column_means(),
        terms,
        values,
        search.least_rows,
        0.5 if is_half else 1.0,
    )
    tree = search.regions
    assert isinstance(tree, Tree)
    cuts: dict[int, Cut | None] = {}
    most = min(search.request.sizes) if search.is_wide else max(search.request.sizes)
    while len(tree.leaves) < most:
        stop_if_abandoned()
        fresh = [leaf for leaf in tree.leaves if leaf not in cuts]
        cuts |= {leaf: _best_cut(search, finder, tree, leaf) for leaf in fresh}
        profits = {leaf: cut.profit for leaf, cut in cuts.items() if cut is not None}
        if not profits:
            break
        leaf = max(profits, key=lambda leaf: profits[leaf])
        is_forced = len(tree.leaves) not in search.request.sizes
        if profits[leaf] <= 0 and not is_forced:
            break
        cut = cuts.pop(leaf) if leaf in fresh else _best_cut(search, finder, tree, leaf)
        cuts.pop(leaf, None)
        if cut is not None and not (tree.cuts or is_forced or is_half or _stands_out(search, cut)):
            labels = [each for each in finder.positions if search.grid.edges[each] is None]
            cut = _best_cut(search, replace(finder, positions=labels), tree, leaf) if labels else None
        if cut is None or not (is_forced or _earns_its_place(search, cut, least_share, is_half)):
            cuts[leaf] = None
            continue
        if len(tree.leaves) + 2 <= most and len(tree.path(leaf)) < MOST_CONDITIONS:
            members = np.flatnonzero(search.segment == tree.leaves.index(leaf))
            cut = finder.by_label_first(search.system, members, cut) or cut
            search.least_rows = min(search.least_rows, cut.rows_to_follow or search.least_rows)
            finder = replace(finder, least_rows=search.least_rows)
        if is_forced or not _may_be_a_bend(search, cut, terms):
            tree = _split(search, tree, leaf, cut, terms)
            continue
        before = search.state()
        split = _split(search, tree, leaf, cut, terms, may_bend=False)
        if before.system.deviance - search.system.deviance > least_share * before.system.stake:
            tree = split
        else:
            search.go_back_to(before)
            positions = [each for each in finder.positions if search.grid.columns[each] != cut.condition.column]
            finder = replace(finder, positions=positions)


def _changing_terms(search: Search) -> list[Term]:
    """The constant, and the terms that may differ by segment: of very many, those that matter most so far."""
    barred = {*search.request.monotone, *search.codes, *search.request.coordinates}
    terms = [term for term in search.candidates.changing if column_of(term) not in barred]
    if len(terms) > _MOST_CHANGING_TERMS:
        system = search.system
        sizes = dict(zip(system.terms, system.coef**2 * system.gram.diagonal(), strict=True))
        # A slope that changes its sign has no size so far, but it makes the errors grow toward its ends.
        excess = system.pull**2 / system.noise - system.curvature
        squares = np.array([term(search.X) ** 2 for term in terms])
        funnels = (squares - squares.mean(axis=1, keepdims=True)) @ excess / (squares.std(axis=1) + 1e-9)
        by_size = np.argsort([-sizes.get(Placed(term), 0.0) for term in terms], kind="stable")
        order = np.column_stack([by_size, np.argsort(-funnels, kind="stable")]).ravel()
        terms = [terms[j] for j in sorted(list(dict.fromkeys(order.tolist()))[:_MOST_CHANGING_TERMS])]
    return [Constant(), *terms]


def _rule_positions(search: Search) -> list[int]:
    """Of the grid. A cut would break a monotone column's order."""
    allowed = search.request.rule_columns
    barred = {*search.request.monotone, *search.codes}
    barred |= {j for j, source in search.request.cycles.items() if source.column in barred}
    return [
        position
        for position, column in enumerate(search.grid.columns)
        if column not in barred and (allowed is None or column in allowed)
    ]


def _may_be_a_bend(search: Search, cut: Cut, terms: list[Term]) -> bool:
    """Whether the cut changes only its own column's curve. It is then kept only if it beats the knots near it."""
    column = cut.condition.column
    is_curved = any(isinstance(each.term, Knot) and each.term.column == column for each in search.system.terms)
    return is_curved and all(column_of(terms[j]) == column for j in cut.changes)


def _stake(search: Search, cut: Cut) -> float:
    return min(search.system.deviance, search.system.stake + cut.gain)


def _earns_its_place(search: Search, cut: Cut, least_share: float, is_half: bool) -> bool:
    margin = 0.0 if is_half or len(search.regions.rules) > 1 else _FIRST_MARGIN
    return cut.profit > margin * cut.gain and cut.gain > least_share * _stake(search, cut)


def _stands_out(search: Search, cut: Cut) -> bool:
    """A weak first cut with a close rival would give other rows quite another tree. Only a label may then start one."""
    return cut.gain > _STRONG_CUT * _stake(search, cut) or cut.rival_gain < _CLOSE_RIVAL * cut.gain


def _best_cut(search: Search, finder: CutFinder, tree: Tree, leaf: int) -> Cut | None:
    path = tree.path(leaf)
    allowed = finder.positions
    n_conditions = len(path) - any(condition.levels for condition in path)  # one label reads as a name
    if n_conditions >= max(MOST_CONDITIONS, math.ceil(math.log2(max(search.request.sizes))) + 1):
        # Only a condition that merges with one of the path's leaves the rule as short on both sides.
        columns = [condition.column for condition in path]
        closed = {each.column for each in path if each.levels or columns.count(each.column) > 1}
        allowed = [position for position in allowed if search.grid.columns[position] in closed]
    short = {j for j in search.request.dates if _is_short(search, j)}
    fixed = np.array([isinstance(term, Slope) and term.column in short for term in finder.terms])
    return finder.best(search.system, np.flatnonzero(search.segment == tree.leaves.index(leaf)), allowed, fixed)


def _is_short(search: Search, date: int) -> bool:
    """Then a slope over part of the span may be a season, and the last segment would carry it on for ever."""
    return bool(np.nanmax(search.X[:, date]) - np.nanmin(search.X[:, date]) < 2 * YEAR)


def _split(search: Search, tree: Tree, leaf: int, cut: Cut, terms: list[Term], may_bend: bool = True) -> Tree:
    tree = tree.split(leaf, cut.condition)
    search.divide(tree)
    sides = (tree.n_nodes - 2, tree.n_nodes - 1)
    search.add([Placed(terms[0], sides[0]), *(Placed(terms[j], side) for j in cut.changes for side in sides)])
    search.system.solve()
    if cut.condition.operator == "<=":
        own = [term for term in terms if isinstance(term, Slope) and term.column == cut.condition.column]
        _drop_ramp(
            search,
            cut.condition.column,
            cut.condition.threshold,
            [Placed(term, side) for term in own for side in sides],
        )
    tree = move_cuts(search, [len(tree.cuts) - 1], most_rounds=4)
    prune(search.system, everything=False)
    if may_bend and cut.gain > 0.1 * search.system.deviance:
        search.bend_curves(1)
    return tree


def _drop_ramp(search: Search, column: int, threshold: float, slopes: list[Placed]) -> None:
    """The two sides' own `slopes` say what any bend at the cut did."""
    values = search.X[:, column]

    def is_near(term: Term) -> bool:
        if not isinstance(term, Knot) or term.column != column:
            return False
        return bool(abs(np.mean(values <= term.at) - np.mean(values <= threshold)) < _RAMP)

    ramp = [is_near(placed.term) for placed in search.system.terms]
    if column in search.request.dates and _is_short(search, column):
        slopes = []
    if sum(ramp) > 1 or (any(ramp) and slopes):
        search.drop(ramp)
        search.add([placed for placed in slopes if placed not in search.system.terms])
        search.system.solve()
