"""Partial dependence: moving each column through the training rows, and watching the readable model's score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clusterwise._auto.drivers.model import Contrast, Driver, Drivers, Place, Profile
from clusterwise._auto.drivers.ties import Ties
from clusterwise._auto.drivers.values import POINTS, bulk, grid_of, rounded, shown_levels, typical_pair
from clusterwise._auto.readable import Readable
from clusterwise._auto.request import Request
from clusterwise._auto.shapley import Background, shapley_values
from clusterwise._auto.terms import Curve
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import quantiles, sums_by
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL
from clusterwise._parts.conditions import meets
from clusterwise._summary.drivers import LEAST_IMPORTANCE

_CONTRAST_ROWS = 2000  # they give an effect that differs by row to about 2% of its standard deviation
_PROFILE_ROWS = 120
_MOST_DRIVERS = 40
_DUST = 1e-9  # of the importance

# From rows at each of some values (values, n, p), and the shares of those values and rows, to each height's error.
Errors = Callable[[Floats, Floats, Floats], Floats]


def measure_drivers(
    model: Readable, background: Background, rows: Rows, request: Request, errors: Errors, target_means: Floats
) -> Drivers:
    """The `rows` are in random order."""
    parts = shapley_values(model, background, rows.X)[:, 1:]
    for owner in set(request.extracts.values()):
        # An extract counts for its column or, where a name counts only by its words, for the strongest of those.
        members = sorted({owner, *(j for j, source in request.extracts.items() if source == owner)})
        total = parts[:, members].sum(axis=1)
        strongest = members[int(np.argmax(rows.weight @ np.abs(parts[:, members])))]
        parts[:, members] = 0
        parts[:, strongest if owner in request.words else owner] = total
    importances = rows.weight @ np.abs(parts)
    importances[importances < _DUST * importances.sum()] = 0
    importances /= importances.sum() or 1
    order = np.argsort(-importances, kind="stable")[: min(np.count_nonzero(importances), _MOST_DRIVERS)].tolist()
    labelled = {*np.flatnonzero(rows.n_levels).tolist(), *request.codes}
    ties = Ties.of(rows.X, [j for j in order if j not in request.words], labelled, request)
    labels = model.labels(rows.X)
    found = []
    for j in order:
        # A date is told by whichever moves the score most: itself, its weekday or its hour.
        aspects = [j, *(k for k, cycle in request.cycles.items() if cycle.column == j)]
        bands = errors if importances[[j, *ties.companions(j)]].sum() >= LEAST_IMPORTANCE else None
        movers = [_Mover(model, rows, labels, target_means, ties, bands, k, k in labelled) for k in aspects]
        drivers = [mover.driver(parts[:, [j, *ties.companions(j)]].sum(axis=1)) for mover in movers]
        if driver := max(filter(None, drivers), key=lambda each: abs(each.contrast.effect), default=None):
            importances[[j, driver.column]] = importances[[driver.column, j]]
            found.append(driver)
    return Drivers(importances, tuple(found), _place(rows, parts, ties, request.coordinates))


@dataclass(frozen=True)
class _Mover:
    """It moves column `j` of the rows, whose segments are the `labels`. Without `errors` it keeps no profile."""

    model: Readable
    rows: Rows
    labels: Integers
    target_means: Floats
    ties: Ties
    errors: Errors | None
    j: int
    is_nominal: bool

    def driver(self, parts: Floats) -> Driver | None:
        """`parts` are the rows' Shapley values of the column and its companions."""
        values, weight = self.rows.X[self._is_known, self.j], self.rows.weight[self._is_known]
        if not len(values):
            return None
        if self.is_nominal:
            points, shares = shown_levels(values, weight, parts[self._is_known])
            if len(points) < 2:
                return None
            profile = self._profile(points, shares)
            pair, turns = self._pair_of_levels(profile), False
        else:
            profile = self._profile(*self._with_breaks(*grid_of(values, weight, self._is_date)))
            pair, turns = self._pair_of_numbers(profile, typical_pair(values, weight, self._is_date))
        contrast, *by_segment = self._contrasts(pair)
        if not self.is_nominal and abs(contrast.effect) < np.average(np.abs(parts), weights=self.rows.weight):
            # Its importance may lie in a few outlying rows or, failing that, in whether it is missing.
            far = np.sort(self.rows.X[np.argsort(-np.abs(parts))[: 2 * LEAST_POOL], self.j])[:LEAST_POOL].max()
            wider = np.array([pair[0], far]) if np.isnan(far) else rounded(np.sort([pair[0], far]), values, digits=2)
            others = self._contrasts(wider)
            if abs(others[0].effect) > np.ptp(profile.heights) * 2 and not (np.isnan(far) and contrast.effect):
                (contrast, *by_segment), pair, turns = others, wider, False
        own = tuple(self._within(k, pair, each) for k, each in enumerate(by_segment)) if by_segment[1:] else (contrast,)
        at_low, at_high = np.nan_to_num(self.ties.moved(self._sample(_PROFILE_ROWS)[0], self.j, pair))
        changed = np.flatnonzero((at_low != at_high).mean(axis=0) > 0.5).tolist()
        moves_with = tuple(k for k in self.ties.companions(self.j) if k in changed and k not in self.ties.request.words)
        return Driver(
            self.j, contrast, own, moves_with, turns, profile if self.errors and profile.shares[1:].any() else None
        )

    @cached_property
    def _is_known(self) -> Mask:
        """Sentinel codes are no values of the column."""
        values = self.rows.X[:, self.j]
        far = self.model.far_values.get(self.j)
        return ~(np.isnan(values) | np.isin(values, far.codes if far else ()))

    @property
    def _is_date(self) -> bool:
        return self.j in self.ties.request.dates

    def _with_breaks(self, grid: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """A continuous column also gets its knots and both sides of its thresholds, so that a step is drawn as one."""
        values = self.rows.X[self._is_known, self.j]
        if self._is_date or not (values % 1).any() or np.isin(values, grid).mean() > 0.5:
            return grid, shares
        steps = [each.threshold for rule in self.model.rules for path in rule for each in path if each.column == self.j]
        curves = [
            term.basis for term in self.model.terms if isinstance(term.basis, Curve) and term.columns == (self.j,)
        ]
        breaks = np.concatenate([steps, np.nextafter(steps, np.inf), *(curve.x for curve in curves)])
        points = np.union1d(grid, breaks[(breaks > grid[0]) & (breaks < grid[-1])])
        return points, sums_by(np.searchsorted(points, grid), shares, len(points))

    def _pair_of_numbers(self, profile: Profile, typical: Floats) -> tuple[Floats, bool]:
        """The typical values if they span two standard deviations of the effect, and else its extremes."""
        x, heights = profile.values[profile.shares > 0], profile.heights[profile.shares > 0]
        deviation = np.sqrt(profile.shares @ profile.heights**2)
        if np.ptp(np.interp(typical, x, heights)) >= 2 * deviation * (1 - _DUST) or np.ptp(heights) < _DUST:
            return typical, False
        # On a plateau, the value nearest to the middle is taken.
        order = np.argsort(np.abs(x - typical.mean()), kind="stable")
        levels = np.round(heights[order] / np.ptp(heights) * POINTS**2)
        turns = np.abs(np.diff(heights)).sum() - abs(heights[-1] - heights[0]) > np.ptp(heights) / 2
        return np.sort(x[order[[levels.argmin(), levels.argmax()]]]), bool(turns)

    def _pair_of_levels(self, profile: Profile) -> Floats:
        """The lowest and the highest, of levels that are not missing or repeated, and common if those show enough."""
        levels, heights = profile.values, profile.heights
        is_own = np.array([not self.ties.is_repeated(self.j, level) for level in levels])
        is_named = levels != self.ties.request.missing_levels.get(self.j)
        choice = np.arange(len(levels))
        for is_better, least_kept in ((is_named, 0), (is_own, 0), (profile.shares >= 1 / (2 * POINTS), 1 / 3)):
            better = choice[is_better[choice]]
            if len(better) and np.ptp(heights[better]) > least_kept * np.ptp(heights[choice]) + _DUST:
                choice = better
        return levels[choice[np.argsort(heights[choice], kind="stable")[[0, -1]]]]

    def _occurs(self, points: Floats, among: Mask) -> Mask:
        values = self.rows.X[among & self._is_known, self.j]
        if self.is_nominal or len(values) < LEAST_POOL:
            return np.isin(points, values) & (len(values) >= LEAST_POOL)
        low, high = np.quantile(values, [0.005, 0.995])
        return np.asarray((points >= low) & (points <= high))

    def _within(self, k: int, pair: Floats, contrast: Contrast) -> Contrast | None:
        """The same values as for all rows, so that segments can be compared, unless they lie outside this one."""
        if self._occurs(pair, self.labels == k).all():
            return contrast
        own = self.rows[self._is_known & (self.labels == k)]
        if self.is_nominal or len(own) < LEAST_POOL or np.ptp(own.X[:, self.j]) == 0:
            return None
        return self._contrasts(typical_pair(own.X[:, self.j], own.weight, self._is_date), k)[0]

    def _sample(self, n_rows: int) -> tuple[Integers, Floats]:
        """As many rows of each segment, and the weight that each stands for."""
        members = [np.flatnonzero(self.labels == k) for k in range(len(self.model.segments))]
        positions = np.concatenate([own[: max(n_rows // len(members), POINTS)] for own in members])
        weight, labels = self.rows.weight[positions], self.labels[positions]
        return positions, weight * sums_by(self.labels, self.rows.weight)[labels] / sums_by(labels, weight)[labels]

    def _scores(self, moved: Floats, segment: int | None = None) -> Floats:
        """(values, rows). Only the terms that the move can change are computed more than once."""
        changed = set(np.flatnonzero((np.nan_to_num(moved) != np.nan_to_num(moved[0])).any(axis=(0, 1))).tolist()) | {
            self.j
        }
        terms = self.model.terms
        moving = [t for t in terms if changed & {*t.columns, *(each.column for path in t.condition for each in path)}]
        fixed = replace(self.model, terms=tuple(term for term in terms if term not in moving))
        scores = [
            part.score(X) if segment is None else part.scores(X)[:, segment]
            for part, X in ((replace(self.model, terms=tuple(moving)), np.concatenate(moved)), (fixed, moved[0]))
        ]
        return self.model.score_bounds(scores[0].reshape(len(moved), -1) + scores[1])

    def _contrasts(self, pair: Floats, segment: int | None = None) -> list[Contrast]:
        """Over all rows and then in each segment, or only in one `segment`, by its own equation."""
        positions, weight = self._sample(_CONTRAST_ROWS)
        scores = self._scores(self.ties.moved(positions, self.j, pair), segment)
        effects = scores[1] - scores[0]
        weights = [weight, *(weight * (self.labels[positions] == k) for k in range(len(self.model.segments)))]
        contrasts = []
        for own in weights if segment is None else [weights[1 + segment]]:
            share = own / (own.sum() or 1)
            at_low, at_high = (self.model.mean(scores) @ share).tolist()
            least, most = quantiles(effects, share, [0.05, 0.95]).tolist()
            contrasts.append(Contrast(*pair.tolist()[:2], float(effects @ share), (at_low, at_high), (least, most)))
        return contrasts

    def _profile(self, values: Floats, shares: Floats) -> Profile:
        positions, weight = self._sample(_PROFILE_ROWS)
        moved = self.ties.moved(positions, self.j, values)
        scores = self._scores(moved)
        centre = shares / shares.sum()
        heights = scores @ weight / weight.sum()
        lines, line_errors = np.full((2, len(self.model.segments), len(values)), np.nan)
        errors = np.zeros(len(values))
        if self.errors:
            errors = self.errors(moved, centre, weight / weight.sum())
        peers = peers_along(self.model, self.j)
        for k, rule in enumerate(
            self.model.rules if self.j in self.model.differing_columns | self.model.ruled_columns else ()
        ):
            own = np.isin(self.labels[positions], peers[k])
            limits = [[each for each in path if each.column == self.j] for path in rule]
            is_shown = self._occurs(values, np.isin(self.labels, peers[k])) & meets(limits, moved[:, 0])
            if is_shown.any() and self.errors:
                share = weight[own] / weight[own].sum()
                with np.errstate(all="ignore"):
                    line = self.model.link(self.model.mean(scores[:, own]) @ share) - self.model.link(
                        self.target_means[k]
                    )
                lines[k] = np.where(is_shown & np.isfinite(line), line, np.nan)
                line_errors[k] = self.errors(moved[:, own], centre, share)
        return Profile(values, shares, heights - centre @ heights, errors, lines, line_errors)


def peers_along(model: Readable, j: int) -> list[list[int]]:
    """For each segment, those whose rules differ from its own only in column j. They share a line, with its steps."""
    rest = [{each for path in rule for each in path if each.column != j} for rule in model.rules]
    return [[k for k, other in enumerate(rest) if other == own] for own in rest]


def _place(rows: Rows, parts: Floats, ties: Ties, coordinates: tuple[int, ...]) -> Place | None:
    columns = list(dict.fromkeys([*coordinates, *(k for j in coordinates for k in ties.companions(j))]))
    is_known = ~np.isnan(rows.X[:, coordinates]).any(axis=1)
    if not parts[:, columns].any() or not is_known.any():
        return None
    points = rows.X[is_known][:, coordinates]
    n_cells = int(np.clip(np.sqrt(len(points) / LEAST_POOL), 2, POINTS))
    edges = [np.linspace(*bulk(values, np.ones(len(values))), n_cells + 1).round(4) for values in points.T]
    if (
        any((np.diff(each) <= 0).any() for each in edges)
        or (sizes := np.histogramdd(points, edges)[0]).max() < LEAST_POOL
    ):
        return None
    totals = np.histogramdd(points, edges, weights=parts[is_known][:, columns].sum(axis=1))[0]
    return Place(tuple(columns), edges[0], edges[1], totals / np.where(sizes >= LEAST_POOL, sizes, np.nan))
