"""The state of the search on one set of rows under one loss, and its steps for the terms that all segments share."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clusterwise._auto.readable.effects import Table
from clusterwise._auto.search.candidates import Candidates
from clusterwise._auto.search.estimate import Estimate, Piece, values_of
from clusterwise._auto.search.grid import Grid
from clusterwise._auto.search.knots import KnotFinder
from clusterwise._auto.search.objective import Objective
from clusterwise._auto.search.place import place_tables
from clusterwise._auto.search.pruning import prune
from clusterwise._auto.search.regions import Regions, Tree
from clusterwise._auto.search.request import Request
from clusterwise._auto.search.system import System
from clusterwise._auto.search.tables import (
    LEAST_ROWS_FOR_PAIRS,
    best_codes,
    best_pair,
    code_tables,
    empty_table,
)
from clusterwise._auto.search.tails import curve_ends
from clusterwise._auto.search.terms import OPEN, Constant, Knot, Placed, Slope, Word, column_of
from clusterwise._auto.search.wide import is_wide
from clusterwise._core.parallel import stop_if_abandoned
from clusterwise._core.types import Floats, Integers
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._parts.conditions import segment_of
from clusterwise._parts.links import IDENTITY
from clusterwise._parts.loss import Loss

LEAST_SEGMENT_ROWS = 5
USUAL_SEGMENT_ROWS = 25
LEAST_SEGMENT_SHARE = 0.01
_CROWDED = 0.3  # of the places at which a curve may bend
_LEAST_TABLE_EVIDENCE = 2.0  # twice the log of the Bayes factor
_ENOUGH_GROUPS = 150  # with as many, the errors of whole groups show whether a knot is real
_MOST_PAIRS = 4
_CLEAR_PAIR = 0.025  # of the error
_CHOICE_OF_TERMS = 0.5  # of a row's leverage on the terms, which it has also helped to choose; no level is chosen


class State(NamedTuple):
    system: System
    regions: Regions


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
            min(USUAL_SEGMENT_ROWS, len(rows) // 6), LEAST_SEGMENT_ROWS, int(LEAST_SEGMENT_SHARE * len(rows))
        )
        self.least_rows = min(self.least_rows, max(len(rows) // (3 * min(request.sizes)), 2))
        unit = None if rows.group is None else np.unique(rows.group, return_inverse=True)[1]
        start = float(loss.link(np.asarray(np.average(rows.y, weights=rows.weight))))
        self.system = System(Objective.of(rows, loss), start, unit)
        self.codes = set(request.codes)
        self.is_wide = is_wide(candidates, len(rows))
        self._bending = [slope for slope in candidates.slopes if not _tells_few_groups(rows.X[:, slope.column], unit)]
        self._may_bend = request.curves and bool(self._bending) and not self.is_wide

    @cached_property
    def knot_finder(self) -> KnotFinder:
        return KnotFinder.of(self.X, self._bending, self.grid)

    def add(self, terms: list[Placed]) -> None:
        if terms:
            self.system.add(terms, values_of(terms, self.regions.contains, self.X, self.segment))

    def drop(self, is_dropped: list[bool]) -> None:
        self.system.keep(~np.array(is_dropped))

    def divide(self, regions: Regions) -> None:
        self.regions = regions
        self.segment = segment_of(regions.rules, self.X)

    def state(self) -> State:
        return State(self.system.copy(), self.regions)

    def go_back_to(self, state: State) -> None:
        self.system = state.system
        self.divide(state.regions)

    def fit_line(self) -> None:
        self.add([Placed(term) for term in (Constant(), *self.candidates.shared)])
        if self._may_bend and self.system.objective.loss.link != IDENTITY:
            self.add([Placed(knot) for knot in self.knot_finder.in_long_tails()])
        self.system.add_tables([empty_table((axis,), self.X) for axis in self.candidates.many_levels])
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
            self.system.add_tables([table])
            if only_rough:
                column = table.key[0].source.column
                self.codes = self.codes | {column}
                self.drop(
                    [isinstance(each.term, Slope | Knot) and each.term.column == column for each in self.system.terms]
                )
            self.system.solve(tuning_steps=0, most_steps=6)
            self.system.solve(tuning_steps=2)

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

    def find_place(self) -> None:
        pair = self.request.coordinates
        if pair and self._may_bend and not set(pair) & set(self.request.monotone):
            self.system.add_tables(place_tables(self.X, pair))
            self.system.solve(tuning_steps=3)

    def hold_details(self) -> None:
        """The many effects of words and of the place hardly change with the segments, so they wait."""
        are_words = np.array([isinstance(placed.term, Word) for placed in self.system.terms])
        are_grids = [len(table.key) == 2 for table in self.system.tables]
        if are_words.any() or any(are_grids):
            self.system.set_aside(are_words, are_grids)

    def find_pairs(self) -> None:
        if not self.request.curves or len(self.X) < LEAST_ROWS_FOR_PAIRS:
            return
        barred = {*self.request.monotone, *self.codes, *self.request.cycles, *self.request.coordinates}
        positions = [position for position, column in enumerate(self.grid.columns) if column not in barred]
        for _ in range(_MOST_PAIRS):
            found = best_pair(self.system, self.X, self.grid, positions)
            if found is None or found.gain < _CLEAR_PAIR * self.system.stake:
                return
            self.system.add_tables([found.table])
            self.system.solve()

    def finish(self) -> None:
        """Give the nominal columns that were dropped amid more noise another chance, and drop what does not pay."""
        present = set(self.system.terms)
        absent = [Placed(term) for term in self.candidates.shared if Placed(term) not in present]
        absent = [placed for placed in absent if column_of(placed.term) not in self.codes]
        if absent and len(self.regions.rules) > 1:
            self.add(absent)
            self.system.solve()
        self.system.drop_idle_tables(_LEAST_TABLE_EVIDENCE)
        self.system.solve(tuning_steps=2)
        prune(self.system, everything=not self.is_wide or self.system.degrees < 2)
        self._flatten_tails()
        self.system.solve(most_steps=12, exactly=True)
        self._add_lone_levels()

    def _add_lone_levels(self) -> None:
        """They are shrunk as the other levels of their column suggest."""
        families = {placed.family for placed in self.system.terms}
        if lone := [Placed(flag) for flag in self.candidates.lone_levels if flag.source in families]:
            self.add(lone)
            self.system.solve(tuning_steps=0, most_steps=12, exactly=True)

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
            self.drop(is_dropped + [False] * len(flattened))
            system.solve(tuning_steps=0, most_steps=6)

    @property
    def optimism(self) -> Floats:
        """How far each row's score would fall back had it not been fitted."""
        system = self.system
        leverage = system.influences()[1]
        residuals = np.divide(system.pull, system.curvature, out=np.zeros(len(leverage)), where=system.curvature > 0)
        most = 2 * system.objective.loss.largest_step
        of_terms = leverage - system.leverage_of_cells
        return np.clip(residuals * (leverage + _CHOICE_OF_TERMS * of_terms) / (1 - leverage), -most, most)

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
            segments=[Piece(paths, leaf) for leaf, paths in enumerate(self.regions.rules)],
            interactions=[],
            contains=self.regions.contains,
            terms=system.terms,
            coef=system.coef,
            penalties=system.penalties,
            tables=tables,
            table_penalties=np.array([table.penalty for table in system.tables]),
            start=system.start,
            loss=system.objective.loss,
            censoring=system.objective.bounds,
            noise=system.noise,
            unit_weight=self.unit_weight,
            monotone=dict(self.request.monotone),
            tree=self.regions if isinstance(self.regions, Tree) else None,
        )


def _tells_few_groups(values: Floats, unit: Integers | None) -> bool:
    """Whether a column is one value for each of a few groups. A curve could then pass through their own effects."""
    if unit is None or unit.max() >= _ENOUGH_GROUPS:
        return False
    one_of_each = np.zeros(unit.max() + 1)
    one_of_each[unit] = values
    return bool(np.mean(np.abs(values - one_of_each[unit]) > 0) < 0.05)
