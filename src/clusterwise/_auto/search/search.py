"""The state of the search on one set of rows under one loss, and its steps for the features that all rows share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from clusterwise._auto.request import Request
from clusterwise._auto.search import tables
from clusterwise._auto.search.candidates import INTERCEPT, Candidates, Feature, Placed, line_of
from clusterwise._auto.search.knots import KnotFinder, steps_for_ramps
from clusterwise._auto.search.pruning import CURVE_COST, cost_of, prune
from clusterwise._auto.terms import Curve, EffectTable, Source
from clusterwise._core.parallel import stop_if_abandoned
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import CLEAR_Z
from clusterwise._data.outliers import LONE_ROWS, OutlyingValues
from clusterwise._data.rows import Rows, dense_ranks
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.cells import LEAST_EVIDENCE, RandomEffect
from clusterwise._parts.conditions import EVERYWHERE, Condition, Path, Paths, meets, merged
from clusterwise._parts.cuts import Grid
from clusterwise._parts.level_effects import confounded_inputs
from clusterwise._parts.linear import best_penalty
from clusterwise._parts.links import IDENTITY, LOG
from clusterwise._parts.loss import Loss
from clusterwise._parts.mixed_model import MixedModel
from clusterwise._parts.solver import Objective

_BINS = (16, 96)  # the search's cost grows with them, and finer ones gained nothing on the benchmarks
_ROWS_PER_BIN = 40  # finer bins would only offer more ways to fit noise
_CROWDED = 0.3  # a curve with knots at this share of its bins is searched again with finer bins
_ENOUGH_GROUPS = 150  # with as many, cluster-robust errors are reliable enough to test a knot
_LEAST_ENTITIES = 50  # fewer distinct values are more likely the settings of an experiment
_LEAST_SHRUNKEN_LEVELS = 8  # fewer have so many rows each that effects which matter are hardly shrunk
_LEAST_ROWS_FOR_PAIRS = 5000  # a table prints a hundred numbers or more, which fewer rows cannot carry
_MOST_PAIRS = 4


class Region(NamedTuple):
    """The rows of the `parent` region that meet the `paths`."""

    parent: int
    paths: Paths


class Search:
    """The `model` of `Placed` features as it stands, and its `regions`, of which some are the `segments`."""

    def __init__(self, rows: Rows, candidates: Candidates, request: Request, loss: Loss) -> None:
        self.rows = rows
        self.X = rows.X
        self.candidates = candidates
        self.request = request
        self.regions = [Region(0, EVERYWHERE)]
        self.masks = self.masks_from(0, self.X)
        self.segments = [0]
        self.codes = set(request.codes)
        self.slopes = dict(candidates.lines)  # by column: its line, or its logarithm
        self.guesses: dict[Feature, Feature] = {}  # for each level mean, the input that replaces it in an unseen level
        unit = _entities(rows, candidates) if rows.group is None else dense_ranks([rows.group])
        censoring = Bounds.of_censoring(rows.y, rows.counts) if loss.link == IDENTITY else Bounds()
        objective = Objective(loss, rows.y, rows.weight_in_observations, rows.counts, censoring)
        self.model = MixedModel(objective, Placed(INTERCEPT), unit)
        self.n_observations = float(rows.counts.sum())
        self.is_wide = candidates.is_wide(self.n_observations)
        self.may_bend = request.curves and not self.is_wide
        self.n_bins = int(np.clip(self.n_observations // _ROWS_PER_BIN, *_BINS))
        self.knot_finders: dict[int, KnotFinder] = {}
        # In a tiny table, one row on the wrong side can hide a cut, so each row gets a bin.
        n_bins = len(rows) if len(rows) <= 3 * _BINS[0] else self.n_bins
        self.grid = Grid.fit(
            self.X, rows.n_levels, (j for j in range(self.X.shape[1]) if j not in request.words), n_bins
        )

    def masks_from(self, region: int, X: Floats) -> dict[int, Mask]:
        """For a region and those within it: which of the rows would lie there, if all lay in that region."""
        masks = {region: np.ones(len(X), dtype=bool)}
        for later, (parent, paths) in enumerate(self.regions):
            if later > region and parent in masks:
                masks[later] = masks[parent] & meets(paths, X)
        return masks

    def add_region(self, parent: int, paths: Paths) -> int:
        self.masks[len(self.regions)] = self.masks[parent] & meets(paths, self.X)
        self.regions.append(Region(parent, paths))
        return len(self.regions) - 1

    def remove_regions_from(self, first: int) -> None:
        self.model.remove(self.where(lambda _, region: region >= first))
        self.regions = self.regions[:first]
        self.masks = self.masks_from(0, self.X)
        self.knot_finders = {region: own for region, own in self.knot_finders.items() if region < first}
        self.segments = [0]
        self.model.solve_afresh()

    def ancestry(self, region: int) -> list[int]:
        """From all the rows to this region."""
        return [*self.ancestry(self.regions[region].parent), region] if region else [0]

    def rule(self, region: int) -> Paths:
        parent, paths = self.regions[region]
        return tuple(merged((*outer, *path)) for outer in self.rule(parent) for path in paths) if region else paths

    def add(self, terms: Iterable[Placed], coef: Floats | float = 0.0) -> None:
        present = set(self.model.terms)
        terms = [placed for placed in dict.fromkeys(terms) if placed not in present]
        if terms:
            values = np.array([feature(self.X) * self.masks[region] for feature, region in terms])
            self.model.add(terms, [placed.family for placed in terms], values, coef)

    def where(self, test: Callable[[Feature, int], bool]) -> Mask:
        return np.array([test(*placed) for placed in self.model.terms])

    def columns_by_importance(self) -> list[int]:
        model = self.model
        sizes: dict[int, float] = defaultdict(float)
        for placed, size in zip(model.terms, model.coef**2 * model.information.gram.diagonal(), strict=True):
            sizes[placed.feature.column] += size
        return sorted(self.grid.bins, key=lambda j: -float(f"{sizes[j]:.6g}"))

    def fit_additive(self, far: dict[int, OutlyingValues]) -> "Search":
        """Fit slopes, levels and curves. The `far` values of each column get regions of their own."""
        model = self.model
        model.offset = sum(term(self.X) for term in self.candidates.fixed)
        self.add(map(Placed, self.candidates.shared))
        model.set_tables([tables.empty_effects(table, self.X) for table in self.candidates.tables])
        for j, values in far.items():
            self._add_far_values(j, values)
        if self.is_wide:
            self._fix_penalties()
        if model.loss.link == LOG and self.may_bend:
            self._choose_logarithms()
        self.allow_bends(0, self.candidates.lines)
        if model.loss.link != IDENTITY and 0 in self.knot_finders:
            knots = self.knot_finders[0].in_long_tails()
            self.add(Placed(knot) for knot in knots if self.slopes[knot.column].source.part == "value")
        model.solve_afresh()
        self.find_codes(only_rough=True)
        self.add_level_means()
        self.bend_curves(most_rounds=4)
        n_knots = Counter(placed.feature.column for placed in model.terms if placed.feature.kind == "knot")
        if max(n_knots.values(), default=0) > _CROWDED * self.n_bins and 2 * self.n_bins <= _BINS[1]:
            self.n_bins = int(np.clip(self.n_observations // 5, self.n_bins, _BINS[1]))
            self.allow_bends(0, self.candidates.lines)
            self.bend_curves(most_rounds=4)
        place = self.request.coordinates
        if place and self.may_bend and not set(place) & self.request.constrained:
            model.set_tables([*model.tables, *tables.place_tables(self.X, place)])
            model.solve(tuning_steps=3)
        return self

    def _add_far_values(self, j: int, far: OutlyingValues) -> None:
        """An intercept for each sentinel code, and an intercept and a slope for a far cluster."""
        paths: list[Path] = [(Condition(j, ">=", code), Condition(j, "<=", code)) for code in far.codes]
        for fence in Condition(j, "<", far.low), Condition(j, ">", far.high):
            between: list[Path] = [(fence,)]
            for code in far.codes:
                sides = Condition(j, "<", code), Condition(j, ">", code)
                between = [merged((*path, side)) for path in between for side in sides]
            paths += between
        for path in paths:
            inside = meets([path], self.X)
            if self.rows.counts @ inside > LONE_ROWS:
                region = self.add_region(0, (path,))
                self.add([Placed(INTERCEPT, region)])
                if line := line_of(Source(j), self.rows[inside]):
                    # It is flat beyond its own values, or it would run on across the gap to the others.
                    ends = np.array(line.ends)
                    piece = Feature(Curve(line.source, ends), line.shape * (ends - ends.mean()), "slope")
                    self.add([Placed(piece, region)])
                    self.allow_bends(region, {j: line})

    def _fix_penalties(self) -> None:
        """Choose one penalty by leave-one-out error. With so many features, empirical Bayes would overfit."""
        model = self.model
        working = model.score + model.residual / model.curvature
        penalty = best_penalty(model.values.T, working[:, None], model.curvature) * model.penalty_unit
        model.set_penalties({family: penalty for family in model.families if family != model.families[0]})
        model.is_tuned = False

    def _choose_logarithms(self) -> None:
        """Under a log link, a skewed column enters by its logarithm unless its plain values fit better."""
        model = self.model
        logarithms = self.candidates.logarithms
        lines = [Placed(self.slopes[j]) for j in logarithms]
        if not lines:
            return
        # The logarithms go first, as a long tail would throw the first steps far off.
        model.remove(np.array([placed in lines for placed in model.terms]))
        self.add(map(Placed, logarithms.values()))
        model.solve(tuning_steps=0, most_steps=6)
        self.add(lines)
        model.solve(tuning_steps=0)
        squares = dict(zip(model.terms, model.coef**2 / model.absorption.inverse.diagonal(), strict=True))
        for j, logarithm in logarithms.items():
            if squares[Placed(logarithm)] + CURVE_COST * model.noise > squares[Placed(self.slopes[j])]:
                self.slopes[j] = logarithm
        model.drop(self.where(lambda each, region: each.kind == "slope" and not region and self._is_passed_over(each)))

    def _is_passed_over(self, feature: Feature) -> bool:
        """Whether it is a column's line where its logarithm was chosen, or the other way round."""
        rivals = self.candidates.lines.get(feature.column), self.candidates.logarithms.get(feature.column)
        return feature in rivals and feature is not self.slopes[feature.column]

    def allow_bends(self, region: int, lines: dict[int, Feature]) -> None:
        free = [line for j, line in lines.items() if not self._is_trait_of_few_groups(j)]
        if self.may_bend and free:
            inside = self.masks[region]
            self.knot_finders[region] = KnotFinder(self.X[inside], self.rows.counts[inside], free, self.n_bins)

    def _is_trait_of_few_groups(self, j: int) -> bool:
        """Whether the column is constant within each of a few groups, so that a curve could memorise the groups."""
        unit = self.model.unit
        if unit is None or unit.max() >= _ENOUGH_GROUPS:
            return False
        one_of_each = np.zeros(unit.max() + 1)
        one_of_each[unit] = self.X[:, j]
        return bool(np.mean(np.abs(self.X[:, j] - one_of_each[unit]) > 0) < 0.05)

    def bend_curves(self, most_rounds: int) -> None:
        """Add knots and prune them, for as long as that gains much. Then let steps compete with steep ramps."""
        model = self.model
        for _ in range(most_rounds):
            stop_if_abandoned()
            before = model.deviance
            self._try(placed for region in self.knot_finders for placed in self._proposed_knots(region))
            if before - model.deviance < max(0.005 * model.relevant_deviance, 10 * model.noise):
                break
        self._try(steps_for_ramps(model, self.X, self.masks))

    def _try(self, terms: Iterable[Placed]) -> None:
        if proposed := list(terms):
            self.add(proposed)
            self.model.solve()
            prune(self.model)

    def _proposed_knots(self, region: int) -> list[Placed]:
        """With the lines that they bend."""
        model = self.model
        finder = self.knot_finders[region]
        inside = self.masks[region]
        present = [feature for feature, own in model.terms if feature.kind == "knot" and own == region]
        costs = cost_of("knot", model), CURVE_COST * model.noise
        knots = finder.propose(model.residual[inside], model.curvature[inside], present, *costs)
        columns = {knot.column for knot in knots} - self.codes
        return [Placed(feature, region) for feature in (*finder.lines, *knots) if feature.column in columns]

    def find_codes(self, only_rough: bool) -> None:
        """Give whole numbers an effect for each value. A rough column gets no curve or rule, and only a clear slope."""
        if not self.may_bend:
            return
        model = self.model
        barred = {*self.request.dates, *self.request.constrained, *self.codes}
        open_ = tables.code_tables(self.rows, [j for j in self.candidates.lines if j not in barred])
        while table := tables.best_table(
            model, [each for each in open_ if not only_rough or tables.is_rough(model, each)]
        ):
            open_ = [other for other in open_ if other is not table]
            model.set_tables([*model.tables, table])
            model.solve(tuning_steps=0, most_steps=6)
            model.solve(tuning_steps=2)
            if only_rough:
                self.codes.add(table.key.sources[0].column)
                is_clear = model.coef**2 > CLEAR_Z**2 * model.noise * model.absorption.inverse.diagonal()
                is_trend = self.where(
                    lambda each, _: each.column in self.codes and not isinstance(each.basis, EffectTable)
                )
                model.drop(is_trend & ~is_clear)

    def add_level_means(self) -> None:
        """Add the level means of inputs that are correlated with a category's effects (Mundlak, 1978)."""
        if self.is_wide:
            return
        model = self.model
        shrunken = [table for table in model.tables if len(table.key.axes) == 1]
        for basis in dict.fromkeys(each.basis for each, region in model.terms if each.kind == "level" and not region):
            if basis.sources[0].part == "value" and basis.shape[0] > _LEAST_SHRUNKEN_LEVELS:
                shrunken.append(replace(tables.empty_effects(basis, self.X), penalty=model.penalty(basis.sources[0])))
        is_input = self.where(
            lambda each, region: each.kind == "slope" and not region and each.source.part in ("value", "log")
        )
        inputs = [placed.feature for placed, is_own in zip(model.terms, is_input, strict=True) if is_own]
        for found in confounded_inputs(model, model.values[is_input], shrunken):
            means = Feature(found.table.key, np.append(found.means[:-1], 0), "level mean")
            of = inputs[found.position]
            if (
                self.request.curves
                and means.column in self.request.nominal
                and of.column not in self.request.constrained
            ):
                self.guesses[means] = of
            self.add([Placed(means)])
            model.solve(tuning_steps=2)

    @contextmanager
    def details_fixed(self) -> Iterator[None]:
        """Fix the many effects of words and places as an offset. They hardly change with the segments."""
        model = self.model
        are_words = self.where(lambda each, _: each.kind == "word")
        words = [placed for placed in model.terms if placed.feature.kind == "word"]
        coef = model.coef[are_words]
        grids: list[RandomEffect] = [table for table in model.tables if len(table.key.axes) == 2]
        offset = model.offset
        if words or grids:
            model.offset = offset + coef @ model.values[are_words] + sum(table.of_rows for table in grids)
            model.remove(are_words)
            model.set_tables([table for table in model.tables if len(table.key.axes) == 1])
        yield
        if words or grids:
            model.offset = offset
            self.add(words, coef)
            model.set_tables([*model.tables, *grids])
            model.solve(tuning_steps=0)

    def divide_given_terms(self) -> None:
        """A column of the form "by_segment" gets its features in each segment, and in no other region."""
        columns = {j for j, form in self.request.forms.items() if form.kind == "by_segment"}
        old = self.candidates
        shared, levels = ([each for each in own if each.column not in columns] for own in (old.shared, old.levels))
        self.candidates = replace(old, shared=shared, levels=levels)
        self.model.remove(self.where(lambda each, _: each.column in columns))
        self.add(Placed(each, segment) for segment in self.segments for each in old.shared if each.column in columns)
        self.model.solve(most_steps=6)

    def find_pairs(self) -> None:
        request = self.request
        if not request.curves or self.n_observations < _LEAST_ROWS_FOR_PAIRS:
            return
        barred = {*request.constrained, *self.codes, *request.cycles, *request.coordinates}
        columns = [j for j in self.columns_by_importance() if j not in barred]
        open_ = tables.pair_tables(self.model, self.X, self.grid, columns)
        for _ in range(_MOST_PAIRS):
            if (table := tables.best_table(self.model, open_)) is None:
                return
            open_ = [other for other in open_ if other is not table]
            self.model.set_tables([*self.model.tables, table])
            self.model.solve()

    def finish(self) -> None:
        """Offer the dropped features again now that the noise is smaller, and then prune all the terms."""
        model = self.model
        self.find_codes(only_rough=False)
        self.add_level_means()
        if len(self.regions) > 1:
            shared = [each for each in self.candidates.shared if each.column not in self.codes]
            self.add(Placed(feature) for feature in shared if not self._is_passed_over(feature))
            model.solve()
        evident = [table for table in model.tables if model.tried(table).evidence >= LEAST_EVIDENCE]
        if len(evident) < len(model.tables):
            model.set_tables(evident)
        model.solve(tuning_steps=2)
        prune(model, everything=not self.is_wide or model.degrees < 2)
        model.solve(most_steps=12)
        self.add(Placed(flag) for flag in self.candidates.lone_levels if flag.source in model.families)

    def optimism(self) -> Floats:
        """Each row's score less its approximate leave-one-out score."""
        model = self.model
        leverage = model.influences()[1]
        residuals = np.divide(model.residual, model.curvature, out=np.zeros(len(leverage)), where=model.curvature > 0)
        # A row has also helped to select the features, so their leverage counts twice. Levels are not selected.
        of_choice = leverage - model.leverage_of_cells()
        most = 2 * model.loss.largest_step
        return np.clip(residuals * (leverage + of_choice) / (1 - leverage), -most, most)

    def left_out_errors(self) -> Floats:
        """Each row's weighted squared leave-one-out error."""
        objective = self.model.objective
        predictions = np.minimum(objective.mean(self.model.score - self.optimism()), objective.y.max())
        return objective.weight * (objective.y - predictions) ** 2


def _entities(rows: Rows, candidates: Candidates) -> Integers | None:
    """Number the entities, if rows repeat pairs of unrelated measurements. Curves must not memorise those."""
    ranks = [dense_ranks([rows.X[:, j]]) for j in candidates.lines]
    repeated = sorted((each for each in ranks if _LEAST_ENTITIES <= each.max() < len(rows) / 2), key=np.max)
    for finer, coarser in combinations(repeated[:-5:-1], 2):
        is_fixed = dense_ranks([finer, coarser]).max() < 1.05 * finer.max()
        if is_fixed and abs(np.corrcoef(finer, coarser)[0, 1]) < 0.9:
            return finer
    return None
