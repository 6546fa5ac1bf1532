"""The steps of the search, on one set of rows under one loss."""

import math
from collections import Counter
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from clusterwise._auto.readable.effects import Table
from clusterwise._auto.readable.source import YEAR
from clusterwise._auto.search.candidates import Candidates
from clusterwise._auto.search.cuts import Cut, CutFinder
from clusterwise._auto.search.estimate import Estimate, values_of
from clusterwise._auto.search.grid import Grid
from clusterwise._auto.search.knots import KnotFinder
from clusterwise._auto.search.objective import Objective
from clusterwise._auto.search.pruning import prune
from clusterwise._auto.search.regions import GivenSegments, Regions, Tree, tree_of_classes
from clusterwise._auto.search.request import Request
from clusterwise._auto.search.system import System
from clusterwise._auto.search.tables import LEAST_ROWS_FOR_PAIRS, best_codes, best_pair, code_tables, empty_table
from clusterwise._auto.search.tails import curve_ends
from clusterwise._auto.search.terms import OPEN, Constant, Knot, Placed, Slope, Term, column_of
from clusterwise._auto.search.thresholds import best_threshold
from clusterwise._auto.search.wide import is_wide
from clusterwise._core.parallel import stop_if_abandoned
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._parts.conditions import segment_of
from clusterwise._parts.links import IDENTITY
from clusterwise._parts.loss import Loss

LEAST_SEGMENT_ROWS = 5
_USUAL_SEGMENT_ROWS = 25
_LEAST_SEGMENT_SHARE = 0.01
_MOST_CONDITIONS = 4
MOST_RULE_LEVELS = 64  # a rule lists up to half of them
_MOST_CHANGING_TERMS = 64  # the screening's cost is their number times the columns'
# Two segments are alike if one's equation costs the other's rows under so many noise variances, or this share.
_ALIKE = 25.0
_ALIKE_SHARE = 0.01
_CROWDED = 0.3
_STRONG_CUT = 0.05  # of the error
_CLOSE_RIVAL = 0.6  # of the gain
_ENOUGH_GROUPS = 150  # with as many, the errors of whole groups show whether a knot is real
_MOST_PAIRS = 4
_CLEAR_PAIR = 0.025  # of the error
_OPTIMISM = 1.5  # times what leaving a row out shows, as the row has also helped to choose the terms
_RAMP = 0.08  # of the rows: knots this near a new cut were only imitating its step
_THRESHOLD_SLACK = 2.0  # noise variances that a rounder threshold may cost


class Search:
    """The rows, what their columns offer, and the `system` and `regions` as they stand."""

    def __init__(
        self, rows: Rows, design: Design, candidates: Candidates, grid: Grid, request: Request, loss: Loss
    ) -> None:
        self.X = rows.X
        self.unit_weight = float(rows.weight.mean())
        self.design = design
        self.candidates = candidates
        self.grid = grid
        self.request = request
        self.regions: Regions = Tree()
        self.segment = np.zeros(len(rows), dtype=np.int64)
        self.least_rows = max(
            min(_USUAL_SEGMENT_ROWS, len(rows) // 6), LEAST_SEGMENT_ROWS, int(_LEAST_SEGMENT_SHARE * len(rows))
        )
        self.least_rows = min(self.least_rows, max(len(rows) // (3 * min(request.sizes)), 2))
        unit = None if rows.group is None else np.unique(rows.group, return_inverse=True)[1]
        start = float(loss.link(np.asarray(np.average(rows.y, weights=rows.weight))))
        self.system = System(Objective.of(rows, loss), start, unit)
        self.codes: set[int] = set()
        self.is_wide = is_wide(candidates, len(rows))
        self._bending = [slope for slope in candidates.slopes if not _tells_few_groups(rows.X[:, slope.column], unit)]
        self._may_bend = request.curves and bool(self._bending) and not self.is_wide

    @cached_property
    def knot_finder(self) -> KnotFinder:
        return KnotFinder.of(self.X, self._bending, self.grid)

    def add(self, terms: list[Placed]) -> None:
        if terms:
            self.system.add(terms, values_of(terms, self.regions.contains, self.X, self.segment))

    def _drop(self, is_dropped: list[bool]) -> None:
        self.system.keep(~np.array(is_dropped))

    def fit_line(self) -> None:
        self.add([Placed(term) for term in (Constant(), *self.candidates.shared)])
        if self._may_bend and self.system.objective.loss.link != IDENTITY:
            self.add([Placed(knot) for knot in self.knot_finder.in_long_tails()])
        self.system.tables = [empty_table((axis,), self.X) for axis in self.candidates.many_levels]
        if self.is_wide:
            self.system.fix_penalties()
        self.system.solve(tuning_steps=0, most_steps=6)
        # Where a line is all but exact, the penalties and the noise shrink each other for several rounds.
        before = np.inf
        while self.system.deviance < 0.5 * before:
            before = self.system.deviance
            self.system.solve(tuning_steps=3)

    def find_codes(self, only_rough: bool) -> None:
        """A rough column of codes loses its slope, and with it any curve or rule."""
        if not self.request.curves or self.is_wide:
            return
        columns = [slope.column for slope in self.candidates.slopes]
        barred = {*self.request.dates, *self.request.monotone, *self.codes}
        tables = code_tables(self.X, [j for j in columns if j not in barred], self.system.unit)
        while (table := best_codes(self.system, tables, only_rough)) is not None:
            tables = [other for other in tables if other is not table]
            self.system.tables = [*self.system.tables, table]
            if only_rough:
                column = table.key[0].source.column
                self.codes = self.codes | {column}
                self._drop(
                    [isinstance(each.term, Slope | Knot) and each.term.column == column for each in self.system.terms]
                )
            self.system.solve(tuning_steps=0, most_steps=6)
            self.system.solve()

    def bend_curves(self, most_rounds: int) -> None:
        if not self._may_bend:
            return
        for _ in range(most_rounds):
            stop_if_abandoned()
            before = self.system.deviance
            knots = [knot for knot in self.knot_finder.propose(self.system) if knot.column not in self.codes]
            if not knots:
                return
            self.add([Placed(knot) for knot in knots])
            self.system.solve()
            prune(self.system, everything=False)
            if before - self.system.deviance < max(0.005 * self.system.stake, 10 * self.system.noise):
                return

    @property
    def is_crowded(self) -> bool:
        """Whether a curve bends at so many of its places that it needs more of them."""
        knots = Counter(placed.term.column for placed in self.system.terms if isinstance(placed.term, Knot))
        return self.grid.is_coarse and max(knots.values(), default=0) > _CROWDED * self.grid.n_bins

    def _changing_terms(self) -> list[Term]:
        """The constant, and the terms that may differ by segment: of very many, those that matter most so far."""
        barred = {*self.request.monotone, *self.codes}
        terms = [term for term in self.candidates.changing if column_of(term) not in barred]
        if len(terms) > _MOST_CHANGING_TERMS:
            system = self.system
            sizes = dict(zip(system.terms, system.coef**2 * system.gram.diagonal(), strict=True))
            # A slope that changes its sign has no size so far, but it makes the errors grow toward its ends.
            excess = system.pull**2 / system.noise - system.curvature
            squares = np.array([term(self.X) ** 2 for term in terms])
            funnels = (squares - squares.mean(axis=1, keepdims=True)) @ excess / (squares.std(axis=1) + 1e-9)
            by_size = np.argsort([-sizes.get(Placed(term), 0.0) for term in terms], kind="stable")
            order = np.column_stack([by_size, np.argsort(-funnels, kind="stable")]).ravel()
            terms = [terms[j] for j in sorted(list(dict.fromkeys(order.tolist()))[:_MOST_CHANGING_TERMS])]
        return [Constant(), *terms]

    def take_segments(self, regions: GivenSegments) -> None:
        self.regions = regions
        self.segment = segment_of(regions.rules, self.X)
        terms = self._changing_terms()
        self.add([Placed(term, 1 + k) for k in range(len(regions.rules)) for term in terms])
        self.system.solve(tuning_steps=3)
        prune(self.system, everything=False)

    def rule_positions(self) -> list[int]:
        """Of the grid. A cut would break a monotone column's order."""
        allowed = self.request.rule_columns
        barred = {*self.request.monotone, *self.codes}
        return [
            position
            for position, column in enumerate(self.grid.columns)
            if column not in barred and (allowed is None or column in allowed)
        ]

    def grow_tree(self, least_share: float) -> None:
        """Split the leaf that gains most, for as long as that clearly earns its place."""
        terms = self._changing_terms()
        values = np.column_stack([term(self.X) for term in terms])
        finder = CutFinder(
            self.X, self.grid, self.rule_positions(), self.design.column_means(), terms, values, self.least_rows
        )
        tree = self.regions
        assert isinstance(tree, Tree)
        cuts: dict[int, Cut | None] = {}
        most = min(self.request.sizes) if self.is_wide else max(self.request.sizes)
        while len(tree.leaves) < most:
            stop_if_abandoned()
            fresh = [leaf for leaf in tree.leaves if leaf not in cuts]
            cuts |= {leaf: self._best_cut(finder, tree, leaf) for leaf in fresh}
            profits = {leaf: cut.profit for leaf, cut in cuts.items() if cut is not None}
            if not profits:
                break
            leaf = max(profits, key=lambda leaf: profits[leaf])
            is_forced = len(tree.leaves) not in self.request.sizes
            if profits[leaf] <= 0 and not is_forced:
                break
            cut = cuts.pop(leaf) if leaf in fresh else self._best_cut(finder, tree, leaf)
            cuts.pop(leaf, None)
            if cut is None or not (is_forced or self._earns_its_place(cut, least_share)):
                cuts[leaf] = None
                continue
            if is_forced or not self._may_be_a_bend(cut, terms):
                tree = self._split(tree, leaf, cut, terms)
                continue
            before = self.system.copy()
            segment = self.segment
            split = self._split(tree, leaf, cut, terms, may_bend=False)
            if before.deviance - self.system.deviance > least_share * before.stake:
                tree = split
            else:
                self.system = before
                self.regions = tree
                self.segment = segment
                positions = [each for each in finder.positions if self.grid.columns[each] != cut.condition.column]
                finder = replace(finder, positions=positions)

    def _may_be_a_bend(self, cut: Cut, terms: list[Term]) -> bool:
        """Whether the cut changes only its own column's curve. It is then kept only if it beats the knots near it."""
        column = cut.condition.column
        is_curved = any(isinstance(each.term, Knot) and each.term.column == column for each in self.system.terms)
        return is_curved and all(column_of(terms[j]) == column for j in cut.changes)

    def _earns_its_place(self, cut: Cut, least_share: float) -> bool:
        """A weak first cut must also stand out, or other rows would grow quite another tree."""
        stake = min(self.system.deviance, self.system.stake + cut.gain)
        stands_out = (
            len(self.regions.rules) > 1 or cut.gain > _STRONG_CUT * stake or cut.rival_gain < _CLOSE_RIVAL * cut.gain
        )
        return cut.profit > 0 and cut.gain > least_share * stake and stands_out

    def _best_cut(self, finder: CutFinder, tree: Tree, leaf: int) -> Cut | None:
        path = tree.path(leaf)
        allowed = finder.positions
        if len(path) >= max(_MOST_CONDITIONS, math.ceil(math.log2(max(self.request.sizes))) + 1):
            # Only a condition that merges with one of the path's leaves the rule as short on both sides.
            columns = [condition.column for condition in path]
            closed = {each.column for each in path if each.levels or columns.count(each.column) > 1}
            allowed = [position for position in allowed if self.grid.columns[position] in closed]
        short = {j for j in self.request.dates if self._is_short(j)}
        fixed = np.array([isinstance(term, Slope) and term.column in short for term in finder.terms])
        return finder.best(self.system, np.flatnonzero(self.segment == tree.leaves.index(leaf)), allowed, fixed)

    def _is_short(self, date: int) -> bool:
        """Then a slope over part of the span may be a season, and the last segment would carry it on for ever."""
        return bool(np.nanmax(self.X[:, date]) - np.nanmin(self.X[:, date]) < 2 * YEAR)

    def _split(self, tree: Tree, leaf: int, cut: Cut, terms: list[Term], may_bend: bool = True) -> Tree:
        tree = tree.split(leaf, cut.condition)
        self.regions = tree
        self.segment = segment_of(tree.rules, self.X)
        sides = (tree.n_nodes - 2, tree.n_nodes - 1)
        self.add([Placed(terms[0], sides[0]), *(Placed(terms[j], side) for j in cut.changes for side in sides)])
        self.system.solve()
        if cut.condition.operator == "<=":
            own = [term for term in terms if isinstance(term, Slope) and term.column == cut.condition.column]
            self._drop_ramp(
                cut.condition.column, cut.condition.threshold, [Placed(term, side) for term in own for side in sides]
            )
            tree = self.move_cuts([len(tree.cuts) - 1], most_rounds=4)
        prune(self.system, everything=False)
        if may_bend and cut.gain > 0.1 * self.system.deviance:
            self.bend_curves(1)
        return tree

    def _drop_ramp(self, column: int, threshold: float, slopes: list[Placed]) -> None:
        """The two sides' own `slopes` say what any bend at the cut did."""
        values = self.X[:, column]

        def is_near(term: Term) -> bool:
            if not isinstance(term, Knot) or term.column != column:
                return False
            return bool(abs(np.mean(values <= term.at) - np.mean(values <= threshold)) < _RAMP)

        ramp = [is_near(placed.term) for placed in self.system.terms]
        if column in self.request.dates and self._is_short(column):
            slopes = []
        if sum(ramp) > 1 or (any(ramp) and slopes):
            self._drop(ramp)
            self.add([placed for placed in slopes if placed not in self.system.terms])
            self.system.solve()

    def move_cuts(self, splits: list[int], most_rounds: int) -> Tree:
        """Move thresholds and fit again, in turn."""
        tree = self.regions
        assert isinstance(tree, Tree)
        for _ in range(most_rounds):
            before = tree
            for split in splits:
                if tree.cuts[split].operator == "<=":
                    tree = self._moved(tree, split)
            if tree == before:
                break
            self.system.solve(tuning_steps=0, most_steps=1)
        return tree

    def _scores_by_segment(self, tree: Tree, members: Integers) -> Floats:
        """(K, m): the score that these rows would have in each segment."""
        system = self.system
        X = self.X[members]
        local = [position for position, placed in enumerate(system.terms) if placed.region]
        values = np.array([system.terms[position].term(X) for position in local])
        coef = tree.contains[[system.terms[position].region for position in local]].T * system.coef[local]
        own = coef @ values
        return system.score[members] + own - own[self.segment[members], np.arange(len(members))]

    def join_alike_segments(self) -> None:
        """A cut that was made before a better one may part rows that follow one equation. A smaller tree is tried."""
        tree = self.regions
        assert isinstance(tree, Tree)
        before = self.system
        price = max(_ALIKE * before.noise, _ALIKE_SHARE * before.stake)
        scores = self._scores_by_segment(tree, np.arange(len(self.X)))
        costs = np.array([sums_by(self.segment, before.objective.costs(own), len(scores)) for own in scores])
        n_classes, classes = connected_components(costs - costs.diagonal() < price, directed=False)
        if n_classes == len(scores):
            return
        smaller = tree_of_classes(classes[self.segment], tree.cuts, self.X, self.least_rows)
        n_joined = len(tree.leaves) - len(smaller.leaves)
        longest, allowed = (max(len(path) for (path,) in each.rules) for each in (smaller, tree))
        if n_joined <= 0 or len(smaller.leaves) not in self.request.sizes or longest > max(allowed, _MOST_CONDITIONS):
            return
        segment = self.segment
        changing = dict.fromkeys(placed.term for placed in before.terms if placed.region and not placed.is_intercept)
        self.system = before.copy()
        self.regions = smaller
        self.segment = segment_of(smaller.rules, self.X)
        self._drop([placed.region > 0 for placed in before.terms])
        self.add([Placed(Constant(), node) for node in range(1, smaller.n_nodes, 2)])
        self.add([Placed(term, leaf) for leaf in smaller.leaves if leaf for term in changing])
        self.system.solve(tuning_steps=2, most_steps=8)
        prune(self.system, everything=False)
        if self.system.deviance > before.deviance + n_joined * price:
            self.system = before
            self.regions = tree
            self.segment = segment

    def _moved(self, tree: Tree, split: int) -> Tree:
        system = self.system
        members = np.flatnonzero(tree.contains[tree.parents[split]][self.segment])
        X = self.X[members]
        scores = self._scores_by_segment(tree, members)
        segments = [np.searchsorted(tree.leaves, tree.leaf_below(2 * split + child, X)) for child in (1, 2)]
        met, unmet = (system.objective[members].costs(scores[own, np.arange(len(members))]) for own in segments)
        old = tree.cuts[split]
        cut = best_threshold(old, X[:, old.column], met - unmet, self.least_rows, _THRESHOLD_SLACK * system.noise)
        segment = self.segment.copy()
        segment[members] = np.where(cut.holds(X), *segments)
        if np.bincount(segment, minlength=len(tree.leaves)).min() < self.least_rows:
            return tree
        self.regions = tree = tree.moved(split, cut)
        changed = np.flatnonzero(segment != self.segment)
        self.segment = segment
        if len(changed):
            local = [position for position, placed in enumerate(system.terms) if placed.region]
            local_terms = [system.terms[position] for position in local]
            moved = system.values[:, changed]
            moved[local] = values_of(local_terms, tree.contains, self.X[changed], segment[changed])
            system.replace_rows(changed, moved)
        return tree

    def find_pairs(self) -> None:
        if not self.request.curves or len(self.X) < LEAST_ROWS_FOR_PAIRS:
            return
        barred = {*self.request.monotone, *self.codes}
        positions = [position for position, column in enumerate(self.grid.columns) if column not in barred]
        for _ in range(_MOST_PAIRS):
            found = best_pair(self.system, self.X, self.grid, positions)
            if found is None or found.gain < _CLEAR_PAIR * self.system.stake:
                return
            self.system.tables = [*self.system.tables, found.table]
            self.system.solve()

    def finish(self) -> None:
        """Give the nominal columns that were dropped amid more noise another chance, and drop what does not pay."""
        present = set(self.system.terms)
        absent = [Placed(term) for term in self.candidates.shared if Placed(term) not in present]
        absent = [placed for placed in absent if column_of(placed.term) not in self.codes]
        if absent and isinstance(self.regions, GivenSegments) | (len(self.regions.rules) > 1):
            self.add(absent)
            self.system.solve()
        for table in self.system.tables:
            if table.evidence < 2:
                self.system.drop_table(table)
        self.system.solve(tuning_steps=2)
        prune(self.system, everything=not self.is_wide or self.system.degrees < 2)
        self._flatten_tails()
        self.system.solve(most_steps=12, exactly=True)

    def _flatten_tails(self) -> None:
        system = self.system
        curved = {placed.term.column for placed in system.terms if isinstance(placed.term, Knot)}
        ends = {j: curve_ends(system, self.X, j) for j in sorted(curved - set(self.request.dates))}
        flattened = []
        is_dropped = []
        for placed in system.terms:
            term = placed.term
            is_dropped.append(
                isinstance(term, Slope | Knot) and not placed.region and ends.get(term.column, OPEN) != OPEN
            )
            if is_dropped[-1] and isinstance(term, Slope | Knot):
                low, high = ends[term.column]
                if isinstance(term, Slope) or low < term.at < high:
                    flattened.append(Placed(replace(term, ends=(low, high))))
        if flattened:
            self.add(flattened)
            self._drop(is_dropped + [False] * len(flattened))
            system.solve(tuning_steps=0, most_steps=6)

    @property
    def optimism(self) -> Floats:
        """How far each row's score would fall back had it not been fitted."""
        system = self.system
        leverage = system.influences()[1]
        residuals = np.divide(system.pull, system.curvature, out=np.zeros(len(leverage)), where=system.curvature > 0)
        most = 2 * system.objective.loss.largest_step
        return np.clip(_OPTIMISM * residuals * leverage / (1 - leverage), -most, most)

    def expected_error(self) -> float:
        """The squared error on new rows."""
        objective = self.system.objective
        predictions = np.minimum(objective.mean(self.system.score - self.optimism), objective.y.max())
        return float(objective.weight @ (objective.y - predictions) ** 2) + 1e-300

    def estimate(self) -> Estimate:
        system = self.system
        tables = [Table(each.key, each.effects.reshape([len(axis) for axis in each.key])) for each in system.tables]
        return Estimate(
            rules=self.regions.rules,
            contains=self.regions.contains,
            terms=system.terms,
            coef=system.coef,
            penalties=system.penalties,
            tables=tables,
            table_penalties=np.array([table.penalty for table in system.tables]),
            start=system.start,
            loss=system.objective.loss,
            piles=system.objective.bounds,
            noise=system.noise,
            unit_weight=self.unit_weight,
            monotone=dict(self.request.monotone),
        )


def _tells_few_groups(values: Floats, unit: Integers | None) -> bool:
    """Whether a column is one value for each of a few groups. A curve could then pass through their own effects."""
    if unit is None or unit.max() >= _ENOUGH_GROUPS:
        return False
    one_of_each = np.zeros(unit.max() + 1)
    one_of_each[unit] = values
    return bool(np.mean(np.abs(values - one_of_each[unit]) > 0) < 0.05)
