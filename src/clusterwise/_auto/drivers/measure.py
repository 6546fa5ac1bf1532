"""Partial dependence: moving each column through the training rows, and watching the readable model's score."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.linalg import block_diag

from clusterwise._auto.drivers.model import Contrast, Driver, Drivers, Place, Profile
from clusterwise._auto.drivers.ties import Ties
from clusterwise._auto.drivers.values import POINTS, bulk, grid_of, shown_levels, spanning_pair, typical_pair
from clusterwise._auto.readable import Readable
from clusterwise._auto.request import Request
from clusterwise._auto.shapley import Background, shapley_values
from clusterwise._auto.terms import Curve
from clusterwise._core.types import Floats, Mask
from clusterwise._core.weighted import quantiles, sums_by
from clusterwise._data.outliers import OutlyingValues
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL
from clusterwise._parts.conditions import columns_of, meets
from clusterwise._summary.drivers import LEAST_IMPORTANCE

_SAMPLE_ROWS = 2000  # for each value of a contrast, or for all those of a profile together
_MOST_DRIVERS = 40

# From rows at each of some values (values, n, p), and the shares of those values and rows, to each height's error.
Errors = Callable[[Floats, Floats, Floats], Floats]


def measure_drivers(
    model: Readable, background: Background, rows: Rows, request: Request, errors: Errors, target_means: Floats
) -> Drivers:
    """The `rows` are in random order."""
    parts = shapley_values(model, background, rows.X)
    scores, parts = parts.sum(axis=1), parts[:, 1:]
    for owner in set(request.extracts.values()):
        # An extract counts for its column or, where a name counts only by its words, for the strongest of those.
        members = sorted({owner, *(j for j, source in request.extracts.items() if source == owner)})
        total = parts[:, members].sum(axis=1)
        strongest = members[int(np.argmax(rows.weight @ np.abs(parts[:, members])))]
        parts[:, members] = 0
        parts[:, strongest if owner in request.words else owner] = total
    importances = rows.weight @ np.abs(parts)
    importances /= importances.sum() or 1
    importances[np.isclose(importances, 0)] = 0
    order = np.argsort(-importances, kind="stable")[: min(np.count_nonzero(importances), _MOST_DRIVERS)].tolist()
    ties = Ties(rows.X, [j for j in order if j not in request.words], request)
    found = []
    for j in order:
        # A date is told by whichever moves the score most: itself, its weekday or its hour.
        aspects = [j, *(k for k, cycle in request.cycles.items() if cycle.column == j)]
        own = parts[:, [j, *ties.companions[j]]].sum(axis=1)
        bands = errors if importances[j] >= LEAST_IMPORTANCE or j in model.differing_columns else None
        drivers = [_Mover(model, rows, scores, own, ties, k).driver(bands, target_means) for k in aspects]
        if driver := max(filter(None, drivers), key=lambda each: abs(each.contrast.effect), default=None):
            importances[[j, driver.column]] = importances[[driver.column, j]]
            found.append(driver)
    return Drivers(importances, tuple(found), _place(rows, parts, ties, request.coordinates))


class _Mover:
    """It moves column j of the rows. `parts` are the Shapley values of that column and its companions."""

    def __init__(self, model: Readable, rows: Rows, scores: Floats, parts: Floats, ties: Ties, j: int) -> None:
        self.model, self.rows, self.scores, self.ties, self.j = model, rows, scores, ties, j
        self.labels = model.labels(rows.X)
        self.is_nominal = j in ties.request.labelled
        self.is_date = j in ties.request.dates
        self.codes = model.far_values.get(j, OutlyingValues()).codes
        self.is_known = ~np.isnan(rows.X[:, j]) & ~np.isin(rows.X[:, j], self.codes)
        self.parts = parts[self.is_known]
        order = np.argsort(scores - parts, kind="stable")  # samples are stratified by the rest of the score
        self.members = [order[self.labels[order] == k] for k in range(len(model.segments))]

    def driver(self, errors: Errors | None, target_means: Floats) -> Driver | None:
        """Without `errors` it keeps no profile."""
        values, weight = self.rows.X[self.is_known, self.j], self.rows.weight[self.is_known]
        points, shares = shown_levels(values, weight, self.parts) if self.is_nominal else (values, weight)
        if len(points) < 2:
            return None
        if self.is_nominal:
            profile = self._profile(points, shares, errors, target_means)
            pair, turns = self._pair_of_levels(profile), False
        else:
            points, shares = grid_of(values, weight, self.parts, self._breaks(), self.is_date)
            profile = self._profile(points, shares, errors, target_means)
            pair, turns = spanning_pair(profile, typical_pair(values, weight, self.is_date))
        contrast, *by_segment = self._contrasts(pair)
        if not contrast.effect and not self.is_known.all():  # all that matters is whether it is known
            contrast, *by_segment = self._contrasts(np.array([pair[0], *self.codes, np.nan][:2]))
        own = tuple(self._by_segment(by_segment, points[shares > 0])) if by_segment[1:] else (contrast,)
        companions = tuple(k for k in self.ties.changed(self.j, pair) if k not in self.ties.request.words)
        return Driver(self.j, contrast, own, companions, turns, profile if errors and len(points) > 1 else None)

    def _breaks(self) -> Floats:
        """The column's knots and both sides of its thresholds, so that a step is drawn as one."""
        steps = [each.threshold for rule in self.model.rules for path in rule for each in path if each.column == self.j]
        bases = [term.basis for term in self.model.trends if term.columns == (self.j,)]
        knots = [basis.x for basis in bases if isinstance(basis, Curve)]
        return np.concatenate([steps, np.nextafter(steps, np.inf), *knots])

    def _pair_of_levels(self, profile: Profile) -> Floats:
        """The lowest and the highest level that is not missing or repeated, and common if those show enough."""
        levels, heights = profile.values, profile.heights
        is_own = np.array([not self.ties.is_repeated(self.j, level) for level in levels])
        is_named = levels != self.ties.request.missing_levels.get(self.j)
        choice = np.argsort(heights, kind="stable")
        for is_better, least_kept in ((is_named, 1e-6), (is_own, 1e-6), (profile.shares >= 1 / (2 * POINTS), 1 / 3)):
            better = choice[is_better[choice]]
            if len(better) and np.ptp(heights[better]) > least_kept * np.ptp(heights[choice]):
                choice = better
        return levels[choice[[0, -1]]]

    def _occurs(self, points: Floats, segments: list[int]) -> Mask:
        """Whether these segments' rows have each level, or numbers around each point."""
        values = self.rows.X[np.isin(self.labels, segments) & self.is_known, self.j]
        if self.is_nominal or len(values) < LEAST_POOL:
            return np.isin(points, values) & (len(values) >= LEAST_POOL)
        return np.asarray(np.clip(points, *np.quantile(values, [0.005, 0.995])) == points)

    def _by_segment(self, contrasts: list[Contrast], grid: Floats) -> Iterator[Contrast | None]:
        """Within each segment's range, and between the same values if the ranges overlap, so that they compare."""
        pair = np.array([contrasts[0].low, contrasts[0].high])
        points = pair if self.is_nominal else np.union1d(pair, grid[(grid > pair[0]) & (grid < pair[1])])
        inside = np.array([self._occurs(points, [k]) | np.isnan(points) for k in range(len(contrasts))])
        common = inside[inside.sum(axis=1) > 1].all(axis=0)
        at = cache(lambda ends: contrasts if inside.all() else self._contrasts(np.array(ends))[1:])
        for k, own in enumerate(inside):
            shown = points[common if common.sum() > max(len(points) / 4, 1) else own]
            yield at((shown[0], shown[-1]))[k] if own.sum() > 1 else None

    def _moved(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """A sample at each value (values, n, p), its scores, and the weights (K, n) of its rows in each segment."""
        size = _SAMPLE_ROWS // max(len(values) - 1, 1)
        # Each segment has its share of the sample, and a small one enough for a line of its own.
        steps = [max(min(round(len(self.rows) / size), len(own) // (2 * POINTS)), 1) for own in self.members]
        samples = [own[step // 2 :: step] for own, step in zip(self.members, steps, strict=True)]
        positions = np.concatenate(samples)
        weights = block_diag(*(self.rows.weight[own] / self.rows.weight[own].sum() for own in samples))
        moved = self.ties.moved(positions, self.j, values)
        # Only the terms that the move can change are computed again.
        columns = {self.j, *self.ties.companions[self.j], *self.ties.request.extracts, *self.ties.request.dates}
        terms = [term for term in self.model.terms if columns & {*term.columns, *columns_of(term.condition)}]
        changing = replace(self.model, terms=tuple(terms)).score(np.vstack([self.rows.X[positions], *moved]))
        before, after = changing[: len(positions)], changing[len(positions) :].reshape(len(values), -1)
        scores = self.model.score_bounds(self.scores[positions] - before + after)
        return moved, scores, weights * sums_by(self.labels, self.rows.weight, len(samples))[:, None]

    def _contrasts(self, pair: Floats) -> list[Contrast]:
        """Over all rows, and then in each segment."""
        _, scores, weights = self._moved(pair)
        effects, (low, high) = scores[1] - scores[0], pair.tolist()
        contrasts = []
        for weight in (weights.sum(axis=0), *weights):
            share = weight / (weight.sum() or 1)
            at_low, at_high = (self.model.mean(scores) @ share).tolist()
            least, most = quantiles(effects, share, [0.05, 0.95]).tolist()
            contrasts.append(Contrast(low, high, float(effects @ share), (at_low, at_high), (least, most)))
        return contrasts

    def _profile(self, values: Floats, shares: Floats, errors: Errors | None, target_means: Floats) -> Profile:
        model = self.model
        moved, scores, weights = self._moved(values)
        share = weights.sum(axis=0) / weights.sum()
        centre = shares / shares.sum()
        has_steps = self.j in model.ruled_columns and not self.is_nominal and len(values) > 2
        lines, line_errors = np.full((2, len(weights), len(values)), np.nan)
        for k, peers in enumerate(peers_along(model, self.j)):
            own = weights[peers].any(axis=0)
            if errors and own.any() and (has_steps or self.j in model.differing_columns):
                limits = [[each for each in path if each.column == self.j] for path in model.rules[k]]
                is_shown = self._occurs(values, peers) & meets(limits, moved[:, 0])
                predictions = np.average(model.mean(scores[:, own]), axis=1, weights=share[own])
                with np.errstate(all="ignore"):  # a segment may have no event
                    line = model.link(predictions) - model.link(target_means[k])
                lines[k] = np.where(is_shown & np.isfinite(line), line, np.nan)
                line_errors[k] = errors(moved[:, own], centre, share[own] / share[own].sum())
        overall = errors(moved, centre, share) if errors and np.isnan(lines).all() else np.zeros(len(values))
        return Profile(values, shares, scores @ share - centre @ scores @ share, overall, lines, line_errors)


def peers_along(model: Readable, j: int) -> list[list[int]]:
    """For each segment, those whose rules differ from its own only in column j. They share a line, with its steps."""
    rest = [{each for path in rule for each in path if each.column != j} for rule in model.rules]
    return [[k for k, other in enumerate(rest) if other == own] for own in rest]


def _place(rows: Rows, parts: Floats, ties: Ties, coordinates: tuple[int, ...]) -> Place | None:
    columns = list(dict.fromkeys([*coordinates, *(k for j in coordinates for k in ties.companions[j])]))
    is_known = ~np.isnan(rows.X[:, coordinates]).any(axis=1)
    if not parts[:, columns].any() or not is_known.any():
        return None
    points = rows.X[is_known][:, coordinates]
    n_cells = int(np.clip(np.sqrt(len(points) / LEAST_POOL), 2, POINTS))
    edges = [np.linspace(*bulk(values, np.ones(len(values))), n_cells + 1).round(4) for values in points.T]
    if any((np.diff(each) <= 0).any() for each in edges):
        return None
    sizes = np.histogramdd(points, edges)[0]
    totals = np.histogramdd(points, edges, weights=parts[is_known][:, columns].sum(axis=1))[0]
    heights = totals / np.where(sizes >= LEAST_POOL, sizes, np.nan)
    return None if np.isnan(heights).all() else Place(tuple(columns), edges[0], edges[1], heights)
