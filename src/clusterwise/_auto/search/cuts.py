"""The best ways to cut a region in two.

Every cut of every column is screened by a score test, as in model-based recursive partitioning (Zeileis, Hothorn and
Hornik, 2008). The best few are then tried exactly, against all that is in the model.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from clusterwise._auto.search.candidates import INTERCEPT, Feature
from clusterwise._auto.search.pruning import cost_of
from clusterwise._auto.search.search import Search
from clusterwise._core.parallel import cached_property
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._data.calendar import YEAR
from clusterwise._data.schema import LEAST_POOL
from clusterwise._parts.conditions import Condition
from clusterwise._parts.cuts import Criterion, Cut, best_threshold, first_best
from clusterwise._parts.mixed_model import Trial

_MOST_FEATURES = 64  # that may differ across a cut; the screening's cost is their number times the columns'
_BENDING_COLUMNS = 10  # the most promising ones, whose curves may differ as well
_MOST_CURVED_LEVELS = 12  # with more, each level covers too little of a column's range to show a curve
_SCREENED_CELLS = 10_000_000  # rows times features times columns; the exact trial sees every row
_NULL_SCORE = 1.5  # a score counts only beyond this, so that many irrelevant features add little
_USUAL_LEAST_ROWS = 25  # on each side


class CutFinder:
    """The `features` may differ across a cut, and have the `values` (features, n). The first is the intercept."""

    def __init__(self, search: Search) -> None:
        self.search = search
        request = search.request
        self.features = [INTERCEPT, *_changing_features(search)]
        self.values = np.array([feature(search.X) for feature in self.features])
        self.column_of = np.array([feature.column for feature in self.features])
        self.are_knots = np.array([feature.kind == "knot" for feature in self.features])
        barred = {*request.constrained, *search.codes}
        allowed = search.grid.bins if request.rule_columns is None else request.rule_columns
        self.columns = [j for j in search.grid.bins if j in allowed and j not in barred]
        n = search.n_observations
        self.least_rows = max(min(max(min(_USUAL_LEAST_ROWS, n // 10), 5, n // 100), n // (3 * min(request.sizes))), 2)

    def is_label(self, j: int) -> bool:
        """Whether a cut of this column has no threshold that other rows could put elsewhere."""
        return j not in self.search.grid.edges or len(self.search.grid.edges[j]) < 2

    def screened(self, region: int, ignores_own_column: bool) -> list[tuple[Cut, Floats]]:
        """Each column's best cut with each feature's score."""
        model = self.search.model
        members = np.flatnonzero(self.search.masks[region])
        thinning = 1 + len(members) // max(_SCREENED_CELLS // (len(self.features) * len(self.columns) + 1), 6000)
        members = members[::thinning]
        curvature = model.curvature[members]
        total = curvature.sum() + 1e-300
        Z = self.values.take(members, axis=1)
        Z[1:] -= (Z[1:] @ curvature / total)[:, None]
        whitening = self._whitening((Z * curvature) @ Z.T / total)
        scores = (Z * model.winsorised_residual[members]).T @ whitening / np.sqrt(model.noise)
        values = np.column_stack([scores, curvature, thinning * model.objective.count[members]])
        found = []
        for j in self.columns:
            counted = ~np.isin(self.column_of, [-1, j] if ignores_own_column else [])
            if self.search.rows.n_levels[j] > _MOST_CURVED_LEVELS:
                counted &= ~self.are_knots
            for cut in self._best_cuts(values, members, j, partial(self._merits, counted), counted):
                scores = _feature_scores(cut.met[None], cut.whole)[0] * counted
                found.append((cut._replace(merit=thinning * cut.merit), scores))
        return found

    def _whitening(self, covariance: Floats) -> Floats:
        """ZCA whitening, which keeps each score close to its feature. Knots are first regressed on the others."""
        ridge = 0.01 * np.eye(len(covariance))
        plain = np.ix_(~self.are_knots, ~self.are_knots)
        cross = np.ix_(~self.are_knots, self.are_knots)
        apart = np.eye(len(covariance))
        apart[cross] = -np.linalg.solve((covariance + ridge)[plain], covariance[cross])
        variances, axes = np.linalg.eigh(apart.T @ covariance @ apart + ridge)
        return np.asarray(apart @ (axes / np.sqrt(variances)) @ axes.T)

    def _merits(self, counted: Mask, met: Floats, whole: Floats) -> Floats:
        return np.where(self._have_rows(met, whole), excess(_feature_scores(met, whole)) @ counted, -np.inf)

    def _have_rows(self, met: Floats, whole: Floats) -> Mask:
        return np.minimum(met[:, -1], whole[-1] - met[:, -1]) >= self.least_rows

    def _best_cuts(
        self, values: Floats, members: Integers, j: int, criterion: Criterion, counted: Mask | float
    ) -> list[Cut]:
        """One or none. The smaller side's levels are named, so that a new or a rare level joins the larger."""
        cuts = self.search.grid.best_cuts(values, members, [j], criterion, partial(_leading_score, counted))
        if not cuts or cuts[0].condition.operator != "in":
            return cuts
        cut = cuts[0]
        sizes = cut.by_bin[:-1, -1]
        is_met = np.isin(np.arange(len(sizes)), cut.condition.levels)
        sides = [side & (sizes >= min(LEAST_POOL, self.least_rows)) for side in (is_met, ~is_met)]
        named = min(sides, key=lambda side: (sizes @ side, side.argmax()))
        if sizes @ named < self.least_rows:
            return []
        return [cut._replace(condition=replace(cut.condition, levels=tuple(np.flatnonzero(named).tolist())))]

    def by_level_of_score(self, region: int) -> list[Cut]:
        """Each column's cut that parts high scores from low ones best."""
        model = self.search.model
        members = np.flatnonzero(self.search.masks[region])
        weight = model.objective.weight
        values = np.column_stack([weight * (model.score - model.score.mean()), weight, model.objective.count])[members]

        def merits(met: Floats, whole: Floats) -> Floats:
            return np.where(self._have_rows(met, whole), _feature_scores(met, whole)[:, 0], -np.inf)

        return [cut for j in self.columns for cut in self._best_cuts(values, members, j, merits, 1.0)]


def excess(scores: Floats) -> Floats:
    return np.maximum(scores - _NULL_SCORE, scores / 100)


def log_choices(cut: Cut) -> float:
    """The log of the number of independent cuts that it was the best of. Near thresholds part nearly the same rows."""
    if cut.condition.operator == "in":
        return float(cut.n_tried * np.log(2) + np.log1p(-(0.5**cut.n_tried)))
    return float(np.log(min(cut.n_tried, 30)))


def _feature_scores(met: Floats, whole: Floats) -> Floats:
    """(cuts, features), from sums of the features' scores, then of the curvature and of the observations."""
    share = met[:, -2] / (whole[-2] + 1e-300)
    size = whole[-2] * (share * (1 - share) + 0.002) + 1e-300
    return (met[:, :-2] - share[:, None] * whole[:-2]) ** 2 / size[:, None]


def _leading_score(counted: Mask | float, sums: Floats, whole: Floats) -> Floats:
    """Each level's mean score, along the direction in which the levels differ most."""
    mass = sums[:, -2:-1] + min(1e-3, 0.1 / len(sums)) * whole[-2] + 1e-300
    centred = counted * (sums[:, :-2] - sums[:, -2:-1] / (whole[-2] + 1e-300) * whole[:-2]) / np.sqrt(mass)
    return np.asarray((centred / np.sqrt(mass)) @ np.linalg.svd(centred, full_matrices=False)[2][0])


def _changing_features(search: Search) -> list[Feature]:
    """Slopes and levels, of very many the most promising, and a few knots of the first columns."""
    request = search.request
    # Over a short span a slope may be a season, and the last segment would carry it on for ever.
    short = [j for j in request.dates if j in search.slopes and np.ptp(search.slopes[j].ends) < 2 * YEAR]
    alike = [j for j, form in request.forms.items() if form.kind != "by_segment"]
    barred = {*request.monotone, *alike, *search.codes, *request.coordinates, *short}
    features = [each for each in (*search.slopes.values(), *search.candidates.levels) if each.column not in barred]
    if not features:
        return []
    # A slope that changes sign between segments has no main effect, but shows as heteroscedasticity.
    model = search.model
    squares = np.array([feature(search.X) ** 2 for feature in features])
    surplus = model.residual**2 / model.objective.count / model.noise - model.curvature
    unequal_variances = (
        (squares - squares.mean(axis=1, keepdims=True)) @ surplus / (squares.std(axis=1) + 1e-9)
    ).round(4)
    rank = {j: place for place, j in enumerate(search.columns_by_importance())}
    orders = [np.argsort(key, kind="stable") for key in ([rank[each.column] for each in features], -unequal_variances)]
    features = [features[at] for at in dict.fromkeys(np.column_stack(orders).ravel().tolist())][:_MOST_FEATURES]
    if finder := search.knot_finders.get(0):
        position = {line.column: c for c, line in enumerate(finder.lines) if line.column not in request.dates}
        for j in [each.column for each in features if each.column in position][:_BENDING_COLUMNS]:
            features += finder.near_quantiles(position[j], np.array([0.25, 0.5, 0.75]))
    return sorted(features, key=lambda feature: feature.column)


class RegionRows:
    """A region's `number`, its rows, and the model's values in them, which all trials of its cuts share."""

    def __init__(self, search: Search, number: int) -> None:
        self.number = number
        self.members = np.flatnonzero(search.masks[number]) if number else slice(None)
        self.values = search.model.values.compress(search.masks[number], axis=1) if number else search.model.values


class CutTrial:
    """What it gains to let the `tried` features differ between the sides of a cut, with all else fitted anew.

    The trial has each feature on the side that meets the cut, and then on the other. Of those, the `chosen` ones gain
    more than their cost, and get the coefficients `coef`.
    """

    def __init__(self, finder: CutFinder, region: RegionRows, cut: Cut, tried: Integers) -> None:
        self.finder = finder
        self.region = region
        self.cut = cut
        self.tried = tried
        self.model = model = finder.search.model
        self.numbers = finder.search.X[region.members, cut.condition.column]
        self.meets = cut.condition.holds_for(self.numbers)
        self.values = np.array([finder.values[at, region.members] for at in tried])
        by_side = np.array([self.meets, ~self.meets], float)[:, None] * self.values
        self.trial = Trial(model, by_side.reshape(2 * len(tried), -1), region.members, region.values)
        kinds = ["knot" if finder.features[at].kind == "knot" else "departure" for at in tried] * 2
        self.information = self.trial.information + np.diag(np.full(len(kinds), model.penalty("departure")))
        self.information[0, 0] -= 0.999 * model.penalty("departure")  # the intercept is not shrunk
        costs = np.array([cost_of(kind, model) for kind in kinds])
        self.chosen, gain = _forward_selection(self.information, self.trial.gradient, costs)
        self.gain = min(gain, model.deviance)  # in an exact fit, the rest only lowers the penalty
        self.share = self.gain / (model.deviance + 1e-300)
        self.coef = np.zeros(len(kinds))
        self.coef[self.chosen] = np.linalg.solve(
            self.information[np.ix_(self.chosen, self.chosen)], self.trial.gradient[self.chosen]
        )

    @cached_property
    def change(self) -> Floats:
        """Of every row's score."""
        return self.trial.changes(self.coef[None])[0]

    @property
    def residual_after(self) -> Floats:
        return self.model.residual - self.model.curvature * self.change

    @property
    def changes(self) -> list[tuple[Feature, int]]:
        """Each chosen feature but the intercept, with its side: 0 meets the cut."""
        pairs = (divmod(at, len(self.tried)) for at in self.chosen)
        return [(self.finder.features[self.tried[at]], side) for side, at in pairs if at]

    @property
    def has_threshold(self) -> bool:
        """Whether the cut has a numeric threshold, which a curve could replace and another sample could move."""
        is_movable = self.cut.condition.operator == "<=" and not self.finder.is_label(self.cut.condition.column)
        return is_movable and self.finder.search.request.curves

    @property
    def noise_after(self) -> float:
        return max(self.model.noise * max(1 - self.share, 1e-6), self.model.least_noise)

    @cached_property
    def net_gain(self) -> float:
        """The gain, less what the best of so many cuts and changes would gain by chance."""
        model = self.model
        before, after = (
            model.noise_along(self.change[None], residual)[0] for residual in (model.residual, self.residual_after)
        )
        # The residuals after the change understate the noise, unless the change explains nearly all the error.
        return self.net_gain_at(max(min(before, 3 * after), self.noise_after))

    def net_gain_at(self, noise: float) -> float:
        n_searched = len(self.finder.columns) * len(self.finder.features)
        by_chance = 2 * (log_choices(self.cut) + np.log(n_searched)) + 3 * (len(self.chosen) - 1)
        return float(self.gain - noise * by_chance)

    def parts_off_few_groups(self) -> bool:
        """Whether a side has so few groups that it could memorise them, unnoticed by cluster-robust errors."""
        unit = self.model.unit
        if unit is None:
            return False
        sizes = [len(np.unique(unit[self.region.members][side])) for side in (self.meets, ~self.meets)]
        return bool(min(sizes) < min(8, (unit.max() + 1) // 3))

    def moved(self) -> "CutTrial":
        """With its threshold where the two sides' equations part the rows best."""
        if self.finder.is_label(self.cut.condition.column):
            return self
        difference = np.subtract(*self.coef.reshape(2, -1)) @ self.values
        members = self.region.members
        score = (self.model.score + self.change)[members]
        met, unmet = (score + difference * (side - self.meets.astype(int)) for side in (1, 0))
        condition = moved_threshold(self.finder, self.cut.condition, members, met, unmet)
        cut = self.cut._replace(condition=condition)
        if (condition.holds_for(self.numbers) == self.meets).all():
            self.cut = cut
            return self
        return CutTrial(self.finder, self.region, cut, self.tried)


def moved_threshold(
    finder: CutFinder, cut: Condition, members: Integers | slice, met: Floats, unmet: Floats
) -> Condition:
    """`met` and `unmet` are the members' scores on the two sides. A rounder threshold may cost two noise variances."""
    if cut.operator != "<=":
        return cut
    model = finder.search.model
    objective = model.objective[members]
    least_rows = int(np.ceil(finder.least_rows / objective.count.mean()))
    costs = objective.costs(met) - objective.costs(unmet)
    return best_threshold(cut, finder.search.X[members, cut.column], costs, least_rows, 2 * model.noise)


def _forward_selection(information: Floats, gradient: Floats, costs: Floats) -> tuple[list[int], float]:
    """Take the first feature, and then the best one for as long as its gain exceeds its cost."""
    sizes = information.diagonal().copy()
    floor = 1e-9 * sizes.max()
    gradient = gradient.copy()
    factors = np.empty_like(information)
    chosen: list[int] = []
    gain = 0.0
    best = 0
    while True:
        root = np.sqrt(max(sizes[best], floor))
        factors[len(chosen)] = (information[best] - factors[: len(chosen), best] @ factors[: len(chosen)]) / root
        residual = gradient[best] / root
        gain += residual**2
        gradient -= factors[len(chosen)] * residual
        sizes -= factors[len(chosen)] ** 2
        chosen.append(best)
        sizes[chosen] = 0
        net_gains = gradient**2 / np.where(sizes > floor, sizes, np.inf) - costs
        best = first_best(net_gains)
        if net_gains[best] <= 0:
            return chosen, float(gain)
